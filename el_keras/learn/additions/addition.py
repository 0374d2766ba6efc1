"""What every addition gives: held-out scores to be judged by, and a term for the final model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Term:
    """Scores of all items: `intercept`, plus K @ `dual` and the prior mean, or the outputs of `head`."""

    scores: np.ndarray
    intercept: np.ndarray
    dual: sparse.csr_array | None = None
    head: Any = None


@dataclass(frozen=True, eq=False)
class Addition:
    """Other scores, of which the model may take a share in place of its own."""

    name: str
    scores: np.ndarray  # held out and centred, as a trial's
    weights: Sequence[float]  # the shares that are tried
    expected: float  # the gain that it is believed to bring, in standard errors
    term: Callable[[], Term]  # fits it on all labels, which is only done if it gets a share


def best_weight(losses: Mapping[float, np.ndarray], among: Any = slice(None)) -> float:
    return min(losses, key=lambda weight: losses[weight][among].sum())
