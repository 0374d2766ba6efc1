"""`update` keeps the learned U, and makes the score and the advice true again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import el_keras as el
from el_keras.learn import kept


def kept_its_shares(later, model):
    now, then = (each._model.selection.weights[-1].shares for each in (later, model))
    return now == then


def test_more_items_and_labels_score_as_a_full_fit_does(world, model, stored, recwarn):
    later = stored(model).update(world.sources(), range(140, 199), world.y[140:199])
    pd.testing.assert_series_equal(later.shares_, model.shares_)
    assert world.score(later, 280) > world.score(world.fit(199), 280) - 0.015
    assert abs(later.best_score_ - world.score(later, 280)) < 0.04 and world.coverage(later, 280) > 0.86
    assert (len(later.audit()), len(model.audit()), len(model.ids_)) == (199, 140, 450)
    assert later.refit_due_ is None and not recwarn


@pytest.mark.parametrize("way", ["item", "groups", "time", "splitter"])
def test_no_label_judges_shares_that_it_chose(way, world, monkeypatch):
    def given(start, stop):
        values = {"groups": np.arange(start, stop) % 23, "time": np.arange(start, stop)}
        return {way: values[way]} if way in values else {}

    cv = KFold(4, shuffle=True, random_state=0) if way == "splitter" else None
    model = el.EmbeddingClassifierCV(world.sources(300), cv=cv).fit(range(80), world.y[:80], **given(0, 80))
    seen, original = [], kept._folded

    def folded(weights, folds, plan):
        seen.append(original(weights, folds, plan))
        return seen[-1]

    monkeypatch.setattr(kept, "_folded", folded)
    later = model.update(world.sources(350), range(80, 120), world.y[80:120], **given(80, 120))
    labels, numbers = seen[0]  # then comes the model for the items without links
    for number, (_, held) in zip(numbers, labels.splits, strict=True):
        chose = model._model.selection.weights[number].chosen_by
        judges = held[~labels.excluded[held]]
        assert not set(judges) & set(chose)
        assert way != "groups" or not set(judges % 23) & set(np.array(chose) % 23)
    assert len(labels.judged) >= (115 if way in ("item", "groups") else 40)
    assert later.held_out_by_ == model.held_out_by_
    if given(0, 1):
        with pytest.raises(ValueError, match=f"give {way} for the new labels"):
            model.update(X=[200], y=[0])


def test_labels_of_noise_stay_noise_through_updates():
    random, found = np.random.default_rng(0), []
    for _ in range(4):
        table, y = el.Features(pd.DataFrame(random.normal(size=(300, 12)))), random.integers(2, size=300)
        model = el.EmbeddingClassifierCV(table).fit(range(70), y[:70])
        found.append(model.update(X=range(70, 100), y=y[70:100]).best_score_)
    assert np.mean(found) < 0.56


@pytest.mark.parametrize("values", [False, True])
def test_a_few_labels_give_the_exact_solution_under_the_same_u(values, world, stored):
    y = world.y + np.random.default_rng(0).normal(size=600) if values else world.y
    kind = el.EmbeddingRegressorCV if values else el.EmbeddingClassifierCV
    model = kind(world.sources(300)).fit(range(120), y[:120])
    assert not model.additions_
    y = np.r_[(y[:2] + 1) % 3, y[2:130]]
    later = stored(stored(model).update(X=[0, 1, *range(120, 130)], y=y[[0, 1, *range(120, 130)]]))
    assert kept_its_shares(later, model) and later.strength_ == pytest.approx(model.strength_)
    targets = y[:, None] if values else 2 * np.eye(3)[y] - 1
    block = later.loss_.prior.block(np.arange(300), np.arange(130))
    system = np.pad(block[:130] + later.strength_ / 2 * np.eye(130), (0, 1), constant_values=1)
    system[-1, -1] = 0
    solved = np.linalg.solve(system, np.pad(targets, ((0, 1), (0, 0))))
    scores = later.predict(range(300))[:, None] if values else later.decision_function(range(300))
    expected = block @ solved[:-1] + solved[-1] - getattr(later, "threshold_", 0)
    linked = model.graph_or_losses[0].weights.sum(axis=1) > 0
    np.testing.assert_allclose(scores[linked], expected[linked], atol=2e-3)
    assert len(later.audit()) == 130 and not set(later.suggest(50)["id"]) & set(range(130))
    assert abs(later.best_score_ - model.best_score_) < 0.1


def test_corrected_labels_leave_the_audit_and_raise_the_score(world):
    wrong = world.y[:140].copy()
    wrong[:12] = (wrong[:12] + 1) % 3
    model = el.EmbeddingClassifierCV(world.sources(450)).fit(range(140), wrong)
    later = model.update(X=range(12), y=world.y[:12])
    doubted = [np.sum(each.audit()["id"][:12] < 12) for each in (model, later)]
    assert doubted[0] > 7 and doubted[1] < 4 and later.best_score_ > model.best_score_ + 0.04


def test_items_may_go_labels_be_taken_back_and_a_class_be_new(world, model):
    ids = list(range(20, 450))
    graph = el.Graph(world.sources(450)[0].weights[20:, 20:], ids)
    later = model.update([graph, el.Features(world.table[20:450])], [20, 200, 201], [0, 7, 7], [0, 1, 1])
    assert later.ids_ == ids and later.classes_.tolist() == [0, 1, 2, 7]
    assert sorted(later.audit()["id"]) == [*range(21, 140), 200, 201]


def test_it_says_when_a_full_fit_is_due_and_when_it_made_one(world, model):
    with pytest.warns(UserWarning, match="full fit is due: U was learned from 30 labels"):
        later = world.fit(30, 450).update(X=range(30, 100), y=world.y[30:100])
    anew = later.refit()
    assert later.refit_due_ and anew.refit_due_ is None and len(anew.audit()) == 100
    shuffled = np.random.default_rng(0).permutation(world.y[:140])
    with pytest.warns(UserWarning, match="the score has fallen"):
        model.update(X=range(140), y=shuffled)
    with pytest.warns(UserWarning, match="parts that U was learned from, so the update was a full fit"):
        assert not model.update(el.Features(world.table)).shares_.index.str.contains("links").any()


@pytest.mark.parametrize("name", ["v1/tuned", "v3/values"])
def test_a_model_of_an_earlier_release_gets_a_full_fit(name):
    model = el.load(Path(__file__).parents[1] / f"formats/{name}.elk")
    with pytest.warns(UserWarning, match="earlier release, so the update was a full fit"):
        later = model.update()
    assert len(later.audit()) == len(model._model.labels.rows)


def test_a_loss_of_a_graph_and_texts_are_kept_too(world):
    def sources(size):
        texts = [
            f"{['red', 'green', 'blue'][code]} thing number {n % 7}" for n, code in enumerate(world.y[:size])
        ]
        return [el.Laplacian(world.sources(size)[0]), el.Texts(texts, range(size))]

    model = el.EmbeddingClassifierCV(sources(200)).fit(range(40), world.y[:40])
    later = model.update(sources(260), range(40, 60), world.y[40:60])
    assert kept_its_shares(later, model) and world.score(later, 200, 260) == 1


def test_related_tables_are_updated_from_a_newer_database(stored):
    def shop(size):
        random = np.random.default_rng(0)
        orders = pd.DataFrame(
            {"buyer_id": random.integers(300, size=2400), "amount": random.normal(size=2400)}
        )
        orders["amount"] += 2 * (orders["buyer_id"] % 2)
        frames = {
            "buyers": pd.DataFrame({"buyer_id": range(size)}),
            "orders": orders[orders["buyer_id"] < size],
        }
        return el.Tables(frames, items="buyers")

    model = stored(el.EmbeddingClassifierCV(shop(200)).fit(range(60), np.arange(60) % 2))
    later = model.update(shop(300), range(60, 80), np.arange(20) % 2)
    assert kept_its_shares(later, model) and later.score(range(200, 300), np.arange(100) % 2) > 0.95


def test_refusals(world, model):
    graph, table = world.sources(450)
    for arguments, message in [
        ({"X": [1]}, "both X and y"),
        ({"X": [700], "y": [0]}, "Unknown id 700"),
        ({"X": [200], "y": ["1"]}, "write them alike"),
        ({"X": [200], "y": [[0, 1]]}, "shape of the fit's"),
        ({"X": [200], "y": [0], "groups": ["a"]}, "fitted without groups"),
        ({"sources": [graph, el.Features(world.table.drop(columns="b"))]}, r"lacks the columns \['b'\]"),
        ({"sources": el.Features(world.table.rename(index=str))}, "140 of the model's 140 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.update(**arguments)
    fewer = model.update([graph, el.Features(world.table[:450].drop(columns="d"))], allow_missing=True)
    assert world.score(fewer, 140, 450) > 0.85


@pytest.mark.parametrize("named", [False, True])
def test_a_text_model_takes_more_texts_and_corrected_labels(named, world, stored):
    words = np.array([["red", "ruby"], ["green", "olive"], ["blue", "navy"]])
    texts = pd.Series(
        [f"a {words[code, int(n > 100)]} thing of size {n}" for n, code in enumerate(world.y[:200])]
    )
    given = (lambda some: some.rename(index=str)) if named else list
    wrong = np.r_[(world.y[0] + 1) % 3, world.y[1:40]]
    model = el.TextEmbeddingClassifier().fit(given(texts[:40]), wrong, unlabelled=given(texts[40:100]))
    more = [0, *range(101, 131)]
    later = stored(stored(model).update(given(texts), given(texts[more]), world.y[more]))
    assert kept_its_shares(later, model) and later.score(texts[131:], world.y[131:200]) == 1
    audited = later.audit()
    assert len(audited) == 70 and (audited["label"] == audited["suggested"]).all()
    assert len(later.refit().suggest(500)) == 130


def test_an_update_tries_a_head_that_the_fit_did_not_keep(world, model, monkeypatch):
    tried = []
    monkeypatch.setattr(
        "el_keras.learn.select.head_addition", lambda trials, *_: tried.append(trials.plan.tries_head())
    )
    later = model.update(X=range(140, 220), y=world.y[140:220])
    assert "head" not in model.additions_ and tried[0] and kept_its_shares(later, model)
