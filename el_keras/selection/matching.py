"""Checks the user's sources, and puts them on one list of items."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from el_keras.losses import EmbeddingLoss, Transfer
from el_keras.losses.laplacian import in_typical_units
from el_keras.priors.base import Prior
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph, widened
from el_keras.sources.items import Items


def check_sources(sources: Any) -> list[Any]:
    listed = list(sources) if isinstance(sources, Sequence) else [sources]
    for source in listed or [sources]:
        if not isinstance(source, Graph | Features | EmbeddingLoss | Prior):
            raise ValueError(
                "Expected an el.Graph, el.Features, an embedding loss, an el.Prior or a list of them; "
                f"received {type(source).__name__}."
                + " Wrap a table in el.Features."
                * hasattr(source, "shape")
            )
    return listed


def items_of(sources: Sequence[Any]) -> Items:
    """The items of all sources. Row numbers are positions, unless other sources use them as ids."""
    sets = _with_row_numbers_as_ids(sources)
    everything = Items(len(sets[0]), sets[0].given_ids) if len(sets) > 1 else sets[0]
    for number, other in enumerate(sets[1:], 1):
        if any(_bridges(later, everything, other) for later in sets[number + 1 :]):
            joined = list(dict.fromkeys(everything.ids + other.ids))
            everything = Items(len(joined), joined)
        else:
            everything = everything.union(other)
    return everything


def _bridges(bridge: Items, first: Items, second: Items) -> bool:
    """Whether it shares ids with both. Two sets that share none with each other are then no mistake."""
    named = bridge.named and first.named and second.named
    return named and all(any(item in each for item in bridge.ids) for each in (first, second))


def _with_row_numbers_as_ids(sources: Sequence[Any]) -> list[Items]:
    sets = [source.item_set for source in sources]
    numbered = [source for source in sources if not source.item_set.named]
    if not numbered or not any(isinstance(source, Features) for source in sources):
        return sets
    rows = reduce(Items.union, (source.item_set for source in numbered))
    numbers, named = set(rows.ids), [each for each in sets if each.named]
    if not (overlapping := [ids for each in named if not numbers.isdisjoint(ids := set(each.ids))]):
        return sets
    table = any(isinstance(source, Features) for source in numbered)
    if any(
        len(ids) == len(rows) and ids != numbers and (table or ids - numbers == {len(rows)})
        for ids in overlapping
    ):
        raise ValueError(
            f"{numbered[0]!r} has no ids, and another source has as many items, whose ids are only "
            "partly its row numbers. They could be matched by position or by number; give both ids."
        )
    return [Items(len(rows), rows.ids), *named]


def on_items(source: Any, items: Items, linear: bool) -> Any:
    if linear and isinstance(source, Transfer):  # a linear model under it is a kernel on its vectors
        known = np.flatnonzero(source.vectors.any(axis=1))
        ids = items.ids if not source.item_set.named else source.ids
        if len(known):
            return Features.unchecked(source.vectors[known], [ids[row] for row in known])
    if isinstance(source, Graph):
        return source if source.ids == items.ids else widened(source, items)
    return source if isinstance(source, Features) else in_typical_units(source).on_items(items)
