from types import SimpleNamespace

import numpy as np
import pytest
from el_keras_experiments.compare import sentence_tasks
from el_keras_experiments.compare.task import Request
from el_keras_experiments.datasets import texts as collections
from el_keras_experiments.rivals import fasttext
from el_keras_experiments.splitters import PerClass
from scipy import sparse
from scipy.special import softmax

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.evaluation.comparison import Resources
from el_keras.evaluation.protocol import Known, Share, score

TOPICS = [["card", "payment", "refund"], ["train", "ticket", "platform"], ["rain", "cloud", "storm"]]


def invented(classes, size=60):
    """Texts with two words of their class among common ones, and vectors that show the class too."""
    random, labels = np.random.default_rng(0), np.arange(size) % classes
    common = ["the", "of", "today", "please", "my"]
    texts = [" ".join([*random.choice(TOPICS[label], 2), *random.choice(common, 3)]) for label in labels]
    vectors = np.eye(8)[labels] + 0.1 * random.normal(size=(size, 8))
    names = [words[0] for words in TOPICS[:classes]]
    encoder = sentence_tasks.Lookup(
        Resources(texts + names, attributes=np.vstack([vectors, np.eye(classes, 8)]))
    )
    made = {"names": (names, 0.0), "encoder": (encoder, 0.0)}
    return Resources(texts, made, attributes=vectors), class_samples(np.arange(size), labels)


@pytest.mark.parametrize("method", ["tfidf-svm", "fasttext-style", "encoder-logistic", "e5-logistic"])
@pytest.mark.parametrize(
    ("classes", "size", "splitter"), [(2, 60, PerClass(8)), (3, 60, PerClass(8)), (2, 1500, Share())]
)
def test_the_rivals_learn_an_easy_task(method, classes, size, splitter):
    resources, samples = invented(classes, size)
    split = splitter(samples, 0)
    scores, _ = sentence_tasks.METHODS[method](resources, Known.of(samples, split))
    assert score(samples.take(split.test), scores)["error"] < 0.1


def test_a_step_of_fasttext_follows_the_gradient_of_the_log_loss():
    random = np.random.default_rng(0)
    table, head = (random.normal(size=(rows, 4)).astype(np.float32) for rows in (5, 3))
    text = sparse.csr_array(np.float32([[0.25, 0, 0.75, 0, 0]]))

    def loss(weights):
        return -np.log(softmax(text @ weights[:5] @ weights[5:].T)[0, 1])

    before = np.vstack([table, head]).astype(float)
    gradient = [
        (loss(before + step) - loss(before - step)) / 2e-5 for step in 1e-5 * np.eye(32).reshape(32, 8, 4)
    ]
    fasttext._descend(text.indptr, text.indices, text.data, np.array([1]), np.array([0]), 0.5, table, head)
    np.testing.assert_allclose(
        np.vstack([table, head]), before - 0.5 * np.reshape(gradient, (8, 4)), atol=1e-5
    )


def needs(name, *values):
    return pytest.param(*values, marks=pytest.mark.real_data(name))


@pytest.mark.parametrize(
    ("name", "classes", "known", "tested"),
    [
        needs("banking77/train.csv", "banking77-few", 77, 770, 3080),
        needs("banking77/train.csv", "banking77", 77, 10003, 3080),
        needs("sentences/TREC.train.all", "trec-few", 6, 60, 500),
        needs("sentences/TREC.train.all", "trec", 6, 5452, 500),
        needs("sentences/custrev.all", "customers-few", 2, 16, 3759),
        needs("sentences/custrev.all", "customers", 2, 2642, 1133),
        needs("emotion/train.txt", "emotion", 6, 48, 2000),
        needs("ag-news/test.csv", "ag-news", 4, 32, 1868),
        needs("hwu64/test/label", "hwu64", 64, 640, 1076),
        needs("cora-abstracts/data.txt", "abstracts", 7, 140, 2071),
    ],
)
def test_the_tasks_have_their_published_sizes(name, classes, known, tested, tmp_path, monkeypatch):
    lengths = SimpleNamespace(encode=lambda texts: np.float32([[len(text)] for text in texts]))
    monkeypatch.setattr(sentence_tasks, "_encoder", lambda name, request: lengths)
    data = sentence_tasks.TASKS[name].load(Request(tmp_path))
    train, validation, test = data.splitter(data.samples, 0)
    assert (len(data.samples.classes), len(train) + len(validation), len(test)) == (classes, known, tested)
    assert not set(test) & {*train, *validation}
    last = sentence_tasks.texts_of(data.resources)[-2]
    if "encoder-logistic" in sentence_tasks.TASKS[name].methods:
        assert sentence_tasks.Lookup(data.resources).encode([last]).tolist() == [[len(last)]]
    names = sentence_tasks.names_of(data.resources)
    assert len(set(names)) == classes or name == "abstracts"


def test_a_changed_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("EL_KERAS_DATA", str(tmp_path))
    (tmp_path / "sentences").mkdir()
    (tmp_path / "sentences/custrev.all").write_text("1 a fine camera\n" * 3775)
    with pytest.raises(ValueError, match="fingerprint should be"):
        collections.customers()


@pytest.mark.parametrize("method", [name for name in sentence_tasks.METHODS if name.startswith("el-")])
def test_our_rows_use_the_encoder_and_the_unlabelled_texts_as_their_names_say(method, monkeypatch):
    fits, fit = [], el.TextEmbeddingClassifier.fit

    def watched(model, *data, unlabelled):
        fits.append((model.encoder is not None, len(unlabelled or ()), bool(model.descriptions)))
        return fit(model, *data, unlabelled=unlabelled)

    monkeypatch.setattr(el.TextEmbeddingClassifier, "fit", watched)
    resources, samples = invented(3)
    split = PerClass(8)(samples, 0)
    scores, _ = sentence_tasks.METHODS[method](resources, Known.of(samples, split))
    assert score(samples.take(split.test), scores)["error"] < 0.1
    lacks = method.rpartition("-")[2]
    encoder = lacks not in ("encoder", "both")
    assert fits == [(encoder, 0 if lacks in ("unlabelled", "both") else 36, encoder and lacks != "names")]


def test_our_row_on_linked_texts_learns_from_the_vectors(communities):
    resources, samples = invented(3)
    graph, _ = communities(60, inside=0.05, between=0.05)
    texts = [f"text{number}" for number in range(60)]
    encoder = sentence_tasks.Lookup(Resources(texts, attributes=resources.attributes))
    linked = Resources(graph, {"texts": (texts, 0.0), "encoder": (encoder, 0.0)})
    split = PerClass(8)(samples, 0)
    scores, _ = sentence_tasks.TASKS["abstracts"].methods["el-auto"](linked, Known.of(samples, split))
    assert score(samples.take(split.test), scores)["error"] < 0.1
