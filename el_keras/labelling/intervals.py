"""Conformal intervals for values, from the held-out errors and each item's spread."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from el_keras.model.model import Model
from el_keras.model.out_of_sample import OutOfSample
from el_keras.model.predictor import ONCE
from el_keras.sources.batch import Batch


def intervals(model: Model, rows: np.ndarray, coverage: float) -> np.ndarray:
    """Shaped like the predictions, with a last axis for the lower and the upper end."""
    scores = model.scores(rows)
    found = np.zeros((*scores.shape, 2))
    for own, places, _ in model.answering(rows):
        found[places] = _intervals(own, scores[places], _spreads(own, model.batch, rows[places]), coverage)
    predictions = model.warp.predictions(scores)
    lower = np.minimum(model.warp.values(found[..., 0]), predictions)
    upper = np.maximum(model.warp.values(found[..., 1]), predictions)
    found = np.stack([lower, upper], axis=-1)
    return found[:, 0] if model.labels.flat else found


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
    errors = np.abs(model.warp.scores(held.targets) - held_scores) if spread is None else spread.errors
    reach = spreads[:, None] * conformal_quantile(errors, coverage)
    centres = model.unbiased(scores)
    return np.stack([centres - reach, centres + reach], axis=-1)


def conformal_quantile(values: np.ndarray, coverage: float) -> np.ndarray:
    """What one more value stays within with this probability; infinite if there are too few to tell."""
    rank = max(math.ceil((len(values) + 1) * coverage - 1e-9), 1)
    return np.sort(values, axis=0)[rank - 1] if rank <= len(values) else np.full(values.shape[1:], np.inf)
