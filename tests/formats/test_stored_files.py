"""Files that earlier releases wrote. Never regenerate them: they must open as they are."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main
from el_keras.evaluation import runner
from el_keras.evaluation.standings import standings

HERE = Path(__file__).parent
V1 = HERE / "v1"


def expected_of(path):
    return json.loads((path.parent / "expected.json").read_text())[path.stem]


@pytest.mark.parametrize(
    "name", ["v1/linear", "v1/network", "v1/tuned", "v1/regressor", "v1/mixture", "v1/text", "v2/text"]
)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_file(name, saved_again, tmp_path):
    model, expected = el.load(HERE / f"{name}.elk"), expected_of(HERE / name)
    if saved_again:
        el.save(model, tmp_path / "again.elk")
        model = el.load(tmp_path / "again.elk")
    inputs = expected.pop("inputs")
    for method, values in expected.items():
        assert np.ravel(getattr(model, method)(inputs)).tolist() == pytest.approx(
            np.ravel(values).tolist(), abs=1e-6
        )


class Letters:
    """The encoder of the files of version 3."""

    def encode(self, texts):
        return np.array([[text.count(letter) + 0.1 for letter in "abcdefgn"] for text in texts])


def newcomers(name):
    edges = [("p", 1), (2, "p"), ("q", 3, 2.0)]
    if name == "head":
        return edges, pd.DataFrame({"around": [1, 2]}, ["q", "r"])
    columns = {"size": [0.5, None], "town": ["a", "z"], "since": pd.to_datetime(["2021-02-03", None])}
    table = pd.DataFrame({**columns, "note": ["a new cafe", "beads"]}, ["q", "r"])
    return edges, [table, el.Features(np.eye(2, 36), ["p", "r"])]


@pytest.mark.parametrize("name", ["sources", "head", "text"])
def test_a_model_file_of_version_3_also_scores_new_items_as_it_did(name):
    """`sources` holds every kind of part, and `head` has trees."""
    model = el.load(HERE / f"v3/{name}.elk", encoder=None if name == "head" else Letters())
    expected = expected_of(HERE / "v3" / name)
    np.testing.assert_allclose(
        model.decision_function(expected["inputs"]), expected["decision_function"], atol=1e-4
    )
    assert len(model.suggest(2)) == 2
    if name != "text":
        scores = model.extend(*newcomers(name)).decision_function(["p", "q", "r"])
        np.testing.assert_allclose(scores.ravel(), expected_of(HERE / f"v3/{name} extended"), atol=1e-3)


def test_a_model_file_of_the_command_reads_new_items_as_it_did(tmp_path):
    """The fit's file had decimal commas, so 1,500 is one and a half."""
    (tmp_path / "new.csv").write_text("member;zip;size\nnew;01000;1,500\n")
    model, out = HERE / "v3/command.elk", tmp_path / "out.csv"
    assert main(["predict", str(model), f"--nodes={tmp_path / 'new.csv'}", f"--predictions={out}"]) == 0
    assert pd.read_csv(out)["score"].tolist() == pytest.approx(expected_of(model), abs=1e-4)


def test_a_text_model_of_version_1_has_no_tilt_and_is_saved_again_whole(tmp_path):
    el.save(el.load(V1 / "text.elk"), tmp_path / "again.elk")
    model, expected = el.load(tmp_path / "again.elk"), expected_of(V1 / "text")
    assert model.tilt == model.tilt_ == 0
    np.testing.assert_allclose(model.decision_function(expected["inputs"]), expected["decision_function"])


@pytest.mark.parametrize("name", ["v1/layer", "v2/layer"])
def test_a_keras_file_trains_on(name):
    import keras

    model = keras.models.load_model(HERE / f"{name}.keras")
    model.fit(np.arange(3), np.ones(3), shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection(0.5)])
    np.testing.assert_allclose(
        model.predict(np.arange(6), verbose=0)[:, 0], expected_of(HERE / name), atol=1e-6
    )


def test_a_result_folder_of_version_1():
    records, summary = (pd.read_csv(V1 / "results" / name) for name in ("records.csv", "summary.csv"))
    pd.testing.assert_frame_equal(standings(records)[summary.columns], summary, check_dtype=False)
    (units,) = (V1 / "results/units").iterdir()
    assert runner._Store(units).read(1, "constant")[0]["error"] == pytest.approx(records["error"].iloc[-1])


@pytest.mark.parametrize(
    "name", ["v3/sources", "v3/head", "v3/text", "v3/values", "v4/values", "v4/even", "v4/later", "v4/text"]
)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_file_advises_as_it_did(name, saved_again, tmp_path):
    path, encoder = HERE / f"{name}.elk", Letters() if name.endswith(("sources", "text")) else None
    model, expected = (
        el.load(path, encoder=encoder),
        json.loads((path.parent / "advice.json").read_text())[path.stem],
    )
    if saved_again:
        el.save(model, tmp_path / "again.elk")
        model = el.load(tmp_path / "again.elk", encoder=encoder)
    inputs, doubts = expected["inputs"], model.audit().head(4)
    scores, sets = getattr(model, "decision_function", model.predict)(inputs), model.predict_set(inputs)
    np.testing.assert_allclose(np.ravel(scores), expected["scores"], atol=1e-4)
    suggested = model.suggest(3)
    if "text" in suggested:  # rounding decides between copies of one text
        assert suggested["text"].tolist() == [
            model._model.sources[0].texts[each] for each in expected["suggest"]
        ]
    else:
        assert suggested["id"].tolist() == expected["suggest"]
    assert doubts["id"].tolist() == expected["audit"]
    np.testing.assert_allclose(doubts["doubt"], expected["doubt"], atol=1e-4)
    found = model.explain(inputs[0])
    np.testing.assert_allclose(found.sources["contribution"][:3], expected["explain"], atol=1e-4)
    assert found.reasons["contribution"].sum() + found.baseline == pytest.approx(found.score)
    assert not any("(" in str(reason) for reason in found.reasons["reason"])
    if isinstance(sets, list):  # a set that was empty now holds the prediction
        predicted = model.predict(inputs).tolist()
        assert sets == [each or [label] for each, label in zip(expected["sets"], predicted, strict=True)]
    else:
        np.testing.assert_allclose(sets, expected["sets"], atol=1e-3)
    assert model.score_interval_[0] <= model.best_score_ == pytest.approx(expected["best_score"], abs=1e-6)
    assert ("Fit it again" in model._repr_html_()) == name.startswith("v3")
