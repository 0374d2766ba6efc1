"""The squared surrogate under a dense block of K: one factor gives the fit and every held-out score."""

from __future__ import annotations

import numpy as np
from scipy import linalg

SINGLE_PRECISION = 2500  # samples; above this the factor takes half the time and memory


def precision_for(size: int) -> type[np.floating]:
    return np.float32 if size > SINGLE_PRECISION else np.float64


class DenseFit:
    """Minimises sum (y - f - b)^2 / noise + f'Qf, given the samples' block of K and each one's noise.

    With G = block + diag(noise), `dual` is A = G^-1 (Y - b), and f = K[:, samples] A. The block is
    overwritten.
    """

    def __init__(self, block: np.ndarray, noise: np.ndarray, targets: np.ndarray) -> None:
        block[np.diag_indices(len(block))] += noise
        try:
            self._factor = linalg.cholesky(block.T, lower=True, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            raise ValueError(
                "The prior's block is no covariance: it must be finite, symmetric and positive semi-definite."
            ) from None
        self.targets, mean = targets, targets.mean(axis=0)
        solved = self.solve(np.column_stack([np.ones(len(targets)), targets - mean]))
        level = solved[:, 1:].sum(axis=0) / solved[:, 0].sum()
        self.intercept, self.dual = mean + level, solved[:, 1:] - solved[:, :1] * level

    def solve(self, right: np.ndarray) -> np.ndarray:
        """G^-1 @ right."""
        factor = self._factor, True
        return linalg.cho_solve(factor, right.astype(self._factor.dtype), check_finite=False).astype(
            np.float64
        )

    def left_out(self, groups: np.ndarray) -> np.ndarray:
        """Each sample's score when its group is left out and the intercept kept: Y_g - (G^-1)_gg^-1 A_g.

        This uses up the factor.
        """
        (invert,) = linalg.get_lapack_funcs(["trtri"], [self._factor])
        inverse = invert(self._factor, lower=True, overwrite_c=True)[0].T  # G^-1 = inverse @ inverse'
        del self._factor
        residuals = self.dual / np.einsum("ij,ij->i", inverse, inverse)[:, None]
        order = np.argsort(groups, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            if len(members) > 1:
                lines = inverse[members].astype(np.float64)
                residuals[members] = np.linalg.solve(lines @ lines.T, self.dual[members])
        return self.targets - residuals


def scores_without(
    block: np.ndarray,
    noise: np.ndarray,
    targets: np.ndarray,
    train: np.ndarray,
    held: np.ndarray,
    change: np.ndarray | None = None,
    share: float = 0.0,
) -> np.ndarray:
    """The scores at the positions `held` of a fit on the positions `train`, under block + share * change."""

    def part(rows: np.ndarray) -> np.ndarray:
        taken = block[np.ix_(rows, train)]
        if change is not None and share:
            for line, row in zip(taken, rows, strict=True):  # spares two temporary blocks
                line += share * change[row, train]
        return taken

    fit = DenseFit(part(train), noise[train], targets[train])
    return part(held) @ fit.dual.astype(block.dtype) + fit.intercept
