"""Counts the triangles at each node of a graph."""

import numba
import numpy as np

from el_keras.backend.products import prefetch

_SAMPLED_NEIGHBOURS = 32  # a hub's triangles are counted through this many of its neighbours


@numba.njit(cache=True, nogil=True)
def closed_paths(
    indptr: np.ndarray, indices: np.ndarray, graph_indptr: np.ndarray, graph_indices: np.ndarray
) -> np.ndarray:
    """For each row, the ordered pairs of its neighbours that are linked. A hub's count is an estimate.

    Reference:
        size = len(graph_indptr) - 1
        graph = sparse.csr_array((np.ones(len(graph_indices)), graph_indices, graph_indptr), (size, size))
        graph = graph - sparse.diags_array(graph.diagonal())
        rows = sparse.csr_array((np.ones(len(indices)), indices, indptr), (len(indptr) - 1, size))
        return (rows @ graph * rows).sum(axis=1)
    """
    closed, is_neighbour = np.zeros(len(indptr) - 1), np.zeros(len(graph_indptr) - 1, np.uint8)
    for row in range(len(closed)):
        neighbours = indices[indptr[row] : indptr[row + 1]]
        sampled = neighbours[:: 1 + len(neighbours) // _SAMPLED_NEIGHBOURS]
        for neighbour in sampled:
            prefetch(graph_indices, np.intp(graph_indptr[neighbour]))
            prefetch(graph_indices, np.intp(graph_indptr[neighbour + 1]))
        for neighbour in neighbours:
            is_neighbour[neighbour] = 1
        found = 0
        for neighbour in sampled:
            is_neighbour[neighbour] = 0  # a loop closes no path
            for entry in range(np.uint64(graph_indptr[neighbour]), np.uint64(graph_indptr[neighbour + 1])):
                found += is_neighbour[np.uint64(graph_indices[entry])]
            is_neighbour[neighbour] = 1
        for neighbour in neighbours:
            is_neighbour[neighbour] = 0
        closed[row] = found * len(neighbours) / max(len(sampled), 1)
    return closed
