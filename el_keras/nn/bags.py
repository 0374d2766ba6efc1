"""Weighted sums of a table's rows, for bags that come as a list of entries."""

from __future__ import annotations

from typing import Any

import numpy as np
from keras import ops

from el_keras.backend.bags import fill_bags
from el_keras.nn import internals


def bag_sums(table: Any, rows: Any, weights: Any, bags: Any, count: Any) -> Any:
    """For each of `count` bags, the sum over its entries of weight * table[row]."""
    return ops.segment_sum(ops.take(table, rows, axis=0) * weights[:, None], bags, count)


def has_fast_sums(table: Any) -> bool:
    """On a GPU the table would have to travel to the processor and back at each step."""
    import tensorflow as tf

    return table.dtype in ("float32", "float64") and not tf.config.list_logical_devices("GPU")


def fast_bag_sums(table: Any, rows: Any, weights: Any, bags: Any, count: Any) -> Any:
    """`bag_sums` in a TensorFlow graph that may call Python.

    TensorFlow's own operations store a vector for each entry, or take ten times as long on a processor.
    """
    import tensorflow as tf

    rows, bags = tf.cast(rows, tf.int64), tf.cast(bags, tf.int64)

    def spread(source: Any, origins: Any, weights: Any, targets: Any, size: Any) -> Any:
        arguments = [source, origins, weights, targets, tf.cast(size, tf.int64)]
        sums = tf.numpy_function(_spread, arguments, source.dtype, stateful=False)
        return tf.ensure_shape(sums, (None, source.shape[1]))

    def sums(table: Any, weights: Any) -> Any:
        def gradients(above: Any) -> tuple[Any, Any]:
            above = tf.convert_to_tensor(above)
            by_row = tf.ensure_shape(spread(above, bags, weights, rows, table.shape[0]), table.shape)
            return by_row, tf.reduce_sum(tf.gather(above, bags) * tf.gather(table, rows), axis=1)

        return spread(table, rows, weights, bags, count), gradients

    return internals.with_custom_gradient(sums, table, weights)


def _spread(
    source: np.ndarray, origins: np.ndarray, weights: np.ndarray, targets: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Row t of the result is the sum of weight * source[origin] over the entries whose target is t."""
    # TensorFlow copies a result unless it starts at a multiple of 64 bytes.
    length = int(size) * source.shape[1] * source.itemsize
    memory = np.empty(length + 64, np.uint8)
    result = memory[-memory.ctypes.data % 64 :][:length].view(source.dtype).reshape(-1, source.shape[1])
    fill_bags(source, origins, weights, targets, result)
    return result
