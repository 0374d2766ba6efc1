"""How every table splits its items and scores a method."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def make_split(size: int, number: int) -> Split:
    """Split `number` of `size` items: half to train, a fifth to choose, the rest to score once."""
    order = np.random.default_rng(number).permutation(size)
    return Split(*np.split(order, [size // 2, 7 * size // 10]))


class Labels(NamedTuple):
    """All that a method may know of the labels, which are -1 and +1. The test labels are not here."""

    train: np.ndarray
    train_targets: np.ndarray
    validation: np.ndarray
    validation_targets: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray, split: Split) -> "Labels":
        if len(np.unique(targets[split.train])) < 2:
            raise ValueError("The training part of a split holds a single class; the label is too rare.")
        return cls(split.train, targets[split.train], split.validation, targets[split.validation])

    @property
    def majority(self) -> float:
        return 1.0 if self.train_targets.sum() > 0 else -1.0

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """A score of zero predicts the training majority."""
        return np.where(scores == 0, self.majority, np.sign(scores))

    def error(self, validation_scores: np.ndarray) -> float:
        return float(np.mean(self.predict(validation_scores) != self.validation_targets))


def score(targets: np.ndarray, scores: np.ndarray, labels: Labels) -> dict[str, float]:
    """Error, AUC and the share predicted positive."""
    predicted = labels.predict(scores)
    return {
        "error": float(np.mean(predicted != targets)),
        "auc": float(roc_auc_score(targets, scores)) if len(np.unique(targets)) == 2 else np.nan,
        "positive_rate": float(np.mean(predicted > 0)),
    }


def standard_error(values: np.ndarray) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan
