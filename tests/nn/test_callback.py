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
OPTIMIZERS = [
    name
    for name, kind in vars(keras.optimizers).items()
    if isinstance(kind, type)
    and issubclass(kind, keras.Optimizer)
    and name not in ("Optimizer", "LossScaleOptimizer", "MultiOptimizer")
]

on_tensorflow = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow", reason="needs TensorFlow's graphs"
)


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


@pytest.mark.every_backend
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


@pytest.mark.every_backend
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


@on_tensorflow
def test_forgetting_the_callback_warns_also_after_a_fit_with_it():
    model = build()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*without its constraint")
        train(model, el.EmbeddingProjection(0.3), validation_data=(ROWS, TARGETS))
        model.predict(ROWS, verbose=0)
    with pytest.warns(UserWarning, match="without its constraint"):
        train(model)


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
    model.compile(keras.optimizers.SGD(0.0), "mse", steps_per_execution=2)
    callbacks = el.EmbeddingProjection(0.5, layers=[words]), el.EmbeddingProjection(0.3, layers=["items"])
    history = train(model, *callbacks, rows=[bags, ROWS], batch_size=2)
    np.testing.assert_allclose(words.embeddings.numpy(), START + 0.25, atol=1e-6)
    np.testing.assert_allclose(table(model), smoothed(smoothed(START, 0.3), 0.3), atol=1e-6)
    assert history["words_embedding_loss"] == pytest.approx([0.625])
    assert history["embedding_loss"][0] == pytest.approx(0.625 + history["items_embedding_loss"][0])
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


@on_tensorflow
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


def spread(before, after, rows):
    """The default step by its formula. The strength is the median of 1 / Q_ii over the seen rows."""
    covariance, rows = np.linalg.inv(Q), np.unique(rows)
    noisy = covariance[np.ix_(rows, rows)] + np.median(1 / Q.diagonal()[rows]) * np.eye(len(rows))
    return before + covariance[:, rows] @ np.linalg.solve(noisy, (after - before)[rows])


def after_default_epochs(epochs):
    expected = START
    for epoch in range(epochs):
        moved = expected
        for sample in range(3):
            moved = after_gradient(moved, ROWS[[sample]], TARGETS[[sample]])
        expected = spread(expected * (epoch > 0), moved, ROWS)
    return expected


@pytest.mark.every_backend
@pytest.mark.parametrize("options", [{}, {"jit_compile": True, "steps_per_execution": 2}])
def test_the_default_step_equals_its_formula_also_over_two_fits(options):
    model = build(**options)
    train(model, el.EmbeddingProjection(), batch_size=1, epochs=2)
    history = train(model, el.EmbeddingProjection(), batch_size=1)
    expected = after_default_epochs(3)
    np.testing.assert_allclose(table(model), expected, atol=1e-5)
    assert history["embedding_loss"] == pytest.approx([np.trace(expected.T @ Q @ expected) / 2], rel=1e-4)
    assert model.jit_compile or not options


def test_the_default_serves_small_and_large_batches(communities):
    graph, group = communities(200, inside=0.08, between=0.015)
    layer = el.ConstrainedEmbedding(el.Laplacian(graph), 8)
    model = keras.Sequential([layer, keras.layers.Dense(1, "sigmoid")])
    model.build((None,))
    start = model.get_weights()
    for size in (2, 64):
        model.set_weights(start)
        model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy")
        train(
            model,
            el.EmbeddingProjection(),
            rows=np.arange(64),
            targets=group[:64],
            batch_size=size,
            epochs=12,
        )
        predicted = model.predict_on_batch(np.arange(64, 200)).ravel() > 0.5
        assert np.mean(predicted == group[64:]) > 0.9


def test_neither_weight_decay_nor_a_sample_of_weight_zero_makes_a_row_seen():
    decayed, weighted = build(keras.optimizers.SGD(1.0, weight_decay=0.1)), build()
    train(decayed, el.EmbeddingProjection())
    moved = after_gradient(START) - 0.1 * START
    np.testing.assert_allclose(table(decayed), spread(0 * START, moved, ROWS), atol=1e-5)
    everything = {
        "rows": np.arange(5),
        "targets": np.ones((5, 1)),
        "sample_weight": np.array([2.5, 2.5, 0, 0, 0]),
    }
    train(weighted, el.EmbeddingProjection(), **everything)
    moved = after_gradient(START, [0, 1], np.ones((2, 1)))
    np.testing.assert_allclose(table(weighted), spread(0 * START, moved, [0, 1]), atol=1e-5)


