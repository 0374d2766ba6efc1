"""How every table splits its labels, what a method may know of them, and how it is scored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold

from el_keras.data.labels import BINARY, REGRESSION, Labels, decide
from el_keras.learn.folds import Structure

ABSOLUTE_ERROR = "neg_mean_absolute_error"
# By the names of scikit-learn's scorers.
METRICS = {"accuracy": "Accuracy", "roc_auc": "AUC", "r2": "R²", ABSOLUTE_ERROR: "Mean absolute error"}
TRAINING_SHARE = Fraction(5, 7)  # of the known labels, as in the paper's 50% and 20%


class Split(NamedTuple):
    """Positions among the labelled samples. The training and validation parts are the known labels."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


Splitter = Callable[[Labels, int], Split]  # of all the labels and the split's number


def make_split(size: int, number: int, share: float = 0.7) -> Split:
    """Split `number` of `size` items. By default half train, a fifth choose, and the rest are scored once."""
    known = Fraction(str(share)) * size  # in floating point, 0.7 * 90 falls short of 63
    order = np.random.default_rng(number).permutation(size)
    return Split(*np.split(order, [int(known * TRAINING_SHARE), int(known)]))


@dataclass(frozen=True)
class Share:
    """The first `share` of the shuffled labels are known."""

    share: float = 0.7

    def __call__(self, samples: Labels, number: int) -> Split:
        return make_split(len(samples.rows), number, self.share)

    def __str__(self) -> str:
        return "all labels" if self.share == 1 else f"{self.share:.0%} of the labels"


@dataclass(frozen=True, eq=False)
class Apart:
    """The shares of `make_split`, in whole groups or periods. By time there is only one split."""

    structure: Structure

    def __call__(self, samples: Labels, number: int) -> Split:
        codes = np.asarray(self.structure.codes)
        if self.structure.by == "group":
            groups = np.unique(codes, return_inverse=True)[1]
            codes = np.random.default_rng(number).permutation(groups.max() + 1)[groups]
        known, test = self._cut(codes, np.arange(len(codes)), Share.share, 2)
        known = known[codes[known] + self.structure.horizon <= codes[test].min()]
        return Split(*self._cut(codes, known, float(TRAINING_SHARE), 1), test)

    def _cut(
        self, codes: np.ndarray, places: np.ndarray, share: float, least: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The places of the `least` or more lowest codes that come nearest to `share`, and the rest."""
        values, counts = np.unique(codes[places], return_counts=True)
        if len(values) <= least:
            raise ValueError(
                f"The labels have too few different {self.structure.by}s to train on some, choose on others "
                "and test on the rest. That takes three, and with a horizon so long a gap before the test."
            )
        misses = np.abs(np.cumsum(counts) / len(places) - share)[least - 1 : -1]
        first = codes[places] <= values[least - 1 + misses.argmin()]
        return places[first], places[~first]

    def __str__(self) -> str:
        if self.structure.by == "group":
            return "Each part has whole groups."
        gap = " Labels whose horizon reaches into the test are left out." if self.structure.horizon else ""
        return f"The parts follow each other in time.{gap}"


@dataclass(frozen=True)
class Known:
    """All that a method may know of the labels. The test labels are not here.

    `train` and `validation` divide `both`, for a method that wants a part held out.
    """

    train: Labels
    validation: Labels
    both: Labels
    metric: str = "accuracy"
    structure: Structure | None = None  # the groups or times of `both`

    @classmethod
    def of(
        cls, samples: Labels, split: Split, metric: str = "accuracy", structure: Structure | None = None
    ) -> Known:
        parts = (split.train, split.validation, np.r_[split.train, split.validation])
        if structure is not None:
            structure = structure._replace(codes=np.asarray(structure.codes)[parts[2]])
        train, validation, both = map(samples.take, parts)
        known = cls(train, validation, both, metric, structure)
        if len(split.validation) < 2 or len(np.unique(known.train.codes)) < 2:
            raise ValueError(
                f"A split of the {len(samples.rows)} labels leaves a single class to train on, or too "
                "little to choose on."
            )
        return known

    def folds(self, count: int) -> list[tuple[Labels, Labels]]:
        """(training, held-out) pairs: the two parts, or with a `count` above 1 a cross-validation of both."""
        if count == 1 or (self.structure and self.structure.by == "time"):
            return [(self.train, self.validation)]
        groups = self.structure.codes if self.structure else None
        cv = count if groups is None else GroupKFold(min(count, len(np.unique(groups))))
        pairs = replace(self.both, groups=groups).folds(cv, 0)
        return [(self.both.take(train), self.both.take(held)) for train, held in pairs]


def score(test: Labels, scores: np.ndarray, metric: str = "accuracy") -> dict[str, Any]:
    """A record's figures, from a row of scores for every item.

    `error` is one minus the metric, or the mean absolute error itself. The metric is named unless it is
    accuracy. With several classes, AUC is the mean of each against the rest.
    """
    scores = scores.reshape(len(scores), -1)[test.rows]
    figures: dict[str, Any] = dict.fromkeys(("error", "auc", "positive_rate"), np.nan)
    if metric == ABSOLUTE_ERROR:
        return {**figures, "error": float(np.abs(test.targets - scores).mean()), "metric": metric}
    if test.kind == REGRESSION:
        return {**figures, "error": 1 - float(r2_score(test.targets, scores)), "metric": "r2"}
    predicted = decide(test.kind, scores)
    columns = zip(test.targets.T, scores.T, strict=True)
    if areas := [roc_auc_score(truth, column) for truth, column in columns if np.ptp(truth)]:
        figures["auc"] = float(np.mean(areas))
    if test.kind == BINARY:
        figures["positive_rate"] = float(predicted.mean())
    if metric == "roc_auc":
        return {**figures, "error": 1 - figures["auc"], "metric": metric}
    return {**figures, "error": float(np.mean(predicted != test.codes))}


def standard_error(values: np.ndarray) -> float:
    return float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan
