"""A few more labels on the same sources, without a solve for all of them.

The dual is corrected at the new labels and at the earlier ones that are most like them, and stays elsewhere.
That is exact while the labels are few, and else one step of block Gauss-Seidel. A new label is scored by the
model as it was, which never saw it, so no label has to be held out again.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from el_keras.data.labels import Labels
from el_keras.learn.calibration import Calibration
from el_keras.learn.decision import typicality
from el_keras.learn.estimate import Beliefs, Estimate, estimate
from el_keras.learn.folds import Fold, Folds, Structure
from el_keras.learn.held_out import HeldOut
from el_keras.learn.judge import Judge
from el_keras.learn.metric import Answers, Metric
from el_keras.learn.plan import Plan
from el_keras.priors.base import Prior, symmetric_block
from el_keras.solvers.gaussian import GaussianFit

_NEAREST = 8  # earlier labels for each new one
_FEWEST_NEAREST = 150


def correction(
    prior: Prior, samples: Labels, noise: float, changed: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, GaussianFit]:
    """The rows of a fit whose scores add to the model's, given what it lacks at the samples `changed`."""
    others = np.setdiff1d(np.arange(len(samples.rows)), changed)
    block = prior.block(samples.rows[others], samples.rows[changed])
    likeness = np.abs(block - np.median(block, axis=1, keepdims=True) * (len(changed) > 2))
    ranks = np.argsort(np.argsort(-likeness, axis=0), axis=0).min(axis=1)
    near = others[np.argsort(ranks, kind="stable")[: max(_NEAREST * len(changed), _FEWEST_NEAREST)]]
    used = np.r_[changed, near]
    noises = noise * samples.weights.mean() / samples.weights[used]
    targets = np.pad(residuals, ((0, len(near)), (0, 0)))
    rows = samples.rows[used]
    return rows, GaussianFit.of(symmetric_block(prior, rows, np.float64), noises, targets)


def with_held_out(held_out: HeldOut, scores: np.ndarray, judged: np.ndarray) -> HeldOut:
    """With further samples at the end, which had these scores before their labels were known."""
    added = len(held_out.units) + np.arange(len(scores))
    return replace(
        held_out,
        positions=np.r_[held_out.positions, added],
        scores=np.vstack([held_out.scores, scores]),
        units=np.r_[held_out.units, added],
        judged=np.r_[held_out.judged, judged],
    )


def estimate_again(
    samples: Labels, held_out: HeldOut, calibration: Calibration | None, others: np.ndarray, plan: Plan
) -> Estimate:
    """From the held-out scores as they stand. `others` are the scores of some unlabelled items."""
    positions, scores = held_out.positions[held_out.judged], held_out.scores[held_out.judged]
    units, fold = held_out.units, Fold(positions[:0], positions)
    labels = Folds(samples, Structure(), units, units, [fold], [], None, np.zeros(len(units), bool), False)
    judge = Judge(labels, plan.defaults.bias_variance)
    if calibration is None:
        size = samples.units[1] * np.sqrt(
            np.mean(((judge.held.targets - scores) / samples.units[1]) ** 2, axis=0)
        )
        held, unlabelled = (Beliefs(Answers(s), np.broadcast_to(size, s.shape)) for s in (scores, others))
    else:
        level = 0 if held_out.prevalence is None else held_out.prevalence / calibration.slope
        logits = (calibration.logits(each - level) for each in (scores, others))
        held = Beliefs(
            Answers(scores, calibration.probabilities(scores)),
            calibration.probabilities(scores - level),
            typicality(*logits) if len(others) > 1 else 1.0,
        )
        unlabelled = Beliefs(Answers(others, chances := calibration.probabilities(others)), chances)
    return estimate(judge, Metric(plan.scoring, samples), held, unlabelled if len(others) else None, plan)
