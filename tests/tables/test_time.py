"""The rule of time: an item's score depends on no row of its own time or later, but for its attributes."""

from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.data.labels import value_samples
from el_keras.learn import defaults
from el_keras.learn.folds import Folds, Structure
from el_keras.learn.plan import Plan
from el_keras.sources.tables.bags import Walker
from el_keras.sources.tables.paths import name_of, pair_paths, paths_of

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better")

# Each reaches another part of the learner: the share of the early items that are labelled, and the defaults.
REGIMES = {
    "self-training": (0.15, {"self_training_expected": 9.0}),
    "head": (1.0, {"head_labels": 50, "doubted_expected": 9.0}),
    "low rank": (1.0, {"most_dense": 100, "most_nested": 120, "most_choosing": 60}),
    "values": (0.7, {}),
}


def tampered(tables, asked, item, how, random):
    """The tables with all that `item` must not see deleted, changed or added to."""
    orders, lines, questions = (tables[name].copy() for name in ("orders", "lines", "questions"))
    late, others = orders["date"] >= asked, (questions["date"] >= asked) & (questions.index != item)
    of_late = lines["order_id"].isin(orders["order_id"][late])
    questions.loc[questions["date"] >= asked, "gone"] ^= True
    if how == "delete":
        orders, lines, questions = orders[~late], lines[~of_late], questions[~others]
    else:
        orders.loc[late, ["amount", "note"]] = 1e12, "words that no earlier order has"
        orders.loc[late, "customer_id"] = random.choice(orders["customer_id"], late.sum())
        orders.loc[late, "date"] = asked
        lines.loc[of_late, ["product_id", "count"]] = 1, -500
        questions.loc[others, "customer_id"] = 1
        more = pd.concat([questions[others]] * 9).assign(date=asked + pd.Timedelta(days=999))
        questions = pd.concat([more.set_axis(-1 - np.arange(len(more))), questions])
    return tables | {"orders": orders, "lines": lines, "questions": questions}


@pytest.mark.parametrize("seed, regime", list(enumerate(REGIMES)))
def test_no_later_row_moves_a_score(shop, monkeypatch, seed, regime):
    share, numbers = REGIMES[regime]
    monkeypatch.setattr(defaults, "DEFAULTS", replace(defaults.DEFAULTS, **numbers))
    random, tables = np.random.default_rng(seed), shop(seed, 70)[0]
    questions = tables["questions"]
    asked = questions["date"].unique()[3]
    known = questions[(questions["date"] < asked) & (random.random(len(questions)) < share)]
    item = random.choice(questions.index[questions["date"] == asked])

    def fitted(tables):
        source = el.Tables(tables, "questions", outcomes=["gone"], horizon="60 days" if seed % 2 else 0)
        if regime == "values":
            model = el.EmbeddingRegressorCV(source).fit(known.index, known["gone"] * 1.0)
            return model, np.r_[model.predict([item]), model.predict_set([item], 0.8)[0]]
        model = el.EmbeddingClassifierCV(source).fit(known.index, known["gone"])
        return model, np.r_[model.decision_function([item]), model.predict_proba([item])[0]]

    model, score = fitted(tables)
    assert model.held_out_by_ == "time"
    assert regime != "self-training" or regime in model.additions_
    assert regime != "low rank" or "LowRank" in repr(model.loss_.terms)
    for how in ("delete", "change"):
        np.testing.assert_allclose(fitted(tampered(tables, asked, item, how, random))[1], score, atol=1e-4)
    # The same test does notice a row that the item may see.
    orders, own = tables["orders"], questions.loc[item, "customer_id"]
    extra = orders.head(20).assign(
        order_id=-1 - np.arange(20), customer_id=own, date=asked - pd.Timedelta(days=1)
    )
    assert np.abs(fitted(tables | {"orders": pd.concat([orders, extra])})[1] - score).max() > 1e-3


@pytest.mark.parametrize("life", [np.inf, 20 * 86_400.0, 0.0])
def test_the_sums_are_those_of_a_plain_join(shop, life):
    tables = shop(1, 12)[0]
    database = el.Tables(tables, "questions").database
    path = next(path for path in paths_of(database) if name_of(database, path) == "lines of orders")
    bags = Walker(database, np.arange(60)).bags(path)
    found = bags.summing(len(tables["lines"]), life)(tables["lines"][["count"]].to_numpy(float))
    joined = tables["lines"].merge(tables["orders"])
    for item, (customer, date, _) in tables["questions"].iterrows():
        rows = joined[(joined["customer_id"] == customer) & (joined["date"] < date)]
        ages = (rows["date"].max() - rows["date"]).dt.total_seconds()
        weights = 0.5 ** (ages / life) if life else ages == 0
        assert found[bags.question_of[item], 0] == pytest.approx(np.sum(weights * rows["count"]))
        assert bags.counts[bags.question_of[item]] == len(rows)


