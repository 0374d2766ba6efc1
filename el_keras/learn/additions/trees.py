"""Gradient-boosted trees on histograms.

These are our own, because the head trains dozens of small ensembles in a fit. At 300 and 1,500 labels
scikit-learn's took 4 to 9 times as long, and CatBoost's 2.1 to 4.6 times. LightGBM and XGBoost need an
OpenMP library on macOS that pip does not bring.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from el_keras.backend.trees import grow_tree, sum_of_leaves
from el_keras.data.labels import MULTICLASS, REGRESSION

RATE, RIDGE, BINS = 0.1, 1.0, 63
_MOST_FEATURES = 64  # that one tree draws from, so that it costs little more in a wide table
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
    def joined(cls, trees: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], baseline: float) -> Trees:
        """Each tree comes as its nodes' features, values and left children."""
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        features, values, left = map(np.concatenate, zip(*trees, strict=True))
        children = (np.maximum(left, 0) + np.repeat(roots, sizes))[:, None] + np.outer(features >= 0, [0, 1])
        return cls(roots, features, values, children, baseline)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if self.features.max(initial=-1) >= inputs.shape[1]:
            raise ValueError(f"The trees need more than the {inputs.shape[1]} inputs that they were given.")
        return self.baseline + sum_of_leaves(inputs, self.roots, self.features, self.values, self.children)


class Growth(NamedTuple):
    rounds: int
    leaves: int
    fewest: int  # rows in a leaf
    share_of_features: float = 0.5  # that each split chooses among


def boosted(
    inputs: np.ndarray, targets: np.ndarray, weights: np.ndarray, kind: str, growth: Growth
) -> list[Trees]:
    """For each output. They predict its value, or its logit: under a softmax if each row has one class."""
    (bins, edges), random = _binned(inputs), np.random.default_rng(0)
    if kind == REGRESSION:
        truth, baselines = targets, np.average(targets, 0, weights)
    else:
        truth = 1.0 * (targets > 0)
        shares = (weights @ truth + 0.5) / (weights.sum() + 1)  # a class may have no label here
        baselines = np.log(shares) if kind == MULTICLASS else logit(shares)
    scores, leaf_of = np.tile(baselines[:, None], len(bins)), np.zeros(len(bins), np.int64)
    truth = np.ascontiguousarray(truth.T)
    found: list[list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = [[] for _ in baselines]
    for _ in range(growth.rounds):
        if kind == REGRESSION:
            said, variances = scores, np.ones(scores.shape)
        else:
            said = softmax(scores, axis=0) if kind == MULTICLASS else expit(scores)
            variances = said * (1 - said)
        drawn = np.sort(random.permutation(bins.shape[1])[:_MOST_FEATURES])
        seen = bins.take(drawn, axis=1)
        for own, slopes, curvatures, trees in zip(
            scores, weights * (said - truth), weights * variances, found, strict=True
        ):
            nodes = np.full((2 * growth.leaves - 1, 3), -1)
            draws = random.random((len(nodes), len(drawn)))
            allowed = draws <= np.maximum(growth.share_of_features, draws.min(axis=1, keepdims=True))
            count = grow_tree(seen, slopes, curvatures, allowed, growth.fewest, RIDGE, nodes, leaf_of)
            steps = -RATE * np.bincount(leaf_of, slopes, count)
            steps /= np.bincount(leaf_of, curvatures, count) + RIDGE
            own += steps[leaf_of]
            places, last, left = nodes[:count].T
            features = np.where(places < 0, -1, drawn[places])
            trees.append((features, np.where(places < 0, steps, edges[features, last]), left))
    return [Trees.joined(trees, float(each)) for trees, each in zip(found, baselines, strict=True)]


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
