import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import el_keras as el

TRAIN, TEST = np.arange(30), np.arange(30, 90)


@pytest.mark.parametrize("hidden", [(), (16,)])
@pytest.mark.parametrize("labels", [[-1, 1], ["b", "a", "c"], [True, False], [0.5, 2.5, -1.0], [1, "one"]])
def test_any_ids_and_any_labels(labels, hidden, communities):
    ids = [("node", number) if number % 2 else f"n{number}" for number in range(90)]
    graph, group = communities(groups=len(labels), ids=ids)
    y = [labels[each] for each in group]
    model = el.EmbeddingClassifier(el.Laplacian(graph, normalized=True), hidden_layers=hidden)
    predicted = model.fit(ids[:30], y[:30]).predict(ids[30:]).tolist()
    assert np.mean([a == b for a, b in zip(predicted, y[30:], strict=True)]) > 0.9
    assert set(model.classes_.tolist()) == set(labels)
    np.testing.assert_array_equal(model.transform(ids[3:5]), model.embedding_[3:5])
    assert model.rank_ > len(labels) if hidden else 1 <= model.rank_ <= len(labels) - (len(labels) == 2)


@pytest.mark.parametrize("solver", ["exact", "bcd", "ibcd", "gd"])
def test_the_attributes_describe_the_model(solver, communities):
    graph, group = communities()
    loss = el.LLE(graph)
    model = el.EmbeddingClassifier(loss, 4, solver=solver, tol=1e-3).fit(TRAIN, group[TRAIN])
    scores = model.embedding_ @ model.coef_ + model.intercept_
    hinge = np.maximum(1 - (2 * group - 1) * scores, 0)[TRAIN].mean()
    assert model.embedding_.shape == (90, 4)
    np.testing.assert_allclose(model.decision_function(graph.ids), scores)
    assert model.objective_ == pytest.approx(
        hinge + 1e-3 * (model.coef_ @ model.coef_ + loss.value(model.embedding_))
    )
    assert np.isnan(model.duality_gap_) == (solver != "exact")


@pytest.mark.parametrize("options", [{"budget": 1.0}, {"lambda2": 1e-3}, {"transfer": True}])
def test_several_outputs_are_one_against_the_rest(options, communities):
    graph, group = communities(groups=3)
    loss, options = el.LLE(graph), dict(options)
    if options.pop("transfer", False):
        loss += el.Transfer(np.random.default_rng(0).normal(size=(90, 1)))
    model, matrix = el.EmbeddingClassifier(loss, surrogate="logistic", **options), np.eye(3, dtype=int)[group]
    alone = np.column_stack(
        [clone(model).fit(TRAIN, column[TRAIN]).decision_function(TEST) for column in matrix.T]
    )
    for y in (group, matrix):
        np.testing.assert_allclose(model.fit(TRAIN, y[TRAIN]).decision_function(TEST), alone, atol=2e-3)
    np.testing.assert_array_equal(model.predict(TEST), alone > 0)


def test_regression_equals_kernel_ridge(communities):
    graph, group = communities()
    loss, values = el.Laplacian(graph), np.column_stack([5.0 * group, np.arange(90)])
    model = el.EmbeddingRegressor(loss, lambda1=0.1, budget=2.0, fit_intercept=False).fit(
        TRAIN, values[TRAIN]
    )
    kernel = np.linalg.inv(loss.gradient(np.eye(90)))[:, TRAIN]
    expected = kernel @ np.linalg.solve(kernel[TRAIN] + 30 * 0.05 / 2 * np.eye(30), values[TRAIN])
    np.testing.assert_allclose(model.predict(graph.ids), expected, atol=1e-3)


def test_a_network_regresses_values_of_any_scale(communities):
    graph, group = communities()
    values = 1e4 + 500.0 * group
    model = el.EmbeddingRegressor(el.Laplacian(graph), hidden_layers=(16,), max_iter=100).fit(
        TRAIN, values[TRAIN]
    )
    assert model.score(TEST, values[TEST]) > 0.5


def test_a_weight_is_a_repeat(communities):
    graph, group = communities()
    model, positive = el.EmbeddingClassifier(el.LLE(graph), surrogate="logistic"), TRAIN[group[TRAIN] == 1]
    repeated = np.r_[TRAIN, positive, positive]
    expected = clone(model).fit(repeated, group[repeated]).decision_function(TEST)
    weighted = clone(model).fit(np.r_[TRAIN, 50], np.r_[group[TRAIN], 1], np.r_[1 + 2 * group[TRAIN], 0])
    by_class = model.set_params(class_weight={1: 3}).fit(TRAIN, group[TRAIN])
    for each in (weighted, by_class):
        np.testing.assert_allclose(each.decision_function(TEST), expected, atol=1e-3)


@pytest.mark.parametrize("tuned", [False, True])
def test_probabilities_are_calibrated_for_items_without_a_label(tuned, communities):
    graph, group = communities(600, inside=0.06, between=0.005)
    y = group ^ (np.random.default_rng(1).random(600) < 0.2)
    model = (
        el.EmbeddingClassifierCV(graph)
        if tuned
        else el.EmbeddingClassifier(el.LLE(graph), surrogate="squared", budget=0.1)
    )
    probabilities = model.fit(range(300), y[:300]).predict_proba(range(300, 600))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() == pytest.approx(
        np.mean(probabilities.argmax(axis=1) == y[300:]), abs=0.08
    )
    assert log_loss(y[300:], probabilities) < 0.6  # the truth has 0.5, a coin 0.69


