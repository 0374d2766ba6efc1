import subprocess
import sys

import numpy as np
import pytest

import el_keras as el
from el_keras.persistence import custom

GRAPH = el.Graph(np.ones((4, 4)))
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Bare(el.EmbeddingLoss):
    def __init__(self, ids, scales=1.0):
        super().__init__(ids)
        self.scales = scales

    def value(self, embedding):
        return float(np.sum(self.scales * embedding**2))

    def gradient(self, embedding):
        return 2 * self.scales * embedding


class Ridge(Bare):
    def get_config(self):
        return {"ids": self.ids, "scales": self.scales}


class Child(el.Laplacian):
    pass


class Forgetful(el.Laplacian):
    def __init__(self, graph, power=1, **options):
        super().__init__(graph, **options)
        self.power = power


class Misnamed(Bare):
    def get_config(self):
        return {"items": self.ids}


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(custom, "_CLASSES", {})
    monkeypatch.setattr(custom, "_NAMES", {})


def saved(loss, path):
    el.save(el.EmbeddingRegressor(loss, solver="gd", max_iter=3).fit([0, 1], [0.0, 1.0]), path)
    return path


def test_a_class_must_be_passed_or_registered(tmp_path):
    path = saved(Ridge(range(4), np.arange(4.0)[:, None]) + el.LLE(GRAPH), tmp_path / "model.elk")
    with pytest.raises(ValueError, match=r"needs the class 'Ridge'.*custom_objects=\{'Ridge': Ridge\}"):
        el.load(path)
    loss = el.load(path, custom_objects={"Ridge": Ridge}).loss_.terms[0][1]
    assert type(loss) is Ridge and loss.value(np.ones((4, 1))) == 6
    assert el.register(Ridge) is Ridge
    assert type(el.load(path).loss_.terms[0][1]) is Ridge


@pytest.mark.parametrize("name", ["Child", "Laplacian"])
def test_a_subclass_is_not_stored_as_its_parent(name, tmp_path):
    kind = type(name, (el.Laplacian,), {})
    path = saved(kind(GRAPH), tmp_path / "model.elk")
    with pytest.raises(ValueError, match="needs the class"):
        el.load(path)
    assert type(el.load(path, {name: kind}).loss_) is kind


def test_two_classes_of_one_name_are_kept_apart(tmp_path):
    other = type("Ridge", (Ridge,), {"__module__": "elsewhere"})
    loss = Ridge(range(4)) + other(range(4))
    with pytest.raises(ValueError, match="two classes as 'Ridge'"):
        saved(loss, tmp_path / "model.elk")
    el.register(other)
    with pytest.warns(UserWarning, match="replaces"):
        el.register(Ridge)
    el.register(name="other")(other)
    loaded = el.load(saved(loss, tmp_path / "model.elk"))
    assert [type(part) for _, part in loaded.loss_.terms] == [Ridge, other]


@pytest.mark.parametrize(
    "loss", [Bare(range(4), 2.0), Forgetful(GRAPH, power=2), Misnamed(range(4))], ids=lambda loss: repr(loss)
)
def test_an_unusable_config_is_refused_before_any_file_is_touched(loss, tmp_path):
    with pytest.raises(ValueError, match=f"Cannot save {type(loss).__name__}.*Write a method get_config"):
        saved(loss, tmp_path / "new" / "model.elk")
    assert not list(tmp_path.iterdir())


def test_only_configurable_classes_are_taken(tmp_path):
    with pytest.raises(ValueError, match="Expected a class with get_config"):
        el.register(dict)
    for passed in ([Ridge], {"Ridge": print}):
        with pytest.raises(ValueError, match="custom_objects must map"):
            el.load(tmp_path / "model.elk", passed)


def test_a_name_causes_no_import(tmp_path):
    el.register(Child, name="colorsys.Child")
    path = saved(Child(GRAPH), tmp_path / "model.elk")
    program = """
import sys, el_keras as el
load, before = el.load, set(sys.modules)
try:
    load(sys.argv[1])
except ValueError as error:
    print("needs the class" in str(error), "keras" in sys.modules, "colorsys" in set(sys.modules) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "True False False\n"


def test_keras_knows_a_class_too(tmp_path):
    import keras

    path = saved(Ridge(range(4)), tmp_path / "model.elk")
    with keras.saving.custom_object_scope({"Ridge": Ridge}):
        assert type(el.load(path).loss_) is Ridge
    for foreign in (keras.layers.Dense, el.ConstrainedEmbedding, print):
        with (
            keras.saving.custom_object_scope({"Ridge": foreign}),
            pytest.raises(ValueError, match="needs the"),
        ):
            el.load(path)

    kind = keras.saving.register_keras_serializable("test_custom")(type("Known", (Ridge,), {}))
    assert type(el.load(saved(kind(range(4)), path)).loss_) is kind

    model = keras.Sequential([keras.Input((), dtype="int32"), el.ConstrainedEmbedding(Ridge(range(4)), 2)])
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras", custom_objects={"Ridge": Ridge})
    assert type(loaded.layers[0].embedding_loss) is Ridge
