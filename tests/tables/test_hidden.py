"""What an item must not see: rows of its own day, cells written later, and its label."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main
from el_keras.data.labels import class_samples
from el_keras.sources.tables.bags import Walker
from el_keras.sources.tables.outcomes import check_horizon, with_labels_hidden
from el_keras.sources.tables.paths import name_of, paths_of

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better")


def orders_seen(asked, ordered, **arguments):
    tables = {
        "asks": pd.DataFrame({"user_id": 1, "date": asked}),
        "orders": pd.DataFrame({"user_id": 1, "date": ordered}),
        "users": pd.DataFrame({"id": [1, 2]}),
    }
    database = el.Tables(tables, "asks", **arguments).database
    path = next(path for path in paths_of(database) if name_of(database, path) == "orders")
    bags = Walker(database, np.arange(len(asked))).bags(path)
    return bags.counts[bags.question_of].tolist()


@pytest.mark.parametrize(
    "ordered, counts",
    [
        (["2024-01-30 08:00"], [1, 1, 1, 1]),
        (["2024-01-30", "9999-12-31", "0001-01-01", "0000-00-00", "infinity"], [0, 1, 1, 1]),
        ([20240130, 99991231, 0], [0, 1, 1, 1]),
        (["2024-01"], [0, 0, 1, 1]),
        ([202401], [0, 0, 1, 1]),
        (["2023-11-01", "2023-12-01", "2024-01-01"], [2, 2, 3, 3]),
        ([2024], [0, 0, 0, 1]),
    ],
)
def test_a_row_is_seen_once_its_period_is_over(ordered, counts):
    asked = ["2024-01-30 23:00", "2024-01-31 00:00", "2024-02-01 00:00", "2025-01-01 00:00"]
    assert orders_seen(asked, ordered) == counts


def test_zones():
    noon = ["2024-01-30 12:00"]
    for later in (["2024-01-30T14:00:00+09:00"], [1706590800], [1706590800_000]):
        with pytest.raises(ValueError, match="orders.date has a time zone, and asks.date none.*--zone"):
            orders_seen(noon, later)
        assert orders_seen(noon, later, zone="Asia/Tokyo") == [0]
        assert orders_seen(noon, later, zone="Europe/Oslo") == [1]
    # In UTC it is already the next day.
    assert orders_seen(["2024-01-30T22:00:00-08:00", "2024-01-31T01:00:00-08:00"], ["2024-01-30"]) == [0, 1]
    with pytest.raises(ValueError, match="such as 'Asia/Tokyo'"):
        orders_seen(noon, noon, zone="Mars")


@pytest.mark.parametrize("horizon", ["3 months", "1 quarter", pd.DateOffset(months=3)])
def test_a_calendar_horizon_waits_exactly_so_many_months(horizon):
    asks = pd.DataFrame({"user_id": 1, "date": pd.date_range("2023-01-01", periods=24, freq="MS")})
    database = el.Tables({"asks": asks}, "asks", horizon=horizon).database
    times = database.times["asks"]
    assert np.all(times[3:] - times[:-3] >= database.horizon) and np.all(
        times[2:] - times[:-2] < database.horizon
    )


def test_repeated_questions_need_a_horizon_and_open_ones_draw_a_warning(shop):
    tables = shop(0, 20)[0]
    gone = tables["questions"]["gone"]
    with pytest.raises(ValueError, match="same questions.customer_id at several times.*horizon=0"):
        el.EmbeddingClassifierCV(el.Tables(tables, "questions")).fit(gone.index, gone)
    tables["orders"] = tables["orders"].assign(date=tables["orders"]["date"].clip(upper="2024-02-01"))
    with pytest.warns(UserWarning, match="The horizon of 20 labels ends after"):
        el.EmbeddingClassifierCV(el.Tables(tables, "questions", horizon="60 days")).fit(gone.index, gone)


def test_a_lookup_tables_date_times_no_item_and_an_orders_times_its_lines(shop):
    tables = shop()[0]
    del tables["questions"]
    assert el.Tables(tables, "lines").database.timed
    tables["customers"]["plan_id"] = np.arange(60) % 3
    tables["plans"] = pd.DataFrame({"plan_id": range(3), "date": pd.date_range("2019-01-01", periods=3)})
    assert not el.Tables(tables, "customers").database.timed


def test_a_row_takes_no_time_from_the_customer_that_it_names(shop):
    tables = shop()[0]
    tables["customers"]["created_at"] = pd.date_range("2020-01-01", periods=60)
    tables["orders"] = tables["orders"].drop(columns="date")
    with pytest.raises(ValueError, match="When did a row of 'orders' come to be known"):
        el.Tables(tables, "questions")


@pytest.mark.parametrize("written", ["2024-W05", "Q1 2024", "FY2024", "March 2024", "2023/24"])
def test_a_row_with_a_time_that_is_not_read_takes_none_from_its_order(shop, written):
    tables = shop(0, 10)[0]
    with pytest.raises(ValueError, match="Is lines.booked the time"):
        el.Tables(tables | {"lines": tables["lines"].assign(booked=written)}, "questions")


@pytest.mark.parametrize("buyers", [0, 25, 40])
def test_a_table_with_one_later_row_for_a_member_is_no_table_of_members(coins, buyers):
    asks = coins[0]
    orders = pd.DataFrame({"member_id": range(buyers), "date": pd.date_range("2025-01-01", periods=buyers)})
    if buyers == 40:
        with pytest.raises(ValueError, match="Is orders.date the time"):
            el.Tables({"asks": asks, "orders": orders}, "asks")
    else:
        assert "orders.member_id links to member" in str(el.Tables({"asks": asks, "orders": orders}, "asks"))


@pytest.fixture
def coins():
    """Members are asked about on five dates, and a coin gives the label."""
    random = np.random.default_rng(0)
    dates = np.repeat(pd.date_range("2024-01-01", periods=5, freq="30D"), 40)
    asks = pd.DataFrame({"member_id": np.tile(np.arange(40), 5), "date": dates, "x": random.normal(size=200)})
    return asks, random.integers(2, size=200)


@pytest.mark.parametrize("outcomes", [["grade_id"], []])
def test_the_label_is_no_link(coins, outcomes):
    asks, flips = coins
    tables = {
        "asks": asks.assign(grade_id=flips),
        "grades": pd.DataFrame({"id": [0, 1], "points": [2.5, 7.5]}),
    }
    with pytest.warns(UserWarning, match="No link reaches") if outcomes else np.errstate():
        source = el.Tables(tables, "asks", outcomes=outcomes, horizon="30 days")
    assert el.EmbeddingClassifierCV(source).fit(range(200), flips).best_score_ < 0.7


def test_labels_in_a_table_beside_the_items_are_not_used(coins):
    asks, flips = coins
    tables = {
        "people": asks[["x"]].assign(id=range(200)),
        "answers": pd.DataFrame({"person_id": range(200), "y": flips}),
    }
    with pytest.warns(UserWarning, match="answers.y holds the labels"):
        assert el.EmbeddingClassifierCV(el.Tables(tables, "people")).fit(range(200), flips).best_score_ < 0.7


def hidden_by(source, labels):
    rows = np.arange(len(labels))
    return with_labels_hidden(source.database, rows, class_samples(rows, labels)).schema


def test_labels_that_are_copied_into_many_rows_are_not_used(coins):
    flips, who = coins[1], np.arange(600) % 200
    tables = {
        "people": pd.DataFrame({"id": range(200)}),
        "calls": pd.DataFrame({"person_id": who, "y": flips[who]}),
    }
    with pytest.warns(UserWarning, match="calls.y holds the labels"):
        assert hidden_by(el.Tables(tables, "people"), flips).unused == {"calls": ["y"]}


def test_rows_that_only_one_class_has_draw_a_warning(coins):
    who = np.repeat(np.flatnonzero(coins[1]), 2)
    tables = {"people": pd.DataFrame({"person_id": range(200)}), "refunds": pd.DataFrame({"person_id": who})}
    with pytest.warns(UserWarning, match="'refunds.person_id' alone gives the label away"):
        hidden_by(el.Tables(tables, "people"), coins[1])


@pytest.mark.parametrize("name", ["agent_id", "refund"])
def test_a_link_or_an_amount_that_only_one_class_has_is_an_outcome(coins, name):
    flips = coins[1]
    column = {
        "agent_id": np.where(flips, np.arange(200) % 30, np.nan),
        "refund": flips * (np.arange(200) + 0.5),
    }
    source = el.Tables({"people": pd.DataFrame({"id": range(200), name: column[name]})}, "people")
    with pytest.warns(UserWarning, match=f"people.{name} gives the label away"):
        schema = hidden_by(source, flips)
    assert schema.outcomes == [name] and not schema.links


def test_a_campaign_for_each_date_does_not_spare_the_horizon(coins):
    asks = coins[0].assign(campaign_id=np.arange(200) // 40)
    with pytest.raises(ValueError, match="same asks.member_id at several times"):
        check_horizon(el.Tables({"asks": asks}, "asks").database, np.arange(200))
    trades = asks.assign(date=pd.date_range("2024-01-01", periods=200, freq="h"))
    check_horizon(el.Tables({"asks": trades}, "asks").database, np.arange(200))


@pytest.mark.parametrize("links", [{}, {"customers.last_order_id": "orders"}])
def test_a_customers_last_order_and_the_days_since_are_hindsight(shop, links):
    tables = shop()[0]
    last = tables["orders"].sort_values("date").groupby("customer_id").last()
    customers = tables["customers"].join(last[["order_id", "date"]], "customer_id")
    tables["customers"] = tables["customers"].assign(
        last_order_id=customers["order_id"], idle=(pd.Timestamp("2025-01-01") - customers["date"]).dt.days
    )
    tables["customers"]["serial"] = 45_658 - tables["customers"]["idle"]
    tables["orders"] = tables["orders"].rename(columns={"date": "placed"})
    source = el.Tables(tables, "questions", links=links)
    assert source.schema.unused == {"customers": ["last_order_id", "idle", "serial"]}
    assert source.database.time_columns["orders"] == "placed" and not source.database.links_from("customers")
    assert source.with_tables(tables).schema == source.schema
    assert "last_order_id links to orders" in str(el.Tables(tables, "customers", links=links))


def test_a_later_row_that_each_item_names_is_no_lookup_table(coins):
    orders = coins[0].assign(shipment_id=range(200))
    shipments = pd.DataFrame({"id": range(200), "created_at": orders["date"] + pd.Timedelta(days=3)})
    with pytest.raises(ValueError, match="Is shipments.created_at the time"):
        el.Tables({"orders": orders, "shipments": shipments}, "orders")


def test_the_labels_column_stays_hidden_after_corrections(coins):
    asks, flips = coins
    source = el.Tables({"asks": asks.assign(left=flips)}, "asks", horizon="30 days")
    model = el.EmbeddingClassifierCV(source).fit(range(200), flips)
    later = model.update(X=range(40), y=1 - flips[:40])
    assert later.refit().best_score_ < 0.7 and later.update(source).refit().best_score_ < 0.7


def test_newer_tables_are_read_by_the_earlier_schema_and_only_what_is_new_is_inferred(coins):
    asks, flips = coins
    asks = asks.assign(spent=flips * 2.5, code=np.arange(200) % 3)
    earlier = el.Tables(
        {"asks": asks.astype({"code": "category"})}, "asks", outcomes="spent", horizon="1 month"
    )
    calls = pd.DataFrame(
        {"member_id": np.arange(80) // 2, "at": pd.Timestamp("2024-01-05 09:00", tz="Europe/Oslo")}
    )
    later = el.Tables({"asks": asks.assign(more=1.5), "calls": calls}, "asks")._after(earlier, False).schema
    assert (later.outcomes, later.horizon) == (["spent"], earlier.schema.horizon)
    assert later.types["asks"] == earlier.schema.types["asks"] | {"more": "numbers"}
    assert later.times["calls"] == ("at", "dates", "Europe/Oslo")
    with pytest.raises(ValueError, match=r"lack \['asks.x'\]"):
        el.Tables({"asks": asks.drop(columns="x")}, "asks")._after(earlier, False)
    assert (
        el.Tables({"asks": asks.drop(columns="x")}, "asks")
        ._after(earlier, True)
        .tables["asks"]["x"]
        .isna()
        .all()
    )


def test_labels_follow_their_rows_when_the_ids_are_row_numbers(coins):
    asks = coins[0]
    truth = (asks["x"] > 0).to_numpy()
    asks = asks.assign(x=asks["x"] + np.random.default_rng(1).normal(0, 0.3, 200))
    source = el.Tables({"asks": asks}, "asks", horizon="30 days")
    model = el.EmbeddingClassifierCV(source).fit(range(160), truth[:160])
    later = model.update(source.with_tables({"asks": asks[::-1].reset_index(drop=True)}))
    assert later.score(range(40), truth[::-1][:40]) > 0.8


def test_a_stored_model_has_the_schema(coins, tmp_path):
    asks, flips = coins
    asks["date"] = asks["date"].dt.tz_localize("Asia/Tokyo")
    source = el.Tables({"asks": asks}, "asks", horizon="1 month")
    el.save(el.EmbeddingClassifierCV(source).fit(range(200), flips), tmp_path / "m.elk")
    loaded = el.load(tmp_path / "m.elk").graph_or_losses
    assert loaded.schema == source.schema
    np.testing.assert_array_equal(loaded.database.times["asks"], source.database.times["asks"])


def test_the_commands_ids_do_not_depend_on_the_rows_order(coins, tmp_path):
    asks, flips = coins
    asks = pd.concat([asks.assign(y=flips, x=asks["x"].round(1)), asks[:1].assign(x=9.5)])
    found = []
    for name, rows in (("a", asks), ("b", asks[::-1])):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            rows.to_sql("asks", connection, index=False)
        command = f"fit --tables {tmp_path / name} --items asks --label-column y --horizon 0"
        assert main([*command.split(), "--predictions", str(tmp_path / f"{name}.csv")]) == 0
        found.append(pd.read_csv(tmp_path / f"{name}.csv")["id"].tolist())
    assert found[0] == found[1][::-1] and found[0][1] == "1|2024-01-01" and found[0][-1] == "0|2024-01-01|9.5"


def test_the_file_of_labels_is_none_of_the_folders_tables(coins, tmp_path, capsys):
    asks, flips = coins
    (folder := tmp_path / "club").mkdir()
    asks[["x"]].rename_axis("member_id").to_csv(folder / "members.csv")
    pd.DataFrame({"member_id": range(99), "label": flips[:99]}).to_csv(folder / "known.csv", index=False)
    assert (
        main(
            f"fit --tables {folder} --items members --labels {folder}/known.csv --model {tmp_path}/m".split()
        )
        == 0
    )
    assert "known.member_id" not in capsys.readouterr().out


def test_a_large_table_that_nothing_links_is_not_read(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript(
            "CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1);"
            "CREATE TABLE posts (author REFERENCES users)"
        )
        for name, column in (("metrics", "load"), ("clicks", "user_id")):
            pd.DataFrame({column: np.ones(10_001, int)}).to_sql(name, connection, index=False)
    with pytest.warns(UserWarning, match="'metrics', so it is not read"):
        assert len(el.read_tables(tmp_path / "a.db", "users").tables["clicks"]) == 10_001
