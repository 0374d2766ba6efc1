"""The model file: one versioned archive without pickle. docs/formats.md describes it."""

from __future__ import annotations

import inspect
import io
import os
import warnings
from typing import Any

from el_keras.estimators.fitting import Fitted
from el_keras.estimators.learners import EmbeddingClassifier, EmbeddingRegressor
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.selection.calibration import Calibration
from el_keras.selection.samples import Samples
from el_keras.sources.items import Items
from el_keras.storage import archive
from el_keras.storage.atomic import PathLike, replacing

_KIND = "el_keras model"
_ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        EmbeddingClassifier,
        EmbeddingRegressor,
        EmbeddingClassifierCV,
        EmbeddingRegressorCV,
        TextEmbeddingClassifier,
    )
}
_SHARED = ("loss", "graph_or_losses")  # parameters without which the estimator cannot be built


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator to one file, atomically.

    A network is stored as arrays, and loads without TensorFlow.
    """
    content = _content(model)
    with replacing(path) as scratch, open(scratch, "wb") as file:
        archive.dump(content, _KIND, file)


def load(path: PathLike) -> Any:
    """Read an estimator that `save` wrote, in this or any earlier release.

    Nothing in the file is executed.
    """
    with open(path, "rb") as file:
        try:
            return archive.load(file, _KIND, _model)
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None


def _content(model: Any) -> dict[str, Any]:
    if _ESTIMATORS.get(type(model).__name__) is not type(model):
        raise ValueError(f"Expected one of {', '.join(_ESTIMATORS)}; received {type(model).__name__}.")
    if not model.__sklearn_is_fitted__():
        raise ValueError("The model is not fitted yet; there is nothing to save.")
    parameters = {name: _storable(model, name, value) for name, value in model.get_params(deep=False).items()}
    learned = {
        name: value for name, value in vars(model).items() if name.endswith("_") and not name.startswith("_")
    }
    if learned.get("loss_") is parameters.get("loss", False):
        del learned["loss_"]
    content = {
        "estimator": type(model).__name__,
        "parameters": parameters,
        "attributes": learned,
        "samples": vars(model._samples),
    }
    if hasattr(model, "predict_proba"):
        content["calibration"] = vars(model._calibration())
    if isinstance(model, TextEmbeddingClassifier):
        return {**content, "intercepts": model._intercepts, "pairs": model._pairs}
    return {**content, "fitted": vars(model._fitted), "added_ids": model.ids_[len(model.loss_.ids) :]}


def _storable(model: Any, name: str, value: Any) -> Any:
    """Parameters only record how the model was made, so one that is code or a large table is left out."""
    if name in _SHARED or name == "word_graphs":
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name == "vectors":
        return value if isinstance(value, str) else None
    try:
        archive.dump(value, _KIND, io.BytesIO())
    except ValueError:
        default = inspect.signature(type(model)).parameters[name].default
        warnings.warn(
            f"{name} cannot be stored; the loaded model predicts the same and has {name}={default!r}.",
            stacklevel=5,
        )
        return default
    return value


def _model(content: dict[str, Any]) -> Any:
    model: Any = _ESTIMATORS[content["estimator"]](**content["parameters"])
    model.__dict__.update(
        {
            name: value
            for name, value in content["attributes"].items()
            if name.endswith("_") and not name.startswith("_")
        }
    )
    model._samples = Samples(**content["samples"])
    if isinstance(model, TextEmbeddingClassifier):
        model._intercepts, model._pairs = content["intercepts"], content["pairs"]
        if "tilt" not in content["parameters"]:  # version 1
            model.tilt = model.tilt_ = 0.0
    else:
        model.loss_ = content["attributes"].get("loss_") or model.loss
        model._fitted, ids = Fitted(**content["fitted"]), model.loss_.ids + content["added_ids"]
        model._items = Items(len(ids), ids) if content["added_ids"] else model.loss_.item_set
    if "calibration" in content:
        model._calibrated = Calibration(**content["calibration"])
    if len(model.embedding_) != len(model.ids_):
        raise ValueError("its embedding does not match its ids")
    return model
