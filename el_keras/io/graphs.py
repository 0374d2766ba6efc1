"""Reads a graph from an edge list or a matrix file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from el_keras.io.cells import is_number, read_bytes
from el_keras.io.matrices import read_matrices
from el_keras.io.tables import Table, open_table
from el_keras.sources.graph import Graph, merge_edges
from el_keras.storage.atomic import PathLike


@dataclass(frozen=True)
class GraphFile:
    graph: Graph
    directed: bool
    edges: int
    duplicates: int
    notes: list[str]


def read_graph(path: PathLike, *, directed: bool | None = None) -> Graph:
    """Read a graph from an edge list (text, gzip or .xlsx) or a .mat, .npz or Matrix Market file.

    An edge list has the columns source, target and optionally weight. Its ids are text, and it is
    undirected unless `directed` is true. A matrix's ids are its row numbers from 0, and it is
    taken as stored unless `directed` is false, which gives each pair the larger of its two weights.
    """
    return read_graph_file(path, directed).graph


def read_graph_file(path: PathLike, directed: bool | None = None) -> GraphFile:
    content = read_bytes(path)
    matrices = read_matrices(content, path)
    if matrices is not None:
        return _from_matrices(matrices, path, directed)
    table = open_table(path, ("source", "target"), content=content)
    ends = table.pair("source", "target")
    weight = _weight_column(table, ends)
    nodes, *weight_cells = table.read(ends, *([[weight]] if weight is not None else []))
    if "" in nodes.distinct:
        raise table.fault(
            int(np.argmax(nodes.codes == nodes.distinct.index(""))) // 2,
            "an edge needs two ids, and one is empty",
        )
    weights = table.numbers(weight_cells[0], "weight") if weight_cells else np.ones(len(table.lines))
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise table.fault(
            row, f"the weight {weight_cells[0].distinct[weight_cells[0].codes[row]]!r} is negative"
        )
    if (
        not table.header
        and np.sum(nodes.codes < 2) == 2
        and len(nodes.codes) > 3 * len(nodes.distinct)
        and not is_number(nodes.distinct[0])
    ):
        table.notes.append(
            f"line {table.lines[0]} was read as an edge; if it is a header, name its columns source and "
            "target"
        )
    graph = Graph(
        merge_edges(nodes.codes[::2], nodes.codes[1::2], weights, nodes.distinct, bool(directed)),
        nodes.distinct,
    )
    kept = graph.weights.nnz if directed else graph.n_edges
    return GraphFile(graph, bool(directed), kept, int(np.count_nonzero(weights)) - kept, table.notes)


def _weight_column(table: Table, ends: tuple[int, int]) -> int | None:
    weight, others = table.named("weight"), [column for column in table.columns if column not in ends]
    if weight is None and others and table.named("source") is None:
        # Without names to go by, a third column is the weights if it holds any number.
        third = [cells[others[0]] for _, cells in table.sample if others[0] < len(cells)]
        weight = others[0] if any(map(is_number, third)) else None
    names = [repr(table.header[column]) if table.header else str(column + 1) for column in range(table.width)]
    if weight is not None:
        table.notes.append(f"weights from column {names[weight]}")
    if ignored := [names[column] for column in others if column != weight]:
        table.notes.append(f"ignored column {', '.join(ignored)}")
    return weight


def _from_matrices(matrices: dict[str, Any], path: PathLike, directed: bool | None) -> GraphFile:
    square = [name for name, matrix in matrices.items() if matrix.shape[0] == matrix.shape[1] > 1]
    if "network" in square:
        square = ["network"]
    if len(square) != 1:
        held = ", ".join(f"{name} {matrix.shape}" for name, matrix in matrices.items()) or "none"
        raise ValueError(f"{path} must hold one square matrix, or one named 'network'; it holds {held}.")
    try:
        graph = Graph(matrices[square[0]])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if directed is False:
        graph = Graph(graph.weights.maximum(graph.weights.T))
    return GraphFile(graph, graph.directed, graph.n_edges, 0, ["the ids are the row numbers, from 0"])
