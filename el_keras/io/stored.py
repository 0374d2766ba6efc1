"""Tables as their store has them, with the keys and links that it declares."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from el_keras.sources.tables.arguments import place_named


@dataclass
class Stored:
    name: str  # for messages
    frames: dict[str, pd.DataFrame]
    keys: dict[str, Any] = field(default_factory=dict)
    links: dict[Any, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    partial: set[str] = field(default_factory=set)  # the tables of which only the first rows are read so far

    def drop_table(self, table: str) -> None:
        self.drop_columns(table, list(self.frames[table]))
        del self.frames[table]
        self.partial.discard(table)

    def drop_columns(self, table: str, columns: Collection[str]) -> None:
        """With the keys and links that they are part of."""
        gone = set(columns)
        self.frames[table] = self.frames[table].drop(columns=list(gone), errors="ignore")
        if gone.intersection(self.keys.get(table, ())):
            del self.keys[table]
        for place, target in list(self.links.items()):
            if place[0] == table and gone.intersection(place[1]):
                del self.links[place]
            elif isinstance(target, tuple) and target[0] == table and gone.intersection(target[1]):
                self.links[place] = unread_target(table)


def unread_target(table: str, schema: str | None = None) -> str:
    """A link to a table that is not read still says which rows name the same thing, and holds no amount."""
    return f"keys of {table} in {schema}" if schema else f"keys of {table}"


@dataclass(frozen=True)
class Selection:
    """Which tables and columns are to be read."""

    items: str
    ignore: Collection[str] = ()
    only: Mapping[str, Collection[str]] | None = None
    left_out: Collection[str] = ()  # as `ignore`, but from an earlier fit, so they may be gone

    def has(self, table: str) -> bool:
        return table not in (*self.ignore, *self.left_out) and (self.only is None or table in self.only)

    def narrow(self, stored: Stored, tables: Collection[str]) -> None:
        """`tables` are all that the store has."""
        for place in (each for each in self.ignore if each not in tables):
            if "." not in place:
                stored.warnings.append(f"ignore names the table {place!r}, which is not in {stored.name}.")
            elif self.has(place.rpartition(".")[0]):
                stored.drop_columns(*place_named(place, stored.frames, "ignore"))
        for table, frame in stored.frames.items():
            stored.drop_columns(table, [name for name in frame if f"{table}.{name}" in self.left_out])
            if self.only is not None:
                stored.drop_columns(table, [name for name in frame if name not in self.only[table]])
