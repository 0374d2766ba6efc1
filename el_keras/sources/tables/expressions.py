"""Evaluates a user's SQL aggregate on windows of a table's rows. DuckDB parses and runs it.

An expression may come from a model file, so it must reach nothing but the rows of its window. It has no
subquery and no window function, calls only pure functions, and runs where no file can be opened.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,  # so that rows are added up, and `first` and `last` are taken, in the order of time
    "lock_configuration": True,
}
_GROUP = "el_keras_group"
_SUMS = ("sum", "fsum", "count_if", "countif")  # NULL in SQL where there is no row
_ROWS_AT_ONCE = 2_000_000


class Expression:
    """`argument` names it in errors. `sql` is the checked expression, and `columns` are those it reads."""

    def __init__(self, text: Any, argument: str, table: str, frame: pd.DataFrame) -> None:
        if not isinstance(text, str):
            raise ValueError(f"Expected SQL such as 'count(*) = 0' for {argument}; received {text!r}.")
        self.text, self.argument, self.table, self.frame = text, argument, table, frame
        self._names: set[str] = set()
        with self._connection() as connection:
            self.sql = self._checked(connection)
            self.columns = [name for name in frame if name.lower() in self._names]
            self._rows = pa.Table.from_pandas(frame[self.columns].assign(**{_GROUP: 0}), preserve_index=False)
            # The answer of an empty window. A column outside an aggregate is an error here.
            nothing = self._relation(connection, self._rows[:0], self.columns).aggregate(self.sql)
            found = nothing.to_arrow_table().column(0)
            if len(found) != 1:
                raise self._refusal("it is no aggregate, as count(*), sum(amount) or max(amount) are")
        self.is_truth = pa.types.is_boolean(found.type)
        self.is_number = any(
            each(found.type) for each in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        )
        if not (self.is_truth or self.is_number or pa.types.is_string(found.type)):
            raise self._refusal(f"it gives a {found.type}, and not a truth value, a number or a text")
        self.when_empty = self._plain(found)[0]

    def over(self, rows: np.ndarray, owners: np.ndarray, bounds: np.ndarray) -> pd.Series:
        """Window w has `rows[bounds[w, 0] : bounds[w, 1]]`, which belong to these `owners`.

        The result has the answer for each window and owner that has any row, in the order of both.
        """
        size, lengths, found = int(owners.max(initial=0)) + 1, bounds[:, 1] - bounds[:, 0], []
        chunks = np.cumsum(lengths) // _ROWS_AT_ONCE
        with self._connection() as connection:
            for chunk in np.unique(chunks):
                windows = np.flatnonzero(chunks == chunk)
                places = np.concatenate([np.arange(*bounds[each]) for each in windows])
                groups = np.repeat(windows, lengths[windows]) * size + owners[places]
                some = self._rows.take(rows[places]).set_column(len(self.columns), _GROUP, pa.array(groups))
                relation = self._relation(connection, some, [*self.columns, _GROUP])
                answers = relation.aggregate(f"{_GROUP}, {self.sql}", _GROUP).to_arrow_table()
                found.append(pd.Series(self._plain(answers.column(1)), answers.column(0).to_numpy()))
        joined = pd.concat(found).sort_index()
        return joined.set_axis(pd.MultiIndex.from_arrays(np.divmod(joined.index.to_numpy(), size)))

    def _plain(self, answers: pa.ChunkedArray) -> np.ndarray:
        """Truth values and numbers as floats, with NaN for no answer."""
        if not (self.is_truth or self.is_number):
            return answers.to_numpy()
        values = answers.cast(pa.float64(), safe=False).to_numpy()
        return np.where(np.isfinite(values), values, np.nan)

    def _relation(self, connection: duckdb.DuckDBPyConnection, rows: pa.Table, columns: list[str]) -> Any:
        return connection.from_arrow(rows.select(columns or [_GROUP])).set_alias(self.table)

    def _checked(self, connection: duckdb.DuckDBPyConnection) -> str:
        """As DuckDB writes it out again from its syntax tree, in which an empty sum is now 0."""
        tree = json.loads(_tree_of(connection, self.text), object_hook=self._checked_node)
        if tree["error"]:
            raise self._refusal(tree["error_message"])
        plain = json.loads(_tree_of(connection, "0"))
        found = [each["node"] for each in tree["statements"]]
        query = plain["statements"][0]["node"]
        if len(found) == 1:
            query["select_list"] = found[0].get("select_list", [])[:1]
        if found != [query]:
            raise self._refusal("it must be one expression, without FROM, WHERE or other clauses")
        query["select_list"][0]["alias"] = ""
        written = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(plain)]).fetchall()
        return str(written[0][0]).removeprefix("SELECT ")

    def _checked_node(self, node: dict[str, Any]) -> dict[str, Any]:
        kind = node.get("class")
        if kind in ("SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"):
            raise self._refusal("it may read only the item's own rows, so it can have no subquery, OVER or *")
        if kind == "COLUMN_REF":
            name = node["column_names"][-1]
            if name.lower() not in map(str.lower, self.frame.columns):
                raise self._refusal(f"there is no column {name!r}")
            self._names.add(name.lower())
        if kind != "FUNCTION":
            return node
        name = node["function_name"].lower()
        if name not in _pure_functions():
            raise self._refusal(f"DuckDB has no function {name} that reads only the rows")
        if name not in _SUMS:
            return node
        with duckdb.connect(config=_SEALED) as connection:
            or_zero = json.loads(_tree_of(connection, "coalesce(0, 0)"))["statements"][0]["node"]
        or_zero["select_list"][0]["children"][0] = node
        return or_zero["select_list"][0]

    @contextmanager
    def _connection(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with duckdb.connect(config=_SEALED) as connection:
                yield connection
        except duckdb.Error as error:
            raise self._refusal(str(error).splitlines()[0]) from None

    def _refusal(self, cause: str) -> ValueError:
        columns = (name if name.isidentifier() else f'"{name}"' for name in self.frame.columns)
        return ValueError(
            f"Cannot use {self.text!r} as {self.argument}: {cause.rstrip('.!')}. Expected an SQL "
            f"aggregate, such as count(*) = 0, over the columns of {self.table!r}: "
            f"{', '.join(columns)}."
        )


def _tree_of(connection: duckdb.DuckDBPyConnection, text: str) -> str:
    return str(connection.execute("SELECT json_serialize_sql(?)", [f"SELECT {text}"]).fetchall()[0][0])


@cache
def _pure_functions() -> set[str]:
    """Not those that draw, wait, or read the clock, the catalogue or the settings."""
    query = """
        SELECT function_name FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate', 'macro')
        GROUP BY function_name
        HAVING bool_or(function_type = 'aggregate' OR len(parameters) > 0 OR varargs IS NOT NULL)
            AND NOT bool_or(coalesce(stability = 'VOLATILE' OR macro_definition ILIKE '%select%', false))
            AND NOT regexp_matches(function_name, '^(pg_|current_|getvariable|ago$|age$)')
    """
    with duckdb.connect(config=_SEALED) as connection:
        return {name for (name,) in connection.execute(query).fetchall()}
