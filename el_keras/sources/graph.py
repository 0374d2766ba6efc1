"""Item ids and sparse weights, checked once."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from el_keras import _checks
from el_keras.sources.items import Items, as_list, is_missing


class Graph:
    """A weighted graph on the items to embed.

    Parameters
    ----------
    weights : SciPy sparse matrix, array or DataFrame of shape (items, items)
        Finite and not negative. Row u holds the links from u. A DataFrame's index gives the ids.
    ids : sequence of hashable, optional
        One distinct id a row. The default is the row numbers.

    Examples
    --------
    >>> Graph([[0, 1], [1, 0]], ids=["cat", "dog"])
    Graph(2 nodes, 1 edges, undirected)
    """

    def __init__(self, weights: Any, ids: Any = None) -> None:
        if hasattr(weights, "columns"):
            if set(weights.columns) == set(weights.index):
                weights = weights[list(weights.index)]
            elif weights.shape[0] == weights.shape[1]:
                raise ValueError("An adjacency table needs the same ids in its index and its columns.")
            ids = weights.index if ids is None else ids
        if not sparse.issparse(weights):
            weights = np.asarray(weights)
        if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
            raise ValueError(
                f"The weight matrix must be square; received shape {weights.shape}. "
                "For a list of edges use Graph.from_edges."
            )
        self.item_set = Items(weights.shape[0], ids)
        self.weights = sparse.csr_array(_real(weights), copy=True)
        _check_weights(self.weights, self.ids)
        self.weights.sum_duplicates()
        self.weights.eliminate_zeros()
        if max(self.weights.nnz, len(self)) < 2**30:  # a quarter less to hold, and to read in each product
            self.weights.indices, self.weights.indptr = sparse.safely_cast_index_arrays(self.weights)

    @property
    def ids(self) -> list[Hashable]:
        return self.item_set.ids

    @cached_property
    def directed(self) -> bool:
        """Whether some link's weight differs from that of its reverse."""
        return bool((self.weights != self.weights.T).nnz)

    @property
    def n_edges(self) -> int:
        loops = np.count_nonzero(self.weights.diagonal())
        return int(self.weights.nnz if self.directed else (self.weights.nnz + loops) // 2)

    @cached_property
    def component_labels(self) -> np.ndarray:
        # Where every link has its reverse, the strong components are the same and need no transpose.
        return connected_components(self.weights, connection="weak" if self.directed else "strong")[1]

    def __len__(self) -> int:
        return len(self.item_set)

    def __repr__(self) -> str:
        return f"Graph({len(self)} nodes, {self.n_edges} edges, {'' if self.directed else 'un'}directed)"

    @classmethod
    def from_edges(cls, edges: Any, ids: Any = None, *, directed: bool = False) -> Graph:
        """Build a graph from rows of (source, target) or (source, target, weight): a list or a DataFrame.

        An edge that is listed again, or both ways when `directed` is false, counts once, at its
        largest weight. `ids` fixes the order of the nodes and may add isolated ones.
        """
        sources, targets, weights = edge_columns(edges)
        if ids is None:
            ids = dict.fromkeys(end for pair in zip(sources, targets, strict=True) for end in pair)
        ids = as_list(ids)
        items = Items(len(ids), ids)
        rows, columns = items.rows(sources), items.rows(targets)
        _check_weights(sparse.coo_array((weights, (rows, columns)), shape=(len(ids), len(ids))), ids)
        return cls(merge_edges(rows, columns, weights, ids, directed), ids)

    @classmethod
    def from_networkx(cls, graph: Any, weight: str | None = "weight") -> Graph:
        """Convert a NetworkX graph. Its nodes are the ids; parallel edges add up."""
        import networkx

        nodes = list(graph)
        return cls(networkx.to_scipy_sparse_array(graph, nodelist=nodes, weight=weight), nodes)

    @classmethod
    def from_features(
        cls, features: Any, ids: Any = None, *, n_neighbors: int = 10, metric: str = "euclidean"
    ) -> Graph:
        """Link each row of `features`, both ways and with weight 1, to its nearest neighbours."""
        from sklearn.neighbors import kneighbors_graph

        if ids is None and hasattr(features, "columns"):
            ids = features.index
        nearest = kneighbors_graph(features, _checks.count("n_neighbors", n_neighbors), metric=metric)
        return cls(nearest.maximum(nearest.T), ids)


def check_graph(graph: Any) -> Graph:
    if not isinstance(graph, Graph):
        raise ValueError(f"Expected an el.Graph; received {type(graph).__name__}. Wrap it in el.Graph.")
    return graph


def edge_columns(edges: Any) -> tuple[list[Any], list[Any], np.ndarray]:
    """Split rows of (source, target[, weight]) into three columns."""
    rows = list(edges.itertuples(index=False) if hasattr(edges, "itertuples") else edges)
    for row in rows:
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) not in (2, 3):
            raise ValueError(f"An edge is (source, target) or (source, target, weight); received {row!r}.")
        if is_missing(row[0]) or is_missing(row[1]):
            raise ValueError(f"The edge {tuple(row)!r} has a missing id.")
    weights = _real(np.array([row[2] if len(row) == 3 else 1.0 for row in rows]))
    return as_list(row[0] for row in rows), as_list(row[1] for row in rows), weights


def row_normalized(weights: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to sum to one. An empty row stays empty."""
    return sparse.csr_array(sparse.diags_array(reciprocal(weights.sum(axis=1))) @ weights)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


def widened(graph: Graph, items: Items) -> Graph:
    """The same graph on a superset of its items, in their order."""
    position, links = graph.item_set.positions_in(items), graph.weights.tocoo()
    moved = sparse.coo_array((links.data, (position[links.row], position[links.col])), (len(items),) * 2)
    return Graph(moved, items.ids if items.named else None)


def _real(weights: Any) -> Any:
    if weights.dtype.kind == "c":
        raise ValueError("Weights must be real numbers; received complex ones.")
    try:
        return weights.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Weights must be numbers: {error}.") from None


def _check_weights(weights: Any, ids: list[Hashable]) -> None:
    bad = np.flatnonzero(~np.isfinite(weights.data) | (weights.data < 0))
    if bad.size:
        links = weights.tocoo()
        value, source, target = links.data[bad[0]], ids[links.row[bad[0]]], ids[links.col[bad[0]]]
        fault = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"negative ({value:g})"
        raise ValueError(
            f"The weight from {source!r} to {target!r} is {fault}; weights must be finite and at least 0."
        )


def merge_edges(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, ids: Sequence[Hashable], directed: bool
) -> sparse.csr_array:
    if not directed:
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    pairs, pair_of = np.unique(rows.astype(np.int64) * len(ids) + columns, return_inverse=True)
    largest = np.zeros(len(pairs))
    np.maximum.at(largest, pair_of, weights)
    smaller = np.flatnonzero(weights < largest[pair_of])
    if smaller.size:
        warnings.warn(
            f"{smaller.size} repeated edges disagree on the weight, such as {ids[rows[smaller[0]]]!r} to "
            f"{ids[columns[smaller[0]]]!r}; the largest is kept."
            + ("" if directed else " If direction matters, read the edges as directed."),
            stacklevel=3,
        )
    merged = sparse.csr_array((largest, np.divmod(pairs, len(ids))), shape=(len(ids), len(ids)))
    return merged if directed else merged.maximum(merged.T)
