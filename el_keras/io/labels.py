"""Reads labels and lexicons."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from el_keras._atomic import PathLike
from el_keras.io.by_text import ids_by_text
from el_keras.io.cells import some
from el_keras.io.files import InputFile
from el_keras.io.ids import (
    ROW_NUMBERS,
    both_sides,
    check_counting,
    check_first_row,
    check_spelling,
    table_ids,
)
from el_keras.io.list_columns import label_lists, vectors_in
from el_keras.io.lists import are_numbers, are_vectors, as_marks, as_names
from el_keras.io.matrices import LABEL_ARRAYS, pick, read_matrices, room_for, row_ids
from el_keras.io.tables import Table, header_doubt, open_table
from el_keras.sources.roles import named
from el_keras.sources.values import SHEET_ERRORS, parse_numbers, units_of, without_unit

Labels = dict[str, tuple[Any, ...]]
_DISTINCT_BY_CHANCE = 7  # so many labels may all differ and still be classes


@dataclass(frozen=True)
class LabelFile:
    ids: list[str]  # those that are labelled and known
    y: np.ndarray
    names: list[str]  # of the columns, if there are several
    unmatched: list[str]
    notes: list[str]
    tables: list[tuple[Table, list[str]]] = field(default_factory=list)  # each with the ids of its rows
    units: list[set[str]] = field(default_factory=list)  # of each column of amounts


def read_labels(
    source: InputFile | PathLike | Table,
    known: Collection[str],
    columns: Sequence[str] = (),
    numeric: bool = False,
    several_files: bool = False,
    classes: bool = False,
    texts: Mapping[str, str] | None = None,
) -> LabelFile:
    """Labels are text, unless `numeric`. Several `columns` are several outputs, and are always numbers.

    `source` may be a table that has already given the items' texts or attributes. With `classes`, each
    cell is one class whatever it looks like. The items' `texts` confirm the ids of a table with texts.
    """
    file = source.file if isinstance(source, Table) else InputFile.of(source)
    tables, units = [], []
    if (matrices := read_matrices(file)) is not None:
        ids, labels, names, notes = _matrix_labels(file, matrices, columns, numeric)
    else:
        file.columns = {**file.columns, "label": columns}
        table = source if isinstance(source, Table) else open_table(file, ("id", "label"), known)
        for role in ("group", "time"):  # these are neither ids nor labels
            for at in map(table.find, file.columns.get(role, ())):
                if at is not None:
                    table.roles.setdefault(at, role)
        said = len(table.notes) if table is source else 0
        if several_files and columns and all(table.find(name) is None for name in columns):
            columns = ()  # the flag is meant for another of the files, and this one must speak for itself
            file.columns = {**file.columns, "label": ()}
        by_text = ids_by_text(table, texts) if texts and table is not source else None
        ids, chosen = _ids_and_columns(table, known, columns, numeric, by_text)
        tables.append((table, ids))
        if not (numeric or classes or table.was_asked("label")):
            _check_repeats(table, chosen[0], several_files)
        labels, names = _table_labels(table, ids, chosen, numeric, joined=not (numeric or classes))
        names = names or list(columns)
        units = [units_of(table.cells.texts(at)) for at in chosen if numeric]
        notes = (
            [f"labels from column {table.listed(claim_labels(table, ()))}", *table.notes[said:]]
            if table is source
            else table.summary()
        )
    check_counting(file, set(ids), known)
    check_first_row(file, set(ids), known)
    ids = [item for item in labels if item in known]
    unmatched = [item for item in labels if item not in known]
    check_spelling(file, set(unmatched), known)
    if not ids and (unmatched or not several_files):
        example = f" It has {both_sides(unmatched, known)}; ids are compared as text." if unmatched else ""
        raise ValueError(f"{file} labels none of the items.{example}")
    y = np.array([labels[item] for item in ids], dtype=np.float64 if numeric or len(names) > 1 else object)
    several = len(names) > 1
    return LabelFile(
        ids,
        y.reshape(-1, len(names)) if several else y.ravel(),
        names if several else [],
        unmatched,
        notes,
        tables,
        units,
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
    table: Table,
    known: Collection[str],
    columns: Sequence[str],
    numeric: bool = False,
    ids: list[str] | None = None,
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
        amounts = table.is_numeric(0, with_unit=numeric)
        if not table.header and table.file.header is None and first not in rest and not amounts:
            raise header_doubt(table.file, table.cells.lines[0], [first], "the label of row 0")
        table.roles[table.columns[0]] = "label"
        chosen = table.columns
    ids = ids or table_ids(table, known, repeats=True)
    free = [
        at
        for at in table.free
        if not table.header or (not table.is_unnamed(at) and not named("text", [table.name(at)]))
    ]
    free = [at for at in free if numeric and table.is_numeric(at, with_unit=True)] or free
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
    filled = list(filter(None, cells))
    spelled = [{"true": "1", "false": "0"}.get(cell.lower(), cell) for cell in filled]
    numbers = dict(zip(filled, parse_numbers(without_unit(spelled)), strict=True))
    return [numbers.get(cell, 0.0) for cell in cells]


def _check_repeats(table: Table, column: int, several_files: bool) -> None:
    """A column with a different value in each row, such as the names that Gephi calls labels, is no class."""

    def filled(at: int) -> np.ndarray:
        return (codes := table.cells.column(at))[codes > 0]

    def repeats(at: int) -> bool:
        return len(np.unique(filled(at))) < len(filled(at))

    if len(filled(column)) <= _DISTINCT_BY_CHANCE or repeats(column) or table.cells.roles.get("label"):
        return
    others = [at for at in table.columns if table.roles.get(at) not in ("id", "text", "label")]
    rivals = [at for at in others if table.name(at) != "reason" and repeats(at)]
    # Under the very name `label`, with nothing else to choose, they are one example of each class.
    meant = several_files or (table.name(column) == "label" and not table.cells.roles)
    if rivals or not meant:
        hint = "; for amounts use fit --regression" if table.is_numeric(column, with_unit=True) else ""
        raise ValueError(
            f"{table.file}: column {table.listed([column])} has a different value in each row, so it is "
            "hardly the classes. Name them with --label-column, among "
            f"{table.listed(sorted([column, *rivals]))}{hint}."
        )


def _listed_labels(
    table: Table, column: int, lists: list[list[Any] | None], numeric: bool
) -> tuple[list[tuple[Any, ...]], list[str]]:
    """Each row's values, and the outputs' names. Where every answer is one label, they are classes."""
    filled = [each for each in lists if each]
    ticks = are_numbers(filled) and all(len(each) > 1 and set(each) <= {0, 1} for each in filled)
    if filled and (numeric or (ticks and are_vectors(filled))):
        vectors = vectors_in(table, column, lists)
        for row in np.flatnonzero(np.isnan(vectors).any(axis=1) & np.array(list(map(bool, lists))))[:1]:
            raise table.fault(row, "the list of values has a gap")
        return list(map(tuple, vectors.tolist())), list(map(str, range(vectors.shape[1])))
    for row, each in enumerate(lists):
        if any(isinstance(value, float) and value % 1 for value in each or ()):
            raise table.fault(row, "the list holds amounts, not labels; for those use fit --regression")
    sets = [as_names(each or ()) for each in lists]
    names = sorted(set().union(*sets))
    if len(names) < 2 or ([] not in lists and all(len(each) < 2 for each in sets)):
        return [tuple(each) for each in sets], []
    return list(map(tuple, as_marks(sets, names).tolist())), names


def _table_labels(
    table: Table, ids: list[str], chosen: list[int], numeric: bool, joined: bool = False
) -> tuple[Labels, list[str]]:
    """The labels and, where cells list several, their names."""
    shown = [table.cells.texts(column) for column in chosen]
    names: list[str] = []
    if len(chosen) == 1 and (lists := label_lists(table, chosen[0], joined)) is not None:
        values, names = _listed_labels(table, chosen[0], lists, numeric)
        answers = zip(shown[0], lists, values, strict=True)
        shown = [[cell if each is not None and value else "" for cell, each, value in answers]]
    elif numeric or len(chosen) > 1:
        parsed = (table.parsed(at, "value", _numbers_or_blank).tolist() for at in chosen)
        values = list(zip(*parsed, strict=True))
    else:
        values = list(zip(*shown, strict=True))
    labels: Labels = {}
    first_row: dict[str, int] = {}
    blank = 0
    for row, (item, cells, label) in enumerate(zip(ids, zip(*shown, strict=True), values, strict=True)):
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
    return labels, names


def _matrix_labels(
    file: InputFile, matrices: dict[str, Any], columns: Sequence[str], numeric: bool
) -> tuple[list[str], Labels, list[str], list[str]]:
    """The ids of all rows, the labels, the outputs' names, and notes."""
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
    notes = [f"labels from the array {name!r}", *[ROW_NUMBERS] * (not ids)]
    ids = ids or list(map(str, range(len(rows))))
    return ids, {item: row for item, row in zip(ids, rows, strict=True) if row}, names, notes


def read_lexicon(file: InputFile | PathLike, notes: list[str] | None = None) -> dict[str, Any]:
    """Each word's number or, if most labels are not numbers, its group. `notes` gets the table's summary."""
    table = open_table(InputFile.of(file), ("id", "label"))
    words, (column,) = _ids_and_columns(table, (), ())
    if ROW_NUMBERS in table.notes:
        raise ValueError(f"{file} needs two columns, word and label.")
    labels, several = _table_labels(table, words, [column], table.is_numeric(column))
    if several:
        raise ValueError(f"{file} gives a word several labels, and a lexicon has one for each.")
    if notes is not None:
        notes += table.summary()
    return {word: label for word, (label,) in labels.items()}
