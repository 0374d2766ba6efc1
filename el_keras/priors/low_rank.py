"""A prior of low rank in place of one whose blocks are too large to hold."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.priors.base import Operator, Prior, chunks
from el_keras.sources.new_items import AtNew, NewItems


class LowRank(Prior):
    """The Nystrom approximation F F' of another prior, through `rank` items drawn at random."""

    def __init__(self, prior: Prior, rank: int) -> None:
        self.prior, self.item_set = prior, prior.item_set
        self.rank = min(_checks.count("rank", rank), len(prior.item_set))

    def __repr__(self) -> str:
        return f"LowRank({self.prior!r}, rank={self.rank})"

    @cached_property
    def _landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Their rows, and the inverse square root of their block."""
        rows = np.sort(np.random.default_rng(0).choice(len(self.item_set), self.rank, replace=False))
        values, vectors = np.linalg.eigh(self.prior.block(rows, rows).astype(np.float64))
        kept = values > 1e-5 * max(values[-1], 0)
        return rows, (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)

    def _factor_of(self, prior: Prior, rows: np.ndarray) -> np.ndarray:
        landmarks, whitening = self._landmarks
        factor = np.empty((len(rows), whitening.shape[1]), dtype=np.float32)
        for part in chunks(len(rows), self.rank):
            factor[part] = prior.block(rows[part], landmarks) @ whitening
        return factor

    @cached_property
    def factor(self) -> np.ndarray:
        return self._factor_of(self.prior, np.arange(len(self.item_set)))

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.factor[rows] @ self.factor[columns].T

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows, used = (
            np.arange(len(self.factor)) if rows is None else rows,
            np.flatnonzero(weights.any(axis=1)),
        )
        summary = np.zeros((self.factor.shape[1], weights.shape[1]))
        for part in chunks(len(used), self.rank, 2**18):  # each is copied to double precision
            summary += self.factor[used[part]].T @ weights[used[part]]
        return np.vstack([self.factor[rows[part]] @ summary for part in chunks(len(rows), self.rank, 2**18)])

    def holds_block(self, size: int) -> bool:
        return size <= 2 * self.rank

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        factor = self.factor[rows].astype(np.float32 if rough else np.float64, copy=False)
        return lambda weights: factor @ (factor.T @ weights.astype(factor.dtype))

    def extended(self, new: NewItems) -> Prior:
        added = self._factor_of(self.prior.extended(new), np.arange(len(self.item_set), len(new.items)))
        larger = copy.copy(self)
        larger.item_set, larger.factor = new.items, np.vstack([self.factor, added])
        return larger

    def at_new(self, weights: np.ndarray) -> AtNew:
        """The weights are moved to the landmarks, which needs no factor of the items without a weight."""
        (landmarks, whitening), used = self._landmarks, np.flatnonzero(weights.any(axis=1))
        pulls, moved = np.zeros((self.rank, weights.shape[1])), np.zeros(weights.shape)
        for part in chunks(len(used), self.rank):
            pulls += self.prior.block(used[part], landmarks).T @ weights[used[part]]
        moved[landmarks] = whitening @ (whitening.T @ pulls)
        return self.prior.at_new(moved)

    def coupling(self) -> sparse.csr_array:
        return self.prior.coupling()

    def get_config(self) -> dict[str, Any]:
        return {"prior": self.prior, "rank": self.rank}
