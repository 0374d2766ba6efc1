import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from el_keras import linalg
from el_keras.backend import products
from el_keras.surrogates import SURROGATES


@pytest.mark.parametrize("width", [1, 3, 7, 33])
def test_products_equal_scipy_on_any_number_of_threads(width, monkeypatch):
    matrix = sparse.random_array((60, 40), density=0.2, format="lil", rng=0)
    matrix[7], matrix[59] = 1, 0  # a hub, and an empty last row
    matrix, dense = matrix.tocsr(), np.asfortranarray(np.random.default_rng(0).normal(size=(40, width)))
    alone = products.multiply(matrix, dense)
    np.testing.assert_allclose(alone, matrix @ dense, atol=1e-12)
    np.testing.assert_allclose(products.multiply_dense(matrix.toarray(), dense), alone, atol=1e-12)
    monkeypatch.setattr(products, "_WORTH_A_THREAD", 1)
    for threads in (2, 31):
        monkeypatch.setattr(products, "_threads", lambda threads=threads: threads)
        np.testing.assert_array_equal(products.multiply(matrix, dense), alone)
        np.testing.assert_allclose(products.multiply_dense(matrix.toarray(), dense), alone, atol=1e-12)


@pytest.mark.parametrize("width", [1, 7, products.FASTEST_WIDTH, 33])
def test_a_product_takes_a_matrix_whose_arrays_are_strided(width):
    matrix = sparse.random_array((60, 40), density=0.2, format="csr", rng=0)
    dense = np.random.default_rng(0).standard_normal((40, width), np.float32)
    expected = matrix @ dense
    matrix.data, matrix.indices = (np.repeat(each, 2)[::2] for each in (matrix.data, matrix.indices))
    np.testing.assert_allclose(products.multiply(matrix, dense), expected, atol=1e-5)


@pytest.mark.parametrize("width", [1, 5, 20])
def test_precise_products_of_a_single_precision_matrix_lose_no_digit(width):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(131, 4100)).astype(np.float32)  # three strips
    exact, right, left = (
        matrix.astype(float),
        random.normal(size=(4100, width)),
        random.normal(size=(131, width)),
    )
    left[::3] = 0
    np.testing.assert_allclose(products.multiply_precisely(matrix, right), exact @ right, atol=1e-10)
    np.testing.assert_allclose(products.project_precisely(matrix, left), exact.T @ left, atol=1e-10)


@given(st.integers(0, 1000), st.floats(0, 3))
def test_conjugate_gradients_equal_a_direct_solve(seed, shift):
    random = np.random.default_rng(seed)
    root, right = random.normal(size=(12, 12)), random.normal(size=(12, 3)) * [1, 0, 1e6]
    matrix = root @ root.T + np.eye(12)
    found = linalg.conjugate_gradients(matrix.__matmul__, np.diag(matrix), right, 1e-12, shift)
    np.testing.assert_allclose(found, np.linalg.solve(matrix + shift * np.eye(12), right), rtol=1e-7)


def test_running_out_of_iterations_warns(monkeypatch):
    monkeypatch.setattr(linalg, "MAX_CG_STEPS", 2)
    with pytest.warns(ConvergenceWarning, match="ran out"):
        linalg.conjugate_gradients(np.diag(np.arange(1.0, 9)).__matmul__, np.ones(8), np.ones((8, 1)), 1e-9)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("hinge", [3, 0.5, 0]),
        ("psi", [1, 0.5, 0]),
        ("squared", [9, 0.25, 4]),
        ("logistic", np.log1p(np.exp([2, -0.5, -3]))),
    ],
)
def test_surrogates_and_their_slopes(name, values):
    surrogate, scores, targets = SURROGATES[name], np.array([2, 0.5, -3]), np.array([-1.0, 1, -1])
    np.testing.assert_allclose(surrogate.value(scores, targets), values)
    finite = (surrogate.value(scores + 1e-6, targets) - surrogate.value(scores - 1e-6, targets)) / 2e-6
    np.testing.assert_allclose(surrogate.slope(scores, targets), finite, atol=1e-6)
