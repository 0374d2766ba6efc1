"""Compiled passes over the embedding table. They are several times faster than SciPy's or TensorFlow's."""

import numba
import numpy as np
from scipy import sparse

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-7  # Keras's defaults for Adam


def multiply(matrix: sparse.csr_array, dense: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """`start` + `matrix` @ `dense` in single precision."""
    result = np.zeros((matrix.shape[0], dense.shape[1]), np.float32) if start is None else start.copy()
    _accumulate(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(dense), result)
    return result


class TableAdam:
    """Keras's Adam on a table whose gradient is `spread` @ (the gradient of the inputs)."""

    def __init__(self, spread: sparse.csr_array, dimension: int, rate: float) -> None:
        self._spread, self._rate, self._steps = spread, rate, 0
        self._moments = np.zeros((2, spread.shape[0], dimension), np.float32)

    def __call__(self, table: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        self._steps += 1
        rate = np.float32(self._rate * np.sqrt(1 - _BETA2**self._steps) / (1 - _BETA1**self._steps))
        result, spread = np.empty_like(table), self._spread
        _adam(spread.indptr, spread.indices, spread.data, gradient, table, self._moments, rate, result)
        return result


@numba.njit(cache=True, fastmath=True, inline="always")
def _add_rows(indices: np.ndarray, data: np.ndarray, dense: np.ndarray, total: np.ndarray) -> None:
    whole = len(indices) - len(indices) % 4
    for k in range(0, whole, 4):  # four rows a pass spare three loads and stores of the total
        a, b, c, d = dense[indices[k]], dense[indices[k + 1]], dense[indices[k + 2]], dense[indices[k + 3]]
        wa, wb, wc, wd = data[k], data[k + 1], data[k + 2], data[k + 3]
        for j in range(len(total)):
            total[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for k in range(whole, len(indices)):
        a, wa = dense[indices[k]], data[k]
        for j in range(len(total)):
            total[j] += wa * a[j]


@numba.njit(cache=True, fastmath=True, nogil=True)
def _accumulate(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(result)):
        start, stop = indptr[row], indptr[row + 1]
        _add_rows(indices[start:stop], data[start:stop], dense, result[row])


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _adam(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, table: np.ndarray, moments: np.ndarray, rate: np.float32, result: np.ndarray
) -> None:
    gradient = np.empty(table.shape[1], np.float32)
    for row in range(len(table)):
        start, stop = indptr[row], indptr[row + 1]
        old, new, first, second = table[row], result[row], moments[0, row], moments[1, row]
        gradient[:] = 0
        _add_rows(indices[start:stop], data[start:stop], dense, gradient)
        for j in range(len(old)):
            first[j] += (gradient[j] - first[j]) * np.float32(1 - _BETA1)
            second[j] += (gradient[j] * gradient[j] - second[j]) * np.float32(1 - _BETA2)
        for j in range(len(old)):
            new[j] = old[j] - rate * first[j] / (np.sqrt(second[j]) + np.float32(_EPSILON))
