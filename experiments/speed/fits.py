"""Measurements of fits on random data, within one process."""

import os
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy import sparse

import el_keras as el
from el_keras import _checks
from el_keras.evaluation.runner import Record

from .memory import peak_bytes
from .synthetic import Problem

NEW_ITEMS, NEW_LINKS = 21, 10


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the processor seconds that it took, with those of any command that it ran."""

    def clock() -> float:
        children = os.times()
        return time.process_time() + children.children_user + children.children_system

    started = clock()
    return work(), clock() - started


def warm_up(texts: bool = False) -> None:
    """Imports and compiled code are not timed."""
    # The second has enough labels for a head, and enough classes for the products with many columns.
    graphs = Problem(300, 220, columns=40), Problem(300, 120, classes=30)
    for problem in [Problem(60, 20, degree=0, texts=True)] if texts else graphs:
        _tuned(problem)


def _tuned(problem: Problem) -> tuple[Any, Record]:
    (weights, classes), rows = problem.graph(), problem.labelled
    values = problem.attributes(classes) if problem.columns else None
    inputs = problem.documents(classes) if problem.texts else np.arange(problem.nodes)

    def fit() -> Any:
        if problem.texts:
            others = np.delete(inputs, rows)
            return el.TextEmbeddingClassifier().fit(inputs[rows], classes[rows], unlabelled=others)
        links = [el.Graph(weights)] if problem.degree else []
        tables = [el.Features(values)] if problem.columns else []
        return el.EmbeddingClassifierCV([*links, *tables]).fit(rows, classes[rows])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the error shows what they would say
        model, seconds = timed(fit)
    record = {"seconds": seconds, "peak_bytes": peak_bytes()}
    return model, record | {"error": problem.error(model.predict(inputs), classes)}


def tuned_fit(problem: Problem) -> Record:
    """`added_bytes` leaves out the interpreter and the libraries, which would hide the growth."""
    warm_up(problem.texts)
    before = psutil.Process().memory_info().rss
    record = _tuned(problem)[1]
    return record | {"added_bytes": max(record["peak_bytes"] - before, 1)}


class _LookedUp:
    """Stands for an encoder that takes no time."""

    def __init__(self, texts: np.ndarray, vectors: np.ndarray) -> None:
        self._vectors = dict(zip(texts, vectors, strict=True))

    def encode(self, texts: list[str]) -> np.ndarray:
        return np.array([self._vectors[text] for text in texts])


def few_labels(unlabelled: int, classes: int = 4, each: int = 16) -> Record:
    """A text model with an encoder, whose own time is left out."""
    warm_up()
    size = classes * each
    problem = Problem(size + unlabelled, size, 0, 384, True, classes)
    y = np.arange(problem.nodes) % classes
    texts = problem.documents(y, words=20)
    model = el.TextEmbeddingClassifier(
        encoder=_LookedUp(texts, problem.attributes(y) + 2 * problem.centres[y])
    )
    model.fit(texts[:size], y[:size])  # compiles what only texts need
    seconds = timed(lambda: model.fit(texts[:size], y[:size], unlabelled=texts[size:]))[1]
    return {"seconds": seconds, "peak_bytes": peak_bytes()}


def new_item(problem: Problem) -> Record:
    """A fit, and then one item after another through the model as a file gives it back."""
    warm_up()
    model, record = _tuned(problem)
    with tempfile.TemporaryDirectory() as folder:
        el.save(model, Path(folder, "model.elk"))
        model, record["load_seconds"] = timed(lambda: el.load(Path(folder, "model.elk")))
    random = np.random.default_rng(0)

    def predict() -> Any:
        edges = [("new", node) for node in random.choice(problem.nodes, NEW_LINKS, replace=False).tolist()]
        row = el.Features(random.normal(size=(1, problem.columns)), ["new"]) if problem.columns else None
        return model.extend(edges, row).predict(["new"])

    first, *later = (timed(predict)[1] for _ in range(NEW_ITEMS))
    tracemalloc.start()  # NumPy reports its arrays to it
    predict()
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    weights = model.graph_or_losses[0].weights
    return record | {
        "first_seconds": first,
        "later_seconds": float(np.median(later)),
        "later_bytes": allocated,
        "graph_bytes": weights.data.nbytes + weights.indices.nbytes,
    }


def one_fit(problem: Problem, method: str) -> Record:
    """From a matrix to a prediction for every node, by `graphlearning` or by one Laplacian fit of ours."""

    def predict(weights: sparse.csr_array, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if method in ("laplace", "poisson"):
            peer = getattr(_checks.optional("graphlearning", "peers").ssl, method)
            return peer(sparse.csr_matrix(weights)).fit_predict(rows, labels)
        model = el.EmbeddingClassifier(el.Laplacian(el.Graph(weights)), surrogate=method).fit(rows, labels)
        return model.predict(model.ids_)

    def measure(each: Problem) -> Record:
        (weights, classes), rows = each.graph(), each.labelled
        predicted, seconds = timed(lambda: predict(weights, rows, classes[rows]))
        return {"seconds": seconds, "peak_bytes": peak_bytes(), "error": each.error(predicted, classes)}

    measure(Problem(1000, 50))  # imports and compiled code are not timed
    return measure(problem)
