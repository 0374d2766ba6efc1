"""Items that arrive after a fit, with their links to the fitted items and their attributes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras.items import Items

if TYPE_CHECKING:
    from el_keras.sources.features import Features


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
        if fitted not in self.computed:
            self.computed[fitted] = Items(len(self), self.ids).rows(found[0].ids), fitted.table_like(found[0])
        return self.computed[fitted]

    def seen_from(self, known: Items, mapping: sparse.csr_array) -> NewItems:
        """The same items, for a prior whose items stand at `mapping` among the known ones."""
        return replace(
            self, known=known, outgoing=self.outgoing @ mapping, incoming=self.incoming @ mapping, computed={}
        )

    @classmethod
    def unlinked(cls, ids: list[Hashable], known: Items, features: Sequence[Features]) -> NewItems:
        nothing = sparse.csr_array((len(ids), len(known)))
        return cls(ids, known, nothing, nothing, features)


AtNew = Callable[[NewItems], np.ndarray]  # gives a row for each new item


def over_links(links: sparse.csr_array, values: Any) -> Any:
    """links @ values, which reads only the linked rows. SciPy would first convert or reorder all of them."""
    rows, columns = np.unique(links.indices, return_inverse=True)
    return sparse.csr_array((links.data, columns, links.indptr), (links.shape[0], len(rows))) @ values[rows]
