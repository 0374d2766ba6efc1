"""`Tables.ask`: its labels against SQLite's, its dates, its refusals, and what an expression can reach."""

import dataclasses
import sqlite3
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import el_keras as el
from el_keras.sources.tables.scales import Scales
from el_keras.sources.tables.summaries import Rows
from el_keras.sources.tables.summarising import summaries_of

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better", "ignore:Today's items")

# Each of ours, and the same in plain SQLite.
QUESTIONS = {
    "count(*) = 0": "count(*) = 0",
    "sum(amount)": "total(amount)",
    "sum(amount) > 30": "total(amount) > 30",
    "avg(amount)": "avg(amount)",
    "max(status = 'late')": "max(status = 'late')",
    "count(*) filter (where amount > 10) = 0": "count(case when amount > 10 then 1 end) = 0",
    "sum(amount) filter (where status = 'late')": "total(amount * (status = 'late'))",
    "count(distinct status)": "count(distinct status)",
}
CHURN = {"question": "count(*) = 0", "of": "orders", "horizon": "60 days", "among": "count(*) > 0"}


def small_shop(seed, clock):
    random = np.random.default_rng(seed)
    seconds = random.integers(200, size=150) * 86_400 + clock * random.integers(86_400, size=150)
    orders = {
        "customer_id": random.integers(1, 13, 150),
        "date": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s"),
        "amount": np.where(random.random(150) < 0.1, np.nan, random.integers(1, 40, 150)),
        "status": random.choice(["late", "sent", "lost"], 150),
    }
    return {"customers": pd.DataFrame({"customer_id": range(1, 15)}), "orders": pd.DataFrame(orders)}


@pytest.fixture
def tables(shop):
    return {name: table for name, table in shop()[0].items() if name != "questions"}


def cut(tables, date):
    orders = tables["orders"][tables["orders"]["date"] < date]
    return tables | {
        "orders": orders,
        "lines": tables["lines"][tables["lines"]["order_id"].isin(orders["order_id"])],
    }


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    clock=st.booleans(),
    question=st.sampled_from(list(QUESTIONS)),
    among=st.sampled_from([None, "count(*) > 0", "count(*) = 0"]),
    horizon=st.sampled_from(["10 days", "30 days", "1 month"]),
    every=st.sampled_from([None, "7 days", "1 month", ["2024-03-31", "2024-04-10 12:00", "2024-07-15"]]),
)
def test_the_labels_are_those_of_a_plain_query(seed, clock, question, among, horizon, every):
    tables = small_shop(seed, clock)
    asked = el.Tables(tables, "customers").ask(
        question, of="orders", horizon=horizon, among=among, every=every
    )
    connection = sqlite3.connect(":memory:")
    tables["orders"].to_sql("orders", connection)
    length = pd.DateOffset(months=1) if "month" in horizon else pd.Timedelta(horizon)

    def answer(sql, customer, start, end):
        query = f"select {sql} from orders where customer_id = ? and date >= ? and date < ?"
        return connection.execute(query, (customer, str(start), str(end))).fetchone()[0]

    def who(date):
        sql, start = (among, date - length) if among else ("count(*) > 0", "1900")
        name = str(date).removesuffix(" 00:00:00")
        return {f"{each}|{name}": each for each in range(1, 15) if answer(sql, each, start, date)}

    last = tables["orders"]["date"].max()
    today = last.normalize() + pd.Timedelta(days=1)
    dates = {pd.Timestamp(each.partition("|")[2]) for each in asked.labels.index}
    if isinstance(every, list):
        assert dates <= set(map(pd.Timestamp, every[:2]))
        dates = set(map(pd.Timestamp, every[:2]))
    assert max(dates) + length <= (last if clock else today)
    expected = {
        name: answer(QUESTIONS[question], customer, date, date + length)
        for date in dates
        for name, customer in who(date).items()
    }
    answered = {name: value for name, value in expected.items() if value is not None}
    assert asked.labels.astype(float).to_dict() == pytest.approx(answered)
    assert (asked.labels.dtype == bool) == (question.startswith("max") or question[-1] == "0")
    assert asked.open == list(who(today))
    connection.close()


