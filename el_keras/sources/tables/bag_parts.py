"""The parts of U that paths give: items are alike if their bags of rows are."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.data.items import Items
from el_keras.priors.column_kernel import NamedColumns
from el_keras.priors.columns import Table
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.points import Given, Points
from el_keras.sources.parts import Parts
from el_keras.sources.table_kernel import TableKernel
from el_keras.sources.tables.bags import Bags, Walker
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.paths import Path, name_of, pair_paths, paths_of
from el_keras.sources.tables.summaries import Rows, aggregates, directions, standardised

_DEEPER = 0.3  # what is expected of a path, for each step beyond the first
_MOST_PARTS = 32  # of single paths; the numbers of the others still count, in the kernel of all tables


@dataclass
class Summary:
    """What one path says of the items."""

    name: str
    expected: float
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    vectors: dict[str, Points] = field(default_factory=dict)


@dataclass(frozen=True)
class Placing:
    """Makes views of the points of a table's items, among all items of a fit."""

    own: Items
    items: Items
    reference: np.ndarray

    def view(self, points: Points) -> Given:
        placed = (
            points.placed(self.own.positions_in(self.items), len(self.items))
            if self.own is not self.items
            else points
        )
        return Given(self.items, placed.dense, placed.thin, 2 * points[self.reference].variance)

    def numbers(self, columns: Any) -> Given:
        return self.view(Points.of(np.column_stack(list(columns))))


def add_bag_parts(parts: Parts, rows: Rows, placing: Placing) -> None:
    summaries = sorted(summaries_of(rows, placing.reference), key=lambda summary: -summary.expected)
    offered: list[tuple[float, str, str, Any, Any]] = []
    for each in summaries:
        if len(each.numbers) > 1:
            offered.append((each.expected, each.name, "radial", Radial, each.numbers))
            offered.append((each.expected / 2, each.name, "linear", Linear, each.numbers))
        offered += [
            (each.expected / 2, each.name, how, Linear, points) for how, points in each.vectors.items()
        ]
    views: dict[int, Given] = {}
    for expected, name, how, kernel, seen in sorted(offered, key=lambda offer: -offer[0])[:_MOST_PARTS]:
        if id(seen) not in views:
            views[id(seen)] = (
                placing.view(seen) if isinstance(seen, Points) else placing.numbers(seen.values())
            )
        parts.add(
            name + parts.suffix,
            how,
            kernel(views[id(seen)]),
            expected,
            how if isinstance(seen, Points) else "",
        )
    numbers = [(each, name) for each in summaries for name in each.numbers]
    if not numbers:
        return
    view = placing.numbers(each.numbers[name] for each, name in numbers)
    columns = NamedColumns(view, [name for _, name in numbers], [""] * len(numbers), np.zeros(0, np.intp))
    # Each path weighs as is expected of it, however many numbers it has.
    relevance = np.array([each.expected / len(each.numbers) for each, _ in numbers])
    parts.add_table(f"all tables{parts.suffix}", TableKernel(columns, relevance, 1.0))


def summaries_of(rows: Rows, reference: np.ndarray) -> Iterator[Summary]:
    database, walker = rows.database, Walker(rows.database, reference)
    paths, taken = paths_of(database) + pair_paths(database), set[str]()
    # In this order, paths that begin alike share their joins.
    for path in sorted(paths, key=lambda path: [(str(link), up) for link, up in path.steps]):
        name = plain = name_of(database, path)
        while name in taken:
            name = f"{plain} {sum(each.startswith(plain) for each in taken) + 1}"
        taken.add(name)
        summary = Summary(name, _DEEPER ** max(path.length - 1, 0))
        if not path.steps:
            _add_own(summary, rows, path, reference)
        for columns, delay, whole in _delays(database, path) if path.steps else ():
            if (bags := walker.bags(path, delay)) is not None and len(bags.seen):
                _add_bags(summary, rows, path, bags, columns, whole, reference)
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


def _add_own(summary: Summary, rows: Rows, path: Path, reference: np.ndarray) -> None:
    """The rows that an item names and, if it has a time, its own attributes. Else `Features` takes those."""
    database = rows.database
    vectors = list(rows.ids(path))
    if database.timed:
        frame = database.frames[database.items]
        columns = [name for name in database.attributes(database.items) if name not in database.outcomes]
        vectors += rows.vectors(path.end, columns)
        numbers = {each.name: each.values for each in rows.measures(path.end, columns, reference)}
        for name, values in (numbers | {"time": database.times[path.end]}).items():
            if (scaled := standardised(values, reference)) is not None:
                summary.numbers[name] = scaled
        if (date := database.time_columns.get(path.end)) and frame[date].dtype.kind == "M":
            waves = np.asarray(Table(frame.iloc[reference], [date]).encode(frame)[0])[:, 1:]
            summary.numbers |= {f"cycle {at + 1} of {date}": wave for at, wave in enumerate(waves.T)}
    _add_vectors(summary, vectors, reference)


def _add_bags(
    summary: Summary,
    rows: Rows,
    path: Path,
    bags: Bags,
    columns: list[str],
    whole: bool,
    reference: np.ndarray,
) -> None:
    size, measures = len(rows.database.frames[path.end]), rows.measures(path.end, columns, bags.seen)
    for name, values in aggregates(bags, measures, size, summary.name, path):
        if (
            name not in summary.numbers
            and (scaled := standardised(values[bags.question_of], reference)) is not None
        ):
            summary.numbers[name] = scaled
    vectors = [*(rows.ids(path) if whole else ()), *rows.vectors(path.end, columns)]
    if vectors:
        latest, late = bags.latest(size), "" if whole else " of outcomes"
        for how, counts in vectors:
            found = latest @ counts
            _add_vectors(summary, [(how + late, found)], reference)
            if (variety := standardised(np.log1p(np.diff(found.indptr)), reference)) is not None:
                summary.numbers[f"variety of {how.removeprefix('same ')}{late} of {summary.name}"] = variety


def _add_vectors(
    summary: Summary, vectors: list[tuple[str, sparse.csr_array]], reference: np.ndarray
) -> None:
    for how, counts in vectors:
        if (points := directions(counts, reference)) is not None:
            summary.vectors[how] = points
