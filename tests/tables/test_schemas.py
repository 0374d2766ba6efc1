"""Schemas as people name them, with invented rows."""

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.sources.tables.paths import paths_of


class Draw:
    def __init__(self):
        self.random = np.random.default_rng(0)

    def __call__(self, among, size):
        return self.random.choice(np.arange(1, among + 1) if isinstance(among, int) else among, size)

    def dates(self, size, start="2022-01-01", days=700):
        return pd.Series(pd.Timestamp(start) + pd.to_timedelta(self(days, size), "D"))

    def hashes(self, size):
        return [self.random.bytes(8).hex() for _ in range(size)]

    def amounts(self, size):
        return self.random.gamma(3, 9, size).round(2)


def ids(size, first=1):
    return np.arange(first, first + size)


def frames(**tables):
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def asks(column, keys):
    dates = pd.to_datetime(["2023-03-01", "2023-06-01"])
    return {column: np.tile(keys, 2), "date": np.repeat(dates, len(keys))}


def northwind(draw):
    codes, who, ordered = [f"C{each}".upper() for each in draw.hashes(90)], draw(90, 800) - 1, draw.dates(800)
    companies = np.array([f"Firm {each}" for each in draw.hashes(90)])
    return (
        frames(
            asks=asks("CustomerID", codes),
            Customers={"CustomerID": codes, "CompanyName": companies},
            Employees={
                "EmployeeID": ids(9),
                "BirthDate": draw.dates(9, "1960-01-01"),
                "HireDate": draw.dates(9, "2018-01-01"),
                "ReportsTo": draw([2, 5], 9),
            },
            Orders={
                "OrderID": ids(800, 10248),
                "CustomerID": np.array(codes)[who],
                "EmployeeID": draw(9, 800),
                "OrderDate": ordered,
                "ShippedDate": ordered + pd.Timedelta(days=5),
                "ShipName": companies[who],
            },
            Order_Details={
                "OrderID": draw(ids(800, 10248), 2000),
                "ProductID": draw(77, 2000),
                "Quantity": draw(70, 2000),
            },
            Products={"ProductID": ids(77), "CategoryID": draw(8, 77), "UnitsInStock": draw(120, 77)},
            Categories={"CategoryID": ids(8)},
        ),
        (
            "asks>Customers Orders>Customers Orders>Employees Order_Details>Orders Order_Details>Products "
            "Products>Categories"
        ),
    )


def sakila(draw):
    edited, rented = pd.Timestamp("2024-02-15 04:57"), draw.dates(900)
    tables = frames(
        asks=asks("customer_id", ids(60)),
        customer={"customer_id": ids(60), "store_id": draw(2, 60), "create_date": edited},
        store={"store_id": ids(2), "manager_staff_id": ids(2)},
        staff={"staff_id": ids(2), "store_id": ids(2)},
        film={"film_id": ids(100), "release_year": 2006, "length": draw(ids(140, 46), 100)},
        film_actor={"actor_id": draw(30, 400), "film_id": draw(100, 400)},
        actor={"actor_id": ids(30)},
        inventory={"inventory_id": ids(300), "film_id": draw(100, 300), "store_id": draw(2, 300)},
        rental={
            "rental_id": ids(900),
            "rental_date": rented,
            "inventory_id": draw(300, 900),
            "customer_id": draw(60, 900),
            "return_date": rented + pd.Timedelta(days=4),
        },
    )
    tables |= {name: frame.assign(last_update=edited) for name, frame in tables.items() if name != "asks"}
    return tables, (
        "asks>customer customer>store store>staff staff>store film_actor>film film_actor>actor "
        "inventory>film inventory>store rental>inventory rental>customer"
    )


