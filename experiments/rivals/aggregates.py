"""Rivals for related tables: trees on aggregates, which are Featuretools' or our own."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import (
    ExtraTreesRegressor,
)

import el_keras as el
from el_keras._atomic import replacing
from el_keras.data.labels import REGRESSION, Labels
from el_keras.evaluation.boosting import CHECKPOINTS, growing_trees
from el_keras.evaluation.comparison import Outcome, Resources, tune
from el_keras.evaluation.protocol import Known
from el_keras.evaluation.search import FEW_LABELS, FOLDS, Model, tuned
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.schema import TEXTS
from el_keras.sources.tables.summaries import Rows
from el_keras.sources.tables.summarising import summaries_of

from ..datasets.databases import Question

PYTHON = "EL_KERAS_FEATURETOOLS"
_MOST_CATEGORIES = 20
_MOST_CUTOFFS = 1000  # each takes a pass over the tables


def featuretools_matrix(
    question: Question, kept: Path, defaults: bool = False
) -> tuple[np.ndarray, dict[str, Any]]:
    """A row for each item, and what it cost. It is computed once, and kept in the file `kept`.

    With `defaults`, Featuretools chooses its primitives itself.
    """
    if not kept.exists():
        found, cost = _aggregated(el.Tables(question.tables, **question.arguments).database, defaults)
        with replacing(kept) as scratch, open(scratch, "wb") as file:
            np.savez_compressed(file, matrix=_as_numbers(found), cost=json.dumps(cost))
    with np.load(kept) as stored:
        return stored["matrix"], json.loads(str(stored["cost"]))


def _aggregated(database: Database, defaults: bool) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Of the items; or if they have times, of each row that they name, with their time as the cut-off."""
    if not (python := os.environ.get(PYTHON)):
        raise ValueError(f"Set {PYTHON} to a Python that has Featuretools, as `make compare` does.")
    about, target = database.links_from(database.items), database.items
    asked = pd.DataFrame({"instance_id": np.arange(len(database.frames[target]))})
    if database.timed:
        (target,), times = (
            {link.target for link in about},
            pd.to_datetime(database.times[database.items], unit="s"),
        )
        times = times.floor("D") if times.nunique() > _MOST_CUTOFFS else times
        asked = pd.concat(
            [pd.DataFrame({"instance_id": link.rows.astype(int), "time": times}) for link in about],
            ignore_index=True,
        )
    distinct = asked.drop_duplicates().sort_values(list(asked.columns[::-1]), ignore_index=True)
    with TemporaryDirectory() as name:
        # A table of bare questions has nothing to aggregate.
        tables = [
            table
            for table in database.frames
            if table != database.items or not database.timed or database.attributes(table)
        ]
        for table in tables:
            _plain(database, table).to_parquet(Path(name, f"{table}.table.parquet"))
        distinct.to_parquet(Path(name, "asked.parquet"))
        links = [
            (link.table, link.columns[0], link.target) for link in database.links if link.table in tables
        ]
        schema = {"tables": tables, "links": links, "target": target, "depth": 2, "defaults": defaults}
        Path(name, "schema.json").write_text(json.dumps(schema))
        subprocess.run([python, "-I", Path(__file__).with_name("featuretools_script.py"), name], check=True)
        found, cost = (
            pd.read_parquet(Path(name, "found.parquet")),
            json.loads(Path(name, "cost.json").read_text()),
        )
    places = asked.merge(distinct.reset_index(), how="left")["index"].to_numpy()
    pieces = [
        found.iloc[each].reset_index(drop=True)
        for each in places.reshape(-1, len(database.frames[database.items]))
    ]
    return pd.concat(pieces, axis=1, ignore_index=False, keys=range(len(pieces))), cost


