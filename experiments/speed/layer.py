"""The Keras layer under `EmbeddingProjection()`: its accuracy at three batch sizes, and an epoch's time."""

import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from tqdm import tqdm

import el_keras as el
from el_keras import _checks
from el_keras._atomic import write_text
from el_keras.data.labels import class_samples
from el_keras.evaluation.protocol import Share, Splitter
from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import Record, machine

from ..datasets.nodes import Nodes, load_airports, load_cora, load_lastfm
from ..splitters import PerClass
from .synthetic import adjacency, random_edges

DIMENSION, EPOCHS, LEARNING_RATE = 32, 100, 0.01
BATCHES = {"Batch 16": 16, "Batch 128": 128, "Full batch": None}
MOST_POINTS_LOST, MOST_TIMES_SLOWER = 2.0, 2.0
HEADS = {"1 output": (1,), "10 classes": (10,), "64 ReLU units, 10 classes": (64, 10)}
# Earlier solves serve best if each epoch has the same batches.
ORDERS = ("The same", "Shuffled anew")
TIMED_EPOCHS = 5


def run_layer_benchmark(folder: Path, nodes: int, splits: int = 3) -> Document:
    _checks.count("nodes", nodes, 10_000)
    tasks: dict[str, tuple[Nodes, Splitter]] = {
        "Cora": (load_cora(), PerClass(20)),
        "LastFM": (load_lastfm(), Share(0.1)),
        "Airports": (load_airports(), Share(0.7)),
    }
    units = [(name, number) for name in tasks for number in range(_checks.count("splits", splits))]
    scores = pd.DataFrame(
        {"task": name, "split": number, **accuracies(*tasks[name], number)}
        for name, number in tqdm(units, "layer", unit="split")
    )
    times = pd.DataFrame(epoch_times(nodes))
    parts: list[str | Table] = [_accuracy_table(scores), _time_table(times, nodes), machine()["processor"]]
    document = Document("The Keras layer", parts)
    write_text(folder / "accuracy.csv", scores.to_csv(index=False))
    write_text(folder / "epochs.csv", times.to_csv(index=False))
    write_text(folder / "table.md", document.markdown())
    return document


def accuracies(data: Nodes, splitter: Splitter, number: int) -> Record:
    """Percentages on one split: the tuned estimator, the linear solution under its `loss_`, and the layer."""
    classes = np.unique(data.labels, return_inverse=True)[1]
    split = splitter(class_samples(np.arange(len(classes)), classes), number)
    known, test = np.r_[split.train, split.validation], split.test
    sources = [data.graph] if data.attributes is None else [data.graph, el.Features(data.attributes)]
    tuned = el.EmbeddingClassifierCV(sources).fit(known, classes[known])
    linear = el.EmbeddingClassifier(tuned.loss_, **tuned.best_params_).fit(known, classes[known])
    predicted = {"Estimator": tuned.predict(test), "Linear solution": linear.predict(test)}
    for name, size in BATCHES.items():
        keras.utils.set_random_seed(number)
        layer = el.ConstrainedEmbedding(tuned.loss_, DIMENSION)
        model = _model(layer, (classes.max() + 1,), keras.optimizers.Adam(LEARNING_RATE))
        options = {"batch_size": size or len(known), "epochs": EPOCHS, "verbose": 0}
        model.fit(layer.rows(known), classes[known], callbacks=[el.EmbeddingProjection()], **options)
        predicted[name] = keras.ops.convert_to_numpy(model(layer.rows(test))).argmax(axis=1)
    return {name: 100 * float(np.mean(each == classes[test])) for name, each in predicted.items()}


def epoch_times(nodes: int) -> Iterator[Record]:
    """Processor seconds of `fit` for one epoch of ten batches, with the two layers taking turns.

    The seconds by the clock serve on a GPU, whose work the processor's time leaves out.
    """
    edges, sides = random_edges("planted", nodes, 10)
    loss = el.Laplacian(el.Graph(adjacency(edges, nodes)), normalized=True)
    random = np.random.default_rng(1)
    rows = random.permutation(nodes)[: nodes // 100]
    for (head, widths), order in product(HEADS.items(), ORDERS):
        labels = sides[rows] if widths[-1] == 1 else sides[rows] + 2 * random.integers(5, size=len(rows))
        plain = _model(keras.layers.Embedding(nodes, DIMENSION), widths, "adam")
        ours = _model(el.ConstrainedEmbedding(loss, DIMENSION), widths, "adam")
        for epoch in range(1 + TIMED_EPOCHS):
            record: Record = {"head": head, "order": order, "epoch": epoch}
            taken = np.arange(len(rows)) if order == ORDERS[0] else random.permutation(len(rows))
            options = {"batch_size": -(-len(rows) // 10), "shuffle": False, "verbose": 0}
            for name, model, callbacks in (("plain", plain, []), ("ours", ours, [el.EmbeddingProjection()])):
                started, by_clock = time.process_time(), time.perf_counter()
                model.fit(rows[taken], labels[taken], callbacks=callbacks, **options)
                record[name] = time.process_time() - started
                record[f"{name}_by_clock"] = time.perf_counter() - by_clock
            yield record


def _model(embedding: Any, widths: tuple[int, ...], optimizer: Any) -> Any:
    binary, hidden = widths[-1] == 1, [keras.layers.Dense(width, "relu") for width in widths[:-1]]
    last = keras.layers.Dense(int(widths[-1]), "sigmoid" if binary else "softmax")
    model = keras.Sequential([keras.Input((), dtype="int32"), embedding, *hidden, last])
    model.compile(optimizer, "binary_crossentropy" if binary else "sparse_categorical_crossentropy")
    return model


def _accuracy_table(scores: pd.DataFrame) -> Table:
    means = scores.drop(columns="split").groupby("task", sort=False).mean()
    lost = means["Linear solution"] - means[list(BATCHES)].min(axis=1)
    rows = [
        [task, *(f"{each:.1f}" for each in row), "yes" if lost[task] <= MOST_POINTS_LOST else "no"]
        for task, row in means.iterrows()
    ]
    caption = f"Accuracy in percent, the mean of {scores['split'].nunique()} splits"
    return Table(caption, ["Task", *means.columns, f"Within {MOST_POINTS_LOST:g} points"], rows)


def _time_table(times: pd.DataFrame, nodes: int) -> Table:
    rows = []
    for case, part in times.groupby(["head", "order"], sort=False):
        first, later = part.iloc[0], part.iloc[1:][["plain", "ours"]].median()
        ratio = later["ours"] / later["plain"]
        figures = f"{later['plain']:.2f}", f"{later['ours']:.2f}", f"{ratio:.1f}"
        met = "yes" if ratio <= MOST_TIMES_SLOWER else "no"
        rows.append([*case, *figures, met, f"{first['plain']:.1f}, {first['ours']:.1f}"])
    header = [
        "Head",
        "Batches",
        "Plain Embedding",
        "The layer",
        "Ratio",
        f"At most {MOST_TIMES_SLOWER:g}",
        "First epochs",
    ]
    return Table(f"Processor seconds of an epoch on {nodes:,} nodes", header, rows)
