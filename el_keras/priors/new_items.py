"""Items that arrive or change after a fit, with their links and their attributes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras.data.items import Items
from el_keras.linalg import reciprocal

if TYPE_CHECKING:
    from el_keras.sources.features import Features
    from el_keras.sources.graph import Graph
    from el_keras.sources.tables.views import NewerTables

_FURTHER_STEPS = 4  # of a walk among new items, once it has reached them all
_LEAST_WEIGHT = 1 / 64  # of a row of such walks; this keeps them sparse


@dataclass(frozen=True)
class NewItems:
    """What `Prior.extended` is given.

    Attributes
    ----------
    ids : list
        The new items. A known item whose data has changed is among them, as `Changed(id)`.
    known : Items
        The items that the prior has.
    outgoing, incoming : sparse matrix of shape (new items, known items)
        The weights of the links from each new item, and to it. `links` has both.
    features : list of Features
        Tables that describe some or all of the new items.
    among : sparse matrix of shape (new items, new items), or None
        The weights of the links from one of these to another, unless both are changed ones.
    earlier : sparse matrix of shape (new items, known items), or None
        A one joins a changed item to the known one that it was. It keeps that one's links, and its values in
        the tables that do not describe it anew.
    """

    ids: list[Hashable]
    known: Items
    outgoing: sparse.csr_array
    incoming: sparse.csr_array
    features: Sequence[Features] = ()
    among: sparse.csr_array | None = None
    earlier: sparse.csr_array | None = None
    likeness: float = 0.0  # how far an item follows the mean of its neighbours, from -1 to 1
    related: Sequence[NewerTables] = ()  # the later ones outrank the earlier
    # Many priors share one view of the items, and a text must be encoded only once.
    computed: dict[Any, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def items(self) -> Items:
        """The known items followed by the new ones."""
        return self.known.followed_by(self.ids)

    @cached_property
    def links(self) -> sparse.csr_array:
        return self.outgoing.maximum(self.incoming)

    @cached_property
    def changed(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.earlier is None else np.diff(self.earlier.indptr) > 0

    def in_graph(self, graph: Graph) -> NewItems:
        """The same items, of which the changed ones also have their links in this graph."""
        if self.earlier is None:
            return self
        if graph not in self.computed:
            outgoing = self.earlier @ graph.weights
            incoming = (graph.weights @ self.earlier.T).T.tocsr() if graph.directed else outgoing
            self.computed[graph] = replace(
                self,
                outgoing=self.outgoing.maximum(outgoing),
                incoming=self.incoming.maximum(incoming),
                computed={},
            )
        return self.computed[graph]

    def links_among(self, direction: str = "both") -> sparse.csr_array | None:
        """Row u holds those of u's neighbours that are not known, and so are not in `links`."""
        if (among := self.among) is None:
            return None
        among = {"both": among.maximum(among.T), "out": among, "in": among.T}[direction]
        return sparse.csr_array(among @ sparse.diags_array(1.0 - self.changed))

    def links_through(self, graph: Graph) -> sparse.csr_array:
        """As `links`, with each link to a new item passed on to the known items that it leads to."""
        links, among = self.in_graph(graph).links, self.links_among()
        if among is None:
            return links
        return sparse.csr_array(
            sparse.diags_array(links.sum(axis=1) + among.sum(axis=1)) @ walks(links, among)
        )

    def table_for(self, fitted: Features) -> tuple[np.ndarray, Any]:
        """The positions of the new items that have columns of `fitted`, and their table."""
        if fitted not in self.computed:
            table = fitted.its_own(self.features)
            self.computed[fitted] = (
                (np.zeros(0, dtype=np.intp), None)
                if table is None
                else (Items(len(self), self.ids).rows(table.ids), fitted.table_like(table))
            )
        return self.computed[fitted]

    def seen_from(self, known: Items, mapping: sparse.csr_array) -> NewItems:
        """The same items, for a prior whose items stand at `mapping` among the known ones."""
        return replace(
            self,
            known=known,
            outgoing=self.outgoing @ mapping,
            incoming=self.incoming @ mapping,
            earlier=None if self.earlier is None else self.earlier @ mapping,
            computed={},
        )

    @classmethod
    def unlinked(cls, ids: list[Hashable], known: Items, features: Sequence[Features]) -> NewItems:
        nothing = sparse.csr_array((len(ids), len(known)))
        return cls(ids, known, nothing, nothing, features)


@dataclass(frozen=True)
class Changed:
    """Names a known item as it is now, beside the one that the prior has."""

    id: Hashable


AtNew = Callable[[NewItems], np.ndarray]  # gives a row for each new item


def over_links(links: sparse.csr_array, values: Any) -> Any:
    """links @ values, which reads only the linked rows. SciPy would first convert or reorder all of them."""
    rows, narrow = linked_columns(links)
    return narrow @ values[rows]


def linked_columns(links: sparse.csr_array) -> tuple[np.ndarray, sparse.csr_array]:
    """The columns that have an entry, and the matrix of those alone."""
    rows, columns = np.unique(links.indices, return_inverse=True)
    return rows, sparse.csr_array((links.data, columns, links.indptr), (links.shape[0], len(rows)))


def walks(links: sparse.csr_array, among: sparse.csr_array | None, damping: float = 1.0) -> sparse.csr_array:
    """P = damping D^-1 (links + among P): where a random walk from each new item meets the known ones."""
    degrees = links.sum(axis=1) + (0 if among is None else among.sum(axis=1))
    (rows, first), scale = linked_columns(links), sparse.diags_array(damping * reciprocal(degrees))
    placed = first = sparse.csr_array(scale @ first)
    left = 0 if among is None or not among.nnz else _FURTHER_STEPS
    while left:
        passed = sparse.csr_array(scale @ (among @ placed))
        sizes = abs(passed)
        least = _LEAST_WEIGHT * (sizes.sum(axis=1) + abs(first).sum(axis=1))
        least = np.minimum(least, sizes.max(axis=1).toarray().ravel()) if passed.nnz else least
        passed.data *= np.abs(passed.data) >= np.repeat(least, np.diff(passed.indptr))
        reached, placed = np.count_nonzero(np.diff(placed.indptr)), first + passed
        left -= int(np.count_nonzero(np.diff(placed.indptr)) <= reached)
    return sparse.csr_array((placed.data, rows[placed.indices], placed.indptr), links.shape)
