"""Views of the items by their own attributes."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from el_keras import _checks
from el_keras.data.items import Items
from el_keras.linalg import row_normalized
from el_keras.over_items import star
from el_keras.priors.columns import GROUPS, Group, strips
from el_keras.priors.new_items import NewItems, linked_columns
from el_keras.priors.points import Derived, Points, View

if TYPE_CHECKING:
    from el_keras.sources.features import Features

_MOST_COLUMNS = 20_000  # of a sparse view, the commonest ones take part in its reduction
_MOST_ROWS = 20_000


class Described(View):
    """Points from some columns of a table. An item that the table lacks lies at the origin."""

    def __init__(self, features: Features, items: Items) -> None:
        self.features, self.item_set = features, items

    @property
    def columns(self) -> list[Any]:
        raise NotImplementedError

    def encode(self, table: Any) -> Points:
        raise NotImplementedError

    @cached_property
    def rows(self) -> np.ndarray:
        """Where the table's items stand among all."""
        return self.features.item_set.positions_in(self.item_set)

    def fitted_points(self) -> Points:
        return self.encode(self.features.table).placed(self.rows, len(self.item_set))

    def new_points(self, new: NewItems) -> Points:
        return self.described(new, self.encode, self)

    def described(self, new: NewItems, encode: Callable[[Any], Points], fitted: View) -> Points:
        """The new items' points, from their table, in the coordinates of `fitted`."""
        rows, table = new.table_for(self.features)
        given = self.columns if sparse.issparse(table) else () if table is None else set(table.columns)
        absent = [] if given is self.columns else [name for name in self.columns if name not in given]
        if absent and len(absent) < len(self.columns):
            raise ValueError(
                f"The new items lack the columns {absent[:8]}, which the model was fitted with; add them, "
                "with gaps where nothing is known."
            )
        rows = rows[: 0 if absent else None]
        own = (fitted.at(rows) if absent else encode(table)).placed(rows, len(new))
        if len(rows) == len(new) or not (new.likeness or new.changed.any()):
            return own
        # A changed item keeps its values. One with links alone borrows its neighbours', as far as neighbours
        # are alike.
        borrowed = sparse.diags_array(new.likeness * ~new.changed) @ row_normalized(new.links)
        borrowed = borrowed if new.earlier is None else borrowed + new.earlier
        lacking = sparse.diags_array(1.0 - np.isin(np.arange(len(new)), rows))
        borrowed = sparse.csr_array(lacking @ borrowed, dtype=np.float32)
        linked, narrow = linked_columns(borrowed)
        theirs = fitted.at(linked)
        return Points.of(own.dense + narrow @ theirs.dense, own.sparse + narrow @ theirs.sparse)

    def coupling(self) -> sparse.csr_array:
        return star(self.rows, len(self.item_set))

    def get_config(self) -> dict[str, Any]:
        return {"features": self.features, "items": self.item_set}


class Columns(Described):
    """Some of a table's columns, in the coordinates of one of the `GROUPS`."""

    def __init__(self, features: Features, items: Items, kind: str, names: list[Any]) -> None:
        super().__init__(features, items)
        _checks.one_of("kind", kind, tuple(GROUPS))
        self.kind, self.names = kind, names

    @property
    def columns(self) -> list[Any]:
        return self.names

    @property
    def directional(self) -> bool:
        return self.group.directional

    @cached_property
    def group(self) -> Group:
        return GROUPS[self.kind](self.features.table, self.names)

    def encode(self, table: Any) -> Points:
        found = []
        for some in strips(table):
            points = Points.of(*self.group.encode(some))
            found.append(points.at_unit_length() if self.directional else points)
        return Points.stacked(found) if len(found) > 1 else found[0]

    @cached_property
    def _row_of(self) -> np.ndarray:
        row_of = np.full(len(self.item_set), -1)
        row_of[self.rows] = np.arange(len(self.rows))
        return row_of

    def few_points(self, rows: np.ndarray) -> Points:
        own, table = self._row_of[rows], self.features.table
        if not len(places := np.flatnonzero(own >= 0)):
            return self.points[rows]
        some = table[own[places]] if sparse.issparse(table) else table.iloc[own[places]]
        return self.encode(some).placed(places, len(rows))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kind": self.kind, "names": self.names}


class Directions(Derived):
    """Another view's points at unit length."""

    def derive(self, points: Points) -> Points:
        return points.at_unit_length()


class Reduced(Derived):
    """Another view's points, centred and in few dense coordinates, which can then be averaged over links.

    `basis` has a row for each dense coordinate, and for each of the sparse ones in `kept`.
    """

    def __init__(self, view: View, kept: np.ndarray, basis: np.ndarray, centre: np.ndarray) -> None:
        super().__init__(view)
        if basis.ndim != 2 or centre.shape != basis.shape[1:] or kept.ndim != 1 or len(kept) > len(basis):
            raise ValueError(f"A basis of shape {basis.shape} does not fit its centre or its columns.")
        self.kept, self.basis, self.centre = kept, basis, centre

    @classmethod
    def of(cls, view: View, width: int) -> Reduced:
        """Along the points' `width` principal directions."""
        points = view.points
        frequency = np.bincount(points.sparse.indices, minlength=points.sparse.shape[1])
        kept = np.sort(np.argsort(-frequency, kind="stable")[: min(_MOST_COLUMNS, np.sum(frequency > 1))])
        known = np.flatnonzero(points.squares)
        sample = points[known[:: 1 + len(known) // _MOST_ROWS]]
        matrix = sparse.hstack([sample.dense, sample.sparse[:, kept]], "csr") if len(kept) else sample.dense
        if matrix.shape[1] <= width or not len(known):
            basis = np.eye(matrix.shape[1], min(width, matrix.shape[1]), dtype=np.float32)
        else:
            rank = min(width, matrix.shape[0])
            basis = np.ascontiguousarray(randomized_svd(matrix, rank, n_iter=2, random_state=0)[2].T)
        return cls(view, kept, basis, (matrix.sum(axis=0) / max(len(sample), 1) @ basis).astype(np.float32))

    def derive(self, points: Points) -> Points:
        width = points.dense.shape[1]
        reduced = points.dense @ self.basis[:width] + points.sparse[:, self.kept] @ self.basis[width:]
        return Points.of((reduced - self.centre) * (points.squares > 0)[:, None])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kept": self.kept, "basis": self.basis, "centre": self.centre}
