import numpy as np
import pytest

import el_keras as el
from el_keras import _memory
from el_keras.learn.folds import Folds


@pytest.fixture
def memory(monkeypatch):
    """Sets the machine's memory, and fails the test if the selection starts."""
    monkeypatch.setattr(Folds, "of", lambda *_, **__: pytest.fail("The work had begun."))
    return lambda size: monkeypatch.setattr(_memory, "available", lambda: size)


def test_a_refusal_names_the_largest_need_and_its_remedy(memory, communities):
    graph, group = communities(200)
    table = el.Features(np.random.default_rng(0).normal(size=(200, 300)))
    memory(100_000)
    for sources, labels, message in [
        (graph, group[:20], "200 items with 20 labels needs about .* the links take .* strongest links"),
        (table, group[:20], "the attributes take .* fewer columns"),
        (graph, np.arange(120) % 60, "the scores of 60 outputs take .* merge rare classes"),
        (graph, np.arange(200) // 2, "200 labels by 100 classes .* fit a regressor"),
    ]:
        with pytest.raises(MemoryError, match=message):
            el.EmbeddingClassifierCV(sources).fit(np.arange(len(labels)), labels)


def test_texts_beyond_the_memory_are_refused(memory):
    memory(100_000)
    with pytest.raises(MemoryError, match="1,004 items with 4 labels .* the texts take"):
        el.TextEmbeddingClassifier().fit(list("abcd"), [0, 1, 0, 1], unlabelled=["a longer text"] * 1000)
