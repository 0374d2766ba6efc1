"""The scale on which values are fitted, and the way back to the user's units."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from el_keras.data.labels import Labels
from el_keras.linalg import ratio


@dataclass(frozen=True, eq=False)
class Warp:
    """A value y has the score sign(y) log(1 + |y| / knee): linear near zero, and logarithmic far from it.

    Each array has an entry for each output, or one for all. The default changes nothing.
    """

    knee: np.ndarray = field(default_factory=lambda: np.array([np.inf]))  # if infinite, the score is y itself
    limit: np.ndarray = field(
        default_factory=lambda: np.array([np.inf])
    )  # of the curve, in the values' units
    floor: np.ndarray = field(default_factory=lambda: np.array([-np.inf]))  # the least prediction

    def scores(self, values: np.ndarray) -> np.ndarray:
        if np.isinf(self.knee).all():
            return values
        return np.where(np.isinf(self.knee), values, np.sign(values) * np.log1p(np.abs(values) / self.knee))

    def labels(self, given: Labels) -> Labels:
        return replace(given, targets=self.scores(given.targets))

    def values(self, scores: np.ndarray) -> np.ndarray:
        """The inverse of `scores`. No value is negative where no label was."""
        with np.errstate(over="ignore", invalid="ignore"):  # a score or a knee may be infinite
            values = np.sign(scores) * self.knee * np.expm1(np.abs(scores))
        return np.maximum(np.where(np.isinf(self.knee), scores, values), np.minimum(self.floor, 0))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        """Beyond the limit they are in proportion to the score, so that one odd item's cannot explode."""
        if np.isfinite(self.knee).any():
            excess = np.maximum(ratio(np.abs(scores), self.scores(self.limit)), 1)
            scores = excess * self.values(scores / excess)
        return np.maximum(scores, self.floor)

    def formula(self, output: int) -> str:
        knee, floor = (each[min(output, len(each) - 1)] for each in (self.knee, self.floor))
        if np.isinf(knee):
            return "y"
        return f"log(1 + y / {knee:g})" if floor >= 0 else f"sign(y) log(1 + |y| / {knee:g})"


NO_WARP = Warp()
