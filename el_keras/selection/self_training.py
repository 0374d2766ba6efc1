"""With few labels, confident predictions are added as noisy labels, unless held-out labels object."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from el_keras.losses.quadratic import as_prior
from el_keras.priors.base import symmetric_block, variance_of
from el_keras.selection.evening import class_frequencies, evening_shift
from el_keras.selection.judging import Trial
from el_keras.selection.samples import BINARY, MULTICLASS, Samples, decide
from el_keras.selection.search import Search
from el_keras.solvers.dense import DenseFit

ROUNDS = 2
NOISE = 5.0  # of a predicted label, in prior variances
MOST_LABELS = 2000
# Before any label is held out, self-training is expected to gain this much accuracy, give or take.
_EXPECTED_GAIN, _SPREAD = 0.01, 0.025


@dataclass(frozen=True)
class SelfTrained:
    weight: float  # of these scores beside the plain fit's
    rows: np.ndarray
    dual: np.ndarray
    intercept: np.ndarray
    held_scores: np.ndarray


def self_train(search: Search, chosen: Trial, unlabelled: np.ndarray) -> SelfTrained | None:
    """`unlabelled` holds the rows that may be given a label. None if nothing is to be gained."""
    samples, size = search.samples, len(search.samples.rows)
    # It fades out as the labels grow many, in number or beside the unlabelled items.
    scope = np.clip(len(unlabelled) / size - 2, 0, 1) * np.clip(2 - 2 * size / MOST_LABELS, 0, 1)
    if samples.kind not in (BINARY, MULTICLASS) or not scope or not search.is_dense(chosen.candidate):
        return None
    most = int(np.clip(60 * samples.targets.shape[1], 2000, 5000))
    rows = np.concatenate([samples.rows, np.random.default_rng(search.seed).permutation(unlabelled)[:most]])
    block, noise = (
        symmetric_block(as_prior(chosen.candidate.loss), rows, np.float32),
        search.noise(chosen.strength),
    )

    plain, trained = [], []
    for train, held in search.folds:
        first, last, *_ = _rounds(block, samples, noise, train)
        plain.append(first[held])
        trained.append(last[held])
    held_scores, judge = np.vstack(trained), search.judge
    gains = np.subtract(
        *(decide(samples.kind, np.vstack(each)) == judge.held.codes for each in (trained, plain)), dtype=float
    )
    weights = judge.trust * judge.held.weights / judge.held.weights.mean()
    count = weights.sum() + 1e-9
    precision, prior_precision = count**2 / (weights**2 @ gains**2 + 1), _SPREAD**-2
    belief = (precision * (weights @ gains) / count + prior_precision * _EXPECTED_GAIN) / np.sqrt(
        precision + prior_precision
    )
    if not (weight := float(scope * np.clip(0.5 + belief, 0, 1))):
        return None
    _, _, positions, fit = _rounds(block, samples, noise, np.arange(size))
    return SelfTrained(weight, rows[positions], fit.dual, fit.intercept, held_scores)


def _rounds(
    block: np.ndarray, samples: Samples, noise: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, DenseFit]:
    """The scores before and after, and the last fit with its positions in the block."""

    def scores_of(fit: DenseFit, positions: np.ndarray) -> np.ndarray:
        return (fit.dual.T.astype(np.float32) @ block[positions]).T + fit.intercept

    def evened(scores: np.ndarray) -> np.ndarray:
        return scores + evening_shift(known, scores[pool])

    known, pool = samples.take(train), np.setdiff1d(np.arange(len(block)), train)
    variance = variance_of(block)
    classes = np.array([[-1.0], [1.0]]) if known.kind == BINARY else 2 * np.eye(len(known.mean)) - 1
    frequencies, seen = class_frequencies(known), np.unique(known.codes)
    positions, fit = train, DenseFit(block[np.ix_(train, train)], noise[train], known.targets)
    first = scores = scores_of(fit, positions)
    for _ in range(ROUNDS):
        added, codes = _confident(evened(scores)[pool] @ classes.T, seen)
        # Each class weighs as much as among the labels, so that a large one cannot swallow the others.
        crowding = np.bincount(codes)[codes] / (len(codes) * frequencies[codes])
        positions = np.concatenate([train, pool[added]])
        fit = DenseFit(
            block[np.ix_(positions, positions)],
            np.concatenate([noise[train], (NOISE * variance + noise.min()) * crowding + 1e-3]),
            np.vstack([known.targets, classes[codes]]),
        )
        scores = scores_of(fit, positions)
    return first, scores, positions, fit


def _confident(by_class: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the items predicted to be in each class, the half of widest margin, and their classes."""
    ordered, codes = np.sort(by_class, axis=1), by_class.argmax(axis=1)
    order = np.argsort(ordered[:, -2] - ordered[:, -1], kind="stable")
    by_code = [order[codes[order] == code] for code in seen]
    added = np.concatenate([members[: len(members) // 2] for members in by_code])
    return added, codes[added]
