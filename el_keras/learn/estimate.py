"""The score to expect on the unlabelled items, its range, and whether it beats a constant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from el_keras.data.labels import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Labels
from el_keras.learn.class_balance import stratified
from el_keras.learn.gain import gain, support
from el_keras.learn.judge import Judge
from el_keras.learn.metric import Answers, Metric
from el_keras.learn.plan import Plan
from el_keras.model.validation import Estimate

COVERAGE = 0.9
_JACKKNIFE_BLOCKS = 20
_DRAWS = 4000
_FEW_ITEMS = 20  # unlabelled ones, at which they count half in saying what such items are like
_MOVE_ERROR = 0.25  # the standard error of the move to the unlabelled items, as a share of it
_LEAST_TEST = 100  # the range is for at least so many items


def estimate(
    judge: Judge, metric: Metric, held: Answers, unlabelled: Answers | None, typical: float, plan: Plan
) -> Estimate:
    """The metric on the judged samples, moved by as much as the model expects it to differ on `unlabelled`.

    Suggested labels are harder than the other items, and labels that are so many a class have other shares.
    Calibrated probabilities hold for both, so labels drawn from them show the difference. From 1 to 0,
    `typical` says how far the judged samples' own hits count beside what the model believes of them.
    """
    truth = judge.held
    measured, (worst, best) = metric(truth, held), metric.extremes(truth)
    if not worst < best or not worst <= measured <= best:  # a metric of the user's own may have no such ends
        worst, best = -np.inf, np.inf
    others = held if unlabelled is None else unlabelled
    weight = 0.0 if unlabelled is None else len(others.scores) / (len(others.scores) + _FEW_ITEMS)
    worlds = [_drawn(truth, each) for each in (held, others)]
    typical = 1.0 if np.ptp(truth.weights) else typical  # the drawn labels have no weights

    def expected(answers: Sequence[Answers], hits: float, weight: float) -> float:
        """Of the answers for the judged and for the unlabelled items."""
        found = metric(truth, answers[0].take(np.arange(len(truth.rows)) % len(answers[0].scores)))
        if not weight:
            return found
        of_held, of_others = (
            metric.or_nan(drawn, each.take(drawn.rows % len(each.scores)))
            for drawn, each in zip(worlds, answers, strict=True)
        )
        move = of_others - hits * of_held - (1 - hits) * found
        return found + weight * move if np.isfinite(move) else found

    score = float(np.clip(expected([held, others], typical, weight), worst, best))
    # A random sample shows the classes' shares better than any model's beliefs do.
    if truth.has_one_class_each and stratified(truth) < 0.5 < typical:
        weight = 0.0
    constants = _constants(metric, truth, (1 - weight) * truth.mean + weight * worlds[1].mean)
    constant = max(expected([each, each], typical, weight) for each in constants)
    return Estimate(
        score,
        _interval(judge, metric, held, score, score - measured, (worst, best), plan),
        float(np.clip(constant, min(worst, measured), best)),
    )


def _drawn(like: Labels, items: Answers) -> Labels:
    """Labels drawn from the model's beliefs, evenly, so that chance adds little. Rows are among the items."""
    scores, beliefs = items.scores, items.errors if like.kind == REGRESSION else items.probabilities
    assert beliefs is not None
    order = np.argsort(scores[:, 0] if like.kind == REGRESSION else beliefs.max(axis=1), kind="stable")
    rows = order[np.arange(_DRAWS) * len(order) // _DRAWS]
    chances = (np.arange(_DRAWS) * (np.sqrt(5) - 1) / 2 % 1)[:, None]
    if like.kind == REGRESSION:
        targets = scores[rows] + beliefs[rows] * np.sqrt(12) * (chances - 0.5)
    elif like.kind == MULTILABEL:
        targets = np.where(
            (chances + np.random.default_rng(0).random(beliefs.shape[1])) % 1 < beliefs[rows], 1.0, -1.0
        )
    else:
        ranked = np.argsort(-beliefs, axis=1, kind="stable")
        totals = np.cumsum(np.take_along_axis(beliefs, ranked, axis=1), axis=1)
        codes = ranked[rows, np.minimum((totals[rows] < chances).sum(axis=1), beliefs.shape[1] - 1)]
        targets = np.where(codes[:, None] == np.arange(beliefs.shape[1]), 1.0, -1.0)[:, -scores.shape[1] :]
    return replace(like, rows=rows, targets=targets, weights=np.ones(_DRAWS), groups=None, times=None)


def _constants(metric: Metric, truth: Labels, mean: np.ndarray) -> list[Answers]:
    """The answers worth trying for a model that ignores the items. `mean` is the mean target."""
    if truth.kind == REGRESSION:
        return [Answers(metric.best_constant(truth)[None])]
    shares = np.clip((mean + 1) / 2, 1e-9, 1 - 1e-9)
    probabilities = (np.r_[1 - shares, shares] if truth.kind == BINARY else shares)[None]
    options = [mean] if truth.kind == MULTICLASS else [mean, np.ones_like(mean), -np.ones_like(mean)]
    return [Answers(scores[None], probabilities) for scores in options]


def beats_constant(judge: Judge, held: Answers, plan: Plan) -> bool:
    """By the squared error of the values or of the probabilities, which also credits a good ranking."""
    truth = judge.held
    chances = held.probabilities
    said = held.scores if chances is None else 2 * chances[:, -plan.outputs :] - 1
    before, after = (
        truth.weights * np.sum(((truth.targets - each) / truth.units[1]) ** 2, axis=1)
        for each in (truth.mean, said)
    )
    return bool(support(gain(before, after, judge.evidence), plan.defaults.doubted_expected))


def _interval(
    judge: Judge,
    metric: Metric,
    answers: Answers,
    score: float,
    move: float,
    extremes: tuple[float, float],
    plan: Plan,
) -> tuple[float, float]:
    """From the jackknife over blocks of whole units, widened for the chance in the unlabelled items."""
    truth, (worst, best) = judge.held, extremes
    codes = np.unique(judge.evidence, return_inverse=True)[1]
    block_of = np.random.default_rng(0).permutation(codes.max() + 1)[codes] % _JACKKNIFE_BLOCKS
    if not block_of.any():  # one unit says nothing of how the next differs
        return worst, best
    kept = [block_of != block for block in np.unique(block_of)]
    without = np.array([metric.or_nan(truth.take(each), answers.take(each)) for each in kept])
    without = without[np.isfinite(without)]
    if len(without) < 2:
        return worst, best
    size, others = len(np.unique(truth.rows)), plan.items - plan.labels
    widening = plan.defaults.interval_inflation**2 + (size / max(others, _LEAST_TEST) if others > 0 else 0)
    quantile = float(stdtrit(len(without) - 1, (1 + COVERAGE) / 2))
    unit = float(np.abs(without - without.mean()).max()) or 1.0  # keeps the squares of huge errors finite
    error = unit * float(np.sqrt((len(without) - 1) * np.var(without / unit) * widening))
    if np.isfinite(worst):
        # Wilson's interval, for as many coin flips as would vary this much. It has a width at any score.
        span = best - worst
        share, measured = (score - worst) / span, (score - move - worst) / span
        flips = (
            measured * (1 - measured) * (span / error) ** 2 if error and 0 < measured < 1 else size / widening
        )
        flips = min(flips, _most_flips(truth, metric) / widening)
        ratio = quantile**2 * (1 / flips + (_MOVE_ERROR * move / span) ** 2 / max(share * (1 - share), 0.05))
        reach = np.sqrt(ratio * share * (1 - share) + ratio**2 / 4)
        low, high = (
            worst + (best - worst) * (share + ratio / 2 + side * reach) / (1 + ratio) for side in (-1, 1)
        )
    elif np.isfinite(best) and score < best:
        # A mean of errors is known to within a factor. A few errors may lie close together by chance.
        relative = max(np.hypot(error, _MOVE_ERROR * move) / (best - score), np.sqrt(2 * widening / size))
        low, high = (best - (best - score) * np.exp(min(side * quantile * relative, 20)) for side in (1, -1))
    else:
        low, high = score - quantile * error, score + quantile * error
    return float(min(low, score)), float(max(high, score))


def _most_flips(truth: Labels, metric: Metric) -> float:
    """A count of hits is no surer than its items allow, though a few of a rare class may all agree."""
    if not truth.has_one_class_each or str(metric.scoring).startswith(("neg_", "d2_")):
        return np.inf
    counts = np.unique(truth.codes, return_counts=True)[1]
    return float(len(counts) ** 2 / np.sum(1 / counts) if metric.weighs_classes_alike else counts.sum())
