import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from el_keras_experiments.compare import study, table_tasks
from el_keras_experiments.compare.task import Request
from el_keras_experiments.datasets import databases
from el_keras_experiments.rivals import aggregates
from el_keras_experiments.speed.tables import invented_shop

from el_keras.evaluation.protocol import ABSOLUTE_ERROR


@pytest.mark.real_data("f1/results.csv")
@pytest.mark.parametrize(
    "task, sizes", [("dnf", [11411, 566, 702]), ("top3", [1353, 588, 726]), ("position", [7453, 499, 760])]
)
def test_formula_1_has_the_published_numbers_of_items_and_its_test_sees_nothing_from_2010(task, sizes):
    question = databases.load_f1(task)
    assert np.bincount(question.parts).tolist() == sizes
    assert set(question.tables["questions"]["date"][question.parts == 2]) == {databases.F1_TEST}


def test_a_development_split_keeps_off_the_test_period():
    splitter = table_tasks.InTime(np.repeat([0, 1, 2], [7, 2, 3]), "")
    assert [each.tolist() for each in splitter(None, 100)] == [[0, 1, 2, 3, 4], [5, 6], [7, 8]]
    assert splitter(None, 0).test.tolist() == [9, 10, 11]


def test_the_tasks_go_to_their_own_folder_and_an_error_is_shown_as_it_is(tmp_path, monkeypatch):
    shop = invented_shop(3000, 400)
    orders, asked = shop.tables["orders"], shop.tables["questions"]
    counts = [
        np.sum((orders["customer_id"] == who) & (orders["date"] < when)) for who, when in asked.to_numpy()
    ]
    question = databases.Question(
        "Counts", shop.tables, shop.arguments, np.array(counts), np.repeat([0, 0, 1, 2], 100)
    )
    monkeypatch.setattr(
        table_tasks, "TASKS", {"counts": table_tasks._task(lambda: question, "early", ABSOLUTE_ERROR, False)}
    )
    assert study.folders_for(["tables", "cora"], None) == {"compare": ["cora"], "compare-tables": ["counts"]}
    document = study.compare(tmp_path / "compare-tables", Request(tmp_path, jobs=1), 1)
    (table,) = (part for part in document.parts if not isinstance(part, str))
    errors = {row[0]: float(row[2]) for row in table.rows}
    assert table.header[2] == "Mean absolute error (SE)"
    assert errors["constant"] == pytest.approx(np.abs(counts[300:] - np.mean(counts[:300])).mean(), abs=0.01)
    assert max(errors["el-auto"], errors["forest-on-our-numbers"]) < errors["constant"] / 2


@pytest.mark.skipif(not os.path.exists(os.environ.get(aggregates.PYTHON, "")), reason="needs Featuretools")
def test_featuretools_sees_the_rows_before_each_item(tmp_path):
    shop = invented_shop(300, 40)
    orders, asked = shop.tables["orders"], shop.tables["questions"]
    counts = [
        np.sum((orders["customer_id"] == who) & (orders["date"] < when)) for who, when in asked.to_numpy()
    ]
    assert counts in aggregates.featuretools_matrix(shop, tmp_path / "kept.npz")[0].T.tolist()


@pytest.mark.real_data("imdb/movie_metadata.csv")
@pytest.mark.parametrize("task", ["imdb", "mutagenesis", "f1-top3"])
def test_a_published_record_can_be_computed_again(task, tmp_path):
    data = table_tasks.TASKS[task].load(Request(tmp_path, methods=["el-auto"]))
    record = next(study.make_study(task, data).run(0, ["el-auto"]))
    kept = pd.read_csv(Path(__file__).parents[2] / "docs/results/compare-tables/records.csv")
    kept = kept.query("task == @task and method == 'el-auto' and split == 0").iloc[0]
    assert record["error"] == pytest.approx(kept["error"], abs=5e-3)


def test_the_manual_names_exactly_the_tasks_on_which_a_rival_is_ahead():
    docs = Path(__file__).parents[2] / "docs"
    records = pd.read_csv(docs / "results/compare-tables/records.csv")
    errors = records.groupby(["task", "method"])["error"].mean().unstack()
    behind = errors.pop("el-auto").round(3) > errors.min(axis=1).round(3)
    page = (docs / "tables.md").read_text(encoding="utf-8")
    assert [task for task in errors.index if f"`{task}`" in page] == list(errors.index[behind])
