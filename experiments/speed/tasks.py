"""Measurements on split 0 of the comparison's tasks."""

import json
import subprocess
from pathlib import Path

import numpy as np
from scipy.linalg import lapack

from el_keras.evaluation.runner import Record

from ..compare.study import TASKS, make_study
from ..compare.task import Request
from .fits import timed, warm_up
from .memory import peak_bytes
from .plan import GRAPH_TASKS

_PROGRAM = """
import json, pathlib, sys
from el_keras_experiments.speed.tasks import ours
print(json.dumps(ours(sys.argv[1], pathlib.Path(sys.argv[2]))))
"""


def ours(task: str, cache: Path) -> Record:
    warm_up(texts=task not in GRAPH_TASKS)
    study = make_study(task, TASKS[task].load(Request(cache, methods=["el-auto"])))
    record = next(study.run(0, ["el-auto"]))
    return {"seconds": record["seconds"], "peak_bytes": peak_bytes(), "error": record["error"]}


def of_release(task: str, cache: Path, python: str) -> Record:
    """The same by another installation, in a folder where it cannot import this checkout."""
    (folder := cache.resolve() / "release").mkdir(parents=True, exist_ok=True)
    ended = subprocess.run(
        [python, "-c", _PROGRAM, task, str(folder)], capture_output=True, text=True, cwd=folder
    )
    if ended.returncode:
        raise ValueError(
            f"the release ended with status {ended.returncode}. {''.join(ended.stderr.splitlines()[-1:])}"
        )
    return json.loads(ended.stdout.splitlines()[-1])


def encode(task: str, cache: Path) -> None:
    """Fills the comparison's cache, so that the encoder is no part of a later process."""
    TASKS[task].load(Request(cache, methods=["el-auto"]))


def factor_and_inverse(size: int) -> Record:
    """LAPACK's, of a positive definite matrix in single precision."""
    points = np.random.default_rng(0).standard_normal((size, 50), np.float32)
    matrix = points @ points.T
    matrix[np.diag_indices(size)] += 50
    return {"seconds": timed(lambda: lapack.spotri(lapack.spotrf(matrix.T, 1, 0, 1)[0], 1, 1))[1]}
