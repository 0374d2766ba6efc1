"""Takes a few more labels into a fitted model of the same sources. `selection.more_labels` has the method."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from el_keras.data.labels import Labels
from el_keras.estimators.advice import AdviceOnIds
from el_keras.estimators.extension import taken
from el_keras.estimators.fallbacks import Lacking
from el_keras.estimators.history import History
from el_keras.estimators.tuning import record_estimate
from el_keras.learn.folds import is_splitter
from el_keras.learn.more_labels import correction, estimate_again, with_held_out
from el_keras.learn.plan import Plan
from el_keras.learn.select import sampled, unreachable
from el_keras.linalg import selector

_MOST_STALE = 0.15  # of the labels; until so many have come or changed, the others are not held out again


class TakingFewLabels(AdviceOnIds):
    _history: History | None = None
    _held_out: Any

    def _few_changes(self, samples: Labels, history: History) -> np.ndarray | None:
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

    def _with_few_labels(self, samples: Labels, changed: np.ndarray, history: History) -> Self:
        lacking = Lacking(self._placer.sources, self.loss_.item_set, samples)
        added = np.arange(len(self._samples.rows), len(samples.rows))
        later = self._corrected(samples, added, lacking, 0)
        later._history = replace(history, stale=history.stale + len(changed), updated=True)
        if self._fallbacks is not None:
            later._fallbacks = {
                without: model and model._corrected(samples, added, lacking, without)
                for without, model in self._fallbacks.items()
            }
            later._share_items(lacking)
        return later

    def _corrected(self, all_samples: Labels, added: np.ndarray, lacking: Lacking, without: int) -> Self:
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
