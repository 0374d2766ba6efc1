"""Tasks on one table, with few labels."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import el_keras as el
from el_keras.data.labels import class_samples, value_samples
from el_keras.evaluation.comparison import Method, Outcome, Resources, constant
from el_keras.evaluation.graph_methods import embedding_learner
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.runner import fingerprint

from ..datasets import single_tables
from ..extras import FromExtra
from ..splitters import Counted
from .task import Data, Request, Task

_NOTE = (
    "On the single tables every method gets the columns as pandas reads them. skrub-boosting is skrub's "
    "tabular_pipeline with its boosting, untuned. The other two take skrub's encoding of all rows, and are "
    "tuned on three folds: the leaves and rounds of the trees, or the penalty of a linear model."
)


def _ours(resources: Resources, known: Known) -> Outcome:
    features = el.Features(resources.data)
    return embedding_learner(Resources(features), known, lambda _: [features])


_skrub = partial(FromExtra, "el_keras_experiments.rivals.single_tables", extra="skrub", libraries=("skrub",))
METHODS: dict[str, Method] = {
    "el-auto": _ours,
    "constant": constant,
    "skrub-boosting": _skrub("boosting"),
    "skrub-tuned-boosting": _skrub("tuned_boosting"),
    "skrub-linear": _skrub("linear"),
}


def _load(read: Callable[[], single_tables.SingleTable], metric: str, request: Request) -> Data:
    found, splitter = read(), Counted(300, 1000)
    samples = (value_samples if metric == "r2" else class_samples)(np.arange(len(found.labels)), found.labels)
    cells = pd.util.hash_pandas_object(found.table).to_numpy()
    settings = {
        "data_fingerprint": fingerprint(cells, samples.targets),
        "known": str(splitter),
        "metric": metric,
    }
    return Data(found.title, Resources(found.table), samples, settings, splitter)


TASKS = {
    name: Task(
        partial(_load, read, metric), METHODS, metric=metric, fewer={"skrub-tuned-boosting": 5}, notes=[_NOTE]
    )
    for name, read, metric in (
        ("employee-salaries", single_tables.load_salaries, "r2"),
        ("midwest-survey", single_tables.load_midwest, "accuracy"),
        ("wine-pl", single_tables.load_wines, "r2"),
    )
}
