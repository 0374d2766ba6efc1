"""Automatic relevance determination: the weights of a table's columns, by the marginal likelihood.

The references are to Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from el_keras.backend.distances import distance_slopes, distance_sums
from el_keras.data.labels import Labels
from el_keras.learn.defaults import Defaults
from el_keras.learn.residuals import inverse_of
from el_keras.learn.shares import standardised
from el_keras.priors.column_kernel import REACH, NamedColumns, radial_terms
from el_keras.sources.table_kernel import TERMS, ColumnWeights, TableKernel

_LEAST_NOISE = 0.002  # of the labels' variance; it keeps the covariance invertible in single precision
_FIRST_STEP, _LONGEST_STEP = 0.7, 1.5  # in any logarithm
_FREE_STEPS = 0.3  # the share of the steps in which every input moves alone
_MOST_FREE = 32  # inputs that go on alone after those
_TAIL = 4.0  # the prior's degrees of freedom above its centre, so that a few inputs can rise far


class Evidence:
    """The negative log marginal likelihood of some labels under a table's kernel, for one output.

    Labels of one of the `units` share some of their noise, so a column earns nothing by telling units apart.
    """

    def __init__(self, view: NamedColumns, labels: Labels, units: np.ndarray) -> None:
        self._view, self._points = view, view.at(labels.rows)
        self._coordinates, self._targets = view.coordinates(self._points), standardised(labels)[0]
        self._own_noise = (labels.weights.mean() / labels.weights).astype(np.float32)
        self._same_unit = (units[:, None] == units).astype(np.float32)
        # Each pair is taken once. That stands for the factor 1/2 of equation 5.9.
        self._half = np.tri(len(units), dtype=np.float32) - np.eye(len(units), dtype=np.float32) / 2
        self._free, self._tied = np.arange(len(view.columns)), np.zeros(0, np.intp)
        self._tied_sums = np.zeros((3, len(units), len(units)), np.float32)  # for a total weight of one

    def tie(self, tied: np.ndarray, logarithms: np.ndarray) -> None:
        """These inputs keep their proportions from now on, so their distances are summed only once."""
        self._free, self._tied = np.setdiff1d(self._free, tied), tied
        own, weights = self._coordinates[tied], np.exp(logarithms[tied], dtype=np.float32)
        self._tied_sums = distance_sums(own, own, self._view.caps[tied], REACH, weights / weights.sum(), True)

    def slopes(self, logarithms: np.ndarray) -> np.ndarray:
        """In the logarithms of the weights, and then of the `TERMS`. Tied inputs each have their sum."""
        view, size, outputs = self._view, *self._targets.shape
        weights, rates, sizes, (trend, shared, noise) = np.split(
            np.exp(logarithms, dtype=np.float32), len(view.columns) + np.array([0, 2, 5])
        )
        free, tied = self._free, self._tied
        own, caps = self._coordinates[free], view.caps[free]
        sums = distance_sums(own, own, caps, REACH, weights[free], True)
        if len(tied):
            sums += weights[tied].sum() * self._tied_sums
        laplace, matern, decay = radial_terms(sums, rates)
        points = view.weighted(self._points, weights)
        terms = laplace, matern, sums[2], points.inner_products(points), self._same_unit
        factors = [*sizes, trend, shared]
        covariance = np.ones((size, size), np.float32)  # this constant stands for the intercept
        for factor, term in zip(factors, terms, strict=True):
            covariance += factor * term
        covariance[np.diag_indices(size)] += noise * self._own_noise + _LEAST_NOISE
        inverse = inverse_of(covariance)
        dual = inverse @ self._targets

        # The slope in the covariance, and from it those in the three sums.
        by_entry = (inverse - np.dot(dual, dual.T / outputs)) * self._half
        by_sum = np.empty_like(sums)
        np.multiply(by_entry * laplace, -sizes[0] * rates[0], out=by_sum[0])
        np.multiply(by_entry * decay, -1.5 * sizes[1] * rates[1], out=by_sum[1])
        np.multiply(by_entry, sizes[2], out=by_sum[2])
        by_weight = np.zeros(len(weights))
        by_weight[free] = weights[free] * distance_slopes(own, own, caps, REACH, by_sum, True).sum(axis=0)
        by_weight[: view.numbers] += trend * np.sum(points.dense * (by_entry @ points.dense), axis=0)
        marks = points.sparse.tocoo()
        by_mark = marks.data * (points.sparse.T @ by_entry)[marks.col, marks.row]
        by_weight += trend * np.bincount(view.input_of_level[marks.col], by_mark, len(weights))
        if len(tied):
            by_weight[tied] = by_weight[tied].sum() + weights[tied].sum() * np.vdot(by_sum, self._tied_sums)
        return np.r_[
            by_weight,
            [np.vdot(by_sum[rate], sums[rate]) for rate in (0, 1)],
            [factor * np.vdot(by_entry, term) for factor, term in zip(factors, terms, strict=True)],
            noise * by_entry.diagonal() @ self._own_noise,
        ]


def learn_columns(
    table: TableKernel, labels: Labels, units: np.ndarray, defaults: Defaults, start: ColumnWeights | None
) -> ColumnWeights:
    """The most probable weights under a prior on their logarithms, by resilient propagation.

    That takes only the slopes' signs, so it has no line search, and a column of little weight can rise as
    fast as any. From a `start`, it takes half as many steps of half the length.

    In a wide table all but the heaviest inputs are soon tied. That halves the cost, and lets hundreds of
    useless columns fall together, where each has too little slope. Their level is then the prior's centre.
    """
    evidence, centre = Evidence(table.view, labels, units), table.usual.logarithms
    spreads = np.r_[np.full(len(table.view.columns), defaults.column_spread), np.ones(len(TERMS))]
    count = np.sqrt(max(labels.targets.shape[1] - 1, 1))  # outputs are far from independent evidence
    logarithms, effort = (centre, 1.0) if start is None else (start.logarithms, 0.5)
    steps, last = effort * _FIRST_STEP * spreads, np.zeros(len(centre))
    tied, size = np.zeros(0, np.intp), len(table.view.columns)
    for step in range(round(effort * defaults.column_steps)):
        if step == round(effort * defaults.column_steps * _FREE_STEPS) and size > _MOST_FREE:
            tied = np.argsort(-logarithms[:size], kind="stable")[_MOST_FREE:]
            evidence.tie(tied, logarithms)
            steps[tied], last[tied] = effort * _FIRST_STEP, 0
            spreads[tied] *= np.log(size / _MOST_FREE)
        rises = logarithms - centre
        level = rises[tied].mean() if len(tied) else 0.0
        rises[:size] -= level
        rises[tied] = 0
        variances = spreads**2
        variances[:size] *= 1 + np.maximum(rises[:size], 0) ** 2 / _TAIL
        slopes = rises / variances
        slopes[tied] = level / variances[tied] - slopes[:size].sum()
        slopes += count * evidence.slopes(logarithms)
        steps *= np.select([slopes * last > 0, slopes * last < 0], [1.2, 0.5], 1.0)
        steps = np.minimum(steps, _LONGEST_STEP)
        # The prior alone would stop a step at the slope times its variance.
        logarithms = logarithms - np.clip(slopes * variances, -steps, steps)
        last = slopes
    return replace(table.usual, logarithms=logarithms)
