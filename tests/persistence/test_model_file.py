import datetime
import io
import json
import zipfile

import numpy as np
import pytest
from sklearn.base import clone

import el_keras as el

IDS = ["007", 7, ("a", 1), 2.5, b"raw", datetime.date(2020, 1, 2), *(f"n{number}" for number in range(34))]


@pytest.fixture(scope="module")
def data(communities):
    return communities(40, ids=IDS, inside=0.4)


@pytest.fixture
def path(data, tmp_path):
    graph, group = data
    el.save(el.EmbeddingClassifier(el.LLE(graph)).fit(IDS[:20], group[:20]), tmp_path / "model.elk")
    return tmp_path / "model.elk"


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for each, content in members.items():
            archive.writestr(each, change(content) if each == name else content)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["sum", "tuples", "network", "tuned", "regressor"])
def test_a_loaded_model_predicts_extends_and_refits_the_same(kind, data, tmp_path):
    (graph, group), vectors = data, el.Transfer({"007": [1.0, 2.0], "n3": [0.0, 1.0]})
    tuples = el.Ordinal([IDS[:3]], ids=IDS) + el.MultiWord([IDS[2:5]], ids=IDS)
    model = {
        "sum": el.EmbeddingClassifier(
            el.LLE(graph) + 0.5 * el.Context(graph) + vectors, surrogate="squared", class_weight={0: 2}
        ),
        "tuples": el.EmbeddingClassifier(tuples, solver="gd", max_iter=20),
        "network": el.EmbeddingClassifier(el.Laplacian(graph), hidden_layers=(16,), max_iter=10),
        "tuned": el.EmbeddingClassifierCV([graph, vectors]),
        "regressor": el.EmbeddingRegressorCV(graph),
    }[kind].fit(IDS[:20], group[:20])
    model = model.extend([("late", "007")])
    el.save(model, tmp_path / "model.elk")
    loaded = el.load(tmp_path / "model.elk")
    assert loaded.ids_ == [*IDS, "late"]
    for method in ("predict", "decision_function", "predict_proba", "transform"):
        if hasattr(model, method):
            np.testing.assert_array_equal(
                getattr(loaded, method)(model.ids_), getattr(model, method)(model.ids_)
            )
    np.testing.assert_allclose(
        clone(loaded).fit(IDS[:20], group[:20]).transform(IDS), model.transform(IDS), atol=1e-6
    )


def test_a_newer_version_is_refused(path):
    with pytest.raises(ValueError, match="format version 99, from a newer el_keras"):
        el.load(
            rewritten(
                path, "manifest.json", lambda content: json.dumps({**json.loads(content), "version": 99})
            )
        )


def test_damage_anywhere_is_refused_or_harmless(path):
    content, expected, refused = path.read_bytes(), el.load(path).decision_function(IDS), 0
    for place in range(0, len(content), 211):
        for damaged in (
            content[:place],
            content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :],
        ):
            path.write_bytes(damaged)
            try:
                scores = el.load(path).decision_function(IDS)
            except ValueError as error:
                assert "model.elk" in str(error)
                refused += 1
            else:
                np.testing.assert_array_equal(scores, expected)
    assert refused > len(content) / 211


def test_absurd_sizes_and_pickles_are_refused(path):
    header, pickled = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    np.save(pickled, np.array([{}]))
    for content, message in [
        (header.getvalue(), "absurd size"),
        (pickled.getvalue(), "pickled"),
        (bytes(2**25), "absurd size"),
    ]:
        with pytest.raises(ValueError, match=message):
            el.load(rewritten(path, "0.npy", lambda _, content=content: content))


def test_a_failed_save_leaves_the_earlier_file(path):
    content, ids = path.read_bytes(), [object(), object()]
    model = el.EmbeddingClassifier(el.LLE(el.Graph(np.ones((2, 2)), ids))).fit(ids, [0, 1])
    with pytest.raises(ValueError, match="without pickle"):
        el.save(model, path)
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]
