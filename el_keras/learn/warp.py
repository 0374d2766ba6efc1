"""Tames wild values and chooses the warp, both by a pilot fit.

The pilot tries each of `_KNEES`. A warp must lower its leave-one-out error by `_LEAST_GAIN` and by half a
standard error. A label is wild if its error is `_WILD` times the second to fifth largest, a later one as the
labels grow from ten to thousands.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.blocks import Blocks
from el_keras.learn.candidates import divided
from el_keras.learn.folds import Folds
from el_keras.learn.metric import Metric
from el_keras.linalg import ratio
from el_keras.model.model import Model
from el_keras.model.warp import Warp
from el_keras.solvers.gaussian import GaussianFit
from el_keras.sources.parts import Parts

_PILOT_LABELS = 300
_EXTREME_LABELS = 8  # that the pilot has in any case
_NOISES = (0.01, 0.05, 0.25, 1.25, 6.0)  # of the pilot, whose kernel has unit variance
_KNEES = (np.inf, 6.0, 2.0, 0.6, 0.2, 0.06)  # times the typical magnitude
_TAMING_KNEE = 4.0  # likewise; under it a real long tail has no gaps
_WILD = 3.0  # times the error that a few other labels reach
_TAMING_ROUNDS = 3
_LEAST_GAIN = 0.01  # of the error, for which a warp is worth explaining


def warped(parts: Parts, ways: Sequence[Folds]) -> Sequence[Folds]:
    """The folds, with values as they are to be fitted. Losses that the user wrote out get only the floor."""
    plan, given = parts.plan, ways[0].labels
    if given.kind != REGRESSION:
        return ways
    labels, knee = given, np.full(plan.outputs, np.inf)
    wants_mean = Metric(plan.scoring, given).wants_mean
    if plan.additions and len(np.unique(ways[0].copies)) >= plan.defaults.fewest_labels:
        pilot = Pilot.of(parts, ways[0])
        labels = pilot.tamed(given)
        knee[:] = pilot.best_knee(labels, plan.scoring) if plan.knee is None else plan.knee
    values = labels.targets
    # The Poisson deviance is undefined at a prediction of zero, and a mean is never quite zero.
    least = np.minimum(labels.mean / 50, np.min(values, axis=0, where=values > 0, initial=np.inf))
    floor = np.where(given.targets.min(axis=0) < 0, -np.inf, least if wants_mean else 0.0)
    warp = Warp(knee, _limit(values), floor)
    if (wild := np.any(values != given.targets, axis=1)).any():
        ids = [parts.items.ids[row] for row in given.rows[wild][:8]]
        warnings.warn(
            f"The labels of {ids} lie far from what all others say, so the fit gives them little say. The "
            "reported score counts their errors in full. Check them; audit lists them.",
            stacklevel=7,
        )
    return [replace(folds, labels=warp.labels(labels), warp=warp, given=given) for folds in ways]


def with_warp(model: Model, folds: Folds, metric: Metric) -> Model:
    """A model that was fitted on these folds, with the labels as the user gave them."""
    if folds.given is None:
        return model
    predictor = replace(model.predictor, baseline=metric.best_constant(folds.labels))
    return replace(model, labels=folds.given, warp=folds.warp, predictor=predictor)


@dataclass(frozen=True)
class Pilot:
    """A Gaussian process on some of the labels, under the shares that are expected before any is seen."""

    positions: np.ndarray
    counts: np.ndarray  # how many labels each stands for
    block: np.ndarray
    noise: np.ndarray
    copies: np.ndarray

    @classmethod
    def of(cls, parts: Parts, folds: Folds) -> Pilot:
        labels, weighed = folds.labels, divided(parts)[0]
        deviations = np.abs(labels.targets - np.median(labels.targets, axis=0))
        order = np.argsort(-ratio(deviations, deviations.mean(axis=0)).max(axis=1), kind="stable")
        others = np.random.default_rng(0).permutation(order[_EXTREME_LABELS:])[:_PILOT_LABELS]
        positions = np.r_[order[:_EXTREME_LABELS], others]
        counts = np.ones(len(positions))
        counts[_EXTREME_LABELS:] = (len(order) - _EXTREME_LABELS) / max(len(others), 1)
        block = np.zeros((len(positions),) * 2)
        if weighed:
            blocks = Blocks.of(weighed, labels.rows[positions], parts.plan.reference_rows)
            shares = np.array([part.expected for part in blocks.parts])
            block = np.tensordot(shares / shares.sum(), blocks.values, 1)
        return cls(positions, counts, block, folds.noise(2.0)[positions], folds.copies[positions])

    def held_out(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The leave-one-out scores and their standard deviations, each column at the noise that suits it."""
        fits = (GaussianFit.of(self.block.copy(), each * self.noise, targets) for each in _NOISES)
        scores, variances = map(np.array, zip(*(fit.held_out(self.copies) for fit in fits), strict=True))
        best = np.abs(scores - targets).sum(axis=1).argmin(axis=0)
        return scores[best, :, np.arange(len(best))].T, np.sqrt(variances[best].T)

    def tamed(self, labels: Labels) -> Labels:
        """An error beyond the limit keeps the share (limit / error)^4, so the wildest count least."""
        warp = Warp(_TAMING_KNEE * _typical(labels.targets))
        given = targets = warp.scores(labels.targets[self.positions])
        # Among many equal labels, such as zeros, it is the others that show what errors are usual.
        varied = np.sum(labels.targets != np.median(labels.targets, axis=0), axis=0)
        rank = np.round(np.log10(np.maximum(varied, 1))).astype(int)
        for _ in range(_TAMING_ROUNDS):  # a wild label spoils the others' scores at first
            scores, deviations = self.held_out(targets)
            # The pilot is least right where its scores are extreme.
            extremity = ratio(np.abs(scores - scores.mean(axis=0)), np.std(targets, axis=0))
            errors = np.abs(given - scores) / (deviations * np.maximum(extremity, 1))
            limit = _WILD * np.sort(errors, axis=0)[-1 - rank, np.arange(len(rank))]
            wild = errors > limit
            if not wild.any():
                return labels
            targets = np.where(wild, scores + ratio(limit, errors) ** 4 * (given - scores), given)
        values = labels.targets.copy()
        within = np.clip(warp.values(targets), values.min(axis=0), values.max(axis=0))
        values[self.positions] = np.where(wild, within, values[self.positions])
        return replace(labels, targets=values)

    def best_knee(self, labels: Labels, scoring: object) -> np.ndarray:
        """For each output, by the held-out error in the user's units. In doubt there is no warp."""
        typical, sample = _typical(labels.targets), labels.take(self.positions)
        sample = replace(sample, weights=sample.weights * self.counts)
        floor = np.where(sample.targets.min(axis=0) < 0, -np.inf, 0.0)
        warps = [Warp(each * typical, _limit(sample.targets), floor) for each in _KNEES]
        stacked = self.held_out(np.hstack([warp.scores(sample.targets) for warp in warps]))[0]
        wants_mean, losses = Metric(scoring, labels).wants_mean, []
        for warp, scores in zip(warps, np.hsplit(stacked, len(warps)), strict=True):
            truth = warp.labels(sample)
            if wants_mean:
                scores = scores + Metric(scoring, truth, warp).best_offset(truth, scores)
            # In a long tail, one or two labels would decide the squared error.
            errors = np.abs(warp.predictions(scores) - sample.targets) / typical
            losses.append(sample.weights[:, None] * errors ** (1.5 if wants_mean else 1))
        changes = np.array(losses) - losses[0]
        costs = changes.mean(axis=1) + changes.std(axis=1) / np.sqrt(len(sample.rows)) / 2
        costs[1:] += _LEAST_GAIN * losses[0].mean(axis=0)
        costs[1:, np.abs(sample.targets).max(axis=0) <= 2 * typical] = np.inf  # there is no tail
        return np.array([warps[best].knee[output] for output, best in enumerate(costs.argmin(axis=0))])


def _limit(values: np.ndarray) -> np.ndarray:
    """The magnitude to expect at most: as far above the largest as that is above the third largest."""
    largest = np.sort(np.abs(values), axis=0)[-3:]
    return largest[-1] * np.maximum(ratio(largest[-1], largest[0]), 1)


def _typical(values: np.ndarray) -> np.ndarray:
    """Each column's median magnitude, without its zeros."""
    return np.array([np.median(np.abs(each[each != 0])) if each.any() else 1.0 for each in values.T])
