"""Tables as a schema reads them: with the rows that their links name, and each row's time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from el_keras.sources.tables import clocks
from el_keras.sources.tables.matching import implied_tables, matched
from el_keras.sources.tables.schema import DAYS, NAMES, STEPS, TEXTS, Names, Schema, spelled


@dataclass(frozen=True, eq=False)
class Link:
    """The `columns` of `table` name a row of `target` by its columns `onto`."""

    table: str
    columns: Names
    target: str
    onto: Names
    rows: np.ndarray  # for each row of `table`, one of `target`, or EMPTY or DANGLING

    def __str__(self) -> str:
        return spelled(self.table, self.columns)

    @cached_property
    def is_unique(self) -> bool:
        """Whether no row is named twice."""
        return bool(np.bincount(self.rows[self.rows >= 0]).max(initial=0) <= 1)


@dataclass(frozen=True, eq=False)
class Database:
    schema: Schema
    frames: dict[str, pd.DataFrame]  # of numbers, booleans, dates and sorted categories
    links: list[Link]

    @classmethod
    def of(cls, schema: Schema, given: Mapping[str, pd.DataFrame]) -> Database:
        """Nothing is inferred here, so that a change of those rules changes no stored model."""
        frames, links = {**given, **implied_tables(given, schema.references)}, []
        for (table, columns), (target, onto) in schema.references.items():
            onto = onto if target in given else tuple(frames[target].columns)
            rows = matched(frames[table][list(columns)], frames[target][list(onto)])
            links.append(Link(table, columns, target, onto, rows))
        return cls(schema, frames, sorted(links, key=str))

    def under(self, schema: Schema) -> Database:
        """By a schema with other times or roles, or with fewer links and tables."""
        if schema.references != self.schema.references:
            return Database.of(schema, {table: self.frames[table] for table in schema.types})
        return Database(schema, self.frames, self.links)

    @property
    def items(self) -> str:
        return self.schema.items

    @property
    def outcomes(self) -> list[str]:
        return self.schema.outcomes

    @property
    def timed(self) -> bool:
        """Whether each item is a question that is asked at a time."""
        return bool(self.schema.times.get(self.items))

    @cached_property
    def implied(self) -> list[str]:
        """The tables that were not given, and hold only the keys that others name."""
        return [table for table in self.frames if table not in self.schema.types]

    @property
    def given(self) -> dict[str, pd.DataFrame]:
        return {table: self.frames[table] for table in self.schema.types}

    @cached_property
    def keys(self) -> dict[str, Names]:
        found = {table: key for table, key in self.schema.keys.items() if key}
        return found | {table: tuple(self.frames[table].columns) for table in self.implied}

    @cached_property
    def time_columns(self) -> dict[str, str]:
        return {table: time.column for table, time in self.schema.times.items() if time and time.column}

    @cached_property
    def worded(self) -> dict[str, dict[str, str]]:
        """TEXTS or NAMES, for some columns of each table."""
        return {
            table: {name: kind for name, kind in types.items() if kind in (TEXTS, NAMES)}
            for table, types in self.schema.types.items()
        }

    @cached_property
    def zone(self) -> str | None:
        """By whose clock the times go: the one that was given, or else the items', or else any table's."""
        times = [self.schema.times.get(self.items), *self.schema.times.values()]
        return self.schema.zone or next((time.zone for time in times if time and time.zone), None)

    @cached_property
    def times(self) -> dict[str, np.ndarray]:
        """When each item is asked about and each other row is known: dates in seconds, NaN for a gap."""
        dated = {table: time for table, time in self.schema.times.items() if time and time.column}
        own = {
            table: clocks.seconds(self.frames[table][time.column], time, self.zone)
            for table, time in dated.items()
        }
        if not self.timed:
            return self._with_details(own)
        asked = own[self.items] if self.items in own else self._with_details(own)[self.items]
        for table, time in dated.items():
            if table != self.items and time.encoding != STEPS:
                own[table] = clocks.period_ends(own[table], time.encoding, asked)
        return self._with_details(own | {self.items: asked})

    def _with_details(self, own: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A row that details an event is as late as the latest of the rows that it names."""
        times = dict(own)
        details = [table for table, time in self.schema.times.items() if time and table not in own]
        for table in details * len(details):
            named = [link for link in self.links_from(table) if link.target in times.keys() - {table}]
            if named:
                found = [np.r_[times[link.target], np.nan, -np.inf][link.rows] for link in named]
                latest = np.max(found, axis=0)
                times[table] = np.where(np.isinf(latest), np.nan, latest)
        return times

    @property
    def unit(self) -> str:
        """In which a user counts the time."""
        return STEPS if any(time and time.encoding == STEPS for time in self.schema.times.values()) else DAYS

    @cached_property
    def horizon(self) -> float:
        """In the unit of `times`."""
        return clocks.gap(self.times[self.items], self.schema.horizon) if self.schema.horizon else 0.0

    def links_from(self, table: str) -> list[Link]:
        return [link for link in self.links if link.table == table]

    def links_to(self, table: str) -> list[Link]:
        return [link for link in self.links if link.target == table]

    def attributes(self, table: str) -> list[str]:
        """The columns in use that are no key, link or time. The outcomes are among them."""
        taken = {*self.keys.get(table, ()), self.time_columns.get(table), *self.schema.unused.get(table, ())}
        taken.update(name for link in self.links_from(table) for name in link.columns)
        taken.update(name for link in self.links_to(table) for name in link.onto)
        return [name for name in self.frames[table].columns if name not in taken]

    def only_links(self, table: str) -> bool:
        """Whether the table does nothing but join the rows of others."""
        return len(self.links_from(table)) > 1 and not (self.attributes(table) or self.links_to(table))

    def is_one_to_one(self, link: Link) -> bool:
        """Whether its table holds further columns of the target, with one row for nearly each."""
        return link.is_unique and bool(np.sum(link.rows >= 0) >= 0.95 * len(self.frames[link.target]))
