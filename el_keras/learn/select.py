"""From the candidates to a model, and to what can truly be said of it.

Whatever has many ways to fit the labels is learned again in each fold: the shares and the noise, the
additions. The few choices that remain are made on held-out scores, and judged on other ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from el_keras.learn.additions.addition import Addition
from el_keras.learn.additions.head import head_addition
from el_keras.learn.additions.self_training import SELF_TRAINING, self_training
from el_keras.learn.additions.supervised import supervised_trials
from el_keras.learn.candidates import Candidate
from el_keras.learn.decision import Blend, Decider, best_trial
from el_keras.learn.folds import Folds
from el_keras.learn.judge import Judge
from el_keras.learn.metric import Metric
from el_keras.learn.trials import Trial, Trials
from el_keras.learn.validate import validated
from el_keras.learn.warp import with_warp
from el_keras.linalg import total
from el_keras.losses.mixture import Mixture, parts_of
from el_keras.model.model import Model
from el_keras.model.predictor import Predictor, Process, unreachable
from el_keras.model.weights import Selection
from el_keras.priors.meaning import PriorMean
from el_keras.sources.batch import Batch
from el_keras.sources.parts import Key, Parts

_SAMPLED_ITEMS = 2000  # unlabelled ones that stand for the rest


def select(parts: Parts, folds: Folds, candidates: Sequence[Candidate]) -> Model:
    plan, labels = parts.plan, folds.labels
    judge = Judge(folds, plan.defaults.bias_variance)
    metric, everyone = Metric(plan.scoring, labels, folds.warp), np.arange(len(judge.places))

    plan.begin("Scoring the held-out labels")
    trials = Trials(candidates, folds, plan, judge)
    tried = trials.run()
    base = best_trial(tried, judge, everyone)
    supervised, additions = _further(trials, base, parts)
    # An addition's terms add to a fit under the loss that it was built on.
    eligible = [each for each in tried if each.candidate is base.candidate or not additions]
    decider = Decider(folds, judge, metric, plan, eligible, supervised, additions)
    blend = decider.choose(everyone)

    plan.begin("Fitting on all labels")
    predictor = _fitted(blend, trials)
    others = folds.unlabelled(plan.reference_rows)
    others = np.sort(np.random.default_rng(0).permutation(others)[:_SAMPLED_ITEMS])

    plan.begin("Calibrating and measuring")
    decision, validation = validated(blend, predictor, others, decider, trials, parts, [*tried, *supervised])
    candidate, threshold = blend.trial.candidate, labels.mean - decision.shift
    keys = {id(prior): key for each in [*tried, *supervised] for key, _, prior in each.candidate.parts}
    weights = {addition.name: weight for addition, weight in blend.weights}
    weights |= {term.name: round(term.weight, 2) for term in predictor.terms if isinstance(term, PriorMean)}
    model = Model(
        sources=(),
        labels=labels,
        predictor=replace(predictor, layers=[*predictor.layers[:-1], predictor.intercept - threshold]),
        batch=Batch(parts.items),
        calibration=decision.calibration,
        validation=validation,
        shares=candidate.shares,
        keys=[keys.get(id(prior), Key("", repr(prior))) for _, prior in parts_of(candidate.loss)],
        strength=blend.trial.strength,
        threshold=threshold,
        additions=weights,
        selection=_selection(base.candidate, candidates, blend, parts),
    )
    return with_warp(model, folds, metric)


def _further(trials: Trials, base: Trial, parts: Parts) -> tuple[list[Trial], list[Addition]]:
    """The trials with a part that is made from the labels, and the additions. Both build on `base`."""
    plan, loss, rows = trials.plan, base.candidate.loss, trials.folds.labels.rows
    supervised, additions = [], []
    if parts.supervised is not None:
        plan.begin(f"Trying the {parts.supervised[0]}")
        supervised = supervised_trials(trials, base, *parts.supervised)
    if plan.mix and plan.additions and isinstance(loss, Mixture) and base.candidate.solver != "refit":
        plan.begin("Trying self-training and gradient boosting")
        reference = plan.reference_rows
        unlabelled = np.setdiff1d(reference[~unreachable(loss, rows)[reference]], rows)
        additions = [self_training(trials, base, unlabelled), head_addition(trials, base, parts)]
    return supervised, [each for each in additions if each is not None]


def _fitted(blend: Blend, trials: Trials) -> Predictor:
    """The trial and the additions on all labels, and their weighted sum."""
    candidate, plan, weights = blend.trial.candidate, trials.plan, blend.mixing
    rows = np.arange(plan.items) if weights[0] else np.unique(trials.folds.labels.rows)
    base = trials.solver(candidate).fit(candidate, blend.trial.strength, rows)
    if not blend.weights:
        return base
    weighted = list(zip(weights, [base, *(addition.fit(base) for addition, _ in blend.weights)], strict=True))
    # The Gaussian processes among them have one kernel and one prior mean, so they add up to one.
    processes = [(weight, each.dual) for weight, each in weighted if each.dual is not None]
    dual = total(weight * dual for weight, dual in processes)
    named = [term.times(sum(weight for weight, _ in processes)) for term in base.named_terms]
    named += [
        term.times(weight) for weight, each in weighted if each.dual is None for term in each.named_terms
    ]
    beta = base.layers[0].diagonal()
    return replace(
        base,
        values=total(weight * each.values for weight, each in weighted),
        layers=[
            np.eye(*base.layers[0].shape) * np.where(beta != 0, beta, 1.0),
            total(weight * each.intercept for weight, each in weighted),
        ],
        terms=[Process(candidate.loss.prior, dual), *filter(None, named)],
        dual=dual,
    )


def _selection(best: Candidate, candidates: Sequence[Candidate], blend: Blend, parts: Parts) -> Selection:
    within = (
        each for each in [best, *candidates] if each.weights and each.shares.keys() <= best.shares.keys()
    )
    mixed = next(within, None)
    weights = [each.weights for each in [*mixed.by_fold, mixed] if each.weights] if mixed else []
    return Selection(
        weights=weights,
        others=best is not mixed,
        variants=parts.variants,
        self_training=any(addition.name == SELF_TRAINING for addition, _ in blend.weights),
        supervised=parts.supervised is not None and parts.supervised[0] in blend.trial.candidate.shares,
        items=parts.plan.items,
        labels=parts.plan.labels,
    )
