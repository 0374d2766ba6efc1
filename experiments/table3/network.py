"""Table 3's network: a Keras model on a `ConstrainedEmbedding`, trained on one batch under the hinge."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from el_keras import ConstrainedEmbedding, EmbeddingProjection
from el_keras.losses import EmbeddingLoss
from el_keras.nn import full_batch, internals
from el_keras.nn.access import as_array
from el_keras.nn.stored_loss import MissingLoss

STEPS_AT_ONCE = 16

# What a sample is, and what becomes of the table.
FROZEN = "frozen"  # a row, which stays as it is: the second stage of a two-stage method
ROWS = "rows"  # a row, which takes the plain gradient of (23)
BAGS = "bags"  # weights of the rows, which take Adam


def whole_batch(inputs: Any, targets: np.ndarray, shares: np.ndarray | None = None) -> Any:
    """`inputs` are rows or a sparse matrix of bags. Each sample's weight is its share of the risk."""
    shares = np.full(len(targets), 1 / len(targets)) if shares is None else shares
    return full_batch.whole_batch(inputs, targets[:, None], shares[:, None])


class Network:
    """The layer on `size` items, then Dense layers that take Adam; `widths` runs from p to 1."""

    def __init__(self, kind: str, size: int, widths: tuple[int, ...]) -> None:
        if keras.backend.backend() != "tensorflow":
            raise ValueError("Table 3 trains on TensorFlow; unset KERAS_BACKEND.")
        options: dict[str, Any] = {"pooling": "sum", "multi_hot": True} if kind == BAGS else {}
        self._layer = ConstrainedEmbedding(
            MissingLoss(size, None, "The table is frozen."),
            widths[0],
            embeddings_initializer="zeros",
            trainable=kind != FROZEN,
            **options,
        )
        hidden = [keras.layers.Dense(width, "relu", kernel_initializer="zeros") for width in widths[1:-1]]
        last = keras.layers.Dense(1, kernel_initializer="zeros")
        head = keras.Sequential([keras.Input(widths[:1]), *hidden, last])
        self._model = (_LinearOnBags if kind == BAGS and not hidden else _Model)(self._layer, head)
        self._adam = _FusedAdam()
        if kind == FROZEN:
            self._adam.exclude_from_weight_decay(var_names=["bias"])
            self._adam.weight_decay = tf.Variable(0.0)  # a number would be fixed in the trace
        for_table = keras.optimizers.SGD(1.0) if kind == ROWS else None
        self._trainer = full_batch.Trainer(
            self._model, self._adam, for_table, steps_per_execution=STEPS_AT_ONCE
        )

    @property
    def table(self) -> np.ndarray:
        return as_array(self._layer.embeddings)

    @property
    def head(self) -> list[np.ndarray]:
        """Kernels and biases in turn."""
        return [as_array(each) for each in self._model.head.weights]

    def fit(
        self,
        start: Sequence[np.ndarray],
        batches: Any,
        pauses: Sequence[int],
        look: Callable[[int], bool | None],
        *,
        learning_rate: float,
        loss: EmbeddingLoss | None = None,
        lambda2: float | None = None,
        weight_decay: float = 0.0,
        stop_accuracy: float = 2.0,
    ) -> None:
        """Train from `start`, which is the table and then the head, for `pauses[-1]` steps at most.

        Training ends with the first step before which the accuracy is above `stop_accuracy`. `look` gets the
        number of steps there and at each of `pauses`, and may end training by returning True.
        """
        model, ahead, progress = self._model, list(pauses), self._model.progress
        self._layer.embeddings.assign(start[0])
        model.head.set_weights(start[1:])
        self._trainer.reset()
        self._adam.learning_rate = learning_rate
        if loss is None:
            self._adam.weight_decay.assign(weight_decay)
        else:
            self._layer.embedding_loss = loss
        progress.begin(ahead[0], stop_accuracy)

        def pause(batch: int, logs: Any) -> None:
            steps, accurate = int(progress.steps.numpy()), bool(progress.accurate.numpy())
            if accurate or steps == ahead[0]:
                del ahead[0]
                model.stop_training = bool(look(steps)) or accurate or not ahead
                progress.limit.assign(ahead[0] if ahead else 0)

        callbacks = [EmbeddingProjection(lambda2), keras.callbacks.LambdaCallback(on_train_batch_end=pause)]
        self._trainer.fit(batches, pauses[-1] + STEPS_AT_ONCE * len(pauses), callbacks)


