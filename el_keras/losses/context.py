"""The context loss: items with like neighbours get like embeddings, whether or not they are linked."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks, _memory
from el_keras.linalg import selector
from el_keras.losses.covariance import CovarianceLoss
from el_keras.priors.base import LARGEST_BLOCK, Operator, Prior, symmetric_block
from el_keras.priors.kernels import Radial
from el_keras.priors.low_rank import LowRank
from el_keras.priors.profiles import Profiles
from el_keras.products import multiply_dense
from el_keras.sources.graph import Graph, check_graph, widened
from el_keras.sources.items import Items
from el_keras.sources.new_items import AtNew, NewItems

DEFAULT_RANK = 512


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
        Makes K invertible.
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
            rank = None if len(graph) <= LARGEST_BLOCK else DEFAULT_RANK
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
    def _kernel(self) -> Any:
        whole = Radial(Profiles(self.graph, self.steps, self.degree), self.sharpness)
        return whole if self.rank is None else LowRank(whole, self.rank)

    @cached_property
    def _missed(self) -> np.ndarray:
        if self.rank is None:
            return np.zeros(len(self.graph))
        return np.maximum(1 - np.einsum("ij,ij->i", *[self._kernel.factor] * 2), 0).astype(np.float64)

    @cached_property
    def _whole(self) -> np.ndarray:
        """All of K, computed once: its entries then do not depend on how they are asked for, so that the
        exact solver's certificate holds in double precision."""
        whole = symmetric_block(self._kernel, np.arange(len(self.graph)), np.float32)
        np.fill_diagonal(whole, 1)
        return whole

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        shared = (
            self._whole[np.ix_(rows, columns)] if self.rank is None else self._kernel.block(rows, columns)
        )
        return shared + (rows[:, None] == columns) * (self._missed[rows, None] + self.ridge)

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        if self.rank is None:
            used, shared = np.flatnonzero(weights.any(axis=1)), np.zeros(weights.shape[::-1])
            for start in range(0, len(used), 64):  # in double precision, without a copy of all of K
                shared += weights[used[start : start + 64]].T @ self._whole[used[start : start + 64]]
            shared = shared.T
        else:
            shared = self._kernel.product(weights)
        return (shared + (self._missed + self.ridge)[:, None] * weights)[
            slice(None) if rows is None else rows
        ]

    def holds_block(self, size: int) -> bool:
        return False

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        # Repeated samples of an item share its own term.
        spread = selector(rows, len(self.graph))
        own = spread.T @ sparse.diags_array(self._missed + self.ridge) @ spread
        if self.rank is not None:
            shared = self._kernel.operator(rows, rough)
            return lambda weights: shared(weights) + own @ weights
        block = np.empty((len(rows), len(rows)), np.float32 if rough else np.float64)
        for sample, row in enumerate(rows):
            block[sample] = self._whole[row].take(rows)
        return lambda weights: multiply_dense(block, weights) + own @ weights

    def extended(self, new: NewItems) -> Prior:
        return self._kernel.extended(_both_ways(new))

    def at_new(self, weights: np.ndarray) -> AtNew:
        product = self._kernel.at_new(weights)
        return lambda new: product(_both_ways(new))

    def coupling(self) -> sparse.csr_array:
        return self._kernel.coupling()

    def widened(self, items: Items) -> Context:
        return Context(**{**self.get_config(), "graph": widened(self.graph, items)})

    def get_config(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("graph", "ridge", "sharpness", "steps", "degree", "rank")
        }


def _both_ways(new: NewItems) -> NewItems:
    """A new node's links are taken to run both ways."""
    return NewItems(new.ids, new.known, new.links, new.links)
