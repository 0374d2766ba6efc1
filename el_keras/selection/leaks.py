"""Warns of a column that gives the label away."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.selection.samples import MULTILABEL, REGRESSION, Samples
from el_keras.sources.columns import as_numbers, kind_of
from el_keras.sources.features import FEWEST_ROWS, Features
from el_keras.sources.items import Items

_MOST_COLUMNS, _MOST_SAMPLES = 500, 2000


def warn_of_leaks(features: Features, items: Items, samples: Samples) -> None:
    if sparse.issparse(features.table) or len(features.columns) > _MOST_COLUMNS:
        return
    row_of = np.full(len(items), -1)
    row_of[features.item_set.positions_in(items)] = np.arange(len(features))
    known = np.flatnonzero(row_of[samples.rows] >= 0)
    samples = samples.take(known[:: 1 + len(known) // _MOST_SAMPLES])
    outputs = samples.targets.T if samples.kind in (MULTILABEL, REGRESSION) else [samples.codes]
    for name, column in features.table.iloc[row_of[samples.rows]].drop(columns=features.text).items():
        if any(_gives_away(column, labels, samples.kind == REGRESSION) for labels in outputs):
            warnings.warn(
                f"The column {name!r} alone gives the label away. If it would not be known for the items to "
                "predict, drop it.",
                stacklevel=5,
            )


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