@pytest.mark.every_backend
@pytest.mark.parametrize("known_length", [True, False])
def test_validation_and_earlier_callbacks_see_the_table_after_the_default_step(known_length):
    model, seen = build(keras.optimizers.SGD(0.1)), []
    samples = tf.data.Dataset.from_tensor_slices((ROWS, TARGETS)).batch(1)
    samples = samples if known_length else samples.filter(lambda *_: True)
    stop = keras.callbacks.EarlyStopping("loss", min_delta=1e3, restore_best_weights=True)
    watch = keras.callbacks.LambdaCallback(on_test_begin=lambda _: seen.append(table(model)))
    callbacks = stop, el.EmbeddingProjection(), watch
    train(model, *callbacks, rows=samples, targets=None, epochs=5, validation_data=(ROWS, TARGETS))
    assert len(seen) == 2
    np.testing.assert_array_equal(table(model), seen[0])
    np.testing.assert_allclose((Q @ np.array(seen))[:, 2:], 0, atol=1e-5)  # the unseen rows minimise U


@pytest.mark.every_backend
@pytest.mark.parametrize("compiled", [False, True])
def test_algorithm_2_follows_each_batch_of_an_execution(compiled):
    model, expected = build(steps_per_execution=2, jit_compile=compiled), START
    train(model, el.EmbeddingProjection(0.3), batch_size=1, epochs=2)
    for sample in [0, 1, 2] * 2:
        expected = smoothed(after_gradient(expected, ROWS[[sample]], TARGETS[[sample]]), 0.3)
    np.testing.assert_allclose(table(model), expected, atol=1e-5)


@on_tensorflow
def test_the_traced_loop_equals_single_steps_is_reused_and_raises_our_errors():
    def run(steps_per_execution):
        optimizer = keras.optimizers.Adam(0.1, gradient_accumulation_steps=2)
        model, loops = build(optimizer, frozen=False, steps_per_execution=steps_per_execution), set()
        for strength in (0.3, 0.1):
            train(model, el.EmbeddingProjection(strength, step=0.5, lambda1=0.2), batch_size=1, epochs=2)
            loops.add(model.layers[0].training_state.loop)
        return model, loops

    (single, _), (traced, loops) = run(1), run(3)
    assert len(loops) == 1 and None not in loops
    for ours, theirs in zip(traced.get_weights(), single.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    with pytest.raises(ValueError, match="Training diverged"):
        train(traced, el.EmbeddingProjection(0.3, lambda1=0.2), batch_size=1, targets=TARGETS * np.nan)


@pytest.mark.parametrize("options", [{}, {"budget": 0.01}])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_labels_reach_far_rows_under_every_optimiser(name, options):
    loss = el.Laplacian(el.Graph.from_edges([(i, i + 1) for i in range(11) if i != 5]))
    layer = el.ConstrainedEmbedding(loss, 2, embeddings_initializer="zeros")
    optimizer, projection = getattr(keras.optimizers, name)(1.0), el.EmbeddingProjection(**options)
    if name == "Ftrl" and options:
        with pytest.raises(ValueError, match="Ftrl rebuilds"):
            projection.attach(layer, optimizer)
        return
    projection.attach(layer, optimizer)
    for _ in range(4):
        with tf.GradientTape() as tape:
            risk = tf.reduce_sum(layer(np.array([0, 6]), training=True) * [[-1.0], [1.0]])
        optimizer.apply([tape.gradient(risk, layer.embeddings)], [layer.embeddings])
        projection.apply()
    found = layer.embeddings.numpy()
    assert loss.value(found) <= options.get("budget", np.inf) * 1.001
    if loss.value(found) > 0.99 * options.get("budget", 0):  # Adadelta's first steps stay within the budget
        assert (found[3] - found[9] > 0.1 * (found[0] - found[6])).all() and (found[0] > 0).all()


@pytest.mark.every_backend
def test_the_moving_average_is_that_of_the_projected_tables():
    model = build(keras.optimizers.SGD(1.0, use_ema=True, ema_momentum=0.75))
    train(model, el.EmbeddingProjection(0.3), epochs=2)
    first = smoothed(after_gradient(START), 0.3)
    np.testing.assert_allclose(
        table(model), 0.75 * first + 0.25 * smoothed(after_gradient(first), 0.3), atol=1e-5
    )


@on_tensorflow  # under JAX, Keras cannot fit twice with a moving average
def test_an_average_that_an_earlier_fit_left_is_brought_within_the_budget():
    model = build(keras.optimizers.SGD(1.0, use_ema=True))
    train(model, el.EmbeddingProjection(0.0))
    train(model, el.EmbeddingProjection(budget=0.01), epochs=2)
    assert el.Laplacian(PATH).value(table(model)) <= 0.01001


def test_the_moving_average_under_the_default_step():
    model = build(keras.optimizers.SGD(1.0, use_ema=True, ema_momentum=0.75))
    train(model, el.EmbeddingProjection(), batch_size=1, epochs=2)
    expected = 0.75**3 * after_default_epochs(1) + (1 - 0.75**3) * after_default_epochs(2)
    np.testing.assert_allclose(table(model), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"lambda2": 0.3}, {"budget": 0.01}])
