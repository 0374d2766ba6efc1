"""`extend` takes any batch, and scores from the data as it now is."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import el_keras as el
from el_keras.persistence import held_points
from el_keras.priors.new_items import walks
from el_keras.priors.smoothed import Smoothed


def test_walks_solve_their_equations():
    random = np.random.default_rng(0)
    links = random.random((6, 9)) * (random.random((6, 9)) < 0.6)
    among = np.triu(random.random((6, 6)) < 0.3, 1) * 0.3
    among, links[5] = among + among.T, 0
    among[5, 0] = among[0, 5] = 0.3
    step = -0.6 / (links.sum(axis=1) + among.sum(axis=1))[:, None]
    expected = np.linalg.solve(np.eye(6) - step * among, step * links)
    found = walks(sparse.csr_array(links), sparse.csr_array(among), -0.6).toarray()
    np.testing.assert_allclose(found, expected, atol=0.015)


def test_a_whole_days_batch_scores_as_a_fit_on_all_of_it_does(world, model, stored):
    later = model.extend(world.edges(450), world.table[450:])
    assert world.score(later, 450) > world.score(world.fit(140), 450) - 0.03
    assert world.coverage(later, 450) > 0.85
    halves = stored(model.extend(world.edges(450, 520), world.table[450:520]))
    halves = halves.extend(world.edges(520), world.table[520:])
    asked = range(450, 600)
    np.testing.assert_allclose(halves.predict_proba(asked), later.predict_proba(asked), atol=0.02)


@pytest.mark.parametrize("kind", ["tuned", "laplacian", "lle"])
def test_links_to_added_items_carry_and_an_island_gets_the_prior(kind, world):
    graph = world.sources(450)[0]
    losses = {"laplacian": el.Laplacian(graph), "lle": el.LLE(graph)}
    model = el.EmbeddingClassifier(losses[kind]) if kind in losses else el.EmbeddingClassifierCV(graph)
    model.fit(range(140), world.y[:140])
    rare = np.bincount(world.y[:140]).argmin()
    members = np.flatnonzero(world.y[:140] == rare)[:6].tolist()
    monday = model.extend([*(("x", each) for each in members), (members[0], members[1]), ("p", "q")])
    tuesday = monday.extend([("z", "x"), ("w", "z")])
    assert tuesday.predict(["x", "z"]).tolist() == [rare, rare]
    assert tuesday.ids_[450:] == ["x", "p", "q", "z", "w"]
    assert tuesday.unreachable_[450:].tolist() == [False, True, True, False, False]
    assert tuesday.predict(["p"])[0] == np.bincount(world.y[:140]).argmax()


def test_links_among_known_items_move_those_items_alone(world, model):
    item = 300
    other = (model.predict([item])[0] + 1) % 3
    members = np.flatnonzero(world.y[:140] == other)[:40].tolist()
    later = model.extend([(item, each) for each in members])
    assert later.predict([item])[0] == other and later.ids_ == model.ids_
    assert (later.predict(members) == other).all()
    rest = np.setdiff1d(range(450), [item, *members])
    np.testing.assert_array_equal(later.decision_function(rest), model.decision_function(rest))


def test_data_that_the_model_has_already_changes_nothing(world, model):
    again = model.extend(world.edges(0, 450), world.table[:450])
    np.testing.assert_array_equal(again.embedding_, model.embedding_)


@pytest.mark.parametrize("linked", [False, True])
def test_known_ids_are_scored_from_their_new_values_and_can_go_back(linked, stored):
    random = np.random.default_rng(1)
    spring = pd.DataFrame({"visits": random.normal(size=150)}, [f"m{n}" for n in range(150)])
    clubs = el.Graph.from_edges([(name, f"club{random.integers(5)}") for name in spring.index])
    model = el.EmbeddingClassifierCV([el.Features(spring), *[clubs] * linked])
    model.fit(spring.index[:100], spring["visits"][:100] > 0)
    autumn = stored(model.extend(features=-spring))
    assert autumn.score(spring.index, spring["visits"] < 0) > 0.92
    back = autumn.extend(features=spring).predict_proba(spring.index[100:])
    np.testing.assert_allclose(back, model.predict_proba(spring.index[100:]), atol=5e-3)


def test_an_added_or_changed_item_is_suggested_explained_and_labelled(world, model, stored):
    changed = pd.concat([world.table[450:], world.table[300:301] + 1])
    later = stored(model.extend([*world.edges(450), (301, 302)], changed))
    assert set(later.suggest(3, among=[460, 470, 480, 490])["id"]) < {460, 470, 480, 490}
    for item in (460, 300, 301):
        found = later.explain(item)
        assert found.score == pytest.approx(later.decision_function([item]).max())
        named = found.sources[~found.sources["source"].str.match(r"\((?!the average item)")]
        assert named["contribution"].sum() + found.baseline == pytest.approx(found.score, abs=2e-3)
    taught = later.update(X=[460], y=world.y[[460]])
    assert 460 in set(taught.audit()["id"]) and world.score(taught, 461) > 0.85
    assert taught.graph_or_losses[1].table.loc[300, "a"] == world.table.loc[300, "a"] + 1


def test_new_values_are_checked_against_the_fit(recwarn):
    random = np.random.default_rng(0)
    old = pd.DataFrame({"floor": pd.Categorical(["1", "2"] * 40), "rent": random.normal(size=80)})
    model = el.EmbeddingClassifierCV(el.Features(old)).fit(range(60), ["low", "high"] * 30)
    recwarn.clear()
    new = pd.DataFrame({"floor": ["2", "2.0", 2.0], "rent": 0.3}, list("abc"))
    assert np.ptp(model.extend(features=new).decision_function(new.index)) < 1e-6 and not recwarn
    with pytest.raises(ValueError, match=r"lacks the columns \['floor'\].*allow_missing"):
        model.extend(features=new[["rent"]])
    gaps = model.extend(features=new[["rent"]], allow_missing=True).decision_function(["a"])
    assert gaps == pytest.approx(model.extend(features=new.assign(floor=None)).decision_function(["a"]))
    model.extend(features=new.assign(floor="roof", rent=9.0))
    (said,) = recwarn
    assert "categories in 'floor' (3 of 3 rows, such as 'roof'); a shifted mean in 'rent'" in str(
        said.message
    )
    with pytest.raises(ValueError, match="Convert your ids to int"):
        model.extend(features=new.set_axis(["5", "6", "7"]))


def test_a_loaded_model_scores_from_many_threads(world, model, stored):
    def score(model, number):
        item = 450 + number
        edges = [edge for edge in world.edges(item, item + 1) if min(edge) < 450] if number % 3 else None
        later = model.extend(edges, world.table[item : item + 1])
        return later.predict_proba([item, 200]), later.predict_set([item])

    expected = [score(model, number) for number in range(16)]
    for shared in (stored(world.fit(140, 450)), pickle.loads(pickle.dumps(model))):
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(score, [shared] * 16, range(16)))
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[0], theirs[0], atol=1e-4)
            assert ours[1] == theirs[1]


def test_a_large_models_file_scores_a_new_item_without_the_points_of_all_others(
    make_world, stored, monkeypatch
):
    world = make_world(4000)
    graph, table = world.sources(3990)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(4000, 80)) + 0.2 * world.y[:, None])
    model = el.EmbeddingRegressorCV([graph, table, el.Features(wide[:3990])]).fit(range(60), world.y[:60])
    batch = [(3995, 70), (3995, 80)], [world.table[3995:3996], wide[3995:3996]]
    expected = model.extend(*batch).predict([3995])
    monkeypatch.setattr(held_points, "FEWEST_ITEMS", 1000)
    monkeypatch.setattr("el_keras.priors.points._FEW", 0.2)
    loaded = stored(stored(model))
    monkeypatch.setattr(Smoothed, "fitted_points", None)
    assert loaded.shares_.index.str.contains("over links").any()
    assert loaded.extend(*batch).predict([3995]) == pytest.approx(expected, abs=1e-4)


def test_an_item_that_nothing_reaches_has_the_frequencies_and_sets_that_cover_them(world, model):
    later = model.update().extend([("p", "q")])
    np.testing.assert_allclose(later.predict_proba(["p"])[0], np.bincount(world.y[:140]) / 140, atol=1e-6)
    assert [len(later.predict_set(["p"], each)[0]) for each in (0.2, 0.6, 0.9)] == [1, 2, 3]
    y = world.table["a"].to_numpy()
    values = el.EmbeddingRegressorCV(world.sources(300)).fit(range(100), y[:100]).extend([("p", "q")])
    low, high = values.predict_set(["p"])[0]
    assert 0.85 < np.mean((low < y) & (y < high)) < 0.97


def test_a_loaded_model_scores_in_dasks_worker_processes(world, model, stored):
    distributed, frames = map(pytest.importorskip, ("dask.distributed", "dask.dataframe"))

    def score(rows, model):
        return pd.Series(model.extend(features=rows).predict(rows.index), rows.index)

    loaded, new = stored(model), world.table[450:]
    with distributed.Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        shared = client.scatter(loaded, broadcast=True)
        found = frames.from_pandas(new, 3).map_partitions(score, shared, meta=(None, int)).compute()
    assert found.tolist() == score(new, model).tolist()


def test_a_loss_of_a_graph_explains_a_changed_item(world):
    model = el.EmbeddingClassifierCV(el.LLE(world.sources(200)[0])).fit(range(60), world.y[:60])
    later = model.extend([(100, 3), (100, 4), ("x", 100), ("z", "x")])
    for item in (100, "z"):
        assert "(approximation)" not in set(later.explain(item).sources["source"])
    assert len(later.update(X=["z"], y=[0]).audit()) == 61
