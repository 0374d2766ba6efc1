"""What `el-keras fit` holds out, and what it says of the model's score."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from el_keras.commands.inputs import Inputs, say
from el_keras.commands.labels import labels_from, over_outputs
from el_keras.data.labels import BINARY, MULTICLASS, REGRESSION, Labels
from el_keras.io.cells import some
from el_keras.io.ids import table_ids
from el_keras.io.labels import LabelFile
from el_keras.io.nodes import read_times
from el_keras.labelling.report import POPULATIONS
from el_keras.learn.metric import Answers, Metric


def structure_arguments(inputs: Inputs, labels: LabelFile) -> dict[str, Any]:
    """`groups` or `time` for `fit`, from whichever tables have the column that a flag names."""
    group, time = inputs.options.group_column, inputs.options.time_column
    if group and time:
        raise ValueError(
            "Give --group-column or --time-column, not both: either one decides what is held out."
        )
    if not (name := group or time):
        return {}
    tables = [*((table, table_ids(table, inputs.known)) for table in inputs.tables.values()), *labels.tables]
    tables = [(table, ids) for table, ids in tables if table.find(name) is not None]
    if not tables:
        raise ValueError(f"No table of --nodes, --texts or --labels has a column {name!r}.")
    values: dict[str, Any] = {}
    for table, ids in tables:
        column = table.require(name)
        if table.roles.get(column) == "label":
            raise ValueError(
                f"{table.file}: column {name!r} holds the labels, and cannot also say how to hold out."
            )
        cells = table.cells.texts(column) if group else read_times(table, column)
        for item, value in zip(ids, cells, strict=True):
            if value not in ("", None) and values.setdefault(item, value) != value:
                raise ValueError(f"{table.file} gives {item!r} another {name!r} than it has elsewhere.")
    if lacking := [item for item in labels.ids if item not in values]:
        raise ValueError(f"The column {name!r} is empty for the labelled items {some(map(repr, lacking))}.")
    return {"groups" if group else "time": [values[item] for item in labels.ids]}


def read_test_labels(inputs: Inputs, labels: LabelFile) -> LabelFile | None:
    """They are read before the fit, so that a fault in them costs no time."""
    if (path := inputs.options.test_labels) is None:
        return None
    if sum(path.resolve() == other.resolve() for other in inputs.paths) > 1:
        raise ValueError(f"{path} is also an input of the fit; keep the test labels in a file of their own.")
    test = labels_from(inputs, inputs.options.regression, [path])
    if both := sorted(set(test.ids).intersection(labels.ids)):
        raise ValueError(
            f"{len(both):,} items of {path} also have a label for the fit, such as {both[0]!r}. A test "
            "must be of other items; take them out of one of the two."
        )
    if test.names == labels.names:
        return test
    if inputs.options.regression or not labels.names or not set(test.names or test.y) <= set(labels.names):
        raise ValueError(f"{path} does not have the outputs of the labels: {some(labels.names) or 'one'}.")
    return over_outputs(labels.names, test)


def say_scores(model: Any, test: LabelFile | None, inputs_of: Mapping[str, Any], column: str | None) -> None:
    """`inputs_of` has what the model takes for each id. `column` is the one that a flag named."""
    if not math.isnan(model.best_score_):
        low, high = model.score_interval_
        notes = [f"expect {low:.3f} to {high:.3f} on {POPULATIONS[model.held_out_by_]}, nine times in ten"]
        placed = model._model.placed
        lacking = 0 if placed is None else np.count_nonzero(placed.without)
        if lacking:
            notes.append(
                f"{lacking:,} unlabelled items lack a source, and get a model of those that they have"
            )
        if column or model.held_out_column_:
            notes.append(
                f"labels were held out by {model.held_out_by_}: {column or model.held_out_column_!r}"
            )
        say(
            f"Cross-validated {model.scoring}: {model.best_score_:.4f}; the constant prediction: "
            f"{model.constant_score_:z.4f}",
            notes,
        )
    if not math.isnan(model.later_score_):
        say(
            f"Cross-validated {model.scoring} on later items, held out by time: {model.later_score_:.4f}",
            ["the score above is for items of the labels' own period; --time-column tunes for later ones"],
        )
    if test is not None:
        score = _test_score(model, [inputs_of[item] for item in test.ids], test.y)
        say(f"Test {model.scoring}: {score:.4f}, on {len(test.ids):,} labels that the fit never saw")


def _test_score(model: Any, inputs: list[Any], y: np.ndarray) -> float:
    """A class that the fit has not met is one that the model never predicts."""
    located, rows = model._locate(inputs)
    fitted: Labels = located.labels
    truth = replace(fitted, rows=np.arange(len(y)), weights=np.ones(len(y)))
    scores = located.predictions(rows)
    if fitted.kind == REGRESSION:
        return Metric(model.scoring, fitted)(replace(truth, targets=y.reshape(len(y), -1)), Answers(scores))
    probabilities = model.predict_proba(inputs)
    if not fitted.has_one_class_each:
        truth = replace(truth, targets=2.0 * y - 1)
    elif unseen := sorted(set(y) - set(model.classes_)):
        classes, more = np.array([*model.classes_, *unseen], dtype=object), ((0, 0), (0, len(unseen)))
        scores = np.hstack([-scores, scores]) if fitted.kind == BINARY else scores
        scores, probabilities = (
            np.pad(scores, more, constant_values=scores.min() - 1),
            np.pad(probabilities, more),
        )
        truth = replace(
            truth, kind=MULTICLASS, classes=classes, targets=np.where(y[:, None] == classes, 1.0, -1.0)
        )
    else:
        truth = replace(
            truth, targets=np.where(y[:, None] == model.classes_, 1.0, -1.0)[:, -scores.shape[1] :]
        )
    return Metric(model.scoring, truth).or_nan(truth, Answers(scores, probabilities))
