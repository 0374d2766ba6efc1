"""The rivals of `make compare` beyond those that `el-keras evaluate` has."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.extmath import randomized_svd

from el_keras import LLE, Graph, Laplacian, _checks
from el_keras.data.labels import Labels
from el_keras.evaluation.comparison import Outcome, Resources, tune
from el_keras.evaluation.graph_methods import logistic_regression
from el_keras.evaluation.protocol import Known
from el_keras.linalg import reciprocal, row_normalized

from ..gensim_models import skip_gram
from .spectral import spectral_embedding

WALKS, WALK_LENGTH = 10, 40
DIMENSION = 128


def eigenvectors(kind: str, graph: Graph) -> np.ndarray:
    loss = LLE(graph) if kind == "lle" else Laplacian(graph, normalized=True)
    vectors = spectral_embedding(loss, max(1, min(DIMENSION, len(graph) // 4)))
    if kind == "lae":  # eigenmaps solve L x = sigma T x
        vectors *= reciprocal(np.sqrt(Laplacian(graph).degrees))[:, None]
    return scale(vectors).astype(np.float32)


def two_stage(kind: str, resources: Resources, known: Known) -> Outcome:
    vectors = resources.get(kind, partial(eigenvectors, kind))
    return logistic_regression(
        known,
        {f"p{p}": vectors[:, :p] for p in sorted({min(p, vectors.shape[1]) for p in (8, 32, DIMENSION)})},
    )


def random_walks(graph: Graph) -> np.ndarray:
    """Weighted walks, `WALKS` from each node. A node without links stays where it is."""
    random, steps = np.random.default_rng(0), row_normalized(graph.weights)
    cumulative, first, last = (
        np.concatenate([[0], np.cumsum(steps.data)]),
        steps.indptr[:-1],
        steps.indptr[1:] - 1,
    )
    walks = [np.concatenate([random.permutation(len(graph)) for _ in range(WALKS)])]
    for _ in range(WALK_LENGTH - 1):
        here = walks[-1]
        drawn = (
            np.searchsorted(cumulative, cumulative[first[here]] + random.random(len(here)), side="right") - 1
        )
        walks.append(np.where(last[here] < first[here], here, steps.indices[np.minimum(drawn, last[here])]))
    return np.column_stack(walks)


def deepwalk(window: int, graph: Graph) -> np.ndarray:
    return scale(skip_gram(random_walks(graph).tolist(), len(graph), DIMENSION, window).astype(float)).astype(
        np.float32
    )


def ppmi_svd(window: int, graph: Graph) -> np.ndarray:
    """The positive pointwise mutual information of a walk's next one or two steps, factorised."""
    steps, degrees = row_normalized(graph.weights).astype(np.float32), graph.weights.sum(axis=0)
    reached = sparse.csr_array(steps if window == 1 else (steps + steps @ steps) / 2)
    reached.data = np.log(
        np.maximum(reached.data * (degrees.sum() * reciprocal(degrees))[reached.indices], 1)
    ).astype(np.float32)
    reached.eliminate_zeros()
    dense = reached.nnz > 0.05 * len(graph) ** 2
    vectors, values, _ = randomized_svd(
        reached.toarray() if dense else reached, min(DIMENSION, len(graph) // 4), random_state=0
    )
    return scale((vectors * np.sqrt(values)).astype(float)).astype(np.float32)


EMBEDDINGS: dict[str, Callable[[Graph], np.ndarray]] = {
    **{kind: partial(eigenvectors, kind) for kind in ("lle", "lae")},
    **{f"deepwalk-window{window}": partial(deepwalk, window) for window in (10, 2)},
    **{f"ppmi-window{window}": partial(ppmi_svd, window) for window in (1, 2)},
}


def _embeddings(family: str, resources: Resources) -> dict[str, np.ndarray]:
    return {name: resources.get(name, make) for name, make in EMBEDDINGS.items() if name.startswith(family)}


def with_logistic_regression(family: str, resources: Resources, known: Known) -> Outcome:
    return logistic_regression(known, _embeddings(family, resources))


def with_rbf_svm(family: str, resources: Resources, known: Known) -> Outcome:
    embeddings: Mapping[str, np.ndarray] = _embeddings(family, resources)
    held: dict[tuple[Any, ...], tuple[np.ndarray, np.ndarray]] = {}

    def fit(samples: Labels, embedding: str, gamma: float, C: float) -> np.ndarray:
        if (
            key := (len(samples.rows), embedding, gamma)
        ) not in held:  # libsvm's own kernel is far slower than BLAS
            held.clear()
            features = embeddings[embedding]
            squares = np.einsum("ij,ij->i", features, features)
            # One product gives -gamma |a - b|^2, with the squares as two more features.
            ones = np.ones_like(squares)
            left = np.column_stack([2 * features, -squares, -ones]) * np.float32(gamma / features.shape[1])
            kernel = left[samples.rows] @ np.column_stack([features, ones, squares]).T
            np.exp(kernel, out=kernel)
            square = np.empty((len(kernel),) * 2)
            for sample, row in enumerate(kernel):
                square[sample] = row[samples.rows]
            held[key] = kernel, square
        kernel, square = held[key]
        with config_context(assume_finite=True):
            model = SVC(C=C, kernel="precomputed", tol=1e-2).fit(square, samples.codes)
        dual = np.zeros(len(square), dtype=np.float32)
        dual[model.support_] = model.dual_coef_[0]
        return dual @ kernel + model.intercept_

    return tune(
        known,
        [{"embedding": name, "gamma": gamma, "C": 4.0} for name in embeddings for gamma in (1.0, 0.3)],
        fit,
        C=(0.25, 1.0, 4.0, 16.0, 64.0, 256.0),
        gamma=(0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    )


def laplace_learning(resources: Resources, known: Known) -> Outcome:
    graphlearning = _checks.optional("graphlearning", "peers")

    def fit(samples: Labels, normalization: str, tau: float) -> np.ndarray:
        model = graphlearning.ssl.laplace(
            sparse.csr_matrix(resources.data.weights), normalization=normalization, tau=tau
        )
        return model.fit(samples.rows, samples.codes)

    return tune(
        known,
        [
            {"normalization": kind, "tau": tau}
            for kind in ("combinatorial", "normalized")
            for tau in (0.0, 0.1, 1.0)
        ],
        fit,
        tau=(0.0, 0.01, 0.1, 1.0, 10.0),
    )


def poisson_learning(resources: Resources, known: Known) -> Outcome:
    graphlearning = _checks.optional("graphlearning", "peers")

    def fit(samples: Labels, steps: int) -> np.ndarray:
        options = {"solver": "gradient_descent", "min_iter": steps, "max_iter": steps} if steps else {}
        return graphlearning.ssl.poisson(sparse.csr_matrix(resources.data.weights), **options).fit(
            samples.rows, samples.codes
        )

    return tune(known, [{"steps": steps} for steps in (0, 3, 10, 50)], fit)  # 0: solved to convergence


def normalised(weights: sparse.csr_array, loops: bool = True) -> sparse.csr_array:
    """Kipf and Welling's D^-1/2 (A + I) D^-1/2, with the degrees of the rows."""
    weights = weights + sparse.diags_array(loops * (weights.diagonal() == 0), dtype=float)
    root = sparse.diags_array(np.sqrt(reciprocal(weights.sum(axis=1))))
    return sparse.csr_array(root @ weights @ root)
