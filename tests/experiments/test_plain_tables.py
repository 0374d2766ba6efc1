import numpy as np
import pandas as pd
import pytest
from el_keras_experiments.compare import plain_tables, study
from el_keras_experiments.compare.task import Request
from el_keras_experiments.datasets.plain_tables import load_plain, read_arff
from el_keras_experiments.datasets.single_tables import SingleTable
from el_keras_experiments.rivals.plain_tables import log_loss


def test_an_arff_file_keeps_its_names_and_gaps_and_loses_its_quotes(tmp_path):
    header = "% a, b\n@RELATION r\n@attribute 'on time' {'a, b', c}\n@ATTRIBUTE age real\n@DATA\n"
    (tmp_path / "r.arff").write_text(header + "'a, b',3\n% a remark\nc,?\n")
    expected = pd.DataFrame({"on time": ["a, b", "c"], "age": [3, np.nan]})
    pd.testing.assert_frame_equal(read_arff(tmp_path / "r.arff"), expected)


@pytest.mark.real_data("plain/Bikeshare.csv")
def test_the_bikes_lose_the_columns_that_add_up_to_their_label():
    bikes = load_plain("bikes")
    assert bikes.table.shape == (8645, 12) and bikes.labels[0] == 16
    assert not {"casual", "registered", "bikers"} & set(bikes.table)


def test_the_log_loss_is_cut_also_for_a_class_that_no_label_had():
    found = log_loss(np.array([[0.5, 0.5], [1.0, 0.0], [0.5, 0.5]]), np.array([*"ab"]), np.array([*"abc"]))
    assert found == pytest.approx(np.log(2 * 1000 * 1000) / 3)


def test_the_overall_figure_is_the_geometric_mean_of_the_ratios():
    losses = {("car", "linear"): 1.0, ("car", "catboost-300"): 2.0, ("jobs", "linear"): 8.0}
    records = pd.DataFrame(
        {"task": task, "method": method, "labels": 50, "split": 0, "loss": loss, "seconds": 1.0}
        for (task, method), loss in (losses | {("jobs", "catboost-300"): 1.0}).items()
    )
    (table,) = plain_tables.loss_tables(records)
    assert [row[1] for row in table.rows] == ["0.50", "8.00", "2.000", "1.00"]


def test_a_draw_with_a_single_class_is_left_out():
    labels = np.full(500, "well")
    labels[np.random.default_rng(0).permutation(500)[60::9]] = "sick"
    comparison = plain_tables.PlainComparison("", SingleTable("", pd.DataFrame({"a": range(500)}), labels))
    assert [record["labels"] for record in comparison.run(0, ["extra-trees"])] == [300]


@pytest.mark.parametrize("classes", [False, True])
def test_every_method_learns_a_table_with_categories_and_gaps(tmp_path, monkeypatch, classes):
    pytest.importorskip("catboost")
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.normal(size=260), "kind": random.choice(["a", "b", None], 260)})
    values = (table["size"] + 2 * (table["kind"] == "a")).to_numpy()
    table.loc[::40, "size"] = np.nan
    labels = np.where(values > 0.7, "high", "low") if classes else values
    monkeypatch.setattr(plain_tables, "load_plain", lambda name: SingleTable("", table, labels))
    assert study.folders_for(["car"], ["linear"]) == {"compare-plain": ["car"]}
    study.compare(tmp_path / "compare-plain", Request(tmp_path, jobs=1), 1, ["car"])
    records = pd.read_csv(tmp_path / "compare-plain" / "records.csv")
    assert records["method"].tolist() == list(plain_tables.METHODS) and set(records["labels"]) == {50}
    assert records["loss"].max() < 0.55  # a constant has 0.69 or 1
