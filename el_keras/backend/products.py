"""A matrix times a few dense columns, compiled and on several threads.

Each row is summed in one order, so the result does not depend on the number of threads.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse
from threadpoolctl import ThreadpoolController

from el_keras._memory import chunks

_WORTH_A_THREAD = 500_000  # multiplications
_FEW_COLUMNS, _FEW_PRECISE = 24, 6
_AHEAD = 24  # entries; their rows are on the way from memory while earlier ones are summed
FASTEST_WIDTH = 8  # columns in single precision; a row of them is one vector, and many rows fit the cache


def multiply(matrix: sparse.csr_array, dense: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
    """`matrix` @ `dense`, in single precision if `dense` is, and else in double; added to `onto` in place."""
    dense = np.ascontiguousarray(dense, dtype=np.float32 if dense.dtype == np.float32 else np.float64)
    if dense.ndim != 2 or len(dense) != matrix.shape[1]:
        raise ValueError(f"Cannot multiply shape {matrix.shape} by shape {dense.shape}.")
    shape = matrix.shape[0], dense.shape[1]
    result = np.zeros(shape, dense.dtype) if onto is None else onto
    indices, data = unsigned(np.ascontiguousarray(matrix.indices)), np.ascontiguousarray(matrix.data)

    def fill(start: int, stop: int) -> None:
        pointers, part = matrix.indptr[start : stop + 1], result[start:stop]
        if shape[1] == 1:
            _by_vector(pointers, indices, data, dense[:, 0], part[:, 0])
        elif shape[1] == FASTEST_WIDTH and dense.dtype == np.float32:
            _by_eights(pointers, indices, data, dense, part)
        else:
            (_by_fives if shape[1] <= 10 else _by_rows)(pointers, indices, data, dense, part)

    share_out(fill, matrix.indptr, shape[1])
    return result


def multiply_dense(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix` @ `columns` in the matrix's precision.

    For a few columns BLAS spends most of its time copying the matrix.
    """
    if not 1 < columns.shape[1] <= _FEW_COLUMNS:
        return matrix @ columns.astype(matrix.dtype)
    rows = np.ascontiguousarray(columns.T, dtype=matrix.dtype)
    result = np.empty((len(matrix), len(rows)), matrix.dtype)
    before = np.arange(len(matrix) + 1) * matrix.shape[1]
    share_out(lambda start, stop: _dots(matrix[start:stop], rows, result[start:stop]), before, 1)
    return result


