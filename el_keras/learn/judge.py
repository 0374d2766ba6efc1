"""Compares held-out scores by their deviance, which is a far steadier guide than a count of errors."""

from __future__ import annotations

import numpy as np

from el_keras.data.labels import REGRESSION
from el_keras.learn.folds import Folds
from el_keras.learn.gain import gain
from el_keras.model.calibration import Calibration, calibrate, log_losses

_PIECES = 10


class Judge:
    """Holds the judged samples.

    Its `scores` have a row for each of `folds.held`, or for the first of them, and lack `Folds.centre`. For
    classes that is the mean target of the labels that scored each. It falls when a high label is held out, so
    scores that kept it would rank the items worse than any one fit does.
    """

    def __init__(self, folds: Folds, bias_variance: float) -> None:
        positions, labels = folds.held[folds.judged], folds.labels
        self.places, self.held, self.units = folds.judged, labels.take(positions), folds.units[positions]
        self.informativeness, self.mean = labels.informativeness(folds.copies)[positions], labels.mean
        self.evidence = _in_pieces(self.units) if folds.structure.by == "time" else self.units
        self._bias_variance, self._overlap = bias_variance, folds.overlap
        spreads = np.std((labels.targets - self.mean) / labels.units[1], axis=0) * labels.units[1]
        self._spreads = np.where(spreads > 0, spreads, 1)

    def calibration(self, scores: np.ndarray, among: np.ndarray) -> Calibration:
        """For whole scores of the judged samples, from those `among` them."""
        return calibrate(
            self.held.take(among), scores[among], self.informativeness[among], self._bias_variance
        )

    def in_logits(self, scores: np.ndarray) -> np.ndarray:
        """The scores on the scale of their logits, on which different models can be blended."""
        if self.held.kind == REGRESSION:
            return scores
        return self.calibration(scores[self.places] + self.mean, np.arange(len(self.places))).slope * scores

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each judged sample's weighted squared error, or its log loss after calibration."""
        among = np.flatnonzero(self.places < len(scores))
        held, whole = self.held.take(among), scores[self.places[among]] + self.mean
        weights = self.informativeness[among] * held.weights / self.held.weights.mean()
        if held.kind == REGRESSION:
            return weights * np.mean(((whole - held.targets) / self._spreads) ** 2, axis=1)
        if not len(among):
            return weights
        return weights * log_losses(held.kind, self.calibration(whole, among).logits(whole), held.targets > 0)

    def gain(self, before: np.ndarray, after: np.ndarray, among: np.ndarray | None = None) -> float:
        """Of losses that `losses` gave. `after` may be of the first samples only."""
        among = np.arange(len(after)) if among is None else among
        # Dates whose windows overlap repeat each other's luck.
        return gain(before[among], after[among], self.evidence[among]) / float(np.sqrt(self._overlap))


def _in_pieces(periods: np.ndarray) -> np.ndarray:
    """What counts as one piece of evidence. A few dates, such as the first days of two quarters, could never
    show a gain or give a range, so their items are dealt into as many pieces as more dates would make."""
    codes = np.unique(periods, return_inverse=True)[1]
    count = codes.max(initial=0) + 1
    each = _PIECES // count if count < _PIECES / 2 else 1
    return codes * each + np.arange(len(codes)) % each
