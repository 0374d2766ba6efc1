"""The first stage of the two-stage method (24): the bottom eigenvectors of Q."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh

from el_keras import _checks
from el_keras.graph import Graph
from el_keras.losses.graph_loss import GraphLoss
from el_keras.losses.quadratic import DENSE_LIMIT


def spectral_embedding(loss: GraphLoss, dimension: int) -> np.ndarray:
    """The unit eigenvectors of Q's `dimension` + 1 least eigenvalues, without the first.

    Each component is solved alone, since Lanczos' method misses repeated eigenvalues. Where
    eigenvalues tie, as they do across components, the basis is a seeded random rotation, so that
    it says nothing of the order of the items; among the least, the constant direction is dropped.
    """
    size = len(loss.graph)
    if _checks.count("p", dimension) >= size:
        raise ValueError(
            f"A spectral embedding needs p below the number of items, {size}; received p={dimension}."
        )
    components = [np.flatnonzero(loss._components == number) for number in range(loss._components.max() + 1)]
    solved = [(rows, *_bottom(loss, rows, min(dimension + 1, len(rows)))) for rows in components]
    values = np.concatenate([part_values for _, part_values, _ in solved])
    order = np.argsort(values, kind="stable")
    ties = np.split(order, np.flatnonzero(np.diff(values[order]) > 1e-9 * loss._diagonal.max()) + 1)

    # Column j of the result is the mixture mixing[:, j] of all the components' eigenvectors.
    mixing, filled = np.zeros((len(values), dimension + 1)), 0
    constant = np.concatenate([vectors.sum(axis=0) for _, _, vectors in solved])
    for number, tie in enumerate(ties):
        if (taken := min(len(tie), dimension + 1 - filled)) == 0:
            break
        draws = np.random.default_rng(number).normal(size=(taken, len(tie))).T
        if number == 0:
            draws[:, 0] = constant[tie]
        mixing[tie, filled : filled + taken] = np.linalg.qr(draws)[0]
        filled += taken
    embedding, start = np.zeros((size, dimension)), 0
    for rows, _, vectors in solved:
        embedding[rows] = vectors @ mixing[start : start + vectors.shape[1], 1:]
        start += vectors.shape[1]
    return embedding


def _bottom(loss: GraphLoss, rows: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    if len(rows) == 1:
        return loss._diagonal[rows], np.ones((1, 1))
    part = type(loss)(**{**loss._state(), "graph": Graph(loss.graph.weights[rows][:, rows])})
    if len(rows) <= DENSE_LIMIT or number >= len(rows) - 1:
        return linalg.eigh(part._dense(), subset_by_index=(0, number - 1), overwrite_a=True)
    operator = LinearOperator(
        (len(rows),) * 2, lambda vector: part._apply(vector.reshape(-1, 1)), dtype=float
    )
    start = np.random.default_rng(0).normal(size=len(rows))
    return eigsh(operator, number, which="SA", v0=start, ncv=min(len(rows), 3 * number + 40), tol=1e-7)
