import numpy as np
import pytest
from el_keras_experiments.rivals import paper as rivals

from el_keras.data.labels import class_samples
from el_keras.evaluation.protocol import Known, score


def test_a_score_of_zero_predicts_the_training_majority():
    train, test = class_samples(np.arange(3), [1, 1, -1]), class_samples(np.arange(4), [1, -1, -1, 1])
    figures = score(test, rivals.untied(Known(train, train, train), np.array([0, 0, -1, 2])))
    assert figures == {"error": 0.25, "auc": 0.875, "positive_rate": 0.75}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("balanced", [False, True])
def test_leaving_the_grid_early_changes_no_choice(intercept, balanced):
    for seed in range(3):
        random = np.random.default_rng(seed)
        features = random.normal(size=(150, 5)) * 10.0 ** (-seed)
        known, _ = rivals.paper_split(
            np.sign(features[:, 0] / features.std() + random.normal(size=150) - 0.5), seed
        )
        whole = [
            (rivals.linear_svm(features, known, each, intercept, balanced), {"lambda1": each})
            for each in rivals.PAPER_GRID
        ]
        assert rivals.two_stage(features, known, intercept, balanced)[1] == rivals.choose(known, whole)[1]


def test_one_hot_and_the_unconstrained_learner_only_remember():
    targets = np.tile([1.0, -1.0], 10)
    known, _ = rivals.paper_split(targets, 0)
    for scores in (
        rivals.one_hot(20, known)[0],
        rivals.unconstrained_scores(20, known.train.rows, known.train.targets[:, 0], 1e-3),
    ):
        np.testing.assert_array_equal(np.sign(scores), targets * np.isin(np.arange(20), known.train.rows))
