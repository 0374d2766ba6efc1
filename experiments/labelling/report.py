"""Runs the loop on each task, and writes the table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from el_keras import _checks
from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import Study, run_study

from ..compare.study import TASKS
from ..compare.task import Request
from ..datasets.texts import banking77
from ..plain_results import write_plain_results
from . import reasons
from .scale import LABELS, NODES, Scale
from .study import COVERAGE, EXPLAINED, FLIPPED, ROUNDS, SUGGESTED, TEST_SHARE, TEXT_POOL, Loop

# The task of the comparison that loads the data, and the labels that random labelling gets.
_TASKS = {"Cora": ("cora", 140), "LastFM": ("lastfm", 762), "Banking77": ("banking77", 770)}

_NOTES = [
    f"On the graphs, {TEST_SHARE:.0%} of the nodes are the test, and cannot be labelled. Banking77 is "
    f"scored on its test file, and its models see {TEXT_POOL:,} random training texts, labelled or not. The "
    "encoder is all-MiniLM-L6-v2, which may have met some of them in its own training; times leave it out.",
    f"Suggested labels come in {ROUNDS} equal rounds, the first without a model. Margin sampling gets the "
    "same first round and the same learner. All other measures use the random labels.",
    "The rival is logistic regression, with C chosen by cross-validation: on the encoder's vectors, or on "
    "Cora's words or LastFM's spectrum, spread over the links as in APPNP. It stands in for the tuned graph "
    "networks, which are too slow to cross-validate here. cleanlab gets its probabilities from five folds. "
    "Split conformal trains it on 70% of the labels, and may give empty sets.",
    f"{EXPLAINED} items a split are explained. A removal is a refit under the same U and strength, without "
    "self-training. The sums include a row for rounding, whose size is given.",
    f"large is one random graph of {NODES:,} nodes at a mean degree of 10, with {LABELS} labels.",
    f"The tables are generated: {reasons.COLUMNS} numbers an item, with 1,000 labels or 100; and a shop of "
    f"{reasons.ORDERS:,} orders, with 1,000 labels.",
]


def _studies(cache: Path, tasks: Sequence[str]) -> Iterator[Study]:
    for name, (task, labels) in _TASKS.items():
        if name in tasks:
            training = banking77().training if task == "banking77" else None
            yield Loop(name, TASKS[task].load(Request(cache, methods=["encoder-logistic"])), labels, training)
    if Scale.name in tasks:
        yield Scale()
    yield from (reasons.Reasons(name) for name in reasons.TASKS if name in tasks)


def run_labelling(
    out: Path, splits: int, jobs: int | None, tasks: Sequence[str] | None = None, scheduler: str | None = None
) -> Document:
    every, folder = [*_TASKS, Scale.name, *reasons.TASKS], out / "labelling"
    for name in tasks or ():
        _checks.one_of("task", name, every)
    if _TASKS.keys() & set(tasks or every):
        _checks.optional("cleanlab", "cleanlab")
    studies = _studies(out / "compare" / "cache", tasks or every)
    runs = {study.name: run_study(study, folder, splits, jobs, scheduler=scheduler) for study in studies}
    first = next(iter(runs.values())).details
    details = {
        **{key: first[key] for key in ("format", "versions", "machine", "splits")},
        "study": "labelling",
        "all_methods": len(runs) == len(every),
        "tasks": {name: run.details["settings"] for name, run in runs.items()},
    }
    records = pd.concat([run.records for run in runs.values()]).drop(columns="method")
    document = document_of(records)
    write_plain_results(folder, records, document, details)
    return document


def document_of(records: pd.DataFrame) -> Document:
    values = {
        str(task): rows.pivot(index="split", columns="measure", values="value")
        for task, rows in records.groupby("task", sort=False)
    }
    on_tables = {task: values.pop(task) for task in reasons.TASKS if task in values}
    real = {task: each for task, each in values.items() if task != Scale.name}

    def mean(
        title: str, measure: str, less: str | None = None, scale: float = 100, digits: int = 1
    ) -> list[str]:
        cells = []
        for each in real.values():
            found = scale * (each[measure] - (each[less] if less else 0))
            error = f" ({found.sem():.{digits}f})" * (len(found) > 1)
            cells.append(f"{found.mean():{'+' * bool(less)}.{digits}f}{error}")
        return [title, *cells]

    def largest(title: str, measure: str, form: str, among: dict[str, pd.DataFrame] = real) -> list[str]:
        return [
            title,
            *(format(each[measure].max(), form) if measure in each else "" for each in among.values()),
        ]

    tables = {
        "suggest: accuracy in percent": [
            ["Labels, all", *(str(_TASKS[task][1]) for task in real)],
            mean("Random labels, all", "accuracy, random"),
            mean("Suggested labels, half", "accuracy, suggest"),
            mean("Margin sampling, half", "accuracy, margin"),
            mean("Suggested less random", "accuracy, suggest", "accuracy, random"),
            mean("Suggested less margin", "accuracy, suggest", "accuracy, margin"),
        ],
        f"audit: AUC in percent, with {FLIPPED:.0%} of the labels flipped to a random other class": [
            mean("audit", "auc, audit"),
            mean("cleanlab, self-confidence", "auc, self_confidence"),
            mean("cleanlab, normalised margin", "auc, normalized_margin"),
            mean("audit less self-confidence", "auc, audit", "auc, self_confidence"),
        ],
        "explain": [
            largest("Largest gap between a sum and its score", "gap", ".0e"),
            largest("Largest row for rounding", "rounding", ".0e"),
            mean("The score moves without the top item by", "move, top", scale=1, digits=3),
            mean("Without a random item", "move, random", scale=1, digits=3),
        ],
        f"predict_set at a coverage of {COVERAGE:.0%}": [
            mean("Coverage", "coverage, sets"),
            mean("Coverage of split conformal", "coverage, conformal"),
            mean("Labels in a set", "size, sets", scale=1, digits=2),
            mean("Labels in a set of split conformal", "size, conformal", scale=1, digits=2),
            mean("The rival's accuracy, from 70% of the labels", "accuracy, rival"),
        ],
    }
    calls = {
        "suggest": f"suggest({SUGGESTED})",
        "audit": "audit",
        "explain": "explain",
        "predict_set": "predict_set of 1,000",
    }
    costs = [
        largest("The fit's seconds", "seconds, fit", ".1f", values),
        *(largest(title, f"time, {name}", ".1%", values) for name, title in calls.items()),
        largest("Megabytes that the calls add", "megabytes", ".0f", values),
    ]
    of_reasons = [
        largest("The fit's seconds", "seconds, fit", ".1f", on_tables),
        largest("What counted", "time, counted", ".1%", on_tables),
        largest(f"Three reasons for each of {reasons.ITEMS:,} items", "time, reasons", ".1%", on_tables),
    ]
    splits = ", ".join(f"{len(each)} of {task}" for task, each in values.items())
    about = "Processor time as a share of the fit's, in the worst split"
    return Document(
        "The labelling loop",
        [
            f"Means over random splits ({splits}), with standard errors in brackets.",
            *(Table(caption, ["", *real], rows) for caption, rows in tables.items() if real),
            Table(about, ["", *values], costs),
            Table("The same for reasons", ["", *on_tables], of_reasons),
            *_NOTES,
        ],
    )
