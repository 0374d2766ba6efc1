"""Keeps a fit from learning from what the items to predict do not have."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from el_keras.data.leaks import gives_away
from el_keras.sources.values import is_placeholder

if TYPE_CHECKING:
    from el_keras.data.labels import Labels

_MOST_ROWS = 5000  # of the labelled and of the unlabelled ones, that the two are compared by
_ALL = 0.95
_BY_CHANCE = 3.5  # standard errors


def without_what_others_lack(table: pd.DataFrame, rows: np.ndarray, labels: Labels) -> pd.DataFrame:
    """The table with no column filled more often for the labelled items than for the others.

    `rows` are those of the `labels` in the table. Of such a column the labelled items keep as large a share
    as the others have, so that it is learned from, and judged, as it will be met.
    """
    known, others = np.unique(rows), np.setdiff1d(np.arange(len(table)), rows)
    if not len(known) or not len(others):
        return table
    ours, theirs = (table.iloc[each[:: 1 + len(each) // _MOST_ROWS]] for each in (known, others))
    result = table
    for name in _suspects(ours, theirs):
        filler = _filler(table[name].iloc[rows], theirs[name], labels)
        shares = [float(np.mean(_filled(each[name], filler))) for each in (ours, theirs)]
        pooled = np.average(shares, weights=[len(ours), len(theirs)])
        error = np.sqrt(pooled * (1 - pooled) * (1 / len(ours) + 1 / len(theirs)))
        if shares[0] - shares[1] <= max(_BY_CHANCE * error, (1 - _ALL) * shares[0]):
            continue
        kept = shares[1] / shares[0] if shares[1] > (1 - _ALL) * shares[0] else 0.0
        visible = _filled(table[name], filler) & bool(kept)
        visible[known] &= np.random.default_rng(0).random(len(known)) < kept
        result = result.copy(deep=False) if result is table else result
        result[name] = table[name].where(visible)
        warnings.warn(
            f"The column {name!r} is filled for {shares[0]:.0%} of the labelled items and {shares[1]:.0%} of "
            "the others, so it is "
            + ("learned from only as often as they have it." if kept else "not learned from."),
            stacklevel=6,
        )
    return result


def _suspects(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.Index:
    """The columns that might be lacking. This spares a pass over each column of a wide table."""
    emptier = ours.notna().mean() > theirs.notna().mean()
    plain = pd.Series([dtype.kind in "biuf" for dtype in ours.dtypes], ours.columns)
    numbers, labelled = theirs.loc[:, plain], ours.loc[:, plain]
    middle = numbers.astype("float64").median()
    filler = ((numbers == middle).mean() >= 0.5) & (
        (labelled == middle).mean() < (numbers == middle).mean() * _ALL
    )
    return ours.columns[emptier | ~plain | filler.reindex(ours.columns, fill_value=False).fillna(False)]


def _filler(labelled: pd.Series, others: pd.Series, labels: Labels) -> list[object]:
    """The value, if any, that stands for a gap among the unlabelled items, such as "" or "unknown" or 0.

    Most of them have it, and the labelled ones do not. Or all have it, in a column that gives the label away.
    """
    counts = others.value_counts()
    if counts.empty or counts.iloc[0] < len(others) / 2:
        return []
    value = counts.index[0]
    if counts.iloc[0] >= _ALL * len(others) and gives_away(labelled, labels):
        return [value]
    blank = isinstance(value, str) and not value.strip()
    return [value] if blank or (is_placeholder(value) and np.mean(labelled.isin([value])) < 1 - _ALL) else []


def _filled(column: pd.Series, filler: list[object]) -> np.ndarray:
    return np.array(column.notna() & ~column.isin(filler))
