"""Accuracy changes smoothly with the sizes, and no wild or constant value makes a fit fail."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import el_keras as el

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def accuracy(sources, y, known, estimator=el.EmbeddingClassifierCV):
    return estimator(sources).fit(range(known), y[:known]).score(range(known, len(y)), y[known:])


@pytest.mark.parametrize("width", [24, 25, 32, 33, 150, 700])
def test_one_telling_column_is_found_at_any_width(width):
    table = np.random.default_rng(width).normal(size=(500, width))
    assert accuracy(el.Features(table), np.abs(table[:, 7] - 0.2) > 0.7, 160) > 0.92


def test_columns_that_matter_together_are_found_among_noise():
    table = np.random.default_rng(0).uniform(size=(600, 30))
    values = np.exp(3 * table[:, 4] * table[:, 11])
    assert accuracy(el.Features(table), values, 150, el.EmbeddingRegressorCV) > 0.95


@pytest.mark.parametrize("width", [32, 33, 60, 400])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_keeps_its_size(width, form):
    random = np.random.default_rng(1)
    basket = random.poisson(0.2, (500, width)) * random.lognormal(0, 0.8, (500, 1))
    assert accuracy(el.Features(form(basket)), basket.sum(axis=1) > np.median(basket.sum(axis=1)), 150) > 0.88


def test_whole_numbers_may_be_categories():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": random.integers(100, 130, 500), "age": random.integers(18, 70, 500)})
    assert accuracy(el.Features(table), random.random(130)[table["shop"]] > 0.5, 200) > 0.95


@settings(max_examples=12, deadline=None)
@given(
    st.sampled_from([3, 40, 200]),
    st.sampled_from([99999.0, -1e30, 1e300, 0.0]),
    st.sampled_from(["labelled row", "other row", "cell", "column"]),
)
def test_a_wild_or_constant_value_changes_little(width, value, where):
    random = np.random.default_rng(0)
    y = random.integers(2, size=300)
    table = random.normal(size=(300, width)) + 2.5 * y[:, None] * (np.arange(width) < 2 + width // 10)
    table[{"labelled row": 5, "other row": 250, "cell": (5, 0), "column": (slice(None), -1)}[where]] = value
    assert accuracy(el.Features(table), y, 100) > 0.9


def planted(alike, size=900):
    random, y = np.random.default_rng(0), np.arange(size) % 2
    first = random.integers(size, size=4 * size)
    second = 2 * random.integers(size // 2, size=len(first)) + (
        y[first] ^ (random.random(len(first)) > alike)
    )
    links = sparse.csr_array((np.ones(len(first)), (first, second)), shape=(size, size))
    return [
        el.Graph((links + links.T).sign()),
        el.Features(random.normal(size=(size, 3)) + 0.5 * y[:, None]),
    ], y


# Each limit of the plan, at the size of this problem and just below it.
LIMITS = {
    "most_pairs": 900,
    "most_dense": 240,
    "most_double": 240,
    "most_nested": 240,
    "most_choosing_in_fold": 240,
    "largest_product": 900 * 240,
    "head_labels": 241,
}


@pytest.mark.parametrize("limit", [*LIMITS, "diffusion_budget", "dense_budget"])
def test_a_fit_is_as_good_on_both_sides_of_each_limit(limit, defaults):
    """Linked items differ, which a graph's cheaper forms must learn too."""
    (sources, y), scores = planted(0.2), []
    costliest = 14 * (sources[0].weights.nnz + 2 * 900) * 240
    for value in (LIMITS.get(limit, costliest), LIMITS.get(limit, costliest) - 1):
        defaults(**{limit: value}, **({"most_choosing": 150} if limit == "most_nested" else {}))
        scores.append(accuracy(sources, y, 240))
    assert min(scores) > 0.85 and abs(scores[0] - scores[1]) < 0.04


def test_a_handful_of_labels_is_carried_over_a_random_graph():
    (graph, _), y = planted(0.87, 4000)
    assert accuracy(graph, y, 40) > 0.95
