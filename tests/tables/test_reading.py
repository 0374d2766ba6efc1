"""Folders, SQLite, PostgreSQL and MariaDB, from Python and from the command line."""

import os
import sqlite3
import traceback
import uuid
import zipfile

import pandas as pd
import pyarrow.parquet
import pytest
import sqlalchemy as sql

import el_keras as el
from el_keras.cli import main
from el_keras.io.databases import read_stored
from el_keras.io.sql import parsed_url

# The names say nothing, so only what is declared can link these tables.
SCHEMA = """
CREATE TABLE people (no INTEGER PRIMARY KEY, town TEXT, taste TEXT);
CREATE TABLE "odd ""name" (a VARCHAR(9), b BIGINT, price NUMERIC(6, 2), PRIMARY KEY (a, b));
CREATE TABLE sales (buyer INTEGER REFERENCES people (no), x VARCHAR(9), y BIGINT, sold TIMESTAMP,
    paid BOOLEAN,
    FOREIGN KEY (x, y) REFERENCES "odd ""name" (a, b));
CREATE VIEW asked AS SELECT no AS person_id, taste FROM people
"""
LARGE = 2**60  # keys that a float cannot tell apart


def fill(url, shop):
    tables, taste = shop()
    sales = tables["lines"].merge(tables["orders"])
    rows = {
        "people": tables["customers"]
        .set_axis(["no", "town"], axis=1)
        .assign(taste=pd.Series(["ab"[each] for each in taste[:40]])),
        'odd "name': pd.DataFrame({"a": "k", "b": LARGE + tables["products"]["product_id"], "price": 2.5}),
        "sales": pd.DataFrame(
            {
                "buyer": sales["customer_id"],
                "x": "k",
                "y": (LARGE + sales["product_id"]).astype("Int64").mask(sales.index == 0),
                "sold": sales["date"],
                "paid": True,
            }
        ),
    }
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        for statement in SCHEMA.split(";"):
            if connection.dialect.name == "mysql":
                statement = statement.replace('"odd ""name"', '`odd "name`')
            connection.exec_driver_sql(statement)
        for name, frame in rows.items():
            frame.to_sql(name, connection, if_exists="append", index=False)
    return ["ab"[each] for each in taste]


def new_database(variable, server):
    if not (given := os.environ.get(variable)):
        pytest.skip(f"needs a {server} server: set {variable} to its URL, as .ci/with-databases does")
    name, url = f"shop_{uuid.uuid4().hex}", parsed_url(given)
    run(url, f"CREATE DATABASE {name}")
    yield url.set(database=name)
    run(url, f"DROP DATABASE {name}")


def run(url, script):
    with sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool).connect() as connection:
        for statement in script.split(";"):
            connection.exec_driver_sql(statement)


@pytest.fixture
def postgres():
    yield from new_database("EL_KERAS_POSTGRES", "PostgreSQL")


@pytest.fixture
def mariadb():
    yield from new_database("EL_KERAS_MYSQL", "MariaDB")


@pytest.fixture
def sqlite(tmp_path):
    return sql.make_url(f"sqlite:///{tmp_path}/shop.db")


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def in_small_pieces(monkeypatch):
    monkeypatch.setattr("el_keras.io.sql._FIRST_ROWS", 3)
    monkeypatch.setattr("el_keras.io.sql_columns._ROWS_AT_ONCE", 2)


@pytest.fixture
def queries():
    sent = []

    def note(connection, cursor, statement, *others):
        sent.append(" ".join(statement.split()))

    sql.event.listen(sql.Engine, "before_cursor_execute", note)
    yield sent
    sql.event.remove(sql.Engine, "before_cursor_execute", note)


def values(column):
    return [None if pd.isna(each) else each for each in column]


def test_from_a_database_to_a_file_of_predictions(url, shop, tmp_path, capsys):
    truth, address = (
        fill(url, shop),
        url.set(drivername=url.get_backend_name()).render_as_string(hide_password=False),
    )
    database = el.read_tables(address, "people").database
    assert {str(link): link.target for link in database.links} == {
        "sales.buyer": "people",
        "sales.x,y": 'odd "name',
    }
    assert len(set(database.links[1].rows)) == 13 and database.time_columns == {"sales": "sold"}
    assert "asked" not in database.frames and len(el.read_tables(url, "asked")) == 60

    model, out, report = (str(tmp_path / name) for name in ("shop.elk", "out.csv", "report.html"))
    command = ["fit", "--tables", address, "--items", "people", "--label-column", "taste"]
    assert main([*command, "--model", model, "--predictions", out, "--report", report]) == 0
    found = pd.read_csv(out)
    assert found["id"].tolist() == list(range(1, 61)) and (found["label"] == truth)[40:].mean() > 0.85
    with zipfile.ZipFile(model) as archive:
        stored = b"".join(map(archive.read, archive.namelist())).decode("latin-1")
    said = "".join(capsys.readouterr())
    assert "sales.buyer links to people" in said and "outcomes: taste" in said
    assert not url.password or url.password not in stored + said + (tmp_path / "report.html").read_text()


