"""Takes the measurements that a folder does not hold yet, one after another."""

import json
import multiprocessing
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import psutil
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from el_keras import _checks
from el_keras._atomic import remove_leftovers, write_text
from el_keras._processes import end_with
from el_keras.evaluation.report import Document
from el_keras.evaluation.runner import RESULTS_FORMAT, Record, Run, fingerprint, machine, versions

from .plan import Unit, plan
from .report import write_benchmark


class _Stopped(Exception):
    """The limit has passed. A measurement may raise TimeoutError for reasons of its own."""


def run_benchmark(
    out: Path,
    nodes: int,
    groups: Sequence[str] | None = None,
    redo: bool = False,
    release: str | None = None,
    limit: float | None = None,
) -> Document:
    """The table has all stored measurements, of any group. One that failed is tried again."""
    _checks.count("nodes", nodes, 200)
    if limit is not None:
        _checks.positive("limit", limit)
    python = release and shutil.which(release)
    if release and not python:
        raise ValueError(f"{release} is no program; name the Python of the other installation.")
    # A virtual environment's Python is a link, which must not be followed.
    every = plan(nodes, out, python and os.path.abspath(python))
    for group in groups or ():
        _checks.one_of("group", group, every)
    if "release" in (groups or ()) and not release:
        raise ValueError("The group release needs --release-python, or RELEASE_PYTHON in make.")
    wanted = dict.fromkeys(groups or [name for name in every if release or name != "release"])
    units, folder = [unit for name in wanted for unit in every[name]], out / "benchmark"
    details: dict[str, Any] = {"format": RESULTS_FORMAT, "study": "benchmark", "nodes": nodes}
    details |= {"versions": versions(), "machine": machine()}
    store = folder / "units" / fingerprint(details)
    remove_leftovers(folder)
    for unit in units if redo else ():
        _path(store, unit).unlink(missing_ok=True)
    missing = [unit for unit in units if not _succeeded(_read(store, unit))]
    try:
        for unit in (progress := tqdm(missing, "benchmark", unit="measurement")):
            progress.set_postfix_str(unit.name)
            write_text(_path(store, unit), json.dumps({"method": unit.name, **measure(unit, limit)}))
    finally:  # a run that is cut short still shows what it has
        found = [_read(store, unit) for group in every.values() for unit in group]
        details["all_methods"] = all(map(_succeeded, found))
        document = write_benchmark(folder, Run(pd.DataFrame(list(filter(None, found))), details))
    return document


def _path(store: Path, unit: Unit) -> Path:
    return store / f"{unit.name}.json"


def _read(store: Path, unit: Unit) -> Record | None:
    with suppress(OSError, ValueError):
        return json.loads(_path(store, unit).read_text(encoding="utf-8"))
    return None


def _succeeded(record: Record | None) -> bool:
    return record is not None and "failure" not in record


def measure(unit: Unit, limit: float | None) -> Record:
    """A failure is a record too, so that it costs no other measurement."""
    try:
        if unit.preparation:
            _isolated(unit.preparation, unit.arguments, limit)
        return _isolated(unit.work, unit.arguments, limit)
    except _Stopped:
        return {"failure": f"stopped after {limit:g} s"}
    except BrokenProcessPool:
        return {"failure": "killed, most likely for its memory"}
    except ValueError as error:
        return {"failure": str(error)}
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {error}"}


def _isolated(work: str, arguments: tuple[Any, ...], limit: float | None) -> Any:
    """In a process of its own, so that the peak memory is its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "el_keras.estimators.tuned", "el_keras.estimators.text"])
    with ProcessPoolExecutor(1, context, end_with, (os.getpid(),)) as pool:
        worker = psutil.Process(pool.submit(os.getpid).result())
        future = pool.submit(_call, work, arguments)
        try:
            if not wait([future], limit).done:
                raise _Stopped
            return future.result()
        finally:
            if not future.done():  # the pool would wait for it, and a command that it runs would live on
                with suppress(psutil.NoSuchProcess):
                    for process in [worker, *worker.children(recursive=True)]:
                        process.kill()


def _call(work: str, arguments: tuple[Any, ...]) -> Any:
    module, function = work.split(".")
    measure, os.environ["OMP_NUM_THREADS"] = getattr(import_module(f".{module}", __package__), function), "1"
    with threadpool_limits(1):
        return measure(*arguments)
