"""A row is seen only if a label moved it: masked rows must leave the table as if they were not passed."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import el_keras as el

LOSS = el.Laplacian(el.Graph.from_edges([(i, i + 1) for i in range(7)]))
START = np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32)
ROWS, TARGETS = np.arange(8), np.linspace(-1, 1, 8)[:, None]

on_tensorflow = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow's tape")


class Own(keras.Model):
    """Keras gives `training` to no layer of a model whose `call` does not take it."""

    def __init__(self, layers):
        super().__init__()
        self.layer, self.head = layers

    def call(self, rows):
        return self.head(self.layer(rows))


def build(optimizer, kind=keras.Sequential, jit_compile="auto", **options):
    layer = el.ConstrainedEmbedding(LOSS, 2, weights=START, **options)
    model = kind([layer, keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(optimizer, "mse", jit_compile=jit_compile)
    return model, layer


def train(model, labelled, inputs=ROWS, **options):
    weights, callbacks = np.isin(ROWS, labelled).astype(float), [el.EmbeddingProjection()]
    model.fit(
        inputs, TARGETS, sample_weight=weights, shuffle=False, verbose=0, callbacks=callbacks, **options
    )


def held(table):
    """The rows that something holds away from where U alone would put them."""
    return np.flatnonzero(np.abs(LOSS.gradient(np.asarray(table, float))).max(axis=1) > 1e-4).tolist()


@pytest.mark.every_backend
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"jit_compile": keras.backend.backend() != "torch"},
        {"kind": Own},
        {"embeddings_regularizer": "l1"},
        {"activity_regularizer": "l2"},
        {"pooling": "mean", "multi_hot": True},
    ],
    ids=lambda options: "-".join(options),
)
def test_decay_and_regularisers_do_not_make_a_masked_row_seen(options):
    model, layer = build(keras.optimizers.AdamW(0.1, weight_decay=0.5), **options)
    train(model, [1, 6], np.eye(8) if "multi_hot" in options else ROWS, epochs=2)
    assert held(layer.embeddings.numpy()) == [1, 6]


@pytest.mark.every_backend
def test_momentum_from_an_earlier_fit_does_not_make_a_masked_row_seen():
    model, layer = build(keras.optimizers.SGD(0.1, momentum=0.9))
    train(model, [1, 6])
    before = layer.embeddings.numpy()
    train(model, [3])
    assert held(layer.embeddings.numpy() - before) == [3]


def test_batches_without_any_label_make_no_row_seen():
    model, layer = build(keras.optimizers.AdamW(0.1, weight_decay=0.5))
    samples = tf.data.Dataset.from_tensor_slices((ROWS, TARGETS, 1.0 * (ROWS == 6))).batch(2)
    unknown_length = samples.filter(lambda *_: True)  # so that the step already follows the first batch
    model.fit(unknown_length, shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection()])
    assert held(layer.embeddings.numpy()) == [6]


@on_tensorflow
@pytest.mark.parametrize("traced", [False, True])
def test_a_pass_that_only_evaluates_makes_no_row_seen_and_the_model_still_exports(traced, tmp_path):
    (model, layer), projection = build(keras.optimizers.AdamW(0.1)), el.EmbeddingProjection()
    model.build((None,))
    projection.attach(model)
    forward = tf.function(model) if traced else model
    with tf.GradientTape() as tape:
        risk = tf.reduce_mean((forward(ROWS[[2, 5]], training=True) - TARGETS[[2, 5]]) ** 2)
    model.optimizer.apply(tape.gradient(risk, model.trainable_variables), model.trainable_variables)
    model(ROWS, training=True)  # as for Monte Carlo dropout
    projection.apply()
    assert held(layer.embeddings.numpy()) == [2, 5]
    model.export(tmp_path, verbose=False)
    exported = tf.saved_model.load(tmp_path)
    np.testing.assert_allclose(exported.serve(ROWS.astype("float32")), model(ROWS))


@pytest.mark.every_backend
def test_the_activity_regulariser_is_that_of_keras_and_survives_the_config():
    config = el.ConstrainedEmbedding(LOSS, 2, activity_regularizer="l2").get_config()
    ours = el.ConstrainedEmbedding.from_config(config)
    ours.embeddings.assign(START)
    plain = keras.layers.Embedding(8, 2, weights=START, activity_regularizer="l2")
    for layer in (ours, plain):
        layer(ROWS[:3], training=False)
    assert list(map(float, ours.losses)) == pytest.approx(list(map(float, plain.losses)))