def test_pictures_are_left_out_by_name_and_never_fetched(url, queries):
    kind, picture = ("BYTEA", "'\\xffd8ff'") if "postgres" in url.drivername else ("BLOB", "x'ffd8ff'")
    run(url, f"CREATE TABLE pets (id INTEGER PRIMARY KEY, age INTEGER, photo {kind}, extra JSON)")
    run(url, f"INSERT INTO pets VALUES (1, 3, NULL, '[1]'), (2, 9, {picture}, '[2]')")
    queries.clear()
    with pytest.warns(UserWarning, match="pets.photo, pets.extra"):
        pets = el.read_tables(url, "pets").tables["pets"]
    assert pets.to_dict("list") == {"id": [1, 2], "age": [3, 9]}
    assert [each for each in queries if each.startswith("SELECT id")][0].startswith("SELECT id, age FROM")


def test_only_what_is_used_is_selected(url, queries, in_small_pieces):
    run(
        url,
        "CREATE TABLE pets (id INTEGER PRIMARY KEY, age INTEGER, secret INTEGER);"
        "CREATE TABLE journal (line INTEGER);"
        "INSERT INTO pets VALUES (1, 3, 0), (2, 9, 0), (3, 4, 0), (4, 5, 0);"
        "INSERT INTO journal VALUES (1), (2), (3), (4)",
    )
    for choice in ({"ignore": ["journal", "pets.secret"]}, {"only": {"pets": ["id", "age"]}}):
        queries.clear()
        frames = read_stored(url, "pets", **choice).frames
        assert list(frames) == ["pets"] and frames["pets"]["age"].tolist() == [3, 9, 4, 5]
        assert not [each for each in queries if "secret" in each or "journal" in each]
    queries.clear()
    with pytest.warns(UserWarning, match="No link reaches the table 'journal'"):
        assert list(read_stored(url, "pets", reached=lambda stored: []).frames) == ["pets"]
    assert ["LIMIT" in each for each in queries if "FROM journal" in each] == [True]
    with pytest.warns(UserWarning, match="'jurnal', which is not in"):
        assert len(read_stored(url, "pets", ["jurnal"]).frames["journal"]) == 4


def test_a_database_that_is_too_large_is_refused_before_it_is_read(
    url, queries, in_small_pieces, monkeypatch
):
    run(url, f"CREATE TABLE hits (n INTEGER); INSERT INTO hits VALUES {', '.join(['(1)'] * 500)}")
    monkeypatch.setattr("el_keras._memory.available", lambda: 4000)
    with pytest.raises(MemoryError, match="largest table is 'hits'.*--ignore-table"):
        el.read_tables(url, "hits")
    assert all("LIMIT" in each for each in queries if "FROM hits" in each)


def test_a_column_has_one_type_wherever_its_odd_value_stands(sqlite, in_small_pieces):
    run(
        sqlite,
        "CREATE TABLE t (id INTEGER PRIMARY KEY, amount REAL, owner INTEGER, code INTEGER, late, name TEXT);"
        f"INSERT INTO t VALUES (1, 2.5, {LARGE + 1}, 1, 1, 'NA'), (2, 3, NULL, 2, 2, 'a'), (3, 4,"
        "1, 3, 3, 'b'),"
        "(4, 5, 2, 4, 4, 'c'), (5, '', '', 'x7', x'ff', CAST(x'e9' AS TEXT))",
    )
    with pytest.warns(UserWarning, match="t.late"):
        frame = read_stored(sqlite, "t").frames["t"]
    assert {name: values(column) for name, column in frame.items()} == {
        "id": [1, 2, 3, 4, 5],
        "amount": [2.5, 3, 4, 5, None],
        "owner": [LARGE + 1, None, 1, 2, None],
        "code": ["1", "2", "3", "4", "x7"],
        "name": ["NA", "a", "b", "c", "\\xe9"],
    }


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
@pytest.mark.parametrize("first", [9 * 10**18, 10**24])
def test_decimal_keys_stay_exact(request, server, first, in_small_pieces):
    run(
        url := request.getfixturevalue(server),
        "CREATE TABLE cards (no NUMERIC(25) PRIMARY KEY, fee NUMERIC(5, 2));"
        "CREATE TABLE uses (paid_by NUMERIC(25) REFERENCES cards (no), amount INTEGER);"
        f"INSERT INTO cards VALUES (5, 1), (6, 1.25), ({first + 1}, 2), ({first + 2}, NULL);"
        f"INSERT INTO uses VALUES ({first + 2}, 1), (NULL, 2), (6, 3)",
    )
    cards = el.read_tables(url, "cards")
    assert list(map(int, cards.ids)) == [5, 6, first + 1, first + 2]
    assert cards.database.links[0].rows.tolist() == [3, -1, 1]
    assert values(cards.tables["cards"]["fee"]) == [1, 1.25, 2, None]


