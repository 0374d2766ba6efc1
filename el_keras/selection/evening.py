"""A handful of labels says little of how common each class is, yet a fit's intercept would follow them."""

import numpy as np

from el_keras.selection.samples import BINARY, MULTICLASS, Samples

PSEUDO_COUNT = 3.0  # added to each class's number of labels
HANDFUL = 6.0  # labels a class, in the geometric mean, at which the correction is halved
_SLOPE = 2.0  # log odds for one standard deviation of the scores
_FEWEST_OTHERS = 10


def class_frequencies(samples: Samples) -> np.ndarray:
    counts = np.bincount(
        samples.codes, samples.weights / samples.weights.mean(), len(np.asarray(samples.classes))
    )
    return (counts + PSEUDO_COUNT) / np.sum(counts + PSEUDO_COUNT)


def evening_shift(samples: Samples, others: np.ndarray) -> np.ndarray:
    """What to add to all scores so that those of the unlabelled items suit the smoothed frequencies.

    It fades as the labels grow many.
    """
    if samples.kind not in (BINARY, MULTICLASS):
        return np.zeros(samples.targets.shape[1])
    odds = np.log(class_frequencies(samples))
    typical = np.exp(np.log(np.unique(samples.codes, return_counts=True)[1]).mean())
    weight = 1 / (1 + (typical / HANDFUL) ** 4)
    odds = np.diff(odds) if samples.kind == BINARY else odds - odds.mean()
    if len(others) < _FEWEST_OTHERS:
        shift = odds / 10 - samples.mean
    else:
        shift = odds * np.sqrt(others.var(axis=0).mean()) / _SLOPE - others.mean(axis=0)
    return weight * (shift if samples.kind == BINARY else shift - shift.mean())
