"""Items as points with sparse and dense coordinates, and the views of the items that give such points."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from el_keras.backend.products import add_sparse_product
from el_keras.data.items import Items
from el_keras.linalg import reciprocal, selector
from el_keras.over_items import Fixed, star
from el_keras.priors.new_items import NewItems

_FEW = 0.02  # of the items


@dataclass(frozen=True)
class Points:
    """Each item's row of `dense` followed by its row of `sparse`, in single precision."""

    dense: np.ndarray
    sparse: csr_array

    @classmethod
    def of(cls, dense: np.ndarray | None = None, sparse: csr_array | None = None) -> Points:
        size = next(part.shape[0] for part in (dense, sparse) if part is not None)
        return cls(
            np.zeros((size, 0), np.float32) if dense is None else np.asarray(dense, np.float32),
            csr_array((size, 0) if sparse is None else sparse, dtype=np.float32),
        )

    @classmethod
    def split(cls, matrix: csr_array, filled: np.ndarray) -> Points:
        """Columns that are `filled` in many rows are multiplied faster as dense ones."""
        common = filled > 0.05
        return cls.of(matrix[:, common].astype(np.float32).toarray(), matrix[:, ~common])

    @classmethod
    def stacked(cls, parts: Sequence[Points]) -> Points:
        return cls(np.vstack([part.dense for part in parts]), vstack([part.sparse for part in parts], "csr"))

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: np.ndarray | slice) -> Points:
        return Points(self.dense[rows], self.sparse[rows])

    @cached_property
    def squares(self) -> np.ndarray:
        """Each point's squared length."""
        return (self.sparse.power(2).sum(axis=1) + np.einsum("ij,ij->i", self.dense, self.dense)).astype(
            np.float32
        )

    @cached_property
    def variance(self) -> float:
        """The mean squared distance from the mean: half that between two points."""
        centre = np.r_[self.dense.mean(axis=0, dtype=np.float64), self.sparse.sum(axis=0) / len(self)]
        square = float(self.squares.mean(dtype=np.float64))
        spread = square - float(centre @ centre)
        return spread if spread > 1e-5 * square else 0.0  # less is single precision's rounding

    def placed(self, rows: np.ndarray, size: int) -> Points:
        """These points at `rows`, among so many that otherwise lie at the origin."""
        if np.array_equal(rows, np.arange(size)):
            return self
        placement = selector(rows, size).astype(np.float32)
        return Points.of(placement @ self.dense, placement @ self.sparse)

    def at_unit_length(self) -> Points:
        scale = reciprocal(np.sqrt(self.squares)).astype(np.float32)
        sparse = csr_array(diags_array(scale) @ self.sparse) if self.sparse.nnz else self.sparse
        return Points(self.dense * scale[:, None], sparse)

    @cached_property
    def _across(self) -> csr_array:
        return self.sparse.T.tocsr()

    def inner_products(self, other: Points) -> np.ndarray:
        result = self.dense @ other.dense.T
        if self.sparse.nnz:
            sparse, across = self.sparse, other._across
            add_sparse_product(
                result, sparse.indptr, sparse.indices, sparse.data, across.indptr, across.indices, across.data
            )
        return result


class View(Fixed, ABC):
    """One way to see the items as points, which also applies to items that arrive later."""

    item_set: Items
    _held: tuple[np.ndarray, Points] | None = None

    @abstractmethod
    def fitted_points(self) -> Points: ...

    @abstractmethod
    def new_points(self, new: NewItems) -> Points: ...

    @cached_property
    def points(self) -> Points:
        return self.fitted_points()

    def at(self, rows: np.ndarray) -> Points:
        if self._held is not None and "points" not in vars(self):
            held, points = self._held
            places = np.minimum(np.searchsorted(held, rows), len(held) - 1)
            if np.array_equal(held[places], rows):
                return points[places]
            if len(rows) < _FEW * len(self.item_set):
                return self.few_points(rows)
        return self.points[rows]

    def hold(self, rows: np.ndarray, points: Points, mean_distance: float | None) -> None:
        """Takes the points of some rows from a file. Those of a few others are then computed alone."""
        self._held = rows, points
        if mean_distance is not None:
            self.mean_distance = mean_distance

    def few_points(self, rows: np.ndarray) -> Points:
        """`points[rows]`, without those of the other rows if the view can do that."""
        return self.points[rows]

    @cached_property
    def mean_distance(self) -> float:
        """The mean squared distance between two of the fitted items."""
        return 2 * self.points.variance

    def points_of(self, new: NewItems) -> Points:
        if self not in new.computed:
            new.computed[self] = self.new_points(new)
        return new.computed[self]

    def coupling(self) -> csr_array:
        """The items that this view knows anything of can influence each other."""
        return star(np.flatnonzero(self.points.squares), len(self.item_set))


class Derived(View):
    """A view whose points are a function of another's, one item at a time."""

    def __init__(self, view: View) -> None:
        self.view, self.item_set = view, view.item_set

    @abstractmethod
    def derive(self, points: Points) -> Points: ...

    def fitted_points(self) -> Points:
        return self.derive(self.view.points)

    def few_points(self, rows: np.ndarray) -> Points:
        return self.derive(self.view.at(rows))

    def new_points(self, new: NewItems) -> Points:
        return self.derive(self.view.points_of(new))

    def coupling(self) -> csr_array:
        return self.view.coupling()

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view}


class Given(View):
    """Points that were computed elsewhere. It knows nothing of new items.

    `distance` is the mean squared one between two points, where only some items may have a say in that.
    """

    def __init__(
        self, items: Items, dense: np.ndarray, sparse: csr_array, distance: float | None = None
    ) -> None:
        if not len(items) == len(dense) == sparse.shape[0]:
            raise ValueError(f"Expected a point for each of {len(items)} items.")
        self.item_set, self._points, self._distance = items, Points(dense, sparse), distance

    @cached_property
    def mean_distance(self) -> float:
        return 2 * self._points.variance if self._distance is None else self._distance

    def fitted_points(self) -> Points:
        return self._points

    def new_points(self, new: NewItems) -> Points:
        dense, sparse = self._points.dense, self._points.sparse
        if new.earlier is not None:
            return Points.of(new.earlier @ dense, new.earlier @ sparse)
        return Points.of(np.zeros((len(new), dense.shape[1])), csr_array((len(new), sparse.shape[1])))

    def get_config(self) -> dict[str, Any]:
        points = self._points
        return {
            "items": self.item_set,
            "dense": points.dense,
            "sparse": points.sparse,
            "distance": self._distance,
        }
