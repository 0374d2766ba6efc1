"""From the user's arguments to the part of a schema that they settle."""

from __future__ import annotations

import datetime
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from el_keras.sources.tables.schema import MONTHS, SECONDS, STEPS, Horizon, Names, Place, Schema, Time

Frames = Mapping[str, pd.DataFrame]

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def said_schema(
    frames: Frames,
    items: str,
    keys: Mapping[str, Any],
    links: Mapping[Any, Any],
    times: Mapping[str, str | None],
    outcomes: Sequence[str],
    horizon: Any,
    zone: str | None,
) -> Schema:
    hidden = list(_columns_named(items, outcomes, frames, "outcomes")) if outcomes else []
    said = Schema(items, outcomes=hidden, horizon=None if horizon is None else horizon_of(horizon), zone=zone)
    for table, key in keys.items():
        said.keys[table] = _columns_named(table, [] if key is None else key, frames, "keys")
    for place, target in links.items():
        source = place_named(place, frames, "links")
        said.links[source] = None if target is None else _target_named(place, target, frames)
    for table, column in times.items():
        named = _columns_named(table, [] if column is None else [column], frames, "times")
        if table == items and set(named).intersection(hidden):
            raise ValueError(f"{items}.{column} cannot be both the time and one of the outcomes.")
        said.times[table] = Time(named[0]) if named else None
    try:
        pd.Timestamp(0, tz=zone)
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"Expected for zone (--zone) a name such as 'Asia/Tokyo'; received {zone!r}."
        ) from None
    return said


def saying(argument: str, place: str, value: str | None) -> str:
    """How the user says so in `keys`, `links` or `times`, and on the command line."""
    flag = {"keys": "--key", "links": "--link", "times": "--time-column"}[argument]
    written = ("=" if argument == "links" else ".").join([place, value or "none"])
    return f"{argument}={{{place!r}: {value!r}}} ({flag} {shlex.quote(written)})"


def _columns_named(table: str, given: Any, frames: Frames, argument: str) -> Names:
    """A name, several with commas between them, or a list."""
    if not isinstance(table, str) or table not in frames:
        raise ValueError(f"{argument} names the table {table!r}, which is not among {list(frames)}.")
    header = list(frames[table].columns)
    if not isinstance(given, list | tuple):
        given = [given] if str(given) in header else [each.strip() for each in str(given).split(",")]
    if absent := [name for name in map(str, given) if name not in header]:
        raise ValueError(f"{argument} names {table}.{absent[0]}, but the columns of {table!r} are {header}.")
    return tuple(map(str, given))


def place_named(given: Any, frames: Frames, argument: str) -> Place:
    """From "table.column", or from a pair of a table and its columns."""
    if isinstance(given, tuple | list) and len(given) == 2:
        return given[0], _columns_named(given[0], given[1], frames, argument)
    fitting = [table for table in frames if str(given).startswith(f"{table}.")]
    if not fitting:
        raise ValueError(
            f"Expected TABLE.COLUMN in {argument}, with one of {list(frames)}; received {given!r}."
        )
    table = max(fitting, key=len)
    return table, _columns_named(table, given[len(table) + 1 :], frames, argument)


def _target_named(place: Any, target: Any, frames: Frames) -> Place:
    if not isinstance(target, str) or (target not in frames and "." in target):
        return place_named(target, frames, "links")
    if target not in frames and (close := get_close_matches(target, list(frames), 1, 0.8)):
        raise ValueError(f"links leads {place} to {target!r}; is the table {close[0]!r} meant?")
    return target, ()


def horizon_of(given: Any) -> Horizon:
    """From a number, a length such as "90 days", or a calendar period such as "3 months"."""
    text = str(given).strip().lower()
    period = re.fullmatch(r"(\d+) *(month|quarter|year)s?", text)
    weeks = re.fullmatch(r"(\d+) *weeks?", text)  # which pandas does not read
    found = Horizon(np.nan, STEPS)
    with suppress(ValueError, TypeError):
        if period:
            found = Horizon(int(period[1]) * _MONTHS_IN[period[2]], MONTHS)
        elif isinstance(given, pd.DateOffset) and given.kwds and given.kwds.keys() <= {"months", "years"}:
            found = Horizon(given.n * (given.kwds.get("months", 0) + 12 * given.kwds.get("years", 0)), MONTHS)
        elif weeks:
            found = Horizon(pd.Timedelta(weeks=int(weeks[1])).total_seconds(), SECONDS)
        elif isinstance(given, datetime.timedelta | np.timedelta64) or re.search(r"[a-df-z:]", text):
            found = Horizon(pd.Timedelta(given).total_seconds(), SECONDS)
        else:
            found = Horizon(float(given), STEPS)
    if not 0 <= found.length < np.inf:
        raise ValueError(
            "Expected for horizon (--horizon) a length of time such as '90 days' or '3 months', or a number "
            f"where the times are numbers; received {given!r}."
        )
    return found
