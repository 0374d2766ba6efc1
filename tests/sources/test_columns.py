"""What a column is read as, and which columns are learned from."""

import warnings

import numpy as np
import pandas as pd
import pytest

import el_keras as el
from el_keras.cli import main


def shop(size=300):
    random = np.random.default_rng(0)
    y = random.integers(2, size=size)
    kinds = np.array([["Kettle", "Toaster", "Blender"], ["Hammer", "Spanner", "Chisel"]])
    return pd.DataFrame(
        {
            "name": [f"{kinds[each, random.integers(3)]} {row + 100}" for row, each in enumerate(y)],
            "price": np.where(
                np.arange(size) % 40, random.uniform(1, 9, size).round(2).astype(str), "ask us"
            ),
            "since": pd.date_range("2020-01-13", periods=size)[random.permutation(size)].strftime("%d.%m.%Y"),
            "sold": random.choice(["yes", "no"], size),
            "zip": random.choice(["01234", "04321"], size),
            "about": [" ".join(random.choice(["one", "two", "three", "four", "five"], 7)) for _ in y],
        },
        index=[f"p{row}" for row in range(size)],
    ), y


def test_python_and_the_command_read_the_same_strings_alike(tmp_path, capsys):
    table, y = shop()
    with pytest.warns(UserWarning, match="'ask us' is read as a marked gap"):
        features = el.Features(table)
    assert [dtype.kind for dtype in features.table.dtypes] == list("OfMbOO")
    assert features.text == ["about"] and list(features.names) == ["name"]
    model = el.EmbeddingClassifierCV(features).fit(table.index[:60], y[:60].astype(str))
    assert model.score(table.index[60:], y[60:].astype(str)) == 1

    table.assign(label=np.r_[y[:60].astype(str), [""] * 240]).to_csv(tmp_path / "t.csv", index_label="id")
    assert (
        main(f"fit --nodes {tmp_path}/t.csv --label-column label --predictions {tmp_path}/p.csv".split()) == 0
    )
    assert "'ask us' is read as a marked gap" in capsys.readouterr().out
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "p.csv")["score"], model.decision_function(table.index), atol=1e-3
    )


@pytest.mark.filterwarnings("ignore:Among the numbers")
@pytest.mark.parametrize("wrap", [lambda table: table, el.Features])
def test_a_new_item_is_read_as_the_fitted_ones_were(wrap, tmp_path):
    table, y = shop()
    table["grade"] = np.array(["1.50", "none yet", "late"])[np.arange(300) % 2 * (1 + y)]
    table["since"] = table["since"].str.replace(".", "/")
    values = y + (table["grade"] == "1.50") + pd.to_datetime(table["since"], dayfirst=True).dt.dayofyear / 300
    el.save(el.EmbeddingRegressorCV(el.Features(table)).fit(table.index[:150], values[:150]), tmp_path / "m")
    model = el.load(tmp_path / "m")
    twin = table[150:][(table["grade"] == "1.50")[150:] & table["since"][150:].str.startswith("0")][:1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # alone, its date is ambiguous
        new = wrap(twin.set_axis(["new"]))
    assert model.extend(features=new).predict(["new"]) == pytest.approx(model.predict(twin.index), abs=0.02)


@pytest.mark.parametrize("blank", [np.nan, "", "unknown", "not asked", -1, 0])
def test_a_stale_copy_of_the_labels_is_not_learned_from(blank):
    random = np.random.default_rng(0)
    y = random.integers(2, size=500)
    copy = np.array(["a", "b"])[y] if isinstance(blank, str) else y
    table = pd.DataFrame(
        {"hint": y + random.normal(size=500) / 2, "old": np.where(np.arange(500) < 150, copy, blank)}
    )
    with pytest.warns(UserWarning, match="'old' is filled for .* so it is not learned from"):
        model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(150), y[:150])
    true = model.score(range(150, 500), y[150:])
    assert true > 0.78 and abs(model.best_score_ - true) < 0.07 and model.held_out_by_ == "item"


def test_a_column_that_few_others_have_is_judged_as_they_have_it():
    random = np.random.default_rng(0)
    y, filled = random.integers(2, size=900), (np.arange(900) < 300) | (random.random(900) < 0.3)
    survey = np.where(filled, y + random.normal(size=900) / 5, np.nan)
    table = pd.DataFrame({"hint": y + 2 * random.normal(size=900), "survey": survey})
    with pytest.warns(UserWarning, match="only as often"):
        model = el.EmbeddingClassifierCV(el.Features(table)).fit(range(300), y[:300])
    answered = 300 + np.flatnonzero(filled[300:])
    assert model.score(answered, y[answered]) > 0.9
    assert model.best_score_ == pytest.approx(model.score(range(300, 900), y[300:]), abs=0.07)


def test_gaps_at_random_and_a_value_that_is_merely_common_are_left_alone():
    random = np.random.default_rng(0)
    y = random.integers(2, size=400)
    table = pd.DataFrame(
        np.where(random.random((400, 12)) < 0.4, np.nan, y[:, None] + random.normal(size=(400, 12)))
    )
    table["site"] = np.where(np.arange(400) < 50, "north", "south")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert el.EmbeddingClassifierCV(el.Features(table)).fit(range(100), y[:100]).best_score_ > 0.75
