"""Items that arrive after a fit, with their links to the fitted items and their attributes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.sources.features import Features
from el_keras.sources.graph import Graph, edge_columns
from el_keras.sources.items import Items


@dataclass(frozen=True)
class NewItems:
    """What `Prior.extended` is given.

    Attributes
    ----------
    ids : list
        The new items.
    known : Items
        The items that the prior has.
    outgoing, incoming : sparse matrix of shape (new items, known items)
        The weights of the links from each new item, and to it. `links` has both.
    features : list of Features
        Tables that describe some or all of the new items.
    """

    ids: list[Hashable]
    known: Items
    outgoing: sparse.csr_array
    incoming: sparse.csr_array
    features: Sequence[Features] = ()
    likeness: float = 0.0  # how far an item follows the mean of its neighbours, from -1 to 1
    # Many priors share one view of the items, and a text must be encoded only once.
    computed: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def items(self) -> Items:
        """The known items followed by the new ones."""
        return Items(len(self.known) + len(self), self.known.ids + self.ids)

    @cached_property
    def links(self) -> sparse.csr_array:
        return self.outgoing.maximum(self.incoming)

    def table_for(self, fitted: Features) -> tuple[np.ndarray, Any]:
        """The positions of the new items that have columns of `fitted`, and their table."""
        found = [table for table in self.features if fitted.describes_like(table)]
        if len(found) > 1:
            raise ValueError(f"Two of the new tables have columns of {fitted!r}; join them into one.")
        if not found:
            return np.zeros(0, dtype=np.intp), None
        return Items(len(self), self.ids).rows(found[0].ids), fitted.table_like(found[0])

    def seen_from(self, known: Items, mapping: sparse.csr_array) -> NewItems:
        """The same items, for a prior whose items stand at `mapping` among the known ones."""
        return replace(
            self, known=known, outgoing=self.outgoing @ mapping, incoming=self.incoming @ mapping, computed={}
        )

    @classmethod
    def unlinked(cls, ids: list[Hashable], known: Items, features: Sequence[Features]) -> NewItems:
        nothing = sparse.csr_array((len(ids), len(known)))
        return cls(ids, known, nothing, nothing, features)

    @classmethod
    def of(cls, edges: Any, features: Sequence[Features], known: Items, taken: Items) -> NewItems:
        """Check what a user gave. `taken` also holds the items of earlier extensions."""
        sources, targets, weights = ([], [], np.zeros(0)) if edges is None else edge_columns(edges)
        for first, second in zip(sources, targets, strict=True):
            if (first in known and second in known) or any(
                end in taken and end not in known for end in (first, second)
            ):
                raise ValueError(
                    f"The edge between {first!r} and {second!r} must join one new node to one of the fitted "
                    "graph."
                )
        described = [item for table in features for item in table.ids]
        if repeated := [item for item in described if item in taken]:
            raise ValueError(
                f"The model already knows {repeated[0]!r} ({len(repeated)} such items in all); pass the "
                "features of new items only, and give them ids."
            )
        ends = [end for pair in zip(sources, targets, strict=True) for end in pair if end not in known]
        ids = list(dict.fromkeys(ends + described))
        if not ids:
            raise ValueError("There is no new item; pass edges, features or both.")
        if not sources:
            return cls.unlinked(ids, known, features)
        listed = list(zip(sources, targets, weights, strict=True))
        # The graph holds only the neighbours and the new items.
        rows = np.unique(known.rows([end for end in (*sources, *targets) if end in known]))
        size = len(rows)
        both = Graph.from_edges(listed, [known.ids[row] for row in rows] + ids, directed=True).weights
        outgoing, incoming = (
            sparse.csr_array((each.data, rows[each.indices], each.indptr), (len(ids), len(known)))
            for each in (both[size:, :size], sparse.csr_array(both[:size, size:].T))
        )
        new = cls(ids, known, outgoing, incoming, features)
        among = both[size:, size:].tocoo()
        placed = {
            *described,
            *(item for item, count in zip(ids, np.diff(new.links.indptr), strict=True) if count),
        }
        for first, second in zip(among.row, among.col, strict=True):
            if ids[first] not in placed and ids[second] not in placed:
                raise ValueError(
                    f"The edge between {ids[first]!r} and {ids[second]!r} must join one new node to one of "
                    "the fitted graph."
                )
        if among.nnz:
            warnings.warn(f"{among.nnz} edges between two new items are not used.", stacklevel=3)
        return new


AtNew = Callable[[NewItems], np.ndarray]  # gives a row for each new item


def over_links(links: sparse.csr_array, values: Any) -> Any:
    """links @ values, which reads only the linked rows. SciPy would first convert or reorder all of them."""
    rows, columns = np.unique(links.indices, return_inverse=True)
    return sparse.csr_array((links.data, columns, links.indptr), (links.shape[0], len(rows))) @ values[rows]
