import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import el_keras as el
from el_keras.selection import candidates, search
from el_keras.selection.samples import class_samples, value_samples
from el_keras.selection.shares import _Weighing
from el_keras.selection.trees import Trees
from el_keras.solvers.dense import DenseFit


def kernels(random, count, size):
    factors = random.normal(size=(count, size, 6))
    return factors @ factors.transpose(0, 2, 1) / 6


def test_leaving_a_group_out_equals_a_fit_without_it():
    random = np.random.default_rng(0)
    (block,), targets = kernels(random, 1, 14), random.normal(size=(14, 2))
    noise, groups = random.uniform(0.1, 1, 14), random.integers(9, size=14)
    fit = DenseFit(block.copy(), noise, targets)
    np.testing.assert_allclose(fit.dual.sum(axis=0), 0, atol=1e-10)
    for group, scores in zip(groups, fit.left_out(groups), strict=True):
        rest = groups != group
        dual = np.linalg.solve((block + np.diag(noise))[rest][:, rest], targets[rest] - fit.intercept)
        assert np.isclose(block[~rest][:, rest] @ dual + fit.intercept, scores).all(axis=1).any()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel", "regression"])
def test_the_gradient_of_the_left_out_deviance(kind):
    random, rows = np.random.default_rng(0), np.arange(30)
    y = {"binary": rows % 2, "multiclass": rows % 3}.get(kind, random.integers(2, size=(30, 2)))
    samples = (value_samples if kind == "regression" else class_samples)(rows, y, random.uniform(0.5, 2, 30))
    deviance = _Weighing(kernels(random, 3, 30).astype(np.float32), samples).left_out_deviance
    point = random.normal(size=5) / 3
    slopes = [approx_fprime(point, lambda each: deviance(each)[0], step) for step in (0.01, -0.01)]
    np.testing.assert_allclose(deviance(point)[1], np.mean(slopes, axis=0), rtol=0.01, atol=0.01)


def test_the_shares_are_those_that_made_the_values():
    random = np.random.default_rng(0)
    factors = random.normal(size=(3, 400, 60)) / np.sqrt(60)

    class Factor(el.Prior):
        def __init__(self, number):
            super().__init__(range(400))
            self.factor = factors[number] * 100.0**number

        def block(self, rows, columns):
            return self.factor[rows] @ self.factor[columns].T

    values = np.sqrt(3) * factors[0] @ random.normal(size=(60, 8)) + factors[1] @ random.normal(size=(60, 8))
    model = el.EmbeddingRegressorCV([Factor(number) for number in range(3)])
    shares = model.fit(range(400), values + random.normal(size=(400, 8)) / 2).shares_
    assert shares.sum() == pytest.approx(1)
    assert shares[["Factor(400 items)", "Factor(400 items) 2"]].tolist() == pytest.approx(
        [0.75, 0.25], abs=0.1
    )


@pytest.mark.parametrize("kind", [HistGradientBoostingClassifier, HistGradientBoostingRegressor])
def test_stored_trees_predict_as_scikit_learn_does(kind):
    inputs = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32).round(1)
    model = kind(max_iter=10).fit(inputs, 1.0 * (inputs[:, 0] * inputs[:, 1] > 0))
    expected = getattr(model, "decision_function", model.predict)(inputs[::-1] + 0.05)
    np.testing.assert_allclose(Trees.of(model)(inputs[::-1] + 0.05), expected)


@pytest.mark.parametrize(
    "limits",
    [
        {(search, "LARGEST_BLOCK"): 0},
        {(search, "LARGEST_BLOCK"): 0, (candidates, "LARGEST_BLOCK"): 0},
        {(candidates, "_DIFFUSION_BUDGET"): 0},
    ],
    ids=["conjugate gradients", "low rank", "sparse losses"],
)
def test_the_ways_for_large_data_learn_as_the_dense_one_does(limits, communities, monkeypatch, tmp_path):
    graph, group = communities(240, inside=0.12, between=0.005)
    table = np.random.default_rng(0).normal(size=(241, 2))
    values, sources = 2 * group + table[:240, 0], [graph, el.Features(table[:240])]
    dense = el.EmbeddingRegressorCV(sources).fit(range(120), values[:120])
    for (module, name), limit in limits.items():
        monkeypatch.setattr(module, name, limit)
    large = el.EmbeddingRegressorCV(sources).fit(range(120), values[:120])
    scores = [model.score(range(120, 240), values[120:]) for model in (dense, large)]
    assert scores[1] > scores[0] - 0.05 > 0.85
    assert large.shares_.sum() == pytest.approx(1)
    el.save(large, tmp_path / "model.elk")
    edges = [("new", int(other)) for other in np.flatnonzero(group)[:10]]
    extended = el.load(tmp_path / "model.elk").extend(edges, el.Features(table[240:], ["new"]))
    assert extended.predict(["new"])[0] == pytest.approx(2 + table[240, 0], abs=0.6)


def test_a_text_model_at_low_rank_scores_new_texts_as_it_was_fitted(monkeypatch):
    class Counting:
        def encode(self, texts):
            return np.array([[text.count(letter) + 0.1 for letter in "abcd"] for text in texts])

    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcd"), 12)) for _ in range(150)]
    y = [abs(text.count("a") - 3) > 1 for text in texts]
    monkeypatch.setattr(search, "LARGEST_BLOCK", 0)
    monkeypatch.setattr(candidates, "LARGEST_BLOCK", 0)
    model = el.TextEmbeddingClassifier(encoder=Counting()).fit(texts[:100], y[:100])
    assert "the radial parts together" in model.explain(texts[120]).sources["source"].tolist()
    assert model.score(texts[100:], y[100:]) > 0.8
