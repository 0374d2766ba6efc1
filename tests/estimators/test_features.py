"""Attributes as a source, alone and beside links."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score

import el_keras as el


def people(size=240, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": np.exp(random.normal(size=size)) * 1e9,
            "town": random.choice(["Ghent", "Oslo", "Lima", "Pune"], size),
            "member": random.random(size) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=size), "D"),
            "visits": pd.array(
                np.where(random.random(size) < 0.4, None, random.integers(9, size=size)), "Int64"
            ),
            "constant": 1,
            "empty": np.nan,
        },
        index=[f"p{number}" for number in range(size)],
    )
    table.loc["p0", "town"] = "Nowhere else"
    return table


@pytest.mark.parametrize(
    ("column", "rule"),
    [
        ("income", lambda values: values > 1e9),
        ("town", lambda values: values.isin(["Oslo", "Lima"])),
        ("member", lambda values: values),
        ("joined", lambda values: values > "2021-03-01"),
        ("joined", lambda values: values.dt.day_of_week < 3),
        ("visits", lambda values: values.isna()),
    ],
)
def test_each_kind_of_column_is_learned_named_and_applied_to_new_items(column, rule, tmp_path):
    table = people()
    y = rule(table[column]).to_numpy()
    noisy = y[:120] ^ (np.arange(120) % 15 == 0)
    model = el.EmbeddingClassifierCV(el.Features(table[:200])).fit(table.index[:120], noisy)
    assert model.score(table.index[120:200], y[120:200]) > 0.88
    assert model.column_weights_.index[0].startswith(f"attributes: {column}")
    el.save(model, tmp_path / "model.elk")
    new = table[120:].rename(index=lambda name: f"new {name}")[table.columns[::-1]]
    new.iloc[-1, new.columns.get_loc("town")] = "Unseen"
    scores = el.load(tmp_path / "model.elk").extend(features=new).decision_function(new.index)
    np.testing.assert_allclose(scores[:80], model.decision_function(table.index[120:200]), atol=1e-4)
    assert np.mean((scores > 0) == y[120:]) > 0.88


def test_units_and_containers_of_a_table_do_not_matter():
    random = np.random.default_rng(0)
    narrow, counts = random.normal(size=(90, 3)), random.poisson(0.1, size=(90, 60))
    values = narrow[:, 0] + counts[:, :20].sum(axis=1)

    def predictions(*tables):
        model = el.EmbeddingRegressorCV([el.Features(table) for table in tables])
        return model.fit(range(60), values[:60]).predict(range(60, 90))

    other = predictions(
        pd.DataFrame(narrow * [1e-9, 1e200, 1] + [0, 0, 1e6]), sparse.coo_matrix(counts * 1e4)
    )
    np.testing.assert_allclose(other, predictions(narrow, counts), atol=0.02)


def test_items_are_matched_by_id_and_may_be_missing_from_a_source(communities):
    graph, group = communities(200, inside=0.1, between=0.005)
    random = np.random.default_rng(0)
    group = np.r_[group, np.arange(40) % 2]
    table = pd.DataFrame({"hint": group + random.normal(size=240) / 4})[41:].sample(frac=1, random_state=0)
    known = np.arange(50, 130)
    model = el.EmbeddingClassifierCV([graph, el.Features(table)]).fit(known, group[known])
    assert model.score(range(40), group[:40]) > 0.9  # links alone
    assert model.score(range(200, 240), group[200:]) > 0.8  # attributes alone


def test_an_array_is_matched_by_row_number_with_a_graph_whose_ids_are_those():
    order, hint = np.random.default_rng(0).permutation(80).tolist(), np.arange(80)[:, None] // 40
    graph = el.Graph.from_edges(list(zip(order, order[1:], strict=False)))
    model = el.EmbeddingClassifierCV([graph, el.Features(hint)]).fit(order[:18], hint[order[:18], 0])
    assert model.score(order[18:], hint[order[18:], 0]) == 1


def test_new_items_are_scored_from_links_attributes_or_both(communities, tmp_path):
    whole, group = communities(300, inside=0.06, between=0.01)
    table = pd.DataFrame(
        group[:, None] + np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd")
    )
    graph, links = el.Graph(whole.weights[:220, :220]), whole.weights[220:, :220].tocoo()
    el.save(
        el.EmbeddingClassifierCV([graph, el.Features(table[:220])]).fit(range(50), group[:50]), tmp_path / "m"
    )
    model, edges = el.load(tmp_path / "m"), list(zip(links.row + 220, links.col, strict=True))
    ways = [
        {"edges": edges},
        {"features": table[220:]},
        {"edges": edges, "features": el.Features(table[220:])},
    ]
    by_links, by_table, by_both = (model.extend(**way).score(range(220, 300), group[220:]) for way in ways)
    assert by_links > 0.85
    assert by_table > 0.72
    assert by_both >= max(by_links, by_table, 0.92) - 0.02
    assert len(model.ids_) == 220
    for features, message in [
        (table[220:].add_prefix("x"), "the model had"),
        (table[220:].drop(columns="b"), r"lacks the columns \['b'\]"),
        (table[220:].assign(b="tall"), "'b' holds numbers, and its cell 'tall'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.extend(features=features)


def test_both_directions_of_a_link_count_and_stay_apart_for_new_nodes():
    random = np.random.default_rng(0)
    y, hubs = np.arange(120) % 2, [random.choice(20, 4, replace=False) + 200 for _ in range(120)]
    edges = [(item, hub) if y[item] else (hub, item) for item in range(120) for hub in hubs[item].tolist()]
    model = el.EmbeddingClassifierCV(el.Graph.from_edges(edges[:400], directed=True)).fit(range(30), y[:30])
    assert model.extend(edges[400:]).score(range(30, 120), y[30:]) == 1


def test_a_source_of_noise_costs_under_a_point(communities):
    scores = []
    for seed in range(4):
        graph, group = communities(600, 3, inside=0.04, between=0.006, seed=seed)
        noise = el.Features(np.random.default_rng(seed).normal(size=(600, 8)))
        models = [
            el.EmbeddingClassifierCV(each).fit(range(60), group[:60]) for each in (graph, [graph, noise])
        ]
        scores.append([model.score(range(60, 600), group[60:]) for model in models])
    without, with_noise = np.mean(scores, axis=0)
    assert 0.7 < without < with_noise + 0.01


def test_self_training_helps_a_handful_of_labels():
    random, gains = np.random.default_rng(0), []
    for _ in range(4):
        y = np.arange(600) % 3
        features = el.Features(3 * np.eye(3, 40)[y] + random.normal(size=(600, 40)))
        model = el.EmbeddingClassifierCV(features).fit(range(15), y[:15])
        linear = el.EmbeddingClassifier(model.loss_, **model.best_params_).fit(range(15), y[:15])
        gains.append(model.score(range(15, 600), y[15:]) - linear.score(range(15, 600), y[15:]))
    assert np.mean(gains) > 0.02


def test_the_head_reasons_from_neighbours_counts_also_for_new_items(tmp_path):
    """Each item of a ring shows how many of its four neighbours are marked."""
    size = 1500
    y = 1 * (np.random.default_rng(0).random(size) < 0.3)
    ring = sum(sparse.eye_array(size, k=k) for k in (1, 2, size - 2, size - 1))
    weights = sparse.csr_array(ring + ring.T > 0) * 1.0
    table = pd.DataFrame({"around": (weights @ y).astype(int).astype(str)})
    known, rest = np.split(np.random.default_rng(1).permutation(size), [1100])
    model = el.EmbeddingClassifierCV([el.Graph(weights), el.Features(table)], "roc_auc").fit(known, y[known])
    linear = el.EmbeddingClassifier(model.loss_, **model.best_params_).fit(known, y[known])
    assert model.additions_["head"] > 0
    areas = [roc_auc_score(y[rest], each.decision_function(rest)) for each in (model, linear)]
    assert 1 - areas[0] < (1 - areas[1]) / 2
    np.testing.assert_allclose(
        model.transform(rest) @ model.coef_ + model.intercept_, model.decision_function(rest)
    )
    el.save(model, tmp_path / "model.elk")
    new = {"edges": [("new", 3), ("new", 4)], "features": pd.DataFrame({"around": ["1"]}, ["new"])}
    scores = [
        each.extend(**new).decision_function(["new"]) for each in (model, el.load(tmp_path / "model.elk"))
    ]
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_texts_beside_links_for_values_and_for_an_item_with_nothing_but_its_text(communities):
    graph, group = communities(120)
    cheap = np.arange(120) % 3 == 0
    texts = [f"a {'cheap' if low else 'costly'} thing number {number}" for number, low in enumerate(cheap)]
    table = pd.DataFrame({"about": texts, "size": np.arange(120) % 7 / 2})
    model = el.EmbeddingRegressorCV([graph, el.Features(table, text="about")])
    assert (
        model.fit(range(70), (group - 2 * cheap)[:70]).score(range(70, 120), (group - 2 * cheap)[70:]) > 0.85
    )
    new = pd.DataFrame({"about": ["a cheap thing number 500", "a costly thing number 501"]}, ["low", "high"])
    assert np.diff(model.extend(features=new, allow_missing=True).predict(["low", "high"]))[0] > 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: el.Features(pd.DataFrame({"a": [1, 2]}, ["x", "x"])), "'x' is a duplicate"),
        (lambda: el.Features(pd.DataFrame({"a": [1, np.inf]}, ["x", "y"])), "a is infinite for the item 'y'"),
        (lambda: el.Features(sparse.eye_array(40) * np.inf), "0 is infinite for the item 0"),
        (lambda: el.Features(pd.DataFrame({"a": [[1], [2]]})), "'a' holds lists"),
        (lambda: el.Features(pd.DataFrame([[1, 2]], columns=["a", "a"])), "Two columns are named 'a'"),
        (
            lambda: el.EmbeddingClassifierCV(el.Features(np.ones((4, 2)))).fit([0, 1], [0, 1]),
            "every column is",
        ),
        (lambda: el.Features(np.ones(3)), "a row for each item"),
        (lambda: el.Features(people(3), text="bio"), "text column 'bio'"),
        (lambda: el.Features(people(3), encoder="a/model"), "An encoder needs texts"),
        (lambda: el.EmbeddingClassifierCV(people(3)).fit([0, 1], [0, 1]), "Wrap a table in el.Features"),
        (
            lambda: el.EmbeddingClassifierCV([el.Graph.from_edges([("a", "b")]), el.Features(people(3))]).fit(
                ["a", "b"], [0, 1]
            ),
            "share no id: one has 'a', the other 'p0'",
        ),
    ],
)
def test_bad_tables_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("values", [np.arange(30) + 500, [f"code{number}" for number in range(30)]])
def test_an_id_among_the_columns_brings_a_warning(values):
    with pytest.warns(UserWarning, match="column 'key'.* id"):
        el.Features(people(30).assign(key=values))


@pytest.mark.parametrize("leak", [lambda y: np.array(["open", "shut"])[y], lambda y: y + np.arange(40) / 50])
def test_a_column_that_gives_the_label_away_brings_a_warning(leak):
    y = np.random.default_rng(0).integers(2, size=40)
    table = people(40).assign(outcome=leak(y))
    with pytest.warns(UserWarning, match="'outcome' alone gives the label away") as caught:
        el.EmbeddingClassifierCV(el.Features(table)).fit(table.index, y)
    assert len(caught) == 1


@pytest.mark.parametrize(("inside", "between", "joins"), [(0.3, 0.01, 1), (0.01, 0.3, 0)])
def test_links_alone_place_a_new_item_although_the_attributes_explain_all(
    inside, between, joins, communities
):
    graph, group = communities(60, inside=inside, between=between)
    model = el.EmbeddingClassifierCV([graph, el.Features(group[:, None])]).fit(range(18), group[:18])
    edges = [(name, old) for name, first in [("odd", 1), ("even", 0)] for old in range(first, 60, 10)]
    assert model.extend(edges).predict(["odd", "even"]).tolist() == [joins, 1 - joins]
