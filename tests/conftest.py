import dataclasses
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import el_keras as el

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache_of_vectors(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EL_KERAS_CACHE", str(tmp_path_factory.mktemp("vectors")))
        yield


def pytest_runtest_setup(item):
    for mark in item.iter_markers("real_data"):
        folder = os.environ.get("EL_KERAS_DATA")
        if not folder or not (Path(folder) / mark.args[0]).exists():
            pytest.skip(f"needs {mark.args[0]} in EL_KERAS_DATA")


@pytest.fixture
def defaults(monkeypatch):
    """Changes some of the learner's defaults for one test."""
    from el_keras.learn import defaults

    return lambda **changes: monkeypatch.setattr(
        defaults, "DEFAULTS", dataclasses.replace(defaults.DEFAULTS, **changes)
    )


@pytest.fixture(scope="session")
def communities():
    """Builds (graph, community of each node): dense inside a community, sparse between."""

    def build(size=90, groups=2, seed=0, ids=None, inside=0.25, between=0.02):
        random = np.random.default_rng(seed)
        group = np.arange(size) % groups
        links = np.triu(random.random((size, size)) < np.where(group[:, None] == group, inside, between), 1)
        return el.Graph(links + links.T, ids), group

    return build


@pytest.fixture(scope="session")
def keras_fit():
    """Algorithm 2 by plain `fit` with the layer and its callback: the table, then the network's weights."""

    def fit(loss, start, bags, targets, weights, lambda2, steps, table_rate=None):
        import keras

        layer = el.ConstrainedEmbedding(loss, start.shape[1], pooling="mean", trainable=lambda2 is not None)
        hidden = [keras.layers.Dense(len(bias), "relu") for bias in weights[1:-2:2]]
        head = keras.Sequential([keras.Input(start.shape[1:]), *hidden, keras.layers.Dense(1)])
        layer.embeddings.assign(start)
        head.set_weights(weights)
        optimizer = keras.optimizers.Adam(0.005)
        if table_rate:
            shared_out = keras.optimizers.OptimizerMap(
                optimizer, {".*embeddings": keras.optimizers.SGD(table_rate)}
            )
            optimizer = keras.optimizers.MultiOptimizer(shared_out)
        model = keras.Sequential([keras.Input(bags.shape[1:], dtype="int32"), layer, head])
        model.compile(optimizer, "hinge")
        whole = {"x": np.tile(bags, (steps, 1)), "y": np.tile(targets, (steps, 1)), "batch_size": len(bags)}
        model.fit(**whole, shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection(lambda2 or 0)])
        return [layer.embeddings.numpy(), *head.get_weights()]

    return fit
