"""What a model keeps of its held-out labels, for the audit, the sets and the report."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from el_keras.learn.spread import Spread


@dataclass(frozen=True)
class HeldOut:
    """The scores of the samples at `positions`, each from a fit without it, less the threshold."""

    positions: np.ndarray
    scores: np.ndarray
    units: np.ndarray  # a number for every sample; those of one number were held out together
    judged: np.ndarray  # true where the sample made no choice for its own score
    unlabelled: np.ndarray | None = None  # the scores of some unlabelled items, if the sets are to suit those
    prevalence: np.ndarray | None = None  # the part of the logits that holds for unlabelled items only
    by_class: bool = False  # whether each class is to be covered
    spread: Spread | None = None
    beats_constant: bool | None = None