@pytest.mark.parametrize("frozen", ["layer", "variable", "model", "head"])
def test_what_is_frozen_never_moves(frozen, options):
    model, optimizer = build(frozen=frozen == "head"), keras.optimizers.SGD(0.1)
    layer, head = model.layers
    {"layer": layer, "variable": layer.embeddings, "model": model, "head": head}[frozen].trainable = False
    projection = el.EmbeddingProjection(lambda1=1.0, **options)
    projection.attach(model, optimizer)
    optimizer.apply(
        [keras.ops.ones_like(each) for each in model.trainable_variables], model.trainable_variables
    )
    projection.apply()
    assert np.array_equal(table(model), START) == (frozen != "head")
    assert np.array_equal(head.kernel.numpy(), BETA) == (frozen in ("head", "model"))


@on_tensorflow
def test_a_training_loop_of_ones_own():
    model, projection = build(), el.EmbeddingProjection()
    with pytest.raises(ValueError, match="Call attach"):
        projection.apply()
    projection.attach(model)

    @tf.function
    def update(rows, targets):
        with tf.GradientTape() as tape:
            risk = tf.reduce_mean((model(rows, training=True) - targets) ** 2)
        model.optimizer.apply(tape.gradient(risk, model.trainable_variables), model.trainable_variables)

    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*without its constraint")
        for _ in range(2):
            for sample in range(3):
                update(ROWS[[sample]], TARGETS[[sample]])
            projection.apply()
    np.testing.assert_allclose(table(model), after_default_epochs(2), atol=1e-5)
    with pytest.raises(ValueError, match="outside the compiled"):
        tf.function(projection.apply, autograph=False)()


@pytest.mark.every_backend
def test_a_bad_id_in_compiled_training_is_named():
    with pytest.raises(ValueError, match="whole numbers from 0 to 4"):
        train(build(jit_compile=True), el.EmbeddingProjection(), rows=np.array([0, 1, 5]))


def test_the_tables_own_constraint_holds_after_the_step_or_is_refused():
    layer = el.ConstrainedEmbedding(el.LLE(PATH), 2, embeddings_constraint=keras.constraints.UnitNorm(axis=1))
    projection = el.EmbeddingProjection(0.3)
    projection.attach(layer)
    projection.apply()
    np.testing.assert_allclose(np.linalg.norm(layer.embeddings.numpy(), axis=1), 1, atol=1e-3)
    with pytest.raises(ValueError, match="embeddings_constraint"):
        el.EmbeddingProjection(budget=1.0).attach(layer)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 0.5}, "needs lambda2 or budget"),
        ({"lambda2": 1, "budget": 1}, "exactly one"),
        ({"lambda2": -1}, "lambda2"),
        ({"lambda2": 1, "step": 2}, "step must"),
        ({"lambda2": 1, "step": "armijo"}, "needs data"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        el.EmbeddingProjection(**options)
