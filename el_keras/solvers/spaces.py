"""Two ways to hold a function f on the items, always as the pair (f, Qf).

A solver moves that pair and never needs Q and its inverse both.
"""

from typing import Protocol

import numpy as np
from scipy import sparse

from el_keras.linalg import column_dots
from el_keras.losses import QuadraticLoss


class Space(Protocol):
    size: int

    def gather(self, values: np.ndarray) -> np.ndarray:
        """f at each sample."""

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        """The transpose of `gather`."""

    def precondition(self, residual: np.ndarray, curvature: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """(z, Qz) for a z close to (Q + curvature)^-1 residual."""

    def dual_norm(self, per_sample: np.ndarray) -> np.ndarray:
        """The square root of a'Ka for each column, with K = Q^-1 at the samples."""

    def everywhere(self, values: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        """f at every item."""


def selector(rows: np.ndarray, size: int) -> sparse.csr_array:
    """The matrix that adds each sample's value to its item's row."""
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(size, len(rows)))


class ItemSpace:
    """f at every item, through sparse products with Q."""

    def __init__(self, loss: QuadraticLoss, rows: np.ndarray) -> None:
        self.loss, self.rows, self.size = loss, rows, len(loss.ids)
        self._selector = selector(rows, self.size)

    def gather(self, values: np.ndarray) -> np.ndarray:
        return values[self.rows]

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        return self._selector @ per_sample

    def precondition(self, residual: np.ndarray, curvature: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        direction = residual / (self.loss._diagonal[:, None] + curvature)
        return direction, self.loss._apply(direction)

    def dual_norm(self, per_sample: np.ndarray) -> np.ndarray:
        spread = self.scatter(per_sample)
        return np.sqrt(np.maximum(column_dots(spread, self.loss._solve(spread)), 0))

    def everywhere(self, values: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        return values


class KernelSpace:
    """f at the samples only, through the dense kernel K = Q^-1[s_i, s_j] of (17)."""

    def __init__(self, loss: QuadraticLoss, rows: np.ndarray) -> None:
        self.loss, self.rows, self.size = loss, rows, len(rows)
        self.kernel = np.empty((self.size, self.size))
        for sample, row in enumerate(rows):  # several times faster than one fancy index
            np.take(loss._inverse[row], rows, out=self.kernel[sample], mode="clip")

    def gather(self, values: np.ndarray) -> np.ndarray:
        return values

    def scatter(self, per_sample: np.ndarray) -> np.ndarray:
        return per_sample

    def precondition(self, residual: np.ndarray, curvature: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        return self.kernel @ residual, residual.copy()

    def dual_norm(self, per_sample: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(column_dots(per_sample, self.kernel @ per_sample), 0))

    def everywhere(self, values: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        return self.loss._solve(selector(self.rows, len(self.loss.ids)) @ pulls)
