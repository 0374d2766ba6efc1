"""The first stage of the two-stage method (24): the bottom eigenvectors of Q."""

import warnings

import numpy as np
from scipy import linalg
from sklearn.exceptions import ConvergenceWarning

from el_keras import _checks
from el_keras.losses.graph_loss import GraphLoss
from el_keras.losses.quadratic import DENSE_LIMIT
from el_keras.sources.graph import Graph

_TOL, _MAX_ROUNDS = 1e-5, 30


def spectral_embedding(loss: GraphLoss, dimension: int) -> np.ndarray:
    """The unit eigenvectors of Q's `dimension` + 1 least eigenvalues, without the first.

    Each component is solved alone, since each repeats the least eigenvalue. Where
    eigenvalues tie, as they do across components, the basis is a seeded random rotation, so that
    it says nothing of the order of the items; among the least, the constant direction is dropped.
    """
    size = len(loss.graph)
    if _checks.count("p", dimension) >= size:
        raise ValueError(
            f"A spectral embedding needs p below the number of items, {size}; received p={dimension}."
        )
    components = [
        np.flatnonzero(loss.component_labels == number) for number in range(loss.component_labels.max() + 1)
    ]
    solved = [(rows, *_bottom(loss, rows, min(dimension + 1, len(rows)))) for rows in components]
    values = np.concatenate([part_values for _, part_values, _ in solved])
    order = np.argsort(values, kind="stable")
    ties = np.split(order, np.flatnonzero(np.diff(values[order]) > 1e-9 * loss.precision_diagonal.max()) + 1)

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
        return loss.precision_diagonal[rows], np.ones((1, 1))
    part = type(loss)(**{**loss.get_config(), "graph": Graph(loss.graph.weights[rows][:, rows])})
    if len(rows) <= DENSE_LIMIT or 2 * number >= len(rows):
        return linalg.eigh(part.dense_precision(), subset_by_index=(0, number - 1), overwrite_a=True)
    return _filtered(part, number)


def _filtered(loss: GraphLoss, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Subspace iteration under a Chebyshev filter (Zhou et al. 2006), in single precision.

    LLE squares the small eigenvalues. They crowd so that SciPy's `eigsh` takes many minutes on 10,000 nodes.
    """
    top = 1.1 * loss.largest_eigenvalue
    block = np.random.default_rng(0).normal(size=(len(loss.ids), number + number // 3 + 4)).astype(np.float32)
    for _ in range(_MAX_ROUNDS):
        block = np.ascontiguousarray(linalg.qr(block, mode="economic")[0])
        image = loss.precision_product(block)
        values, rotation = np.linalg.eigh(block.T @ image)
        block, image = block @ rotation, image @ rotation
        if np.linalg.norm(image - block * values, axis=0)[:number].max() <= _TOL * top:
            break
        # The polynomial stays within 1 above the block's values, and grows at most 1,000-fold below them.
        centre, radius = (top + float(values[-1])) / 2, (top - float(values[-1])) / 2
        degree = 7.6 / np.arccosh(max((centre - loss.ridge) / radius, 1.003))
        previous, block = block, (image - centre * block) / radius
        for _ in range(int(degree) - 1):
            previous, block = (
                block,
                (loss.precision_product(block) - centre * block) * (2 / radius) - previous,
            )
    else:
        warnings.warn(
            "The eigenvectors ran out of iterations; they are approximate.", ConvergenceWarning, stacklevel=2
        )
        block = linalg.qr(block, mode="economic")[0]
    return values[:number].astype(np.float64), block[:, :number].astype(np.float64)
