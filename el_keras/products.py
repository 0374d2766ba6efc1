"""A sparse matrix times a few dense columns, compiled and on several threads.

Each row is summed in one order, so the result does not depend on the number of threads.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

_WORTH_A_THREAD = 500_000  # multiplications


def multiply(matrix: sparse.csr_array, dense: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
    """`matrix` @ `dense`, in single precision if `dense` is, and else in double; added to `onto` in place."""
    dense = np.ascontiguousarray(dense, dtype=np.float32 if dense.dtype == np.float32 else np.float64)
    if dense.ndim != 2 or len(dense) != matrix.shape[1]:
        raise ValueError(f"Cannot multiply shape {matrix.shape} by shape {dense.shape}.")
    shape = matrix.shape[0], dense.shape[1]
    result = np.zeros(shape, dense.dtype) if onto is None else onto
    indices = unsigned(matrix.indices)

    def fill(rows: tuple[int, int]) -> None:
        pointers, part = matrix.indptr[rows[0] : rows[1] + 1], result[rows[0] : rows[1]]
        if shape[1] == 1:
            _by_vector(pointers, indices, matrix.data, dense[:, 0], part[:, 0])
        else:
            _by_rows(pointers, indices, matrix.data, dense, part)

    parts = min(_threads(), matrix.nnz * shape[1] // _WORTH_A_THREAD)
    if parts < 2:
        fill((0, shape[0]))
        return result
    # Equal shares of the entries, not of the rows, which hubs would make uneven.
    cuts = np.searchsorted(
        matrix.indptr, np.linspace(0, matrix.nnz, parts + 1)[1:-1].astype(matrix.indptr.dtype)
    )
    first, *others = pairwise([0, *cuts, shape[0]])
    with ThreadPoolExecutor(len(others)) as pool:
        pending = pool.map(fill, others)
        fill(first)
        list(pending)
    return result


def unsigned(indices: np.ndarray) -> np.ndarray:
    """Compiled code checks a signed index for wrapping at each use."""
    return indices.view(f"u{indices.itemsize}")


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _threads() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS, threadpoolctl and joblib all apply."""
    return min((library.num_threads for library in _blas()), default=1)


@numba.njit(cache=True, nogil=True)
def _by_vector(
    pointers: np.ndarray, indices: np.ndarray, data: np.ndarray, vector: np.ndarray, result: np.ndarray
) -> None:
    # No fastmath: it would bring in gather instructions, which many processors run several times slower.
    one, two = np.uint64(1), np.uint64(2)
    for row in range(len(result)):
        entry, stop = np.uint64(pointers[row]), np.uint64(pointers[row + 1])
        even = odd = 0.0
        while entry + one < stop:
            even += data[entry] * vector[indices[entry]]
            odd += data[entry + one] * vector[indices[entry + one]]
            entry += two
        if entry < stop:
            even += data[entry] * vector[indices[entry]]
        result[row] += even + odd


@numba.njit(cache=True, fastmath=True, nogil=True)
def _by_rows(
    pointers: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, result: np.ndarray
) -> None:
    for row in range(len(result)):
        add_rows(indices, data, pointers[row], pointers[row + 1], dense, result, row)


@numba.njit(cache=True, fastmath=True, inline="always")
def add_rows(
    indices: np.ndarray,
    data: np.ndarray,
    start: int,
    stop: int,
    dense: np.ndarray,
    result: np.ndarray,
    row: int,
) -> None:
    """result[row] += data[start:stop] @ dense[indices[start:stop]]."""
    whole = stop - (stop - start) % 4
    for k in range(start, whole, 4):  # four rows a pass spare three loads and stores of the total
        a, b, c, d = indices[k], indices[k + 1], indices[k + 2], indices[k + 3]
        wa, wb, wc, wd = data[k], data[k + 1], data[k + 2], data[k + 3]
        for j in range(dense.shape[1]):
            result[row, j] += wa * dense[a, j] + wb * dense[b, j] + wc * dense[c, j] + wd * dense[d, j]
    for k in range(whole, stop):
        a, wa = indices[k], data[k]
        for j in range(dense.shape[1]):
            result[row, j] += wa * dense[a, j]
