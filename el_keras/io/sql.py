"""Reads every table of an SQL database, with the keys that it declares. No message shows a password."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
import sqlalchemy as sql

_ROWS_AT_ONCE = 100_000


@dataclass
class Stored:
    """Tables as they were read, and what their store declares, as `Tables` takes it."""

    name: str  # for messages
    frames: dict[str, pd.DataFrame]
    keys: dict[str, Any] = field(default_factory=dict)
    links: dict[Any, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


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
    return url


def sqlite_url(path: Path) -> sql.URL:
    return sql.URL.create("sqlite", database=str(path))


def read_sql(url: sql.URL, views: Collection[str], ignored: Collection[str]) -> Stored:
    """Of the views, only those that are named are read: they mostly repeat the tables."""
    name = f"the {url.get_backend_name()} database {Path(url.database or '').name!r}"
    try:
        with _engine(url).connect() as connection:  # which ends in a rollback
            _begin_reading(connection)
            return _stored(name, connection, views, ignored)
    except ImportError as error:
        remedy = "el_keras with the extra 'postgres'" if "postgres" in url.drivername else "it"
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
    return sql.create_engine(
        "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=sql.NullPool
    )


def _begin_reading(connection: sql.Connection) -> None:
    """One transaction, so that all tables are of one moment, in which the server refuses any change."""
    if (dialect := connection.dialect.name) == "postgresql":
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
    elif dialect in ("mysql", "mariadb"):
        connection.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
    elif dialect == "sqlite":
        connection.exec_driver_sql("BEGIN")


def _stored(
    name: str, connection: sql.Connection, views: Collection[str], ignored: Collection[str]
) -> Stored:
    inspector, stored = sql.inspect(connection), Stored(name, {})
    tables, derived = inspector.get_table_names(), inspector.get_view_names()
    if connection.dialect.name == "postgresql":  # the rows of a partition are in its parent too
        parts = (
            connection.exec_driver_sql("SELECT relname FROM pg_class WHERE relispartition").scalars().all()
        )
        tables, derived = (
            [each for each in tables if each not in parts],
            derived + inspector.get_materialized_view_names(),
        )
    tables = [each for each in tables if each not in ignored]
    for table in sorted(tables + [each for each in derived if each in views]):
        key = inspector.get_pk_constraint(table)["constrained_columns"] if table in tables else []
        query = sql.select(sql.text("*")).select_from(sql.table(table)).order_by(*map(sql.column, key))
        query = query.execution_options(stream_results=True)
        pieces = pd.read_sql_query(query, connection, chunksize=_ROWS_AT_ONCE, dtype_backend="numpy_nullable")
        stored.frames[table] = pd.concat(pieces, ignore_index=True)
        stored.keys |= {table: key} if key else {}
    spelling = {table.casefold(): table for table in tables} | {table: table for table in tables}
    for table in tables:
        for link in inspector.get_foreign_keys(table):
            target = spelling.get(link["referred_table"]) or spelling.get(link["referred_table"].casefold())
            if target and link["referred_schema"] in (None, inspector.default_schema_name):
                columns = {column.casefold(): column for column in stored.frames[target].columns}
                onto = [
                    each if each in stored.frames[target] else columns.get(each.casefold(), each)
                    for each in link["referred_columns"]
                ]
                stored.links[table, tuple(link["constrained_columns"])] = (target, onto) if onto else target
    return stored
