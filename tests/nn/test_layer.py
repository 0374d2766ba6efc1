import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import sparse

import el_keras as el

LOSS = el.Laplacian(el.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")]))
TABLE = np.arange(10.0, 18.0, dtype=np.float32).reshape(4, 2)
BAGS = [[1, 3, 3], [], [0]]
COUNTS = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [1, 0, 0, 0]], np.float32)

pytestmark = pytest.mark.every_backend


def make(loss=LOSS, **options):
    return el.ConstrainedEmbedding(loss, 2, weights=[TABLE], **options)


def values(tensor):
    return np.asarray(keras.ops.convert_to_numpy(tensor), float)


@pytest.mark.parametrize("bad", [-1, 4, 1.5, np.nan, np.inf])
def test_a_bad_id_is_refused_or_in_compiled_code_is_nan(bad):
    layer, ids = make(), np.array([2, bad])
    with pytest.raises(ValueError, match="whole numbers from 0 to 3"):
        layer(ids)
    if keras.backend.backend() != "torch":  # whose compiler takes minutes
        model = keras.Sequential([keras.Input(()), layer])
        model.compile(jit_compile=True)
        np.testing.assert_array_equal(model.predict_on_batch(ids), [TABLE[2], [np.nan, np.nan]])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "float16", "float64"])
def test_ids_of_any_type(dtype):
    layer = el.ConstrainedEmbedding(el.Transfer(np.arange(300.0)[:, None]), padding_id=-1)
    assert values(layer(np.array([127, 3], dtype))).ravel().tolist() == [127, 3]


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_ids_that_half_precision_has_rounded_are_refused(policy):
    layer = el.ConstrainedEmbedding(el.Transfer(np.arange(3000)[:, None] % 100.0), dtype=policy)
    ids = np.array([5, 257, 2049], np.float32)
    whole = keras.Sequential([keras.Input(()), layer])
    assert values(whole(ids)).ravel().tolist() == [5, 57, 49]
    with pytest.raises(ValueError, match="rounds those above"):
        keras.Sequential([layer])(ids)  # without an Input, Keras gives the ids the layer's precision


def test_mask_zero_is_that_of_keras():
    ids, plain = np.array([[1, 3, 0, 0]]), keras.layers.Embedding(4, 2, mask_zero=True, weights=[TABLE])
    layer = el.ConstrainedEmbedding.from_config(make(mask_zero=True).get_config())
    layer.embeddings.assign(TABLE)
    np.testing.assert_array_equal(values(layer.compute_mask(ids)), values(plain.compute_mask(ids)))
    np.testing.assert_array_equal(values(layer(ids)), values(plain(ids)))
    for model in (
        keras.Sequential([layer, keras.layers.GlobalAveragePooling1D()]),
        make(mask_zero=True, pooling="mean"),
    ):
        np.testing.assert_allclose(values(model(ids)), [TABLE[[1, 3]].mean(axis=0)])


def test_the_regularizer_and_constraint_of_keras_survive_the_config():
    config = make(embeddings_regularizer="l2", embeddings_constraint="non_neg").get_config()
    layer = el.ConstrainedEmbedding.from_config(config)
    layer.embeddings.assign(TABLE)
    assert [float(values(each)) for each in layer.losses] == pytest.approx([0.01 * np.sum(TABLE**2)])
    assert isinstance(layer.embeddings.constraint, keras.constraints.NonNeg)
    assert [weight.name for weight in layer.weights] == ["embeddings", "multiplier"]


@given(st.lists(st.integers(-1, 3), min_size=6, max_size=6), st.sampled_from(["mean", "sum"]))
def test_a_padded_bag_is_its_counts(ids, pooling):
    bags = np.reshape(ids, (2, 3))
    counts = (bags[:, :, None] == np.arange(4)).sum(axis=1)
    expected = counts @ TABLE / (np.maximum(counts.sum(axis=1), 1)[:, None] if pooling == "mean" else 1)
    np.testing.assert_allclose(values(make(pooling=pooling, padding_id=-1)(bags)), expected, rtol=1e-6)
    np.testing.assert_allclose(values(make(pooling=pooling, multi_hot=True)(counts)), expected, rtol=1e-6)


