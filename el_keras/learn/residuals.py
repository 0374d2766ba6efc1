"""Held-out residuals as a function of the labels' covariance G = sum of p_m B_m, with their derivatives.

The shares are learned by lowering a loss of these. Both kinds give `values`, (samples, outputs);
`jacobian`, the slopes of the scores in log p, (terms, samples, outputs); and `gradient`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from el_keras.linalg import invert, means_without, members_of_groups
from el_keras.losses.mixture import RIDGE


def inverse_of(covariance: np.ndarray) -> np.ndarray:
    """From its lower half. In single precision, unless rounding then leaves it singular."""
    for precision in (np.float32, np.float64):
        try:
            return invert(covariance.T.astype(precision, order="C")).astype(np.float32, copy=False)
        except ValueError:
            continue
    raise ValueError("A prior's block is no covariance: it must be positive semi-definite.")


@dataclass(frozen=True)
class Covariance:
    """G. Its terms are the parts' blocks, each with the mixture's ridge, and last the labels' noise."""

    blocks: np.ndarray
    own_noise: np.ndarray
    weights: np.ndarray  # p
    targets: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        size, weights = len(self.own_noise), self.weights
        matrix = (weights[:-1].astype(np.float32) @ self.blocks.reshape(len(self.blocks), -1)).reshape(
            size, size
        )
        matrix += 1  # this constant stands for the intercept
        matrix[np.diag_indices(size)] += weights[-1] * self.own_noise + RIDGE * weights[:-1].sum()
        return matrix

    @cached_property
    def inverse(self) -> np.ndarray:
        return inverse_of(self.matrix)

    @cached_property
    def dual(self) -> np.ndarray:
        return self.inverse @ self.targets

    def products(self, columns: np.ndarray) -> np.ndarray:
        """p_m B_m @ columns, for each term."""
        of_parts = (self.blocks.reshape(-1, len(columns)) @ columns).reshape(len(self.blocks), *columns.shape)
        terms = np.concatenate([of_parts + RIDGE * columns, (self.own_noise[:, None] * columns)[None]])
        return (self.weights[:, None, None] * terms).astype(np.float32)

    @cached_property
    def moves(self) -> np.ndarray:
        """G^-1 p_m B_m alpha for each term, which is how far the dual falls with log p_m."""
        return np.moveaxis(np.tensordot(self.inverse, self.products(self.dual), (1, 1)), 1, 0)

    def traces(self, matrix: np.ndarray) -> np.ndarray:
        """tr(matrix @ p_m B_m), for each term."""
        own = matrix.diagonal()
        of_parts = self.blocks.reshape(len(self.blocks), -1) @ matrix.ravel(order="K")
        return self.weights * np.r_[of_parts + RIDGE * own.sum(), own @ self.own_noise]


class LeftOut:
    """Each unit is scored by all the others: r_g = H_gg^-1 alpha_g, with H = G^-1.

    `drift` is how far leaving each sample's unit out moves the mean target.
    """

    def __init__(self, covariance: Covariance, units: np.ndarray) -> None:
        self._covariance, inverse, groups = covariance, covariance.inverse, members_of_groups(units)
        self._groups = [(members, np.linalg.inv(inverse[np.ix_(members, members)])) for members in groups]
        self.values = self._by_unit(covariance.dual)
        self.drift = means_without(covariance.targets, 1 / covariance.own_noise, units)
        self.scored = np.ones(len(inverse), bool)

    def _by_unit(self, columns: np.ndarray) -> np.ndarray:
        """H_gg^-1 times each unit's rows."""
        result = columns / self._covariance.inverse.diagonal()[:, None]
        for members, inverse in self._groups:
            result[..., members, :] = inverse @ columns[..., members, :]
        return result

    @cached_property
    def jacobian(self) -> np.ndarray:
        """It leaves out the change in H_gg, but for the part that keeps the scores the same when all p grow.

        That is close enough to shape a step, whose direction comes from the exact gradient.
        """
        slopes, weights = self._by_unit(self._covariance.moves), self._covariance.weights
        return slopes - (weights / weights.sum()).astype(np.float32)[:, None, None] * slopes.sum(axis=0)

    def gradient(self, by_score: np.ndarray) -> np.ndarray:
        """In log p, of a loss with these slopes in the scores.

        As dH = -H dG H, the loss's slope in G is H u alpha' - H M H, where u_g = H_gg^-1 by_score_g and M has
        the blocks u_g r_g' on its diagonal.
        """
        covariance, weighted = self._covariance, self._by_unit(by_score)
        inverse = covariance.inverse
        product = np.sum(weighted * self.values, axis=1, keepdims=True) * inverse
        for members, _ in self._groups:
            product[members] = weighted[members] @ (self.values[members].T @ inverse[members])
        return np.tensordot(covariance.moves, weighted) - covariance.traces(inverse @ product)


class Forward:
    """Each period but the first is scored by those before it. The samples are in the order of time."""

    def __init__(self, covariance: Covariance, starts: np.ndarray) -> None:
        targets = covariance.targets
        size, outputs = targets.shape
        # With G = LL', the residuals of period b are L_bb (L^-1 Y)_b, and a corner of L solves for a past.
        factor = linalg.cholesky(covariance.matrix.astype(np.float64), lower=True)
        whitening = linalg.solve_triangular(factor, np.eye(size), lower=True).astype(np.float32)
        whitened = whitening @ targets
        duals = np.hstack([whitening[:start].T @ whitened[:start] for start in starts])
        products = covariance.products(duals).reshape(-1, size, len(starts), outputs)
        self.values, self.jacobian = (
            np.zeros_like(targets),
            np.zeros((len(products), size, outputs), np.float32),
        )
        for number, period in enumerate(map(slice, starts, [*starts[1:], size])):
            residual = factor[period, period].astype(np.float32) @ whitening[period]
            self.values[period] = residual @ targets
            self.jacobian[:, period] = residual @ products[:, :, number]
        self.scored = np.arange(size) >= starts[0]
        self.drift = np.zeros_like(targets)

    def gradient(self, by_score: np.ndarray) -> np.ndarray:
        return np.tensordot(self.jacobian, by_score)
