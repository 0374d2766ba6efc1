"""Fails when a new Keras changes what el_keras.nn.internals relies on."""

import keras
import numpy as np
import pytest

from el_keras.nn import internals

pytestmark = pytest.mark.every_backend


def test_sublayers_looks_inside_other_layers():
    inner = keras.layers.Dense(1)
    assert inner in internals.sublayers(keras.Sequential([keras.layers.TimeDistributed(inner)]))


def test_the_optimiser_of_a_variable_and_its_average():
    first, second = (keras.Variable(np.ones(2, np.float32), name=name) for name in ("first", "second"))
    plain, averaging = keras.optimizers.SGD(1.0), keras.optimizers.SGD(0.25, use_ema=True)
    both = keras.optimizers.MultiOptimizer(lambda variable: averaging if variable is second else plain)
    both.apply([keras.ops.ones(2)] * 2, [first, second])
    assert [internals.optimizer_of(both, each) for each in (first, second)] == [plain, averaging]
    assert internals.optimizer_of(keras.optimizers.LossScaleOptimizer(plain), first) is plain
    assert internals.moving_average(plain, first) is None
    assert internals.moving_average(averaging, second).numpy().tolist() == [0.75, 0.75]


def test_interleave_shows_each_update_also_of_uneven_batches():
    model, seen = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), []
    model.compile("sgd", "mse", steps_per_execution=3)

    def note():
        seen.append(int(model.optimizer.iterations.numpy()))

    callback = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: internals.interleave(model, note)
    )
    model.fit(np.ones((9, 1)), np.ones(9), batch_size=2, epochs=2, verbose=0, callbacks=[callback])
    assert seen == list(range(1, 11))
