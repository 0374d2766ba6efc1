"""The advice's time and memory on a large random graph."""

from __future__ import annotations

import tracemalloc
from collections.abc import Iterator
from typing import Any

import el_keras as el
from el_keras.evaluation.runner import Record, Study

from ..speed.synthetic import adjacency, random_edges
from .study import times, with_seconds

NODES, LABELS = 200_000, 400


class Scale(Study):
    name = "large"

    @property
    def groups(self) -> list[list[str]]:
        return [["scale"]]

    def settings(self) -> dict[str, Any]:
        return {"nodes": NODES, "labels": LABELS}

    def splits_of(self, method: str, splits: int) -> int:
        return 1

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        edges, classes = random_edges("planted", NODES, 10)
        model = el.EmbeddingClassifierCV(el.Graph(adjacency(edges, NODES)))
        _, seconds = with_seconds(lambda: model.fit(range(LABELS), classes[:LABELS]))
        tracemalloc.start()  # NumPy reports its arrays to it
        measures = list(times(model, range(1000), NODES - 1, seconds))
        measures.append(("megabytes", tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
        for measure, value in measures:
            yield {"task": self.name, "method": "scale", "split": split, "measure": measure, "value": value}
