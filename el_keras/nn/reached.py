"""Notes the rows of a table that the gradient of the model's output reaches.

The optimiser's moves cannot tell: weight decay, a regulariser and momentum also move rows that no label has
touched. Nor can the lookups, which include samples of weight zero and passes that only evaluate.
"""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
from keras import ops

from el_keras.nn import internals
from el_keras.nn.access import as_array


def counter(shape: tuple[int, ...], name: str) -> Any:
    """Like a metric's variable: each replica counts for itself, and reading adds them up."""
    return keras.Variable(
        keras.initializers.Zeros(),
        shape=shape,
        dtype="float32",
        trainable=False,
        autocast=False,
        aggregation="sum",
        synchronization="on_read",
        name=name,
    )


class Reached:
    """Holds a count for each of `size` rows, and last that of the backward passes."""

    def __init__(self, size: int) -> None:
        # JAX cannot assign to a variable during the backward pass, so there the counts stay in NumPy.
        self._in_numpy = keras.backend.backend() == "jax"
        self._counts: Any = (
            np.zeros(size + 1, np.float32) if self._in_numpy else counter((size + 1,), "reached")
        )

    @property
    def variables(self) -> list[Any]:
        return [] if self._in_numpy else [self._counts]

    def clear(self) -> None:
        if self._in_numpy:
            self._read().fill(0)
        else:
            self._counts.assign(np.zeros(self._counts.shape, np.float32))

    def rows(self) -> np.ndarray | None:
        """The rows reached since `clear`; None if no gradient has passed through `watched` at all."""
        counts = self._read()
        return np.flatnonzero(counts[:-1]) if counts[-1] else None

    def _read(self) -> np.ndarray:
        if not self._in_numpy:
            return as_array(self._counts)
        import jax

        jax.effects_barrier()
        return self._counts

    def watched(self, table: Any) -> Any:
        """The same tensor, whose gradient is noted."""
        if keras.backend.backend() == "tensorflow":
            return self._in_tensorflow(table)
        if keras.backend.backend() == "jax":
            return self._in_jax(table)
        table = table.view_as(table)  # a hook on the variable itself would outlast this call
        if table.requires_grad:
            table.register_hook(self._count_in_torch)
        return table

    def _count_in_torch(self, gradient: Any) -> None:
        self._counts.assign_add(_with_pass(_is_reached(gradient)))

    def _in_tensorflow(self, table: Any) -> Any:
        import tensorflow as tf

        def backward(gradient: Any) -> Any:
            sliced = isinstance(gradient, tf.IndexedSlices)  # a batch's rows, which are fewer to look through
            values = gradient.values if sliced else gradient
            hits = ops.cast(_is_reached(values), "float32")
            if sliced:
                hits = ops.segment_sum(hits, gradient.indices, table.shape[0])
            # The gradient of a `tf.function` drops whatever its result does not depend on.
            with tf.control_dependencies([self._counts.value.assign_add(_with_pass(hits), read_value=False)]):
                values = tf.identity(values)
            return tf.IndexedSlices(values, gradient.indices, gradient.dense_shape) if sliced else values

        return internals.with_custom_gradient(lambda values: (tf.identity(values), backward), table)

    def _in_jax(self, table: Any) -> Any:
        import jax

        def count(reached: Any) -> None:
            self._counts[np.append(np.asarray(reached), True)] = 1

        def backward(_: None, gradient: Any) -> tuple[Any]:
            jax.debug.callback(count, _is_reached(gradient))
            return (gradient,)

        identity = jax.custom_vjp(lambda values: values)
        identity.defvjp(lambda values: (values, None), backward)
        return identity(table)


def _with_pass(hits: Any) -> Any:
    return ops.pad(ops.cast(hits, "float32"), [[0, 1]], constant_values=1)


def _is_reached(gradient: Any) -> Any:
    return ops.sum(ops.abs(gradient), axis=-1) != 0