def test_the_types_of_postgres(postgres, in_small_pieces):
    run(
        postgres,
        "CREATE TYPE tier AS ENUM ('1', '2'); CREATE DOMAIN moment AS timestamptz;"
        "CREATE TABLE t (id uuid PRIMARY KEY, tier tier, until timestamp, seen moment, day date,"
        "wait interval,"
        "usage float8[], place point, span int4range);"
        f"INSERT INTO t VALUES ('{uuid.UUID(int=1)}', '1', 'infinity', '-infinity', 'infinity',"
        f"'2 days', '{{1}}',"
        f"'(1,2)', '[1,2)'), ('{uuid.UUID(int=2)}', '2', '2024-03-01 10:00', '2024-03-01 10:00+02',"
        "'2024-03-01',"
        "NULL, NULL, NULL, NULL)",
    )
    with pytest.warns(UserWarning, match="t.usage, t.place, t.span"):
        frame = read_stored(postgres, "t").frames["t"]
    assert {name: values(column) for name, column in frame.items()} == {
        "id": [str(uuid.UUID(int=1)), str(uuid.UUID(int=2))],
        "tier": ["1", "2"],
        "until": [None, pd.Timestamp("2024-03-01 10:00")],
        "seen": [None, pd.Timestamp("2024-03-01 08:00Z")],
        "day": [None, pd.Timestamp("2024-03-01")],
        "wait": [pd.Timedelta(days=2), None],
    }
    assert frame["tier"].dtype == "category"


def test_the_types_of_mariadb(mariadb, in_small_pieces):
    run(
        mariadb,
        "SET sql_mode = '';"
        "CREATE TABLE t (id binary(4) PRIMARY KEY, other binary(16), gone bit(1),"
        "n bigint unsigned, seen datetime);"
        "INSERT INTO t VALUES (x'f1f1f1f1', UNHEX(REPEAT('ab', 16)), 0, 1, '2024-03-01 10:00'),"
        f"(x'f2f2f2f2', NULL, 1, 2, '2024-03-02'), (x'f3f3f3f3', NULL, NULL, {2**64 - 1}, '0000-00-00')",
    )
    frame = read_stored(mariadb, "t").frames["t"]
    assert {name: values(column) for name, column in frame.items()} == {
        "id": ["f1f1f1f1", "f2f2f2f2", "f3f3f3f3"],
        "other": ["ab" * 16, None, None],
        "gone": [False, True, None],
        "n": ["1", "2", str(2**64 - 1)],
        "seen": [pd.Timestamp("2024-03-01 10:00"), pd.Timestamp("2024-03-02"), None],
    }
    assert frame["gone"].dtype == "boolean"
    with pytest.raises(ValueError, match="must end in a database's name"):
        el.read_tables(mariadb._replace(database=None), "t")


def test_inherited_rows_and_partitions_are_read_once(postgres):
    run(
        postgres,
        "CREATE TABLE people (no int PRIMARY KEY) PARTITION BY RANGE (no);"
        "CREATE TABLE early PARTITION OF people FOR VALUES FROM (0) TO (9);"
        "INSERT INTO people VALUES (1), (2);"
        "CREATE TABLE sales (buyer int REFERENCES people, amount int);"
        "CREATE TABLE recent () INHERITS (sales);"
        "INSERT INTO recent VALUES (1, 5), (2, 7)",
    )
    stored = read_stored(postgres, "people")
    assert {table: len(frame) for table, frame in stored.frames.items()} == {"people": 2, "sales": 2}
    assert stored.links == {("sales", ("buyer",)): ("people", ["no"])}


