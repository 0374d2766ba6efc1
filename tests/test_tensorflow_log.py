"""The commands print none of TensorFlow's log, and all of its errors."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
STUDY = """
import pathlib, sys
from el_keras._program import run_program
from el_keras.evaluation.runner import run_study

class Products:
    name, methods, groups = "products", ["multiply"], [["multiply"]]
    settings = lambda self: {}
    splits_of = lambda self, method, splits: splits
    stored_as = lambda self, method: method

    def run(self, split, methods):
        import tensorflow as tf

        squared = tf.function(lambda matrix: matrix @ matrix)
        for size in range(1, 7):  # each size is traced anew
            squared(tf.ones((size, size)))
        tf.matmul(tf.ones((2, 2)), tf.ones((3, 3)))

sys.exit(run_program("study", lambda: run_study(Products(), pathlib.Path("out"), 2, 2)))
"""


def run(arguments, folder):
    """As a user would whose processor has oneDNN on by default."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    environment |= {"PYTHONPATH": str(ROOT), "TF_ENABLE_ONEDNN_OPTS": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def log_lines(text):
    """absl's name the C++ source that wrote them, and Python's logging names the logger."""
    return [line for line in text.splitlines() if ".cc:" in line or "absl" in line or ":tensorflow:" in line]


def test_the_workers_of_a_study_report_only_a_real_error(tmp_path):
    done = run(["-c", STUDY], tmp_path)
    assert done.returncode and "Matrix size-incompatible" in done.stderr
    assert not log_lines(done.stderr)


def test_the_command_trains_a_network_in_silence(tmp_path):
    example = ROOT / "docs" / "example"
    files = ["--edges", example / "edges.csv", "--labels", example / "labels.csv", "--model", "model"]
    done = run(["-m", "el_keras.cli", "fit", *files, "--loss", "lle", "--hidden-layers", 4], tmp_path)
    assert done.returncode == 0, done.stderr
    assert not log_lines(done.stdout + done.stderr)
