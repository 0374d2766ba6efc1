"""What only the labels can settle: which columns hold them, and whether their horizon is sound."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from el_keras.data.leaks import gives_away, holds_labels, warn_of_leaks
from el_keras.sources.tables import clocks
from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.schema import STEPS

if TYPE_CHECKING:
    from el_keras.data.labels import Labels


def with_labels_hidden(database: Database, rows: np.ndarray, labels: Labels) -> Database:
    """`rows` are those of the samples in the items' table."""
    schema, items = database.schema, database.items
    links = [link for link in database.links_from(items) if link.columns != database.keys.get(items)]
    for name, column in _columns(database, items, rows, links, labels).items():
        if name in schema.outcomes:
            continue
        if holds_labels(column, labels):
            schema = schema.hiding([*schema.outcomes, name])
        elif (database.timed or not _is_a_measure(column, labels)) and gives_away(column, labels):
            schema = schema.hiding([*schema.outcomes, name])
            warnings.warn(
                f"{items}.{name} gives the label away, so it is taken as one of the outcomes. If it is known "
                "beforehand, pass it in a Features beside the tables.",
                stacklevel=7,
            )
    for table, theirs, links in _rows_beside(database, rows):
        columns = _columns(database, table, theirs, links, labels)
        for name in [name for name in database.attributes(table) if holds_labels(columns[name], labels)]:
            schema, columns = schema.without_use([(table, name)]), columns.drop(columns=name)
            warnings.warn(f"{table}.{name} holds the labels, so it is not used.", stacklevel=7)
        warn_of_leaks(columns.add_prefix(f"{table}."), labels)
    return database if schema is database.schema else database.under(schema)


def _is_a_measure(column: pd.Series, labels: Labels) -> bool:
    """A number that varies within each class may be what decides it, and `Features` warns of that."""
    if column.dtype.kind not in "iuf" or column.hasnans:
        return False
    classes = np.unique(labels.targets, axis=0, return_inverse=True)[1].ravel()
    return bool(column.groupby(classes).nunique().min() > 1)


def _columns(
    database: Database, table: str, rows: np.ndarray, links: list[Link], labels: Labels
) -> pd.DataFrame:
    """A link to many rows, each with one label, says that a customer stays what she is. Its gaps may tell."""
    frame = database.frames[table].reindex(rows).reset_index(drop=True)
    linking, classes = [link.columns[0] for link in links], len(np.unique(labels.targets, axis=0))
    gaps = {
        name: frame[name].notna().map({True: "filled"}) for name in linking if frame[name].nunique() > classes
    }
    return frame[list(dict.fromkeys(database.attributes(table) + linking))].assign(**gaps)


def _rows_beside(database: Database, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray, list[Link]]]:
    """Those that the items see whatever their time: the rows that they name, and the first that name them."""
    for link in (link for link in database.links if link.table != link.target):
        if link.table == database.items:
            yield link.target, link.rows[rows], []
        elif link.target == database.items and not (database.timed and link.table in database.times):
            first = pd.Series(np.arange(len(link.rows))).groupby(link.rows).first()
            yield link.table, first.reindex(rows, fill_value=-1).to_numpy(), [link]


def check_horizon(database: Database, rows: np.ndarray) -> None:
    """`rows` are the labelled items, which have times."""
    items, horizon = database.items, database.schema.horizon
    asked, links = database.times[items][rows], database.links_from(items)
    if horizon is None:
        # Trades, which each join another pair of rows at a moment of their own, are not asked twice.
        about = pd.DataFrame({str(link): link.rows[rows] for link in links}, range(len(rows)))
        if links and 2 * len(np.unique(asked)) <= len(asked):
            about = about[[about.nunique().idxmax()]]
        dated = about.assign(time=asked)[(about >= 0).any(axis=1)].drop_duplicates()
        if links and dated.duplicated(list(about)).sum() > 0.01 * len(rows):
            raise ValueError(
                f"The labelled items name the same {' and '.join(about)} at several times, so their labels "
                "may cover the same days. Say how long after an item's time its label is known, as in "
                "horizon='90 days' (--horizon '90 days'), or horizon=0 if it is known at once."
            )
        return
    above = {items, *(link.target for link in links)}
    others = [each for table, each in database.times.items() if table not in above and len(each)]
    last = max((np.nan_to_num(each, nan=-np.inf).max() for each in others), default=-np.inf)
    # The data end some time after their last row.
    slack = database.horizon / 10 + (1 if horizon.unit == STEPS else clocks.DAY)
    early = clocks.ends(asked, horizon) > last + slack
    if horizon.length and np.isfinite(last) and early.any():
        warnings.warn(
            f"The horizon of {early.sum():,} labels ends after the last row of the tables. If they were "
            "computed from these rows, they are not known yet: leave them out.",
            stacklevel=7,
        )
