"""What the advice needs to know of a tuned model, whichever estimator it came from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from el_keras.data.items import Items
from el_keras.data.labels import BINARY, MULTICLASS, MULTILABEL, REGRESSION, Labels
from el_keras.learn.calibration import Calibration
from el_keras.learn.defaults import DEFAULTS
from el_keras.learn.held_out import HeldOut
from el_keras.priors.base import Prior


@dataclass(frozen=True)
class Posterior:
    """`samples.rows` are positions in `items`. The prior is a function, since it may have to be rebuilt."""

    items: Items
    samples: Labels
    held_out: HeldOut
    calibration: Calibration | None  # None for regression
    prior: Callable[[], Prior | None]  # K; None if U is not quadratic
    noise: float  # the variance of a label of mean weight, in the units of K
    scores: Callable[[np.ndarray], np.ndarray]  # of these rows
    output_names: Sequence[Any] | None = None
    texts: Sequence[str] | None = None

    @property
    def held(self) -> Labels:
        """The samples that judge the model."""
        return self.samples.take(self.held_out.positions[self.held_out.judged])

    @property
    def held_scores(self) -> np.ndarray:
        return self.held_out.scores[self.held_out.judged]

    @property
    def names(self) -> list[Any]:
        """Of the classes, or else of the columns of y."""
        if self.samples.kind in (MULTILABEL, REGRESSION):
            return list(self.output_names or range(self.samples.targets.shape[1]))
        return np.asarray(self.samples.classes).tolist()

    def of_unreachable(self) -> Posterior:
        """For items of which nothing is known. They have the labels' mean, and the classes' frequencies."""
        samples, calibration, everyone = self.samples, self.calibration, np.arange(len(self.samples.rows))
        if calibration is not None:
            shares = np.clip((samples.mean + 1) / 2, 1e-9, 1 - 1e-9)
            logits = np.log(shares if samples.kind == MULTICLASS else shares / (1 - shares))
            calibration = Calibration(samples.kind, np.zeros(len(logits)), logits)
        scores = np.broadcast_to(samples.mean, samples.targets.shape)
        held_out = HeldOut(everyone, scores, everyone, everyone >= 0, by_class=self.held_out.by_class)
        return replace(self, held_out=held_out, calibration=calibration)

    def affordable_prior(self, columns: int) -> Prior | None:
        prior = self.prior()
        return prior if prior is not None and prior.column_cost * columns <= DEFAULTS.advice_budget else None

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        assert self.calibration is not None
        return self.calibration.probabilities(scores)

    def as_labelled(self, scores: np.ndarray) -> np.ndarray:
        """The scores for items that were drawn as the labelled ones were."""
        if self.calibration is None or self.held_out.prevalence is None:
            return scores
        return scores - self.held_out.prevalence / self.calibration.slope

    def labels(self, scores: np.ndarray) -> list[Any]:
        """What scores or targets say in the user's terms. Several outputs give a list for each row."""
        kind, names = self.samples.kind, self.names
        if kind == REGRESSION:
            return (scores[:, 0] if scores.shape[1] == 1 else scores).tolist()
        if kind == MULTILABEL:
            return [[names[column] for column in np.flatnonzero(row > 0)] for row in scores]
        return [names[code] for code in (scores[:, 0] > 0 if kind == BINARY else scores.argmax(1)).tolist()]

    def table(self, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
        """These items' ids, then the columns, then their texts if they have any."""
        table = pd.DataFrame({"id": pd.Series([self.items.ids[row] for row in rows]), **columns})
        return table if self.texts is None else table.assign(text=[self.texts[row] for row in rows])
