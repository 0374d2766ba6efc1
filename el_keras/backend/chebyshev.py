"""Polynomials of a sparse symmetric matrix: their products, and their blocks a few columns at a time."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from el_keras.backend.products import multiply, share_out, unsigned

_LANES = 32  # columns; their sums fill half of the processor's vector registers
_CACHE_LINE = 64  # bytes


class Chebyshev:
    """The Chebyshev polynomials T_k of a matrix S, which is given as 2S."""

    def __init__(self, twice: sparse.csr_array) -> None:
        self._twice = twice

    def product(self, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The sum of coefficients[k] T_k @ columns, in the columns' precision, by Clenshaw's recurrence."""
        first, *middle, last = coefficients.tolist()
        columns = np.ascontiguousarray(columns)
        current, previous = last * columns, np.zeros_like(columns)
        for coefficient in reversed(middle):
            np.subtract(coefficient * columns, previous, out=previous)
            current, previous = multiply(self._twice, current, previous), current
        return multiply(self._twice, current / 2, first * columns - previous)

    def terms(self, count: int, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These rows of T_k @ columns, for each k below `count`."""
        previous, current = columns.copy(), multiply(self._twice, columns / 2)
        found = [previous[rows], current[rows]]
        for _ in range(count - 2):
            previous, current = current, multiply(self._twice, current, np.negative(previous, out=previous))
            found.append(current[rows])
        return np.array(found)

    @cached_property
    def _ordered(self) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        """Each row's place, and the matrix in that order.

        In order of length the hubs share the cache, and the processor can foresee where each row ends.
        """
        order = np.argsort(-np.diff(self._twice.indptr), kind="stable")
        place, ordered = np.argsort(order), self._twice[order]
        indices = place.astype(ordered.indices.dtype)[ordered.indices]
        return place, (ordered.indptr, unsigned(indices), ordered.data.astype(np.float32, copy=False))

    def blocks(self, table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each line of `table`, the block of the sum of line[k] T_k. The degree is at least 2."""
        place, (pointers, indices, data) = self._ordered
        blocks = np.empty((len(table), len(rows), len(columns)), np.float32)
        wanted, back = np.unique(place[rows], return_inverse=True)
        columns, table = place[columns], table.astype(np.float32)

        def fill(first: int, last: int) -> None:
            previous, current = _aligned(len(place)), _aligned(len(place))
            sums = np.empty((len(table), len(wanted), _LANES), np.float32)
            for start in range(first * _LANES, last * _LANES, _LANES):
                part = columns[start : start + _LANES]
                _sum_terms(pointers, indices, data, table, wanted, part, previous, current, sums)
                blocks[:, :, start : start + _LANES] = sums[:, back, : len(part)]

        groups = -(-len(columns) // _LANES)
        share_out(fill, np.arange(groups + 1) * len(indices), _LANES)
        return blocks


def _aligned(size: int) -> np.ndarray:
    """Rows that each begin a cache line."""
    memory = np.empty(size * _LANES + _CACHE_LINE, np.float32)
    skipped = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[skipped : skipped + size * _LANES].reshape(size, _LANES)


def _lower_recurrence(
    typing: Any, indices: Any, data: Any, start: Any, stop: Any, current: Any, previous: Any, row: Any
) -> Any:
    """previous[row] = data[start:stop] @ current[indices[start:stop]] - previous[row].

    Numba would store the sums after each entry. As one vector of LLVM's they stay in registers.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        indices, data, current, previous = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data for k in (0, 1, 4, 5)
        )
        vector, number = ir.VectorType(ir.FloatType(), _LANES), ir.IntType(32)
        current, previous = (builder.bitcast(each, vector.as_pointer()) for each in (current, previous))
        target = builder.gep(previous, [arguments[6]])
        total = cgutils.alloca_once_value(builder, builder.fneg(builder.load(target, align=4)))
        with cgutils.for_range(builder, arguments[3], start=arguments[2]) as loop:
            index, weight = (builder.load(builder.gep(each, [loop.index])) for each in (indices, data))
            line = builder.load(builder.gep(current, [builder.zext(index, cgutils.intp_t)]), align=4)
            first = builder.insert_element(vector(None), weight, number(0))
            weights = builder.shuffle_vector(first, first, ir.VectorType(number, _LANES)(None))
            term = builder.fmul(weights, line, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        builder.store(builder.load(total), target, align=4)

    return numba.void(indices, data, numba.intp, numba.intp, current, previous, numba.intp), emit


_recur: Any = intrinsic(_lower_recurrence)


@numba.njit(cache=True, fastmath=True, nogil=True)
def _sum_terms(
    pointers: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    previous: np.ndarray,
    current: np.ndarray,
    sums: np.ndarray,
) -> None:
    """T_k = 2S T_(k-1) - T_(k-2). The first two are known, and the last is needed only at `rows`.

    Reference:
        twice = sparse.csr_array((data, indices, pointers), (len(current), len(current)))
        values, vectors = np.linalg.eigh(twice.toarray() / 2)
        filters = np.polynomial.chebyshev.chebval(values, table.T)
        sums[:] = 0
        sums[:, :, : len(columns)] = filters[:, None] * vectors[rows] @ vectors[columns].T
    """
    previous.fill(0)
    current.fill(0)
    sums.fill(0)
    for lane, column in enumerate(columns):
        previous[column, lane] = 1
        for entry in range(pointers[column], pointers[column + 1]):
            current[indices[entry], lane] += data[entry] / 2
    last, everywhere = table.shape[1] - 1, np.arange(len(current))
    for k in range(last + 1):
        if k > 1:
            for row in rows if k == last else everywhere:
                _recur(indices, data, pointers[row], pointers[row + 1], current, previous, row)
            previous, current = current, previous
        term = current if k else previous
        for line in range(len(table)):
            coefficient = table[line, k]
            for place in range(len(rows) if coefficient else 0):
                source, target = term[rows[place]], sums[line, place]
                for lane in range(len(target)):
                    target[lane] += coefficient * source[lane]
