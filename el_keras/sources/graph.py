"""Item ids and sparse weights, checked once."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from el_keras import _checks
from el_keras.data.items import Items, as_array, as_list, is_missing
from el_keras.sources.roles import NONE, edge_roles
from el_keras.sources.source import Size, Source, Traits, traits_of_rows

if TYPE_CHECKING:
    from el_keras.sources.batch import Batch
    from el_keras.sources.parts import Parts


class Graph(Source):
    """A weighted graph on the items to embed.

    A tuned estimator takes these kernels from it, which `shares_` lists under "links":

    - "near", "middle" and "far": linked items are similar, up to 4, 8 or 14 links away.
    - "opposite": linked items differ.
    - "walks": the ends of walks of up to nine links are similar, which carries a few labels over a large
      graph. "alternating walks" does the same where linked items differ.
    - "position": items with similar degrees, neighbours' degrees and numbers of triangles are similar.
    - "context" and "broad context": items with the same neighbours are similar, as in `Context`. A directed
      graph also has one for each direction.

    Beside attributes or texts, it adds linear and radial kernels on their means over an item's neighbours:
    "one link away", "two links away", "within two links", "along walks", and along in-links and out-links.
    A linear kernel is the inner product, and a radial one is exp(-1.5 d^2 / mean d^2) at the distance d.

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
        _refuse_other_graphs(weights)
        if isinstance(weights, str | PathLike):
            raise ValueError(f"Expected a matrix of weights; for the file {weights} use el.read_graph.")
        if hasattr(weights, "columns"):
            if set(weights.columns) == set(weights.index):
                weights = weights[list(weights.index)]
            elif weights.shape[0] == weights.shape[1]:
                raise ValueError("An adjacency table needs the same ids in its index and its columns.")
            ids = weights.index if ids is None else ids
        if not sparse.issparse(weights):
            weights = as_array(weights)
        if weights.ndim != 2 or weights.shape[0] != weights.shape[1]:
            raise ValueError(
                f"The weight matrix must be square; received shape {weights.shape}. "
                "For a list of edges use Graph.from_edges."
            )
        self.item_set = Items(weights.shape[0], ids)
        self.weights = sparse.csr_array(_real(weights), copy=True)
        check_weights(self.weights, self.ids)
        self.weights.sum_duplicates()
        self.weights.eliminate_zeros()
        if max(self.weights.nnz, len(self)) < 2**30:  # a quarter less to hold, and to read in each product
            self.weights.indices, self.weights.indptr = sparse.safely_cast_index_arrays(self.weights)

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

    def add_parts(self, parts: Parts) -> None:
        parts.add_graph(f"links{parts.suffix}", self)

    def _size(self) -> Size:
        return Size(links=self.weights.nnz)

    def _traits(self) -> Traits:
        weights = self.weights
        return traits_of_rows(sparse.hstack([weights, weights.T], "csr") if self.directed else weights)

    def _informed(self) -> np.ndarray:
        return np.diff(self.weights.indptr) + np.bincount(self.weights.indices, minlength=len(self)) > 0

    @property
    def _graph(self) -> Graph:
        return self

    def _with(self, batch: Batch) -> Graph:
        return batch.into_graph(self)

    def _with_earlier(self, earlier: Graph, names: Mapping[Hashable, Hashable]) -> Graph:
        ids = list(dict.fromkeys([*self.ids, *earlier.ids]))
        ours, theirs = (widened(each, Items(len(ids), ids)).weights for each in (self, earlier))
        return Graph(ours.maximum(theirs), ids)

    def _components(self) -> np.ndarray:
        return self.component_labels

    def __repr__(self) -> str:
        return f"Graph({len(self)} nodes, {self.n_edges} edges, {'' if self.directed else 'un'}directed)"

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        ids: Any = None,
        *,
        directed: bool = False,
        source: Hashable = None,
        target: Hashable = None,
        weight: Hashable = None,
    ) -> Graph:
        """Build a graph from a list or a table of edges.

        An edge that is listed again, or both ways when `directed` is false, counts once, at its
        largest weight.

        Parameters
        ----------
        edges : DataFrame or iterable
            Rows of (source, target), (source, target, weight) or, as NetworkX gives them, (source, target,
            attributes). A DataFrame's columns are found by name, or else by position.
        ids : sequence of hashable, optional
            Fixes the order of the nodes, and may add isolated ones.
        directed : bool
            Keep each edge's direction.
        source, target, weight : hashable, optional
            The names of the columns, or of the attribute that is the weight. `weight="none"` gives every edge
            the weight 1.

        Examples
        --------
        >>> Graph.from_edges([("a", "b", 2.0), ("b", "c", {"colour": "red"})])
        Graph(3 nodes, 2 edges, undirected)
        """
        sources, targets, weights = edge_columns(edges, source, target, weight)
        if ids is None:
            ids = dict.fromkeys(end for pair in zip(sources, targets, strict=True) for end in pair)
        ids = as_list(ids)
        items = Items(len(ids), ids)
        rows, columns = items.rows(sources), items.rows(targets)
        check_weights(sparse.coo_array((weights, (rows, columns)), shape=(len(ids), len(ids))), ids)
        return cls(merge_edges(rows, columns, weights, ids, directed), ids)

    @classmethod
    def from_edge_index(
        cls,
        edge_index: Any,
        edge_weight: Any = None,
        *,
        num_nodes: int | None = None,
        ids: Any = None,
        directed: bool = True,
    ) -> Graph:
        """Build a graph from edges as PyTorch Geometric holds them. The nodes' `x` goes into `Features`.

        Parameters
        ----------
        edge_index : tensor or array of shape (2, edges), or a `Data` object
            Row numbers: the sources, then the targets. A `Data` object also gives the next two.
        edge_weight : tensor or array of shape (edges,), optional
            The default is 1 each.
        num_nodes : int, optional
            Needed where the last nodes have no edge.
        ids : sequence of hashable, optional
            One for each node. The default is the row numbers.
        directed : bool
            By default the edges are taken as stored, so a graph that has each both ways is undirected.

        Examples
        --------
        >>> Graph.from_edge_index([[0, 1], [1, 0]], num_nodes=3)
        Graph(3 nodes, 1 edges, undirected)
        """
        if hasattr(data := edge_index, "edge_index"):
            edge_index, num_nodes = data.edge_index, num_nodes or getattr(data, "num_nodes", None)
            edge_weight = getattr(data, "edge_weight", None) if edge_weight is None else edge_weight
        ends = as_array(edge_index)
        if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
            raise ValueError(
                f"edge_index must hold whole numbers in the shape (2, edges); received {ends.dtype} in "
                f"the shape {ends.shape}. For a row an edge use Graph.from_edges."
            )
        ends, ids = ends.astype(np.int64), None if ids is None else as_list(ids)
        size = _checks.count("num_nodes", num_nodes or len(ids or ()) or int(ends.max(initial=-1)) + 1)
        if (outside := ends[(ends < 0) | (ends >= size)]).size:
            raise ValueError(f"edge_index must hold row numbers from 0 to {size - 1}; received {outside[0]}.")
        weights = np.ones(ends.shape[1]) if edge_weight is None else _real(as_array(edge_weight)).ravel()
        if len(weights) != ends.shape[1]:
            raise ValueError(f"Expected {ends.shape[1]} weights, one for each edge; received {len(weights)}.")
        names = Items(size, ids).ids
        check_weights(sparse.coo_array((weights, tuple(ends)), shape=(size, size)), names)
        return cls(merge_edges(ends[0], ends[1], weights, names, directed), ids)

    @classmethod
    def from_networkx(cls, graph: Any, weight: str | None = "weight") -> Graph:
        """Convert a NetworkX graph. `Features.from_networkx` takes the attributes of its nodes.

        Parameters
        ----------
        graph : NetworkX graph
            Its nodes are the ids; parallel edges add up.
        weight : str or None
            The attribute of the edges that is their weight. An edge without it has the weight 1.

        Examples
        --------
        >>> import networkx
        >>> Graph.from_networkx(networkx.path_graph("abc"))
        Graph(3 nodes, 2 edges, undirected)
        """
        import networkx

        if not isinstance(graph, networkx.Graph) or not len(graph):
            raise ValueError(
                f"Expected a NetworkX graph with nodes; received {type(graph).__name__} {graph!s:.60}."
            )
        nodes = list(graph)
        try:
            weights = networkx.to_scipy_sparse_array(graph, nodelist=nodes, weight=weight)
        except (TypeError, ValueError):
            raise ValueError(
                f"The edges' attribute {weight!r} must be a number; weight=None ignores it."
            ) from None
        return cls(weights, nodes)

    @classmethod
    def from_features(
        cls, features: Any, ids: Any = None, *, n_neighbors: int = 10, metric: str = "euclidean"
    ) -> Graph:
        """Link each row of `features`, both ways and with weight 1, to its nearest neighbours.

        Parameters
        ----------
        features : array, sparse matrix or DataFrame of shape (items, columns)
            Numbers, which are not scaled.
        ids : sequence of hashable, optional
            The default is a DataFrame's index, or else the row numbers.
        n_neighbors : int, default=10
            How many links each row starts.
        metric : str, default="euclidean"
            A distance that scikit-learn knows, such as "cosine".
        """
        from sklearn.neighbors import kneighbors_graph

        if ids is None and hasattr(features, "columns"):
            ids = features.index
        nearest = kneighbors_graph(features, _checks.count("n_neighbors", n_neighbors), metric=metric)
        return cls(nearest.maximum(nearest.T), ids)


