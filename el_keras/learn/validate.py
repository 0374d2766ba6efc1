"""Calibrates the chosen fit, and measures it on labels that made no choice for themselves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from el_keras.data.labels import Labels
from el_keras.learn.decision import Blend, Decider, Decision, cross_fit, tempered, typicality
from el_keras.learn.estimate import beats_constant, estimate
from el_keras.learn.folds import Folds
from el_keras.learn.judge import Judge
from el_keras.learn.metric import Answers
from el_keras.learn.plan import Plan
from el_keras.learn.solvers import Dense
from el_keras.learn.spread import learn_spread
from el_keras.learn.trials import Trial, Trials
from el_keras.model.calibration import probabilities_of
from el_keras.model.predictor import Predictor
from el_keras.model.spread import Spread
from el_keras.model.validation import Estimate, HeldOut, Tried, Validation
from el_keras.priors.meaning import mean_at
from el_keras.sources.parts import Parts

_SPREAD_ITEMS = 200


def validated(
    blend: Blend,
    predictor: Predictor,
    others: np.ndarray,
    decider: Decider,
    trials: Trials,
    parts: Parts,
    tried: Sequence[Trial],
) -> tuple[Decision, Validation]:
    """`others` are the rows of some unlabelled items, which stand for the rest."""
    folds, judge, plan, mean = trials.folds, trials.judge, trials.plan, trials.folds.labels.mean
    scores, lost = predictor.scores(others) - mean, predictor.unreachable[others]
    decider = replace(decider, unlabelled=scores[~lost])
    fitted = predictor.scores(folds.labels.rows) - mean
    decision = decider.decide(blend.scores, np.arange(len(judge.places)), finely=True, fitted=fitted)
    scores = np.where(lost[:, None], mean, scores + decision.shift)
    ranked, logits = cross_fit(decider, blend, decision)
    held_out, offset = HeldOut(folds.held, logits, folds.units, folds.judges), decision.shift - mean
    if not folds.stand_for_unlabelled:
        others, scores, lost = others[:0], scores[:0], lost[:0]
    ranked, logits, kind, typical = ranked[judge.places], logits[judge.places], judge.held.kind, 1.0
    if decision.calibration is None:
        spread, held, unlabelled = _of_values(parts, trials, ranked, blend.trial, others, scores, offset)
        held_out = replace(held_out, spread=spread)
        untuned = Answers(ranked - offset)  # the offset serves the metric, and would add to the squared error
    else:
        typical = typicality(decision, blend.scores[judge.places] + decision.shift, scores[~lost])
        untuned = Answers(ranked, probabilities_of(kind, logits))
        factor = 1.0
        if not folds.structure.horizon:  # there it would draw the rate to a half
            decision, factor = tempered(decision, judge.held, logits, typical)
        assert decision.calibration is not None
        calibration, prevalence = decision.calibration, decision.prevalence
        held = Answers(ranked, probabilities_of(kind, factor * logits, calibration.floor))
        unlabelled = Answers(scores, calibration.probabilities(scores))
        held_out = replace(
            held_out,
            # They are kept as the scores to which the model's own calibration gives the same logits.
            scores=(factor * held_out.scores + prevalence - calibration.bias) / calibration.slope,
            unlabelled=scores if typical < 0.5 else None,
            prevalence=prevalence,
            by_class=decider.metric.weighs_classes_alike or _weights_follow_classes(folds.labels),
        )
    found = Estimate()
    if _can_measure(folds, plan):
        given = _as_given(judge, folds, plan)
        found = estimate(given, decider.metric, held, unlabelled if len(scores) else None, typical, plan)
        found = found._replace(beats_constant=beats_constant(judge, untuned, plan))
    held_out = _with_the_rest(held_out, trials, blend.trial, offset)
    structure, lines = folds.structure, [_line(trial, decider) for trial in tried]
    return decision, Validation(found, held_out, structure.by, structure.column, tried=lines)


def _as_given(judge: Judge, folds: Folds, plan: Plan) -> Judge:
    """A label that was tamed may yet be true, so the reported score counts its error in full."""
    if folds.given is None:
        return judge
    return Judge(replace(folds, labels=folds.warp.labels(folds.given)), plan.defaults.bias_variance)


def _weights_follow_classes(labels: Labels) -> bool:
    """Whether the weights differ between the classes, and only so, as `class_weight` makes them."""
    if not labels.has_one_class_each or not np.ptp(labels.weights):
        return False
    pairs = np.unique(np.column_stack([labels.codes, labels.weights]), axis=0)
    return len(pairs) == len(set(labels.codes))


def _of_values(
    parts: Parts,
    trials: Trials,
    predicted: np.ndarray,
    trial: Trial,
    others: np.ndarray,
    scores: np.ndarray,
    offset: np.ndarray,
) -> tuple[Spread, Answers, Answers]:
    """The scores have the `offset` that the metric asks for. Intervals are centred without it."""
    folds, judge = trials.folds, trials.judge
    errors = judge.held.targets - predicted
    unbiased = errors + offset
    spread, spreads = learn_spread(
        parts,
        judge,
        unbiased,
        trial.candidate.loss,
        trial.strength,
        trials.plan,
        folds.structure.by == "time",
    )
    largest = np.where(errors.any(axis=0), np.abs(errors).max(axis=0), 1)
    size = largest * np.sqrt(np.mean((errors / largest) ** 2, axis=0))
    held = Answers(predicted, errors=np.broadcast_to(size, errors.shape))
    if not len(others):
        return spread, held, Answers(scores)
    theirs = spread.at(others[:: 1 + len(others) // _SPREAD_ITEMS])
    relative = np.sqrt(np.mean(theirs**2) / np.mean(spreads**2))
    return spread, held, Answers(scores, errors=np.broadcast_to(relative * size, scores.shape))


def _with_the_rest(held_out: HeldOut, trials: Trials, trial: Trial, shift: np.ndarray) -> HeldOut:
    """For the audit, the labels that no fold held out are left out of the final fit. They judge nothing."""
    rest, solver = (
        np.setdiff1d(np.arange(len(held_out.units)), held_out.positions),
        trials.solver(trial.candidate),
    )
    if not len(rest) or not isinstance(solver, Dense):
        return held_out
    # Only a label's copies give it away, and to leave out whole periods would cost as much as the fit.
    units = trials.folds.copies if trials.folds.structure.by == "time" else held_out.units
    scores = solver.gaussian(trial.candidate, trial.strength).held_out(units)[0][rest]
    scores += shift + mean_at(trial.candidate.mean, trials.folds.labels.rows[rest])
    return replace(
        held_out,
        positions=np.r_[held_out.positions, rest],
        scores=np.vstack([held_out.scores, scores]),
        judged=np.pad(held_out.judged, (0, len(rest))),
    )


def _can_measure(folds: Folds, plan: Plan) -> bool:
    enough = len(np.unique(folds.copies)) >= plan.defaults.fewest_labels
    return folds.users_splits or (enough and bool(folds.labels.informativeness(folds.copies).any()))


def _line(trial: Trial, decider: Decider) -> Tried:
    judge = decider.judge
    decision = decider.decide(trial.scores, np.arange(len(judge.places)))
    score = decider.metric.or_nan(judge.held, decision.answers(trial.scores[judge.places]))
    return Tried(repr(trial.candidate.loss), trial.strength, score, float(trial.losses.mean()))
