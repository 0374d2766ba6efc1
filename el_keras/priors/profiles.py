"""Describes each node by its surroundings, and measures how far two descriptions lie apart."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numba
import numpy as np
from scipy import sparse

from el_keras.sources.graph import Graph, reciprocal, row_normalized

HUBS = 2048  # two-step contexts are read at this many of the best-connected nodes
# Shares of the distance: the neighbours' weights, their square roots, two-step contexts, the degree.
_SHARES = np.array([0.25, 0.25, 0.44, 0.06])
_SAMPLE = 2000
_BLOCK = 1024


@dataclass(frozen=True)
class Description:
    """Each node is a point: its row of `near` followed by its row of `far`."""

    near: sparse.csr_array
    far: np.ndarray

    @cached_property
    def _squares(self) -> np.ndarray:
        return (self.near.power(2).sum(axis=1) + np.einsum("ij,ij->i", self.far, self.far)).astype(np.float32)

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self.near.T.tocsr()

    def distances(self, other: Description) -> np.ndarray:
        """Squared distances, in single precision."""
        result, near, across = self.far @ other.far.T, self.near, other._transposed
        _finish(
            result,
            near.indptr,
            near.indices,
            near.data,
            across.indptr,
            across.indices,
            across.data,
            self._squares,
            other._squares,
        )
        return result


@numba.njit(cache=True, fastmath=True, nogil=True)
def _finish(
    result: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    other_indptr: np.ndarray,
    other_indices: np.ndarray,
    other_data: np.ndarray,
    squares: np.ndarray,
    other_squares: np.ndarray,
) -> None:
    """Add a product of sparse matrices to the dense `result`, and turn inner products into distances."""
    for row in range(len(result)):
        line = result[row]
        for entry in range(indptr[row], indptr[row + 1]):
            shared, weight = indices[entry], data[entry]
            for other in range(other_indptr[shared], other_indptr[shared + 1]):
                line[np.uint64(other_indices[np.uint64(other)])] += weight * other_data[np.uint64(other)]
        for column in range(len(line)):
            line[column] = max(
                squares[row] + other_squares[column] - np.float32(2) * line[column], np.float32(0)
            )


class Profiles:
    def __init__(self, graph: Graph, steps: int, degree: bool) -> None:
        weights, self._directed = graph.weights, graph.directed
        self._links = sparse.hstack([weights, weights.T], format="csr") if self._directed else weights
        walk = row_normalized(weights + weights.T)
        hubs = np.argsort(-(weights + weights.T).sum(axis=1), kind="stable")[: HUBS if steps == 2 else 0]
        self._to_hubs = sparse.vstack([walk[:, hubs]] * (1 + self._directed), format="csr").astype(np.float32)

        # The mean squared distance between two nodes is twice the variance, which a sample gives.
        sample = np.random.default_rng(0).permutation(len(graph))[:_SAMPLE]
        parts = self._parts(self._links[sample])
        self._centre = parts[3].mean()
        spreads = np.array(
            [2 * max((part * part).sum() / len(sample) - np.sum(part.mean(axis=0) ** 2), 0) for part in parts]
        )
        shares = _SHARES * [1, 1, 1, degree] * (spreads > 1e-4)
        self._scales = np.sqrt(shares / (shares.sum() or 1) * reciprocal(spreads))

    def describe(self, rows: np.ndarray | slice) -> Description:
        return self._describe(self._links[rows])

    def describe_new(self, links: sparse.csr_array) -> Description:
        """Nodes outside the graph, whose links are taken to run both ways."""
        return self._describe(sparse.hstack([links] * (1 + self._directed), format="csr"))

    @cached_property
    def all_distances(self) -> np.ndarray:
        everyone = self.describe(slice(None))
        distances = everyone.distances(everyone)
        np.fill_diagonal(distances, 0)
        for start in range(0, len(distances), _BLOCK):  # rounding must not make K asymmetric
            block = slice(start, start + _BLOCK)
            distances[block, :start] = distances[:start, block].T
            distances[block, block] = np.minimum(distances[block, block], distances[block, block].T)
        return distances

    def _parts(self, links: sparse.csr_array) -> list[np.ndarray]:
        walk = row_normalized(links)
        reached = (walk.astype(np.float32) @ self._to_hubs).toarray()
        reached *= reciprocal(reached.sum(axis=1, keepdims=True)).astype(np.float32)
        plain = sparse.diags_array(reciprocal(np.sqrt(walk.power(2).sum(axis=1)))) @ walk
        unit = self._links.data.mean() if self._links.nnz else 1.0
        return [
            plain,
            walk.sqrt(),
            np.sqrt(reached, out=reached),
            np.log1p(links.sum(axis=1) / unit)[:, None],
        ]

    def _describe(self, links: sparse.csr_array) -> Description:
        plain, rooted, reached, degree = self._parts(links)
        near = sparse.hstack([self._scales[0] * plain, self._scales[1] * rooted], format="csr")
        reached *= np.float32(self._scales[2])
        far = np.hstack([reached, self._scales[3] * (degree - self._centre)], dtype=np.float32)
        return Description(near.astype(np.float32), far)


_known: WeakKeyDictionary[Graph, dict[tuple[int, bool], Profiles]] = WeakKeyDictionary()


def profiles_of(graph: Graph, steps: int, degree: bool) -> Profiles:
    """Losses that differ in sharpness alone share one set of distances."""
    known = _known.setdefault(graph, {})
    if (steps, degree) not in known:
        known[steps, degree] = Profiles(graph, steps, degree)
    return known[steps, degree]