def _plain(database: Database, table: str) -> pd.DataFrame:
    """With row numbers for keys, and the same times as we have."""
    frame, worded = database.frames[table], database.worded.get(table, {})
    plain = frame[[name for name in database.attributes(table) if worded.get(name) != TEXTS]].copy()
    for name, dtype in plain.dtypes.items():
        if dtype.kind == "O":
            plain[name] = plain[name].cat.rename_categories(str)
        else:
            plain[name] = (
                plain[name].dt.year.astype(float) if dtype.kind == "M" else plain[name].astype(float)
            )
    plain["_row"] = np.arange(len(frame))
    for link in database.links_from(table):
        plain[link.columns[0]] = link.rows.astype(int)
        if database.links_to(table):  # such as a paper's conference, which would lie a step too deep
            plain[f"which {link.columns[0]}"] = pd.Categorical(link.rows.astype(str))
    if table in database.times:
        plain["_time"] = pd.to_datetime(database.times[table], unit="s").astype("datetime64[ns]")
    return plain


def _as_numbers(found: pd.DataFrame) -> np.ndarray:
    """The commonest values of a category get a column each."""
    columns = []
    for (_, name), column in found.items():
        if column.dtype.kind in "biuf" and not name.startswith("MODE("):
            columns.append(column.to_numpy(np.float32, na_value=np.nan))
        elif column.dtype.kind != "M":
            columns += [
                column.isin([value]).to_numpy(np.float32)
                for value in column.value_counts().index[:_MOST_CATEGORIES]
            ]
    return np.column_stack(columns)


def featuretools_boosting(resources: Resources, known: Known) -> Outcome:
    matrix = resources.get("featuretools", lambda _: None)
    # scikit-learn refuses a column that is empty among the rows that it learns from.
    columns = np.nan_to_num(matrix, nan=-1e30, posinf=1e30, neginf=-1e30)

    def training(samples: Labels, leaves: int, least_in_leaf: int) -> Iterator[Model]:
        trees = growing_trees(samples, leaves, least_in_leaf)
        own = columns[samples.rows]
        varied = np.flatnonzero(np.ptp(own, axis=0))

        def model(rounds: int, rows: Any) -> np.ndarray:
            trees.set_params(max_iter=rounds).fit(own[:, varied], samples.codes)
            wanted = columns[rows][:, varied]
            return (
                trees.predict(wanted)[:, None]
                if samples.kind == REGRESSION
                else np.log(trees.predict_proba(wanted) + 1e-9)
            )

        return (partial(model, rounds) for rounds in CHECKPOINTS)

    ladders = {"leaves": (2, 4, 8, 16, 32, 64, 128), "least_in_leaf": (1, 3, 10, 30, 100, 300)}
    # With a few dozen labels, leaves of ten allow no split at all, and the search could not leave them.
    start = {"leaves": 8, "least_in_leaf": 10 if len(known.both.rows) >= 100 else 1}
    return tuned(known, training, [start], ladders, patience=1)


def forest_on_ours(resources: Resources, known: Known) -> Outcome:
    """Extremely randomised trees on the numbers that el-auto takes from the paths."""

    def numbers(question: Question) -> np.ndarray:
        database = el.Tables(question.tables, **question.arguments).database
        everyone = np.arange(len(database.frames[database.items]))
        rows, reference = Rows(database), known.both.rows if database.timed else everyone
        own = [
            np.nan_to_num(each.values)
            for each in rows.measures(database.items, database.attributes(database.items), everyone)
            if not database.timed
        ]
        return np.column_stack(
            [*own, *(values for each in summaries_of(rows, reference) for values in each.numbers.values())]
        )

    columns = resources.get("our numbers", numbers)

    def fit(samples: Labels, least_in_leaf: int) -> np.ndarray:
        forest = ExtraTreesRegressor(100, min_samples_leaf=least_in_leaf, max_features=0.2, random_state=0)
        return forest.fit(columns[samples.rows], np.squeeze(samples.targets)).predict(columns)

    folds = FOLDS if len(known.both.rows) < FEW_LABELS else 1
    return tune(known, [{"least_in_leaf": 10}], fit, folds, least_in_leaf=(1, 3, 10, 30, 100, 300))
