"""A rival: gradient boosting on an item's own attributes and the means of its neighbours'."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from el_keras.data.labels import REGRESSION, Labels
from el_keras.evaluation import node_inputs
from el_keras.evaluation.comparison import Outcome, Resources
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.search import Model, Training, tuned
from el_keras.linalg import row_normalized

CHECKPOINTS = (12, 25, 50, 100, 200, 400, 800, 1600)  # rounds of boosting
START = {"hops": 2, "leaves": 8, "least_in_leaf": 10}
LADDERS = {
    "hops": (0, 1, 2, 3, 4, 6, 9),
    "leaves": (2, 4, 8, 16, 32, 64, 128, 256),
    "least_in_leaf": (1, 3, 10, 30, 100, 300),
}


def growing_trees(samples: Labels, leaves: int, least_in_leaf: int) -> Any:
    """Unfitted, and able to go on from their earlier rounds."""
    kind = HistGradientBoostingRegressor if samples.kind == REGRESSION else HistGradientBoostingClassifier
    return kind(
        max_leaf_nodes=leaves,
        min_samples_leaf=least_in_leaf,
        l2_regularization=1.0,
        max_features=0.3,
        max_bins=31,
        early_stopping=False,
        warm_start=True,
        random_state=0,
    )


def gradient_boosting(resources: Resources, known: Known) -> Outcome:
    ladders = {
        name: ladder for name, ladder in LADDERS.items() if resources.data.weights.nnz or name != "hops"
    }
    return tuned(known, training_on(resources), [START], ladders, patience=1)


def training_on(resources: Resources) -> Training:
    graph = resources.data
    attributes, degrees = node_inputs.dense_attributes(resources), node_inputs.degrees(graph)
    passed = attributes if attributes.shape[1] <= node_inputs.RANK else node_inputs.leading(attributes, 4)
    ways = ("in", "out") if graph.directed else ("both",) * bool(graph.weights.nnz)
    means = {way: row_normalized(node_inputs.links(graph, way)) for way in ways}

    @cache
    def hop(way: str, count: int) -> np.ndarray:
        return means[way] @ hop(way, count - 1) if count else np.hstack([passed, degrees])

    def training(samples: Labels, hops: int, leaves: int, least_in_leaf: int) -> Iterator[Model]:
        columns = np.hstack(
            [attributes, degrees, *(hop(way, count + 1) for way in ways for count in range(hops))]
        )
        trees = growing_trees(samples, leaves, least_in_leaf)

        def model(rounds: int, rows: Any) -> np.ndarray:
            # The trees grow only when they are asked, so a refit passes its earlier checkpoints at no cost.
            trees.set_params(max_iter=rounds).fit(columns[samples.rows], samples.codes)
            if samples.kind == REGRESSION:
                return trees.predict(columns[rows])[:, None]
            probabilities = np.zeros((len(columns[rows]), len(np.asarray(samples.classes))))
            probabilities[:, trees.classes_] = trees.predict_proba(columns[rows])
            return np.log(probabilities + 1e-9)

        return (partial(model, rounds) for rounds in CHECKPOINTS)

    return training
