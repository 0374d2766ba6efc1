"""Algorithm 2's way to train: every update on all samples, by one traced model that serves many fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import sparse

from el_keras.nn.access import as_array


def whole_batch(inputs: Any, *labels: np.ndarray) -> Any:
    """The samples as one batch, over and over.

    `inputs` are rows or a sparse matrix of bags, and `labels` the targets and perhaps their weights.
    """
    labels = tuple(each.astype(np.float32) for each in labels)
    if sparse.issparse(inputs):
        bags = inputs.tocoo()
        tensor = tf.SparseTensor(np.column_stack(bags.coords), bags.data.astype(np.float32), bags.shape)
        batch = tf.data.Dataset.from_tensors((tensor, *labels))
    else:
        # Batching leaves the number of samples open, so one trace serves any number.
        samples = tf.data.Dataset.from_tensor_slices((inputs.astype(np.int32), *labels))
        batch = samples.batch(len(inputs)).cache()
    options = tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = options.autotune.enabled = False
    return batch.repeat().with_options(options)


class Trainer:
    """Compiles `model` with these `options`. Its table takes `for_table`, or else `optimizer` too."""

    def __init__(self, model: Any, optimizer: Any, for_table: Any = None, **options: Any) -> None:
        if for_table is not None:
            shared_out = keras.optimizers.OptimizerMap(optimizer, {".*embeddings": for_table})
            optimizer = keras.optimizers.MultiOptimizer(shared_out)
        # Under TensorFlow, XLA would keep the constraint's step out of the traced loop.
        model.compile(
            optimizer, jit_compile=keras.backend.backend() == "jax", auto_scale_loss=False, **options
        )
        optimizer.build(model.trainable_variables)
        self._model = model
        self._fresh = [(variable, as_array(variable)) for variable in optimizer.variables]

    def reset(self) -> None:
        """Make the optimisers forget earlier fits, and take their first learning rates again."""
        for variable, value in self._fresh:
            variable.assign(value)

    def fit(self, batches: Any, steps: int, callbacks: Sequence[Any]) -> None:
        self._model.fit(batches.take(steps), shuffle=False, verbose=0, callbacks=list(callbacks))
