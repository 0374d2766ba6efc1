import numpy as np
import pytest
from scipy import sparse, stats
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import el_keras as el
from el_keras.data.items import Items
from el_keras.data.labels import class_samples, value_samples
from el_keras.learn.additions.trees import Growth, boosted
from el_keras.learn.blocks import Blocks
from el_keras.learn.gain import gain
from el_keras.learn.plan import Plan
from el_keras.learn.shares import Objective
from el_keras.learn.weights import pruned
from el_keras.model.weights import KernelWeights
from el_keras.priors.kernels import Linear
from el_keras.priors.points import Given
from el_keras.sources.parts import Key, Part


def held_out_cost(blocks, samples, units, forward, logarithms):
    """What `Objective.slopes` differentiates, by a solve for each unit."""
    *weights, noise, slope = np.exp(logarithms)
    counts, size = samples.weights / samples.weights.mean(), len(units)
    matrix = np.tensordot(weights, blocks, 1) + 1 + np.diag(noise / counts + 0.01 * sum(weights))
    centred = samples.targets - samples.mean
    spread = np.sqrt(np.mean(centred**2, axis=0 if samples.kind == "regression" else None))
    y, residuals, scored = (
        centred / spread,
        np.zeros(centred.shape),
        units > 0 if forward else np.ones(size, bool),
    )
    for unit in np.unique(units[scored]):
        own, rest = units == unit, units < unit if forward else units != unit
        residuals[own] = y[own] - matrix[own][:, rest] @ np.linalg.solve(matrix[rest][:, rest], y[rest])
        if not forward and samples.kind != "regression":
            residuals[own] += np.average(y[rest], axis=0, weights=counts[rest])
    logits, truth = slope * (samples.targets - spread * residuals), samples.targets > 0
    if samples.kind == "regression":
        deviance = counts @ scored * np.log(counts @ np.sum(residuals**2, axis=1)) / 2
    elif samples.kind == "multiclass":
        deviance = -(counts * scored) @ log_softmax(logits, axis=1)[truth]
    else:
        deviance = (counts * scored) @ np.sum(np.logaddexp(0, logits) - truth * logits, axis=1)
    return deviance


@pytest.mark.parametrize("by", ["item", "group", "time"])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel", "regression"])
def test_the_gradient_of_the_shares_cost(kind, by):
    random, rows = np.random.default_rng(0), np.arange(30)
    y = {"binary": rows % 2, "multiclass": rows % 3}.get(kind, random.integers(2, size=(30, 2)))
    samples = (value_samples if kind == "regression" else class_samples)(rows, y, random.uniform(0.5, 2, 30))
    factors, point = random.normal(size=(3, 30, 6)), random.normal(size=5) / 3
    blocks = factors @ factors.transpose(0, 2, 1) / 6
    units = {"item": rows, "group": random.integers(12, size=30), "time": rows // 8}[by]
    gradient, hessian = Objective(blocks.astype(np.float32), samples, units, by == "time").slopes(point)
    expected = approx_fprime(
        point, lambda each: held_out_cost(blocks, samples, units, by == "time", each), 1e-6
    )
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=2e-3)
    assert np.linalg.eigvalsh(hessian).min() > -1e-3


def test_the_gain_is_a_paired_t_test_that_counts_a_unit_once():
    before, after = np.random.default_rng(0).random((2, 12))
    expected = stats.norm.isf(stats.ttest_rel(before, after, alternative="greater").pvalue)
    assert gain(before, after, np.arange(12)) == pytest.approx(expected)
    assert gain(before.repeat(9), after.repeat(9), np.arange(12).repeat(9)) == pytest.approx(expected)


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


