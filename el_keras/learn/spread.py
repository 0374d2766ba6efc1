"""How far each item's value may lie from its prediction, beside the other items'.

The spread is the Gaussian process's standard deviation, which grows with the distance from the labels, times
the size that errors have among like items. That size is learned as any value is, from held-out errors.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from el_keras._memory import chunks
from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.candidates import divided, mixtures
from el_keras.learn.folds import Folds, Structure
from el_keras.learn.gain import support
from el_keras.learn.judge import Judge
from el_keras.learn.plan import Plan
from el_keras.learn.trials import Trials
from el_keras.linalg import selector
from el_keras.losses.quadratic import QuadraticLoss, is_covariance
from el_keras.priors.base import Prior, symmetric_block
from el_keras.priors.new_items import NewItems
from el_keras.solvers.gaussian import GaussianFit
from el_keras.sources.parts import Parts

_LEAST_SIZE = 0.2  # of the mean size of the errors
_CHUNK = 512


@dataclass(frozen=True)
class Spread:
    """It is learned from the labels at `rows`, which are some of the judged ones."""

    rows: np.ndarray
    errors: np.ndarray  # their held-out errors, each over its own held-out spread
    loss: QuadraticLoss | None  # the model's, unless the columns of its K are too dear
    noise: float
    size_loss: QuadraticLoss | None  # with its K, the size is K[:, rows] @ size_dual + size_intercept
    size_dual: np.ndarray
    size_intercept: float

    @property
    def _priors(self) -> tuple[Prior | None, Prior | None]:
        return (
            None if self.loss is None else self.loss.prior,
            None if self.size_loss is None else self.size_loss.prior,
        )

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self._under(*self._priors, rows, 0.0)

    def at_new(self, new: NewItems, places: np.ndarray) -> np.ndarray:
        """A part may know nothing of a new item, which then has at least the usual prior variance."""
        prior, size_prior = (None if each is None else each.extended(new) for each in self._priors)
        least = 0.0 if self.loss is None else self._fit[1]
        return self._under(prior, size_prior, len(new.known) + places, least)

    @cached_property
    def _fit(self) -> tuple[GaussianFit, float]:
        """The fit on `rows`, and their typical prior variance."""
        assert self.loss is not None
        block = symmetric_block(self.loss.prior, self.rows, np.float64)
        typical = float(np.median(block.diagonal()))
        return GaussianFit.of(block, np.full(len(block), self.noise), np.zeros((len(block), 1))), typical

    def _under(
        self, prior: Prior | None, size_prior: Prior | None, rows: np.ndarray, least: float
    ) -> np.ndarray:
        spreads = np.full(len(rows), self.size_intercept)
        if size_prior is not None and len(rows):
            dual = selector(self.rows, len(size_prior.item_set)) @ self.size_dual[:, None]
            spreads = np.maximum(spreads + size_prior.product(dual, rows)[:, 0], _LEAST_SIZE)
        for part in chunks(len(rows), 1, _CHUNK) if prior is not None else ():
            assert prior is not None
            block = prior.block(np.concatenate([self.rows, rows[part]]), rows[part]).astype(np.float64)
            own = np.maximum(block[len(self.rows) :].diagonal(), least)
            spreads[part] *= np.sqrt(self._fit[0].variance(block[: len(self.rows)], own) + self.noise)
        return spreads


def learn_spread(
    parts: Parts, judge: Judge, errors: np.ndarray, loss: Any, strength: float, plan: Plan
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
        spreads = np.sqrt(spread._fit[0].held_out(units)[1])

    sizes = errors / spreads[:, None]
    sizes = np.mean(sizes / np.where(sizes.any(axis=0), sizes.mean(axis=0), 1), axis=1, keepdims=True)
    samples = Labels(REGRESSION, rows, sizes / sizes.mean(), np.ones(len(rows)))
    weighed = divided(parts, plan)[0]
    plan = Plan(plan.items, len(rows), past=plan.past, defaults=defaults)
    if weighed:
        labels = Folds.of(samples, rows, Structure("group", units), None, plan)
        judge = Judge(labels, defaults.bias_variance)
        (trial,) = Trials(mixtures(parts, weighed, labels, plan), labels, plan, judge).run()
        found = judge.gain(judge.losses(0 * trial.scores), trial.losses)
        if weight := support(found, defaults.doubted_expected):
            choice = trial.candidate.final
            fit = GaussianFit.of(
                choice.block(rows, np.float64), labels.noise(trial.strength), samples.targets
            )
            spread = replace(
                spread,
                size_loss=choice.loss,
                size_dual=weight * fit.dual[:, 0],
                size_intercept=1 + weight * (float(fit.intercept[0]) - 1),
            )
            spreads[labels.held] *= np.maximum(1 + weight * trial.scores[:, 0], _LEAST_SIZE)
    return replace(spread, errors=errors / spreads[:, None]), spreads
