"""Reads a column as times, and says from when each row may be seen."""

from __future__ import annotations

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_numbers
from el_keras.sources.tables.schema import DATES, MONTHS, STEPS, Horizon, Time

DAY = 86_400.0
YEARS, YEAR_MONTHS = "%Y", "%Y%m"
SINCE_1970 = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_FORMATS = {4: YEARS, 6: YEAR_MONTHS, 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_OPEN_ENDS = [-1, 0, 9999, 10101, 999912, 99991231]
_WITH_A_YEAR = r"([A-Za-z]{0,9}\W{0,2}|.{0,12}\d\W{1,2})(19|20)\d\d(\W?[A-Za-z]{1,9}\d{0,2}|\W\d\d?(\W.*)?)?"
_PERIODS = {"Y": YEARS, "3M": None, "M": YEAR_MONTHS, "D": None}  # NumPy's units, and what is written in them


def encoding_of(column: pd.Series) -> str | None:
    """How the column's values write times: STEPS for plain numbers, and None if they cannot."""
    if column.dtype.kind == "M":
        return DATES
    if column.dtype.kind in "iuf" and column[:100].between(1, 1000).any():
        return STEPS  # which spares most columns a pass over their rows
    if (numbers := _numbers(column)) is None:
        return None
    filled = numbers[~(np.isnan(numbers) | np.isin(numbers, _OPEN_ENDS))]
    if not len(filled):
        return STEPS
    least, most = filled.min(), filled.max()
    digits = len(str(int(least)))
    years = np.array([least, most]) / 10.0 ** (digits - 4)
    in_digits = digits in _FORMATS and years[0] >= 1800 and years[1] < 2100 and not (filled % 1).any()
    if in_digits and _parsed(np.unique(filled), _FORMATS[digits]).notna().all():
        return _FORMATS[digits]
    # From 1979 to 2128.
    return next((unit for unit, each in SINCE_1970.items() if 3e8 < least * each <= most * each < 5e9), STEPS)


def mentions_years(column: pd.Series) -> bool:
    """Whether its strings are like "2024-W05", "Q1 2024" or a date that could not be read."""
    cells = column.cat.categories[:100].astype(str) if column.dtype == "category" else []
    return len(cells) > 0 and bool(np.mean(pd.Index(cells).str.fullmatch(_WITH_A_YEAR)) >= 0.9)


def _numbers(column: pd.Series) -> np.ndarray | None:
    """Also from strings of digits, and from months such as "2024-01"."""
    if column.dtype != "category":
        return as_numbers(column) if column.dtype.kind in "iufm" else None
    cells = column.cat.categories.astype(str)
    if not cells[:100].str.fullmatch(r"\d+|\d{4}[-/]\d\d").all():
        return None
    values = pd.to_numeric(cells.str.replace(r"[-/]", "", regex=True), errors="coerce").to_numpy(float)
    return None if np.isnan(values).any() else np.r_[values, np.nan][column.cat.codes.to_numpy()]


def _parsed(numbers: np.ndarray, encoding: str) -> pd.Series:
    return pd.to_datetime(pd.Series(numbers.astype(np.int64)).astype(str), format=encoding, errors="coerce")


def time_of(column: pd.Series, encoding: str) -> Time:
    """With the zone that the column has. A count since 1970 is in UTC."""
    zone = "UTC" if encoding in SINCE_1970 else None
    if getattr(column.dtype, "tz", None) and column.notna().any():
        first = column.dropna().iloc[0]
        zone = getattr(first.tz, "key", None) or getattr(first.tz, "zone", None) or first.isoformat()[-6:]
    return Time(str(column.name), encoding, zone)


def seconds(column: pd.Series, time: Time, zone: str | None = None) -> np.ndarray:
    """Since 1970, with NaN for a gap; steps stay as they are. Zoned times go by the clock of `zone`."""
    values = as_numbers(column, "date") if time.encoding == DATES else _numbers(column)
    assert values is not None
    if time.encoding not in (DATES, STEPS):
        values = np.where(np.isin(values, _OPEN_ENDS), np.nan, values * SINCE_1970.get(time.encoding, 1))
    if time.encoding in _FORMATS.values():
        codes, distinct = pd.factorize(values)
        values = np.r_[as_numbers(_parsed(distinct, time.encoding), "date"), np.nan][codes]
    if time.zone and zone not in (None, "UTC"):
        instants = pd.DatetimeIndex(_dates(values), tz="UTC")
        shift = instants.tz_convert(zone).tz_localize(None) - instants.tz_localize(None)
        values = values + shift.total_seconds().to_numpy()
    return values


def _dates(times: np.ndarray) -> np.ndarray:
    return np.nan_to_num(times).astype(np.int64).astype("datetime64[s]")


def _start(times: np.ndarray, period: str, later: int = 0) -> np.ndarray:
    """Of the period in which each time lies, or of one so many `later`."""
    return (_dates(times).astype(f"datetime64[{period}]") + later).astype("datetime64[s]").astype(float)


def has_clock(times: np.ndarray) -> bool:
    return bool(np.any(times % DAY > 0))


def period_ends(times: np.ndarray, encoding: str, asked: np.ndarray | None = None) -> np.ndarray:
    """A row that has only a day, month, quarter or year is known when that is over.

    Where every question is `asked` as such a period begins, the row's own time says the same.
    """
    some = times[:: 1 + len(times) // 100_000]
    some = some[~np.isnan(some)]
    for period, written in _PERIODS.items():
        begins = some[_start(some, period) == some]
        # One or two dates may be the first of a month by chance.
        shown = 2 * len(begins) > len(some) and (period == "D" or len(np.unique(begins)) > 2)
        if encoding == written or shown:
            if asked is None or not np.array_equal(_start(asked, period), asked):
                ends = np.nextafter(_start(times, period, 1), -np.inf)
                times = np.where(_start(times, period) == times, ends, times)
            if len(begins) == len(some):
                break
    return times


def ends(times: np.ndarray, horizon: Horizon) -> np.ndarray:
    """When the labels of questions at these times are known."""
    if horizon.unit != MONTHS:
        return times + horizon.length
    dates = pd.DatetimeIndex(_dates(times))
    return times + (dates + pd.DateOffset(months=int(horizon.length)) - dates).total_seconds().to_numpy()


def gap(asked: np.ndarray, horizon: Horizon) -> float:
    """Months differ in length: this is the least gap that keeps each question from labels not yet known."""
    if horizon.unit != MONTHS:
        return horizon.length
    times = np.unique(asked)
    too_soon = times[np.searchsorted(times, ends(times, horizon)) - 1] - times
    return max(28 * DAY * horizon.length, float(too_soon.max()) + 1)
