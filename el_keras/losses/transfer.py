"""The transfer loss of section 2.2."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.backend.elementwise import blend
from el_keras.data.items import Items, as_list
from el_keras.losses.base import padded
from el_keras.losses.quadratic import InversePrecision, LossPrior, PrecisionLoss
from el_keras.over_items import star


class Transfer(PrecisionLoss):
    """The embedding should stay near pretrained vectors: U(X) = |X - vectors|^2.

    Parameters
    ----------
    vectors : array of shape (items, d), mapping, DataFrame or gensim KeyedVectors
        An embedding wider than d is anchored at zero in its further columns.
    ids : sequence of hashable, optional
        For an array, the id of each row. Otherwise the items to embed; those without a vector
        are anchored at zero.

    Examples
    --------
    >>> Transfer({"good": [1.0, 0.0]}, ids=["good", "rare"]).value([[1.0, 0.0], [0.0, 2.0]])
    4.0
    """

    def __init__(self, vectors: Any, ids: Any = None) -> None:
        if hasattr(vectors, "columns"):
            vectors = dict(zip(vectors.index, vectors.to_numpy(), strict=True))
        if isinstance(vectors, Mapping) or hasattr(vectors, "index_to_key"):
            ids = as_list(getattr(vectors, "index_to_key", vectors) if ids is None else ids)
            vectors = _look_up(vectors, ids)
        array = np.array(vectors)
        if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind not in "fiub":
            raise ValueError(f"Expected numbers of shape (items, d); received {array.dtype} {array.shape}.")
        self.vectors = array if array.dtype == np.float32 else array.astype(np.float64)
        self.item_set = Items(len(array), ids)
        bad = np.flatnonzero(~np.isfinite(self.vectors).all(axis=1))
        if bad.size:
            raise ValueError(f"The vector of {self.ids[bad[0]]!r} holds a NaN or an infinite value.")

    def prox(self, point: np.ndarray, strength: float) -> np.ndarray:
        """The proximal step (23), which here is a weighted mean of the point and the vectors."""
        return self.prox_in_place(
            self._checked(point).copy(), _checks.positive("strength", strength, or_zero=True)
        )

    def prox_in_place(self, point: np.ndarray, strength: float) -> np.ndarray:
        blend(point, padded(self.vectors, point.shape[1]), point.dtype.type(1 / (1 + 2 * strength)))
        return point

    def precision_product(self, columns: np.ndarray) -> np.ndarray:
        return 2 * columns

    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        return columns * (1 / (1 + 2 * strength))

    def _new_prior(self) -> LossPrior:
        return _HalfIdentity(self)

    def _nearest(self, offset: np.ndarray, room: float) -> np.ndarray:
        return offset * np.sqrt(room / self.excess(offset))

    @property
    def precision_diagonal(self) -> np.ndarray:
        return np.full(len(self.vectors), 2.0)

    @property
    def anchor(self) -> np.ndarray:
        return self.vectors

    @property
    def start_vectors(self) -> np.ndarray:
        return self.vectors

    def coupling(self) -> sparse.csr_array:
        return star(np.flatnonzero(self.vectors.any(axis=1)), len(self.vectors))

    def widened(self, items: Items) -> Transfer:
        vectors = np.zeros((len(items), self.vectors.shape[1]), dtype=self.vectors.dtype)
        vectors[self.item_set.positions_in(items)] = self.vectors
        return Transfer(vectors, items.given_ids)

    def get_config(self) -> dict[str, Any]:
        return {"vectors": self.vectors, "ids": self.item_set.given_ids}


class _HalfIdentity(InversePrecision):
    """Q = 2I needs no solve."""

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return (weights if rows is None else weights[rows]) / 2


def _look_up(vectors: Any, ids: list[Any]) -> np.ndarray:
    known = set(getattr(vectors, "index_to_key", vectors))  # gensim reads a whole number as a position
    found = {row: np.asarray(vectors[item]) for row, item in enumerate(ids) if item in known}
    if not found:
        raise ValueError("None of the ids has a pretrained vector.")
    shapes = {vector.shape for vector in found.values()}
    if len(shapes) > 1:
        raise ValueError(f"The pretrained vectors differ in shape: {sorted(shapes)}.")
    stacked = np.stack(list(found.values()))
    table = np.zeros((len(ids), *stacked.shape[1:]), dtype=stacked.dtype)
    table[list(found)] = stacked
    return table
