import numpy as np
import pytest
from el_keras_experiments.compare.study import TaskComparison
from el_keras_experiments.extras import FromExtra

from el_keras.data.labels import class_samples
from el_keras.evaluation.comparison import Resources
from el_keras.evaluation.runner import run_study


def test_a_missing_extra_is_named_before_anything_runs(tmp_path):
    table = {"rival": FromExtra("absent_module", "rival", "gnn", ("absent_library",))}
    study = TaskComparison(
        "", Resources(range(20)), class_samples(np.arange(20), np.arange(20) % 2), table, {}
    )
    with pytest.raises(ValueError, match=r"needs absent_library.*\[gnn\]"):
        run_study(study, tmp_path, 1, 1)
