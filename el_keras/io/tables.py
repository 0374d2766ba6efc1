"""Finds the table in a file's cells, and which of its columns plays which role.

A role comes from the user, else from a column's name, else from its values. Where two readings
remain, the error names both and the flag that settles it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from el_keras.io.annotations import from_annotators, from_tool
from el_keras.io.cells import Cells, some
from el_keras.io.delimited import MAX_TITLE_ROWS, SAMPLE_ROWS, comment_notes, read_delimited
from el_keras.io.files import InputFile, parsing
from el_keras.io.formats import Format, format_of
from el_keras.io.records import read_records
from el_keras.sources.roles import NONE, named, plain, suggests
from el_keras.sources.values import is_number, parse_numbers, without_unit

MAX_COLUMNS = 100_000
CODED = re.compile(r"[\d@/:#|]")  # what ids may hold, and a column's name seldom does
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)*|level_\d+|__index_level_\d+__|\.\.\.1|_c0")
_REMARK = ("#", "%")


@dataclass
class Table:
    file: InputFile
    cells: Cells  # without the header
    header: list[str] | None
    notes: list[str]
    header_line: int = 0
    roles: dict[int, str] = field(default_factory=dict)  # of the columns that have been given one

    def __post_init__(self) -> None:
        width = max(len(self.header or []), int(self.cells.widths.max()))
        if width > MAX_COLUMNS:
            raise ValueError(f"{self.file} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
        self.sample = self.cells.take(slice(SAMPLE_ROWS))
        names = (self.header or []) + [""] * width
        self.columns = [at for at in range(width) if names[at] or self.cells.column(at).any()]

    @property
    def free(self) -> list[int]:
        return [column for column in self.columns if column not in self.roles]

    def name(self, column: int) -> str:
        """A column's name, or else its number from 1."""
        return self.header[column] if self.header and self.header[column] else str(column + 1)

    def listed(self, columns: Iterable[int]) -> str:
        return some(
            repr(self.name(at)) if self.header and self.header[at] else self.name(at) for at in columns
        )

    def find(self, name: str | int) -> int | None:
        """The column that a user means by a name or a number."""
        for fold in (str, str.casefold):
            found = [at for at, each in enumerate(self.header or []) if fold(each) == fold(str(name))]
            if len(found) > 1:
                raise ValueError(f"{self.file} has {len(found)} columns named {name!r}; keep one.")
            if found:
                return found[0]
        return int(name) - 1 if str(name).isdecimal() and int(name) - 1 in self.columns else None

    def require(self, name: str | int) -> int:
        if (column := self.find(name)) is None:
            raise ValueError(
                f"{self.file} has no column {name!r}; its columns are {self.listed(self.columns)}."
            )
        return column

    def told(self, role: str) -> int | None:
        """The column that the user named for a role, else the format's own, else the one of that name."""
        if asked := self.file.columns.get(role):
            name = next((name for name in asked if self.find(name) is not None), None)
            if name is not None or NONE in asked:
                return None if name is None else self.find(name)
            if not self._names_its_own(role):
                return self.require(asked[0])
        rivals = [at for at in self.columns if self.header and self.roles.get(at) in (None, "source")]
        if role == "label":  # GML and Pajek call a node's id its label
            rivals = [at for at in rivals if self.name(at) not in self.cells.roles.get("id", ())]
        found = [at for at in self.free if self.name(at) in self.cells.roles.get(role, ())] or [
            rivals[at] for at in named(role, map(self.name, rivals)) if rivals[at] not in self.roles
        ]
        if len(found) > 1:
            raise self.doubt(role, found)
        return found[0] if found else None

    def _names_its_own(self, role: str) -> bool:
        """Whether a flag that was meant for another of the command's files can be passed over in this one."""
        own = not self.header or named(role, self.header) or self.cells.roles.get(role)
        return self.file.one_of_several and bool(own)

    def was_asked(self, role: str) -> bool:
        """Whether the user named one of this table's columns for the role."""
        return any(self.find(name) is not None for name in self.file.columns.get(role, ()))

    def doubt(self, role: str, columns: Iterable[int], more: str = "") -> ValueError:
        return ValueError(
            f"{self.file} has the columns {self.listed(columns)}: which is the {role}? Say so with "
            f"--{role}-column{more}. In Python, the argument is {role}=."
        )

    def fault(self, row: int | np.integer, message: str) -> ValueError:
        return ValueError(f"{self.file}, {self.cells.unit} {self.cells.lines[row]}: {message}.")

    def check_even(self, remedy: str = "") -> None:
        """Without a header, only the other lines can show that a cell holds the separator."""
        widths = self.cells.widths
        if not self.header and widths.max() > max(widths.min(), 2):
            raise self.fault(
                widths.argmax(),
                f"{widths.max()} cells, {some(map(repr, self.cells.row(int(widths.argmax()))))}, where line "
                f"{self.cells.lines[widths.argmin()]} has {widths.min()}. Quote any cell that holds the "
                f"separator{remedy}",
            )

    def counts_rows(self, column: int) -> bool:
        cells = self.sample.texts(column)
        return any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))

    def is_index(self, column: int) -> bool:
        """Whether the column is the row numbers that pandas or R write beside a table."""
        return (
            self.header is not None
            and plain(self.header[column]) in ("", "unnamed0", "index")
            and self.counts_rows(column)
        )

    def is_key(self, column: int) -> bool:
        """Whether the column's name is like `ticket_id` or `ticketId`."""
        return bool(re.search(r"[\W_](id|ID|key)$|[a-z]I[dD]$|^key$", self.name(column)))

    def is_unnamed(self, column: int) -> bool:
        """Whether the column has no name, or the one that pandas, R or Spark make up for an index."""
        return self.header is not None and bool(_UNNAMED.fullmatch(self.header[column]))

    def is_leftover(self, column: int) -> bool:
        """Whether the column is an index, also of rows that were since filtered, shuffled or joined."""
        cells = self.sample.texts(column)
        called_index = plain(self.name(column)) == "index" and len(set(cells)) == len(cells)
        return (self.is_unnamed(column) or called_index) and all(map(str.isdecimal, cells))

    def is_numeric(self, column: int, with_unit: bool = False) -> bool:
        cells = list(set(self.sample.texts(column)) - {""})
        if with_unit:
            cells = without_unit(cells)
        return 2 * sum(not isinstance(each, str) or "ambig" in each for each in parse_numbers(cells)) >= max(
            len(cells), 1
        )

    def parsed(self, column: int, what: str, parse: Callable[[list[str]], Sequence[Any]]) -> pd.Series:
        """A column's values. `parse` takes the distinct cells, and gives for a bad one the reason."""
        if column in self.cells.measures:
            rows, cells = np.arange(len(self.cells)), self.cells.texts(column)
        else:
            rows, distinct = pd.factorize(self.cells.column(column))
            cells = self.cells.words[distinct].tolist()
        values = parse(cells)
        for code, value in enumerate(values):
            if isinstance(value, str):
                raise self.fault(np.argmax(rows == code), f"the {what} {cells[code][:80]!r} {value}")
        return pd.Series(pd.Series(values).array.take(rows))

    def summary(self) -> list[str]:
        """What was read as what, and what was left out."""
        parts = [
            f"{role}s from column {self.listed(at for at in self.roles if self.roles[at] == role)}"
            for role in dict.fromkeys(self.roles.values())
        ]
        ignored = [f"ignored column {self.listed(self.free)}"] if self.free else []
        return ["; ".join([*parts, *ignored, *["no header"] * (not self.header)]), *self.notes]


