"""One measurement on one graph. Each runs in a process of its own, so that its peak memory is its own."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse

import el_keras as el
from el_keras import _checks
from el_keras.evaluation.runner import Record
from el_keras.losses import Laplacian

from .memory import peak_bytes
from .synthetic import adjacency, random_edges

FITS: dict[str, dict[str, Any]] = {
    "el-squared": {"surrogate": "squared"},
    "el-squared-balanced": {"surrogate": "squared", "class_weight": "balanced", "budget": 1.0},
    "el-hinge": {},
}


_COMMAND = """
from el_keras.cli import main
from el_keras_experiments.speed.memory import peak_bytes
status = main()
print(peak_bytes())
raise SystemExit(status)
"""


def isolated(work: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "graphlearning", "el_keras.estimators.learners"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(work, *arguments).result()


def store(folder: Path, weights: sparse.csr_array, classes: np.ndarray) -> None:
    sparse.save_npz(folder / "weights.npz", weights, compressed=False)
    np.save(folder / "classes.npy", classes)
    links = sparse.triu(weights, format="coo")
    columns = {"source": links.row, "target": links.col} | (
        {"weight": links.data} if np.ptp(links.data) else {}
    )
    pd.DataFrame(columns).to_csv(folder / "edges.csv", index=False)


def _labelled(classes: np.ndarray, share: float) -> np.ndarray:
    order = np.random.default_rng(1).permutation(len(classes))
    return np.union1d(
        order[: int(share * len(classes))], [order[classes[order] == each][0] for each in (0, 1)]
    )


def _error(predicted: np.ndarray, classes: np.ndarray, labelled: np.ndarray) -> float:
    return float(np.delete(predicted != classes, labelled).mean())


class _Metered(Laplacian):
    """Adds up the seconds of its sparse products, and the bytes that they cannot avoid moving."""

    seconds = traffic = 0.0

    def _product(self, columns: np.ndarray) -> np.ndarray:
        matrix, started = self._matrix, time.perf_counter()
        image = super()._product(columns)
        self.seconds += time.perf_counter() - started
        self.traffic += matrix.data.nbytes + matrix.indices.nbytes + 2 * image.nbytes
        return image


def one_fit(folder: Path, method: str, share: float) -> Record:
    """From a matrix in memory to a prediction for every node."""

    def predict(weights: sparse.csr_array, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, Record]:
        if method not in FITS:
            peer = getattr(_checks.optional("graphlearning", "peers").ssl, method.removesuffix("-learning"))
            return peer(sparse.csr_matrix(weights)).fit_predict(rows, labels), {}
        loss = _Metered(el.Graph(weights))
        model = el.EmbeddingClassifier(loss, **FITS[method]).fit(rows, labels)
        return model.predict(model.ids_), {"product_seconds": loss.seconds, "traffic": loss.traffic}

    edges, classes = random_edges("planted", 1000, 10)
    predict(adjacency(edges, 1000), np.arange(50), classes[:50])  # imports and compiled code are not timed
    weights, classes = sparse.load_npz(folder / "weights.npz"), np.load(folder / "classes.npy")
    rows, started = _labelled(classes, share), time.perf_counter()
    predicted, metered = predict(weights, rows, classes[rows])
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "peak_bytes": peak_bytes(),
        "error": _error(predicted, classes, rows),
        **metered,
    }


def command(folder: Path, method: str, share: float) -> Record:
    """`el-keras fit` with its defaults, as a new process, from two CSV files to its outputs."""
    classes = np.load(folder / "classes.npy")
    rows = _labelled(classes, share)
    pd.DataFrame({"id": rows, "label": classes[rows]}).to_csv(folder / "labels.csv", index=False)
    files = {
        "edges": "edges.csv",
        "labels": "labels.csv",
        "model": "model.elk",
        "predictions": "predictions.csv",
    }
    options = [f"--{option}={folder / name}" for option, name in files.items()]
    started = time.perf_counter()
    ended = subprocess.run([sys.executable, "-c", _COMMAND, "fit", *options], capture_output=True, text=True)
    if ended.returncode:
        raise ValueError(f"el-keras fit ended with status {ended.returncode}: {ended.stderr}")
    record = {"seconds": time.perf_counter() - started, "peak_bytes": int(ended.stdout.split()[-1])}
    predicted = pd.read_csv(folder / "predictions.csv", index_col="id")["label"].reindex(range(len(classes)))
    return {**record, "error": _error(predicted.to_numpy(), classes, rows)}


def keras_epoch(folder: Path, method: str, share: float) -> Record:
    """The second epoch of ten batches at p = 32 and lambda2 = 1, with the callback or a plain Embedding."""
    import keras

    loss = _Metered(el.Graph(sparse.load_npz(folder / "weights.npz")), normalized=True)
    classes, plain = np.load(folder / "classes.npy"), method == "keras-plain"
    rows = _labelled(classes, share)
    layer = keras.layers.Embedding(len(classes), 32) if plain else el.ConstrainedEmbedding(loss, 32)
    model = keras.Sequential([keras.Input((), dtype="int32"), layer, keras.layers.Dense(1)])
    model.compile("adam", "hinge")
    options = {
        "batch_size": -(-len(rows) // 10),
        "verbose": 0,
        "callbacks": [] if plain else [el.EmbeddingProjection(1.0)],
    }
    for _ in range(2):
        loss.seconds, loss.traffic, started = 0.0, 0.0, time.perf_counter()
        model.fit(rows, 2.0 * classes[rows, None] - 1, **options)
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "peak_bytes": peak_bytes(),
        "product_seconds": loss.seconds,
        "traffic": loss.traffic,
    }


def bandwidth() -> float:
    """Bytes a second, when every core streams through an array far larger than its cache."""
    arrays = [np.ones(25_000_000) for _ in range(min(joblib.cpu_count(), 8))]
    with ThreadPoolExecutor(len(arrays)) as pool:
        started = time.perf_counter()
        list(pool.map(lambda array: [array.max() for _ in range(5)], arrays))
    return 5 * sum(array.nbytes for array in arrays) / (time.perf_counter() - started)
