"""A network as a list of arrays, which needs no TensorFlow."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


def initial_weights(widths: Sequence[int], seed: int) -> list[np.ndarray]:
    """Glorot-uniform kernels and zero biases, as Keras's Dense layers start."""
    random = np.random.default_rng(seed)
    weights = []
    for inputs, outputs in pairwise(widths):
        limit = np.sqrt(6 / (inputs + outputs))
        weights += [random.uniform(-limit, limit, (inputs, outputs)), np.zeros(outputs)]
    return [each.astype(np.float32) for each in weights]


def forward(weights: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """`weights` alternates kernels and biases. Every layer but the last has a ReLU."""
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        inputs = np.maximum(inputs @ kernel + bias, 0)
    return inputs @ weights[-2] + weights[-1]
