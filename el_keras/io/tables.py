"""Finds the table in a file's rows: its header, its columns, and what stands above it."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from el_keras.io.cells import SAMPLE_ROWS, Row, is_number, parse_numbers, read_rows, unshield
from el_keras.storage.atomic import PathLike

_MAX_TITLE_ROWS = 10
# The names by which a column is known, best first, as `_plain` leaves them.
_NAMES = {
    "source": (
        "source from src sourceid fromid srcid sourcenode fromnode fromnodeid node1 id1 nodea vertex1 "
        "start head"
    ),
    "target": (
        "target to dst targetid toid dstid targetnode tonode tonodeid node2 id2 nodeb vertex2 dest "
        "destination end tail"
    ),
    "weight": "weight weights edgeweight w strength value count",
    "id": "id ids nodeid node docid documentid itemid item vertex name word",
    "label": "label labels class category y target group sentiment value",
    "text": "text document review content body sentence message",
}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"\(.*\)|\[.*\]", "", name)).casefold()


def _find(role: str, header: Sequence[str]) -> list[int]:
    """The columns that bear the best of this role's names."""
    names = [_plain(name) for name in header]
    best = next((name for name in _NAMES[role].split() if name in names), None)
    return [column for column, name in enumerate(names) if name == best]


@dataclass
class Column:
    """Cells as codes into the list of distinct ones, which keeps ten million rows small."""

    distinct: list[str]
    codes: np.ndarray

    def cells(self) -> list[str]:
        return [self.distinct[code] for code in self.codes.tolist()]


@dataclass
class Table:
    path: PathLike
    header: list[str] | None
    sample: list[Row]
    rest: Iterator[Row]
    width: int
    notes: list[str] = field(default_factory=list)
    lines: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=int))

    def named(self, role: str) -> int | None:
        found = _find(role, self.header or [])
        if len(found) > 1:
            raise ValueError(
                f"{self.path} has {len(found)} columns named {(self.header or [])[found[0]]!r}; keep one."
            )
        return found[0] if found else None

    def pair(self, first: str, second: str) -> tuple[int, int]:
        """The columns of two roles: by name, or else by position where that leaves no doubt."""
        found = [self.named(first), self.named(second)]
        taken = [*found, self.named("weight") if second == "target" else None]
        free = [column for column in self.columns if column not in taken]
        if len(free) < found.count(None):
            raise ValueError(
                f"{self.path} needs two columns, {first} and {second}; line {self.sample[0][0]} has one."
            )
        if self.header and second != "target" and found[1] is None and len(free) > found.count(None):
            raise ValueError(
                f"{self.path} has the columns {', '.join(self.header)}: which is the {second}? Name it "
                f"{second!r}" + (", or pass --label-column." if second == "label" else ".")
            )
        one, other = (free.pop(0) if column is None else column for column in found)
        return one, other

    @property
    def columns(self) -> list[int]:
        """Those that have a name, or without a header those that hold anything."""
        rows = [self.header] if self.header else [cells for _, cells in self.sample]
        used = [
            column
            for column in range(self.width)
            if any(column < len(cells) and cells[column] for cells in rows)
        ]
        # pandas leaves the name of its index empty; beside one other column, that is the ids.
        return used if len(used) > 1 or not self.header else list(range(self.width))

    def read(self, *groups: Sequence[int]) -> list[Column]:
        """Read columns. Those of one group share their distinct cells, and their codes come row by row."""
        books: list[dict[str, int]] = [{} for _ in groups]
        codes, lines = [array("i") for _ in groups], array("i")
        plan = [
            (column, book, found.append)
            for group, book, found in zip(groups, books, codes, strict=True)
            for column in group
        ]
        width, header = self.width, self.header
        for line, cells in chain(self.sample, self.rest):
            if len(cells) != width:
                if cells[0][:1] == "#" and len(cells) < 2:
                    continue
                if header and any(cells[width:]):
                    raise ValueError(
                        f"{self.path}, line {line}: {len(cells)} cells under a header of {width}: {cells!r}. "
                        "Quote any cell that holds the separator."
                    )
                cells = cells + [""] * (width - len(cells))
            elif cells == header:  # files that were joined end to end
                continue
            lines.append(line)
            for column, book, append in plan:
                append(book.setdefault(cells[column], len(book)))
        self.lines = np.asarray(lines)
        return [_column(list(book), np.asarray(found)) for book, found in zip(books, codes, strict=True)]

    def fault(self, row: int, message: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.lines[row]}: {message}.")

    def numbers(self, column: Column, what: str, empty: float | None = None) -> np.ndarray:
        parsed = [
            empty if not cell and empty is not None else number
            for cell, number in zip(column.distinct, parse_numbers(column.distinct), strict=True)
        ]
        for code, number in enumerate(parsed):
            if isinstance(number, str):
                raise self.fault(
                    int(np.argmax(column.codes == code)), f"the {what} {column.distinct[code]!r} {number}"
                )
        return np.array(parsed, dtype=np.float64)[column.codes]


