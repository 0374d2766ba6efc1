"""Folders, SQLite and PostgreSQL, from Python and from the command line."""

import os
import sqlite3
import traceback
import uuid
import zipfile

import pandas as pd
import pytest
import sqlalchemy as sql

import el_keras as el
from el_keras.cli import main
from el_keras.io.sql import parsed_url

# The names say nothing, so only what is declared can link these tables.
SCHEMA = """
CREATE TABLE people (no INTEGER PRIMARY KEY, town TEXT, taste TEXT);
CREATE TABLE "odd ""name" (a TEXT, b BIGINT, price NUMERIC(6, 2), PRIMARY KEY (a, b));
CREATE TABLE sales (buyer INTEGER REFERENCES people (no), x TEXT, y BIGINT, sold TIMESTAMP, paid BOOLEAN,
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
            connection.exec_driver_sql(statement)
        for name, frame in rows.items():
            frame.to_sql(name, connection, if_exists="append", index=False)
    return ["ab"[each] for each in taste]


@pytest.fixture
def postgres():
    if not (given := os.environ.get("EL_KERAS_POSTGRES")):
        pytest.skip("needs a PostgreSQL server: set EL_KERAS_POSTGRES to its URL, as .ci/run does")
    name, url = f"shop_{uuid.uuid4().hex}", parsed_url(given)
    with sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    return (
        request.getfixturevalue("postgres")
        if request.param == "postgres"
        else sql.make_url(f"sqlite:///{tmp_path}/shop.db")
    )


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
