"""With few labels, knowing more does no harm, and what a fit says of itself stays true."""

import numpy as np
import pytest
from scipy.special import softmax

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.model.calibration import error_floor

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better", "ignore:The column")


def clusters(random, classes, size, columns, apart):
    y = np.arange(size) % classes
    return random.normal(size=(size, columns)) + apart * np.eye(classes, columns)[y], y


def accuracy(sources, y, count):
    return (
        el.EmbeddingClassifierCV(sources).fit(range(count), y[:count]).score(range(count, len(y)), y[count:])
    )


def test_random_links_cost_little_beside_telling_columns():
    costs = []
    for seed in range(100, 106):
        columns, y = clusters(random := np.random.default_rng(seed), 5, 500, 20, 2.0)
        links = el.Graph.from_edges(random.integers(500, size=(1250, 2)).tolist(), ids=range(500))
        costs.append(accuracy(el.Features(columns), y, 30) - accuracy([el.Features(columns), links], y, 30))
    assert np.mean(costs) < 0.04


def test_self_training_stays_where_every_held_out_label_is_right():
    for seed in range(6):
        columns, y = clusters(np.random.default_rng(seed), 2, 300, 40, 3.0)
        model = el.EmbeddingClassifierCV(el.Features(columns)).fit(range(16), y[:16])
        assert model.additions_["self-training"] > 0.9


def test_the_constant_scores_the_commonest_class_of_a_random_sample():
    for seed in range(4):
        random = np.random.default_rng(seed)
        columns = random.normal(size=(600, 5))
        y = np.digitize(columns[:, 0] + random.normal(size=600), [0.8, 1.8, 2.4])
        model = el.EmbeddingClassifierCV(el.Features(columns)).fit(range(50), y[:50])
        assert model.constant_score_ == pytest.approx(np.mean(y[:50] == 0))


@pytest.mark.parametrize("floor", [0.0, 0.2])
def test_the_floor_is_the_share_of_labels_drawn_at_random(floor):
    random = np.random.default_rng(0)
    logits = 4 * random.normal(size=(4000, 4))
    y = (softmax(logits, axis=1).cumsum(axis=1) < random.random((4000, 1))).sum(axis=1)
    y = np.where(random.random(4000) < floor, random.integers(4, size=4000), y)
    assert error_floor(class_samples(np.arange(4000), y), logits) == pytest.approx(floor, abs=0.02)


def test_noisy_labels_keep_the_score_after_suggest_true(tmp_path):
    gaps = []
    for seed in range(6):
        columns, y = clusters(random := np.random.default_rng(seed), 3, 900, 4, 3.0)
        y = np.where(random.random(900) < 0.2, random.integers(3, size=900), y)
        model, rows = el.EmbeddingClassifierCV(el.Features(columns)), np.arange(40)
        for _ in range(2):
            rows = np.r_[rows, model.fit(rows, y[rows]).suggest(40)["id"]]
        others = np.setdiff1d(np.arange(900), rows)
        gaps.append(model.fit(rows, y[rows]).best_score_ - model.score(others, y[others]))
    assert abs(np.mean(gaps)) < 0.03
    el.save(model, tmp_path / "model.elk")
    chances = el.load(tmp_path / "model.elk").predict_proba(others)
    assert np.array_equal(chances, model.predict_proba(others)) and chances.min() > 0.005


def test_sets_among_many_classes_are_no_larger_than_they_need_be():
    found = []
    for seed in range(3):
        random, y = np.random.default_rng(seed), np.arange(1200) % 40
        columns = 0.6 * random.normal(size=(40, 48))[y] + random.normal(size=(1200, 48))
        model = el.EmbeddingClassifierCV(el.Features(columns)).fit(range(320), y[:320])
        sets, chances = model.predict_set(range(320, 1200), 0.95), model.predict_proba(range(320, 1200))
        # The best limit on these probabilities, which only the true labels can show.
        needed = chances >= np.quantile(chances[np.arange(880), y[320:]], 0.05)
        covered = [label in each for label, each in zip(y[320:], sets, strict=True)]
        found.append([np.mean(covered), sum(map(len, sets)) / needed.sum()])
    coverage, size = np.mean(found, axis=0)
    assert coverage > 0.935 and size < 1.4