@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), day=st.integers(130, 190), question=st.sampled_from(list(QUESTIONS)[:2]))
def test_deleting_the_rows_from_a_date_on_moves_no_score(seed, day, question):
    tables, now = small_shop(seed, True), pd.Timestamp("2024-01-01") + pd.Timedelta(days=day)
    scores = []
    for orders in (tables["orders"], tables["orders"][tables["orders"]["date"] < now]):
        shop = el.Tables(tables | {"orders": orders}, "customers")
        asked = shop.ask(question, of="orders", horizon="14 days", now=now)
        model = el.EmbeddingRegressorCV(asked).fit(asked.labels.index, asked.labels.astype(float))
        scores.append(pd.Series(model.predict(asked.open), asked.open))
    assert scores[0].std() > 0
    pd.testing.assert_series_equal(*scores)


def test_a_past_question_is_blind_to_its_window_and_to_later_questions(tables):
    churn = el.Tables(tables, "customers").ask(**CHURN, every="1 month")
    dates = churn.labels.index.str[-10:]
    known, wanted = churn.labels[dates <= "2023-09-01"], churn.labels.index[dates == "2023-11-01"]
    replayed = el.Tables(cut(tables, "2023-11-01"), "customers").ask(
        **CHURN, every="1 month", now="2023-11-01"
    )
    assert replayed.open == list(wanted)
    whole, past = (el.EmbeddingClassifierCV(each).fit(known.index, known) for each in (churn, replayed))
    np.testing.assert_allclose(whole.decision_function(wanted), past.decision_function(wanted), atol=1e-5)


def test_ids_and_labels_stay_when_the_database_grows(tables):
    early = el.Tables(cut(tables, "2023-10-20"), "customers").ask(**CHURN)
    shuffled = {name: table.sample(frac=1, random_state=0) for name, table in tables.items()}
    later = early.with_tables(shuffled)
    assert len(later.labels) > len(early.labels) > 100
    pd.testing.assert_series_equal(later.labels[: len(early.labels)], early.labels)
    assert str(early.schema.question.every) == "20 days"  # the history is short


def test_a_question_may_be_of_a_table_beyond_another(tables):
    asked = el.Tables(tables, "customers").ask(
        'sum("count")', of="lines", horizon="60 days", every=["2023-06-01"]
    )
    lines = tables["lines"].merge(tables["orders"]).query("'2023-06-01' <= date < '2023-07-31'")
    sums = lines.groupby("customer_id")["count"].sum()
    assert asked.labels[asked.labels > 0].to_dict() == {f"{each}|2023-06-01": n for each, n in sums.items()}


def test_times_may_be_steps_or_have_a_zone():
    rows = pd.DataFrame({"user_id": [1, 2, 1, 1, 2], "week": [1, 1, 2, 3, 4]})
    weekly = el.Tables({"visits": rows}, "users", times={"visits": "week"})
    asked = weekly.ask("count(*)", of="visits", horizon=2, every=1)
    assert asked.labels.to_dict() == {"1|2": 2, "2|2": 0, "1|3": 1, "2|3": 1} and asked.open == ["1|5", "2|5"]
    # In UTC the second visit is still in January.
    local = pd.to_datetime(["2024-01-05 10:00", "2024-02-01 01:00", "2024-03-09 10:00"]).tz_localize(
        "Asia/Tokyo"
    )
    zoned = el.Tables({"visits": pd.DataFrame({"user_id": [1, 1, 1], "time": local})}, "users")
    asked = zoned.ask("count(*)", of="visits", horizon="1 month", every="1 month")
    assert asked.labels.to_dict() == asked.with_tables(zoned).labels.to_dict() == {"1|2024-02-01": 1}


def test_a_column_written_with_hindsight_is_not_used_once_the_items_have_a_time(tables):
    spent = tables["orders"].groupby("customer_id")["amount"].sum()
    tables["customers"]["spent"] = tables["customers"]["customer_id"].map(spent)
    assert el.Tables(tables, "customers").ask(**CHURN).schema.unused["customers"] == ["spent"]


