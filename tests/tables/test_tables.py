import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.learn.expected import parts_without_labels
from el_keras.sources.tables.bags import Walker
from el_keras.sources.tables.paths import name_of, paths_of

pytestmark = pytest.mark.filterwarnings("ignore:The model does no better", "ignore:10 of the 70 items")


def links_of(source):
    return {str(link): link.target for link in source.database.links}


def titles(source):
    parts = parts_without_labels(source)
    columns = [name for table in parts.tables.values() for name in table.view.names]
    return [str(part.key) for part in parts.listed] + columns


@pytest.fixture
def untimed(shop):
    tables, taste = shop()
    del tables["questions"]
    return tables, taste


def test_keys_links_and_times_are_inferred_and_shown(shop):
    source = el.Tables(shop()[0], "questions")
    assert source.database.keys == {
        "customers": ("customer_id",),
        "orders": ("order_id",),
        "products": ("product_id",),
    }
    assert links_of(source) == {
        "lines.order_id": "orders",
        "lines.product_id": "products",
        "orders.customer_id": "customers",
        "questions.customer_id": "customers",
    }
    assert source.ids == list(range(300))
    for said in ("questions: 300 items; time date", "time from the rows that it names", "texts: note"):
        assert said in str(source)


def test_only_the_items_are_predicted_and_suggested_though_all_tables_count_from_1(untimed, tmp_path):
    tables, taste = untimed
    model = el.EmbeddingClassifierCV(el.Tables(tables, "customers")).fit(range(1, 41), taste[:40])
    assert model.ids_ == list(range(1, 61)) and model.score(range(41, 61), taste[40:]) > 0.85
    assert set(model.suggest(100)["id"]) == set(range(41, 61))
    el.save(model, tmp_path / "shop.elk")
    loaded = el.load(tmp_path / "shop.elk")
    np.testing.assert_array_equal(loaded.predict_proba(model.ids_), model.predict_proba(model.ids_))
    assert str(loaded.graph_or_losses) == str(model.graph_or_losses)
    np.testing.assert_allclose(loaded.fit(range(1, 41), taste[:40]).embedding_, model.embedding_, atol=1e-5)


def test_values_and_several_labels_beside_another_source(untimed):
    tables, taste = untimed
    spent = np.log(tables["orders"].groupby("customer_id")["amount"].sum())
    extra = el.Features(pd.DataFrame({"age": np.arange(70.0) % 7}, index=range(70, 0, -1)))
    sources = [extra, el.Tables(tables, "customers")]
    assert (
        el.EmbeddingRegressorCV(sources).fit(spent.index[:40], spent[:40]).score(spent.index[40:], spent[40:])
        > 0.8
    )
    marks = np.column_stack([taste, spent > spent.median()])
    model = el.EmbeddingClassifierCV(sources).fit(spent.index[:40], marks[:40])
    assert np.mean(model.predict(spent.index[40:]) == marks[40:]) > 0.8


def test_its_loss_goes_into_the_keras_layer(untimed):
    tables, taste = untimed
    model = el.EmbeddingClassifierCV(el.Tables(tables, "customers")).fit(range(1, 41), taste[:40])
    layer = el.ConstrainedEmbedding(model.loss_, 3)
    assert np.isfinite(np.asarray(layer(np.arange(5)))).all()


def test_composite_keys_and_links_within_a_table_and_twice_to_one():
    staff = pd.DataFrame(
        {"site": list("aabb"), "no": [1, 2, 1, 2], "boss_site": list("aaab"), "boss_no": [None, 1, 1, 1]}
    )
    shifts = pd.DataFrame({"site": list("bab"), "no": ["2", "1", "9"], "hours": [1, 2, 3]})
    source = el.Tables(
        {"staff": staff, "shifts": shifts},
        "staff",
        keys={"staff": ["site", "no"]},
        links={"staff.boss_site,boss_no": "staff"},
    )
    assert source.ids == [("a", 1), ("a", 2), ("b", 1), ("b", 2)]
    assert [link.rows.tolist() for link in source.database.links] == [[3, 0, -2], [-1, 0, 0, 2]]
    assert (
        "1 dangling keys" in str(source) and "1 empty keys" in str(source) and "shifts: 3 rows" in str(source)
    )
    assert any("staff by boss_site" in title for title in titles(source))

    accounts, moves = (
        pd.DataFrame({"id": [1, 2, 3]}),
        pd.DataFrame({"from_account_id": [1, 2], "toAccountId": [3.0, 1.0]}),
    )
    source = el.Tables({"accounts": accounts, "moves": moves}, "accounts")
    assert [link.rows.tolist() for link in source.database.links] == [[0, 1], [2, 0]]


def test_an_edge_list_with_two_kinds_of_ends_is_enough():
    ratings = pd.DataFrame({"user_id": [1, 1, 2, 3], "film_id": [1, 2, 2, 7], "stars": [5, 1, 2, 4]})
    assert el.Tables({"ratings": ratings}, "users").ids == [1, 2, 3]
    assert el.Tables({"ratings": ratings}, "films").ids == [1, 2, 7]
    assert links_of(el.Tables({"user_ratings": ratings}, "user_ratings"))["user_ratings.user_id"] == "user"


