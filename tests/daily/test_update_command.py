"""`el-keras update` finds its labels and columns where the fit did, and loses none."""

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main

ROWS = pd.DataFrame(np.random.default_rng(1).normal(size=(160, 3)).round(3), columns=["a", "b", "late"])
ROWS["y"] = np.where(0.4 * ROWS["a"] + ROWS["late"] > 0, "yes", "no")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(words, status=0):
        assert main(words.split()) == status
        return "".join(capsys.readouterr())

    return command


def labels_in(path):
    return el.load(path).audit().set_index("id")["label"].to_dict()


def up_to(count):
    return ROWS.assign(y=ROWS["y"].where(ROWS.index < count))


def test_a_file_of_the_new_rows_alone_is_refused_or_added(run):
    ROWS[:100].to_csv("may.csv", index_label="id")
    ROWS[100:].to_csv("june.csv", index_label="id")
    run("fit --nodes may.csv --label-column y --model may.elk")
    update = "update may.elk --nodes june.csv --model june.elk"
    assert "100 of the model's 100 labels" in run(update, 2)
    assert "160 of 160" in run(f"{update} --gone keep")
    assert labels_in("june.elk") == ROWS["y"].rename(index=str).to_dict()
    assert "60 of 60" in run(f"{update} --gone drop")


def test_without_ids_the_labels_follow_their_rows(run):
    up_to(60).to_csv("may.csv", index=False)
    up_to(0)[::-1].to_csv("june.csv", index=False)
    run("fit --nodes may.csv --label-column y --model may.elk")
    run("update may.elk --nodes june.csv --model june.elk")
    assert labels_in("june.elk") == {str(159 - row): ROWS["y"][row] for row in range(60)}


def test_without_ids_the_labels_follow_their_texts(run):
    texts = pd.DataFrame(
        {"text": [f"thing {n} is {y} indeed" for n, y in ROWS["y"].items()], "y": up_to(30)["y"]}
    )
    texts.to_csv("may.csv", index=False)
    texts[["text"]][::-1].assign(y=None).to_csv("june.csv", index=False)
    run("fit --texts may.csv --label-column y --model may.elk")
    run("update may.elk --texts june.csv --model june.elk")
    assert labels_in("june.elk") == {str(159 - row): ROWS["y"][row] for row in range(30)}


def test_new_labels_and_columns_come_from_where_the_fits_did(run):
    extra = {"site": ROWS.index % 9, "verdict": ROWS["y"]}
    up_to(60).drop(columns="late").assign(**extra).to_csv("may.csv", index_label="id")
    up_to(90).assign(**extra).to_csv("june.csv", index_label="id")
    run("fit --nodes may.csv --label-column y --group-column site --ignore-column verdict --model may.elk")
    assert "without the columns ['late']" in run("update may.elk --nodes june.csv --model june.elk")
    run("update june.elk --full --nodes june.csv --model july.elk --predictions out.csv")
    model = el.load("july.elk")
    assert model.graph_or_losses[0].columns == ["a", "b", "late", "site"] and model.held_out_by_ == "group"
    assert len(model.audit()) == 90 and np.mean(pd.read_csv("out.csv")["label"][90:] == ROWS["y"][90:]) > 0.9


def test_a_model_from_python_takes_no_column_that_may_be_its_labels(run):
    ROWS.to_csv("all.csv", index_label="id")
    table = el.read_nodes("all.csv")
    y = table.pop("y")[:60]
    el.save(el.EmbeddingClassifierCV(el.Features(table)).fit(y.index, y), "may.elk")
    run("update may.elk --nodes all.csv --model june.elk")
    assert el.load("june.elk").graph_or_losses[0].columns == ["a", "b", "late"]


def test_the_index_that_pandas_writes_is_no_id(run):
    ROWS[:80].to_csv("may.csv")
    ROWS[80:].reset_index(drop=True).assign(y=None).to_csv("june.csv")
    run("fit --nodes may.csv --label-column y --model may.elk")
    assert "80 of the model's 80 labels" in run("update may.elk --nodes june.csv --model june.elk", 2)


def test_the_column_reverts_no_correction_and_is_not_taken_under_another_name(run):
    rows = up_to(60).assign(site=ROWS.index % 9)
    rows.to_csv("may.csv", index_label="id")
    pd.DataFrame({"id": [3], "label": [{"yes": "no", "no": "yes"}[ROWS["y"][3]]]}).to_csv(
        "fix.csv", index=False
    )
    rows.rename(columns={"y": "answer"}).to_csv("renamed.csv", index_label="id")
    run("fit --nodes may.csv --label-column y --group-column site --model may.elk")
    assert "Correcting 1 labels: '3'" in run("update may.elk --labels fix.csv --model june.elk")
    assert "other labels than the model for '3'" in run("update june.elk --nodes may.csv --model july.elk", 2)
    assert "may be those: 'answer'" in run("update may.elk --nodes renamed.csv --model july.elk", 2)
