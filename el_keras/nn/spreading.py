"""The default step, which spreads the optimiser's moves from the rows that training has seen to all rows.

With D the table that the moves alone would give and T the seen rows, the table is the X that minimises

    |X[T] - D[T]|^2 / 2 + strength * U(X).

This is the proximal step (23) with two changes. Unseen rows are not held back, so a label reaches
far items at once. And it is taken of the sum of all moves, so that it does not matter how many batches
they came in. For a quadratic loss it is linear: a move becomes K[:, T] (K[T, T] + strength I)^-1 move.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from el_keras.backend.products import FASTEST_WIDTH
from el_keras.linalg import column_chunks, conjugate_gradients, selector
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.losses.base import padded
from el_keras.losses.quadratic import QuadraticSum
from el_keras.priors.base import Prior

NOISE_SHARE = 0.3  # the strength, as a share of a seen row's variance under K
ANCHOR_SHARE = 0.5  # how far the seen rows may leave pretrained vectors, as a share of their length
LARGE_TABLE = 1_000_000  # numbers; above this, solves are rough, and serve later steps too
# Of a large table's squared moves, this share may wait for the next step. On Cora and LastFM, under a hidden
# layer, it spares three solves in four, and after 20 epochs has moved the accuracy by 0.3 points at most.
POSTPONED_SHARE = 0.1
KEPT_TABLES = 2  # the memory of the kept solves, which is then no more than Adam's
KEPT_ENTRIES = 25_000_000  # of K[:, T], which is 100 MB
DESCENT_STEPS = 30


@dataclass(frozen=True)
class Smoother:
    """`solve` turns moves of `rows` into the move Z of the whole table."""

    rows: np.ndarray
    strength: float
    solve: Callable[[np.ndarray], np.ndarray]


class Solved:
    """Earlier solves, kept because the step is linear and an epoch's moves are much like the last one's.

    `patterns` are orthonormal moves of the seen rows, and `spreads` what each becomes in the whole table.
    """

    def __init__(self, smoother: Smoother, size: int, width: int) -> None:
        self.smoother = smoother
        self._patterns = np.zeros((len(smoother.rows), 0))
        self._room = np.empty((size, KEPT_TABLES * width), np.float32)

    @property
    def _spreads(self) -> np.ndarray:
        return self._room[:, : self._patterns.shape[1]]

    def spread(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of the moves that does not wait, and the table's move. Only what is new costs a solve."""
        moves = moves.astype(np.float64)
        rest = moves - self._patterns @ (self._patterns.T @ moves)
        energies, directions = np.linalg.eigh(rest.T @ rest)
        needed = np.cumsum(energies) > POSTPONED_SHARE * np.vdot(moves, moves)
        if needed.any():
            new = rest @ directions[:, needed] / np.sqrt(energies[needed])
            if self._patterns.shape[1] + new.shape[1] > self._room.shape[1]:
                self._keep_span(moves)
            kept = self._patterns.shape[1]
            self._room[:, kept : kept + new.shape[1]] = self.smoother.solve(new)
            self._patterns = np.hstack([self._patterns, new])
        amounts = self._patterns.T @ moves
        return self._patterns @ amounts, self._spreads @ amounts.astype(np.float32)

    def _keep_span(self, moves: np.ndarray) -> None:
        """Make room, by forgetting the patterns that these moves do not use."""
        span = np.linalg.qr(self._patterns.T @ moves)[0]
        self._room[:, : span.shape[1]] = self._spreads @ span.astype(np.float32)
        self._patterns = self._patterns @ span


