"""Writes the tables of a model in daily use."""

from typing import Any

import pandas as pd

from el_keras.evaluation.report import Document, Table

FEW_LABELS = 20
LABELLED_ONE_IN = 5
_NOTES = [
    "Times are processor seconds on one thread, and each ratio is within one run. Scores are accuracies in "
    "percent on the items without a label, and for Bitcoin the AUC of a rating below 0.",
    "In each split a model is fitted on five sixths of the items, with labels for a twentieth of all, and is "
    "saved and loaded. The update brings the other items and as many labels again; the full fit has the same "
    "data. The new items of the sets are that last sixth, in one batch through extend. Planted is a random "
    "graph of a tenth of the large one's nodes, with 100 attributes.",
    f"Bitcoin's ratings are one table. Every earlier rating is known as a row, and one in {LABELLED_ONE_IN} "
    "is given as a label, which keeps a full fit for each month affordable. All of a month's ratings are "
    "scored. The updated model was fitted for the first month, and is not fitted again when it says that "
    "is due.",
]


def document_of(records: pd.DataFrame, details: dict[str, Any]) -> Document:
    months = records[(records["work"] == "month") & records["seconds"].notna()]
    numbers = records[records["work"] != "month"].set_index(["task", "work"]).select_dtypes("number")
    means = numbers.groupby(["task", "work"], sort=False).mean()
    tables = [_growth(means), _few_labels(means), _replay(months), _first_item(means, details["nodes"])]
    opening = f"Means of {details['splits']} splits, on {details['machine']['processor']}."
    return Document("A model in daily use", [opening, *tables, _sets(means), _months(months), *_NOTES])


def _growth(means: pd.DataFrame) -> Table:
    rows = []
    for task, ours in means.xs("update", level="work").iterrows():
        full = means.loc[task, "fit"]
        share, scores = ours.seconds / full.seconds, (ours.score, full.score, ours.reported)
        time = f"{share:.2f} of {full.seconds:.1f} s"
        rows.append([task, f"{ours.labels:,.0f}", *(f"{100 * each:.1f}" for each in scores), time])
    header = ["Task", "Labels", "Update", "Full fit", "The update reported", "Time"]
    return Table("update with a fifth more items and twice the labels", header, rows)


def _few_labels(means: pd.DataFrame) -> Table:
    rows, loaded = [], means.xs("few labels, loaded", level="work")["seconds"]
    for task, ours in means.xs("few labels", level="work").iterrows():
        full = means.loc[task, "fit"]
        share = ours.seconds / full.seconds
        after_load = f"{loaded[task] / full.seconds:.3f}" if task in loaded else ""
        rows.append([task, f"{full.labels:,.0f}", f"{share:.3f} of {full.seconds:.1f} s", after_load])
    header = ["Task", "Earlier labels", "Time", "The first after a load"]
    return Table(f"update with {FEW_LABELS} more labels and the same sources", header, rows)


def _replay(months: pd.DataFrame) -> Table:
    gaps = 100 * (months["score"] - months["fit_score"])
    row = [
        *(f"{100 * months[name].mean():.1f}" for name in ("score", "fit_score")),
        f"{gaps.min():+.1f} to {gaps.max():+.1f}",
        f"{(gaps >= -2).sum()} of {len(gaps)}",
        f"{months['seconds'].sum() / months['fit_seconds'].sum():.2f}",
    ]
    header = ["Update, mean", "Full fit, mean", "Update less full fit", "Months within two points", "Time"]
    return Table("Bitcoin's ratings, month by month", header, [row])


def _first_item(means: pd.DataFrame, nodes: int) -> Table:
    fit, first, later = (means.loc["Large", work] for work in ("fit", "first item", "later item"))
    row = [
        f"{first.seconds:.2f} s: {first.seconds / fit.seconds:.2%} of {fit.seconds:.0f} s",
        f"{1000 * later.seconds:.0f} ms",
        f"{first.load_seconds:.2f} s, {first.file_bytes / 1e6:.0f} MB",
    ]
    header = ["The first item", "Each later one", "The load"]
    return Table(f"A new item after a load, at {nodes:,} nodes with 100 attributes (Large)", header, [row])


def _sets(means: pd.DataFrame) -> Table:
    rows = [
        [
            *key,
            f"{100 * row.score:.1f}",
            f"{row.set_size:.2f}",
            f"{100 * row.coverage:.1f}",
        ]
        for key, row in means.dropna(subset="coverage").iterrows()
    ]
    header = ["Task", "The new items have", "Accuracy", "Set size", "Coverage"]
    return Table("90% sets for new items", header, rows)


def _months(months: pd.DataFrame) -> Table:
    rows = [
        [
            row.month,
            f"{row.labels:,.0f}",
            f"{row.below_0:.0f}",
            f"{100 * row.score:.1f}",
            f"{100 * row.fit_score:.1f}",
        ]
        + ["a full fit is due" if row.due else "" if row.kept_u else "it made a full fit"]
        for row in months.itertuples()
    ]
    return Table(
        "Each month", ["Month", "Labels", "Ratings below 0", "Update", "Full fit", "The update said"], rows
    )
