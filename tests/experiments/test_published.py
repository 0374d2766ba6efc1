"""The published results belong to their records, and to this code."""

import json
from pathlib import Path

import pandas as pd
import pytest
from el_keras_experiments.compare.study import TASKS, make_study
from el_keras_experiments.compare.task import Request
from el_keras_experiments.datasets.graphs import load_network
from el_keras_experiments.table2.study import Table2

from el_keras.evaluation.report import summarize

PUBLISHED = Path(__file__).parents[2] / "docs" / "results"


def published(name):
    return pd.read_csv(PUBLISHED / name / "records.csv")


@pytest.mark.parametrize("name", ["table2", "table2-label0", "table3", "compare"])
def test_a_summary_is_that_of_its_records(name):
    computed = summarize(published(name)).drop(columns=["paper_error", "paper_se"])
    summary = pd.read_csv(PUBLISHED / name / "summary.csv")
    pd.testing.assert_frame_equal(computed, summary[computed.columns], check_dtype=False)
    assert summary["splits"].max() == json.loads((PUBLISHED / name / "run.json").read_text())["splits"]


def readme_cells(task):
    """Our score and the best rival's, each over all its splits."""
    summaries = (pd.read_csv(PUBLISHED / name / "summary.csv") for name in ("compare", "compare-tables"))
    rows = pd.concat(summaries).query("task == @task").set_index("method")
    ours, rival = rows.loc["el-auto"], rows.loc[rows["best_rival"].iloc[0]]
    cells = [f"{100 - 100 * each.error:.1f} ({each.splits})" for each in (ours, rival)]
    return f"| {cells[0]} | {cells[1]} {rival.name} |"


def test_the_readme_has_the_published_figures():
    lines = (PUBLISHED.parents[1] / "README.md").read_text(encoding="utf-8").splitlines()
    rows = {line.split("`")[1]: line for line in lines if line.startswith("| `")}
    stale = [f"{task} {readme_cells(task)}" for task in rows if not rows[task].endswith(readme_cells(task))]
    assert len(rows) >= 6 and not stale, "\n".join(["The README's rows should end in:", *stale])


@pytest.mark.real_data("POS.mat")
def test_a_record_of_table_2_can_be_computed_again():
    record = next(Table2("table2-label0", load_network("wikipedia"), 0).run(7, ["el-bcd-lle"]))
    kept = published("table2-label0").query("method == 'el-bcd-lle' and split == 7").iloc[0]
    assert (record["error"], record["objective"]) == pytest.approx(
        (kept["error"], kept["objective"]), abs=2e-3
    )


@pytest.mark.real_data("POS.mat")
def test_a_record_of_the_comparison_can_be_computed_again(tmp_path):
    data = TASKS["wikipedia-0"].load(Request(tmp_path, methods=["el-auto"]))
    record = next(make_study("wikipedia-0", data).run(7, ["el-auto"]))
    kept = published("compare").query("task == 'wikipedia-0' and method == 'el-auto' and split == 7").iloc[0]
    assert (record["error"], record["auc"]) == pytest.approx((kept["error"], kept["auc"]), abs=3e-3)
