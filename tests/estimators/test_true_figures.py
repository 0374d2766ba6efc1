"""What a fit says of itself, beside what is true of the unlabelled items."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.metrics import balanced_accuracy_score, make_scorer, roc_auc_score

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.learn.class_balance import stratified
from el_keras.learn.metric import Metric

quiet = pytest.mark.filterwarnings("ignore:The model does no better")


def blobs(seed, size, share=0.5, apart=1.0, columns=6):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(size) < share)
    return random.normal(size=(size, columns)) + apart * np.outer(y, np.arange(columns) < 2), y


def covered(model, rows, y):
    return np.array([label in each for label, each in zip(y[rows], model.predict_set(rows), strict=True)])


def test_coin_flips_score_a_half_and_bring_the_warning():
    scores, warned = [], 0
    for seed in range(20):
        table, y = blobs(seed, 120, apart=0, columns=12)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            scores.append(el.EmbeddingClassifierCV(el.Features(table)).fit(range(50), y[:50]).best_score_)
        warned += any("no better" in str(each.message) for each in caught)
    assert warned >= 18 and np.mean(scores) == pytest.approx(0.5, abs=0.05)


@quiet
def test_with_few_labels_the_score_its_range_the_sets_and_the_probabilities_hold():
    found, others = [], np.arange(40, 300)
    for seed in range(24):
        table, y = blobs(seed, 300, apart=0.8)
        model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(40), y[:40])
        true, (low, high) = model.score(others, y[others]), model.score_interval_
        confidence = model.predict_proba(others).max(axis=1).mean()
        found.append(
            [
                model.best_score_ - true,
                low <= true <= high,
                covered(model, others, y).mean(),
                confidence - true,
            ]
        )
    gap, in_range, coverage, overconfidence = np.mean(found, axis=0)
    assert -0.05 < gap < 0.03 and in_range > 0.8 and 0.88 < coverage < 0.95 and abs(overconfidence) < 0.04


@quiet
def test_twenty_values_are_not_overfitted():
    table, y = load_diabetes(return_X_y=True)
    found = []
    for seed in range(12):
        rows, others = np.split(np.random.default_rng(seed).permutation(len(y)), [20])
        model = el.EmbeddingRegressorCV(el.Features(table)).fit(rows, y[rows])
        found.append([model.score(others, y[others]), model.best_score_])
    true, reported = np.mean(found, axis=0)
    assert true > 0.2 and reported < true + 0.02


@quiet
def test_suggested_labels_do_not_lower_the_score():
    found = []
    for seed in range(6):
        table, y = blobs(seed, 400, apart=2)
        model, rows = el.EmbeddingClassifierCV(el.Features(table)), np.arange(20)
        for _ in range(2):
            rows = np.r_[rows, model.fit(rows, y[rows]).suggest(25)["id"]]
        others, doubts = np.setdiff1d(np.arange(400), rows), model.fit(rows, y[rows]).audit()
        found.append(
            [
                model.score(others, y[others]),
                model.best_score_,
                np.mean(doubts["label"] == doubts["suggested"]),
            ]
        )
    true, reported, among_labels = np.mean(found, axis=0)
    assert among_labels < true - 0.08 and reported == pytest.approx(true, abs=0.04)


def test_so_many_a_class_still_describes_the_unlabelled_items():
    found = []
    for seed in range(16):  # one draw's gap has a standard deviation of 0.05
        table, y = blobs(seed, 900, share=0.12, apart=1.7)
        rows = np.r_[np.flatnonzero(y == 0)[:30], np.flatnonzero(y == 1)[:30]]
        model, others = (
            el.EmbeddingClassifierCV(el.Features(table)).fit(rows, y[rows]),
            np.setdiff1d(np.arange(900), rows),
        )
        gap = model.best_score_ - model.score(others, y[others])
        found.append(
            [gap, model.predict_proba(others)[:, 1].mean() - y[others].mean(), model.constant_score_]
        )
    gap, too_common, constant = np.mean(found, axis=0)
    assert abs(gap) < 0.04 and abs(too_common) < 0.1 and constant > 0.8


@pytest.mark.parametrize(
    ("counts", "designed"),
    [
        ([20, 20], True),
        ([21, 20], True),
        ([10] * 6 + [4], True),
        ([11, 9], False),
        ([60, 40], False),
        ([9, 14, 7, 12], False),
    ],
)
def test_even_counts_are_told_from_a_random_sample(counts, designed):
    y = np.repeat(np.arange(len(counts)), counts)
    assert (stratified(class_samples(np.arange(len(y)), y)) > 0.5) == designed


@pytest.mark.parametrize("classes", [2, 3, 30])
def test_which_metrics_weigh_the_classes_alike(classes):
    samples = class_samples(np.arange(60), np.arange(60) % classes)
    alike = ["balanced_accuracy", "f1_macro", "recall_macro", make_scorer(balanced_accuracy_score)]
    assert all(Metric(each, samples).weighs_classes_alike for each in alike)
    assert not any(
        Metric(each, samples).weighs_classes_alike for each in ("accuracy", "f1_micro", "neg_log_loss")
    )


@pytest.mark.parametrize(
    "options", [{"scoring": "balanced_accuracy"}, {"scoring": "f1_macro"}, {"class_weight": "balanced"}]
)
def test_a_rare_class_is_covered_and_every_set_holds_its_prediction(options):
    table, y = blobs(2, 2000, share=0.08, apart=1.3)
    model, others = (
        el.EmbeddingClassifierCV(el.Features(table), **options).fit(range(700), y[:700]),
        np.arange(700, 2000),
    )
    assert all(covered(model, others, y)[y[others] == each].mean() > 0.8 for each in (0, 1))
    for coverage in (0.2, 0.9):
        sets = model.predict_set(others, coverage)
        assert all(label in each for label, each in zip(model.predict(others), sets, strict=True))


def test_ranking_a_rare_class_well_is_better_than_a_constant():
    random = np.random.default_rng(3)
    table = random.uniform(size=(1400, 2))
    y = 1 * (random.random(1400) < 0.3 * table[:, 0] ** 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(700), y[:700])
    assert model.predict(range(700, 1400)).mean() < 0.01
    assert roc_auc_score(y[700:], model.decision_function(range(700, 1400))) > 0.75


@pytest.mark.parametrize("value", [0.0, 0.1, -7e11])
@pytest.mark.parametrize("source", ["table", "links", "loss"])
def test_equal_targets_give_that_constant(value, source, communities):
    graph = communities(40)[0]
    sources = {"table": el.Features(blobs(0, 40)[0]), "links": graph, "loss": el.LLE(graph)}[source]
    with pytest.warns(UserWarning, match="no better than the constant"):
        model = el.EmbeddingRegressorCV(sources).fit(range(30), np.full(30, value))
    np.testing.assert_allclose(model.predict(range(40)), value, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(model.predict_set([35])[0], value, rtol=1e-12, atol=1e-12)


def test_an_interval_is_wide_where_like_items_are_noisy_also_for_new_ones_and_after_loading(tmp_path):
    random = np.random.default_rng(0)
    table = random.uniform(size=(1200, 3))
    noisy = table[:, 2] > 0.5  # this column says nothing of the mean
    y = 3 * table[:, 0] + np.where(noisy, 1, 0.15) * random.normal(size=1200)
    model = el.EmbeddingRegressorCV(el.Features(table[:800])).fit(range(300), y[:300])
    el.save(model.extend(features=el.Features(table[800:], range(800, 1200))), tmp_path / "model.elk")
    for rows in (np.arange(300, 800), np.arange(800, 1200)):
        low, high = el.load(tmp_path / "model.elk").predict_set(rows).T
        assert np.mean((high - low)[noisy[rows]]) > 2.5 * np.mean((high - low)[~noisy[rows]])
        for side in (noisy[rows], ~noisy[rows]):
            assert 0.8 < np.mean(((low <= y[rows]) & (y[rows] <= high))[side]) < 0.99


def test_an_interval_is_wide_far_from_the_labels():
    random = np.random.default_rng(0)
    table = np.r_[random.uniform(size=300), random.uniform(1.5, 2, 100)][:, None]
    y = np.sin(9 * table[:, 0]) + random.normal(size=400) / 10
    widths = np.ptp(
        el.EmbeddingRegressorCV(el.Features(table)).fit(range(80), y[:80]).predict_set(range(400)), axis=1
    )
    assert widths[300:].mean() > 1.5 * widths[80:300].mean()
