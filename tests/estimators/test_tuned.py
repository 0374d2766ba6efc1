import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold

import el_keras as el
from el_keras.data.labels import value_samples
from el_keras.learn.solvers import linear_path
from el_keras.losses import Mixture
from el_keras.solvers.spaces import make_space
from el_keras.surrogates import Squared

TRAIN, TEST = np.arange(150), np.arange(150, 300)


@pytest.mark.parametrize(("inside", "between"), [(0.1, 0.01), (0.01, 0.15)])
def test_one_default_serves_whether_or_not_linked_nodes_share_labels(inside, between, communities):
    graph, group = communities(300, 3, inside=inside, between=between)
    model = el.EmbeddingClassifierCV(graph).fit(TRAIN, group[TRAIN])
    assert model.score(TEST, group[TEST]) > 0.95
    assert model.best_score_ > 0.9 > 0.4 > model.constant_score_


def test_the_path_equals_a_fit_without_the_held_out_samples(communities):
    graph, group = communities()
    loss, samples = (
        Mixture([(2.0, el.LLE(graph)), (0.5, el.Context(graph))]),
        value_samples(np.arange(40), group[:40]),
    )
    folds, space = samples.folds(4, 0), make_space(loss, samples.rows)
    kernel = 2 * np.linalg.inv(el.LLE(graph).gradient(np.eye(90))) + 0.5 * np.linalg.inv(
        el.Context(graph).gradient(np.eye(90))
    )
    for strength, scores in zip(
        [10, 1], linear_path(space, samples, folds, Squared(), [10.0, 1.0]), strict=True
    ):
        expected = []
        for train, held in folds:
            system = np.pad(kernel[train][:, train] + strength / 2 * np.eye(30), (0, 1), constant_values=1)
            system[-1, -1] = 0
            *dual, intercept = np.linalg.solve(system, np.r_[group[train], 0])
            expected += list(kernel[held][:, train] @ dual + intercept)
        np.testing.assert_allclose(scores[:, 0], expected, atol=0.02)


def test_the_refit_is_the_plain_estimator_on_all_labels(communities):
    graph, group = communities(300, inside=0.05)
    tuned = el.EmbeddingClassifierCV(graph, cv=GroupKFold(3)).fit(TRAIN, group[TRAIN], groups=TRAIN // 10)
    plain = el.EmbeddingClassifier(tuned.loss_, **tuned.best_params_).fit(TRAIN, group[TRAIN])
    np.testing.assert_allclose(
        tuned.decision_function(TEST), plain.decision_function(TEST) - tuned.threshold_, atol=5e-3
    )


@pytest.mark.filterwarnings("ignore:The model does no better")
def test_the_threshold_follows_the_metric(communities):
    graph, group = communities(600, inside=0.06, between=0.005)
    y = np.random.default_rng(0).random(600) < np.where(group, 0.35, 0.02)
    found = {
        scoring: el.EmbeddingClassifierCV(el.LLE(graph), scoring)
        .fit(range(400), y[:400])
        .predict(range(400, 600))
        for scoring in ("accuracy", "f1")
    }
    assert f1_score(y[400:], found["f1"]) > 0.4 > f1_score(y[400:], found["accuracy"])


def test_two_sources_that_each_know_a_part_are_mixed(communities):
    graph, group = communities(300, inside=0.1, between=0.005)
    vectors = np.random.default_rng(0).normal(size=(300, 3))
    values, sources = 2 * group + vectors[:, 0], [el.LLE(graph), el.Transfer(vectors)]
    mixed, single = (
        el.EmbeddingRegressorCV(sources, mix=mix).fit(TRAIN, values[TRAIN]) for mix in (True, False)
    )
    assert isinstance(mixed.loss_, Mixture)
    assert mixed.score(TEST, values[TEST]) > 0.85 > 0.6 > single.score(TEST, values[TEST])


def test_labels_that_are_noise_bring_a_warning(communities):
    with pytest.warns(UserWarning, match="no better than the constant"):
        el.EmbeddingClassifierCV(communities(300)[0]).fit(TRAIN, np.random.default_rng(0).random(150) < 0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"surrogate": "hinge"},
        {"surrogate": "logistic", "scoring": "roc_auc"},
        {"surrogate": "psi"},
        {"hidden_layers": (8,)},
    ],
)
def test_other_surrogates_and_a_network(options, communities):
    graph, group = communities()
    model = el.EmbeddingClassifierCV(el.LLE(graph), cv=2, strengths=[0.5], **options).fit(
        range(40), group[:40]
    )
    assert model.score(range(40, 90), group[40:]) > 0.9


def test_several_labels_an_item(communities):
    graph, group = communities(300, 3, inside=0.15, between=0.01)
    y = np.column_stack([group == 0, group < 2, group > 5]).astype(int)
    model = el.EmbeddingClassifierCV(graph, "f1_micro").fit(TRAIN, y[TRAIN])
    assert model.score(TEST, y[TEST]) > 0.95
    assert model.predict_proba(TEST)[:, 2].max() < 0.05


@pytest.mark.parametrize(("classes", "labels"), [(2, 2), (3, 3), (2, 5)])
def test_a_handful_of_labels_is_enough_but_is_not_tuned_on(classes, labels, communities):
    graph, group = communities(groups=classes, inside=0.3, between=0.005)
    with pytest.warns(UserWarning, match="too few to tune on"):
        model = el.EmbeddingClassifierCV(graph).fit(range(labels), group[:labels])
    assert model.score(graph.ids, group) > 0.9
    assert np.isnan(model.best_score_)
