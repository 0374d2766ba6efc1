"""The estimators whose X is the table itself."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import el_keras as el
from el_keras.cli import main

random = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": np.where(random.random(150) < 0.1, np.nan, random.normal(size=150)),
        "town": random.choice(["Oslo", "Ghent", "Graz"], 150),
        "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=150), "D"),
    }
)
VALUES = TABLE["size"].fillna(0) + 2 * (TABLE["town"] == "Oslo") + random.normal(size=150) / 5
CLASSES = np.where(VALUES > 0.7, "high", "low")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([el.TableEmbeddingClassifier(), el.TableEmbeddingRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
def test_the_columns_are_those_of_the_fit():
    check_dataframe_column_names_consistency("TableEmbeddingRegressor", el.TableEmbeddingRegressor())


def test_it_is_the_learner_on_features_with_rows_for_ids():
    model = el.TableEmbeddingRegressor().fit(TABLE[:60], VALUES[:60], TABLE[60:120])
    on_ids = el.EmbeddingRegressorCV(el.Features(TABLE[:120])).fit(range(60), VALUES[:60])
    later = on_ids.extend(features=TABLE[120:])
    np.testing.assert_allclose(model.predict(TABLE[60:]), later.predict(range(60, 150)), atol=1e-4)
    np.testing.assert_allclose(model.predict_set(TABLE[120:]), later.predict_set(range(120, 150)), atol=1e-4)
    assert model.best_score_ == on_ids.best_score_ and model.suggest(3).equals(on_ids.suggest(3))
    assert model.explain(TABLE[130:131]).score == pytest.approx(later.explain(130).score, abs=1e-4)


def test_polars_gives_what_pandas_does_also_after_a_load(tmp_path):
    frame = pl.from_pandas(TABLE)
    expected = el.TableEmbeddingClassifier().fit(TABLE[:80], CLASSES[:80]).predict_proba(TABLE[80:])
    el.save(el.TableEmbeddingClassifier().fit(frame[:80], pl.Series(CLASSES[:80])), tmp_path / "model.elk")
    loaded = el.load(tmp_path / "model.elk")
    np.testing.assert_allclose(loaded.predict_proba(frame[80:]), expected, atol=1e-6)
    assert loaded.feature_names_in_.tolist() == ["size", "town", "since"]
    pd.testing.assert_frame_equal(el.Features(frame).table, el.Features(TABLE).table, check_dtype=False)


def test_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(
        FunctionTransformer(lambda rows: rows[["size", "town"]]), el.TableEmbeddingClassifier()
    )
    assert cross_val_score(pipeline, TABLE, CLASSES, cv=3).min() > 0.85


def test_the_command_predicts_with_a_saved_one(tmp_path):
    model, paths = (
        el.TableEmbeddingClassifier().fit(TABLE[:80], CLASSES[:80]),
        [tmp_path / name for name in ("m.elk", "new.csv", "out.csv")],
    )
    el.save(model, paths[0])
    TABLE[80:].to_csv(paths[1], index=False)
    assert main(["predict", str(paths[0]), f"--nodes={paths[1]}", f"--predictions={paths[2]}"]) == 0
    assert pd.read_csv(paths[2])["label"].tolist() == model.predict(TABLE[80:]).tolist()


def test_columns_that_are_named_by_numbers_are_matched_by_name():
    table = TABLE.set_axis([7, 8, 9], axis=1)
    model = el.TableEmbeddingRegressor().fit(table[:60], VALUES[:60], table[[9, 7, 8]][60:])
    np.testing.assert_array_equal(model.predict(table[[8, 9, 7]]), model.predict(table))
    assert len(el.plot_embedding(model).collections[0].get_offsets()) == 150


def test_a_time_of_day_is_a_number():
    table = pl.DataFrame({"at": [datetime.time(6, 30), None]})
    assert el.Features(table).table["at"].dt.total_seconds().tolist() == pytest.approx(
        [23400, np.nan], nan_ok=True
    )
