"""A prior of low rank in place of one whose blocks are too large to hold."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras._memory import chunks
from el_keras.backend.products import multiply_precisely, project_precisely
from el_keras.priors.base import Operator, Prior, gram_operator
from el_keras.priors.new_items import AtNew, NewItems


class LowRank(Prior):
    """The Nystrom approximation F F' of another prior, through `rank` items drawn at random, or from `among`.

    Of F it holds the largest set of rows that was asked for, which in a fit are the labelled ones.
    """

    def __init__(self, prior: Prior, rank: int, among: np.ndarray | None = None) -> None:
        self.prior, self.item_set, self.among = prior, prior.item_set, among
        self.rank = min(_checks.count("rank", rank), len(prior.item_set if among is None else among))

    def __repr__(self) -> str:
        return f"LowRank({self.prior!r}, rank={self.rank})"

    @cached_property
    def _landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Their rows, and the inverse square root of their block."""
        among = np.arange(len(self.item_set)) if self.among is None else self.among
        rows = np.sort(np.random.default_rng(0).choice(among, self.rank, replace=False))
        values, vectors = np.linalg.eigh(self.prior.block(rows, rows).astype(np.float64))
        kept = values > 1e-5 * max(values[-1], 0)
        return rows, (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)

    @cached_property
    def _held(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's place among the rows that are held, or -1, and those rows."""
        return np.full(len(self.item_set), -1), np.empty((0, self._landmarks[1].shape[1]), np.float32)

    def _at(self, rows: np.ndarray) -> np.ndarray:
        (landmarks, whitening), (places, held) = self._landmarks, self._held
        if np.array_equal(places := places[rows], np.arange(len(held))):
            return held
        factor = np.empty((len(rows), whitening.shape[1]), np.float32)
        for part in chunks(len(rows), self.rank):
            lines, known = factor[part], places[part] >= 0
            lines[known] = held[places[part][known]]
            if not known.all():
                lines[~known] = self.prior.block(rows[part][~known], landmarks).astype(np.float32) @ whitening
        if len(rows) > len(held) and len(np.unique(rows)) > len(held):
            places = np.full(len(self.item_set), -1)
            places[rows] = np.arange(len(rows))
            self._held = places, factor
        return factor

    @property
    def factor(self) -> np.ndarray:
        return self._at(np.arange(len(self.item_set)))

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._at(rows) @ self._at(columns).T

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows, used = np.arange(len(weights)) if rows is None else rows, np.flatnonzero(weights.any(axis=1))
        if np.any(self._held[0][used] < 0):
            self._at(used)
        (places, held), result = self._held, np.empty((len(rows), weights.shape[1]))
        known, gradients = used[places[used] >= 0], np.zeros((len(held), weights.shape[1]))
        gradients[places[known]], others = weights[known], used[places[used] < 0]
        summary = project_precisely(held, gradients) + project_precisely(self._at(others), weights[others])
        found = places[rows] >= 0
        result[found] = multiply_precisely(held, summary)[places[rows[found]]]
        if not found.all():
            moved = np.zeros(weights.shape)
            moved[self._landmarks[0]] = self._landmarks[1] @ summary
            result[~found] = self.prior.product(moved, rows[~found])
        return result

    def holds_block(self, size: int) -> bool:
        return size <= 2 * self.rank

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        return gram_operator(self._at(rows), rough)

    def extended(self, new: NewItems) -> Prior:
        larger, (places, held) = copy.copy(self), self._held
        larger.prior, larger.item_set = self.prior.extended(new), new.items
        larger._landmarks = self._landmarks
        larger._held = np.pad(places, (0, len(new)), constant_values=-1), held
        return larger

    def at_new(self, weights: np.ndarray) -> AtNew:
        return self.prior.at_new(self.on_landmarks(weights))

    def on_landmarks(self, weights: np.ndarray) -> np.ndarray:
        """The weights that give the same product under the other prior. It needs no factor of the items."""
        (landmarks, whitening), used = self._landmarks, np.flatnonzero(weights.any(axis=1))
        gradients, moved = np.zeros((self.rank, weights.shape[1])), np.zeros(weights.shape)
        for part in chunks(len(used), self.rank):
            gradients += self.prior.block(used[part], landmarks).T @ weights[used[part]]
        moved[landmarks] = whitening @ (whitening.T @ gradients)
        return moved

    def coupling(self) -> sparse.csr_array:
        return self.prior.coupling()

    def get_config(self) -> dict[str, Any]:
        return {"prior": self.prior, "rank": self.rank, "among": self.among}
