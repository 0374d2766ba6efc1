"""Runs the study, and writes its table."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import run_study

from ..plain_results import write_plain_results
from .study import CLASS_LABELS, COVERAGE, FEWER_DRAWS, Reliability

_WAYS = {
    "random": "Labels drawn at random",
    "suggested": "Labels chosen by suggest, in three equal rounds of which the first is random",
    "even": "A fixed number of labels per class",
    "first": "The unlabelled items are of other groups (patients) or later (payments); the fit is not told",
}
_HEADER = ["Data", "Labels", "Draws", "True", "Reported less true (SE)", "In range", "Coverage"]
_HEADER += ["Confidence less accuracy", "Warned"]
_NOTES = [
    "Figures are in percent, and are means over the draws. True is the score on all unlabelled items: "
    "accuracy, but balanced accuracy for rare, R² for uneven-noise and diabetes, and AUC for payments. In "
    f"range is how often score_interval_ held it. Coverage is that of predict_set at {COVERAGE:.0%}. Warned "
    "is how often the model was called no better than a constant.",
    "A set always holds the prediction, so its coverage cannot be under the accuracy.",
    "weak is two even classes with weak links and ten columns, of which three say a little. coins is the "
    "same with no signal, and lopsided with twice the signal and a class of 15%. rare has eight columns and "
    "a class of 15%. uneven-noise is Friedman's first function, with noise that grows along one column. "
    "These are invented, as are patients and payments. cancer and diabetes are scikit-learn's breast cancer "
    "and diabetes data; diabetes has too few rows for 500 labels. airports and cora are the comparison's. "
    "The defaults were developed on other draws of the same data.",
    "A few random labels give the noisiest figures and the quickest fits, so they get more than "
    f"{FEWER_DRAWS} draws.",
]
_FURTHER_WORLDS = {
    "noisy-cora": "noisy-cora is cora with a fifth of its labels, known or not, drawn at random.",
    "useless-graph": "five-classes is invented, with twenty columns of which one tells of each class. "
    "useless-graph has the same columns and labels in each draw, beside a graph of random links.",
}


def run_reliability(out: Path, draws: int, jobs: int | None, scheduler: str | None = None) -> Document:
    run = run_study(Reliability(), out / "reliability", draws, jobs, scheduler=scheduler)
    document = document_of(run.records)
    write_plain_results(out / "reliability", run.records.drop(columns="method"), document, run.details)
    return document


def document_of(records: pd.DataFrame) -> Document:
    tables, by_class = [], []
    for way, caption in _WAYS.items():
        rows = []
        for (world, labels), cell in records[records["way"] == way].groupby(["world", "labels"], sort=False):
            mean, gaps = 100 * cell.mean(numeric_only=True), 100 * (cell["reported"] - cell["true"])
            confidence = "" if pd.isna(mean["overconfidence"]) else f"{mean['overconfidence']:+.1f}"
            figures = [
                f"{mean['true']:.1f}",
                f"{gaps.mean():+.1f} ({gaps.sem():.1f})",
                f"{mean['in_range']:.0f}",
            ]
            figures += [f"{mean['coverage']:.1f}", confidence, f"{mean['warned']:.0f}"]
            rows.append([str(world), str(labels), str(len(cell)), *figures])
            if len(classes := cell.filter(like="coverage_of_").dropna(axis=1, how="all").dropna().T):
                covered = [f"{100 * each:.1f}" for each in classes.mean(axis=1)]
                by_class.append([str(world), str(labels), str(classes.shape[1]), *covered])
        tables.append(Table(caption, _HEADER, rows))
    caption = (
        f"Each class's coverage under balanced accuracy, in the draws where both have {CLASS_LABELS} labels"
    )
    tables.append(Table(caption, ["Data", "Labels", "Draws", "Common class", "Rare class"], by_class))
    notes = [*_NOTES, *(note for world, note in _FURTHER_WORLDS.items() if world in set(records["world"]))]
    return Document(
        "What a fit says of itself, and what is true", [*(each for each in tables if each.rows), *notes]
    )
