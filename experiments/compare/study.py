"""Runs the tasks of the comparison."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from el_keras import _checks
from el_keras.evaluation.comparison import Comparison
from el_keras.evaluation.report import Document
from el_keras.evaluation.runner import Run, run_study

from . import graph_tasks, network_tasks, sentence_tasks, text_tasks
from .report import write_comparison
from .task import Data, Request, Task

TASKS: dict[str, Task] = {
    **graph_tasks.TASKS,
    **sentence_tasks.TASKS,
    **network_tasks.TASKS,
    **text_tasks.TASKS,
}


def make_study(name: str, data: Data) -> Comparison:
    task = TASKS[name]
    fewer = {method: task.splits_of(method) for method in task.table}
    return Comparison(
        name, data.resources, data.samples, task.table, data.settings, fewer, data.splitter, task.metric
    )


def compare(
    folder: Path,
    request: Request,
    splits: int,
    tasks: Sequence[str] | None = None,
    scheduler: str | None = None,
) -> Document:
    for name in tasks or ():
        _checks.one_of("task", name, TASKS)
    for method in request.methods or ():
        _checks.one_of(
            "method", method, dict.fromkeys(each for task in TASKS.values() for each in task.table)
        )
    runs, captions = {}, {}
    for name, task in TASKS.items():
        wanted = [method for method in task.table if method in (request.methods or task.usual)]
        if wanted and (not tasks or name in tasks):
            data = task.load(request)
            runs[name] = run_study(make_study(name, data), folder, splits, request.jobs, wanted, scheduler)
            captions[name] = f"{name}: {data.about}. Known: {data.splitter}"
    if not runs:
        raise ValueError("None of these methods runs on these tasks.")
    first = next(iter(runs.values())).details
    details = {
        **{key: first[key] for key in ("format", "versions", "machine", "splits")},
        "study": "compare",
        "all_methods": len(runs) == len(TASKS)
        and all({*TASKS[name].usual} <= {*run.details["methods"]} for name, run in runs.items()),
        "tasks": {
            name: {key: run.details[key] for key in ("settings", "methods", "last_command")}
            for name, run in runs.items()
        },
    }
    records = pd.concat([each.records for each in runs.values()], ignore_index=True)
    return write_comparison(folder, Run(records, details), TASKS, captions)
