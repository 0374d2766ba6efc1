"""What a column of strings holds: numbers, booleans, dates, categories or texts.

Python and the command both read by these rules.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import regex

from el_keras.sources.roles import plain
from el_keras.sources.values import (
    BOOLEANS,
    GAPS,
    NOT_A_DATE,
    NOT_A_NUMBER,
    date_orders,
    decimal_marks,
    is_date,
    is_prose,
    parse_dates,
    parse_numbers,
    without_unit,
)

NUMBERS, BOOLEAN, DATES, CATEGORIES, TEXTS = "numbers", "booleans", "dates", "categories", "texts"
DTYPES = {NUMBERS: "float64", BOOLEAN: "boolean", DATES: "datetime64[us]"}
SAMPLED = 2000  # distinct cells that say what a column holds

_NOT_A_BOOLEAN = "is neither true nor false"
_STRAY = (NOT_A_NUMBER, NOT_A_DATE, _NOT_A_BOOLEAN)
_WORD = regex.compile(r"\b\p{L}{3,}\b|[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_FEWEST_NAMES, _MANY_NAMES = 8, 50


def kind_of_cells(name: Hashable, distinct: Sequence[str], rows: int, typed: bool = False) -> str:
    """From some of a column's distinct cells. It is of a kind if nearly all of them are.

    `typed` says that the file stores the column as text, so that it holds no numbers.
    """
    cells = [cell for cell in distinct if cell.lower() not in GAPS]
    if not cells:
        return CATEGORIES
    if all(cell.lower() in BOOLEANS for cell in cells):
        return BOOLEAN
    if plain(name) == "text" or (is_prose(cells) and 2 * len(distinct) > min(rows, SAMPLED - 1)):
        return TEXTS
    if typed:
        return CATEGORIES
    if sum(map(is_date, cells)) >= 0.9 * len(cells):
        return DATES
    if any(re.fullmatch(r"0\d+", cell) for cell in cells):
        return CATEGORIES
    stray = sum(each == NOT_A_NUMBER for each in parse_numbers(without_unit(cells)))
    return NUMBERS if stray <= max(len(cells) // 10, len(cells) > 3) else CATEGORIES


def parse_cells(
    kind: str, cells: Sequence[str], column_formats: dict[Any, str], name: Hashable
) -> tuple[list[Any], list[str]]:
    """Each distinct cell's value, None for a gap, or the reason why it has none; and the stray words.

    Those are gaps too, unless the column holds little else. `column_formats` keeps each column's decimal
    mark, or its order of day and month.
    """
    filled = [cell for cell in cells if cell.lower() not in GAPS]
    found: Sequence[Any] = []
    if kind == BOOLEAN:
        found = [{**BOOLEANS, "1": True, "0": False}.get(cell.lower(), _NOT_A_BOOLEAN) for cell in filled]
    elif filled and kind == DATES:
        found = parse_dates(filled, column_formats.setdefault(name, date_orders(filled[:SAMPLED])))
    elif filled:
        bare = without_unit(filled)
        found = parse_numbers(bare, column_formats.setdefault(name, decimal_marks(bare[:SAMPLED])))
    values = dict(zip(filled, found, strict=True))
    stray = [cell for cell, value in values.items() if isinstance(value, str) and value in _STRAY]
    if 2 * len(stray) > len(filled):
        stray = []
    values |= dict.fromkeys(stray)
    return [values.get(cell) for cell in cells], stray


def about_stray(name: Hashable, kind: str, stray: Sequence[str]) -> str:
    shown = ", ".join(repr(cell[:30]) for cell in stray[:4]) + (" and others" if stray[4:] else "")
    return f"among the {kind} of {name!r}, {shown} {'are' if stray[1:] else 'is'} read as a marked gap"


def _distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[str]] | None:
    """Each row's place among the distinct cells, with -1 for a gap. None unless the column has strings."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if pd.api.types.infer_dtype(column, skipna=True) not in ("string", "mixed", "mixed-integer"):
        return None
    try:
        codes, values = pd.factorize(column)
    except TypeError:  # lists, which are refused later
        return None
    return (
        (codes, [str(each).strip() for each in values]) if any(type(each) is str for each in values) else None
    )


def kind_of_strings(column: pd.Series) -> str | None:
    """None for a column that has a type of its own."""
    found = _distinct_cells(column)
    return found and kind_of_cells(column.name, found[1][:SAMPLED], len(column))


def converted(column: pd.Series, kind: str, column_formats: dict[Any, str]) -> pd.Series:
    """A column of strings as numbers, booleans or dates. Any other column stays as it is."""
    if (found := _distinct_cells(column)) is None:
        return column
    (codes, cells), name = found, column.name
    values, stray = parse_cells(kind, cells, column_formats, name)
    for cell, value in zip(cells, values, strict=True):
        if isinstance(value, str):
            raise ValueError(f"The column {name!r} holds {kind}, and its cell {cell!r} {value}.")
    if stray:
        note = about_stray(name, kind, stray)
        warnings.warn(f"{note[0].upper()}{note[1:]}.", stacklevel=4)
    objects = np.array([*values, None], dtype=object)[codes]
    return pd.Series(objects, column.index, dtype=object, name=name).astype(DTYPES[kind])


def worth_as_names(column: pd.Series) -> float:
    """From 0 to 1, how much to expect of the words and letters of a column's categories.

    A few categories are each learned by themselves. Codes, such as "c1207", have no words.
    """
    values = [each for each in column.dropna().unique()[:SAMPLED] if isinstance(each, str)]
    words = [_WORD.findall(each.casefold()) for each in values]
    worded, vocabulary = sum(map(bool, words)), {word for each in words for word in each}
    if 2 * worded < len(values) or len(vocabulary) < 2:
        return 0.0
    return float(np.clip((worded - _FEWEST_NAMES) / (_MANY_NAMES - _FEWEST_NAMES), 0, 1))
