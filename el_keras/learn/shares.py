"""Multiple kernel learning: how much each part of U counts, and how noisy the labels are.

The logarithms of the weights lower the sum of three costs: the deviance of held-out labels, a share of the
negative log marginal likelihood, and a prior around the expected shares.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from el_keras.data.labels import MULTICLASS, REGRESSION, Labels
from el_keras.learn.plan import Plan
from el_keras.learn.residuals import Covariance, Forward, LeftOut
from el_keras.linalg import members_of_groups

_LONGEST_STEP = 2.0  # in any logarithm
_INNER_PERIODS = 6


@dataclass(frozen=True)
class Objective:
    """The cost of the labels, in the logarithms of the parts' weights, the noise and the logits' slope.

    `units` are held out together; if `forward`, they are periods, and the samples are in their order.
    """

    blocks: np.ndarray
    labels: Labels
    units: np.ndarray
    forward: bool
    likelihood_weight: float

    def held_out(self, covariance: Covariance) -> Forward | LeftOut:
        if not np.ptp(self.units):  # a single group can only be left out item by item
            return LeftOut(covariance, [])
        if not self.forward:
            return LeftOut(covariance, members_of_groups(self.units))
        starts = np.flatnonzero(np.diff(self.units)) + 1
        return Forward(covariance, starts[len(starts) // 4 :: 1 + len(starts) // (_INNER_PERIODS + 2)])

    def slopes(self, logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient, and the Gauss-Newton approximation of the second derivatives."""
        labels, (*weights, slope) = self.labels, np.exp(logarithms)
        standard, spread = standardised(labels)
        own_noise = labels.weights.mean() / labels.weights
        covariance = Covariance(self.blocks, own_noise, np.array(weights), standard)
        held = self.held_out(covariance)
        counts = (held.scored / own_noise)[:, None]
        if labels.kind == REGRESSION:  # the deviance is n/2 times the log of the squared error
            curvature = counts / (np.sum(counts * held.values**2) / counts.sum() + 1e-12)
            by_score, by_slope = -curvature * held.values, 0.0
            jacobian = np.concatenate([held.jacobian, np.zeros_like(held.values)[None]])
        else:
            logits = slope * (labels.targets - spread * held.values)
            chances = softmax(logits, axis=1) if labels.kind == MULTICLASS else expit(logits)
            errors = counts * (chances - (labels.targets > 0))
            by_score, by_slope = slope * spread * errors, np.sum(errors * logits)
            jacobian = np.concatenate([slope * spread * held.jacobian, logits[None]], dtype=np.float32)
            if labels.kind == MULTICLASS:
                jacobian -= np.einsum("mic,ic->mi", jacobian, chances.astype(np.float32))[:, :, None]
            curvature = counts * (chances if labels.kind == MULTICLASS else chances * (1 - chances))
        lines = (jacobian * np.sqrt(curvature, dtype=np.float32)).reshape(len(jacobian), -1)
        hessian = (lines @ lines.T).astype(np.float64)

        # The likelihood's cost for one output is (y'alpha + log det G) / 2.
        (products, moves), half = covariance.moves, self.likelihood_weight / 2
        gradient = held.gradient(by_score.astype(np.float32), half)
        gradient -= half * np.tensordot(products, covariance.dual) / standard.shape[1]
        hessian[:-1, :-1] += half * np.tensordot(products, moves, ((1, 2), (1, 2))) / standard.shape[1]
        return np.r_[gradient, by_slope], hessian


def standardised(labels: Labels) -> tuple[np.ndarray, float]:
    """The targets at unit variance; for classes also the one spread that they were divided by."""
    centred = (labels.targets - labels.mean) / labels.units[1]
    spreads = np.sqrt(np.mean(centred**2, axis=0 if labels.kind == REGRESSION else None))
    spreads = np.where(spreads > 0, spreads, 1)
    return (centred / spreads).astype(np.float32), float(spreads.mean())


def learn_shares(
    objective: Objective,
    expected: np.ndarray,
    families: np.ndarray,
    plan: Plan,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """The parts' shares of the labels' variance, and last that of the noise. They sum to one.

    `start` is such a result, to go on from.
    """
    defaults = plan.defaults
    # A priori half of the variance is noise. The logarithms are centre + moves @ z, with Student's t for z.
    centre = np.r_[np.log(expected / expected.sum() / 2), np.log(1 / 2), 1.0]
    together = np.pad(np.eye(families.max() + 1)[families], ((0, 2), (0, 0)))
    own = np.diag(np.r_[np.full(len(expected), defaults.part_spread), 1.0, 1.0])
    moves = np.hstack([own, defaults.family_spread * together])
    variances = np.ones(moves.shape[1])
    # A weight that starts too low has no slope to climb by, so the start is more even than the prior.
    logarithms = np.r_[np.log(np.sqrt(expected) / np.sqrt(expected).sum() / 2), centre[-2:]]
    if start is not None:
        logarithms[:-1] = np.log(start)
    for _ in range(plan.share_steps):
        gradient, hessian = objective.slopes(logarithms)
        precision = np.linalg.inv((moves * variances) @ moves.T)
        step = np.linalg.solve(hessian + precision, gradient + precision @ (logarithms - centre))
        logarithms = logarithms - step / max(1, np.abs(step).max() / _LONGEST_STEP)
        # Student's t is a normal distribution whose variance grows with what it has already seen.
        variances = 1 + (variances * (moves.T @ precision @ (logarithms - centre))) ** 2 / defaults.tail
    return softmax(logarithms[:-1])
