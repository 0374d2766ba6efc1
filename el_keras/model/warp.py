"""The scale on which values are fitted, and the way back to the user's units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from el_keras.data.labels import Labels


@dataclass(frozen=True, eq=False)
class Warp:
    """A value y has the score sign(y) log(1 + |y| / knee): linear near zero, and logarithmic far from it.

    Each array has an entry for each output, or one for all. The default changes nothing.
    """

    knee: np.ndarray = field(default_factory=lambda: np.array([np.inf]))  # if infinite, the score is y itself
    largest: np.ndarray = field(default_factory=lambda: np.array([np.inf]))  # of the labels' magnitudes
    floor: np.ndarray = field(default_factory=lambda: np.array([-np.inf]))  # the least prediction

    def scores(self, values: np.ndarray) -> np.ndarray:
        if np.isinf(self.knee).all():
            return values
        return np.where(np.isinf(self.knee), values, np.sign(values) * np.log1p(np.abs(values) / self.knee))

    def labels(self, given: Labels) -> Labels:
        return replace(given, targets=self.scores(given.targets))

    def values(self, scores: np.ndarray) -> np.ndarray:
        """The inverse of `scores`. No value is negative where no label was."""
        return np.maximum(self._inverse(scores, np.inf), np.minimum(self.floor, 0))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Beyond the largest label they follow the tangent, so that one odd item's cannot explode."""
        return np.maximum(self._inverse(scores, self.scores(self.largest)), self.floor)

    def formula(self, output: int) -> str:
        knee, floor = (each[min(output, len(each) - 1)] for each in (self.knee, self.floor))
        if np.isinf(knee):
            return "y"
        return f"log(1 + y / {knee:g})" if floor >= 0 else f"sign(y) log(1 + |y| / {knee:g})"

    def _inverse(self, scores: np.ndarray, straight_from: np.ndarray | float) -> np.ndarray:
        if np.isinf(self.knee).all():
            return scores
        curved = np.minimum(np.abs(scores), straight_from)
        with np.errstate(
            over="ignore", invalid="ignore"
        ):  # a score, or another output's knee, may be infinite
            beyond = np.where(np.abs(scores) > curved, np.exp(curved) * (np.abs(scores) - curved), 0)
            values = np.sign(scores) * self.knee * (np.expm1(curved) + beyond)
        return np.where(np.isinf(self.knee), scores, values)


NO_WARP = Warp()
