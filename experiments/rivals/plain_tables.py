"""Rivals for a table of numbers and categories. Each gives probabilities, or values, for the test rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

_PENALTIES = 10 ** np.arange(-4, 4.1, 0.5)


def fitted_answers(model: Any, known: Any, labels: np.ndarray, test: Any) -> np.ndarray:
    """A column for each of the known labels' classes, in their sorted order; or the values."""
    model.fit(known, labels)
    return model.predict(test) if labels.dtype.kind == "f" else model.predict_proba(test)


def categorical(table: pd.DataFrame) -> list[str]:
    return list(table.select_dtypes(exclude="number"))


def _encoded(table: pd.DataFrame, model: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(make_column_transformer((categories, categorical(table)), remainder=numbers), model)


def extra_trees(table: pd.DataFrame, labels: np.ndarray, test: slice) -> np.ndarray:
    kind = ExtraTreesRegressor if labels.dtype.kind == "f" else ExtraTreesClassifier
    model = _encoded(table, kind(300, random_state=0))
    return fitted_answers(model, table[: len(labels)], labels, table[test])


def linear(table: pd.DataFrame, labels: np.ndarray, test: slice) -> np.ndarray:
    if labels.dtype.kind == "f":
        model = RidgeCV(_PENALTIES)
    else:
        model = GridSearchCV(
            LogisticRegression(max_iter=300), {"C": _PENALTIES}, scoring=_log_likelihood, cv=KFold(5)
        )
    return fitted_answers(_encoded(table, model), table[: len(labels)], labels, table[test])


def _log_likelihood(model: Any, inputs: np.ndarray, labels: np.ndarray) -> float:
    """scikit-learn's own scorer refuses a fold that lacks a class."""
    return -log_loss(model.predict_proba(inputs), model.classes_, labels)


def log_loss(probabilities: np.ndarray, classes: np.ndarray, truth: np.ndarray) -> float:
    """With probabilities cut at 0.001, which is also that of a class that the labels lacked."""
    of_truth = np.sum(probabilities * (truth[:, None] == classes), axis=1)
    return float(-np.log(np.maximum(of_truth, 0.001)).mean())