def test_the_summary_says_what_was_asked_of_whom_and_when(tables):
    churn = el.Tables(tables, "customers").ask(**CHURN, every="3 months", now="2024-03-01")
    asked, whom, known, today = str(churn).splitlines()[:4]
    assert asked == "Asked: count(*) = 0, over the rows of orders in the 60 days from a date."
    assert whom == "Of whom: the customers for which count(*) > 0 in the 60 days before."
    assert f"{churn.labels.mean():.0%} True" in known
    assert known.endswith("on 4 dates from 2023-04-01 to 2024-01-01, every 3 months.")
    assert today == f"Open: {len(churn.open)} questions on 2024-03-01."


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": "count(*) = "}, "syntax error"),
        ({"question": "sum(amout)"}, "amout.*columns of 'orders': order_id, customer_id, date, amount"),
        ({"question": "amount > 0"}, "Expected an SQL aggregate"),
        ({"question": "max(date)"}, "gives a timestamp"),
        ({"question": "count(*), sum(amount)"}, "one expression"),
        ({"among": "count(*)"}, "a truth value"),
        ({"among": "count(*) < 0"}, "No row of 'customers' is asked about"),
        ({"of": "products"}, "links to 'customers'"),
        ({"horizon": "300 days"}, "too short a history"),
        ({"horizon": 0}, "above 0"),
        ({"horizon": 60}, "such as '90 days'"),
        ({"every": "1 second"}, "longer every"),
        ({"now": "soon"}, "a date such as"),
        ({"now": "01/10/2023"}, "a date such as"),
        ({"every": ["01.10.2023"]}, "a date such as"),
        ({"now": "2001-01-01"}, "after the first row"),
    ],
)
def test_bad_arguments_are_named(tables, change, message):
    with pytest.raises(ValueError, match=message):
        el.Tables(tables, "customers").ask(**CHURN | change)


def test_periods_may_be_weeks_and_dates_may_be_of_any_type(tables):
    shop, day = el.Tables(tables, "customers"), pd.Timestamp("2024-01-03")
    expected = shop.ask(**CHURN | {"horizon": "56 days"}, every="7 days", now="2024-01-03")
    assert {pd.Timestamp(each[-10:]).day_name() for each in expected.labels.index} == {"Monday"}
    for now in (day, day.date(), day.to_datetime64(), 20240103, "2024/01/03"):
        found = shop.ask(**CHURN | {"horizon": "8 Weeks"}, every="1 week", now=now)
        assert found.labels.equals(expected.labels) and found.open == expected.open


def test_a_model_says_when_it_is_asked_about_a_past_that_it_has_learned(tables):
    shop = el.Tables(tables, "customers")
    churn = shop.ask(**CHURN, every=["2023-06-01", "2023-08-01", "2023-10-01"])
    model = el.EmbeddingClassifierCV(churn).fit(churn.labels.index, churn.labels)
    with pytest.warns(UserWarning, match="no forecast"):
        model.extend(tables=shop.ask(**CHURN, now="2023-11-29"))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "The model has learned")
        model.extend(tables=shop.ask(**CHURN, now="2023-11-30"))
    with pytest.raises(ValueError, match="'orders' has no rows"):
        model.extend(tables=cut(tables, "2000"))


def test_tables_that_cannot_be_asked_say_why(tables):
    spaced = tables | {"orders": tables["orders"].rename(columns={"amount": "Total EUR"})}
    with pytest.raises(ValueError, match='date, "Total EUR"'):
        el.Tables(spaced, "customers").ask(**CHURN | {"question": "sum(Total EUR)"})
    with pytest.raises(ValueError, match="When did a row of 'orders' come to be known"):
        el.Tables(tables | {"orders": tables["orders"].drop(columns="date")}, "customers").ask(**CHURN)
    with pytest.raises(ValueError, match="'orders' has no time"):
        el.Tables(tables, "customers", times={"orders": None, "lines": None}).ask(**CHURN)
    tables["orders"].loc[0, "date"] = pd.Timestamp("2053-01-01")
    with pytest.raises(ValueError, match="but for 1 that run to 2053-01-01"):
        el.Tables(tables, "customers").ask(**CHURN)
    tables["orders"]["payer"] = tables["orders"]["customer_id"].to_numpy()[::-1]
    twice = el.Tables(tables, "customers", links={"orders.payer": "customers"})
    with pytest.raises(ValueError, match="Name the first link"):
        twice.ask(**CHURN, now="2024-01-01")
    assert len(twice.ask(**CHURN | {"of": "orders.payer"}, now="2024-01-01").labels) > 100