def read_cells(file: InputFile, roles: Sequence[str], known: Collection[str] = ()) -> Cells:
    cells = _of_annotators(file) or read_records(file, roles)
    if cells is None:
        cells = read_delimited(file, roles, known)
        cells.notes.extend(["read as Windows-1252, since it is not UTF-8"] * (file.decoded[1] == "cp1252"))
    if len(cells) > 2 and cells.row(0)[0].startswith("```") and cells.row(-1) == ["```"]:
        cells = replace(cells.take(slice(1, -1)), last_line=int(cells.lines[-1]) - 1)
        cells.notes.append("skipped the code fence around the table")
    pa.default_memory_pool().release_unused()
    if not len(cells):
        raise ValueError(f"{file} is empty.")
    return cells


def _of_annotators(file: InputFile) -> Cells | None:
    if format_of(file) is not Format.ARCHIVE:
        return None
    members = [member for member in file.members() if member.content.strip()]
    if not members or any(member.suffix not in (".csv", ".json", ".jsonl") for member in members):
        return None
    tables = [open_table(member, ("id", "text", "label")) for member in members]
    return from_annotators([replace(table.cells, header=table.header) for table in tables])


def open_table(
    file: InputFile, roles: Sequence[str], known: Collection[str] = (), cells: Cells | None = None
) -> Table:
    """Open a table whose columns play these roles. `known` ids tell a first row of data from a header."""
    table = _below_header(file, roles, known, read_cells(file, roles, known) if cells is None else cells)
    with parsing(file, "a labelling tool's export"):
        merged = from_tool(replace(table.cells, header=table.header, notes=table.notes))
    return table if merged is None else Table(file, merged, merged.header, merged.notes)


