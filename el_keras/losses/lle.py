"""The locally linear embedding loss (2)."""

from functools import cached_property

import numpy as np
from scipy import sparse

from el_keras.backend.products import multiply
from el_keras.linalg import row_normalized
from el_keras.losses.graph_loss import GraphLoss
from el_keras.priors.new_items import NewItems


class LLE(GraphLoss):
    """Each item should lie at the weighted mean of the items it links to.

    U(X) = tr(X'QX) / 2 with Q = (I - W)'(I - W) + ridge * I, and W the row-normalised weights.

    Parameters
    ----------
    graph : Graph
        Direction counts: row u holds the links from u.
    ridge : float, default=0.01
        Makes Q invertible.

    Examples
    --------
    >>> from el_keras import Graph
    >>> LLE(Graph([[0, 1], [1, 0]]), ridge=0).value([[1.0], [0.0]])
    1.0
    """

    @cached_property
    def _residual(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """I - W and its transpose. Their product is nearly dense wherever the graph has hubs."""
        residual = sparse.eye_array(len(self.graph), format="csr") - row_normalized(self.graph.weights)
        return residual, residual.T.tocsr()

    def _product(self, columns: np.ndarray) -> np.ndarray:
        forward, backward = self._residual
        return multiply(backward, multiply(forward, columns), onto=self.ridge * columns)

    @cached_property
    def precision_diagonal(self) -> np.ndarray:
        return self._residual[1].power(2).sum(axis=1) + self.ridge

    def attachment(self, new: NewItems, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        links = new.links_through(self.graph)
        return row_normalized(links) @ embedding, np.full(links.shape[0], 1 + self.ridge)
