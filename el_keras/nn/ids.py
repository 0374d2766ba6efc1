"""The layer's input: row numbers, checked so that a bad one never reads a row, and bags of them."""

from __future__ import annotations

from typing import Any

import keras
from keras import ops

from el_keras.nn.access import as_array

# Each type holds every whole number up to its limit, and rounds some beyond it.
_EXACT_UP_TO = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}


def widened(ids: Any, size: int, name: str) -> Any:
    """`ids` in a type that compares exactly with any row number."""
    dtype = keras.backend.standardize_dtype(ids.dtype)
    if dtype.startswith(("int", "uint", "bool")):
        return ops.cast(ids, "int64" if dtype.endswith("64") or dtype == "uint32" else "int32")
    if dtype not in _EXACT_UP_TO:
        raise ValueError(f"{name} expected row numbers, as its method `rows` gives them; received {dtype}.")
    if size > _EXACT_UP_TO[dtype]:
        raise ValueError(
            f"{name} received ids as {dtype}, which rounds those above {_EXACT_UP_TO[dtype]:,}, and it has "
            f"{size:,} rows. Pass integers, and start the model with keras.Input(..., dtype='int32')."
        )
    return ids if dtype == "float64" else ops.cast(ids, "float32")


def checked(ids: Any, present: Any, size: int, name: str) -> tuple[Any, Any]:
    """Rows that are safe to read, and where an id was bad. Ids that are not `present` are never bad.

    A bad id raises an error wherever one can be raised. XLA and TFLite drop assertions, so the caller
    must also turn its vector into NaN.
    """
    inside = (ids >= 0) & (ids < size)
    rows = ops.cast(ops.where(inside, ids, ops.zeros_like(ids)), "int32")
    bad = ~(inside & (ops.cast(rows, ids.dtype) == ids))
    if present is not None:
        bad = bad & present
    expected = f"{name} expected ids that are whole numbers from 0 to {size - 1}"
    if not is_traced(bad):
        if (found := as_array(bad) > 0).any():
            raise ValueError(f"{expected}; received {as_array(ids)[found][0]:g}.")
    elif keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        offenders = tf.boolean_mask(tf.reshape(ids, [-1]), tf.reshape(bad, [-1]))
        check = tf.debugging.Assert(~ops.any(bad), [f"{expected}; received", offenders])
        with tf.control_dependencies([check]):
            rows = tf.identity(rows)
    return rows, bad


def is_traced(tensor: Any) -> bool:
    """Whether the tensor stands for values that are not known yet."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return not tf.executing_eagerly()
    if keras.backend.backend() == "jax":
        import jax

        return isinstance(tensor, jax.core.Tracer)
    import torch

    return tensor.is_meta or torch.compiler.is_compiling()


def is_ragged(inputs: Any) -> bool:
    return hasattr(inputs, "row_splits") or getattr(inputs, "ragged", False)


def is_sparse(inputs: Any) -> bool:
    """A SparseTensor of TensorFlow, a BCOO array of JAX, or a symbolic input for one."""
    return hasattr(inputs, "dense_shape") or hasattr(inputs, "nse") or getattr(inputs, "sparse", False)


def entries(bags: Any) -> tuple[Any, Any, Any, Any]:
    """The value, bag and column of each entry of a ragged or sparse matrix, and the number of bags."""
    if len(bags.shape) != 2:
        raise ValueError(f"Expected ragged or sparse bags of shape (batch, bag); received {bags.shape}.")
    if is_ragged(bags):
        return bags.values, bags.value_rowids(), None, bags.nrows()
    values, count = (bags.data, bags.shape[0]) if hasattr(bags, "nse") else (bags.values, bags.dense_shape[0])
    return values, bags.indices[:, 0], bags.indices[:, 1], count
