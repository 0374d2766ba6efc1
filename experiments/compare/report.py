"""The comparison's result folder."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from el_keras.evaluation.protocol import METRICS
from el_keras.evaluation.report import Document, Table, paired_difference, write_results
from el_keras.evaluation.runner import Run
from el_keras.evaluation.standings import PROTOCOL, plot_standings, points, standings, standings_table

from ..splitters import FULL_SPLITS
from .task import Task

_SPLITS = (
    "Five sevenths of the known labels are the training part and the rest the validation part, unless a "
    "file's masks divide them. A slow rival runs on the first few splits, and a difference is paired over "
    "the splits that both methods ran. Where their numbers of splits differ, compare methods by that "
    "difference, and not by their means."
)


def write_comparison(
    folder: Path, run: Run, tasks: Mapping[str, Task], captions: Mapping[str, str]
) -> Document:
    summary = standings(run.records)
    ours = summary["method"] == "el-auto"
    papers = [tasks[name].paper for name in summary.loc[ours, "task"]]
    summary.loc[ours, ["paper_error", "paper_se"]] = np.reshape(papers, (-1, 2))
    ablated = pd.Series([row.method in tasks[row.task].ablations for row in summary.itertuples()])

    parts: list[str | Table] = [PROTOCOL, _SPLITS]
    if run.details["splits"] < FULL_SPLITS or not run.details["all_methods"]:
        parts.append(
            f"This is a partial comparison: at most {run.details['splits']} of the {FULL_SPLITS} splits, of "
            "the tasks and methods shown."
        )
    for name, caption in captions.items():
        own = summary["task"] == name
        if (own & ~ablated).any():
            parts.append(standings_table(summary[own & ~ablated], caption))
            parts += _ladders_ends(run.records[run.records["task"] == name])
            if absent := [
                each for each in tasks[name].on_request if each not in {*summary.loc[own, "method"]}
            ]:
                parts.append(f"Not run here, for their cost: {', '.join(absent)}. METHODS= asks for them.")
        if (own & ablated).any():
            parts.append(_ablation(name, summary[own & ablated], run.records[run.records["task"] == name]))
    parts += dict.fromkeys(note for name in captions for note in tasks[name].notes)
    document = Document("Embedding learning against its rivals", parts)
    write_results(
        folder, run, summary, document, plot_standings(summary if ablated.all() else summary[~ablated])
    )
    return document


def _ladders_ends(records: pd.DataFrame) -> list[str]:
    """Says where a wider grid might have made a rival stronger."""
    ended = records[records["at_end"].fillna("") != ""] if "at_end" in records else records[:0]
    listed = [f"{row.method} on split {row.split} ({row.at_end})" for row in ended.itertuples()]
    return [f"Chosen at the edge of its grid: {', '.join(listed)}."] if listed else []


def _ablation(name: str, summary: pd.DataFrame, records: pd.DataFrame) -> Table:
    whole, rows = records[records["method"] == "el-auto"], []
    for each in summary.itertuples():
        gap = paired_difference(whole, records[records["method"] == each.method])
        gain = points(*gap, "+") if len(whole) else ""
        rows.append([each.method, str(each.splits), points(1 - each.error, each.se), gain])
    header = ["Variant", "Splits", f"{METRICS[summary['metric'].iloc[0]]}, % (SE)", "Minus el-auto (SE)"]
    return Table(f"{name}: ablation", header, rows)
