import numpy as np
import pytest
import tensorflow as tf

from el_keras.nn.bags import fast_bag_sums


@pytest.mark.parametrize("seed", range(6))
def test_the_fast_sums_and_their_gradients_are_those_of_the_dense_product(seed):
    """With repeated entries, empty bags, and rows of zeros in the table and in the gradient."""
    random, dtype = np.random.default_rng(seed), [np.float32, np.float64][seed % 2]
    size, count, entries = random.integers(1, 12), random.integers(1, 9), 15 * seed
    table, above = (
        (random.normal(size=(n, 1 + 7 * seed)) * random.integers(2, size=(n, 1))).astype(dtype)
        for n in (size, count)
    )
    rows, bags = random.integers(size, size=entries), random.integers(count, size=entries)
    weights, mixing = random.normal(size=entries).astype(dtype), np.zeros((count, size))
    np.add.at(mixing, (bags, rows), weights)
    watched = [tf.constant(table), tf.constant(weights)]
    with tf.GradientTape() as tape:
        tape.watch(watched)
        sums = fast_bag_sums(watched[0], rows, watched[1], bags, count)
    by_table, by_weight = tape.gradient(sums, watched, tf.constant(above))
    np.testing.assert_allclose(sums, mixing @ table, atol=1e-5)
    np.testing.assert_allclose(by_table, mixing.T @ above, atol=1e-5)
    np.testing.assert_allclose(by_weight, (above @ table.T)[bags, rows], atol=1e-4)


@pytest.mark.parametrize(("row", "bag"), [(3, 0), (-1, 0), (0, 2), (0, -1)])
def test_an_entry_outside_the_shape_is_refused(row, bag):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="outside its shape"):
        fast_bag_sums(tf.ones((3, 2)), [row], tf.ones(1), [bag], 2)
