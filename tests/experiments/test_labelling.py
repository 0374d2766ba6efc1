"""The measurement of the labelling loop."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from el_keras_experiments.labelling.report import document_of
from el_keras_experiments.labelling.rival import Rival


def test_the_rival_reaches_the_best_accuracy_and_its_coverage():
    random = np.random.default_rng(0)
    y = random.integers(3, size=4000)
    features = np.eye(3)[y] + random.normal(size=(4000, 3))
    sets, top = Rival(features, 3).conformal_sets(np.arange(2000), y[:2000], np.arange(2000, 4000), 0.9)
    assert sets[np.arange(2000), y[2000:]].mean() == pytest.approx(0.9, abs=0.03)
    assert np.mean(top == y[2000:]) == pytest.approx(np.mean(features.argmax(axis=1) == y), abs=0.025)


def test_the_published_table_is_that_of_its_records():
    folder = Path(__file__).parents[2] / "docs/results/labelling"
    computed = document_of(pd.read_csv(folder / "records.csv")).markdown()
    assert computed == (folder / "table.md").read_text(encoding="utf-8")
