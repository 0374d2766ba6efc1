"""Writes the benchmark's tables and plot."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from el_keras.evaluation.report import Document, Table, write_results
from el_keras.evaluation.runner import Run
from el_keras.plots import PALETTE

from .comparisons import comparisons, duration
from .fits import NEW_ITEMS, NEW_LINKS
from .synthetic import BENCHMARK_INSIDE

_COLUMNS = ["method", "seconds", "peak_bytes", "error", "failure"]
_NOTES = [
    "All times are processor seconds on one thread, from one run each. The public tasks are split 0 of the "
    "comparison. The release is the installation that RELEASE_PYTHON named, measured in the same run. "
    "Banking77 has all its training labels, and its texts are encoded beforehand; the unlabelled texts are "
    "invented, with ready vectors.",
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
    write_results(folder, Run(records, run.details), summary, document, _plot(records))
    return document


def summarize(records: pd.DataFrame, nodes: int) -> pd.DataFrame:
    """A row for each comparison. One that is not `complete` says what is lacking."""
    found, rows = records.set_index("method"), []
    failures = found["failure"].dropna()
    for table, listed in comparisons(nodes).items():
        for each in listed:
            gaps = [name for name in each.needs if name in failures or name not in found.index]
            if gaps:
                times = found["seconds"].reindex(each.needs).dropna()
                said = [f"{name}: {duration(seconds)}" for name, seconds in times.items()]
                measured = "; ".join([*said, *(f"{name}: {failures.get(name, 'not run')}" for name in gaps)])
            else:
                measured = each.read(*(found.loc[name] for name in each.needs))
            rows.append([table, each.work, each.figure, measured, not gaps])
    return pd.DataFrame(rows, columns=["table", "work", "figure", "measured", "complete"])


def document_of(records: pd.DataFrame, details: dict[str, Any]) -> Document:
    def shown(value: float, form: str) -> str:
        return "" if pd.isna(value) else format(value, form)

    summary = summarize(records, details["nodes"])
    tables = [
        Table(str(caption), ["Work", "Figure", "Measured"], rows.iloc[:, 1:4].to_numpy().tolist())
        for caption, rows in summary.groupby("table", sort=False)
    ]
    every = [
        [name, shown(seconds, ".2f"), shown(peak / 1e9, ".2f"), shown(error, ".4f")]
        for name, seconds, peak, error, failure in records[_COLUMNS].itertuples(index=False)
        if pd.isna(failure)
    ]
    tables += [Table("Every measurement", ["Work", "Seconds", "Peak GB", "Error"], every)] * bool(every)
    opening = (
        f"{summary['complete'].sum()} of {len(summary)} figures were measured. "
        f"The processor is an {details['machine']['processor']}."
    )
    return Document("Benchmark", [opening, *tables, *_NOTES])


def _plot(records: pd.DataFrame) -> Figure:
    rows = records.dropna(subset="seconds").sort_values("seconds")
    figure = Figure(figsize=(10, 1.2 + 0.22 * len(rows)), layout="constrained")
    time, memory = figure.subplots(1, 2, sharey=True)
    time.plot(rows["seconds"], rows["method"], "o", color=PALETTE[0])
    memory.plot(rows["peak_bytes"] / 1e9, rows["method"], "o", color=PALETTE[0])
    time.set(xscale="log", xlabel="Processor seconds")
    memory.set(xlim=(0, None), xlabel="Peak gigabytes")
    for ax in (time, memory):
        ax.grid(alpha=0.3)
        ax.margins(y=0.02)
    return figure
