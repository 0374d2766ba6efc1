"""What each default is worth: the change in the true score when it is switched off or moved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd

from el_keras.evaluation.report import Document, Table
from el_keras.evaluation.runner import Record, Study, run_study
from el_keras.learn import defaults

from ..plain_results import write_plain_results
from .study import Cell, measure

FIRST_DRAW = 100  # these figures have chosen defaults, so they stay clear of the published draws
CELLS = [
    Cell("diabetes", "random", 20),
    Cell("weak", "random", 50),
    Cell("beside-noise", "even", 15),
    Cell("lopsided", "even", 40),
    Cell("airports", "random", 50),
    Cell("cora", "random", 20),
]
VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "no learned shares": {"share_steps": 0},
    "15 steps": {"share_steps": 15},
    "no families": {"family_spread": 0.0},
    "no reach penalty": {"correlation_penalty": 0.0},
    "no self-training": {"self_training_expected": -1e4},
    "one round of it": {"self_training_rounds": 1},
    "no class balancing": {"handful": 1e-3},
    "free class biases": {"bias_variance": 1e3},
    "no prevalence": {"prevalence_weight": 0.0},
}


class Ablations(Study):
    name = "ablations"

    @property
    def groups(self) -> list[list[str]]:
        return [[variant] for variant in VARIANTS]

    def settings(self) -> dict[str, Any]:
        return {"cells": [cell.name for cell in CELLS], "first_draw": FIRST_DRAW}

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        for method in methods:
            with mock.patch.object(defaults, "DEFAULTS", replace(defaults.DEFAULTS, **VARIANTS[method])):
                found = [measure(cell, FIRST_DRAW + split)["true"] for cell in CELLS]
            for cell, true in zip(CELLS, found, strict=True):
                yield {"method": method, "split": split, "cell": cell.name, "true": true}


def run_ablations(out: Path, draws: int, jobs: int | None, scheduler: str | None = None) -> Document:
    run = run_study(Ablations(), out / "ablations", draws, jobs, scheduler=scheduler)
    document = document_of(run.records)
    write_plain_results(out / "ablations", run.records, document, run.details)
    return document


def document_of(records: pd.DataFrame) -> Document:
    names = [cell.name for cell in CELLS]
    scores = {
        str(method): 100 * each.pivot(index="split", columns="cell", values="true")[names]
        for method, each in records.groupby("method", sort=False)
    }
    usual = scores.pop("defaults")
    rows = [["defaults", *(f"{each:.1f}" for each in usual.mean())]]
    for method, found in scores.items():
        changes = found - usual
        rows.append([method, *(f"{changes[name].mean():+.1f} ({changes[name].sem():.1f})" for name in names)])
    caption = f"The true score in percent, and each variant's change (SE), over the same {len(usual)} draws"
    about = "A column names the data, how its labels were drawn, and their number. The data are those of "
    about += (
        "`make reliability`; beside-noise is three classes with good links, beside eight columns of noise."
    )
    return Document("What the defaults are worth", [Table(caption, ["Variant", *names], rows), about])
