"""The time that reasons take, on a table and on related tables."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import make_classification

import el_keras as el
from el_keras.evaluation.runner import Record, Study
from el_keras.labelling.reasons import counted, main_reasons

from ..speed.tables import invented_shop
from .study import with_seconds

ITEMS, COLUMNS, ORDERS = 1000, 20, 50_000
TASKS = {"table": ("table", 1000), "table, few labels": ("table", 100), "related tables": ("shop", 1000)}


class Reasons(Study):
    def __init__(self, name: str) -> None:
        self.name, (self.kind, self.labels) = name, TASKS[name]

    @property
    def groups(self) -> list[list[str]]:
        return [["reasons"]]

    def settings(self) -> dict[str, Any]:
        return {"labels": self.labels, "items": ITEMS}

    def splits_of(self, method: str, splits: int) -> int:
        return 1

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        with warnings.catch_warnings(action="ignore"):
            self._measures(100)  # loads the libraries and the compiled code
            measures = self._measures(self.labels)
        for measure, value in measures.items():
            yield {"task": self.name, "method": "reasons", "split": 0, "measure": measure, "value": value}

    def _measures(self, labels: int) -> dict[str, float]:
        source: Any
        if self.kind == "table":
            table, y = make_classification(labels + ITEMS, COLUMNS, n_informative=5, random_state=0)
            source = el.Features(table)
        else:
            shop = invented_shop(ORDERS, 4 * ITEMS)
            source, y = el.Tables(shop.tables, **shop.arguments), shop.labels
        known = np.random.default_rng(0).permutation(len(source) - ITEMS)[:labels]
        model = el.EmbeddingClassifierCV(source)
        seconds = with_seconds(lambda: model.fit([source.ids[row] for row in known], y[known]))[1]
        fitted, rows = model._locate(source.ids[-ITEMS:])
        return {
            "seconds, fit": seconds,
            "time, counted": with_seconds(lambda: counted(fitted))[1] / seconds,
            "time, reasons": with_seconds(lambda: main_reasons(fitted, rows, 3))[1] / seconds,
        }
