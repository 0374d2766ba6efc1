"""Algorithm 2 in full batch: `fit` with the layer and its callback, without Keras's cost per epoch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from el_keras.losses import EmbeddingLoss
from el_keras.nn.network import get_network, tensor
from el_keras.nn.projection import FIRST_MULTIPLIER, Projection
from el_keras.products import multiply
from el_keras.solvers.spaces import selector


class Trainer:
    """The Keras network takes Adam.

    The table takes a plain gradient step of `table_rate`, then the projection.
    """

    def __init__(
        self,
        table: np.ndarray,
        rows: np.ndarray,
        targets: np.ndarray,
        network_weights: Sequence[np.ndarray],
        *,
        loss: EmbeddingLoss,
        projection: Projection,
        sample_weights: np.ndarray,
        surrogate: str,
        learning_rate: float,
        table_rate: float,
        lambda1: float,
    ) -> None:
        self.table, self._rows = np.array(table, dtype=np.float32, order="C"), rows
        self._loss, self._projection, self._multiplier = loss, projection, FIRST_MULTIPLIER
        self._descent = (-table_rate * selector(rows, len(table))).astype(np.float32)
        self._targets, self._weights = tensor(targets), tensor(sample_weights[:, None])
        widths = [table.shape[1], *(len(bias) for bias in network_weights[1::2])]
        self._network = get_network(widths, surrogate, lambda1 > 0)
        self._network.reset(network_weights, learning_rate, lambda1)

    def step(self) -> np.ndarray:
        """One update. Returns the training scores before it."""
        scores, gradient = self._network.step(self.table[self._rows], self._targets, self._weights)
        proposed = multiply(self._descent, gradient, onto=self.table.copy())
        self.table, self._multiplier = self._projection(self._loss, self.table, proposed, self._multiplier)
        return scores

    @property
    def network_weights(self) -> list[np.ndarray]:
        return self._network.model.get_weights()
