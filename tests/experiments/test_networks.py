"""The rivals that need PyTorch Geometric."""

import numpy as np
import pytest
from el_keras_experiments.compare.graph_tasks import graph_task
from el_keras_experiments.rivals.links import normalised
from scipy import sparse

import el_keras as el
from el_keras.data.labels import class_samples, value_samples
from el_keras.evaluation.comparison import Comparison, Resources
from el_keras.evaluation.protocol import make_split
from el_keras.linalg import row_normalized

torch = pytest.importorskip("torch", reason="needs the extra gnn")
pyg = pytest.importorskip("torch_geometric.nn", reason="needs the extra gnn")
networks = pytest.importorskip("el_keras_experiments.rivals.networks")


@pytest.mark.parametrize("kind", ["gcn", "appnp", "sage"])
def test_a_layer_on_our_product_equals_itself_on_a_list_of_directed_edges(kind):
    links = sparse.csr_array((np.random.default_rng(0).random((20, 20)) < 0.15) * (1 - np.eye(20)))
    layers = {
        "gcn": lambda own: pyg.GCNConv(3, 4, normalize=own),
        "appnp": lambda own: pyg.APPNP(5, 0.2, normalize=own),
        "sage": lambda own: pyg.SAGEConv(3, 4),
    }
    theirs, ours = layers[kind](True), networks.by_product(layers[kind](False))
    ours.load_state_dict(theirs.state_dict())
    adjacency = networks.Sparse((row_normalized if kind == "sage" else normalised)(links))
    edges = torch.tensor(np.array(links.nonzero()[::-1])).long()  # from a column to the row that hears it
    x = torch.linspace(0, 50, 60).sin().reshape(20, 3).requires_grad_()
    outputs = theirs(x, edges), ours(x, adjacency)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), x)[0] for each in outputs))


def test_scaled_entries_have_the_gradient_of_the_scaled_matrix():
    matrix = sparse.random_array((6, 4), density=0.5, format="csr", rng=0)
    scales, weights = torch.arange(matrix.nnz).float(), torch.ones(4, 1, requires_grad=True)
    networks.Sparse(matrix).times(weights, scales).sum().backward()
    matrix.data *= scales.numpy()
    np.testing.assert_allclose(weights.grad[:, 0], matrix.sum(axis=0), rtol=1e-6)


@pytest.mark.parametrize(
    ("method", "case"),
    [("gcn", "links"), ("appnp", "words"), ("graphsage", "values"), ("correct-and-smooth", "directed")],
)
def test_a_network_learns_and_never_sees_the_test_labels(method, case, communities, monkeypatch):
    monkeypatch.setattr(networks, "MAX_EPOCHS", 24)
    (graph, group), random = communities(450, 3, inside=0.06, between=0.002), np.random.default_rng(0)
    attributes = np.eye(3)[group] + random.normal(0, 0.5, (450, 3))
    if case == "words":
        attributes = sparse.csr_array(
            random.random((450, 60)) < 0.05 + 0.1 * (np.arange(60) % 3 == group[:, None])
        )
    if case == "directed":
        graph = el.Graph(sparse.triu(graph.weights))
    metric, make = ("r2", value_samples) if case == "values" else ("accuracy", class_samples)
    resources = Resources(graph, attributes=None if case == "links" else attributes)
    test, other = make_split(450, 0).test, group.copy()
    other[test] = random.permutation(group[test])
    table = graph_task(None, 1, metric).methods
    first, second = (
        next(
            Comparison("", resources, make(np.arange(450), 100 + y), table, {}, metric=metric).run(
                0, [method]
            )
        )
        for y in (group, other)
    )
    assert first["error"] < 0.2 < 0.5 < second["error"]
    assert (first["setting"], first["validation_error"]) == (second["setting"], second["validation_error"])
    assert 0 < first["training_seconds"] < first["seconds"]