def test_an_expression_reaches_nothing_but_its_rows(tables, tmp_path):
    path, written = tmp_path / "other.csv", tmp_path / "written.csv"
    path.write_text("a\n1\n")
    shop = el.Tables(tables, "customers")
    churn = shop.ask(**CHURN)
    model = el.EmbeddingClassifierCV(churn).fit(churn.labels.index, churn.labels)
    beyond = [
        f"count(*) + (select count(*) from read_csv('{path}'))",
        f"count(*) from '{path}'",
        f"count(*); copy (select 1) to '{written}'",
        f"count(*) union select a from '{path}'",
        "count(*) > (select count(*) from orders)",
        "sum(count(*)) over ()",
        "max(current_setting('threads'))",
        "count(*) + random()",
        "max(year(now()))",
        "max(year(current_date))",
        "max(age(date)) > interval 1 day",
        "max(el_keras_group)",
    ]
    for expression in beyond:
        with pytest.raises(ValueError, match="Cannot use"):
            shop.ask(**CHURN | {"question": expression})
    # The same from a model file that was given such a question.
    source = model._model.sources[0]
    schema = dataclasses.replace(source.schema, question=source.schema.question._replace(among=beyond[0]))
    source.database = dataclasses.replace(source.database, schema=schema)
    el.save(model, tmp_path / "model.elk")
    with pytest.raises(ValueError, match="function read_csv that reads only the rows"):
        el.load(tmp_path / "model.elk").extend(tables=tables)
    assert not written.exists()


def steady_shop(seed, customers):
    """Customers order at their own pace for 14 months. Each order's week tells its time again."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(customers), random.poisson(420 * (random.gamma(1, 1 / 35, customers) + 0.003)))
    day = random.integers(420, size=len(who))
    orders = {
        "customer_id": who + 10_000 * seed,
        "date": pd.Timestamp("2023-01-01") + pd.to_timedelta(day, unit="D"),
        "amount": random.lognormal(3, 1, len(who)),
        "period": day // 7,
    }
    return {"orders": pd.DataFrame(orders)}


def test_the_probabilities_hold_for_later_items_and_unlike_ones_are_named():
    question = CHURN | {"horizon": "90 days", "every": "10 days"}  # so the windows overlap ninefold
    churn = el.Tables(steady_shop(0, 250), "customers").ask(**question, now="2023-11-01")
    others = steady_shop(1, 1500)
    shop = el.Tables(others, "customers")
    today = shop.ask(**question, now="2023-11-01")
    left = shop.ask(**question | {"every": ["2023-11-01"]}).labels[today.open]
    with warnings.catch_warnings(action="error"):
        model = el.EmbeddingClassifierCV(churn, "roc_auc").fit(churn.labels.index, churn.labels)
        risks = model.extend(tables=today).predict_proba(today.open)[:, 1]
    assert not any("period" in name for name in model.column_weights_.index)
    assert risks.mean() == pytest.approx(churn.labels.mean(), abs=0.015)  # nothing in this shop changes
    assert np.mean((risks - left) ** 2) < 0.93 * np.mean((churn.labels.mean() - left) ** 2)
    # The number of earlier orders is all that can be known of a customer's pace.
    orders = others["orders"][others["orders"]["date"] < "2023-11-01"]
    counts = orders["customer_id"].value_counts()[[int(each.split("|")[0]) for each in today.open]]
    assert roc_auc_score(left, risks) > roc_auc_score(left, -counts) - 0.025
    with pytest.warns(UserWarning, match="unlike all that the fit saw.*amount of orders"):
        model.extend(tables={"orders": orders.assign(amount=100 * orders["amount"])})


def test_earlier_answers_and_days_with_rows_are_those_of_a_plain_count(tables):
    asked = el.Tables(tables, "customers").ask(
        'sum("count")', of="lines", horizon="30 days", now="2023-09-01"
    )
    lines = tables["lines"].merge(tables["orders"]).query("customer_id == 1 and date < '2023-09-01'")
    question = asked.tables["questions"].loc["1|2023-09-01"]
    assert (
        question['sum("count") in the 30 days before'] == lines.query("date >= '2023-08-02'")["count"].sum()
    )
    quarter = lines.query("date >= '2023-06-03'")["count"].sum()
    assert question['mean of sum("count") over the last 3 horizons'] == pytest.approx(quarter / 3)
    scales, rows, row = Scales(), Rows(asked.database), asked.item_set.rows(["1|2023-09-01"])
    list(summaries_of(rows, np.arange(len(asked)), scales))
    found = summaries_of(rows, np.arange(1), Scales(scales.kept, learning=False), row)
    raw = {name: values[0] for each in found for name, values in each.raw.items()}
    assert raw["number of days with lines of orders"] == lines["date"].nunique()
    assert raw["days since the last orders"] == (pd.Timestamp("2023-09-01") - lines["date"].max()).days
    # A delivery's date may have been filled in after the question's.
    tables["orders"]["delivered"] = tables["orders"]["date"] + pd.Timedelta(days=40)
    late = el.Tables(tables, "customers").ask("count(delivered)", of="orders", horizon="30 days")
    assert list(late.tables["questions"]) == ["customer_id", "date", "answer"]
