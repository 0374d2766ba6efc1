"""The choices that are made on held-out scores: the trial, the additions' weights, and the threshold.

They are made once on all judged samples, for the model, and once without each fifth, to judge that fifth.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.additions.addition import Addition, best_weight
from el_keras.learn.class_balance import balancing_shift, prevalence_shift
from el_keras.learn.folds import Folds
from el_keras.learn.gain import support
from el_keras.learn.judge import Judge
from el_keras.learn.metric import Answers, Metric
from el_keras.learn.plan import Plan
from el_keras.learn.trials import Trial
from el_keras.linalg import total
from el_keras.model.calibration import Calibration, error_floor, sharpness


@dataclass(frozen=True)
class Blend:
    """A trial, of whose scores each addition in turn takes a share."""

    trial: Trial
    weights: tuple[tuple[Addition, float], ...] = ()

    @property
    def mixing(self) -> list[float]:
        """The weights in the scores of the trial, and then of each addition. They sum to one."""
        mixing = [1.0]
        for _, weight in self.weights:
            mixing = [*(each * (1 - weight) for each in mixing), weight]
        return mixing

    @property
    def scores(self) -> np.ndarray:
        members = [self.trial.scores, *(addition.scores for addition, _ in self.weights)]
        return total(weight * scores for weight, scores in zip(self.mixing, members, strict=True))

    def plus(self, addition: Addition, weight: float) -> Blend:
        return replace(self, weights=(*self.weights, (addition, weight))) if weight else self


def best_trial(trials: Sequence[Trial], judge: Judge, among: np.ndarray) -> Trial:
    """The most probable one: of least deviance, where a few labels cannot pull the strength far."""
    sums = np.array([trial.losses[among].sum() for trial in trials])
    if judge.held.kind == REGRESSION:
        sums = len(among) * np.log(sums + 1e-300) / 2
    return trials[int(np.argmin(sums + [trial.negative_log_prior for trial in trials]))]


@dataclass(frozen=True)
class Decision:
    """Turns centred scores into answers."""

    shift: np.ndarray  # adding it puts the threshold at zero
    calibration: Calibration | None  # of the shifted scores, for the unlabelled items
    prevalence: np.ndarray  # the part of its logits that stands for classes being more common than labelled

    def answers(self, scores: np.ndarray) -> Answers:
        shifted = scores + self.shift
        return Answers(shifted, None if self.calibration is None else self.calibration.probabilities(shifted))


@dataclass(frozen=True)
class Decider:
    """All that held-out scores choose among."""

    folds: Folds
    judge: Judge
    metric: Metric
    plan: Plan
    trials: Sequence[Trial]
    supervised: Sequence[Trial]  # they have seen every training label, so no addition goes with them
    additions: Sequence[Addition]
    unlabelled: np.ndarray = field(
        default_factory=lambda: np.zeros(0)
    )  # the centred scores of some such items
    _known: dict[Blend, np.ndarray] = field(default_factory=dict)

    def losses(self, blend: Blend) -> np.ndarray:
        if blend not in self._known:
            self._known[blend] = self.judge.losses(blend.scores) if blend.weights else blend.trial.losses
        return self._known[blend]

    def choose(self, among: np.ndarray) -> Blend:
        """By the judged samples `among`."""
        judge = self.judge
        blend = Blend(best_trial(self.trials, judge, among))
        for addition in self.additions:
            tried = {weight: self.losses(blend.plus(addition, weight)) for weight in addition.weights}
            weight = best_weight(tried, among)
            found = judge.gain(self.losses(blend), tried[weight], among)
            blend = blend.plus(addition, round(weight * support(found, addition.expected), 2))
        if self.supervised:
            other = best_trial(self.supervised, judge, among)
            # It must also make up for what the additions that it displaces are expected to gain.
            expected = self.plan.defaults.doubted_expected - sum(
                max(each.expected, 0) for each, _ in blend.weights
            )
            if support(judge.gain(self.losses(blend), other.losses, among), expected):
                return Blend(other)
        return blend

    def decide(
        self, scores: np.ndarray, among: np.ndarray, finely: bool = False, fitted: np.ndarray | None = None
    ) -> Decision:
        """From the held-out scores of the judged samples `among`, and no label of any other judged one.

        For the final model, `fitted` are its centred scores at the labelled items.
        """
        judge, defaults, labels = self.judge, self.plan.defaults, self.folds.labels
        unseen = np.setdiff1d(judge.units, judge.units[among])
        known = labels.take(~np.isin(self.folds.units, unseen))
        prevalence = np.zeros(self.plan.outputs)
        if labels.kind == REGRESSION:
            offset = self.metric.best_offset(judge.held.take(among), scores[judge.places[among]])
            return Decision(self.folds.centre(known) + offset, None, prevalence)
        level = known.mean + balancing_shift(known, self.unlabelled + known.mean, defaults)
        scores = scores[judge.places] + level
        calibration = judge.calibration(scores, among)
        if self.folds.structure.horizon:
            # The held-out labels are of few dates. The final fit has learned their level too, so a bias that
            # made up for the folds' error in it would count that twice.
            drift = best_trial(self.trials, judge, among).scores[judge.places[among]].mean(axis=0)
            usual, weights = scores[among] - drift, judge.held.weights[among]
            if fitted is not None:
                usual, weights = fitted + level, labels.weights
            calibration = calibration.with_rates(usual, weights, (known.mean + 1) / 2)
        if self.folds.stand_for_unlabelled and labels.has_one_class_each:
            of_held, of_others = map(calibration.probabilities, (scores[among], self.unlabelled + level))
            prevalence = prevalence_shift(labels, judge.held.take(among), of_held, of_others, defaults)
        adapted = replace(calibration, bias=calibration.bias + prevalence)
        if self.metric.scoring == "accuracy" or self.metric.threshold_free:  # the likeliest class wins
            shift = adapted.bias / adapted.slope
        else:
            shift = self.metric.best_shift(judge.held.take(among), scores[among], calibration, finely)
        return Decision(level + shift, adapted.shifted(shift), prevalence)


def cross_fit(decider: Decider, final: Blend, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the logits of `folds.held`, each under choices that were made without its label.

    The logits are for a labelled item, so they lack the prevalence. For values both are the predictions.
    """
    judge, metric = decider.judge, decider.metric
    # The judged samples come fold after fold, so whole units in that order make pieces much like the folds.
    _, first, codes = np.unique(judge.units, return_index=True, return_inverse=True)
    count = min(decider.plan.defaults.folds, len(first))
    piece_of = (np.argsort(np.argsort(first)) * count // len(first))[codes]
    # A sample that judges nothing keeps the model's own choices.
    scores, logits = _outputs(final.scores, decision, metric)
    for piece in range(count if count > 1 else 0):
        among, places = np.flatnonzero(piece_of != piece), judge.places[piece_of == piece]
        own = decider.choose(among).scores
        scores[places], logits[places] = _outputs(own[places], decider.decide(own, among), metric)
    return scores, logits


def _outputs(scores: np.ndarray, decision: Decision, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    shifted, calibration = scores + decision.shift, decision.calibration
    if calibration is None:
        return shifted, shifted.copy()
    # A metric without a threshold compares items across pieces, whose own levels would only blur that.
    ranked = calibration.slope * (scores if metric.threshold_free else shifted)
    return ranked, calibration.logits(shifted) - decision.prevalence


def tempered(decision: Decision, held: Labels, logits: np.ndarray, typical: float) -> tuple[Decision, float]:
    """With probabilities as sure as the held-out `logits` were right, and the factor on the logits.

    No answer changes. Suggested labels lie near the boundary, where hits are close to chance however good the
    model is. So as the labels are less `typical`, their misses count only where the model was sure.
    """
    if decision.calibration is None or not held.has_one_class_each:
        return decision, 1.0
    factor, old = sharpness(held, logits) ** typical, decision.calibration
    floor = (1 - typical) * error_floor(held, factor * logits)
    calibration = Calibration(old.kind, factor * old.slope, factor * old.bias, floor)
    return Decision(decision.shift, calibration, factor * decision.prevalence), factor


def typicality(decision: Decision, held: np.ndarray, others: np.ndarray) -> float:
    """1, and towards 0 as the held-out scores are less decided than the others beyond chance."""
    if decision.calibration is None or len(others) < 2:
        return 1.0
    held, others = (decision.calibration.logits(each) - decision.prevalence for each in (held, others))
    ours, theirs = (
        np.ptp(each, axis=1) if each.shape[1] > 1 else np.abs(each[:, 0]) for each in (held, others)
    )
    error = np.sqrt(ours.var() / len(ours) + theirs.var() / len(theirs))
    return float(1 / (1 + max((theirs.mean() - ours.mean()) / (error or np.inf) - 1.5, 0) ** 2))
