"""Runs a study's methods over its splits, in parallel and resumably."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from el_keras import _checks
from el_keras._atomic import remove_leftovers, write_text
from el_keras._processes import end_with, quiet_tensorflow
from el_keras._version import __version__

RESULTS_FORMAT = 1
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "tensorflow", "keras", "gensim", "nltk")

Record = dict[str, Any]
Task = tuple[int, list[str]]


class Study(ABC):
    """What to run.

    It is sent to the workers, so it holds its data, and builds what is costly on first use.
    """

    name: str

    @property
    @abstractmethod
    def groups(self) -> list[list[str]]:
        """The methods in the table's order. Those of one group share work, so they run together."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that the records depend on beside the split, fingerprints of the data included."""

    @abstractmethod
    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        """The records of some methods of one group. None may depend on which others were asked for."""

    def splits_of(self, method: str, splits: int) -> int:
        return splits

    def stored_as(self, method: str) -> str:
        """The name of a method's units. It holds whatever they depend on that other methods do not."""
        return method

    @property
    def methods(self) -> list[str]:
        return [method for group in self.groups for method in group]


@dataclass(frozen=True)
class Run:
    records: pd.DataFrame
    details: dict[str, Any]  # the content of run.json


def fingerprint(*parts: Any) -> str:
    """A digest of arrays, sparse matrices and plain values that depends on their content alone."""
    digest = hashlib.sha256()
    for part in parts:
        if sparse.issparse(part):
            matrix = sparse.csr_array(part).sorted_indices()
            part = fingerprint(matrix.shape, matrix.indptr, matrix.indices, matrix.data)
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.astype("<f8").tobytes())
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:16]


def run_study(
    study: Study,
    folder: Path,
    splits: int,
    jobs: int | None = None,
    methods: Sequence[str] | None = None,
    scheduler: str | None = None,
) -> Run:
    """Compute each (method, split) that `folder` does not hold yet, and return the records of all."""
    _checks.count("splits", splits)
    jobs = joblib.cpu_count() if jobs is None else _checks.count("jobs", jobs)
    for method in methods or ():
        _checks.one_of("method", method, study.methods)
    wanted = [method for method in study.methods if not methods or method in methods]
    identity = {
        "format": RESULTS_FORMAT,
        "study": study.name,
        "settings": study.settings(),
        "versions": versions(),
    }
    # Other settings, data or versions get another store, so their records can never meet.
    key = fingerprint(identity)
    store = _Store(folder / "units" / key)
    remove_leftovers(folder)
    units = [
        (split, method)
        for split in range(splits)
        for method in wanted
        if split < study.splits_of(method, splits)
    ]
    names = {method: study.stored_as(method) for method in wanted}
    missing = {(split, method) for split, method in units if store.read(split, names[method]) is None}
    tasks = [
        (split, [m for m in group if (split, m) in missing])
        for split in range(splits)
        for group in study.groups
    ]
    tasks = [task for task in tasks if task[1]]

    started = time.perf_counter()
    pace = 0.5 if sys.stderr.isatty() else 30
    with tqdm(
        total=len(units),
        initial=len(units) - len(missing),
        desc=study.name,
        unit="unit",
        smoothing=0,
        mininterval=pace,
    ) as bar:
        for (split, done), records in _execute(study, key, tasks, jobs, scheduler):
            for method in done:
                store.write(
                    split, names[method], [record for record in records if record["method"] == method]
                )
            bar.update(len(done))
    details = {
        **identity,
        "splits": splits,
        "methods": wanted,
        "all_methods": wanted == study.methods,
        "machine": machine(),
        "last_command": {
            "jobs": "cluster" if scheduler else jobs,
            "units_computed": len(missing),
            "units": len(units),
            "seconds": round(time.perf_counter() - started, 1),
        },
    }
    units.sort(key=lambda unit: wanted.index(unit[1]))
    kept = [record for split, method in units for record in store.read(split, names[method]) or ()]
    return Run(pd.DataFrame(kept), details)


def machine() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration), open("/proc/cpuinfo") as info:
        processor = next(line for line in info if line.startswith("model name")).split(":")[1].strip()
    return {"system": platform.system(), "processor": processor, "cores": joblib.cpu_count()}


class _Store:
    """One atomic file for each (method, split)."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, split: int, method: str) -> Path:
        return self.folder / f"{method.replace('/', '--')}.{split}.json"

    def read(self, split: int, method: str) -> list[Record] | None:
        """None for a unit that is absent or damaged, and so has to be computed."""
        with suppress(OSError, ValueError):
            records = json.loads(self._path(split, method).read_text(encoding="utf-8"))
            if isinstance(records, list) and records:
                return records
        return None

    def write(self, split: int, method: str, records: list[Record]) -> None:
        write_text(self._path(split, method), json.dumps(records))


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "el_keras": __version__}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def _execute(
    study: Study, key: str, tasks: list[Task], jobs: int, scheduler: str | None
) -> Iterator[tuple[Task, list[Record]]]:
    if scheduler and tasks:
        _checks.optional("distributed", "dask")
        from el_keras.evaluation.cluster import on_cluster

        yield from on_cluster(scheduler, _work, (key, study), tasks, versions)
        return
    try:
        parallel = joblib.Parallel(
            max(1, min(jobs, len(tasks))),
            return_as="generator_unordered",
            batch_size=1,
            max_nbytes=None,
            initializer=end_with,
            initargs=(os.getpid(),),
        )
        yield from parallel(joblib.delayed(_work)((key, study), task) for task in tasks)
    finally:
        _resident.clear()


_resident: dict[str, Study] = {}  # a worker keeps its first copy of the study, and all that it has built
_turn = threading.Lock()  # a study is not safe for threads, and a Dask worker may have several


def _let_worker_grow() -> None:
    """joblib takes 300 MB of growth for a leak, and would replace a worker that has just built a kernel.

    It has no public setting for that. Should the private one go, runs are slower and a test fails.
    """
    with suppress(ImportError):
        from joblib.externals.loky import process_executor

        process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def _work(keyed: tuple[str, Study], task: Task) -> tuple[Task, list[Record]]:
    key, study = keyed
    with _turn:
        if key not in _resident:
            _resident.clear()
            _resident[key] = study
        _let_worker_grow()
        quiet_tensorflow()  # a cluster's worker inherits nothing from the command
        # One thread everywhere: sums are then added in one order, so results do not depend on the jobs.
        os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
        with threadpool_limits(1):
            return task, list(_resident[key].run(*task))
