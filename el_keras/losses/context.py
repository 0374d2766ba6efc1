"""The context loss: items with like neighbours get like embeddings, whether or not they are linked."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks, _memory
from el_keras.linalg import total
from el_keras.losses.covariance import CovarianceLoss, Operator
from el_keras.priors.profiles import Profiles, profiles_of
from el_keras.products import multiply_dense
from el_keras.sources.graph import Graph, check_graph, widened
from el_keras.sources.items import Items

EXACT_LIMIT = 15_000  # up to here the whole kernel is held, in 900 MB
DEFAULT_RANK = 512
_BLOCK = 1024


class Context(CovarianceLoss):
    """Items with like neighbours should have like embeddings.

    U(X) = tr(X'QX) / 2 with Q^-1 = K + ridge * I and K_uv = exp(-sharpness * d_uv). The squared
    distance d compares the two items' neighbours, the hubs that they reach in two steps, and their
    degrees; it is scaled so that its mean over all pairs is one.

    Parameters
    ----------
    graph : Graph
        In a directed graph both the links from an item and those to it count.
    ridge : float, default=0.01
    sharpness : float, default=1.5
        How fast likeness falls with distance.
    steps : 1 or 2, default=2
        With 1, the distance leaves out the two-step contexts.
    degree : bool, default=True
        Whether the distance compares degrees.
    rank : int, None or "auto", default="auto"
        Replace K by its Nystrom approximation of this rank, with the exact diagonal; None keeps it
        whole. "auto" is None up to 15,000 items and 512 above. See `approximation_error`.

    Examples
    --------
    The two ends of a path have the same neighbour, so agreeing costs them less than disagreeing:

    >>> loss = Context(Graph([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    >>> loss.value([[1.0], [0.0], [1.0]]) < loss.value([[1.0], [0.0], [-1.0]]) / 100
    True
    """

    def __init__(
        self,
        graph: Graph,
        ridge: float = 0.01,
        *,
        sharpness: float = 1.5,
        steps: int = 2,
        degree: bool = True,
        rank: int | str | None = "auto",
    ) -> None:
        self.graph, self.item_set = check_graph(graph), graph.item_set
        self.ridge, self.sharpness = (
            _checks.positive("ridge", ridge),
            _checks.positive("sharpness", sharpness),
        )
        _checks.one_of("steps", steps, (1, 2))
        self.steps, self.degree = steps, bool(degree)
        if rank == "auto":
            rank = None if len(graph) <= EXACT_LIMIT else DEFAULT_RANK
        self.rank = None if rank is None else min(_checks.count("rank", rank), len(graph))
        _memory.require(
            (12 * len(graph) if self.rank is None else 4 * self.rank) * len(graph),
            f"The context loss on {len(graph):,} items with rank={self.rank}",
            f"rank={min(DEFAULT_RANK, _memory.available() // (8 * len(graph)))} would fit",
        )

    def __repr__(self) -> str:
        return f"Context({len(self.graph)} items, sharpness={self.sharpness:g})"

    @property
    def approximation_error(self) -> float:
        """The share of K's trace that the low-rank form misses. No entry of K is off by more than the
        geometric mean of what its two items miss. Zero without a rank."""
        return 0.0 if self.rank is None else float(self._missed.mean())

    @cached_property
    def _profiles(self) -> Profiles:
        return profiles_of(self.graph, self.steps, self.degree)

    def _likeness(self, distances: np.ndarray) -> np.ndarray:
        """Turns distances into entries of K, in place."""
        distances *= np.float32(-self.sharpness)
        return np.exp(distances, out=distances)

    def _kernel_rows(self, rows: np.ndarray) -> np.ndarray:
        return self._likeness(self._profiles.all_distances[rows])

    @cached_property
    def _landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Items drawn at random, and the inverse square root of their kernel."""
        rows = np.sort(np.random.default_rng(0).choice(len(self.graph), self.rank, replace=False))
        described = self._profiles.describe(rows)
        values, vectors = np.linalg.eigh(self._likeness(described.distances(described)).astype(np.float64))
        kept = values > 1e-5 * values[-1]
        return rows, (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)

    @cached_property
    def _factor(self) -> np.ndarray:
        rows, whitening = self._landmarks
        landmarks = self._profiles.describe(rows)
        factor = np.empty((len(self.graph), whitening.shape[1]), dtype=np.float32)
        for block in _blocks(len(factor)):
            factor[block] = self._likeness(self._profiles.describe(block).distances(landmarks)) @ whitening
        return factor

    @cached_property
    def _missed(self) -> np.ndarray:
        return np.maximum(1 - np.einsum("ij,ij->i", self._factor, self._factor), 0).astype(np.float64)

    def product(self, columns: np.ndarray) -> np.ndarray:
        if self.rank is None:
            used = np.flatnonzero(columns.any(axis=1))
            return _transposed_product(self._kernel_rows, used, columns) + self.ridge * columns
        summary = _transposed_product(self._factor.__getitem__, np.flatnonzero(columns.any(axis=1)), columns)
        smooth = np.vstack([self._factor[block] @ summary for block in _blocks(len(columns))])
        return smooth + (self._missed + self.ridge)[:, None] * columns

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        if len(np.unique(rows)) < len(rows):  # repeated samples share their item's own term
            return super().operator(rows, rough)
        dtype = np.float32 if rough else np.float64
        if self.rank is not None:
            factor, own = (
                self._factor[rows].astype(dtype, copy=False),
                (self._missed[rows] + self.ridge)[:, None],
            )
            return lambda columns: factor @ (factor.T @ columns.astype(dtype)) + own * columns
        kernel = np.empty((len(rows), len(rows)), dtype)
        distances, line = self._profiles.all_distances, np.empty(len(rows), np.float32)
        for sample, row in enumerate(rows):  # a row at a time stays in the cache
            kernel[sample] = self._likeness(np.take(distances[row], rows, out=line, mode="clip"))
        return lambda columns: multiply_dense(kernel, columns) + self.ridge * columns

    def coupling(self) -> sparse.csr_array:
        # Items of different components can still be alike, in degree at least, but the graph says no more.
        return self.graph.weights

    def attachment(self, links: sparse.csr_array, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The conditional mean K[new, old] Q X."""
        new, pulls = self._profiles.describe_new(links), self.precision_product(embedding)
        if self.rank is None:
            placed = self._likeness(new.distances(self._profiles.describe(slice(None)))) @ pulls
        else:
            rows, whitening = self._landmarks
            factor = self._likeness(new.distances(self._profiles.describe(rows))) @ whitening
            placed = factor @ _transposed_product(self._factor.__getitem__, np.arange(len(pulls)), pulls)
        return placed, np.ones(len(placed))

    def widened(self, items: Items) -> Context:
        return Context(**{**self.get_config(), "graph": widened(self.graph, items)})

    def get_config(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("graph", "ridge", "sharpness", "steps", "degree", "rank")
        }


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


def _transposed_product(rows_of: Operator, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """rows_of(rows)' @ columns[rows] in double precision, without a copy of the whole matrix."""
    parts = [rows[start : start + 64] for start in range(0, max(len(rows), 1), 64)]
    return total(columns[part].T @ rows_of(part).astype(np.float64) for part in parts).T