@pytest.mark.parametrize("delay, counts", [(0, [0, 1, 1, 3]), (10, [0, 1, 1, 3]), (11, [0, 0, 0, 1])])
def test_an_outcome_is_seen_once_the_horizon_has_passed(delay, counts):
    trades = pd.DataFrame({"user_id": 1, "day": [0, 10, 10, 20], "rating": [1, 2, 3, 4]})
    database = el.Tables({"trades": trades}, "trades", times={"trades": "day"}, outcomes="rating").database
    bags = Walker(database, np.arange(4)).bags(paths_of(database)[1], delay)
    assert bags.counts[bags.question_of].tolist() == counts


@pytest.mark.parametrize("size", [300, 4000])
def test_folds_and_choosers_leave_the_horizon_free(size):
    times = np.sort(np.random.default_rng(0).uniform(0, 1000, size))
    samples = value_samples(np.arange(size), times)
    labels = Folds.of(samples, samples.rows, Structure("time", times, horizon=90), Plan(size, size))
    assert len(labels.splits) == 5
    for (train, held), choosers in zip(labels.splits, cycle(labels.selection_rows)):
        assert 90 <= times[held].min() - times[train].max() < 110
        assert times[choosers].max() + 90 <= times[held].min()


def test_the_labels_column_is_an_outcome_without_being_named(shop):
    tables = shop()[0]
    questions = tables["questions"]
    questions["gone"] = np.random.default_rng(0).random(len(questions)) < 0.5
    known, later = questions[:240], questions[240:]
    model = el.EmbeddingClassifierCV(el.Tables(tables, "questions", horizon=0)).fit(
        known.index, known["gone"]
    )
    assert model.best_score_ < 0.7 and model.score(later.index, later["gone"]) < 0.7
    with pytest.warns(UserWarning, match="questions.gone gives the label away"):
        model.fit(known.index, np.where(known["gone"], "left", "stayed"))
    assert model.best_score_ < 0.7


def test_churn_is_predicted_and_its_parts_have_the_users_words(shop):
    tables = shop(2, 120)[0]
    known, later = tables["questions"][:480], tables["questions"][480:]
    source = el.Tables(tables, "questions", horizon="60 days")
    model = el.EmbeddingClassifierCV(source).fit(known.index, known["gone"])
    assert model.score(later.index, later["gone"]) > max(0.8, 1 - later["gone"].mean() + 0.1)
    assert "orders" in model.column_weights_.index[0]
    assert set(model.explain(later.index[0]).sources["source"]) >= set(model.shares_.index)
    with pytest.raises(ValueError, match="leave out groups"):
        model.fit(known.index, known["gone"], groups=known["customer_id"])


def test_labels_of_one_time_are_held_out_by_item(shop):
    tables = shop()[0]
    known = tables["questions"][180:240]
    model = el.EmbeddingClassifierCV(el.Tables(tables, "questions")).fit(known.index, known["gone"])
    assert model.held_out_by_ == "item" and model.best_score_ > 0.7


def test_a_key_of_customer_and_date_in_text_is_still_a_time(shop):
    tables = shop()[0]
    questions = tables["questions"].astype({"date": str}).set_index(["customer_id", "date"])
    source = el.Tables(tables | {"questions": questions}, "questions")
    assert source.ids[0] == (1, "2023-05-31") and source.database.timed
    assert not source.database.links_to("questions")


def test_a_column_that_is_only_filled_for_one_class_is_an_outcome(shop):
    tables = shop()[0]
    questions, gone = tables["questions"], np.random.default_rng(0).random(300) < 0.5
    tables["questions"] = questions.drop(columns="gone").assign(left_on=questions["date"].where(gone))
    with pytest.warns(UserWarning, match="questions.left_on gives the label away"):
        model = el.EmbeddingClassifierCV(el.Tables(tables, "questions", horizon=0)).fit(
            range(240), gone[:240]
        )
    assert model.best_score_ < 0.7


def test_an_item_sees_what_passed_between_its_two_ends():
    rows = [(1, 2, 0), (2, 1, 1), (1, 3, 2), (1, 2, 3), (2, 1, 4), (None, 1, 5), (None, 1, 6)]
    trades = pd.DataFrame(rows, columns=["seller", "buyer", "day"])
    links = {"trades.seller": "users", "trades.buyer": "users"}
    database = el.Tables({"trades": trades}, "trades", links=links, times={"trades": "day"}).database
    found = {path.name: Walker(database, np.arange(7)).bags(path) for path in pair_paths(database)}
    assert {name: bags.counts[bags.question_of].tolist() for name, bags in found.items()} == {
        "trades of the same buyer and seller": [0, 0, 0, 1, 1, 0, 0],
        "trades with seller and buyer swapped": [0, 1, 0, 1, 2, 0, 0],
    }


def test_a_single_held_out_date_still_gives_a_range(shop, recwarn):
    tables = shop(2, 120, (270, 330, 390))[0]
    known = tables["questions"][:240]
    model = el.EmbeddingClassifierCV(el.Tables(tables, "questions", horizon=0), "roc_auc").fit(
        known.index, known["gone"]
    )
    assert 0.6 < model.score_interval_[0] < model.best_score_ and not recwarn.list
