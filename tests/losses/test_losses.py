from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import el_keras as el
from el_keras import _memory
from el_keras.losses import Mixture, quadratic
from el_keras.persistence.similarity import Similarity

W = np.array([[0, 2, 1], [0, 0, 3], [1, 0, 0.0]])  # asymmetric
X = np.array([[1, 2], [-1, 0.5], [0.3, -2]])
QUADRATIC = ["lle", "laplacian", "normalized", "cliques", "transfer", "context", "low rank", "sum", "mixture"]


def make(name, seed=0, size=9):
    random = np.random.default_rng(seed)
    graph = el.Graph(random.random((size, size)) * (random.random((size, size)) < 0.4))
    vectors, group = random.normal(size=(size, 2)), np.minimum(np.arange(size) // 4, 2)
    tuples = random.integers(size, size=(20, 3)), random.random(20), size
    return {
        "lle": lambda: el.LLE(graph),
        "laplacian": lambda: el.Laplacian(graph),
        "normalized": lambda: el.Laplacian(graph, normalized=True),
        "cliques": lambda: el.LLE(el.Graph((group[:, None] == group) & ~np.eye(size, dtype=bool))),
        "transfer": lambda: el.Transfer(vectors),
        "context": lambda: el.Context(graph),
        "low rank": lambda: el.Context(graph, rank=4),
        "sum": lambda: (
            el.LLE(graph) + 0.5 * el.Laplacian(graph) + 0.1 * el.Transfer(vectors) + el.Context(graph)
        ),
        "mixture": lambda: Mixture([(2.0, el.LLE(graph)), (0.5, Similarity(vectors))]),
        "ordinal": lambda: el.Ordinal(*tuples),
        "multiword": lambda: el.MultiWord(*tuples),
        "sampled": lambda: el.MultiWord(*tuples, samples=4),
        "any sum": lambda: el.Ordinal(*tuples) + 2 * el.MultiWord(*tuples) + el.LLE(graph),
    }[name]()


def distance(u, v):
    return np.sum((X[u] - X[v]) ** 2)


def test_each_loss_equals_its_explicit_sum():
    graph, ridge, pairs = el.Graph(W), 0.01 * np.sum(X**2) / 2, list(product(range(3), repeat=2))
    lle = sum(np.sum((X[u] - sum(W[u, v] / W[u].sum() * X[v] for v in range(3))) ** 2) for u in range(3)) / 2
    laplacian = sum(W[u, v] * distance(u, v) for u, v in pairs) / 4
    scaled = X / np.sqrt((W + W.T).sum(axis=1) / 2)[:, None]
    normalized = sum(W[u, v] * np.sum((scaled[u] - scaled[v]) ** 2) for u, v in pairs) / 4
    ordinal = 2 * max(0, 1 + (distance(1, 2) - distance(0, 2)) / 3) + 5 * max(
        0, 1 + (distance(0, 2) - distance(1, 2)) / 3
    )
    context = (X[0] + X[1]) / 2
    for loss, expected in [
        (el.LLE(graph), lle + ridge),
        (el.Laplacian(graph), laplacian + ridge),
        (el.Laplacian(graph, normalized=True), normalized + ridge),
        (el.LLE(graph) + 0.5 * el.Laplacian(graph), lle + 0.5 * laplacian + 1.5 * ridge),
        (el.Transfer({0: [1, 1], 2: [0, 0]}, ids=range(3)), 1 + 1.25 + 4.09),
        (el.Ordinal([(0, 1, 2), (1, 0, 2)], [2, 5], margin=3), ordinal),
        (el.MultiWord([(0, 1, 2)], [3]), 3 * (logsumexp(X @ context) - context @ X[2])),
    ]:
        assert loss.value(X) == pytest.approx(expected)


def test_the_context_kernel_equals_its_formula():
    weights = np.random.default_rng(0).random((6, 6))
    weights += weights.T
    walk = weights / weights.sum(axis=1, keepdims=True)
    degrees = np.log1p(weights.sum(axis=1, keepdims=True) / weights.mean())
    views = [walk / np.linalg.norm(walk, axis=1, keepdims=True), np.sqrt(walk), np.sqrt(walk @ walk), degrees]
    squares = [((view[:, None] - view) ** 2).sum(axis=2) for view in views]
    distances = sum(
        share * each / each.mean() for share, each in zip([0.25, 0.25, 0.44, 0.06], squares, strict=True)
    )
    matrix = el.Context(el.Graph(weights), sharpness=2).gradient(np.eye(6))
    np.testing.assert_allclose(np.linalg.inv(matrix), np.exp(-2 * distances) + 0.01 * np.eye(6), atol=2e-3)


def test_the_low_rank_context_loss_states_its_error(communities):
    graph, identity = communities(120)[0], np.eye(120)
    whole, errors = el.Context(graph).prior.product(identity), []
    for rank in (10, 60, 120):
        loss = el.Context(graph, rank=rank)
        errors.append(loss.approximation_error)
        assert np.abs(loss.prior.product(identity) - whole).mean() <= errors[-1] + 1e-4
    assert errors[0] > errors[1] > 0.01 > errors[2]


@pytest.mark.parametrize("name", [*QUADRATIC, "ordinal", "multiword", "sampled", "any sum"])
@given(seed=st.integers(0, 1000))
def test_gradients_equal_finite_differences(name, seed):
    loss, (point, direction) = make(name, seed), np.random.default_rng(seed).normal(size=(2, 9, 3))
    finite = (loss.value(point + 1e-6 * direction) - loss.value(point - 1e-6 * direction)) / 2e-6
    assert np.vdot(loss.gradient(point), direction) == pytest.approx(finite, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("name", QUADRATIC)
def test_the_proximal_step_and_the_projection(name, iterative, monkeypatch):
    monkeypatch.setattr(quadratic, "SPECTRAL_LIMIT", 0 if iterative else 400)
    loss, point = make(name), 3 * np.random.default_rng(1).normal(size=(9, 2))
    original, at_zero = point.copy(), loss.gradient(np.zeros((9, 2)))
    matrix = loss.gradient(np.hstack([np.zeros((9, 2)), np.eye(9)]))[:, 2:]
    expected = np.linalg.solve(np.eye(9) + 0.7 * matrix, point - 0.7 * at_zero)
    np.testing.assert_allclose(loss.prox(point, 0.7), expected, atol=1e-5)
    np.testing.assert_allclose(loss.prox(point.astype(np.float32), 0.7), expected, atol=1e-3)

    budget, nearest = (loss.value(point) + 3 * loss.floor) / 4, cp.Variable((9, 2))
    cost = cp.sum_squares(np.linalg.cholesky(matrix).T @ nearest) / 2 + cp.sum(cp.multiply(at_zero, nearest))
    cp.Problem(cp.Minimize(cp.sum_squares(nearest - point)), [cost + loss.value(0 * point) <= budget]).solve(
        cp.CLARABEL
    )
    projected = loss.project(point, budget)
    np.testing.assert_allclose(projected, nearest.value, atol=2e-3)
    np.testing.assert_allclose(loss.project(projected, budget), projected, atol=1e-7)
    np.testing.assert_array_equal(point, original)


def test_the_proximal_step_without_a_closed_form_is_stationary():
    loss, point = make("multiword"), np.random.default_rng(1).normal(size=(9, 2))
    found = loss.prox(point, 0.1)
    np.testing.assert_allclose(found + 0.1 * loss.gradient(found), point, atol=1e-5)


def test_the_sampled_softmax_nears_the_full_one():
    tuples, point = (
        np.random.default_rng(0).integers(50, size=(40, 3)),
        np.random.default_rng(1).normal(size=(50, 2)),
    )
    full = el.MultiWord(tuples, ids=50).value(point)
    assert el.MultiWord(tuples, ids=50, samples=20_000).value(point) == pytest.approx(full, rel=0.01)


def test_a_corpus_gives_its_windows():
    built = el.MultiWord.from_corpus([list("abcab"), list("abc")], window=2)
    assert built.value(X) == pytest.approx(
        el.MultiWord([(0, 1, 2), (1, 2, 0), (2, 0, 1)], [0.5, 0.25, 0.25]).value(X)
    )


def test_a_sum_matches_its_sources_by_id():
    first, second = el.Graph.from_edges([("a", "b")]), el.Graph.from_edges([("c", "b")])
    loss = el.Laplacian(first, 0) + 2 * el.Laplacian(second, 0)
    assert loss.ids == ["a", "b", "c"]
    assert loss.value(X) == pytest.approx(distance(0, 1) / 2 + distance(1, 2))


def test_work_beyond_the_memory_is_refused_with_an_option_that_fits(monkeypatch, communities):
    monkeypatch.setattr(_memory, "available", lambda: 40_000)
    graph = communities(100)[0]
    with pytest.raises(MemoryError, match="needs about .* rank=50 would fit"):
        el.Context(graph)
    assert el.Context(graph, rank=50).rank == 50
    with pytest.raises(MemoryError, match="embedding_dim=6 would fit"):
        el.EmbeddingClassifier(el.LLE(graph), 500).fit([0, 1], [0, 1])
