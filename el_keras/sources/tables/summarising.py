"""Follows every path from the items, and gathers what each says of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from el_keras.priors.columns import cycles_in
from el_keras.priors.points import Points
from el_keras.sources.tables.bags import Bags, Walker
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.paths import Path, name_of, pair_paths, paths_of
from el_keras.sources.tables.scales import Counts, Scales
from el_keras.sources.tables.summaries import Aggregate, Rows, aggregates

_DEEPER = 0.3  # what is expected of a path, for each step beyond the first


@dataclass
class Summary:
    """What one path says of the items."""

    name: str
    expected: float
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    vectors: dict[str, Points] = field(default_factory=dict)
    raw: dict[str, np.ndarray] = field(default_factory=dict)  # the numbers in their own units, after a fit


def warn_of_drift(summaries: list[Summary], times: np.ndarray, scales: Scales) -> None:
    pass


def summaries_of(
    rows: Rows, reference: np.ndarray, scales: Scales | None = None, items: np.ndarray | None = None
) -> Iterator[Summary]:
    """Of all items, by `scales` that learn from the `reference`; or of some `items`, by a fit's scales."""
    database, scales = rows.database, scales or Scales()
    walker = Walker(database, reference, items)
    paths, taken = paths_of(database) + pair_paths(database), set[str]()
    # In this order, paths that begin alike share their joins.
    for path in sorted(paths, key=lambda path: [(str(link), up) for link, up in path.steps]):
        name = plain = name_of(database, path)
        while name in taken:
            name = f"{plain} {sum(each.startswith(plain) for each in taken) + 1}"
        taken.add(name)
        summary, own = Summary(name, _DEEPER ** max(path.length - 1, 0)), scales.within(name)
        if not path.steps:
            _add_own(summary, rows, path, walker, own)
        for columns, delay, whole in _delays(database, path) if path.steps else ():
            step = "rows" if whole else "outcomes"
            bags = walker.bags(path, delay) if own.learning or step in own.kept else None
            if bags is not None and (len(bags.seen) or not own.learning):
                _add_bags(summary, rows, path, bags, columns, whole, reference, own.within(step))
        yield summary


def _delays(database: Database, path: Path) -> Iterator[tuple[list[str], float, bool]]:
    """The last table's columns, how long after a row's time they are known, and whether its keys are too."""
    frame, outcomes = database.frames[path.end], database.outcomes if path.end == database.items else []
    # Another date of an event, such as that of its delivery, may have been filled in later.
    late = database.timed and path.end in database.times
    columns = [name for name in database.attributes(path.end) if not (late and frame[name].dtype.kind == "M")]
    if database.timed and not (outcomes and database.horizon):
        yield columns, 0.0, True
        return
    yield [name for name in columns if name not in outcomes], 0.0, True
    if database.timed:
        yield [name for name in columns if name in outcomes], database.horizon, False


def _add_own(summary: Summary, rows: Rows, path: Path, walker: Walker, scales: Scales) -> None:
    """The rows that an item names and, if it has a time, its own attributes. Else `Features` takes those."""
    database, items, reference = rows.database, walker.items, walker.reference
    vectors = list(rows.ids(path))
    if database.timed:
        columns = [name for name in database.attributes(database.items) if name not in database.outcomes]
        vectors += rows.vectors(path.end, columns)
        for each in rows.measures(path.end, columns, items[reference], scales.within("columns")):
            raw = each.unscaled(each.values) if each.amounts is None else each.amounts
            _add_number(summary, Aggregate(each.name, each.values[items], raw[items]), reference, scales)
        times = walker.asked
        _add_number(summary, Aggregate("time", times, times), reference, scales)
        date = database.time_columns.get(path.end)
        if date and database.frames[path.end][date].dtype.kind == "M":
            for cycle, name in scales.of("cycles", lambda: cycles_in(times[reference])) or ():
                for wave, heights in {"sine": np.sin, "cosine": np.cos}.items():
                    found = heights(2 * np.pi * times / cycle).astype(np.float32)
                    summary.numbers[f"{date} in the {name}, {wave}"] = found
                    summary.raw[f"{date} in the {name}, {wave}"] = times
    for how, (matrix, names) in vectors:
        _add_vectors(summary, how, Counts(matrix[items], names), reference, scales)


def _add_bags(
    summary: Summary,
    rows: Rows,
    path: Path,
    bags: Bags,
    columns: list[str],
    whole: bool,
    reference: np.ndarray,
    scales: Scales,
) -> None:
    size = len(rows.database.frames[path.end])
    measures = rows.measures(path.end, columns, bags.seen, scales.within("columns"))
    for name, values, raw in aggregates(bags, measures, size, summary.name, path, scales):
        _add_number(
            summary, Aggregate(name, values[bags.question_of], raw[bags.question_of]), reference, scales
        )
    vectors = [*(rows.ids(path) if whole else ()), *rows.vectors(path.end, columns)]
    if vectors:
        latest, late = bags.latest(size), "" if whole else " of outcomes"
        for how, (matrix, names) in vectors:
            found = latest @ matrix
            _add_vectors(summary, how + late, Counts(found, names), reference, scales)
            name, variety = (
                f"variety of {how.removeprefix('same ')}{late} of {summary.name}",
                np.diff(found.indptr),
            )
            _add_number(summary, Aggregate(name, np.log1p(variety), variety), reference, scales)


def _add_number(summary: Summary, number: Aggregate, reference: np.ndarray, scales: Scales) -> None:
    if number.name in summary.numbers:
        return
    scaled = scales.within("numbers").standardised(number.name, number.values, reference)
    if scaled is not None:
        summary.numbers[number.name] = scaled
        if not scales.learning:
            summary.raw[number.name] = number.raw


def _add_vectors(summary: Summary, how: str, counts: Counts, reference: np.ndarray, scales: Scales) -> None:
    points = scales.within("vectors").directions(how, counts, reference)
    if points is not None:
        summary.vectors[how] = points
