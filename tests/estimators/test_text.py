import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import el_keras as el


def corpus(words, size=60, seed=0):
    """Each text holds one of its class's words among filler."""
    random, labels = np.random.default_rng(seed), [list(words)[number % len(words)] for number in range(size)]
    filler = ["the", "a", "of", "film", "plot", "it", "was", "and"]
    return [
        " ".join(random.permutation([*random.choice(filler, 4), random.choice(words[label])]))
        for label in labels
    ], labels


def test_unseen_documents_of_several_classes_in_any_script():
    words = {"ru": ["хорошо", "Плохо"], "zh": ["电影好看", "难看"], "hi": ["अच्छा"], "emoji": ["👍"]}
    model = el.TextEmbeddingClassifier().fit(*corpus(words))
    assert model.predict(["ПЛОХО!", "这部电影真好看", "बहुत अच्छा", "yes👍"]).tolist() == [
        "ru",
        "zh",
        "hi",
        "emoji",
    ]
    assert np.isfinite(model.predict_proba(["", "never seen"])).all()


def test_pairs_tell_what_words_cannot():
    texts, labels = ["not good , very bad", "very good , not bad"] * 10, ["no", "yes"] * 10
    assert cross_val_score(el.TextEmbeddingClassifier(), texts, labels, cv=2).min() == 1
    with pytest.warns(UserWarning, match="no better than the constant"):
        el.TextEmbeddingClassifier(pairs=False).fit(texts, labels)


@pytest.mark.parametrize("source", ["vectors", "lexicon", "word_graphs"])
def test_each_prior_carries_a_label_to_words_that_training_never_saw(source):
    words = {label: [f"{label}{number}" for number in range(80)] for label in ("bad", "good")}
    sign = {word: 1.0 if label == "good" else -1.0 for label in words for word in words[label]}
    priors = {
        "vectors": {word: np.array([value, number % 3]) for number, (word, value) in enumerate(sign.items())},
        "lexicon": sign,
        "word_graphs": el.Graph.from_edges([(word, label) for label in words for word in words[label]]),
    }
    model = el.TextEmbeddingClassifier(**{source: priors[source]})
    model.fit(*corpus({label: words[label][:40] for label in words}, 200))
    assert model.score(*corpus({label: words[label][40:] for label in words}, seed=1)) > 0.85


def test_the_words_that_moved_most():
    model = el.TextEmbeddingClassifier().fit(*corpus({"bad": ["dull"], "good": ["fine"]}))
    assert {entry[:2] for entry in model.moved_most(2)} == {("dull", "bad"), ("fine", "good")}
    np.testing.assert_allclose(model.transform(["fine"])[0], model.embedding_[model.ids_.index("fine")])


def test_count_ratios_never_see_the_held_out_labels():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(2000, size=40)) for _ in range(200)]
    with pytest.warns(UserWarning, match="no better than the constant"):
        assert el.TextEmbeddingClassifier().fit(texts, random.integers(2, size=200)).best_score_ < 0.62


@pytest.mark.parametrize(
    ("texts", "message"),
    [("one string", "one string"), (["a", None], "number 1 is None"), (["", " "], "no word")],
)
def test_bad_input_is_named(texts, message):
    with pytest.raises(ValueError, match=message):
        el.TextEmbeddingClassifier().fit(texts, [0, 1])
