"""Reads the items' attributes: a table with typed columns, or a matrix."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras._atomic import PathLike
from el_keras.io.cells import composed, some
from el_keras.io.files import InputFile, parsing
from el_keras.io.formats import Format, format_of
from el_keras.io.ids import ROW_NUMBERS, check_ids, lookalikes, table_ids
from el_keras.io.json_tables import read_json
from el_keras.io.labels import claim_labels
from el_keras.io.list_columns import is_list_column, label_lists, spread, spread_names
from el_keras.io.lists import are_nested, are_vectors, as_names, as_vectors
from el_keras.io.matrices import LABEL_ARRAYS, pick, read_matrices, row_ids
from el_keras.io.tables import Table, open_table
from el_keras.sources.reading import (
    CATEGORIES,
    DATES,
    DTYPES,
    NUMBERS,
    SAMPLED,
    TEXTS,
    about_stray,
    kind_of_cells,
    parse_cells,
)

IGNORED = "ignored"
_ARRAYS = ("x", "features", "node_features", "attr", "attributes", "embedding")


@dataclass
class Meanings:
    """What columns mean. The user's flags begin it, each file adds to it, and a model keeps it."""

    kinds: dict[str, str] = field(default_factory=dict)  # by the column's name
    column_formats: dict[str, str] = field(
        default_factory=dict
    )  # a column's decimal mark, or its order of day and month
    id_columns: list[str] = field(default_factory=list)
    members: list[list[str]] = field(
        default_factory=list
    )  # what the columns mark, of each matrix made from lists
    closed: bool = False  # whether all other columns and members are to be ignored
    growing: bool = False  # whether a closed table's other columns are read all the same


@dataclass(frozen=True)
class NodeFile:
    ids: list[str]
    values: Any  # a DataFrame indexed by `ids`, an array or a sparse matrix
    notes: list[str]
    table: Table | None = None  # its other columns may hold the labels


def read_nodes(
    path: PathLike,
    *,
    id: str | int | None = None,
    label: str | int | None = None,
    text: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
) -> pd.DataFrame:
    """Read a table with a row for each item, as `el-keras fit --nodes` does.

    The result is indexed by the ids, which are text. Each column holds numbers, booleans, dates or text,
    and an empty cell is a gap. Codes with leading zeros stay text. A column of lists becomes a column for
    each place of a vector, or for each name in the lists.

    Parameters
    ----------
    path : str or path
        The file, or "-" for standard input.
    id : str or int, optional
        The column of ids: its name, or its number from 1. "none" numbers the rows from 0.
    label, text : str or int, optional
        Columns to keep as text, even if they look like numbers. Where some row has several labels, each
        row's are a list.
    header : bool, optional
        Whether the first row names the columns.
    separator : str, optional
        The character between cells.

    Notes
    -----
    In text, a title or `# comments` may stand above the header. Space around a cell is dropped, and accents
    are composed (Unicode NFC). The id `2.0` beside `2` is refused, as is a spreadsheet's `#N/A`. A year of
    two digits lies between 1930 and 2029. Among numbers or dates, stray words are missing values if they are
    at most a tenth of the distinct cells.

    Parquet may be one file or a folder of parts, where a partition such as `year=2024` is a column. Its
    pandas index gives the ids, unless a column is called `id`. A struct gives a column for each field, and a
    duration gives its seconds. In `.xlsx`, a formula counts by its stored value, and one without a value is
    refused.

    A list of numbers is a vector. Whole numbers in lists of different lengths are names instead. A JSON
    object may map each id to a vector, or to the names of its features.

    In a file of several arrays, the attributes are the one named `x`, `features`, `node_features` or `attr`,
    and their ids are in `ids`. The command takes labels from `y`, `labels`, `label`, `group` or
    `node_labels`, whose columns `--label-column` counts from 0.

    A compressed file may unpack to 256 MB plus 200 times its size (500 times for `.xlsx`, 2,000 for `.npz`).

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "people.csv").write_text("id;height;zip\\n007;1,75;01234\\n")
    ...     read_nodes(f"{folder}/people.csv").loc["007"].to_dict()
    {'height': 1.75, 'zip': '01234'}
    """
    file = InputFile.with_arguments(path, header, separator, id=id, label=label, text=text)
    meanings = Meanings({} if text is None else {str(text): TEXTS})
    found = read_node_file(file, labels=None if label is None else [str(label)], meanings=meanings)
    if found.table is None:
        values = found.values.toarray() if sparse.issparse(found.values) else found.values
        return pd.DataFrame(values, found.ids, next(iter(meanings.members), None))
    for name in (text, label):
        if name is not None:
            column = found.table.require(name)
            found.values[found.table.name(column)] = [
                cell or None for cell in found.table.cells.texts(column)
            ]
    if label is not None and (listed := label_lists(found.table, column, joined=False)):
        sets = [each and sorted(as_names(each)) for each in listed]
        several = any(len(each) != 1 for each in sets if each is not None)
        found.values[found.table.name(column)] = sets if several else [each and each[0] for each in sets]
    return found.values


