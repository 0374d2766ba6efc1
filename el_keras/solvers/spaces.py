"""Ways to hold a function f on the items, always as the pair (f, Qf).

A solver moves that pair and never needs both Q and its inverse.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from el_keras.linalg import column_dots, ratio, selector, total
from el_keras.losses import QuadraticLoss
from el_keras.losses.mixture import Mixture
from el_keras.losses.quadratic import PrecisionLoss
from el_keras.priors.base import Operator

Pair = tuple[np.ndarray, np.ndarray]


class Space(Protocol):
    size: int
    # How far the preconditioner's norm of a residual may fall short of its norm under Q^-1.
    understatement: float

    def gather(self, values: np.ndarray) -> np.ndarray:
        """f at each sample."""

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        """The transpose of `gather`."""

    def precondition(self, residual: np.ndarray, curvature: np.ndarray) -> Pair:
        """(z, Qz) for a z close to (Q + curvature)^-1 residual."""

    def energy(self, residual: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
        """r'Q^-1 r for each column, to within about `accuracy`."""

    def everywhere(self, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """f at every item."""


def make_space(loss: QuadraticLoss, rows: np.ndarray, rough: bool = False) -> Space:
    """`rough` allows single precision, which is enough to choose a model but not to certify one."""
    if isinstance(loss, Mixture):
        # A part with a sparse Q is cheaper to hold at every item than to solve with at each step.
        sparse = [term for term in loss.terms if isinstance(term[1], PrecisionLoss)]
        if sparse and (len(sparse) < len(loss.terms) or loss.ridge == 0):
            rest = [term for term in loss.terms if not isinstance(term[1], PrecisionLoss)]
            parts = sparse + [(1.0, Mixture(rest, loss.ridge))] if rest else sparse
            return MixedSpace([(weight, make_space(part, rows, rough)) for weight, part in parts])
    if isinstance(loss, PrecisionLoss):
        return ItemSpace(loss, rows)
    return KernelSpace(loss, rows, loss.prior.operator(rows, rough))


def dual_norm(space: Space, dual: np.ndarray, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """The square root of a'Ka for each column.

    With r = a - Qz, a'Ka is z'Qz + 2 z'r + r'Kr for any z. Near a solution r is tiny, so the one term
    that needs a solve needs only a rough one. `values` is that z, and `gradients` is Qz.
    """
    residual, known = space.scatter(dual) - gradients, column_dots(values, gradients)
    square = known + 2 * column_dots(values, residual) + space.energy(residual, 1e-11 * known)
    return np.sqrt(np.maximum(square, 0))


class ItemSpace:
    """f at every item, through sparse products with Q."""

    understatement = 1e3

    def __init__(self, loss: PrecisionLoss, rows: np.ndarray) -> None:
        self.loss, self.rows, self.size = loss, rows, len(loss.ids)
        self._selector = selector(rows, self.size)

    def gather(self, values: np.ndarray) -> np.ndarray:
        return values[self.rows]

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        return self._selector @ per_sample

    def precondition(self, residual: np.ndarray, curvature: np.ndarray) -> Pair:
        direction = residual / (self.loss.precision_diagonal[:, None] + curvature)
        return direction, self.loss.precision_product(direction)

    def energy(self, residual: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
        most = self.understatement * column_dots(residual, residual / self.loss.precision_diagonal[:, None])
        tol = float(np.sqrt(np.clip(ratio(accuracy, most).min(), 1e-14, 0.1)))  # the error goes as its square
        return column_dots(residual, self.loss.solve(residual, tol))

    def everywhere(self, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return values


class SampleSpace:
    """f at the samples only, through products with the kernel K = Q^-1[s_i, s_j] of (17)."""

    understatement = 1.0

    def __init__(self, size: int, multiply: Operator) -> None:
        self.size, self._multiply = size, multiply

    def gather(self, values: np.ndarray) -> np.ndarray:
        return values

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        return per_sample

    def precondition(self, residual: np.ndarray, curvature: np.ndarray) -> Pair:
        return self._multiply(residual).astype(np.float64, copy=False), residual.copy()

    def energy(self, residual: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
        return column_dots(residual, self._multiply(residual))

    def everywhere(self, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return values


class KernelSpace(SampleSpace):
    """A `SampleSpace` whose samples are some of a loss's items."""

    def __init__(self, loss: QuadraticLoss, rows: np.ndarray, multiply: Operator) -> None:
        super().__init__(len(rows), multiply)
        self.loss, self.rows = loss, rows

    def everywhere(self, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return self.loss.prior.product(selector(self.rows, len(self.loss.ids)) @ gradients)


class MixedSpace:
    """f as a sum of parts, each held in its own space and charged Q_k / w: the kernel is sum w K_k."""

    def __init__(self, parts: Sequence[tuple[float, Space]]) -> None:
        ends = np.cumsum([0] + [space.size for _, space in parts])
        self._parts = [(weight, space, slice(*ends[k : k + 2])) for k, (weight, space) in enumerate(parts)]
        self.size = int(ends[-1])
        self.understatement = max(space.understatement for _, space in parts)

    def gather(self, values: np.ndarray) -> np.ndarray:
        return np.sum([space.gather(values[part]) for _, space, part in self._parts], axis=0)

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        return np.vstack([space.scatter(per_sample) for _, space, _ in self._parts])

    def precondition(self, residual: np.ndarray, curvature: np.ndarray) -> Pair:
        # The parts can trade f among themselves at no change in the risk, so no part feels its curvature.
        pairs = [space.precondition(residual[part], 0 * curvature[part]) for _, space, part in self._parts]
        directions = [weight * pair[0] for (weight, _, _), pair in zip(self._parts, pairs, strict=True)]
        return np.vstack(directions), np.vstack([pair[1] for pair in pairs])

    def energy(self, residual: np.ndarray, accuracy: np.ndarray) -> np.ndarray:
        return total(
            weight * space.energy(residual[part], accuracy / weight) for weight, space, part in self._parts
        )

    def everywhere(self, values: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return np.sum(
            [space.everywhere(values[part], weight * gradients[part]) for weight, space, part in self._parts],
            axis=0,
        )
