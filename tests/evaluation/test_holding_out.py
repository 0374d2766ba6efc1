"""`el-keras evaluate` holds labels out by groups and time, and takes related tables."""

import numpy as np
import pandas as pd
import pytest

from el_keras.cli import main
from el_keras.data.labels import class_samples
from el_keras.evaluation.protocol import Apart, Known
from el_keras.learn.folds import Structure

LABELS = class_samples(np.arange(100), np.arange(100) % 2)


def evaluate(line, folder):
    assert main(f"evaluate {line} --jobs 1 --out {folder}/out".split()) == 0
    summary = pd.read_csv(folder / "out/summary.csv", index_col="method")
    return summary, (folder / "out/table.md").read_text()


def test_no_group_stands_in_two_parts_or_two_sides_of_a_fold():
    groups = np.random.default_rng(0).integers(20, size=100)
    structure, tests = Structure("group", groups), set()
    for number in range(5):
        split = Apart(structure)(LABELS, number)
        assert sorted(np.concatenate(split)) == list(range(100)) and 24 <= len(split.test) <= 36
        assert sum(len(set(groups[part])) for part in split) == len(set(groups))
        for train, held in Known.of(LABELS, split, structure=structure).folds(3):
            assert set(groups[train.rows]).isdisjoint(groups[held.rows])
        tests.add(tuple(split.test))
    assert len(tests) == 5


def test_by_time_the_parts_follow_each_other_and_the_horizon_leaves_a_gap():
    times = np.random.default_rng(0).permutation(100) // 10 * 1.0
    for horizon, parts in ((0, [range(5), [5, 6], [7, 8, 9]]), (3, [range(4), [4], [7, 8, 9]])):
        split = Apart(Structure("time", times, horizon=horizon))(LABELS, 0)
        assert [set(times[part]) for part in split] == list(map(set, parts))
    with pytest.raises(ValueError, match="too few different times"):
        Apart(Structure("time", times, horizon=7))(LABELS, 0)


@pytest.mark.parametrize("flag, labelled", [("--group-column", 40), ("--time-column", 40), (None, 30)])
def test_a_label_that_only_its_group_knows_scores_as_a_coin(tmp_path, flag, labelled):
    """Without a flag, the unlabelled visits show that the patients to predict are new."""
    random = np.random.default_rng(0)
    patient = np.repeat(np.arange(40), 5)
    visits = pd.DataFrame(random.normal(size=(40, 3))[patient] + random.normal(0, 0.01, (200, 3)))
    visits = visits.add_prefix("x").assign(id=range(200), patient=patient)
    visits["ill"] = np.where(patient < labelled, random.choice(["yes", "no"], 40)[patient], "")
    visits.to_csv(tmp_path / "visits.csv", index=False)
    line = f"--nodes {tmp_path}/visits.csv --label-column ill --splits 2 --methods el-auto,label-spreading"
    summary, table = evaluate(line + (f" {flag} patient" if flag else ""), tmp_path)
    by = "time" if flag == "--time-column" else "group"
    assert (summary["error"] > 0.2).all() and f"held out by {by}: 'patient'" in table
    assert set(summary["splits"]) == {1 if by == "time" else 2}


@pytest.mark.parametrize("timed", [False, True])
def test_the_rivals_get_the_related_rows_and_never_the_labels(tmp_path, timed):
    random, day = np.random.default_rng(0), pd.Timestamp("2024-01-01")
    spends = random.integers(2, size=150)
    claims = pd.DataFrame({"claim_id": range(150), "large": spends, "coin": random.integers(2, size=150)})
    bills = pd.DataFrame({"claim_id": np.repeat(range(150), 3)})
    bills["amount"] = 10 * spends[bills["claim_id"]] + random.normal(size=450)
    flags = "--time-column claims.asked --time-column bills.sent" if timed else ""
    if timed:
        claims["asked"], bills["sent"] = day + pd.to_timedelta(1 + claims.index, "D"), day
    (tmp_path / "db").mkdir()
    claims.to_csv(tmp_path / "db/claims.csv", index=False)
    bills.to_csv(tmp_path / "db/bills.csv", index=False)
    claims[["claim_id", "coin"]].to_csv(tmp_path / "coins.csv", index=False, header=["id", "label"])
    line = f"--tables {tmp_path}/db --items claims {flags} --splits 1 --methods attributes-logistic"
    summary, table = evaluate(f"{line},el-auto --label-column large", tmp_path)
    assert (summary["error"] < 0.1).all() and ("held out by time" in table) == timed
    assert evaluate(f"{line} --labels {tmp_path}/coins.csv", tmp_path)[0]["error"].item() > 0.25
