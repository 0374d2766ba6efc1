"""Inner layers, and lists of encoders."""

import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import el_keras as el
from el_keras.encoders.checked import as_encoder


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("names", ["/encoder/layer.{}/output/{}", "/model/layers.{}/mlp/{}"])
def test_the_inner_readings_are_of_the_layer_at_two_thirds(tmp_path, layered, names):
    states, texts = layered(tmp_path, names=names), ["who the rain", "when", "my fee of the hotel today"]
    found = as_encoder(tmp_path).read(texts)
    for row, text in enumerate(texts):
        tokens = states(text, 2)
        opening = sum(np.exp(-place / 3) * token for place, token in enumerate(tokens))
        np.testing.assert_allclose(found["vector"][row], states(text, 3).mean(0), atol=1e-5)
        np.testing.assert_allclose(found["middle layer"][row], unit(tokens.mean(0)), atol=1e-3)
        np.testing.assert_allclose(found["opening words"][row], unit(opening), atol=1e-3)


def test_a_graph_without_names_and_a_users_object_give_their_vectors_alone(tmp_path, layered, by_subject):
    layered(tmp_path, names="{}{}")
    for encoder in (tmp_path, by_subject):
        assert list(as_encoder(encoder).read(["rain"])) == ["vector"]


def questions(messages):
    """Each has both "who" and "when", and only their order tells its form."""
    texts, subjects = messages(240)
    forms = np.random.default_rng(1).choice(["a", "b"], len(texts))
    ends = {"a": "who {} when", "b": "when {} who"}
    return [ends[form].format(text) for form, text in zip(forms, texts, strict=True)], forms, subjects


def test_inner_layers_earn_a_share_where_the_label_is_of_form(tmp_path, layered, messages):
    layered(folder := tmp_path / "model")
    texts, forms, subjects = questions(messages)
    model = el.TextEmbeddingClassifier(encoder=folder, pairs=False, tilt=0)
    of_subject = clone(model).fit(texts[:40], subjects[:40], unlabelled=texts[40:120])
    of_form = clone(model).fit(texts[:40], forms[:40], unlabelled=texts[40:120])
    assert of_form.shares_["opening words"] > 0.5 and of_subject.shares_.get("opening words", 0) < 0.1
    assert of_form.score(texts[120:], forms[120:]) > 0.9
    el.save(of_form, tmp_path / "model.elk")
    np.testing.assert_array_equal(
        el.load(tmp_path / "model.elk").decision_function(texts[100:]), of_form.decision_function(texts[100:])
    )
    only_vectors = type("Own", (), {"encode": el.TextEncoder(folder).encode})()
    with pytest.raises(ValueError, match="inner layers of its encoder"):
        el.load(tmp_path / "model.elk", encoder=only_vectors).predict(texts[-1:])


class Noise:
    def encode(self, texts):
        return [np.random.default_rng(list(text.encode())).normal(size=12) for text in texts]


def test_of_a_list_the_encoder_that_tells_gets_the_share():
    """The words tell nothing here, and the labels are values, which always leave an error to lower."""
    texts, kinds = [f"note {number}" for number in range(150)], np.random.default_rng(0).integers(3, size=150)

    class Telling:
        def encode(self, some):
            return [np.eye(12)[kinds[texts.index(text)] if text in texts else 3] for text in some]

    source = el.Features(pd.DataFrame({"note": texts}), text="note", encoder=[Noise(), Telling()])
    model = el.EmbeddingRegressorCV(source).fit(range(45), 1.0 * kinds[:45])
    noise, telling = (sum(v for k, v in model.shares_.items() if f"meaning {n}" in k) for n in (1, 2))
    assert telling > 2 * noise and model.score(range(45, 150), kinds[45:]) > 0.9


def test_a_list_of_encoders_is_found_again_in_any_order(tmp_path, layered, messages):
    layered(tmp_path / "first")
    (texts, labels), path = messages(), tmp_path / "model.elk"
    model = el.TextEmbeddingClassifier(encoder=[Noise(), str(tmp_path / "first")], descriptions=False)
    model.fit(texts[:45], labels[:45], unlabelled=texts[45:100])
    assert model.score(texts[100:], labels[100:]) > 0.9
    expected = model.decision_function(texts[100:])
    el.save(model, path)
    shutil.move(tmp_path / "first", tmp_path / "moved")
    loaded = el.load(path, encoder=[tmp_path / "moved", Noise()])
    np.testing.assert_array_equal(loaded.decision_function(texts[100:]), expected)
    again = clone(loaded).fit(texts[:45], labels[:45], unlabelled=texts[45:100])
    np.testing.assert_allclose(again.decision_function(texts[100:]), expected, atol=1e-4)


def test_a_list_also_serves_a_table_and_values(tmp_path, messages, by_subject):
    texts, labels = messages()
    table, values = pd.DataFrame({"note": texts}), 2.0 * (labels == "money")
    source = el.Features(table[:120], text="note", encoder=(by_subject, Noise()))
    model = el.EmbeddingRegressorCV(source).fit(range(45), values[:45])
    el.save(model, tmp_path / "model.elk")
    loaded = el.load(tmp_path / "model.elk", encoder=[by_subject, Noise()])
    assert loaded.extend(features=table[120:]).score(range(120, 150), values[120:]) > 0.7
