"""Weighted sums over the columns of the distances between items, and their slopes in the weights.

A row of `first` or `second` holds one column's coordinates, so that many items are compared at once. In
column j two items lie d_j = min(|x - x'|, caps[j]) apart, and overlap by max(1 - d_j / reach, 0)^2.
"""

import numba
import numpy as np


@numba.njit(cache=True, fastmath=True, nogil=True)
def distance_sums(
    first: np.ndarray, second: np.ndarray, caps: np.ndarray, reach: float, weights: np.ndarray, lower: bool
) -> np.ndarray:
    """Of the distances, their squares and the overlaps. With `lower`, all above the diagonal is left zero.

    Reference:
        distances = np.minimum(np.abs(first[:, :, None] - second[:, None]), caps[:, None, None])
        terms = distances, distances**2, np.maximum(1 - distances / reach, 0) ** 2
        sums = np.array([np.tensordot(weights, term, 1) for term in terms])
        return np.tril(sums) if lower else sums
    """
    sums, slope = np.zeros((3, first.shape[1], second.shape[1]), np.float32), np.float32(1 / reach)
    for row in range(first.shape[1]):
        stop = row + 1 if lower else second.shape[1]
        plain, squared, overlaps = sums[0, row, :stop], sums[1, row, :stop], sums[2, row, :stop]
        for column in range(len(first)):
            own, others, cap, weight = (
                first[column, row],
                second[column, :stop],
                caps[column],
                weights[column],
            )
            for other in range(len(others)):
                distance = min(abs(own - others[other]), cap)
                overlap = max(np.float32(1) - slope * distance, np.float32(0))
                plain[other] += weight * distance
                squared[other] += weight * distance * distance
                overlaps[other] += weight * overlap * overlap
    return sums


@numba.njit(cache=True, fastmath=True, nogil=True)
def distance_slopes(
    first: np.ndarray, second: np.ndarray, caps: np.ndarray, reach: float, by_sum: np.ndarray, lower: bool
) -> np.ndarray:
    """For each row of the three sums, the slope in each column's weight of a cost with these slopes in them.

    Reference:
        distances = np.minimum(np.abs(first[:, :, None] - second[:, None]), caps[:, None, None])
        terms = distances, distances**2, np.maximum(1 - distances / reach, 0) ** 2
        return np.einsum("scro,sro->rc", terms, np.tril(by_sum) if lower else by_sum)
    """
    slopes, slope = np.zeros((first.shape[1], len(first))), np.float32(1 / reach)
    for row in range(first.shape[1]):
        stop = row + 1 if lower else second.shape[1]
        plain, squared, overlaps = by_sum[0, row], by_sum[1, row], by_sum[2, row]
        for column in range(len(first)):
            own, others, cap, total = (
                first[column, row],
                second[column, :stop],
                caps[column],
                np.float32(0),
            )
            for other in range(len(others)):
                distance = min(abs(own - others[other]), cap)
                overlap = max(np.float32(1) - slope * distance, np.float32(0))
                total += distance * (plain[other] + squared[other] * distance)
                total += overlaps[other] * overlap * overlap
            slopes[row, column] = total
    return slopes
