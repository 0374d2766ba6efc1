"""What every addition gives: held-out scores to be judged by, and a fit for the final model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from el_keras.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Addition:
    """Other scores, of which the model may take a share in place of its own."""

    name: str
    scores: np.ndarray  # held out and centred, as a trial's
    weights: Sequence[float]  # the shares that are tried
    expected: float  # the gain that it is believed to bring, in standard errors
    # On all labels, given the trial's own fit. That is only done if it gets a share.
    fit: Callable[[Predictor], Predictor]


def best_weight(losses: Mapping[float, np.ndarray], among: Any = slice(None)) -> float:
    return min(losses, key=lambda weight: losses[weight][among].sum())
