import numpy as np
import pytest
from el_keras_experiments.figures import simulations

import el_keras as el
from el_keras.theory import Spectrum, bound, spectrum

SPECTRUM = Spectrum(np.array([0.0, 1.0, 1e3, 1e9, 1e9]), norm_1=2.0, norm_inf=0.5)


def test_the_spectrum_of_a_path_is_its_closed_form():
    loss, k = el.Laplacian(el.Graph(np.eye(8, k=1) + np.eye(8, k=-1))), np.arange(8)
    vectors = np.cos(np.pi * np.outer(k + 0.5, k) / 8)
    vectors /= np.linalg.norm(vectors, axis=0)
    found = spectrum(loss)
    np.testing.assert_allclose(found.eigenvalues, 2.01 - 2 * np.cos(np.pi * k / 8))
    assert (found.norm_1, found.norm_inf) == pytest.approx(
        (np.linalg.norm(vectors, 1), np.linalg.norm(vectors, np.inf))
    )
    assert spectrum(loss, "entrywise").norm_inf == pytest.approx(np.abs(vectors).max())


def test_corollary_1_worked_on_paper():
    # The limits are 4 * 0.25 * (100 / (1 + k))^2 = 2500, 1111, 625, ..., so two eigenvalues lie below theirs.
    found = bound(SPECTRUM, n=100, budget=1.0)
    assert (found.effective_dimension, found.threshold, found.verdict) == (2, 4, "embedding learner")
    assert (found.rate, found.one_hot_rate) == pytest.approx(np.sqrt([0.03 * np.log(200 / 3), 0.05]))
    assert bound(SPECTRUM, n=100, budget=1e8).verdict == "one-hot"


def test_corollary_2_worked_on_paper():
    # Ten weights in two layers. The limits are 0.5 * (1e4 / (2 * (10 + k)))^2, of which the third is 73,964.
    found = bound(SPECTRUM, n=10_000, budget=1.0, hidden_layers=[3], smoothness=2, mu=1)
    assert found.effective_dimension == 3
    assert found.rate == pytest.approx(13e-4 * np.log(1e4 * 3 * 16 / 26) + np.exp(-2))
    assert found.threshold == pytest.approx(5 - np.sqrt(2000))


def test_a_fixed_embedding_stops_at_its_floor_and_the_learner_does_not():
    table = simulations.lemma5(2, [10**6]).set_index("method")
    fixed = table[table.index.str.startswith("two-stage")]
    np.testing.assert_allclose(fixed["mean"], fixed["floor"], rtol=0.05)
    assert table.loc["embedding learner, p = 1", "mean"] < fixed["floor"].min() / 10


def test_only_an_informative_graph_lowers_the_regret():
    regret = simulations.regret(2, [60]).set_index(["graph", "method"])["mean"]
    assert 2 * regret["informative", "embedding learner"] < min(regret["useless"])
