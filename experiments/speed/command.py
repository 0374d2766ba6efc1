"""Measurements of `el-keras fit` with its defaults, as a new process, from its files to its outputs."""

import subprocess
import sys
import tempfile
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from scipy import sparse

from el_keras._atomic import replacing
from el_keras.evaluation.runner import Record, fingerprint

from . import memory
from .fits import timed
from .synthetic import Problem

# Another installation runs this too, so it takes nothing from the package but the command.
_PROGRAM = """
import runpy, sys
from el_keras.cli import main
status = main(sys.argv[2:])
print(runpy.run_path(sys.argv[1])["peak_bytes"]())
raise SystemExit(status)
"""


def fit(problem: Problem, cache: Path, python: str = sys.executable) -> Record:
    """`cache` keeps the data, so that each set is drawn once."""
    mark = cache / f"warm-{fingerprint(python, problem.columns)}"
    if not mark.exists():  # a new installation compiles its loops in its first fit
        _run(Problem(400, 20, columns=problem.columns), cache, python)
        mark.touch()
    return _run(problem, cache, python)


def best_by_attributes(problem: Problem, cache: Path) -> Record:
    """The error of the nearest true centre, which no method that sees only the attributes can beat."""
    _, classes, table = _data(problem, cache)
    nearest = (pd.read_parquet(table).drop(columns="id").to_numpy() @ problem.centres.T).argmax(
        axis=1
    )  # all centres have one length
    return {"error": problem.error(nearest, classes)}


def _data(problem: Problem, cache: Path) -> tuple[Path, np.ndarray, Path]:
    """The file of the edges, the classes, and the file of the attributes if there are any."""
    graph = fingerprint(astuple(replace(problem, labels=0, columns=0)))
    edges, truth = cache.resolve() / f"edges-{graph}.csv", cache / f"classes-{graph}.npy"
    if not (edges.exists() and truth.exists()):
        weights, classes = problem.graph()
        links = sparse.triu(weights, format="coo")
        with replacing(edges) as scratch:
            csv.write_csv(pa.table({"source": links.row, "target": links.col}), scratch)
        _save(truth, classes)
    classes, table = np.load(truth), edges.with_name(f"attributes-{graph}-{problem.columns}.parquet")
    if problem.columns and not table.exists():
        columns = {f"x{number}": values for number, values in enumerate(problem.attributes(classes).T)}
        with replacing(table) as scratch:
            parquet.write_table(pa.table({"id": np.arange(problem.nodes), **columns}), scratch)
    return edges, classes, table


def _run(problem: Problem, cache: Path, python: str) -> Record:
    (edges, classes, table), rows = _data(problem, cache), problem.labelled
    options = [
        f"--edges={edges}",
        "--labels=labels.csv",
        "--model=model.elk",
        "--predictions=predictions.csv",
    ]
    if problem.columns:
        options.append(f"--nodes={table}")
    # In a folder of its own, the other installation cannot import this checkout.
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        pd.DataFrame({"id": rows, "label": classes[rows]}).to_csv(Path(folder, "labels.csv"), index=False)
        line = [python, "-c", _PROGRAM, memory.__file__, "fit", *options]
        ended, seconds = timed(lambda: subprocess.run(line, capture_output=True, text=True, cwd=folder))
        if ended.returncode:
            last = "".join(ended.stderr.splitlines()[-1:])
            raise ValueError(f"el-keras fit ended with status {ended.returncode}. {last}")
        predicted = pd.read_csv(Path(folder, "predictions.csv"), index_col="id")["label"]
    error = problem.error(predicted.reindex(range(problem.nodes)).to_numpy(), classes)
    return {"seconds": seconds, "peak_bytes": int(ended.stdout.split()[-1]), "error": error}


def _save(path: Path, array: np.ndarray) -> None:
    with replacing(path) as scratch, open(scratch, "wb") as file:
        np.save(file, array)
