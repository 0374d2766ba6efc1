"""A graph's links in one direction, in units of a typical link, for the fitted items and for new ones."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.backend.chebyshev import Chebyshev
from el_keras.linalg import reciprocal, selector
from el_keras.over_items import Fixed
from el_keras.priors.new_items import NewItems

if TYPE_CHECKING:
    from el_keras.sources.graph import Graph


class Links(Fixed):
    """Row u of `weights` holds u's neighbours: those it links to ("out"), those linking to it, or both."""

    def __init__(self, graph: Graph, direction: str = "both") -> None:
        _checks.one_of("direction", direction, ("both", "out", "in"))
        self.graph, self.direction, self.item_set = graph, direction, graph.item_set

    @cached_property
    def _unit(self) -> float:
        return typical_weight(self.graph)

    @cached_property
    def weights(self) -> sparse.csr_array:
        weights = self.graph.weights
        if self.graph.directed and self.direction != "out":
            weights = weights.T.tocsr() if self.direction == "in" else weights.maximum(weights.T)
        return self._in_units(weights)

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.weights.sum(axis=1, dtype=np.float64)

    @cached_property
    def polynomials(self) -> Chebyshev:
        """Of the symmetric normalised adjacency."""
        root = reciprocal(np.sqrt(self.degrees))
        return Chebyshev(scaled(self.weights, 2 * root, root))

    @cached_property
    def coupling(self) -> sparse.csr_array:
        """Joins the same items as `weights`, with one entry an item, so that many can be summed cheaply."""
        components = self.graph.component_labels
        return selector(np.unique(components, return_index=True)[1][components], len(components))

    def of_new(self, new: NewItems) -> sparse.csr_array:
        """A row for each new item, and a column for each fitted one."""
        if self not in new.computed:
            own = new.in_graph(self.graph)
            given = {"both": own.links, "out": own.outgoing, "in": own.incoming}[self.direction]
            new.computed[self] = self._in_units(given)
        return new.computed[self]

    def among(self, new: NewItems) -> sparse.csr_array | None:
        """A row and a column for each new item, for the links that `of_new` has no column for."""
        among = new.links_among(self.direction)
        return None if among is None else self._in_units(among)

    def _in_units(self, weights: sparse.csr_array) -> sparse.csr_array:
        scaled = np.clip(weights.data / self._unit, 1e-15, 1e15).astype(np.float32)
        return sparse.csr_array((scaled, weights.indices, weights.indptr), weights.shape)

    def get_config(self) -> dict[str, Any]:
        return {"graph": self.graph, "direction": self.direction}


def typical_weight(graph: Graph) -> float:
    return float(np.median(graph.weights.data)) if graph.weights.nnz else 1.0


def scaled(
    weights: sparse.csr_array, by_row: np.ndarray, by_column: np.ndarray | None = None
) -> sparse.csr_array:
    """diag(by_row) @ weights @ diag(by_column), in single precision and sharing the indices."""
    data = weights.data * np.repeat(by_row.astype(np.float32), np.diff(weights.indptr))
    if by_column is not None:
        data *= by_column.astype(np.float32, copy=False)[weights.indices]
    return sparse.csr_array((data, weights.indices, weights.indptr), weights.shape)