def read_node_file(
    file: InputFile,
    known: Collection[str] = (),
    labels: Sequence[str] | None = None,
    meanings: Meanings | None = None,
) -> NodeFile:
    """`labels` names columns that are no attributes; if it is empty, a column named as the label is none.

    Columns are read as `meanings` says, and what is found out about the others is added to it.
    """
    meanings = meanings or Meanings()
    if (matrices := read_matrices(file)) is not None:
        return _from_arrays(file, matrices, meanings)
    if format_of(file) is Format.JSON:
        with parsing(file, "JSON"):
            value = read_json(file)
            keyed = isinstance(value, dict) and "id" not in value and any(value.values())
            listed = keyed and all(isinstance(each, list | None) for each in value.values())
            if listed and not are_nested(list(value.values())):
                return _from_lists(value, meanings)
    file.columns = {**file.columns, "label": labels or (), "attribute": list(meanings.kinds)}
    table = open_table(file, ("id",), known)
    if labels is not None:
        claim_labels(table, labels, if_present=True)
    names = {table.name(at): at for at in table.columns}
    found = (
        (names[name] if name in names else None if name.isdecimal() else table.find(name), name)
        for name in meanings.kinds
    )
    given = {at: name for at, name in found if at is not None and at not in table.roles}
    ids = _ids(table, known, given, meanings)
    columns: dict[str, Any] = {}
    adding = meanings.growing or not meanings.closed
    for at in (at for at in table.free if at in given or not table.is_leftover(at)):
        name = given.get(at, table.name(at))
        if labels is not None and at not in given and name in table.cells.roles.get("label", ()):
            continue  # the annotators' other answers are unknown for the items to predict
        earlier = spread_names(name, meanings.kinds) if meanings.closed and at not in given else []
        if earlier or (at not in given and adding and is_list_column(table, at)):
            if parts := spread(table, at, earlier):
                table.roles[at] = "attribute"
                meanings.kinds.update(dict.fromkeys(parts, NUMBERS))
                columns |= parts
            continue
        kind = meanings.kinds[name] if at in given else _kind(table, at) if adding else IGNORED
        if name in columns:
            raise ValueError(f"{file} has several columns named {name!r}; keep one.")
        if kind != IGNORED:
            table.roles[at], meanings.kinds[name] = "attribute", kind
            columns[name] = _values(table, at, name, meanings)
    notes = table.summary()
    index = pd.Index(ids, name=None if ROW_NUMBERS in notes else "id")
    frame = pd.DataFrame(columns, range(len(ids)), copy=False).set_axis(index)
    return NodeFile(ids, frame, notes + _about(frame, meanings), table)


def _ids(table: Table, known: Collection[str], attributes: Collection[int], meanings: Meanings) -> list[str]:
    if not table.file.columns.get("id") and table.header:
        earlier = [
            at for at in table.free if table.header[at] in meanings.id_columns and table.told("id") is None
        ]
        table.roles.update(dict.fromkeys(earlier[:1], "id"))
    reserved = dict.fromkeys(set(attributes) - set(table.roles), "attribute")
    table.roles.update(reserved)
    ids = table_ids(table, known)
    table.roles = {at: role for at, role in table.roles.items() if role != "attribute"}
    meanings.id_columns += [
        table.header[at]
        for at, role in table.roles.items()
        if role == "id" and table.header and table.header[at]
    ]
    if re.fullmatch(r"(grand )?(totals?|sum):?", ids[-1], re.I) and ids[-1] not in known:
        table.notes.append(f"skipped line {table.cells.lines[-1]}, a row of totals")
        table.cells, ids = table.cells.take(slice(-1)), ids[:-1]
    check_ids(table, ids)
    if (again := pd.Index(ids).duplicated()).any():
        raise table.fault(
            again.argmax(), f"the id {ids[again.argmax()]!r} has a row already; see --id-column"
        )
    return ids


def _about(frame: pd.DataFrame, meanings: Meanings) -> list[str]:
    by_kind: dict[str, list[str]] = {}
    for name in frame.columns:
        by_kind.setdefault(meanings.kinds[name], []).append(name)
    notes = [f"{kind}: {some(map(repr, names))}" for kind, names in by_kind.items()]
    if gaps := int(frame.isna().sum().sum()):
        notes.append(f"{gaps:,} gaps, in {some(map(repr, frame.columns[frame.isna().any()]))}")
    for name in by_kind.get(CATEGORIES, ()):
        notes += lookalikes(frame[name].dropna().unique(), f"categories of {name!r}")
    return notes


