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
from el_keras.priors.new_items import NewItems, over_links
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

    def _step(self, weights: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
        """What items with these links take from each fitted item, and from themselves."""
        degrees = weights.sum(axis=1, dtype=np.float64)
        if self.kind == "mean":
            return scaled(weights, reciprocal(degrees)), (degrees == 0).astype(np.float32)[:, None]
        neighbours = scaled(weights, (degrees + 1) ** -0.5, self._by_neighbour)
        return neighbours, (1 / (degrees + 1)).astype(np.float32)[:, None]

    def fitted_points(self) -> Points:
        (neighbours, own), start = self._step(self.links.weights), self.view.points.dense
        if self.kind != "walk":
            return Points.of(multiply(neighbours, start, own * start))
        walked = start
        for _ in range(_WALK_STEPS):
            walked = multiply(neighbours, walked, own * walked)
            walked *= 1 - RESTART
            walked += RESTART * start
        return Points.of(walked)

    def new_points(self, new: NewItems) -> Points:
        (neighbours, own), start = self._step(self.links.of_new(new)), self.view.points_of(new).dense
        if self.kind != "walk":
            return Points.of(over_links(neighbours, self.view.points.dense) + own * start)
        pulled = (1 - RESTART) * over_links(neighbours, self.points.dense) + RESTART * start
        return Points.of(pulled / (1 - (1 - RESTART) * own))  # where the walk would come to rest

    def coupling(self) -> sparse.csr_array:
        return self.view.coupling() + self.links.coupling

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view, "links": self.links, "kind": self.kind}
