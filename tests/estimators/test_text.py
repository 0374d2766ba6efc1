import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

import el_keras as el
from el_keras.words.bags import Documents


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
    np.testing.assert_allclose(
        model.transform(["fine"])[0], model.embedding_[model.ids_.index("fine")], rtol=0.01
    )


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


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=7), max_size=4), st.floats(-20, 20), st.booleans())
def test_a_bag_weighs_each_term_at_its_best_place(texts, tilt, pairs):
    vocabulary = ["c", "a b", "never", "a", "b b"]
    expected = np.zeros((len(texts), len(vocabulary)))
    for row, words in zip(expected, texts, strict=True):
        weights = {}
        for width in (1, 2) if pairs else (1,):
            for start in range(len(words) - width + 1):
                term, middle = " ".join(words[start : start + width]), (start + width / 2) / len(words)
                weights[term] = max(weights.get(term, 0), np.exp(tilt * middle))
        row[:] = [weights.get(term, 0) / (np.linalg.norm([*weights.values()]) or 1) for term in vocabulary]
    bags = Documents([" ".join(words) for words in texts], pairs).bags(vocabulary, tilt)
    np.testing.assert_allclose(bags.toarray(), expected, rtol=1e-5)


def test_a_full_vocabulary_keeps_the_terms_of_most_texts():
    documents = Documents(["a a a b c", "c b", "d c"], pairs=False)
    assert documents.terms() == ["a", "b", "c", "d"]
    assert documents.terms(2) == documents.terms(least_texts=2) == ["b", "c"]


@pytest.mark.parametrize(("telling", "tilt"), [(slice(-6, None), 1), (slice(6), -1), (slice(2, None, 5), 0)])
def test_the_tilt_leans_to_where_the_telling_words_are(telling, tilt, tmp_path):
    random = np.random.default_rng(0)
    labels, words = random.integers(2, size=900), random.integers(200, size=(900, 30))
    words[:, telling] += labels[:, None] - words[:, telling] % 2
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    model = el.TextEmbeddingClassifier(pairs=False).fit(texts[:500], labels[:500])
    assert model.tilt_ == tilt
    level = el.TextEmbeddingClassifier(pairs=False, tilt=0).fit(texts[:500], labels[:500])
    gain = model.score(texts[500:], labels[500:]) - level.score(texts[500:], labels[500:])
    assert gain > 0.04 if tilt else gain == 0
    el.save(model, tmp_path / "model.elk")
    np.testing.assert_array_equal(el.load(tmp_path / "model.elk").transform(texts), model.transform(texts))


@pytest.mark.parametrize("tilt", ["end", None, True, np.nan, 1000])
def test_a_bad_tilt_is_refused(tilt):
    with pytest.raises(ValueError, match="tilt must be 'auto' or a number"):
        el.TextEmbeddingClassifier(tilt=tilt).fit(["a", "b"], [0, 1])


@pytest.mark.parametrize("each", [1, 2, 3])
def test_a_handful_of_labels_is_not_tuned_on(each):
    words = {"bad": ["dull"], "good": ["fine"], "odd": ["weird"]}
    with pytest.warns(UserWarning, match="too few to tune on"):
        model = el.TextEmbeddingClassifier().fit(*corpus(words, 3 * each))
    assert model.predict(["so dull", "so fine", "so weird"]).tolist() == list(words)
    assert np.isnan(model.best_score_)
