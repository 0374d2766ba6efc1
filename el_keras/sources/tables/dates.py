"""The dates on which a database is asked. As in `clocks`, a time is in seconds since 1970, or in steps."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from el_keras.sources.tables import clocks
from el_keras.sources.tables.arguments import horizon_of
from el_keras.sources.tables.clocks import DAY
from el_keras.sources.tables.schema import MONTHS, SECONDS, STEPS, Horizon, Question, Time

_MONDAY = 4 * DAY  # the first of 1970
_ENOUGH_DATES = 6  # so that some can be held out, after a gap of the horizon
_MOST_DATES = 10_000


def period_of(given: Any, argument: str, horizon: Horizon | None = None) -> Horizon:
    """A length above 0, of the same kind as `horizon`."""
    with suppress(ValueError):
        found = horizon_of(given)
        if found.length and (horizon is None or (found.unit == STEPS) == (horizon.unit == STEPS)):
            return found
    raise ValueError(
        f"Expected for {argument} (--{argument}) a length of time above 0, such as '90 days' or '3 months', "
        f"or a number where the times are numbers; received {given!r}."
    )


def time_of(given: Any, argument: str, horizon: Horizon, zone: str | None) -> float:
    """A date with a zone goes by the tables' clock. Text begins with the year: 01/10/2024 is in doubt."""
    with suppress(ValueError, TypeError):
        if horizon.unit == STEPS and np.isfinite(float(given)):
            return float(given)
        date = pd.to_datetime(str(given).strip(), format="ISO8601")
        if horizon.unit != STEPS and date is not pd.NaT:
            return (
                (date.tz_convert(zone) if date.tz and zone else date).tz_localize(None).floor("s").timestamp()
            )
    expected = "a number, as the times are" if horizon.unit == STEPS else "a date such as '2025-04-01'"
    raise ValueError(f"Expected for {argument} (--{argument}) {expected}; received {given!r}.")


def schedule(
    question: Question, horizon: Horizon, times: np.ndarray, time: Time | None, table: str
) -> tuple[Question, np.ndarray, float]:
    """The question with its period settled, the dates whose window has closed, and the open date."""
    times = times[~np.isnan(times)]
    end = now = question.now
    if end is None or now is None:
        end = now = _end_of(times, horizon, time, table)
        if horizon.unit == MONTHS or (horizon.unit == SECONDS and not horizon.length % DAY):
            now = np.ceil(end / DAY) * DAY
    if times.min() >= now:
        raise ValueError(
            f"now (--now) must be after the first row of {table!r}, {_shown(times.min(), horizon)}."
        )
    # `among` needs its whole window.
    start = shifted(times.min(keepdims=True), horizon, int(question.among is not None))[0]

    def closed(dates: np.ndarray) -> np.ndarray:
        return dates[clocks.ends(dates, horizon) <= end]

    if question.every is None and not question.dates:
        periods = [horizon, _third(horizon), _third(_third(horizon))]
        enough = (each for each in periods if len(closed(_grid(each, start, end))) >= _ENOUGH_DATES)
        question = question._replace(every=next(enough, periods[-1]))
    grid = _grid(question.every, start, end) if question.every else np.zeros(0)
    return question, closed(np.union1d(grid, question.dates)), float(now)


def _end_of(times: np.ndarray, horizon: Horizon, time: Time | None, table: str) -> float:
    """Just after the last row, or the day, month or year that it stands for."""
    distinct = np.unique(times)
    # One mistyped year would make it seem that nothing had happened for decades.
    usual = max(int(np.searchsorted(distinct, np.quantile(times, 0.99, method="higher"))), 1)
    gaps, span = np.diff(distinct), clocks.ends(distinct[:1], horizon)[0] - distinct[0]
    stray = np.flatnonzero(gaps[usual:] > max(span, 2 * gaps[:usual].max(initial=0)))
    if len(stray):
        last = distinct[usual + stray[0]]
        raise ValueError(
            f"The rows of {table!r} end on {_shown(last, horizon)}, but for {np.sum(times > last):,} that "
            f"run to {_shown(distinct[-1], horizon)}. Mend those, or say where the data ends in now (--now)."
        )
    if horizon.unit == STEPS:
        return float(np.nextafter(distinct[-1], np.inf) if np.any(distinct % 1) else distinct[-1] + 1)
    assert time is not None
    return float(np.floor(clocks.period_ends(times, time.encoding).max()) + 1)


def _third(period: Horizon) -> Horizon:
    """In whole months, days or steps, if the period is."""
    if period.unit == MONTHS and period.length < 3:
        period = Horizon(30 * DAY * period.length, SECONDS)
    whole = DAY if period.unit == SECONDS and period.length >= DAY else 1
    return Horizon(max(period.length / 3 // whole, 1) * whole, period.unit)


def _grid(period: Horizon, start: float, end: float) -> np.ndarray:
    """Counted from 1970, so that a date stays when rows come or go. Weeks begin on Mondays."""
    if period.unit == MONTHS:
        first, last = as_dates(np.array([start, end])).astype("datetime64[M]").astype(int)
        months = np.arange(first - first % int(period.length), last + 1, int(period.length))
        found = months.astype("datetime64[M]").astype("datetime64[s]").astype(float)
        return found[found > start]
    origin = _MONDAY if period.unit == SECONDS else 0
    first, last = (np.array([start, end]) - origin) // period.length
    if last - first > _MOST_DATES:
        raise ValueError(
            f"A question every {period} makes {last - first:,.0f} dates; give a longer every (--every)."
        )
    return origin + period.length * np.arange(first + 1, last + 1)


def shifted(times: np.ndarray, horizon: Horizon, count: int) -> np.ndarray:
    return clocks.ends(times, horizon._replace(length=count * horizon.length))


def as_dates(times: np.ndarray) -> np.ndarray:
    return times.astype(np.int64).astype("datetime64[s]").astype("datetime64[us]")


def written(dates: Iterable[Any]) -> np.ndarray:
    """Dates without a time of day where they have none, and whole steps without a point."""
    return np.array([str(each).removesuffix(" 00:00:00").removesuffix(".0") for each in dates], object)


def _shown(time: float, horizon: Horizon) -> str:
    return str(written([time if horizon.unit == STEPS else pd.Timestamp(int(time), unit="s")])[0])


def overlapping(about: pd.DataFrame, times: np.ndarray, horizon: float) -> np.ndarray:
    """A number for each question, shared by those `about` the same rows within one stretch of the horizon.

    The stretches begin at another time for each subject, so that their first questions have all dates.
    """
    subjects = pd.util.hash_pandas_object(about, index=False).to_numpy()
    stretches = np.floor(times / horizon + subjects / 2.0**64)
    codes = pd.MultiIndex.from_arrays([subjects, stretches]).factorize()[0]
    return np.where(about.isna().all(axis=1), len(codes) + np.arange(len(codes)), codes)
