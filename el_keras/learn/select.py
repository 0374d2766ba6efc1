"""One fit, from the parts of U and the labels to a model and what can truly be said of it.

Whatever has many ways to fit the labels is learned again in each fold: the shares and the noise, the
additions. The few choices that remain are made on held-out scores, and judged on other ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from el_keras.learn.additions.addition import Addition, Term
from el_keras.learn.additions.head import head_addition
from el_keras.learn.additions.self_training import self_training
from el_keras.learn.additions.supervised import supervised_trials
from el_keras.learn.calibration import Calibration
from el_keras.learn.candidates import Candidate, Choice, candidates_for
from el_keras.learn.decision import (
    CrossFitted,
    Decider,
    Decision,
    Options,
    best_trial,
    cross_fit,
    tempered,
)
from el_keras.learn.estimate import Beliefs, Estimate, estimate
from el_keras.learn.folds import Folds
from el_keras.learn.held_out import HeldOut
from el_keras.learn.judge import Judge
from el_keras.learn.metric import Answers, Metric
from el_keras.learn.plan import Model, Plan
from el_keras.learn.spread import learn_spread
from el_keras.learn.trials import Trial, Trials
from el_keras.linalg import selector
from el_keras.losses import EmbeddingLoss, Mixture
from el_keras.priors.meaning import PriorMean, mean_at
from el_keras.solvers.gaussian import GaussianFit
from el_keras.solvers.iterative import IterativeFit
from el_keras.sources.parts import Parts

_SAMPLED_ITEMS = 2000  # unlabelled ones that stand for the rest
_SPREAD_ITEMS = 200


@dataclass(frozen=True)
class Selection:
    """The model's scores are the fit's, of which each addition in turn takes its share, plus the shift."""

    choice: Choice
    strength: float
    fit: GaussianFit | IterativeFit | Model | None  # None if self-training is all there is
    scores: np.ndarray  # the fit's, for all items; or for the labelled ones, if an addition takes all
    additions: list[tuple[str, float, Term]]
    shift: np.ndarray  # puts the threshold at zero
    calibration: Calibration | None  # of the shifted scores
    estimate: Estimate
    held_out: HeldOut
    trials: list[tuple[Choice, float, float, float]]  # each with its strength, metric and deviance
    candidates: list[Candidate]  # the best first

    @property
    def mean(self) -> PriorMean | None:
        """The prior mean, at the weight that the head leaves it."""
        left = np.prod([1 - weight for _, weight, term in self.additions if term.head is not None])
        return self.choice.mean and self.choice.mean.times(float(left))


def select(parts: Parts, labels: Folds, plan: Plan, candidates: list[Candidate] | None = None) -> Selection:
    """With `candidates`, the shares are not learned."""
    samples, judge = labels.samples, Judge(labels, plan.defaults.bias_variance)
    metric, everyone = Metric(plan.scoring, samples), np.arange(len(judge.places))

    plan.begin("Learning how much each part counts")
    trials = Trials(candidates or candidates_for(parts, labels, plan), labels, plan, judge)
    plan.begin("Scoring the held-out labels")
    tried = trials.run()
    options = _options(trials, tried, parts)
    blend = options.choose(everyone)

    plan.begin("Fitting on all labels")
    choice, strength = blend.trial.candidate.final, blend.trial.strength
    displaced = any(weight == 1 for _, weight in blend.weights)
    fit, fitted = _fit(blend.trial, trials, np.unique(samples.rows) if displaced else None)
    terms = [(addition.name, weight, addition.term()) for addition, weight in blend.weights]
    others = sampled(labels.unlabelled(plan.shaping))
    scores = fitted[others]
    for _, weight, term in terms:
        scores = (1 - weight) * scores + weight * term.scores[others]
    lost = unreachable(choice.loss, samples.rows)[others]

    plan.begin("Calibrating and measuring")
    decider = Decider(labels, judge, metric, scores[~lost] - samples.mean, plan)
    decision = decider.decide(blend.scores, everyone, finely=True)
    scores = np.where(lost[:, None], samples.mean, scores - samples.mean + decision.shift)
    decision, crossed = tempered(decision, cross_fit(options, decider, blend, decision), decider)
    if not labels.stand_for_unlabelled:
        others, scores = others[:0], scores[:0]
    if decision.calibration is None:
        held_out, held, unlabelled = _of_values(parts, trials, crossed, blend.trial, others, scores)
    else:
        held_out, held, unlabelled = _of_classes(trials, crossed, decision, metric, scores)
    found = (
        estimate(judge, metric, held, unlabelled, plan) if can_measure(labels, plan) else Estimate.unknown()
    )
    if isinstance(fit, GaussianFit):
        held_out = _with_the_rest(
            held_out, fit, decision.shift - samples.mean + mean_at(choice.mean, samples.rows)
        )
    return Selection(
        choice,
        strength,
        fit,
        fitted,
        terms,
        decision.shift - samples.mean,
        decision.calibration,
        found,
        replace(held_out, beats_constant=found.beats_constant),
        [_row(trial, decider) for trial in [*tried, *options.supervised]],
        [best_trial(tried, judge, everyone).candidate, *trials.candidates],
    )


def sampled(unlabelled: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(unlabelled)[:_SAMPLED_ITEMS])


def unreachable(loss: EmbeddingLoss, rows: np.ndarray) -> np.ndarray:
    """True for each item that no label at these rows can influence."""
    return ~np.isin(loss.component_labels, loss.component_labels[rows])


def _options(trials: Trials, tried: list[Trial], parts: Parts) -> Options:
    """The additions are built on the best trial, which by default is the only one."""
    plan, judge, rows = trials.plan, trials.judge, trials.labels.samples.rows
    base = best_trial(tried, judge, np.arange(len(judge.places)))
    loss, supervised, additions = base.candidate.final.loss, list[Trial](), list[Addition | None]()
    if parts.supervised is not None:
        plan.begin(f"Trying the {parts.supervised[0]}")
        supervised = supervised_trials(trials, base, *parts.supervised)
    if plan.additions and isinstance(loss, Mixture) and plan.has_path(loss):
        plan.begin("Trying self-training and a nonlinear head")
        unlabelled = np.setdiff1d(plan.shaping[~unreachable(loss, rows)[plan.shaping]], rows)
        additions = [self_training(trials, base, unlabelled), head_addition(trials, base, parts)]
    if any(additions):  # their terms add to a fit under this loss
        tried = [each for each in tried if each.candidate is base.candidate]
    return Options(tried, supervised, list(filter(None, additions)), judge, plan)


def _fit(
    trial: Trial, trials: Trials, rows: np.ndarray | None
) -> tuple[GaussianFit | IterativeFit | Model, np.ndarray]:
    """The fit on all labels, and its scores of all items, of which only those at `rows` may be wanted."""
    choice, labels, plan = trial.candidate.final, trials.labels, trials.plan
    samples = labels.samples
    noise, spared = labels.noise(trial.strength), slice(0)
    offsets = mean_at(choice.mean, np.arange(plan.items))
    targets = samples.targets - offsets[samples.rows]
    fit: GaussianFit | IterativeFit
    if trials.is_dense(choice):
        fit = trial.fit or GaussianFit.of(choice.block(samples.rows, plan.precision), noise, targets)
        spared = slice(plan.defaults.most_double, None)
    elif plan.is_gaussian(choice.loss):
        fit = IterativeFit.of(choice.loss.prior.operator(samples.rows, rough=True), noise, targets)
    else:
        assert plan.refit is not None
        model = plan.refit(choice.loss, trial.strength, samples)
        return model, model.scores(np.arange(plan.items))
    # A label's own score is y - noise * alpha. Some are computed all the same, so that the gap shows
    # rounding.
    scores, rows = np.zeros((plan.items, plan.outputs)), np.arange(plan.items) if rows is None else rows
    scores[samples.rows[spared]] = (samples.targets - noise[:, None] * fit.dual)[spared]
    rows, unit = np.setdiff1d(rows, samples.rows[spared]), samples.units[1]
    dual = (selector(samples.rows, plan.items) @ (fit.dual / unit)).astype(plan.precision)
    scores[rows] = unit * choice.loss.prior.product(dual, rows) + fit.intercept + offsets[rows]
    return fit, scores


def _of_classes(
    trials: Trials, crossed: CrossFitted, decision: Decision, metric: Metric, scores: np.ndarray
) -> tuple[HeldOut, Beliefs, Beliefs | None]:
    labels, places, calibration = trials.labels, trials.judge.places, decision.calibration
    assert calibration is not None
    # The held-out scores are kept as those to which the model's own calibration gives the same logits.
    kept = (crossed.logits + decision.prevalence - calibration.bias) / calibration.slope
    by_class = metric.weighs_classes_alike or _weights_follow_classes(labels)
    held_out = HeldOut(
        labels.held,
        kept,
        labels.units,
        labels.judges,
        scores if len(scores) else None,
        decision.prevalence,
        by_class,
    )
    held = Beliefs(
        crossed.answers.take(places),
        calibration.probabilities(kept[places] - decision.prevalence / calibration.slope),
        crossed.typicality,
    )
    chances = calibration.probabilities(scores)
    return held_out, held, Beliefs(Answers(scores, chances), chances) if len(scores) else None


def _weights_follow_classes(labels: Folds) -> bool:
    """Whether the weights differ between the classes, and only so, as `class_weight` makes them."""
    samples = labels.samples
    if not samples.has_one_class_each or not np.ptp(samples.weights):
        return False
    return len(np.unique(np.column_stack([samples.codes, samples.weights]), axis=0)) == len(
        set(samples.codes)
    )


def _of_values(
    parts: Parts, trials: Trials, crossed: CrossFitted, trial: Trial, others: np.ndarray, scores: np.ndarray
) -> tuple[HeldOut, Beliefs, Beliefs | None]:
    labels, judge = trials.labels, trials.judge
    answers = crossed.answers.take(judge.places)
    errors = judge.held.targets - answers.scores
    loss = trial.candidate.final.loss
    spread, spreads = learn_spread(parts, judge, errors, loss, trial.strength, trials.plan)
    held_out = HeldOut(labels.held, crossed.logits, labels.units, labels.judges, spread=spread)
    largest = np.where(errors.any(axis=0), np.abs(errors).max(axis=0), 1)
    size = largest * np.sqrt(np.mean((errors / largest) ** 2, axis=0))
    held = Beliefs(answers, np.broadcast_to(size, errors.shape))
    if not len(others):
        return held_out, held, None
    relative = np.sqrt(
        np.mean(spread.at(others[:: 1 + len(others) // _SPREAD_ITEMS]) ** 2) / np.mean(spreads**2)
    )
    return held_out, held, Beliefs(Answers(scores), np.broadcast_to(relative * size, scores.shape))


def _with_the_rest(held_out: HeldOut, fit: GaussianFit, shift: np.ndarray) -> HeldOut:
    """For the audit, the samples that no fold held out are left out of the final fit. They judge nothing."""
    rest = np.setdiff1d(np.arange(len(held_out.units)), held_out.positions)
    if not len(rest):
        return held_out
    return replace(
        held_out,
        positions=np.r_[held_out.positions, rest],
        scores=np.vstack([held_out.scores, fit.held_out(held_out.units)[0][rest] + shift[rest]]),
        judged=np.pad(held_out.judged, (0, len(rest))),
    )


def can_measure(labels: Folds, plan: Plan) -> bool:
    enough = len(np.unique(labels.copies)) >= plan.defaults.fewest_labels
    return labels.users_folds or (enough and bool(labels.samples.trust(labels.copies).any()))


def _row(trial: Trial, decider: Decider) -> tuple[Choice, float, float, float]:
    judge = decider.judge
    decision = decider.decide(trial.scores, np.arange(len(judge.places)))
    score = decider.metric.or_nan(judge.held, decision.answers(trial.scores[judge.places]))
    return trial.candidate.final, trial.strength, score, float(trial.losses.mean())
