"""What a model file holds, written down apart from the classes. docs/formats.md describes it.

The keys here are the file's, and never change once released. When the code renames a field or a private
attribute, say so with `kept_as`. A field that earlier versions lack needs `if_absent` or a migration.
The losses' fields are in storage/built_in.py.

The sizes are: `known`, the items of the loss; `items`, those and the ones that `extend` added, or a text
model's terms; `width`, of the embedding; `samples`; `outputs`; and `trials`, of the search.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from el_keras.estimators.fitting import Fitted
from el_keras.estimators.learners import EmbeddingClassifier, EmbeddingRegressor
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.selection.calibration import Calibration
from el_keras.selection.samples import Samples
from el_keras.sources.items import is_missing
from el_keras.storage.built_in import loss_on
from el_keras.storage.fields import (
    FLAG,
    MEASURE,
    NUMBER,
    POSITIVE,
    TEXT,
    Array,
    ArrayOr,
    Each,
    Field,
    Layers,
    Section,
    Value,
    one_of,
)

Content = dict[str, Any]


def _distinct(values: Any) -> bool:
    return len(set(values)) == len(values) and not any(map(is_missing, values))


def _targets_suit_kind(samples: Content) -> bool:
    kind, targets, outputs = samples["kind"], samples["targets"], samples["targets"].shape[1]
    if kind == "regression":
        return bool(outputs == 1 or not samples["flat"])
    return bool(
        np.isin(targets, (-1, 1)).all()
        and (outputs == 1) == (kind == "binary")
        and len(samples["classes"]) == max(outputs, 2)
        and (kind != "multiclass" or np.all((targets > 0).sum(axis=1) == 1))
    )


def _samples(rows_among: str, kinds: Field, classes: Field) -> Field:
    fields = {
        "kind": kinds,
        "rows": Array("i", "samples", indexes=rows_among),
        "targets": Array("f", "samples outputs"),
        "weights": Array("f", "samples").must("be at least 0, not all 0", lambda w: w.any() and w.min() >= 0),
        "classes": classes,
        "flat": FLAG,
    }
    section = Section(fields, Samples).kept_as("_samples")
    return section.must("have targets and classes that suit its kind", _targets_suit_kind)


_CLASS_KINDS = one_of("binary", "multiclass", "multilabel")
_CLASSES = Array("biufmMOSU", "classes").must("be distinct", lambda classes: _distinct(classes.tolist()))
_SLOPE = Array("f", "outputs").must("be above 0", lambda slope: np.all(slope > 0))
_CALIBRATION = Section({"kind": _CLASS_KINDS, "slope": _SLOPE, "bias": Array("f", "outputs")}, Calibration)
_FITTED = {
    "embedding": Array("f", "items width"),
    "head": Layers("width", "outputs"),
    "objective": MEASURE,
    "duality_gap": MEASURE,
    "history": Each(MEASURE),
    "unreachable": Array("b", "items"),
    "fallback": Array("f", "outputs"),
}

# Sections: the estimator's private state.
_ON_IDS = {"fitted": Section(_FITTED, Fitted).kept_as("_fitted"), "added_ids": Value(list)}
_REGRESSOR = {"samples": _samples("known", one_of("regression"), Value(type(None))), **_ON_IDS}
_CLASSIFIER = {
    "samples": _samples("known", _CLASS_KINDS, _CLASSES),
    "calibration": _CALIBRATION.kept_as("_calibrated"),
    **_ON_IDS,
}
_TEXT = {
    "samples": _samples("samples", _CLASS_KINDS, _CLASSES),
    "calibration": _CALIBRATION.kept_as("_calibrated"),
    "intercepts": Array("f", "outputs").kept_as("_intercepts"),
    "pairs": FLAG.kept_as("_pairs"),
}


def _search(candidate: str) -> dict[str, Field]:
    trials = {
        candidate: Each(TEXT, "trials"),
        "strength": Array("f", "trials"),
        "score": Array("f", "trials", finite=False),  # NaN with too few labels to tune on
        "deviance": Array("f", "trials", finite=False),
    }
    return {
        "best_score_": MEASURE,
        "constant_score_": MEASURE,
        "strength_": POSITIVE,
        "cv_results_": Section(trials, extensible=True),
    }


# Attributes: the public ones, whose names end in an underscore.
_LOSS = {"loss_": loss_on("known")}
_TUNED = {**_LOSS, **_search("loss"), "best_params_": Value(dict)}
_THRESHOLD = {"threshold_": ArrayOr(Array("f", "outputs"), NUMBER)}
_TERMS = {
    "ids_": Each(TEXT, "items").must("be distinct", _distinct),
    "embedding_": Array("f", "items outputs"),
    "shares_": Value(dict).must("be finite", lambda shares: np.isfinite([*shares.values()]).all()),
    "tilt_": NUMBER,
    **_search("shares"),
}

# Each estimator's stored name, its class, its attributes and its sections.
ESTIMATORS: dict[str, tuple[type, dict[str, Field], dict[str, Field]]] = {
    "EmbeddingClassifier": (EmbeddingClassifier, _LOSS, _CLASSIFIER),
    "EmbeddingRegressor": (EmbeddingRegressor, _LOSS, _REGRESSOR),
    "EmbeddingClassifierCV": (EmbeddingClassifierCV, _TUNED | _THRESHOLD, _CLASSIFIER),
    "EmbeddingRegressorCV": (EmbeddingRegressorCV, _TUNED, _REGRESSOR),
    "TextEmbeddingClassifier": (TextEmbeddingClassifier, _TERMS, _TEXT),
}


def layout(estimator: str) -> Section:
    """The whole content of an estimator's file.

    The names of parameters and attributes are public and cannot change, so unlisted ones are kept too.
    """
    _, attributes, sections = ESTIMATORS[estimator]
    head = {"estimator": TEXT, "parameters": Value(dict), "attributes": Section(attributes, extensible=True)}
    whole = Section(head | sections)
    if "calibration" in sections:
        whole = whole.must("be calibrated for its samples' kind", _calibration_suits_samples)
    if "added_ids" in sections:
        whole = whole.must("have one row of its embedding for each id", _embedding_suits_ids)
    return whole


def _calibration_suits_samples(content: Content) -> bool:
    return bool(content["calibration"]["kind"] == content["samples"]["kind"])


def _embedding_suits_ids(content: Content) -> bool:
    ids = len(content["attributes"]["loss_"].ids) + len(content["added_ids"])
    return ids == len(content["fitted"]["embedding"])


def _from_version_1(content: Content) -> Content:
    """A text model had no tilt: all places in a text counted alike."""
    if content["estimator"] != "TextEmbeddingClassifier":
        return content
    parameters, attributes = {"tilt": 0.0} | content["parameters"], {"tilt_": 0.0} | content["attributes"]
    return content | {"parameters": parameters, "attributes": attributes}


def _from_version_2(content: Content) -> Content:
    """`loss_` was left out where it was the parameter `loss`, since no loss could be shared."""
    if "loss" not in content["parameters"]:
        return content
    return content | {"attributes": {"loss_": content["parameters"]["loss"]} | content["attributes"]}


MIGRATIONS = {1: _from_version_1, 2: _from_version_2}
