"""All that el_keras needs of Keras beyond its public interface. tests/nn/test_internals.py checks each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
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


def interleave(model: Any, between: Callable[[], None]) -> None:
    """Make the next execution of `fit` call `between` between its batches, which callbacks never see."""
    execute, backend = model.train_function, keras.backend.backend()

    def one_at_a_time(batches: Any) -> Any:
        model.train_function, logs = execute, None
        for batch in islice(batches, model.steps_per_execution):
            if logs is not None:
                between()
            logs = execute([batch])
        if logs is None:
            raise StopIteration  # which is how `fit` learns that an epoch of unknown length has ended
        return logs

    def one_at_a_time_in_jax(state: Any, groups: Iterator[Any]) -> Any:
        model.train_function, logs = execute, None
        variables = (
            model.trainable_variables,
            model.non_trainable_variables,
            model.optimizer.variables,
            model.metrics_variables,
        )
        for batch in _groups_of_one(next(groups)):
            if logs is not None:
                keras.tree.map_structure(lambda variable, value: variable.assign(value), variables, state)
                between()
                state = keras.tree.map_structure(lambda variable: variable.value, variables)
            logs, state = execute(state, iter([batch]))
        return logs, state

    model.train_function = one_at_a_time_in_jax if backend == "jax" else one_at_a_time


def _groups_of_one(group: Any) -> list[Any]:
    """Under JAX the batches of an execution come stacked, or in a list of Keras's own if they are uneven."""
    if type(group).__name__ == "PartialBatchList":
        return [type(group)([batch]) for batch in group]
    return [
        keras.tree.map_structure(lambda part, at=at: None if part is None else part[at : at + 1], group)
        for at in range(len(keras.tree.flatten(group)[0]))
    ]
