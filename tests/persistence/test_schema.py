"""Every array of every estimator's file, damaged in every way, and the migrations."""

import copy
import io
import json
import warnings
import zipfile
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
import pytest

import el_keras as el
from el_keras.losses import Mixture
from el_keras.model.model import Model
from el_keras.persistence import built_in, migrations, schema
from el_keras.persistence.fields import NUMBER, Array, Section
from el_keras.persistence.similarity import Similarity

SIZE = 30
TEXTS = ["a fine film", "a dull film", "an odd play", "fine acting", "dull acting", "odd acting"] * 5


@pytest.fixture(scope="module")
def models(communities):
    graph, group = communities(SIZE, groups=3, inside=0.6)
    ids, y, random = range(21), group[:21], np.random.default_rng(0)
    vectors = el.Transfer(random.normal(size=(SIZE, 2)))
    tuples = el.Ordinal([(0, 1, 2), (3, 4, 5)], ids=SIZE) + el.MultiWord([(0, 3, 6), (1, 4, 7)], ids=SIZE)
    mixture = Mixture([(1.0, el.Context(graph)), (0.5, Similarity(vectors))])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = {
            "binary": el.EmbeddingClassifier(tuples, solver="gd", max_iter=3).fit(ids, y == 0),
            "multilabel": el.EmbeddingClassifier(mixture, surrogate="squared").fit(ids, np.eye(3)[y]),
            "regressor": el.EmbeddingRegressor(el.LLE(graph) + vectors).fit(ids, y),
            "tuned": el.EmbeddingClassifierCV(el.Laplacian(graph)).fit(ids, y).extend([("late", 0)]),
            "untuned": el.EmbeddingClassifierCV(el.Laplacian(graph)).fit([0, 1, 3, 4], list("abab")),
            "tuned regressor": el.EmbeddingRegressorCV(el.LLE(graph)).fit(ids, np.column_stack([y, -y])),
            "text": el.TextEmbeddingClassifier().fit(TEXTS, list("abc") * 10),
        }
    # A head with a hidden layer, made by hand because training one would load TensorFlow.
    network = fitted["network"] = copy.copy(fitted["regressor"])
    layers = [random.normal(size=shape) for shape in [(3, 4), 4, (4, 1), 1]]
    network._fitted = replace(network._model, predictor=replace(network._model.predictor, layers=layers))
    return fitted


NAMES = ["binary", "multilabel", "regressor", "tuned", "untuned", "tuned regressor", "text", "network"]


class File:
    def __init__(self, model, path):
        el.save(model, path)
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.path, self.manifest = path, json.loads(self.members["manifest.json"])

    def loads(self, manifest, members=()):
        with zipfile.ZipFile(self.path, "w") as archive:
            for name, data in (
                self.members | dict(members) | {"manifest.json": json.dumps(manifest)}
            ).items():
                archive.writestr(name, data)
        try:
            el.load(self.path)
        except ValueError as error:
            assert "is damaged" in str(error)
            return False
        return True

    def loads_with(self, number, array, listed):
        data, manifest = io.BytesIO(), copy.deepcopy(self.manifest)
        np.save(data, array)
        if listed:
            manifest["arrays"][number] = [array.dtype.str, array.shape]
        return self.loads(manifest, {f"{number}.npy": data.getvalue()})


def arrays_in(tree, field=None):
    """The number of each array, with the name of the field that holds it."""
    if isinstance(tree, list):
        for part in tree:
            yield from arrays_in(part, field)
    elif isinstance(tree, dict):
        ((tag, body),) = tree.items()
        if tag == "array":
            yield body, field
        for name, part in body if tag == "dict" else [(field, body)]:
            yield from arrays_in(part, name)


def damaged(array):
    def with_last(value):
        changed = array.copy()
        changed.flat[-1] = value
        return changed

    yield from {"cut": array[:-1], "longer": np.concatenate([array, array[-1:]]), "deep": array[None]}.items()
    if array.ndim == 2:
        yield from {"narrower": array[:, :-1], "wider": np.hstack([array, array[:, -1:]])}.items()
    for dtype in (float, int, bool, complex, str):
        if np.dtype(dtype).kind != array.dtype.kind:
            yield "retyped", np.zeros(array.shape, dtype) if array.dtype.kind == "U" else array.astype(dtype)
    if array.dtype.kind == "f":
        yield from {"nan": with_last(np.nan), "infinite": with_last(np.inf)}.items()
    if array.dtype.kind == "i":
        yield from {"negative": with_last(-1), "beyond": with_last(10**6)}.items()


# Changes that give another sound model: labels may be anything, any number of items may have chosen or
# been sampled, and pretrained vectors and windows of words may have any width.
SOUND = {
    "classes": {"retyped", "negative", "beyond"},
    "layers": {"cut", "longer"},  # beta has a row for each dimension of an embedding that is derived
    "chosen_by": {"cut", "longer"},
    "knee": {"infinite"},  # as without a warp
    "limit": {"infinite"},
    "vectors": {"narrower", "wider"},
    "unlabelled": {"cut", "longer"},
    "rows": {"narrower", "wider"},
    "table": {"retyped", "negative", "beyond"},  # its index, which is not read
}


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("name", NAMES)
def test_every_damaged_array_is_refused(name, models, tmp_path):
    file = File(models[name], tmp_path / "model.elk")
    arrays = dict(arrays_in(file.manifest["content"]))
    assert len(arrays) == len(file.members) - 1
    accepted = []
    for number, field in arrays.items():
        array = np.load(io.BytesIO(file.members[f"{number}.npy"]))
        assert file.loads_with(number, array, listed=True)
        if not array.size:  # a batch may have no items of some kind
            continue
        assert not file.loads_with(number, array[..., :-1], listed=False)
        # The manifest's list of arrays is made to agree, so that only the schema can notice.
        accepted += [
            (number, field, damage)
            for damage, changed in damaged(array)
            if damage not in SOUND.get(field, ()) and file.loads_with(number, changed, listed=True)
        ]
    assert not accepted


