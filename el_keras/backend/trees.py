"""The predictions of decision trees that are kept as plain arrays."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def sum_of_leaves(
    inputs: np.ndarray, roots: np.ndarray, features: np.ndarray, values: np.ndarray, children: np.ndarray
) -> np.ndarray:
    """For each row of `inputs`, the sum over the trees of the leaf that it reaches.

    Reference:
        nodes, rows = np.tile(roots, (len(inputs), 1)), np.arange(len(inputs))[:, None]
        while (inner := features[nodes] >= 0).any():
            right = inputs[rows, features[nodes]] > values[nodes]
            nodes = np.where(inner, children[nodes, right.astype(int)], nodes)
        return values[nodes].sum(axis=1)
    """
    totals = np.zeros(len(inputs))
    for row in range(len(inputs)):
        for node in roots:
            while features[node] >= 0:
                node = children[node, int(inputs[row, features[node]] > values[node])]
            totals[row] += values[node]
    return totals
