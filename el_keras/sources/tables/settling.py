"""From the user's arguments, from newer tables or from a model file, to a database."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from el_keras.sources.tables.database import Database, Names, spelled
from el_keras.sources.tables.frames import as_frame, typed
from el_keras.sources.tables.keys import Wanted, columns_named, settle, table_named, wanted_links
from el_keras.sources.tables.times import check_times, counts_in_dates, horizon_of, inferred_times, row_times


def settled(
    tables: Mapping[str, Any],
    items: str,
    keys: Mapping[str, Any],
    links: Mapping[Any, Any],
    times: Mapping[str, str | None],
    outcomes: Sequence[str],
    horizon: Any,
) -> tuple[Database, list[Any]]:
    """The database, and the items' ids."""
    given = {str(name): as_frame(str(name), table) for name, table in tables.items()}
    said = _index_keys(tables)
    for table, key in keys.items():
        table_named(table, given, "keys")
        said[table] = () if key is None else columns_named(table, key, given, "keys")
    wanted = wanted_links(links, given)
    keyed = [*said.items(), *(end for place, target in wanted.items() if target for end in (place, target))]
    frames, worded = {}, {}
    for name, frame in given.items():
        own = {column for table, columns in keyed if table == name for column in columns}
        frames[name], worded[name] = typed(name, frame, own - {times.get(name)})
    implied, all_keys, all_links = settle(frames, items, said, wanted, infer=True)
    frames |= implied
    hidden = list(columns_named(table_named(items, frames, "items"), list(outcomes), frames, "outcomes"))
    clocks: dict[str, str | None] = {}
    for table, column in times.items():
        table_named(table, frames, "times")
        clocks[table] = None if column is None else columns_named(table, [column], frames, "times")[0]
    clocks = inferred_times(frames, items, all_links, clocks, hidden)
    of_rows = row_times(frames, items, all_links, clocks)
    check_times(frames, items, clocks, of_rows)
    if horizon is not None and items not in of_rows:
        raise ValueError(f"A horizon needs the items' time; name its column of {items!r} in times.")
    length = horizon_of(horizon, counts_in_dates(frames, clocks))
    database = Database(
        frames, list(implied), items, all_keys, all_links, clocks, of_rows, worded, hidden, length
    )
    return database, _ids(database, given.get(items, frames[items]), tables.get(items))


def _index_keys(tables: Mapping[str, Any]) -> dict[str, Names]:
    """An index with a name that tells the rows apart is a key."""
    indexes = {str(name): table.index for name, table in tables.items() if isinstance(table, pd.DataFrame)}
    return {
        name: tuple(map(str, index.names))
        for name, index in indexes.items()
        if None not in index.names and index.is_unique
    }


def _ids(database: Database, frame: pd.DataFrame, original: Any) -> list[Any]:
    """As the user wrote them, and not as their column was read."""
    items, key = database.items, database.keys.get(database.items)
    if not len(frame):
        raise ValueError(f"The items' table {items!r} has no rows.")
    if key is None:
        index = original.index if isinstance(original, pd.DataFrame) else frame.index
        if not index.is_unique:
            raise ValueError(f"{items!r} has no key, and its index repeats; name a key, or reset the index.")
        return list(index.to_flat_index())
    if (gaps := database.frames[items][list(key)].isna().any(axis=1)).any():
        raise ValueError(
            f"The key {spelled(items, key)} is empty in row {gaps.argmax() + 1}. Each item needs its id; "
            "fill it in, or name another in keys (--key)."
        )
    columns = [frame[name].tolist() for name in key]
    return columns[0] if len(key) == 1 else list(zip(*columns, strict=True))


def settled_like(earlier: Database, tables: Mapping[str, Any]) -> tuple[Database, list[Any]]:
    """Newer tables, of which nothing is inferred."""
    frames = {}
    for name, before in earlier.given.items():
        if name not in tables:
            raise ValueError(f"The new tables lack {name!r}; they are {list(tables)}.")
        frame = as_frame(name, tables[name])
        if absent := [each for each in before if each not in frame]:
            raise ValueError(f"The new table {name!r} lacks the columns {absent[:8]}.")
        # Categories that are numbers must not be read as amounts now.
        coded = [
            each for each in before if before[each].dtype == "category" and frame[each].dtype.kind in "iuf"
        ]
        frames[name] = frame[list(before.columns)].astype(dict.fromkeys(coded, "category"))
    links: dict[Any, Any] = {(table, (name,)): None for table in frames for name in earlier.attributes(table)}
    for link in earlier.links:
        links[link.table, link.columns] = (link.target, link.onto) if link.target in frames else link.target
    inheriting = set(earlier.times) - set(earlier.time_columns)
    dated = counts_in_dates(earlier.frames, earlier.time_columns)
    newer, ids = settled(
        frames,
        earlier.items,
        {table: earlier.keys.get(table) for table in frames},
        links,
        {table: earlier.time_columns.get(table) for table in frames if table not in inheriting},
        earlier.outcomes,
        (pd.Timedelta(seconds=earlier.horizon) if dated else earlier.horizon) or None,
    )
    worded = {
        table: {name: kind for name, kind in kinds.items() if newer.frames[table][name].dtype == "category"}
        for table, kinds in earlier.worded.items()
    }
    return replace(newer, worded=worded), ids


def config_of(database: Database) -> dict[str, Any]:
    return {
        "tables": database.given,
        "items": database.items,
        "keys": {table: list(key) for table, key in database.keys.items() if table not in database.implied},
        "links": [
            {"table": each.table, "columns": [*each.columns], "target": each.target, "onto": [*each.onto]}
            for each in database.links
        ],
        "times": database.time_columns,
        "worded": database.worded,
        "outcomes": database.outcomes,
        "horizon": database.horizon,
    }


def database_of(config: dict[str, Any]) -> Database:
    """Nothing is inferred again, so that a change of those rules changes no stored model."""
    frames, items, clocks = config["tables"], config["items"], config["times"]
    wanted: Wanted = {
        (link["table"], tuple(link["columns"])): (link["target"], tuple(link["onto"]))
        for link in config["links"]
    }
    said = {table: tuple(key) for table, key in config["keys"].items()}
    implied, keys, links = settle(frames, items, said, wanted, infer=False)
    times = row_times(frames := frames | implied, items, links, clocks)
    rest = (config[name] for name in ("worded", "outcomes", "horizon"))
    return Database(frames, list(implied), items, keys, links, clocks, times, *rest)
