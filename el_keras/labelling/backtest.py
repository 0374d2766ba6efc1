"""How the held-out predictions did on each date."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from el_keras.data.labels import BINARY, REGRESSION
from el_keras.learn.metric import Answers, Metric
from el_keras.learn.structure import label_times
from el_keras.model.model import Model

_FEWEST_A_DATE = 10  # labels, on average; with fewer, a row is one of the periods that were held out


def backtest(model: Model, scoring: Any) -> pd.DataFrame:
    by, held_out, names = model.validation.by, model.held_out, model.labels.names
    if by != "time":
        raise ValueError(
            f"A backtest needs labels that were held out by time, and these were held out by {by}. Give fit "
            "each label's date as time= (--time-column), or use Tables whose items have a time. The labels "
            "must be of several dates."
        )
    (truth, scores), positions = model.judged, held_out.positions[held_out.judged]
    dates = label_times(model.sources, model.batch.known, model.labels, model.validation.column)[positions]
    groups = dates if len(dates) >= _FEWEST_A_DATE * len(np.unique(dates)) else held_out.units[positions]
    if truth.kind == REGRESSION:
        answers, true = Answers(model.warp.predictions(scores)), truth.targets
        expected = answers.scores
    else:
        probabilities, true = model.calibrated(model.as_labelled(scores)), truth.targets > 0
        answers = Answers(scores, probabilities)
        expected = probabilities[:, 1:] if truth.kind == BINARY else probabilities
    suffixes = [f"_{name}" for name in names] if true.shape[1] > 1 else [""]
    metric, lines = Metric(scoring, model.labels), []
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        score = metric.or_nan(truth.take(own), answers.take(own))
        lines.append({"date": dates[own].min(), "labels": len(own), "score": score})
        for kind, values in (("expected", expected), ("true", true)):
            means = np.average(values[own], axis=0, weights=truth.sample_weights[own])
            lines[-1] |= {kind + suffix: mean for suffix, mean in zip(suffixes, means, strict=True)}
    return pd.DataFrame(lines)
