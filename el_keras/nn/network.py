"""The ReLU network of (19), with its training step traced once."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

# The surrogates of el_keras.surrogates, on tensors.
_SURROGATES: dict[str, Callable[[Any, Any], Any]] = {
    "hinge": lambda scores, targets: ops.relu(1 - targets * scores),
    "logistic": lambda scores, targets: ops.softplus(-targets * scores),
    "psi": lambda scores, targets: ops.clip(1 - targets * scores, 0, 1),
    "squared": lambda scores, targets: ops.square(targets - scores),
}


def soft_threshold(variable: Any, amount: Any) -> None:
    """The proximal step of the L1 penalty in (19)."""
    variable.assign(ops.sign(variable) * ops.relu(ops.abs(variable) - amount))


class Network:
    """Dense layers of the given widths, input first, under full-batch Adam. The output layer is linear.

    Tracing costs as much as hundreds of steps, so `get_network` hands out the same object again and
    `reset` starts it afresh.
    """

    def __init__(self, widths: tuple[int, ...], surrogate: str, sparse: bool) -> None:
        activations = ["relu"] * (len(widths) - 2) + [None]
        layers = [
            keras.layers.Dense(*layer, dtype="float32") for layer in zip(widths[1:], activations, strict=True)
        ]
        self.model = keras.Sequential([keras.Input((widths[0],), dtype="float32"), *layers])
        self._optimizer = keras.optimizers.Adam()
        variables = self.model.trainable_variables
        self._optimizer.build(variables)
        self._lambda1 = tf.Variable(0.0)

        def step(inputs: Any, targets: Any, weights: Any) -> tuple[Any, Any]:
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                scores = self.model(inputs)
                risk = ops.sum(weights * _SURROGATES[surrogate](scores, targets))
            gradients = tape.gradient(risk, [*variables, inputs])
            self._optimizer.apply(gradients[: len(variables)], variables)
            for variable in variables if sparse else ():
                soft_threshold(variable, self._optimizer.learning_rate * self._lambda1)
            return scores, gradients[-1]

        specs = [tf.TensorSpec((None, width), tf.float32) for width in (widths[0], widths[-1], 1)]
        self._step = tf.function(step, autograph=False).get_concrete_function(*specs)

    def reset(self, weights: Sequence[np.ndarray], learning_rate: float, lambda1: float) -> None:
        self.model.set_weights(weights)
        for variable in self._optimizer.variables:
            variable.assign(np.zeros(variable.shape, dtype=variable.dtype))
        self._optimizer.learning_rate = learning_rate
        self._lambda1.assign(lambda1)

    def step(self, inputs: Any, targets: Any, weights: Any) -> tuple[np.ndarray, np.ndarray]:
        """One update. Returns the scores before it, and the risk's gradient in the inputs."""
        scores, gradient = self._step(tensor(inputs), targets, weights)
        return np.asarray(scores), np.asarray(gradient)


def tensor(values: Any) -> Any:
    return tf.convert_to_tensor(values, tf.float32)


def get_network(widths: Sequence[int], surrogate: str, sparse: bool) -> Network:
    return _network(tuple(widths), surrogate, sparse, threading.get_ident())


@lru_cache(maxsize=16)
def _network(widths: tuple[int, ...], surrogate: str, sparse: bool, thread: int) -> Network:
    return Network(widths, surrogate, sparse)
