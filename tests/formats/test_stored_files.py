"""Files that earlier releases wrote. Never regenerate them: they must open as they are."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.evaluation import runner
from el_keras.evaluation.standings import standings

V1 = Path(__file__).parent / "v1"
EXPECTED = json.loads((V1 / "expected.json").read_text())


@pytest.mark.parametrize("name", ["linear", "network", "tuned", "regressor", "mixture", "text"])
def test_a_model_file_of_version_1(name):
    model, expected = el.load(V1 / f"{name}.elk"), dict(EXPECTED[name])
    inputs = expected.pop("inputs")
    for method, values in expected.items():
        assert np.ravel(getattr(model, method)(inputs)).tolist() == pytest.approx(
            np.ravel(values).tolist(), abs=1e-6
        )


def test_a_keras_file_of_version_1_trains_on():
    import keras

    model = keras.models.load_model(V1 / "layer.keras")
    model.fit(np.arange(3), np.ones(3), shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection(0.5)])
    np.testing.assert_allclose(model.predict(np.arange(6), verbose=0)[:, 0], EXPECTED["layer"], atol=1e-6)


def test_a_result_folder_of_version_1():
    records, summary = (pd.read_csv(V1 / "results" / name) for name in ("records.csv", "summary.csv"))
    pd.testing.assert_frame_equal(standings(records)[summary.columns], summary, check_dtype=False)
    (units,) = (V1 / "results/units").iterdir()
    assert runner._Store(units).read(1, "constant")[0]["error"] == pytest.approx(records["error"].iloc[-1])
