"""The user's metric, on answers that are already known."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize_scalar
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from el_keras.data.labels import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Labels, decide
from el_keras.model.calibration import Calibration
from el_keras.model.warp import NO_WARP, Warp

_THRESHOLD_FREE = ("roc_auc", "average_precision", "neg_log_loss", "neg_brier_score", "top_k_accuracy", "d2_")


class Answers(NamedTuple):
    """What a model says of some items: scores whose threshold is zero and, for classes, probabilities."""

    scores: np.ndarray
    probabilities: np.ndarray | None = None
    errors: np.ndarray | None = None  # of values: how large they are expected to be

    def take(self, rows: np.ndarray) -> Answers:
        return Answers(self.scores[rows], *(None if each is None else each[rows] for each in self[1:]))


class _Classifier(ClassifierMixin, BaseEstimator):
    """Gives a scorer the answers. Its X is positions among them."""

    def __init__(self, kind: str, answers: Any, names: Any) -> None:
        self.kind, self.answers, self.names = kind, answers, names
        self.classes_ = np.arange(max(2, answers.scores.shape[1])) if names is None else names

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self.answers.scores[X, 0] if self.kind == BINARY else self.answers.scores[X]

    def predict(self, X: np.ndarray) -> np.ndarray:
        codes = decide(self.kind, self.answers.scores[X])
        return codes if self.names is None else self.names[codes]

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.answers.probabilities[X]


class _Regressor(RegressorMixin, BaseEstimator):
    def __init__(self, scores: np.ndarray) -> None:
        self.scores = scores

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.scores[X, 0] if self.scores.shape[1] == 1 else self.scores[X]


class Metric:
    """A scikit-learn scorer, for samples of the kind and the classes of `labels`. Larger is better.

    Values and their scores come on the scale of the `warp`, and are scored in the user's units.
    """

    def __init__(self, scoring: Any, labels: Labels, warp: Warp = NO_WARP) -> None:
        if not callable(scoring) and scoring not in get_scorer_names():
            raise ValueError(
                "scoring must be one of scikit-learn's scorers, such as 'accuracy', 'f1_macro', 'roc_auc' "
                f"or 'r2'; received {scoring!r}."
            )
        self.scoring, self._scorer, self._labels, self._names = scoring, get_scorer(scoring), labels, None
        self._warp = warp
        self.threshold_free = isinstance(scoring, str) and scoring.startswith(_THRESHOLD_FREE)
        if callable(scoring) and labels.has_one_class_each:
            # A scorer that cannot tell right from wrong on the user's labels sees class numbers.
            self._names = np.asarray(labels.classes)
            try:
                understood = self.extremes(labels)[0] < self.extremes(labels)[1]
            except (ValueError, TypeError, LookupError):
                understood = False
            self._names = self._names if understood else None

    def __call__(self, truth: Labels, answers: Answers) -> float:
        positions = np.arange(len(truth.rows))
        if self.scoring == "accuracy" and truth.has_one_class_each:  # this spares scikit-learn's checks
            return float(np.average(decide(truth.kind, answers.scores) == truth.codes, weights=truth.weights))
        if truth.kind == REGRESSION:
            model: BaseEstimator = _Regressor(self._warp.predictions(answers.scores))
            truth = replace(truth, targets=self._warp.values(truth.targets))
        else:
            model = _Classifier(truth.kind, answers, self._names)
        y = truth.codes if self._names is None else self._names[truth.codes]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # extreme thresholds leave some metrics undefined
            weighted = {"sample_weight": truth.weights} if np.ptp(truth.weights) else {}
            return float(self._scorer(model, positions, y, **weighted))

    def or_nan(self, truth: Labels, answers: Answers) -> float:
        """For a part of the samples, which may lack a class that the metric needs."""
        try:
            return self(truth, answers)
        except ValueError:
            return np.nan

    def extremes(self, truth: Labels) -> tuple[float, float]:
        """The metric when every answer is wrong, and when every one is right. Values have no worst."""
        if truth.kind == REGRESSION:
            values = replace(truth, targets=self._warp.values(truth.targets))
            return -np.inf, Metric(self.scoring, values).or_nan(values, Answers(values.targets))
        wrong, right = (self(truth, _certain(truth.kind, each)) for each in (-truth.targets, truth.targets))
        return wrong, right

    @cached_property
    def weighs_classes_alike(self) -> bool:
        """Whether a miss costs more in a rare class than in a common one, as under a macro average."""
        labels = self._labels
        if not labels.has_one_class_each:
            return False
        classes = len(np.asarray(labels.classes))
        codes = np.r_[np.zeros(20, int), np.repeat(np.arange(classes), 2)]
        targets = np.where(codes[:, None] == np.arange(classes), 1.0, -1.0)[:, -labels.targets.shape[1] :]
        truth = Labels(labels.kind, codes, targets, np.ones(len(codes)), labels.classes)

        def with_one_wrong(position: int, like: int) -> float:
            scores = targets.copy()
            scores[position] = 2 * targets[like]
            return self.or_nan(truth, _certain(labels.kind, scores))

        return bool(with_one_wrong(0, -1) - with_one_wrong(-1, 0) > 0.01 / classes)

    @cached_property
    def wants_mean(self) -> bool:
        """Whether the best constant for skewed values is their mean, as under R² or the Poisson deviance."""
        values = np.outer([1.0, 2, 3, 4, 20], np.ones(self._labels.targets.shape[1]))
        truth = Labels(REGRESSION, np.arange(5), values, np.ones(5), flat=self._labels.flat)
        plain = Metric(self.scoring, truth)
        below, at_mean, above = (plain.or_nan(truth, Answers(0 * values + each)) for each in (5, 6, 7))
        return not max(below, above) > at_mean + 1e-9

    def best_offset(self, truth: Labels, scores: np.ndarray) -> np.ndarray:
        """What to add to unbiased scores of values: for a mean, what makes the predictions add up to the
        labels' total; and else what the metric likes best, such as the way to the median."""
        scores = scores + np.average(truth.targets - scores, axis=0, weights=truth.weights)
        values, units = self._warp.values(truth.targets), np.abs(truth.targets - scores).mean(axis=0)

        def cost(amount: float, output: int) -> float:
            moved = scores + amount * units * (np.arange(len(units)) == output)
            if self.wants_mean:
                return abs(truth.weights @ (self._warp.predictions(moved) - values)[:, output])
            return float(np.nan_to_num(-self.or_nan(truth, Answers(moved)), nan=np.inf))

        amounts = np.zeros(len(units))
        for output in range(len(units)):
            found = minimize_scalar(cost, bounds=(-4, 4), args=(output,), options={"xatol": 1e-3})
            if found.fun < cost(0, output):
                amounts[output] = found.x
        return amounts * units

    def best_constant(self, truth: Labels) -> np.ndarray:
        return truth.mean + self.best_offset(truth, np.broadcast_to(truth.mean, truth.targets.shape))

    def best_shift(
        self, truth: Labels, scores: np.ndarray, calibration: Calibration, finely: bool = False
    ) -> np.ndarray:
        """What to add to the scores so that zero is the metric's best threshold.

        It moves all logits by one amount or, with several classes, against each class's frequency.
        """
        neutral = calibration.bias / calibration.slope
        if self.threshold_free:
            return neutral
        if truth.kind == MULTICLASS:
            direction = -np.log((truth.mean + 1) / 2 + 1 / len(scores))
            amounts, blur = np.linspace(-0.5, 1.5, 21 if finely else 9), 0.15
        else:
            direction = np.ones(scores.shape[1])
            amounts, blur = np.linspace(-6, 6, 121 if finely else 25), 0.25
        if finely and (truth.kind == MULTILABEL or len(scores) > 20_000):
            amounts = amounts[::2]
        shifts, probabilities = (
            neutral + amounts[:, None] * direction / calibration.slope,
            calibration.probabilities(scores),
        )
        known: dict[Any, float] = {}  # a named metric with a threshold sees only the predictions
        keys = [
            hash(decide(truth.kind, scores + shift).tobytes()) if isinstance(self.scoring, str) else number
            for number, shift in enumerate(shifts)
        ]
        for key, shift in dict(zip(keys, shifts, strict=True)).items():
            known[key] = self.or_nan(truth, Answers(scores + shift, probabilities))
        curve = np.array([known[key] for key in keys])
        # The metric is a step function of the threshold; its smoothed peak is the steadier choice.
        curve = gaussian_filter1d(np.nan_to_num(curve), blur / (amounts[1] - amounts[0]), mode="nearest")
        best = np.flatnonzero(curve >= curve.max() - 1e-9)
        return shifts[best[np.argmin(np.abs(amounts[best]))]]


def _certain(kind: str, scores: np.ndarray) -> Answers:
    outputs = scores.shape[1]
    return Answers(scores, Calibration(kind, np.full(outputs, 10.0), np.zeros(outputs)).probabilities(scores))
