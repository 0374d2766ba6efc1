"""What a table says of an item's neighbours, for items of which it says nothing itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from el_keras.data.items import Items
from el_keras.sources.graph import Graph, widened
from el_keras.sources.parts import Parts
from el_keras.sources.source import Source

if TYPE_CHECKING:
    from el_keras.data.labels import Labels
    from el_keras.priors.new_items import NewItems


class NeighbourMeans(Source):
    """Compares items by the mean of their neighbours' attributes. It must follow the graphs in a list."""

    def __init__(self, table: Source) -> None:
        self.table, self.item_set = table, table.item_set

    def add_parts(self, parts: Parts) -> None:
        parts.add_neighbours_of(self.table)

    def _prepared(self, items: Items, labels: Labels | None) -> Source:
        return NeighbourMeans(self.table._prepared(items, labels))


def surrounded(graphs: list[Graph], items: Items, informed: np.ndarray) -> np.ndarray:
    """True for each item of which most neighbours are `informed`."""
    votes, sides = np.zeros(len(items)), 2.0 * informed - 1
    for weights in (widened(graph, items).weights for graph in graphs):
        votes += weights @ sides + sides @ weights
    return votes > 0


def newly_surrounded(
    graphs: list[Graph], new: NewItems, known: np.ndarray, informed: np.ndarray
) -> np.ndarray:
    """The same for new items, given which of the known ones and which of themselves are informed."""
    votes, among = np.zeros(len(new)), new.links_among()
    for graph in graphs:
        own = new if new.earlier is None else new.in_graph(widened(graph, new.known))
        votes += own.links @ (2.0 * known - 1) + (0 if among is None else among @ (2.0 * informed - 1))
    return votes > 0