def _below_header(file: InputFile, roles: Sequence[str], known: Collection[str], cells: Cells) -> Table:
    notes = list(cells.notes)
    if cells.header:
        return Table(file, cells, cells.header, notes)
    start, headed = _Top(file, cells, roles, known).find()
    if start:
        notes.append(f"skipped as a title or comment: line {some(map(str, cells.lines[:start]))}")
    header, body = cells.row(start) if headed else None, cells.take(slice(start + headed, None))
    if header and len(body) and (again := _copies(cells, start)[start + 1 :]).any():
        notes.append(f"skipped the header where it is repeated: line {some(map(str, body.lines[again]))}")
        body = body.take(~again)
    if "text" not in roles and len(body) and (remarks := _remarks(body, known)).any():
        notes.extend(comment_notes(body.lines[remarks]))
        body = body.take(~remarks)
    if not len(body):
        raise ValueError(f"{file} has a header and no rows.")
    if header and body.widths.max() > len(header):
        row = int(np.argmax(body.widths > len(header)))
        raise ValueError(
            f"{file}, line {body.lines[row]}: {body.widths[row]} cells under a header of {len(header)}: "
            f"{some(map(repr, body.row(row)))}. Name every column, and quote any cell that holds the "
            "separator."
        )
    return Table(file, body, header, notes, int(cells.lines[start]) * headed)


def _copies(cells: Cells, row: int) -> np.ndarray:
    """The rows that equal this one, as the headers of files that were joined end to end do."""
    same = cells.widths == cells.widths[row]
    for column in range(min(cells.widths[row], 3)):
        same &= (codes := cells.column(column)) == codes[row]
    return same


def _remarks(cells: Cells, known: Collection[str]) -> np.ndarray:
    """Rows such as `#remark`, where they cannot be data: alone on a line, or in a column of numbers."""
    first = cells.column(0)
    hashed = np.array([word[:1] == "#" and word not in known for word in cells.words])[first]
    others = cells.words[first[~hashed][:SAMPLE_ROWS]] if hashed.any() else []
    if len(others) > hashed.sum() and all(map(is_number, others)):
        return hashed & np.array([not re.fullmatch(r"#[\dA-Z/]+[!?]?", word) for word in cells.words])[first]
    return hashed & (cells.widths == 1) & (cells.widths.max() > 1)


