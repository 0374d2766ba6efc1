"""The columns of a predictions file. docs/formats.md describes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from el_keras.commands.advice import cells
from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.labelling.reasons import main_reasons
from el_keras.labelling.tables import shown
from el_keras.priors.columns import as_categories
from el_keras.sources.tables.dates import written
from el_keras.sources.tables.questions import DATE
from el_keras.sources.tables.source import asked_among


def open_questions(model: Any, coverage: float | None = None, reasons: int = 0) -> dict[str, Any] | None:
    """For a model of `Tables.ask`: today's questions with their item and date, the likeliest first."""
    sources = [*(each.tables for each in model._model.batch.related[::-1]), *model._model.sources]
    asked = asked_among(sources)
    if asked is None:
        return None
    questions = asked.database.frames[asked.database.items].set_axis(asked.ids).loc[asked.open]
    if questions.empty:
        raise ValueError("No question is open: today, no item is among those that the model is asked about.")
    fitted, rows = model._locate(questions.index)
    questions = questions.iloc[np.argsort(-fitted.scores(rows).max(axis=1), kind="stable")]
    ids = questions.index.tolist()
    (about,) = asked.database.links_from(asked.database.items)
    key = {name: as_categories(questions[name]) for name in about.columns}
    columns = prediction_columns(model, ids, ids, coverage, reasons)
    return {"id": ids, **key, DATE: written(questions[DATE])} | columns


def prediction_columns(
    model: Any, ids: Sequence[Any], inputs: Sequence[Any], coverage: float | None = None, reasons: int = 0
) -> dict[str, Any]:
    """`inputs` is what the model takes for each of `ids`: the id itself, or its text."""
    fitted, rows = model._locate(inputs)
    samples, scores = fitted.labels, fitted.predictions(rows)
    names = samples.output_names or [str(number) for number in range(scores.shape[1])]
    if samples.kind == REGRESSION:
        label = score = scores[:, 0]
        further = {
            f"value_{name}": column for name, column in zip(names, scores.T, strict=True) if len(names) > 1
        }
    else:
        label, score = fitted.codes(scores), scores.max(axis=1)
        if samples.kind == MULTILABEL:
            label = [";".join(np.compress(row, names)) for row in label]
        else:
            label, names = model.classes_[label], list(map(str, model.classes_))
        probabilities = fitted.probabilities(rows)
        further = {f"p_{name}": column for name, column in zip(names, probabilities.T, strict=True)}
    marks = {"reachable": ~fitted.at(rows).unreachable}
    if not isinstance(model, TextEmbeddingClassifier):
        marks["labelled"] = np.isin(rows, samples.rows)
    return {
        "id": ids,
        "label": label,
        "score": score,
        **{name: mark.astype(int) for name, mark in marks.items()},
        **({} if coverage is None else _set_columns(model.predict_set(inputs, coverage), names)),
        **further,
        **(_reason_columns(main_reasons(fitted, rows, reasons), len(rows)) if reasons else {}),
    }


def _reason_columns(reasons: pd.DataFrame, size: int) -> dict[str, Any]:
    """An item that no label reaches has empty cells, and contributions of 0."""
    columns: dict[str, Any] = {}
    for rank, table in reasons.groupby(reasons.groupby(level=0).cumcount().to_numpy() + 1):
        table = table.reindex(range(size))
        columns[f"reason_{rank}"] = list(map(shown, table["reason"]))
        columns |= {f"reason_{rank}_{name}": list(map(shown, table[name])) for name in ("value", "usual")}
        columns[f"reason_{rank}_contribution"] = table["contribution"].fillna(0).to_numpy()
    return columns


def _set_columns(found: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(found, list):
        return {"set": cells(found), "set_size": np.array([len(each) for each in found])}
    if not np.isfinite(found).all():
        raise ValueError("The model has too few labels to vouch for this --coverage; ask for less.")
    ends = found.reshape(len(found), -1, 2)
    return {
        end + f"_{name}" * (len(names) > 1): ends[:, output, side]
        for output, name in enumerate(names)
        for side, end in enumerate(("low", "high"))
    }
