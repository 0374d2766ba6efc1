"""Reads a graph, from whichever form its file has."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras import _checks
from el_keras._atomic import PathLike
from el_keras.io.bipartite import check_events, with_kinds_apart
from el_keras.io.cells import Cells
from el_keras.io.delimited import split_lines
from el_keras.io.edge_lists import Edges, edge_list
from el_keras.io.files import InputFile, parsing
from el_keras.io.formats import Format, format_of
from el_keras.io.ids import ROW_NUMBERS, check_spelling, lookalikes
from el_keras.io.matrices import LABEL_ARRAYS, pick, read_matrices, room_for, row_ids
from el_keras.io.networks import OWN_ID, Network
from el_keras.io.records import read_network
from el_keras.io.tables import Table, open_table, read_cells
from el_keras.sources.graph import Graph, merge_edges
from el_keras.sources.roles import NONE
from el_keras.sources.values import is_number, parse_numbers

FORMS = ("edge-list", "adjacency-list", "matrix")
_ENDS = ("source", "target")
_NETWORKX_EDGE = re.compile(rb"^[^\s,]+ [^\s,]+ \{('.*)?\}\r?$", re.M)
_GRAPH_NAMES = ("network", "adj", "adjacency", "edges", "edge_index")


@dataclass(frozen=True)
class GraphFile:
    graph: Graph
    directed: bool
    edges: int
    duplicates: int
    notes: list[str]
    id_attribute: str | None = None  # of a graph file's nodes


def read_graph(
    path: PathLike,
    *,
    directed: bool | None = None,
    source: str | int | None = None,
    target: str | int | None = None,
    weight: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    form: str | None = None,
    id: str | None = None,
    bipartite: bool | None = None,
) -> Graph:
    """Read a graph from a table of edges, an adjacency list, a matrix, GraphML, GEXF, GML, Pajek or SIF.

    Ids are text; those of an unnamed matrix are its row numbers from 0. Where the file leaves a doubt,
    the error names a flag of the command, and the argument of the same name settles it here.

    Parameters
    ----------
    path : str or path
        The file, or "-" for standard input.
    directed : bool, optional
        By default a list of edges is undirected, and a file that states a direction is taken as stored.
        False gives each pair the larger of its two weights.
    source, target, weight : str or int, optional
        A column's name, or its number from 1. `weight="none"` gives every edge the weight 1.
    header : bool, optional
        Whether the table's first row names its columns.
    separator : str, optional
        The character between cells.
    form : "edge-list", "adjacency-list" or "matrix", optional
        What a table's rows are.
    id : str, optional
        In a graph file, the nodes' attribute that holds their ids. "id" takes the file's own.
    bipartite : bool, optional
        Whether an edge list's sources and targets are two kinds of item, each with its own ids. The
        targets' ids then begin with their column's name, as in "vendor:3".

    Notes
    -----
    A repeated edge counts once, at its largest weight. In a table without a header, a third column of numbers
    is the weight, unless it looks like times. A file named `.adjlist` is an adjacency list. NetworkX's edge
    lists, triples and node-link JSON are read too.

    An array file holds a square matrix, or an array `edges` or `edge_index` with an optional `edge_weight`.
    Its edges count the nodes from 1 if none has node 0 and the highest equals the number of nodes.

    In a graph file with some directed edges, the others go both ways. The formats differ as follows:

    - GraphML: the id is the node's `id`, or in igraph's files its `name`. Nested graphs are read as one, and
      hyperedges or several graphs are refused.
    - GEXF, up to 1.3: the id is the node's `id`. Attributes that change over time are left out, and such a
      weight is refused.
    - GML: the id is the `label` or `name` if each node has its own, or else the `id`.
    - Pajek: the id is the label if each node has its own, or else the number. Partitions and vectors are
      attributes.
    - SIF (`.sif`): the id is the name. It is read as a list of edges, whose relations are not told apart.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "calls.csv").write_text("minutes,caller,called\\n5,ada,bob\\n")
    ...     read_graph(f"{folder}/calls.csv", source="caller", target="called", weight="minutes")
    Graph(2 nodes, 1 edges, undirected)
    """
    file = InputFile.with_arguments(path, header, separator, source=source, target=target, weight=weight)
    found = read_graph_file(file, directed, form, [] if id is None else [str(id)], bipartite)
    if id is not None and str(id).casefold() != (found.id_attribute or "").casefold():
        raise ValueError(f"{file} has no nodes with an attribute {id!r}.")
    return found.graph


def read_graph_file(
    file: InputFile | PathLike,
    directed: bool | None = None,
    form: str | None = None,
    id_names: Sequence[str] = (),
    bipartite: bool | None = None,
    known: Collection[str] = (),
) -> GraphFile:
    """`id_names` are attributes to take a graph file's ids from.

    The `known` ids show whether an earlier graph kept two kinds of item apart.
    """
    file = InputFile.of(file)
    _checks.one_of("form", form, (None, *FORMS))
    if (matrices := read_matrices(file)) is not None:
        return _from_arrays(file, matrices, directed)
    if (network := read_network(file)) is not None:
        return _from_network(file, network, directed, id_names)
    if format_of(file) is Format.TEXT and _NETWORKX_EDGE.search(file.content[:4096]):
        return _merged(_networkx_edges(file), directed)
    cells = read_cells(file, _ENDS)
    form = form or ("edge-list" if any(file.columns.get(end) for end in _ENDS) else None)
    if form == "adjacency-list" or (not form and (file.suffix in (".adjlist", ".adj") or _has_colons(cells))):
        return _merged(_adjacency_list(cells), directed)
    if form != "edge-list" and (found := _adjacency_matrix(file, cells, certain=bool(form))):
        return _as_stored(file, *found, directed, [*cells.notes, "read as an adjacency matrix"])
    table = open_table(file, _ENDS, cells=cells)
    edges = with_kinds_apart(table, edge_list(table), bipartite, known)
    check_events(table, edges)
    del cells, table  # merging needs the room
    ids = set(edges.ids)
    check_spelling(file, ids, ids)
    edges.notes.extend(lookalikes(edges.ids, "ids"))
    return _merged(edges, directed)


def _weight_name(file: InputFile) -> str | None:
    return next(iter(file.columns.get("weight", ())), None)


def _merged(edges: Edges, directed: bool | None, named: bool = True) -> GraphFile:
    weights = merge_edges(edges.sources, edges.targets, edges.weights, edges.ids, bool(directed))
    graph = Graph(weights, edges.ids if named else None)
    kept, given = graph.weights.nnz if directed else graph.n_edges, int(np.count_nonzero(edges.weights))
    zeros = [f"left out {len(edges.weights) - given:,} edges of weight 0"] * (given < len(edges.weights))
    return GraphFile(graph, bool(directed), kept, given - kept, edges.notes + zeros)


def _as_stored(file: InputFile, weights: Any, ids: Any, directed: bool | None, notes: list[str]) -> GraphFile:
    with parsing(file, "a graph"):
        graph = Graph(weights, ids)
    if _weight_name(file) == NONE:
        graph = Graph(graph.weights > 0, ids)
    if directed is False:
        graph = Graph(graph.weights.maximum(graph.weights.T), ids)
    return GraphFile(graph, graph.directed, graph.n_edges, 0, notes + [ROW_NUMBERS] * (ids is None))


def _from_arrays(file: InputFile, matrices: dict[str, Any], directed: bool | None) -> GraphFile:
    tables = {name: matrix for name, matrix in matrices.items() if matrix.ndim == 2}
    square = [name for name, matrix in tables.items() if matrix.shape[0] == matrix.shape[1] > 1]
    pairs = [name for name, matrix in tables.items() if 2 in matrix.shape and _holds_row_numbers(matrix)]
    pairs = [name for name in pairs if name in _GRAPH_NAMES[3:] or (len(matrices) == 1 and not square)]
    name = pick(file, matrices, _GRAPH_NAMES, [*pairs, *(name for name in square if name not in pairs)])
    matrix, notes = matrices[name], [f"edges from the array {name!r}"] * (len(matrices) > 1)
    if name not in pairs:
        return _as_stored(file, matrix, row_ids(matrices, matrix.shape[0]), directed, notes)
    ends = np.asarray(matrix if name == "edge_index" or matrix.shape[1] != 2 else matrix.T).astype(np.int64)
    weights = (
        matrices["edge_weight"].ravel() if "edge_weight" in matrices and _weight_name(file) != NONE else None
    )
    per_node = ("ids", "x", "features", "node_features", *LABEL_ARRAYS)
    shapes = [matrices[key].shape for key in per_node if key in matrices]
    rows = [shape[-1] if shape[0] == 1 else shape[0] for shape in shapes]
    if ends.size and ends.min() > 0 and ends.max() == max(rows, default=0):
        ends, notes = ends - 1, [*notes, "the edges count the rows from 1, as MATLAB does"]
    size = max([int(ends.max(initial=0)) + 1, *rows])
    room_for((size, size))
    if ends.min(initial=0) < 0 or (weights is not None and weights.shape != ends.shape[1:]):
        raise ValueError(
            f"{file}: {name} must hold row numbers from 0, and edge_weight a number for each edge."
        )
    ids = row_ids(matrices, size)
    weights = np.ones(ends.shape[1]) if weights is None else weights.astype(float)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{file}: edge_weight must be finite and at least 0.")
    edges = Edges(
        ends[0], ends[1], weights, ids or list(map(str, range(size))), notes + [ROW_NUMBERS] * (not ids)
    )
    return _merged(edges, directed, named=bool(ids))


def _holds_row_numbers(matrix: Any) -> bool:
    """MATLAB stores whole numbers as floats too."""
    if sparse.issparse(matrix) or matrix.dtype.kind != "f":
        return not sparse.issparse(matrix) and matrix.dtype.kind in "iu"
    return bool(((matrix == np.floor(matrix)) & (abs(matrix) < 2**53)).all())


def _from_network(
    file: InputFile, network: Network, directed: bool | None, id_names: Sequence[str]
) -> GraphFile:
    attribute, (weights, notes) = network.id_attribute(file, id_names), network.weights(file)
    if attribute != OWN_ID:
        notes.append(f"ids from the attribute {attribute!r}; --id-column {OWN_ID} takes the file's own")
    for name in ("name", "label") if attribute == OWN_ID else ():
        if network.identifies(name) and network.ids(name) != network.ids(OWN_ID):
            notes.append(f"each node has a {name} of its own; --id-column {name} makes that its id")
    if any(attributes.keys() - {attribute, "label"} for attributes in network.nodes.values()):
        notes.append("the nodes' attributes are read only where this file is given as --nodes or --labels")
    place = {node: at for at, node in enumerate(network.nodes)}
    sources, targets = (
        np.array([(place[one], place[other]) for one, other, _ in network.edges], int).reshape(-1, 2).T
    )
    edges = Edges(sources, targets, weights, network.ids(attribute), network.notes + notes)
    if network.directed is not None:
        directed = network.directed and directed is not False
    return replace(_merged(edges, directed), id_attribute=attribute)


def _networkx_edges(file: InputFile) -> Edges:
    """Lines of two ids and a dictionary, as NetworkX's `write_edgelist` leaves them."""
    cells, key = split_lines(file.text, " ", splits=2), _weight_name(file) or "weight"

    def weight(cell: str) -> float | str:
        try:
            return float(ast.literal_eval(re.sub(r"np\.\w+\(", "(", cell or "{}")).get(key, 1))
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
            return f"have no number as their {key!r}"

    table = Table(file, cells, None, [*cells.notes, f"weights from the attribute {key!r}, else 1"])
    return Edges.between(table, 0, 1, table.parsed(2, "attributes", lambda each: list(map(weight, each))))


