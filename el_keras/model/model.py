"""A fitted model, as one value. Estimators hold one and forward to it, and a model file stores it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from el_keras.data.items import Items
from el_keras.data.labels import MULTICLASS, Labels, decide
from el_keras.losses.quadratic import is_covariance
from el_keras.model.calibration import Calibration
from el_keras.model.predictor import Predictor
from el_keras.model.validation import HeldOut, Validation
from el_keras.model.warp import NO_WARP, Warp
from el_keras.model.weights import Selection
from el_keras.priors.base import Prior
from el_keras.sources.batch import Batch
from el_keras.sources.parts import Key
from el_keras.sources.source import Source


class Placed(NamedTuple):
    """Some items with their values, as `Predictor` means them."""

    rows: np.ndarray
    values: np.ndarray
    unreachable: np.ndarray
    without: np.ndarray  # the key of the fallback that gave each item's values; 0 for the model itself

    def take(self, chosen: np.ndarray) -> Placed:
        return Placed(*(each[chosen] for each in self))


@dataclass(frozen=True, eq=False)
class Model:
    """A row is a position in `items`: the fitted items, then those that `extend` added."""

    sources: Sequence[Source]
    labels: Labels
    predictor: Predictor
    batch: Batch  # all that has come since the fit
    calibration: Calibration | None = None  # None for values
    validation: Validation = Validation()
    warp: Warp = NO_WARP  # scores are on its scale, and `labels` in the user's units

    # What a tuned fit chose.
    shares: Mapping[Key, float] = field(default_factory=dict)
    keys: Sequence[Key] = ()  # of the priors in the predictor's loss, in their order
    strength: float = np.nan
    threshold: np.ndarray | None = None  # it is already taken off the intercept
    additions: Mapping[str, float] = field(default_factory=dict)
    selection: Selection | None = None

    # After an update: the lower end of the score's range at the last full fit, and why another is due.
    promised: float | None = None
    refit_due: str | None = None

    # The models for items that lack some sources, by a number with a bit for each source that is lacking.
    # None where the model answers for all items itself.
    fallbacks: Mapping[int, Model] | None = None
    placed: Placed | None = None  # the items whose values come from the batch or from a fallback, in order
    # What scoring computes once. A model shares it with its extensions; it changes no answer, and no file.
    cache: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def items(self) -> Items:
        return self.batch.items

    @property
    def held_out(self) -> HeldOut:
        assert self.validation.held_out is not None
        return self.validation.held_out

    @property
    def judged(self) -> tuple[Labels, np.ndarray]:
        """The labels that judge the model, and their held-out scores."""
        held_out = self.held_out
        return self.labels.take(held_out.positions[held_out.judged]), held_out.scores[held_out.judged]

    @property
    def prior(self) -> Prior | None:
        """K over `items`, and perhaps further rows. None if U is not quadratic."""
        loss, batch = self.predictor.loss, self.batch
        if not is_covariance(loss):
            return None
        return loss.prior.extended(batch.new_items(batch.rows)) if batch.added else loss.prior

    def at(self, rows: np.ndarray) -> Placed:
        fitted = np.where(rows < len(self.batch.known), rows, 0)
        predictor, placed = self.predictor, self.placed
        found = Placed(
            rows, predictor.values[fitted], predictor.unreachable[fitted], np.zeros(len(rows), int)
        )
        if placed is not None and len(placed.rows):
            places = np.minimum(np.searchsorted(placed.rows, rows), len(placed.rows) - 1)
            covered = placed.rows[places] == rows
            for whole, part in zip(found[1:], placed[1:], strict=True):
                whole[covered] = part[places[covered]]
        return found

    def with_placed(self, new: Placed) -> Model:
        both = (
            new if self.placed is None else Placed(*map(np.concatenate, zip(new, self.placed, strict=True)))
        )
        return replace(self, placed=both.take(np.unique(both.rows, return_index=True)[1]))

    def scores(self, rows: np.ndarray) -> np.ndarray:
        found = self.at(rows)
        return self.predictor.scores_of(found.values, found.unreachable)

    def predictions(self, rows: np.ndarray) -> np.ndarray:
        """Values in the user's units; for classes, the scores."""
        return self.warp.predictions(self.scores(rows))

    def unbiased(self, scores: np.ndarray) -> np.ndarray:
        """Scores of values, without the offset that takes them to the mean or the median."""
        return scores if self.threshold is None else scores + self.threshold

    def codes(self, scores: np.ndarray) -> np.ndarray:
        """The predicted classes' numbers. A score of zero, or a tie, goes to the training majority."""
        kind, mean = self.labels.kind, self.labels.mean
        if kind == MULTICLASS:
            return decide(kind, np.where(scores == scores.max(axis=1, keepdims=True), mean, -np.inf))
        return decide(kind, np.where(scores == 0, mean, scores))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        scores, found = self.scores(rows), np.zeros((len(rows), len(self.labels.names)))
        for model, places, scale in self.answering(rows):
            found[places] = model.calibrated(scores[places] / scale)
        return found

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        assert self.calibration is not None
        return self.calibration.probabilities(scores)

    def as_labelled(self, scores: np.ndarray) -> np.ndarray:
        """The scores for items that were drawn as the labelled ones were."""
        prevalence = self.held_out.prevalence
        if self.calibration is None or prevalence is None:
            return scores
        return scores - prevalence / self.calibration.slope

    def answering(self, rows: np.ndarray) -> Iterator[tuple[Model, np.ndarray, np.ndarray]]:
        """Each model whose figures hold for some of these rows, with their places, and its `scale_of`."""
        found, held_out = self.at(rows), self.validation.held_out
        lost = found.unreachable & (held_out is not None and held_out.covers_unreachable)
        for without in np.unique(found.without[~lost]).tolist():
            model = (self.fallbacks or {}).get(without, self)
            yield model, np.flatnonzero((found.without == without) & ~lost), self.scale_of(model)
        if lost.any():
            yield self._knowing_nothing(), np.flatnonzero(lost), self.scale_of(self)

    def scale_of(self, other: Model) -> np.ndarray:
        """The factor by which the other's scores stand for the same odds as this model's."""
        if other is self or self.calibration is None or other.calibration is None:
            return np.ones(self.labels.targets.shape[1])
        return other.calibration.slope / self.calibration.slope

    def _knowing_nothing(self) -> Model:
        """For the items that no label reaches. They have the labels' mean, and the classes' frequencies."""
        labels, calibration, everyone = self.labels, self.calibration, np.arange(len(self.labels.rows))
        if calibration is not None:
            shares = np.clip((labels.mean + 1) / 2, 1e-9, 1 - 1e-9)
            logits = np.log(shares if labels.kind == MULTICLASS else shares / (1 - shares))
            calibration = Calibration(labels.kind, np.zeros(len(logits)), logits)
        scores = np.broadcast_to(self.predictor.baseline, labels.targets.shape)
        held_out = HeldOut(everyone, scores, everyone, everyone >= 0, by_class=self.held_out.by_class)
        return replace(
            self, calibration=calibration, validation=Validation(held_out=held_out), threshold=None
        )
