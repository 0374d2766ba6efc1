"""Reasons, against planted causes and exact Shapley values; and the backtest, against its own rates."""

from dataclasses import replace
from itertools import product
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main
from el_keras.labelling.reasons import counted, main_reasons
from el_keras.learn.plan import Plan

pytestmark = pytest.mark.filterwarnings(
    "ignore:The model does no better|Labels were held out|By 'day'|.*shifted mean|.*gives the label away"
)


def people(size, seed=100, noise_columns=4):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(size, noise_columns))).add_prefix("noise ")
    return table.assign(
        age=random.uniform(20, 80, size),
        debt=random.lognormal(8, 0.5, size),
        town=random.choice(["Ghent", "Oslo", "Porto", "Riga"], size, p=[0.4, 0.25, 0.2, 0.15]),
        visits=random.poisson(6, size),
    )


def causes(table, kind):
    """What each cause adds to the label, by the columns that it is made of."""
    age, debt, town, visits = (table[name] for name in ("age", "debt", "town", "visits"))
    if kind == "additive":
        return {("age",): (age - 50) / 15, ("debt",): 2 * np.log(debt), ("town",): 2.0 * (town == "Riga")}
    if kind == "steps":
        return {
            ("age",): 3.0 * (age > 70),
            ("visits",): 3.0 * (visits < 4),
            ("town",): 3.0 * (town == "Riga"),
        }
    return {
        ("age", "debt"): 4.0 * ((age < 45) & (debt > 3300)),
        ("visits", "town"): (visits - 6.0) * (town == "Oslo"),
    }


@pytest.mark.parametrize("classes", [False, True], ids=["values", "classes"])
@pytest.mark.parametrize("kind", ["additive", "steps", "interactions"])
def test_the_first_reason_is_the_planted_cause(kind, classes):
    table = people(1000)
    added = causes(table, kind)
    effects = np.column_stack([each - each.mean() for each in added.values()])
    y = effects.sum(axis=1) + 0.3 * np.random.default_rng(1).normal(size=len(table))
    model = el.TableEmbeddingClassifier() if classes else el.TableEmbeddingRegressor()
    model.fit(table[:500], (y > 0.8)[:500] if classes else y[:500])
    first = main_reasons(*model._locate(table[500:]), 1).sort_index()["reason"]
    sizes = np.sort(np.abs(effects[500:]), axis=1)
    clear = np.flatnonzero((sizes[:, -1] > 1) & (sizes[:, -1] > 2 * sizes[:, -2]))  # one cause stands out
    if classes:  # a class does not show how far below the threshold a cause has put its item
        clear = clear[effects[500:][clear].max(axis=1) == sizes[clear, -1]]
    right = [first[row] in list(added)[np.abs(effects[500 + row]).argmax()] for row in clear]
    assert len(right) > 50 and np.mean(right) >= 0.9
    shares = counted(model._model).reasons
    assert set(shares.index[: len({*sum(added, ())})]) == {*sum(added, ())} and shares.sum() == pytest.approx(
        1
    )


def test_reasons_are_close_to_the_exact_shapley_values():
    table = people(430, noise_columns=1)
    y = sum(causes(table, "interactions").values()) + table["age"] / 30 > 2.5
    model = el.TableEmbeddingClassifier().fit(table[:400], y[:400])
    assert model.additions_["head"] > 0
    masks, others = np.array(list(product([False, True], repeat=5))), table[:100]
    exact, found = [], []
    for row in range(400, 415):
        mixed = [others.assign(**table.loc[row, mask]) for mask in masks]
        worth = model.decision_function(pd.concat(mixed)).reshape(32, -1).mean(axis=1)
        weights = np.where(masks, 1, -1) / np.vectorize(comb)(4, masks.sum(axis=1, keepdims=True) - masks) / 5
        exact.append(worth @ weights)
        found.append(
            model.explain(table[row : row + 1]).reasons.set_index("reason")["contribution"][[*table]]
        )
    assert np.sum(np.subtract(found, exact) ** 2) < 0.1 * np.sum(np.square(exact))


