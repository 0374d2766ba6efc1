"""Gradient-boosted trees, fitted by scikit-learn and kept as plain arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from el_keras.backend.trees import sum_of_leaves


@dataclass(frozen=True)
class Trees:
    """All nodes of all trees. A leaf has the feature -1 and its value; any other node has its threshold."""

    roots: np.ndarray
    features: np.ndarray
    values: np.ndarray
    children: np.ndarray  # left and right; they come after their parent
    baseline: float

    def __post_init__(self) -> None:
        inner = np.flatnonzero(self.features >= 0)
        if self.children.shape[1] != 2 or np.any(self.children[inner] <= inner[:, None]):
            raise ValueError("a tree leads back to one of its own nodes")

    @classmethod
    def fitted(
        cls,
        inputs: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        classes: bool,
        rounds: int,
        leaves: int,
    ) -> Trees:
        """They predict a value, or with `classes` the log odds that the target is positive."""
        if not np.ptp(targets):
            nothing = np.zeros(0, np.int64)
            return cls(
                nothing,
                nothing,
                np.zeros(0),
                np.zeros((0, 2), np.int64),
                float(targets[0]) * (1 + 4 * classes),
            )
        model = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)(
            learning_rate=0.1,
            max_iter=rounds,
            max_leaf_nodes=leaves,
            l2_regularization=3.0,
            max_features=0.5,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        )
        return cls.of(model.fit(inputs, targets, weights if np.ptp(weights) else None))

    @classmethod
    def of(cls, model: HistGradientBoostingRegressor) -> Trees:
        """The one reader of scikit-learn's private attributes, since it has no public form of these trees."""
        trees = [predictor.nodes for (predictor,) in model._predictors]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots, leaf = np.cumsum([0, *sizes[:-1]]), nodes["is_leaf"].astype(bool)
        return cls(
            roots,
            np.where(leaf, -1, nodes["feature_idx"].astype(np.int64)),
            np.where(leaf, nodes["value"], nodes["num_threshold"]),
            np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None],
            float(model._baseline_prediction.item()),
        )

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if self.features.max(initial=-1) >= inputs.shape[1]:
            raise ValueError(f"The trees need more than the {inputs.shape[1]} inputs that they were given.")
        return self.baseline + sum_of_leaves(inputs, self.roots, self.features, self.values, self.children)
