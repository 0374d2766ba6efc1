"""Keras's Adam on a NumPy matrix, in one compiled pass that never stores the gradient."""

import numba
import numpy as np
from scipy import sparse

from el_keras.products import add_rows, unsigned

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-7
_ONE = sparse.csr_array(np.ones((1, 1), np.float32))


class Adam:
    def __init__(self, shape: tuple[int, ...], rate: float) -> None:
        self._rate, self._steps = rate, 0
        self._moments = np.zeros((2, *shape), np.float32)

    def step(self, values: np.ndarray, left: sparse.csr_array, right: np.ndarray) -> None:
        """Moves `values` in place. The gradient is `left` @ `right`."""
        self._steps += 1
        # Keras rounds the betas here alone. That shortens a step by 7e-6, which a network's kinks amplify.
        first, second = (1 - float(np.float32(beta)) ** self._steps for beta in (_BETA1, _BETA2))
        rate = np.float32(self._rate * np.sqrt(second) / first)
        _step(values, left.indptr, unsigned(left.indices), left.data, right, self._moments, rate)

    def plain_step(self, values: np.ndarray, gradient: np.ndarray) -> None:
        """The same for a single row whose gradient is at hand."""
        self.step(values, _ONE, gradient)


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _step(
    values: np.ndarray,
    pointers: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    right: np.ndarray,
    moments: np.ndarray,
    rate: np.float32,
) -> None:
    gradient = np.zeros((1, values.shape[1]), np.float32)
    for row in range(len(values)):
        add_rows(indices, data, pointers[row], pointers[row + 1], right, gradient, 0)
        for j in range(values.shape[1]):
            slope, first, second = gradient[0, j], moments[0, row, j], moments[1, row, j]
            first += (slope - first) * np.float32(1 - _BETA1)
            second += (slope * slope - second) * np.float32(1 - _BETA2)
            gradient[0, j], moments[0, row, j], moments[1, row, j] = 0, first, second
            values[row, j] -= rate * first / (np.sqrt(second) + np.float32(_EPSILON))