def test_values_are_the_tables_own_for_fitted_new_and_changed_items(tmp_path):
    table = people(260).assign(joined=pd.date_range("2020-01-01", periods=260, freq="5D").to_numpy()[::-1])
    table.loc[[220, 255], "debt"] = np.nan
    y = np.array(["low", "middle", "high"])[
        np.digitize(table["age"] + 20 * (table["town"] == "Riga"), [45, 65])
    ]
    el.save(el.EmbeddingClassifierCV(el.Features(table[:250])).fit(range(200), y[:200]), tmp_path / "m.elk")
    today = table.assign(age=table["age"].mask(table.index == 230, 79.0))
    model = el.load(tmp_path / "m.elk").extend(features=today.loc[[230, *range(250, 260)]])
    items = [255, 220, 230, 3]
    together = main_reasons(*model._locate(items), 2)
    for place, item in enumerate(items):
        found = model.explain(item)
        assert found.reasons["contribution"].sum() + found.baseline == pytest.approx(found.score)
        assert found.reasons["contribution"].abs().is_monotonic_decreasing
        reasons = found.reasons.set_index("reason").drop(["the item itself"] * (item < 200), errors="ignore")
        assert set(reasons.index) == set(table)
        assert reasons["value"][[*table]].fillna(0).tolist() == today.loc[item].fillna(0).tolist()
        assert reasons["usual"]["town"] == "Ghent"
        assert reasons["usual"]["age"] == pytest.approx(table["age"][:250].median(), abs=0.5)
        assert together.loc[place, "reason"].tolist() == reasons.index[:2].tolist()
        np.testing.assert_allclose(
            together.loc[place, "contribution"], reasons["contribution"][:2], atol=2e-3
        )
    assert "age: 79, usually " in repr(model.explain(230)) and "debt: empty" in model.explain(220).summary(9)


def test_the_usual_value_of_a_flag_is_its_share():
    table = pd.DataFrame({"late": (np.arange(100) % 5 == 0) * 1.0, "age": np.arange(100.0) ** 2})
    model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(80), table["late"][:80] > 0)
    reasons = model.explain(81).reasons.set_index("reason")
    assert reasons["value"]["late"] == 0 and reasons["usual"]["late"] == pytest.approx(0.2)


def test_a_warped_value_and_a_wide_table_go_by_columns():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 36))).add_prefix("x")
    model = el.TableEmbeddingRegressor().fit(table[:250], 1000 * np.exp(1.5 * table["x7"][:250]))
    row = table[250:]["x7"].idxmin()
    found = model.explain(table.loc[[row]])
    assert found.scale != "y" and found.reasons["reason"][0] == "x7"
    assert set(found.reasons["reason"]) >= set(table)
    assert found.reasons["contribution"][0] == pytest.approx(found.score - found.baseline, rel=0.3)


def test_a_network_counts_by_shares_and_gives_no_reasons(communities):
    graph, group = communities()
    model = el.EmbeddingClassifierCV(graph).fit(graph.ids[:30], group[:30])._model
    layered = replace(model, predictor=replace(model.predictor, layers=2 * model.predictor.layers))
    assert counted(layered).reasons.to_dict() == {"links": pytest.approx(1)}
    with pytest.raises(ValueError, match="without hidden_layers"):
        main_reasons(layered, np.arange(3), 1)


