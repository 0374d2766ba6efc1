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


def readme_rows(header):
    """The rows of the README's table that begins so, by the name that each has in backticks."""
    text = (PUBLISHED.parents[1] / "README.md").read_text(encoding="utf-8")
    (table,) = [block for block in text.split("\n\n") if block.startswith(header)]
    return {line.split("`")[1]: line for line in table.splitlines()[2:]}


def assert_rows_end_in(rows, cells):
    stale = [f"{name} {cells[name]}" for name in rows if not rows[name].endswith(cells[name])]
    assert not stale, "\n".join(["The README's rows should end in:", *stale])


def comparison_cells(task):
    """Our score and the best rival's, both over the splits that both ran."""
    records = pd.concat(map(published, ("compare", "compare-tables"))).query("task == @task")
    errors = records.pivot(index="split", columns="method", values="error")
    rival = errors.filter(regex="^(?!el-)").sub(errors["el-auto"], axis=0).mean().idxmin()
    scores = 100 - 100 * errors[["el-auto", rival]].dropna()
    return f"| {len(scores)} | {scores['el-auto'].mean():.1f} | {scores[rival].mean():.1f} {rival} |"


def test_the_readme_compares_with_the_best_rival_on_the_same_splits():
    rows = readme_rows("| Task |")
    assert len(rows) >= 6
    assert_rows_end_in(rows, {task: comparison_cells(task) for task in rows})


@pytest.mark.parametrize(("number", "cell"), [(2, "p == 50"), (3, "p == 300 and depth == 1")])
def test_the_readme_has_the_published_cells_of_the_papers_tables(number, cell):
    summary = pd.read_csv(PUBLISHED / f"table{number}" / "summary.csv").query(cell)
    cells = {
        row.method: f"| {row.error:.3f} | "
        + ("|" if pd.isna(row.paper_error) else f"{row.paper_error:.3f} |")
        for row in summary.itertuples()
    }
    rows = readme_rows(f"| [Table {number}]")
    assert len(rows) >= 3 and set(summary["splits"]) == {50}
    assert_rows_end_in(rows, cells)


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
