import numpy as np
import pytest
from el_keras_experiments.table3.network import BAGS, FROZEN, ROWS, get_network, whole_batch
from scipy import sparse

import el_keras as el
from el_keras.estimators.network import initial_weights
from el_keras.model.predictor import forward


def trained(kind, start, inputs, targets, weights, pauses, look=lambda steps: None, **options):
    network = get_network(kind, len(start), (start.shape[1], *(len(bias) for bias in weights[1::2])))
    network.fit([start, *weights], whole_batch(inputs, targets), pauses, look, learning_rate=0.005, **options)
    return [network.table, *network.head]


@pytest.mark.parametrize("hidden", [[], [8, 8]])
@pytest.mark.parametrize("kind", [FROZEN, BAGS, ROWS])
def test_it_reaches_the_weights_of_a_plain_keras_model(kind, hidden, communities, keras_fit):
    random, (graph, group) = np.random.default_rng(0), communities(30)
    start = 4 * random.normal(size=(30, 4)).astype(np.float32)
    bags = random.integers(30, size=(20, 3 if kind == BAGS else 1))
    targets, weights = 2.0 * group[bags[:, 0], None] - 1, initial_weights([4, *hidden, 1], 0)
    mixing = sparse.csr_array(np.eye(30)[bags].mean(axis=1))
    assert 0 < np.sum(targets * forward(weights, mixing @ start) > 1) < 20
    loss = el.LLE(graph) if kind == ROWS else el.Transfer(start)
    options = {} if kind == FROZEN else {"loss": loss, "lambda2": 0.05}
    expected = keras_fit(
        loss, start, bags, targets, weights, options.get("lambda2"), 25, 1.0 * (kind == ROWS)
    )

    for pauses in [25], [1, 2, 19, 25]:  # the second fit also shows that the first has left nothing behind
        seen, inputs = [], mixing if kind == BAGS else bags[:, 0]
        found = trained(kind, start, inputs, targets[:, 0], weights, pauses, seen.append, **options)
        assert seen == pauses and (np.abs(found[0] - start).max() > 0.01) == bool(options)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=5e-5)


def test_weight_decay_shrinks_the_kernel_and_spares_the_bias():
    """Every sample is far beyond the margin, so nothing else moves them."""
    start, weights = np.ones((30, 4), np.float32), [np.ones((4, 1), np.float32), np.full(1, 9, np.float32)]
    _, kernel, bias = trained(FROZEN, start, np.arange(5), np.ones(5), weights, [20], weight_decay=3)
    assert kernel == pytest.approx((1 - 3 * 0.005) ** 20, rel=1e-5) and bias == 9


def test_training_ends_with_the_step_before_which_it_is_accurate():
    """Adam's steps are 0.005 long, so the bias is positive after the third."""
    start, weights = np.zeros((30, 4), np.float32), [np.zeros((4, 1), np.float32), np.float32([-0.012])]
    seen = []
    *_, bias = trained(
        FROZEN, start, np.arange(5), np.ones(5), weights, [500], seen.append, stop_accuracy=0.99
    )
    assert seen == [4] and bias == pytest.approx(0.008, rel=1e-3)


def test_a_hundred_steps_equal_the_formulas_in_double_precision(communities):
    (graph, group), random = communities(), np.random.default_rng(0)
    loss, rows, start = el.LLE(graph), np.arange(0, 90, 2), random.normal(scale=0.05, size=(90, 8))
    targets, weights = np.sign(group[rows] - 0.5 + random.normal(size=45)), initial_weights([8, 16, 1], 0)
    found = trained(ROWS, start, rows, targets, weights, [100], loss=loss, lambda2=0.1)
    smooth, table = np.linalg.inv(np.eye(90) + 0.1 * loss.gradient(np.eye(90))), start.copy()
    weights = [each.astype(float) for each in weights]
    moments = [np.zeros((2, *each.shape)) for each in weights]
    beta1, beta2 = np.float32([0.9, 0.999]).tolist()  # as in Keras's bias correction
    for step in range(1, 101):
        hidden = np.maximum(table[rows] @ weights[0] + weights[1], 0)
        slopes = -targets[:, None] * (targets[:, None] * (hidden @ weights[2] + weights[3]) < 1) / 45
        back = slopes * weights[2].T * (hidden > 0)
        gradients = [table[rows].T @ back, back.sum(axis=0), hidden.T @ slopes, slopes.sum(axis=0)]
        table[rows] -= back @ weights[0].T
        table = smooth @ table
        for weight, gradient, (first, second) in zip(weights, gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.001 * (gradient**2 - second)
            weight -= 0.005 * np.sqrt(1 - beta2**step) / (1 - beta1**step) * first / (np.sqrt(second) + 1e-7)
    for ours, exact in zip(found, [table, *weights], strict=True):
        assert np.linalg.norm(ours - exact) < 1e-4 * np.linalg.norm(exact)
