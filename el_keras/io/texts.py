"""Reads texts: a table, a line for each, or a folder of files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from el_keras._packing import is_clutter
from el_keras.io.cells import Cells, composed, some
from el_keras.io.files import InputFile
from el_keras.io.formats import Format, format_of
from el_keras.io.ids import check_ids, table_ids
from el_keras.io.labels import claim_labels
from el_keras.io.list_columns import is_list_column
from el_keras.io.tables import Table, open_table, read_cells
from el_keras.sources.values import is_prose

_ROLES = ("id", "text")
_FASTTEXT = "__label__"


@dataclass(frozen=True)
class TextFile:
    texts: dict[str, str]
    table: Table | None  # its other columns may hold the labels
    notes: list[str]


def read_text_file(
    file: InputFile, known: Collection[str] = (), labels: Sequence[str] | None = None
) -> TextFile:
    """In a folder, a file's id is its path within it. A table without ids has its row numbers.

    `labels` names the columns of labels, or is empty if the table has one that is yet to be found.
    """
    if format_of(file) is Format.FOLDER:
        return _folder(Path(file.path))
    file.columns = {**file.columns, "label": labels or ()}
    table = open_table(file, _ROLES, known, _without_fasttext_marks(file, read_cells(file, _ROLES, known)))
    column = table.told("text")
    if column is not None:
        _check_texts(table, column)
        table.roles[column] = "text"
    if labels is not None:
        claim_labels(table, labels, if_present=True)
    if column is None:
        column = _text_column(table)
        table.roles[column] = "text"
    ids = table_ids(table, known)
    if labels == [] and len(table.free) == 1 and "label" not in table.roles.values():
        table.roles[table.free[0]] = "label"
    check_ids(table, ids)
    texts: dict[str, str] = {}
    for row, (item, text) in enumerate(zip(ids, table.cells.texts(column), strict=True)):
        if texts.setdefault(item, text) != text:
            raise table.fault(row, f"the id {item!r} stands earlier with another text; see --id-column")
    repeated = [f"{len(ids) - len(texts):,} rows repeat an earlier one"] * (len(texts) < len(ids))
    return TextFile(texts, table, table.summary() + repeated)


def _check_texts(table: Table, column: int) -> None:
    """A column called `review` or `content` may hold stars or kinds, beside one that holds the texts."""
    cells = table.sample.texts(column)
    unlike = table.is_numeric(column) or (2 * len(set(cells)) < len(cells) and not is_prose(cells))
    if unlike and not table.was_asked("text"):
        others = {at: table.sample.texts(at) for at in table.free if at != column}
        if rivals := [at for at, each in others.items() if is_prose(each) and 2 * len(set(each)) > len(each)]:
            raise table.doubt("text", sorted([column, *rivals]))


def _text_column(table: Table) -> int:
    if not table.header and len(table.free) > 2:
        row = int(np.argmax(table.cells.widths == table.cells.widths.max()))
        raise table.fault(
            row,
            f"more than an id and a text: {some(map(repr, table.cells.row(row)))}. Quote a text that holds "
            "the separator, give its column's number with --text-column, or pass --separator none for whole "
            "lines",
        )
    free = [at for at in table.free if at != table.told("id") and (not table.header or table.header[at])]
    labels = table.cells.roles.get("label", ())
    free = [at for at in free if table.name(at) not in labels and not is_list_column(table, at)]
    if not free:
        raise ValueError(f"{table.file} needs a column of texts; it has only {table.listed(table.columns)}.")
    spaces = {at: "".join(table.sample.texts(at)).count(" ") for at in free}
    prose = [at for at in free if 4 * spaces[at] >= max(spaces.values())]
    if len(prose) > 1 and len(table.columns) > 2:
        raise table.doubt("text", prose)
    return prose[-1]


def _without_fasttext_marks(file: InputFile, cells: Cells) -> Cells:
    """fastText's training files have `__label__name` before each text."""
    first = cells.column(0)
    if (
        cells.header
        or cells.widths.max() != 2
        or not all(word.startswith(_FASTTEXT) for word in cells.words[first])
    ):
        return cells
    for line, text in zip(cells.lines, cells.texts(1), strict=True):
        if text.startswith(_FASTTEXT):
            raise ValueError(
                f"{file}, line {line}: several labels in fastText's format. Give a table with a column "
                "of 0 and 1 for each label."
            )
    words = cells.words.copy()
    words[first] = [word.removeprefix(_FASTTEXT) for word in words[first]]
    return replace(
        cells, words=words, header=["label", "text"], notes=[*cells.notes, "read as fastText's format"]
    )


def _folder(folder: Path) -> TextFile:
    files = sorted(file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    names = [file.as_posix() for file in files]
    texts = {
        composed(name): composed(InputFile(folder / name).text) for name in names if not is_clutter(name)
    }
    if not texts:
        raise ValueError(f"The folder {folder} holds no file.")
    hidden = [f"skipped the hidden files {some(filter(is_clutter, names))}"] * (len(texts) < len(names))
    return TextFile(texts, None, hidden)
