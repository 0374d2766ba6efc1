"""Settles a schema: what is said or already settled stands, the rest is inferred, and all is checked."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from el_keras.sources.tables import clocks
from el_keras.sources.tables.arguments import saying
from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.frames import typed, with_numbers
from el_keras.sources.tables.hindsight import columns_of_hindsight, links_of_hindsight
from el_keras.sources.tables.keys import HALF, LinkInference
from el_keras.sources.tables.matching import DANGLING
from el_keras.sources.tables.schema import MONTHS, STEPS, Horizon, Schema, columns_of, spelled
from el_keras.sources.tables.times import TimeInference

Frames = dict[str, pd.DataFrame]


def settled(known: Schema, given: Frames, worded: Mapping[str, dict[str, str]] | None = None) -> Database:
    """One error lists every doubt. `worded` are the texts and names of tables that were typed before."""
    known = known.hiding(known.outcomes)
    frames, types = {}, {}
    for table, frame in given.items():
        time = known.times.get(table)
        keys = _key_columns(known, table) - {time and time.column}
        kinds = (worded or {}).get(table, {}) | known.types.get(table, {})
        frames[table], types[table] = typed(table, frame, keys, kinds)
    links = LinkInference(known, frames, types)
    schema = replace(links.infer(), types=types).reached()
    if schema.items not in frames and not schema.links:
        raise ValueError(f"items names the table {schema.items!r}, which is not among {list(frames)}.")
    doubts = [text for table, text in links.doubts if table in schema.types]
    faults = list(_faults_of_keys(schema, frames))
    if faults:
        raise _refusal(doubts + faults)
    frames = {
        each: with_numbers(frames[each], types[each], _key_columns(schema, each)) for each in schema.types
    }
    database = Database.of(schema, frames)
    doubts += filter(None, (_fault_of_link(link, database, known) for link in database.links))

    database, unanswered = _with_times(known, database)
    doubts = doubts + unanswered or list(_faults_of_times(database))
    if doubts:
        raise _refusal(doubts)
    left_out = [table for table in given if table not in database.frames]
    if left_out:
        warnings.warn(
            f"No link reaches {', '.join(map(repr, left_out))} from the items, so nothing of that is used or "
            "stored. Name a link in links (--link) to use it.",
            stacklevel=3,
        )
    late = (
        (table, name)
        for table in (database.given if database.timed else ())
        for name in columns_of_hindsight(database, table)
        if name not in known.types.get(table, ())
    )
    schema = replace(database.schema.without_use(late), horizon=_horizon(database))
    frames = {table: _in_utc(frame) for table, frame in database.frames.items()}
    return Database(schema, frames, database.links)


def _key_columns(schema: Schema, table: str) -> set[str]:
    return {name for owner, name in schema.linking | columns_of(schema.keys.items()) if owner == table}


def _with_times(known: Schema, database: Database) -> tuple[Database, list[str]]:
    """Also gives the doubts. A time is no link, and timed items follow none that was written later."""
    late = {(link.table, name) for link in links_of_hindsight(database) for name in link.columns}
    late = {(table, name) for table, name in late if name not in known.types.get(table, ())}
    schema = database.schema.without_links(late).without_use(sorted(late))
    inference = TimeInference(known, database.under(schema))
    times = inference.infer()
    schema = replace(schema if times.get(known.items) else database.schema, times=times)
    schema = schema.without_links({(table, time.column) for table, time in times.items() if time})
    return database.under(schema.reached()), inference.doubts


def _in_utc(frame: pd.DataFrame) -> pd.DataFrame:
    """The schema keeps the zones."""
    zoned = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.DatetimeTZDtype)]
    return frame.assign(**{name: frame[name].dt.tz_convert(None) for name in zoned})


def _refusal(doubts: list[str]) -> ValueError:
    heading = [f"{len(doubts)} things about the tables need an answer:"] if len(doubts) > 1 else []
    return ValueError("\n- ".join(heading + doubts))


def _faults_of_keys(schema: Schema, frames: Frames) -> Iterator[str]:
    for place, (target, onto) in schema.references.items():
        if target in frames and len(onto) != len(place[1]):
            held = f"the key {spelled(target, onto)}" if onto else "no key"
            yield f"{spelled(*place)} cannot link to {target!r}, which has {held}; name one in keys (--key)."
    for table, key in dict.fromkeys([*schema.keys.items(), *schema.references.values()]):
        filled = frames[table][list(key)].dropna() if key and table in frames else pd.DataFrame()
        if (again := filled.duplicated()).any():
            value = filled[again].head(1).astype(object).iloc[0].tolist()
            yield (
                f"The key {spelled(table, key)} repeats {value[0] if len(key) == 1 else tuple(value)!r}. "
                "Drop the repeated rows, or name the table's key in keys (--key); "
                f"{saying('keys', table, None)} says that it has none."
            )


def _fault_of_link(link: Link, database: Database, known: Schema) -> str | None:
    ours, theirs = database.frames[link.table][list(link.columns)], database.frames[link.target]
    if any(column.dtype.kind == "f" and column.abs().max() > 2**53 for _, column in ours.items()):
        return f"{link} holds floats, which round such long keys. Read it as 'Int64' or as text."
    found, lost = np.sum(link.rows >= 0), np.sum(link.rows == DANGLING)
    if not lost or found >= HALF * (found + lost) or (found and (link.table, link.columns) in known.links):
        return None
    examples = [
        each.head(1).astype(object).to_numpy().ravel().tolist()
        for each in (ours[link.rows == DANGLING], theirs[list(link.onto)])
    ]
    remedy = f"{saying('links', str(link), None)} says that it is no link"
    if found:
        remedy = f"{saying('links', str(link), link.target)} keeps it, and {remedy}"
    return (
        f"{link} matches {spelled(link.target, link.onto)} in {f'only {found:,}' if found else 'none'} of "
        f"its {found + lost:,} rows: one has {examples[0]}, the other {examples[1]}. Write them alike; or "
        f"{remedy}."
    )


def _faults_of_times(database: Database) -> Iterator[str]:
    items, schema = database.items, database.schema
    if not database.timed:
        if schema.horizon is not None:
            yield f"A horizon needs the items' time; name its column of {items!r} in times (--time-column)."
        return
    if (gaps := np.isnan(database.times[items])).any():
        column = database.time_columns.get(items)
        place = f"{items}.{column}" if column else f"The time that {items!r} takes from its links"
        yield (
            f"{place} is empty in {gaps.sum():,} rows, the first of which is number {gaps.argmax() + 1}. "
            f"Each item needs its time; or say {saying('times', items, None)}."
        )
    steps, dates, zoned, plain = (list[str]() for _ in range(4))
    for table, time in schema.times.items():
        if time and time.column and database.frames[table][time.column].notna().any():
            place = f"{table}.{time.column}"
            (steps if time.encoding == STEPS else dates).append(place)
            if time.zone:
                zoned.append(place)
            elif clocks.has_clock(clocks.seconds(database.frames[table][time.column], time)):
                plain.append(place)
    if steps and dates:
        yield f"{dates[0]} holds dates and {steps[0]} plain numbers; write all times alike."
    elif zoned and plain and not schema.zone:
        yield (
            f"{zoned[0]} has a time zone, and {' and '.join(plain)} none. Say in which zone the times "
            f"without one lie, as in zone={database.zone!r} (--zone {database.zone})."
        )


def _horizon(database: Database) -> Horizon | None:
    """A bare number counts steps, or the years or months that all the times are written in."""
    horizon = database.schema.horizon
    encodings = {time.encoding for time in database.schema.times.values() if time and time.column}
    if horizon is None or not horizon.length or (horizon.unit == STEPS) == (STEPS in encodings):
        return horizon
    months = {clocks.YEARS: 12, clocks.YEAR_MONTHS: 1}.get(min(encodings))
    if horizon.unit == STEPS and months and len(encodings) == 1 and not horizon.length % 1:
        return Horizon(months * horizon.length, MONTHS)
    expected = "a number, as the times are" if STEPS in encodings else "a length of time such as '90 days'"
    raise ValueError(f"Expected for horizon (--horizon) {expected}; received {horizon}.")
