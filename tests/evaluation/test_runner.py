import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from el_keras.cli import main
from el_keras.evaluation import cluster
from el_keras.evaluation.report import extent
from el_keras.evaluation.runner import Study, run_study

EVALUATE = (
    "evaluate --edges graph.npz --labels labels.csv --splits 12 --methods el-auto,spectral-logistic,constant"
)


class Counting(Study):
    name, groups = "counting", [["a", "b"], ["c"]]

    def __init__(self, setting):
        self.setting, self.calls = setting, []

    def settings(self):
        return {"setting": self.setting}

    def run(self, split, methods):
        self.calls.append((split, methods))
        return ({"method": method, "split": split, "error": self.setting} for method in methods)


def test_only_missing_or_damaged_units_run_and_other_settings_never_mix(tmp_path):
    run_study(Counting(1), tmp_path, 2, 1, ["a", "c"])
    next(tmp_path.glob("units/*/c.1.json")).write_text('[{"meth')
    again = Counting(1)
    run = run_study(again, tmp_path, 2, 1)
    assert again.calls == [(0, ["b"]), (1, ["b"]), (1, ["c"])]
    assert list(run.records["method"]) == list("aabbcc")
    assert "partial table: 2 of the 50" in extent(run, 50)
    assert list(run_study(Counting(2), tmp_path, 1, 1).records["error"]) == [2, 2, 2]


def test_a_worker_that_grows_is_kept(tmp_path):
    class Growing(Study):  # local, so that it reaches the workers by value
        name, groups, calls = "growing", [["a"]], 0

        def settings(self):
            return {}

        def run(self, split, methods):
            # joblib notes a worker's size after its first task, and looks again at most once a second.
            if self.calls:
                self.held = getattr(self, "held", None) or b"x" * 350_000_000
            self.calls += 1
            time.sleep(1.1)
            yield {"method": "a", "split": split, "worker": os.getpid()}

    assert run_study(Growing(), tmp_path, 6, 2).records["worker"].nunique() <= 2


@pytest.fixture
def local(communities, tmp_path, monkeypatch):
    """The records of one undisturbed process."""
    monkeypatch.chdir(tmp_path)
    graph, group = communities(between=0.12)
    sparse.save_npz("graph.npz", graph.weights)
    pd.DataFrame({"id": np.arange(90), "label": group}).to_csv("labels.csv", index=False)
    assert main(f"{EVALUATE} --jobs 1 --out local".split()) == 0
    return records("local")


def records(folder):
    return pd.read_csv(f"{folder}/records.csv").drop(columns="seconds")


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_killed_midway_it_resumes_to_the_same_table_whatever_the_jobs(local, tmp_path):
    arguments = f"{EVALUATE} --out killed".split()
    process = subprocess.Popen(
        [sys.executable, "-m", "el_keras.cli", *arguments, "--jobs=2"], start_new_session=True
    )
    try:
        wait_for(lambda: len(list(tmp_path.glob("killed/units/*/el-auto*"))) >= 2)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert main([*arguments, "--jobs=1"]) == 0
    assert 0 < json.loads((tmp_path / "killed/run.json").read_text())["last_command"]["units_computed"] < 36
    pd.testing.assert_frame_equal(records("killed"), local)


def test_a_dask_cluster_gives_the_same_records_although_a_worker_is_killed(local, tmp_path):
    import distributed

    with ExitStack() as stack:

        def start(name, line):
            (tmp_path / name).mkdir()  # none of them has the data in its folder
            loopback = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *f"{line} {loopback}".split()], cwd=tmp_path / name
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "scheduler --port 0 --scheduler-file address.json")
        written = tmp_path / "scheduler/address.json"
        wait_for(lambda: written.exists() and written.read_text().rstrip().endswith("}"))
        address = json.loads(written.read_text())["address"]
        workers = [start(name, f"worker {address} --no-nanny --nthreads 1") for name in ("first", "second")]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=180)
        done_at_the_kill = []

        def kill_one():
            wait_for(lambda: len(list(tmp_path.glob("cluster/units/*/*.json"))) >= 6)
            workers[0].kill()
            done_at_the_kill.append(len(list(tmp_path.glob("cluster/units/*/*.json"))))

        killer = threading.Thread(target=kill_one, daemon=True)
        killer.start()
        assert main(f"{EVALUATE} --out cluster --scheduler {address}".split()) == 0
        killer.join()
    assert done_at_the_kill[0] < 36
    pd.testing.assert_frame_equal(records("cluster"), local)


def test_a_scheduler_that_cannot_be_reached_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and never listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ValueError, match=f"Cannot reach a Dask scheduler at {address}"):
            run_study(Counting(1), tmp_path, 1, scheduler=address)
