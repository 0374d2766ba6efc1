import gc
import subprocess
import sys
import warnings
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

import el_keras as el

PATH = el.Graph(np.eye(5, k=1) + np.eye(5, k=-1))
Q = np.diag([1, 2, 2, 2, 1]) - PATH.weights.toarray() + 0.01 * np.eye(5)
START = np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
BETA = np.array([[0.7], [-0.4]], np.float32)
ROWS, TARGETS = np.array([0, 0, 1]), np.array([[1.0], [-1.0], [1.0]], np.float32)


def build(optimizer=None, loss=None, frozen=True, **options):
    layer = el.ConstrainedEmbedding(loss or el.Laplacian(PATH), 2, name="items")
    head = keras.layers.Dense(1, use_bias=False, trainable=not frozen)
    model = keras.Sequential([keras.Input((), dtype="int32"), layer, head])
    layer.embeddings.assign(START)
    head.kernel.assign(BETA)
    model.compile(optimizer or keras.optimizers.SGD(1.0), "mse", **options)
    return model


def train(model, *callbacks, rows=ROWS, targets=TARGETS, **options):
    return model.fit(rows, targets, callbacks=list(callbacks), shuffle=False, verbose=0, **options).history


def table(model):
    return model.get_layer("items").embeddings.numpy()


def after_gradient(x, rows=ROWS, targets=TARGETS):
    picks = np.eye(5)[rows]
    return x - picks.T @ (2 * (picks @ x @ BETA - targets) / len(rows)) @ BETA.T


def smoothed(y, strength):
    return np.linalg.solve(np.eye(5) + strength * Q, y)


@pytest.mark.parametrize("step", [1.0, 0.25])
def test_one_step_equals_the_formula_in_every_row(step):
    model = build()
    history = train(model, el.EmbeddingProjection(0.3, step=step))
    expected = START + step * (smoothed(after_gradient(START), 0.3) - START)
    np.testing.assert_allclose(table(model), expected, atol=1e-6)
    assert np.abs(expected - START)[2:].min() > 1e-3
    assert history["embedding_loss"] == pytest.approx([np.trace(expected.T @ Q @ expected) / 2], rel=1e-5)


def test_mini_batches_are_each_followed_by_the_step():
    model, expected = build(), START
    train(model, el.EmbeddingProjection(0.3), batch_size=2, epochs=2)
    for batch in [slice(0, 2), slice(2, 3)] * 2:
        expected = smoothed(after_gradient(expected, ROWS[batch], TARGETS[batch]), 0.3)
    np.testing.assert_allclose(table(model), expected, atol=1e-5)


def test_a_budget_is_the_true_projection():
    model, proposed = build(), after_gradient(START)
    assert train(model, el.EmbeddingProjection(budget=0.5))["embedding_loss"] == pytest.approx(
        [0.5], rel=1e-4
    )
    normal, moved = (Q @ table(model)).ravel(), (proposed - table(model)).ravel()
    assert normal @ moved == pytest.approx(np.linalg.norm(normal) * np.linalg.norm(moved), rel=1e-5)
    loose = build()
    train(loose, el.EmbeddingProjection(budget=1e3))
    np.testing.assert_allclose(table(loose), proposed, atol=1e-6)


def test_dual_ascent_meets_a_budget_on_a_loss_that_is_not_convex():
    loss = el.Ordinal.from_comparisons([(0, 1, 2), (1, 2, 4), (3, 4, 0), (2, 3, 0)])
    model, budget = build(keras.optimizers.SGD(0.1), loss), 0.3 * loss.value(START)
    assert (
        train(model, el.EmbeddingProjection(budget=budget), batch_size=1, epochs=15)["embedding_loss"][-1]
        < 1.2 * budget
    )


def test_armijo_descends_where_the_full_step_diverges():
    def objective(step):
        model = build(keras.optimizers.SGD(5.0))
        train(model, el.EmbeddingProjection(0.05, step=step, data=(ROWS, TARGETS)), epochs=5)
        return cost(table(model))

    def cost(x):
        return 5 * np.mean((x[ROWS] @ BETA - TARGETS) ** 2) + 0.05 * np.trace(x.T @ Q @ x) / 2

    assert objective("armijo") < cost(START) < objective(1.0)


def test_lambda1_soft_thresholds_the_network():
    plain, sparse = (build(keras.optimizers.SGD(0.1), frozen=False) for _ in range(2))
    train(plain, el.EmbeddingProjection(0.3))
    train(sparse, el.EmbeddingProjection(0.3, lambda1=5.0))
    kernel = plain.layers[-1].kernel.numpy()
    expected = np.sign(kernel) * np.maximum(np.abs(kernel) - 0.5, 0)
    assert np.count_nonzero(expected) == 1
    np.testing.assert_allclose(sparse.layers[-1].kernel.numpy(), expected, atol=1e-6)


def test_gradient_accumulation_equals_the_plain_run():
    data = {"rows": np.array([0, 0, 1, 4]), "targets": np.array([[1.0], [-1], [1], [2]]), "epochs": 2}
    plain, accumulated = build(), build(keras.optimizers.SGD(1.0, gradient_accumulation_steps=2))
    train(plain, el.EmbeddingProjection(0.3), batch_size=4, **data)
    train(accumulated, el.EmbeddingProjection(0.3), batch_size=2, **data)
    np.testing.assert_allclose(table(accumulated), table(plain), atol=1e-5)


