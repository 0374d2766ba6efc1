"""Splits a kernel's or a tree ensemble's value by its inputs, close to their Shapley values.

Linear and additive terms are split exactly. A radial term's change from the usual distance is shared out by
each input's part in that distance, which is DeepLIFT's rescale rule. Trees are split by Saabas's method.

Each function gives an array of shape (items, inputs, outputs), whose sum over the inputs is the value less a
constant. `usual` holds the items that the others are compared with.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from el_keras._memory import chunks
from el_keras.backend.distances import distance_slopes, distance_sums
from el_keras.data.labels import MULTICLASS
from el_keras.learn.additions.head import Head
from el_keras.learn.additions.trees import Trees
from el_keras.priors.base import IN_CACHE
from el_keras.priors.column_kernel import REACH, ColumnKernel, radial_terms
from el_keras.priors.kernels import Radial
from el_keras.priors.points import Points

_LEAST_STEP = 1e-6  # of a secant


def _secant(function: Callable[[np.ndarray], np.ndarray], start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The slope that turns the parts of a sum's change into parts of the function's change."""
    step = np.where(np.abs(end - start) < _LEAST_STEP, _LEAST_STEP, end - start)
    return (function(start + step) - function(start)) / step


def split_linear(points: Points, known: Points, dual: np.ndarray, gather: sparse.csr_array) -> np.ndarray:
    """`gather` has a row for each coordinate, with a one at its input."""
    slopes = np.vstack([known.dense.T @ dual, known.sparse.T @ dual])
    coordinates = sparse.hstack([sparse.csr_array(points.dense), points.sparse], "csr")
    return np.dstack([(coordinates @ (gather * each[:, None])).toarray() for each in slopes.T])


def split_radial(
    kernel: Radial, points: Points, usual: Points, known: Points, dual: np.ndarray
) -> np.ndarray:
    """In coordinate j the squared distance from x to z exceeds the usual one by square_j - 2 move_j z_j."""
    ours, typical, theirs = (
        np.hstack([each.dense, each.sparse.toarray()], dtype=np.float64) for each in (points, usual, known)
    )
    rate = kernel.sharpness / (kernel.view.mean_distance or np.inf)
    moves, squares = ours - typical.mean(axis=0), ours**2 - np.mean(typical**2, axis=0)
    start = np.sum((theirs - typical.mean(axis=0)) ** 2 + typical.var(axis=0), axis=1)
    found = np.empty((*ours.shape, dual.shape[1]))
    for part in chunks(len(ours), len(theirs)):
        end = start + squares[part].sum(axis=1, keepdims=True) - 2 * moves[part] @ theirs.T
        slopes = _secant(lambda distance: np.exp(-rate * distance), start, end)
        for output, weights in enumerate(dual.T):
            by_square, by_move = slopes @ weights, (slopes * weights) @ theirs
            found[part, :, output] = squares[part] * by_square[:, None] - 2 * moves[part] * by_move
    return found


def split_column_kernel(
    kernel: ColumnKernel, points: Points, usual: Points, known: Points, dual: np.ndarray
) -> np.ndarray:
    """Each term is a function of one of `distance_sums`, to which every input adds its own part."""
    view, sizes = kernel.view, kernel.sizes
    ours, typical, theirs = map(view.coordinates, (points, usual, known))

    def terms(sums: np.ndarray) -> np.ndarray:
        laplace, matern, _ = radial_terms(sums, kernel.rates)
        return np.array([sizes[0] * laplace, sizes[1] * matern, sizes[2] * sums[2]])

    # For each sum, known item and input: the mean of that part over the usual items.
    means = np.empty((3, len(known), len(ours)))
    for which in range(3):
        shares = np.zeros((3, len(known), len(usual)), np.float32)
        shares[which] = 1 / len(usual)
        means[which] = distance_slopes(theirs, typical, view.caps, REACH, shares, False)
    start, found = (means @ kernel.weights)[:, None], np.empty((len(points), len(ours), dual.shape[1]))
    for part in chunks(len(points), len(known), IN_CACHE):
        some = np.ascontiguousarray(ours[:, part])
        end = distance_sums(some, theirs, view.caps, REACH, kernel.weights, False)
        slopes = _secant(terms, start, end)
        for output, weights in enumerate(dual.T):
            by_sum = (slopes * weights).astype(np.float32)
            own = distance_slopes(some, theirs, view.caps, REACH, by_sum, False)
            found[part, :, output] = kernel.weights * (own - np.sum(by_sum @ means, axis=0))
    return found


def split_head(head: Head, inputs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    found = np.dstack([split_trees(trees, inputs, usual) for trees in head.nodes])
    if head.labels.kind == MULTICLASS:
        if head.one_against_rest:
            logits = np.column_stack([trees(inputs) for trees in head.nodes])
            found *= _secant(log_expit, logits - found.sum(axis=1), logits)[:, None]
        found -= found.mean(axis=2, keepdims=True)
    return head.scale * found


def split_trees(trees: Trees, inputs: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A split's input is credited with the move from the node's mean value to the child's (Saabas)."""
    counts, means = np.full(len(trees.values), 0.5), trees.values  # no usual item may reach a small leaf
    for _, _, children in _descent(trees, usual):
        counts += np.bincount(children, minlength=len(counts))
    shares = counts[trees.children] / counts[trees.children].sum(axis=1, keepdims=True)
    for _ in range(np.diff(trees.roots, append=len(means)).max() // 2):  # no tree is deeper
        means = np.where(trees.features < 0, trees.values, np.sum(shares * means[trees.children], axis=1))
    found = np.zeros(inputs.size)
    for rows, nodes, children in _descent(trees, inputs):
        cells = rows * inputs.shape[1] + trees.features[nodes]
        found += np.bincount(cells, means[children] - means[nodes], inputs.size)
    return found.reshape(inputs.shape)


def _descent(trees: Trees, inputs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Level by level in all trees: the rows that go on, their nodes, and the children that they reach."""
    rows, nodes = np.repeat(np.arange(len(inputs)), len(trees.roots)), np.tile(trees.roots, len(inputs))
    while len(nodes):
        inner = trees.features[nodes] >= 0
        rows, nodes = rows[inner], nodes[inner]
        right = inputs[rows, trees.features[nodes]] > trees.values[nodes]
        children = trees.children[nodes, right.astype(np.intp)]
        yield rows, nodes, children
        nodes = children
