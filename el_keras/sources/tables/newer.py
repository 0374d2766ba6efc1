"""Reads newer tables by the schema of earlier ones."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from el_keras.sources.tables.database import Database
from el_keras.sources.tables.questions import with_questions
from el_keras.sources.tables.schema import DATES, Question, Schema
from el_keras.sources.tables.settling import settled

Frames = dict[str, pd.DataFrame]


def as_given(database: Database) -> Frames:
    """The tables, with the zones that their times had."""
    frames, schema = database.given, database.schema
    for table, time in schema.times.items():
        if time and time.zone and schema.types[table][str(time.column)] == DATES:
            zoned = frames[table][time.column].dt.tz_localize("UTC").dt.tz_convert(time.zone)
            frames[table] = frames[table].assign(**{str(time.column): zoned})
    return frames


def read_like(
    earlier: Database,
    frames: Frames,
    question: Question | None,
    said: Schema | None = None,
    worded: Mapping[str, dict[str, str]] | None = None,
    allow_missing: bool = False,
) -> Database:
    """With `said`, which holds the user's arguments, the tables and columns that are new are read too."""
    schema = earlier.schema
    if question is not None:
        frames = frames | {schema.items: earlier.frames[schema.items][:0]}
    absent = [table for table in schema.types if table not in frames]
    read = dict(frames) if said else {}
    for table, types in schema.types.items():
        frame = frames.get(table, earlier.frames[table][:0])
        absent += [f"{table}.{name}" for name in schema.needed(table) if name not in frame]
        if question is not None and table == schema.asked_table:
            _check_asked_columns(question, table, [name for name in types if name not in frame])
        read[table] = frame.reindex(columns=list(dict.fromkeys([*types, *(frame if said else ())])))
    if absent and not allow_missing:
        raise ValueError(
            f"The new tables lack {absent[:8]}, which the model was fitted with. Add them, with the links "
            "that reach them, or do without them with allow_missing=True (--allow-missing)."
        )
    database = settled(schema.under(said) if said else schema, read, worded)
    return database if question is None else with_questions(database, question)


def _check_asked_columns(question: Question, table: str, absent: list[str]) -> None:
    """Taken as gaps, they would change the answers."""
    for name in absent:
        if name.lower() in f"{question.expression} {question.among}".lower():
            raise ValueError(f"The new tables lack {table}.{name}, which the model's question reads.")


def with_earlier_rows(today: Database, earlier: Database, gone: np.ndarray) -> Frames:
    """Today's rows, then the earlier ones that they lack. Of the items those are the `gone` ones.

    A row of another table is known again by its key, or else by all its cells.
    """
    frames = as_given(today)
    for table, old in as_given(earlier).items():
        size, lacking = len(frames[table]), gone
        both = pd.concat([frames[table], old], ignore_index=True)
        if table != today.items:
            codes = both.groupby(list(earlier.keys.get(table, old)), dropna=False, observed=True).ngroup()
            copies = np.bincount(codes[:size], minlength=len(both))
            lacking = codes[size:].groupby(codes[size:]).cumcount() >= copies[codes[size:]]
        frames[table] = both[np.r_[np.ones(size, bool), lacking]]
    return frames
