"""Fits a tuned estimator of ids, and keeps it current: under the U that it has learned, on today's data."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.validation import check_is_fitted

from el_keras.data.items import Items, as_list
from el_keras.data.labels import Labels, class_samples, value_samples
from el_keras.estimators.fallbacks import Lacking
from el_keras.estimators.few_labels import TakingFewLabels
from el_keras.estimators.history import History, Taught
from el_keras.estimators.tuning import tune, warn_of_figures
from el_keras.learn.folds import is_splitter
from el_keras.learn.kept import Kept
from el_keras.learn.matching import as_source, check_sources, items_of
from el_keras.learn.prior_mean import described_classes
from el_keras.sources.source import Source

_MOST_GROWTH = 3  # times the labels, or the items, that U was learned from
_OF_THE_COMMAND = ("output_names_", "column_meanings_")


class Updating(TakingFewLabels):
    _kept: Kept | None = None
    refit_due_: str | None

    def _samples_of(self, rows: np.ndarray, y: Any, weights: Any) -> Labels:
        described = described_classes(check_sources(self.graph_or_losses))
        if is_classifier(self):
            return class_samples(rows, y, weights, self.class_weight, described)
        if described:
            raise ValueError("descriptions are of classes; a regressor has none.")
        return value_samples(rows, y, weights)

    def _fit_labels(self, items: Items, X: Any, y: Any, weights: Any, groups: Any, time: Any) -> None:
        samples = self._samples_of(items.rows(X), y, weights)
        self._fit_all(items, samples, History.of(len(samples.rows), weights, groups, time))

    def _fit_all(self, items: Items, samples: Labels, history: History, earlier: Self | None = None) -> None:
        """Under what the `earlier` model has learned, as far as that still applies."""
        given, kept = check_sources(self.graph_or_losses), earlier and earlier._kept
        lacking = Lacking([as_source(each, items) for each in given], items, samples)
        audience = None if self.hidden_layers else lacking.audience(0)
        tune(self, given, items, samples, history.structure, audience, kept)
        others = (earlier._fallbacks or {}) if earlier and self._kept is kept else {}
        self._fit_fallbacks(lacking, {without: each._kept for without, each in others.items() if each})
        self._history = history.after_fit(samples, self._kept is kept, self.score_interval_[0])
        warn_of_figures(self)
        self._warn_of_unreachable()

    def update(
        self,
        sources: Any = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        allow_missing: bool = False,
    ) -> Self:
        """A new model on today's sources and labels, under the U that this one has learned.

        Its score and all its advice are true of today's data. A warning and `refit_due_` say when U should be
        learned again, which `refit` does. Where it cannot be kept at all, this is a full fit, and says so.

        Parameters
        ----------
        sources : as `graph_or_losses`, optional
            Today's, in full and in the order of the fit's. Items may be added, changed or gone; the label of
            an item that is gone is dropped. The default is the model's own, with all that `extend` brought.
        X : sequence of ids, optional
            The items with a new or a corrected label. All other labels stay.
        y : array, optional
            Their labels, as for `fit`.
        sample_weight : array of shape (samples,), optional
            As for `fit`. A weight of 0 takes an item's label away.
        groups, time : array of shape (samples,), optional
            As for `fit`. If the fit had either, new labels need it too.
        allow_missing : bool, default=False
            Take the columns that a table now lacks as gaps. By default that is an error.

        Examples
        --------
        >>> import el_keras as el
        >>> from sklearn.datasets import load_iris
        >>> flowers, species = load_iris(return_X_y=True)
        >>> model = el.EmbeddingClassifierCV(el.Features(flowers[:120]))
        >>> model = model.fit(range(0, 120, 3), species[:120:3])
        >>> later = model.update(el.Features(flowers), [125, 135], species[[125, 135]])
        >>> later.predict([140]).tolist()
        [2]
        """
        check_is_fitted(self)
        if (X is None) != (y is None):
            raise ValueError("Give both X and y: the ids of the items, and their labels.")
        today = self._sources_of_today(sources, allow_missing)
        same = today is self.graph_or_losses
        items = self.loss_.item_set if same else items_of(check_sources(today))
        taught = self._taught(items)
        if X is not None and len(X := as_list(X)):
            items.rows(X)
            taught = taught.with_labels(self._samples.kind, X, y, sample_weight, groups, time)
        if not taught.ids:
            raise ValueError(
                "None of the labelled items is among today's sources; are the ids written alike?"
            )
        samples = self._samples_of(items.rows(taught.ids), taught.y, taught.history.weights)
        if same and (changed := self._few_changes(samples, taught.history)) is not None:
            later = self._with_few_labels(samples, changed, taught.history)
        else:
            later = unfitted_like(self, len(samples.rows), graph_or_losses=today)
            later._fit_all(items, samples, taught.history, self)
        reason = None
        if len(later._placer.sources) > len(self._placer.sources):
            reason = "U was learned from fewer sources"
        elif new := sorted(_columns(later) - _columns(self), key=str):
            reason = f"U was learned without the columns {new[:8]}"
        say_what_is_due(later, self, reason)
        return later

    def refit(self) -> Self:
        """A new model that learns U again, from all the sources and the labels that this one now has."""
        check_is_fitted(self)
        today = self._sources_of_today(None, False)
        taught = self._taught(items := items_of(check_sources(today)))
        later = unfitted_like(self, len(taught.ids), graph_or_losses=today)
        later._fit_all(
            items, self._samples_of(items.rows(taught.ids), taught.y, taught.history.weights), taught.history
        )
        return later

    def _taught(self, items: Items) -> Taught:
        taught = Taught.of(self._samples, self.loss_.ids, self._history, getattr(self, "class_weight", None))
        return taught.take(np.flatnonzero([item in items for item in taught.ids]))

    def _sources_of_today(self, given: Any, allow_missing: bool) -> Any:
        """`graph_or_losses` itself, if they are the same."""
        own, earlier = check_sources(self.graph_or_losses), self._placer.sources
        listed = own if given is None else check_sources(given)
        if given is None and len(self._batch.rows):
            listed = [source._with(self._batch) for source in earlier]
        elif len(listed) == len(own) and all(
            ours is theirs for ours, theirs in zip(own, listed, strict=True)
        ):
            return self.graph_or_losses
        else:
            listed = [_checked(each, earlier, allow_missing) for each in listed]
        return listed if isinstance(self.graph_or_losses if given is None else given, Sequence) else listed[0]


def unfitted_like(model: Any, labels: int, **changes: Any) -> Any:
    """A model of the same parameters, but for these changes, that is to be fitted on so many labels."""
    listed = is_splitter(model.cv) and (
        isinstance(model.cv, PredefinedSplit) or not hasattr(model.cv, "split")
    )
    if listed and labels != len(model._samples.rows):
        raise ValueError(
            "cv lists the folds of the earlier labels. Set it for all of today's, or to None, with "
            "set_params."
        )
    unfitted = type(model)(**model.get_params(deep=False) | changes)
    for name in vars(model).keys() & _OF_THE_COMMAND:
        setattr(unfitted, name, getattr(model, name))
    return unfitted


def say_what_is_due(later: Any, earlier: Any, reason: str | None = None) -> None:
    """Sets `refit_due_`, and warns of it. `reason` is one that the sources give."""
    if not later._history.updated:
        cause = "Today's data no longer suits the learned U"
        if earlier._kept is None:
            cause = "This model was saved by an earlier release"
        elif not (earlier._kept.shares or earlier._kept.others):
            cause = "No U had been learned yet"
        warnings.warn(f"{cause}, so the update was a full fit.", stacklevel=3)
        return
    kept, promised = later._kept, later._history.promised
    counts = (
        ("labels", len(later._samples.rows), kept.labels),
        ("items", len(later._posterior().items), kept.items),
    )
    for what, now, then in counts:
        if now > _MOST_GROWTH * then:
            reason = reason or f"U was learned from {then:,} {what}, and there are now {now:,}"
    if later.score_interval_[1] < promised:
        reason = f"the score has fallen to {later.best_score_:.3f}, from at least {promised:.3f}"
    later.refit_due_ = reason or earlier.refit_due_
    if later.refit_due_:
        warnings.warn(
            f"A full fit is due: {later.refit_due_}. Call refit, or run el-keras update --full.", stacklevel=3
        )


def _columns(model: Any) -> set[Any]:
    return {name for each in model._placer.sources if each._table is not None for name in each._table.columns}


def _checked(source: Any, earlier: Sequence[Source], allow_missing: bool) -> Any:
    """Against the earlier source of its kind with which it has the most columns in common."""
    if not isinstance(source, Source):
        return source
    columns = set(source._table.columns if source._table else ())
    alike = [each for each in earlier if type(each) is type(source)]
    if not alike:
        return source
    return source._after(
        max(alike, key=lambda e: len(columns & set(e._table.columns if e._table else ()))), allow_missing
    )