def _column(distinct: list[str], codes: np.ndarray) -> Column:
    merged: dict[str, int] = {}
    recode = np.array([merged.setdefault(unshield(cell), len(merged)) for cell in distinct], dtype=np.int32)
    return Column(list(merged), recode[codes])


def open_table(
    path: PathLike, roles: Sequence[str], known: Container[str] = (), content: bytes | None = None
) -> Table:
    """Open a table whose columns play these roles. `known` ids tell a first row of data from a header."""

    def is_header(cells: list[str]) -> bool:
        return all(_find(role, cells) for role in roles)

    rows = read_rows(path, is_header, content)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise ValueError(f"{path} is empty.")
    start, header = _start(
        sample, roles, known, [is_header(cells) for _, cells in sample[: _MAX_TITLE_ROWS + 1]]
    )
    body = sample[start:]
    if not body:
        raise ValueError(f"{path} has a header and no rows.")
    width = len(header) if header else max(len(cells) for _, cells in body)
    table = Table(path, header, body, rows, width)
    if skipped := [line for line, _ in sample[: start - bool(header)]]:
        table.notes.append(f"skipped as a title: line {', '.join(map(str, skipped))}")
    return table


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _start(
    sample: list[Row], roles: Sequence[str], known: Container[str], named: list[bool]
) -> tuple[int, list[str] | None]:
    """Where the data begins in the sample, and the header if there is one."""
    rows = [cells for _, cells in sample]
    counts = Counter(cell for cells in rows for cell in cells[:2] if cell)
    usual = Counter(len(cells) for cells in rows[len(rows) // 2 :]).most_common(1)[0][0]

    def recurs(cells: list[str]) -> bool:
        return cells[0] in known or (
            _filled(cells) > 1 and any(counts[cell] > 1 for cell in cells[:2] if cell)
        )

    if True in named:
        at = named.index(True)
        # In a graph of words, "from,to" may be an edge like the rows before it.
        if at == 0 or not any(recurs(cells) and len(cells) == len(rows[at]) for cells in rows[:at]):
            return at + 1, rows[at]
    for at, cells in enumerate(rows[:_MAX_TITLE_ROWS]):
        below = rows[at + 1 :][-SAMPLE_ROWS // 2 :]
        if not below or cells[0] in known:
            break
        if len(roles) > 1 and (_filled(cells) < 2 and cells[0] or len(cells) != usual and not recurs(cells)):
            continue  # a title
        if cells[0][:1] in ("#", "%") and not any(other[0][:1] == cells[0][0] for other in below):
            continue
        below = below[len(below) // 10 :]
        over_numbers = any(
            not is_number(cell) and all(column < len(other) and is_number(other[column]) for other in below)
            for column, cell in enumerate(cells)
        )
        hinted = any(_find(role, cells) for role in roles)
        if not recurs(cells) and (
            over_numbers or hinted or (bool(known) and len(roles) > 1 and below[0][0] in known)
        ):
            return at + 1, cells
        break
    return at, None
