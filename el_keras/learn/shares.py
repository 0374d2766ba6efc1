"""Multiple kernel learning: how much each part of U counts, and how noisy the labels are.

The logarithms of the weights lower the deviance of held-out labels, under a normal prior around the
expected shares.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from el_keras.data.labels import MULTICLASS, REGRESSION, Labels
from el_keras.learn.plan import Plan
from el_keras.learn.residuals import Covariance, Forward, LeftOut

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

    def held_out(self, covariance: Covariance) -> Forward | LeftOut:
        if not np.ptp(self.units):  # a single group can only be left out item by item
            return LeftOut(covariance, np.arange(len(self.units)))
        if not self.forward:
            return LeftOut(covariance, self.units)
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
            # The drift is always away from a label's own class, and a steep slope magnifies it. Left in the
            # scores, it would make a few labels choose too little noise, and the wrong parts.
            logits = slope * (labels.targets - spread * (held.values + held.drift))
            chances = softmax(logits, axis=1) if labels.kind == MULTICLASS else expit(logits)
            errors = counts * (chances - (labels.targets > 0))
            by_score, by_slope = slope * spread * errors, np.sum(errors * logits)
            jacobian = np.concatenate([slope * spread * held.jacobian, logits[None]], dtype=np.float32)
            if labels.kind == MULTICLASS:
                jacobian -= np.einsum("mic,ic->mi", jacobian, chances.astype(np.float32))[:, :, None]
            curvature = counts * (chances if labels.kind == MULTICLASS else chances * (1 - chances))
        lines = (jacobian * np.sqrt(curvature, dtype=np.float32)).reshape(len(jacobian), -1)
        return np.r_[held.gradient(by_score.astype(np.float32)), by_slope], lines @ lines.T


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
    # A priori half of the variance is noise. The logarithms are centre + moves @ z, for standard normal z.
    centre = np.r_[np.log(expected / expected.sum() / 2), np.log(1 / 2), 1.0]
    together = np.pad(np.eye(families.max() + 1)[families], ((0, 2), (0, 0)))
    own = np.diag(np.r_[np.full(len(expected), defaults.part_spread), 1.0, 1.0])
    moves = np.hstack([own, defaults.family_spread * together])
    precision = np.linalg.inv(moves @ moves.T)
    # A weight that starts too low has no slope to climb by, so the start is more even than the prior.
    logarithms = np.r_[np.log(np.sqrt(expected) / np.sqrt(expected).sum() / 2), centre[-2:]]
    if start is not None:
        logarithms[:-1] = np.log(start)
    for _ in range(plan.share_steps):
        gradient, hessian = objective.slopes(logarithms)
        step = np.linalg.solve(hessian + precision, gradient + precision @ (logarithms - centre))
        logarithms = logarithms - step / max(1, np.abs(step).max() / _LONGEST_STEP)
    return softmax(logarithms[:-1])
