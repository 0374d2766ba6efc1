"""A table's kernel before its columns are weighed, and the two priors that it gives under any weights.

The Keras layer, and `suggest` before a fit, have no labels to learn from, and use the initial weights.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from el_keras.priors.base import Prior
from el_keras.priors.column_kernel import ColumnKernel, NamedColumns, OneHot, Weighted
from el_keras.priors.columns import AS_CATEGORIES
from el_keras.priors.kernels import Linear

# What is learned beside the columns' weights, and its value before any label is seen.
TERMS = {
    "Laplace rate": 0.5,
    "Matern rate": 0.5,
    "Laplace": 0.3,
    "Matern": 0.3,
    "additive": 0.3,
    "linear": 0.1,
    "shared noise": 0.1,
    "noise": 0.2,
}
_MOST_LEVELS = 128  # of all categories, the commonest ones are shown to trees


@dataclass(frozen=True)
class ColumnWeights:
    names: list[str]  # of a table's inputs
    logarithms: np.ndarray  # of their weights, and then of the `TERMS`


@dataclass(frozen=True, eq=False)
class TableKernel:
    view: NamedColumns
    relevance: np.ndarray  # of each input beside the others, before any label is seen
    expected: float  # the share of each of its two parts

    @cached_property
    def usual(self) -> ColumnWeights:
        weights = self.relevance / self.relevance.sum()
        return ColumnWeights(self.view.names, np.log([*weights, *TERMS.values()]))

    def towards(self, learned: ColumnWeights, fraction: float) -> ColumnWeights:
        """The weights at this fraction of the way from the usual ones to the learned, in logarithms."""
        usual = self.usual.logarithms
        return ColumnWeights(learned.names, usual + fraction * (learned.logarithms - usual))

    def priors(self, learned: ColumnWeights) -> dict[str, tuple[Prior, float]]:
        """Each with its size. An input that the weights lack, since it came later, gets the usual one."""
        size, logarithms = len(self.view.names), learned.logarithms
        if learned.names != self.view.names:
            by_name = dict(zip(learned.names, logarithms, strict=False))
            own = map(by_name.get, self.view.names, self.usual.logarithms)
            logarithms = np.r_[list(own), logarithms[-len(TERMS) :]]
        weights, rates, sizes, (trend, *_) = np.split(np.exp(logarithms), size + np.array([0, 2, 5]))
        return {
            "linear": (Linear(Weighted(self.view, weights)), float(trend)),
            "radial": (ColumnKernel(self.view, weights, rates, sizes), 1.0),
        }

    def for_trees(self) -> OneHot:
        """Trees can cut codes as numbers, so those are not shown again as categories."""
        owners = self.view.input_of_level
        counts = np.bincount(self.view.points.sparse.indices, minlength=len(owners))
        counts[np.array(self.view.aspects)[owners] == AS_CATEGORIES] = 0
        commonest = np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(counts))]
        return OneHot(self.view, np.sort(commonest))