def test_links_and_texts_go_by_their_own_names(communities):
    graph, group = communities()
    random = np.random.default_rng(0)
    notes = [f"{random.choice(['calm', 'loud'][each:])} w{random.integers(9)}" for each in group]
    table = pd.DataFrame({"height": group + random.normal(size=len(group)), "note": notes}, graph.ids)
    model = el.EmbeddingClassifierCV([graph, el.Features(table, text="note")]).fit(graph.ids[:50], group[:50])
    reasons = model.explain(graph.ids[70]).reasons.set_index("reason")
    assert reasons["value"]["links"] is None and reasons["value"]["note"] == notes[70]
    assert {"height", "the neighbours' attributes"} <= set(reasons.index)
    assert "(approximation)" not in reasons.index


def test_parts_of_low_rank_go_by_columns_too(monkeypatch):
    monkeypatch.setattr(Plan, "low_rank", 150)
    table = people(320)
    model = el.TableEmbeddingRegressor().fit(table[:300], np.sin(table["age"][:300] / 8))
    found = model.explain(table[300:].nsmallest(1, "age"))
    assert "the radial parts together" in found.sources["source"].tolist()
    assert found.reasons["reason"][0] == "age" and set(found.reasons["reason"]) == set(table)


@pytest.mark.parametrize("how", ["argument", "column", "numbers"])
def test_a_backtest_has_each_dates_score_and_rates(how, tmp_path):
    table, months = people(520, noise_columns=0), pd.date_range("2024-01-01", periods=13, freq="MS")
    dates = pd.Series(np.repeat(np.arange(13) if how == "numbers" else months, 40))
    y = (table["age"] + 10 * np.random.default_rng(0).normal(size=520) > 60).to_numpy()
    model = el.EmbeddingClassifierCV(
        el.Features(table.assign(day=dates) if how == "column" else table), "roc_auc"
    )
    model.fit(range(440), y[:440], time=None if how == "column" else dates[:440])
    model = model.update(X=range(440, 480), y=y[440:480], time=None if how == "column" else dates[440:480])
    el.save(model, tmp_path / "model.elk")
    found = el.load(tmp_path / "model.elk").backtest()
    assert list(found) == ["date", "labels", "score", "expected", "true"] and set(found["labels"]) == {40}
    assert len(found) >= 5 and found["date"].tolist() == dates.unique()[12 - len(found) : 12].tolist()
    np.testing.assert_allclose(found["true"], y.reshape(13, 40).mean(axis=1)[12 - len(found) : 12])
    assert found["expected"].mean() == pytest.approx(found["true"].mean(), abs=0.05)
    assert found["score"].mean() == pytest.approx(model.best_score_, abs=0.05)


def test_a_backtest_of_values_is_in_their_units_and_needs_time():
    table = people(300, noise_columns=0)
    y, times = table["debt"] ** 2, pd.date_range("2024-01-01", periods=300, freq="h")
    model = el.TableEmbeddingRegressor().fit(table, y, time=times)
    found = model.backtest()
    assert 5 <= len(found) <= 12 and found["date"].iloc[-1] == times[-found["labels"].iloc[-1]]
    assert found["true"].iloc[-1] == pytest.approx(y[-found["labels"].iloc[-1] :].mean())
    np.testing.assert_allclose(found["expected"], found["true"], rtol=0.3)
    page = model._report().page("")
    assert page.count("<polyline") == 3 and "nan" not in page
    with pytest.raises(ValueError, match="these were held out by item"):
        model.fit(table[:40], y[:40]).backtest()


def spenders(seed=100, customers=250):
    """Their orders come at random."""
    random = np.random.default_rng(seed)
    who = random.integers(customers, size=8 * customers)
    orders = {
        "customer_id": who,
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(360, size=len(who)), "D"),
        "amount": random.lognormal(3, 0.5, len(who)).round(2),
    }
    own = {"customer_id": range(customers), "country": random.choice(["NO", "PT", "=BE"], customers)}
    return {"customers": pd.DataFrame(own), "orders": pd.DataFrame(orders)}


