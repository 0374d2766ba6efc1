"""The cache of vectors on disk."""

import sqlite3
import subprocess
import sys

import diskcache
import numpy as np
import pytest

import el_keras as el
from el_keras.encoders import runtimes
from el_keras.encoders.cache import cache_folder

TEXTS = ["rain today", "my ticket", "rain today", "the fee please"]


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """The texts that reach a model, with a new cache."""
    monkeypatch.setenv("EL_KERAS_CACHE", str(tmp_path / "kept"))
    seen, embed = [], runtimes._Onnx.embed
    monkeypatch.setattr(runtimes._Onnx, "embed", lambda self, texts: seen.extend(texts) or embed(self, texts))
    return seen


def test_a_second_round_of_labelling_encodes_nothing(tmp_path, layered, messages, encoded):
    layered(folder := tmp_path / "model")
    texts, labels = messages(60)

    def fit(count):
        model = el.TextEmbeddingClassifier(encoder=str(folder))
        return model.fit(texts[:count], labels[:count], unlabelled=texts[count:]).decision_function(texts)

    first = fit(15)
    assert set(texts) <= set(encoded)
    encoded.clear()
    fit(30)
    np.testing.assert_array_equal(fit(15), first)
    assert not encoded
    assert not any(
        b"ticket" in file.read_bytes() for file in (tmp_path / "kept").rglob("*") if file.is_file()
    )


def test_it_goes_by_the_encoder_and_the_content(tmp_path, layered, encoded):
    layered(folder := tmp_path / "model")
    el.TextEncoder(folder).encode(TEXTS[:2])
    encoded.clear()
    mixed = el.TextEncoder(folder).encode(TEXTS)
    assert [text for text in encoded if text != "a"] == ["the fee please"]
    np.testing.assert_allclose(mixed, el.TextEncoder(folder, cache=False).encode(TEXTS), atol=1e-6)
    assert not np.allclose(el.TextEncoder(folder, prompt="storm ").encode(TEXTS), mixed)
    before = el.TextEncoder(folder)._read(TEXTS)["middle layer"]
    layered(folder, seed=1)  # files of the same names and sizes
    assert not np.allclose(el.TextEncoder(folder)._read(TEXTS)["middle layer"], before)


def test_it_has_a_place_and_can_be_turned_off(tmp_path, layered, encoded, monkeypatch):
    layered(folder := tmp_path / "model")
    el.TextEncoder(folder, cache=False).encode(TEXTS)
    el.TextEncoder(folder, cache=tmp_path / "own").encode(TEXTS)
    assert not (tmp_path / "kept").exists() and any((tmp_path / "own").iterdir())
    monkeypatch.setenv("EL_KERAS_CACHE", "off")
    assert cache_folder(True) is None
    monkeypatch.delenv("EL_KERAS_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder(True).parts[-2:] == ("el_keras", "vectors")
    with pytest.raises(ValueError, match="cache must be"):
        el.TextEncoder(folder, cache=3)


@pytest.mark.parametrize("harm", ["a file in its place", "no database"])
def test_a_cache_that_fails_costs_only_time(tmp_path, layered, harm):
    layered(folder := tmp_path / "model")
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/cache.db").write_text("not a database " * 100)
    place = tmp_path / ("kept" if harm == "no database" else "kept/cache.db")
    with pytest.warns(UserWarning, match="cannot be used") as warned:
        vectors = el.TextEncoder(folder, cache=place).encode(TEXTS)
    assert len(warned) == 1
    np.testing.assert_array_equal(vectors, el.TextEncoder(folder, cache=False).encode(TEXTS))


@pytest.mark.parametrize("change", [f"mode = {diskcache.core.MODE_PICKLE}", "value = substr(value, 1, 200)"])
def test_a_damaged_entry_is_encoded_again_and_never_unpickled(tmp_path, layered, encoded, change):
    layered(folder := tmp_path / "model")
    expected = el.TextEncoder(folder).encode(TEXTS)
    with sqlite3.connect(tmp_path / "kept/cache.db") as database:
        database.execute(f"UPDATE Cache SET {change}")
    database.close()
    encoded.clear()
    np.testing.assert_array_equal(el.TextEncoder(folder).encode(TEXTS), expected)
    assert set(TEXTS) <= set(encoded)


def test_processes_share_it(tmp_path, layered, messages, encoded):
    layered(folder := tmp_path / "model")
    texts, _ = messages(90)
    program = """
import sys
from el_keras.encoders.text_encoder import TextEncoder
encoder = TextEncoder(sys.argv[1])
for text in sys.argv[2:]:
    encoder.encode([text])
"""
    runs = [
        subprocess.Popen([sys.executable, "-W", "error::UserWarning", "-c", program, str(folder), *some])
        for some in (texts[:60], texts[:29:-1])
    ]
    assert [run.wait() for run in runs] == [0, 0]
    kept = el.TextEncoder(folder).encode(texts)
    assert not encoded
    np.testing.assert_allclose(kept, el.TextEncoder(folder, cache=False).encode(texts), atol=1e-6)
