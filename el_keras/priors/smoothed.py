"""Views of the items by their neighbours' attributes."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.backend.products import multiply
from el_keras.linalg import reciprocal
from el_keras.priors.links import Links, scaled
from el_keras.priors.new_items import NewItems, linked_columns
from el_keras.priors.points import Points, View

RESTART = 0.1
_WALK_STEPS = 10


class Smoothed(View):
    """Another view's dense points Z, averaged over links.

    With P the neighbours' mean, and S the symmetric normalised adjacency with self-loops, `kind` is "mean"
    for PZ, "step" for SZ, or "walk" for ten steps of V <- 0.9 SV + 0.1 Z. An item without links keeps its
    own point.
    """

    def __init__(self, view: View, links: Links, kind: str) -> None:
        _checks.one_of("kind", kind, ("mean", "step", "walk"))
        if len(view.item_set) != len(links.item_set):
            raise ValueError("The view and the links are over different items.")
        self.view, self.links, self.kind, self.item_set = view, links, kind, view.item_set

    @cached_property
    def _by_neighbour(self) -> np.ndarray:
        return ((self.links.degrees + 1) ** -0.5).astype(np.float32)

    def _step(
        self, weights: sparse.csr_array, among: sparse.csr_array | None = None
    ) -> tuple[sparse.csr_array, np.ndarray, Any]:
        """What items with these links take from each fitted item, from themselves, and from each other."""
        degrees = weights.sum(axis=1, dtype=np.float64) + (0 if among is None else among.sum(axis=1))
        if self.kind == "mean":
            own, scale, by_fitted, by_new = degrees == 0, reciprocal(degrees), None, None
        else:
            own, scale = 1 / (degrees + 1), (degrees + 1) ** -0.5
            by_fitted, by_new = self._by_neighbour, scale
        others = None if among is None else scaled(among, scale, by_new)
        return scaled(weights, scale, by_fitted), own.astype(np.float32)[:, None], others

    def fitted_points(self) -> Points:
        (neighbours, own, _), start = self._step(self.links.weights), self.view.points.dense
        if self.kind != "walk":
            return Points.of(multiply(neighbours, start, own * start))
        walked = start
        for _ in range(_WALK_STEPS):
            walked = multiply(neighbours, walked, own * walked)
            walked *= 1 - RESTART
            walked += RESTART * start
        return Points.of(walked)

    def few_points(self, rows: np.ndarray) -> Points:
        if self.kind == "walk":
            return self.points[rows]
        neighbours, own, _ = self._step(self.links.weights[rows])
        linked, narrow = linked_columns(neighbours)
        both = self.view.at(np.concatenate([rows, linked])).dense
        return Points.of(narrow @ both[len(rows) :] + own * both[: len(rows)])

    def new_points(self, new: NewItems) -> Points:
        neighbours, own, others = self._step(self.links.of_new(new), self.links.among(new))
        start = self.view.points_of(new).dense
        if new.earlier is not None:  # a changed neighbour gives its new point
            changed = neighbours @ new.earlier.T
            neighbours = sparse.csr_array(neighbours - changed @ new.earlier)
            others = changed if others is None else others + changed
        rows, narrow = linked_columns(neighbours)
        pulled = narrow @ (self if self.kind == "walk" else self.view).at(rows).dense
        if self.kind != "walk":
            return Points.of(pulled + own * start + (0 if others is None else others @ start))
        pulled, rest = (1 - RESTART) * pulled + RESTART * start, 1 - (1 - RESTART) * own
        walked = pulled / rest  # where the walk would come to rest
        for _ in range(0 if others is None else _WALK_STEPS):
            walked = (pulled + (1 - RESTART) * (others @ walked)) / rest
        return Points.of(walked)

    def coupling(self) -> sparse.csr_array:
        return self.view.coupling() + self.links.coupling

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view, "links": self.links, "kind": self.kind}
