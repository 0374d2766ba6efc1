"""`GaussianFit` against the bordered system of universal kriging."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from el_keras.solvers.gaussian import GaussianFit
from el_keras.solvers.iterative import IterativeFit, scores_by_noise


def problem(seed, size=14):
    random = np.random.default_rng(seed)
    factor = random.normal(size=(size, 6))
    return factor @ factor.T / 6, random.uniform(0.1, 1, size), random.normal(size=(size, 2)), random


def kriging(kernel, noise, targets, known, asked):
    system = np.pad(kernel[np.ix_(known, known)] + np.diag(noise[known]), (0, 1), constant_values=1)
    system[-1, -1] = 0
    right = np.vstack([kernel[np.ix_(known, asked)], np.ones(len(asked))])
    weights = np.linalg.solve(system, right)
    return weights[:-1].T @ targets[known], kernel.diagonal()[asked] - np.sum(weights * right, axis=0)


@given(st.integers(0, 10_000), st.integers(1, 9))
def test_scores_and_variance_also_after_more_labels(seed, first):
    kernel, noise, targets, _ = problem(seed)
    fit = GaussianFit.of(kernel[:first, :first].copy(), noise[:first], targets[:first])
    more = slice(first, 10)
    fit = fit.with_labels(kernel[:first, more], kernel[more, more].copy(), noise[more], targets[more])
    scores, variances = kriging(kernel, noise, targets, np.arange(10), np.arange(10, 14))
    np.testing.assert_allclose(fit.scores(kernel[:10, 10:]), scores, atol=1e-9)
    np.testing.assert_allclose(fit.variance(kernel[:10, 10:], kernel.diagonal()[10:]), variances, atol=1e-9)


@given(st.integers(0, 10_000), st.integers(0, 8))
def test_holding_a_group_out_equals_a_fit_without_it(seed, first):
    kernel, noise, targets, random = problem(seed)
    groups = np.r_[np.full(first, -1), random.integers(7, size=14 - first)]
    scores, variances = GaussianFit.of(kernel.copy(), noise, targets).held_out(groups[first:])
    for row in range(first, 14):
        expected, variance = kriging(kernel, noise, targets, np.flatnonzero(groups != groups[row]), [row])
        np.testing.assert_allclose(scores[row - first], expected[0], atol=1e-8)
        np.testing.assert_allclose(variances[row - first], variance + noise[row], atol=1e-8)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_products_alone_give_the_dense_fit_and_its_held_out_scores_at_each_noise(scale):
    random = np.random.default_rng(0)
    factor, weights = random.normal(size=(60, 25)) / 5 + 0.3, random.uniform(0.5, 2, 60)
    block, targets = (
        factor @ factor.T,
        scale * np.column_stack([random.normal(size=(60, 2)) + 5, np.ones(60)]),
    )
    dense = GaussianFit.of(block.copy(), 0.4 / weights, targets)
    found = IterativeFit.of(lambda columns: block @ columns, 0.4 / weights, targets)
    np.testing.assert_allclose(found.dual, dense.dual, atol=0.02 * scale)
    np.testing.assert_allclose(found.intercept, dense.intercept, atol=0.02 * scale)

    known, held, noises = np.arange(15, 60), np.arange(15), [5.0, 0.5, 0.05]
    masked = np.tile((weights * (np.arange(60) >= 15))[:, None], 3)
    path = scores_by_noise(lambda columns: block @ columns, masked, targets, held, noises)
    for noise, scores in zip(noises, path, strict=True):
        fit = GaussianFit.of(block[np.ix_(known, known)], noise / weights[known], targets[known])
        np.testing.assert_allclose(scores, fit.scores(block[np.ix_(known, held)]), atol=0.1 * scale)