def olist(draw):
    customers, orders, products, bought = draw.hashes(300), draw.hashes(300), draw.hashes(40), draw.dates(300)
    people, kinds = draw.hashes(200), ["casa", "moda", "pet", "arte", "bebes", "audio"]
    reviewed = draw(300, 280) - 1
    tables = frames(
        orders={
            "order_id": orders,
            "customer_id": customers,
            "order_purchase_timestamp": bought,
            "order_delivered_customer_date": bought + pd.Timedelta(days=9),
        },
        customers={"customer_id": customers, "customer_unique_id": draw(people, 300)},
        order_items={
            "order_id": draw(orders, 400),
            "order_item_id": draw(3, 400),
            "product_id": draw(products, 400),
        },
        order_reviews={
            "review_id": draw(draw.hashes(900), 280),
            "order_id": np.array(orders)[reviewed],
            "review_creation_date": bought[reviewed].to_numpy() + pd.Timedelta(days=10),
            "review_answer_timestamp": bought[reviewed].to_numpy() + pd.Timedelta(days=12),
        },
        products={"product_id": products, "product_category_name": draw(kinds, 40)},
        translation={"product_category_name": kinds, "english": list("abcdef")},
    )
    return {f"olist_{name}_dataset": frame for name, frame in tables.items()}, (
        "orders>customers order_items>orders order_items>products order_reviews>orders products>translation"
    )


def django(draw):
    placed = draw.dates(500)
    return frames(
        asks=asks("user_id", ids(80)),
        auth_user={"id": ids(80), "date_joined": draw.dates(80, "2019-01-01"), "last_login": draw.dates(80)},
        shop_profile={"id": ids(80), "user_id": ids(80)[::-1], "height": draw.amounts(80)},
        shop_order={"id": ids(500), "user_id": draw(80, 500), "created": placed, "modified": placed},
        shop_orderitem={
            "id": ids(900),
            "order_id": draw(500, 900),
            "product_id": draw(30, 900),
            "quantity": draw(4, 900),
        },
        shop_product={"id": ids(30), "parent_product_id": draw(5, 30), "price": draw.amounts(30)},
    ), (
        "asks>auth_user shop_profile>auth_user shop_order>auth_user shop_orderitem>shop_order "
        "shop_orderitem>shop_product shop_product>shop_product"
    )


def jaffle(draw):
    customers, orders, skus = draw.hashes(50), draw.hashes(400), [f"JAF-00{each}" for each in range(9)]
    return frames(
        raw_customers={"id": customers},
        raw_orders={"id": orders, "customer": draw(customers, 400), "ordered_at": draw.dates(400)},
        raw_items={"id": draw.hashes(700), "order_id": draw(orders, 700), "sku": draw(skus, 700)},
        raw_products={"sku": skus, "price": draw(20, 9)},
    ), "raw_orders>raw_customers raw_items>raw_orders raw_items>raw_products"


def lahman(draw):
    players = draw.hashes(70)
    seasons = pd.DataFrame(
        [(each, year) for year in range(2010, 2016) for each in players], columns=["playerID", "yearID"]
    )
    return frames(
        asks=seasons,
        People={
            "playerID": players,
            "birthYear": draw(ids(15, 1975), 70),
            "finalGame": draw.dates(70, "2011-01-01", 1900),
        },
        Batting=seasons.sample(300, random_state=0).assign(
            teamID=draw(["BOS", "NYA"], 300), G=draw(162, 300)
        ),
        Teams={"yearID": np.repeat(ids(6, 2010), 2), "teamID": ["BOS", "NYA"] * 6, "W": draw(99, 12)},
    ), "asks>People Batting>People"


def hospital(draw):
    """Every table counts its own rows in ROW_ID."""
    patients, stays, tests = ids(60, 10**4) ** 2, ids(150, 500) ** 2, ids(30, 50_800)
    who, admitted, stay = draw(patients, 150), draw.dates(150), draw(150, 600) - 1
    return frames(
        ADMISSIONS={"ROW_ID": ids(150), "SUBJECT_ID": who, "HADM_ID": stays, "ADMITTIME": admitted},
        PATIENTS={"ROW_ID": ids(60), "SUBJECT_ID": patients},
        LABEVENTS={"ROW_ID": ids(600), "HADM_ID": stays[stay], "ITEMID": draw(tests, 600)},
        D_LABITEMS={"ROW_ID": ids(30), "ITEMID": tests},
    ), "ADMISSIONS>PATIENTS LABEVENTS>ADMISSIONS LABEVENTS>D_LABITEMS"


