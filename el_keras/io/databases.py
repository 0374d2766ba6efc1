"""Reads related tables from a folder of files, or from an SQL database."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from el_keras.io.files import InputFile, parsing
from el_keras.io.sql import Reached, parsed_url, read_sql, sqlite_url
from el_keras.io.stored import Selection, Stored
from el_keras.io.tables import open_table, read_cells
from el_keras.sources.tables.arguments import place_named, said_schema
from el_keras.sources.tables.frames import as_frame
from el_keras.sources.tables.keys import may_be_reached
from el_keras.sources.tables.source import Tables
from el_keras.sources.values import GAPS

_TABLE_FILE = re.compile(
    r"([^.~_].*?)\.(csv|tsv|tab|xlsx|parquet|pq|json|jsonl|ndjson)(\.(gz|bz2|xz|zip))?", re.I
)
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(\.0+)?")
_NULL = "\\N"  # as PostgreSQL and MySQL write a gap


def read_tables(
    source: Any,
    items: str,
    *,
    keys: Mapping[str, Any] | None = None,
    links: Mapping[Any, Any] | None = None,
    times: Mapping[str, str | None] | None = None,
    outcomes: Sequence[str] | str = (),
    horizon: Any = None,
    zone: str | None = None,
    ignore: Sequence[str] | str = (),
) -> Tables:
    """Read related tables, as `el-keras fit --tables` does.

    The keys and links that a database declares are taken. The connection only reads, and nothing of the URL
    is kept. Keys that are all whole numbers are numbers, and any others are text.

    Parameters
    ----------
    source : str, path or SQLAlchemy URL
        A folder with a file for each table, which is named after it; one such file; an SQLite file; or a URL
        such as "postgresql://user:password@host/shop".
    items : str
        As for `Tables`. It may be a view; no other view is read.
    keys : dict, optional
        As for `Tables`. This and `links` outrank what the database declares.
    links : dict, optional
        As for `Tables`.
    times : dict, optional
        As for `Tables`.
    outcomes : list of str, optional
        As for `Tables`.
    horizon : str, timedelta or number, optional
        As for `Tables`.
    zone : str, optional
        As for `Tables`.
    ignore : list of str, optional
        Tables, and columns written as "table.column", to leave out.

    Notes
    -----
    A column's type comes from its declaration and from all of its values:

    - Whole numbers, also `NUMERIC`, stay exact; beyond 64 signed bits they become text. Other numbers become
      floats.
    - `BOOLEAN` and MySQL's `BIT(1)` become booleans, and `ENUM` becomes categories.
    - Dates and timestamps keep their zone. `infinity` and zero dates are missing values.
    - Text, `UUID` and SQLite's dates are read like the cells of a file, and may become numbers or dates.
    - Bytes become hexadecimal ids if they are a declared key, or are 16 in every row. Other bytes, arrays,
      JSON, ranges and geometries are left out with a warning.
    - In an SQLite column of numbers, an empty string or "NA" is a missing value, and any other word makes the
      whole column text.

    If the database declares foreign keys, a table of over 10,000 rows is skipped with a warning unless a key,
    a name or its first rows might connect it to the items. A declared foreign key to a table that is not read
    leads to a table of its values alone. The rows of a partition are read once, in the parent table.

    In a folder, each file needs a header, and a backslash followed by N is a missing value. The command does
    not read the file of `--labels` as a table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "ratings.csv").write_text("user_id,film_id,stars\\n1,1,5\\n2,1,3\\n")
    ...     read_tables(folder, items="users").ids
    [1, 2]
    """
    ignored = [ignore] if isinstance(ignore, str) else ignore
    stored = read_stored(source, items, ignored, reached=partial(worth_reading, items=items, links=links))
    return tables_of(stored, items, keys, links, times=times, outcomes=outcomes, horizon=horizon, zone=zone)


def worth_reading(stored: Stored, items: str, links: Mapping[Any, Any] | None) -> set[str]:
    """From the first rows of each table. Where no link is declared, any table may be linked."""
    if not stored.links or items not in stored.frames:
        return set(stored.frames)
    given = said_schema(stored.frames, items, {}, {**stored.links, **(links or {})}, {}, (), None, None)
    return may_be_reached(given, stored.frames)


def tables_of(stored: Stored, items: str, keys: Any = None, links: Any = None, **others: Any) -> Tables:
    return Tables(stored.frames, items, **with_declared(stored, keys, links, **others))


def with_declared(stored: Stored, keys: Any, links: Any, **others: Any) -> dict[str, Any]:
    """The arguments of `Tables`, with the user's keys and links before the declared ones."""
    said = {place_named(place, stored.frames, "links") for place in links or ()}
    declared = {place: target for place, target in stored.links.items() if place not in said}
    return {"keys": {**stored.keys, **(keys or {})}, "links": {**declared, **(links or {})}, **others}


