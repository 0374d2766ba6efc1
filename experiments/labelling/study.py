"""One split of the labelling loop. The four measures share their fits."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import el_keras as el
from el_keras import _checks
from el_keras.evaluation.graph_methods import all_sources
from el_keras.evaluation.runner import Record, Study
from el_keras.model.model import Model
from el_keras.priors.base import symmetric_block
from el_keras.solvers.gaussian import GaussianFit

from ..compare.sentence_tasks import Lookup
from ..compare.task import Data
from ..rivals.texts import texts_of
from .rival import Rival, features_of

ROUNDS = 3
TEST_SHARE, TEXT_POOL = 0.3, 3000
FLIPPED, COVERAGE = 0.1, 0.9
TEXT_SPLITS = 3  # one takes a processor minute
EXPLAINED, SUGGESTED = 10, 20

Measures = Iterator[tuple[str, float]]


def with_seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    """In processor time."""
    started = time.process_time()
    return work(), time.process_time() - started


@dataclass(frozen=True)
class Split:
    """Only the items of `pool`, which is in random order, may be labelled."""

    data: Data
    pool: np.ndarray
    test: np.ndarray

    @property
    def of_texts(self) -> bool:
        return not isinstance(self.data.resources.data, el.Graph)

    @cached_property
    def y(self) -> np.ndarray:
        return self.data.samples.codes

    @cached_property
    def _texts(self) -> pd.Series:
        return pd.Series(texts_of(self.data.resources))

    def inputs(self, rows: np.ndarray) -> Any:
        return self._texts[rows] if self.of_texts else rows

    def _on_sources(self) -> Any:
        """Each model gets copies, so that none is spared the work of another."""
        resources = self.data.resources
        if not self.of_texts:
            return el.EmbeddingClassifierCV([copy(source) for source in all_sources(resources)])
        table = self._texts[self.pool].to_frame("text")
        return el.EmbeddingClassifierCV(el.Features(table, text=["text"], encoder=Lookup(resources)))

    def first(self, count: int) -> np.ndarray:
        return self._on_sources().suggest(count, among=self.pool)["id"].to_numpy()

    def fit(self, rows: np.ndarray, y: np.ndarray | None = None) -> Any:
        y = self.y[rows] if y is None else y
        if not self.of_texts:
            return self._on_sources().fit(rows, y)
        model = el.TextEmbeddingClassifier(encoder=Lookup(self.data.resources))
        return model.fit(self.inputs(rows), y, unlabelled=self.inputs(np.setdiff1d(self.pool, rows)))

    def accuracy(self, model: Any) -> float:
        return float(model.score(self.inputs(self.test), self.y[self.test]))


class Loop(Study):
    """`labels` is the number that random labelling gets. `training` counts the items before a test file."""

    def __init__(self, name: str, data: Data, labels: int, training: int | None = None) -> None:
        self.name, self.data, self.labels, self.training = name, data, labels, training

    @property
    def groups(self) -> list[list[str]]:
        return [["loop"]]

    def settings(self) -> dict[str, Any]:
        return {"data_fingerprint": self.data.settings["data_fingerprint"], "labels": self.labels}

    def splits_of(self, method: str, splits: int) -> int:
        return min(splits, TEXT_SPLITS) if self.training else splits

    @cached_property
    def _rival(self) -> Rival:
        return Rival(features_of(self.data.resources), len(np.asarray(self.data.samples.classes)))

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        random, size = np.random.default_rng(split), len(self.data.samples.rows)
        order = random.permutation(self.training or size)
        if self.training:
            parts = Split(self.data, order[:TEXT_POOL], np.arange(self.training, size))
        else:
            parts = Split(self.data, *np.split(order, [size - int(TEST_SHARE * size)]))
        known = parts.pool[: self.labels]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of items that no label reaches, and of few labels
            model, seconds = with_seconds(lambda: parts.fit(known))
            measures = [
                ("accuracy, random", parts.accuracy(model)),
                *times(model, parts.inputs(parts.test[:1000]), int(parts.pool[-1]), seconds),
                *_suggestions(parts, self.labels // 2),
                *_audits(parts, known, self._rival, random),
                *_explanations(parts, model, random),
                *_sets(parts, model, known, self._rival),
            ]
        for measure, value in measures:
            yield {"task": self.name, "method": "loop", "split": split, "measure": measure, "value": value}


def times(model: Any, inputs: Any, item: Any, fit_seconds: float) -> Measures:
    calls = {
        "suggest": lambda: model.suggest(SUGGESTED),
        "audit": model.audit,
        "explain": lambda: model.explain(item),
        "predict_set": lambda: model.predict_set(inputs),
    }
    yield "seconds, fit", fit_seconds
    for name, call in calls.items():
        yield f"time, {name}", with_seconds(call)[1] / fit_seconds


def _suggestions(split: Split, count: int) -> Measures:
    def by_margin(model: Any, known: np.ndarray, size: int) -> np.ndarray:
        others = np.setdiff1d(split.pool, known)
        best = np.sort(model.predict_proba(split.inputs(others)), axis=1)[:, -2:]
        return others[np.argsort(np.ptp(best, axis=1), kind="stable")[:size]]

    def by_suggest(model: Any, known: np.ndarray, size: int) -> np.ndarray:
        return model.suggest(size, among=split.pool)["id"].to_numpy()

    first = split.first(count // ROUNDS)
    start = split.fit(first)
    for name, choose in (("suggest", by_suggest), ("margin", by_margin)):
        model, known = start, first
        for number in range(2, ROUNDS + 1):
            known = np.concatenate([known, choose(model, known, count * number // ROUNDS - len(known))])
            model = split.fit(known)
        yield f"accuracy, {name}", split.accuracy(model)


def _audits(split: Split, known: np.ndarray, rival: Rival, random: np.random.Generator) -> Measures:
    flipped = random.permutation(len(known)) < round(FLIPPED * len(known))
    given = (split.y[known] + flipped * random.integers(1, rival.classes, len(known))) % rival.classes
    doubt = split.fit(known, given).audit().set_index("id")["doubt"][known]
    yield "auc, audit", roc_auc_score(flipped, doubt)
    rank, (_, probabilities) = (
        _checks.optional("cleanlab.rank", "cleanlab"),
        rival.cross_validated(known, given),
    )
    for method in ("self_confidence", "normalized_margin"):
        quality = rank.get_label_quality_scores(given, probabilities, method=method)
        yield f"auc, {method}", roc_auc_score(flipped, -quality)


def _explanations(split: Split, model: Any, random: np.random.Generator) -> Measures:
    """A removal is a refit under the same U and strength, without self-training."""
    fitted: Model = model._model
    samples, items = fitted.labels, split.pool[-EXPLAINED:]
    assert fitted.prior is not None
    block = symmetric_block(fitted.prior, np.append(samples.rows, fitted.items.rows(items)), np.float64)
    ids, everyone = [fitted.items.ids[row] for row in samples.rows], np.arange(len(samples.rows))

    def score(kept: np.ndarray, at: int, column: int) -> float:
        noise = np.full(len(kept), fitted.strength / 2)
        fit = GaussianFit.of(block[np.ix_(kept, kept)], noise, samples.targets[kept][:, [column]])
        return float((block[at, kept] @ fit.dual + fit.intercept)[0])

    gaps, roundings, moves = [], [], []
    for at, item in enumerate(items, len(ids)):
        found = model.explain(item)
        truth = model.decision_function(split.inputs(np.array([item]))).max()
        for table in (found.sources, found.items):
            gaps.append(abs(table["contribution"].sum() + found.baseline - truth))
            left = table.iloc[:, 0].isin(["(rounding)", "(approximation)"])
            roundings.append(table["contribution"][left].abs().sum())
        if len(found.items):  # else no label reaches the item
            column = list(model.classes_).index(found.label)
            removed = ids.index(found.items["id"][0]), random.choice(everyone)
            whole = score(everyone, at, column)
            moves.append([abs(whole - score(np.delete(everyone, each), at, column)) for each in removed])
    yield from (("gap", max(gaps)), ("rounding", max(roundings)))
    yield from zip(("move, top", "move, random"), np.mean(moves, axis=0), strict=True)


def _sets(split: Split, model: Any, known: np.ndarray, rival: Rival) -> Measures:
    truth, ours = split.y[split.test], model.predict_set(split.inputs(split.test), COVERAGE)
    yield "coverage, sets", float(np.mean([label in each for label, each in zip(truth, ours, strict=True)]))
    yield "size, sets", float(np.mean([len(each) for each in ours]))
    theirs, top = rival.conformal_sets(known, split.y[known], split.test, COVERAGE)
    yield "coverage, conformal", float(theirs[np.arange(len(truth)), truth].mean())
    yield "size, conformal", float(theirs.sum(axis=1).mean())
    yield "accuracy, rival", float(np.mean(top == truth))
