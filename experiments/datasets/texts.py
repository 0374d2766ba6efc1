"""The public collections of labelled texts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from el_keras import Graph
from el_keras.evaluation.runner import fingerprint

from .fetch import fetch

# Encoding takes far longer than any fit, so two large collections are cut.
EMOTION_TRAINING = 2000  # the first ones, of 16,000
NEWS_STEP = 4  # every fourth of 7,600


@dataclass(frozen=True)
class Collection:
    title: str
    texts: list[str]
    labels: list[str]  # empty for a text without a label
    training: int | None = None  # where there is a test file, the number of texts before it
    graph: Graph | None = None
    names: dict[str, str] | None = None  # of the classes, where the file has numbers for them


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


def _messages(path: Path) -> list[list[str]]:
    table = pd.read_csv(path, sep=";", dtype=str, keep_default_na=False)
    return [list(table["text"]), list(table["label_name"])]


def _news(path: Path) -> list[list[str]]:
    table = pd.read_csv(path, names=["label", "title", "lead"], dtype=str, keep_default_na=False)
    return [list(table["title"] + ". " + table["lead"]), list(table["label"])]


def _numbered(*names: str, first: int = 0) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names, first)}


def _with_test_file(title: str, read: Callable[[Path], list[list[str]]], *names: str) -> Collection:
    (texts, labels), (test_texts, test_labels) = (_columns(name, read) for name in names)
    return Collection(title, texts + test_texts, labels + test_labels, len(texts))


def banking77() -> Collection:
    title = "Banking77, customers' questions by intent"
    return _with_test_file(title, _questions, "banking77/train.csv", "banking77/test.csv")


def trec() -> Collection:
    title = "TREC, questions by the kind of answer"
    found = _with_test_file(title, _sentences, "sentences/TREC.train.all", "sentences/TREC.test.all")
    return replace(
        found, names=_numbered("description", "entity", "abbreviation", "human", "location", "number")
    )


def customers() -> Collection:
    texts, labels = _columns("sentences/custrev.all", _sentences)
    title = "Sentences of customer reviews, for or against"
    return Collection(title, texts, labels, names=_numbered("negative", "positive"))


def emotion() -> Collection:
    title = f"Emotion, messages by feeling, with the first {EMOTION_TRAINING:,} of the training file"
    training, test = (_columns(f"emotion/{name}.txt", _messages) for name in ("train", "test"))
    texts, labels = (ours[:EMOTION_TRAINING] + theirs for ours, theirs in zip(training, test, strict=True))
    return Collection(title, texts, labels, EMOTION_TRAINING)


def ag_news() -> Collection:
    texts, labels = (column[::NEWS_STEP] for column in _columns("ag-news/test.csv", _news))
    names = _numbered("World", "Sports", "Business", "Sci/Tech", first=1)
    return Collection("AG News by section, every fourth item of the test file", texts, labels, names=names)


def hwu64() -> Collection:
    texts, labels, test_texts, test_labels = (
        _columns(f"hwu64/{part}/{name}", _lines)[0]
        for part in ("train_10", "test")
        for name in ("seq.in", "label")
    )
    title = "HWU64, requests to a home robot by intent, with the published 10 a class"
    return Collection(title, texts + test_texts, labels + test_labels, len(texts))


def abstracts() -> Collection:
    texts, labels, links = (
        _columns(f"cora-abstracts/{name}.txt", _lines)[0] for name in ("data", "group", "graph")
    )
    graph = Graph.from_edges(np.loadtxt(links, dtype=int).tolist(), ids=range(len(texts)))
    return Collection("Cora's abstracts and citations, by subject", texts, labels, graph=graph)


COLLECTIONS = (banking77, trec, customers, emotion, ag_news, hwu64, abstracts)
