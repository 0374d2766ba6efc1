import numpy as np
import pytest

import el_keras as el
from el_keras.nn import network
from el_keras.nn.forward import initial_weights
from el_keras.nn.projection import Projection
from el_keras.nn.trainer import Trainer
from el_keras.surrogates import SURROGATES


def test_the_trainer_equals_keras_fit_each_time_that_its_network_is_reused(communities, keras_fit):
    random, (graph, group) = np.random.default_rng(0), communities(30)
    start, rows = random.normal(size=(30, 4)).astype(np.float32), random.integers(30, size=20)
    targets, weights, loss = 2.0 * group[rows, None] - 1, initial_weights([4, 8, 1], 0), el.LLE(graph)
    expected = keras_fit(loss, start, rows[:, None], targets, weights, 0.05, 12, table_rate=2.0)
    options = {
        "surrogate": "hinge",
        "learning_rate": 0.005,
        "table_rate": 2.0,
        "lambda1": 0.0,
        "sample_weights": np.full(20, 0.05),
    }
    for _ in range(2):
        reused = network._network.cache_info().hits
        trainer = Trainer(start, rows, targets, weights, loss=loss, projection=Projection(0.05), **options)
        for _ in range(12):
            trainer.step()
        for ours, theirs in zip([trainer.table, *trainer.network_weights], expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5)
    assert network._network.cache_info().hits == reused + 1


@pytest.mark.parametrize("name", SURROGATES)
def test_the_surrogates_on_tensors_equal_those_on_arrays(name):
    scores, targets = np.linspace(-3, 3, 14), np.tile([-1.0, 1.0], 7)
    on_tensors = network._SURROGATES[name](network.tensor(scores), network.tensor(targets))
    np.testing.assert_allclose(on_tensors, SURROGATES[name].value(scores, targets), atol=1e-5)
