"""The measurement of the labelling loop."""

from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
from el_keras_experiments.compare.task import Data
from el_keras_experiments.labelling import study
from el_keras_experiments.labelling.report import document_of
from el_keras_experiments.labelling.rival import Rival

import el_keras as el
from el_keras.data.labels import class_samples
from el_keras.evaluation.comparison import Resources


def test_the_rival_reaches_the_best_accuracy_and_its_coverage():
    random = np.random.default_rng(0)
    y = random.integers(3, size=4000)
    features = np.eye(3)[y] + random.normal(size=(4000, 3))
    sets, top = Rival(features, 3).conformal_sets(np.arange(2000), y[:2000], np.arange(2000, 4000), 0.9)
    assert sets[np.arange(2000), y[2000:]].mean() == pytest.approx(0.9, abs=0.03)
    assert np.mean(top == y[2000:]) == pytest.approx(np.mean(features.argmax(axis=1) == y), abs=0.025)


def test_a_split_of_the_loop_runs_on_a_small_graph(monkeypatch):
    monkeypatch.setattr(study, "_audits", lambda *_: ())  # the rival's audit needs cleanlab
    links = networkx.planted_partition_graph(3, 100, 0.12, 0.01, seed=0)
    resources = Resources(el.Graph.from_networkx(links), attributes=np.eye(300))
    data = Data("", resources, class_samples(np.arange(300), np.arange(300) // 100), {})
    found = {each["measure"]: each["value"] for each in study.Loop("planted", data, 60).run(0, ["loop"])}
    assert min(found[f"accuracy, {way}"] for way in ("random", "suggest", "margin")) > 0.9
    assert found["gap"] < 1e-5 and found["move, top"] > found["move, random"]
    assert found["coverage, sets"] > 0.85


def test_the_published_table_is_that_of_its_records():
    folder = Path(__file__).parents[2] / "docs/results/labelling"
    computed = document_of(pd.read_csv(folder / "records.csv")).markdown()
    assert computed == (folder / "table.md").read_text(encoding="utf-8")