def local_path(source: Any) -> Path | None:
    """None for a database on a server."""
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "drivername"):
        raise ValueError(f"Expected a folder, a file or a database's URL; received {type(source).__name__}.")
    text = "://" if hasattr(source, "drivername") else str(source)
    # A URL that is misspelled must not be shown as the name of a missing file.
    if "://" not in text and (os.path.exists(text) or not re.search(r":.*@|password=|pwd=", text, re.I)):
        return Path(source)
    url = parsed_url(source)
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def read_stored(
    source: Any,
    items: str,
    ignore: Collection[str] = (),
    separator: str | None = None,
    *,
    only: Mapping[str, Collection[str]] | None = None,
    reached: Reached | None = None,
    left_out: Collection[str] = (),
) -> Stored:
    """With `only`, no other tables and columns are read. For `reached`, see `read_sql`."""
    selection = Selection(items, ignore, only, left_out)
    if (path := local_path(source)) is None:
        stored = read_sql(parsed_url(source), selection, reached)
    elif not path.is_dir() and _is_sqlite(path):
        stored = read_sql(sqlite_url(path), selection, reached)
    else:
        stored = _read_files(path, selection, separator)
    if not stored.frames:
        raise ValueError(f"There is no table to read in {stored.name}.")
    for message in stored.warnings:
        warnings.warn(message, stacklevel=3)
    return stored


def _is_sqlite(path: Path) -> bool:
    with open(path, "rb") as file:
        start = file.read(16)
    if start[8:12] == b"DUCK" and start.endswith(b"\0"):
        raise ValueError(
            f"{path} is a DuckDB database, which is not read. In DuckDB, run EXPORT DATABASE 'folder' "
            "(FORMAT parquet), and give that folder."
        )
    return start == b"SQLite format 3\0"


def table_name(file: Path) -> str:
    match = _TABLE_FILE.fullmatch(file.name)
    return match[1] if match else file.name.partition(".")[0]


def _read_files(path: Path, selection: Selection, separator: str | None) -> Stored:
    stored, origins = Stored(str(path), {}), dict[str, Path]()
    whole = path.is_dir() and not _TABLE_FILE.fullmatch(path.name)
    for file in sorted(path.iterdir()) if whole else [path]:
        match = _TABLE_FILE.fullmatch(file.name)
        parts = file.is_dir() and file.name[0] not in "._" and next(file.rglob("*.parquet"), None)
        if whole and not (match or parts):
            stored.notes += [f"left out {file.name}, which is no table"] if file.name[0] not in ".~_" else []
            continue
        name = table_name(file)
        earlier = origins.setdefault(name, file)
        if not selection.has(name):
            continue
        if earlier != file:
            raise ValueError(f"Both {earlier} and {file} would be the table {name!r}; keep one.")
        if parts or (match and match[2].lower() in ("parquet", "pq") and not match[3]):
            with parsing(InputFile(file), "Parquet"):  # whole numbers with gaps must not become floats
                stored.frames[name] = as_frame(name, pd.read_parquet(file, dtype_backend="numpy_nullable"))
        else:
            stored.frames[name] = _read_cells(InputFile(file, True, separator), name, stored.notes)
    selection.narrow(stored, origins)
    return stored


def _read_cells(file: InputFile, name: str, notes: list[str]) -> pd.DataFrame:
    """Whole numbers become numbers here, for the keys' sake. `Tables` reads all other strings."""
    read = read_cells(file, roles := ("id", "text"))
    if len(read) == 1 and not read.header:  # a database may well have a table without rows
        return pd.DataFrame(columns=read.row(0))
    table = open_table(file, roles, cells=read)
    notes += [f"{name}: {note}" for note in table.notes]
    columns = []
    for at in (at for at in table.columns if not table.is_leftover(at)):
        rows, distinct = pd.factorize(table.cells.column(at))
        cells = [None if cell in ("", _NULL) else cell for cell in table.cells.words[distinct]]
        values: Any = np.array(cells, dtype=object)
        filled = [cell if cell and cell.lower() not in GAPS else None for cell in cells]
        if any(filled) and all(_WHOLE.fullmatch(cell) for cell in filled if cell):
            values = pd.array([cell and int(cell.partition(".")[0]) for cell in filled], dtype="Int64")
        columns.append(pd.Series(values.take(rows), dtype=values.dtype, name=table.name(at)))
    if not columns:
        raise ValueError(f"{file} has no column with a name.")
    return pd.concat(columns, axis=1)
