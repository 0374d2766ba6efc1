"""Algorithm 2 in full batch: what `fit` with the layer and its callback does, without Keras's cost per epoch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse

from el_keras.losses import EmbeddingLoss
from el_keras.nn.forward import forward
from el_keras.nn.network import get_network, tensor
from el_keras.nn.projection import FIRST_MULTIPLIER, Projection
from el_keras.nn.table import TableAdam, multiply


class Trainer:
    """The network takes Adam. The table takes a plain gradient step of `table_rate`, or Adam if that
    is None, and then the projection.

    A sample's input is its row of `mixing` @ table, so it may be one item or a bag of them. Without a
    `loss` the table stays as it is, which is the second stage of (24).
    """

    def __init__(
        self,
        table: np.ndarray,
        mixing: sparse.csr_array,
        targets: np.ndarray,
        network_weights: Sequence[np.ndarray],
        *,
        loss: EmbeddingLoss | None = None,
        projection: Projection | None = None,
        sample_weights: np.ndarray | None = None,
        surrogate: str = "hinge",
        learning_rate: float = 0.005,
        table_rate: float | None = 1.0,
        lambda1: float = 0.0,
    ) -> None:
        self.table = np.array(table, dtype=np.float32, order="C")
        self.loss, self.projection, self.multiplier = loss, projection, FIRST_MULTIPLIER
        self._mixing = mixing.astype(np.float32)
        self._update: Callable[[np.ndarray, np.ndarray], np.ndarray]
        if table_rate is None:
            self._update = TableAdam(self._mixing.T.tocsr(), table.shape[1], learning_rate)
        else:
            descent = sparse.csr_array(-table_rate * mixing.T, dtype=np.float32)
            self._update = lambda table, gradient: multiply(descent, gradient, table)
        self._inputs = tensor(multiply(self._mixing, self.table))
        self._targets = tensor(targets.reshape(len(targets), -1))
        self._weights = tensor((np.full(len(targets), 1 / len(targets)) if sample_weights is None else sample_weights)[:, None])
        widths = [table.shape[1], *(len(bias) for bias in network_weights[1::2])]
        self._network = get_network(widths, surrogate, lambda1 > 0, loss is not None)
        self._network.reset(network_weights, learning_rate, lambda1)

    def step(self) -> np.ndarray:
        """One update. Returns the training scores before it."""
        scores, gradient = self._network.step(self._inputs, self._targets, self._weights)
        if self.loss is not None and self.projection is not None:
            proposed = self._update(self.table, gradient)
            self.table, self.multiplier = self.projection(self.loss, self.table, proposed, self.multiplier)
            self._inputs = multiply(self._mixing, self.table)
        return scores

    @property
    def network_weights(self) -> list[np.ndarray]:
        return self._network.get_weights()

    def scores(self, mixing: sparse.csr_array) -> np.ndarray:
        return forward(self.network_weights, multiply(mixing.astype(np.float32, copy=False), self.table))
