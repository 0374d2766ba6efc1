"""Runs the tasks of the comparison."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras import _checks
from el_keras.evaluation.comparison import Comparison, Method
from el_keras.evaluation.report import Document
from el_keras.evaluation.runner import Run, fingerprint, run_study

from ..extras import FromExtra
from . import (
    graph_tasks,
    network_tasks,
    plain_tables,
    sentence_tasks,
    single_table_tasks,
    table_tasks,
    text_tasks,
)
from .report import write_comparison
from .task import Data, Request, Task

TASKS: dict[str, Task] = {
    **graph_tasks.TASKS,
    **sentence_tasks.TASKS,
    **single_table_tasks.TASKS,
    **network_tasks.TASKS,
    **text_tasks.TASKS,
}
TABLES_FOLDER = "compare-tables"


class TaskComparison(Comparison):
    """A comparison whose rivals may need an extra. `fewer` gives some methods a smaller number of splits."""

    def __init__(self, *arguments: Any, fewer: Mapping[str, int] | None = None) -> None:
        super().__init__(*arguments)
        self._fewer = dict(fewer or {})

    def splits_of(self, method: str, splits: int) -> int:
        return min(splits, self._fewer.get(method, splits))

    def stored_as(self, method: str) -> str:
        own = self.table[method]
        return f"{method}-{fingerprint(own.versions())}" if isinstance(own, FromExtra) else method

    def prepared(self, method: str) -> Method:
        own = self.table[method]
        return own.load() if isinstance(own, FromExtra) else own


def folders_for(tasks: Sequence[str] | None, methods: Sequence[str] | None) -> dict[str, list[str]]:
    """The result folders to write, each with its tasks.

    "tables" stands for all tasks on related tables, and "plain" for all on plain ones.
    """
    by_folder: dict[str, Mapping[str, Mapping[str, Any]]] = {
        "compare": {name: task.table for name, task in TASKS.items()},
        TABLES_FOLDER: {name: task.table for name, task in table_tasks.TASKS.items()},
        plain_tables.FOLDER: dict.fromkeys(plain_tables.FILES, plain_tables.METHODS),
    }
    short_names, found = {TABLES_FOLDER: "tables", plain_tables.FOLDER: "plain"}, {}
    every = {name: table for among in by_folder.values() for name, table in among.items()}
    for name in tasks or ():
        _checks.one_of("task", name, [*every, *short_names.values()])
    for method in methods or ():
        _checks.one_of("method", method, dict.fromkeys(each for table in every.values() for each in table))
    for folder, among in by_folder.items():
        own = [name for name in among if not tasks or name in tasks or short_names.get(folder) in tasks]
        if any(method in (methods or [method]) for name in own for method in among[name]):
            found[folder] = own
    return found or {"compare": list(tasks or TASKS)}


def make_study(name: str, data: Data) -> Comparison:
    task = (TASKS | table_tasks.TASKS)[name]
    fewer = {method: task.splits_of(method) for method in task.table}
    return TaskComparison(
        name, data.resources, data.samples, task.table, data.settings, data.splitter, task.metric, fewer=fewer
    )


def compare(
    folder: Path,
    request: Request,
    splits: int,
    tasks: Sequence[str] | None = None,
    scheduler: str | None = None,
) -> Document:
    if folder.name == plain_tables.FOLDER:
        return plain_tables.compare_plain(folder, request, splits, tasks or [*plain_tables.FILES], scheduler)
    among = table_tasks.TASKS if folder.name == TABLES_FOLDER else TASKS
    for name in tasks or ():
        _checks.one_of("task", name, among)
    runs, captions = {}, {}
    for name, task in among.items():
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
        "all_methods": len(runs) == len(among)
        and all({*among[name].usual} <= {*run.details["methods"]} for name, run in runs.items()),
        "tasks": {
            name: {key: run.details[key] for key in ("settings", "methods", "last_command")}
            for name, run in runs.items()
        },
    }
    records = pd.concat([each.records for each in runs.values()], ignore_index=True)
    return write_comparison(folder, Run(records, details), among, captions)
