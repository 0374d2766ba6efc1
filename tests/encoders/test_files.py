"""Which files are fetched, and which runtime a model's settings call for."""

import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest

import el_keras as el


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub that serves `remote` into a cache of links to blobs, as the real one does, until it is `down`."""

    class Hub:
        remote, snapshot, down = tmp_path / "remote", tmp_path / "snapshots" / ("2" * 40), False

    def one_file(_, name, **__):
        if (Hub.snapshot / name).exists():
            return str(Hub.snapshot / name)
        if Hub.down:
            raise huggingface_hub.errors.LocalEntryNotFoundError(name)
        if not (Hub.remote / name).is_file():
            raise huggingface_hub.errors.EntryNotFoundError(name)
        blob = tmp_path / "blobs" / str(len(name)) / name.replace("/", "-")
        for folder in (blob.parent, (Hub.snapshot / name).parent):
            folder.mkdir(parents=True, exist_ok=True)
        (Hub.snapshot / name).symlink_to(shutil.copy(Hub.remote / name, blob))
        return str(Hub.snapshot / name)

    def some_files(name, allow_patterns, **_):
        for file in (file for pattern in allow_patterns for file in Hub.remote.rglob(pattern)):
            one_file(name, file.relative_to(Hub.remote).as_posix())
        return str(Hub.snapshot)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", one_file)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", some_files)
    return Hub


def encode(name, text="rain ticket"):
    return el.TextEncoder(name, cache=False).encode([text])[0]


@pytest.mark.parametrize("name", ["model.onnx_data", "model.onnx.data", "weights.bin"])
def test_weights_are_fetched_under_the_name_that_the_graph_gives(hub, layered, name):
    states = layered(hub.remote, weights_in=name)
    np.testing.assert_allclose(encode("someone/layered"), states("rain ticket", 3).mean(0), atol=1e-5)


def test_weights_that_the_model_lacks_are_named(hub, layered):
    layered(hub.remote, weights_in="weights.bin")
    (hub.remote / "onnx/weights.bin").unlink()
    with pytest.raises(ValueError, match="lacks onnx/weights.bin"):
        encode("someone/layered")


@pytest.mark.parametrize("lost", ["onnx/model.onnx", "onnx/weights.bin"])
def test_an_outage_is_not_taken_for_a_model_without_a_graph(hub, layered, lost):
    layered(hub.remote, weights_in="weights.bin")
    expected = encode("someone/layered")
    (hub.snapshot / lost).unlink()
    hub.down = True
    with pytest.raises(ValueError, match="could not be downloaded.*connection"):
        encode("someone/layered")
    hub.down = False
    np.testing.assert_array_equal(encode("someone/layered"), expected)


@pytest.mark.parametrize("status", [404, 503])
def test_a_mirrors_plain_404_means_a_missing_file_and_no_outage(hub, layered, monkeypatch, status):
    states, served = layered(hub.remote), huggingface_hub.hf_hub_download
    (hub.remote / "onnx/model.onnx").rename(hub.remote / "model.onnx")

    def mirror(model, name, **options):
        if (hub.remote / name).is_file():
            return served(model, name, **options)
        response = SimpleNamespace(status_code=status, headers={}, request=None)
        answer = huggingface_hub.errors.HfHubHTTPError(name, response=response)
        raise huggingface_hub.errors.LocalEntryNotFoundError(name) from answer

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mirror)
    if status == 404:
        np.testing.assert_allclose(encode("someone/layered"), states("rain ticket", 3).mean(0), atol=1e-5)
    else:
        with pytest.raises(ValueError, match="could not be downloaded"):
            encode("someone/layered")


@pytest.mark.parametrize(
    ("settings", "by_onnx"),
    [
        ({"processing_kwargs": {"common": {"truncation": "only_second"}}}, False),
        (
            {
                "modality_config": {
                    "message": {"method": "forward", "method_output_name": "last_hidden_state"}
                }
            },
            False,
        ),
        ({"tokenizer_args": {"add_prefix_space": True}}, False),
        ({"a_later_setting": 1}, False),
        ({"processing_kwargs": {}, "module_output_name": "token_embeddings", "max_seq_length": 9}, True),
        (
            {"modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}},
            True,
        ),
    ],
)
def test_a_setting_that_may_change_the_tokens_is_left_to_the_library(tmp_path, layered, settings, by_onnx):
    states = layered(tmp_path)
    (tmp_path / "sentence_bert_config.json").write_text(json.dumps(settings))
    if by_onnx:
        np.testing.assert_allclose(encode(tmp_path), states("rain ticket", 3).mean(0), atol=1e-5)
    else:
        with pytest.raises(ValueError, match="safetensors"):  # which only that library would need
            encode(tmp_path)
