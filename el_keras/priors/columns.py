"""Turns a table's columns into coordinates of one scale, in groups that are compared in different ways.

A model file holds the table and not its coordinates, so what these classes compute is part of the format.
"""

from __future__ import annotations

import datetime
from collections.abc import Callable, Hashable, Sequence
from numbers import Number
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.linalg import reciprocal

Coordinates = tuple[np.ndarray | None, sparse.csr_array | None]

WIDE = 32  # more columns of one kind than this are also taken together, as counts or as a vector
EMPTY, AS_CATEGORIES = "is empty", "as categories"
_FEWEST_CODES = 5  # fewer values are told apart as numbers
_QUANTILES = 201
_MOST_ROWS = 20_000  # that give the centre of vectors
_FARTHEST = 1e6  # standard deviations, whose squares still fit single precision
_ROWS_AT_ONCE = 50_000
_DAY = 86_400.0
_CYCLES = {_DAY: "day", 7 * _DAY: "week", 365.2425 * _DAY: "year"}


class Group(Protocol):
    columns: list[Hashable]
    directional: bool  # whether a row's direction matters and its length does not

    def encode(self, table: Any) -> Coordinates:
        """The dense and the sparse coordinates of each row."""


def kind_of(column: pd.Series) -> str:
    """One of "number", "date" and "category"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind in "biufm":
        return "number"
    if column.dtype.kind == "M":
        return "date"
    kinds = set(map(type, column.dropna()))
    if any(issubclass(kind, complex | list | dict | set | np.ndarray) for kind in kinds):
        raise ValueError(
            f"The column {column.name!r} holds lists or complex numbers. Expected one real number, date or "
            "category in a cell; give each entry of a list a column of its own."
        )
    if kinds and all(issubclass(kind, Number | np.bool_) for kind in kinds):
        return "number"
    return "date" if kinds and all(issubclass(kind, datetime.date) for kind in kinds) else "category"


def as_numbers(column: pd.Series, kind: str = "number") -> np.ndarray:
    """Dates are counted in seconds. A gap is NaN."""
    try:
        if kind == "date":
            epoch = pd.Timestamp(0, tz="UTC").as_unit("s")  # nanoseconds would not reach 9999-12-31
            column = pd.to_datetime(column, utc=True, format="ISO8601") - epoch
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected a {kind} or a gap in each cell of {column.name!r}: {error}.") from None


def as_categories(column: pd.Series) -> pd.Series:
    """Categories are compared as text, in which 7 and 7.0 are the same."""
    codes, values = pd.factorize(column)
    names = [str(int(each) if isinstance(each, float) and each.is_integer() else each) for each in values]
    return pd.Series(np.array([*names, None], dtype=object)[codes], dtype=object)


def interpolated(values: np.ndarray, knots: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """`np.interp`, whose slope overflows between knots such as 0 and 1e-312. The upper one stands in."""
    found = np.interp(values, knots, heights)
    steep = np.isinf(found)
    found[steep] = heights[np.searchsorted(knots, values[steep])]
    return found


class _Numbers:
    """Half the rank and half the standardised value: ranks tame a long tail, values keep a trend straight."""

    def __init__(self, values: np.ndarray) -> None:
        seen = values[~np.isnan(values)]
        self.gaps = 0 < len(seen) < len(values)
        self.varies = len(seen) > 0 and seen.min() < seen.max()
        if self.varies:
            self.knots, first, counts = np.unique(
                np.r_[
                    seen.min(), np.quantile(seen, np.linspace(0, 1, _QUANTILES), method="nearest"), seen.max()
                ],
                return_index=True,
                return_counts=True,
            )
            self.ranks = np.sqrt(12) * (first + counts / 2) / (_QUANTILES + 2)
            self.unit = float(np.abs(seen).max())  # keeps the squares of huge numbers finite
            self.mean, self.spread = (seen / self.unit).mean(), (seen / self.unit).std()
            self.centre = self._raw(seen).mean()

    def standardised(self, values: np.ndarray, farthest: float) -> np.ndarray:
        return np.clip((values / self.unit - self.mean) / self.spread, -farthest, farthest)

    def _raw(self, values: np.ndarray) -> np.ndarray:
        return (interpolated(values, self.knots, self.ranks) + self.standardised(values, 4)) / 2

    def encode(self, values: np.ndarray) -> list[np.ndarray]:
        scaled = [np.nan_to_num(self._raw(values) - self.centre)] if self.varies else []
        return scaled + [np.isnan(values)] * self.gaps


def scaling_curve(values: np.ndarray) -> np.ndarray | None:
    """The knots and heights of the broken line by which `Table` scales these. None if they do not vary."""
    numbers = _Numbers(values)
    if not numbers.varies:
        return None
    knots = np.union1d(numbers.knots, numbers.unit * (numbers.mean + np.array([-4, 4]) * numbers.spread))
    return np.vstack([knots, numbers.encode(knots)[0]])


def cycles_in(dates: np.ndarray) -> list[tuple[float, str]]:
    """The length and the name of each cycle that these dates span twice, and vary in."""
    return [
        (cycle, name)
        for cycle, name in _CYCLES.items()
        if len(dates) and np.ptp(dates) > 2 * cycle and np.ptp(dates % cycle) > 0
    ]


class TableEncoding:
    """Numbers, dates and categories, each column at about unit variance."""

    directional = False
    _kind_of = staticmethod(kind_of)

    def __init__(self, table: Any, columns: Sequence[Hashable]) -> None:
        self.columns, table = list(columns), frame_of(table, columns)
        self._kinds = {column: self._kind_of(table[column]) for column in self.columns}
        self._numbers: dict[Hashable, _Numbers] = {}
        self._cycles: dict[Hashable, list[float]] = {}
        self._categories: dict[Hashable, pd.Index] = {}
        for column, kind in self._kinds.items():
            if kind == "category":
                counts = as_categories(table[column]).value_counts(sort=False)
                # A category that only one item has, or all, relates no two items.
                self._categories[column] = counts.index[(counts > 1) & (counts < len(table))]
                continue
            values = as_numbers(table[column], kind)
            self._numbers[column] = _Numbers(values)
            seen = values[~np.isnan(values)]
            self._cycles[column] = [cycle for cycle, _ in cycles_in(seen)] if kind == "date" else []

    def encode(self, table: Any) -> Coordinates:
        table = frame_of(table, self.columns)
        dense: list[np.ndarray] = [np.zeros((len(table), 0), np.float32)]
        for column, numbers in self._numbers.items():
            values = as_numbers(table[column], self._kinds[column])
            turns = [2 * np.pi * values / cycle for cycle in self._cycles[column]]
            waves = [np.nan_to_num(wave(turn)) for turn in turns for wave in (np.sin, np.cos)]
            dense += [each.astype(np.float32) for each in numbers.encode(values) + waves]
        sparse_part = [
            _one_hot(as_categories(table[column]), levels) for column, levels in self._categories.items()
        ]
        return np.column_stack(dense), sparse.hstack(
            [sparse.csr_array((len(table), 0)), *sparse_part], format="csr"
        )


class Codes(TableEncoding):
    """Whole numbers as categories. Only model files up to version 4 have this group."""

    _kind_of = staticmethod(lambda column: "category")


class Inputs(TableEncoding):
    """A table as `NamedColumns` reads it: its coordinates, then the same with the numbers' own values.

    Whole numbers that repeat are categories too, since they may be codes, such as the number of a shop.
    """

    def __init__(self, table: Any, columns: Sequence[Hashable]) -> None:
        table = frame_of(table, columns)
        super().__init__(table, columns)
        self.inputs: list[tuple[Hashable, str]] = []  # each with its column and its aspect
        self._codes: dict[Hashable, pd.Index] = {}
        for column, numbers in self._numbers.items():
            if numbers.varies:
                self.inputs.append((column, ""))
            if numbers.gaps:
                self.inputs.append((column, EMPTY))
            for cycle in self._cycles[column]:
                self.inputs += [(column, f"in the {_CYCLES[cycle]}, {wave}") for wave in ("sine", "cosine")]
            if numbers.varies and self._kinds[column] == "number" and not np.any(numbers.knots % 1):
                counts = pd.Series(as_numbers(table[column])).value_counts(sort=False)
                if _FEWEST_CODES <= len(counts) <= len(table) / 2:
                    self._codes[column] = counts.index[counts > 1]
        self.inputs += [(column, "") for column in self._categories]
        self.inputs += [(column, AS_CATEGORIES) for column in self._codes]
        self.levels = np.array([*map(len, [*self._categories.values(), *self._codes.values()])], np.intp)

    def encode(self, table: Any) -> Coordinates:
        table = frame_of(table, self.columns)
        dense, sparse_part = super().encode(table)
        assert dense is not None
        both = np.hstack([dense, dense])
        for place, (column, aspect) in enumerate(self.inputs[: dense.shape[1]], dense.shape[1]):
            if not aspect:
                values = as_numbers(table[column], self._kinds[column])
                both[:, place] = np.nan_to_num(self._numbers[column].standardised(values, _FARTHEST))
        codes = [_one_hot(as_numbers(table[column]), levels) for column, levels in self._codes.items()]
        return both, sparse.hstack([sparse_part, *codes], format="csr")


def _one_hot(cells: Any, levels: pd.Index) -> sparse.csr_array:
    codes = levels.get_indexer(cells)
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), len(levels)))


class Counts:
    """Many columns that are mostly zero, such as words: TF-IDF, with each column in its own unit."""

    directional = True

    def __init__(self, table: Any, columns: Sequence[Hashable]) -> None:
        self.columns = list(columns)
        counts = abs(self._matrix(table))
        frequency = (counts != 0).sum(axis=0)
        self._per_unit = frequency * reciprocal(counts.sum(axis=0))
        self._rarity = rarity(frequency, counts.shape[0])

    def _matrix(self, table: Any) -> sparse.csr_array:
        if sparse.issparse(table):
            return sparse.csr_array(table, dtype=np.float64)
        return sparse.csr_array(np.nan_to_num(values_of(table, self.columns)))

    def encode(self, table: Any) -> Coordinates:
        counts = self._matrix(table)
        damped = np.sign(counts.data) * np.log1p(np.abs(counts.data) * self._per_unit[counts.indices])
        weighted = damped * self._rarity[counts.indices]
        return None, sparse.csr_array((weighted, counts.indices, counts.indptr), counts.shape)


class Vectors:
    """Many columns of one scale, such as pretrained vectors, whose proportions are kept."""

    directional = True

    def __init__(self, table: pd.DataFrame, columns: Sequence[Hashable], centre: Any = None) -> None:
        self.columns, self.centre = list(columns), centre
        if centre is None:
            sample = values_of(table.iloc[:: 1 + len(table) // _MOST_ROWS], self.columns)
            self.centre = np.nan_to_num(pd.DataFrame(clipped(sample)).mean().to_numpy())

    def encode(self, table: pd.DataFrame) -> Coordinates:
        values = np.nan_to_num(values_of(table, self.columns) - self.centre, copy=False)
        values *= reciprocal(
            np.abs(values).max(axis=1, keepdims=True)
        )  # so that any scale fits single precision
        return values, None


class Sizes:
    """What a row's direction leaves out: the sum of its values, its length, and how many are not zero."""

    directional = False

    def __init__(self, table: Any, columns: Sequence[Hashable]) -> None:
        self.columns = list(columns)
        self._scales = TableEncoding(pd.concat(map(self._measures, strips(table))), range(3))

    def _measures(self, table: Any) -> pd.DataFrame:
        values = table if sparse.issparse(table) else np.nan_to_num(values_of(table, self.columns))
        values = values * 1e-150 if values.shape[0] and abs(values).max() > 1e150 else values
        sizes = [values.sum(axis=1), np.sqrt((values * values).sum(axis=1)), (values != 0).sum(axis=1)]
        # A constant, such as the length of unit vectors, must not leave its rounding errors to be ranked.
        fractions, exponents = np.frexp(np.column_stack(sizes))
        return pd.DataFrame(np.ldexp(np.round(fractions, 3), exponents))

    def encode(self, table: Any) -> Coordinates:
        return self._scales.encode(self._measures(table))


