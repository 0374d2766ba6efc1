"""Learns the size that errors have among like items, as any value is learned, from held-out errors."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.candidates import divided, mixtures
from el_keras.learn.folds import Folds, Structure
from el_keras.learn.gain import support
from el_keras.learn.judge import Judge
from el_keras.learn.plan import Plan
from el_keras.learn.trials import Trials
from el_keras.linalg import ratio
from el_keras.losses.quadratic import is_covariance
from el_keras.model.spread import LEAST_SIZE, Spread
from el_keras.solvers.gaussian import GaussianFit
from el_keras.sources.parts import Parts

_TREND_DOUBT = 0.65  # the mean error of a trend beyond the labels, as a share of what it adds there


def learn_spread(
    parts: Parts, judge: Judge, errors: np.ndarray, loss: Any, strength: float, plan: Plan, by_time: bool
) -> tuple[Spread, np.ndarray]:
    """From the judged samples' held-out errors. Also gives the held-out spreads of its `rows`."""
    defaults = plan.defaults
    distinct = np.random.default_rng(0).permutation(np.unique(judge.held.rows, return_index=True)[1])
    places = np.sort(distinct[: defaults.spread_labels])
    rows, units, errors = judge.held.rows[places], judge.units[places], np.abs(errors[places])
    units, spreads = units if np.ptp(units) else rows, np.ones(len(rows))
    spread = Spread(rows, errors, None, strength / 2, None, np.zeros(len(rows)), 1.0)
    if len(rows) < defaults.fewest_labels or not errors.any():
        return spread, spreads
    if is_covariance(loss) and loss.prior.column_cost * plan.items <= defaults.advice_budget:
        spread = replace(spread, loss=loss)
        fit, variances = spread.fit
        spreads = np.sqrt(fit.held_out(units)[1])
        # Errors that were held out by time already show how a trend goes on.
        spread = replace(spread, edge=float(np.sqrt(variances.max())) * (2 if by_time else 1))

    deviations = judge.held.targets.std(axis=0)
    sizes = errors / spreads[:, None]
    sizes = np.mean(sizes / np.where(sizes.any(axis=0), sizes.mean(axis=0), 1), axis=1, keepdims=True)
    labels = Labels(REGRESSION, rows, sizes / sizes.mean(), np.ones(len(rows)))
    weighed = divided(parts)[0]
    parts = replace(
        parts, tables={}
    )  # the columns' weights would cost a fifth of a fit, and gain nothing here
    plan = Plan(plan.items, len(rows), past=plan.past, defaults=defaults)
    if weighed:
        folds = Folds.of(labels, rows, Structure("group", units), plan)
        judge = Judge(folds, defaults.bias_variance)
        (trial,) = Trials(mixtures(parts, weighed, folds, plan), folds, plan, judge).run()
        found = judge.gain(judge.losses(0 * trial.scores), trial.losses)
        if weight := support(found, defaults.doubted_expected):
            candidate = trial.candidate
            fit = GaussianFit.of(
                candidate.block(rows, np.float64), folds.noise(trial.strength), labels.targets
            )
            spread = replace(
                spread,
                size_loss=candidate.loss,
                size_dual=weight * fit.dual[:, 0],
                size_intercept=1 + weight * (float(fit.intercept[0]) - 1),
            )
            spreads[folds.held] *= np.maximum(1 + weight * trial.scores[:, 0], LEAST_SIZE)
    errors = errors / spreads[:, None]
    # K is in units of the labels' variance, and a spread in those of the errors.
    widening = ratio(deviations, errors.mean(axis=0)).mean() * _TREND_DOUBT
    return replace(spread, errors=errors, widening=float(widening)), spreads
