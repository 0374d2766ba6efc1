"""Edges between two kinds of item that are numbered apart, such as customer 3 and vendor 3."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from el_keras.io.edge_lists import Edges
from el_keras.io.ids import prefix
from el_keras.io.tables import Table
from el_keras.sources.roles import suggests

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
            "--no-bipartite if both columns number the same items."
        )
    return edges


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
