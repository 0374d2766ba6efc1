"""Measurements on split 0 of the comparison's tasks: in processor seconds on one thread, as it has them."""

import ast
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from el_keras import _checks
from el_keras.evaluation import boosting
from el_keras.evaluation.comparison import Outcome, Resources
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.runner import Record
from el_keras.evaluation.search import Setting

from ..compare.study import TASKS, make_study
from ..compare.task import Request
from ..rivals.retraining import retrained
from .fits import warm_up
from .memory import peak_bytes
from .plan import GRAPH_TASKS


def ours(task: str, cache: Path) -> Record:
    warm_up(texts=task not in GRAPH_TASKS)
    record = _on_first_split(task, cache, TASKS[task].methods["el-auto"])
    return {"seconds": record["seconds"], "peak_bytes": peak_bytes(), "error": record["error"]}


def encode(task: str, cache: Path) -> None:
    """Fills the comparison's cache, so that the encoder is no part of a later process."""
    TASKS[task].load(Request(cache))


def rival(task: str, cache: Path, published: Path) -> Record:
    """One training of the rival of least error in the published comparison, at the setting that it chose."""
    records = pd.read_csv(published).dropna(subset="training_seconds")
    rivals = records[(records["task"] == task) & (records["split"] == 0)]
    if rivals.empty:
        raise ValueError("the comparison has published no rival on this task")
    best = rivals.sort_values("error").iloc[0]
    record = _on_first_split(task, cache, partial(_once, best["method"], settings_in(best["setting"])))
    return {
        "seconds": record["training_seconds"],
        "peak_bytes": peak_bytes(),
        "error": record["error"],
        "rival": best["method"],
        "setting": best["setting"],
        "tuning_in_trainings": float(best["seconds"] / best["training_seconds"]),
    }


def _on_first_split(task: str, cache: Path, method: Any) -> Record:
    study = make_study(task, TASKS[task].load(Request(cache)))
    study.table["measured"] = method
    with threadpool_limits(1):
        return next(study.run(0, ["measured"]))


def settings_in(described: str) -> list[Setting]:
    """The inverse of `describe`, for each stage of a rival."""

    def value(text: str) -> Any:
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(text)
        return text

    stages = ([pair.split("=") for pair in stage.split()] for stage in described.split(";"))
    return [{name: value(text) for name, text in pairs} for pairs in stages]


def _once(method: str, settings: list[Setting], resources: Resources, known: Known) -> Outcome:
    if method == "gradient-boosting":
        return retrained(known, boosting.training_on(resources), *settings)
    _checks.optional("torch_geometric", "gnn")
    return import_module("..rivals.tuned_networks", __package__).once(resources, known, *settings)