def _kind(table: Table, column: int) -> str:
    codes, name = pd.unique(table.cells.column(column)), table.name(column)
    if not codes.any():
        return IGNORED
    cells = list(table.cells.words[codes[:SAMPLED]])
    return kind_of_cells(name, cells, len(table.cells), typed=name in table.cells.text_columns)


def _values(table: Table, column: int, name: str, meanings: Meanings) -> pd.Series:
    kind = meanings.kinds[name]
    if kind in (CATEGORIES, TEXTS):
        return pd.Series([cell or None for cell in table.cells.texts(column)], dtype=object)
    if kind == NUMBERS and column in table.cells.measures:
        meanings.column_formats.setdefault(name, ".")
        measured = table.cells.measures[column]
        if len(measured) > len(table.cells):
            measured = measured[table.cells.lines - 1]
        return pd.Series(measured, copy=False)
    remedy = (
        f". Column {name!r} holds {kind}; mend the cell, or fit with --category-column or --ignore-column"
    )

    def parse(cells: list[str]) -> list[Any]:
        values, stray = parse_cells(kind, cells, meanings.column_formats, name)
        if stray:
            table.notes.append(about_stray(name, kind, stray))
        return [value + remedy if isinstance(value, str) else value for value in values]

    values = table.parsed(column, "cell", parse).astype(DTYPES[kind])
    # `Features` warns of a column that looks like an id only if it holds integers.
    whole = kind == NUMBERS and ((numbers := values.to_numpy()) % 1 == 0).all() and abs(numbers).max() < 2**53
    return values.astype("int64") if whole else values


def read_times(table: Table, column: int) -> list[Any]:
    """A column's dates or numbers, with None for a gap."""
    name, kind = table.name(column), _kind(table, column)
    if kind not in (DATES, NUMBERS):
        raise ValueError(f"{table.file}: expected dates or numbers in the column {name!r}; it holds {kind}.")
    return [None if pd.isna(each) else each for each in _values(table, column, name, Meanings({name: kind}))]


def _from_arrays(file: InputFile, matrices: dict[str, Any], meanings: Meanings) -> NodeFile:
    others = (*LABEL_ARRAYS, "network", "adj", "adjacency", "edges", "edge_index", "edge_weight", "ids")
    fitting = [
        name
        for name, matrix in matrices.items()
        if name.lower() not in others and matrix.dtype.kind in "fiub"
    ]
    name = pick(file, matrices, _ARRAYS, fitting)
    matrix = matrices[name][:, None] if matrices[name].ndim == 1 else matrices[name]
    if matrix.shape[0] == 1 and format_of(file) is Format.MAT and not meanings.closed:
        matrix = matrix.T  # a row vector, since one item is nothing to learn from
    ids = row_ids(matrices, matrix.shape[0])
    notes = [f"attributes from the array {name!r}"] * (len(matrices) > 1) + [ROW_NUMBERS] * (not ids)
    values = sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
    return NodeFile(ids or list(map(str, range(matrix.shape[0]))), values, notes)


def _name_features(rows: Sequence[list[Any] | None]) -> bool:
    """Whether lists of one length are the numbers of features: whole, many, and none twice in a list."""
    filled = [each for each in rows if each]
    values = {value for each in filled for value in each}
    whole = all(type(value) is int and value >= 0 for value in values)
    return whole and len(values) > len(filled[0]) and all(len(set(each)) == len(each) for each in filled)


def _from_lists(lists: dict[str, list[Any] | None], meanings: Meanings) -> NodeFile:
    """A JSON object that gives each id a vector, or the names of the features that it has."""
    ids = [composed(item.strip()) for item in lists]
    rows = list(lists.values())
    sets = [as_names(each or ()) for each in rows]
    present = set().union(*sets)
    if meanings.closed and meanings.members:
        members = max(meanings.members, key=lambda each: len(present.intersection(each)))
    elif meanings.closed or (are_vectors(rows) and not _name_features(rows)):
        if len(lengths := {len(each) for each in rows if each}) > 1:
            raise ValueError(f"its vectors differ in length, from {min(lengths):,} to {max(lengths):,}")
        return NodeFile(ids, as_vectors(rows, min(lengths)), ["each list is a vector"])
    else:
        meanings.members.append(members := sorted(present, key=lambda name: (len(name), name)))
    place = {name: at for at, name in enumerate(members)}
    columns = [sorted(place[name] for name in each if name in place) for each in sets]
    pointers = np.cumsum([0, *map(len, columns)])
    marks = (np.ones(pointers[-1]), np.array([at for each in columns for at in each], dtype=int), pointers)
    notes = ["each list names the features that an item has"]
    notes += [
        f"ignored {len(new):,} features that the fit never saw" for new in [present - set(place)] if new
    ]
    return NodeFile(ids, sparse.csr_array(marks, shape=(len(ids), len(members))), notes)
