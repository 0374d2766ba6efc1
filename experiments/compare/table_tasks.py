"""Tasks on related tables, with and without time. They have a result folder of their own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import el_keras as el
from el_keras.data.labels import Labels, class_samples, value_samples
from el_keras.evaluation.comparison import Method, Outcome, Resources, constant
from el_keras.evaluation.graph_methods import embedding_learner
from el_keras.evaluation.protocol import ABSOLUTE_ERROR, TRAINING_SHARE, Known, Share, Split, Splitter
from el_keras.evaluation.runner import fingerprint

from ..datasets import databases
from ..rivals.aggregates import featuretools_boosting, featuretools_matrix, forest_on_ours
from ..splitters import FIRST_DEVELOPMENT_SPLIT, PerClass
from .task import Data, Request, Task

FEATURETOOLS = "featuretools-boosting"
_NOTES = [
    "el-auto gets the tables as they are, and its seconds include following the keys. featuretools-boosting "
    "is scikit-learn's boosting on Featuretools' aggregates to a depth of two, with the same keys and times; "
    "its rounds, leaves and leaf size are tuned. Featuretools reads no free text. Each item's time is its "
    "cut-off; for bitcoin that is the start of the rating's day, since every distinct cut-off costs a pass "
    "over the tables. forest-on-our-numbers has no such handicap: it is a tuned forest on the dense "
    "aggregates that el-auto itself takes, without the ids, the words and the graph of keys.",
    "The tasks in time have one split, and so no standard error. Their validation part is the latest known "
    "labels. The Formula 1 tasks follow RelBench (Robinson and others 2024). Their labels were rebuilt from "
    "the Ergast tables: the numbers of items agree, but the labels were not compared with RelBench's files. "
    "For el-auto each is one Tables.ask, and the rivals get a table of the same questions. "
    "Their test items are all asked on 1 January 2010, and so see nothing from then on. In the tasks named "
    "-history they see all before their own date.",
]


@dataclass(frozen=True, eq=False)
class InTime:
    """The same periods in every split. A development split takes the validation period as its test."""

    parts: np.ndarray
    about: str

    def __call__(self, samples: Labels, number: int) -> Split:
        train, validation, test = (np.flatnonzero(self.parts == part) for part in range(3))
        if number < FIRST_DEVELOPMENT_SPLIT:
            return Split(train, validation, test)
        earlier, later = np.split(train, [int(len(train) * TRAINING_SHARE)])
        return Split(earlier, later, validation)

    def __str__(self) -> str:
        return self.about


def _ours(resources: Resources, known: Known) -> Outcome:
    question, asked = resources.data, resources.data.asked
    tables = asked.tables() if asked else el.Tables(question.tables, **question.arguments)
    return embedding_learner(Resources(asked or tables), known, lambda _: [tables])


METHODS: dict[str, Method] = {
    "el-auto": _ours,
    "constant": constant,
    FEATURETOOLS: featuretools_boosting,
    "forest-on-our-numbers": forest_on_ours,
}


def digest_of(question: databases.Question) -> str:
    cells = (pd.util.hash_pandas_object(table).to_numpy() for table in question.tables.values())
    return fingerprint(*cells, str(question.arguments))


def _load(
    read: Callable[[], databases.Question], known: Splitter | str, metric: str, usual: bool, request: Request
) -> Data:
    question, made = read(), {}
    labels, digest = question.labels, digest_of(question)
    samples = (value_samples if metric == ABSOLUTE_ERROR else class_samples)(np.arange(len(labels)), labels)
    splitter = InTime(np.asarray(question.parts), known) if isinstance(known, str) else known
    if FEATURETOOLS in request.methods if request.methods else usual:
        matrix, cost = featuretools_matrix(question, request.cache / f"featuretools-{digest}.npz")
        made["featuretools"] = matrix, cost["seconds"]
    settings = {
        "data_fingerprint": fingerprint(digest, samples.targets),
        "known": str(splitter),
        "metric": metric,
    }
    return Data(question.title, Resources(question, made), samples, settings, splitter)


def _task(
    read: Callable[[], databases.Question], known: Splitter | str, metric: str = "roc_auc", usual: bool = True
) -> Task:
    """`known` describes the periods of a task in time. Unless it is `usual`, Featuretools runs on request."""
    return Task(
        partial(_load, read, known, metric, usual),
        METHODS,
        splits=1 if isinstance(known, str) else 10,
        metric=metric,
        fewer={} if isinstance(known, str) else dict.fromkeys([FEATURETOOLS, "forest-on-our-numbers"], 5),
        on_request=[] if usual else [FEATURETOOLS],
        notes=_NOTES,
    )


_BEFORE = "the labels before 2010"
TASKS = {
    "dblp-areas": _task(databases.load_dblp, PerClass(10), "accuracy"),
    "imdb": _task(databases.load_imdb, Share(0.1), "accuracy"),
    "mutagenesis": _task(databases.load_mutagenesis, Share(0.7)),
    "groceries": _task(databases.load_groceries, Share(0.5)),
    "bitcoin": _task(databases.load_bitcoin, "the earliest 80% of the labels"),
    "f1-dnf": _task(partial(databases.load_f1, "dnf"), _BEFORE),
    "f1-top3": _task(partial(databases.load_f1, "top3"), _BEFORE),
    "f1-position": _task(partial(databases.load_f1, "position"), _BEFORE, ABSOLUTE_ERROR),
    "f1-dnf-history": _task(partial(databases.load_f1, "dnf", None), _BEFORE, usual=False),
    "f1-top3-history": _task(partial(databases.load_f1, "top3", None), _BEFORE, usual=False),
}