def multiply_precisely(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`matrix` @ `columns` in double precision, without a copy of a matrix that is in single."""
    result = np.empty((len(matrix), columns.shape[1]))
    if columns.shape[1] > _FEW_PRECISE:
        for part in _strips(matrix):
            result[part] = matrix[part].astype(np.float64) @ columns
        return result
    rows, before = np.ascontiguousarray(columns.T, np.float64), np.arange(len(matrix) + 1) * matrix.shape[1]
    share_out(lambda start, stop: _dots(matrix[start:stop], rows, result[start:stop]), before, 1)
    return result


def project_precisely(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The same for `matrix`.T @ `columns`."""
    result, columns = np.zeros((columns.shape[1], matrix.shape[1])), np.ascontiguousarray(columns, np.float64)
    if columns.shape[1] > _FEW_PRECISE:
        for part in _strips(matrix):
            result += columns[part].T @ matrix[part].astype(np.float64)
    else:
        _add_weighted(matrix, columns, result)
    return result.T


def _strips(matrix: np.ndarray) -> list[slice]:
    return chunks(len(matrix), matrix.shape[1], max(2**18, 64 * matrix.shape[1]))  # of 64 rows at least


def share_out(fill: Callable[[int, int], None], before: np.ndarray, width: int) -> None:
    """Give each thread rows with an equal share of the entries, of which `before` stand before each row."""
    parts = min(_threads(), int(before[-1]) * width // _WORTH_A_THREAD)
    if parts < 2:
        return fill(0, len(before) - 1)
    cuts = np.searchsorted(before, np.linspace(0, before[-1], parts + 1)[1:-1].astype(before.dtype))
    first, *others = pairwise([0, *cuts, len(before) - 1])
    with ThreadPoolExecutor(len(others)) as pool:
        pending = [pool.submit(fill, *rows) for rows in others]
        fill(*first)
        for each in pending:
            each.result()


def unsigned(indices: np.ndarray) -> np.ndarray:
    """Compiled code checks a signed index for wrapping at each use."""
    return indices.view(f"u{indices.itemsize}")


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _threads() -> int:
    """As many as BLAS may use, so that OMP_NUM_THREADS, threadpoolctl and joblib all apply."""
    return min((library.num_threads for library in _blas()), default=1)


def _lower_prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Ask for the entry at this place of a contiguous array's memory. A place beyond it does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [address, number(0), number(3), number(1)])  # to read, to keep, data

    return numba.void(array, numba.intp), emit


prefetch: Any = intrinsic(_lower_prefetch)


@numba.njit(cache=True, nogil=True)
def _by_vector(
    pointers: np.ndarray, indices: np.ndarray, data: np.ndarray, vector: np.ndarray, result: np.ndarray
) -> None:
    """For one column.

    Reference:
        result += sparse.csr_array((data, indices, pointers), (len(result), len(vector))) @ vector
    """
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


@numba.njit(cache=True, fastmath={"contract"}, nogil=True)
def _by_fives(
    pointers: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, result: np.ndarray
) -> None:
    """Rows too short for vector instructions: five sums at a time stay in registers.

    Five is the usual number of folds.

    Reference:
        result += sparse.csr_array((data, indices, pointers), (len(result), len(dense))) @ dense
    """
    width, zero, end = dense.shape[1], dense.dtype.type(0), np.uint64(max(len(indices) - 1, 0))
    for row in range(len(result)):
        for first in range(0, width, 5):
            a, last = np.uint64(first), np.uint64(width - 1)
            b, c = min(np.uint64(first + 1), last), min(np.uint64(first + 2), last)
            d, e = min(np.uint64(first + 3), last), min(np.uint64(first + 4), last)
            sum_a = sum_b = sum_c = sum_d = sum_e = zero
            for entry in range(np.uint64(pointers[row]), np.uint64(pointers[row + 1])):
                later = np.intp(indices[min(entry + np.uint64(_AHEAD), end)]) * width
                prefetch(dense, later + first)
                prefetch(dense, later + np.intp(e))
                weight, source = data[entry], indices[entry]
                sum_a += weight * dense[source, a]
                sum_b += weight * dense[source, b]
                sum_c += weight * dense[source, c]
                sum_d += weight * dense[source, d]
                sum_e += weight * dense[source, e]
            sums = (sum_a, sum_b, sum_c, sum_d, sum_e)
            for j in range(min(5, width - first)):
                result[row, first + j] += sums[j]


def _lower_eight_sums(typing: Any, indices: Any, data: Any, start: Any, stop: Any, dense: Any) -> Any:
    """data[start:stop] @ dense[indices[start:stop]] in double precision, with the sums in one register."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        indices, data, dense = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 1, 4)
        )
        number, doubles = ir.IntType(32), ir.VectorType(ir.DoubleType(), FASTEST_WIDTH)
        rows = builder.bitcast(dense, ir.VectorType(ir.FloatType(), FASTEST_WIDTH).as_pointer())
        sums = cgutils.alloca_once_value(builder, doubles(None))
        with cgutils.for_range(builder, arguments[3], start=arguments[2]) as loop:
            index, weight = (builder.load(builder.gep(each, [loop.index])) for each in (indices, data))
            row = builder.load(builder.gep(rows, [builder.zext(index, cgutils.intp_t)]), align=4)
            weight = context.cast(builder, weight, signature.args[1].dtype, numba.float64)
            first = builder.insert_element(doubles(None), weight, number(0))
            weights = builder.shuffle_vector(first, first, ir.VectorType(number, FASTEST_WIDTH)(None))
            term = builder.fmul(weights, builder.fpext(row, doubles), flags=["contract"])
            builder.store(builder.fadd(builder.load(sums), term, flags=["contract"]), sums)
        total = builder.load(sums)
        lanes = [builder.extract_element(total, number(lane)) for lane in range(FASTEST_WIDTH)]
        return context.make_tuple(builder, signature.return_type, lanes)

    sums = numba.types.UniTuple(numba.float64, FASTEST_WIDTH)
    return sums(indices, data, numba.intp, numba.intp, dense), emit


_eight_sums: Any = intrinsic(_lower_eight_sums)


@numba.njit(cache=True, nogil=True)
def _by_eights(
    pointers: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, result: np.ndarray
) -> None:
    """For `FASTEST_WIDTH` contiguous columns in single precision.

    Reference:
        result += sparse.csr_array((data, indices, pointers), (len(result), len(dense))) @ dense
    """
    for row in range(len(result)):
        ahead = np.uint64(pointers[row] + _AHEAD), np.uint64(min(pointers[row + 1] + _AHEAD, len(indices)))
        for entry in range(*ahead):
            prefetch(dense, np.intp(indices[entry]) * FASTEST_WIDTH)
        sums = _eight_sums(indices, data, pointers[row], pointers[row + 1], dense)
        for j in range(FASTEST_WIDTH):
            result[row, j] += sums[j]


@numba.njit(cache=True, fastmath=True, nogil=True)
def _by_rows(
    pointers: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, result: np.ndarray
) -> None:
    """For rows that are long enough for vector instructions.

    Reference:
        result += sparse.csr_array((data, indices, pointers), (len(result), len(dense))) @ dense
    """
    width, line = dense.shape[1], 64 // dense.itemsize
    for row in range(len(result)):
        for entry in range(pointers[row] + _AHEAD, min(pointers[row + 1] + _AHEAD, len(indices))):
            for place in range(0, min(width + line - 1, 3 * line), line):
                prefetch(dense, np.intp(indices[entry]) * width + min(place, width - 1))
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
    """One row of a sparse product.

    Reference:
        result[row] += data[start:stop] @ dense[indices[start:stop]]
    """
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


@numba.njit(cache=True, fastmath=True, nogil=True)
def _add_weighted(matrix: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """Skips the weights that are zero.

    Reference:
        result += weights.T @ matrix
    """
    for row in range(len(matrix)):
        for column in range(len(result)):
            weight = weights[row, column]
            for j in range(matrix.shape[1] if weight else 0):
                result[column, j] += weight * matrix[row, j]


@numba.njit(cache=True, fastmath=True, nogil=True)
def _dots(matrix: np.ndarray, rows: np.ndarray, result: np.ndarray) -> None:
    """Four rows of the matrix at a time.

    Reference:
        result[:] = matrix @ rows.T
    """
    last, zero = len(matrix) - 1, rows.dtype.type(0)
    for a in range(0, len(matrix), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for column in range(len(rows)):
            sum_a = sum_b = sum_c = sum_d = zero
            for j in range(matrix.shape[1]):
                value = rows[column, j]
                sum_a += matrix[a, j] * value
                sum_b += matrix[b, j] * value
                sum_c += matrix[c, j] * value
                sum_d += matrix[d, j] * value
            result[a, column], result[b, column], result[c, column], result[d, column] = (
                sum_a,
                sum_b,
                sum_c,
                sum_d,
            )


@numba.njit(cache=True, fastmath=True, nogil=True)
def add_sparse_product(
    result: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    other_indptr: np.ndarray,
    other_indices: np.ndarray,
    other_data: np.ndarray,
) -> None:
    """Add a product of two sparse matrices to the dense `result`.

    Reference:
        other = sparse.csr_array((other_data, other_indices, other_indptr))
        other.resize(other.shape[0], result.shape[1])
        result += (sparse.csr_array((data, indices, indptr), (len(result), other.shape[0])) @ other).toarray()
    """
    for row in range(len(result)):
        line = result[row]
        for entry in range(indptr[row], indptr[row + 1]):
            shared, weight = indices[entry], data[entry]
            for other in range(other_indptr[shared], other_indptr[shared + 1]):
                line[np.uint64(other_indices[np.uint64(other)])] += weight * other_data[np.uint64(other)]
