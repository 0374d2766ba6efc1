"""What only the labels can settle: which columns hold them, and whether their horizon is sound."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from el_keras.data.leaks import gives_away, holds_labels
from el_keras.sources.tables import clocks
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.schema import STEPS
from el_keras.sources.tables.settling import without_outcomes

if TYPE_CHECKING:
    from el_keras.data.labels import Labels


def with_labels_hidden(database: Database, rows: np.ndarray, samples: Labels) -> Database:
    """`rows` are those of the samples in the items' table."""
    schema, items = database.schema, database.items
    outcomes, unused = list(schema.outcomes), dict(schema.unused)
    own, attributes = database.frames[items].iloc[rows], database.attributes(items)
    classes = len(np.unique(samples.targets, axis=0))
    # A link to many rows, each with one label, only says that a customer stays what she is.
    links = [
        link.columns[0] for link in database.links_from(items) if link.columns != database.keys.get(items)
    ]
    links = [name for name in links if own[name].nunique() <= classes]
    for name in (name for name in dict.fromkeys(attributes + links) if name not in outcomes):
        if holds_labels(own[name], samples):
            outcomes.append(name)
        elif not database.timed and _is_a_measure(own[name], classes):
            continue  # it may be what decides the label, and `Features` warns of it
        elif gives_away(own[name], samples):
            outcomes.append(name)
            warnings.warn(
                f"{items}.{name} gives the label away, so it is taken as one of the outcomes. If it is known "
                "beforehand, pass it in a Features beside the tables.",
                stacklevel=7,
            )
    for table, name, column in _columns_beside(database, rows):
        if holds_labels(column, samples):
            unused[table] = [*unused.get(table, ()), name]
            warnings.warn(f"{table}.{name} holds the labels, so it is not used.", stacklevel=7)
        elif gives_away(column, samples):
            warnings.warn(
                f"{table}.{name} alone gives the label away. If it would not be known for the items to "
                "predict, drop it.",
                stacklevel=7,
            )
    hidden = without_outcomes(replace(schema, outcomes=outcomes, unused=unused))
    if hidden == schema:
        return database
    return (
        replace(database, schema=hidden)
        if hidden.links == schema.links
        else Database.of(hidden, database.given)
    )


def _is_a_measure(column: pd.Series, classes: int) -> bool:
    return column.dtype.kind in "iuf" and not column.hasnans and column.nunique() > classes


def _columns_beside(database: Database, rows: np.ndarray) -> Iterator[tuple[str, str, pd.Series]]:
    """Those of the tables that have at most one row for an item, and that it sees whatever its time."""
    beside = [(link.target, link.rows[rows]) for link in database.links_from(database.items)]
    for link in database.links_to(database.items):
        named = pd.Series(np.arange(len(link.rows)), link.rows)[link.rows >= 0]
        if named.index.is_unique and not (database.timed and link.table in database.times):
            beside.append((link.table, named.reindex(rows, fill_value=-1).to_numpy()))
    for table, theirs in beside:
        for name in database.attributes(table) if table != database.items else ():
            yield table, name, database.frames[table][name].reindex(theirs).reset_index(drop=True)


def check_horizon(database: Database, rows: np.ndarray) -> None:
    """`rows` are the labelled items, which have times."""
    items, horizon = database.items, database.schema.horizon
    asked, links = database.times[items][rows], database.links_from(items)
    if horizon is None:
        # Items that each join another pair of rows, as trades do, are not asked twice.
        about = pd.DataFrame({str(link): link.rows[rows] for link in links}, range(len(rows)))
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
