"""The covariance of the context loss."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.backend.products import multiply_dense
from el_keras.linalg import selector
from el_keras.priors.base import Operator, Prior, symmetric_block
from el_keras.priors.kernels import Radial
from el_keras.priors.low_rank import LowRank
from el_keras.priors.new_items import AtNew, NewItems


class ContextPrior(Prior):
    """A radial kernel plus ridge * I. With a `rank`, its Nystrom approximation with the exact diagonal."""

    def __init__(self, kernel: Radial, rank: int | None, ridge: float) -> None:
        self.item_set, self.rank, self.ridge = kernel.item_set, rank, ridge
        self._kernel: Any = kernel if rank is None else LowRank(kernel, rank)

    @cached_property
    def missed(self) -> np.ndarray:
        """What the low-rank form lacks of each item's unit variance."""
        if self.rank is None:
            return np.zeros(len(self.item_set))
        return np.maximum(1 - np.einsum("ij,ij->i", *[self._kernel.factor] * 2), 0).astype(np.float64)

    @cached_property
    def _whole(self) -> np.ndarray:
        """All of K, computed once: its entries then do not depend on how they are asked for, so that the
        exact solver's certificate holds in double precision."""
        whole = symmetric_block(self._kernel, np.arange(len(self.item_set)), np.float32)
        np.fill_diagonal(whole, 1)
        return whole

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        shared = (
            self._whole[np.ix_(rows, columns)] if self.rank is None else self._kernel.block(rows, columns)
        )
        return shared + (rows[:, None] == columns) * (self.missed[rows, None] + self.ridge)

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        if self.rank is None:
            used, shared = np.flatnonzero(weights.any(axis=1)), np.zeros(weights.shape[::-1])
            for start in range(0, len(used), 64):  # in double precision, without a copy of all of K
                shared += weights[used[start : start + 64]].T @ self._whole[used[start : start + 64]]
            shared = shared.T
        else:
            shared = self._kernel.product(weights)
        return (shared + (self.missed + self.ridge)[:, None] * weights)[slice(None) if rows is None else rows]

    def holds_block(self, size: int) -> bool:
        return False

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        # Repeated samples of an item share its own term.
        spread = selector(rows, len(self.item_set))
        own = spread.T @ sparse.diags_array(self.missed + self.ridge) @ spread
        if self.rank is not None:
            shared = self._kernel.operator(rows, rough)
            return lambda weights: shared(weights) + own @ weights
        block = np.empty((len(rows), len(rows)), np.float32 if rough else np.float64)
        for sample, row in enumerate(rows):
            block[sample] = self._whole[row].take(rows)
        return lambda weights: multiply_dense(block, weights) + own @ weights

    def extended(self, new: NewItems) -> Prior:
        return self._kernel.extended(_both_ways(new))

    def at_new(self, weights: np.ndarray) -> AtNew:
        product = self._kernel.at_new(weights)
        return lambda new: product(_both_ways(new))

    def coupling(self) -> sparse.csr_array:
        return self._kernel.coupling()


def _both_ways(new: NewItems) -> NewItems:
    """A new node's links are taken to run both ways."""
    return replace(new, outgoing=new.links, incoming=new.links, computed={})
