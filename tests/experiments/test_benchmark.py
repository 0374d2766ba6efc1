"""The benchmark resumes, survives a failed measurement, and names its gaps."""

import json
import sys
from contextlib import suppress

import pandas as pd
import psutil
import pytest
from el_keras_experiments.cli import main
from el_keras_experiments.publish import publish
from el_keras_experiments.speed import FULL_NODES, run
from el_keras_experiments.speed.comparisons import comparisons
from el_keras_experiments.speed.plan import GRAPH_TASKS, Unit, plan
from el_keras_experiments.speed.report import summarize
from el_keras_experiments.speed.synthetic import Problem


def stored(out, name):
    return pd.read_csv(out / "benchmark" / name)


def test_a_group_is_measured_once_and_the_others_are_named_as_gaps(tmp_path, capsys):
    line = ["benchmark", f"--out={tmp_path}", "--nodes=200", "--groups=new-item"]
    assert main(line) == 0
    first, summary = stored(tmp_path, "records.csv"), stored(tmp_path, "summary.csv")
    assert first["failure"].isna().all() and (first["later_seconds"] > 0).all()
    assert (summary["complete"] == summary["table"].str.startswith("One new item")).all()
    assert f"4 of {len(summary)} figures were measured" in capsys.readouterr().out
    assert main(line) == 0
    pd.testing.assert_frame_equal(stored(tmp_path, "records.csv"), first)
    with pytest.raises(ValueError, match="no complete result"):
        list(publish(tmp_path, tmp_path / "docs"))


def program(path, line):
    """Stands in for another installation's Python."""
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("echo 'Too large.' >&2; exit 2", "ended with status 2. Too large."),
        ("kill -9 $PPID", "killed, most likely for its memory"),
    ],
)
def test_a_failure_costs_no_other_measurement_and_is_published_and_tried_again(
    tmp_path, monkeypatch, line, reason
):
    python, small = program(tmp_path / "python", line), Problem(200, 20, columns=3)
    units = [
        Unit("1% labelled, both", "command.fit", (small, tmp_path, python)),
        Unit("1% labelled, attributes at best", "command.best_by_attributes", (small, tmp_path)),
    ]
    monkeypatch.setattr(run, "plan", lambda *_: {"all": units})
    run.run_benchmark(tmp_path, FULL_NODES)
    assert stored(tmp_path, "records.csv")["error"][1] == pytest.approx(0.2, abs=0.15)
    assert not json.loads((tmp_path / "benchmark/run.json").read_text())["all_methods"]
    list(publish(tmp_path, tmp_path / "docs"))
    table = (tmp_path / "docs/results/benchmark/table.md").read_text().splitlines()
    row = next(row for row in table if "| 1% labelled " in row and "Memory" in row)
    assert reason in row
    program(tmp_path / "python", "exit 3")
    assert "status 3" in run.run_benchmark(tmp_path, FULL_NODES).text()


def test_a_measurement_is_stopped_at_the_limit_with_its_command(tmp_path):
    python = program(tmp_path / "python", f"echo $$ > {tmp_path}/pid; exec sleep 600")
    record = run.measure(Unit("slow", "command.fit", (Problem(200, 20), tmp_path, python)), 3)
    assert record == {"failure": "stopped after 3 s"}
    with suppress(FileNotFoundError, psutil.NoSuchProcess):  # a busy machine may not have started it yet
        assert psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE


def test_the_comparisons_read_exactly_the_planned_measurements(tmp_path):
    planned = [unit.name for group in plan(200, tmp_path, sys.executable).values() for unit in group]
    needed = {name for listed in comparisons(200).values() for each in listed for name in each.needs}
    assert len(set(planned)) == len(planned)
    assert set(planned) - needed == {"power-law, poisson"} and needed <= set(planned)


def test_the_graphs_are_set_beside_the_release_together_and_alone():
    seconds = {f"{task}, ours": 3 for task in GRAPH_TASKS} | {f"{task}, release": 10 for task in GRAPH_TASKS}
    records = pd.DataFrame((seconds | {"lastfm, ours": 3 * 2**6}).items(), columns=["method", "seconds"])
    summary = summarize(records.assign(failure=None, peak_bytes=1e9), FULL_NODES).set_index("work")
    measured = summary.loc[["All six graphs", "lastfm"], "measured"].tolist()
    assert measured == ["0.60 times", "19.20 times: 192 s against 10 s"]
