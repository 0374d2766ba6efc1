"""Items that a view shows as near each other are alike."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras._memory import chunks
from el_keras.backend.elementwise import add_scaled, radial_exponents
from el_keras.backend.products import multiply, multiply_dense, multiply_precisely
from el_keras.priors.base import IN_CACHE, Operator, Prior, gram_operator
from el_keras.priors.new_items import AtNew, NewItems
from el_keras.priors.points import Points, View


class Kernel(Prior):
    """A function of two items' points."""

    def __init__(self, view: View) -> None:
        self.view, self.item_set = view, view.item_set
        self._added: Points | None = None

    def _at(self, rows: np.ndarray) -> Points:
        added = rows >= len(self.view.item_set)
        if self._added is None or not added.any():
            return self.view.at(rows)
        both = Points.stacked(
            [self.view.at(rows[~added]), self._added[rows[added] - len(self.view.item_set)]]
        )
        return both[np.argsort(np.argsort(added, kind="stable"))]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({type(self.view).__name__} of {len(self.item_set)} items)"

    @property
    def points_key(self) -> tuple[View, int]:
        """Equal for kernels on the same points."""
        return self.view, id(self._added)

    def between(self, first: Points, second: Points) -> np.ndarray:
        raise NotImplementedError

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        first = self._at(rows)
        return self.between(first, first if columns is rows else self._at(columns))

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(self.item_set)) if rows is None else rows
        used = np.flatnonzero(weights.any(axis=1))
        points, result = self._at(used), np.zeros((len(rows), weights.shape[1]))
        for part in chunks(len(rows) * bool(len(used)), len(used), 1_000_000 + 256 * len(used)):
            result[part] = multiply_dense(self.between(self._at(rows[part]), points), weights[used])
        return result

    def extended(self, new: NewItems) -> Prior:
        larger = copy.copy(self)  # without what is cached
        larger.item_set, larger._added = new.items, self.view.points_of(new)
        return larger

    def at_new(self, weights: np.ndarray) -> AtNew:
        used = np.flatnonzero(weights.any(axis=1))
        known, weights = self._at(used), weights[used]

        def product(new: NewItems) -> np.ndarray:
            points, result = self.view.points_of(new), np.zeros((len(new), weights.shape[1]))
            for part in chunks(len(new) * bool(len(used)), len(used)):
                # In single precision, an item's score would depend on the others of its batch.
                result[part] = multiply_precisely(self.between(points[part], known), weights)
            return result

        return product

    def coupling(self) -> sparse.csr_array:
        return self.view.coupling()

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view}


class Linear(Kernel):
    """K_uv is the inner product of the two points."""

    def between(self, first: Points, second: Points) -> np.ndarray:
        return first.inner_products(second)

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(self.item_set)) if rows is None else rows
        used = np.flatnonzero(weights.any(axis=1))
        known, result = self._at(used), np.zeros((len(rows), weights.shape[1]))
        dense, sparse_part = known.dense.T @ weights[used], known.sparse.T @ weights[used]
        for part in chunks(len(rows), len(dense)):
            wanted = self._at(rows[part])
            result[part] = wanted.dense @ dense + wanted.sparse @ sparse_part
        return result

    def at_new(self, weights: np.ndarray) -> AtNew:
        used = np.flatnonzero(weights.any(axis=1))
        known = self._at(used)
        dense, sparse_part = known.dense.T @ weights[used], known.sparse.T @ weights[used]

        def product(new: NewItems) -> np.ndarray:
            points = self.view.points_of(new)
            return points.dense @ dense + points.sparse @ sparse_part

        return product

    def holds_block(self, size: int) -> bool:
        return size <= 2000

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        points = self._at(rows)
        dense, across = gram_operator(points.dense, rough), points.sparse.T.tocsr()
        if not across.nnz:
            return dense
        return lambda weights: dense(weights) + multiply(points.sparse, multiply(across, weights))


class Radial(Kernel):
    """K_uv = exp(-sharpness * d_uv), where the squared distance d is scaled to a mean of one."""

    def __init__(self, view: View, sharpness: float = 1.5) -> None:
        super().__init__(view)
        self.sharpness = _checks.positive("sharpness", sharpness)

    @property
    def needs_blocks(self) -> bool:
        return True

    def between(self, first: Points, second: Points) -> np.ndarray:
        return KernelSum([(1.0, self)]).between(first, second)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sharpness": self.sharpness}


class KernelSum(Kernel):
    """A weighted sum of linear and radial kernels on the same points, from one set of inner products."""

    def __init__(self, terms: Sequence[tuple[float, Kernel]]) -> None:
        first = terms[0][1]
        self.view, self.item_set, self._added = first.view, first.item_set, first._added
        self._linear = sum(weight for weight, kernel in terms if isinstance(kernel, Linear))
        self._radial = [(weight, kernel.sharpness) for weight, kernel in terms if isinstance(kernel, Radial)]

    def between(self, first: Points, second: Points) -> np.ndarray:
        result, unit = first.inner_products(second), self.view.mean_distance or np.inf
        parts = chunks(len(first), len(second), IN_CACHE)
        scratch = np.empty((len(self._radial), *result[: parts[0].stop if parts else 0].shape), np.float32)
        for part in parts:
            inner = result[part]
            terms = scratch[:, : len(inner)]
            for term, (_, sharpness) in zip(terms, self._radial, strict=True):
                radial_exponents(
                    inner, first.squares[part], second.squares, np.float32(sharpness / unit), term
                )
                np.exp(term, out=term)
            inner *= np.float32(self._linear)
            for term, (weight, _) in zip(terms, self._radial, strict=True):
                add_scaled(inner.ravel(), np.float32(weight), term.ravel())
        return result
