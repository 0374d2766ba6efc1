"""The ids of the items."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from el_keras.sources.tables.database import Database
from el_keras.sources.tables.frames import as_frame
from el_keras.sources.tables.schema import Names, spelled


def index_keys(tables: Mapping[str, Any]) -> dict[str, Names]:
    """An index with a name that tells the rows apart is a key."""
    indexes = {str(name): table.index for name, table in tables.items() if isinstance(table, pd.DataFrame)}
    return {
        name: tuple(map(str, index.names))
        for name, index in indexes.items()
        if None not in index.names and index.is_unique
    }


def ids_of(database: Database, tables: Mapping[str, Any]) -> list[Any]:
    """As the user's `tables` write them, and not as their column was read."""
    items, key = database.items, database.keys.get(database.items)
    frame = as_frame(items, tables.get(items, database.frames[items]))
    if not len(frame):
        raise ValueError(f"The items' table {items!r} has no rows.")
    if key is None:
        index = tables[items].index if isinstance(tables[items], pd.DataFrame) else frame.index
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


def subject_columns(database: Database) -> list[str]:
    """What an item names and when it is asked about, which stand in for a key."""
    found = [name for link in database.links_from(database.items) for name in link.columns]
    return list(dict.fromkeys([*found, *filter(None, [database.time_columns.get(database.items)])]))
