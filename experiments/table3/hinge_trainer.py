"""Table 3's training step: the layer and its callback under the hinge, without the work that is zero.

A sample beyond the margin has no gradient, a unit that is off for every sample adds nothing, and a
linear model's gradient in the table has rank one. A traced graph cannot leave these out, and they
are most of the table's cost. The tests hold the result to Keras's own `fit`.
"""

from __future__ import annotations

from collections.abc import Sequence

import numba
import numpy as np
from scipy import sparse

from el_keras.losses import EmbeddingLoss
from el_keras.nn.projection import FIRST_MULTIPLIER, Projection
from el_keras.products import multiply

from .adam import Adam


class HingeTrainer:
    """The network takes Adam. Under a `loss` the table takes Adam too, or the plain gradient, and then
    the layer's projection. A sample's input is its row of `mixing` @ table."""

    def __init__(
        self,
        table: np.ndarray,
        mixing: sparse.csr_array,
        targets: np.ndarray,
        network_weights: Sequence[np.ndarray],
        learning_rate: float,
        *,
        loss: EmbeddingLoss | None = None,
        lambda2: float = 0.0,
        table_adam: bool = False,
        sample_weights: np.ndarray | None = None,
    ) -> None:
        self.table = np.array(table, dtype=np.float32, order="C")
        self._loss, self._projection = loss, Projection(lambda2)
        self._mixing = mixing.astype(np.float32)
        self._spread = self._mixing.T.tocsr()
        self._table_adam = Adam(table.shape, learning_rate) if table_adam else None
        self._targets = np.ravel(targets).astype(np.float32)
        self._pulls = (
            self._targets * (1 / len(targets) if sample_weights is None else sample_weights)
        ).astype(np.float32)
        self._flat = np.concatenate([np.ravel(each) for each in network_weights], dtype=np.float32)[None]
        self._flat_gradient, self._adam = np.zeros_like(self._flat), Adam(self._flat.shape, learning_rate)
        self._weights, self._gradients = (
            _views(flat[0], network_weights) for flat in (self._flat, self._flat_gradient)
        )
        self._fixed_inputs = multiply(self._mixing, self.table) if loss is None else None

    @property
    def network_weights(self) -> list[np.ndarray]:
        return [each.copy() for each in self._weights]

    def step(self) -> np.ndarray:
        """One update. Returns the training scores before it."""
        scores = (
            self._linear_step()
            if len(self._weights) == 2 and self._loss is not None
            else self._network_step()
        )
        self._adam.plain_step(self._flat, self._flat_gradient)
        if self._loss is not None:
            self.table, _ = self._projection(self._loss, self.table, self.table, FIRST_MULTIPLIER)
        return scores

    def _slopes(self, scores: np.ndarray) -> np.ndarray:
        return -self._pulls * (self._targets * scores < 1)

    def _linear_step(self) -> np.ndarray:
        coef, intercept = self._weights[0][:, 0], self._weights[1]
        scores = self._mixing @ (self.table @ coef) + intercept
        slopes = self._slopes(scores)
        by_row = self._spread @ slopes
        self._gradients[0][:, 0], self._gradients[1][:] = by_row @ self.table, slopes.sum()
        if self._table_adam:
            self._table_adam.step(self.table, _column(by_row), coef[None])
        else:
            multiply(_column(-by_row), coef[None], onto=self.table)
        return scores

    def _network_step(self) -> np.ndarray:
        kernels, biases = self._weights[::2], self._weights[1::2]
        outputs = [multiply(self._mixing, self.table) if self._fixed_inputs is None else self._fixed_inputs]
        alive = [np.arange(self.table.shape[1])]  # the units behind the columns of each of `outputs`
        for kernel, bias in zip(kernels[:-1], biases[:-1], strict=True):
            output, units = _rectified(outputs[-1] @ kernel[alive[-1]], bias)
            outputs.append(output)
            alive.append(units)
        scores = outputs[-1] @ kernels[-1][alive[-1], 0] + biases[-1]
        alive.append(np.arange(1))

        slopes = self._slopes(scores)
        active = np.flatnonzero(slopes)
        back = slopes[active, None]
        self._flat_gradient[:] = 0
        for layer in reversed(range(len(kernels))):
            below, block = outputs[layer][active], (alive[layer], alive[layer + 1])
            _place(self._gradients[2 * layer], *block, below.T @ back)
            self._gradients[2 * layer + 1][block[1]] = np.ones(len(back), np.float32) @ back
            if layer or self._loss is not None:
                kernel = kernels[layer][block[0]].take(block[1], axis=1)
                back = back * kernel.T if kernel.shape[1] == 1 else back @ kernel.T
            if layer:
                _gate(back, below)
        if self._loss is not None:
            spread = self._mixing[active].T.tocsr()
            if self._table_adam:
                self._table_adam.step(self.table, spread, back)
            else:
                multiply(-spread, back, onto=self.table)
        return scores


def _column(values: np.ndarray) -> sparse.csr_array:
    size = len(values)
    return sparse.csr_array(
        (values, np.zeros(size, np.int32), np.arange(size + 1, dtype=np.int32)), shape=(size, 1)
    )


def _views(flat: np.ndarray, like: Sequence[np.ndarray]) -> list[np.ndarray]:
    parts = np.split(flat, np.cumsum([each.size for each in like])[:-1])
    return [part.reshape(each.shape) for part, each in zip(parts, like, strict=True)]


@numba.njit(cache=True, fastmath=True)
def _rectified(sums: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ReLU(sums + bias) without the columns that are all zero, and the numbers of those that stay."""
    totals = np.zeros_like(bias)
    for row in range(len(sums)):
        for j in range(len(bias)):
            sums[row, j] = max(sums[row, j] + bias[j], np.float32(0))
            totals[j] += sums[row, j]
    units = np.flatnonzero(totals)
    if len(units) > 0.85 * len(bias):  # not worth a copy
        return sums, np.arange(len(bias))
    kept = np.empty((len(sums), len(units)), np.float32)
    for row in range(len(sums)):
        for j in range(len(units)):
            kept[row, j] = sums[row, np.uint64(units[j])]
    return kept, units


@numba.njit(cache=True)
def _gate(back: np.ndarray, outputs: np.ndarray) -> None:
    for row in range(len(back)):
        for j in range(back.shape[1]):
            back[row, j] *= outputs[row, j] > 0


@numba.njit(cache=True)
def _place(whole: np.ndarray, rows: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            whole[np.uint64(rows[i]), np.uint64(columns[j])] = block[i, j]
