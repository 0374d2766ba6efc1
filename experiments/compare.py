"""`make compare`: the tuned estimators against their rivals, on the same splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from el_keras import Context, Graph, _checks
from el_keras.evaluation import graph_methods
from el_keras.evaluation.comparison import Comparison, Method, Resources
from el_keras.evaluation.report import (
    FULL_SPLITS,
    Document,
    Table,
    paired_difference,
    with_error,
    write_results,
)
from el_keras.evaluation.runner import Run, fingerprint, run_study
from el_keras.evaluation.standings import PROTOCOL, plot_standings, standings, standings_table
from el_keras.losses import EmbeddingLoss
from el_keras.selection.candidates import SHARPNESS, named_losses
from el_keras.selection.samples import class_samples
from el_keras.text.priors import EXTRA_WORDS

from . import peers, text_peers
from .cache import cached_arrays
from .datasets.graphs import load_network
from .datasets.reviews import load_reviews, load_vectors
from .gcn import gcn


@dataclass(frozen=True)
class Task:
    data: str
    label: int
    splits: int
    paper: tuple[float, float] = (
        np.nan,
        np.nan,
    )  # the best cell of the paper's table, and its standard error


TASKS = {
    "wikipedia-8": Task("wikipedia", 8, 50, (0.193, 0.002)),
    "wikipedia-0": Task("wikipedia", 0, 50),
    "blogcatalog-7": Task("blogcatalog", 7, 10),
    "dblp-0": Task("dblp", 0, 10),
    "reviews": Task("reviews", 0, 50, (0.188, 0.003)),
}


def _only(kind: str, graph: Graph) -> list[EmbeddingLoss]:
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


GRAPH_METHODS: dict[str, Method] = {
    **{name: method for name, method in graph_methods.METHODS.items() if name != "unconstrained"},
    "laplace-learning": peers.laplace_learning,
    "poisson-learning": peers.poisson_learning,
    "deepwalk-logistic": partial(peers.with_logistic_regression, "deepwalk"),
    "deepwalk-rbf-svm": partial(peers.with_rbf_svm, "deepwalk"),
    "ppmi-svd-logistic": partial(peers.with_logistic_regression, "ppmi"),
    "ppmi-svd-rbf-svm": partial(peers.with_rbf_svm, "ppmi"),
    "gcn": gcn,
}
GRAPH_ABLATIONS: dict[str, Method] = {
    "el-training-labels-only": partial(graph_methods.embedding_learner, train_only=True),
    **{
        f"el-{kind}": partial(graph_methods.embedding_learner, losses=partial(_only, kind))
        for kind in ("laplacian", "lle", "context-neighbours", "context-two-steps", "context")
    },
}
ABLATIONS = {**GRAPH_ABLATIONS, **text_peers.ABLATIONS}


def make_study(
    name: str, cache: Path, vectors: str, jobs: int | None, methods: Sequence[str] | None
) -> Comparison:
    task = TASKS[name]
    settings: dict[str, Any]
    if task.data == "reviews":
        reviews = load_reviews()
        found, title = load_vectors(vectors, text_peers.vocabulary(reviews), first=EXTRA_WORDS)
        corpus = text_peers.Corpus(
            replace(reviews, targets=np.zeros(0)), list(found.found), found.table(found.found)
        )
        resources, targets, table = (
            Resources(corpus),
            reviews.targets,
            {**text_peers.METHODS, **text_peers.ABLATIONS},
        )
        settings = {
            "data_fingerprint": fingerprint(reviews.texts, targets),
            "vectors": title,
            "vectors_fingerprint": fingerprint(corpus.vectors),
        }
    else:
        network = load_network(task.data)
        graph, targets, table = (
            network.graph,
            network.targets(task.label),
            {**GRAPH_METHODS, **GRAPH_ABLATIONS},
        )
        needed = [
            each
            for each in peers.EMBEDDINGS
            if not methods
            or any(each.split("-")[0] in method and not method.startswith("el-") for method in methods)
        ]
        made = cached_arrays(
            cache,
            fingerprint(graph.weights),
            {each: partial(peers.EMBEDDINGS[each], graph) for each in needed},
            jobs,
        )
        resources = Resources(graph, made)
        settings = {
            "data": network.title,
            "data_fingerprint": fingerprint(graph.weights, targets),
            "label": task.label,
        }
    fewer = {method: max(2, task.splits // 10) if method in ABLATIONS else task.splits for method in table}
    return Comparison(
        name, resources, class_samples(np.arange(len(targets)), targets), table, settings, fewer
    )


def compare(folder: Path, splits: int, vectors: str, tasks: Sequence[str] | None, **options: Any) -> Document:
    methods = options.pop("methods")
    for task in tasks or ():
        _checks.one_of("task", task, TASKS)
    for method in methods or ():
        _checks.one_of("method", method, {**GRAPH_METHODS, **text_peers.METHODS, **ABLATIONS})
    runs = {}
    for name in (name for name in TASKS if not tasks or name in tasks):
        study = make_study(name, folder / "cache", vectors, options["jobs"], methods)
        if wanted := [method for method in study.methods if not methods or method in methods]:
            runs[name] = run_study(study, folder, splits, methods=wanted, **options)
    if not runs:
        raise ValueError("None of these methods runs on these tasks.")
    first = next(iter(runs.values())).details
    details = {
        **{key: first[key] for key in ("format", "versions", "machine", "splits")},
        "study": "compare",
        "all_methods": len(runs) == len(TASKS) and all(run.details["all_methods"] for run in runs.values()),
        "tasks": {
            name: {key: run.details[key] for key in ("settings", "methods", "last_command")}
            for name, run in runs.items()
        },
    }
    run = Run(pd.concat([each.records for each in runs.values()], ignore_index=True), details)
    summary = standings(run.records)
    ours = summary["method"] == "el-auto"
    summary.loc[ours, ["paper_error", "paper_se"]] = np.array(
        [TASKS[task].paper for task in summary.loc[ours, "task"]]
    ).reshape(-1, 2)
    main, document = summary[~summary["method"].isin(ABLATIONS)], _document(run, summary)
    write_results(folder, run, summary, document, plot_standings(summary if main.empty else main))
    return document


def _document(run: Run, summary: pd.DataFrame) -> Document:
    parts: list[str | Table] = ["Random splits: 50% training, 20% validation, 30% test. " + PROTOCOL]
    if run.details["splits"] < FULL_SPLITS or not run.details["all_methods"]:
        parts.append(
            f"This is a partial comparison: at most {run.details['splits']} of the {FULL_SPLITS} splits, of "
            "the tasks and methods shown."
        )
    for task, part in summary.groupby("task", sort=False):
        settings = run.details["tasks"][task]["settings"]
        about = (
            f"vectors: {settings['vectors']}"
            if "vectors" in settings
            else f"{settings['data']}, label {settings['label']}"
        )
        parts.append(standings_table(part[~part["method"].isin(ABLATIONS)], f"{task} ({about})"))
        records, rows = run.records[run.records["task"] == task], []
        for each in part[part["method"].isin(ABLATIONS)].to_dict("records"):
            gap = paired_difference(
                *(records[records["method"] == method] for method in (each["method"], "el-auto"))
            )
            rows.append(
                [
                    each["method"],
                    str(each["splits"]),
                    with_error(each["error"], each["se"]),
                    f"{each['auc']:.3f}",
                    with_error(*gap, "+"),
                ]
            )
        if rows:
            parts.append(
                Table(
                    f"{task}: ablation",
                    ["Variant", "Splits", "Test error (SE)", "AUC", "Minus el-auto (SE)"],
                    rows,
                )
            )
    parts.append(
        "The ablations run on the first few splits. el-training-labels-only never sees the validation "
        "part, so it learns from as many labels as the paper's figures do. On graphs each other variant "
        "has one loss: the context loss compares neighbours, then two-step contexts too, then degrees too "
        "(el-context). On the reviews each variant adds one part of U to the one above; el-without-tilt has "
        "them all, with the lexicon. el-auto may also weigh a term by its place in the review, which is no "
        "part of U, so the rivals tfidf-svm-tilted and nbsvm-tilted get the same choice."
    )
    return Document("Embedding learning against its rivals", parts)
