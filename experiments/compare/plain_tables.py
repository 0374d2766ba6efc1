"""The comparison on plain tables: each method's loss over CatBoost's, at three numbers of labels."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

import el_keras as el
from el_keras.evaluation.comparison import timed
from el_keras.evaluation.protocol import standard_error
from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import Record, Study, fingerprint, run_study

from ..datasets.plain_tables import FILES, load_plain
from ..datasets.single_tables import SingleTable
from ..extras import FromExtra
from ..plain_results import write_plain_results
from ..rivals import plain_tables as rivals
from ..splitters import PLAIN_SPLITS
from .task import Request

FOLDER = "compare-plain"
LABELS = (50, 300, 1500)
ROWS, TEST_ROWS, FEWEST_TEST_ROWS = 3500, 1000, 200
REFERENCE = "catboost-300"

_PROTOCOL = (
    f"Split k shuffles a table and takes its first {ROWS:,} rows. The first n are known, and the last "
    f"{TEST_ROWS:,} of the others are the test; a table needs n + {FEWEST_TEST_ROWS} rows, and known "
    "labels that are not all alike. The loss is the "
    "log loss with probabilities cut at 0.001, or for values the root of 1 − R². Each figure is a geometric "
    f"mean of a method's loss over that of {REFERENCE}, so lower is better. The standard error is over the "
    "splits. Seconds are the processor time of a fit and its predictions on one thread, as a geometric mean."
)
_METHODS = (
    "el-auto is the estimator with its defaults, and its time includes the cross-validation behind its "
    "reported score. It sees the other rows without their labels. catboost is CatBoost with its defaults, "
    "and catboost-300 has 300 iterations for its 1,000. extra-trees has 300 trees and is otherwise as "
    "scikit-learn sets it. linear is a ridge or logistic regression whose penalty is cross-validated. Both "
    "get one-hot categories, and the mean and a mark for a gap."
)


def _ours(table: pd.DataFrame, labels: np.ndarray, test: slice) -> np.ndarray:
    kind = el.EmbeddingRegressorCV if labels.dtype.kind == "f" else el.EmbeddingClassifierCV
    rows = np.arange(len(table))
    return rivals.fitted_answers(kind(el.Features(table)), rows[: len(labels)], labels, rows[test])


_catboost = partial(
    FromExtra, "el_keras_experiments.rivals.catboost_trees", extra="catboost", libraries=("catboost",)
)
# A method gets the table, the labels of its first rows, and the rows of the test.
METHODS: dict[str, Callable[..., Any]] = {
    "el-auto": _ours,
    REFERENCE: _catboost("short"),
    "catboost": _catboost("default"),
    "extra-trees": rivals.extra_trees,
    "linear": rivals.linear,
}


class PlainComparison(Study):
    def __init__(self, name: str, data: SingleTable) -> None:
        self.name, self.data = name, data

    @property
    def groups(self) -> list[list[str]]:
        return [[method] for method in METHODS]

    def settings(self) -> dict[str, Any]:
        cells = pd.util.hash_pandas_object(self.data.table.assign(label=self.data.labels)).to_numpy()
        return {"data_fingerprint": fingerprint(cells), "labels": LABELS}

    def stored_as(self, method: str) -> str:
        own = METHODS[method]
        return f"{method}-{fingerprint(own.versions())}" if isinstance(own, FromExtra) else method

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        order = np.random.default_rng(split).permutation(len(self.data.labels))[:ROWS]
        table, labels = self.data.table.iloc[order].reset_index(drop=True), self.data.labels[order]
        for method in methods:
            own = METHODS[method]
            work = own.load() if isinstance(own, FromExtra) else own
            for count in LABELS:
                if count + FEWEST_TEST_ROWS > len(table) or len(set(labels[:count])) < 2:
                    continue
                test = slice(max(count, len(table) - TEST_ROWS), None)
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # the loss shows what they would say
                    answers, seconds = timed(work, table, labels[:count], test)
                yield {
                    "task": self.name,
                    "method": method,
                    "labels": count,
                    "split": split,
                    "loss": _loss(answers, labels[:count], labels[test]),
                    "seconds": round(seconds, 4),
                }


def _loss(answers: np.ndarray, known: np.ndarray, truth: np.ndarray) -> float:
    if truth.dtype.kind == "f":
        return float(np.sqrt(1 - r2_score(truth, answers)))
    return rivals.log_loss(answers, np.unique(known), truth)


def compare_plain(
    folder: Path, request: Request, splits: int, tasks: Sequence[str], scheduler: str | None = None
) -> Document:
    """The reference runs whichever methods are asked for, since every figure needs it."""
    methods = [method for method in METHODS if method in (*(request.methods or METHODS), REFERENCE)]
    splits = min(splits, PLAIN_SPLITS)
    runs = {
        name: run_study(
            PlainComparison(name, load_plain(name)), folder, splits, request.jobs, methods, scheduler
        )
        for name in tasks
    }
    records = pd.concat([run.records for run in runs.values()], ignore_index=True)
    first = next(iter(runs.values())).details
    details = {
        **{key: first[key] for key in ("format", "versions", "machine", "splits", "methods")},
        "study": FOLDER,
        "all_methods": first["all_methods"] and len(runs) == len(FILES),
        "tasks": {name: run.details["settings"] for name, run in runs.items()},
    }
    extent = f"Tables: {len(runs)} of {len(FILES)}. Splits: {splits} of {PLAIN_SPLITS}."
    document = Document("Plain tables", [_PROTOCOL, _METHODS, extent, *loss_tables(records)])
    write_plain_results(folder, records, document, details)
    return document


def loss_tables(records: pd.DataFrame) -> Iterator[Table]:
    """One for each number of labels."""
    methods = list(records["method"].unique())
    for count, own in records.groupby("labels"):
        losses, seconds = (
            np.log(own.pivot(index=["task", "split"], columns="method", values=name)[methods])
            for name in ("loss", "seconds")
        )
        ratios = losses.sub(losses[REFERENCE], axis=0)
        rows = [
            [f"{task}: {FILES[task].title}", *(f"{ratio:.2f}" for ratio in np.exp(each.mean()))]
            for task, each in ratios.groupby("task", sort=False)
        ]
        by_split = np.exp(ratios.groupby("split").mean())
        overall = [
            _with_error(np.exp(ratios[each].mean()), standard_error(by_split[each])) for each in methods
        ]
        rows.append(["All tables (SE)", *overall])
        rows.append(["Seconds", *(f"{each:.2f}" for each in np.exp(seconds.mean()))])
        yield Table(f"{count:,} labels", ["Table", *methods], rows)


def _with_error(ratio: float, error: float) -> str:
    return f"{ratio:.3f}" if np.isnan(error) else f"{ratio:.3f} ({error:.3f})"
