"""The Laplacian eigenmaps loss (3)."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.backend.products import multiply
from el_keras.linalg import reciprocal
from el_keras.losses.graph_loss import GraphLoss
from el_keras.priors.links import typical_weight
from el_keras.priors.new_items import NewItems
from el_keras.sources.graph import Graph


class Laplacian(GraphLoss):
    """Linked items should lie close together.

    U(X) = tr(X'QX) / 2 with Q = T - W + ridge * I, where W is the mean of the weights and their
    transpose and T holds its row sums.

    Parameters
    ----------
    graph : Graph
        Direction does not count.
    ridge : float, default=0.01
        Makes Q invertible.
    normalized : bool, default=False
        Use T^(-1/2) (T - W) T^(-1/2) for T - W, so that hubs count no more than other nodes.

    Examples
    --------
    >>> Laplacian(Graph([[0, 1], [1, 0]]), ridge=0).value([[1.0], [0.0]])
    0.5
    """

    def __init__(self, graph: Graph, ridge: float = 0.01, normalized: bool = False) -> None:
        super().__init__(graph, ridge)
        self.normalized = bool(normalized)

    @cached_property
    def degrees(self) -> np.ndarray:
        return (self.graph.weights.sum(axis=0) + self.graph.weights.sum(axis=1)) / 2

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        weights = self.graph.weights
        links = (weights + weights.T) / 2 if self.graph.directed else weights
        if not self.normalized:
            return sparse.diags_array(self.degrees + self.ridge, format="csr") - links
        scale = reciprocal(np.sqrt(self.degrees))
        scaled = links.data * scale[links.indices] * np.repeat(scale, np.diff(links.indptr))
        links = sparse.csr_array((scaled, links.indices, links.indptr), links.shape)
        return sparse.diags_array((self.degrees > 0) + self.ridge, format="csr") - links

    def _product(self, columns: np.ndarray) -> np.ndarray:
        return multiply(self._matrix, columns)

    @cached_property
    def precision_diagonal(self) -> np.ndarray:
        return self._matrix.diagonal()

    def attachment(self, new: NewItems, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        links = new.links_through(self.graph)
        degrees = links.sum(axis=1)
        if not self.normalized:
            return links @ embedding, degrees + self.ridge
        # A neighbour's degree counts the new link, so that it is never zero.
        scaled = links.tocoo(copy=True)
        scaled.data /= np.sqrt(degrees[scaled.row] * (self.degrees[scaled.col] + scaled.data))
        return scaled @ embedding, np.full(len(degrees), 1 + self.ridge)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "normalized": self.normalized}


def in_typical_units(loss: Any) -> Any:
    """A plain Laplacian at the default ridge, on weights whose median is one; any other loss as it is.

    That ridge suits weights near one. Far below them it would be all of Q, and far above, Q nearly singular.
    """
    if (
        type(loss) is not Laplacian
        or loss.normalized
        or loss.ridge != 0.01
        or typical_weight(loss.graph) == 1
    ):
        return loss
    return Laplacian(Graph(loss.graph.weights / typical_weight(loss.graph), loss.item_set.given_ids))
