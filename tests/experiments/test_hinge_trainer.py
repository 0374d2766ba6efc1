import numpy as np
import pytest
from el_keras_experiments.hinge_trainer import HingeTrainer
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
