"""What must not change a tuned fit: units, one more label, copies of an item, the names of the classes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, make_scorer

import el_keras as el

pytestmark = pytest.mark.filterwarnings("ignore:No class has|The model does no better")


@pytest.mark.parametrize(("offset", "scale"), [(1e6, 1), (0, 1e-9), (-3e12, 1e9)])
@pytest.mark.parametrize(
    "make",
    [
        el.EmbeddingRegressorCV,
        lambda graph: el.EmbeddingRegressorCV(el.LLE(graph), mix=False),
        lambda graph: el.EmbeddingRegressor(el.Laplacian(graph)),
    ],
)
def test_the_unit_of_the_values(make, offset, scale, communities):
    graph, group = communities()
    values = (group + np.random.default_rng(0).normal(size=90) / 10)[:40]
    plain, other = (
        make(graph).fit(range(40), each).predict(graph.ids) for each in (values, values * scale + offset)
    )
    np.testing.assert_allclose((other - offset) / scale, plain, atol=2e-3)


@pytest.mark.parametrize("scale", [1e-6, 1e4])
@pytest.mark.parametrize(
    "make",
    [
        el.EmbeddingClassifierCV,
        lambda graph: el.EmbeddingClassifierCV(el.Laplacian(graph)),
        lambda graph: el.EmbeddingClassifier(el.Laplacian(graph)),
    ],
)
def test_the_unit_of_the_edge_weights(make, scale, communities):
    graph, group = communities()
    plain, other = (
        make(each).fit(range(21), group[:21]) for each in (graph, el.Graph(graph.weights * scale))
    )
    np.testing.assert_allclose(*(each.decision_function(graph.ids) for each in (other, plain)), atol=5e-3)


@pytest.mark.parametrize(
    ("scale", "cause"), [(1e6, "penalties are too strong"), (1e-6, "ridge is far above")]
)
def test_a_fixed_fit_that_collapses_says_why(scale, cause, communities):
    graph, group = communities()
    model = el.EmbeddingClassifier(el.Laplacian(el.Graph(graph.weights * scale)), lambda2=1e-3)
    with pytest.warns(UserWarning, match=f"collapsed.*{cause}"):
        model.fit(range(21), group[:21])


@settings(max_examples=10, phases=[Phase.generate])
@given(st.integers(0, 10_000), st.integers(2, 4), st.booleans(), st.sampled_from(["links", "table", "loss"]))
def test_no_cliff_as_labels_are_added_one_at_a_time(seed, classes, lopsided, source):
    random = np.random.default_rng(seed)
    y = np.arange(120) % classes
    upper = np.triu(random.random((120, 120)) < np.where(y[:, None] == y, 0.35, 0.02), 1)
    graph, table = el.Graph((upper | upper.T) * 1.0), np.eye(4)[y] + random.normal(size=(120, 4)) / 6
    sources = {"links": graph, "table": el.Features(table), "loss": [el.LLE(graph), el.Laplacian(graph)]}[
        source
    ]
    later = random.permutation(np.arange(classes, 60))
    order = np.r_[np.arange(classes), later[y[later] == 0] if lopsided else later]
    scores = [
        el.EmbeddingClassifierCV(sources).fit(order[:count], y[order[:count]]).score(range(60, 120), y[60:])
        for count in range(classes, classes + 9)
    ]
    assert min(scores) > 0.75
    assert np.diff(scores).min() > -0.12


def copied(kind, random):
    """Three copies of each of 60 items."""
    if kind == "texts":
        return el.TextEmbeddingClassifier(), [
            " ".join(map(str, row)) for row in random.integers(500, size=(60, 8))
        ] * 3
    if kind == "links":
        edges = [
            (item + copy, 200 + hub)
            for item in range(60)
            for hub in random.choice(99, 6)
            for copy in (0, 60, 120)
        ]
        return el.EmbeddingClassifierCV(el.Graph.from_edges(edges)), range(180)
    table = random.normal(size=(60, 9)) if kind == "numbers" else random.choice(list("abcd"), (60, 9))
    return el.EmbeddingClassifierCV(el.Features(np.tile(table, (3, 1)))), range(180)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("kind", ["texts", "links", "numbers", "categories"])
def test_copies_do_not_vouch_for_each_other(kind, cv):
    random = np.random.default_rng(0)
    model, items = copied(kind, random)
    assert model.set_params(cv=cv).fit(items, np.tile(np.arange(60) % 2, 3)).best_score_ < 0.72


def test_items_that_only_share_a_category_are_no_copies():
    table = pd.DataFrame({"shop": np.arange(90) % 15}).astype(str)
    y = np.arange(90) % 15 % 2 ^ (np.arange(90) == 0)
    assert el.EmbeddingClassifierCV(el.Features(table)).fit(range(90), y).best_score_ > 0.95


@pytest.mark.parametrize("classes", [2, 3])
def test_under_accuracy_the_prediction_is_the_likeliest_class(classes, communities):
    graph, group = communities(300, classes, inside=0.04, between=0.02)
    model = el.EmbeddingClassifierCV(graph).fit(range(61), group[:61])
    np.testing.assert_array_equal(model.predict(graph.ids), model.predict_proba(graph.ids).argmax(axis=1))


@pytest.mark.parametrize(("names", "label"), [(["fraud", "honest"], "fraud"), ([1, 2], 1), (["a", "b"], 0)])
def test_a_scorer_may_name_a_label_or_its_number(names, label, communities):
    graph, group = communities(100, 4, inside=0.15)
    codes = 1 * (group > 0)
    named, numbered = (
        el.EmbeddingClassifierCV(graph, make_scorer(f1_score, pos_label=positive), strengths=[1]).fit(
            range(60), y[:60]
        )
        for positive, y in [(label, np.array(names)[codes]), (0, codes)]
    )
    assert named.best_score_ == numbered.best_score_ < 1