def test_a_link_to_a_table_that_is_not_read_is_no_amount_and_no_other_link(postgres):
    run(
        postgres,
        "CREATE SCHEMA auth; CREATE TABLE auth.users (id int PRIMARY KEY);"
        "INSERT INTO auth.users VALUES (1), (2);"
        "CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1), (2);"
        "CREATE TABLE sales (id int PRIMARY KEY, user_id int REFERENCES auth.users,"
        "clerk int REFERENCES users);"
        "INSERT INTO sales VALUES (1, 1, 2), (2, 2, 1)",
    )
    for ignore, clerks in (([], "users"), (["users"], "keys of users")):
        links = el.read_tables(postgres, "sales", ignore=ignore).database.links
        assert {str(link): link.target for link in links} == {
            "sales.user_id": "keys of users in auth",
            "sales.clerk": clerks,
        }


def test_a_duckdb_file_is_refused_by_name(tmp_path):
    (path := tmp_path / "shop.db").write_bytes(
        b"\x07" * 8 + b"DUCK" + (64).to_bytes(8, "little") + bytes(4076)
    )
    with pytest.raises(ValueError, match="DuckDB database.*EXPORT DATABASE"):
        el.read_tables(path, "people")


def test_large_keys_with_gaps_stay_exact_in_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"owner": [LARGE + 1, None]}), tmp_path / "pets.parquet")
    assert values(read_stored(tmp_path, "pets").frames["pets"]["owner"]) == [LARGE + 1, None]


def test_untidy_names_that_declare_nothing_give_true_predictions(url, shop, tmp_path):
    tables = shop(2, 120)[0]
    asked, orders = tables["questions"], tables["orders"]

    def mail(numbers):
        return numbers.map("p{}@example.org".format)

    rows = {
        "stg_Kunden": {"town": tables["customers"]["town"], "mail": mail(tables["customers"]["customer_id"])},
        "raw sales": {
            "BUYER": mail(orders["customer_id"]).str.upper(),
            "dt": orders["date"].dt.strftime("%Y%m%d").astype(int),
        },
        "tmp_q": {
            "who": mail(asked["customer_id"]),
            "Stichtag": asked["date"],
            "weg": asked["gone"].map({True: "ja", False: "nein"})[:480],
        },
    }
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        for name, columns in rows.items():
            pd.DataFrame(columns).to_sql(name, connection, index=False)
    address, out = url.render_as_string(hide_password=False), tmp_path / "out.csv"
    flags = ["--items", "tmp_q", "--label-column", "weg", "--horizon", "2 months"]
    assert main(["fit", "--tables", address, *flags, "--predictions", str(out)]) == 0
    later = asked[480:]
    found = pd.read_csv(out, index_col="id")["label"][mail(later["customer_id"]) + "|2024-01-26"]
    assert ((found == "ja").to_numpy() == later["gone"]).mean() > 0.8


def test_a_connection_only_reads(postgres):
    with sql.create_engine(postgres, poolclass=sql.NullPool).begin() as connection:
        connection.exec_driver_sql(
            "CREATE SEQUENCE counter; CREATE VIEW drawn AS SELECT nextval('counter') AS id"
        )
    with pytest.raises(ValueError, match="read-only transaction"):
        el.read_tables(postgres, "drawn")


def test_a_refused_password_is_in_no_message(postgres):
    for url in (
        postgres.set(password="wr@ng-s3cret"),
        postgres._replace(password=None).set(query={"password": "wr@ng-s3cret"}),
    ):
        with pytest.raises(ValueError, match="authentication failed") as caught:
            el.read_tables(url.render_as_string(hide_password=False), "people")
        assert "s3cret" not in "".join(traceback.format_exception(caught.type, caught.value, None))


@pytest.mark.parametrize(
    "address", ["nosuch://ann:s3cret@/shop", "nosuch://ann:a@s3cret@/shop", "nosuch:/ann:s3cret@/shop"]
)
def test_a_misspelled_url_is_not_repeated(address, tmp_path, capsys):
    assert main(["fit", "--tables", address, "--items", "people", "--model", str(tmp_path / "m.elk")]) == 2
    assert "s3cret" not in "".join(capsys.readouterr())


