"""A model file of version 4 with two encoders, a prior mean and no labels. Never regenerate it."""

import json
from pathlib import Path

import numpy as np

import el_keras as el

STORED = Path(__file__).parent / "v4" / "described"


class Counts:
    def __init__(self, letters):
        self.letters = letters

    def encode(self, texts):
        return np.array([[text.count(letter) + 0.1 for letter in self.letters] for text in texts])


def test_it_predicts_and_suggests_as_it_did():
    model = el.load(STORED.with_suffix(".elk"), encoder=[Counts("abc"), Counts("abde")])
    expected = json.loads(STORED.with_suffix(".json").read_text())
    np.testing.assert_allclose(model.predict_proba(expected["texts"]), expected["probabilities"], atol=1e-4)
    assert model.suggest(3)["id"].tolist() == expected["suggest"]
