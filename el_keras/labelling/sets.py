"""Conformal prediction, with the held-out scores in place of a calibration set."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from el_keras.labelling.posterior import Posterior
from el_keras.selection.samples import MULTILABEL


def label_sets(posterior: Posterior, scores: np.ndarray, coverage: float) -> list[list[Any]]:
    """For each row of scores, the labels that cannot be ruled out, likeliest first."""
    held, known = posterior.held, _surprises(posterior, posterior.held_out.scores)
    if held.kind == MULTILABEL:  # a set covers an item if it holds all of the item's labels
        of_truth = np.where(held.targets > 0, known, -np.inf).max(axis=1)
    else:
        of_truth = known[np.arange(len(known)), held.codes]
    limit, surprises, names = _quantile(of_truth, coverage), _surprises(posterior, scores), posterior.names
    order, sizes = np.argsort(surprises, axis=1, kind="stable"), (surprises <= limit).sum(axis=1)
    return [[names[code] for code in codes[:size]] for codes, size in zip(order, sizes, strict=True)]


def intervals(posterior: Posterior, scores: np.ndarray, coverage: float) -> np.ndarray:
    """The lower and the upper end for each score, along a new last axis."""
    reach = _quantile(np.abs(posterior.held.targets - posterior.held_out.scores), coverage)
    return np.stack([scores - reach, scores + reach], axis=-1)


def check_coverage(coverage: Any) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; received {coverage!r}.")


def _surprises(posterior: Posterior, scores: np.ndarray) -> np.ndarray:
    """Less is likelier. Every item's likeliest class comes before any item's second, so that a set is empty
    only where single labels would cover more than was asked."""
    surprises = -posterior.probabilities(scores)
    if posterior.samples.kind != MULTILABEL:
        surprises[np.arange(len(scores)), surprises.argmin(axis=1)] -= 1
    return surprises


def _quantile(values: np.ndarray, coverage: float) -> np.ndarray:
    """What one more value stays within with this probability; infinite if there are too few to tell."""
    check_coverage(coverage)
    rank = max(math.ceil((len(values) + 1) * coverage - 1e-9), 1)
    return np.sort(values, axis=0)[rank - 1] if rank <= len(values) else np.full(values.shape[1:], np.inf)
