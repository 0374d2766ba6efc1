"""The four calls, against refits, closed forms and planted faults."""

import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

import el_keras as el
from el_keras.labelling.suggest import Chooser

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better|No class has")

SIZE, KNOWN = 600, 150
NAMES = np.array(["ash", "birch", "cedar"])


@pytest.fixture(scope="module")
def world():
    random = np.random.default_rng(0)
    group = random.integers(3, size=SIZE)
    chances = np.where(group[:, None] == group, 0.02, 0.004)
    ids = [f"n{row}" for row in range(SIZE)]
    edges = [(ids[a], ids[b]) for a, b in np.argwhere(np.triu(random.random((SIZE, SIZE)) < chances, 1))]
    table = pd.DataFrame(np.eye(3)[group] + random.normal(size=(SIZE, 3)), ids, list("xyz"))
    return el.Graph.from_edges(edges), table, np.array(ids), group


@pytest.fixture(scope="module")
def model(world):
    graph, table, ids, group = world
    return el.EmbeddingClassifierCV([graph, el.Features(table)]).fit(ids[:KNOWN], NAMES[group[:KNOWN]])


class Hashing:
    def encode(self, texts):
        def vector(word):
            return np.random.default_rng(zlib.crc32(word.encode())).normal(size=16)

        return np.array([sum(map(vector, text.split())) for text in texts])


@pytest.fixture(scope="module")
def reviews():
    random = np.random.default_rng(0)
    cues, filler = (["dull", "awful", "weak"], ["fine", "great", "moving"]), [f"w{n}" for n in range(40)]
    texts = [" ".join([*random.choice(filler, 4), random.choice(cues[row % 2])]) for row in range(160)]
    return pd.Series(texts, [f"t{row}" for row in range(160)]), np.array(["bad", "good"] * 80)


def assert_adds_up(found, score, rounding=3e-4):
    assert found.score == pytest.approx(score, abs=1e-6)
    for table in (found.reasons, found.sources, found.items, found.words):
        if table is not None:
            assert table["contribution"].sum() + found.baseline == pytest.approx(found.score, abs=1e-8)
            left = table[table.iloc[:, 0].isin(["(rounding)", "(approximation)"])]
            assert left["contribution"].abs().sum() < rounding


def test_suggestions_are_new_distinct_and_repeatable(model, world):
    found = model.suggest(30)
    assert list(found) == ["id", "reason"]
    assert found["id"].is_unique and len(found) == 30 and set(found["id"]) <= set(world[2][KNOWN:])
    assert found["id"][:5].tolist() == model.suggest(5)["id"].tolist()
    assert (
        model.predict_proba(found["id"]).max(1).mean() < model.predict_proba(world[2][KNOWN:]).max(1).mean()
    )
    assert sorted(model.suggest(5, among=["n1", "n400", "n401"])["id"]) == ["n400", "n401"]
    assert sorted(model.suggest(10**6)["id"]) == sorted(world[2][KNOWN:])


def test_the_first_pick_lowers_the_variance_most():
    points = np.random.default_rng(1).normal(size=(25, 2))
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=2))

    class Known(el.Prior):
        def block(self, rows, columns):
            return kernel[np.ix_(rows, columns)]

    def variance_after(rows):
        full = kernel + 1
        left = full - full[:, rows] @ np.linalg.solve(full[np.ix_(rows, rows)] + 0.2 * np.eye(4), full[rows])
        return left.diagonal()[3:].sum()

    best = min(range(3, 25), key=lambda row: variance_after([0, 1, 2, row]))
    assert Chooser(Known(range(25)), 0.2, np.ones(25)).choose(np.arange(3), 1).tolist() == [best]


def test_without_labels_each_cluster_of_copies_is_suggested_once():
    centres = np.random.default_rng(0).normal(size=(8, 5))
    cluster = np.repeat(np.arange(8), [60, 30, 10, 10, 10, 5, 5, 5])
    found = el.EmbeddingClassifierCV(el.Features(centres[cluster])).suggest(8)
    assert sorted(cluster[found["id"]]) == list(range(8))


@pytest.mark.parametrize(
    "cv", [None, [(np.arange(100, 300), np.arange(100))]], ids=["all", "a third held out"]
)
def test_the_audit_finds_flipped_labels(world, cv):
    graph, table, ids, group = world
    flipped = np.arange(300) % 10 == 0
    given = NAMES[(group[:300] + flipped) % 3]
    found = el.EmbeddingClassifierCV([graph, el.Features(table)], cv=cv).fit(ids[:300], given).audit()
    assert list(found) == ["id", "label", "suggested", "doubt"] and found["doubt"].is_monotonic_decreasing
    found = found.set_index("id").loc[ids[:300]]
    assert found["label"].tolist() == given.tolist()
    assert roc_auc_score(flipped[100:], found["doubt"][100:]) > 0.85
    assert np.mean(found["suggested"][flipped] == NAMES[group[:300]][flipped]) > 0.7


