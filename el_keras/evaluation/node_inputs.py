"""What the rivals derive from links and attributes, without labels."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import scale
from sklearn.utils.extmath import randomized_svd

from el_keras.evaluation.comparison import Resources
from el_keras.linalg import reciprocal
from el_keras.sources.graph import Graph

RANK = 64


def links(graph: Graph, direction: str = "both") -> sparse.csr_array:
    """Row u holds the items that u hears from: along its links "out", along those "in", or "both"."""
    weights = graph.weights
    return sparse.csr_array({"out": weights, "in": weights.T, "both": weights.maximum(weights.T)}[direction])


def directions(graph: Graph) -> tuple[str, ...]:
    return ("in", "both", "out") if graph.directed else ("both",)


def degrees(graph: Graph) -> np.ndarray:
    """Standardised logarithms, a column for each direction."""
    return scale(np.log1p([links(graph, direction).sum(axis=1) for direction in directions(graph)]).T)


def leading(matrix: Any, rounds: int, rank: int = RANK) -> np.ndarray:
    vectors, values, _ = randomized_svd(matrix, min(rank, *matrix.shape), n_iter=rounds, random_state=0)
    return vectors * values


def weighted(matrix: Any) -> Any:
    """TF-IDF, unless a negative entry shows that these are no counts."""
    return TfidfTransformer().fit_transform(matrix) if matrix.min() >= 0 else matrix


def spectrum(resources: Resources) -> np.ndarray:
    """The leading singular vectors of the adjacency, normalised by the degrees plus their mean."""

    def make(graph: Graph) -> np.ndarray:
        weights = links(graph)
        root = sparse.diags_array(np.sqrt(reciprocal(weights.sum(axis=1) + weights.sum() / len(graph))))
        vectors = leading(sparse.csr_array(root @ weights @ root, dtype=np.float32), 15)
        return vectors * reciprocal(np.sqrt(np.mean(vectors**2, axis=1, keepdims=True)))

    return resources.get("spectrum", make)


def dense_attributes(resources: Resources) -> np.ndarray:
    """Standardised columns, after TF-IDF and an SVD if they are sparse. Links alone give their spectrum."""
    attributes = resources.attributes
    if attributes is None:
        return spectrum(resources)

    def make(_: Any) -> np.ndarray:
        if not sparse.issparse(attributes):
            return scale(np.asarray(attributes, dtype=np.float64))
        return scale(leading(weighted(attributes), 4))

    return resources.get("dense attributes", make)
