import keras
import numpy as np
import pytest
from el_keras_experiments.table3.adam import Adam
from el_keras_experiments.table3.hinge_trainer import HingeTrainer
from scipy import sparse

import el_keras as el
from el_keras.nn.forward import forward, initial_weights


@pytest.mark.parametrize("hidden", [[], [8, 8]])
@pytest.mark.parametrize("stage", ["two-stage", "transfer", "lle"])
def test_it_reaches_the_weights_of_keras_fit(stage, hidden, communities, keras_fit):
    random, (graph, group) = np.random.default_rng(0), communities(30)
    start, bags = 4 * random.normal(size=(30, 4)).astype(np.float32), random.integers(30, size=(20, 3))
    targets, weights = 2.0 * group[bags[:, 0], None] - 1, initial_weights([4, *hidden, 1], 0)
    for bias in weights[1:-2:2]:
        bias[:3] = -100  # units that are off for every sample
    mixing = sparse.csr_array(np.eye(30)[bags].mean(axis=1))
    assert 0 < np.sum(targets * forward(weights, mixing @ start) > 1) < 20
    loss = el.LLE(graph) if stage == "lle" else el.Transfer(start)
    options = (
        {} if stage == "two-stage" else {"loss": loss, "lambda2": 0.05, "table_adam": stage == "transfer"}
    )

    trainer = HingeTrainer(start, mixing, targets, weights, 0.005, **options)
    for _ in range(25):
        trainer.step()

    expected = keras_fit(
        loss, start, bags, targets, weights, options.get("lambda2"), 25, 1.0 * (stage == "lle")
    )
    assert (np.abs(trainer.table - start).max() > 0.01) == bool(options)
    for ours, theirs in zip([trainer.table, *trainer.network_weights], expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=5e-5)


def test_adam_takes_the_very_steps_of_keras():
    ours, theirs = np.zeros((1, 50), np.float32), keras.Variable(np.zeros((1, 50), np.float32))
    adam, optimizer = Adam(ours.shape, 0.005), keras.optimizers.Adam(0.005)
    for gradient in np.random.default_rng(0).uniform(0.5, 2, size=(5, 1, 50)).astype(np.float32):
        adam.plain_step(ours, gradient)
        optimizer.apply([keras.ops.convert_to_tensor(gradient)], [theirs])
        if optimizer.iterations == 1:  # later, Keras's own rounding of beta ** step is as large
            np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-6)
    np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-5)


def test_a_hundred_steps_equal_the_formulas_in_double_precision(communities):
    (graph, group), random = communities(), np.random.default_rng(0)
    loss, rows, start = el.LLE(graph), np.arange(0, 90, 2), random.normal(scale=0.05, size=(90, 8))
    targets, weights = np.sign(group[rows] - 0.5 + random.normal(size=45)), initial_weights([8, 16, 1], 0)
    mixing = sparse.eye_array(90, format="csr")[rows]
    trainer = HingeTrainer(start, mixing, targets, weights, 0.005, loss=loss, lambda2=0.1)
    smooth, table = np.linalg.inv(np.eye(90) + 0.1 * loss.gradient(np.eye(90))), start.copy()
    weights = [each.astype(float) for each in weights]
    moments = [np.zeros((2, *each.shape)) for each in weights]
    beta1, beta2 = np.float32([0.9, 0.999]).tolist()  # as in Keras's bias correction
    for step in range(1, 101):
        trainer.step()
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
    for ours, exact in zip([trainer.table, *trainer.network_weights], [table, *weights], strict=True):
        assert np.linalg.norm(ours - exact) < 1e-4 * np.linalg.norm(exact)
