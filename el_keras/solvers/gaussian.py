"""The squared surrogate under a quadratic loss is regression with a Gaussian process of kernel K = Q^-1.

The references are to Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from el_keras.linalg import column_dots, members_of_groups


@dataclass(frozen=True)
class GaussianFit:
    """Minimises sum (y - f - b)^2 / noise + f'Qf over the function f and the intercept b.

    With G = K[samples, samples] + diag(noise) = LL', the dual is alpha = G^-1 (Y - b), and f is
    K[:, samples] alpha (algorithm 2.1). The intercept has a flat prior (section 2.7).
    Every `cross` is a block of K with a row for each sample and a column for each item that is asked about.
    """

    factor: np.ndarray  # L, in the precision of the block
    targets: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray
    solved_ones: np.ndarray  # G^-1 1

    @classmethod
    def of(cls, block: np.ndarray, noise: np.ndarray, targets: np.ndarray) -> GaussianFit:
        """The factor takes the place of `block` in memory."""
        return cls._solved(_cholesky(block, noise), targets)

    @classmethod
    def _solved(cls, factor: np.ndarray, targets: np.ndarray) -> GaussianFit:
        # Measured from the first sample's, equal targets are exactly zero, and so is their dual.
        first = targets[0] + (targets - targets[0]).mean(axis=0)
        right = np.column_stack([np.ones(len(targets)), targets - first])
        unit = np.where((largest := np.abs(right).max(axis=0)) > 0, largest, 1)
        solved = unit * linalg.cho_solve(
            (factor, True), (right / unit).astype(factor.dtype), check_finite=False
        )
        ones, level = solved[:, 0], solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
        return cls(factor, targets, solved[:, 1:] - np.outer(ones, level), first + level, ones)

    def with_labels(
        self, cross: np.ndarray, block: np.ndarray, noise: np.ndarray, targets: np.ndarray
    ) -> GaussianFit:
        """The fit on these samples and then more, whose own block of K is overwritten. L is only extended."""
        size, whitened = len(self.factor), self.whitened(cross)
        block -= whitened.T @ whitened
        factor = np.zeros((size + len(block),) * 2, self.factor.dtype, order="F")
        factor[:size, :size], factor[size:, :size] = self.factor, whitened.T
        factor[size:, size:] = _cholesky(block, noise)
        return self._solved(factor, np.vstack([self.targets, targets]))

    def scores(self, cross: np.ndarray) -> np.ndarray:
        unit = np.abs(self.dual).max() or 1.0  # keeps any scale of values within single precision
        return unit * ((self.dual / unit).T.astype(cross.dtype) @ cross).T.astype(np.float64) + self.intercept

    def variance(self, cross: np.ndarray, prior_variance: np.ndarray) -> np.ndarray:
        """Of each item's score, without the noise of a label (equation 2.42)."""
        whitened = self.whitened(cross)
        of_intercept = (1 - self.solved_ones @ cross) ** 2 / self.solved_ones.sum()
        return np.maximum(prior_variance - column_dots(whitened, whitened), 0) + of_intercept

    def held_out(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last samples' scores, each by the fit without its group, and the variances of their labels.

        `groups` has a number for each of those samples. With H = G^-1 less the part that the intercept
        takes, a group's residuals are H_gg^-1 alpha_g, and H_gg^-1 is their covariance (equation 5.12).
        """
        last = slice(len(self.factor) - len(groups), None)
        # L^-1 is triangular, so its last columns come from the last corner of L alone.
        (invert,) = linalg.get_lapack_funcs(["trtri"], [self.factor])
        inverse = invert(self.factor[last, last], lower=True)[0].T
        shared, dual = self.solved_ones[last] / np.sqrt(self.solved_ones.sum()), self.dual[last]
        variances = 1 / np.maximum(np.einsum("ij,ij->i", inverse, inverse) - shared**2, 1e-30)
        residuals = dual * variances[:, None]
        for members in members_of_groups(groups):
            lines = inverse[members].astype(np.float64)
            covariance = np.linalg.inv(lines @ lines.T - np.outer(shared[members], shared[members]))
            residuals[members], variances[members] = covariance @ dual[members], covariance.diagonal()
        return self.targets[last] - residuals, variances

    def whitened(self, cross: np.ndarray) -> np.ndarray:
        """L^-1 @ cross, whose inner products are what the labels take off the items' covariance."""
        right = cross.astype(self.factor.dtype, copy=False)
        return linalg.solve_triangular(self.factor, right, lower=True, check_finite=False)


def _cholesky(block: np.ndarray, noise: np.ndarray) -> np.ndarray:
    block[np.diag_indices(len(block))] += noise
    try:
        return linalg.cholesky(block.T, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise ValueError(
            "The prior's block is no covariance: it must be finite, symmetric and positive semi-definite."
        ) from None
