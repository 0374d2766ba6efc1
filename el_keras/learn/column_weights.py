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

    def slopes(self, logarithms: np.ndarray) -> np.ndarray:
        """In the logarithms of the inputs' weights, and then in those of the `TERMS`."""
        view, size, outputs = self._view, *self._targets.shape
        weights, rates, sizes, (trend, shared, noise) = np.split(
            np.exp(logarithms, dtype=np.float32), len(view.columns) + np.array([0, 2, 5])
        )
        sums = distance_sums(self._coordinates, self._coordinates, view.caps, REACH, weights, True)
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
        by_row = distance_slopes(self._coordinates, self._coordinates, view.caps, REACH, by_sum, True)
        by_weight = weights * by_row.sum(axis=0)
        by_weight[: view.numbers] += trend * np.sum(points.dense * (by_entry @ points.dense), axis=0)
        marks = points.thin.tocoo()
        by_mark = marks.data * (points.thin.T @ by_entry)[marks.col, marks.row]
        by_weight += trend * np.bincount(view.input_of_level[marks.col], by_mark, len(weights))
        return np.r_[
            by_weight,
            [np.vdot(by_sum[rate], sums[rate]) for rate in (0, 1)],
            [factor * np.vdot(by_entry, term) for factor, term in zip(factors, terms, strict=True)],
            noise * by_entry.diagonal() @ self._own_noise,
        ]


def learn_columns(
    table: TableKernel, labels: Labels, units: np.ndarray, defaults: Defaults, start: ColumnWeights | None
) -> ColumnWeights:
    """The most probable weights under a normal prior on their logarithms, by resilient propagation.

    That takes only the slopes' signs, so it has no line search, and a column of little weight can rise as
    fast as any. From a `start`, it takes half as many steps of half the length.
    """
    evidence, centre = Evidence(table.view, labels, units), table.usual.logarithms
    spreads = np.r_[np.full(len(table.view.columns), defaults.column_spread), np.ones(len(TERMS))]
    count = np.sqrt(max(labels.targets.shape[1] - 1, 1))  # outputs are far from independent evidence
    logarithms, effort = (centre, 1.0) if start is None else (start.logarithms, 0.5)
    steps, last = effort * _FIRST_STEP * spreads, np.zeros(len(centre))
    for _ in range(round(effort * defaults.column_steps)):
        slopes = count * evidence.slopes(logarithms) + (logarithms - centre) / spreads**2
        steps *= np.select([slopes * last > 0, slopes * last < 0], [1.2, 0.5], 1.0)
        steps = np.minimum(steps, _LONGEST_STEP)
        # The prior alone would stop a step at the slope times its variance.
        logarithms = logarithms - np.clip(slopes * spreads**2, -steps, steps)
        last = slopes
    return replace(table.usual, logarithms=logarithms)
