"""CatBoost on a table, with its own treatment of categories and gaps."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor

from .plain_tables import categorical, fitted_answers


def default(table: pd.DataFrame, labels: np.ndarray, test: slice, **settings: int) -> np.ndarray:
    names = categorical(table)
    table = table.fillna(dict.fromkeys(names, "?")).astype(dict.fromkeys(names, object))
    kind = CatBoostRegressor if labels.dtype.kind == "f" else CatBoostClassifier
    model = kind(cat_features=names, thread_count=1, verbose=False, allow_writing_files=False, **settings)
    return fitted_answers(model, table[: len(labels)], labels, table[test])


short = partial(default, iterations=300)
