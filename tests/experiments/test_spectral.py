import numpy as np
import pytest
from el_keras_experiments.rivals import spectral
from scipy import sparse

import el_keras as el


@pytest.mark.parametrize("iterative", [False, True])
@pytest.mark.parametrize("between", [0.03, 0.0])
@pytest.mark.parametrize("kind", [el.LLE, el.Laplacian])
def test_eigenvectors_equal_a_dense_solvers(kind, between, iterative, communities, monkeypatch):
    monkeypatch.setattr(spectral, "DENSE_LIMIT", 0 if iterative else 6000)
    weights = communities(90, 3, between=between)[0].weights
    loss = kind(el.Graph(sparse.block_diag([weights, np.zeros((1, 1))]) if between == 0 else weights))
    matrix, found = loss.gradient(np.eye(len(loss.ids))), spectral.spectral_embedding(loss, 6)
    np.testing.assert_allclose(found.T @ found, np.eye(6), atol=1e-5)
    np.testing.assert_allclose(
        matrix @ found, found * np.linalg.eigvalsh(matrix)[1:7], atol=2e-4 if iterative else 1e-9
    )


def test_p_must_lie_below_the_number_of_items(communities):
    with pytest.raises(ValueError, match="p below the number of items, 10; received p=10"):
        spectral.spectral_embedding(el.LLE(communities(10)[0]), 10)