class Spreader:
    """Takes the step for one loss, and keeps what is dear to compute from one `fit` to the next."""

    def __init__(self, loss: EmbeddingLoss) -> None:
        self.loss = loss
        self._solved: Solved | None = None
        self._known: tuple[np.ndarray, float] | None = None  # a table's sketch, and its U
        self._rows, self._pending = np.zeros(0, np.intp), np.zeros((0, 1))
        self.restart()

    def restart(self) -> None:
        """A new `fit` has its own seen rows. If they and the table are the same, what waited still counts."""
        self._left: np.ndarray | None = self._pending
        self._rows, self._pending = np.zeros(0, np.intp), np.zeros((0, 1))

    def __call__(
        self, before: np.ndarray | None, after: np.ndarray, seen: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The new table and the strength, given the table before and after the moves of the rows `seen`.

        `before` is None for a table that has never had this step, whose unseen rows mean nothing yet.
        """
        rows = np.union1d(self._rows, seen)
        pending = np.zeros((len(rows), after.shape[1]), after.dtype)
        pending[np.searchsorted(rows, self._rows)] = self._pending
        self._rows = rows
        if isinstance(self.loss, QuadraticLoss):
            return self._linear_step(self.loss, before, after, pending)
        target, strength = after[rows] + pending, 1 / _curvature(self.loss, after)
        table = _descend(self.loss, after, rows, target, strength)
        self._pending = target - table[rows]
        return table, strength

    def value(self, table: np.ndarray) -> float:
        """U(table). The linear step keeps track of it, since it may cost a solve with K."""
        sketch = _sketch(table)
        if self._known is None or not _alike(sketch, self._known[0]):
            self._known, self._left = (sketch, self.loss.value(table)), None
        return self._known[1]

    def _linear_step(
        self, loss: QuadraticLoss, before: np.ndarray | None, after: np.ndarray, pending: np.ndarray
    ) -> tuple[np.ndarray, float]:
        rows, large = self._rows, after.size > LARGE_TABLE
        if self._solved is None or not np.array_equal(self._solved.smoother.rows, rows):
            self._solved = Solved(_smoother(loss, rows, large), *after.shape)
            self._left = None
        smoother = self._solved.smoother
        excess = 0.0 if before is None else self.value(before) - loss.floor
        if self._left is not None and len(self._left) and before is not None:
            pending = pending + self._left
        self._left = None
        if before is None:
            before = loss.anchored(np.zeros_like(after))
        moves = after[rows] - before[rows] + pending
        taken, spread = self._solved.spread(moves) if large else (moves, smoother.solve(moves.astype(float)))
        self._pending, on_rows = moves - taken, spread[rows].astype(np.float64)
        table = spread.astype(after.dtype, copy=False)
        table += before

        # Q Z is zero off the seen rows and (move - Z) / strength on them, so U needs those rows alone.
        centre = 0.0 if loss.anchor is None else padded(loss.anchor[rows], table.shape[1])
        gradient = (taken - on_rows) / smoother.strength
        excess += float(np.vdot(gradient, before[rows] - centre + on_rows / 2))
        if (share := _share_within_reach(loss, table[rows] - centre)) < 1:
            table, excess = loss.anchored(share * loss.offset(table)), share**2 * excess
        self._known = _sketch(table), loss.floor + excess
        return table, smoother.strength


def _smoother(loss: QuadraticLoss, rows: np.ndarray, rough: bool) -> Smoother:
    if isinstance(loss, QuadraticSum) and len(loss.terms) == 1:  # a multiple has its term's step
        weight, term = loss.terms[0]
        inner = _smoother(term, rows, rough)
        return Smoother(rows, inner.strength / weight, inner.solve)
    tol = 1e-3 if rough else 1e-7
    if not loss.given_by_covariance:
        return _by_precision(loss, rows, tol, np.float32 if rough else np.float64)
    if len(rows) * (len(loss.item_set) + 2 * len(rows)) <= KEPT_ENTRIES:
        return _by_columns(loss.prior, rows)
    return _by_products(loss.prior, rows, max(tol, 1e-4))


def _by_precision(loss: QuadraticLoss, rows: np.ndarray, tol: float, dtype: type) -> Smoother:
    """Solves (Q + P / strength) Z = move / strength, where P picks the seen rows. Q may be singular."""
    diagonal = np.where(loss.precision_diagonal > 0, loss.precision_diagonal, 1.0)
    # 1 / Q_ii is a row's variance given all others. It is less than K_ii, which would cost a solve.
    strength = float(np.median(1 / diagonal[rows]))
    diagonal[rows] += 1 / strength

    def apply(columns: np.ndarray) -> np.ndarray:
        image = loss.precision_product(columns)
        image[rows] += columns[rows] / strength
        return image

    def iterate(moves: np.ndarray) -> np.ndarray:
        right: np.ndarray = np.zeros((len(diagonal), moves.shape[1]), dtype)
        right[rows] = moves / strength
        return conjugate_gradients(apply, diagonal, right, tol)

    # A shift of all rows costs a graph's loss almost nothing, and is therefore what conjugate gradients find
    # last. It is solved once, and deflated from each later solve.
    shifted = iterate(np.ones((len(rows), 1)))

    def solve(moves: np.ndarray) -> np.ndarray:
        shifts = shifted[rows].T @ moves / shifted[rows].sum()
        spread = shifted * shifts.astype(dtype)
        width = FASTEST_WIDTH if dtype is np.float32 else moves.shape[1]
        for first in range(0, moves.shape[1], width):
            part = slice(first, first + width)
            spread[:, part] += iterate(moves[:, part] - shifts[:, part])
        return spread

    return Smoother(rows, strength, solve)


def _by_columns(prior: Prior, rows: np.ndarray) -> Smoother:
    size = len(prior.item_set)
    columns = np.empty((size, len(rows)), np.float32)
    for chunk in column_chunks(len(rows), size):
        columns[:, chunk] = prior.product(selector(rows[chunk], size).toarray())
    block = columns[rows].astype(np.float64)
    strength = NOISE_SHARE * float(block.diagonal().mean()) or 1.0
    factor = linalg.cho_factor(block + strength * np.eye(len(rows)))
    return Smoother(
        rows, strength, lambda moves: columns @ linalg.cho_solve(factor, moves).astype(np.float32)
    )


def _by_products(prior: Prior, rows: np.ndarray, tol: float) -> Smoother:
    block, picks = prior.operator(rows, rough=True), selector(rows, len(prior.item_set))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(rows), 16))
    strength = NOISE_SHARE * float(np.mean(signs * block(signs))) or 1.0  # Hutchinson's estimate

    def solve(moves: np.ndarray) -> np.ndarray:
        return prior.product(picks @ conjugate_gradients(block, np.ones(len(rows)), moves, tol, strength))

    return Smoother(rows, strength, solve)


def _share_within_reach(loss: QuadraticLoss, offsets: np.ndarray) -> float:
    """The projection on a budget, which in U's own metric is a rescaling.

    Only pretrained vectors give the table a scale. Without them the next layer would undo any budget.
    """
    if loss.anchor is None or not loss.anchor.any() or not offsets.any():
        return 1.0
    typical = np.sum(loss.anchor**2) / np.count_nonzero(loss.anchor.any(axis=1))
    return ANCHOR_SHARE * float(np.sqrt(typical * len(offsets) / np.sum(offsets**2)))


def _curvature(loss: EmbeddingLoss, table: np.ndarray) -> float:
    """How fast U's gradient changes along a random direction, which stands in for Q's diagonal."""
    nudge = np.random.default_rng(0).normal(scale=float(table.std()) or 1.0, size=table.shape)
    change = loss.gradient(table + nudge) - loss.gradient(table.astype(np.float64))
    return float(np.linalg.norm(change) / np.linalg.norm(nudge)) or 1.0


def _descend(
    loss: EmbeddingLoss, start: np.ndarray, rows: np.ndarray, target: np.ndarray, strength: float
) -> np.ndarray:
    """A few L-BFGS steps towards the minimum; the next call goes on from where they end."""
    sample = loss.resampled(zlib.crc32(target.tobytes()))

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        table = flat.reshape(start.shape)
        value, gradient = sample.value_and_gradient(table)
        miss, gradient = table[rows] - target, strength * gradient
        gradient[rows] += miss
        return np.vdot(miss, miss) / 2 + strength * value, gradient.ravel()

    options = {"maxiter": DESCENT_STEPS, "gtol": 1e-10, "ftol": 1e-13}
    found = optimize.minimize(cost, start.ravel().astype(float), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(start.shape).astype(start.dtype)


def _sketch(table: np.ndarray) -> np.ndarray:
    """A few random sums of the rows, by which a table is recognised without keeping a copy."""
    return np.random.default_rng(0).standard_normal((2, len(table)), np.float32) @ table


def _alike(sketch: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.linalg.norm(sketch - other) <= 1e-5 * np.linalg.norm(other))
