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
FEWEST_LABELS = 5


@dataclass(frozen=True)
class Verdict:
    score: float  # the metric; larger is better
    by_block: np.ndarray  # the metric on each tenth of the samples
    deviance: float  # the calibrated log loss, or the squared error: a far steadier guide than a count
    calibration: Calibration | None
    shift: np.ndarray  # adding this to the scores puts the decision threshold at zero


@dataclass(frozen=True)
class Trial:
    candidate: Any
    strength: float
    scores: np.ndarray
    verdict: Verdict


class _Classifier(ClassifierMixin, BaseEstimator):
    """Answers a scorer from scores that are already known. Its X is positions among them."""

    def __init__(self, scores: np.ndarray, calibration: Calibration, shift: np.ndarray) -> None:
        self.scores, self.calibration, self.shift = scores, calibration, shift
        self.classes_ = np.arange(max(2, scores.shape[1]))

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        scores = self.scores[X] + self.shift
        return scores[:, 0] if self.calibration.kind == BINARY else scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        return decide(self.calibration.kind, self.scores[X] + self.shift)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.calibration.probabilities(self.scores[X])


class _Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, scores: np.ndarray) -> None:
        self.scores = scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.scores[X, 0] if self.scores.shape[1] == 1 else self.scores[X]


class Judge:
    """Holds the held-out samples, fold after fold, and the metric."""

    def __init__(self, held: Samples, scoring: Any) -> None:
        if not callable(scoring) and scoring not in get_scorer_names():
            raise ValueError(
                "scoring must be one of scikit-learn's scorers, such as 'accuracy', 'f1_macro', 'roc_auc' "
                f"or 'r2'; received {scoring!r}."
            )
        self.held, self.scoring, self._scorer, self._truth = held, scoring, get_scorer(scoring), held.codes
        self._weighted = np.ptp(held.weights) > 0
        order = np.random.default_rng(0).permutation(len(held.rows))
        self._blocks = np.array_split(order, min(_BLOCKS, len(order)))

    def __call__(self, scores: np.ndarray, finely: bool = False) -> Verdict:
        calibration, deviance = self._fit(scores)
        shift = (
            np.zeros(scores.shape[1])
            if calibration is None
            else self._best_shift(scores, calibration, finely)
        )
        model = _Regressor(scores) if calibration is None else _Classifier(scores, calibration, shift)
        by_block = np.full(len(self._blocks), np.nan)
        for number, block in enumerate(self._blocks):
            try:
                by_block[number] = self._metric(model, block)
            except ValueError:  # a tenth may lack a class that the metric needs
                continue
        return Verdict(self._metric(model), by_block, deviance, calibration, shift)

    def deviance(self, scores: np.ndarray) -> float:
        return self._fit(scores)[1]

    def _fit(self, scores: np.ndarray) -> tuple[Calibration | None, float]:
        held = self.held
        if held.kind == REGRESSION:
            return None, float(np.average(((scores - held.targets) ** 2).sum(axis=1), weights=held.weights))
        calibration = calibrate(held, scores)
        losses = log_losses(held.kind, calibration.logits(scores), held.targets > 0)
        return calibration, float(np.average(losses, weights=held.weights))

    def constant(self) -> Verdict:
        """The best that a model can do which ignores the items."""
        return self(np.broadcast_to(self.held.mean, self.held.targets.shape).copy(), finely=True)

    def _metric(self, model: Any, positions: np.ndarray | None = None) -> float:
        positions = np.arange(len(self._truth)) if positions is None else positions
        truth, weights = self._truth[positions], self.held.weights[positions]
        if self.scoring == "accuracy" and self.held.kind in (
            BINARY,
            MULTICLASS,
        ):  # spares scikit-learn's checks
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
        curve = np.array([self._metric(_Classifier(scores, calibration, shift)) for shift in shifts])
        # The metric is a step function of the threshold; its smoothed peak is the steadier choice.
        curve = gaussian_filter1d(np.nan_to_num(curve), blur / (amounts[1] - amounts[0]), mode="nearest")
        best = np.flatnonzero(curve >= curve.max() - 1e-9)
        return shifts[best[np.argmin(np.abs(amounts[best]))]]


def lead(first: Verdict, second: Verdict) -> tuple[float, float]:
    """How far the first is ahead on the metric, and the standard error of that."""
    gaps = first.by_block - second.by_block
    gaps = gaps[np.isfinite(gaps)]
    return first.score - second.score, float(gaps.std(ddof=1) / np.sqrt(len(gaps))) if len(gaps) > 1 else 0.0


def winner(verdicts: Sequence[Verdict]) -> int:
    """Of the models within one standard error of the best on the metric, the one of least deviance."""
    best = max(verdicts, key=lambda verdict: np.nan_to_num(verdict.score, nan=-np.inf))
    close = [number for number, verdict in enumerate(verdicts) if not np.subtract(*lead(best, verdict)) > 0]
    return min(close, key=lambda number: verdicts[number].deviance)


def _record(
    model: Any, trials: Sequence[Trial], key: str, strength: float, score: float, constant: float
) -> None:
    model.best_score_, model.constant_score_, model.strength_ = score, constant, strength
    model.cv_results_ = {
        key: [repr(trial.candidate) for trial in trials],
        "strength": np.array([trial.strength for trial in trials]),
        "score": np.array([trial.verdict.score for trial in trials]),
        "deviance": np.array([trial.verdict.deviance for trial in trials]),
    }


def report(model: Any, trials: Sequence[Trial], judge: Judge, key: str) -> tuple[Trial, Verdict]:
    """Choose the winner, record the search on `model`, and warn if a constant would do as well."""
    chosen = trials[winner([trial.verdict for trial in trials])]
    verdict, constant = judge(chosen.scores, finely=True), judge.constant()
    _record(model, trials, key, chosen.strength, verdict.score, constant.score)
    # The best of many trials is ahead of the constant by luck alone, by about two standard errors.
    ahead, error = lead(verdict, constant)
    if not (ahead > 2 * error or (ahead > 0 and verdict.deviance < 0.95 * constant.deviance)):
        warnings.warn(
            f"The model does no better than the constant prediction: it scores {verdict.score:.3f} in "
            f"cross-validation, the constant {constant.score:.3f}, and the difference has a standard error "
            f"of {error:.3f}.",
            stacklevel=4,
        )
    return chosen, verdict


def too_few(samples: Samples, cv: Any) -> bool:
    """With a handful of labels, holding one out biases the fit against its class, and tuning misleads.

    Folds that the user gave are used all the same.
    """
    return bool(
        isinstance(cv, int | np.integer)
        and samples.kind in (BINARY, MULTICLASS)
        and np.bincount(samples.codes[samples.weights > 0]).max() < FEWEST_LABELS
    )


def untuned(
    model: Any, candidate: Any, strength: float, kind: str, scores: np.ndarray, key: str, stacklevel: int = 3
) -> tuple[Trial, Verdict]:
    """In place of `report` when there are `too_few` labels: standardises these scores, and warns."""
    warnings.warn(
        f"No class has {FEWEST_LABELS} labels, which is too few to tune on. The model uses {candidate!r}, "
        "takes the classes to be about equally common, and its probabilities are not calibrated.",
        stacklevel=stacklevel,
    )
    shift = -scores.mean(axis=0)
    slope = np.full(len(shift), 1 / ((scores + shift).std() or 1.0))
    verdict = Verdict(np.nan, np.zeros(0), np.nan, Calibration(kind, slope, slope * shift), shift)
    trial = Trial(candidate, strength, scores, verdict)
    _record(model, [trial], key, strength, np.nan, np.nan)
    return trial, verdict
