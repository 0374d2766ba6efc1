"""The ReLU network of (19) on a `ConstrainedEmbedding`, as `hidden_layers` trains it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import keras
import numpy as np
from keras import ops

from el_keras.losses import EmbeddingLoss
from el_keras.nn.callback import EmbeddingProjection
from el_keras.nn.full_batch import Trainer, whole_batch
from el_keras.nn.layer import ConstrainedEmbedding
from el_keras.nn.projection import FIRST_MULTIPLIER
from el_keras.nn.stored_loss import MissingLoss

STEPS_AT_ONCE = 100

# The surrogates of el_keras.surrogates, on tensors.
SURROGATES: dict[str, Callable[[Any, Any], Any]] = {
    "hinge": lambda scores, targets: ops.relu(1 - targets * scores),
    "logistic": lambda scores, targets: ops.softplus(-targets * scores),
    "psi": lambda scores, targets: ops.clip(1 - targets * scores, 0, 1),
    "squared": lambda scores, targets: ops.square(targets - scores),
}


class Network:
    """The layer on `size` items, then Dense layers of which the last is linear; `widths` starts with p.

    The Dense layers take Adam, and the table a plain gradient step and then the projection. Tracing
    costs as much as hundreds of steps, so `get_network` hands out the same model again.
    """

    def __init__(self, size: int, widths: tuple[int, ...], surrogate: str) -> None:
        self._no_loss = MissingLoss(size, None, "The network is between two fits.")
        self._layer = ConstrainedEmbedding(
            self._no_loss, widths[0], embeddings_initializer="zeros", dtype="float32"
        )
        activations = ["relu"] * (len(widths) - 2) + [None]
        dense = [
            keras.layers.Dense(*layer, kernel_initializer="zeros", dtype="float32")
            for layer in zip(widths[1:], activations, strict=True)
        ]
        self._model = keras.Sequential([keras.Input((), dtype="int32"), self._layer, *dense])
        self._adam, self._descent = keras.optimizers.Adam(), keras.optimizers.SGD()

        def risk(targets: Any, scores: Any) -> Any:
            return ops.sum(SURROGATES[surrogate](ops.cast(scores, "float32"), targets), axis=1)

        self._risks = _LastRisks(risk)
        self._trainer = Trainer(
            self._model,
            self._adam,
            self._descent,
            loss=risk,
            weighted_metrics=[self._risks],
            steps_per_execution=STEPS_AT_ONCE,
        )

    def fit(
        self,
        loss: EmbeddingLoss,
        projection: EmbeddingProjection,
        start: Sequence[np.ndarray],
        batch: tuple[np.ndarray, np.ndarray, np.ndarray],
        *,
        steps: int,
        learning_rate: float,
        table_rate: float,
    ) -> tuple[list[np.ndarray], list[float]]:
        """The weights after `steps` updates on the whole batch, and the risk before each update.

        `start` and the weights are the table, then kernels and biases in turn. The batch holds the rows,
        their targets, and their shares of the risk.
        """
        self._model.set_weights([start[0], np.array(FIRST_MULTIPLIER), *start[1:]])
        self._trainer.reset()
        self._adam.learning_rate, self._descent.learning_rate = learning_rate, table_rate
        rows, targets, shares = batch
        risks: list[float] = []

        def record(batch: int, logs: Any) -> None:
            risks.extend(self._risks.latest.numpy()[-min(STEPS_AT_ONCE, steps - len(risks)) :].tolist())
            if not np.isfinite(risks).all():
                raise ValueError("Training diverged; lower learning_rate or raise lambda2.")

        # The projection comes first, since under JAX it brings the variables up to date.
        callbacks = [projection, keras.callbacks.LambdaCallback(on_train_batch_end=record)]
        self._layer.embedding_loss = loss
        try:
            self._trainer.fit(whole_batch(rows, targets, shares * len(rows)), steps, callbacks)
        finally:  # the cached model must not keep a user's graph alive
            self._layer.embedding_loss, self._layer.training_state.spreader = self._no_loss, None
        table, _, *head = self._model.get_weights()
        return [table, *head], risks


class _LastRisks(keras.metrics.Metric):
    """The risk of each of the latest batches, where Keras would report their running mean."""

    def __init__(self, risk: Callable[[Any, Any], Any]) -> None:
        super().__init__(name="risk", dtype="float32")
        self._risk, self.latest = risk, self.add_variable((STEPS_AT_ONCE,), "zeros")

    def update_state(self, targets: Any, scores: Any, sample_weight: Any) -> None:
        risk = ops.mean(self._risk(targets, scores) * sample_weight, keepdims=True)
        self.latest.assign(ops.concatenate([self.latest[1:], risk]))

    def result(self) -> Any:
        return self.latest[-1]


def get_network(size: int, widths: Sequence[int], surrogate: str) -> Network:
    return _network(size, tuple(widths), surrogate, threading.get_ident())


@lru_cache(maxsize=4)
def _network(size: int, widths: tuple[int, ...], surrogate: str, thread: int) -> Network:
    return Network(size, widths, surrogate)