def check_graph(graph: Any) -> Graph:
    if not isinstance(graph, Graph):
        _refuse_other_graphs(graph)
        raise ValueError(f"Expected an el.Graph; received {type(graph).__name__}. Wrap it in el.Graph.")
    return graph


def edge_columns(
    edges: Any, source: Hashable = None, target: Hashable = None, weight: Hashable = None
) -> tuple[list[Any], list[Any], np.ndarray]:
    """Split edges, in any form that `Graph.from_edges` takes, into sources, targets and weights."""
    _refuse_other_graphs(edges)
    if isinstance(edges, str | PathLike | Graph) or sparse.issparse(edges) or not isinstance(edges, Iterable):
        raise ValueError(
            f"Expected rows of edges; received {type(edges).__name__}. For a file use el.read_graph, and "
            "for a matrix el.Graph."
        )
    if hasattr(edges, "columns"):
        chosen = edge_roles(list(edges.columns), {"source": source, "target": target, "weight": weight})
        table: Any = edges
        columns = (table.iloc[:, at] if hasattr(table, "iloc") else table[table.columns[at]] for at in chosen)
        rows = list(zip(*map(as_list, columns), strict=True))
    elif source is not None or target is not None:
        raise ValueError(f"source and target name a DataFrame's columns; received {type(edges).__name__}.")
    else:
        rows = list(as_array(edges) if hasattr(edges, "detach") else edges)
    for row in rows:
        if isinstance(row, str | Mapping) or not hasattr(row, "__len__") or len(row) not in (2, 3):
            remedy = " For two rows of sources and targets use Graph.from_edge_index." * (len(rows) == 2)
            raise ValueError(
                f"An edge is (source, target) or (source, target, weight); received {row!r:.200}.{remedy}"
            )
        if is_missing(row[0]) or is_missing(row[1]):
            raise ValueError(f"The edge {tuple(row)!r} has a missing id.")
    thirds = (row[2] if len(row) == 3 and weight != NONE else 1.0 for row in rows)
    key = "weight" if weight is None else weight
    weights = _real(np.array([each.get(key, 1.0) if isinstance(each, dict) else each for each in thirds]))
    return as_list(row[0] for row in rows), as_list(row[1] for row in rows), weights


def _refuse_other_graphs(graph: Any) -> None:
    for mark, remedy in (("edge_index", "from_edge_index"), ("is_multigraph", "from_networkx")):
        if hasattr(graph, mark) and not hasattr(graph, "columns"):
            raise ValueError(f"For a {type(graph).__module__.split('.')[0]} graph use Graph.{remedy}.")


def widened(graph: Graph, items: Items) -> Graph:
    """The same graph on a superset of its items, in their order."""
    if graph.item_set is items or graph.ids == items.ids:
        return graph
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


def check_weights(weights: Any, ids: list[Hashable]) -> None:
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