def _has_colons(cells: Cells) -> bool:
    return not cells.header and all(cell.endswith(":") for cell in cells.take(slice(100)).texts(0))


def _adjacency_list(cells: Cells) -> Edges:
    """Each line holds a node, then its neighbours."""
    row = np.repeat(np.arange(len(cells)), cells.widths)
    place = np.arange(len(row)) - (np.cumsum(cells.widths) - cells.widths)[row]
    codes = cells.codes[cells.starts[row] + place]
    row, place, codes = (each[(codes > 0) | (place == 0)] for each in (row, place, codes))
    words = (
        np.array([word.removesuffix(":") for word in cells.words], object)
        if _has_colons(cells)
        else cells.words
    )
    nodes, ids = pd.factorize(words[codes])
    sources, targets = nodes[place == 0][row[place > 0]], nodes[place > 0]
    notes = [*cells.notes, "read as an adjacency list"]
    return Edges(sources, targets, np.ones(len(sources)), ids.tolist(), notes)


def _adjacency_matrix(file: InputFile, cells: Cells, certain: bool) -> tuple[Any, list[str] | None] | None:
    """A square table of numbers, with or without its nodes' names above it and to its left."""
    top = cells.header or cells.row(0)
    below = cells if cells.header else cells.take(slice(1, None))
    readings: list[tuple[Cells, list[str] | None, Sequence[int]]] = []
    if len(top) == len(cells) and not cells.header:
        readings.append((cells, None, range(len(top))))
    if len(top) == len(below) == len(set(top)):
        readings.append((below, top, range(len(top))))
    if len(top) == len(below) + 1 > 2 and sorted(
        place := {name: at for at, name in enumerate(top) if at}
    ) == sorted(below.texts(0)):
        readings.insert(0, (below, below.texts(0), [place[item] for item in below.texts(0)]))
    for body, ids, columns in readings if cells.widths.max() <= len(top) else ():
        codes, distinct = pd.factorize(np.column_stack([body.column(column) for column in columns]).ravel())
        numbers = parse_numbers([word or "0" for word in body.words[distinct]])
        if not any(isinstance(number, str) for number in numbers):
            weights = np.array(numbers)[codes].reshape(len(body), -1)
            # A few edges in as many columns are square too, but seldom have zeros all down the diagonal.
            hollow = not weights.diagonal().any() or weights.max() <= 1
            cornered = len(body) < len(top) and not is_number(top[0])
            if certain or cornered or len(body) > 4 or (len(body) > 2 and hollow):
                return sparse.csr_array(weights), ids
    if certain:
        raise ValueError(
            f"{file} is no adjacency matrix: that needs a row and a column of numbers for each node."
        )
    return None
