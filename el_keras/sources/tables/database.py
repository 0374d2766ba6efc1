"""Tables whose columns have their types, and whose keys, links and times are settled."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

Names = tuple[str, ...]

EMPTY, DANGLING = -1, -2
TEXTS, NAMES = "texts", "names"  # categories that count only by their words, and those that also do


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


@dataclass(frozen=True, eq=False)
class Database:
    frames: dict[str, pd.DataFrame]  # of numbers, booleans, dates and sorted categories
    implied: list[str]  # the tables that were not given, and hold only the keys that others name
    items: str
    keys: dict[str, Names]
    links: list[Link]
    time_columns: dict[str, str | None]  # None where a table was said to have no time
    times: dict[str, np.ndarray]  # each row's own or inherited time; dates are in seconds, and a gap is NaN
    worded: dict[str, dict[str, str]]  # TEXTS or NAMES, for some columns of each table
    outcomes: list[str]
    horizon: float

    @property
    def timed(self) -> bool:
        """Whether each item is a question that is asked at a time."""
        return self.items in self.times

    @property
    def given(self) -> dict[str, pd.DataFrame]:
        return {table: frame for table, frame in self.frames.items() if table not in self.implied}

    def links_from(self, table: str) -> list[Link]:
        return [link for link in self.links if link.table == table]

    def links_to(self, table: str) -> list[Link]:
        return [link for link in self.links if link.target == table]

    def attributes(self, table: str) -> list[str]:
        """The columns that are no key, link or time. The outcomes are among them."""
        taken = {*self.keys.get(table, ()), self.time_columns.get(table)}
        taken.update(name for link in self.links_from(table) for name in link.columns)
        taken.update(name for link in self.links_to(table) for name in link.onto)
        return [name for name in self.frames[table].columns if name not in taken]

    def only_links(self, table: str) -> bool:
        """Whether the table does nothing but join the rows of others."""
        return len(self.links_from(table)) > 1 and not (self.attributes(table) or self.links_to(table))


def spelled(table: str, columns: Names) -> str:
    """As the arguments write it."""
    return f"{table}.{','.join(columns)}"
