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
    parts: list[str | Table] = [
        _accuracy_table(scores),
        _accuracy_note(scores),
        _time_table(times, nodes),
        _time_note(),
    ]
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
    rows = [[task, *(f"{each:.1f}" for each in row)] for task, row in means.iterrows()]
    caption = f"Accuracy in percent, the mean of {scores['split'].nunique()} splits"
    return Table(caption, ["Task", *means.columns], rows)


def _accuracy_note(scores: pd.DataFrame) -> str:
    behind = (scores["Linear solution"] - scores[list(BATCHES)].min(axis=1)).max()
    return (
        "Cora has 20 labels a class, LastFM 10% of its labels and Airports 70%. The estimator is "
        "EmbeddingClassifierCV. The linear solution is EmbeddingClassifier with its loss_ and best_params_, "
        "which lacks its self-training and trees. The other columns are the layer under that loss_, with "
        f"{DIMENSION} dimensions and a softmax, trained by Adam({LEARNING_RATE}) for {EPOCHS} epochs. On a "
        f"single split, the linear solution's largest lead over the layer is {behind:.1f} points."
    )


def _time_table(times: pd.DataFrame, nodes: int) -> Table:
    rows = []
    for case, part in times.groupby(["head", "order"], sort=False):
        first, later = part.iloc[0], part.iloc[1:][["plain", "ours"]].median()
        figures = f"{later['plain']:.2f}", f"{later['ours']:.2f}", f"{later['ours'] / later['plain']:.1f}"
        rows.append([*case, *figures, f"{first['plain']:.1f}, {first['ours']:.1f}"])
    header = ["Head", "Batches", "Plain Embedding", "The layer", "Ratio", "First epochs"]
    return Table(f"Processor seconds of an epoch on {nodes:,} nodes", header, rows)


def _time_note() -> str:
    return (
        "An epoch is one call of fit, with Adam and 10 batches. The graph is random, with two planted "
        "communities, a mean degree of 10 and 1% of its nodes labelled. The loss is the normalised "
        f"Laplacian, in {DIMENSION} dimensions. The two layers take turns, and the figures are medians of "
        f"the {TIMED_EPOCHS} epochs after the first. The last column has each layer's first epoch, which "
        f"also traces the model and prepares the loss. Processor: {machine()['processor']}."
    )
