"""The two passes over memory that a step of conjugate gradients takes."""

import numba
import numpy as np


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def lower_residual(
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    scale: np.ndarray,
    shift: float,
    energy: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's step, and its energy under `scale` after it, in two passes without a copy.

    Reference:
        shifted = image + shift * direction
        bend = np.sum(direction * shifted, axis=0)
        step = np.divide(energy, bend, out=np.zeros(len(bend)), where=bend > 0)
        residual -= step * shifted
        return step, scale @ residual**2
    """
    size, width = residual.shape
    bend, after = np.zeros(width), np.zeros(width)
    for row in range(size):
        for j in range(width):
            bend[j] += direction[row, j] * (image[row, j] + shift * direction[row, j])
    step = np.where(bend > 0, energy / np.where(bend > 0, bend, 1.0), 0.0)
    for row in range(size):
        for j in range(width):
            residual[row, j] -= step[j] * (image[row, j] + shift * direction[row, j])
            after[j] += scale[row] * residual[row, j] ** 2
    return step, after


@numba.njit(cache=True, fastmath=True, nogil=True)
def advance(
    solution: np.ndarray,
    direction: np.ndarray,
    fresh: np.ndarray,
    scale: np.ndarray,
    step: np.ndarray,
    momentum: np.ndarray,
) -> None:
    """Take the step, and turn the direction into the next one.

    Reference:
        solution += step * direction
        direction[:] = scale[:, None] * fresh + momentum * direction
    """
    for row in range(len(solution)):
        for j in range(len(step)):
            solution[row, j] += step[j] * direction[row, j]
            direction[row, j] = scale[row] * fresh[row, j] + momentum[j] * direction[row, j]
