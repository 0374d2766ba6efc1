"""What each default is worth: the change in a true figure when it is switched off or moved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import Record, Study, run_study
from el_keras.learn import defaults

from ..plain_results import write_plain_results
from .changes import LIMITS, STATISTICAL, Change
from .study import Cell, measure

FIRST_DRAW = 100  # these figures have chosen defaults, so they stay clear of the published draws
MANY_LABELS, FEWER_DRAWS = 500, 4
USUAL = "defaults"
CHANGES = {change.name: change for change in (*STATISTICAL, *LIMITS)}
_FIGURES = {"true": "score", "in_range": "score within its interval", "size": "width of the 90% intervals"}
_ABOUT = (
    "Each row changes one field of `el_keras.learn.defaults`, and fits again on the same labels. The data "
    "column names the data set, how its labels were drawn (at random, so many of each class, or by suggest), "
    "and their number. The score is the accuracy or R² on the unlabelled items. All figures are in percent, "
    "and a width is of the labels' standard deviation. Time is the fit's processor time over the default's."
)
_DATA = (
    "The data sets are those of `make reliability`, and these. beside-noise and wide-noise have good links "
    "beside 8 and 100 columns of noise. weak-lle has the LLE loss in place of weak's graph. "
    "traffic is the comparison's graph. car, concrete, segment and "
    "thyroid are up to 1,200 rows of its plain tables. trec, emotion and news are 600 of its texts each, "
    "with all-MiniLM-L6-v2 and the classes' names, which misnamed-emotion swaps. mines is a game of "
    "Minesweeper. A change that shows nothing here may still act on other data."
)


class Ablations(Study):
    """A unit is one draw of one cell, under the defaults and under each change that the cell shows."""

    name = "ablations"
    _cells = {cell.name: cell for change in CHANGES.values() for cell in change.cells}

    @property
    def groups(self) -> list[list[str]]:
        return [[name] for name in self._cells]

    def settings(self) -> dict[str, Any]:
        cells = {name: [cell.name for cell in change.cells] for name, change in CHANGES.items()}
        return {"changes": cells, "first_draw": FIRST_DRAW}

    def splits_of(self, method: str, splits: int) -> int:
        return min(splits, FEWER_DRAWS) if self._cells[method].labels >= MANY_LABELS else splits

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        for cell in map(self._cells.__getitem__, methods):
            changes = {name: change.values for name, change in CHANGES.items() if cell in change.cells}
            for name, values in {USUAL: {}, **changes}.items():
                found = measure_under(values, cell, FIRST_DRAW + split)
                figures = {figure: found[figure] for figure in (*_FIGURES, "seconds")}
                yield {"method": cell.name, "split": split, "cell": cell.name, "change": name, **figures}


def measure_under(values: dict[str, float], cell: Cell, draw: int) -> dict[str, Any]:
    with mock.patch.object(defaults, "DEFAULTS", replace(defaults.DEFAULTS, **values)):  # type: ignore[arg-type]
        return measure(cell, draw)


def run_ablations(out: Path, draws: int, jobs: int | None, scheduler: str | None = None) -> Document:
    run = run_study(Ablations(), out / "ablations", draws, jobs, scheduler=scheduler)
    document = document_of(run.records)
    write_plain_results(out / "ablations", run.records, document, run.details)
    return document


def document_of(records: pd.DataFrame) -> Document:
    by_unit = records.set_index(["cell", "change", "split"]).sort_index()
    header = ["Default", "Changed to", "Data", "Draws", "Figure", "By default", "Change (SE)", "Time"]
    tables = [
        Table(caption, header, [row for change in changes for row in _rows(change, by_unit)])
        for caption, changes in (
            ("The defaults that shape the predictions", STATISTICAL),
            ("The limits of size, moved so that these small problems cross them", LIMITS),
        )
    ]
    return Document("What the defaults are worth", [_ABOUT, *tables, _DATA])


def _rows(change: Change, by_unit: pd.DataFrame) -> Iterator[list[str]]:
    moved = f"{change.value:g}" + (", with {} = {:g}".format(*change.beside) if change.beside else "")
    names = [f"{change.default} = {getattr(defaults.DEFAULTS, change.default):g}", moved]
    for cell in change.cells:
        usual, changed = (by_unit.loc[cell.name].loc[each] for each in (USUAL, change.name))
        gaps = 100 * (changed[change.figure] - usual[change.figure])
        yield [
            *names,
            cell.name,
            str(len(gaps)),
            _FIGURES[change.figure],
            f"{100 * usual[change.figure].mean():.1f}",
            f"{gaps.mean():+z.1f} ({gaps.sem():.1f})",
            f"{np.median(changed['seconds'] / usual['seconds']):.2f}",
        ]
        names = ["", ""]
