"""The public benchmarks on which graph networks are compared: links, mostly with attributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from el_keras.data.labels import class_samples, value_samples
from el_keras.evaluation.boosting import gradient_boosting
from el_keras.evaluation.comparison import Method, Resources, constant
from el_keras.evaluation.graph_methods import embedding_learner
from el_keras.evaluation.protocol import Share, Splitter
from el_keras.evaluation.runner import fingerprint

from ..datasets import nodes
from ..rivals import NETWORKS, NETWORKS_NOTE
from ..splitters import PerClass
from .task import Data, Request, Task

METHODS: dict[str, Method] = {
    "el-auto": embedding_learner,
    "constant": constant,
    **NETWORKS,
    "gradient-boosting": gradient_boosting,
}


def _load(read: Callable[[], nodes.Nodes], splitter: Splitter | None, metric: str, request: Request) -> Data:
    found = read()
    samples = (value_samples if metric == "r2" else class_samples)(np.arange(len(found.labels)), found.labels)
    splitter = splitter or found.masks
    assert splitter is not None
    settings = {
        "data_fingerprint": fingerprint(found.graph.weights, found.attributes, samples.targets),
        "known": str(splitter),
        "metric": metric,
    }
    return Data(found.title, Resources(found.graph, attributes=found.attributes), samples, settings, splitter)


def graph_task(load: Callable[[Request], Data], rival_splits: int, metric: str = "accuracy") -> Task:
    """A task with the graph rivals, which read `resources.data`, a graph, and `resources.attributes`."""
    methods = {
        name: method for name, method in METHODS.items() if (name, metric) != ("correct-and-smooth", "r2")
    }
    fewer = dict.fromkeys([*NETWORKS, "gradient-boosting"], rival_splits)
    return Task(load, methods, metric=metric, fewer=fewer, notes=[NETWORKS_NOTE])


def _task(
    read: Callable[[], nodes.Nodes], splitter: Splitter | None, rival_splits: int, metric: str = "accuracy"
) -> Task:
    """Without a `splitter`, the file's own masks."""
    return graph_task(partial(_load, read, splitter, metric), rival_splits, metric)


_chameleon = partial(nodes.load_heterophilous, "chameleon_filtered_directed", directed=True, words=True)
TASKS = {
    "cora": _task(nodes.load_cora, PerClass(20), 1),
    "facebook": _task(nodes.load_facebook, Share(0.1), 1),
    "lastfm": _task(nodes.load_lastfm, Share(0.1), 1),
    "airports": _task(nodes.load_airports, Share(0.7), 1),
    "chameleon": _task(_chameleon, None, 1),
    "minesweeper": _task(partial(nodes.load_heterophilous, "minesweeper"), None, 1, "roc_auc"),
    "tolokers": _task(partial(nodes.load_heterophilous, "tolokers"), None, 1, "roc_auc"),
    "traffic": _task(nodes.load_traffic, Share(0.7), 1, "r2"),
}
# Tuning one of these takes from several minutes to well over a quarter of an hour, for each split.
for _name, _usual in {
    "facebook": ["correct-and-smooth"],
    "minesweeper": ["gradient-boosting"],
    "tolokers": ["gcn"],
}.items():
    _slow = [rival for rival in [*NETWORKS, "gradient-boosting"] if rival not in _usual]
    TASKS[_name] = replace(TASKS[_name], on_request=_slow)
for _name, _figure in (("chameleon", "an accuracy of 46.3"), ("minesweeper", "an AUC of 97.9")):
    _note = (
        f"On the same ten splits of {_name}, Luo, Shi and Wu (2024, Classic GNNs are Strong Baselines) "
        "publish "
        f"{_figure} for a tuned graph network, which learns from the training masks alone."
    )
    TASKS[_name] = replace(TASKS[_name], notes=[NETWORKS_NOTE, _note])
