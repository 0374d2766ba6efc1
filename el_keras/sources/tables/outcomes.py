"""Finds the columns of the items' table that hold the labels, which an item must not see."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from el_keras.data.leaks import gives_away
from el_keras.priors.columns import as_categories

if TYPE_CHECKING:
    from el_keras.data.labels import Labels


def label_columns(table: pd.DataFrame, samples: Labels) -> dict[str, bool]:
    """Each with whether it holds the labels as they are. The table has a row for each sample."""
    if samples.has_one_class_each:
        outputs = [np.asarray(samples.classes)[samples.codes]]
    else:
        outputs = list(np.reshape(samples.codes, (len(table), -1)).T)
    written = [_written(pd.Series(each)) for each in outputs if len(set(each.tolist())) > 1]
    found = {}
    for name, column in table.items():
        own = _written(column)
        if any(np.array_equal(own, each) for each in written):
            found[name] = True
        elif gives_away(column, samples) or gives_away(column.isna(), samples):
            found[name] = False
    return found


def _written(column: pd.Series) -> np.ndarray:
    """As text, in which True, 1 and 1.0 are the same."""
    return as_categories(column.astype(int) if column.dtype.kind == "b" else column).to_numpy()
