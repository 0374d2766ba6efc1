"""Gives each column of a table one of four types: numbers, booleans, dates, or sorted categories."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from el_keras.priors.columns import as_categories, as_numbers, kind_of
from el_keras.sources import reading
from el_keras.sources.tables.names import stem
from el_keras.sources.tables.schema import CATEGORIES, DATES, NAMES, NUMBERS, TEXTS

_OPEN_END = re.compile(r"-?infinity|0000-00-00.*|0001-01-01.*|9999-\d\d-\d\d.*", re.I)
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:Z|UTC|([+-]\d\d):?(\d\d)?)$")
_EXACT = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # a gap must not round long keys


def as_frame(name: str, given: Any) -> pd.DataFrame:
    """With names that are text, and a named index among its columns."""
    frame = given.to_arrow() if hasattr(given, "to_arrow") else given
    if isinstance(frame, pa.Table):
        frame = frame.to_pandas(types_mapper=_EXACT.get)
    elif hasattr(frame, "to_pandas"):
        frame = frame.to_pandas()
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"Expected a DataFrame for the table {name!r}; received {type(given).__name__}.")
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(
            f"Two columns of {name!r} are named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    return frame


def typed(
    name: str, frame: pd.DataFrame, keys: Collection[str], settled: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A copy, and each column's type. Among `keys`, only dates are converted.

    Strings of digits may yet prove to be keys, so they are categories until `with_numbers`.
    """
    columns, types = {}, {}
    for title, column in frame.reset_index(drop=True).items():
        try:
            columns[title], types[title] = _typed(
                column, title in keys or stem(title) is not None, settled.get(title)
            )
        except TypeError:
            warnings.warn(f"{name}.{title} holds lists or other objects, and is left out.", stacklevel=4)
    return pd.DataFrame(columns, range(len(frame))), types


def with_numbers(frame: pd.DataFrame, types: dict[str, str], keys: Collection[str]) -> pd.DataFrame:
    """Strings of digits that proved to be no keys are numbers. `types` learns which stay categories."""
    for name in (name for name in frame if types[name] == NUMBERS and frame[name].dtype == "category"):
        if name not in keys:
            distinct = _converted(pd.Series(frame[name].cat.categories, name=name), NUMBERS)
            frame = frame.assign(**{name: _spread(distinct, frame[name].cat.codes.to_numpy())})
        types[name] = CATEGORIES if frame[name].dtype == "category" else NUMBERS
    return frame


def _typed(column: pd.Series, key: bool, kind: str | None) -> tuple[pd.Series, str]:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "c":
        raise TypeError
    if column.dtype == "category" and (
        kind in (NUMBERS, DATES) or (not kind and column.cat.categories.dtype.kind == "M")
    ):
        column = column.astype(object)
    if column.dtype == "category" or kind in (CATEGORIES, NAMES, TEXTS):
        return _sorted_categories(column), kind or CATEGORIES
    if column.dtype.kind not in "biufmM":
        # All that follows is done once for each distinct value.
        codes, values = pd.factorize(column)
        distinct = pd.Series(np.asarray(values, dtype=object), dtype=object, name=column.name)
        distinct, found = _typed_values(distinct, key, kind, len(column))
        column = _spread(distinct, codes)
        if column.dtype == "category":
            return column, found
    column = _plain(column)
    if kind == DATES and column.isna().all():
        column = pd.Series(pd.NaT, column.index, "datetime64[us]")
    return column, DATES if column.dtype.kind == "M" else NUMBERS


def _typed_values(distinct: pd.Series, key: bool, kind: str | None, rows: int) -> tuple[pd.Series, str]:
    if any(isinstance(each, bytes | memoryview | tuple) for each in distinct[:100]) and not key:
        raise TypeError
    if len(distinct) and all(type(each) in (int, Decimal) and each == round(each) for each in distinct):
        distinct = distinct.map(int)
        if distinct.dtype.kind not in "iu":  # beyond 64 bits, only text is exact
            return distinct.map(str), CATEGORIES if key else NUMBERS
    if kind_of(distinct) != "category":
        return _plain(distinct.infer_objects()), NUMBERS
    if not all(isinstance(each, str) for each in distinct):
        return distinct, CATEGORIES
    cells = [each.strip() for each in distinct[: reading.SAMPLED] if not _OPEN_END.fullmatch(each)]
    found = reading.kind_of_cells(distinct.name, cells, rows)
    if found == DATES or kind == DATES:
        dates = _converted(distinct.mask(distinct.str.fullmatch(_OPEN_END)), DATES)
        offset = _OFFSET.search(cells[0]) if cells and dates.dtype.kind == "M" else None
        if offset:
            dates = dates.dt.tz_localize("UTC").dt.tz_convert(f"{offset[1] or '+00'}:{offset[2] or '00'}")
        return dates, CATEGORIES
    if key:
        return distinct, CATEGORIES
    if found == reading.BOOLEAN:
        return _converted(distinct, found), CATEGORIES
    if NUMBERS in (found, kind):
        whole = 2 * sum(map(str.isdecimal, cells)) > len(cells)
        return (distinct, NUMBERS) if whole else (_converted(distinct, NUMBERS), CATEGORIES)
    return distinct, NAMES if found != TEXTS and reading.worth_as_names(distinct) > 0.5 else found


def _converted(distinct: pd.Series, kind: str) -> pd.Series:
    try:
        found = reading.converted(distinct, kind, {})
    except ValueError as error:
        warnings.warn(f"{error} The column is read as categories.", stacklevel=5)
        return distinct
    return _plain(found.astype(reading.DTYPES[kind]) if found.isna().all() else found)


def _spread(distinct: pd.Series, codes: np.ndarray) -> pd.Series:
    """Each row's value, where -1 is a gap."""
    if distinct.dtype.kind == "O":
        distinct = _sorted_categories(distinct)
    elif distinct.dtype.kind in "iu":
        distinct = distinct.convert_dtypes()
    return _plain(distinct.reindex(codes).reset_index(drop=True))


def _plain(column: pd.Series) -> pd.Series:
    """In one of NumPy's types, or for whole numbers with gaps in the one that keeps large keys exact."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if (kind := kind_of(column)) == "date":
        filled = column.dropna()
        zone = getattr(filled.iloc[0], "tzinfo", None) if len(filled) else None
        dates = pd.to_datetime(column, utc=True).astype("datetime64[us, UTC]").dt.tz_convert(zone)
        return dates.where(dates.dt.year.between(2, 9000))  # the others mark an open end
    if column.dtype.kind in "iu":
        exact = "Int64" if column.dtype.kind == "i" else "UInt64"
        return column.astype(exact if column.hasnans else column.to_numpy().dtype)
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
