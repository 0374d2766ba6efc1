"""The public collections of labelled texts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from el_keras import Graph
from el_keras.evaluation.runner import fingerprint

from .fetch import fetch


@dataclass(frozen=True)
class Collection:
    title: str
    texts: list[str]
    labels: list[str]  # empty for a text without a label
    training: int | None = None  # where there is a test file, the number of texts before it
    graph: Graph | None = None


def _columns(name: str, read: Callable[[Path], list[list[str]]]) -> list[list[str]]:
    def with_facts(path: Path) -> tuple[list[list[str]], dict[str, Any]]:
        columns = read(path)
        return columns, {"number of rows": len(columns[0]), "fingerprint": fingerprint(columns)}

    return fetch(name, with_facts)


def _lines(path: Path) -> list[list[str]]:
    with open(path, encoding="latin-1") as file:
        return [[line.strip() for line in file]]


def _sentences(path: Path) -> list[list[str]]:
    rows = [line.partition(" ") for line in _lines(path)[0]]
    return [[text.strip() for _, _, text in rows], [label for label, _, _ in rows]]


def _questions(path: Path) -> list[list[str]]:
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return [list(table["text"]), list(table["category"])]


def _with_test_file(title: str, read: Callable[[Path], list[list[str]]], *names: str) -> Collection:
    (texts, labels), (test_texts, test_labels) = (_columns(name, read) for name in names)
    return Collection(title, texts + test_texts, labels + test_labels, len(texts))


def banking77() -> Collection:
    title = "Banking77, customers' questions by intent"
    return _with_test_file(title, _questions, "banking77/train.csv", "banking77/test.csv")


def trec() -> Collection:
    title = "TREC, questions by the kind of answer"
    return _with_test_file(title, _sentences, "sentences/TREC.train.all", "sentences/TREC.test.all")


def customers() -> Collection:
    texts, labels = _columns("sentences/custrev.all", _sentences)
    return Collection("Sentences of customer reviews, for or against", texts, labels)


def abstracts() -> Collection:
    texts, labels, links = (
        _columns(f"cora-abstracts/{name}.txt", _lines)[0] for name in ("data", "group", "graph")
    )
    graph = Graph.from_edges(np.loadtxt(links, dtype=int).tolist(), ids=range(len(texts)))
    return Collection("Cora's abstracts and citations, by subject", texts, labels, graph=graph)


COLLECTIONS = (banking77, trec, customers, abstracts)
