"""Fits a tuned estimator of ids, and keeps it current: under the U that it has learned, on today's data."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.validation import check_is_fitted

from el_keras.estimators.advice import AdviceOnIds
from el_keras.estimators.extension import taken
from el_keras.estimators.fallbacks import Lacking
from el_keras.estimators.history import History, Taught
from el_keras.estimators.tuning import record_estimate, tune, warn_of_figures
from el_keras.items import Items, as_list
from el_keras.linalg import selector
from el_keras.selection.kept import Kept
from el_keras.selection.labels import is_splitter
from el_keras.selection.matching import as_source, check_sources, items_of
from el_keras.selection.more_labels import correction, estimate_again, with_held_out
from el_keras.selection.plan import Plan
from el_keras.selection.prior_mean import described_classes
from el_keras.selection.samples import Samples, class_samples, value_samples
from el_keras.selection.select import sampled, unreachable
from el_keras.sources.source import Source

_MOST_STALE = 0.15  # of the labels; until so many have come or changed, the others are not held out again
_MOST_GROWTH = 3  # times the labels, or the items, that U was learned from
_OF_THE_COMMAND = ("output_names_", "column_meanings_")


class Updating(AdviceOnIds):
    _kept: Kept | None = None
    _history: History | None = None
    _held_out: Any
    refit_due_: str | None

    def _samples_of(self, rows: np.ndarray, y: Any, weights: Any) -> Samples:
        described = described_classes(check_sources(self.graph_or_losses))
        if is_classifier(self):
            return class_samples(rows, y, weights, self.class_weight, described)
        if described:
            raise ValueError("descriptions are of classes; a regressor has none.")
        return value_samples(rows, y, weights)

    def _fit_labels(self, items: Items, X: Any, y: Any, weights: Any, groups: Any, time: Any) -> None:
        samples = self._samples_of(items.rows(X), y, weights)
        self._fit_all(items, samples, History.of(len(samples.rows), weights, groups, time))

    def _fit_all(self, items: Items, samples: Samples, history: History, earlier: Self | None = None) -> None:
        """Under what the `earlier` model has learned, as far as that still applies."""
        given, kept = check_sources(self.graph_or_losses), earlier and earlier._kept
        lacking = Lacking([as_source(each, items) for each in given], items, samples)
        audience = None if self.hidden_layers else lacking.audience(0)
        tune(self, given, items, samples, history.structure, audience, kept)
        others = (earlier._fallbacks or {}) if earlier and self._kept is kept else {}
        self._fit_fallbacks(lacking, {without: each._kept for without, each in others.items() if each})
        promised = history.promised if self._kept is kept else self.score_interval_[0]
        self._history = replace(history.take(np.flatnonzero(samples.weights)), promised=promised, stale=0)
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
            later = self._unfitted(today, len(samples.rows))
            later._fit_all(items, samples, taught.history, self)
        later._say_what_is_due(self)
        return later

    def refit(self) -> Self:
        """A new model that learns U again, from all the sources and the labels that this one now has."""
        check_is_fitted(self)
        today = self._sources_of_today(None, False)
        taught = self._taught(items := items_of(check_sources(today)))
        later = self._unfitted(today, len(taught.ids))
        later._fit_all(
            items, self._samples_of(items.rows(taught.ids), taught.y, taught.history.weights), taught.history
        )
        return later

    def _taught(self, items: Items) -> Taught:
        taught = Taught.of(self._samples, self.loss_.ids, self._history)
        if self._history is None and getattr(self, "class_weight", None) is not None:
            plain = self._samples_of(self._samples.rows, taught.y, None).weights
            taught = replace(taught, history=replace(taught.history, weights=self._samples.weights / plain))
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

    def _unfitted(self, sources: Any, labels: int) -> Self:
        listed = is_splitter(self.cv) and (
            isinstance(self.cv, PredefinedSplit) or not hasattr(self.cv, "split")
        )
        if listed and labels != len(self._samples.rows):
            raise ValueError(
                "cv lists the folds of the earlier labels. Set it for all of them, or to None, with "
                "set_params, and fit."
            )
        model = type(self)(**self.get_params(deep=False) | {"graph_or_losses": sources})
        for name in vars(self).keys() & _OF_THE_COMMAND:
            setattr(model, name, getattr(self, name))
        return model

    def _say_what_is_due(self, earlier: Self) -> None:
        if self._kept is not earlier._kept:
            cause = "Today's data no longer suits the learned U"
            cause = "This model was saved by an earlier release" if earlier._kept is None else cause
            warnings.warn(f"{cause}, so the update was a full fit.", stacklevel=3)
            return
        assert self._kept is not None and self._history is not None
        self.refit_due_ = reason_to_refit(self, self._kept, self._history.promised)
        if new := sorted(_columns(self) - _columns(earlier), key=str):
            self.refit_due_ = f"U was learned without the columns {new[:8]}"
        if len(self._placer.sources) > len(earlier._placer.sources):
            self.refit_due_ = "U was learned from fewer sources"
        self.refit_due_ = self.refit_due_ or getattr(earlier, "refit_due_", None)
        if self.refit_due_:
            warnings.warn(f"A full fit is due: {self.refit_due_}. Call refit, or pass --full.", stacklevel=3)

    def _few_changes(self, samples: Samples, history: History) -> np.ndarray | None:
        """The samples that are new or corrected, if a correction of the fit will do for them."""
        old, size = self._samples, len(self._samples.rows)
        models = [self, *filter(None, (self._fallbacks or {}).values())]
        if (
            self._history is None
            or len(self._batch.rows)
            or any(each._times() is not None for each in self._placer.sources)
            or any(each._fitted.dual is None or np.isnan(each.best_score_) for each in models)
            or getattr(self, "surrogate", "squared") != "squared"
            or (self.held_out_by_, is_splitter(self.cv), history.structure) != ("item", False, None)
            or not np.array_equal(samples.rows[:size], old.rows)
            or not np.array_equal(samples.classes, old.classes)  # type: ignore[arg-type]
            or not np.array_equal(history.weights[:size], self._history.weights)
        ):
            return None
        changed = np.r_[
            np.flatnonzero((samples.targets[:size] != old.targets).any(axis=1)), size : len(samples.rows)
        ]
        return changed if history.stale + len(changed) <= _MOST_STALE * size else None

    def _with_few_labels(self, samples: Samples, changed: np.ndarray, history: History) -> Self:
        if not len(changed):
            return copy.copy(self)
        lacking = Lacking(self._placer.sources, self.loss_.item_set, samples)
        added = np.arange(len(self._samples.rows), len(samples.rows))
        later = self._corrected(samples, added, lacking, 0)
        later._history = replace(history, stale=history.stale + len(changed))
        if self._fallbacks is not None:
            later._fallbacks = {
                without: model and model._corrected(samples, added, lacking, without)
                for without, model in self._fallbacks.items()
            }
            later._share_items(lacking)
        return later

    def _corrected(self, all_samples: Samples, added: np.ndarray, lacking: Lacking, without: int) -> Self:
        """This model alone, with those of the changes that it has a source for."""
        old, fitted, later, size = self._samples, self._fitted, copy.copy(self), len(lacking.items)
        if without:
            added = added[lacking.informed(without)[all_samples.rows[added]]]
        samples = all_samples.take(np.r_[np.flatnonzero(np.isin(all_samples.rows, old.rows)), added])
        before, rows = len(old.rows), all_samples.rows[added]
        # Without its threshold, a score estimates the target.
        residuals = samples.targets - np.vstack(
            [old.targets, taken(fitted, rows).scores(np.arange(len(rows)))]
        )
        residuals[before:] -= np.where(fitted.unreachable[rows, None], 0, getattr(self, "threshold_", 0.0))
        audience = lacking.audience(without)
        judged = np.ones(len(rows), bool) if audience is None else audience.alike[rows]
        later._held_out = with_held_out(self._held_out, fitted.scores(rows), judged)
        if len(places := np.flatnonzero(residuals.any(axis=1))):
            share = 1 - self.additions_.get("head", 0.0)
            at, fit = correction(
                self.loss_.prior, samples, self.strength_ / 2, places, share * residuals[places]
            )
            dual, unit = selector(at, size) @ fit.dual, samples.units[1]
            moves = unit * self.loss_.prior.product(dual / unit)
            if fitted.head is not None:
                near = fitted.head.informed_by(samples.rows[places])
                moves[near] += fitted.head.scores(samples, near) - fitted.head.scores(old, near)
            fitted = replace(
                fitted,
                embedding=fitted.embedding + fitted.embedded(moves),
                layers=[fitted.layers[0], fitted.layers[1] + fit.intercept],
                dual=fitted.dual + sparse.csr_array(dual),
                duality_gap=np.nan,
                fallback=samples.mean,
                unreachable=unreachable(self.loss_, samples.rows)
                if fitted.unreachable.any()
                else fitted.unreachable,
            )
        later._adopt(self.loss_, samples, fitted)
        others = fitted.scores(
            sampled(np.flatnonzero(lacking.unlabelled if audience is None else audience.asked))
        )
        if self._held_out.unlabelled is not None:
            later._held_out = replace(later._held_out, unlabelled=others if len(others) else None)
        plan = Plan(size, len(samples.rows), samples.targets.shape[1], scoring=self.scoring)
        calibration = getattr(self, "_calibrated", None)
        record_estimate(later, estimate_again(samples, later._held_out, calibration, others, plan))
        return later


def reason_to_refit(model: Any, kept: Kept, promised: float) -> str | None:
    labels, items = len(model._samples.rows), len(model._posterior().items)
    if model.score_interval_[1] < promised:
        return f"the score has fallen to {model.best_score_:.3f}, from at least {promised:.3f}"
    for what, now, then in (("labels", labels, kept.labels), ("items", items, kept.items)):
        if now > _MOST_GROWTH * then:
            return f"U was learned from {then:,} {what}, and there are now {now:,}"
    return None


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
