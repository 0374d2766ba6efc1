"""What a new user meets with a spreadsheet's table, and what the messages then say."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main
from el_keras.io.labels import read_labels


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def jobs(count=40):
    area = np.random.default_rng(0).uniform(20, 200, count).round(1)
    return pd.DataFrame({"id": range(count), "area": area, "cost": [f"£{12 * each:,.2f}" for each in area]})


def amounts(cells):
    pd.DataFrame({"id": list("abc"), "label": cells}).to_csv("labels.csv", index=False)
    return read_labels("labels.csv", list("abc"), numeric=True)


@pytest.mark.parametrize(
    "cells",
    [
        ["", "£1,240.50", "-£3.00"],
        ["", "1.240,50 €", "-3,00 €"],
        ["", "1240.5%", "-3%"],
        ["", "1240.5", "-3"],
    ],
)
def test_amounts_to_predict_may_share_a_unit(cells):
    found = amounts(cells)
    assert (found.ids, found.y.tolist()) == (["b", "c"], [1240.5, -3.0])


def test_amounts_in_two_currencies_are_refused():
    with pytest.raises(ValueError, match="line 2: the value '£5' is not a finite number"):
        amounts(["£5", "$6", "£7"])


def test_a_column_with_a_unit_can_be_the_amounts_to_predict():
    ids, table = list("abc"), pd.DataFrame({"id": list("abc"), "cost": ["£5", "£6", "£7"]})
    table.assign(town=["Bath", "Hull", "York"]).to_csv("towns.csv", index=False)
    assert read_labels("towns.csv", ids, numeric=True).y.tolist() == [5, 6, 7]
    table.assign(rooms=[1, 2, 2]).to_csv("rooms.csv", index=False)
    with pytest.raises(ValueError, match="'cost', 'rooms': which is the label"):
        read_labels("rooms.csv", ids, numeric=True)
    Path("bare.csv").write_text("£5\n£6\n£7\n", encoding="utf-8")
    assert read_labels("bare.csv", list("012"), numeric=True).y.tolist() == [5, 6, 7]


def test_whole_prices_that_repeat_get_the_hint_that_plain_numbers_do(capsys):
    jobs(63).assign(cost=[f"£{50 + 10 * (row % 21)}" for row in range(63)]).to_csv("jobs.csv", index=False)
    assert main(["fit", "--nodes", "jobs.csv", "--label-column", "cost", "--predictions", "out.csv"]) == 0
    assert "if these are amounts, pass --regression" in capsys.readouterr().out


def test_prices_are_fitted_as_amounts_and_never_silently_as_classes(capsys):
    jobs().to_csv("jobs.csv", index=False)
    fit = "fit --nodes jobs.csv --label-column cost --predictions out.csv --model m.elk --report m.html"
    assert main(fit.split()) == 2
    assert "For amounts use fit --regression" in capsys.readouterr().err
    assert main([*fit.split(), "--regression"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["label"], 12 * jobs()["area"], rtol=0.1)
    said = capsys.readouterr().out
    assert "regularisation strength" in said and "largest kernels" in said
    assert "-0.000" not in said and "scores 0.000" in Path("m.html").read_text(encoding="utf-8")

    Path("new.csv").write_text("id,area\nx,50\ny,100\n")
    assert main(["predict", "m.elk", "--nodes", "new.csv", "--predictions", "new_out.csv"]) == 0
    assert "new to the model: 2" in capsys.readouterr().out
    model, rows = el.load("m.elk"), el.read_nodes("new.csv")
    for given in (rows.assign(other=1), rows.index):
        with pytest.raises(ValueError, match=r"model.extend\(features=rows\).predict\(rows.index\)"):
            model.predict(given)
    np.testing.assert_allclose(model.extend(features=rows).predict(rows.index), [600, 1200], rtol=0.1)


def test_a_doubt_names_the_python_argument_too():
    Path("jobs.csv").write_text("Job No,rooms\n1001,3\n1002,3\n1003,4\n")
    with pytest.raises(ValueError, match="In Python, the argument is id="):
        el.read_nodes("jobs.csv")
    assert list(el.read_nodes("jobs.csv", id="Job No").index) == ["1001", "1002", "1003"]


@pytest.mark.parametrize("estimator", [el.TableEmbeddingClassifier, el.TableEmbeddingRegressor])
def test_rows_without_a_label_are_sent_to_unlabelled(estimator):
    with pytest.raises(ValueError, match="unlabelled="):
        estimator().fit(jobs(4)[["area"]], [0, 1, np.nan, 1])


def test_the_importances_are_the_sizes_of_the_columns_effects():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=["noise", "small", "large"])
    model = el.TableEmbeddingRegressor().fit(table, 3 * table["large"] + table["small"])
    found = model.importances()
    assert list(found.index) == ["large", "small", "noise"]
    np.testing.assert_allclose(found, [0.75, 0.25, 0], atol=0.06)


def test_labels_in_two_currencies_are_refused(capsys):
    table = jobs()
    table[["id", "area"]].to_csv("jobs.csv", index=False)
    table[["id", "cost"]][:20].to_csv("here.csv", index=False)
    table[["id", "cost"]][20:].replace("£", "$", regex=True).to_csv("there.csv", index=False)
    fit = "fit --nodes jobs.csv --labels here.csv --labels there.csv --regression --predictions out.csv"
    assert main(fit.split()) == 2 and "convert them to one unit" in capsys.readouterr().err
    table[["id", "cost"]][20:].to_csv("there.csv", index=False)
    assert main(fit.split()) == 0