def fitted_table(layer, symbolic, bags):
    model = keras.Sequential([symbolic, layer])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(bags, np.eye(3, 2), shuffle=False, verbose=0, callbacks=[el.EmbeddingProjection()])
    return layer.embeddings.numpy()


@pytest.mark.parametrize("form", ["ragged", "sparse ids", "sparse counts"])
def test_ragged_and_sparse_bags_train_as_dense_counts_do(form):
    if keras.backend.backend() not in (["tensorflow"] if form == "ragged" else ["tensorflow", "jax"]):
        pytest.skip(f"this backend has no {form}")
    expected = fitted_table(make(pooling="mean", multi_hot=True), keras.Input((4,)), COUNTS)
    if form == "ragged":
        import tensorflow as tf

        symbolic, bags = keras.Input((None,), dtype="int32", ragged=True), tf.ragged.constant(BAGS)
        assert make()(bags).to_list() == [TABLE[bag].tolist() for bag in BAGS]
    elif form == "sparse ids":
        symbolic = keras.Input((3,), dtype="int32", sparse=True)
        bags = sparse.csr_matrix(([1, 3, 3, 0], [0, 1, 2, 0], [0, 3, 3, 4]), dtype=np.int32)
    else:
        symbolic, bags = keras.Input((4,), sparse=True), sparse.csr_matrix(COUNTS)
        with pytest.raises(ValueError, match="multi_hot=True"):
            fitted_table(make(pooling="mean"), symbolic, bags)
    found = fitted_table(make(pooling="mean", multi_hot=form == "sparse counts"), symbolic, bags)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    assert np.abs(found - TABLE).max() > 0.1


class Ridge(el.EmbeddingLoss):
    def value(self, embedding):
        return float(np.sum(embedding**2))

    def gradient(self, embedding):
        return 2 * embedding


class StoredRidge(Ridge):
    def get_config(self):
        return {"ids": self.ids}


def saved(loss, path):
    keras.Sequential([keras.Input((), dtype="int32"), make(loss)]).save(path / "model.keras")
    return path / "model.keras"


def test_a_loss_of_ones_own_is_saved_and_needs_its_class_to_load(tmp_path):
    path = saved(StoredRidge(list("abcd")), tmp_path)
    with pytest.raises((ValueError, TypeError), match="StoredRidge"):  # Keras wraps the ValueError
        keras.models.load_model(path)
    (layer,) = keras.models.load_model(path, custom_objects={"StoredRidge": StoredRidge}).layers
    assert type(layer.embedding_loss) is StoredRidge
    np.testing.assert_array_equal(values(layer(layer.rows(["d"]))), TABLE[3:])


@pytest.mark.parametrize("ids", [list("abcd"), [object() for _ in range(4)]])
def test_a_loss_that_cannot_be_saved_leaves_a_file_that_predicts(ids, tmp_path):
    class Weighted(Ridge):
        def get_config(self):
            raise RuntimeError("no config")

    with pytest.warns(UserWarning, match="saved without its loss"):
        path = saved(Weighted(ids), tmp_path)
    model = keras.models.load_model(path)
    np.testing.assert_array_equal(values(model(np.arange(4))), TABLE)
    with pytest.raises(ValueError, match="saved without its loss"):
        el.EmbeddingProjection().attach(model)
    if ids[0] == "a":
        assert model.layers[0].rows(["c"]).tolist() == [2]
    model.layers[0].embedding_loss = LOSS
    el.EmbeddingProjection().attach(model)


def test_plot_embedding_takes_the_layer():
    layer = make()
    layer.embeddings.assign(np.array([[3.0, 0], [-3, 0], [0, 1], [0, -1]]))
    ax = el.plot_embedding(layer, ["x", "x", "y", "y"], Figure().add_subplot())
    drawn = [np.abs(each.get_offsets()).mean(axis=0) for each in ax.collections]
    np.testing.assert_allclose(drawn, [[3, 0], [0, 1]], atol=1e-6)
    assert len(el.plot_embedding(layer, ax=Figure().add_subplot()).collections[0].get_offsets()) == 4
    assert len(el.plot_embedding(layer, np.linspace(0, 1, 4), Figure().add_subplot()).figure.axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mask_zero": True, "padding_id": -1}, "at most one"), ({"multi_hot": True}, "needs pooling")],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)
