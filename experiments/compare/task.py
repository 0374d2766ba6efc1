"""What a task of the comparison is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from el_keras.data.labels import Labels
from el_keras.evaluation.comparison import Method, Resources
from el_keras.evaluation.protocol import Share, Splitter


@dataclass(frozen=True)
class Request:
    """What the user asked for, as far as the loading of a task depends on it."""

    cache: Path
    vectors: str = "sample"
    jobs: int | None = None
    methods: Sequence[str] | None = None


@dataclass(frozen=True)
class Data:
    """A task's data, loaded."""

    about: str  # for the table's caption
    resources: Resources  # the inputs of all items, and no label
    samples: Labels  # all labels
    settings: dict[str, Any]  # fingerprints of the above; stored records are reused while these stay the same
    splitter: Splitter = field(default_factory=Share)


@dataclass(frozen=True)
class Task:
    """A method is a function of `(resources, known)` that returns a row of scores for every item."""

    load: Callable[[Request], Data]
    methods: Mapping[str, Method]
    splits: int = 10
    metric: str = "accuracy"
    fewer: Mapping[str, int] = field(default_factory=dict)  # the splits of a slow rival
    on_request: Sequence[str] = ()  # methods so slow on this task that they run only when named
    ablations: Mapping[str, Method] = field(default_factory=dict)  # variants of ours, on two splits
    notes: Sequence[str] = ()  # paragraphs for the report; one that several tasks share stands once
    paper: tuple[float, float] = (np.nan, np.nan)  # the paper's best error, and its standard error

    @property
    def table(self) -> dict[str, Method]:
        return {**self.methods, **self.ablations}

    @property
    def usual(self) -> list[str]:
        return [method for method in self.table if method not in self.on_request]

    def splits_of(self, method: str) -> int:
        return 2 if method in self.ablations else self.fewer.get(method, self.splits)
