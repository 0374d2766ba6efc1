"""Newer tables: they are scored without a fit, and an update takes what has come due and what is new."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better", "ignore:Today's items")

CHURN = {"question": "count(*) = 0", "of": "orders", "horizon": "60 days", "among": "count(*) > 0"}
ARGUMENTS = {"items": "questions", "horizon": "60 days"}


def run(*arguments):
    return main(list(map(str, arguments)))


def until(tables, date):
    orders = tables["orders"][tables["orders"]["date"] < date]
    lines = tables["lines"][tables["lines"]["order_id"].isin(orders["order_id"])]
    return {name: table for name, table in tables.items() if name != "questions"} | {
        "orders": orders,
        "lines": lines,
    }


@pytest.fixture
def no_fit(monkeypatch):
    return lambda: monkeypatch.setattr("el_keras.learn.learn.tune", None)


def test_newer_tables_get_the_scores_that_the_fit_would_have_given(shop, tmp_path, no_fit):
    tables = shop()[0]
    questions = tables["questions"]
    labels, today = questions["gone"][:240], questions[240:].drop(columns="gone")
    whole = el.EmbeddingClassifierCV(el.Tables(tables, **ARGUMENTS, outcomes="gone")).fit(
        labels.index, labels
    )
    early = el.Tables(
        tables | until(tables, "2023-11-28") | {"questions": questions[:240]}, **ARGUMENTS, outcomes="gone"
    )
    with pytest.warns(UserWarning, match="The horizon of"):
        model = el.EmbeddingClassifierCV(early).fit(labels.index, labels)
    el.save(model, tmp_path / "model.elk")
    no_fit()
    # Rows in another order, and a product and a word that the fit never saw.
    newer = {name: table[::-1] for name, table in tables.items()}
    newer["products"] = pd.concat([pd.DataFrame({"product_id": [0], "price": [1.0]}), tables["products"]])
    later = el.load(tmp_path / "model.elk").extend(tables=newer)
    expected = whole.decision_function(today.index)
    assert expected.std() > 0.05
    np.testing.assert_allclose(later.decision_function(today.index), expected, atol=2e-3)
    assert len(model.extend(tables=newer).ids_) == 300 and len(model.ids_) == 240
    el.save(later, tmp_path / "later.elk")
    explanation = el.load(tmp_path / "later.elk").explain(299)
    assert explanation.score == pytest.approx(expected[-1], abs=2e-3)
    assert "(approximation)" not in set(explanation.sources["source"])


def test_an_item_without_any_row_is_scored_as_in_the_fit(shop):
    tables = shop()[0]
    tables["customers"].loc[60] = [61, "Oslo"]
    tables["questions"].loc[300] = [61, pd.Timestamp("2024-02-01"), False]
    labels = tables["questions"].pop("gone")[:240]
    model = el.EmbeddingClassifierCV(el.Tables(tables, **ARGUMENTS)).fit(labels.index, labels)
    alone = tables | {"questions": tables["questions"][300:].set_axis(["new"])}
    assert model.extend(tables=alone).decision_function(["new"]) == pytest.approx(
        model.decision_function([300]), abs=2e-3
    )


def test_predict_needs_no_old_questions_and_row_numbers_move_no_label(tmp_path):
    random = np.random.default_rng(1)
    dates = np.repeat(pd.date_range("2024-01-01", periods=5, freq="30D"), 50)
    asks = pd.DataFrame({"member_id": np.arange(250) % 50, "date": dates, "x": random.normal(size=250)})
    truth = np.where(asks["x"] + random.normal(0, 0.3, 250) > 0, "yes", "no")
    for name, rows in {"old": asks.assign(left=truth)[:200], "new": asks[200:]}.items():
        (tmp_path / name).mkdir()
        rows.to_csv(tmp_path / name / "asks.csv", index=False)
    flags = ["--items", "asks", "--label-column", "left", "--horizon", "30 days"]
    assert run("fit", "--tables", tmp_path / "old", *flags, "--model", tmp_path / "m.elk") == 0
    assert (
        run("predict", tmp_path / "m.elk", "--tables", tmp_path / "new", "--predictions", tmp_path / "p.csv")
        == 0
    )
    assert np.mean(pd.read_csv(tmp_path / "p.csv")["label"] == truth[200:]) > 0.8

    model = el.EmbeddingClassifierCV(el.Tables({"asks": asks[:200]}, "asks", horizon="30 days"))
    later = model.fit(range(200), truth[:200]).extend(tables={"asks": asks[200:].reset_index(drop=True)})
    assert np.mean(later.predict(range(50)) == truth[200:]) > 0.8
    updated = later.update()  # the earlier rows are numbered on from today's
    assert updated.audit().set_index("id")["label"].sort_index().to_dict() == dict(enumerate(truth[:200], 50))


def test_an_update_takes_the_labels_that_have_come_due(shop):
    tables = shop()[0]
    churn = el.Tables(until(tables, "2023-12-01"), "customers").ask(**CHURN, every="1 month")
    known = churn.labels[10:]
    model = el.EmbeddingClassifierCV(churn).fit(known.index, known)
    today = el.Tables(until(tables, "2025"), "customers")
    expected = today.ask(**CHURN, every="1 month").labels[10:]
    assert len(expected) > len(known) + 100
    for newer in (until(tables, "2025"), today, today.ask(**CHURN, every="1 month")):
        assert model.update(newer).audit().set_index("id")["label"].to_dict() == expected.to_dict()
    with pytest.raises(ValueError, match="asked something else"):
        model.update(today.ask(**CHURN | {"horizon": "30 days"}))
    with pytest.warns(UserWarning, match="not the answers to its question"):
        assert len(model.fit(known.index, ~known).update(today).audit()) == len(known)


def test_gone_keep_adds_the_new_rows_to_the_models(shop):
    tables = shop()[0]
    whole, early = until(tables, "2025"), until(tables, "2024-01-01")
    churn = el.Tables(early, "customers").ask(**CHURN, every="1 month")
    model = el.EmbeddingClassifierCV(churn).fit(churn.labels.index, churn.labels)
    overlap = until(tables, "2023-12-15")
    recent = whole | {name: whole[name].drop(overlap[name].index) for name in ("orders", "lines")}
    with pytest.raises(ValueError, match="gone='keep'"):
        model.update(recent)
    later = model.update(recent, gone="keep")
    assert later.audit().set_index("id")["label"].to_dict() == churn.with_tables(whole).labels.to_dict()
    assert len(later._model.sources[0].tables["lines"]) == len(whole["lines"])


def test_a_week_of_commands_on_an_sqlite_file(shop, tmp_path, capsys, monkeypatch):
    tables = shop()[0]
    tables["customers"] = (
        tables["customers"].rename(columns={"customer_id": "id"}).assign(secret=range(60, 0, -1))
    )
    tables["customers"]["created_at"] = pd.date_range(end="2022-12-31", periods=60)
    calls = pd.DataFrame(
        {"customer_id": np.arange(200) % 60 + 1, "date": pd.date_range("2023-02-01", periods=200)}
    )
    newer = until(tables, "2024-02-10") | {"calls": calls}
    newer["customers"] = newer["customers"].assign(age=np.arange(60) % 7 + 0.5)
    for name, frames in {"old.db": until(tables, "2024-01-10"), "new.db": newer}.items():
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            for table, frame in (frames | {"questions": tables["questions"]}).items():
                frame.to_sql(table, connection, index=False)
    monkeypatch.chdir(tmp_path)
    question = ["--ask", "count(*) = 0", "--of", "orders", "--horizon", "60 days", "--among", "count(*) > 0"]
    ignored = ["--ignore-table", "questions", "--ignore-column", "customers.secret"]
    fit = ["fit", "--tables", "old.db", "--items", "customers", *question, "--every", "1 month", *ignored]
    assert run(*fit, "--model", "m.elk", "--predictions", "p.csv", "--report", "r.html") == 0
    page = (tmp_path / "r.html").read_text()
    assert page.index("Asked: count(*) = 0") < page.index("How good it is")
    assert "What to label next" not in page and "Doubtful labels" not in page
    said = capsys.readouterr().out
    assert "Asked: count(*) = 0" in said and "key id; time created_at" in said
    assert run("predict", "m.elk", "--tables", "new.db", "--predictions", "p.csv") == 0
    written, recent = pd.read_csv("p.csv"), newer["orders"]["date"]
    today = recent.max() + pd.Timedelta(days=1)
    assert list(written)[:4] == ["id", "customers_id", "date", "label"]
    assert set(written["date"]) == {str(today.date())} and written["p_True"].is_monotonic_decreasing
    assert set(written["customers_id"]) == set(
        newer["orders"]["customer_id"][recent >= today - pd.Timedelta(days=60)]
    )

    assert run("update", "m.elk", "--tables", "new.db", "--model", "m2.elk") == 0
    before, after = (el.load(name) for name in ("m.elk", "m2.elk"))
    assert {each[-10:] for each in set(after.audit()["id"]) - set(before.audit()["id"])} == {"2023-12-01"}
    types = after._model.sources[0].schema.types
    assert "calls" in types and list(types["customers"]) == ["id", "town", "created_at", "age"]
    assert "gone" not in {name for columns in types.values() for name in columns}

    spending = ["sum(amount)" if each == "count(*) = 0" else each for each in fit]
    assert run(*spending, "--predictions", "s.csv") == 0
    assert pd.read_csv("s.csv")["label"].is_monotonic_decreasing and "r2" in capsys.readouterr().out
    assert run(*fit, "--label-column", "town", "--model", "m3.elk") == 2


def test_a_model_of_file_4_still_takes_newer_tables():
    model = el.load(Path(__file__).parents[1] / "formats/v4/timed_tables.elk")
    tables = model._model.sources[0].tables
    later = model.extend(tables=tables)
    assert np.corrcoef(model.transform(model.ids_)[:, 0], later.transform(model.ids_)[:, 0])[0, 1] ** 2 > 0.5


def test_values_come_due_too_and_never_from_a_column_that_is_gone(shop):
    tables = shop()[0]
    spending = el.Tables(until(tables, "2023-12-01"), "customers").ask(
        "sum(amount)", of="orders", horizon="60 days"
    )
    model = el.EmbeddingRegressorCV(spending).fit(spending.labels.index, spending.labels)
    today = until(tables, "2025")
    labels = model.update(today).audit().set_index("id")["label"]
    assert labels.to_dict() == pytest.approx(spending.with_tables(today).labels.to_dict())
    with pytest.raises(ValueError, match="lack orders.amount, which the model's question reads"):
        model.update(today | {"orders": today["orders"].drop(columns="amount")}, allow_missing=True)
