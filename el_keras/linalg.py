"""Linear algebra on many columns at once, which SciPy's iterative solvers do one at a time."""

import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from el_keras._memory import chunks
from el_keras.backend.conjugate_gradients import advance, lower_residual

MAX_CG_STEPS = 10_000


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def total(arrays: Iterable[Any]) -> Any:
    return reduce(operator.add, arrays)


def row_normalized(weights: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to sum to one. An empty row stays empty."""
    return sparse.csr_array(sparse.diags_array(reciprocal(weights.sum(axis=1))) @ weights)


def reciprocal(values: np.ndarray) -> np.ndarray:
    """1 / values, and 0 for 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


def selector(rows: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds each sample's value to its item's row."""
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(size, len(rows)))


def submatrix(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: Any = None) -> np.ndarray:
    """matrix[np.ix_(rows, columns)], several times faster."""
    result = np.empty((len(rows), len(columns)), matrix.dtype) if out is None else out
    for part in chunks(len(rows), matrix.shape[1], 2**17):
        np.take(matrix[rows[part]], columns, axis=1, out=result[part], mode="clip")
    return result


def means_without(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row of centred values, the weighted mean of the rows outside its group."""
    sums = selector(groups, groups.max() + 1) @ (weights[:, None] * values)
    others = weights.sum() - np.bincount(groups, weights)
    return -(sums / np.maximum(others, 1e-300)[:, None])[groups]


def members_of_groups(groups: np.ndarray) -> list[np.ndarray]:
    """The positions of each number that occurs more than once."""
    _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(counts[codes] > 1)
    order = shared[np.argsort(codes[shared], kind="stable")]
    return np.split(order, np.cumsum(counts[counts > 1]))[:-1]


def column_chunks(columns: int, rows: int) -> list[slice]:
    """Groups of columns, each of about 5 million numbers at most, so that work arrays stay small."""
    return chunks(columns, rows, 5_000_000)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is not positive: a column that is solved stays put."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def conjugate_gradients(
    apply: Callable[[np.ndarray], np.ndarray],
    diagonal: np.ndarray,
    right: np.ndarray,
    tol: float,
    shift: float = 0.0,
) -> np.ndarray:
    """Solve (A + shift I) Z = `right` in its precision, preconditioned by the diagonal; `diagonal` is A's."""
    (solution,), solved = descend(apply, 1 / (diagonal + shift), right, tol**2, float(shift))
    if not solved:
        warnings.warn(
            f"Conjugate gradients ran out of its {MAX_CG_STEPS} iterations; a larger ridge would help.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution


def descend(
    apply: Callable[..., np.ndarray],
    preconditioner: np.ndarray | Callable[[np.ndarray], Sequence[np.ndarray]],
    right: np.ndarray,
    reduction: np.ndarray | float,
    shift: float = 0.0,
) -> tuple[list[np.ndarray], bool]:
    """The loop of conjugate gradients, until each column's energy has fallen by the factor `reduction`.

    `preconditioner` is a factor for each row, or a function of the residual. A function may return, after the
    direction, linear images of it. Those are passed on to `apply`, and the solution comes with its own.
    """
    residual = np.array(right, dtype=np.float32 if right.dtype == np.float32 else np.float64, order="C")
    if callable(preconditioner):
        scale, directions = (
            np.ones(len(residual)),
            [np.ascontiguousarray(each) for each in preconditioner(residual)],
        )
    else:
        scale, directions = preconditioner, [residual * preconditioner[:, None].astype(residual.dtype)]
    solutions = [np.zeros_like(residual) for _ in directions]
    energy = column_dots(residual, directions[0]).astype(np.float64)
    goal = reduction * energy
    for _ in range(MAX_CG_STEPS):
        if not np.any(active := energy > goal):
            return solutions, True
        image = np.ascontiguousarray(apply(*directions), dtype=residual.dtype)
        step, after = lower_residual(residual, directions[0], image, scale, shift, energy * active)
        smoothed: Sequence[np.ndarray] = [residual]
        if callable(preconditioner):
            smoothed = preconditioner(residual)
            after = column_dots(residual, smoothed[0])
        for solution, direction, fresh in zip(solutions, directions, smoothed, strict=True):
            advance(solution, direction, fresh, scale, step, ratio(after, energy) * active)
        energy = after
    return solutions, False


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