def test_an_explanation_adds_up_in_the_users_names(model, world):
    for item in ("n3", "n400"):
        found, scores = model.explain(item), model.decision_function([item])[0]
        assert found.label == model.predict([item])[0]
        assert_adds_up(found, scores.max())
        assert_adds_up(model.explain(item, "birch"), scores[1])
        assert set(model.shares_.index) <= set(found.sources["source"])
        assert found.items["label"][0] == NAMES[world[3][int(found.items["id"][0][1:])]]
    assert "By labelled item" in repr(found)


def test_under_a_sparse_loss_the_items_are_those_of_the_closed_form(world):
    graph, _, _, group = world
    ids, y = graph.ids[:60], np.array([group[int(item[1:])] for item in graph.ids[:60]], float)
    model = el.EmbeddingRegressorCV(el.LLE(graph)).fit(ids, y)
    found, kernel = model.explain(graph.ids[99]), np.linalg.inv(model.loss_.dense_precision())
    assert_adds_up(found, model.predict([graph.ids[99]])[0], 1e-3)
    system = np.block(
        [[kernel[:60, :60] + model.strength_ / 2 * np.eye(60), np.ones((60, 1))], [np.ones(60), 0]]
    )
    expected = (kernel[99, :60] - np.median(kernel[99, :60])) * np.linalg.solve(system, [*y, 0])[:60]
    np.testing.assert_allclose(found.items.set_index("id")["contribution"][ids], expected, atol=1e-3)


def test_a_head_has_a_row_of_its_own():
    table = np.random.default_rng(0).uniform(-1, 1, size=(700, 12))
    y = (table[:, 0] > 0.3) & (table[:, 1] > -0.5) | (table[:, 2] > 0.8)
    model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(600), y[:600])
    found = model.explain(650)
    assert "head" in model.additions_ and "(head)" in found.items["id"].tolist()
    assert_adds_up(found, model.decision_function([650])[0], 1e-3)
    assert_adds_up(model.explain(650, False), -found.score, 1e-3)


def test_sets_cover_and_are_nested(model, world):
    ids, truth = world[2][KNOWN:], NAMES[world[3][KNOWN:]]
    smaller = [[]] * len(ids)
    assert model.predict_set(ids, 0.3) == [[each] for each in model.predict(ids)]
    for coverage in (0.85, 0.9, 0.97):
        found = model.predict_set(ids, coverage)
        covered = np.mean([label in each for label, each in zip(truth, found, strict=True)])
        assert covered == pytest.approx(coverage, abs=2.5 * np.sqrt(coverage * (1 - coverage) / 110))
        assert all(each[: len(part)] == part for part, each in zip(smaller, found, strict=True))
        smaller = found
    assert [each[0] for each in found] == model.predict(ids).tolist()
    assert all(len(each) == 3 for each in model.predict_set(ids[:5], 0.999))


def test_values_get_intervals_and_an_outlier_is_doubted(world):
    _, table, ids, _ = world
    y = 100 * (table["x"] + 0.3 * np.random.default_rng(2).normal(size=SIZE)).to_numpy()
    given = y[:300] + 400 * (np.arange(300) == 7)
    model = el.EmbeddingRegressorCV(el.Features(table)).fit(ids[:300], given)
    low, high = model.predict_set(ids[300:], 0.8).T
    assert np.mean((low <= y[300:]) & (y[300:] <= high)) == pytest.approx(
        0.8, abs=2.5 * np.sqrt(0.16 / len(low) + 0.16 / 300)
    )
    assert np.mean(high - low) == pytest.approx(2 * 1.28 * 30, rel=0.25)
    assert model.audit()["id"][0] == "n7" and len(model.suggest(3)) == 3
    assert np.isinf(model.predict_set(ids[:1], 0.999)).all()


