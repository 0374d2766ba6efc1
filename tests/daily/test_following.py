"""A label stays with its item: by its id, or without one by the row's values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import el_keras as el
from el_keras.learn.following import followed

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=list("abc"))
ROWS["town"] = np.resize(["Oslo", "Ghent", "Graz"], 90)
Y = (ROWS["a"] + ROWS["b"] > 0).to_numpy().astype(int)


def numbered(rows):
    return el.Features(rows.reset_index(drop=True))


def labels_of(model):
    return model.audit().set_index("id")["label"].sort_index().to_dict()


@pytest.fixture(scope="module")
def of_rows():
    return el.EmbeddingClassifierCV(numbered(ROWS[:60])).fit(range(40), Y[:40])


@given(st.permutations(range(90)), st.integers(0, 15))
def test_rows_without_ids_are_found_in_any_order(of_rows, order, gone):
    order = [row for row in order if row >= gone]
    moved = followed(of_rows._model, of_rows._model.sources, [numbered(ROWS.iloc[order])], "drop", False)[2]
    assert moved.tolist() == [order.index(row) if row in order else -1 for row in range(60)]


@pytest.mark.parametrize("kind", [np.asarray, lambda rows: sparse.csr_array(np.tile(rows, 12))])
def test_the_labels_follow_the_rows_of_a_matrix(kind):
    rows = ROWS[list("abc")].to_numpy()
    model = el.EmbeddingClassifierCV(el.Features(kind(rows[:60]))).fit(range(40), Y[:40])
    later = model.update(el.Features(kind(rows[::-1])))
    assert labels_of(later) == {89 - row: Y[row] for row in range(40)}


def test_a_row_that_is_edited_in_place_keeps_its_label_and_one_that_is_replaced_does_not(of_rows):
    today = ROWS[:60].copy()
    today.loc[3, "c"], today.loc[5] = 9.0, ROWS.loc[70]
    with pytest.warns(UserWarning, match="1 of the model's 40 labels belong to items"):
        later = of_rows.update(numbered(today))
    assert labels_of(later) == {row: Y[row] for row in range(40) if row != 5}


def test_where_most_labelled_items_are_gone_the_user_decides(of_rows):
    today, new = numbered(ROWS[60:]), (range(20), Y[60:80])
    with pytest.raises(ValueError, match="40 of the model's 40 labels.*give ids.*gone='keep'"):
        of_rows.update(today, *new)
    with pytest.warns(UserWarning, match="dropped"):
        assert labels_of(of_rows.update(today, *new, gone="drop")) == dict(zip(*new, strict=True))
    both = of_rows.update(today, *new, gone="keep")
    assert labels_of(both) == dict(zip(*new, strict=True)) | {30 + row: Y[row] for row in range(40)}
    assert both.score(range(20, 30), Y[80:]) >= 0.8


def test_named_rows_keep_their_labels_when_all_their_values_change():
    model = el.EmbeddingClassifierCV(el.Features(ROWS[:60], range(60))).fit(range(40), Y[:40])
    later = model.update(el.Features(ROWS[:60].assign(a=ROWS["a"] + 0.1, b=0.9 * ROWS["b"]), range(60)))
    assert labels_of(later) == labels_of(model)


def test_the_links_of_earlier_items_are_kept_with_them(world, model):
    today = [el.Graph.from_edges(world.edges(590)), el.Features(world.table[590:])]
    graph, table = model.update(today, gone="keep").graph_or_losses
    rows, earlier = graph.item_set.rows(range(450)), world.sources(450)[0].weights
    assert (graph.weights[rows][:, rows] != earlier).nnz == 0 and graph.n_edges > earlier.nnz / 2
    assert set(table.ids) == {*range(450), *range(590, 600)}


def test_scoring_changes_no_file(make_world, tmp_path):
    world = make_world(200)
    model = world.fit(60)
    el.save(model, tmp_path / "before.elk")
    later = model.extend(features=world.table[:10].rename(index="new {}".format))
    el.save(model, tmp_path / "after.elk")
    assert later._model.fallbacks.keys() > model._model.fallbacks.keys()
    assert (tmp_path / "before.elk").read_bytes() == (tmp_path / "after.elk").read_bytes()


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups"])
def test_a_series_with_the_ids_in_another_order_is_refused(argument):
    table = ROWS.rename(index="r{}".format)
    y = pd.Series(Y, table.index)[:40]
    arguments = {"y": y, argument: (y + 1).sort_index()}
    with pytest.raises(ValueError, match="in another order"):
        el.EmbeddingClassifierCV(el.Features(table)).fit(y.index, **arguments)


@pytest.mark.parametrize("kind", ["ids", "table", "values"])
def test_score_refuses_such_a_series_too(kind):
    table = ROWS.rename(index="r{}".format)[:40]
    X, y = table.index if kind == "ids" else table, pd.Series(Y[:40], table.index)
    model = {
        "ids": el.EmbeddingClassifierCV(el.Features(table)),
        "table": el.TableEmbeddingClassifier(),
        "values": el.TableEmbeddingRegressor(),
    }[kind].fit(X, y)
    assert model.score(X, y) == model.score(X, y.to_numpy()) > 0.5
    with pytest.raises(ValueError, match="in another order"):
        model.score(X, y.sort_index())


def few_categories(seed, size):
    return pd.DataFrame(np.random.default_rng(seed).choice(list("abc"), (size, 2)), columns=["p", "q"])


def test_rows_that_chance_makes_equal_are_followed_only_in_their_order():
    then, others = few_categories(0, 100), few_categories(1, 100)
    model = el.EmbeddingClassifierCV(el.Features(then)).fit(range(40), then["p"][:40] == "a")
    assert labels_of(model.update(numbered(pd.concat([then, others])))) == labels_of(model)
    for today in (others, then.sample(frac=1, random_state=0)):
        with pytest.raises(ValueError, match="40 of the model's 40 labels"):
            model.update(numbered(today))
    both = model.update(numbered(others), gone="keep")
    assert labels_of(both) == {100 + row: label for row, label in labels_of(model).items()}


def test_an_index_that_is_left_over_from_a_filter_is_no_id():
    then, order = ROWS[ROWS["town"] != "Graz"], np.random.default_rng(0).permutation(90)
    model = el.EmbeddingClassifierCV(el.Features(then)).fit(then.index[:40], Y[then.index[:40]])
    today = ROWS.iloc[order].reset_index(drop=True).query("town != 'Graz'")
    found = labels_of(model.update(el.Features(today)))
    assert len(found) == 40 and all(label == Y[order[row]] for row, label in found.items())


def test_a_gap_in_a_new_row_changes_no_other_rows_content():
    then = ROWS[:60].assign(flag=Y[30:] > 0, big=2**40 + 1000 * np.arange(60) ** 3)
    model = el.EmbeddingClassifierCV(el.Features(then)).fit(range(40), Y[:40])
    assert labels_of(model.update(numbered(pd.concat([then, ROWS[60:61]])))) == labels_of(model)


def test_each_of_two_like_sources_keeps_its_own_earlier_rows():
    arrays = [ROWS[["a"]].to_numpy(), ROWS[["b"]].to_numpy()]
    model = el.EmbeddingClassifierCV([el.Features(each[:60]) for each in arrays]).fit(range(40), Y[:40])
    later = model.update([el.Features(each[60:]) for each in arrays], gone="keep")
    for source, array in zip(later.graph_or_losses, arrays, strict=True):
        np.testing.assert_array_equal(source.table, np.roll(array, 30, axis=0))


@pytest.mark.parametrize("index", [None, [f"t{n}" for n in range(30)]])
@pytest.mark.parametrize("given", [pd.Series, list])
def test_new_texts_under_row_numbers_replace_none(index, given):
    texts = [f"thing {n} is {['bad', 'good'][label]}" for n, label in enumerate(Y)]
    model = el.TextEmbeddingClassifier().fit(pd.Series(texts[:30], index), Y[:30])
    found = model.update(X=given([texts[0], *texts[30:50]]), y=[1 - Y[0], *Y[30:50]]).audit()
    assert dict(zip(found["text"], found["label"], strict=True)) == dict(
        zip(texts, [1 - Y[0], *Y[1:50]], strict=False)
    )
    assert len(found) == 50 and set(found["id"]) >= set(index or range(30))