@pytest.mark.parametrize("kind", ["regression", "binary", "multiclass"])
def test_the_trees_predict_as_scikit_learns_do(kind):
    random = np.random.default_rng(0)
    inputs, weights = random.integers(-9, 9, size=(400, 4)).astype(np.float32), random.uniform(0.5, 2, 400)
    values = inputs[:, 0] * inputs[:, 1] + random.normal(size=400)
    count = 3 if kind == "multiclass" else 2
    # Classes of equal weight, so that drawing the first scores towards even changes nothing.
    codes = np.argsort(np.argsort(values)) * count // 400
    weights *= 400 / count / np.bincount(codes, weights)[codes]
    settings = {"max_iter": 10, "max_leaf_nodes": 6, "l2_regularization": 1.0, "early_stopping": False}
    if kind == "regression":
        targets = values[:, None]
        expected = HistGradientBoostingRegressor(**settings).fit(inputs, values, weights).predict(inputs)
    else:
        targets = 2.0 * (codes[:, None] == ([1] if kind == "binary" else [0, 1, 2])) - 1
        model = HistGradientBoostingClassifier(**settings).fit(inputs, codes, weights)
        expected = model.decision_function(inputs)
    trees = boosted(inputs, targets, weights, kind, Growth(10, 6, 20, share_of_features=1.0))
    found = np.column_stack([each(inputs) for each in trees]).squeeze()
    if kind == "multiclass":  # a softmax ignores what all classes share
        found, expected = found - found[:, :1], expected - expected[:, :1]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    "limits",
    [
        {"dense_budget": 0},
        {"most_dense": 0},
        {"diffusion_budget": 0},
        {"most_nested": 90, "most_choosing": 50},
        {"most_choosing_in_fold": 40, "most_double": 0},
    ],
    ids=["conjugate gradients", "low rank", "propagated shares", "labels set aside", "small folds"],
)
def test_the_ways_for_large_data_learn_as_the_dense_one_does(limits, communities, defaults, tmp_path):
    graph, group = communities(240, inside=0.12, between=0.005)
    table = np.random.default_rng(0).normal(size=(241, 2))
    values, sources = 2 * group + table[:240, 0], [graph, el.Features(table[:240])]
    dense = el.EmbeddingRegressorCV(sources).fit(range(120), values[:120])
    defaults(**limits)
    large = el.EmbeddingRegressorCV(sources).fit(range(120), values[:120])
    scores = [model.score(range(120, 240), values[120:]) for model in (dense, large)]
    assert scores[1] > scores[0] - 0.05 > 0.85
    assert large.shares_.sum() == pytest.approx(1)
    el.save(large, tmp_path / "model.elk")
    edges = [("new", int(other)) for other in np.flatnonzero(group)[:10]]
    extended = el.load(tmp_path / "model.elk").extend(edges, el.Features(table[240:], ["new"]))
    assert extended.predict(["new"])[0] == pytest.approx(2 + table[240, 0], abs=0.6)


def test_a_text_model_at_low_rank_scores_new_texts_as_it_was_fitted(defaults):
    class Counting:
        def encode(self, texts):
            return np.array([[text.count(letter) + 0.1 for letter in "abcd"] for text in texts])

    random = np.random.default_rng(0)
    texts = ["".join(random.choice(list("abcd"), 12)) for _ in range(150)]
    y = [abs(text.count("a") - 3) > 1 for text in texts]
    defaults(most_dense=0)
    model = el.TextEmbeddingClassifier(encoder=Counting()).fit(texts[:100], y[:100])
    assert "the radial parts together" in model.explain(texts[120]).sources["source"].tolist()
    assert model.score(texts[100:], y[100:]) > 0.8


def test_a_smooth_part_is_kept_at_a_share_at_which_a_rough_one_is_dropped():
    """The smooth one is a line, whose one direction 200 labels pin down. The rough one is almost noise."""
    random, items = np.random.default_rng(0), Items(200)
    widths = {"main": 50, "smooth": 1, "rough": 2000}
    parts = [
        Part(
            Key("", name), Linear(Given(items, random.normal(size=(200, width)), sparse.csr_array((200, 0))))
        )
        for name, width in widths.items()
    ]
    blocks, plan = Blocks.of(parts, np.arange(200), np.arange(200)), Plan(200, 200)
    small = plan.least_share / 2
    shares = dict(zip([part.key for part in parts], [1 - 2 * small, small, small], strict=True))
    (kept,) = pruned(KernelWeights(shares, 0.1, np.arange(200)), blocks, plan)
    assert [key.kernel for key in kept.shares] == ["main", "smooth"]
    assert kept.noise == pytest.approx(0.1 + small)