@cache
def get_network(kind: str, size: int, widths: tuple[int, ...]) -> Network:
    """Tracing costs as much as hundreds of steps, so each shape of model is built once."""
    return Network(kind, size, widths)


class _Progress:
    """Variables of the traced loop. Keras does not look inside, so they are none of the model's weights."""

    def __init__(self) -> None:
        self.steps, self.limit = tf.Variable(0), tf.Variable(0)
        self.accurate, self.stop_accuracy = tf.Variable(False), tf.Variable(0.0)

    def begin(self, limit: int, stop_accuracy: float) -> None:
        self.steps.assign(0)
        self.limit.assign(limit)
        self.accurate.assign(False)
        self.stop_accuracy.assign(stop_accuracy)


class _Model(keras.Model):
    """Its output is the samples' vectors. The head is applied with the loss, which knows their labels."""

    def __init__(self, layer: ConstrainedEmbedding, head: Any) -> None:
        super().__init__()
        self.layer, self.head, self.progress = layer, head, _Progress()
        self.built = True

    def call(self, samples: Any, training: bool | None = None) -> Any:
        return self.layer(samples, training=training)

    def scores(self, outputs: Any) -> Any:
        return self.head(outputs)

    def train_step(self, data: Any) -> Any:
        """Keras calls back only after all of `steps_per_execution`, so the steps after a pause do nothing."""
        progress, step = self.progress, super().train_step
        running = (progress.steps < progress.limit) & ~progress.accurate
        return tf.cond(running, lambda: step(data), self.get_metrics_result)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any, training: bool = True) -> Any:
        """The hinge risk, where `sample_weight` holds each sample's share."""
        margins = y * self.scores(y_pred)
        accuracy = tf.reduce_sum(sample_weight * tf.cast(margins > 0, tf.float32))
        # The allowance keeps rounding from counting an accuracy that equals the threshold as above it.
        self.progress.accurate.assign(accuracy > self.progress.stop_accuracy + 1e-5)
        self.progress.steps.assign_add(1)
        if len(self.head.layers) > 1:
            # Most samples are soon beyond the margin and add nothing. Passing the others through again
            # costs less than the gradient of all.
            inside = tf.where(margins[:, 0] < 1)[:, 0]
            y, y_pred, sample_weight = (tf.gather(each, inside) for each in (y, y_pred, sample_weight))
            margins = y * self.scores(y_pred)
        return tf.reduce_sum(sample_weight * tf.nn.relu(1 - margins))


class _LinearOnBags(_Model):
    """A linear head commutes with the pooling: it scores the words, and a bag sums those scores."""

    def call(self, samples: Any, training: bool | None = None) -> Any:
        table, kernel, bias = map(keras.ops.convert_to_tensor, (self.layer.embeddings, *self.head.weights))
        return tf.sparse.sparse_dense_matmul(samples, _product(table, kernel)) + bias

    def scores(self, outputs: Any) -> Any:
        return outputs


@tf.custom_gradient
def _product(matrix: Any, column: Any) -> Any:
    """matrix @ column. As a matrix product, the outer product in its gradient is several times slower."""

    def gradients(above: Any) -> tuple[Any, Any]:
        return above * tf.transpose(column), tf.matmul(matrix, above, transpose_a=True)

    return tf.matmul(matrix, column), gradients


class _FusedAdam(keras.optimizers.Adam):
    """Keras's Adam through TensorFlow's kernel for the same formula: one operation for some twenty."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        first, second = internals.adam_moments(self, variable)
        step = tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=first.value.handle,
            v=second.value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate,
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
