"""Rivals for one table: skrub prepares its columns, and scikit-learn learns from them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import skrub
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from el_keras.data.labels import REGRESSION, Labels
from el_keras.evaluation.comparison import Outcome, Resources, tune
from el_keras.evaluation.protocol import Known

_FOLDS = 3


def _scores(model: Any, inputs: Any, samples: Labels) -> np.ndarray:
    if samples.kind == REGRESSION:
        return model.predict(inputs)[:, None]
    probabilities = np.zeros((len(inputs), len(np.asarray(samples.classes))))
    probabilities[:, model.classes_] = model.predict_proba(inputs)
    return np.log(probabilities + 1e-9)


def _trees(samples: Labels, **settings: Any) -> Any:
    kind = HistGradientBoostingRegressor if samples.kind == REGRESSION else HistGradientBoostingClassifier
    return kind(random_state=0, **settings)


def _pipeline(estimator: Any) -> Any:
    pipeline = skrub.tabular_pipeline(estimator)
    return pipeline.set_params(tablevectorizer__high_cardinality__random_state=0)


def _prepared(table: pd.DataFrame) -> np.ndarray:
    """As skrub prepares all rows for a linear model. It sees no label."""
    return np.asarray(_pipeline(Ridge())[:-1].fit_transform(table), np.float64)


def boosting(resources: Resources, known: Known) -> Outcome:
    """`tabular_pipeline` as it comes."""
    samples, table = known.both, resources.data
    model = _pipeline(_trees(samples)).fit(table.iloc[samples.rows], samples.codes)
    return _scores(model, table, samples), {}


def tuned_boosting(resources: Resources, known: Known) -> Outcome:
    inputs = resources.get("prepared", _prepared)

    def fit(samples: Labels, leaves: int, rounds: int) -> np.ndarray:
        settings = {"max_leaf_nodes": leaves, "max_iter": rounds, "max_features": 0.3, "max_bins": 31}
        model = _trees(samples, min_samples_leaf=5, l2_regularization=1.0, **settings)
        return _scores(model.fit(inputs[samples.rows], samples.codes), inputs, samples)

    ladders: Any = {"leaves": (2, 4, 8, 16, 32), "rounds": (12, 25, 50, 100, 200, 400, 800)}
    return tune(known, [{"leaves": 4, "rounds": 50}], fit, _FOLDS, **ladders)


def linear(resources: Resources, known: Known) -> Outcome:
    inputs = resources.get("prepared", _prepared)

    def fit(samples: Labels, penalty: float) -> np.ndarray:
        model = (
            Ridge(penalty) if samples.kind == REGRESSION else LogisticRegression(C=1 / penalty, max_iter=300)
        )
        return _scores(model.fit(inputs[samples.rows], samples.codes), inputs, samples)

    return tune(known, [{"penalty": 10.0}], fit, _FOLDS, penalty=tuple(10 ** np.arange(-3, 4.1, 0.5)))
