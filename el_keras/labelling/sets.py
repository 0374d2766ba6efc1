"""Conformal prediction, with the held-out scores in place of a calibration set."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.model.model import Model
from el_keras.model.out_of_sample import OutOfSample
from el_keras.model.predictor import ONCE
from el_keras.sources.batch import Batch

_FEWEST_UNLABELLED = 20


def prediction_sets(model: Model, rows: np.ndarray, coverage: float) -> Any:
    """A list of labels for each row or, for values, an array of intervals."""
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must lie between 0 and 1, such as 0.9; received {coverage!r}.")
    scores, values = model.scores(rows), model.labels.kind == REGRESSION
    found = np.zeros((*scores.shape, 2)) if values else np.empty(len(rows), object)
    for own, places, scale in model.answering(rows):
        if values:
            found[places] = _intervals(
                own, scores[places], _spreads(own, model.batch, rows[places]), coverage
            )
        else:
            found[places] = np.fromiter(_label_sets(own, scores[places] / scale, coverage), object)
    if not values:
        return found.tolist()
    return found[:, 0] if model.labels.flat else found


def _label_sets(model: Model, scores: np.ndarray, coverage: float) -> list[list[Any]]:
    """For each row of scores, the prediction and the labels that cannot be ruled out, likeliest first."""
    (held, held_scores), predicted = model.judged, model.codes(scores)
    known = _surprises(model, held_scores)
    if held.kind == MULTILABEL:  # a set covers an item if it holds all of the item's labels
        limit = _quantile(np.where(held.targets > 0, known, -np.inf).max(axis=1), coverage)
    elif model.held_out.by_class:
        limit = np.array(
            [_quantile(column[held.codes == code], coverage) for code, column in enumerate(known.T)]
        )
    else:
        limit = _for_unlabelled(model, _quantile(known[np.arange(len(known)), held.codes], coverage))
    surprises, names = _surprises(model, scores), model.labels.names
    inside = (surprises <= limit) | (
        predicted > 0 if held.kind == MULTILABEL else predicted[:, None] == np.arange(len(names))
    )
    order = np.argsort(surprises, axis=1, kind="stable")
    return [[names[code] for code in codes[kept[codes]]] for codes, kept in zip(order, inside, strict=True)]


def _for_unlabelled(model: Model, limit: np.ndarray) -> np.ndarray:
    """The limit at which the model expects to cover as many unlabelled items as this one covers labelled.

    The two differ where the labels were suggested, or are so many a class.
    """
    unlabelled, held = model.held_out.unlabelled, model.judged[1]
    if unlabelled is None or len(unlabelled) < _FEWEST_UNLABELLED or np.isinf(limit):
        return limit
    covered = model.calibrated(model.as_labelled(held))[_surprises(model, held) <= limit]
    surprises = _surprises(model, unlabelled).ravel()
    order = np.argsort(surprises, kind="stable")
    totals = np.cumsum(model.calibrated(unlabelled).ravel()[order]) / len(unlabelled)
    place = np.searchsorted(totals, covered.sum() / len(held) - 1e-9)
    return surprises[order[place]] if place < len(order) - 1 else np.array(np.inf)


def _spreads(model: Model, batch: Batch, rows: np.ndarray) -> np.ndarray:
    spread, spreads, late = model.held_out.spread, np.ones(len(rows)), np.isin(rows, batch.rows)
    if spread is None:
        return spreads
    with ONCE:
        spreads[~late] = spread.at(rows[~late])
        if late.any():
            later = OutOfSample.of(model, batch, rows[late])
            spreads[late] = spread.at_new(later.new, pd.Index(later.rows).get_indexer(rows[late]))
    return spreads


def _intervals(model: Model, scores: np.ndarray, spreads: np.ndarray, coverage: float) -> np.ndarray:
    """The lower and the upper end for each score, along a new last axis."""
    spread, (held, held_scores) = model.held_out.spread, model.judged
    errors = np.abs(held.targets - held_scores) if spread is None else spread.errors
    reach = spreads[:, None] * _quantile(errors, coverage)
    return np.stack([scores - reach, scores + reach], axis=-1)


def _surprises(model: Model, scores: np.ndarray) -> np.ndarray:
    """Less is likelier. Every item's likeliest class comes before any item's second."""
    surprises = -model.calibrated(scores)
    if model.labels.kind != MULTILABEL:
        surprises[np.arange(len(scores)), surprises.argmin(axis=1)] -= 1
    return surprises


def _quantile(values: np.ndarray, coverage: float) -> np.ndarray:
    """What one more value stays within with this probability; infinite if there are too few to tell."""
    rank = max(math.ceil((len(values) + 1) * coverage - 1e-9), 1)
    return np.sort(values, axis=0)[rank - 1] if rank <= len(values) else np.full(values.shape[1:], np.inf)
