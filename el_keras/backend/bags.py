"""Weighted sums of a table's rows, from entries in any order."""

import numba
import numpy as np

from el_keras.backend.products import add_rows


@numba.njit(cache=True, fastmath={"contract"}, nogil=True)
def fill_bags(
    source: np.ndarray, origins: np.ndarray, weights: np.ndarray, targets: np.ndarray, result: np.ndarray
) -> None:
    """Row t of the result is the sum of weight * source[origin] over the entries whose target is t.

    Reference:
        result[:] = sparse.coo_array((weights, (targets, origins)), (len(result), len(source))) @ source
    """
    # Under the hinge most samples have no gradient, so rows of zeros are worth leaving out.
    filled = np.zeros(len(source), np.bool_)
    for row in range(len(source)):
        for j in range(source.shape[1]):
            if source[row, j] != 0:
                filled[row] = True
                break
    # A counting sort by target lets each row of the result be written once.
    ends = np.zeros(len(result) + 1, np.int64)
    for entry in range(len(origins)):
        if not (0 <= origins[entry] < len(source) and 0 <= targets[entry] < len(result)):
            raise ValueError("A sparse tensor holds an index outside its shape.")
        ends[targets[entry] + 1] += filled[origins[entry]] or np.isnan(weights[entry])
    ends = np.cumsum(ends)
    indices, data = np.empty(ends[-1], np.uint64), np.empty(ends[-1], weights.dtype)
    for entry in range(len(origins)):
        if filled[origins[entry]] or np.isnan(weights[entry]):
            place = ends[targets[entry]]
            indices[place], data[place], ends[targets[entry]] = origins[entry], weights[entry], place + 1
    for row in range(len(result)):
        for j in range(result.shape[1]):
            result[row, j] = 0
        add_rows(indices, data, ends[row - 1] if row else 0, ends[row], source, result, row)
