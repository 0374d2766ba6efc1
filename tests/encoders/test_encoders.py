"""The encoders, on a tiny model whose answers can be worked out, and on real ones."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from sklearn.base import clone
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import el_keras as el
from el_keras.encoders.checked import CheckedEncoder, as_encoder

WORDS = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "c", "d", "query", "##a", "##b"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 5)).astype(np.float32)
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def without_cache(monkeypatch):
    monkeypatch.setenv("EL_KERAS_CACHE", "off")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def tiny(folder, pooling=None, after=(), limit=8, table=TABLE):
    """A model that gives a token its row of `table` plus the number of unmasked tokens in its text."""
    nodes = [
        helper.make_node("Gather", ["table", "input_ids"], ["rows"]),
        helper.make_node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT),
        helper.make_node("ReduceSum", ["mask", "one"], ["count"]),
        helper.make_node("Unsqueeze", ["count", "one"], ["shift"]),
        helper.make_node("Add", ["rows", "shift"], ["last_hidden_state"]),
    ]
    graph = helper.make_graph(
        nodes,
        "tiny",
        [
            helper.make_tensor_value_info(n, TensorProto.INT64, ["b", "t"])
            for n in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["b", "t", table.shape[1]])],
        [numpy_helper.from_array(table, "table"), numpy_helper.from_array(np.array([1]), "one")],
    )
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "onnx/model.onnx")
    vocabulary = {word: row for row, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.enable_truncation(4)  # Real tokenizer files carry a limit and padding that must be ignored.
    tokenizer.enable_padding(length=4)
    tokenizer.save(str(folder / "tokenizer.json"))
    kinds = ["Transformer", "Pooling", *after]
    modules = [
        {"path": f"{i}_{k}" if i else "", "type": f"sentence_transformers.models.{k}"}
        for i, k in enumerate(kinds)
    ]
    write(folder / "modules.json", modules)
    write(folder / "1_Pooling/config.json", pooling or {"pooling_mode_mean_tokens": True})
    write(folder / "sentence_bert_config.json", {"max_seq_length": limit})
    return folder


def tokens(text):
    words = ["[CLS]", *text.split(), "[SEP]"]
    return TABLE[[WORDS.index(word) for word in words]] + len(words)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def watch(encoder):
    """The batches that reach the model from now on."""
    encoder.encode([])
    batches, embed = [], encoder._runtime.embed
    encoder._runtime.embed = lambda texts: batches.append(texts) or embed(texts)
    return batches


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda t: t.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}, lambda t: np.r_[t[0], t.max(0)]),
        ({"pooling_mode": "lasttoken"}, lambda t: t[-1]),
        ({"pooling_mode": ["mean_sqrt_len_tokens"]}, lambda t: t.mean(0) * len(t) ** 0.5),
        ({"pooling_mode": "weightedmean"}, lambda t: t[::-1].cumsum(0).sum(0) / sum(range(len(t) + 1))),
    ],
)
@pytest.mark.parametrize("after", [[], ["Normalize"]])
def test_it_follows_the_models_pooling_and_normalisation(tmp_path, pooling, expected, after):
    texts = ["a", "b c d a b c", "", "d d"]
    wanted = np.array([expected(tokens(text)) for text in texts])
    vectors = el.TextEncoder(tiny(tmp_path, pooling, after)).encode(texts)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, unit(wanted) if after else wanted, rtol=1e-5)


def test_it_follows_the_models_prompt_and_case(tmp_path):
    write(tiny(tmp_path) / "sentence_bert_config.json", {"max_seq_length": 8, "do_lower_case": True})
    write(
        tmp_path / "config_sentence_transformers.json",
        {"prompts": {"q": "query "}, "default_prompt_name": "q"},
    )
    for prompt, seen in ((None, "query a b"), ("", "a b"), ("d ", "d a b")):
        vector = el.TextEncoder(tmp_path, prompt=prompt).encode(["A b"])[0]
        np.testing.assert_allclose(vector, tokens(seen).mean(0), rtol=1e-5)
    with pytest.raises(ValueError, match="prompt leaves too little"):
        el.TextEncoder(tmp_path, prompt="a " * 6).encode(["a b"])


def test_a_model_without_settings_is_used_in_the_usual_way_with_a_warning(tmp_path):
    (tiny(tmp_path) / "modules.json").unlink()
    with pytest.warns(UserWarning, match="mean over its tokens"):
        vector = el.TextEncoder(tmp_path).encode(["a b"])[0]
    np.testing.assert_allclose(vector, unit(tokens("a b").mean(0)), rtol=1e-5)


def test_a_long_text_is_the_average_of_its_pieces(tmp_path):
    vector = el.TextEncoder(tiny(tmp_path, after=["Normalize"])).encode(["a b c d a b c d d"])[0]
    pieces = 6 * unit(tokens("a b c d").mean(0)) + 7 * unit(tokens("a b c d d").mean(0))
    np.testing.assert_allclose(vector, unit(pieces), rtol=1e-5)


@given(st.text("aab é字.", max_size=120) | st.text("ab", min_size=20, max_size=60))
def test_pieces_fit_the_model_and_lose_nothing(folder, text):
    encoder = el.TextEncoder(folder, prompt="query ")
    batches = watch(encoder)
    encoder.encode([text])
    pieces = sum(batches, [])
    assert sorted("".join(pieces)) == sorted(text)
    assert max(len(encoder._runtime.tokenizer.encode("query " + piece)) for piece in pieces) <= 8


def test_repeats_are_encoded_once_in_batches_of_one_length(tmp_path):
    encoder = el.TextEncoder(tiny(tmp_path, limit=512))
    texts = ["a", "b " * 400, "c", "d " * 400, "a", "b " * 400]
    batches = watch(encoder)
    np.testing.assert_allclose(encoder.encode(texts), [tokens(text).mean(0) for text in texts], rtol=1e-5)
    assert batches == [[texts[1], texts[3]], ["a", "c"]]
    assert encoder.encode([]).shape == (0, 5)


@pytest.mark.parametrize(("variable", "threads"), [("2", 2), ("3,1", 3), ("", 0)])
def test_threads_follow_the_environment(folder, monkeypatch, variable, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    encoder = el.TextEncoder(folder)
    encoder.encode(["a"])
    assert encoder._runtime.session.get_session_options().intra_op_num_threads == threads


@pytest.mark.parametrize(
    "texts", ["a b", None, ["a", None], ["a", np.nan], [["a"]], ["\ud800"], np.array([["a"]])]
)
def test_what_is_not_a_list_of_texts_is_refused(folder, texts):
    with pytest.raises(ValueError, match="[Tt]ext"):
        as_encoder(folder).encode(texts)


@pytest.mark.parametrize(
    "name", ["onnx/model.onnx", "tokenizer.json", "modules.json", "1_Pooling/config.json"]
)
@pytest.mark.parametrize("content", ["{broken", "[1]"])
def test_a_damaged_file_is_named_as_the_cause(tmp_path, name, content):
    (tiny(tmp_path) / name).write_text(content)
    with pytest.raises(ValueError, match="damaged|not valid JSON"):
        el.TextEncoder(tmp_path).encode(["a"])


def test_pickles_and_a_models_own_code_are_refused(tmp_path):
    tiny(tmp_path, after=["Dense"])
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(ValueError, match="Pickled weights are never loaded"):
        el.TextEncoder(tmp_path).encode(["a"])
    (tmp_path / "model.safetensors").touch()
    write(tmp_path / "2_Dense/pytorch_model.bin", "")
    with pytest.raises(ValueError, match="Pickled weights are never loaded"):
        el.TextEncoder(tmp_path).encode(["a"])
    write(tmp_path / "modules.json", [{"path": "", "type": "custom.Transformer"}])
    with pytest.raises(ValueError, match="code of its own"):
        el.TextEncoder(tmp_path).encode(["a"])


def test_each_missing_thing_has_its_remedy(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="gone does not exist.*encoder=folder"):
        el.TextEncoder(tmp_path / "gone").encode(["a"])
    for module in ("onnxruntime", "sentence_transformers"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=r"pip install 'el_keras\[encoder\]'"):
        el.TextEncoder(tiny(tmp_path)).encode(["a"])
    (tmp_path / "onnx/model.onnx").rename(tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=r"pip install 'el_keras\[encoder-torch\]'"):
        el.TextEncoder(tmp_path).encode(["a"])


def test_offline_it_uses_the_cache_or_says_what_to_do(tmp_path):
    cached, commit = tmp_path / "models--someone--tiny", "1" * 40
    tiny(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    program = """
