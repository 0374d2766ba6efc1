"""The step after each update inside TensorFlow's own loop over `steps_per_execution` batches.

A small model spends most of its time on leaving the graph and entering it again. Here the graph stays
running, and lends the step its arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from el_keras.nn import internals
from el_keras.nn.access import Access


def is_possible(model: Any) -> bool:
    """XLA cannot call Python, and each replica of a distributed model would take the step for itself."""
    return (
        keras.backend.backend() == "tensorflow"
        and not (model.jit_compile or model.run_eagerly)
        and model.distribute_strategy.num_replicas_in_sync == 1
    )


class TracedLoop:
    """A model's train function with a call to Python after each update. Later fits reuse its trace.

    `sources` are what Python may read, as `Access.read` names them. It may write the variables among them.
    """

    def __init__(self, model: Any, sources: Sequence[tuple[Any, str]]) -> None:
        self._plain, self._sources = model.train_function, list(sources)
        self._function = internals.train_function_with(model, self._after_update)
        self._work: tuple[Access, Callable[[], None]] | None = None
        self._error: Exception | None = None

    @property
    def running(self) -> bool:
        return self._work is not None

    def serves(self, model: Any, sources: Sequence[tuple[Any, str]]) -> bool:
        mine, wanted = ([(id(owner), name) for owner, name in each] for each in (self._sources, sources))
        return model.train_function is self._plain and mine == wanted

    def run_next(self, model: Any, access: Access, work: Callable[[], None]) -> None:
        """Make the next execution of `fit` do `work` after each of its updates."""

        def execute(batches: Any) -> Any:
            model.train_function, self._work, self._error = self._plain, (access, work), None
            try:
                logs = self._function(batches)
            finally:
                error, self._work, self._error = self._error, None, None
            if error is not None:
                raise error
            return logs

        model.train_function = execute

    def _after_update(self) -> None:
        import tensorflow as tf

        tensors = [keras.ops.convert_to_tensor(getattr(*source)) for source in self._sources]
        types = [each.dtype for each in tensors]
        results = tf.numpy_function(internals.weakly(self._on_arrays), tensors, types)
        for (owner, name), result in zip(self._sources, results, strict=True):
            if name == "value":
                owner.assign(tf.ensure_shape(result, owner.shape))

    def _on_arrays(self, *arrays: np.ndarray) -> Sequence[np.ndarray]:
        if self._work is not None and self._error is None:
            try:
                return self._work[0].run_on(self._sources, arrays, self._work[1])
            except Exception as error:  # TensorFlow would raise an error of its own in its place
                self._error = error
        return arrays
