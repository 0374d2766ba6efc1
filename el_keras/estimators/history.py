"""A model's labels as its user gave them, so that more can be added."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from el_keras.data.items import as_list
from el_keras.data.labels import (
    MULTILABEL,
    REGRESSION,
    Labels,
    as_labels,
    class_samples,
    sample_weights,
)
from el_keras.learn.folds import Structure
from el_keras.learn.structure import given_structure


@dataclass(frozen=True)
class History:
    """What `fit` was given for each of a model's samples beside its label, and what has happened since."""

    weights: np.ndarray  # without those of the classes
    groups: list[Any] | None
    times: np.ndarray | None
    promised: float = np.nan  # the lower end of the score's range at the last full fit
    stale: int = 0  # labels that came or changed since all were last held out
    updated: bool = False  # whether U was learned from earlier data

    @classmethod
    def of(cls, size: int, weights: Any, groups: Any, time: Any) -> History:
        structure = given_structure(groups, time, size)
        times = structure.codes if structure is not None and structure.by == "time" else None
        return cls(
            sample_weights(weights, size, all_zero=True), None if groups is None else as_list(groups), times
        )

    @property
    def structure(self) -> Structure | None:
        return given_structure(self.groups, self.times, len(self.weights))

    def after_fit(self, samples: Labels, updated: bool, least_score: float) -> History:
        """For the samples that a model keeps, all of which have just been held out."""
        promised, kept = self.promised if updated else least_score, self.take(np.flatnonzero(samples.weights))
        return replace(kept, promised=promised, stale=0, updated=updated)

    def take(self, places: np.ndarray) -> History:
        return replace(
            self,
            weights=self.weights[places],
            groups=None if self.groups is None else [self.groups[at] for at in places],
            times=None if self.times is None else self.times[places],
        )


@dataclass(frozen=True)
class Taught:
    """The arguments of a fit."""

    ids: list[Any]
    y: np.ndarray
    history: History

    @classmethod
    def of(cls, samples: Labels, ids: Sequence[Any], history: History | None, class_weight: Any) -> Taught:
        """A model of an earlier release has no history, and its weights include those of the classes."""
        y = np.asarray(samples.classes)[samples.codes] if samples.has_one_class_each else samples.codes
        if history is None:
            of_classes = (
                1.0 if class_weight is None else class_samples(samples.rows, y, None, class_weight).weights
            )
            history = History(samples.weights / of_classes, None, None)
        return cls([ids[row] for row in samples.rows], y, history)

    def take(self, places: np.ndarray) -> Taught:
        return Taught([self.ids[at] for at in places], self.y[places], self.history.take(places))

    def with_labels(self, kind: str, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> Taught:
        """A label takes the place of its item's earlier one, or else follows. A weight of 0 removes it."""
        ids, old = as_list(X), self.history
        y = _like(self.y, as_labels(y, len(ids)), kind)
        earlier = {item: at for at, item in enumerate(self.ids)}
        places = [earlier.get(item, -1) for item in ids]
        known = {"groups": old.groups, "time": old.times}
        given = {"groups": groups, "time": time}
        for name, values in known.items():
            if values is not None and given[name] is None:
                if -1 in places:
                    raise ValueError(
                        f"The model was fitted with {name}, so give {name} for the new labels too, such as "
                        "for "
                        f"{ids[places.index(-1)]!r}."
                    )
                given[name] = [values[at] for at in places]
            elif values is None and given[name] is not None and not set(ids) >= earlier.keys():
                raise ValueError(
                    f"The model was fitted without {name}, so give {name} with all of its labels."
                )
        weights = np.r_[old.weights, 1.0][places]
        if sample_weight is not None:
            weights = sample_weights(sample_weight, len(ids), all_zero=True)
        new, again = History.of(len(ids), None, given["groups"], given["time"]), set(ids)
        rest = self.take(np.flatnonzero([item not in again for item in self.ids]))
        old, alike = (
            rest.history,
            y.dtype.kind == self.y.dtype.kind or {y.dtype.kind, self.y.dtype.kind} < {*"iuf"},
        )
        history = replace(
            old,
            weights=np.r_[old.weights, weights],
            groups=None if new.groups is None else (old.groups or []) + new.groups,
            times=None if new.times is None else np.r_[[] if old.times is None else old.times, new.times],
        )
        both = Taught(rest.ids + ids, np.concatenate([rest.y, y], dtype=None if alike else object), history)
        order = np.argsort([earlier.get(item, len(self.ids)) for item in both.ids], kind="stable")
        return both.take(order[history.weights[order] > 0])


def _like(known: np.ndarray, y: np.ndarray, kind: str) -> np.ndarray:
    """Refuses labels that cannot be meant as more of the known ones."""
    y = y[:, 0] if y.shape[1:] == (1,) and known.ndim == 1 else y
    if y.shape[1:] != known.shape[1:]:
        raise ValueError(
            f"Expected y in the shape of the fit's, {known.shape}, but for its length; received {y.shape}."
        )
    if kind not in (REGRESSION, MULTILABEL):
        classes = set(known.tolist())
        spelled = {str(each).removesuffix(".0"): each for each in classes}
        for label in y.tolist():
            if (
                isinstance(label, Hashable)
                and label not in classes
                and str(label).removesuffix(".0") in spelled
            ):
                other = spelled[str(label).removesuffix(".0")]
                raise ValueError(f"y has the label {label!r} and the model has {other!r}; write them alike.")
        if y.dtype.kind in "iufb" and set(y.tolist()) <= classes:
            return y.astype(known.dtype)
    return y
