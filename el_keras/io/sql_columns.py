"""Selects the columns of an SQL table, and gives each one type, by its declaration and all its values."""

import datetime
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sql
from sqlalchemy.dialects import mysql, postgresql

from el_keras.sources.values import GAPS

_ROWS_AT_ONCE = 500  # small batches spare the garbage collector
_UUID_BYTES = 16
_NATIVE = ({str}, {bool}, {datetime.date}, {datetime.datetime}, {datetime.timedelta})
_BYTES = (sql.LargeBinary, sql.BINARY, sql.VARBINARY, mysql.TINYBLOB, mysql.MEDIUMBLOB, mysql.LONGBLOB)
_NESTED = (sql.ARRAY, sql.JSON, postgresql.TSVECTOR)
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


@dataclass(frozen=True)
class Column:
    name: str
    declared: Any  # one of SQLAlchemy's types
    dialect: str
    keyed: bool  # whether it is part of a declared key or link

    @property
    def is_dated(self) -> bool:
        """SQLite holds its dates as text or numbers, which are read as those of a file are."""
        return isinstance(self.declared, sql.Date | sql.DateTime) and self.dialect != "sqlite"

    def is_usable(self, connection: sql.Connection, table: str) -> bool:
        """Found out without fetching a value, since those of the other columns may be large."""
        if self.keyed:
            return True
        if isinstance(self.declared, _BYTES):
            length = sql.func.length(sql.column(self.name))
            other = sql.select(length).select_from(sql.table(table)).where(length != _UUID_BYTES)
            return connection.scalar(other.limit(1)) is None
        if isinstance(self.declared, mysql.LONGTEXT):  # MariaDB's JSON is an alias of this
            return self.declared.collation != "utf8mb4_bin"
        if isinstance(self.declared, sql.types.NullType):  # a geometry, say; in SQLite, no declaration
            return self.dialect == "sqlite"
        return not isinstance(self.declared, _NESTED)

    def selected(self) -> sql.ColumnElement[Any]:
        column: sql.ColumnElement[Any] = sql.column(self.name)
        if isinstance(self.declared, mysql.BIT):
            return column + 0
        if self.is_dated and self.dialect == "postgresql":  # Python has no infinity, and no year 10,000
            return sql.case((column.between(sql.text("'0001-01-02'"), sql.text("'9999-12-30'")), column))
        return column

    def piece(self, values: Sequence[Any]) -> pa.Array | None:
        """Some rows, as text unless they are of one plain type. None if they are of no use."""
        kinds = set(map(type, values)) - {type(None)}
        if kinds <= {int, float} or kinds in _NATIVE:
            with suppress(OverflowError, pa.ArrowInvalid):
                return pa.array(values)
        if any(issubclass(kind, Container) for kind in kinds - {str, bytes}):
            return None
        if not self.keyed and any(isinstance(each, bytes) and len(each) != _UUID_BYTES for each in values):
            return None
        return _as_text(values)

    def whole(self, pieces: list[pa.Array]) -> pd.Series:
        try:
            tables = [pa.table([piece], ["values"]) for piece in pieces or [pa.nulls(0)]]
            values = pa.concat_tables(tables, promote_options="permissive")["values"]
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            values = pa.chunked_array([_as_text(piece.to_pylist()) for piece in pieces])
        if isinstance(self.declared, sql.Integer | sql.Numeric | sql.Float) and values.type == pa.string():
            values = _as_numbers(values)
        column = values.to_pandas(types_mapper=_NULLABLE.get, date_as_object=False)
        if self.is_dated:  # MySQL's zero dates come as text
            return pd.to_datetime(column, errors="coerce", format="ISO8601")
        if isinstance(self.declared, mysql.BIT) and self.declared.length == 1:
            return column.astype("boolean")
        return column.astype("category") if isinstance(self.declared, sql.Enum) else column


def _as_text(values: Sequence[Any]) -> pa.Array:
    cells = [
        each.hex() if isinstance(each, bytes) else None if each is None else str(each) for each in values
    ]
    return pa.array(cells, pa.string())


def _as_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers stay exact: beyond 64 bits they remain text, as does a column with other words."""
    gaps = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), pa.array(GAPS))
    filled = pc.if_else(gaps, None, cells)
    whole = pc.all(pc.match_substring_regex(filled, r"^-?\d+$")).as_py()
    try:
        return filled.cast(pa.int64() if whole else pa.float64())
    except pa.ArrowInvalid:
        return cells


def fetch(
    connection: sql.Connection,
    table: str,
    columns: Mapping[str, Column],
    order: Sequence[str],
    limit: int | None = None,
) -> pd.DataFrame:
    """Without the columns whose values turn out to be of no use."""
    if not columns:
        return pd.DataFrame()
    query = sql.select(*(column.selected() for column in columns.values())).select_from(sql.table(table))
    query = query.order_by(*map(sql.column, order)).limit(limit)
    pieces: dict[str, list[pa.Array | None]] = {name: [] for name in columns}
    for rows in connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).partitions(
        _ROWS_AT_ONCE
    ):
        for (name, column), values in zip(columns.items(), zip(*rows, strict=True), strict=True):
            pieces[name].append(column.piece(values))
    usable = [name for name in columns if all(piece is not None for piece in pieces[name])]
    return pd.DataFrame({name: columns[name].whole(pieces.pop(name)) for name in usable})
