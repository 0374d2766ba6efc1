"""The kernel of a table, and the weights of its columns."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor

import el_keras as el
from el_keras.data.labels import value_samples
from el_keras.learn.column_weights import Evidence
from el_keras.learn.expected import parts_without_labels
from el_keras.priors.column_kernel import APART, REACH
from el_keras.sources.table_kernel import TERMS, ColumnWeights


def shops(size, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"area": random.lognormal(size=size), "age": random.normal(size=size)})
    table.loc[::7, "age"] = np.nan
    return table.assign(town=random.choice(list("abc"), size), shop=random.integers(6, size=size))


def kernel_of(table):
    return parts_without_labels(el.Features(table)).tables["attributes"]


def block_of(kernel, logarithms, rows):
    priors = kernel.priors(ColumnWeights(kernel.view.names, logarithms)).values()
    return sum(size * prior.block(rows, rows).astype(float) for prior, size in priors)


def test_the_kernel_is_its_formula_and_a_covariance():
    table = shops(40).drop(columns="age")
    kernel, rows = kernel_of(table), np.arange(40)
    assert kernel.view.names == ["area", "shop", "town", "shop as categories"]
    logarithms = np.random.default_rng(1).normal(size=4 + len(TERMS)) - 1
    weights, (a, b, laplace, matern, additive, linear, *_) = np.split(np.exp(logarithms), [4])
    numbers, values = kernel.view.points.dense[:, :2].T, stats.zscore(table[["area", "shop"]].to_numpy()).T
    same = [each[:, None] == each for each in table[["town", "shop"]].to_numpy().T]
    distances = np.array(
        [*(abs(each[:, None] - each) for each in numbers), *(APART * ~each for each in same)]
    )
    radius = np.sqrt(3 * b * np.tensordot(weights, distances**2, 1))
    expected = (
        laplace * np.exp(-a * np.tensordot(weights, distances, 1))
        + matern * (1 + radius) * np.exp(-radius)
        + additive * np.tensordot(weights, np.maximum(1 - distances / REACH, 0) ** 2, 1)
        + linear * np.tensordot(weights, [*(np.outer(each, each) for each in values), *same], 1)
    )
    np.testing.assert_allclose(block_of(kernel, logarithms, rows), expected, atol=1e-5)
    assert np.linalg.eigvalsh(expected).min() > -1e-9


def test_the_slopes_are_those_of_the_marginal_likelihood():
    random, kernel, rows = np.random.default_rng(2), kernel_of(shops(60)), np.arange(45)
    labels, units = value_samples(rows, random.normal(size=(45, 2)), random.uniform(0.5, 2, 45)), rows // 3

    def cost(logarithms):
        shared, noise = np.exp(logarithms[-2:])
        covariance = block_of(kernel, logarithms, rows) + 1 + shared * (units[:, None] == units)
        covariance += np.diag(noise * labels.weights.mean() / labels.weights + 0.002)
        centred = labels.targets - labels.mean
        targets = centred / np.sqrt(np.mean(centred**2, axis=0))
        return -stats.multivariate_normal(cov=covariance).logpdf(targets.T).mean()

    at = kernel.usual.logarithms + random.normal(size=len(kernel.usual.logarithms)) / 2
    expected = [(cost(at + step) - cost(at - step)) / 0.04 for step in 0.02 * np.eye(len(at))]
    evidence = Evidence(kernel.view, labels, units)
    np.testing.assert_allclose(evidence.slopes(at), expected, atol=5e-3)
    # Inputs that were tied at another level have the sum of their slopes.
    evidence.tie(np.array([1, 3]), at + 1)
    expected[1] = expected[3] = expected[1] + expected[3]
    np.testing.assert_allclose(evidence.slopes(at), expected, atol=5e-3)


def test_a_curve_whose_shape_depends_on_another_column_is_learned_as_well_as_by_extra_trees():
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.normal(size=(900, 8))).add_prefix("noise")
    table["month"], table["south"] = random.integers(12, size=900), random.integers(2, size=900)
    summer = np.cos(np.pi * table["month"] / 6) * (2 * table["south"] - 1)  # neither column tells alone
    y = (summer + 0.1 * random.normal(size=900)).to_numpy()
    model = el.EmbeddingRegressorCV(el.Features(table)).fit(range(250), y[:250])
    trees = ExtraTreesRegressor(random_state=0).fit(table[:250], y[:250])
    assert model.score(range(250, 900), y[250:]) > max(trees.score(table[250:], y[250:]), 0.95)
    assert set(model.column_weights_.index[:2]) == {"attributes: month", "attributes: south"}
    assert model.column_weights_.sum() == pytest.approx(1)


def test_a_long_tailed_column_carries_its_trend_beyond_the_labels():
    random = np.random.default_rng(4)
    table = shops(150)
    y = 2 * table["area"].to_numpy() - 5 + random.normal(0, 0.2, 150)
    model = el.EmbeddingRegressorCV(el.Features(table)).fit(range(150), y)
    far = table[:1].assign(area=1.3 * table["area"].max()).set_axis(["far"])
    found = model.extend(features=far).predict(["far"])
    assert found == pytest.approx(2 * far["area"].to_numpy() - 5, rel=0.1)


def test_a_folds_weights_do_not_move_with_the_labels_that_it_holds_out():
    table = shops(80)
    y = np.sin(table["age"].fillna(0).to_numpy()) + np.random.default_rng(5).normal(0, 0.3, 80)

    def weights(values):
        return el.EmbeddingRegressorCV(el.Features(table)).fit(range(80), values)._model.selection.weights

    first, second, *_ = weights(y)
    held, changed = np.setdiff1d(range(80), first.chosen_by), y.copy()
    changed[held] = y[held[::-1]]
    found = [each.columns["attributes"].logarithms for each in [first, second, *weights(changed)[:2]]]
    np.testing.assert_allclose(found[0], found[2], atol=1e-3)
    assert np.abs(found[1] - found[3]).max() > 0.1


def test_a_saved_model_is_updated_under_its_columns_weights(tmp_path):
    table = shops(160)
    y = (table["town"] == "a") ^ (table["area"] > 1)
    model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(80), y[:80])
    el.save(model, tmp_path / "model.elk")
    later = el.load(tmp_path / "model.elk").update(X=range(80, 100), y=y[80:100])
    pd.testing.assert_series_equal(later.column_weights_, model.column_weights_)
    radial = [each.loss_.terms[-1][1] for each in (model, later)]
    np.testing.assert_allclose(radial[0].weights, radial[1].weights)
    assert later.score(range(100, 160), y[100:]) > 0.9


def test_weights_follow_their_inputs_names_into_a_later_table():
    earlier, later = kernel_of(shops(60).drop(columns="area")), kernel_of(shops(60).iloc[:, ::-1])
    learned = ColumnWeights(earlier.view.names, -np.arange(len(earlier.usual.logarithms)) / 4)
    found = dict(zip(later.view.names, np.log(later.priors(learned)["radial"][0].weights), strict=True))
    assert found.pop("area") == pytest.approx(later.usual.logarithms[later.view.names.index("area")])
    assert found == pytest.approx(dict(zip(learned.names, learned.logarithms, strict=False)), abs=1e-6)


def share_of_noise(seed):
    random = np.random.default_rng(seed)
    y = random.integers(2, size=300)
    noise = random.normal(size=(300, 100)) * np.exp(2 * random.normal(size=100))
    pairs = random.integers(300, size=(3000, 2)).tolist()
    links = el.Graph.from_edges([(a, b) for a, b in pairs if y[a] == y[b] or (a + b) % 2], ids=range(300))
    model = el.EmbeddingClassifierCV([links, el.Features(noise)]).fit(range(150), y[:150])
    return model.shares_.reindex(["attributes: linear", "attributes: radial"]).sum()


@pytest.mark.filterwarnings("ignore:The model does no better")
def test_a_useless_table_wins_little_share_by_the_chance_fit_of_its_columns(defaults):
    """Among 100 columns of noise, some suit the 150 labels that chose their weights."""
    doubted = sum(map(share_of_noise, range(3)))
    defaults(column_trust=1.0)
    assert doubted < 0.7 * sum(map(share_of_noise, range(3)))


def test_trees_on_useless_columns_get_no_weight_beside_telling_texts():
    """On a table alone they are expected to help, and keep their weight unless the labels show harm."""
    weights = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        y = random.integers(2, size=160)
        words = [random.choice(12, 8) + 3 * each for each in y]
        table = pd.DataFrame(random.normal(size=(160, 5)), columns=list("abcde"))
        table["note"] = [" ".join(f"word{number}" for number in each) for each in words]
        model = el.EmbeddingClassifierCV(el.Features(table, text="note")).fit(range(120), y[:120])
        weights.append(model.additions_.get("head", 0))
    assert np.mean(weights) < 0.05
