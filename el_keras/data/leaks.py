"""Finds a column that holds the labels, or gives them away. Each column has a row for each sample."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from el_keras.data.labels import Labels

FEWEST_ROWS = 20  # with fewer, values are distinct by chance
_MOST_COLUMNS, _MOST_SAMPLES = 500, 2000
_CORRECTED = 0.05  # the share of the rarer labels in which their own column may be out of date
_BY_CHANCE = 1e-6
_ORDERED = ("integer", "floating", "mixed-integer-float", "decimal", "date", "datetime")


def warn_of_leaks(table: pd.DataFrame, samples: Labels) -> None:
    for name, column in table.items() if table.shape[1] <= _MOST_COLUMNS else ():
        if gives_away(column, samples):
            warnings.warn(
                f"The column {name!r} alone gives the label away. If it would not be known for the items to "
                "predict, drop it.",
                stacklevel=6,
            )


def holds_labels(column: pd.Series, samples: Labels) -> bool:
    """Whether it has the labels as they are written, but for a few that were corrected or added since."""
    if samples.has_one_class_each:
        outputs = [np.asarray(samples.classes)[samples.codes]]
    else:
        outputs = list(np.reshape(samples.codes, (len(column), -1)).T)
    filled = column.notna().to_numpy()
    if filled.sum() < min(FEWEST_ROWS, len(column)):
        return False
    own = _written(column[filled])
    for labels in (_written(pd.Series(each[filled])) for each in outputs):
        rarer = len(labels) - np.bincount(pd.factorize(labels)[0]).max(initial=0)
        if rarer and np.sum(own != labels) <= _CORRECTED * rarer:
            return True
    return False


def _written(column: pd.Series) -> np.ndarray:
    """As text, in which True, 1 and 1.0 are the same."""
    codes, values = pd.factorize(column.astype(int) if column.dtype.kind == "b" else column)
    return np.array([str(each).removesuffix(".0") for each in values], dtype=object)[codes]


def gives_away(column: pd.Series, samples: Labels) -> bool:
    """Whether its values, or its gaps, tell the labels."""
    some = np.arange(0, len(column), 1 + len(column) // _MOST_SAMPLES)
    column, samples = column.iloc[some], samples.take(some)
    filled = column.notna().to_numpy()
    outputs = [samples.codes] if samples.has_one_class_each else samples.targets.T
    return any(
        _values_tell(column[filled], labels[filled], samples.classes is None) or _gaps_tell(filled, labels)
        for labels in outputs
    )


def _gaps_tell(filled: np.ndarray, labels: np.ndarray) -> bool:
    """The column is filled for most of one class and for no other, or empty for exactly one class."""
    for marked, least in ((filled, 0.5), (~filled, 1.0)):
        if len(np.unique(labels[marked])) == 1:
            alike = labels == labels[marked][0]
            if marked.sum() >= least * alike.sum() and alike.mean() ** marked.sum() < _BY_CHANCE:
                return True
    return False


def _values_tell(column: pd.Series, labels: np.ndarray, values: bool) -> bool:
    counts = np.unique(labels, return_counts=True)[1]
    if len(labels) < FEWEST_ROWS or len(labels) - counts.max() < FEWEST_ROWS / 4:
        return False
    codes, distinct = pd.factorize(column)
    if len(distinct) <= len(labels) / 4 and pd.Series(labels).groupby(codes).nunique().max() == 1:
        return True
    ordered = column.dtype.kind != "O" or pd.api.types.infer_dtype(column) in _ORDERED
    if not ordered or len(distinct) < len(labels) / 4:
        return False
    ranks = column.rank().to_numpy(float)
    if values:
        return bool(abs(pd.Series(ranks).corr(pd.Series(labels), method="spearman")) > 0.999)
    # Shuffled first, so that equal numbers do not stand in the order of their labels.
    order = np.random.default_rng(0).permutation(len(labels))
    changes = np.count_nonzero(np.diff(labels[order][np.argsort(ranks[order], kind="stable")]))
    return bool(changes < len(counts) <= len(labels) / 4)
