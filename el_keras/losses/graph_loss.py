"""What the losses built on a graph share."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.backend.elementwise import scaled_and_shifted
from el_keras.backend.products import multiply
from el_keras.data.items import Items
from el_keras.losses.quadratic import PrecisionLoss
from el_keras.sources.graph import Graph, check_graph, widened


class GraphLoss(PrecisionLoss):
    """U(X) = tr(X'QX) / 2, where Q is a matrix of the graph plus ridge * I."""

    def __init__(self, graph: Graph, ridge: float = 0.01) -> None:
        self.graph = check_graph(graph)
        self.ridge = _checks.positive("ridge", ridge, or_zero=True)
        self.item_set = graph.item_set

    def __repr__(self) -> str:
        options = ", ".join(
            f"{name}={value!r}" for name, value in self.get_config().items() if name != "graph"
        )
        return f"{type(self).__name__}({len(self.item_set)} items, {options})"

    @abstractmethod
    def _product(self, columns: np.ndarray) -> np.ndarray:
        """Q @ columns, by sparse products."""

    def precision_product(self, columns: np.ndarray) -> np.ndarray:
        if self._cliques is None:
            return self._product(columns)
        return self._cliques.apply(columns, self._cliques.on_mean, self._cliques.off_mean)

    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        cliques = self._cliques
        if cliques is None:
            return super().smooth(columns, strength)
        return cliques.apply(
            columns, 1 / (1 + strength * cliques.on_mean), 1 / (1 + strength * cliques.off_mean)
        )

    @cached_property
    def _cliques(self) -> _Cliques | None:
        return _Cliques(self) if _is_even_cliques(self.graph.weights, self.component_labels) else None

    @property
    def singular(self) -> bool:
        return self.ridge == 0

    def coupling(self) -> sparse.csr_array:
        return self.graph.weights

    @cached_property
    def component_labels(self) -> np.ndarray:
        return self.graph.component_labels

    def widened(self, items: Items) -> GraphLoss:
        return type(self)(**{**self.get_config(), "graph": widened(self.graph, items)})

    def get_config(self) -> dict[str, Any]:
        return {"graph": self.graph, "ridge": self.ridge}


class _Cliques:
    """On a clique of equal weights Q has two eigenvalues: one on the mean, one on all that is orthogonal.

    Any function of Q then costs O(|S| p), however many edges there are.
    """

    def __init__(self, loss: GraphLoss) -> None:
        self.group = loss.component_labels
        size, sizes = len(self.group), np.bincount(self.group)
        self.mean = sparse.csr_array((1 / sizes[self.group], (self.group, np.arange(size))), dtype=np.float64)
        self.on_mean = self.mean @ loss._product(np.ones((size, 1)))[:, 0]
        trace = np.bincount(self.group, loss.precision_diagonal)
        self.off_mean = np.where(sizes > 1, (trace - self.on_mean) / np.maximum(sizes - 1, 1), self.on_mean)
        self.shared = np.flatnonzero(sizes > 1)
        self.mean = self.mean[self.shared]
        # Isolated nodes point at a last row of zeros.
        self.slot = np.where(
            sizes[self.group] > 1, np.searchsorted(self.shared, self.group), len(self.shared)
        )

    def apply(self, columns: np.ndarray, on_mean: np.ndarray, off_mean: np.ndarray) -> np.ndarray:
        shifts = np.zeros((len(self.shared) + 1, columns.shape[1]), dtype=columns.dtype)
        shifts[:-1] = multiply(self.mean, columns) * (on_mean - off_mean)[self.shared, None]
        return scaled_and_shifted(columns, off_mean[self.group].astype(columns.dtype), shifts, self.slot)


def _is_even_cliques(weights: sparse.csr_array, group: np.ndarray) -> bool:
    """Whether every component is complete, free of self-loops, and has one weight throughout."""
    degrees = np.diff(weights.indptr)
    if np.any(degrees != np.bincount(group)[group] - 1) or weights.diagonal().any():
        return False
    group_of_link = np.repeat(group, degrees)
    weight = np.zeros(group.max() + 1)
    weight[group_of_link] = weights.data
    return bool(np.array_equal(weight[group_of_link], weights.data))