class _Top:
    """Tells titles, the header and the first row of data apart."""

    def __init__(self, file: InputFile, cells: Cells, roles: Sequence[str], known: Collection[str]) -> None:
        self.file, self.cells, self.roles, self.known = file, cells, roles, known
        self.rows = [cells.row(row)[:200] for row in range(min(len(cells), SAMPLE_ROWS // 5))]
        self.counts = np.bincount(cells.codes, minlength=len(cells.words))

    def find(self) -> tuple[int, bool]:
        """The first row that is no title, and whether it is a header."""
        top = range(min(len(self.rows), MAX_TITLE_ROWS + 1))
        if self.file.header is not False:
            for at in top:
                enough = 1 if len(self.roles) < 2 or (self.above_numbers(at) and not self.is_data(at)) else 2
                if self.names(at) >= enough and self.as_wide_as_the_table(at):
                    self.check_not_an_edge(at)
                    return at, True
                if self.is_data(at) and self.as_wide_as_the_table(at) and not self.names(at + 1) > 1:
                    break
        start = next((at for at in top if not self.is_title(at)), 0)
        return start, self.looks_like_header(start) if self.file.header is None else self.file.header

    def names(self, at: int) -> int:
        """How many roles the row names."""
        row = self.rows[at] if at < len(self.rows) else []
        by_user = len(self.file.asked_names & set(map(str.casefold, row)))
        return 2 * by_user + sum(any(suggests(role, cell) for cell in row) for role in self.roles)

    def as_wide_as_the_table(self, at: int) -> bool:
        return len(self.rows[at]) >= min(len(self.rows[-1]), 2)

    def recurs(self, at: int, columns: int = 2) -> bool:
        start, copies = self.cells.starts[at], None
        for code in self.cells.codes[start : start + min(self.cells.widths[at], columns)]:
            if code and self.counts[code] > 1:
                copies = copies or (_copies(self.cells, at).sum() if self.names(at) else 1)
                if self.counts[code] > copies:
                    return True
        return False

    def is_data(self, at: int) -> bool:
        return self.rows[at][0] in self.known or (len(self.rows[at]) > 1 and self.recurs(at))

    def is_title(self, at: int) -> bool:
        row, below = self.rows[at], self.rows[at + 1 :]
        if not below or row[0] in self.known or len(self.rows[-1]) < 2:
            return False
        if row[0].startswith(_REMARK):  # unless ids begin so too
            rest = list(dropwhile(lambda other: other[0].startswith(_REMARK), below))
            numbered = all(is_number(other[0]) or other[0].startswith(_REMARK) for other in rest)
            if rest and (
                numbered or not any(cell.startswith(_REMARK) for other in rest for cell in other[:2])
            ):
                return not self.names(at) or len(row) != len(rest[-1])
        if self.is_data(at) or self.recurs(at, 1):
            return False
        set_apart = self.cells.lines[at + 1] > self.cells.lines[at] + 1 and not self.names(at)
        return len(row) < 2 or (set_apart and len(row) != len(self.rows[-1]))

    def above_numbers(self, at: int) -> bool:
        """Whether a word stands above numbers, or plain words above codes such as u17 or ada@example.org."""
        for column, cell in enumerate(self.rows[at]):
            below = [other[column] for other in self.rows[at + 1 :] if other[column : column + 1] > [""]]
            if cell and below and not is_number(cell) and all(map(is_number, below)):
                return True
            coded = len(below) > 2 and all(CODED.search(other) and " " not in other for other in below)
            if coded and not CODED.search("".join(self.rows[at])):
                return True
        return False

    def is_numbered_pair(self, at: int) -> bool:
        """Whether the row begins like gene1, gene2, above ids that are not like that."""
        pair = re.fullmatch(r"(\D{2,})[1a] \1[2b]", " ".join(map(plain, self.rows[at][:2])))
        return pair is not None and not any(
            plain(other[0]).startswith(pair[1]) for other in self.rows[at + 1 :]
        )

    def looks_like_header(self, at: int) -> bool:
        row, below = self.rows[at], self.rows[at + 1 :]
        if not below:
            return False
        if not row[0] and all(other[0] for other in below):  # pandas leaves the name of its index empty
            return True
        if row[1:] and row == list(map(str, range(len(row)))):  # and numbers columns that have no names
            return len(row) > 4 or not any(other[0].isdecimal() for other in below)
        if row[0] in self.known or self.recurs(at, 1 if self.above_numbers(at) else 2):
            return False
        if (
            self.names(at)
            or self.is_numbered_pair(at)
            or (self.above_numbers(at) and not any(map(is_number, row[:2])))
        ):
            return True
        if "source" in self.roles or any(is_number(cell) or cell.count(" ") > 2 for cell in row):
            return False
        if self.known and len(row) > 1:
            return any(cell in self.known for cell in below[0]) and not any(
                cell in self.known for cell in row
            )
        if self.roles == ("id",):  # attributes come with names
            return len(row) > 1 and not self.recurs(at, 200)
        # A name stands once above a column of a few categories.
        kinds = (len({other[-1] for other in below}), len({other[0] for other in below}))
        return (
            "label" not in self.roles
            and len(row) > 1
            and not self.recurs(at, 200)
            and 2 * min(kinds) <= len(below)
        )

    def check_not_an_edge(self, at: int) -> None:
        row = self.rows[at]
        certain = self.file.header or "source" in map(plain, row) or any(self.file.columns.values())
        if "source" in self.roles and not certain and self.recurs(at) and not self.above_numbers(at):
            raise header_doubt(self.file, self.cells.lines[at], row, "an edge, since its words are also ids")


def header_doubt(file: InputFile, line: int, row: list[str], otherwise: str) -> ValueError:
    return ValueError(
        f"{file}, line {line}: {some(map(repr, row))} may be a header, or {otherwise}. Say which with "
        f"--header {file} or --no-header {file}."
    )
