import tracemalloc

import numpy as np
import pytest
from el_keras_experiments.speed.synthetic import adjacency, random_edges
from sklearn.exceptions import ConvergenceWarning

import el_keras as el
from el_keras.solvers import newton, reduced


def graph_of(kind, nodes):
    edges, classes = random_edges(kind, nodes, 10)
    return el.Graph(adjacency(edges, nodes)), classes


@pytest.mark.parametrize("strength", [{"lambda2": 1e-3}, {"budget": 10.0}])
@pytest.mark.parametrize("kind", [el.LLE, el.Laplacian])
def test_sparse_and_dense_solvers_agree_within_their_gaps(kind, strength, monkeypatch):
    graph, classes = graph_of("power-law", 500)

    def fit():
        return el.EmbeddingClassifier(kind(graph), fit_intercept=False, **strength).fit(
            range(100), classes[:100]
        )

    dense = fit()
    monkeypatch.setattr(reduced, "DENSE_LIMIT", 0)
    sparse = fit()
    assert "dense_covariance" in vars(dense.loss) and "_inverse" not in vars(sparse.loss)
    assert (
        abs(sparse.objective_ - dense.objective_)
        <= max(sparse.duality_gap_, dense.duality_gap_) + 1e-12
        < 1e-6
    )
    np.testing.assert_allclose(
        sparse.decision_function(graph.ids), dense.decision_function(graph.ids), atol=1e-2
    )


def test_a_graph_with_a_hub_and_half_its_nodes_labelled_is_never_made_dense():
    graph, classes = graph_of("power-law", 14_000)
    loss = (
        el.LLE(graph) + el.Laplacian(graph, normalized=True) + 0.1 * el.Transfer(classes[:, None] % 1 + 1.0)
    )
    el.LLE(graph).prox(np.ones((14_000, 2)), 1.0)  # loads the compiled code
    tracemalloc.start()
    model = el.EmbeddingClassifier(loss, budget=loss.floor + 100, surrogate="squared", tol=1e-4).fit(
        range(7000), classes[:7000]
    )
    loss.prox(model.embedding_, 1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 7000**2 / 2  # half of the smallest square array there could be
    assert model.duality_gap_ < 1e-3 * model.objective_


def test_running_out_of_iterations_warns(monkeypatch):
    graph, classes = graph_of("planted", 500)
    monkeypatch.setattr(newton, "MAX_NEWTON_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="ran out of iterations"):
        el.EmbeddingClassifier(el.LLE(graph), budget=1e4, surrogate="logistic").fit(range(100), classes[:100])
