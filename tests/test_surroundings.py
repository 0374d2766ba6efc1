"""Signals, leftovers, a read-only installation and the wrong Python."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from el_keras._atomic import remove_leftovers, replacing
from el_keras._processes import is_running

ROOT = Path(__file__).parents[1]
STUDY = """
import pathlib, sys, time
from el_keras._program import run_program
from el_keras.evaluation.runner import run_study

class Slow:
    name, methods, groups = "slow", ["wait"], [["wait"]]
    settings = lambda self: {}
    splits_of = lambda self, method, splits: splits
    stored_as = lambda self, method: method

    def run(self, split, methods):
        pathlib.Path(f"started{split}").touch()
        time.sleep(300)

sys.exit(run_program("slow", lambda: run_study(Slow(), pathlib.Path("out"), 2, 2)))
"""


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_workers_end_with_their_command(sent, status, tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = psutil.Popen([sys.executable, "-c", STUDY], cwd=tmp_path, env=environment)
    started = eventually(lambda: len(list(tmp_path.glob("started*"))) == 2)
    workers = command.children(recursive=True)
    try:
        command.send_signal(sent)
        assert started and len(workers) >= 2 and command.wait(60) == status
        assert eventually(lambda: not any(is_running(worker.pid) for worker in workers), 30)
    finally:
        for process in filter(psutil.Process.is_running, [command, *workers]):
            process.kill()


def test_the_scratch_file_of_a_killed_process_goes_and_that_of_a_living_one_stays(tmp_path):
    program = "import os, sys; from el_keras._atomic import replacing\n"
    program += "with replacing(sys.argv[1]) as scratch: scratch.touch(); os._exit(1)"
    for name in ("a", "deep/a"):
        subprocess.run([sys.executable, "-c", program, tmp_path / name], cwd=ROOT)
    (tmp_path / ".notes.partial").touch()
    assert len(list(tmp_path.rglob("*.partial"))) == 3
    with replacing(tmp_path / "a") as scratch:
        scratch.touch()
        assert set(tmp_path.glob("*.partial")) == {scratch, tmp_path / ".notes.partial"}
        remove_leftovers(tmp_path)
        assert set(tmp_path.rglob("*.partial")) == {scratch, tmp_path / ".notes.partial"}


def test_an_installation_that_cannot_be_written_to_runs_without_a_home(tmp_path):
    shutil.copytree(ROOT / "el_keras", tmp_path / "el_keras", ignore=shutil.ignore_patterns("__pycache__"))
    for package in tmp_path.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()  # a file in the folder's place stops root too
    environment = {
        key: value for key, value in os.environ.items() if "CACHE" not in key and key != "PYTHONPATH"
    }
    program = "import el_keras as el; print(el.__file__, el.Laplacian(el.Graph([[0, 1], [1, 0]])).ids)"
    said = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env={**environment, "HOME": os.devnull}, text=True
    )
    assert str(tmp_path) in said and "[0, 1]" in said


@pytest.mark.parametrize(
    "pretence",
    [
        "sys.version_info = (3, 14, 0)",
        "platform.system = lambda: 'Darwin'; platform.machine = lambda: 'x86_64'",
    ],
)
def test_make_names_what_is_supported_before_it_installs(pretence, tmp_path):
    (tmp_path / "python.py").write_text(f"import platform, sys; {pretence}; exec(sys.argv[2])")
    venv = tmp_path / "venv"
    options = [f"PYTHON={sys.executable} {tmp_path / 'python.py'}", f"VENV={venv}"]
    done = subprocess.run(
        ["make", *options, f"{venv}/.installed-base"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode and "3.11, 3.12 or 3.13" in done.stderr and "This is Python" in done.stderr
    assert not venv.exists()
