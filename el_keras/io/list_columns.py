"""Reads a table's column of lists, as attributes or as labels."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from el_keras.io import lists
from el_keras.io.annotations import OBJECT, choices_in
from el_keras.io.tables import Table
from el_keras.sources.values import GAPS, is_number

_FRACTION = re.compile(r"-?\d+\.\d+([eE][+-]?\d+)?")
_JOINS = "#;|,"  # of several labels in one cell; the first is doccano's


def is_list_column(table: Table, column: int) -> bool:
    codes = table.cells.column(column)
    return lists.holds_lists(table.cells.words[codes[codes > 0][:2000]].tolist())


def lists_in(table: Table, column: int) -> list[list[Any] | None]:
    """Each row's list, or None for a gap. A plain value is a list of one."""
    found = []
    for row, cell in enumerate(table.cells.texts(column)):
        parsed = None if cell.lower() in GAPS else lists.parse_list(cell)
        if parsed is None and cell.lower() not in GAPS:
            if cell.startswith("["):
                raise table.fault(
                    row, f"the list {cell[:40]!r} in {table.name(column)!r} is damaged or cut off"
                )
            parsed = [cell]
        if parsed and lists.CUT in parsed:
            raise table.fault(
                row,
                f"the vector in {table.name(column)!r} was cut short with '...' when it was printed. Save "
                "it as a list, or in Parquet",
            )
        found.append(parsed)
    return found


def vectors_in(
    table: Table, column: int, rows: Sequence[list[Any] | None], length: int | None = None
) -> np.ndarray:
    length = length or Counter(len(each) for each in rows if each).most_common(1)[0][0]
    for row, each in enumerate(rows):
        if each and not lists.are_numbers([each]):
            raise table.fault(row, f"the vector in {table.name(column)!r} holds more than numbers")
        if each and len(each) != length:
            raise table.fault(
                row,
                f"the vector in {table.name(column)!r} has {len(each):,} numbers, and the others {length:,}",
            )
    vectors = lists.as_vectors(rows, length)
    for at in np.flatnonzero(np.isinf(vectors).any(axis=1))[:1]:
        raise table.fault(at, f"the vector in {table.name(column)!r} is not finite")
    return vectors


def spread_names(name: str, names: Collection[str]) -> list[str]:
    """Those of `names` that `spread` gives to the parts of this column."""
    part = re.compile(re.escape(name) + r"(\[\d+\]|=.+)", re.S)
    return list(filter(part.fullmatch, names))


def spread(table: Table, column: int, earlier: Sequence[str]) -> dict[str, np.ndarray]:
    """A column for each place of a vector, or each member of a set. A model has its `earlier` ones."""
    name, rows = table.name(column), lists_in(table, column)
    if lists.are_nested(rows):
        table.notes.append(f"the lists of column {name!r} hold more than numbers or names")
        return {}
    if all(isinstance(value, str) and _FRACTION.fullmatch(value) for each in rows for value in each or ()):
        rows = [each and list(map(float, each)) for each in rows]  # some writers quote every number
    # A stray word among vectors is a fault, and does not make their numbers names.
    numeric = [each for each in rows if each and lists.are_numbers([each])]
    vectors = 2 * len(numeric) > sum(map(bool, rows)) and lists.are_vectors(numeric)
    if earlier[0].startswith(f"{name}[") if earlier else vectors:
        values = vectors_in(table, column, rows, len(earlier))
        return {f"{name}[{place}]": part for place, part in enumerate(values.T)}
    sets = [None if each is None else lists.as_names(each) for each in rows]
    members = [each[len(name) + 1 :] for each in earlier] or sorted(set().union(*filter(None, sets)))
    marks = lists.as_marks(sets, members)
    marks = marks if None in sets else marks.astype(np.int64)
    return {f"{name}={member}": part for member, part in zip(members, marks.T, strict=True)}


def label_lists(table: Table, column: int, joined: bool) -> list[list[Any] | None] | None:
    """Each row's labels or None, where a cell may hold several; None for a column of plain labels.

    With `joined`, `a#b` is two labels if the column also has `a` and `b` alone, or the table is doccano's.
    """
    cells = table.cells.texts(column)
    distinct = set(cells)
    bracketed = (cell for cell in distinct if cell[:1] == "[" or cell[1:2] in ("'", '"'))
    parsed = {cell: choices_in(cell) or lists.parse_list(cell) for cell in bracketed}
    for cell, each in parsed.items():
        if lists.are_nested([each]) or lists.CUT in (each or ()) or (each is None and OBJECT.match(cell)):
            raise table.fault(
                cells.index(cell), f"{cell[:60]!r} is no list of labels. Only labels of whole items are read"
            )
    if any(each is not None for each in parsed.values()):
        rows = [[cell] if parsed.get(cell) is None else parsed[cell] for cell in cells]
        return [
            each if lists.as_names(each or ()) or (each == [] and table.cells.empty_is_answer) else None
            for each in rows
        ]
    header = set(table.header or ())
    for mark in _JOINS if joined else ():
        parts = {cell: lists.split_joined(cell, mark) for cell in distinct if cell and not is_number(cell)}
        several = [set(each) for each in parts.values() if len(set(each)) > 1]
        as_doccano = mark == "#" and {"id", "label"} <= header and header & {"text", "data"}
        if any(
            each <= distinct or (as_doccano and (each & distinct or "Comments" in header)) for each in several
        ):
            table.notes.append(f"{mark!r} joins several labels; --classification keeps each cell one class")
            return [parts.get(cell, [cell]) if cell else None for cell in cells]
    return None