def tpc_h(draw):
    return frames(
        customer={"c_custkey": ids(90), "c_nationkey": draw(25, 90)},
        nation={"n_nationkey": ids(25)},
        orders={"o_orderkey": ids(300), "o_custkey": draw(90, 300)},
        lineitem={"l_orderkey": draw(300, 900), "l_quantity": draw(50, 900)},
    ), "customer>nation orders>customer lineitem>orders"


def blog(draw):
    return frames(
        blog_post={"id": ids(80), "uuid": draw.hashes(80)},
        auth_tag={"id": ids(20)},
        site_post_tags={"id": ids(200), "post_id": draw(80, 200), "tag_id": draw(20, 200)},
    ), "site_post_tags>blog_post site_post_tags>auth_tag"


def by_values(draw):
    mails, numbers = (
        [f"{each}@example.org" for each in draw.hashes(60)],
        ids(400, 5000).astype(str).astype(object),
    )
    numbers[::40] = "C" + numbers[::40]
    return frames(
        customers={"customer_id": ids(60), "email": mails, "visits": draw(9, 60)},
        letters={"recipient": draw(mails, 200)},
        invoices={"InvoiceNo": numbers, "custid": draw(60, 400)},
        lines={"InvoiceNo": draw(numbers, 900)},
        visits={"visit_id": ids(300), "customer_id": draw(60, 300)},
    ), "letters>customers invoices>customers lines>invoices visits>customers"


def links_of(source):
    found = [
        (link.table, link.target) for link in source.database.links if link.target in source.schema.types
    ]
    return {">".join(each).replace("olist_", "").replace("_dataset", "") for each in found}


@pytest.mark.parametrize(
    "make, arguments, times, unused",
    [
        (northwind, {}, {"asks": "date", "Orders": "OrderDate", "Employees": "HireDate"}, []),
        (sakila, {}, {"asks": "date", "rental": "rental_date"}, ["create_date", "last_update"]),
        (
            olist,
            {"times": {"olist_orders_dataset": "order_purchase_timestamp"}},
            {
                "olist_orders_dataset": "order_purchase_timestamp",
                "olist_order_reviews_dataset": "review_creation_date",
            },
            ["order_delivered_customer_date", "review_answer_timestamp"],
        ),
        (django, {}, {"asks": "date", "auth_user": "date_joined", "shop_order": "created"}, ["last_login"]),
        (jaffle, {}, {"raw_orders": "ordered_at"}, []),
        (lahman, {"horizon": 1}, {"asks": "yearID", "Batting": "yearID", "Teams": "yearID"}, ["finalGame"]),
        (hospital, {"horizon": 0}, {"ADMISSIONS": "ADMITTIME"}, []),
        (tpc_h, {}, {}, []),
        (blog, {}, {}, []),
        (by_values, {}, {}, []),
    ],
)
def test_a_usual_schema_is_read_without_a_question(make, arguments, times, unused):
    tables, links = make(Draw())
    source = el.Tables(tables, next(iter(tables)), **arguments)
    assert links_of(source) == set(links.split())
    assert source.database.time_columns == times
    assert {name for names in source.schema.unused.values() for name in names} >= set(unused)
    assert {path.end for path in paths_of(source.database)} >= set(tables)
    assert source.with_tables(tables).schema == source.schema


def test_one_table_with_a_name_of_another_kind_turns_no_link_around():
    tables = olist(Draw())[0]
    tables["translation"] = tables.pop("olist_translation_dataset")
    orders = tables["olist_orders_dataset"]
    tables["olist_order_reviews_dataset"] = pd.DataFrame({"order_id": orders["order_id"], "score": 3})
    source = el.Tables(
        tables, "olist_orders_dataset", times={"olist_orders_dataset": "order_purchase_timestamp"}
    )
    assert links_of(source) == set(olist(Draw())[1].split())


