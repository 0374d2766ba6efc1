"""Every kind of source, a user's own too, goes one way."""

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main


@el.register(name="tests.Places")
class Places(el.Source):
    """A whole new kind of source."""

    def __init__(self, ids, degrees):
        super().__init__(ids)
        self.degrees = np.asarray(degrees)

    def add_parts(self, parts):
        turns = np.radians(self.degrees)
        parts.add_points("place", self, np.column_stack([np.sin(turns), np.cos(turns)]))

    def get_config(self):
        return {"ids": self.ids, "degrees": self.degrees}


def test_a_source_of_ones_own_is_matched_averaged_over_links_saved_and_explained(communities, tmp_path):
    graph, group = communities(200, inside=0.06, between=0.03)
    order = np.random.default_rng(0).permutation(200)
    places = Places(order, (180 * group + np.random.default_rng(1).normal(0, 40, 200))[order])
    model = el.EmbeddingClassifierCV([graph, places]).fit(range(60), group[:60])
    assert model.score(range(60, 200), group[60:]) > 0.95
    assert any(name.startswith("place over links") for name in model.shares_.index)
    el.save(model, tmp_path / "m.elk")
    loaded = el.load(tmp_path / "m.elk")
    assert loaded.explain(100).score == pytest.approx(model.decision_function([100])[0])
    assert len(el.ConstrainedEmbedding(places, 3).embedding_loss.ids) == 200
    with pytest.raises(ValueError, match="a row of finite numbers for each of the 2 items"):
        el.EmbeddingClassifierCV(Places(["a", "b"], [1.0, np.nan])).fit(["a", "b"], [0, 1])


def opinions(size=240):
    """Each text has one telling word. The unlabelled texts' are words that no labelled text has."""
    random = np.random.default_rng(0)
    y = np.arange(size) % 2
    words = ["".join(random.choice(list("abcdefghijklmnop"), 7)) for _ in y]
    texts = [f"{' '.join(random.choice(['it', 'was', 'the', 'a'], 4))} {word}" for word in words]
    vectors = {
        word: 3 * np.eye(4)[each] + random.normal(size=4) / 3 for word, each in zip(words, y, strict=True)
    }
    return texts, y, {"lexicon": dict(zip(words, 2.0 * y - 1, strict=True)), "vectors": vectors}


@pytest.mark.parametrize("known", ["lexicon", "vectors"])
def test_what_is_known_of_words_serves_beside_links_and_for_values(known, communities, tmp_path):
    texts, y, of_words = opinions()
    graph, source = (
        communities(200, inside=0.03, between=0.03)[0],
        el.Texts(texts[:200], **{known: of_words[known]}),
    )
    assert (
        el.EmbeddingClassifierCV([graph, source]).fit(range(60), y[:60]).score(range(60, 200), y[60:200])
        > 0.95
    )
    el.save(el.EmbeddingRegressorCV(source).fit(range(60), 3.0 * y[:60]), tmp_path / "m.elk")
    model = el.load(tmp_path / "m.elk").extend(features=el.Texts(texts[200:], range(200, 240)))
    assert model.score(range(200, 240), 3.0 * y[200:]) > 0.8


def test_the_tilt_serves_values():
    random = np.random.default_rng(0)
    words = random.permuted(np.tile(["up", "down", "so", "and", "then", "well"], (300, 1)), axis=1)
    values = 1.0 * (words == "up").argmax(axis=1) - (words == "down").argmax(axis=1)
    scores = [
        el.EmbeddingRegressorCV(el.Texts(list(map(" ".join, words)), pairs=False, tilt=tilt))
        .fit(range(150), values[:150])
        .score(range(150, 300), values[150:])
        for tilt in (0.0, "auto")
    ]
    assert scores[0] < 0.1 < 0.8 < scores[1]


def test_the_text_estimator_is_the_classifier_on_texts():
    texts, y, of_words = opinions(120)
    face = el.TextEmbeddingClassifier(of_words["vectors"]).fit(texts[:40], y[:40], unlabelled=texts[40:])
    plain = el.EmbeddingClassifierCV(el.Texts(texts, vectors=of_words["vectors"])).fit(range(40), y[:40])
    np.testing.assert_allclose(
        face.decision_function(texts[40:]), plain.decision_function(range(40, 120)), atol=1e-3
    )


@pytest.mark.parametrize("flag", ["--lexicon", "--vectors"])
def test_the_command_takes_them_for_values(flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts, y, of_words = opinions()
    table = pd.DataFrame({"text": texts, "stars": np.where(np.arange(240) < 60, 4.5 * y, np.nan)})
    table.to_csv("texts.csv", index_label="id")
    pd.Series(of_words["lexicon"], name="label").to_csv("lexicon.csv", index_label="word")
    pd.DataFrame(of_words["vectors"]).T.to_csv("vectors.txt", sep=" ", header=False)
    file = "lexicon.csv" if flag == "--lexicon" else "vectors.txt"
    assert (
        main(
            f"fit --texts texts.csv --label-column stars --regression {flag} {file}".split()
            + ["--predictions=p.csv"]
        )
        == 0
    )
    assert np.corrcoef(pd.read_csv("p.csv")["score"][60:], y[60:])[0, 1] > 0.9