def test_steps_per_execution_is_refused_before_any_update():
    model = build(steps_per_execution=4)
    with pytest.raises(ValueError, match="steps_per_execution=4"):
        train(model, el.EmbeddingProjection(0.3))
    np.testing.assert_array_equal(table(model), START)


def test_forgetting_the_callback_warns_also_after_a_fit_with_it():
    model = build()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*without its constraint")
        train(model, el.EmbeddingProjection(0.3), validation_data=(ROWS, TARGETS))
        model.predict(ROWS, verbose=0)
    with pytest.warns(UserWarning, match="without its constraint"):
        train(model)


def test_the_layer_says_that_it_cannot_be_compiled_by_xla():
    with pytest.warns(UserWarning, match="jit_compile"):
        model = build(jit_compile=True)
    train(model, el.EmbeddingProjection(0.3))
    np.testing.assert_allclose(table(model), smoothed(after_gradient(START), 0.3), atol=1e-6)


@pytest.mark.parametrize("bad", [-1, 5, 1.5, np.nan])
def test_bad_ids_are_refused(bad):
    layer = el.ConstrainedEmbedding(el.Laplacian(PATH), 2)
    with pytest.raises(ValueError, match="whole numbers from 0 to 4"):
        layer(np.array([0, bad]))
    model = keras.Sequential([layer, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    with pytest.raises(tf.errors.InvalidArgumentError, match="whole numbers from 0 to 4"):
        train(model, el.EmbeddingProjection(0.3), rows=np.array([0, 1, bad]))


def test_a_callback_keeps_no_state_and_its_place_beside_early_stopping_is_free():
    shared, tables = el.EmbeddingProjection(0.3, step=0.5), []
    for order in (1, -1):
        model = build()
        stop = keras.callbacks.EarlyStopping("loss", min_delta=0.01, patience=3, restore_best_weights=True)
        assert 1 < len(train(model, *[shared, stop][::order], epochs=30)["loss"]) < 30
        tables.append(table(model))
    np.testing.assert_array_equal(*tables)


def test_two_layers_with_bags_and_their_own_strengths():
    words = el.ConstrainedEmbedding(el.Transfer(START), pooling="mean", padding_id=-1, name="words")
    items = el.ConstrainedEmbedding(el.Laplacian(PATH), 2, name="items")
    items.embeddings.assign(START)
    bags = np.array([[0, 2, -1], [-1, -1, -1], [3, 3, 4]])
    np.testing.assert_allclose(
        words(bags), [START[[0, 2]].mean(0), [0, 0], START[[3, 3, 4]].mean(0)], atol=1e-6
    )
    words.embeddings.assign(START + 1)
    inputs = [keras.Input((3,), dtype="int32"), keras.Input((), dtype="int32")]
    model = keras.Model(inputs, keras.layers.Dense(1)(words(inputs[0]) + items(inputs[1])))
    model.compile(keras.optimizers.SGD(0.0), "mse")
    callbacks = el.EmbeddingProjection(0.5, layers=[words]), el.EmbeddingProjection(0.3, layers=["items"])
    history = train(model, *callbacks, rows=[bags, ROWS])
    np.testing.assert_allclose(words.embeddings.numpy(), START + 0.5, atol=1e-6)
    np.testing.assert_allclose(table(model), smoothed(START, 0.3), atol=1e-6)
    assert history["words_embedding_loss"] == pytest.approx([2.5])
    assert history["embedding_loss"][0] == pytest.approx(2.5 + history["items_embedding_loss"][0])
    with pytest.raises(ValueError, match="Two EmbeddingProjection"):
        train(model, el.EmbeddingProjection(1.0), el.EmbeddingProjection(1.0), rows=[bags, ROWS])


def test_a_saved_model_trains_on_identically_in_a_new_process(tmp_path):
    model = build(keras.optimizers.Adam(0.1), el.LLE(PATH) + 0.5 * el.Transfer(START), frozen=False)
    train(model, el.EmbeddingProjection(0.3), epochs=2)
    model.save(tmp_path / "model.keras")
    train(model, el.EmbeddingProjection(0.3), epochs=2)
    program = f"""
import el_keras as el, keras, numpy as np
model = keras.models.load_model("model.keras")
data = np.array({ROWS.tolist()}), np.array({TARGETS.tolist()})
model.fit(*data, epochs=2, shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection(0.3)])
np.save("table.npy", model.get_layer("items").embeddings.numpy())
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "table.npy"), table(model))


def test_thirty_fits_leave_no_more_behind_than_three():
    model, callback, counts = build(), el.EmbeddingProjection(0.3, step=0.5), []
    for fits in (3, 27):
        for _ in range(fits):
            train(model, callback)
        gc.collect()
        counts.append(
            sum(isinstance(each, tf.Graph | tf.Variable | keras.Variable) for each in gc.get_objects())
        )
    assert counts[1] <= counts[0]
    loss = el.Laplacian(PATH)
    train(build(loss=loss), el.EmbeddingProjection(0.3))
    watched = weakref.ref(loss)
    del loss
    keras.backend.clear_session()
    assert watched() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"lambda2": 1, "budget": 1}, "exactly one"),
        ({"lambda2": -1}, "lambda2"),
        ({"lambda2": 1, "step": 2}, "step must"),
        ({"lambda2": 1, "step": "armijo"}, "needs data"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        el.EmbeddingProjection(**options)
