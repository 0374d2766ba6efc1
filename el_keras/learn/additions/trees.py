"""Gradient-boosted trees on histograms.

The head trains a dozen small ensembles in a fit, on which scikit-learn's spend most of their time in Python.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from el_keras.backend.trees import grow_tree, sum_of_leaves

RATE, RIDGE, FEWEST, BINS = 0.1, 3.0, 20, 63
_BINNING_ROWS = 5000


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
        share_of_features: float = 0.5,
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
        (bins, edges), random = _binned(inputs), np.random.default_rng(0)
        truth = 1.0 * (targets > 0) if classes else targets
        mean = np.average(truth, weights=weights)
        baseline = float(logit(mean) if classes else mean)
        scores, leaf_of, trees = np.full(len(bins), baseline), np.zeros(len(bins), np.int64), []
        for _ in range(rounds):
            said = expit(scores) if classes else scores
            slopes, curvatures = weights * (said - truth), weights * (said * (1 - said) if classes else 1.0)
            nodes, draws = np.full((2 * leaves - 1, 3), -1), random.random((2 * leaves - 1, bins.shape[1]))
            allowed = draws <= np.maximum(share_of_features, draws.min(axis=1, keepdims=True))
            count = grow_tree(bins, slopes, curvatures, allowed, FEWEST, RIDGE, nodes, leaf_of)
            steps = (
                -RATE
                * np.bincount(leaf_of, slopes, count)
                / (np.bincount(leaf_of, curvatures, count) + RIDGE)
            )
            scores += steps[leaf_of]
            features, last, left = nodes[:count].T
            trees.append((features, np.where(features < 0, steps, edges[features, last]), left))
        sizes = [len(tree[0]) for tree in trees]
        roots, (features, values, left) = (
            np.cumsum([0, *sizes[:-1]]),
            map(np.concatenate, zip(*trees, strict=True)),
        )
        children = (np.maximum(left, 0) + np.repeat(roots, sizes))[:, None] + np.outer(features >= 0, [0, 1])
        return cls(roots, features, values, children, baseline)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if self.features.max(initial=-1) >= inputs.shape[1]:
            raise ValueError(f"The trees need more than the {inputs.shape[1]} inputs that they were given.")
        return self.baseline + sum_of_leaves(inputs, self.roots, self.features, self.values, self.children)


def _binned(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each input's bin, and the upper edges of each feature's bins, which hold about equal shares."""
    bins, edges = np.empty(inputs.shape, np.uint8), np.full((inputs.shape[1], BINS + 1), np.inf)
    for feature, column in enumerate(inputs.T):
        ordered = np.sort(column[:: 1 + len(column) // _BINNING_ROWS]).astype(np.float64)
        distinct = np.unique(ordered)
        ends = (
            distinct
            if len(distinct) <= BINS
            else np.unique(ordered[np.arange(1, BINS) * len(ordered) // BINS])
        )
        ends = ends[ends < distinct[-1]]
        cuts = (ends + distinct[np.searchsorted(distinct, ends) + 1]) / 2
        bins[:, feature], edges[feature, : len(cuts)] = np.searchsorted(cuts, column), cuts
    return bins, edges