@pytest.mark.parametrize("intercept", [False, True])
def test_items_that_no_label_reaches_get_the_majority_and_a_warning(intercept):
    graph = el.Graph.from_edges([("a", "b"), ("b", "c"), ("x", "y")], ids=[*"abcxy", "alone"])
    with pytest.warns(UserWarning, match="3 of the 6 items"):
        model = el.EmbeddingClassifier(el.LLE(graph), fit_intercept=intercept).fit(
            list("abc"), ["yes", "yes", "no"]
        )
    assert model.predict(["x", "y", "alone"]).tolist() == ["yes"] * 3
    assert model.unreachable_.tolist() == [False] * 3 + [True] * 3
    assert np.isfinite(model.predict_proba(graph.ids)).all()


@pytest.mark.parametrize(
    "kind", [el.LLE, el.Laplacian, el.Context, lambda graph: el.Context(graph, rank=40), None]
)
def test_a_node_that_joins_later_is_scored_from_its_edges(kind, communities):
    whole, group = communities(100)
    graph, links = el.Graph(whole.weights[:90, :90]), whole.weights[90:, :90].tocoo()
    model = (el.EmbeddingClassifier(kind(graph)) if kind else el.EmbeddingClassifierCV(graph)).fit(
        TRAIN, group[TRAIN]
    )
    extended = model.extend([(int(old), f"new{new}") for new, old in zip(links.row, links.col, strict=True)])
    np.testing.assert_array_equal(extended.predict([f"new{number}" for number in range(10)]), group[90:])
    np.testing.assert_array_equal(extended.decision_function(TEST), model.decision_function(TEST))
    with pytest.raises(ValueError, match="Unknown id 'new0'"):
        model.predict(["new0"])


def test_scikit_learns_tools_work(communities):
    graph, group = communities(ids=[f"n{number}" for number in range(90)])
    model, column = el.EmbeddingClassifier(el.Laplacian(graph)), pd.DataFrame({"id": graph.ids})
    search = GridSearchCV(model, {"lambda2": [1e3, 1e-3]}, cv=3).fit(graph.ids, group)
    assert search.best_params_ == {"lambda2": 1e-3}
    assert (
        cross_val_score(
            make_pipeline(model, LogisticRegression(C=100)), column, group, cv=3, scoring="roc_auc"
        ).min()
        > 0.9
    )
    with pytest.raises(NotFittedError):
        model.predict(["n0"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("hidden", [(), (16,)])
@pytest.mark.parametrize("name", ["lle", "laplacian", "context", "transfer", "ordinal", "multiword", "sum"])
def test_each_loss_beats_the_learner_without_constraint(name, hidden, communities):
    (graph, group), random = communities(), np.random.default_rng(0)
    alike = 2 * random.integers(45, size=(900, 3)) + random.integers(2, size=(900, 1))
    losses = {
        "lle": el.LLE(graph),
        "laplacian": el.Laplacian(graph, normalized=True),
        "context": el.Context(graph),
        "transfer": el.Transfer(group[:, None] + random.normal(scale=0.5, size=(90, 3))),
        "ordinal": el.Ordinal.from_comparisons(alike ^ [0, 0, 1], ids=90),
        "multiword": el.MultiWord.from_corpus(alike.tolist(), ids=range(90)),
    }
    loss = sum(losses.values()) if name == "sum" else losses[name]
    free = el.EmbeddingClassifier(
        losses["lle"], 3, lambda2=0, solver="gd", hidden_layers=hidden, max_iter=100, tol=0.01
    )
    lambda2 = 1.0 if name in ("ordinal", "multiword") else 0.1 if hidden else 0.01
    constrained = clone(free).set_params(loss=loss, lambda2=lambda2, max_iter=(80 if hidden else 400))
    errors = [1 - each.fit(TRAIN, group[TRAIN]).score(TEST, group[TEST]) for each in (constrained, free)]
    assert errors[0] < 0.2 and errors[1] > 0.35


@pytest.mark.parametrize(
    ("options", "ids", "y", "message"),
    [
        ({}, [0, 99], [0, 1], "Unknown id 99"),
        ({}, [0, 1], [1, 1], "single class"),
        ({}, [0, 1], [0, np.nan], "missing label"),
        ({}, [0, 1], [0], "each of the 2 samples"),
        ({}, [True, False], [0, 1], "boolean mask"),
        ({"lambda2": 1, "budget": 1}, [0, 1], [0, 1], "only one"),
        ({"solver": "magic"}, [0, 1], [0, 1], "solver must be one of"),
        ({"embedding_dim": 0}, [0, 1], [0, 1], "embedding_dim"),
        ({"hidden_layers": 8}, [0, 1], [0, 1], "sequence of widths"),
    ],
)
def test_bad_input_is_named(options, ids, y, message, communities):
    with pytest.raises(ValueError, match=message):
        el.EmbeddingClassifier(el.LLE(communities(10)[0]), **options).fit(ids, y)