def test_a_path_that_would_explode_is_cut():
    people = pd.DataFrame({"person_id": range(400)})
    visits = pd.DataFrame(
        {"person_id": range(400), "pub_id": np.arange(400) // 2, "city_id": 1, "price": range(400)}
    )
    database = el.Tables({"people": people, "visits": visits}, "people").database
    walker = Walker(database, np.arange(400))
    found = {name_of(database, path): walker.bags(path) for path in paths_of(database)[1:]}
    assert found["visits of city of visits"] is None and set(found["visits of pub of visits"].counts) == {2}


def test_a_newer_database_is_read_alike_and_gives_the_same_titles(shop):
    tables = shop()[0]
    older = tables | {
        name: tables[name][tables[name]["date"] < "2023-10-01"] for name in ("orders", "questions")
    }
    before = el.Tables(older, "questions", outcomes="gone", horizon="60 days")
    after = before.with_tables(tables | {"more": tables["orders"]})
    assert links_of(after) == links_of(before) and len(after) > len(before) and "60 days" in str(after)
    with pytest.raises(ValueError, match="lack .'orders.amount'."):
        before.with_tables(tables | {"orders": tables["orders"].drop(columns="amount")})
    assert set(titles(before)) <= set(titles(after))


def changed(tables, name, **columns):
    return tables | {name: tables[name].assign(**columns)}


@pytest.mark.parametrize(
    "change, arguments, message",
    [
        (lambda t: changed(t, "customers", customer_id=1), {}, r"customers.customer_id repeats 1.*keys"),
        (lambda t: changed(t, "orders", customer_id="x"), {}, r"orders.customer_id matches .* none .*links="),
        (
            lambda t: changed(t, "lines", product_id=lambda f: f["product_id"] + 9),
            {},
            "lines.product_id .* only",
        ),
        (lambda t: changed(t, "orders", time=lambda f: f["date"]), {}, r"orders.date or orders.time.*times="),
        (
            lambda t: changed(t, "questions", date=lambda f: f["date"].shift()),
            {},
            "questions.date is empty in 1",
        ),
        (lambda t: changed(t, "orders", date=3), {"times": {"orders": "date"}}, "plain numbers"),
        (
            lambda t: changed(t, "customers", created_at=pd.Timestamp(2020, 1, 1)),
            {"items": "customers"},
            "created_at",
        ),
        (lambda t: changed(t, "orders", date="2023-Q1"), {}, "Is orders.date the time"),
        (lambda t: changed(t, "questions", date="June"), {}, "Is questions.date the time"),
        (dict, {"items": "orders"}, "'lines' that has no time"),
        (dict, {"items": "sales"}, "items names the table 'sales'"),
        (dict, {"links": {"orders.client": "customers"}}, "links names orders.client"),
        (dict, {"links": {"orders.customer_id": "customer"}}, "is the table 'customers' meant"),
        (dict, {"links": {"orders.amount": "lines"}}, "no key"),
        (dict, {"times": {"orders": "note"}}, "dates or numbers in orders.note"),
        (dict, {"outcomes": ["left"]}, "outcomes names questions.left"),
        (dict, {"horizon": 90}, "such as '90 days'"),
        (dict, {"items": "customers", "horizon": "9 days"}, "needs the items' time"),
        (lambda t: t | {"orders": [1]}, {}, "DataFrame for the table 'orders'"),
    ],
)
def test_a_doubt_or_a_fault_names_its_column_and_argument(shop, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        el.Tables(change(shop(0, 10)[0]), **{"items": "questions", **arguments})


def test_the_day_of_signing_up_is_no_time_to_ask_at(untimed):
    tables = changed(untimed[0], "customers", signup_date="2020-01-01", birth_date=pd.Timestamp(1980, 1, 1))
    assert "each sees all rows" in str(el.Tables(tables, "customers"))


def test_odd_tables_are_taken_and_left_as_they_were(untimed):
    tables, taste = untimed
    tables = changed(tables, "orders", tags=lambda f: [[1]] * len(f), blank=None, wild=np.inf, paid="yes")
    tables |= {
        "customers": tables["customers"].set_index("customer_id"),
        "refunds": tables["orders"][["order_id"]][:0],
    }
    copies = {name: table.copy() for name, table in tables.items()}
    with pytest.warns(UserWarning, match="orders.tags holds lists"):
        source = el.Tables(tables, "customers")
    assert (
        el.EmbeddingClassifierCV(source).fit(range(1, 41), taste[:40]).score(range(41, 61), taste[40:]) > 0.85
    )
    for name, table in tables.items():
        pd.testing.assert_frame_equal(table, copies[name])


@pytest.mark.parametrize(("fraction", "key"), [(0, ["order"]), (0.25, [])])
def test_amounts_that_all_differ_are_no_key(untimed, fraction, key):
    tables, _ = untimed
    orders = tables["orders"][["customer_id"]].assign(order=np.arange(len(tables["orders"])) + fraction)
    source = el.Tables(tables | {"orders": orders}, items="customers")
    assert list(source.database.keys.get("orders", ())) == key
