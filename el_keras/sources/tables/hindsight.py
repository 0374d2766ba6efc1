"""Finds the cells that were written with hindsight, such as a customer's last visit or total spent."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_numbers
from el_keras.sources.tables import clocks
from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.names import is_beginning, is_time, says_when
from el_keras.sources.tables.schema import STEPS, Time

_FEWEST = 5  # rows; fewer agree by chance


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


def links_of_hindsight(database: Database) -> Iterator[Link]:
    """Those by which a row names one of the many that name it, as a customer may her last order."""
    for link in database.links:
        named = np.flatnonzero(link.rows >= 0)
        backs = [each for each in database.links_from(link.target) if each.target == link.table]
        for back in (each for each in backs if each is not link and not each.is_unique):
            if np.sum(back.rows[link.rows[named]] == named) > 0.9 * len(named):
                yield link


def columns_of_hindsight(database: Database, table: str) -> Iterator[str]:
    """The attributes that would tell timed items of rows which came after them."""
    frame = database.frames[table]
    names = [name for name in database.attributes(table) if not database.schema.is_outcome(table, name)]
    yield from (name for name in names if _is_a_later_date(database, table, name))
    numbers = {
        name: np.nan_to_num(as_numbers(frame[name]))
        for name in names
        if frame[name].dtype.kind in "iuf" and frame[name].nunique() > 1
    }
    for below, rows in _rows_below(database, table) if numbers else ():
        own, known = database.times.get(table), rows >= 0
        if own is not None and not np.any(database.times[below][known] > own[rows[known]]):
            continue  # the lines of an order are known with it
        children = database.frames[below][database.attributes(below)]
        amounts = children.loc[known, [dtype.kind in "biuf" for dtype in children.dtypes]]
        groups = amounts.astype(float).groupby(rows[known])
        some = groups.size().loc[lambda counts: counts > 1][:1000]
        # Zeros would agree with any column that is mostly zero.
        totals = [some, *(each[each != 0] for _, each in groups.sum().loc[some.index].items())]
        last = pd.Series(database.times[below]).groupby(rows).max()[some.index].dropna()
        for name, values in numbers.items():
            if _follows(values, last) or any(_agrees(values, each) for each in totals):
                yield name


def _agrees(values: np.ndarray, totals: pd.Series) -> bool:
    return len(totals) >= _FEWEST and np.isclose(values[totals.index], totals, 1e-3, 0.01).mean() > 0.8


def _follows(values: np.ndarray, last: pd.Series) -> bool:
    """The time of each row's last child, in any unit. So do the days from then until an export."""
    own = values[last.index]
    return min(len(np.unique(own)), last.nunique()) >= _FEWEST and abs(np.corrcoef(own, last)[0, 1]) > 0.99


def _is_a_later_date(database: Database, table: str, name: str) -> bool:
    """Than its row's time, or else than the rows that name its row. One that cannot be compared may be."""
    column = database.frames[table][name]
    encoding = clocks.encoding_of(column)
    if encoding is None or encoding == STEPS:
        return says_when(name, table, periods=False) or (
            clocks.mentions_years(column) and not is_beginning(name)
        )
    if encoding in (clocks.YEARS, clocks.YEAR_MONTHS) and column.dtype != "category" and not is_time(name):
        return False
    if any(time and time.encoding == STEPS for time in database.schema.times.values()):
        return not is_beginning(name)
    dates = clocks.seconds(column, Time(name, encoding))
    if table in database.times:
        after = database.times[table] - dates
        return not precedes(after[~np.isnan(after)])
    return not all(precedes(each) for _, each in lags(database, table, clocks.period_ends(dates, encoding)))
