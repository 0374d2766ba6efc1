"""A fair comparison: every method gets the same labels, the same way of choosing, and a refit."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from el_keras.data.labels import REGRESSION, Labels
from el_keras.evaluation.protocol import Apart, Known, Share, Splitter, score
from el_keras.evaluation.runner import Record, Study
from el_keras.evaluation.verdicts import verdict, winner

Outcome = tuple[np.ndarray, dict[str, Any]]  # a row of scores for every item, and what was chosen


class Resources:
    """What methods derive from the data without labels: made once, and charged to every fit that uses it."""

    def __init__(
        self, data: Any, made: Mapping[str, tuple[Any, float]] | None = None, attributes: Any = None
    ) -> None:
        self.data, self._made = data, dict(made or {})
        self.attributes = attributes  # beside a graph: an array or a sparse matrix, with a row for each node
        self.used: set[str] = set()
        self.spent = 0.0

    def get(self, name: str, make: Callable[[Any], Any]) -> Any:
        if name not in self._made:
            self._made[name] = timed(make, self.data)
            self.spent += self._made[name][1]
        self.used.add(name)
        return self._made[name][0]

    def charge(self) -> float:
        """The seconds that a fit from scratch would have added to those just measured."""
        extra = sum(self._made[name][1] for name in self.used) - self.spent
        self.used, self.spent = set(), 0.0
        return extra


Method = Callable[[Resources, Known], Outcome]


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the processor seconds that it took.

    A worker has one thread, so other work does not count.
    """
    started = time.process_time()
    return function(*arguments), time.process_time() - started


def tune(
    known: Known,
    settings: Iterable[dict[str, Any]],
    fit: Callable[..., np.ndarray],
    folds: int = 1,
    **ladders: Sequence[Any],
) -> Outcome:
    """Choose the setting and the threshold on validation, then refit.

    `settings` are only the start. The search goes on until the winner's neighbours on each of the `ladders`
    have been tried, so that no rival loses for a grid that ends too soon.
    Scores are standardised over the items without a label, so that the threshold carries over to the refit.
    Where labels are few, `folds` above 1 choose by cross-validation, in place of the validation part.
    """

    def standardised(samples: Labels, setting: dict[str, Any]) -> np.ndarray:
        scores = np.asarray(fit(samples, **setting), dtype=np.float64)
        scores = scores.reshape(len(scores), -1)
        if samples.kind == REGRESSION:
            return scores
        if scores.shape[1] == 2:
            scores = scores[:, 1:] - scores[:, :1]
        unlabelled = np.delete(scores, samples.rows, axis=0)
        spread = np.sqrt(unlabelled.var(axis=0).mean())
        return (scores - unlabelled.mean(axis=0)) / (spread if spread > 1e-12 else 1.0)

    pairs = known.folds(folds)
    judge, waiting = partial(verdict, joined([part for _, part in pairs]), known.metric), list(settings)
    listed, held, verdicts = [], [], []
    while waiting:
        for setting in waiting:
            listed.append(setting)
            held.append(np.vstack([standardised(train, setting)[part.rows] for train, part in pairs]))
            verdicts.append(judge(held[-1]))
        best = winner(verdicts)
        waiting = [setting for setting in _neighbours(listed[best], ladders) if setting not in listed]
    found = judge(held[best], finely=True)
    chosen = {"setting": describe(listed[best]), "validation_error": 1 - found.score}
    return standardised(known.both, listed[best]) + found.shift, chosen


def joined(parts: Sequence[Labels]) -> Labels:
    fields = ("rows", "targets", "weights")
    merged: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in fields
    }
    return replace(parts[0], **merged)


def _neighbours(setting: dict[str, Any], ladders: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    for name, ladder in ladders.items():
        rung = ladder.index(setting[name])
        yield from (
            {**setting, name: ladder[other]} for other in (rung - 1, rung + 1) if 0 <= other < len(ladder)
        )


def describe(setting: Mapping[str, Any]) -> str:
    return " ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in setting.items()
    )


def constant(resources: Resources, known: Known) -> Outcome:
    return np.tile(known.both.mean, (len(resources.data), 1)), {}


class Comparison(Study):
    """`samples` holds all the labels, in the order in which they are split."""

    def __init__(
        self,
        name: str,
        resources: Resources,
        samples: Labels,
        table: Mapping[str, Method],
        settings: dict[str, Any],
        splitter: Splitter | None = None,
        metric: str = "accuracy",
    ) -> None:
        self.splitter, self.metric = splitter or Share(), metric
        self.name, self.resources, self.samples, self.table = name, resources, samples, dict(table)
        self._settings = settings

    @property
    def groups(self) -> list[list[str]]:
        return [[method] for method in self.table]

    def settings(self) -> dict[str, Any]:
        return self._settings

    def prepared(self, method: str) -> Method:
        """The method, ready to run. The time that this takes is not counted."""
        return self.table[method]

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        parts = self.splitter(self.samples, split)
        structure = self.splitter.structure if isinstance(self.splitter, Apart) else None
        known, test = Known.of(self.samples, parts, self.metric, structure), self.samples.take(parts.test)
        for method in methods:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the table shows what they would say
                (scores, chosen), seconds = timed(self.prepared(method), self.resources, known)
            yield {
                "task": self.name,
                "method": method,
                "p": 0,
                "depth": 0,
                "split": split,
                **score(test, scores, self.metric),
                **chosen,
                "seconds": round(seconds + self.resources.charge(), 3),
            }
