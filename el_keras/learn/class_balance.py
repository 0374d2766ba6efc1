"""How common each class is among the items to predict, where the labels say little of that."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from el_keras.data.labels import BINARY, Labels
from el_keras.learn.defaults import Defaults
from el_keras.linalg import ratio, selector

_SLOPE = 2.0  # log odds for one standard deviation of the scores
_FEWEST_OTHERS = 10
_PREVALENCE_STEPS = 30
_DOUBT = 6.0  # times the variance of chance; a small shift mostly repeats the model's own mistakes


def class_targets(labels: Labels) -> np.ndarray:
    """A row for each class."""
    return np.array([[-1.0], [1.0]]) if labels.kind == BINARY else 2 * np.eye(labels.targets.shape[1]) - 1


def class_counts(labels: Labels) -> np.ndarray:
    """Each class's labels, at a mean weight of one."""
    weights = np.bincount(labels.codes, labels.weights, len(np.asarray(labels.classes)))
    return len(labels.rows) * weights / (weights.sum() or 1.0)


def class_frequencies(labels: Labels, defaults: Defaults) -> np.ndarray:
    counts = class_counts(labels) + defaults.pseudo_count
    return counts / counts.sum()


def balancing_shift(labels: Labels, others: np.ndarray, defaults: Defaults) -> np.ndarray:
    """What to add to all scores so that those of the unlabelled items suit the smoothed frequencies.

    A fit's intercept follows a handful of labels too closely. The shift fades as they grow many.
    """
    if not labels.has_one_class_each:
        return np.zeros(labels.targets.shape[1])
    counts = np.unique(labels.codes, return_counts=True)[1]
    typical = np.exp(np.log(counts).mean()) if len(counts) else 0.0
    weight = 1 / (1 + (typical / defaults.handful) ** 4)
    odds = as_logits(np.log(class_frequencies(labels, defaults)), labels.kind)
    if len(others) < _FEWEST_OTHERS:
        shift = odds / 10 - labels.mean
    else:
        shift = odds * np.sqrt(others.var(axis=0).mean()) / _SLOPE - others.mean(axis=0)
    return weight * (shift if labels.kind == BINARY else shift - shift.mean())


def as_logits(by_class: np.ndarray, kind: str) -> np.ndarray:
    """A number for each class as one for each output."""
    return np.diff(by_class) if kind == BINARY else by_class - by_class.mean()


def stratified(labels: Labels) -> float:
    """The probability that the labels were collected as so many a class, and not drawn from the items.

    It weighs two accounts of how far the counts lie from their median m: by a thirtieth of m under a design,
    where a small class may also have run short, and by about m in a random sample of unknown classes.
    """
    if not labels.has_one_class_each or np.ptp(labels.weights):
        return 0.0
    counts = np.unique(labels.codes, return_counts=True)[1]
    typical = np.median(counts)
    designed = 0.1 + (typical / 30) ** 2
    agreement = typical / np.sqrt(2 * designed) * np.exp(-((counts - typical) ** 2) / (2 * designed))
    evidence = np.log(agreement + np.where(counts < typical, 0.1, 0.01))
    return float(expit(evidence.sum() * (1 - 1 / len(counts)) - 1))


def prevalence_shift(
    labels: Labels, held: Labels, of_held: np.ndarray, of_others: np.ndarray, defaults: Defaults
) -> np.ndarray:
    """What to add to the logits so that they have the classes' shares among the unlabelled items.

    It is for labels that are so many a class. `of_held` and `of_others` are the probabilities of the samples
    `held` and of unlabelled items. The shares are the fixed point of the EM algorithm, held near the labels'
    shares as far as chance explains how the two sets of probabilities differ.
    """
    # The test against chance is a second guard, so even odds of a design are enough.
    weight, classes = defaults.prevalence_weight * min(2 * stratified(labels), 1), of_held.shape[1]
    if weight < 0.01 or len(of_others) < _FEWEST_OTHERS:
        return np.zeros(labels.targets.shape[1])
    means = ratio(selector(held.codes, classes) @ of_held, np.bincount(held.codes, None, classes)[:, None])
    chance = (
        np.sum((of_held - means[held.codes]) ** 2) / len(of_held) * (1 / len(of_held) + 1 / len(of_others))
    )
    apart = np.sum((of_others.mean(axis=0) - means[np.unique(held.codes)].mean(axis=0)) ** 2)
    weight *= max(1 - _DOUBT * chance / (apart or 1.0), 0)
    frequencies, ratios = class_frequencies(labels, defaults), np.ones(classes)
    for _ in range(_PREVALENCE_STEPS):
        shares = ratios * (of_others.T @ (1 / (of_others @ ratios))) / len(of_others)
        ratios = weight * shares / frequencies + 1 - weight
    return as_logits(np.log(ratios), labels.kind)
