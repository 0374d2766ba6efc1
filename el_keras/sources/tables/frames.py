"""Gives each column of a table one of four types: numbers, booleans, dates, or sorted categories."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_categories, as_numbers, kind_of
from el_keras.sources import reading
from el_keras.sources.tables.database import NAMES, TEXTS
from el_keras.sources.tables.names import stem


def as_frame(name: str, given: Any) -> pd.DataFrame:
    """With names that are text, and a named index among its columns."""
    frame = given.to_pandas() if hasattr(given, "to_pandas") else given
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"Expected a DataFrame for the table {name!r}; received {type(given).__name__}.")
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(
            f"Two columns of {name!r} are named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    return frame


def typed(name: str, frame: pd.DataFrame, keys: Collection[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """A copy, and which of its categories count by their words. Among `keys`, only dates are converted."""
    columns, worded = {}, dict[str, str]()
    for title, column in frame.reset_index(drop=True).items():
        try:
            columns[title], words = _typed(column, title in keys or stem(title) is not None)
        except TypeError:
            warnings.warn(f"{name}.{title} holds lists or other objects, and is left out.", stacklevel=4)
        else:
            worded |= {title: words} if words else {}
    return pd.DataFrame(columns, range(len(frame))), worded


def _typed(column: pd.Series, key: bool) -> tuple[pd.Series, str | None]:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _sorted_categories(column), None
    if column.dtype.kind == "c":
        raise TypeError
    if column.dtype.kind in "biufmM":
        return _plain(column), None
    # All that follows is done once for each distinct value.
    codes, values = pd.factorize(column)
    distinct, words = pd.Series(np.asarray(values, dtype=object), dtype=object, name=column.name), None
    if any(isinstance(each, bytes | memoryview | tuple) for each in distinct[:100]) and not key:
        raise TypeError
    if kind_of(distinct) != "category":
        distinct = _plain(distinct.infer_objects())
    elif all(isinstance(each, str) for each in distinct):
        cells = [each.strip() for each in distinct[: reading.SAMPLED]]
        kind = reading.kind_of_cells(column.name, cells, len(column))
        kind = kind if kind == reading.DATES or not key else reading.CATEGORIES
        words = TEXTS if kind == reading.TEXTS else None
        if kind in reading.DTYPES:
            try:
                distinct = _plain(reading.converted(distinct, kind, {}))
            except ValueError as error:
                warnings.warn(f"{error} The column is read as categories.", stacklevel=5)
        elif not (words or key) and reading.worth_as_names(distinct) > 0.5:
            words = NAMES
    if distinct.dtype.kind == "O":
        distinct = _sorted_categories(distinct)
    return distinct.reindex(codes).reset_index(drop=True).pipe(_plain), words


def _plain(column: pd.Series) -> pd.Series:
    """In one of NumPy's types, or for whole numbers with gaps in the one that keeps large keys exact."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if (kind := kind_of(column)) == "date":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    if column.dtype.kind in "iu":
        return column.astype("Int64") if column.hasnans else column.astype(column.to_numpy().dtype)
    if column.dtype.kind == "b" and not column.hasnans:
        return column.astype(bool)
    values = as_numbers(column, "number" if kind == "category" else kind)
    return pd.Series(np.where(np.isfinite(values), values, np.nan), name=column.name)


def _sorted_categories(column: pd.Series) -> pd.Series:
    """Sorted, so that their order says nothing of which rows there are. Numbers stay numbers."""
    codes, values = pd.factorize(column)
    values = pd.Series(np.asarray(values, dtype=object)).infer_objects()
    places, names = pd.factorize(values if values.dtype.kind in "iuM" else as_categories(values), sort=True)
    names = names if names.dtype.kind in "iuM" else pd.Index(names, dtype=object)
    return pd.Series(pd.Categorical.from_codes(np.r_[places, -1][codes], names), name=column.name)
