"""A model in daily use: `update` beside a full fit, and new items through `extend`."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

import el_keras as el
from el_keras import _checks
from el_keras.evaluation.report import Document
from el_keras.evaluation.runner import Record, machine, versions

from ..datasets.databases import Question, load_bitcoin
from ..datasets.nodes import Nodes, load_cora, load_facebook, load_lastfm
from ..plain_results import write_plain_results
from . import DAILY_SPLITS, FULL_NODES
from .daily_report import FEW_LABELS, LABELLED_ONE_IN, document_of
from .fits import NEW_LINKS, warm_up
from .plan import COLUMNS
from .synthetic import Problem

MONTHS = pd.period_range("2012-09", "2014-08", freq="M")  # each has over thirty ratings below 0


def run_daily_benchmark(folder: Path, nodes: int) -> Document:
    _checks.count("nodes", nodes, 2000)
    tasks = {
        "Cora": load_cora(),
        "LastFM": load_lastfm(),
        "Facebook": load_facebook(),
        "Planted": planted(Problem(nodes // 10, 0, columns=COLUMNS)),
    }
    bitcoin, records = load_bitcoin(), list[Record]()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the records say what they would
        warm_up()
        for name, split in tqdm(
            [(name, n) for name in tasks for n in range(DAILY_SPLITS)], "daily", unit="split"
        ):
            records += [{"task": name, "split": split, **each} for each in a_day(tasks[name], split)]
        records += [
            {"task": "Large", **each} for each in at_size(Problem(nodes, nodes // 100, columns=COLUMNS))
        ]
        records += [
            {"task": "Bitcoin", **each} for each in tqdm(replay(bitcoin, MONTHS), "replay", len(MONTHS))
        ]
    details = {"study": "daily", "nodes": nodes, "splits": DAILY_SPLITS, "all_methods": nodes == FULL_NODES}
    details |= {"versions": versions(), "machine": machine()}
    write_plain_results(
        folder, frame := pd.DataFrame(records), document := document_of(frame, details), details
    )
    return document


def planted(problem: Problem) -> Nodes:
    weights, classes = problem.graph()
    return Nodes("planted", el.Graph(weights), problem.attributes(classes), classes)


def spent(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def stored(model: Any) -> tuple[Any, Record]:
    """The model as its file gives it back."""
    with tempfile.TemporaryDirectory() as folder:
        el.save(model, path := Path(folder, "model.elk"))
        loaded, seconds = spent(el.load, path)
        return loaded, {"load_seconds": seconds, "file_bytes": path.stat().st_size}


def a_day(data: Nodes, split: int) -> Iterator[Record]:
    """Five sixths of the items and half of the labels come first, and then the rest."""
    y, random = data.labels, np.random.default_rng(split)
    order, half = random.permutation(len(y)), len(y) // 20
    old, new = np.sort(order[: 5 * len(y) // 6]), np.sort(order[5 * len(y) // 6 :])
    first, (second, few, test) = (
        order[:half],
        np.split(random.permutation(order[half:]), [half, half + FEW_LABELS]),
    )

    def sources(rows: np.ndarray) -> list[Any]:
        graph = el.Graph(data.graph.weights[rows][:, rows], rows)
        return [graph] if data.attributes is None else [graph, el.Features(data.attributes[rows], rows)]

    def scored(work: str, model: Any, seconds: float) -> Record:
        figures = {"score": model.score(test, y[test]), "reported": model.best_score_}
        return {"work": work, "seconds": seconds, "labels": len(model.audit()), **figures}

    model = stored(el.EmbeddingClassifierCV(sources(old)).fit(first, y[first]))[0]
    yield scored("update", *spent(model.update, sources(np.arange(len(y))), second, y[second]))
    both = np.r_[first, second]
    full, seconds = spent(el.EmbeddingClassifierCV(sources(np.arange(len(y)))).fit, both, y[both])
    yield scored("fit", full, seconds)
    yield scored("few labels", *spent(full.update, None, few, y[few]))
    yield scored("few labels, loaded", *spent(stored(full)[0].update, None, few, y[few]))

    links = data.graph.weights[new].tocoo()
    edges = list(zip(new[links.row].tolist(), links.col.tolist(), strict=True))
    table = None if data.attributes is None else el.Features(data.attributes[new], new)
    batches = {"every source": (edges, table), "no links": (None, table), "no attributes": (edges, None)}
    for work, batch in list(batches.items())[: 1 if table is None else None]:
        later = model.extend(*batch)
        asked = np.intersect1d(new, later.ids_)
        sets = later.predict_set(asked, 0.9)
        covered = np.mean([label in found for label, found in zip(y[asked], sets, strict=True)])
        size = np.mean(list(map(len, sets)))
        yield {"work": work, "score": later.score(asked, y[asked]), "coverage": covered, "set_size": size}


def at_size(problem: Problem) -> Iterator[Record]:
    data, rows, random = planted(problem), problem.labelled, np.random.default_rng(0)
    model = el.EmbeddingClassifierCV([data.graph, el.Features(data.attributes)])
    yield {"work": "fit", "seconds": spent(model.fit, rows, data.labels[rows])[1], "labels": len(rows)}
    few = np.setdiff1d(np.arange(problem.nodes), rows)[:FEW_LABELS]
    yield {"work": "few labels", "seconds": spent(model.update, None, few, data.labels[few])[1]}
    model, record = stored(model)

    def predict() -> Any:
        edges = [("new", node) for node in random.choice(problem.nodes, NEW_LINKS, replace=False).tolist()]
        row = el.Features(random.normal(size=(1, problem.columns)), ["new"])
        return model.extend(edges, row).predict(["new"])

    yield {"work": "first item", "seconds": spent(predict)[1], **record}
    yield {"work": "later item", "seconds": float(np.median([spent(predict)[1] for _ in range(20)]))}


def replay(question: Question, months: pd.PeriodIndex) -> Iterator[Record]:
    """Each month is scored from the labels before it. One model is only ever updated; the other is new."""
    ((name, table),), y = question.tables.items(), question.labels
    month_of = table["time"].dt.to_period("M")
    labelled, kept, taught = np.random.default_rng(0).random(len(y)) < 1 / LABELLED_ONE_IN, None, 0
    for month in months:
        start, stop = int((month_of < month).sum()), int((month_of <= month).sum())
        tables, rows = el.Tables({name: table[:stop]}, **question.arguments), np.flatnonzero(labelled[:start])
        full, seconds = spent(el.EmbeddingClassifierCV(tables, "roc_auc").fit, rows, y[rows])
        record = {"work": "month", "month": str(month), "labels": len(rows), "fit_seconds": seconds}
        if kept is None:
            kept, seconds = full, np.nan
        else:
            kept, seconds = spent(kept.update, tables, rows[taught:], y[rows[taught:]])
        taught, asked = len(rows), range(start, stop)
        ours, theirs = (roc_auc_score(y[asked], each.decision_function(asked)) for each in (kept, full))
        said = {"due": kept.refit_due_ is not None, "kept_u": kept._model.promised is not None}
        yield (
            record
            | said
            | {"seconds": seconds, "score": ours, "fit_score": theirs, "below_0": y[asked].sum()}
        )
