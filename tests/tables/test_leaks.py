"""The one check for a column that gives the label away, which `Features` and `Tables` share."""

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.data.leaks import gives_away, holds_labels

RANDOM = np.random.default_rng(0)
LEFT, COIN = RANDOM.random((2, 300)) < 0.4
SAMPLES = class_samples(np.arange(300), LEFT)
REASONS = pd.Series(RANDOM.choice(["price", "moved"], 300))


@pytest.mark.parametrize(
    "column, expected",
    [
        (REASONS.where(LEFT), True),
        (REASONS.where(LEFT & ~COIN), True),
        (pd.Series(LEFT + RANDOM.random(300), dtype=object), True),
        (REASONS.where(COIN), False),
        (REASONS.where(LEFT & (np.arange(300) < 10)), False),
        (pd.Series(LEFT + RANDOM.normal(size=300)), False),
    ],
)
def test_values_or_gaps_give_the_label_away(column, expected):
    assert gives_away(column, SAMPLES) == expected


def test_the_labels_column_is_known_after_a_few_corrections():
    assert holds_labels(pd.Series((LEFT ^ (np.arange(300) < 3)) * 1.0), SAMPLES)
    assert not holds_labels(pd.Series(LEFT ^ (np.arange(300) < 30)), SAMPLES)


def test_features_warn_of_a_column_of_one_class_and_take_an_open_end():
    ends = np.where(COIN, "9999-12-31", pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d"))
    table = el.Features(pd.DataFrame({"reason": REASONS.where(LEFT), "valid_to": ends}))
    with pytest.warns(UserWarning, match="'reason' alone gives the label away"):
        el.EmbeddingClassifierCV(table).fit(range(300), LEFT)
