"""Linear algebra on many columns at once, which SciPy's iterative solvers do one at a time."""

import operator
import warnings
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numba
import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

MAX_CG_STEPS = 10_000


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def total(arrays: Iterable[Any]) -> Any:
    return reduce(operator.add, arrays)


def selector(rows: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds each sample's value to its item's row."""
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(size, len(rows)))


def column_chunks(columns: int, rows: int) -> list[slice]:
    """Groups of columns, each of about 5 million numbers at most, so that work arrays stay small."""
    width = max(1, 5_000_000 // rows)
    return [slice(start, start + width) for start in range(0, columns, width)]


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is not positive: a column that is solved stays put."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


@numba.njit(cache=True, nogil=True)
def add_scaled(target: np.ndarray, factors: np.ndarray, source: np.ndarray) -> None:
    """target += factors * source, with a factor for each column and no temporary array."""
    for row in range(len(target)):
        for j in range(len(factors)):
            target[row, j] += factors[j] * source[row, j]


@numba.njit(cache=True, nogil=True)
def scale_and_add(target: np.ndarray, factors: np.ndarray, source: np.ndarray) -> None:
    """target = factors * target + source."""
    for row in range(len(target)):
        for j in range(len(factors)):
            target[row, j] = factors[j] * target[row, j] + source[row, j]


@numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _cg_step(
    solution: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    scale: np.ndarray,
    shift: float,
    energy: np.ndarray,
) -> np.ndarray:
    """All of one iteration but its product, in three passes. Returns the new energies."""
    size, width = solution.shape
    bend, after = np.zeros(width), np.zeros(width)
    for row in range(size):
        for j in range(width):
            bend[j] += direction[row, j] * (image[row, j] + shift * direction[row, j])
    step = np.where(bend > 0, energy / np.where(bend > 0, bend, 1.0), 0.0)
    for row in range(size):
        for j in range(width):
            residual[row, j] -= step[j] * (image[row, j] + shift * direction[row, j])
            after[j] += scale[row] * residual[row, j] ** 2
    momentum = np.where(energy > 0, after / np.where(energy > 0, energy, 1.0), 0.0)
    for row in range(size):
        for j in range(width):
            solution[row, j] += step[j] * direction[row, j]
            direction[row, j] = scale[row] * residual[row, j] + momentum[j] * direction[row, j]
    return after


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray],
    diagonal: np.ndarray,
    right: np.ndarray,
    tol: float,
    shift: float = 0.0,
) -> np.ndarray:
    """Solve (A + shift I) Z = `right` in its precision, preconditioned by the diagonal; `diagonal` is A's."""
    residual = np.array(right, dtype=np.float32 if right.dtype == np.float32 else np.float64, order="C")
    solution, scale = np.zeros_like(residual), 1 / (diagonal + shift)
    direction = residual * scale[:, None].astype(residual.dtype)
    energy = column_dots(residual, direction).astype(np.float64)
    goal = tol**2 * energy
    for _ in range(MAX_CG_STEPS):
        if not np.any(energy > goal):
            return solution
        image = np.ascontiguousarray(apply(direction), dtype=residual.dtype)
        energy = _cg_step(solution, residual, direction, image, scale, float(shift), energy)
    warnings.warn(
        f"Conjugate gradients ran out of its {MAX_CG_STEPS} iterations; a larger ridge would help.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return solution


def invert(matrix: np.ndarray) -> np.ndarray:
    """Invert a symmetric positive definite matrix in its precision, reusing its memory."""
    factorise, finish = lapack.get_lapack_funcs(["potrf", "potri"], [matrix])
    factor, failed = factorise(matrix.T, lower=True, overwrite_a=True)
    if not failed:
        factor, failed = finish(factor, lower=True, overwrite_c=True)
    if failed:
        raise ValueError("Q is singular to working precision; give the loss a larger ridge.")
    factor += np.tril(factor, -1).T
    return factor.T
