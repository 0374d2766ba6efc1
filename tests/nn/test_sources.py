"""The layer on sources, and its new items."""

import keras
import numpy as np
import pandas as pd
import pytest

import el_keras as el

PATH = el.Graph.from_edges([("a", "b"), ("b", "c")])
TABLE = np.array([[1.0, 0], [3, 2], [0, 4]], np.float32)


class Alike(el.Prior):
    def block(self, rows, columns):
        return np.exp(-np.abs(rows[:, None] - columns))


def test_a_network_on_sources_scores_unlabelled_and_new_items_also_from_a_file(communities, tmp_path):
    graph, group = communities(80, inside=0.2, between=0.03)
    people = pd.DataFrame({"age": 40 + 12 * group + np.random.default_rng(0).normal(0, 5, 80)})
    keras.utils.set_random_seed(0)
    layer = el.ConstrainedEmbedding([graph, el.Features(people)], 4)
    model = keras.Sequential([keras.Input((), dtype="int32"), layer, keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    model.fit(np.arange(16), group[:16], epochs=15, verbose=0, callbacks=[el.EmbeddingProjection()])
    assert np.mean((np.ravel(model(np.arange(16, 80))) > 0.5) == group[16:]) > 0.9

    edges = [("even", node) for node in (20, 22, 24)] + [("odd", node) for node in (21, 23, 25)]
    wider = layer.extend(edges, pd.DataFrame({"age": [35, 58]}, ["young", "old"]))
    scorer = keras.models.clone_model(model, clone_function=lambda each: wider if each is layer else each)
    scorer.save(tmp_path / "model.keras")
    for each in (scorer, keras.models.load_model(tmp_path / "model.keras")):
        rows = each.layers[0].rows(["even", "odd", "young", "old"])
        assert (np.ravel(each(rows)) > 0.5).tolist() == [False, True, False, True]
        np.testing.assert_array_equal(each(np.arange(80)), model(np.arange(80)))
    with pytest.warns(UserWarning, match=r"reads none of the columns \['Age'\]"):
        each.layers[0].extend([("late", 3)], pd.DataFrame({"Age": [35]}, ["late"]))


def test_the_units_of_a_source_do_not_count_and_other_losses_are_added():
    items, point = np.arange(6), np.random.default_rng(0).normal(size=(6, 2))
    prior, triplets = Alike(items), el.Ordinal.from_comparisons([(0, 1, 5)], ids=items)
    small, large, both = (
        el.ConstrainedEmbedding(sources, 2).embedding_loss
        for sources in ([prior], [el.Mixture([(100.0, prior)], ridge=0)], [prior, triplets])
    )
    covariance = prior.block(items, items)
    np.testing.assert_allclose(large.prior.block(items, items), covariance / (1 - covariance.mean()))
    assert both.value(point) == pytest.approx(small.value(point) + triplets.value(point))


def test_a_new_item_lies_where_it_costs_least():
    layer = el.ConstrainedEmbedding(el.Laplacian(PATH, ridge=0.5), 2, weights=TABLE, padding_id=-1)
    wider = layer.extend([("x", "a"), ("c", "x", 3.0)]).extend([("y", "b")])
    expected = [(TABLE[0] + 3 * TABLE[2]) / 4.5, TABLE[1] / 1.5, TABLE[1], [0, 0]]
    np.testing.assert_allclose(wider(np.append(wider.rows(["x", "y", "b"]), -1)), expected, rtol=1e-6)
    assert layer.input_dim == 3 and not wider.trainable
    with pytest.raises(ValueError, match="must join one new node"):
        wider.extend([("z", "x")])
    wider.trainable = True
    with pytest.raises(ValueError, match="only predicts"):
        el.EmbeddingProjection().attach(wider)


def test_new_items_that_cannot_be_placed_are_named():
    with pytest.warns(UserWarning, match="Nothing places 'x'"):
        el.ConstrainedEmbedding(el.Transfer(TABLE, list("abc"))).extend([("x", "a")])
    with pytest.raises(ValueError, match="padding_id=3 would be the row"):
        el.ConstrainedEmbedding(el.LLE(PATH), 2, padding_id=3).extend([("x", "a")])


@pytest.mark.parametrize(
    ("source", "width", "message"),
    [
        (Alike(["a", "b"]), None, "output_dim"),
        (PATH, None, "output_dim"),
        (TABLE, 2, "Wrap a table in el.Features"),
        ([], 2, "Expected an el.Graph"),
    ],
)
def test_bad_sources_are_named(source, width, message):
    with pytest.raises(ValueError, match=message):
        el.ConstrainedEmbedding(source, width)