import sys, el_keras as el
encoder = el.TextEncoder("someone/tiny")
print(encoder.encode(["a"]).shape, encoder.revision, "torch" in sys.modules)
el.TextEncoder("someone/other").encode(["a"])
"""
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert run.stdout.strip() == f"(1, 5) {commit} False"
    assert "'someone/other' is not a folder" in run.stderr.splitlines()[-1]


class Letters:
    def __init__(self, letters="aeo"):
        self.letters, self.seen = letters, []

    def encode(self, texts):
        self.seen += texts
        return [[text.count(letter) for letter in self.letters] for text in texts]


def stored(encoder):
    return json.loads(json.dumps(encoder.get_config(), allow_nan=False))


def test_it_is_lazy_and_survives_copies(folder):
    assert "nobody/nothing" in repr(clone(copy.deepcopy(as_encoder("nobody/nothing"))))
    for source in (str(folder), folder, el.TextEncoder(folder), Letters()):
        encoder = as_encoder(source)
        vectors = encoder.encode(["a b", "c"])
        assert as_encoder(encoder) is encoder and len(pickle.dumps(encoder)) < 2000
        for other in (clone(encoder), copy.deepcopy(encoder), pickle.loads(pickle.dumps(encoder))):
            np.testing.assert_array_equal(other.encode(["a b", "c"]), vectors)


def test_a_stored_encoder_knows_its_model_wherever_it_is(tmp_path):
    encoder = as_encoder(el.TextEncoder(tiny(tmp_path / "first"), prompt="query "))
    vectors, pickled = encoder.encode(["a b"]), pickle.dumps(encoder)
    shutil.move(tmp_path / "first", tmp_path / "second")
    config = stored(encoder)
    with pytest.raises(ValueError, match="does not exist"):
        CheckedEncoder.from_config(config).encode(["a b"])
    moved = CheckedEncoder.from_config(config, tmp_path / "second")
    np.testing.assert_array_equal(moved.encode(["a b"]), vectors)
    tiny(tmp_path / "first", table=TABLE * 1.0001)
    np.testing.assert_allclose(CheckedEncoder.from_config(config).encode(["a b"]), vectors, rtol=1e-3)
    for table in (TABLE[:, ::-1].copy(), TABLE[:, :3].copy()):
        tiny(tmp_path / "first", table=table)
        for other in (CheckedEncoder.from_config(config), pickle.loads(pickled)):
            with pytest.raises(ValueError, match="not the encoder that this model was fitted with"):
                other.encode(["a b"])


def test_a_users_object_is_stored_as_its_class_and_fingerprint():
    encoder = as_encoder(Letters())
    assert encoder.encode(["aa", "o", "aa"]).tolist() == [[2, 0, 0], [0, 0, 1], [2, 0, 0]]
    assert encoder.source.seen == ["aa", "o"] and encoder.encode([]).shape == (0, 3)
    config = stored(encoder)
    without = CheckedEncoder.from_config(config)
    assert stored(without) == config
    with pytest.raises(ValueError, match=r"class Letters.*el.load\(path, encoder="):
        without.encode(["e"])
    assert CheckedEncoder.from_config(config, Letters()).encode(["e"]).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="other vectors"):
        CheckedEncoder.from_config(config, Letters("xyz")).encode(["e"])


def answering(function):
    return type("Own", (), {"encode": staticmethod(function)})()


def test_an_object_that_knows_only_its_own_texts_can_be_stored():
    lookup = answering(lambda texts: [{"a": [1, 2]}[text] for text in texts])
    encoder = as_encoder(lookup)
    encoder.encode(["a"])
    with pytest.warns(UserWarning, match="another width"):
        config = stored(encoder)
    assert CheckedEncoder.from_config(config, lookup).encode(["a"]).tolist() == [[1, 2]]
    with pytest.raises(ValueError, match="3 numbers, not 2"):
        CheckedEncoder.from_config(config, Letters()).encode(["a"])


@pytest.mark.parametrize(
    "answer", [None, [1, 2], [[1]], [[], []], [[1], [1, 2]], [["1"], ["2"]], [[1], [np.nan]], [[1], [1e300]]]
)
def test_bad_vectors_are_refused(answer):
    with pytest.raises(ValueError, match="Own.encode (must return a row|returned NaN)"):
        as_encoder(answering(lambda texts: answer)).encode(["a", "b"])


@pytest.mark.parametrize("encoder", [None, 3, "", b"name", Letters, len])
def test_what_is_no_encoder_is_refused(encoder):
    with pytest.raises(ValueError, match="must be a model's name"):
        as_encoder(encoder)


def reachable(name):
    try:
        huggingface_hub.hf_hub_download(name, "config.json")
    except Exception:
        pytest.skip(f"needs {name} from Hugging Face")
    return name


SENTENCES = [
    "The cat sat on the mat.",
    "A kitten rests on a rug.",
    "Café prices rose 5%!",
    "你好",
    "",
    "word " * 200,
]


@pytest.mark.parametrize("name", [MINILM, "Xenova/all-MiniLM-L6-v2"])
def test_the_real_model_runs_without_pytorch_and_reads_to_the_end(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    encoder = as_encoder(reachable(name))
    vectors = encoder.encode([*SENTENCES[:3], "word " * 260 + "cat " * 40, "word " * 260 + "tax " * 40])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
    assert (
        vectors[0] @ vectors[3] > vectors[0] @ vectors[4] + 0.01
    )  # They would be equal if the ends were cut.
    assert encoder.source._runtime.limit == 256 and len(stored(encoder)["revision"]) == 40
    np.testing.assert_allclose(
        CheckedEncoder.from_config(stored(encoder)).encode(SENTENCES[:1]), vectors[:1], atol=1e-5
    )


def test_the_vectors_are_those_of_sentence_transformers(tmp_path):
    library = pytest.importorskip("sentence_transformers", reason="needs sentence-transformers")
    model = library.SentenceTransformer(reachable(MINILM), device="cpu")
    np.testing.assert_allclose(el.TextEncoder(MINILM).encode(SENTENCES), model.encode(SENTENCES), atol=1e-5)
    # Saved again with other settings, the model has no ONNX file at first, and is then given one.
    model[1].pooling_mode = ("weightedmean", "cls", "max", "mean_sqrt_len_tokens", "lasttoken")
    model.prompts, model.default_prompt_name, model.max_seq_length = {"query": "query: "}, "query", 210
    model.save(str(tmp_path), create_model_card=False)
    by_torch = el.TextEncoder(tmp_path)
    np.testing.assert_allclose(by_torch.encode(SENTENCES), model.encode(SENTENCES), atol=1e-5)
    shutil.copy(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path)
    texts = [*SENTENCES, "word " * 200 + "cat " * 50]
    by_onnx = el.TextEncoder(tmp_path)
    np.testing.assert_allclose(by_onnx.encode(texts), by_torch.encode(texts), atol=1e-5)
    assert type(by_onnx._runtime) is not type(by_torch._runtime)
    for name in ("middle layer", "opening words"):
        np.testing.assert_allclose(by_onnx._read(texts)[name], by_torch._read(texts)[name], atol=1e-3)
    # With a setting that changes its tokens, the model goes through the library despite its ONNX file.
    settings = json.loads((tmp_path / "sentence_bert_config.json").read_text())
    settings["processing_kwargs"] = {"text": {"add_special_tokens": False}}
    write(tmp_path / "sentence_bert_config.json", settings)
    changed = library.SentenceTransformer(str(tmp_path), device="cpu").encode(SENTENCES[:3])
    np.testing.assert_allclose(el.TextEncoder(tmp_path).encode(SENTENCES[:3]), changed, atol=1e-5)
    assert not np.allclose(changed, model.encode(SENTENCES[:3]), atol=1e-3)


class Meanings(el.Transfer):
    """A loss that keeps its encoders."""

    def __init__(self, encoders):
        super().__init__(np.eye(4))
        self.encoders = encoders

    def get_config(self):
        return {"encoders": self.encoders}

    @classmethod
    def from_config(cls, config):
        return cls(**config)


def test_the_model_file_takes_its_encoders_back(tmp_path):
    def load(**options):
        return el.load(tmp_path / "model.elk", {"Meanings": Meanings}, **options).loss_.encoders

    def save(loss):
        el.save(el.EmbeddingRegressor(loss).fit([0, 1], [0.0, 1.0]), tmp_path / "model.elk")

    named, own = as_encoder(tiny(tmp_path / "first")), as_encoder(Letters())
    save(Meanings([named, own, own]))
    first, second, third = load()
    assert second is third
    np.testing.assert_array_equal(first.encode(["a b"]), named.encode(["a b"]))
    with pytest.raises(ValueError, match="class Letters"):
        second.encode(["a"])
    shutil.move(tmp_path / "first", tmp_path / "moved")
    first, second, _ = load(encoder=[Letters(), str(tmp_path / "moved")])
    np.testing.assert_array_equal(first.encode(["a b"]), named.encode(["a b"]))
    assert second.encode(["a"]).tolist() == [[1, 0, 0]]
    with pytest.raises(ValueError, match="^Letters.encode is not the encoder"):
        load(encoder=Letters("xyz"))
    save(el.Transfer(np.eye(4)))
    with pytest.raises(ValueError, match="fitted without one"):
        load(encoder=Letters())


@pytest.mark.parametrize("kind", ["name", "path", "TextEncoder", "object"])
def test_a_saved_text_model_scores_new_texts_as_it_did(defaults, kind, tmp_path, monkeypatch):
    defaults(meaning=1e6)  # the words alone would do here
    first, path = tiny(tmp_path / "first"), tmp_path / "model.elk"
    encoder = {
        "name": str(first),
        "path": first,
        "TextEncoder": el.TextEncoder(first),
        "object": Letters("abcd"),
    }
    texts = [f"{word} " * count + "d" for word in "ab" for count in range(1, 9)]
    model = el.TextEmbeddingClassifier(encoder=encoder[kind]).fit(texts, [text[0] for text in texts])
    new = ["a c a", "b b c"]
    expected = model.decision_function(new)
    el.save(model, path)
    shutil.move(first, tmp_path / "moved")
    loaded = el.load(path, encoder=Letters("abcd") if kind == "object" else tmp_path / "moved")
    np.testing.assert_array_equal(loaded.decision_function(new), expected)
    np.testing.assert_allclose(
        clone(loaded).fit(texts, model.predict(texts)).decision_function(new), expected
    )
    with pytest.raises(ValueError, match=r"el.load\(path, encoder="):
        el.load(path).decision_function(new)
    with pytest.raises(ValueError, match="not the encoder"):
        el.load(path, encoder=Letters("vwxyz"))