@pytest.mark.parametrize(
    ("name", "path", "change"),
    [
        ("text", "predictor terms vocabulary", lambda terms: terms[:-1]),
        ("text", "predictor terms vocabulary", lambda terms: [terms[1], *terms[1:]]),
        ("text", "predictor terms vocabulary", lambda terms: [7, *terms[1:]]),
        ("text", "predictor terms tilt", lambda _: np.nan),
        ("text", "predictor terms pairs", lambda _: "no"),
        ("text", "labels kind", lambda _: "binary"),
        ("text", "calibration kind", lambda _: "multilabel"),
        ("tuned", "batch added", lambda _: []),
        ("tuned", "batch added", lambda _: [0]),
        ("tuned", "predictor loss", lambda _: None),
        ("tuned", "keys", lambda keys: keys[:-1]),
        ("tuned", "labels", lambda labels: {"dict": labels["dict"][:-1]}),
        ("tuned regressor", "labels flat", lambda _: True),
        ("network", "predictor layers", lambda layers: layers[:2]),
        ("network", "predictor layers", lambda layers: layers[:3]),
    ],
)
def test_a_damaged_plain_field_is_refused(name, path, change, models, tmp_path):
    file = File(models[name], tmp_path / "model.elk")
    pair = [None, file.manifest["content"]]
    for field in ["model", *path.split()]:
        section = pair[1][0]["tuple"][1] if isinstance(pair[1], list) else pair[1]  # a list's first term
        pair = next(each for each in section["dict"] if each[0] == field)
    pair[1] = change(pair[1])
    assert not file.loads(file.manifest)


@pytest.mark.parametrize("name", NAMES)
def test_the_schema_covers_all_that_a_model_holds(name, models, tmp_path):
    model, inputs = models[name], TEXTS if name == "text" else range(SIZE)
    el.save(model, tmp_path / "model.elk")
    loaded = el.load(tmp_path / "model.elk")
    assert vars(loaded).keys() == vars(model).keys()
    assert {field.name for field in fields(Model)} - {"cache"} == schema.FILE.fields["model"].fields.keys()
    np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
    if name == "tuned":
        np.testing.assert_array_equal(loaded.decision_function(["late"]), model.decision_function(["late"]))
    np.testing.assert_array_equal(loaded.predict(inputs), model.predict(inputs))
    if hasattr(model, "loss"):
        assert loaded.loss_ is loaded.loss


def test_a_model_that_would_not_load_is_not_saved(models, tmp_path):
    model = copy.deepcopy(models["text"])
    model.embedding_[0] = np.nan
    with pytest.raises(ValueError, match="could not be loaded again: .*embedding must be finite"):
        el.save(model, tmp_path / "model.elk")
    assert not list(tmp_path.iterdir())


def test_the_code_may_rename_and_add_fields():
    @dataclass
    class Renamed:
        gain: np.ndarray
        floor: float

    section = Section({"slope": Array("f", "n").kept_as("gain"), "floor": NUMBER.if_absent(0.5)}, Renamed)
    slope = np.ones(2)
    assert section.stored(Renamed(slope, 2.0)) == {"slope": slope, "floor": 2.0}
    section.check({"slope": slope}, "old", {})
    assert vars(section.restored({"slope": slope})) == {"gain": slope, "floor": 0.5}


def test_a_class_is_stored_under_the_name_in_the_table(models, tmp_path, request):
    before = File(models["regressor"], tmp_path / "model.elk").members
    for kind in (el.EmbeddingRegressor, *(kind for kind, _ in built_in.CLASSES.values())):
        request.addfinalizer(partial(setattr, kind, "__name__", kind.__name__))
        kind.__name__ = "Renamed"
    assert File(models["regressor"], tmp_path / "model.elk").members == before


def test_migrations():
    text = {"estimator": "TextEmbeddingClassifier", "parameters": {"cv": 5}, "attributes": {}}
    tilted = text | {"parameters": {"cv": 5, "tilt": 0.0}, "attributes": {"tilt_": 0.0}}
    assert migrations.MIGRATIONS[1](text) == tilted == migrations.MIGRATIONS[2](tilted)
    plain = {"estimator": "EmbeddingRegressor", "parameters": {"loss": "given"}, "attributes": {}}
    assert migrations.MIGRATIONS[1](plain) == plain
    assert migrations.MIGRATIONS[2](plain)["attributes"] == {"loss_": "given"}
    changed_after_fit = plain | {"attributes": {"loss_": "fitted"}}
    assert migrations.MIGRATIONS[2](changed_after_fit) == changed_after_fit
