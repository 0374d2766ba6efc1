import numpy as np
import pytest

import el_keras as el
from el_keras.nn import spreading

SEEN = np.arange(0, 40, 3)


def moved(table, seed, rank=3):
    random, after = np.random.default_rng(seed), table.copy()
    after[SEEN] += random.normal(size=(len(SEEN), rank)) @ np.eye(rank, table.shape[1])
    return after


def two_steps(loss, **options):
    spreader, zeros = spreading.Spreader(loss), np.zeros((40, 3))
    first, _ = spreader(None, moved(zeros, 0, **options), SEEN)
    table, strength = spreader(first, moved(first, 1, **options), SEEN)
    return spreader, table, strength, moved(moved(zeros, 0, **options), 1, **options)


def stationarity(loss, table, strength, free):
    gradient = strength * loss.gradient(table)
    gradient[SEEN] += (table - free)[SEEN]
    return np.abs(gradient).max()


@pytest.mark.parametrize(
    "name", ["laplacian", "singular", "lle", "context", "large context", "mixture", "multiple", "sum"]
)
def test_the_table_is_the_minimum_for_the_sum_of_all_moves(name, communities, monkeypatch):
    graph, _ = communities(40)
    loss = {
        "laplacian": el.Laplacian(graph),
        "singular": el.Laplacian(graph, ridge=0),
        "lle": el.LLE(graph),
        "mixture": el.Mixture([(1.0, el.Laplacian(graph)), (2.0, el.Context(graph))]),
        "multiple": 3 * el.Context(graph),
        "sum": el.Context(graph) + el.LLE(graph),
    }.get(name, el.Context(graph))
    if name == "large context":
        monkeypatch.setattr(spreading, "KEPT_ENTRIES", 0)
    spreader, table, strength, free = two_steps(loss)
    assert stationarity(loss, table, strength, free) < 1e-3
    expected = loss.value(table)
    monkeypatch.setattr(loss, "value", lambda _: -1.0)
    assert spreader.value(table) == pytest.approx(expected, rel=1e-3)  # without asking the loss
    assert spreader.value(2 * table) == -1


def test_a_loss_known_by_value_and_gradient_reaches_the_same_minimum(communities):
    known = el.Laplacian(communities(40)[0])

    class Own(el.EmbeddingLoss):
        value, gradient = staticmethod(known.value), staticmethod(known.gradient)

    _, table, strength, free = two_steps(Own(range(40)))
    assert stationarity(known, table, strength, free) < 1e-3
    assert 0.5 < strength * np.median(known.precision_diagonal) < 2


def test_triplets_carry_moves_to_unseen_rows():
    random, group = np.random.default_rng(0), np.arange(40) % 2
    triplets = 2 * random.integers(20, size=(600, 3)) + (random.integers(2, size=(600, 1)) ^ [0, 0, 1])
    spreader = spreading.Spreader(
        el.Ordinal.from_comparisons(triplets[triplets[:, 0] != triplets[:, 1]], ids=40)
    )
    table = random.uniform(-0.05, 0.05, (40, 3))
    table[SEEN, 0] += 2 * group[SEEN] - 1
    table, _ = spreader(None, table, SEEN)
    assert np.array_equal(table[:, 0] > 0, group == 1)


def test_a_large_table_solves_for_the_main_directions_and_postpones_the_rest(communities, monkeypatch):
    monkeypatch.setattr(spreading, "LARGE_TABLE", 0)
    loss, zeros = el.Laplacian(communities(40)[0]), np.zeros((40, 3))
    spreader, lopsided = spreading.Spreader(loss), moved(zeros, 0) * [1, 0.03, 0.03]
    first, strength = spreader(None, lopsided, SEEN)
    assert np.linalg.matrix_rank(first, rtol=1e-5) == 1
    table, _ = spreader(first, first, SEEN)
    assert (
        stationarity(loss, table, strength, lopsided) < 5e-3 < stationarity(loss, first, strength, lopsided)
    )
    assert spreader.value(table) == pytest.approx(loss.value(table), rel=1e-2)


def test_a_large_table_solves_only_for_what_is_new(communities, monkeypatch):
    monkeypatch.setattr(spreading, "LARGE_TABLE", 0)
    solved, solve = [], spreading.conjugate_gradients
    monkeypatch.setattr(
        spreading, "conjugate_gradients", lambda *args: solved.append(args[2].shape[1]) or solve(*args)
    )
    loss, zeros = el.Laplacian(communities(40)[0]), np.zeros((40, 3))
    spreader, moves = spreading.Spreader(loss), [moved(zeros, seed) for seed in (0, 1, 2, 3)]
    moves.insert(2, moves[0][:, ::-1] - moves[1])
    table = zeros
    for move in moves:
        table, strength = spreader(table, table + move, SEEN)
    assert len(solved) == 1 + 4  # the common shift, and the four moves that are new
    waiting = np.sqrt(spreading.POSTPONED_SHARE) * np.abs(moves[-1]).max()
    assert stationarity(loss, table, strength, sum(moves)) < 1.35 * waiting
    for _ in range(3):
        table, _ = spreader(table, table, SEEN)
    assert stationarity(loss, table, strength, sum(moves)) < 2e-2


@pytest.mark.parametrize("width", [1, 8, 19])
def test_a_large_table_spreads_what_it_takes_as_the_closed_form_does(width, communities):
    loss, rows = el.Laplacian(communities(200)[0], normalized=True), np.arange(0, 200, 2)
    solved = spreading.Solved(spreading._smoother(loss, rows, rough=True), 200, width)
    columns = np.linalg.inv(loss.dense_precision())[:, rows]
    exact = columns @ np.linalg.inv(columns[rows] + solved.smoother.strength * np.eye(len(rows)))
    for moves in np.random.default_rng(0).normal(0.2, size=(5, len(rows), width)):  # more than it keeps
        taken, spread = solved.spread(moves)
        assert np.sum((moves - taken) ** 2) <= spreading.POSTPONED_SHARE * np.sum(moves**2)
        assert np.linalg.norm(spread - exact @ taken) < 1e-2 * np.linalg.norm(spread)


@pytest.mark.parametrize("replaced", [False, True])
def test_what_waits_outlasts_a_fit_unless_the_table_was_replaced(replaced, communities, monkeypatch):
    monkeypatch.setattr(spreading, "LARGE_TABLE", 0)
    loss, zeros = el.Laplacian(communities(40)[0]), np.zeros((40, 3))
    spreader, lopsided = spreading.Spreader(loss), moved(zeros, 0) * [1, 0.1, 0.1]
    first, strength = spreader(None, lopsided, SEEN)
    spreader.restart()
    start = zeros if replaced else first
    table, _ = spreader(start, start, SEEN)
    assert stationarity(loss, table, strength, zeros if replaced else lopsided) < 5e-3


def test_seen_rows_stay_within_half_the_length_of_pretrained_vectors():
    vectors = np.tile([0.0, 0.6, 0.8], (40, 1))
    loss = el.Transfer(vectors)
    spreader = spreading.Spreader(loss)
    table, _ = spreader(None, vectors + 100 * moved(0 * vectors, 0), SEEN)
    lengths = np.linalg.norm(table - vectors, axis=1)
    assert np.sqrt(np.mean(lengths[SEEN] ** 2)) == pytest.approx(0.5)
    assert not np.delete(lengths, SEEN).any()
    assert spreader.value(table) == pytest.approx(loss.value(table))
