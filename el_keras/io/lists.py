"""Cells that hold lists: vectors, and sets of names."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from el_keras import _memory
from el_keras.io.cells import composed
from el_keras.io.typed import shown
from el_keras.sources.values import GAPS

_BRACKETS = ("[]", "()", "{}")
_CALL = re.compile(r"(?:array|tensor)\((\[.*\])(?:,\s*\w+=[\w.:']+)*\)", re.S)
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]""")
_NUMBERS = re.compile(r"(?:[\d.eE+\-,;\s]|nan|none|null)*", re.I)
CUT = Ellipsis  # stands in a list where NumPy left numbers out in printing it


def parse_list(cell: str) -> list[Any] | None:
    """The list that a cell holds, as JSON, Python, NumPy or PostgreSQL writes it. None for any other cell."""
    cell = call[1] if (call := _CALL.fullmatch(cell)) else cell
    if cell[:1] + cell[-1:] not in _BRACKETS:
        # Without brackets, two decimal points tell a vector from one number or a code.
        numbers = _numbers(cell) if cell.count(".") > 1 else None
        return numbers if numbers and sum(type(each) is float for each in numbers) > 1 else None
    with suppress(ValueError, RecursionError):
        return value if isinstance(value := json.loads(cell), list) else None
    inner = _SCALAR.sub(r"\1", cell[1:-1])
    if (numbers := _numbers(inner)) is not None:
        return numbers if cell[0] != "(" or "," in inner else None  # (12) is an accountant's -12
    if _QUOTED.sub("", inner).strip(", \n"):
        return None
    with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
        return list(map(ast.literal_eval, _QUOTED.findall(inner)))
    return None


def _numbers(text: str) -> list[Any] | None:
    def number(word: str) -> object:
        if word == "..." or word.lower() in ("nan", "none", "null"):
            return CUT if word == "..." else None
        return int(word) if word.lstrip("+-").isdecimal() else float(word)

    with suppress(ValueError):
        return list(map(number, re.findall(r"[^,;\s]+", text))) if _NUMBERS.fullmatch(text) else None
    return None


def split_joined(cell: str, mark: str) -> list[str]:
    """The labels that a mark joins. It may also end one, as in C#."""
    mark = re.escape(mark)
    return re.split(rf"(?<=.)\s*{mark}\s*(?=[^{mark}])", cell)


def holds_lists(cells: Sequence[str]) -> bool:
    """Whether nearly all of a column's first cells are lists or gaps."""
    filled = [cell for cell in cells if cell.lower() not in GAPS][:100]
    found = {cell: each for cell in filled if (each := parse_list(cell)) is not None}
    bare = {len(each) for cell, each in found.items() if cell[-1] not in "])}"}
    # Without brackets, only one length for all shows a vector.
    return bool(filled) and sum(cell in found for cell in filled) >= 0.9 * len(filled) and len(bare) < 2


def are_nested(lists: Sequence[Sequence[Any] | None]) -> bool:
    return any(not {list, dict}.isdisjoint(map(type, each or ())) for each in lists)


def are_numbers(lists: Sequence[Sequence[Any] | None]) -> bool:
    return all({int, float, bool, type(None)}.issuperset(map(type, each or ())) for each in lists)


def are_vectors(lists: Sequence[Sequence[Any] | None]) -> bool:
    """Lists of numbers are, unless they are whole and differ in length: those name what an item has."""
    lengths = {len(each) for each in lists if each}
    return (
        bool(lengths)
        and are_numbers(lists)
        and (len(lengths) == 1 or any(value and value % 1 for each in lists for value in each or ()))
    )


def as_vectors(lists: Sequence[Sequence[Any] | None], length: int) -> np.ndarray:
    """A missing or empty list is a row of gaps."""
    _memory.require(24 * length * len(lists), f"Vectors of {length:,} numbers", "leave that column out")
    vectors = np.full((len(lists), length), np.nan)
    for row, each in enumerate(lists):
        if each:
            vectors[row] = each
    return vectors


def as_names(values: Sequence[Any]) -> frozenset[str]:
    return frozenset(composed(shown(value).strip()) for value in values) - {""}


def as_marks(sets: Sequence[frozenset[str] | None], names: Sequence[str]) -> np.ndarray:
    """A column of 0 and 1 for each name. A missing set is a row of gaps."""
    _memory.require(24 * len(names) * len(sets), f"A column for each of {len(names):,} names", "give fewer")
    marks, place = np.zeros((len(sets), len(names))), {name: at for at, name in enumerate(names)}
    for row, each in enumerate(sets):
        if each is None:
            marks[row] = np.nan
        else:
            marks[row, [place[name] for name in each if name in place]] = 1
    return marks
