"""Warns of a column that gives the label away."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_numbers, kind_of

if TYPE_CHECKING:
    from el_keras.data.labels import Labels

FEWEST_ROWS = 20  # with fewer, values are distinct by chance
_MOST_COLUMNS, _MOST_SAMPLES = 500, 2000


def warn_of_leaks(table: pd.DataFrame, samples: Labels) -> None:
    """The table has a row for each sample."""
    for name, column in table.items() if table.shape[1] <= _MOST_COLUMNS else ():
        if gives_away(column, samples):
            warnings.warn(
                f"The column {name!r} alone gives the label away. If it would not be known for the items to "
                "predict, drop it.",
                stacklevel=6,
            )


def gives_away(column: pd.Series, samples: Labels) -> bool:
    some = np.arange(0, len(column), 1 + len(column) // _MOST_SAMPLES)
    column, samples = column.iloc[some], samples.take(some)
    outputs = [samples.codes] if samples.has_one_class_each else samples.targets.T
    return any(_gives_away(column, labels, samples.classes is None) for labels in outputs)


def _gives_away(column: pd.Series, labels: np.ndarray, values: bool) -> bool:
    kind, filled = kind_of(column), column.notna().to_numpy()
    column, labels = column[filled], labels[filled]
    counts = np.unique(labels, return_counts=True)[1]
    if len(labels) < FEWEST_ROWS or len(labels) - counts.max() < FEWEST_ROWS / 4:
        return False
    codes, distinct = pd.factorize(column)
    if len(distinct) <= len(labels) / 4 and pd.Series(labels).groupby(codes).nunique().max() == 1:
        return True
    if kind == "category" or len(distinct) < len(labels) / 4:
        return False
    numbers = as_numbers(column, kind)
    if values:
        return bool(abs(pd.Series(numbers).corr(pd.Series(labels), method="spearman")) > 0.999)
    # Shuffled first, so that equal numbers do not stand in the order of their labels.
    order = np.random.default_rng(0).permutation(len(labels))
    changes = np.count_nonzero(np.diff(labels[order][np.argsort(numbers[order], kind="stable")]))
    return bool(changes < len(counts) <= len(labels) / 4)
