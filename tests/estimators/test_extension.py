"""New items: the same answers however they arrive, without another pass over the fitted items."""

import pickle
import tracemalloc

import numpy as np
import pytest
from el_keras_experiments.speed.synthetic import Problem

import el_keras as el
from el_keras.priors.attributes import Columns
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.links import Links
from el_keras.priors.low_rank import LowRank
from el_keras.priors.position import Position
from el_keras.priors.smoothed import Smoothed

EDGES = {"p": [("p", 3), ("p", 8, 2.0)], "q": [(5, "q")], "r": [("r", 3), ("r", 11)]}


def sources(size):
    problem = Problem(size, 0, degree=6, columns=3)
    weights, classes = problem.graph()
    return el.Graph(weights), el.Features(problem.attributes(classes)), classes


def newcomers(*names):
    rows = [np.random.default_rng(ord(name)).normal(size=3) for name in names]
    return [edge for name in names for edge in EDGES[name]], el.Features(np.array(rows), names)


@pytest.fixture(scope="module")
def model():
    graph, table, classes = sources(300)
    return el.EmbeddingClassifierCV([graph, table]).fit(range(150), classes[:150])


def test_items_score_alike_together_alone_in_a_chain_and_after_storing(model, tmp_path):
    asked = ["r", 7, "p", "q", 0, "r"]
    together = model.extend(*newcomers("p", "q", "r"))
    expected = together.embedding_[[302, 7, 300, 301, 0, 302]] @ together.coef_ + together.intercept_
    first = model.extend(*newcomers("p"))
    chained = first.extend(*newcomers("q")).extend(*newcomers("r"))
    el.save(first, tmp_path / "first.elk")
    resumed = el.load(tmp_path / "first.elk").extend(*newcomers("q", "r"))
    for each in (together, chained, resumed, pickle.loads(pickle.dumps(chained))):
        np.testing.assert_allclose(each.decision_function(asked), expected, atol=1e-5)
        np.testing.assert_array_equal(each.transform(each.ids_), each.embedding_)
        assert each.ids_[299:] == [299, "p", "q", "r"]
    assert model.extend(*newcomers("r")).decision_function(["r"]) == pytest.approx(expected[0], abs=1e-5)
    assert (len(model.ids_), len(first.embedding_)) == (300, 301)
    with pytest.raises(ValueError, match="Unknown id 'q'"):
        first.predict(["q"])


def test_a_refit_forgets_the_new_items_and_what_was_kept_for_them():
    graph, _, classes = sources(100)
    model = el.EmbeddingRegressor(el.Context(graph)).fit(range(50), classes[:50]).extend(EDGES["p"])
    before = model.predict(["p"])
    assert len(model.fit(range(50), -classes[:50]).embedding_) == 100
    assert model.extend(EDGES["p"]).predict(["p"]) == pytest.approx(-before, abs=1e-5)


def test_a_later_item_allocates_nothing_of_the_size_of_the_graph():
    graph, table, classes = sources(size := 30_000)
    links, view = Links(graph), Columns(table, table.item_set, "table", table.columns)
    parts = [
        Diffusion(links, 0.5, 2),
        Linear(Smoothed(view, links, "walk")),
        Radial(Position([links])),
        LowRank(Radial(Smoothed(view, links, "mean")), 20),
    ]
    for loss in (el.Mixture([(1.0, part) for part in parts]), el.LLE(graph)):
        model = el.EmbeddingRegressor(loss, budget=1.0, tol=1e-3).fit(range(40), classes[:40])
        model.extend(*newcomers("p"))
        tracemalloc.start()
        model.extend(*newcomers("q")).predict(["q"])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * size  # less than one number for each item
