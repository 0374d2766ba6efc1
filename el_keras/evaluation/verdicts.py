"""Chooses among a rival's settings by their validation scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.metric import Answers, Metric
from el_keras.model.calibration import calibrate, log_losses

_BLOCKS = 10


@dataclass(frozen=True)
class Verdict:
    score: float  # the metric; larger is better
    by_block: np.ndarray  # the metric on each tenth of the samples
    deviance: float  # the calibrated log loss, or the squared error
    shift: np.ndarray  # adding this to the scores puts the best threshold at zero


def verdict(held: Labels, scoring: Any, scores: np.ndarray, finely: bool = False) -> Verdict:
    metric, weights = Metric(scoring, held), held.weights / held.weights.mean()
    if held.kind == REGRESSION:
        shift, answers = np.zeros(scores.shape[1]), Answers(scores)
        losses = ((scores - held.targets) ** 2).sum(axis=1)
    else:
        calibration = calibrate(held, scores)
        shift = metric.best_shift(held, scores, calibration, finely)
        answers = Answers(scores + shift, calibration.probabilities(scores))
        losses = log_losses(held.kind, calibration.logits(scores), held.targets > 0)
    order = np.random.default_rng(0).permutation(len(held.rows))
    blocks = np.array_split(order, min(_BLOCKS, len(order)))
    by_block = np.array([metric.or_nan(held.take(block), answers.take(block)) for block in blocks])
    return Verdict(metric(held, answers), by_block, float(np.mean(weights * losses)), shift)


def winner(verdicts: Sequence[Verdict]) -> int:
    """Of the settings within one standard error of the best on the metric, the one of least deviance."""
    best = max(verdicts, key=lambda each: np.nan_to_num(each.score, nan=-np.inf))

    def is_close(other: Verdict) -> bool:
        gaps = best.by_block - other.by_block
        gaps = gaps[np.isfinite(gaps)]
        return not best.score - other.score > (gaps.std(ddof=1) / np.sqrt(len(gaps)) if len(gaps) > 1 else 0)

    close = [number for number, each in enumerate(verdicts) if is_close(each)]
    return min(close, key=lambda number: verdicts[number].deviance)
