"""Judges held-out scores by the user's metric, and chooses among the models behind them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from el_keras.selection.calibration import Calibration, calibrate, log_losses
from el_keras.selection.samples import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Samples, decide

_THRESHOLD_FREE = ("roc_auc", "average_precision", "neg_log_loss", "neg_brier_score", "top_k_accuracy", "d2_")
_BLOCKS = 10


@dataclass(frozen=True)
class Verdict:
    score: float  # the metric; larger is better
    by_block: np.ndarray  # the metric on each tenth of the samples
    deviance: float  # the calibrated log loss, or the squared error: a far steadier guide than a count
    calibration: Calibration | None
    shift: np.ndarray  # adding this to the scores puts the decision threshold at zero

    @property
    def error(self) -> float:
        """The standard error of the score."""
        scores = self.by_block[np.isfinite(self.by_block)]
        return float(scores.std(ddof=1) / np.sqrt(len(scores))) if len(scores) > 1 else np.nan


@dataclass(frozen=True)
class Trial:
    candidate: Any
    strength: float
    scores: np.ndarray  # of the held-out samples
    verdict: Verdict

    @property
    def logits(self) -> np.ndarray:
        calibration = self.verdict.calibration
        return self.scores if calibration is None else calibration.logits(self.scores)


class _Classifier(ClassifierMixin, BaseEstimator):
    """Answers a scorer from scores that are already known. Its X is positions among them."""

    def __init__(
        self, scores: np.ndarray, calibration: Calibration, shift: np.ndarray, names: Any = None
    ) -> None:
        self.scores, self.calibration, self.shift, self.names = scores, calibration, shift, names
        self.classes_ = np.arange(max(2, scores.shape[1])) if names is None else names

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = self.scores[X] + self.shift
        return scores[:, 0] if self.calibration.kind == BINARY else scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        codes = decide(self.calibration.kind, self.scores[X] + self.shift)
        return codes if self.names is None else self.names[codes]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibration.probabilities(self.scores[X])


class _Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, scores: np.ndarray) -> None:
        self.scores = scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.scores[X, 0] if self.scores.shape[1] == 1 else self.scores[X]


class Judge:
    """Holds the held-out samples, fold after fold, and the metric.

    `trust` is for the scores of our own fits, as in `calibrate`. Under accuracy their decision is then the
    likeliest class; scores of any other origin get a search for their best threshold.
    """

    def __init__(self, held: Samples, scoring: Any, trust: Any = None) -> None:
        if not callable(scoring) and scoring not in get_scorer_names():
            raise ValueError(
                "scoring must be one of scikit-learn's scorers, such as 'accuracy', 'f1_macro', 'roc_auc' "
                f"or 'r2'; received {scoring!r}."
            )
        self.held, self.scoring, self._scorer, self._truth = held, scoring, get_scorer(scoring), held.codes
        self._weighted = np.ptp(held.weights) > 0
        order = np.random.default_rng(0).permutation(len(held.rows))
        self._blocks = np.array_split(order, min(_BLOCKS, len(order)))
        self.trust, self._names = trust, None
        if callable(scoring) and held.kind in (BINARY, MULTICLASS) and self._understands_labels():
            self._names = np.asarray(held.classes)
            self._truth = self._names[held.codes]

    def _understands_labels(self) -> bool:
        """Whether the scorer tells right from wrong on the user's labels. If not, it sees class numbers."""
        names, targets, outputs = np.asarray(self.held.classes), self.held.targets, self.held.targets.shape[1]
        plain, positions = (
            Calibration(self.held.kind, np.ones(outputs), np.zeros(outputs)),
            np.arange(len(targets)),
        )
        models = [_Classifier(scores, plain, plain.bias, names) for scores in (targets, -targets)]
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                right, wrong = (self._scorer(model, positions, names[self.held.codes]) for model in models)
        except (ValueError, TypeError, LookupError):
            return False
        return bool(right > wrong)

    def first(self, count: int) -> Judge:
        """The judge of the first held-out samples."""
        return Judge(self.held.take(np.arange(count)), self.scoring, self.trust[:count])

    def __call__(self, scores: np.ndarray, finely: bool = False) -> Verdict:
        calibration, losses = self._fit(scores)
        deviance = float(losses.mean())
        shift = (
            np.zeros(scores.shape[1])
            if calibration is None
            else self._best_shift(scores, calibration, finely)
        )
        model = (
            _Regressor(scores)
            if calibration is None
            else _Classifier(scores, calibration, shift, self._names)
        )
        by_block = np.full(len(self._blocks), np.nan)
        for number, block in enumerate(self._blocks):
            try:
                by_block[number] = self._metric(model, block)
            except ValueError:  # a tenth may lack a class that the metric needs
                continue
        return Verdict(self._metric(model), by_block, deviance, calibration, shift)

    def deviance(self, scores: np.ndarray) -> float:
        return float(self.losses(scores).mean())

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Each sample's weighted term of the deviance."""
        return self._fit(scores)[1]

    def _fit(self, scores: np.ndarray) -> tuple[Calibration | None, np.ndarray]:
        held = self.held
        weights = held.weights * (1.0 if self.trust is None else self.trust)
        weights = weights / (weights.mean() or 1.0)
        if held.kind == REGRESSION:
            return None, weights * ((scores - held.targets) ** 2).sum(axis=1)
        calibration = calibrate(held, scores, self.trust)
        return calibration, weights * log_losses(held.kind, calibration.logits(scores), held.targets > 0)

    def constant(self) -> Verdict:
        """The best that a model can do which ignores the items."""
        scores = np.broadcast_to(self.held.mean, self.held.targets.shape).copy()
        return Judge(self.held, self.scoring)(scores, finely=True)

    def _metric(self, model: Any, positions: np.ndarray | None = None) -> float:
        positions = np.arange(len(self._truth)) if positions is None else positions
        truth, weights = self._truth[positions], self.held.weights[positions]
        if self.scoring == "accuracy" and self.held.kind in (BINARY, MULTICLASS):
            # This spares scikit-learn's checks.
            return float(np.average(model.predict(positions) == truth, weights=weights))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # extreme thresholds leave some metrics undefined
            return float(
                self._scorer(
                    model, positions, truth, **({"sample_weight": weights} if self._weighted else {})
                )
            )

    def _best_shift(self, scores: np.ndarray, calibration: Calibration, finely: bool) -> np.ndarray:
        """Moves all logits by one amount or, with several classes, against each class's frequency."""
        kind, neutral = self.held.kind, calibration.bias / calibration.slope
        if isinstance(self.scoring, str) and self.scoring.startswith(_THRESHOLD_FREE):
            return neutral
        if self.scoring == "accuracy" and self.trust is not None:
            return neutral
        if kind == MULTICLASS:
            direction = -np.log((self.held.mean + 1) / 2 + 1 / len(scores))
            amounts, blur = np.linspace(-0.5, 1.5, 21 if finely else 9), 0.15
        else:
            direction, amounts, blur = (
                np.ones(scores.shape[1]),
                np.linspace(-6, 6, 121 if finely else 25),
                0.25,
            )
        if kind == MULTILABEL or len(scores) > 20_000:
            amounts = amounts[:: 2 if finely else 1]
        shifts = neutral + amounts[:, None] * direction / calibration.slope
        curve = np.array(
            [self._metric(_Classifier(scores, calibration, shift, self._names)) for shift in shifts]
        )
        # The metric is a step function of the threshold; its smoothed peak is the steadier choice.
        curve = gaussian_filter1d(np.nan_to_num(curve), blur / (amounts[1] - amounts[0]), mode="nearest")
        best = np.flatnonzero(curve >= curve.max() - 1e-9)
        return shifts[best[np.argmin(np.abs(amounts[best]))]]


def lead(first: Verdict, second: Verdict) -> tuple[float, float]:
    """How far the first is ahead on the metric, and the standard error of that."""
    gaps = first.by_block - second.by_block
    gaps = gaps[np.isfinite(gaps)]
    return first.score - second.score, float(gaps.std(ddof=1) / np.sqrt(len(gaps))) if len(gaps) > 1 else 0.0


def winner(verdicts: Sequence[Verdict], least_error: float = 0.0) -> int:
    """Of the models within one standard error of the best on the metric, the one of least deviance."""
    best = max(verdicts, key=lambda verdict: np.nan_to_num(verdict.score, nan=-np.inf))
    leads = [lead(best, verdict) for verdict in verdicts]
    close = [number for number, (gap, error) in enumerate(leads) if not gap > max(error, least_error)]
    return min(close, key=lambda number: verdicts[number].deviance)