def test_a_few_repeats_are_a_fault_of_the_key_and_no_history():
    tables = lahman(Draw())[0]
    tables["Teams"] = tables["Teams"][:3]
    with pytest.raises(ValueError, match="The key Teams.teamID repeats 'BOS'"):
        el.Tables(tables, "asks")


@pytest.mark.parametrize("asked, happened, first", [("woche", "woche", 1), ("stichtag", "tag", 44_000)])
def test_a_number_that_may_time_the_one_question_about_each_row_is_asked_about(asked, happened, first):
    draw = Draw()
    tables = frames(
        asks={"member_id": ids(100), asked: draw(ids(30, first + 10), 100)},
        members={"id": ids(100)},
        visits={"member_id": draw(100, 900), happened: draw(ids(52, first), 900)},
    )
    unnamed = {name: frame.rename(columns={frame.columns[0]: "kdnr"}) for name, frame in tables.items()}
    for each in (tables, unnamed):
        with pytest.raises(ValueError, match=f"Is asks.{asked} the time"):
            el.Tables(each, "asks")
    # A copy of the member's age in each visit does not change, so it is no time.
    ages = draw(ids(50, 20), 101)
    tables = {name: frame.iloc[:, :1].assign(age=ages[frame.iloc[:, 0]]) for name, frame in tables.items()}
    assert not el.Tables(tables, "asks").database.timed


def test_the_question_about_an_orders_lines_offers_the_orders_time_as_a_shell_takes_it():
    draw = Draw()
    tables = frames(
        asks=asks("product_id", ids(30)),
        products={"id": ids(30)},
        lines={"order_id": draw(200, 500), "product_id": draw(30, 500)},
    )
    tables["web orders"] = pd.DataFrame({"id": ids(200), "created_at": draw.dates(200)})
    with pytest.raises(ValueError, match="--time-column 'web orders.created_at'"):
        el.Tables(tables, "asks")
    assert "lines" in el.Tables(tables, "asks", times={"web orders": "created_at"}).database.times


def test_the_day_of_an_export_or_of_a_last_row_times_no_item():
    tables = sakila(Draw())[0]
    del tables["asks"]
    last = tables["rental"].groupby("customer_id")["rental_date"].max()
    tables["customer"]["last_seen"] = last.to_numpy()
    assert not el.Tables(tables, "customer").database.timed


def test_arrow_types_and_categories_of_dates_give_the_same_links_and_times():
    tables = northwind(Draw())[0]
    others = {name: frame.convert_dtypes(dtype_backend="pyarrow") for name, frame in tables.items()}
    others["asks"] = tables["asks"].astype("category")
    assert el.Tables(others, "asks").schema == el.Tables(tables, "asks").schema


def test_one_error_lists_every_doubt_and_its_answers_work():
    draw = Draw()
    tables = frames(
        asks=asks("customer_id", ids(100)),
        raw_customers={"id": ids(100)},
        raw_orders={"id": ids(300), "user_id": draw(100, 300), "ShipVia": draw(3, 300), "week": "2023-W05"},
        shippers={"id": ids(3)},
    )
    with pytest.raises(ValueError, match="3 things") as caught:
        el.Tables(tables, "asks")
    for flag in (
        "raw_orders.user_id=raw_customers",
        "raw_orders.ShipVia=shippers",
        "--time-column raw_orders.week",
    ):
        assert flag in str(caught.value)
    assert "=raw_orders" not in str(caught.value)
    links = {"raw_orders.user_id": "raw_customers", "raw_orders.ShipVia": "shippers"}
    assert len(links_of(el.Tables(tables, "asks", links=links, times={"raw_orders": None}))) == 3


