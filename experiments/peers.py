"""The rivals of `make compare` beyond those that `el-keras evaluate` has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import islice, product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.extmath import randomized_svd

from el_keras import Graph, _checks
from el_keras.estimators.samples import Samples
from el_keras.evaluation.comparison import Known, Outcome, Resources, tune
from el_keras.evaluation.graph_methods import DIMENSION, eigenvectors, logistic_regression
from el_keras.graph import reciprocal, row_normalized
from el_keras.products import multiply
from el_keras.text.training import skip_gram

WALKS, WALK_LENGTH = 10, 40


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

    def fit(samples: Samples, embedding: str, gamma: float, C: float) -> np.ndarray:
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

    grid = product(embeddings, (0.3, 1.0), (1.0, 4.0))
    return tune(known, [dict(zip(("embedding", "gamma", "C"), each, strict=True)) for each in grid], fit)


def laplace_learning(resources: Resources, known: Known) -> Outcome:
    graphlearning = _checks.optional("graphlearning", "peers")

    def fit(samples: Samples, normalization: str, tau: float) -> np.ndarray:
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
    )


def poisson_learning(resources: Resources, known: Known) -> Outcome:
    graphlearning = _checks.optional("graphlearning", "peers")

    def fit(samples: Samples, steps: int) -> np.ndarray:
        options = {"solver": "gradient_descent", "min_iter": steps, "max_iter": steps} if steps else {}
        return graphlearning.ssl.poisson(sparse.csr_matrix(resources.data.weights), **options).fit(
            samples.rows, samples.codes
        )

    return tune(known, [{"steps": steps} for steps in (0, 3, 10, 50)], fit)  # 0: solved to convergence


def gcn_step(
    adjacency: sparse.csr_array, weights: list[np.ndarray], samples: Samples, keep: np.ndarray | float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Scores A relu(A W0 + b0) W1 + b1, and the gradients of the mean logistic loss."""
    first, first_bias, second, second_bias = weights
    hidden = np.maximum(multiply(adjacency, first) + first_bias, 0) * keep
    scores = adjacency @ (hidden @ second) + second_bias
    slopes = np.zeros_like(scores)
    slopes[samples.rows] = (
        -samples.targets
        / (1 + np.exp(np.minimum(samples.targets * scores[samples.rows], 50)))
        / len(samples.rows)
    )
    spread = adjacency @ slopes
    back = (spread * second.T) * (hidden > 0) * keep
    return scores, [multiply(adjacency, back), back.sum(axis=0), hidden.T @ spread, slopes.sum(axis=0)]


def _gcn_epochs(
    adjacency: sparse.csr_array, samples: Samples, decay: float, width: int = 16
) -> Iterator[np.ndarray]:
    """Kipf and Welling's recipe for a graph without features: Adam at 0.01, dropout 0.5.

    Yields every 25th epoch's scores.
    """
    random, size = np.random.default_rng(0), adjacency.shape[0]
    shapes = [(size, width), (width,), (width, 1), (1,)]
    weights = [
        (random.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) * (len(shape) - 1)).astype(np.float32)
        for shape in shapes
    ]
    moments = [np.zeros((2, *shape), np.float32) for shape in shapes]
    for epoch in range(1, 10**6):
        keep = 2 * random.integers(0, 2, (size, width), dtype=np.int8).astype(np.float32)
        gradients = gcn_step(adjacency, weights, samples, keep)[1]
        gradients[0] += np.float32(decay) * weights[0]
        for weight, gradient, (first, second) in zip(weights, gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.001 * (gradient**2 - second)
            weight -= 0.01 * (1 - 0.999**epoch) ** 0.5 / (1 - 0.9**epoch) * first / (np.sqrt(second) + 1e-8)
        if epoch % 25 == 0:
            yield gcn_step(adjacency, weights, samples, 1.0)[0]


def gcn(resources: Resources, known: Known) -> Outcome:
    links = resources.data.weights + sparse.eye_array(len(resources.data))
    root = sparse.diags_array(links.sum(axis=1) ** -0.5)
    adjacency = sparse.csr_array(root @ links @ root, dtype=np.float32)

    @cache
    def checkpoints(decay: float) -> list[np.ndarray]:
        return list(islice(_gcn_epochs(adjacency, known.train, decay), 8))

    def fit(samples: Samples, decay: float, epochs: int) -> np.ndarray:
        if samples is known.train:
            return checkpoints(decay)[epochs // 25 - 1]
        return next(islice(_gcn_epochs(adjacency, samples, decay), epochs // 25 - 1, None))

    return tune(
        known,
        [{"decay": decay, "epochs": epochs} for decay in (5e-4, 2e-5) for epochs in (25, 50, 100, 200)],
        fit,
    )
