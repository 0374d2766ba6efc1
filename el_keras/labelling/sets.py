"""Conformal prediction, with the held-out scores in place of a calibration set."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.labelling.intervals import conformal_quantile, intervals
from el_keras.model.model import Model

_FEWEST_UNLABELLED = 20


def prediction_sets(model: Model, rows: np.ndarray, coverage: float) -> Any:
    """A list of labels for each row or, for values, an array of intervals."""
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; received {coverage!r}.")
    if model.labels.kind == REGRESSION:
        return intervals(model, rows, coverage)
    scores, found = model.scores(rows), np.empty(len(rows), object)
    for own, places, scale in model.answering(rows):
        found[places] = np.fromiter(_label_sets(own, scores[places] / scale, coverage), object)
    return found.tolist()


def _label_sets(model: Model, scores: np.ndarray, coverage: float) -> list[list[Any]]:
    """For each row of scores, the prediction and the labels that cannot be ruled out, likeliest first."""
    (held, held_scores), predicted = model.judged, model.codes(scores)
    known, unlabelled = _nonconformity(model, held_scores), model.held_out.unlabelled
    if held.kind == MULTILABEL:  # a set covers an item if it holds all of the item's labels
        limit = conformal_quantile(np.where(held.targets > 0, known, -np.inf).max(axis=1), coverage)
    elif model.held_out.by_class:
        limit = np.array(
            [conformal_quantile(column[held.codes == code], coverage) for code, column in enumerate(known.T)]
        )
    elif unlabelled is None or len(unlabelled) < _FEWEST_UNLABELLED:
        known = _nonconformity(model, model.as_labelled(held_scores))
        limit = conformal_quantile(known[np.arange(len(known)), held.codes], coverage)
    else:
        limit = conformal_quantile(known[np.arange(len(known)), held.codes], coverage)
        limit = limit if np.isinf(limit) else _for_unlabelled(model, unlabelled, limit)
    nonconformity, names = _nonconformity(model, scores), model.labels.names
    inside = (nonconformity <= limit) | (
        predicted > 0 if held.kind == MULTILABEL else predicted[:, None] == np.arange(len(names))
    )
    order = np.argsort(nonconformity, axis=1, kind="stable")
    return [[names[code] for code in codes[kept[codes]]] for codes, kept in zip(order, inside, strict=True)]


def _for_unlabelled(model: Model, unlabelled: np.ndarray, limit: np.ndarray) -> np.ndarray:
    """The limit at which the model expects to cover as many unlabelled items as this one covers labelled.

    It is for labels that are harder than the other items, as suggested ones are. It rests on the smallest
    probabilities, which among many classes are too rough to improve on a random sample's own limit.
    """
    held = model.judged[1]
    covered = model.calibrated(model.as_labelled(held))[_nonconformity(model, held) <= limit]
    nonconformity = _nonconformity(model, unlabelled).ravel()
    order = np.argsort(nonconformity, kind="stable")
    totals = np.cumsum(model.calibrated(unlabelled).ravel()[order]) / len(unlabelled)
    place = np.searchsorted(totals, covered.sum() / len(held) - 1e-9)
    return nonconformity[order[place]] if place < len(order) - 1 else np.array(np.inf)


def _nonconformity(model: Model, scores: np.ndarray) -> np.ndarray:
    """Less is likelier. Every item's likeliest class comes before any item's second."""
    nonconformity = -model.calibrated(scores)
    if model.labels.kind != MULTILABEL:
        nonconformity[np.arange(len(scores)), nonconformity.argmin(axis=1)] -= 1
    return nonconformity