GROUPS: dict[str, Callable[[Any, Sequence[Hashable]], Group]] = {
    "table": TableEncoding,
    "inputs": Inputs,
    "codes": Codes,
    "counts": Counts,
    "vectors": Vectors,
    "sizes": Sizes,
}


def clipped(values: np.ndarray) -> np.ndarray:
    """Each column within its 2nd and 98th percentiles, so that a few wild cells move nothing."""
    ordered, filled = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0)
    beyond = (filled + 40) // 50
    ends = np.clip([beyond, filled - 1 - beyond], 0, len(values) - 1)
    return np.clip(values, *np.take_along_axis(ordered, ends, axis=0))


def rarity(frequency: np.ndarray, size: int) -> np.ndarray:
    """The inverse document frequency."""
    return np.log((1 + size) / (1 + frequency)) + 1


def values_of(table: pd.DataFrame, columns: Sequence[Hashable]) -> np.ndarray:
    chosen = table[list(columns)]
    if all(dtype.kind in "biuf" for dtype in chosen.dtypes):
        return chosen.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.column_stack([as_numbers(chosen[column]) for column in columns])


def strips(table: Any) -> list[Any]:
    """A DataFrame's rows, so many at a time that copies in double precision stay small."""
    if sparse.issparse(table) or len(table) <= _ROWS_AT_ONCE:
        return [table]
    return [table.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(table), _ROWS_AT_ONCE)]


def frame_of(table: Any, columns: Sequence[Hashable]) -> pd.DataFrame:
    """A sparse matrix's columns as a DataFrame. A DataFrame stays as it is."""
    return (
        pd.DataFrame(table[:, list(columns)].toarray(), columns=columns) if sparse.issparse(table) else table
    )
