"""Reads labels, lexicons, lists of ids, and texts."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.io.cells import composed, decode, is_number, read_bytes
from el_keras.io.matrices import read_matrices
from el_keras.io.tables import Table, open_table
from el_keras.storage.atomic import PathLike


@dataclass(frozen=True)
class LabelFile:
    ids: list[str]  # those that are labelled and known
    y: np.ndarray
    names: list[str]  # of the columns, if there are several
    unmatched: list[str]
    notes: list[str]


def read_labels(
    path: PathLike, known: Container[str], columns: Sequence[str] = (), numeric: bool = False
) -> LabelFile:
    """Labels are text, unless `numeric`. Several `columns` are several outputs, and are always numbers."""
    content = read_bytes(path)
    if (matrices := read_matrices(content, path)) is not None:
        labels, names, notes = _matrix_labels(matrices, path, columns, numeric)
    else:
        table = open_table(path, ("id", "label"), known, content)
        labels, names, notes = _table_labels(table, columns, numeric), list(columns), table.notes
    ids = [item for item in labels if item in known]
    unmatched = [item for item in labels if item not in known]
    if not ids:
        example = f" Its ids look like {unmatched[0]!r}; ids are compared as text." if unmatched else ""
        raise ValueError(f"{path} labels none of the items.{example}")
    y = np.array([labels[item] for item in ids], dtype=np.float64 if numeric or len(names) > 1 else object)
    return LabelFile(
        ids, y[:, 0] if y.shape[1] == 1 else y, names if len(names) > 1 else [], unmatched, notes
    )


def _table_labels(table: Table, columns: Sequence[str], numeric: bool) -> dict[str, tuple[Any, ...]]:
    if columns:
        names = [name.casefold() for name in table.header or []]
        for name in columns:
            if name.casefold() not in names:
                raise ValueError(
                    f"{table.path} has no column {name!r}; its header is: "
                    f"{', '.join(table.header or ['none'])}."
                )
        chosen = [names.index(name.casefold()) for name in columns]
        id_column = table.named("id") or 0
    else:
        id_column, *chosen = table.pair("id", "label")
    ids, *read = table.read([id_column], *([column] for column in chosen))
    shown = [column.cells() for column in read]
    values = (
        [table.numbers(column, "value", np.nan).tolist() for column in read]
        if numeric or len(read) > 1
        else shown
    )
    labels: dict[str, tuple[Any, ...]] = {}
    first_row: dict[str, int] = {}
    for row, (item, cells, label) in enumerate(
        zip(ids.cells(), zip(*shown, strict=True), zip(*values, strict=True), strict=True)
    ):
        if not any(cells):
            continue
        if not item or not all(cells):
            raise table.fault(
                row,
                f"{'a label column' if item else 'the id'} is empty beside "
                f"{', '.join(map(repr, filter(None, cells)))}",
            )
        earlier = first_row.setdefault(item, row)
        if labels.setdefault(item, label) != label:
            raise table.fault(
                row,
                f"conflicting labels: {item!r} is {', '.join(map(repr, cells))} here and "
                f"{', '.join(repr(column[earlier]) for column in shown)} on line {table.lines[earlier]}",
            )
    return labels


def _matrix_labels(
    matrices: dict[str, Any], path: PathLike, columns: Sequence[str], numeric: bool
) -> tuple[dict[str, tuple[Any, ...]], list[str], list[str]]:
    name = next((name for name in ("group", "labels", "label", "y") if name in matrices), None)
    if name is None:
        raise ValueError(f"{path} holds no matrix named group, labels, label or y.")
    matrix = matrices[name].toarray() if sparse.issparse(matrices[name]) else matrices[name]
    matrix = matrix.T if len(matrix) == 1 else matrix
    numbers = [str(column) for column in range(matrix.shape[1])]
    for column in columns:
        if column not in numbers:
            raise ValueError(f"{path} has the label columns 0 to {numbers[-1]}; received {column!r}.")
    names = list(columns) or numbers
    rows = matrix[:, list(map(int, names))].astype(np.float64).tolist()
    as_text = len(names) == 1 and not numeric
    labels = {
        str(row): tuple(f"{value:.15g}" if as_text else value for value in values)
        for row, values in enumerate(rows)
        if not np.isnan(values).any()
    }
    return labels, names, []


def read_lexicon(path: PathLike) -> dict[str, Any]:
    """Each word's number or, if most labels are not numbers, its group."""
    table = open_table(path, ("id", "label"))
    column = table.pair("id", "label")[1]
    cells = [row[column] for _, row in table.sample if any(row[column : column + 1])]
    numeric = 2 * sum(map(is_number, cells)) >= len(cells)
    return {word: label for word, (label,) in _table_labels(table, (), numeric).items()}


def read_ids(path: PathLike, known: Container[str]) -> list[str]:
    table = open_table(path, ("id",), known)
    (column,) = table.read([table.named("id") or 0])
    ids = column.cells()
    for row, item in enumerate(ids):
        if item not in known:
            raise table.fault(row, f"unknown id {item!r}")
    return ids


def read_texts(path: PathLike) -> dict[str, str]:
    """A table of id and text, or a folder, where a file's id is its path within the folder."""
    folder = Path(path)
    if folder.is_dir():
        files = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
        visible = [
            file
            for file in files
            if not any(part.startswith(".") for part in file.parts)
            and file.name not in ("Thumbs.db", "desktop.ini")
        ]
        if not visible:
            raise ValueError(f"The folder {path} holds no file.")
        return {
            composed(file.as_posix()): decode(read_bytes(folder / file), folder / file) for file in visible
        }
    table = open_table(path, ("id", "text"))
    id_column, text_column = table.pair("id", "text")
    if not table.header and len({len(cells) for _, cells in table.sample}) > 1:
        line, cells = max(table.sample, key=lambda row: len(row[1]))
        raise ValueError(
            f"{path}, line {line}: {len(cells)} cells where other lines have fewer. Quote any text that "
            "holds the separator."
        )
    ids, bodies = table.read([id_column], [text_column])
    texts: dict[str, str] = {}
    for row, (item, text) in enumerate(zip(ids.cells(), bodies.cells(), strict=True)):
        if not item or texts.setdefault(item, text) != text:
            raise table.fault(
                row, f"the id {item!r} " + ("stands earlier with another text" if item else "is empty")
            )
    return texts
