"""Checks the links and the tables of items that arrive after a fit."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.items import Items
from el_keras.priors.new_items import NewItems
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph, edge_columns


def new_items(edges: Any, features: Sequence[Features], known: Items, taken: Items) -> NewItems:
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
        return NewItems.unlinked(ids, known, features)
    listed = list(zip(sources, targets, weights, strict=True))
    # The graph holds only the neighbours and the new items.
    rows = np.unique(known.rows([end for end in (*sources, *targets) if end in known]))
    size = len(rows)
    both = Graph.from_edges(listed, [known.ids[row] for row in rows] + ids, directed=True).weights
    outgoing, incoming = (
        sparse.csr_array((each.data, rows[each.indices], each.indptr), (len(ids), len(known)))
        for each in (both[size:, :size], sparse.csr_array(both[:size, size:].T))
    )
    new = NewItems(ids, known, outgoing, incoming, features)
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
