import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from el_keras.data.labels import class_samples, value_samples
from el_keras.evaluation.comparison import tune
from el_keras.evaluation.protocol import Known, Share, make_split, score
from el_keras.evaluation.standings import standings, standings_table

CLASSES = np.random.default_rng(0).integers(3, size=200)
SAMPLES = class_samples(np.arange(200), CLASSES)


def known_of(split):
    return sorted([*split.train, *split.validation])


@given(st.integers(1, 30_000), st.integers(0, 200))
def test_the_default_split_is_the_papers(size, number):
    split = make_split(size, number)
    assert (len(split.train), len(split.test)) == (size // 2, size - 7 * size // 10)
    np.testing.assert_array_equal(np.concatenate(split), np.random.default_rng(number).permutation(size))


def test_a_share_takes_the_first_of_the_shuffled_items():
    assert known_of(Share(0.1)(SAMPLES, 3)) == sorted(np.random.default_rng(3).permutation(200)[:20])


def test_the_error_is_one_minus_the_tasks_metric():
    classes, scores = class_samples(np.arange(4), [0, 0, 1, 1]), np.array([1.0, 3, 2, 4])
    assert score(classes, scores) == {"error": 0.5, "auc": 0.75, "positive_rate": 1}
    assert score(classes, scores, "roc_auc")["error"] == 0.25
    assert score(value_samples(np.arange(4), [1, 2, 3, 4]), scores, "r2")["error"] == pytest.approx(2 / 5)


@pytest.mark.parametrize("folds", [1, 4])
def test_tuning_holds_labels_out_and_keeps_a_regressions_units(folds):
    values = 100 + 10 * np.random.default_rng(0).normal(size=200)
    samples = value_samples(np.arange(200), values)
    known = Known.of(samples, Share()(samples, 0), "r2")

    def fit(samples, kind):
        remembered = np.where(np.isin(np.arange(200), samples.rows), values, 100)
        return remembered if kind == "remembers" else values + 1

    scores, chosen = tune(known, [{"kind": "remembers"}, {"kind": "learns"}], fit, folds)
    assert chosen["setting"] == "kind=learns"
    np.testing.assert_allclose(scores[:, 0], values + 1)


def test_a_rival_with_fewer_splits_is_compared_on_those():
    """The slow rival has the better mean only because it ran on the easy split."""
    errors = {"el-auto": [0.1, 0.3], "quick": [0.12, 0.34], "slow": [0.2]}
    same = {"task": "t", "p": 0, "depth": 0, "auc": 0.5, "positive_rate": 0.5, "seconds": 1.0}
    records = [
        {**same, "method": method, "split": split, "error": error}
        for method in errors
        for split, error in enumerate(errors[method])
    ]
    assert standings_table(standings(pd.DataFrame(records)), "").rows == [
        ["el-auto", "2", "80.0 (10.0)", "1.0", "+3.0 (1.0)"],
        ["quick", "2", "77.0 (11.0)", "1.0", "best rival"],
        ["slow", "1", "80.0", "1.0", "-8.0"],
    ]
