"""Checks a table of later rows against the one of the fit, and joins the two."""

from __future__ import annotations

import copy
import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items
from el_keras.priors.columns import as_categories, kind_of, values_of

if TYPE_CHECKING:
    from el_keras.sources.features import Features

_MOST_ROWS = 5000  # that say what a column's values are like
_SHIFT, _BY_CHANCE = 0.5, 4.0  # in standard deviations of the column, and in standard errors
_MOSTLY_NEW = 0.2  # where so many of the fit's values occur once, as names do, a new one is no news
_NAMED = 4


@dataclass(frozen=True)
class Usual:
    """What a table's columns held in the fit."""

    numbers: list[Hashable]
    means: np.ndarray
    spreads: np.ndarray
    categories: dict[Hashable, pd.Series]  # how often each occurs

    @classmethod
    def of(cls, features: Features) -> Usual:
        if sparse.issparse(table := features.table):
            return cls([], np.zeros(0), np.zeros(0), {})
        numbers = [name for name, dtype in table.dtypes.items() if dtype.kind in "biuf"]
        others = [name for name in table.columns.difference(numbers, sort=False) if name not in features.text]
        some = pd.DataFrame(values_of(table.iloc[:: 1 + len(table) // _MOST_ROWS], numbers))
        counts = {
            name: as_categories(table[name]).value_counts()
            for name in others
            if kind_of(table[name]) == "category"
        }
        with np.errstate(over="ignore", invalid="ignore"):
            return cls(numbers, some.mean().to_numpy(), some.std().to_numpy(), counts)


def conformed(fitted: Features, given: Features, allow_missing: bool, others: bool = False) -> Features:
    """The given rows under the fit's columns, each read as it was there. `others` keeps any further ones."""
    table = fitted.table_like(given)
    if sparse.issparse(table):
        return with_table(given, table)
    if absent := [name for name in fitted.columns if name not in table.columns]:
        if not allow_missing:
            raise ValueError(
                f"The new data lacks the columns {absent[:8]}, which the model was fitted with. Add them, or "
                "take them as gaps with allow_missing=True (--allow-missing)."
            )
        table = pd.concat([table, fitted.table[absent].iloc[:0].reindex(table.index)], axis=1)
    table = table.copy(deep=False) if others else table[fitted.columns]
    for name, counts in fitted.usual.categories.items():
        table[name] = _spelled_like(table[name], counts.index, fitted.table[name].dtype)
    result = with_table(given, table)
    result.text = [name for name in dict.fromkeys([*fitted.text, *given.text]) if name in table]
    result.text = [name for name in result.text if name not in fitted.usual.categories]
    return result


def _spelled_like(column: pd.Series, known: pd.Index, dtype: Any) -> pd.Series:
    """A column with a gap turns whole numbers into 2.0, in pandas and in the files that it writes."""

    def bare(name: str) -> str:
        return re.sub(r"^(-?\d+)\.0+$", r"\1", name)

    names = as_categories(column)
    if len(unseen := names[~names.isin(known)].dropna().unique()):
        spelled = {bare(name): name for name in known}
        names = names.map({name: spelled.get(bare(name), name) for name in unseen}).fillna(names)
    return names.astype("category" if isinstance(dtype, pd.CategoricalDtype) else object).set_axis(
        column.index
    )


def warn_of_drift(pairs: list[tuple[Features, Features]]) -> None:
    """One line for all tables. Each pair is a table of the fit, and a conformed one."""
    unseen, shifted = [], []
    for fitted, given in pairs:
        usual, table = fitted.usual, given.table
        for name, counts in usual.categories.items():
            names = as_categories(table[name]).dropna()
            new = names[~names.isin(counts.index)]
            if len(new) and (counts == 1).sum() <= _MOSTLY_NEW * counts.sum():
                unseen.append(f"{name!r} ({len(new):,} of {len(table):,} rows, such as {new.iloc[0]!r})")
        if usual.numbers:
            values = values_of(table.iloc[:: 1 + len(table) // _MOST_ROWS], usual.numbers)
            filled = np.maximum(np.sum(~np.isnan(values), axis=0), 1e-9)
            with np.errstate(all="ignore"):
                moves = np.nansum(values - usual.means, axis=0) / filled / usual.spreads
            for at in np.flatnonzero(np.isfinite(moves) & (abs(moves) > _SHIFT + _BY_CHANCE / filled**0.5)):
                shifted.append(f"{usual.numbers[at]!r} (by {moves[at]:+.1f} standard deviations)")
    said = [
        f"{what} {', '.join(found[:_NAMED])}" + (f" and {len(found) - _NAMED} more" if found[_NAMED:] else "")
        for what, found in (("unseen categories in", unseen), ("a shifted mean in", shifted))
        if found
    ]
    if said:
        warnings.warn(f"Compared with the training data, the new data has {'; '.join(said)}.", stacklevel=4)


def with_table(features: Features, table: Any, ids: list[Hashable] | None = None) -> Any:
    """A source of the same kind and settings."""
    result = copy.copy(features)  # without what is cached
    result.table, result._strings = table if sparse.issparse(table) else table.reset_index(drop=True), {}
    result.item_set = features.item_set if ids is None else Items(len(ids), ids)
    return result


def rows_of(features: Features, rows: np.ndarray) -> Any:
    return features.table[rows] if sparse.issparse(features.table) else features.table.iloc[rows]


def joined(first: Features, later: Features) -> Any:
    """The first table with the later rows: in the place of those of the same id, or else at the end."""
    ids = first.ids + [item for item in later.ids if item not in first.item_set]
    rows = np.arange(len(ids))
    rows[Items(len(ids), ids).rows(later.ids)] = len(first) + np.arange(len(later))
    if sparse.issparse(first.table):
        return with_table(first, sparse.vstack([first.table, first.table_like(later)], "csr")[rows], ids)
    kinds = {name: "category" for name, kind in first.table.dtypes.items() if kind == "category"}
    both = [each.astype(dict.fromkeys(kinds, object)) for each in (first.table, first.table_like(later))]
    return with_table(first, pd.concat(both).iloc[rows].astype(kinds), ids)


def differs(fitted: Features, later: Features) -> np.ndarray:
    """True for each of the later rows, unless the fit had the same values under the same id."""
    result = np.ones(len(later), bool)
    if not len(again := np.flatnonzero([item in fitted.item_set for item in later.ids])):
        return result
    then, now = rows_of(fitted, fitted.item_set.rows([later.ids[at] for at in again])), rows_of(later, again)
    if sparse.issparse(then):
        result[again] = (then.astype(np.float32) != now.astype(np.float32)).sum(axis=1) > 0
        return result
    numbers = fitted.usual.numbers
    same = np.isclose(values_of(then, numbers), values_of(now, numbers), 2e-7, 0, equal_nan=True).all(axis=1)
    for name in then.columns.difference(numbers, sort=False):
        same &= np.equal(*(as_categories(each[name]).fillna("").to_numpy() for each in (then, now)))
    result[again] = ~same
    return result
