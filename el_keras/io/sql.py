"""Reads the tables of an SQL database, with the keys that it declares. No message shows a password.

Rows come through SQLAlchemy, and are packed into Arrow arrays as they arrive. The SQL-to-Arrow libraries are
too strict: ConnectorX 0.4.6 and ADBC 1.13 fail on an empty string in an SQLite column of numbers, and
ConnectorX on a NUMERIC of 31 digits.
"""

from __future__ import annotations

import sqlite3
import warnings
from collections.abc import Callable, Collection
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
import sqlalchemy as sql

from el_keras import _memory
from el_keras.io.sql_columns import Column, fetch
from el_keras.io.stored import Selection, Stored, unread_target

Reached = Callable[[Stored], Collection[str]]

_FIRST_ROWS = 10_000
_COPIES = 3  # of the tables, at the least: as they were read, with their types, and summarised
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}


def parsed_url(given: Any) -> sql.URL:
    try:
        url = sql.make_url(given)
    except (sql.exc.ArgumentError, ValueError):
        url = None
    if url is None or (url.password and "@" in f"{url.host}{url.database}"):
        raise ValueError(
            "Expected a database's URL such as postgresql://user:password@host/name. Within a password, "
            "write @ as %40."
        )
    if url.drivername in ("postgres", "postgresql"):
        older = find_spec("psycopg2") and not find_spec("psycopg")
        url = url.set(drivername="postgresql+psycopg" + ("2" if older else ""))
    if url.drivername in ("mysql", "mariadb") and not find_spec("MySQLdb"):
        url = url.set(drivername=f"{url.drivername}+pymysql")
    return url


def sqlite_url(path: Path) -> sql.URL:
    return sql.URL.create("sqlite", database=str(path))


def read_sql(url: sql.URL, selection: Selection, reached: Reached | None = None) -> Stored:
    """`reached` says, from the first rows of all tables, which are to be read whole."""
    name = f"the {url.get_backend_name()} database {Path(url.database or '').name!r}"
    try:
        with _engine(url).connect() as connection:  # which ends in a rollback
            _begin_reading(connection)
            return _read(name, connection, selection, reached)
    except ImportError as error:
        extra = _EXTRAS.get(url.get_backend_name())
        remedy = f"el_keras with the extra {extra!r}" if extra else "it"
        raise ValueError(f"Reading {name} needs the driver {error.name}; install {remedy}.") from None
    except MemoryError:
        raise
    except Exception as error:  # drivers raise all kinds
        message = " ".join(str(getattr(error, "orig", None) or error).split())
    secrets = [url.password, *(each for values in url.normalized_query.values() for each in values)]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    # Raised out here, so that a traceback does not show the driver's error with it.
    raise ValueError(f"Cannot read {name}: {message[:400].rstrip('.')}.")


def _engine(url: sql.URL) -> sql.Engine:
    if url.get_backend_name() != "sqlite":
        return sql.create_engine(url, poolclass=sql.NullPool)
    address = f"{Path(url.database or '').absolute().as_uri()}?mode=ro"
    connection = sqlite3.connect(address, uri=True)
    # SQLite takes any bytes for text. Escaped, those that are no UTF-8 still tell keys apart.
    connection.text_factory = partial(str, encoding="utf-8", errors="backslashreplace")
    return sql.create_engine("sqlite://", creator=lambda: connection, poolclass=sql.NullPool)


def _begin_reading(connection: sql.Connection) -> None:
    """One transaction, so that all tables are of one moment, in which the server refuses any change."""
    if (dialect := connection.dialect.name) == "postgresql":
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
    elif dialect in ("mysql", "mariadb"):
        connection.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
    elif dialect == "sqlite":
        connection.exec_driver_sql("BEGIN")


