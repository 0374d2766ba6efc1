"""Linear algebra on many columns at once, which SciPy's iterative solvers do one at a time."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

MAX_CG_STEPS = 10_000


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def column_chunks(columns: int, rows: int) -> list[slice]:
    """Groups of columns, each of about 5 million numbers at most, so that work arrays stay small."""
    width = max(1, 5_000_000 // rows)
    return [slice(start, start + width) for start in range(0, columns, width)]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is not positive: a column that is solved stays put."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray], diagonal: np.ndarray, right: np.ndarray, tol: float
) -> np.ndarray:
    """Solve A Z = `right` for a positive definite A, preconditioned by its diagonal."""
    residual = np.array(right, dtype=np.float64)
    solution = np.zeros_like(residual)
    scale = 1 / diagonal[:, None]
    direction = residual * scale
    energy = column_dots(residual, direction)
    goal = tol**2 * energy
    for _ in range(MAX_CG_STEPS):
        if not np.any(energy > goal):
            return solution
        image = apply(direction)
        step = ratio(energy, column_dots(direction, image))
        solution += step * direction
        residual -= step * image
        smoothed = residual * scale
        energy, previous = column_dots(residual, smoothed), energy
        direction = smoothed + ratio(energy, previous) * direction
    warnings.warn(
        f"Conjugate gradients ran out of its {MAX_CG_STEPS} iterations; a larger ridge would help.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return solution


def invert(matrix: np.ndarray) -> np.ndarray:
    """Invert a symmetric positive definite matrix, reusing its memory."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if not failed:
        factor, failed = lapack.dpotri(factor, lower=True, overwrite_c=True)
    if failed:
        raise ValueError("Q is singular to working precision; give the loss a larger ridge.")
    factor += np.tril(factor, -1).T
    return factor.T