def test_seasons_that_nothing_names_as_times_are_asked_about():
    tables = {
        name: frame.rename(columns={"yearID": "edition_id"}) for name, frame in lahman(Draw())[0].items()
    }
    with pytest.raises(ValueError, match="Is asks.edition_id the time"):
        el.Tables(tables, "asks")
    source = el.Tables(tables, "asks", times={"asks": "edition_id"})
    assert source.database.time_columns == dict.fromkeys(["asks", "Batting", "Teams"], "edition_id")
    assert "edition" not in source.tables


def test_a_table_with_the_same_counting_keys_is_asked_about():
    tables = frames(customers={"id": ids(50), "age": 7}, spending={"id": ids(50), "amount": 2.5})
    with pytest.raises(ValueError, match="--link spending.id=customers"):
        el.Tables(tables, "customers")
    with pytest.warns(UserWarning, match="No link reaches 'spending'"):  # two rows agree by chance
        el.Tables({name: frame[:2] for name, frame in tables.items()}, "customers")


def test_a_table_that_no_link_reaches_is_named_and_not_kept():
    tables = by_values(Draw())[0] | frames(staff={"login": ["ann", "bo"], "token": ["x1", "x2"]})
    with pytest.warns(UserWarning, match="No link reaches 'staff'"):
        assert "staff" not in el.Tables(tables, "customers").get_config()["tables"]


def test_a_shared_key_of_tenant_and_id_is_no_link():
    rows = {"tenant_id": np.repeat([1, 2], 20), "id": np.tile(ids(20), 2)}
    keys = dict.fromkeys(["customers", "products"], ["tenant_id", "id"])
    assert not links_of(el.Tables(frames(customers=rows, products=rows), "customers", keys=keys))


@pytest.mark.parametrize("first", [10**16, 2**63 + 5, 10**25])
def test_long_keys_stay_exact_beside_a_gap(first):
    keys = [first + each for each in range(40)]
    tables = frames(cards={"id": keys}, uses={"card_id": pd.Series([*keys, None], dtype=object)})
    source = el.Tables(tables, "cards")
    assert source.ids == keys and source.database.links[0].rows.tolist() == [*range(40), -1]


def test_polars_keeps_long_keys_and_rounded_ones_are_refused():
    import polars as pl

    keys = [10**16 + each for each in range(40)]
    tables = {"cards": pl.DataFrame({"id": keys}), "uses": pl.DataFrame({"card_id": [*keys, None]})}
    assert el.Tables(tables, "cards").database.links[0].rows.tolist() == [*range(40), -1]
    with pytest.raises(ValueError, match="uses.card_id holds floats"):
        el.Tables(tables | {"uses": tables["uses"].to_pandas()}, "cards")


@pytest.mark.parametrize("logins, rows", [(["ann", "bo"], [0, 1]), (["ann", "Ann"], [1, -2])])
def test_case_counts_only_where_it_tells_keys_apart(logins, rows):
    tables = frames(users={"login": logins}, orders={"buyer": ["Ann", "bo "]})
    source = el.Tables(tables, "users", links={"orders.buyer": "users.login"})
    assert source.database.links[0].rows.tolist() == rows


def test_each_of_many_tables_gets_its_path():
    draw = Draw()
    logs = {f"log{each}": {"member_id": draw(30, 60)} for each in range(30)}
    database = el.Tables(frames(members={"member_id": ids(30)}, **logs), "members").database
    assert sorted(path.end for path in paths_of(database)) == sorted(database.frames)


def test_a_second_id_is_no_attribute_and_a_deciding_measure_is_one():
    age = Draw()(ids(50, 20), 200)
    source = el.Tables(frames(people={"id": ids(200), "crm_id": ids(200, 5000), "age": age}), "people")
    with pytest.warns(UserWarning, match="'age' alone gives the label away"):
        model = el.EmbeddingClassifierCV(source).fit(ids(80), age[:80] > 45)
    assert "not used: crm_id" in str(source) and model.score(ids(120, 81), age[80:] > 45) > 0.9
