"""pandas Series and DataFrames as lists of arrays and plain values, and back."""

from typing import Any

import numpy as np
import pandas as pd


def series_parts(series: pd.Series) -> list[Any]:
    return [series.name, _index_parts(series.index), _column_parts(series)]


def series_of(parts: list[Any]) -> pd.Series:
    name, index, column = parts
    series = _column_of(column).set_axis(_index_of(index))
    series.name = name
    return series


def frame_parts(frame: pd.DataFrame) -> list[Any]:
    columns = [_column_parts(column) for _, column in frame.items()]
    return [_index_parts(frame.columns), _index_parts(frame.index), columns]


def frame_of(parts: list[Any]) -> pd.DataFrame:
    names, index, columns = _index_of(parts[0]), _index_of(parts[1]), [*map(_column_of, parts[2])]
    if any(len(column) != len(index) for column in columns):  # pandas would fill a short one with gaps
        raise ValueError("a table's columns must be as long as its index")
    return pd.DataFrame(dict(enumerate(columns)), range(len(index))).set_axis(index).set_axis(names, axis=1)


def _index_parts(index: pd.Index) -> list[Any]:
    return [[name, _column_parts(index.get_level_values(level))] for level, name in enumerate(index.names)]


def _index_of(parts: list[Any]) -> pd.Index:
    columns = [(name, _column_of(column)) for name, column in parts]
    levels = [pd.Index(column, dtype=column.dtype).set_names([name]) for name, column in columns]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _column_parts(column: Any) -> list[Any]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return ["numpy", column.to_numpy()]
    if isinstance(dtype, pd.CategoricalDtype):
        return ["category", column.array.codes, _index_parts(dtype.categories), bool(dtype.ordered)]
    parts: list[Any] = [str(dtype), np.where(column.isna(), np.array(None), column.astype(object))]
    try:
        _column_of([parts[0], parts[1][:1]])
    except (TypeError, ValueError, NotImplementedError):
        raise ValueError(f"Cannot save the column {column.name!r} of dtype {dtype}; convert it.") from None
    return parts


def _column_of(parts: list[Any]) -> pd.Series:
    dtype, values, *more = parts
    if dtype == "category":
        return pd.Series(pd.Categorical.from_codes(values, _index_of(more[0]), more[1]))
    return pd.Series(values, dtype=values.dtype if dtype == "numpy" else dtype)
