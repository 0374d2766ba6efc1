"""Says what each table was read as."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from el_keras.sources.tables.database import Database
from el_keras.sources.tables.matching import DANGLING, EMPTY
from el_keras.sources.tables.questions import question_summary
from el_keras.sources.tables.schema import DATES, STEPS

_SHOWN = 8


def summary_of(database: Database) -> Iterator[str]:
    tables = sorted(database.frames, key=lambda table: table != database.items)
    if database.schema.question:
        yield from question_summary(database)
        tables.remove(database.items)
    for table in tables:
        yield "; ".join(_about(database, table))
        for link in database.links_from(table):
            counts = {"dangling": np.sum(link.rows == DANGLING), "empty": np.sum(link.rows == EMPTY)}
            lost = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
            yield f"  {link} links to {link.target}" + (f"; the rows of {lost} keys are kept" if lost else "")
    if database.timed:
        waits = database.horizon and not database.schema.question
        waiting = f", and their outcomes after {database.schema.horizon}" if waits else ""
        yield f"Each item sees only the rows before its time{waiting}."
        if database.zone:
            yield f"Days and times without a zone are those of {database.zone}."
    elif database.times:
        yield "The items have no time, so each sees all rows."


def _about(database: Database, table: str) -> Iterator[str]:
    frame = database.frames[table]
    yield f"{table}: {len(frame):,} {'items' if table == database.items else 'rows'}"
    if table in database.implied:
        yield "no table was given, so they are the values that name it"
    elif key := database.keys.get(table):
        gaps = int(frame[list(key)].isna().any(axis=1).sum())
        yield f"key {', '.join(key)}" + (f", empty in {gaps:,}" if gaps else "")
    if table in database.times:
        gaps, unseen = (
            int(np.isnan(database.times[table]).sum()),
            ", which no item sees" if database.timed else "",
        )
        time = database.schema.times[table]
        assert time is not None
        written = "" if time.encoding in (DATES, STEPS) else f" (as {time.encoding})"
        yield f"time {time.column or 'from the rows that it names'}{written}" + (
            f", unknown in {gaps:,}{unseen}" if gaps else ""
        )
    elif database.timed and table not in database.implied:
        yield "no time, so every item sees it"
    by_kind: dict[str, list[str]] = {}
    for name in database.attributes(table):
        kind = database.schema.types[table][name]
        if table == database.items and name in database.outcomes:
            kind = "outcomes"
        elif kind == DATES and database.timed and table in database.times and table != database.items:
            kind = "further dates, not used"
        by_kind.setdefault(kind, []).append(name)
    unused = database.schema.unused.get(table)
    if unused:
        by_kind["not used"] = unused
    for kind, names in by_kind.items():
        yield f"{kind}: {', '.join(names[:_SHOWN])}" + (
            f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else ""
        )
