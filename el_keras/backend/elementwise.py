"""Arithmetic on whole arrays in one pass over memory, where NumPy would make several."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def blend(point: np.ndarray, anchor: np.ndarray, kept: float) -> None:
    """Move the point towards the anchor. This is the hot loop of Table 3.

    Reference:
        point[:] = anchor + kept * (point - anchor)
    """
    for row in range(len(point)):
        for j in range(point.shape[1]):
            point[row, j] = anchor[row, j] + kept * (point[row, j] - anchor[row, j])


@numba.njit(cache=True, nogil=True)
def scaled_and_shifted(
    columns: np.ndarray, scales: np.ndarray, shifts: np.ndarray, slots: np.ndarray
) -> np.ndarray:
    """Each row has a scale of its own, and the shift of its group.

    Reference:
        return scales[:, None] * columns + shifts[slots]
    """
    result = np.empty(columns.shape, columns.dtype)
    for row in range(len(result)):
        scale, slot = scales[row], slots[row]
        for j in range(result.shape[1]):
            result[row, j] = scale * columns[row, j] + shifts[slot, j]
    return result


@numba.njit(cache=True, fastmath=True, nogil=True)
def radial_exponents(
    inner: np.ndarray, squares: np.ndarray, other_squares: np.ndarray, rate: np.float32, result: np.ndarray
) -> None:
    """-rate times the squared distances. Far below -30, exp gives subnormal numbers, which are very slow.

    Reference:
        result[:] = np.clip(-rate * (squares[:, None] + other_squares - 2 * inner), -30, 0)
    """
    for row in range(len(inner)):
        line, target, square = inner[row], result[row], squares[row]
        for column in range(len(line)):
            exponent = rate * (np.float32(2) * line[column] - (square + other_squares[column]))
            target[column] = max(min(exponent, np.float32(0)), np.float32(-30))


@numba.njit(cache=True, fastmath=True, nogil=True)
def add_scaled(total: np.ndarray, weight: np.float32, term: np.ndarray) -> None:
    """For flat arrays.

    Reference:
        total += weight * term
    """
    for place in range(len(total)):
        total[place] += weight * term[place]
