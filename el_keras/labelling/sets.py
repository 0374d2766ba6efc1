"""Conformal prediction, with the held-out scores in place of a calibration set."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from el_keras.data.labels import MULTILABEL
from el_keras.labelling.posterior import Posterior

_FEWEST_UNLABELLED = 20


def label_sets(
    posterior: Posterior, scores: np.ndarray, predicted: np.ndarray, coverage: float
) -> list[list[Any]]:
    """For each row of scores, the prediction and the labels that cannot be ruled out, likeliest first."""
    held, known = posterior.held, _surprises(posterior, posterior.held_scores)
    if held.kind == MULTILABEL:  # a set covers an item if it holds all of the item's labels
        limit = _quantile(np.where(held.targets > 0, known, -np.inf).max(axis=1), coverage)
    elif posterior.held_out.by_class:
        limit = np.array(
            [_quantile(column[held.codes == code], coverage) for code, column in enumerate(known.T)]
        )
    else:
        limit = _for_unlabelled(posterior, _quantile(known[np.arange(len(known)), held.codes], coverage))
    surprises, names = _surprises(posterior, scores), posterior.names
    inside = (surprises <= limit) | (
        predicted > 0 if held.kind == MULTILABEL else predicted[:, None] == np.arange(len(names))
    )
    order = np.argsort(surprises, axis=1, kind="stable")
    return [[names[code] for code in codes[kept[codes]]] for codes, kept in zip(order, inside, strict=True)]


def _for_unlabelled(posterior: Posterior, limit: np.ndarray) -> np.ndarray:
    """The limit at which the model expects to cover as many unlabelled items as this one covers labelled.

    The two differ where the labels were suggested, or are so many a class.
    """
    unlabelled, held = posterior.held_out.unlabelled, posterior.held_scores
    if unlabelled is None or len(unlabelled) < _FEWEST_UNLABELLED or np.isinf(limit):
        return limit
    covered = posterior.probabilities(posterior.as_labelled(held))[_surprises(posterior, held) <= limit]
    surprises = _surprises(posterior, unlabelled).ravel()
    order = np.argsort(surprises, kind="stable")
    totals = np.cumsum(posterior.probabilities(unlabelled).ravel()[order]) / len(unlabelled)
    place = np.searchsorted(totals, covered.sum() / len(held) - 1e-9)
    return surprises[order[place]] if place < len(order) - 1 else np.array(np.inf)


def intervals(posterior: Posterior, scores: np.ndarray, spreads: np.ndarray, coverage: float) -> np.ndarray:
    """The lower and the upper end for each score, along a new last axis."""
    spread = posterior.held_out.spread
    errors = np.abs(posterior.held.targets - posterior.held_scores) if spread is None else spread.errors
    reach = spreads[:, None] * _quantile(errors, coverage)
    return np.stack([scores - reach, scores + reach], axis=-1)


def check_coverage(coverage: Any) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; received {coverage!r}.")


def _surprises(posterior: Posterior, scores: np.ndarray) -> np.ndarray:
    """Less is likelier. Every item's likeliest class comes before any item's second."""
    surprises = -posterior.probabilities(scores)
    if posterior.samples.kind != MULTILABEL:
        surprises[np.arange(len(scores)), surprises.argmin(axis=1)] -= 1
    return surprises


def _quantile(values: np.ndarray, coverage: float) -> np.ndarray:
    """What one more value stays within with this probability; infinite if there are too few to tell."""
    check_coverage(coverage)
    rank = max(math.ceil((len(values) + 1) * coverage - 1e-9), 1)
    return np.sort(values, axis=0)[rank - 1] if rank <= len(values) else np.full(values.shape[1:], np.inf)
