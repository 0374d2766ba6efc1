"""Quadratic losses that are defined by K = Q^-1: a prior covariance of the items' embeddings."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.linalg import conjugate_gradients, total
from el_keras.losses.base import EmbeddingLoss
from el_keras.losses.quadratic import QuadraticLoss
from el_keras.losses.transfer import Transfer
from el_keras.sources.items import Items

Operator = Callable[[np.ndarray], np.ndarray]


class CovarianceLoss(QuadraticLoss):
    """The linear solvers need only products with K. Q is reached by solving with it."""

    @abstractmethod
    def product(self, columns: np.ndarray) -> np.ndarray:
        """K @ columns."""

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        """Multiplies by K[rows, rows]; in single precision if `rough` and that is faster."""

        def multiply(per_sample: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(self.item_set), per_sample.shape[1]))
            np.add.at(spread, rows, per_sample)
            return self.product(spread)[rows]

        return multiply

    def precision_product(self, columns: np.ndarray) -> np.ndarray:
        if self._small:
            return np.linalg.solve(self.dense_covariance, columns)
        return conjugate_gradients(
            self.product, 1 / self.precision_diagonal, columns.astype(np.float64), 1e-10
        )

    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        if self._small:
            return super().smooth(columns, strength)
        # (I + sQ)^-1 = I - s (K + sI)^-1
        solved = conjugate_gradients(
            self.product, 1 / self.precision_diagonal, columns.astype(np.float64), 1e-8, strength
        )
        return (columns - strength * solved).astype(columns.dtype, copy=False)

    @property
    def precision_diagonal(self) -> np.ndarray:
        """Only ever used for scale, so one over the typical variance serves."""
        return np.ones(len(self.item_set))

    @cached_property
    def dense_covariance(self) -> np.ndarray:
        return self.product(np.eye(len(self.item_set)))


class Similarity(CovarianceLoss):
    """K = V V' + ridge * I, for pretrained vectors V that are centred and scaled to a mean length of one.

    The optimum under the transfer loss is this kernel's, at some ridge, so tuning may use it in its place.
    """

    def __init__(self, vectors: Any, ids: Any = None, ridge: float = 0.01) -> None:
        self._source = vectors if isinstance(vectors, Transfer) else Transfer(vectors, ids)
        self.item_set, self.ridge = self._source.item_set, _checks.positive("ridge", ridge)

    @cached_property
    def _features(self) -> np.ndarray:
        features = self._source.vectors.astype(np.float64)
        known = features.any(axis=1)
        if known.any():
            features[known] -= features[known].mean(axis=0)
            features /= np.sqrt(np.sum(features**2) / known.sum()) or 1.0
        return features

    def product(self, columns: np.ndarray) -> np.ndarray:
        return self._features @ (self._features.T @ columns) + self.ridge * columns

    def coupling(self) -> sparse.csr_array:
        return self._source.coupling()

    def widened(self, items: Items) -> Similarity:
        return Similarity(self._source.widened(items), ridge=self.ridge)

    def get_config(self) -> dict[str, Any]:
        return {"vectors": self._source, "ridge": self.ridge}


class Mixture(CovarianceLoss):
    """K = sum of w Q_k^-1: U(X) is the least sum of U_k(X_k) / w over all ways to write X = sum of X_k.

    A sum of losses asks the embedding to suit all of them; a mixture lets it suit any.
    """

    def __init__(self, terms: Sequence[tuple[float, QuadraticLoss]]) -> None:
        self.item_set = reduce(Items.union, (loss.item_set for _, loss in terms))
        self.terms: list[tuple[float, Any]] = [
            (weight, loss.on_items(self.item_set)) for weight, loss in terms
        ]

    def __repr__(self) -> str:
        return "Mixture(" + ", ".join(f"{weight:.3g} * {loss!r}" for weight, loss in self.terms) + ")"

    def product(self, columns: np.ndarray) -> np.ndarray:
        return total(weight * loss.product(columns) for weight, loss in self.terms)

    def coupling(self) -> sparse.csr_array:
        return sum(loss.coupling() for _, loss in self.terms)

    def attachment(self, links: sparse.csr_array, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pulls, placed = self.precision_product(embedding), np.zeros((links.shape[0], embedding.shape[1]))
        for (
            weight,
            loss,
        ) in self.terms:  # X_k = w Q_k^-1 Q X, and each part places the new nodes by its own rule
            placed += loss.place_new(links, weight * loss.product(pulls))
        return placed, np.ones(len(placed))

    def widened(self, items: Items) -> EmbeddingLoss:
        return Mixture([(weight, loss.widened(items)) for weight, loss in self.terms])

    def get_config(self) -> dict[str, Any]:
        return {"terms": self.terms}
