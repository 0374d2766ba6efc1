"""Links from each item to those that a view shows as most like it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras._memory import chunks
from el_keras.priors.links import Links
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Points, View

if TYPE_CHECKING:
    from el_keras.sources.graph import Graph

NEIGHBOURS = 10


class Nearest(Links):
    """Each item is linked to its ten nearest by angle, and a new item to its ten nearest fitted ones."""

    def __init__(self, view: View, graph: Graph) -> None:
        if len(graph) != len(view.item_set):
            raise ValueError("The view and the links are over different items.")
        super().__init__(graph)
        self.view, self.item_set = view, view.item_set

    def of_new(self, new: NewItems) -> sparse.csr_array:
        if self not in new.computed:
            new.computed[self] = _nearest(self.view.points_of(new), self.view.points, themselves=False)
        return new.computed[self]

    def among(self, new: NewItems) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view, "graph": self.graph}


def nearest_links(view: View) -> sparse.csr_array:
    nearest = _nearest(view.points, view.points, themselves=True)
    return nearest.maximum(nearest.T)


def _nearest(points: Points, among: Points, themselves: bool) -> sparse.csr_array:
    among, count = among.at_unit_length(), min(NEIGHBOURS, len(among))
    parts = []
    for part in chunks(len(points), len(among)):
        likeness = points[part].inner_products(among)
        if themselves:
            np.fill_diagonal(likeness[:, part], 0)
        columns = np.argpartition(likeness, -count, axis=1)[:, -count:]
        alike = np.take_along_axis(likeness, columns, axis=1) > 0  # an item at the origin is like no other
        starts = np.arange(len(columns) + 1) * count
        parts.append(sparse.csr_array((alike.ravel(), columns.ravel(), starts), likeness.shape, np.float32))
    nearest = sparse.vstack(parts, format="csr")
    nearest.eliminate_zeros()
    return nearest
