"""What is settled about related tables, apart from their rows."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

Names = tuple[str, ...]
Place = tuple[str, Names]  # a table and some of its columns

NUMBERS, DATES, CATEGORIES = "numbers", "dates", "categories"
TEXTS, NAMES = "texts", "names"  # categories that count only by their words, and those that also do
MONTHS, DAYS, SECONDS, STEPS = "months", "days", "seconds", "steps"


class Time(NamedTuple):
    """When the rows of a table came to be known. Without a column, with the event that each details."""

    column: str | None = None
    encoding: str = DATES  # or a format such as "%Y%m%d", a unit since 1970 such as "ms", or STEPS
    zone: str | None = None


class Horizon(NamedTuple):
    length: float
    unit: str  # MONTHS, SECONDS or STEPS

    def __str__(self) -> str:
        if self.unit == SECONDS:
            return "1 day" if self.length == 86_400 else f"{self.length / 86_400:g} days"
        if self.unit == MONTHS:
            return "1 month" if self.length == 1 else f"{self.length:g} months"
        return f"{self.length:g}"


class Question(NamedTuple):
    """What `Tables.ask` was told, beside the horizon. Times are in seconds since 1970, or in steps."""

    expression: str
    of: str
    among: str | None
    every: Horizon | None
    dates: list[float]  # that are asked about beside those of `every`
    now: float | None  # None for the end of the data


@dataclass(frozen=True)
class Schema:
    """Each table's key, links and time, and each column's type and role.

    The user's arguments are a schema too, in which nothing has a type yet. What has one is settled.
    """

    items: str
    types: dict[str, dict[str, str]] = field(default_factory=dict)  # of the tables that were given
    keys: dict[str, Names] = field(default_factory=dict)  # () says that there is none
    links: dict[Place, Place | None] = field(default_factory=dict)  # a target's () stands for its key
    times: dict[str, Time | None] = field(default_factory=dict)
    unused: dict[str, list[str]] = field(default_factory=dict)  # ids of nothing, and what tells the future
    outcomes: list[str] = field(default_factory=list)  # the label's column is among them
    horizon: Horizon | None = None
    zone: str | None = None  # of the times that have none
    question: Question | None = None  # from which the items' table is built

    @property
    def references(self) -> dict[Place, Place]:
        return {place: target for place, target in self.links.items() if target}

    @property
    def asked_table(self) -> str | None:
        """The table whose rows answer the question. Its `of` may also name a link from that table."""
        of = self.question.of if self.question else ""
        return next((table for table in (of, of.rpartition(".")[0]) if table in self.types), None)

    def is_outcome(self, table: str, column: str) -> bool:
        return table == self.items and column in self.outcomes

    def needed(self, table: str) -> list[str]:
        """The columns that newer tables must have. The outcomes of today's items are not known yet."""
        unused = self.unused.get(table, ())
        return [name for name in self.types[table] if name not in unused and not self.is_outcome(table, name)]

    def under(self, said: Schema) -> Schema:
        """With what another says of new tables and columns, and of time. An outcome stays one."""
        links = {
            (table, columns): target
            for (table, columns), target in said.links.items()
            if not set(columns) <= set(self.types.get(table, ())) or (target and target[0] not in self.types)
        }
        return replace(
            self,
            keys={table: key for table, key in said.keys.items() if table not in self.types} | self.keys,
            links=links | self.links,
            times=self.times | said.times,
            outcomes=list(dict.fromkeys(self.outcomes + said.outcomes)),
            horizon=said.horizon or self.horizon,
            zone=said.zone or self.zone,
        )

    @property
    def pairs(self) -> list[set[str]]:
        """The two tables of each link."""
        return [{place[0], target[0]} for place, target in self.references.items()]

    @property
    def linking(self) -> set[tuple[str, str]]:
        """The columns at either end of a link, each with its table."""
        return columns_of([*self.references, *self.references.values()])

    def reached(self) -> Schema:
        """Without the tables that no links connect to the items, in either direction."""
        tables = connected(self.items, self.pairs)

        def kept(by_table: dict[str, Any]) -> dict[str, Any]:
            return {table: each for table, each in by_table.items() if table in tables}

        return replace(
            self,
            types=kept(self.types),
            keys=kept(self.keys),
            links={place: target for place, target in self.references.items() if place[0] in tables},
            times=kept(self.times),
            unused=kept(self.unused),
        )

    def without_links(self, columns: Set[tuple[str, str | None]]) -> Schema:
        links = {place: to for place, to in self.links.items() if columns.isdisjoint(columns_of([place]))}
        return replace(self, links=links)

    def hiding(self, outcomes: list[str]) -> Schema:
        """With these outcomes. An outcome is no key and no link, whatever a database declares."""
        hidden = {(self.items, name) for name in outcomes}
        keys = dict(place for place in self.keys.items() if hidden.isdisjoint(columns_of([place])))
        return replace(self.without_links(hidden), keys=keys, outcomes=outcomes)

    def without_use(self, columns: Iterable[tuple[str, str]]) -> Schema:
        unused = dict(self.unused)
        for table, name in columns:
            unused[table] = list(dict.fromkeys([*unused.get(table, ()), name]))
        return replace(self, unused=unused)


def columns_of(places: Iterable[Place]) -> set[tuple[str, str]]:
    return {(table, name) for table, columns in places for name in columns}


def connected(table: str, pairs: list[set[str]]) -> set[str]:
    found, size = {table}, 0
    while size < len(found):
        size = len(found)
        found.update(*[pair for pair in pairs if pair & found])
    return found


def spelled(table: str, columns: Names) -> str:
    """As the arguments write it."""
    return f"{table}.{','.join(columns)}"
