"""Quadratic losses that are defined by K = Q^-1: a prior covariance of the items' embeddings."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from el_keras.linalg import conjugate_gradients
from el_keras.losses.quadratic import DENSE_LIMIT, INVERTED_LIMIT, LossPrior, QuadraticLoss
from el_keras.priors.base import Operator, Prior, symmetric_block
from el_keras.priors.new_items import AtNew, NewItems


class CovarianceLoss(QuadraticLoss):
    """A subclass gives K. Q is reached by solving."""

    given_by_covariance = True

    @property
    @abstractmethod
    def covariance(self) -> Prior:
        """What computes K. Other code asks `prior`, which also knows the loss."""

    def _new_prior(self) -> LossPrior:
        return _GivenCovariance(self)

    def coupling(self) -> sparse.csr_array:
        return self.covariance.coupling()

    def placing(self, embedding: np.ndarray) -> AtNew:
        """The conditional mean K[new, known] Q X."""
        return self.covariance.at_new(self.precision_product(embedding))

    def attachment(self, new: NewItems, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.placing(embedding)(new), np.ones(len(new))

    @cached_property
    def _multiply(self) -> Operator:
        """Products with all of K, of which a solve needs many."""
        return self.covariance.operator(np.arange(len(self.item_set)), rough=len(self.item_set) > DENSE_LIMIT)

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
            return self._smooth_by_spectrum(columns, strength)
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
        return symmetric_block(self.covariance, np.arange(len(self.item_set)), np.float64)


class _GivenCovariance(LossPrior):
    loss: CovarianceLoss

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.loss.covariance.block(rows, columns)

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return self.loss.covariance.product(weights, rows)

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        return self.loss.covariance.operator(rows, rough)

    def holds_block(self, size: int) -> bool:
        return self.loss.covariance.holds_block(size)

    @property
    def column_cost(self) -> float:
        return self.loss.covariance.column_cost

    def at_new(self, weights: np.ndarray) -> AtNew:
        return self.loss.covariance.at_new(weights)

    def extended(self, new: NewItems) -> Prior:
        return self.loss.covariance.extended(new)
