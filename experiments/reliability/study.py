"""One draw of labels: what the fit reports, beside what is true of the unlabelled items."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer

from el_keras.evaluation.runner import Record, Study

from .worlds import WORLDS, World

COVERAGE = 0.9
CLASS_LABELS = 20  # the fewest with which a class's own coverage is judged
FEWER_DRAWS = 30
_ROUNDS = 3
_SLOW = ("airports", "cora")


class Cell(NamedTuple):
    world: str
    way: str  # "random", "suggested", "even", or "first" for the first items
    labels: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


_MAIN = ("weak", "rare", "uneven-noise", "cancer", "diabetes", "airports", "cora", "coins")
CELLS = [
    *(
        Cell(world, "random", labels)
        for world in _MAIN
        for labels in (20, 50, 150, 500)
        if (world, labels) != ("diabetes", 500)  # it has 442 patients
    ),
    *(
        Cell(world, "suggested", 60)
        for world in ("weak", "uneven-noise", "cancer", "diabetes", "airports", "cora")
    ),
    *(Cell(world, "suggested", 150) for world in ("weak", "cancer", "airports")),
    Cell("noisy-cora", "suggested", 120),
    *(Cell(world, "even", 40) for world in ("lopsided", "cancer", "airports")),
    Cell("cora", "even", 140),
    *(Cell(world, "even", 30) for world in ("five-classes", "useless-graph")),
    *(Cell(world, "first", labels) for world in ("patients", "payments") for labels in (150, 500)),
]


def labelled_rows(world: World, cell: Cell, random: np.random.Generator) -> np.ndarray:
    """A draw with a single class is drawn again, since there is nothing to fit."""
    if cell.way == "first":
        return np.arange(cell.labels)
    order = random.permutation(len(world.y))
    if cell.way == "even":
        classes = np.unique(world.y)
        return np.concatenate(
            [order[world.y[order] == each][: cell.labels // len(classes)] for each in classes]
        )
    rows = order[: cell.labels // _ROUNDS if cell.way == "suggested" else cell.labels]
    if len(np.unique(world.y[rows])) < 2:
        return labelled_rows(world, cell, random)
    while len(rows) < cell.labels:
        more = world.estimator().fit(rows, world.y[rows]).suggest(cell.labels // _ROUNDS)["id"]
        rows = np.concatenate([rows, more])
    return rows


def measure(cell: Cell, draw: int) -> dict[str, Any]:
    random = np.random.default_rng([draw, cell.labels])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        world = WORLDS[cell.world](random)
        rows = labelled_rows(world, cell, random)
        caught.clear()
        started = time.process_time()
        model = world.estimator().fit(rows, world.y[rows])
    seconds, others = time.process_time() - started, np.setdiff1d(np.arange(len(world.y)), rows)
    truth, sets = world.y[others], model.predict_set(others, COVERAGE)
    true = float(get_scorer(world.scoring)(model, others, truth))
    low, high = model.score_interval_
    found = {
        "true": true,
        "reported": model.best_score_,
        "in_range": float(low <= true <= high),
        "range": high - low,
        "warned": float(any("no better" in str(each.message) for each in caught)),
        "seconds": round(seconds, 3),
    }
    if world.scoring == "r2":
        covered = (sets[:, 0] <= truth) & (truth <= sets[:, 1])
        return found | {"coverage": covered.mean(), "size": np.mean(np.ptp(sets, axis=1)) / truth.std()}
    covered = np.array([label in each for label, each in zip(truth, sets, strict=True)])
    probabilities = model.predict_proba(others)
    right = model.classes_[probabilities.argmax(axis=1)] == truth
    found |= {
        "coverage": covered.mean(),
        "size": np.mean([len(each) for each in sets]),
        "overconfidence": probabilities.max(axis=1).mean() - right.mean(),
    }
    classes, counts = np.unique(world.y[rows], return_counts=True)
    if world.scoring == "balanced_accuracy" and counts.min() >= CLASS_LABELS:
        found |= {f"coverage_of_{each}": covered[truth == each].mean() for each in classes}
    return found


@dataclass
class Reliability(Study):
    name: str = "reliability"

    @property
    def groups(self) -> list[list[str]]:
        return [[cell.name] for cell in CELLS]

    def settings(self) -> dict[str, Any]:
        return {"coverage": COVERAGE, "rounds": _ROUNDS}

    def splits_of(self, method: str, splits: int) -> int:
        """Few labels give noisy figures, and are also the quickest to fit."""
        cell = _cell(method)
        return (
            splits
            if cell.labels < 150 and cell.way == "random" and cell.world not in _SLOW
            else min(splits, FEWER_DRAWS)
        )

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        for method in methods:
            cell = _cell(method)
            yield {"method": method, **cell._asdict(), "split": split, **measure(cell, split)}


def _cell(name: str) -> Cell:
    return next(cell for cell in CELLS if cell.name == name)
