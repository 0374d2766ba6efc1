"""The Gaussian fit of solvers/gaussian.py by products with K alone, where its block is out of reach.

With D = diag(sqrt(w)), and P the projection that takes the intercept out, the dual is alpha = D z for
(P D K D P + s I) z = P D y, where s is the noise of a label of weight one.
Each column is a problem of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from el_keras import _progress
from el_keras.linalg import column_chunks, column_dots, conjugate_gradients, ratio
from el_keras.priors.base import Operator

FIT_TOL, PATH_TOL = 1e-3, 1e-2  # of the residual, beside the targets
_MOST_STEPS = 300


class _System:
    def __init__(self, multiply: Operator, weights: np.ndarray, targets: np.ndarray) -> None:
        self._multiply, self._roots, self._shares = multiply, np.sqrt(weights), weights / weights.sum(axis=0)
        self.level = self.mean(targets)
        centred = self._roots * (targets - self.level)
        self.unit = np.where(centred.any(axis=0), np.abs(centred).max(axis=0), 1)
        self.right = centred / self.unit

    def mean(self, columns: np.ndarray) -> np.ndarray:
        return np.sum(self._shares * columns, axis=0)

    def dual(self, solution: np.ndarray) -> np.ndarray:
        """D P z, which sums to zero."""
        dual = self._roots * solution
        return dual - self._shares * dual.sum(axis=0)

    def apply(self, solution: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P D K D P z, and the scores that z gives all samples, less their weighted mean."""
        _progress.step()
        scores = self._multiply(self.dual(solution))
        scores = scores - self.mean(scores)
        return self._roots * scores, scores


@dataclass(frozen=True)
class IterativeFit:
    """The scores are K[:, samples] @ dual + intercept."""

    targets: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray

    @classmethod
    def of(cls, multiply: Operator, noise: np.ndarray, targets: np.ndarray) -> IterativeFit:
        """By conjugate gradients. `multiply` applies K[samples, samples]."""
        usual, duals = float(noise.mean()), []
        weights = usual / noise[:, None]
        for part in column_chunks(targets.shape[1], len(targets)):
            duals.append(dual_of(multiply, weights, targets[:, part], usual, FIT_TOL))
        dual = np.hstack(duals)
        unit = np.abs(dual).max() or 1.0
        residuals = targets - unit * multiply(dual / unit).astype(np.float64)
        return cls(targets, dual, np.average(residuals, axis=0, weights=weights[:, 0]))


def dual_of(
    multiply: Operator, weights: np.ndarray, targets: np.ndarray, noise: float, tol: float
) -> np.ndarray:
    system, diagonal = _System(multiply, weights, targets), np.ones(len(targets))
    solution = conjugate_gradients(lambda each: system.apply(each)[0], diagonal, system.right, tol, noise)
    return system.unit * system.dual(solution)


def scores_by_noise(
    multiply: Operator, weights: np.ndarray, targets: np.ndarray, rows: np.ndarray, noises: Sequence[float]
) -> Iterator[np.ndarray]:
    """For each noise in turn, the scores of the samples at `rows`. A sample of weight zero is held out.

    All noises share one run of Lanczos's method, which goes on only as far as the present one needs.
    """
    system = _System(multiply, weights, targets)
    size = np.linalg.norm(system.right, axis=0)
    current, previous = ratio(system.right, size), np.zeros_like(system.right)
    diagonal, beside, images = list[np.ndarray](), [np.zeros_like(size)], list[np.ndarray]()
    for noise in noises:
        while True:
            if diagonal:
                solution = _tridiagonal_solve(np.array(diagonal) + noise, np.array(beside[1:-1]))
                if np.all(np.abs(beside[-1] * solution[-1]) <= PATH_TOL) or len(diagonal) >= _MOST_STEPS:
                    break
            image, scores = system.apply(current)
            images.append(scores[rows].astype(np.float32))
            diagonal.append(column_dots(image, current))
            image -= diagonal[-1] * current + beside[-1] * previous
            beside.append(np.linalg.norm(image, axis=0))
            previous, current = current, ratio(image, beside[-1])
        summed = sum(weight * image for weight, image in zip(solution, images, strict=True))
        yield system.level + system.unit * size * summed


def _tridiagonal_solve(diagonal: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """T^-1 e_1 for each column's symmetric T, by elimination from the last row up."""
    pivots = diagonal.copy()
    for row in reversed(range(len(beside))):
        pivots[row] -= beside[row] ** 2 / pivots[row + 1]
    return np.cumprod(np.vstack([1 / pivots[:1], -beside.reshape(pivots[1:].shape) / pivots[1:]]), axis=0)
