"""The ids of the items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from el_keras.priors.columns import as_categories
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


def check_same_items(
    earlier: Database, their_ids: Sequence[Any], later: Database, ids: Sequence[Any]
) -> None:
    """An index is no key: the same id must not be another item now, since its label would move."""
    items = earlier.items
    if items in later.keys:
        return
    theirs = pd.Index(their_ids, tupleize_cols=False).get_indexer(pd.Index(ids, tupleize_cols=False))
    ours = np.flatnonzero(theirs >= 0)
    subjects = subject_columns(earlier)
    moved = np.zeros(len(ours))
    names = subjects or [name for name in earlier.attributes(items) if name not in earlier.outcomes]
    for name in names:
        before, now = earlier.frames[items][name].iloc[theirs[ours]], later.frames[items][name].iloc[ours]
        moved += as_categories(before).to_numpy() != as_categories(now).to_numpy()
    # An attribute may be corrected, and what an item is about may not.
    if np.any(differs := moved > (0 if subjects else len(names) / 2)) and (subjects or differs.mean() > 0.5):
        raise ValueError(
            f"{items!r} has no key, and its id {ids[ours[differs.argmax()]]!r} is now another item than in "
            "the fit, so labels would move. Keep each row's index, or fit with a key in keys (--key)."
        )
