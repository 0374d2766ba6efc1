"""Settles when each row came to be known."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_numbers, kind_of
from el_keras.sources.tables import names
from el_keras.sources.tables.database import Link

Frames = Mapping[str, pd.DataFrame]
Columns = dict[str, str | None]

_SECONDS_SINCE_1970 = (3e8, 5e9)  # from 1979 to 2128


def inferred_times(
    frames: Frames, items: str, links: Sequence[Link], given: Columns, outcomes: Sequence[str]
) -> Columns:
    """A doubt is an error wherever a wrong guess could let an item see what came after it."""
    candidates = _candidates(frames, items, given, outcomes)
    below = [link.table for link in links if link.target == items != link.table]
    found, doubts = dict(given), {}
    for table, columns in candidates.items():
        plain = [name for name in columns if names.is_own_time(name, table)]
        best = plain or [name for name in columns if names.is_creation(name)] or columns
        if table != items:
            sure = len(best) == 1
        elif len(frames) == 1 and not links and len(best) > 1:
            best, sure = [], False  # nothing but the item itself is seen
        else:  # an item that was asked about at the wrong time would see none of the rows that name it
            dated = bool(plain) and frames[table][plain[0]].dtype.kind == "M"
            sure = len(best) == 1 and all(dated and (candidates.get(each) or each in given) for each in below)
        if sure:
            found[table] = best[0]
        elif best:
            doubts[table] = best
    timed = row_times(frames, items, links, found)
    # A time that could not be read, such as "2024-Q1", must not pass for a category.
    for table in (table for table in candidates if table not in timed and table not in doubts):
        unread = [name for name in frames[table] if names.says_when(name, table) and name not in outcomes]
        if unread and (table != items or (len(frames) > 1 and not below)):
            doubts[table] = unread
    if items in doubts:
        raise _doubt(
            items, doubts[items], "each item is asked about, so that it sees only earlier rows", below
        )
    if doubts and items in timed:
        raise _doubt(*next(iter(doubts.items())), "a row came to be known", [])
    return found


def _doubt(table: str, columns: list[str], meaning: str, below: list[str]) -> ValueError:
    hidden = (
        f" A row of {below[0]!r} that has no time is then as late as its item, and hidden from it."
        if below
        else ""
    )
    return ValueError(
        f"Is {' or '.join(f'{table}.{name}' for name in columns)} the time at which {meaning}?{hidden} Say "
        f"times={{{table!r}: {columns[0]!r}}} (--time-column {table}.{columns[0]}), or "
        f"times={{{table!r}: None}} (--time-column {table}.none) if the table has no such time."
    )


def _candidates(frames: Frames, items: str, given: Columns, outcomes: Sequence[str]) -> dict[str, list[str]]:
    """The columns that may be the time, of each table whose time was not given."""
    named = {column for column in given.values() if column}
    if items not in given:  # numbers such as "week" are times if another table counts in them too
        shared = {name for table, other in frames.items() if table != items for name in other.columns}
        named |= {name for name in shared.intersection(frames[items]) if names.is_time_or_period(name)}
    return {
        table: [
            name
            for name in frame
            if _may_be_time(frame[name], named)
            if table != items or not (name in outcomes or names.is_beginning(name))
        ]
        for table, frame in frames.items()
        if table not in given
    }


def _may_be_time(column: pd.Series, named: set[str]) -> bool:
    name = str(column.name)
    if column.dtype.kind == "M":
        return not names.is_birth(name) and bool(column.notna().any())
    if column.dtype.kind not in "iuf":
        return False
    timely = names.is_time_or_period(name) or names.is_creation(name)
    return name in named or (timely and _since_1970(column) is not None)


def _since_1970(column: pd.Series) -> float | None:
    """The numbers' unit in seconds, if they look like the clock of a computer."""
    low, high = _SECONDS_SINCE_1970
    least = column.min() if column.notna().any() else 0
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if low < least * unit < high), None)


def counts_in_dates(frames: Frames, columns: Columns) -> bool:
    return any(_is_dated(frames[table][name]) for table, name in columns.items() if name)


def _is_dated(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or _since_1970(column) is not None


def row_times(frames: Frames, items: str, links: Sequence[Link], columns: Columns) -> dict[str, np.ndarray]:
    """A table that has no time, and was not said to have none, takes the latest of the rows that it names.

    The lines of an order are then no earlier than the order.
    """
    times, timed = {}, {table: name for table, name in columns.items() if name}
    for table, name in timed.items():
        column = frames[table][name]
        if (kind := kind_of(column)) == "category":
            raise ValueError(
                f"Expected dates or numbers in {table}.{name}, which times (--time-column) names; it holds "
                f"{column.dropna().head(1).tolist()}. Write dates as year-month-day."
            )
        times[table] = as_numbers(column, kind) * (1 if kind == "date" else _since_1970(column) or 1)
    # An account is not asked about at the time when its owner signed up.
    passed = [
        link
        for link in links
        if link.table not in columns and link.table != link.target
        if not (link.table == items and names.is_beginning(timed.get(link.target, "")))
    ]
    for _ in frames:
        before = dict(times)
        for table in {link.table for link in passed if link.target in before}:
            named = [link for link in passed if link.table == table and link.target in before]
            latest = np.fmax.reduce([np.r_[before[each.target], np.nan, np.nan][each.rows] for each in named])
            unknown = np.any(
                [np.r_[np.isnan(before[each.target]), True, False][each.rows] for each in named], 0
            )
            times[table] = np.where(unknown, np.nan, latest)
        if times.keys() == before.keys() and all(
            np.array_equal(times[each], before[each], True) for each in times
        ):
            break
    return times


def check_times(frames: Frames, items: str, columns: Columns, times: Mapping[str, np.ndarray]) -> None:
    if items not in times:
        return
    if (gaps := np.isnan(times[items])).any():
        place = (
            f"{items}.{columns[items]}"
            if columns.get(items)
            else f"The time that {items!r} takes from its links"
        )
        raise ValueError(
            f"{place} is empty in {gaps.sum():,} rows, the first of which is number {gaps.argmax() + 1}. "
            "Each "
            f"item needs its time; or say times={{{items!r}: None}} (--time-column {items}.none)."
        )
    kinds = {
        _is_dated(frames[table][name]): f"{table}.{name}"
        for table, name in columns.items()
        if name and frames[table][name].notna().any()
    }
    if len(kinds) > 1:
        raise ValueError(
            f"{kinds[True]} holds dates and {kinds[False]} plain numbers; write all times alike."
        )


def horizon_of(given: Any, dated: bool) -> float:
    """In the unit of the times, which for dates is seconds."""
    if given is None:
        return 0.0
    try:
        if (
            dated
            and isinstance(given, str | datetime.timedelta | np.timedelta64)
            and not str(given).isdecimal()
        ):
            length = pd.Timedelta(given).total_seconds()
        else:
            length = float(given) if not dated and isinstance(given, Real | str) else np.nan
    except ValueError:
        length = np.nan
    if not 0 <= length < np.inf:
        expected = "a length of time such as '90 days'" if dated else "a number, since the times are numbers"
        raise ValueError(f"Expected for horizon (--horizon) {expected}; received {given!r}.")
    return length
