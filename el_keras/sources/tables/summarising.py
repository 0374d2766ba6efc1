"""Follows every path from the items, and gathers what each says of them.

A database is older today than at any labelled date, and a short history has few dates. So for items with a
horizon, nothing may tell the date in a way that would be extrapolated:

- The time stands still from three horizons before the last label, and short cycles are not used.
- A column that follows its rows' time, such as a week's number, is not used.
- Counts, totals and ages lose their trend in the logarithm of the database's age.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from el_keras.priors.columns import cycles_in
from el_keras.priors.points import Points
from el_keras.sources.tables.bags import Bags, Walker
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.dates import as_dates
from el_keras.sources.tables.paths import Path, name_of, pair_paths, paths_of
from el_keras.sources.tables.scales import Counts, Scales
from el_keras.sources.tables.schema import DAYS
from el_keras.sources.tables.summaries import Aggregate, Measure, Rows, aggregates, typical_ages

_MOST_NAMED = 4  # columns, in the title of their categories or words
_DEEPER = 0.3  # what is expected of a path, for each step beyond the first
_ASKED = 4.0  # the same of the path to the rows that a question is about, and of its earlier answers
_MARGIN = 0.25  # beyond the middle 95% of the fit's scaled numbers; about half a standard deviation
_NAMED, _FEWEST_LATER = 6, 20

# Where labels tell what happens within a horizon.
_ACTIVITY = 12.0  # the relevance of how often and how lately there were rows, beside that of their columns
_CLOCK = 0.9  # the rank correlation with its rows' time above which a column is not used
_POOLED_HORIZONS = 3


@dataclass
class Summary:
    """What one path says of the items."""

    name: str
    expected: float
    titles: Scales  # of its vectors, in the data's words
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    vectors: dict[str, Points] = field(default_factory=dict)
    raw: dict[str, np.ndarray] = field(default_factory=dict)  # the numbers in their own units, after a fit
    relevance: dict[str, float] = field(default_factory=dict)  # of the numbers for which that is not 1
    unusual: list[str] = field(default_factory=list)  # the numbers in which later items are unlike the others


def warn_of_drift(summaries: list[Summary]) -> None:
    unusual = [name for each in summaries for name in each.unusual]
    if unusual:
        more = f", and {len(unusual) - _NAMED} more" if unusual[_NAMED:] else ""
        warnings.warn(
            "Today's items are unlike all that the fit saw, so their scores may be off. Over a third lie "
            f"outside its usual range in: {'; '.join(unusual[:_NAMED])}{more}. If the data is right, fit "
            "again once such items have labels.",
            stacklevel=2,
        )


def summaries_of(
    rows: Rows, reference: np.ndarray, scales: Scales | None = None, items: np.ndarray | None = None
) -> Iterator[Summary]:
    """Of all items, by `scales` that learn from the `reference`; or of some `items`, by a fit's scales."""
    database, scales = rows.database, scales or Scales()
    walker = Walker(database, reference, items)
    paths, taken = paths_of(database) + pair_paths(database), set[str]()
    asked = next(((path.end, path.length) for path in paths if path.end == database.schema.asked_table), None)
    # In this order, paths that begin alike share their joins.
    for path in sorted(paths, key=lambda path: [(str(link), up) for link, up in path.steps]):
        name = plain = name_of(database, path)
        while name in taken:
            name = f"{plain} {sum(each.startswith(plain) for each in taken) + 1}"
        taken.add(name)
        own = scales.within(name)
        summary = Summary(name, _DEEPER ** max(path.length - 1, 0), own.within("titles"))
        if database.schema.question and (not path.steps or (path.end, path.length) == asked):
            summary.expected = _ASKED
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
    # Of what a question is about, its earlier answers say more than its id, which would only recall them.
    vectors = [] if database.schema.question else list(rows.ids(path))
    if database.timed:
        columns = [name for name in database.attributes(database.items) if name not in database.outcomes]
        vectors += rows.vectors(path.end, columns)
        for each in rows.measures(path.end, columns, items[reference], scales.within("columns")):
            raw = each.unscaled(each.values) if each.amounts is None else each.amounts
            _add_number(summary, Aggregate(each.name, each.values[items], raw[items]), reference, scales)
        _add_time(summary, database, walker, scales)
    for how, (matrix, names) in vectors:
        _add_vectors(summary, how, Counts(matrix[items], names), reference, scales)


