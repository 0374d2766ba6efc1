"""With few labels, confident predictions are added as noisy labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from el_keras._memory import chunks
from el_keras.data.labels import Labels
from el_keras.learn.additions.addition import Addition
from el_keras.learn.candidates import Candidate
from el_keras.learn.class_balance import (
    balancing_shift,
    class_counts,
    class_frequencies,
    class_targets,
    stratified,
)
from el_keras.learn.defaults import Defaults
from el_keras.learn.trials import Trial, Trials
from el_keras.linalg import selector, submatrix
from el_keras.model.predictor import Predictor
from el_keras.priors.base import IN_CACHE, blocks_of, symmetric_block, variance_of
from el_keras.priors.meaning import mean_at
from el_keras.solvers.gaussian import GaussianFit

SELF_TRAINING = "self-training"
_FOR_UNLABELLED_CLASSES = 20.0  # standard errors of expected gain, if no class had a label


def self_training(trials: Trials, base: Trial, unlabelled: np.ndarray) -> Addition | None:
    """`unlabelled` holds the rows that may be given a label. None if the labels are too many."""
    folds, plan, candidate = trials.folds, trials.plan, base.candidate
    labels, size = folds.labels, len(folds.labels.rows)
    scope = plan.self_training_scope
    if not (labels.has_one_class_each and scope and len(unlabelled) and candidate.solver == "dense"):
        return None
    if not plan.can_weigh(candidate.loss.prior, by_solving=False):
        return None
    pool = np.random.default_rng(plan.seed).permutation(unlabelled)[: plan.self_training_pool]
    rows = np.concatenate([labels.rows, pool])
    *blocks, final_block = _blocks([*candidate.in_folds(folds), candidate], rows)
    teacher = None if plan.teacher is None else symmetric_block(plan.teacher, rows, np.float32)
    if teacher is not None:
        teacher /= variance_of(teacher) or 1.0

    found = []
    splits = zip(blocks, candidate.in_folds(folds), base.strengths, folds.splits, strict=False)
    for block, own, strength, (train, held) in splits:
        noise, offsets = folds.noise(strength), mean_at(own.mean, rows)
        fit, positions, shift = _continued(block, teacher, offsets, labels, noise, train, plan.defaults)
        cross, shift = submatrix(block, held, positions).T, shift + offsets[held] - labels.take(train).mean
        if trials.leave_one_out:  # the fold's other labels join in, but have chosen no predicted label
            fit = fit.with_labels(
                cross, submatrix(block, held, held), noise[held], labels.targets[held] - offsets[held]
            )
            found.append(fit.held_out(folds.units[held])[0] + shift)
        else:
            found.append(fit.scores(cross) + shift)
    noise, mean = folds.noise(base.strength), candidate.mean
    fit, positions, shift = _continued(
        final_block, teacher, mean_at(mean, rows), labels, noise, np.arange(size), plan.defaults
    )
    dual, intercept = selector(rows[positions], plan.items) @ fit.dual, fit.intercept + shift

    def fitted(base: Predictor) -> Predictor:
        scores, rest = np.empty((plan.items, plan.outputs)), np.setdiff1d(np.arange(plan.items), rows)
        scores[rows] = fit.scores(final_block[positions]) + shift
        if len(rest):
            scores[rest] = candidate.loss.prior.product(dual, rest) + intercept
        values = scores + mean_at(mean, np.arange(plan.items)) - intercept
        return replace(base, values=values, layers=[base.layers[0], intercept], dual=sparse.csr_array(dual))

    # Held-out labels cannot show what it does for the described classes that have no label yet.
    unlabelled_classes = np.mean(class_counts(labels) == 0) if mean is not None else 0.0
    expected = plan.defaults.self_training_expected * (1 + (plan.defaults.self_training_labels / size) ** 2)
    expected += _FOR_UNLABELLED_CLASSES * unlabelled_classes
    return Addition(SELF_TRAINING, np.vstack(found), (scope,), expected, fitted)


def _blocks(candidates: Sequence[Candidate], rows: np.ndarray) -> list[np.ndarray]:
    """Each own's K over these rows. Every part is computed once for all of them."""
    priors = list({id(prior): prior for own in candidates for _, _, prior in own.parts}.values())
    column_of = {id(prior): column for column, prior in enumerate(priors)}
    weights = np.zeros((len(candidates), len(priors)), np.float32)
    for line, own in zip(weights, candidates, strict=True):
        line[[column_of[id(prior)] for _, _, prior in own.parts]] = [each for _, each, _ in own.parts]
    results = [np.empty((len(rows), len(rows)), np.float32) for _ in candidates]
    strips = chunks(len(rows), len(rows) * len(priors), 8_000_000)
    room = np.empty(len(priors) * len(rows) * len(rows[strips[0]]), np.float32)
    for strip in strips:
        upper, columns = rows[: strip.stop], rows[strip]
        stacked = room[: len(priors) * len(upper) * len(columns)].reshape(len(priors), len(upper), -1)
        for target, block in zip(stacked, blocks_of(priors, upper, columns), strict=True):
            target[:] = block
        for part in chunks(len(upper), len(columns), IN_CACHE // 4):
            sums = np.tensordot(weights, stacked[:, part], 1)
            part = slice(part.start, part.start + sums.shape[1])
            for result, block in zip(results, sums, strict=True):
                result[part, strip], result[strip, part] = block, block.T
    for result, own in zip(results, candidates, strict=True):
        result[np.diag_indices(len(rows))] += getattr(own.loss, "ridge", 0.0)
    return results


def _continued(
    block: np.ndarray,
    teacher: np.ndarray | None,
    offsets: np.ndarray,
    labels: Labels,
    noise: np.ndarray,
    train: np.ndarray,
    defaults: Defaults,
) -> tuple[GaussianFit, np.ndarray, np.ndarray]:
    """Self-training from a fit on the labels at `train`, and a shift of its scores.

    Predicted labels can drag all scores towards one class. The shift takes the mean score of the unlabelled
    items back to where the labels alone put it, as far as the labels speak for the classes' frequencies.
    The `teacher`'s block helps to predict labels, if the training labels bear it out.
    """
    known, pool = labels.take(train), np.setdiff1d(np.arange(len(block)), train)
    plain = GaussianFit.of(submatrix(block, train, train), noise[train], known.targets - offsets[train])
    guide, first = block, plain
    if teacher is not None:
        # A held-out label stands for the items of which the teacher knows nothing.
        seen = ~np.isin(np.arange(len(block)), pool[pool < len(labels.rows)])
        both = block + variance_of(block[::8, ::8]) * teacher * np.outer(seen, seen)
        taught = GaussianFit.of(submatrix(both, train, train), noise[train], known.targets - offsets[train])
        if _error(taught, known, offsets[train]) < _error(plain, known, offsets[train]):
            guide, first = both, taught
    scores = first.scores(submatrix(guide, train, pool)) + offsets[pool]
    if offsets.any():
        # A few labels speak louder than any description, and their classes would take the others' items.
        lacking, from_mean = np.mean(class_counts(known) == 0), offsets[pool] - offsets[pool].mean(axis=0)
        scores = (1 - lacking) * scores + lacking * from_mean * scores.std() / (from_mean.std() or 1.0)
    # Without any hold on the frequencies, a weak signal lets one class swallow the others.
    hold = 1 - stratified(known) / 2
    fit, positions = self_trained(block, offsets, known, train, noise[train], scores, hold, defaults, guide)
    typical = block[len(labels.rows) :].mean(axis=0)[:, None]
    return fit, positions, hold * (plain.scores(typical[train]) - fit.scores(typical[positions]))[0]


def _error(fit: GaussianFit, known: Labels, offsets: np.ndarray) -> float:
    """Of the training labels, each scored by the others."""
    return float(np.sum((fit.held_out(known.rows)[0] + offsets - known.targets) ** 2))


def self_trained(
    block: np.ndarray,
    offsets: np.ndarray,
    known: Labels,
    train: np.ndarray,
    noise: np.ndarray,
    scores: np.ndarray,
    hold: float,
    defaults: Defaults,
    guide: np.ndarray,
) -> tuple[GaussianFit, np.ndarray]:
    """The fit on the labels `known`, at `train`, and on predicted ones; and their positions in the block.

    `offsets` is the prior mean at the block's rows, and the fit is of what that leaves over. The first round
    goes by the `scores` of the other rows. At a `hold` of 1, the predicted labels of each class weigh as much
    as its share of the known ones; at 0, as much as their own number. Later rounds go by a fit
    under the kernel `guide`.
    """
    pool, frequencies = np.setdiff1d(np.arange(len(block)), train), class_frequencies(known, defaults)
    classes = class_targets(known)
    seen = np.arange(len(classes)) if offsets.any() else np.unique(known.codes)
    own_noise = defaults.self_training_noise * variance_of(block[::8, ::8]) + (
        noise.min() if len(noise) else 0.0
    )
    for kernel in [*[guide] * (defaults.self_training_rounds - 1), block]:
        added, codes = _confident((scores + balancing_shift(known, scores, defaults)) @ classes.T, seen)
        crowding = np.bincount(codes)[codes] / (len(codes) * frequencies[codes])
        positions, targets = np.r_[train, pool[added]], np.vstack([known.targets, classes[codes]])
        noises = np.r_[noise, own_noise * crowding**hold + 1e-3]
        fit = GaussianFit.of(submatrix(kernel, positions, positions), noises, targets - offsets[positions])
        dual = (selector(positions, len(block)) @ fit.dual).astype(block.dtype)
        scores = (kernel @ dual)[pool] + fit.intercept + offsets[pool]
    return fit, positions


def _confident(by_class: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the items predicted to be in each class, the half of widest margin, and their classes."""
    ordered, codes = np.sort(by_class, axis=1), by_class.argmax(axis=1)
    order = np.argsort(ordered[:, -2] - ordered[:, -1], kind="stable")
    by_code = [order[codes[order] == code] for code in seen]
    added = np.sort(np.concatenate([members[: len(members) // 2] for members in by_code]))
    return added, codes[added]
