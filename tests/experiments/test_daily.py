"""The benchmark of a model in daily use, at a small size, and its published table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from el_keras_experiments.datasets.databases import Question
from el_keras_experiments.speed import daily
from el_keras_experiments.speed.daily_report import document_of
from el_keras_experiments.speed.synthetic import Problem

PUBLISHED = Path(__file__).parents[2] / "docs/results/daily"


def test_every_figure_is_measured():
    random = np.random.default_rng(0)
    rated = random.integers(20, size=600)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(600) / 4, "D")
    ratings = pd.DataFrame({"rated": rated, "stars": random.normal(size=600) + rated % 3 - 1, "time": days})
    arguments = {"items": "ratings", "links": {"ratings.rated": "users"}, "outcomes": ["stars"], "horizon": 0}
    question = Question("", {"ratings": ratings}, arguments, (ratings["stars"] < 0).to_numpy())
    found = {
        "Planted": daily.a_day(daily.planted(Problem(500, 0, columns=3)), 0),
        "Large": daily.at_size(Problem(400, 40, columns=3)),
        "Bitcoin": daily.replay(question, pd.period_range("2020-04", "2020-05", freq="M")),
    }
    records = pd.DataFrame({"task": task, **each} for task, listed in found.items() for each in listed)
    text = document_of(records, {"nodes": 400, "splits": 1, "machine": {"processor": "any"}}).markdown()
    assert text.count("| Planted ") == 5 and "nan" not in text
    assert records["score"].min() > 0.6 and records["kept_u"].iloc[-1]


def test_the_published_table_is_that_of_its_records():
    details = json.loads((PUBLISHED / "run.json").read_text())
    document = document_of(pd.read_csv(PUBLISHED / "records.csv"), details)
    assert document.markdown() == (PUBLISHED / "table.md").read_text(encoding="utf-8")
