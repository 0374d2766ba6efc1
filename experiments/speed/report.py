"""Sets the benchmark's records against its targets."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from el_keras.evaluation.report import Document, Table, write_results
from el_keras.evaluation.runner import Run
from el_keras.plots import PALETTE

from .fits import NEW_ITEMS, NEW_LINKS
from .synthetic import BENCHMARK_INSIDE
from .targets import duration, targets

_COLUMNS = ["method", "seconds", "peak_bytes", "error", "failure"]
_NOTES = [
    "All times are processor seconds on one thread, from one run each. The public tasks are split 0 of the "
    "comparison. The release is commit 2493f6d, measured in the same run. Banking77 has all its training "
    "labels, and its texts are encoded beforehand; the unlabelled texts are invented, with ready vectors.",
    "el-keras fit starts as a new process, "
    "reads the edges and the labels as CSV and the attributes as .npy, and writes the model and the "
    "predictions. Memory is the peak of the whole process, but for the growth in attributes, labels and "
    "texts, where the interpreter and the libraries are taken off.",
    f"The random graphs have planted classes, within which about {BENCHMARK_INSIDE:.0%} of the edges stay. "
    "The power-law graph has a hub with half the nodes as neighbours. The attributes are normal noise around "
    "a centre for each class. At best means the nearest true centre, which no fit on the attributes alone "
    "can be expected to beat. The step in edges has five times the nodes and the labels too.",
    f"A new item has {NEW_LINKS} links, and goes through extend and predict. The first after a load also "
    f"computes what all share; a later item's time is the median of {NEW_ITEMS - 1}.",
]


def write_benchmark(folder: Path, run: Run) -> Document:
    records = run.records.reindex(columns=list(dict.fromkeys([*_COLUMNS, *run.records])))
    summary, document = summarize(records, run.details["nodes"]), document_of(records, run.details)
    write_results(folder, Run(records, run.details), summary, document, _plot(summary))
    return document


def summarize(records: pd.DataFrame, nodes: int) -> pd.DataFrame:
    """A row for each target. `share` is the measured figure over what the target allows."""
    found, rows = records.set_index("method"), []
    failures = found["failure"].dropna()
    for table, listed in targets(nodes).items():
        for target in listed:
            gaps = [name for name in target.needs if name in failures or name not in found.index]
            if gaps:
                times = found["seconds"].reindex(target.needs).dropna()
                said = [f"{name}: {duration(seconds)}" for name, seconds in times.items()]
                measured = "; ".join([*said, *(f"{name}: {failures.get(name, 'not run')}" for name in gaps)])
                share, met = np.nan, "not measured"
            else:
                measured, share = target.read(*(found.loc[name] for name in target.needs))
                met = "met" if share <= 1 else "MISSED"
            rows.append([table, target.work, target.goal, measured, met, share])
    return pd.DataFrame(rows, columns=["table", "work", "target", "measured", "met", "share"])


def document_of(records: pd.DataFrame, details: dict[str, Any]) -> Document:
    def shown(value: float, form: str) -> str:
        return "" if pd.isna(value) else format(value, form)

    summary = summarize(records, details["nodes"])
    tables = [
        Table(str(caption), ["Work", "Target", "Measured", "Result"], rows.iloc[:, 1:5].to_numpy().tolist())
        for caption, rows in summary.groupby("table", sort=False)
    ]
    every = [
        [name, shown(seconds, ".2f"), shown(peak / 1e9, ".2f"), shown(error, ".4f")]
        for name, seconds, peak, error, failure in records[_COLUMNS].itertuples(index=False)
        if pd.isna(failure)
    ]
    tables += [Table("Every measurement", ["Work", "Seconds", "Peak GB", "Error"], every)] * bool(every)
    met, missed, gaps = ((summary["met"] == result).sum() for result in ("met", "MISSED", "not measured"))
    opening = (
        f"Of {len(summary)} targets: {met} met, {missed} missed, {gaps} not measured. "
        f"The processor is an {details['machine']['processor']}."
    )
    return Document("Benchmark", [opening, *tables, *_NOTES])


def _plot(summary: pd.DataFrame) -> Figure:
    rows = summary[::-1]
    figure = Figure(figsize=(12, 1.2 + 0.26 * len(rows)), layout="constrained")
    ax, places = figure.subplots(), np.arange(len(rows))
    for result, colour, marker in (("met", PALETTE[0], "o"), ("MISSED", PALETTE[1], "X")):
        chosen = (rows["met"] == result).to_numpy()
        ax.plot(rows["share"][chosen], places[chosen], marker, color=colour)
    for place in places[rows["share"].isna()]:
        ax.text(0.01, place, "not measured", transform=ax.get_yaxis_transform(), va="center", fontsize=8)
    ax.axvline(1, color="black", linewidth=1)
    ax.set_yticks(places, [f"{row.work}: {row.target}" for row in rows.itertuples()], fontsize=8)
    ax.set(xscale="log", ylim=(-1, len(rows)), xlabel="Measured over allowed; right of the line is a miss")
    ax.grid(alpha=0.3)
    return figure
