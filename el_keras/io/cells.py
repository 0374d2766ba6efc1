"""Rows of text cells, the one shape to which every format of table is brought."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from el_keras.sources.values import is_number

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SHOWN = 8


def some(values: Iterable[str]) -> str:
    listed = [value if len(value) < 80 else value[:76] + "..." for value in values]
    return ", ".join(listed[:_SHOWN]) + (f" and {len(listed) - _SHOWN:,} more" if listed[_SHOWN:] else "")


def composed(text: str) -> str:
    """macOS may write an accent as a character of its own; the id is still the same."""
    return unicodedata.normalize("NFC", text)


def shield(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return "'" + cell if _FORMULA.match(cell) and not is_number(cell) else cell


def unshield(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and shield(cell[1:]) == cell else cell


@dataclass(frozen=True)
class Cells:
    """The rows that hold anything. A cell is a code into `words`, which keeps ten million rows small."""

    words: np.ndarray  # the distinct cells; code 0 is the empty one
    codes: np.ndarray  # row after row
    starts: np.ndarray  # of each row in `codes`
    widths: np.ndarray  # up to each row's last cell that is not empty
    lines: np.ndarray  # on which each row starts in the file
    last_line: int
    notes: list[str] = field(default_factory=list)
    unit: str = "line"  # what the format calls a row
    header: list[str] | None = None  # where the format itself names the columns
    text_columns: Sequence[str] = ()  # those that the format itself types as text
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the columns that it gives each role
    tool_ids: bool = False  # whether a labelling tool numbered the rows, and not the user
    empty_is_answer: bool = False  # whether an empty list of labels says that none applies
    # Columns of fractions that the format holds as numbers, by line. As text they would take 30 times the
    # memory, so their codes say only whether a cell is filled.
    measures: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_arrow(cls, flat: Any, widths: Any, lines: Any, shielded: bool = True, **facts: Any) -> Cells:
        """From the cells of all rows in one array of text, which may be dictionary-encoded."""
        raw = pc.dictionary_encode(flat)
        words = (composed(word.strip()) for word in raw.dictionary.to_pylist())
        tidy = pc.dictionary_encode(
            pa.array(["", *(map(unshield, words) if shielded else words)], pa.large_string())
        )
        codes = tidy.indices.to_numpy()[1:][raw.indices.to_numpy()]
        ends = np.cumsum(widths, dtype=np.int64)
        starts = ends - widths
        if not codes.all():
            filled = np.r_[-1, np.flatnonzero(codes)]
            widths = filled[np.searchsorted(filled, ends) - 1] + 1 - starts
        last_line = int(lines[-1]) if len(lines) else 0
        cells = cls(tidy.dictionary.to_numpy(False), codes, starts, widths, lines, last_line, **facts)
        return cells.take(widths > 0)

    @classmethod
    def from_rows(cls, rows: Iterable[tuple[int, Sequence[str]]], **facts: Any) -> Cells:
        """From pairs of a line's number and its cells."""
        kind, rows = pa.large_list(pa.large_string()), iter(rows)
        lines, lists = [np.zeros(0, dtype=int)], [pa.array([], kind)]
        while batch := list(islice(rows, 500)):  # small batches spare the garbage collector
            lines.append(np.array([line for line, _ in batch]))
            lists.append(pa.array([cells for _, cells in batch], kind))
        joined = pa.concat_arrays(lists)
        widths = joined.value_lengths().to_numpy()
        return cls.from_arrow(joined.flatten(), widths, np.concatenate(lines), **facts)

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: slice | np.ndarray) -> Cells:
        return replace(self, starts=self.starts[rows], widths=self.widths[rows], lines=self.lines[rows])

    def row(self, row: int) -> list[str]:
        return self.words[self.codes[self.starts[row] : self.starts[row] + self.widths[row]]].tolist()

    def column(self, column: int) -> np.ndarray:
        """The codes of one column."""
        return np.where(column < self.widths, self.codes.take(self.starts + column, mode="clip"), 0)

    def texts(self, column: int) -> list[str]:
        if column in self.measures:
            values = self.measures[column][self.lines - 1]
            return np.where(np.isnan(values), "", values.astype(str)).tolist()
        return self.words[self.column(column)].tolist()