def test_several_outputs(world):
    graph, _, _, group = world
    ids = graph.ids[:200]
    y = np.eye(3)[[group[int(item[1:])] for item in ids]]
    labels, values = (kind(graph).fit(ids, y) for kind in (el.EmbeddingClassifierCV, el.EmbeddingRegressorCV))
    assert values.predict_set(ids[:4]).shape == (4, 3, 2)
    assert labels.audit().set_index("id")["label"][ids[0]] == [y[0].argmax()]
    assert labels.predict_set(ids[:1])[0][0] == y[0].argmax()
    assert_adds_up(values.explain(ids[0], 2), values.predict(ids[:1])[0, 2])
    assert_adds_up(labels.explain(ids[0], 2), labels.decision_function(ids[:1])[0, 2])
    assert labels.suggest(2)["reason"].str.startswith("least sure of").all()


@pytest.mark.parametrize("encoder", [None, Hashing()], ids=["words", "encoder"])
def test_a_text_model_advises_by_id_also_after_loading(reviews, encoder, tmp_path):
    texts, y = reviews
    vectors = {word: Hashing().encode([word])[0] for word in ["fine", "dull", "w1", "w2", "unused"]}
    fitted = el.TextEmbeddingClassifier(vectors, encoder=encoder).fit(
        texts[:40], y[:40], unlabelled=texts[40:]
    )
    el.save(fitted, tmp_path / "model.elk")
    model = el.load(tmp_path / "model.elk", encoder=encoder)
    found = model.suggest(5)
    pd.testing.assert_frame_equal(found, fitted.suggest(5))
    assert set(found["id"]) <= set(texts.index[40:]) and found["text"].tolist() == texts[found["id"]].tolist()
    assert sorted(model.audit()["id"]) == sorted(texts.index[:40])
    for asked, text in [("t51", texts["t51"]), (51, texts["t51"]), ("w1 great w2", "w1 great w2")]:
        why = model.explain(asked)
        assert_adds_up(why, model.decision_function([text])[0], 1e-3 if encoder else 1e-4)
        assert why.words["word"][0] in ("fine", "great", "moving")
        assert "(words that no fitted text has)" not in why.sources["source"].tolist()
    assert_adds_up(model.explain("greatest wxyz"), model.decision_function(["greatest wxyz"])[0])
    assert_adds_up(model.explain("? !"), model.decision_function(["? !"])[0])
    assert model.predict_set(["w1 great w2 moving"], 0.95) == [["good"]]
    with pytest.raises(ValueError, match="Unknown id 't999'"):
        model.explain("t999")


def test_a_word_that_only_the_encoder_knows_is_credited(reviews):
    class Synonyms(Hashing):
        def encode(self, texts):
            praise = [[9.0 * bool({"superb", "great", "fine", "moving"} & {*text.split()})] for text in texts]
            return np.hstack([super().encode(texts) / 9, np.subtract(praise, 4.5)])

    model = el.TextEmbeddingClassifier(encoder=Synonyms()).fit(reviews[0][:60], reviews[1][:60])
    words = model.explain("w1 superb w2").words.set_index("word")["contribution"]
    assert words["superb"] > 0.01


def test_a_loaded_model_gives_the_same_advice(model, tmp_path):
    el.save(model, tmp_path / "model.elk")
    loaded = el.load(tmp_path / "model.elk")
    pd.testing.assert_frame_equal(loaded.suggest(5), model.suggest(5))
    pd.testing.assert_frame_equal(loaded.audit(), model.audit())
    assert_adds_up(loaded.explain("n400"), model.explain("n400").score)
    assert loaded.predict_set(model.ids_) == model.predict_set(model.ids_)


@pytest.mark.parametrize("name", ["v1/tuned.elk", "v2/text.elk"])
def test_an_older_file_says_to_fit_again(name):
    old = el.load(Path(__file__).parents[1] / "formats" / name)
    on_items = lambda: old.explain(0), lambda: old.predict_set(old.ids_[:1])
    for call in (old.suggest, old.audit, old.importances, *on_items):
        with pytest.raises(ValueError, match="fit it again"):
            call()


def test_refusals(model, world):
    for call, message in [
        (lambda: model.suggest(0), "at least 1"),
        (lambda: model.predict_set(["n1"], 90), "between 0 and 1"),
        (lambda: model.explain("nobody"), "Unknown id"),
        (lambda: model.explain("n1", "oak"), "label must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        el.EmbeddingClassifierCV(world[0]).audit()


def test_an_item_that_no_label_reaches_has_only_the_baseline():
    graph = el.Graph.from_edges([(0, 1), (1, 2), (2, 3), (4, 5)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = el.EmbeddingClassifierCV(el.Laplacian(graph)).fit([0, 1, 3], list("aab"))
    found = model.explain(5)
    assert found.score == found.baseline and found.items.empty and "baseline" in repr(found)
    assert model.suggest(1)["id"][0] in (4, 5)
