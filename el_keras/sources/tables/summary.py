"""Says what each table was read as."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from el_keras.sources.tables.database import DANGLING, EMPTY, Database
from el_keras.sources.tables.times import counts_in_dates

_KINDS = {"b": "numbers", "i": "numbers", "u": "numbers", "f": "numbers", "M": "dates"}
_SHOWN = 8


def summary_of(database: Database) -> Iterator[str]:
    for table in sorted(database.frames, key=lambda table: table != database.items):
        yield "; ".join(_about(database, table))
        for link in database.links_from(table):
            counts = {"dangling": np.sum(link.rows == DANGLING), "empty": np.sum(link.rows == EMPTY)}
            lost = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
            yield f"  {link} links to {link.target}" + (f"; the rows of {lost} keys are kept" if lost else "")
    if database.timed:
        dated = counts_in_dates(database.frames, database.time_columns)
        length = f"{database.horizon / 86_400:g} days" if dated else f"{database.horizon:g}"
        waiting = f", and their outcomes after {length}" if database.horizon else ""
        yield f"Each item sees only the rows before its time{waiting}."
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
        time = database.time_columns.get(table) or "from the rows that it names"
        yield f"time {time}" + (f", unknown in {gaps:,}{unseen}" if gaps else "")
    elif database.timed and table not in database.implied:
        yield "no time, so every item sees it"
    by_kind: dict[str, list[str]] = {}
    for name in database.attributes(table):
        kind = database.worded.get(table, {}).get(name) or _KINDS.get(frame[name].dtype.kind, "categories")
        if table == database.items and name in database.outcomes:
            kind = "outcomes"
        elif kind == "dates" and database.timed and table in database.times and table != database.items:
            kind = "further dates, not used"
        by_kind.setdefault(kind, []).append(name)
    for kind, names in by_kind.items():
        yield f"{kind}: {', '.join(names[:_SHOWN])}" + (
            f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else ""
        )
