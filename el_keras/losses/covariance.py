"""Quadratic losses that are defined by K = Q^-1: a prior covariance of the items' embeddings."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from el_keras.linalg import conjugate_gradients
from el_keras.losses.quadratic import DENSE_LIMIT, INVERTED_LIMIT, QuadraticLoss
from el_keras.priors.base import Operator, Prior, symmetric_block
from el_keras.sources.new_items import AtNew, NewItems


class CovarianceLoss(QuadraticLoss):
    """A subclass gives blocks of K and products with it. Q is reached by solving."""

    @property
    def column_cost(self) -> float:
        return 0.0

    def at_new(self, weights: np.ndarray) -> AtNew:
        return Prior.at_new(self, weights)

    def extended(self, new: NewItems) -> Prior:
        return Prior.extended(self, new)

    def placing(self, embedding: np.ndarray) -> AtNew:
        """The conditional mean K[new, known] Q X."""
        return self.at_new(self.precision_product(embedding))

    def attachment(self, new: NewItems, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.placing(embedding)(new), np.ones(len(new))

    @cached_property
    def _multiply(self) -> Operator:
        """Products with all of K, of which a solve needs many."""
        return self.operator(np.arange(len(self.item_set)), rough=len(self.item_set) > DENSE_LIMIT)

    @cached_property
    def _cholesky(self) -> Any:
        return linalg.cho_factor(self.dense_covariance)

    @property
    def _small(self) -> bool:
        return len(self.item_set) <= INVERTED_LIMIT

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.dense_covariance)
        return 1 / np.maximum(values[::-1], 1e-12 * values[-1]), np.ascontiguousarray(vectors[:, ::-1])

    def precision_product(self, columns: np.ndarray) -> np.ndarray:
        if self._small:
            return linalg.cho_solve(self._cholesky, columns, check_finite=False)
        return conjugate_gradients(self._multiply, np.ones(len(columns)), columns.astype(np.float64), 1e-10)

    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        if self._small:
            return super().smooth(columns, strength)
        # (I + sQ)^-1 = I - s (K + sI)^-1
        solved = conjugate_gradients(
            self._multiply, np.ones(len(columns)), columns.astype(np.float64), 1e-8, strength
        )
        return (columns - strength * solved).astype(columns.dtype, copy=False)

    @property
    def precision_diagonal(self) -> np.ndarray:
        """Only ever used for scale, so one over the typical variance serves."""
        return np.ones(len(self.item_set))

    @cached_property
    def dense_covariance(self) -> np.ndarray:
        return symmetric_block(self, np.arange(len(self.item_set)), np.float64)