def test_an_sqlite_file_is_neither_made_nor_changed(tmp_path):
    with pytest.raises(FileNotFoundError):
        el.read_tables(f"sqlite:///{tmp_path}/absent.db", "people")
    with sqlite3.connect(path := tmp_path / "a #1.db") as connection:
        connection.executescript(
            "CREATE TABLE People (Id PRIMARY KEY); INSERT INTO People VALUES (4); CREATE TABLE t (who "
            "REFERENCES people (id)); INSERT INTO t VALUES (4)"
        )
    connection.close()
    before = path.read_bytes()
    assert "t.who links to People" in str(el.read_tables(path, "People"))
    assert main(["fit", "--tables", str(path), "--items", "People", "--model", str(path)]) == 2
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.fixture
def folder(shop, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    tables = shop()[0]
    tables["questions"]["gone"] = (
        tables["questions"]["gone"].astype(object).mask(tables["questions"].index >= 240)
    )
    tables["questions"].to_csv(folder / "questions.csv", index=False)
    tables["customers"].to_excel(folder / "customers.xlsx", index=False)
    tables["orders"].to_csv(folder / "orders.csv.gz", sep=";", decimal=",", date_format="%d.%m.%Y")
    tables["lines"].to_parquet(folder / "lines.parquet")
    tables["products"].to_json(folder / "products.jsonl", orient="records", lines=True)
    (folder / "README.md").write_text("Our shop.")
    return folder


def test_a_folder_of_any_formats_gives_the_same_as_the_frames(folder, shop):
    read, given = el.read_tables(folder, "questions"), el.Tables(shop()[0], "questions")
    assert sorted(str(read).splitlines()) == sorted(str(given).splitlines()) and read.ids == given.ids
    pd.testing.assert_frame_equal(read.tables["orders"], given.tables["orders"])
    (folder / "refunds.csv").write_text("order_id,reason\n")
    assert "refunds: 0 rows" in str(el.read_tables(folder, "questions"))
    fewer = el.read_tables(folder, "customers", ignore=["questions", "orders.note"])
    assert "questions" not in fewer.tables and "note" not in fewer.tables["orders"]


def test_the_command_scores_later_questions_by_their_customer_and_date(folder, shop, tmp_path, capsys):
    command = f"fit --tables {folder} --items questions --label-column gone --time-column orders.date".split()
    assert main([*command, "--horizon", "60 days", "--predictions", str(out := tmp_path / "out.csv")]) == 0
    found, truth = pd.read_csv(out)[240:], shop()[0]["questions"][240:]
    assert found["id"].iloc[0] == "1|2024-01-26" and (found["label"] == truth["gone"]).mean() > 0.8
    assert "later items" in capsys.readouterr().out
    assert (
        main(f"suggest --tables {folder} --items customers --ignore-table questions --out {out}2".split())
        == 0
    )
    assert pd.read_csv(f"{out}2")["id"].between(1, 60).all()


@pytest.mark.parametrize(
    "flags, message",
    [
        ("", "needs --items"),
        ("--items questions --label-column left", "has a column 'left'"),
        ("--items questions --link orders.amount", "TABLE.COLUMN=TABLE"),
        ("--items questions --time-column when", "TABLE.COLUMN in --time-column"),
        ("--items questions --key orders.customer_id", "orders.customer_id repeats"),
        ("--items questions --report {folder}/out.html", "lie within the input"),
    ],
)
def test_bad_flags_exit_2(folder, tmp_path, capsys, flags, message):
    assert main(f"fit --tables {folder} --model {tmp_path}/m.elk {flags.format(folder=folder)}".split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("ends", [("user", "film"), ("source", "target")])
def test_an_edge_list_that_is_more_than_a_graph_is_refused_with_a_way_that_works(tmp_path, capsys, ends):
    rows = [
        (user, 1 + user % 2 + 2 * (day % 3), f"2024-01-{day:02}")
        for user in range(1, 41)
        for day in range(1, 7)
    ]
    pd.DataFrame(rows, columns=[*ends, "date"]).to_csv(edges := tmp_path / "seen.csv", index=False)
    pd.DataFrame({"id": range(1, 31), "label": ["odd", "even"] * 15}).to_csv(tmp_path / "y.csv", index=False)
    rest = f"--labels {tmp_path}/y.csv --predictions {tmp_path}/out.csv".split()
    assert (
        main(["fit", "--edges", str(edges), "--source-column", ends[0], "--target-column", ends[1], *rest])
        == 2
    )
    way = (
        capsys.readouterr()
        .err.partition("as a table: ")[2]
        .partition(". For a graph")[0]
        .strip()
        .removesuffix(".")
    )
    assert main(["fit", *way.split(), *rest]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["label"].tolist()[30:] == ["odd", "even"] * 5
