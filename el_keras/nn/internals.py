"""All that el_keras needs of Keras and TensorFlow beyond their public interfaces. tests/nn checks each."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import keras


def sublayers(layer: Any) -> list[Any]:
    """The layer and all that it holds, at any depth. `Model.layers` does not look inside other layers."""
    return layer._flatten_layers()


def optimizer_of(optimizer: Any, variable: Any) -> Any:
    """The optimiser that moves `variable`, inside any that only wrap or delegate."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if isinstance(optimizer, keras.optimizers.MultiOptimizer):
        return optimizer._optimizer_map(variable)
    return optimizer


def moving_average(optimizer: Any, variable: Any) -> Any:
    """The variable in which an optimiser with `use_ema` averages `variable`; otherwise None."""
    if optimizer is None or not (optimizer.use_ema and optimizer.built):
        return None
    return optimizer._model_variables_moving_average[optimizer._get_variable_index(variable)]


def adam_moments(optimizer: Any, variable: Any) -> tuple[Any, Any]:
    """The variables in which Adam averages the gradient of `variable` and its square."""
    index = optimizer._get_variable_index(variable)
    return optimizer._momentums[index], optimizer._velocities[index]


def with_custom_gradient(function: Callable[..., Any], *tensors: Any) -> Any:
    """`tf.custom_gradient(function)(*tensors)`, for one result.

    TensorFlow enters the gradient in a register that lasts as long as the process, and which would keep the
    graph alive with all its variables. Here the graph holds the gradient instead.
    """
    import tensorflow as tf
    from tensorflow.python.framework import ops

    result = tf.custom_gradient(function)(*tensors)
    if not tf.executing_eagerly():
        entry = ops._gradient_registry._registry[result.op.get_attr("_gradient_op_type").decode()]
        result.op.kept_gradient = entry["type"]
        kept: Any = weakref.ref(entry["type"])
        entry["type"] = lambda *arguments: kept()(*arguments)
    return result


def weakly(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method for `tf.numpy_function`, which in TensorFlow 2.20 would keep its owner alive for good."""
    return partial(_call, weakref.WeakMethod(method))


def _call(method: Callable[[], Any], *arguments: Any) -> Any:
    return method()(*arguments)


def train_function_with(model: Any, after_update: Callable[[], None]) -> Any:
    """A second train function of a TensorFlow model, into which `after_update` is traced."""

    def train_step(batch: Any) -> Any:
        logs = model.train_step(batch)
        after_update()
        return logs

    return model._make_function(train_step)


def interleave(model: Any, after_update: Callable[[], None]) -> None:
    """Make the next execution of `fit` call `after_update` after each of its batches."""
    execute, backend = model.train_function, keras.backend.backend()

    def one_at_a_time(batches: Any) -> Any:
        model.train_function, logs = execute, None
        for batch in islice(batches, model.steps_per_execution):
            logs = execute([batch])
            after_update()
        if logs is None:
            raise StopIteration  # which is how `fit` learns that an epoch of unknown length has ended
        return logs

    def one_at_a_time_in_jax(state: Any, groups: Iterator[Any]) -> Any:
        model.train_function, logs = execute, None
        variables = tuple(_jax_variables(model).values())
        for batch in _groups_of_one(next(groups)):
            logs, state = execute(state, iter([batch]))
            keras.tree.map_structure(lambda variable, value: variable.assign(value), variables, state)
            after_update()
            state = keras.tree.map_structure(lambda variable: variable.value, variables)
        return logs, state

    model.train_function = one_at_a_time_in_jax if backend == "jax" else one_at_a_time


def keep_assignments(model: Any) -> None:
    """Under JAX, an epoch of unknown length ends by going back to the values that its last batch gave."""
    if getattr(model, "_jax_state", None):
        model._jax_state = keras.tree.map_structure(lambda variable: variable.value, _jax_variables(model))


def _jax_variables(model: Any) -> dict[str, list[Any]]:
    return {
        "trainable_variables": model.trainable_variables,
        "non_trainable_variables": model.non_trainable_variables,
        "optimizer_variables": model.optimizer.variables,
        "metrics_variables": model.metrics_variables,
    }


def _groups_of_one(group: Any) -> list[Any]:
    """Under JAX the batches of an execution come stacked, or in a list of Keras's own if they are uneven."""
    if type(group).__name__ == "PartialBatchList":
        return [type(group)([batch]) for batch in group]
    return [
        keras.tree.map_structure(lambda part, at=at: None if part is None else part[at : at + 1], group)
        for at in range(len(keras.tree.flatten(group)[0]))
    ]