def _add_time(summary: Summary, database: Database, walker: Walker, scales: Scales) -> None:
    """The time itself, and where it stands in the cycles that are long beside the horizon."""
    times, reference, column = walker.asked, walker.reference, database.time_columns.get(database.items)
    raw = as_dates(times) if database.unit == DAYS else times
    # Labels that each cover a horizon have too few dates for a trend, so their latest level carries on.
    last = None
    if database.horizon:
        last = scales.of("last", lambda: float(times[reference].max() - _POOLED_HORIZONS * database.horizon))
    level = scales.standardised("time", times if last is None else np.minimum(times, last), reference)
    found = {} if level is None else {"time": level}
    if column and database.frames[database.items][column].dtype.kind == "M":
        long = [each for each in cycles_in(times[reference]) if each[0] > 2 * database.horizon]
        for cycle, name in scales.of("cycles", lambda: long) or ():
            for wave, heights in {"sine": np.sin, "cosine": np.cos}.items():
                found[f"{column} in the {name}, {wave}"] = heights(2 * np.pi * times / cycle).astype(
                    np.float32
                )
    summary.numbers |= found
    summary.raw |= dict.fromkeys(found, raw)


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
    database = rows.database
    size = len(database.frames[path.end])
    measures = rows.measures(path.end, columns, bags.seen, scales.within("columns"))
    ages = None
    if database.timed and database.horizon and bags.times is not None:
        ages = _log_ages(bags, scales)
        if path.end in database.times:
            times = database.times[path.end]
            measures = (each for each in measures if not _is_a_clock(each, times, bags.seen, scales))
    for number in aggregates(bags, measures, size, summary.name, path, scales, database.unit):
        values = number.values[bags.question_of]
        if ages is not None and number.grows:
            values = scales.detrended(number.name, values, ages, reference)
        if number.is_activity and path.end == database.items:  # earlier questions only ever grow in number
            number = number._replace(grows=True)
        elif ages is not None and number.is_activity:
            summary.relevance[number.name] = _ACTIVITY
        _add_number(
            summary, number._replace(values=values, raw=number.raw[bags.question_of]), reference, scales
        )
    vectors = [*(rows.ids(path) if whole else ()), *rows.vectors(path.end, columns)]
    if vectors:
        latest, late = bags.latest(size), "" if whole else " of outcomes"
        for how, (matrix, names) in vectors:
            found = latest @ matrix
            _add_vectors(summary, how + late, Counts(found, names), reference, scales)
            title = summary.titles.kept.get(how + late, how + late)
            name = f"variety of {title.removeprefix('same ')} of {summary.name}"
            variety = np.diff(found.indptr)
            _add_number(summary, Aggregate(name, np.log1p(variety), variety), reference, scales)


def _is_a_clock(measure: Measure, times: np.ndarray, seen: np.ndarray, scales: Scales) -> bool:
    """A week's or an invoice's number tells the time again, and today's lie beyond all that were seen."""

    def follows() -> bool:
        some = seen[:: 1 + len(seen) // 10_000]
        pairs = pd.DataFrame({"value": measure.values[some], "time": times[some]})
        return bool(pairs.corr("spearman").abs().iloc[0, 1] > _CLOCK)

    return bool(scales.within("clocks").of(measure.name, follows))


def _log_ages(bags: Bags, scales: Scales) -> np.ndarray:
    """For each item, the logarithm of how long rows had been recorded by its time."""
    start = scales.of("start", lambda: float(np.nanmin(bags.time_of(last=False)[bags.past])))
    return np.log(np.maximum(bags.asked - start, typical_ages(bags, scales)[0]))[bags.question_of]


def _add_number(summary: Summary, number: Aggregate, reference: np.ndarray, scales: Scales) -> None:
    name = number.name
    if name in summary.numbers:
        return
    scaled = scales.within("numbers").standardised(name, number.values, reference)
    if scaled is None:
        return
    summary.numbers[name] = scaled
    if not scales.learning:
        summary.raw[name] = number.raw
    if number.grows:  # that it does so is no news
        return
    limits = scales.within("limits").of(name, lambda: np.quantile(scaled[reference], [0.025, 0.975]).tolist())
    later = np.delete(scaled, reference) if scales.learning else scaled
    if limits and len(later) >= _FEWEST_LATER:
        outside = (later < limits[0] - _MARGIN) | (later > limits[1] + _MARGIN)
        if outside.mean() > 1 / 3:
            summary.unusual.append(name)


def _add_vectors(summary: Summary, how: str, counts: Counts, reference: np.ndarray, scales: Scales) -> None:
    if summary.titles.learning and "column" in counts.names and "value" in counts.names:
        columns = counts.names["column"].unique()
        summary.titles.kept[how] = f"{how} in {', '.join(columns)}" if len(columns) <= _MOST_NAMED else how
    points = scales.within("vectors").directions(how, counts, reference)
    if points is not None:
        summary.vectors[how] = points
