"""The ways to follow keys from an item, and what each is called."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from el_keras.sources.tables.database import Database, Link
from el_keras.sources.tables.matching import EMPTY
from el_keras.sources.tables.names import stem

MOST_STEPS, MOST_PATHS = 3, 24
_MOST_PAIRS = 4


class Step(NamedTuple):
    link: Link
    up: bool  # to the one row that a key names; else down, to all rows that name it

    @property
    def end(self) -> str:
        return self.link.target if self.up else self.link.table


@dataclass(frozen=True)
class Path:
    steps: tuple[Step, ...]
    end: str
    length: int = 0  # the steps that count
    name: str = ""  # unless its steps give it

    @property
    def lead(self) -> int:
        """How many of the first steps go up. They lead to the row whose bag the item takes."""
        return next((number for number, step in enumerate(self.steps) if not step.up), len(self.steps))

    @property
    def single(self) -> bool:
        return self.lead == len(self.steps)


def paths_of(database: Database) -> list[Path]:
    """The item itself, and the shortest paths from it. They follow from the links alone, and from no row.

    Leaving a table that only links is no step, nor is the first from a question to what it is about. Each
    table gets its shortest path. Of the longer ones those through wider tables stay, whatever their names.
    """

    def rank(path: Path) -> tuple[int, ...]:
        downs = sum(not up for _, up in path.steps)
        widths = [-len(database.attributes(step.end)) for step in path.steps]
        return path.length, downs, len(path.steps), *widths

    found = latest = [Path((), database.items)]
    while latest:
        ends, crowded = {path.end for path in found}, len(found) >= 50 * MOST_PATHS
        longer = [each for path in latest for each in _longer(database, path)]
        latest = [
            each for each in longer if each.end not in ends or (each.length <= MOST_STEPS and not crowded)
        ]
        found = found + latest
    # An implied table has nothing to say but its keys, which the table before it holds too.
    useful = sorted((path for path in found if not (path.steps and path.end in database.implied)), key=rank)
    shortest = {path.end: rank(path) for path in reversed(useful)}
    cut = rank(useful[MOST_PATHS]) if len(useful) > MOST_PATHS else (np.inf,)
    return [path for path in useful if rank(path) < cut or rank(path) == shortest[path.end]]


def _longer(database: Database, path: Path) -> Iterator[Path]:
    last = path.steps[-1] if path.steps else None
    for link in database.links_from(path.end):
        if last != Step(link, False):
            free = database.only_links(path.end) if last else database.timed
            yield Path((*path.steps, Step(link, True)), link.target, path.length + (not free))
    for link in database.links_to(path.end):
        # Which earlier questions there are depends on their answers, and those may lie in an item's future.
        if not (database.schema.question and link.table == database.items):
            yield Path((*path.steps, Step(link, False)), link.table, path.length + 1)


def pair_paths(database: Database) -> list[Path]:
    """To the rows that name two of an item's rows together: the orders of its customer and product."""
    found = []
    for own in combinations(database.links_from(database.items), 2):
        for table in database.frames:
            for other in permutations(database.links_from(table), 2):
                if [link.target for link in own] == [link.target for link in other]:
                    found.append((own, other))
    return [_pair_path(database, *each) for each in found[:_MOST_PAIRS]]


def _pair_path(database: Database, own: tuple[Link, ...], other: tuple[Link, ...]) -> Path:
    """It leads through a table of pairs that is not in the database."""
    first, second = (
        np.concatenate([each[at].rows for each in (own, other)]).astype(np.int64) for at in (0, 1)
    )
    codes = pd.factorize(first * len(database.frames[own[1].target]) + second, sort=True)[0]
    rows = np.split(
        np.where(np.minimum(first, second) < 0, EMPTY, codes).astype(np.int32), [len(own[0].rows)]
    )
    up, down = (
        Link(pair[0].table, pair[0].columns + pair[1].columns, "", (), each)
        for pair, each in zip((own, other), rows, strict=True)
    )
    swapped = own[::-1] == other
    name = (
        f"{down.table} with {link_name(down)} swapped"
        if swapped
        else f"{down.table} of the same {link_name(down)}"
    )
    return Path((Step(up, True), Step(down, False)), down.table, 1, name)


def name_of(database: Database, path: Path) -> str:
    """Such as "products of orders", or "ratings by rated of rater"."""
    if path.name or not path.steps:
        return path.name or database.items
    steps = [
        step
        for step in path.steps[:-1]
        if step.up or not database.only_links(step.end) or _is_one_of_several(database, step.link)
    ]
    if (
        path.lead
        and steps
        and len(database.links_from(database.items)) == 1
        and path.end != database.items
        and not path.single
    ):
        steps = steps[1:]  # the orders of a question about a customer are plainly the customer's
    return " of ".join(_step_name(database, step) for step in [path.steps[-1], *reversed(steps)])


def link_name(link: Link) -> str:
    return " and ".join(
        name if not stem(name) or any(map(str.isdigit, name)) else str(stem(name)) for name in link.columns
    )


def _is_one_of_several(database: Database, link: Link) -> bool:
    twins = [each for each in database.links_from(link.table) if each.target == link.target]
    return len(twins) > 1 or link.table == link.target


def _step_name(database: Database, step: Step) -> str:
    if not _is_one_of_several(database, step.link):
        return step.end
    return link_name(step.link) if step.up else f"{step.end} by {link_name(step.link)}"
