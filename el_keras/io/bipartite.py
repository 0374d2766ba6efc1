"""Edge lists that are more than a graph: their ends are of two kinds, or they list events."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from el_keras.io.edge_lists import Edges
from el_keras.io.ids import prefix
from el_keras.io.tables import Table
from el_keras.sources.roles import NONE, suggests
from el_keras.sources.tables.names import is_time
from el_keras.sources.values import is_date

_KEY_WORDS = {"id", "ids", "key", "no", "nr", "num", "number", "idx", "index", "code"}
# These name a relation within one kind of item, as the names of sources and targets do.
_RELATIONS = {
    "friend",
    "neighbor",
    "neighbour",
    "followed",
    "following",
    "manager",
    "partner",
    "alter",
    "other",
}
_FEWEST_EDGES = 9  # fewer show nothing of how their ends are numbered


def with_kinds_apart(table: Table, edges: Edges, bipartite: bool | None, known: Collection[str]) -> Edges:
    """The sources keep their ids. If the targets are another kind, theirs begin with their column's name."""
    at = {role: column for column, role in table.roles.items()}
    source, target = (table.name(at[role]) if table.header else role for role in ("source", "target"))
    if bipartite is None and any(item.startswith(prefix(source)) for item in known):
        return _swapped(_apart(_swapped(edges), source))
    if bipartite or (bipartite is None and any(item.startswith(prefix(target)) for item in known)):
        return _apart(edges, target)
    if bipartite is None and (shared := _doubtful_id(edges, source, target)):
        raise ValueError(
            f"{table.file}: {source} {shared} and {target} {shared} may be two items, or one. Pass "
            f"--bipartite to keep them apart, as {shared!r} and {prefix(target) + shared!r}, or "
            "--no-bipartite if both columns number the same items. To predict one kind alone, read the file "
            f"as a table: {_as_table(table, source, target)}."
        )
    return edges


def check_events(table: Table, edges: Edges) -> None:
    """Refuses a list in which pairs meet again at other times, since a graph would lose both."""
    dated = [at for at in table.free if _holds_times(table, at)]
    if not dated:
        return
    source, target = (
        next(table.name(at) for at in table.roles if table.roles[at] == role) for role in ("source", "target")
    )
    events = pd.DataFrame(
        {"pair": edges.sources * len(edges.ids) + edges.targets, "time": table.cells.column(dated[0])}
    )
    if table.file.columns.get("weight") or not events.drop_duplicates()["pair"].duplicated().any():
        edges.notes.append(f"the times in column {table.listed(dated)} are not used; --tables would use them")
        return
    weight = next((table.name(at) for at, role in table.roles.items() if role == "weight"), NONE)
    raise ValueError(
        f"{table.file} lists events: pairs meet again at other times, in column {table.listed(dated[:1])}. "
        "To "
        f"use the times and the repeats, read it as a table{'' if table.header else ', with a header'}: "
        f"{_as_table(table, source, target, 'nodes')}. For a graph without them, pass --weight-column "
        f"{weight}."
    )


def _holds_times(table: Table, column: int) -> bool:
    cells = [cell for cell in table.sample.texts(column)[:50] if cell]
    clock = not table.header or is_time(table.name(column))
    return bool(cells) and all(
        is_date(cell) or (clock and re.fullmatch(r"\d{9,13}(\.\d*)?", cell)) for cell in cells
    )


def _as_table(table: Table, source: str, target: str, kind: str | None = None) -> str:
    name = Path(str(table.file)).name.partition(".")[0]
    links = " ".join(f"--link {name}.{end}={kind or end}" for end in (source, target))
    return f"--tables {table.file} --items {kind or source} {links}"


def _swapped(edges: Edges) -> Edges:
    return replace(edges, sources=edges.targets, targets=edges.sources)


def _apart(edges: Edges, name: str) -> Edges:
    (first, sources), (second, targets) = (
        np.unique(ends, return_inverse=True) for ends in (edges.sources, edges.targets)
    )
    ids = [*(edges.ids[at] for at in first), *(prefix(name) + edges.ids[at] for at in second)]
    note = f"the two ends are two kinds of item; the ids of {name} are like {ids[-1]!r}"
    return Edges(sources, targets + len(first), edges.weights, ids, [*edges.notes, note])


def _doubtful_id(edges: Edges, source: str, target: str) -> str | None:
    """A number that stands at both ends, where the columns' names and numbers point to two kinds."""
    words = [set(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)) for name in (source, target)]
    words = [{word.lower() for word in each} for each in words]
    kinds = [{word.removesuffix("id") for word in each - _KEY_WORDS if len(word) > 1} for each in words]
    related = any(
        word in _RELATIONS or suggests("source", word) or suggests("target", word)
        for word in (source, target, *kinds[0], *kinds[1])
    )
    if related or not all(kinds) or kinds[0] & kinds[1] or len(edges.sources) < _FEWEST_EDGES:
        return None
    if not all(item.isdecimal() and len(item) < 19 for item in edges.ids):
        return None
    stands = [np.bincount(ends, minlength=len(edges.ids)) > 0 for ends in (edges.sources, edges.targets)]
    numbers = np.array(list(map(int, edges.ids)))
    narrow, wide = sorted(np.ptp(numbers[each]) for each in stands)
    two_keys = all(each & _KEY_WORDS or any(word.endswith("id") for word in each) for each in words)
    # Within one kind, both ends span the same numbers, and hardly any item is linked to itself.
    unlike = narrow < 0.8 * wide or (edges.sources == edges.targets).any()
    shared = np.flatnonzero(stands[0] & stands[1])
    return edges.ids[shared[0]] if shared.size and (two_keys or unlike) else None
