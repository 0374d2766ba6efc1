"""An item that lacks a source has the probabilities and the sets of a model without it."""

import operator

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import el_keras as el


def test_new_items_without_links_are_answered_by_the_attributes_alone(world, model, stored):
    later, asked = model.extend(features=world.table[450:]), range(450, 600)
    alone = el.EmbeddingClassifierCV(el.Features(world.table[:450])).fit(range(140), world.y[:140])
    alone = alone.extend(features=world.table[450:])
    for each in (later, stored(later)):
        np.testing.assert_allclose(each.predict_proba(asked), alone.predict_proba(asked), atol=0.02)
        assert np.mean(list(map(operator.eq, each.predict_set(asked), alone.predict_set(asked)))) > 0.95
    assert world.coverage(later, 450) > 0.85
    found = later.explain(455)
    assert not found.sources["source"].str.contains("links|approximation").any()
    assert found.sources["contribution"].sum() + found.baseline == pytest.approx(found.score)


def test_new_items_without_attributes_still_have_those_of_their_neighbours(world, model, stored):
    later = stored(model.extend(world.edges(450)))
    links_alone = el.EmbeddingClassifierCV(world.sources(450)[0]).fit(range(140), world.y[:140])
    assert world.score(later, 450) >= world.score(links_alone.extend(world.edges(450)), 450)
    assert world.coverage(later, 450) > 0.85
    sources = later.explain(455).sources["source"]
    assert sources.str.contains("one link away").any() and not sources.str.startswith("attributes:").any()


def test_a_table_that_the_neighbours_lack_too_plays_no_part(world):
    graph, asked = world.sources()[0], range(100, 600)
    model = el.EmbeddingClassifierCV([graph, el.Features(world.table[:100])]).fit(range(100), world.y[:100])
    alone = el.EmbeddingClassifierCV(graph).fit(range(100), world.y[:100])
    assert np.median(np.abs(model.predict_proba(asked) - alone.predict_proba(asked)).max(axis=1)) < 0.02
    assert abs(model.best_score_ - world.score(model, 100)) < 0.07


@pytest.mark.parametrize("linked", [140, 370])
def test_the_score_is_that_of_the_unlabelled_items_as_they_are(linked, world, stored):
    """With 140 linked items, only the labelled ones have the better source."""
    graph = el.Graph.from_edges(world.edges(0, linked), range(linked))
    model = el.EmbeddingClassifierCV([graph, el.Features(world.table)]).fit(range(140), world.y[:140])
    low, high = model.score_interval_
    assert low < world.score(model, 140) < high < low + 0.25
    assert world.coverage(model, linked) > 0.85
    again = stored(model)
    np.testing.assert_array_equal(again.predict_proba(range(600)), model.predict_proba(range(600)))
    assert again.predict_set(range(400, 600)) == model.predict_set(range(400, 600))
    more = again.update(X=range(590, 600), y=world.y[590:])
    assert abs(more.best_score_ - model.best_score_) < 0.06 and world.coverage(more, linked, 590) > 0.85


def test_intervals_widen_for_items_without_the_better_source(world):
    noise = np.random.default_rng(0).normal(size=600)
    y = 3 * noise + world.table["a"].to_numpy() + np.random.default_rng(1).normal(0, 0.1, 600)
    exact = el.Features(pd.DataFrame({"gauge": noise[:400]}))
    model = el.EmbeddingRegressorCV([exact, el.Features(world.table[:500])]).fit(range(150), y[:150])
    low, high = model.extend(features=world.table[500:]).predict_set(range(150, 600)).T
    inside = (low < y[150:]) & (y[150:] < high)
    assert min(inside[:250].mean(), inside[250:350].mean(), inside[350:].mean()) > 0.8
    assert np.median((high - low)[250:]) > 4 * np.median((high - low)[:250])


def test_it_still_counts_that_a_source_is_missing(world):
    """Only the items of one class lack the second table."""
    rest = np.flatnonzero(world.y > 0)
    second = el.Features(pd.DataFrame({"e": np.random.default_rng(0).normal(size=len(rest))}, rest))
    model = el.EmbeddingClassifierCV([el.Features(world.table), second]).fit(range(140), world.y[:140])
    assert np.mean(model.predict(np.flatnonzero(world.y == 0)[60:]) == 0) > 0.95


def sparsely_linked(seed, alike):
    """Five classes with telling words. Of 800 items the last 150 have no links, and the first 50 labels."""
    random, y = np.random.default_rng(seed), np.arange(800) % 5
    chances = 0.17 * random.dirichlet(np.full(800, 0.1), 5) + 0.83 * random.dirichlet(np.ones(800))
    words = sparse.csr_array(random.multinomial(25, chances[y]).clip(0, 1).astype(float))
    first, second = random.integers(650, size=(2, 1500))
    second = np.where(random.random(1500) < alike, second // 5 * 5 + y[first], second)
    return el.Graph.from_edges(np.column_stack([first, second]).tolist(), range(800)), el.Features(words), y


@pytest.mark.filterwarnings("ignore:The model does no better")
@pytest.mark.parametrize(("alike", "least"), [(0.8, 0.1), (0.0, -0.02)])
def test_the_links_of_others_teach_what_the_words_of_unlinked_items_mean(alike, least):
    graph, words, y = sparsely_linked(0, alike)
    model, alone = (el.EmbeddingClassifierCV(each).fit(range(50), y[:50]) for each in ([graph, words], words))
    true = model.score(range(650, 800), y[650:])
    assert true > alone.score(range(650, 800), y[650:]) + least
    # A held-out label's own links would make the model as sure as it is of linked items.
    assert model.predict_proba(range(650, 800)).max(axis=1).mean() < true + 0.12
