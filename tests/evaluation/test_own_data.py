import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import el_keras as el
from el_keras.data.items import Items
from el_keras.data.labels import value_samples
from el_keras.evaluation.comparison import Comparison, Resources
from el_keras.evaluation.graph_methods import embedding_learner
from el_keras.evaluation.own_data import comparison, matrix_of

IDS = [f"item{number}" for number in range(120)]
GROUP = np.arange(120) % 2


def people():
    random = np.random.default_rng(0)
    table = {
        "size": np.where(random.random(120) < 0.1, np.nan, 1e6 * (GROUP + random.normal(0, 0.2, 120))),
        "town": random.choice(["Ghent", "Oslo", None], 120),
        "joined": pd.to_datetime(random.integers(1000, size=120), unit="D").where(random.random(120) < 0.9),
        "paid": pd.array(random.choice([True, False, None], 120), dtype="boolean"),
        "note": [["late parcel", "wrong bill"][group] if random.random() < 0.8 else None for group in GROUP],
    }
    return pd.DataFrame(table, IDS)


@pytest.mark.parametrize("links", [False, True])
def test_every_method_with_the_features_learns_from_them(links, communities):
    noise = communities(100, ids=IDS[:100], inside=0.05, between=0.05)[0]
    study = comparison([noise] * links + [el.Features(people()[::-1], text="note")], IDS, GROUP)
    assert ("spectral-logistic" in study.methods) == links
    learners = ["el-auto", "attributes-logistic", "gradient-boosting"] + ["label-spreading"] * (not links)
    assert [record["method"] for record in study.run(0, learners) if record["error"] > 0.15] == []


def test_features_are_matched_by_id_and_an_absent_item_gets_the_mean():
    features = el.Features(pd.DataFrame({"size": [1.0, 5.0]}, ["b", "a"]))
    assert matrix_of(features, Items(3, ["a", "c", "b"]))[:, -1].tolist() == [5, 3, 1]


def test_other_features_get_other_records():
    words = sparse.random_array((120, 500), density=0.05, rng=0)
    tables = [el.Features(people()), el.Features(people().assign(size=0)), el.Features(words, IDS)]
    assert len({comparison([each], IDS, GROUP).settings()["data_fingerprint"] for each in tables}) == 3


def test_ours_gets_the_attributes_of_a_task_and_predicts_values(communities):
    attributes = np.random.default_rng(0).normal(size=(120, 2))
    resources = Resources(communities(120)[0], attributes=attributes)
    samples = value_samples(np.arange(120), 50 + 3 * attributes[:, 0])
    study = Comparison("", resources, samples, {"el-auto": embedding_learner}, {}, metric="r2")
    assert next(study.run(0, ["el-auto"]))["error"] < 0.1