def _read(name: str, connection: sql.Connection, selection: Selection, reached: Reached | None) -> Stored:
    if connection.dialect.name in ("mysql", "mariadb") and not connection.dialect.default_schema_name:
        raise ValueError("the URL must end in a database's name, as in mysql://user@host/shop")
    with warnings.catch_warnings(
        action="ignore", category=sql.exc.SAWarning
    ):  # of types that it does not know
        stored, declared = _catalogue(name, connection, selection)
    unusable: list[str] = []

    def load(table: str, limit: int | None) -> None:
        before = list(stored.frames[table])
        usable = {
            each: declared[table][each]
            for each in before
            if declared[table][each].is_usable(connection, table)
        }
        stored.frames[table] = fetch(connection, table, usable, stored.keys.get(table, ()), limit)
        lost = [each for each in before if each not in stored.frames[table]]
        stored.drop_columns(table, lost)
        unusable.extend(f"{table}.{each}" for each in lost)

    for table in list(stored.frames):
        load(table, _FIRST_ROWS)
    stored.partial = {table for table, frame in stored.frames.items() if len(frame) == _FIRST_ROWS}
    if stored.partial and reached:
        for table in sorted(stored.partial - {selection.items, *reached(stored)}):
            stored.drop_table(table)
            stored.warnings.append(f"No link reaches the table {table!r}, so it is not read.")
    _check_size(connection, stored)
    while stored.partial:
        load(stored.partial.pop(), None)
    if unusable:
        stored.warnings.append(f"Left out, as bytes, arrays, JSON or other objects: {', '.join(unusable)}.")
    return stored


def _catalogue(
    name: str, connection: sql.Connection, selection: Selection
) -> tuple[Stored, dict[str, dict[str, Column]]]:
    """The tables without their rows, and their columns. Of the views only the items': they repeat tables."""
    inspector, dialect = sql.inspect(connection), connection.dialect.name
    tables, repeating = inspector.get_table_names(), inspector.get_view_names()
    if dialect == "postgresql":  # the rows of a partition, or of a table that inherits, are in its parent too
        children = (
            "SELECT relname FROM pg_class JOIN pg_inherits ON inhrelid = oid WHERE pg_table_is_visible(oid)"
        )
        repeating += [*inspector.get_materialized_view_names(), *connection.scalars(sql.text(children))]
    names = {*tables, *repeating}
    chosen = [each for each in sorted(names) if each == selection.items or each not in repeating]
    types = {
        table: {column["name"]: column["type"] for column in inspector.get_columns(table)}
        for table in filter(selection.has, chosen)
    }
    stored = Stored(name, {table: pd.DataFrame(columns=list(types[table])) for table in types})
    for table in (each for each in types if each in tables):
        if key := inspector.get_pk_constraint(table)["constrained_columns"]:
            stored.keys[table] = key
        for link in inspector.get_foreign_keys(table):
            place = table, tuple(link["constrained_columns"])
            target, schema = _spelled(link["referred_table"], types), link["referred_schema"]
            if target in types and schema in (None, inspector.default_schema_name):
                onto = [_spelled(each, types[target]) for each in link["referred_columns"]]
                stored.links[place] = (target, onto) if onto else target
            else:
                stored.links.setdefault(place, unread_target(target, schema))
    ends = [
        *stored.keys.items(),
        *stored.links,
        *(to for to in stored.links.values() if isinstance(to, tuple)),
    ]
    keyed = {(table, column) for table, columns in ends for column in columns}
    selection.narrow(stored, names)
    return stored, {
        table: {
            # A domain of PostgreSQL has its type within it.
            column: Column(column, getattr(kind, "data_type", kind), dialect, (table, column) in keyed)
            for column, kind in types[table].items()
        }
        for table in types
    }


def _spelled(name: str, names: Collection[str]) -> str:
    """A link may write its target in another case."""
    return (
        name if name in names else next((each for each in names if each.casefold() == name.casefold()), name)
    )


def _check_size(connection: sql.Connection, stored: Stored) -> None:
    """Judged by the first rows' size. No more rows are counted than would fill the memory."""
    room, sizes = _memory.available() / _COPIES, {}
    for table in stored.partial:
        row_size = stored.frames[table].memory_usage(deep=True).sum() / _FIRST_ROWS
        rows: sql.Select[Any] = (
            sql.select(sql.literal_column("1")).select_from(sql.table(table)).limit(int(room / row_size) + 1)
        )
        count = connection.execute(sql.select(sql.func.count()).select_from(rows.subquery())).scalar_one()
        sizes[table] = count * row_size
    if sizes:
        _memory.require(
            _COPIES * sum(sizes.values()),
            f"What was counted of {stored.name}",
            f"the database is too large. Its largest table is {max(sizes, key=sizes.__getitem__)!r}. Leave "
            "tables or columns out with ignore (--ignore-table, --ignore-column), or give fewer rows",
        )
