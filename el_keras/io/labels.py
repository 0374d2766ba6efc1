"""Reads labels and lexicons."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from el_keras._atomic import PathLike
from el_keras.io.files import InputFile
from el_keras.io.ids import ROW_NUMBERS, both_sides, check_spelling, table_ids
from el_keras.io.matrices import pick, read_matrices, room_for, row_ids
from el_keras.io.tables import Table, header_doubt, open_table, some
from el_keras.io.values import SHEET_ERRORS, parse_numbers
from el_keras.sources.roles import named

Labels = dict[str, tuple[Any, ...]]
LABEL_ARRAYS = ("group", "labels", "label", "y", "node_labels")


@dataclass(frozen=True)
class LabelFile:
    ids: list[str]  # those that are labelled and known
    y: np.ndarray
    names: list[str]  # of the columns, if there are several
    unmatched: list[str]
    notes: list[str]


def read_labels(
    source: InputFile | PathLike | Table,
    known: Collection[str],
    columns: Sequence[str] = (),
    numeric: bool = False,
    several_files: bool = False,
) -> LabelFile:
    """Labels are text, unless `numeric`. Several `columns` are several outputs, and are always numbers.

    `source` may be a table that has already given the items' texts or attributes.
    """
    file = source.file if isinstance(source, Table) else InputFile.of(source)
    if (matrices := read_matrices(file)) is not None:
        labels, names, notes = _matrix_labels(file, matrices, columns, numeric)
    else:
        file.columns = {**file.columns, "label": columns}
        table = source if isinstance(source, Table) else open_table(file, ("id", "label"), known)
        said = len(table.notes) if table is source else 0
        listed = tuple(f"{name}=" for name in columns or ("label", "labels"))  # see `records._spread`
        spread = [name for name in table.cells.header or () if name.startswith(listed)]
        if spread:
            columns = spread
        elif several_files and len(columns) == 1 and table.find(columns[0]) is None:
            columns = ()  # the flag is meant for another of the files, and this one must speak for itself
        labels, names = _table_labels(table, known, columns, numeric), list(columns)
        names = [name.partition("=")[2] for name in spread] or names
        notes = (
            [f"labels from column {table.listed(claim_labels(table, ()))}", *table.notes[said:]]
            if table is source
            else table.summary()
        )
    ids = [item for item in labels if item in known]
    unmatched = [item for item in labels if item not in known]
    check_spelling(file, set(unmatched), known)
    if not ids and (unmatched or not several_files):
        example = f" It has {both_sides(unmatched, known)}; ids are compared as text." if unmatched else ""
        raise ValueError(f"{file} labels none of the items.{example}")
    y = np.array([labels[item] for item in ids], dtype=np.float64 if numeric or len(names) > 1 else object)
    several = len(names) > 1
    return LabelFile(
        ids, y.reshape(-1, len(names)) if several else y.ravel(), names if several else [], unmatched, notes
    )


def claim_labels(table: Table, columns: Sequence[str], if_present: bool = False) -> list[int]:
    """Set aside the columns that the user or their name makes the labels."""
    if (
        if_present and columns and table.find(columns[0]) is None
    ):  # they are in another of the command's files
        return []
    claimed = [at for at, role in table.roles.items() if role == "label"]
    if not claimed:
        claimed = list(map(table.require, columns)) or [at for at in [table.told("label")] if at is not None]
    if len(set(claimed)) < len(claimed) or any(table.roles.get(at, "label") != "label" for at in claimed):
        raise ValueError(f"{table.file}: column {table.listed(claimed)} is given two roles.")
    table.roles.update(dict.fromkeys(claimed, "label"))
    return claimed


def _ids_and_columns(
    table: Table, known: Collection[str], columns: Sequence[str], numeric: bool = False
) -> tuple[list[str], list[int]]:
    chosen = claim_labels(table, columns)
    if not chosen and not table.header and len(table.free) > 2:
        row = int(np.argmax(table.cells.widths == table.cells.widths.max()))
        raise table.fault(
            row,
            f"more than an id and a label: {some(map(repr, table.cells.row(row)))}. Quote a label that holds "
            "the separator, or give its column's number with --label-column",
        )
    if not chosen and len(table.columns) == 1 and table.told("id") is None:
        first, *rest = table.cells.texts(table.columns[0])
        if not table.header and table.file.header is None and first not in rest and not table.is_numeric(0):
            raise header_doubt(table.file, table.cells.lines[0], [first], "the label of row 0")
        table.roles[table.columns[0]] = "label"
        chosen = table.columns
    ids = table_ids(table, known, repeats=True)
    free = [
        at
        for at in table.free
        if not table.header or (table.header[at] and not named("text", [table.name(at)]))
    ]
    free = [at for at in free if numeric and table.is_numeric(at)] or free
    if not chosen and len(free) != 1:
        if free:
            raise table.doubt("label", free)
        raise ValueError(
            f"{table.file} needs a column of labels; it has only {table.listed(table.columns)}. "
            "Name it with --label-column."
        )
    table.roles.update(dict.fromkeys(chosen or free, "label"))
    return ids, chosen or free


def _numbers_or_blank(cells: list[str]) -> list[float | str]:
    spelled = [{"true": "1", "false": "0"}.get(cell.lower(), cell or "0") for cell in cells]
    return parse_numbers(spelled)


def _table_labels(table: Table, known: Collection[str], columns: Sequence[str], numeric: bool) -> Labels:
    ids, chosen = _ids_and_columns(table, known, columns, numeric)
    shown = [table.cells.texts(column) for column in chosen]
    as_numbers = numeric or len(chosen) > 1
    values = [table.parsed(at, "value", _numbers_or_blank).tolist() for at in chosen] if as_numbers else shown
    labels: Labels = {}
    first_row: dict[str, int] = {}
    blank = 0
    for row, (item, cells, label) in enumerate(
        zip(ids, zip(*shown, strict=True), zip(*values, strict=True), strict=True)
    ):
        if not any(cells):
            blank += 1
            continue
        if not item or not all(cells):
            beside = some(map(repr, filter(None, cells)))
            raise table.fault(row, f"{'a label column' if item else 'the id'} is empty beside {beside}")
        if cells[0] in SHEET_ERRORS:
            raise table.fault(
                row,
                f"the label is the spreadsheet error {cells[0]}; empty the cell if the item is unlabelled",
            )
        earlier = first_row.setdefault(item, row)
        if labels.setdefault(item, label) != label:
            raise table.fault(
                row,
                f"conflicting labels: {item!r} is {some(map(repr, cells))} here and "
                f"{some(repr(column[earlier]) for column in shown)} "
                f"on {table.cells.unit} {table.cells.lines[earlier]}",
            )
    repeated = len(ids) - blank - len(labels)
    table.notes += [f"{blank:,} rows are unlabelled"] * bool(blank)
    table.notes += [f"{repeated:,} rows repeat an earlier one"] * bool(repeated)
    return labels


def _matrix_labels(
    file: InputFile, matrices: dict[str, Any], columns: Sequence[str], numeric: bool
) -> tuple[Labels, list[str], list[str]]:
    fitting = [name for name in matrices if name.lower() in LABEL_ARRAYS or len(matrices) == 1]
    name = pick(file, matrices, LABEL_ARRAYS, fitting)
    room_for(matrices[name].shape, np.prod(matrices[name].shape, dtype=float))
    matrix = matrices[name].toarray() if sparse.issparse(matrices[name]) else matrices[name]
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 or len(matrix) == 1 else matrix
    numbers = [str(column) for column in range(matrix.shape[1])]
    for column in columns:
        if column not in numbers:
            raise ValueError(f"{file} has the label columns 0 to {numbers[-1]}; received {column!r}.")
    names = list(columns) or numbers
    matrix, as_text = matrix[:, list(map(int, names))], len(names) == 1 and not numeric
    ids = row_ids(matrices, len(matrix))
    if matrix.dtype.kind in "US" and as_text:
        rows = [tuple(filter(None, row)) for row in matrix.astype(str).tolist()]
    else:
        rows = [
            () if np.isnan(row).any() else tuple(f"{value:.15g}" if as_text else value for value in row)
            for row in matrix.astype(np.float64).tolist()
        ]
    labels = {str(item): row for item, row in zip(ids or range(len(rows)), rows, strict=True) if row}
    return labels, names, [f"labels from the array {name!r}", *[ROW_NUMBERS] * (not ids)]


def read_lexicon(file: InputFile | PathLike, notes: list[str] | None = None) -> dict[str, Any]:
    """Each word's number or, if most labels are not numbers, its group. `notes` gets the table's summary."""
    table = open_table(InputFile.of(file), ("id", "label"))
    _, (column,) = _ids_and_columns(table, (), ())
    if ROW_NUMBERS in table.notes:
        raise ValueError(f"{file} needs two columns, word and label.")
    labels = _table_labels(table, (), (), table.is_numeric(column))
    if notes is not None:
        notes += table.summary()
    return {word: label for word, (label,) in labels.items()}
