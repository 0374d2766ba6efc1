"""What held-out labels have shown of a model."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from el_keras.model.spread import Spread

By = Literal["item", "group", "time"]


class Estimate(NamedTuple):
    """The score to expect on the unlabelled items. It is NaN where the labels are too few to tell."""

    score: float = np.nan
    interval: tuple[float, float] = (np.nan, np.nan)
    constant_score: float = np.nan
    beats_constant: bool | None = None


class Tried(NamedTuple):
    """A line of `cv_results_`."""

    loss: str
    strength: float
    score: float
    deviance: float


@dataclass(frozen=True)
class HeldOut:
    """The scores of the labels at `positions`, each from a fit without it, less the threshold."""

    positions: np.ndarray
    scores: np.ndarray
    units: np.ndarray  # a number for every label; those of one number were held out together
    judged: np.ndarray  # true where the label made no choice for its own score
    unlabelled: np.ndarray | None = None  # the scores of some unlabelled items, if the labels are unlike them
    prevalence: np.ndarray | None = None  # the part of the logits that holds for unlabelled items only
    by_class: bool = False  # whether each class is to be covered
    spread: Spread | None = None
    covers_unreachable: bool = True  # false in older model files, whose sets treat those as any other item


@dataclass(frozen=True)
class Validation:
    estimate: Estimate = Estimate()
    held_out: HeldOut | None = None  # None at a fixed strength, and in model files before version 3
    by: By = "item"
    column: Hashable = None  # that showed the groups or the times, unless the user gave them
    later_score: float = np.nan  # held out by a date column, where nothing says whether time matters
    tried: Sequence[Tried] = ()
