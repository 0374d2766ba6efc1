"""Keras files that releases wrote, and what those releases computed from them. Never regenerate them."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest

import el_keras as el

HERE = Path(__file__).parent


def expected_of(version):
    return json.loads((HERE / version / "layer.json").read_text())


def predicted(model, size=6):
    return keras.ops.convert_to_numpy(model(np.arange(size)))[:, 0]


@pytest.mark.parametrize("version", ["v3", "v4"])
def test_a_keras_file_predicts_and_trains_on_under_the_default_step(version):
    model, expected = keras.models.load_model(HERE / version / "layer.keras"), expected_of(version)
    np.testing.assert_allclose(predicted(model), expected["predicted"], atol=1e-5)
    rows, targets = model.layers[1].rows(["a", "c", "f"]), np.array([1.0, 0, -1])
    model.fit(rows, targets, epochs=2, shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection()])
    np.testing.assert_allclose(predicted(model), expected["trained on"], atol=1e-4)


def test_a_keras_file_holds_new_items_and_places_them_as_it_did():
    stored = keras.models.load_model(HERE / "v4/extended_layer.keras")
    assert stored.layers[1].rows(["p", "q"]).tolist() == [6, 7]
    _, layer, head = keras.models.load_model(HERE / "v4/layer.keras").layers
    wider = layer.extend([("p", "a")], pd.DataFrame({"size": [6.5]}, ["q"]))
    for model in (stored, keras.Sequential([wider, head])):
        np.testing.assert_allclose(predicted(model, 8), expected_of("v4")["extended"], atol=1e-4)
