import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from el_keras_experiments.reliability import ablations, report, study
from el_keras_experiments.reliability.worlds import WORLDS

from el_keras.learn.defaults import DEFAULTS

PUBLISHED = Path(__file__).parents[2] / "docs" / "results"


@pytest.mark.filterwarnings("ignore:The model does no better")
@pytest.mark.parametrize("way", ["random", "suggested", "even", "first"])
def test_a_draw_has_as_many_distinct_labels_as_its_cell_says(way):
    world = WORLDS["cancer"](random := np.random.default_rng(0))
    rows = study.labelled_rows(world, study.Cell("cancer", way, 30), random)
    assert len(set(rows)) == len(rows) == 30 and (way != "even" or world.y[rows].sum() == 15)


def test_the_useless_graph_stands_beside_the_same_columns_and_labels():
    found = []
    for name in ("five-classes", "useless-graph"):
        world = WORLDS[name](random := np.random.default_rng(0))
        found.append((world.sources, study.labelled_rows(world, study.Cell(name, "even", 30), random)))
    ((alone,), rows), ((beside, _), same_rows) = found
    assert alone.table.equals(beside.table) and np.array_equal(rows, same_rows)


@pytest.mark.parametrize(("name", "module"), [("reliability", report), ("ablations", ablations)])
def test_the_published_table_is_that_of_its_records(name, module):
    records = pd.read_csv(PUBLISHED / name / "records.csv")
    assert module.document_of(records).markdown() == (PUBLISHED / name / "table.md").read_text(
        encoding="utf-8"
    )
    assert json.loads((PUBLISHED / name / "run.json").read_text())["all_methods"]


def test_the_ablations_move_every_default():
    changes = ablations.CHANGES.values()
    assert {change.default for change in changes} == set(vars(DEFAULTS))
    assert all(change.value != getattr(DEFAULTS, change.default) for change in changes)
    assert {cell.world for change in changes for cell in change.cells} <= set(WORLDS)


def test_an_ablation_reaches_the_fit():
    cell = study.Cell("uneven-noise", "random", 150)
    usual, unweighed = (
        ablations.measure_under(each, cell, 100)["true"] for each in ({}, {"column_steps": 0})
    )
    assert usual > unweighed + 0.01


def test_a_published_draw_can_be_computed_again():
    found = study.measure(study.Cell("diabetes", "random", 50), 7)
    records = pd.read_csv(PUBLISHED / "reliability/records.csv")
    kept = records.query("world == 'diabetes' and way == 'random' and labels == 50 and split == 7").iloc[0]
    assert (found["true"], found["reported"]) == pytest.approx((kept["true"], kept["reported"]), abs=3e-3)
