import json
from dataclasses import replace

import numpy as np
import pandas as pd
from el_keras_experiments.compare import study
from el_keras_experiments.compare.task import Data, Request, Task
from el_keras_experiments.splitters import PerClass

from el_keras.data.labels import class_samples
from el_keras.evaluation.comparison import Resources, constant


def test_a_task_runs_by_its_own_metric_and_a_slow_rival_on_fewer_splits(tmp_path, monkeypatch):
    labels = np.arange(60) % 2

    def load(request):
        return Data("Parity", Resources(labels), class_samples(np.arange(60), labels), {}, PerClass(7))

    def slow(resources, known):
        """Ranks perfectly, but calls every item positive."""
        return 1.0 + resources.data, {"at_end": "depth", "training_seconds": 2.0}

    task = Task(load, {"el-auto": constant, "slow": slow}, 3, "roc_auc", {"slow": 1}, notes=["A note."])
    monkeypatch.setattr(study, "TASKS", {"first": task, "second": replace(task, metric="accuracy")})
    document = study.compare(tmp_path, Request(tmp_path, jobs=1), 50)
    first, second = (part for part in document.parts if not isinstance(part, str))
    assert first.caption == "first: Parity. Known: 7 labels a class"
    assert first.header[2:5] == ["AUC, % (SE)", "Seconds", "One training"]
    assert [row[:3] + row[4:] for row in first.rows] == [
        ["el-auto", "3", "50.0 (0.0)", "", "-50.0"],
        ["slow", "1", "100.0", "2.0", "best rival"],
    ]
    assert (second.header[2], second.rows[1][2]) == ("Accuracy, % (SE)", "50.0")
    assert "Chosen at the edge of its grid: slow on split 0 (depth)." in document.parts
    assert document.parts.count("A note.") == 1
    assert json.loads((tmp_path / "run.json").read_text())["all_methods"]
    assert len(pd.read_csv(tmp_path / "records.csv")) == 8