def test_an_aggregate_is_named_with_its_value():
    frames = spenders()
    counts = frames["orders"].groupby("customer_id").size().reindex(range(250), fill_value=0)
    y = counts + np.random.default_rng(0).normal(size=250)
    model = el.EmbeddingRegressorCV(el.Tables(frames, items="customers")).fit(range(150), y[:150])
    unusual = [item for item in range(150, 250) if abs(counts[item] - 8) >= 3]
    first = main_reasons(*model._locate(unusual), 1).sort_index()
    named = (first["reason"] == "number of orders").to_numpy()
    assert len(unusual) > 20 and named.mean() >= 0.9
    assert first["value"][named].tolist() == counts[unusual][named].tolist()
    assert set(first["usual"][named]) == {counts.median()}
    assert counted(model._model).sources["orders"] > 0.8
    assert not any(str(name).startswith("(") for name in model.explain(unusual[0]).reasons["reason"])


def test_the_first_reason_of_a_question_names_the_planted_column():
    frames, random = spenders(customers=600), np.random.default_rng(1)
    orders = frames["orders"]
    orders["status"] = random.choice(["sent", "late"], len(orders), p=[0.97, 0.03])
    asked = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(600) // 100, "D")
    frames["questions"] = pd.DataFrame({"customer_id": range(600), "date": asked})
    own = orders.groupby("customer_id").max().reindex(range(600))
    present = {
        "days since the last": (asked - own["date"]).dt.days > 80,
        "amount": own["amount"] > 55,
        "status": own.index.isin(orders["customer_id"][orders["status"] == "late"]),
    }
    effects = np.column_stack(list(present.values()))
    tables = el.Tables(frames, items="questions", horizon=0)
    model = el.EmbeddingRegressorCV(tables).fit(tables.ids[:400], effects[:400].sum(axis=1))
    first = main_reasons(*model._locate(tables.ids[400:]), 1).sort_index()["reason"]
    alone = np.flatnonzero(effects[400:].sum(axis=1) == 1)
    right = [list(present)[effects[400 + row].argmax()] in first[row] for row in alone]
    assert len(right) > 50 and np.mean(right) >= 0.9


def test_predict_gives_todays_questions_reasons_from_newer_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = spenders(customers=120)
    orders = frames["orders"]
    orders = orders[orders["date"].dt.dayofyear < 100 + 6 * orders["customer_id"]]  # some customers leave
    for folder, rows in {"old": orders[orders["date"] < "2024-11-01"], "new": orders}.items():
        Path(folder).mkdir()
        rows.to_csv(f"{folder}/orders.csv", index=False)
        frames["customers"].to_csv(f"{folder}/customers.csv", index=False)
    fit = "fit --tables old --items customers --of orders --horizon 60days --model m.elk --ask count(*)=0"
    assert main(fit.split()) == 0
    predict = ["predict", "m.elk", "--predictions", "out.csv", "--reasons"]
    for _ in range(2):  # the file is known again as one of predictions
        assert main([*predict, "3", "--tables", "new"]) == 0
    out = pd.read_csv("out.csv")
    assert list(out)[-4:] == ["reason_3", "reason_3_value", "reason_3_usual", "reason_3_contribution"]
    assert np.all(out["reason_1_contribution"].abs() >= out["reason_2_contribution"].abs())
    model = el.load("m.elk").extend(tables=el.read_tables("new", items="customers"))
    found = model.explain(out["id"][0])
    assert found.reasons["reason"][:3].tolist() == [out[f"reason_{rank}"][0] for rank in (1, 2, 3)]
    assert found.reasons["contribution"][0] == pytest.approx(out["reason_1_contribution"][0], abs=2e-3)
    assert not any(str(name).startswith("(") for name in found.reasons["reason"])
    own = orders[(orders["customer_id"] == out["customer_id"][0]) & (orders["date"] < out["date"][0])]
    assert found.reasons.set_index("reason")["value"]["number of orders"] == len(own)
    assert model.backtest()["date"].between("2024-01-01", "2024-11-01").all()
    assert main([*predict, "-1"]) == 2
