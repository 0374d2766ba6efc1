"""Long tails, labels that are never negative, and wild labels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer, make_scorer, mean_pinball_loss
from sklearn.model_selection import TimeSeriesSplit

import el_keras as el
from el_keras.commands.predictions import prediction_columns
from el_keras.model.warp import Warp

KNOWN, OTHERS = np.arange(120), np.arange(120, 900)
MAE = "neg_mean_absolute_error"
TABLE = pd.DataFrame(np.random.default_rng(1).normal(size=(900, 3)), columns=["size", "age", "noise"])
SIZE, AGE = TABLE["size"].to_numpy(), TABLE["age"].to_numpy()
RANDOM = np.random.default_rng(2)
LEVEL = 4 + SIZE - 0.6 * AGE
SALES = np.exp(LEVEL + RANDOM.normal(0, 0.3, 900))
NOISY_SALES = np.exp(LEVEL / 2 + RANDOM.normal(0, 0.9, 900))
PRICES = 500 + 60 * SIZE - 40 * AGE + RANDOM.normal(0, 15, 900)
COUNTS = RANDOM.poisson(np.exp(SIZE - 0.5)).astype(float)
SPENDING = (SIZE + RANDOM.normal(0, 0.7, 900) > 0.4) * np.exp(3 + 0.4 * AGE + RANDOM.normal(0, 0.4, 900))

pytestmark = pytest.mark.filterwarnings("error")


def fitted(y, scoring="r2", table=TABLE):
    return el.EmbeddingRegressorCV(el.Features(table), scoring).fit(KNOWN, y[KNOWN])


def error(model, y):
    return np.abs(model.predict(OTHERS) - y[OTHERS]).mean()


def coverage(model, y):
    low, high = model.predict_set(OTHERS).T
    return np.mean((low <= y[OTHERS]) & (y[OTHERS] <= high))


@pytest.fixture(scope="module")
def sales():
    return fitted(SALES)


def test_the_warp_is_undone_and_predictions_cannot_explode():
    warp = Warp(np.array([2.0, np.inf]), np.array([6.0, 6.0]), np.array([-np.inf, 0.5]))
    values = np.array([[-30, 0], [0, 1], [6, 6], [50, 50.0]])
    np.testing.assert_allclose(warp.scores(values)[:, 0], [-np.log(16), 0, np.log(4), np.log(26)])
    np.testing.assert_allclose(warp.values(warp.scores(values)), values)
    np.testing.assert_allclose(warp.predictions(np.array([[5 * np.log(4), -1]])), [[5 * 6, 0.5]])
    assert warp.values(np.full((1, 2), -np.inf)).tolist() == [[-np.inf, 0]]


def test_a_long_tail_is_fitted_as_well_as_its_logarithm(sales):
    by_hand = np.exp(fitted(np.log(SALES)).predict(OTHERS))
    assert error(sales, SALES) < 1.15 * np.abs(by_hand - SALES[OTHERS]).mean()
    assert sales.predict(OTHERS).min() > 0 and 0.84 < coverage(sales, SALES) < 0.96


def test_values_without_a_long_tail_are_not_warped():
    model = fitted(PRICES)
    found = model.explain(500)
    assert found.scale == "y" and found.score == found.prediction == model.predict([500])[0]


def test_each_metric_gets_its_own_summary_of_the_noise():
    upper = make_scorer(mean_pinball_loss, alpha=0.8, greater_is_better=False)
    mean, median, quantile = (fitted(NOISY_SALES, each).predict(OTHERS) for each in ("r2", MAE, upper))
    truth = NOISY_SALES[OTHERS]
    # The mean of lognormal noise is exp(0.9^2 / 2) = 1.5 times its median.
    assert mean.sum() / median.sum() == pytest.approx(1.5, abs=0.25)
    assert np.mean(truth < median) == pytest.approx(0.5, abs=0.1)
    assert np.mean(truth < quantile) == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("y", [SALES, COUNTS, SPENDING], ids=["sales", "counts", "spending"])
@pytest.mark.parametrize("scoring", ["neg_mean_squared_log_error", "neg_mean_poisson_deviance", MAE])
def test_amounts_are_never_negative_and_their_metrics_score_a_fit(y, scoring):
    model = fitted(y, scoring)
    assert model.predict_set(OTHERS).min() >= 0 and coverage(model, y) > 0.82
    assert model.best_score_ > model.constant_score_
    assert model.best_score_ == pytest.approx(get_scorer(scoring)(model, OTHERS, y[OTHERS]), rel=0.45)


@pytest.mark.parametrize("scoring", ["r2", MAE])
@pytest.mark.parametrize(
    ("y", "wrong"),
    [(PRICES, 5e4), (PRICES, 5), (PRICES, -9999), (PRICES - 500, 1e4), (SALES, 1e5), (COUNTS, 999)],
    ids=["high", "low", "negative", "signed", "sales", "counts"],
)
def test_a_wild_label_does_not_move_the_rest(y, wrong, scoring):
    with pytest.warns(UserWarning, match=r"labels of \[7\] lie far"):
        model = fitted(np.where(np.arange(900) == 7, wrong, y), scoring)
    assert error(model, y) < 1.15 * error(fitted(y, scoring), y)
    assert model.audit().iloc[0][["id", "label"]].tolist() == [7, wrong]
    if scoring == MAE:  # the label may yet be true
        assert -model.best_score_ > 0.9 * abs(wrong - y[7]) / len(KNOWN)


def test_a_few_buyers_among_zeros_are_no_errors():
    y = np.zeros(900)
    y[[3, 50]] = 40, 90
    with pytest.warns(UserWarning, match="no better"):
        assert fitted(y).predict(OTHERS).mean() == pytest.approx(130 / 120, rel=0.4)


def test_an_explanation_adds_up_on_the_scale_that_it_names(sales):
    found = sales.explain(500)
    knee = float(found.scale.removeprefix("log(1 + y / ").removesuffix(")"))
    for table in (found.sources, found.items):
        total = found.baseline + table["contribution"].sum()
        assert knee * np.expm1(total) == pytest.approx(sales.predict([500])[0], rel=1e-4)
    assert found.scale in found.summary() and set(found.items["label"].dropna()) <= set(SALES)


def test_advice_and_files_are_in_the_users_units(sales, tmp_path):
    audit = sales.audit()
    assert np.median(audit["suggested"] / audit["label"]) == pytest.approx(1, abs=0.15)
    np.testing.assert_array_equal(prediction_columns(sales, OTHERS, OTHERS)["label"], sales.predict(OTHERS))
    el.save(sales, tmp_path / "sales.elk")
    again = el.load(tmp_path / "sales.elk")
    np.testing.assert_array_equal(again.predict(OTHERS), sales.predict(OTHERS))
    np.testing.assert_allclose(again.predict_set(OTHERS), sales.predict_set(OTHERS), rtol=1e-5)


def test_each_output_has_its_own_scale():
    y = np.column_stack([SALES, PRICES - 500])
    model = fitted(y)
    assert model.explain(500, 0).scale != "y" == model.explain(500, 1).scale
    ends = model.predict_set(OTHERS)
    assert ends[:, 0].min() >= 0 > ends[:, 1].min()
    assert np.mean((ends[..., 0] <= y[OTHERS]) & (y[OTHERS] <= ends[..., 1]), axis=0).min() > 0.78
    assert model.score(OTHERS, y[OTHERS]) > 0.75


def test_new_items_and_an_update_keep_the_scale():
    model = fitted(SALES, table=TABLE[:120])
    extended = model.extend(features=TABLE[120:])
    assert error(extended, SALES) < 0.35 * SALES.mean() and coverage(extended, SALES) > 0.82
    with pytest.warns(UserWarning, match=r"labels of \[7\] lie far"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A full fit is due")
        later = extended.update(None, [7], [1e6])
    assert later.explain(500).scale == model.explain(5).scale
    assert error(later, SALES) < 1.2 * error(extended, SALES)


def test_items_that_lack_sources_are_answered_in_the_users_units():
    sources = [el.Features(TABLE[["size"]]), el.Features(TABLE[["age"]][:500])]
    model = el.EmbeddingRegressorCV(sources).fit(KNOWN, SALES[KNOWN])
    lacking = np.arange(500, 900)
    alone = fitted(SALES, table=TABLE[["size"]]).predict(lacking)
    assert np.median(model.predict(lacking) / alone) == pytest.approx(1, abs=0.15)
    low, high = model.predict_set(lacking).T
    assert np.mean((low <= SALES[lacking]) & (SALES[lacking] <= high)) > 0.82

    chain = el.Graph.from_edges([(n, n + 1) for n in range(119)], ids=range(121))
    with pytest.warns(UserWarning, match="isolated"):
        model = el.EmbeddingRegressorCV(chain).fit(KNOWN, np.sort(SALES[KNOWN]))
    assert model.predict([120])[0] == pytest.approx(SALES[KNOWN].mean(), rel=0.01)
    assert model.predict_set([120])[0, 1] > np.quantile(SALES[KNOWN], 0.8)


@pytest.mark.parametrize("how", ["time", "splitter"])
def test_a_trend_is_carried_on_and_its_score_is_true(how):
    days, random = np.arange(200), np.random.default_rng(3)
    table = pd.DataFrame({"day": days + random.random(200), "offer": random.integers(2, size=200)})
    y = 40 + 0.8 * days + 12 * table["offer"].to_numpy() + random.normal(0, 4, 200)
    model = el.EmbeddingRegressorCV(
        el.Features(table[:160]), MAE, cv=None if how == "time" else TimeSeriesSplit(test_size=16)
    )
    model.fit(days[:160], y[:160], time=days[:160] if how == "time" else None)
    with pytest.warns(UserWarning, match="shifted mean"):
        later = model.extend(features=table[160:]).predict(days[160:])
    noise = 4 * np.sqrt(2 / np.pi)
    assert np.abs(later - y[160:]).mean() < 1.5 * noise and -model.best_score_ == pytest.approx(
        noise, rel=0.4
    )


@pytest.mark.parametrize(
    "curve", [lambda x: 5 * x, lambda x: 400 * np.tanh(x / 50)], ids=["goes on", "stops"]
)
def test_intervals_widen_beyond_the_labels_and_hold_there(curve):
    weight = np.r_[np.random.default_rng(4).uniform(30, 90, 120), 60, 120, 160, 220]
    table = pd.DataFrame({"weight": weight, "noise": SIZE[:124]})
    model = fitted(curve(weight) + 8 * AGE[:124], table=table[:120])
    with warnings.catch_warnings(action="ignore"):  # of the shifted column
        low, high = model.extend(features=table[120:]).predict_set(range(120, 124)).T
    assert np.all((low < curve(weight[120:])) & (curve(weight[120:]) < high))
    assert high[0] - low[0] < 45 and np.all(np.diff(high - low) > 0)


def test_where_a_trend_is_cut_the_interval_still_holds_it():
    weight = np.r_[np.random.default_rng(4).uniform(30, 90, 120), 400, 3000, -20_000]
    table, y = pd.DataFrame({"weight": weight}), 5 * weight[:120] - 300 + 40 * AGE[:120]
    with warnings.catch_warnings(action="ignore"):  # of the shifted column
        model = el.TableEmbeddingRegressor().fit(table[:120], y)
        predictions, (low, high) = model.predict(table[120:]), model.predict_set(table[120:]).T
    assert predictions[0] == pytest.approx(predictions[1])  # so a slipped cell does bounded harm
    assert np.all((low < 5 * weight[120:] - 300) & (5 * weight[120:] - 300 < high))


@pytest.mark.parametrize("groups", [None, np.arange(120) // 10], ids=["by item", "by group"])
def test_a_clean_line_gets_a_true_error_and_narrow_intervals(groups):
    y = 30 * SIZE - 20 * AGE + np.random.default_rng(5).normal(0, 0.5, 900)
    model = el.EmbeddingRegressorCV(el.Features(TABLE), MAE).fit(KNOWN, y[KNOWN], groups=groups)
    low, high = model.predict_set(OTHERS).T
    assert -model.best_score_ == pytest.approx(np.abs(model.predict(OTHERS) - y[OTHERS]).mean(), rel=0.25)
    assert np.median(high - low) == pytest.approx(2 * 1.645 * 0.5, rel=0.35)
