"""Finds the cells that were written with hindsight, such as a customer's last visit or total spent."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from el_keras.priors.columns import as_numbers
from el_keras.sources.tables import clocks
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.names import is_beginning, is_time_or_period, says_when
from el_keras.sources.tables.schema import STEPS, Time


def _rows_below(database: Database, table: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each timed table whose rows belong to those of this one, and for each the row that it belongs to."""
    size = len(database.frames[table])
    owners = [(table, np.arange(size))]
    owners += [(link.table, link.rows) for link in database.links_to(table) if link.table != table]
    for link in filter(database.is_one_to_one, database.links_from(table)):
        ours = np.full(len(database.frames[link.target]), -1)
        ours[link.rows[link.rows >= 0]] = np.flatnonzero(link.rows >= 0)
        owners.append((link.target, ours))
    for owner, rows in owners:
        for link in database.links_to(owner):
            if link.table != table and link.table in database.times:
                yield link.table, np.r_[rows, -1, -1][link.rows]


def lags(database: Database, table: str, dates: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """For each table below this one, how long its rows came after the `dates` of theirs."""
    found = [
        (below, database.times[below] - np.r_[dates, np.nan, np.nan][rows])
        for below, rows in _rows_below(database, table)
    ]
    return [(below, each[~np.isnan(each)]) for below, each in found]


def precedes(after: np.ndarray) -> bool:
    """Whether all but a few stray rows came after. A row with a plain day may seem up to a day early."""
    slack = clocks.DAY if np.abs(after).max(initial=0) > clocks.DAY else 0
    return bool(np.sum((after < 0) & (after <= -slack)) <= 0.01 * len(after))


def columns_of_hindsight(database: Database, table: str) -> Iterator[str]:
    """The attributes that would tell timed items of rows which came after them."""
    frame = database.frames[table]
    names = [name for name in database.attributes(table) if not database.schema.is_outcome(table, name)]
    totals = list(_totals(database, table)) if any(frame[name].dtype.kind in "iuf" for name in names) else []
    for name in names:
        if _is_a_later_date(database, table, name):
            yield name
        elif frame[name].dtype.kind in "iuf" and frame[name].nunique() > 1:
            values = np.nan_to_num(as_numbers(frame[name]))
            if any(np.isclose(values[some], total, 1e-3, 0.01).mean() > 0.8 for some, total in totals):
                yield name


def _is_a_later_date(database: Database, table: str, name: str) -> bool:
    """Than its row's time, or else than the rows that name its row. One that cannot be compared may be."""
    column = database.frames[table][name]
    encoding = clocks.encoding_of(column)
    if encoding is None or encoding == STEPS:
        return says_when(name, table, periods=False) or (
            clocks.mentions_years(column) and not is_beginning(name)
        )
    if (
        encoding in (clocks.YEARS, clocks.YEAR_MONTHS)
        and column.dtype != "category"
        and not is_time_or_period(name)
    ):
        return False
    if any(time and time.encoding == STEPS for time in database.schema.times.values()):
        return not is_beginning(name)
    dates = clocks.seconds(column, Time(name, encoding))
    if table in database.times:
        after = database.times[table] - dates
        return not precedes(after[~np.isnan(after)])
    return not all(precedes(each) for _, each in lags(database, table, clocks.period_ends(dates, encoding)))


def _totals(database: Database, table: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows that have children, and their count or the sum of one of their columns."""
    size = len(database.frames[table])
    for below, rows in _rows_below(database, table):
        own, known = database.times.get(table), rows >= 0
        if own is not None and not np.any(database.times[below][known] > own[rows[known]]):
            continue  # the lines of an order are known with it
        counts = np.bincount(rows[known], minlength=size)
        some = np.flatnonzero(counts > 1)[:1000]
        frame = database.frames[below]
        if len(some) >= 5:
            yield some, counts[some]
            for name in (name for name in database.attributes(below) if frame[name].dtype.kind in "biuf"):
                total = np.bincount(rows[known], np.nan_to_num(as_numbers(frame[name]))[known], size)[some]
                if np.count_nonzero(total) >= 5:  # zeros would agree with any column that is mostly zero
                    yield some[total != 0], total[total != 0]
