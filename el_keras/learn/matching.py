"""Checks the user's sources, and puts them on one list of items."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.losses import Context, EmbeddingLoss, Transfer
from el_keras.losses.graph_loss import GraphLoss
from el_keras.losses.laplacian import in_typical_units
from el_keras.losses.quadratic import QuadraticLoss, as_prior
from el_keras.priors.base import Prior
from el_keras.sources.batch import Batch
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.parts import Key, Parts
from el_keras.sources.source import Source


class Written(Source):
    """A loss or a prior that the user wrote out, as a source of that one part."""

    def __init__(self, given: EmbeddingLoss | Prior) -> None:
        self.given, self.item_set = given, given.item_set

    _opaque = True

    @property
    def _graph(self) -> Graph | None:
        return self.given.graph if isinstance(self.given, GraphLoss | Context) else None

    def _with(self, batch: Batch) -> Any:
        """A loss of a graph is made anew. Any other knows nothing of the added items."""
        return (
            self.given.on_items(batch.items)
            if self._graph is None
            else self._on(batch.into_graph(self._graph))
        )

    def _on(self, graph: Graph) -> Any:
        return self.given.from_config(self.given.get_config() | {"graph": graph})

    def add_parts(self, parts: Parts) -> None:
        given = in_typical_units(self.given).on_items(parts.items)
        if isinstance(given, EmbeddingLoss):
            parts.losses.append(given)
        if isinstance(given, Prior | QuadraticLoss):
            prior = as_prior(given)
            key = Key("", type(self.given).__name__, title=repr(prior))
            parts.add_part(key, prior, family=f"prior{parts.suffix}")

    def get_config(self) -> dict[str, Any]:
        return {"given": self.given}


def check_sources(sources: Any) -> list[Any]:
    listed = list(sources) if isinstance(sources, Sequence) else [sources]
    for source in listed or [sources]:
        if not isinstance(source, Source | EmbeddingLoss | Prior):
            remedy = " Wrap a table in el.Features." if hasattr(source, "shape") else ""
            raise ValueError(
                "Expected an el.Graph, el.Features, another el.Source, an embedding loss, an el.Prior or "
                "a list "
                f"of them; received {type(source).__name__}.{remedy}"
            )
    return listed


def items_of(sources: Sequence[Any]) -> Items:
    """The items of all sources, matched by id. A source without ids has its row numbers for them."""
    sets = [source.item_set for source in sources]
    if numbered := [each for each in sets if not each.named]:
        rows, named = reduce(Items.union, numbered), [each for each in sets if each.named]
        sets = [rows.numbered_like(named), *named] if named else [rows]
    for first, second in ((first, second) for first in sets for second in sets if first is not second):
        first.check_counts_like(second)
    everything = sets[0]
    for number, other in enumerate(sets[1:], 1):
        if any(_bridges(later, everything, other) for later in sets[number + 1 :]):
            joined = list(dict.fromkeys(everything.ids + other.ids))
            everything = Items(len(joined), joined)
        else:
            everything = everything.union(other)
    return everything


def _bridges(bridge: Items, first: Items, second: Items) -> bool:
    """Whether it shares ids with both. Two sets that share none with each other are then no mistake."""
    return all(any(item in each for item in bridge.ids) for each in (first, second))


def as_source(given: Any, items: Items, linear: bool = True) -> Source:
    if linear and isinstance(given, Transfer):  # a linear model under it is a kernel on its vectors
        known = np.flatnonzero(given.vectors.any(axis=1))
        ids = given.ids if given.item_set.named else items.ids
        if len(known):
            return Features.unchecked(given.vectors[known], [ids[row] for row in known])
    return given if isinstance(given, Source) else Written(given)


def prepared(sources: Sequence[Source], items: Items, labels: Labels | None = None) -> list[Source]:
    return [source._prepared(items, labels) for source in sources]
