"""Ranks the given labels by how little the other labels support them."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import stdtr

from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.labelling.tables import advice_table
from el_keras.linalg import column_dots, ratio, selector
from el_keras.model.model import Model

_DEGREES_OF_FREEDOM = 4  # honest errors have heavier tails than a normal distribution


def audit(model: Model) -> pd.DataFrame:
    labels, scores = model.labels, model.as_labelled(_scores_without_own_label(model))
    if labels.kind == REGRESSION:
        errors = np.abs(model.warp.scores(labels.targets) - model.unbiased(scores))
        typical = np.where((median := np.median(errors, axis=0)) > 0, median, errors.mean(axis=0))
        doubt = 1 - 2 * stdtr(_DEGREES_OF_FREEDOM, -0.74 * ratio(errors, typical).max(axis=1))
    elif labels.kind == MULTILABEL:
        doubt = np.abs((labels.targets > 0) - model.calibrated(scores)).max(axis=1)
    else:
        doubt = 1 - model.calibrated(scores)[np.arange(len(scores)), labels.codes]
    order = np.argsort(-doubt, kind="stable")
    return advice_table(
        model,
        labels.rows[order],
        label=model.labels.in_words(labels.targets[order]),
        suggested=model.labels.in_words(model.warp.predictions(scores[order])),
        doubt=doubt[order],
    )


def _scores_without_own_label(model: Model) -> np.ndarray:
    """A sample that was held out several times gets the mean.

    Without a dense fit, some may never have been. A held-out residual is the fit's residual times a factor,
    and those get the factor that suits the others best.
    """
    labels, held_out = model.warp.labels(model.labels), model.held_out
    spread = selector(held_out.positions, len(labels.rows))
    times = spread.sum(axis=1)
    scores, seen = ratio(spread @ held_out.scores, times[:, None]), times > 0
    if not seen.all():
        residuals = labels.targets - model.scores(labels.rows)
        known, wanted = residuals[seen], (labels.targets - scores)[seen]
        factor = ratio(column_dots(known, wanted), column_dots(known, known))
        scores[~seen] = (labels.targets - factor * residuals)[~seen]
    return scores
