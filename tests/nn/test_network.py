import gc
import weakref

import keras
import numpy as np
import pytest

import el_keras as el
from el_keras.estimators.network import initial_weights
from el_keras.model.predictor import forward
from el_keras.nn import network
from el_keras.surrogates import SURROGATES


def test_a_reused_network_equals_a_new_keras_model(communities, keras_fit):
    random, (graph, group) = np.random.default_rng(0), communities(30)
    start, rows = random.normal(size=(30, 4)).astype(np.float32), random.integers(30, size=20)
    targets, weights, loss = 2.0 * group[rows, None] - 1, initial_weights([4, 8, 1], 0), el.LLE(graph)
    expected = keras_fit(loss, start, rows[:, None], targets, weights, 0.05, 12, table_rate=2.0)
    reused = network.get_network(30, [4, 8, 1], "hinge")
    for _ in range(2):
        assert network.get_network(30, [4, 8, 1], "hinge") is reused
        found, risks = reused.fit(
            loss,
            el.EmbeddingProjection(0.05),
            [start, *weights],
            (rows, targets, np.full(20, 0.05)),
            steps=12,
            learning_rate=0.005,
            table_rate=2.0,
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5)
        first = SURROGATES["hinge"].value(forward(weights, start[rows]), targets).mean()
        assert len(risks) == 12 and risks[0] == pytest.approx(first, rel=1e-5)


@pytest.mark.every_backend
def test_hidden_layers_trains_through_the_callback_and_lets_go_of_the_loss(communities, monkeypatch):
    graph, group = communities()

    def fit(loss):
        model = el.EmbeddingClassifier(loss, hidden_layers=(8,), lambda2=1.0, max_iter=5)
        return loss.value(model.fit(np.arange(30), group[:30]).embedding_)

    loss = el.Laplacian(graph)
    constrained, watched = fit(loss), weakref.ref(loss)
    del loss
    gc.collect()
    assert watched() is None
    monkeypatch.setattr("el_keras.nn.steps.Step.take", lambda _: None)
    assert fit(el.Laplacian(graph)) > 10 * constrained


def test_under_a_covariance_the_unlabelled_rows_are_those_of_least_loss(communities):
    graph, group = communities()
    loss, rows = el.Context(graph), np.r_[np.arange(40, 10, -1), 11]
    model = el.EmbeddingClassifier(loss, hidden_layers=(8,), budget=2.0, max_iter=100).fit(rows, group[rows])
    gradient = np.abs(loss.gradient(model.embedding_.astype(float)))
    assert np.delete(gradient, rows, axis=0).max() < 1e-3 * gradient.max()
    assert loss.value(model.embedding_) == pytest.approx(2.0, rel=1e-3)
    assert model.score(np.arange(90), group) > 0.95


@pytest.mark.parametrize("name", SURROGATES)
def test_the_surrogates_on_tensors_equal_those_on_arrays(name):
    scores, targets = np.linspace(-3, 3, 14), np.tile([-1.0, 1.0], 7)
    on_tensors = network.SURROGATES[name](*(keras.ops.array(each, "float32") for each in (scores, targets)))
    expected = SURROGATES[name].value(scores, targets)
    np.testing.assert_allclose(keras.ops.convert_to_numpy(on_tensors), expected, atol=1e-5)
