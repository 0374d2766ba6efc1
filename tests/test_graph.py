from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import el_keras as el

WEIGHTS = np.array([[0, 2, 0], [2, 0, 1], [0, 1, 0]])


def test_every_source_gives_the_same_graph():
    edges = [("a", "b", 2), ("b", "c", 1)]
    peer = nx.Graph()
    peer.add_weighted_edges_from(edges)
    table = pd.DataFrame(WEIGHTS, index=list("abc"), columns=list("abc"))
    for graph in [
        el.Graph(WEIGHTS, ["a", "b", "c"]),
        el.Graph(sparse.coo_matrix(WEIGHTS), np.array(list("abc"))),
        el.Graph(table[["c", "a", "b"]]),
        el.Graph.from_edges(edges),
        el.Graph.from_edges(pd.DataFrame(edges)),
        el.Graph.from_networkx(peer),
    ]:
        assert (graph.ids, graph.n_edges, graph.directed) == (["a", "b", "c"], 2, False)
        np.testing.assert_array_equal(graph.weights.toarray(), WEIGHTS)


def test_nearest_neighbours():
    graph = el.Graph.from_features([[0.0], [1.0], [3.0]], n_neighbors=1)
    np.testing.assert_array_equal(graph.weights.toarray(), WEIGHTS > 0)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=1))
def test_edges_listed_once_or_both_ways_agree_with_networkx(edges):
    once = el.Graph.from_edges(edges, range(7))
    twice = el.Graph.from_edges(edges + [edge[::-1] for edge in edges], range(7))
    peer = nx.Graph(edges)
    peer.add_nodes_from(range(7))
    np.testing.assert_array_equal(once.weights.toarray(), nx.to_numpy_array(peer, range(7)))
    assert (once.weights != twice.weights).nnz == 0
    assert once.n_edges == peer.number_of_edges()
    for graph in (once, el.Graph.from_edges(edges, range(7), directed=True)):
        assert len(set(graph.component_labels)) == nx.number_connected_components(peer)


def test_the_graph_keeps_a_copy():
    weights = sparse.csr_array(WEIGHTS, dtype=float)
    graph = el.Graph(weights)
    weights.data[:] = -1
    assert graph.weights.min() == 0


@pytest.mark.parametrize(
    ("weights", "ids", "message"),
    [
        (np.ones((2, 3)), None, "square"),
        ([[0, np.nan], [1, 0]], ["a", "b"], "from 'a' to 'b' is NaN"),
        ([[0, 1], [-2, 0]], None, r"from 1 to 0 is negative \(-2\)"),
        ([[0, np.inf], [1, 0]], None, "infinite"),
        (np.eye(2), ["a", "a"], "'a' is a duplicate"),
        (np.eye(2), ["a", None], "missing"),
        (np.eye(2), ["a"], "Expected 2 ids"),
        (np.zeros((0, 0)), None, "at least one"),
    ],
)
def test_bad_input_is_named(weights, ids, message):
    with pytest.raises(ValueError, match=message):
        el.Graph(weights, ids)


def test_a_table_of_edges_is_read_by_its_names():
    table = pd.DataFrame({"km": [2, 1], "to": ["b", "c"], "from": ["a", "b"], "note": ["x", "y"]})
    for graph in [
        el.Graph.from_edges(table, weight="km", directed=True),
        el.Graph.from_edges(table.rename(columns={"km": "Weight"}), directed=True),
        el.Graph.from_edges(
            table.set_axis(list("wxyz"), axis=1), source="y", target="x", weight="w", directed=True
        ),
        el.Graph.from_edges([("a", "b", {"weight": 2}), ("b", "c", {})], directed=True),
    ]:
        assert (graph.ids, graph.weights.toarray().tolist()) == (["a", "b", "c"], np.triu(WEIGHTS).tolist())
    assert el.Graph.from_edges(table).weights.max() == 1
    with pytest.warns(UserWarning, match="'km' is taken for the weights"):
        assert el.Graph.from_edges(table[["from", "to", "km"]]).weights.max() == 2


def test_edge_index_keeps_nodes_without_edges():
    data = SimpleNamespace(edge_index=np.array([[0, 1], [1, 2]]), edge_weight=np.array([2, 1]), num_nodes=4)
    np.testing.assert_array_equal(
        el.Graph.from_edge_index(data).weights.toarray(), np.pad(np.triu(WEIGHTS), (0, 1))
    )


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: el.Graph(nx.path_graph(3)), "from_networkx"),
        (lambda: el.Graph("edges.csv"), "read_graph"),
        (lambda: el.Graph.from_edges(np.zeros((2, 5), int)), "from_edge_index"),
        (
            lambda: el.Graph.from_edges(pd.DataFrame({"edge_id": [1], "p": [2], "q": [3]})),
            "source= and target=",
        ),
        (lambda: el.Graph.from_edge_index([[0], [5]], num_nodes=3), "from 0 to 2; received 5"),
        (lambda: el.Graph(WEIGHTS, ["1", "2", "3"]).item_set.rows([1]), "Convert your ids to str"),
        (lambda: el.Graph(WEIGHTS).item_set.rows(np.array([True, False, True])), r"\[mask\]"),
    ],
)
def test_a_wrong_type_is_told_its_remedy(call, remedy):
    with pytest.raises(ValueError, match=remedy):
        call()
