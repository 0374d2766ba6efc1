"""One label of a network that has links alone, split as in the paper."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from el_keras import Context
from el_keras.data.labels import class_samples
from el_keras.evaluation import graph_methods
from el_keras.evaluation.comparison import Method, Outcome, Resources, constant
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.runner import fingerprint
from el_keras.learn.candidates import SHARPNESS, named_losses
from el_keras.losses import EmbeddingLoss

from ..cache import cached_arrays
from ..datasets.graphs import load_network
from ..rivals import NETWORKS, NETWORKS_NOTE, links
from .task import Data, Request, Task

_NOTE = (
    "The ablations run on the first two splits. el-training-labels-only never sees the validation part, so "
    "it learns from as many labels as the paper's figures do. On graphs each other variant has one loss: the "
    "context loss compares neighbours, then two-step contexts too, then degrees too (el-context)."
)


def _only(kind: str, resources: Resources) -> list[EmbeddingLoss]:
    graph = resources.data
    if kind in ("laplacian", "lle"):
        return named_losses(kind, graph)
    return [
        Context(
            graph,
            sharpness=SHARPNESS[0],
            steps=1 if kind == "context-neighbours" else 2,
            degree=kind == "context",
        )
    ]


def _on_training_labels(resources: Resources, known: Known) -> Outcome:
    return graph_methods.embedding_learner(resources, replace(known, both=known.train))


METHODS: dict[str, Method] = {
    "el-auto": graph_methods.embedding_learner,
    "constant": constant,
    "label-spreading": graph_methods.label_spreading,
    "two-stage-lle": partial(links.two_stage, "lle"),
    "two-stage-lae": partial(links.two_stage, "lae"),
    "laplace-learning": links.laplace_learning,
    "poisson-learning": links.poisson_learning,
    "deepwalk-logistic": partial(links.with_logistic_regression, "deepwalk"),
    "deepwalk-rbf-svm": partial(links.with_rbf_svm, "deepwalk"),
    "ppmi-svd-logistic": partial(links.with_logistic_regression, "ppmi"),
    "ppmi-svd-rbf-svm": partial(links.with_rbf_svm, "ppmi"),
    "gcn": NETWORKS["gcn"],
}
ABLATIONS: dict[str, Method] = {
    "el-training-labels-only": _on_training_labels,
    **{
        f"el-{kind}": partial(graph_methods.embedding_learner, sources=partial(_only, kind))
        for kind in ("laplacian", "lle", "context-neighbours", "context-two-steps", "context")
    },
}


def _load(name: str, label: int, request: Request) -> Data:
    network = load_network(name)
    graph, targets = network.graph, network.targets(label)
    rivals = [method for method in request.methods or METHODS if not method.startswith("el-")]
    makers = {
        each: partial(make, graph)
        for each, make in links.EMBEDDINGS.items()
        if any(each.split("-")[0] in method for method in rivals)
    }
    made = cached_arrays(request.cache, fingerprint(graph.weights), makers, request.jobs)
    settings = {
        "data": network.title,
        "data_fingerprint": fingerprint(graph.weights, targets),
        "label": label,
    }
    samples = class_samples(np.arange(len(targets)), targets)
    return Data(f"{network.title}, label {label}", Resources(graph, made), samples, settings)


def _task(name: str, label: int, splits: int, **options: Any) -> Task:
    options = {"fewer": {"gcn": 1}, "on_request": ["gcn"], **options}
    return Task(
        partial(_load, name, label),
        METHODS,
        splits,
        ablations=ABLATIONS,
        notes=[_NOTE, NETWORKS_NOTE],
        **options,
    )


_LARGE = {"fewer": {"gcn": 1}, "on_request": ["gcn", *ABLATIONS]}
TASKS = {
    "wikipedia-8": _task("wikipedia", 8, 50, paper=(0.193, 0.002)),
    "wikipedia-0": _task("wikipedia", 0, 50),
    "blogcatalog-7": _task("blogcatalog", 7, 10, **_LARGE),
    "dblp-0": _task("dblp", 0, 10, **_LARGE),
}
