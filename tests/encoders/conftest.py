import json
import zlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, pre_tokenizers

SUBJECTS = {
    "weather": "weather rain cloud storm wind frost",
    "travel": "travel train ticket platform hotel flight",
    "money": "money card payment refund fee invoice",
}
OTHERS = "who when the of today please my about"
VOCABULARY = ["?", *" ".join([*SUBJECTS.values(), OTHERS]).split()]


def word_vector(word, noise=0.7):
    """Words of one subject are alike."""
    subject = [2.0 * (word in words.split()) for words in SUBJECTS.values()]
    return np.pad(subject, (0, 9)) + noise * np.random.default_rng(zlib.crc32(word.encode())).normal(size=12)


class BySubject:
    def encode(self, texts):
        return np.array(
            [np.mean([word_vector(word) for word in text.lower().split()], axis=0) for text in texts]
        )


@pytest.fixture(scope="session")
def by_subject():
    return BySubject()


@pytest.fixture(scope="session")
def messages():
    """Builds (texts, subjects). No text holds its subject's name."""

    def build(size=150, seed=0):
        random, subjects = np.random.default_rng(seed), np.resize(list(SUBJECTS), size)
        texts = [
            " ".join([*random.choice(SUBJECTS[each].split()[1:], 2), *random.choice(OTHERS.split(), 3)])
            for each in subjects
        ]
        return texts, subjects

    return build


@pytest.fixture(scope="session")
def layered():
    """Writes a model of three layers, and returns each token's vector after each of them.

    The first two layers are tanh(x @ W). The last keeps only what says a word's subject.
    """

    def write(folder, weights_in=None, names="/encoder/layer.{}/output/{}", seed=0):
        random, table = np.random.default_rng(seed), np.float32([word_vector(word) for word in VOCABULARY])
        table[[VOCABULARY.index("who"), VOCABULARY.index("when")], :3] = 0
        matrices = [np.eye(12) + 0.05 * random.normal(size=(12, 12)) * (np.arange(12) > 2) for _ in range(2)]
        matrices = np.float32([*matrices, np.diag(np.arange(12) < 3) + np.diag(np.arange(12) == 3) * 1e-9])
        nodes, states = [helper.make_node("Gather", ["table", "input_ids"], ["x0"])], [table]
        for n, matrix in enumerate(matrices):
            result = "last_hidden_state" if n == 2 else f"x{n + 1}"
            nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"p{n}"], names.format(n, "MatMul")))
            nodes.append(helper.make_node("Tanh", [f"p{n}"], [result], names.format(n, "Tanh")))
            states.append(np.tanh(states[-1] @ matrix))
        graph = helper.make_graph(
            nodes,
            "layered",
            [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["b", "t"])],
            [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["b", "t", 12])],
            [
                numpy_helper.from_array(each, name)
                for each, name in zip([table, *matrices], ["table", "w0", "w1", "w2"], strict=True)
            ],
        )
        (folder / "onnx").mkdir(parents=True, exist_ok=True)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        apart = (
            {"save_as_external_data": True, "location": weights_in, "size_threshold": 0} if weights_in else {}
        )
        onnx.save(model, str(folder / "onnx/model.onnx"), **apart)
        tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate(VOCABULARY)}, "?"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.save(str(folder / "tokenizer.json"))
        kinds = {"": "Transformer", "1_Pooling": "Pooling"}
        modules = [
            {"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in kinds.items()
        ]
        (folder / "modules.json").write_text(json.dumps(modules))
        return lambda text, layer: states[layer][[VOCABULARY.index(word) for word in text.split()]]

    return write
