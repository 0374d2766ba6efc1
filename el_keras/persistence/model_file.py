"""Saving and loading an estimator: one versioned archive without pickle, laid out as schema.py says."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from el_keras._atomic import PathLike, replacing
from el_keras.data.items import Items
from el_keras.encoders.checked import CheckedEncoder, as_encoder, hand_over
from el_keras.estimators.extension import Overlay, taken
from el_keras.persistence import archive, custom, schema
from el_keras.persistence.held_points import held_points, restore_points
from el_keras.persistence.migrations import MIGRATIONS
from el_keras.sources.batch import Batch

_KIND = "el_keras model"
_ESSENTIAL = ("loss", "graph_or_losses", "word_graphs")  # parameters that are never left out


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator to one file, atomically.

    A network is stored as arrays, and loads without TensorFlow.

    Parameters
    ----------
    model : fitted estimator of el_keras
        A loss or prior of your own in it needs `get_config`; see `register`.
    path : str or path
        The file to write or replace, such as "model.elk".

    Examples
    --------
    >>> import tempfile
    >>> import el_keras as el
    >>> loss = el.Laplacian(el.Graph.from_edges([("a", "b"), ("b", "c")]))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     el.save(el.EmbeddingRegressor(loss).fit(["a", "c"], [0.0, 1.0]), f"{folder}/model.elk")
    ...     el.load(f"{folder}/model.elk").ids_
    ['a', 'b', 'c']
    """
    packed = archive.Packed(_content(model))
    with replacing(path) as scratch, open(scratch, "wb") as file:
        packed.write(_KIND, file)


def load(path: PathLike, custom_objects: Mapping[str, type] | None = None, *, encoder: Any = None) -> Any:
    """Read an estimator that `save` wrote, in this or any earlier release.

    Nothing in the file is executed, and it causes no import. `save` has an example.

    Parameters
    ----------
    path : str or path
        The model file.
    custom_objects : dict, optional
        Your own classes by name, such as {"Ridge": Ridge}, unless they are registered with
        `register` or with Keras.
    encoder : name, folder, TextEncoder or object with `.encode`, or a list of them, optional
        The encoder that the model was fitted with, if it was an object of your own or has moved.
        It is checked against the fingerprint in the file.
    """
    encoders: list[CheckedEncoder] = []
    passed = custom.check_passed(custom_objects)
    with open(path, "rb") as file:
        try:
            model = archive.load(file, _KIND, _model, passed, MIGRATIONS, encoders)
        except ValueError as error:
            raise ValueError(f"{path} {error}") from error.__cause__
    # A text model that gave its encoder no share holds only the name that it was given.
    named = isinstance(getattr(model, "encoder", None), str)
    for given in [] if encoder is None else encoder if isinstance(encoder, list | tuple) else [encoder]:
        if encoders or not named:
            hand_over(given, encoders)
        if named:
            model.encoder = given
        elif isinstance(getattr(model, "encoder", None), list | tuple):
            model.encoder = model._source.encoders
    return model


def _content(model: Any) -> schema.Content:
    name = next((name for name, (kind, *_) in schema.ESTIMATORS.items() if kind is type(model)), None)
    if name is None:
        raise ValueError(f"Expected one of {', '.join(schema.ESTIMATORS)}; received {type(model).__name__}.")
    if not model.__sklearn_is_fitted__():
        raise ValueError("The model is not fitted yet; there is nothing to save.")
    layout, parameters = schema.layout(name), model.get_params(deep=False)
    for parameter, value in parameters.items():
        parameters[parameter] = _storable(model, parameter, value)
    state = vars(model) | {"estimator": name, "parameters": parameters, "attributes": _public(vars(model))}
    if "calibration" in layout.fields:
        state["_calibrated"] = model._calibration()  # it may have been put off until now
    if "added_ids" in layout.fields:
        state |= _rows_of(model) | {"points": held_points(model.loss_, model._fitted)}
    if (fallbacks := state.get("_fallbacks")) is not None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they have the same parameters
            state["fallbacks"] = [
                (without, each and _content(each)) for without, each in [*fallbacks.items()]
            ]
    kept = [field.attribute or key for key, field in layout.fields.items()]
    content = layout.stored({key: state[key] for key in kept if key in state})
    try:
        layout.check(content, "model", {})
    except ValueError as error:
        raise ValueError(f"Cannot save a model that could not be loaded again: {error}.") from None
    return content


def _model(content: schema.Content) -> Any:
    layout = schema.layout(content["estimator"])
    layout.check(content, "model", {})
    state = layout.restored(content)
    model = schema.ESTIMATORS[state.pop("estimator")][0](**state.pop("parameters"))
    if "fallbacks" in state:
        listed = state.pop("fallbacks")
        state["_fallbacks"] = None if listed is None else {key: each and _model(each) for key, each in listed}
    attributes = _public(state.pop("attributes"))
    if "added_ids" in state:
        restore_points(state.pop("points"))
        stored = (state.pop(name) for name in ("fitted", "added_ids", "batch", "overlay"))
        state["_overlay"], state["_batch"] = _restored_rows(attributes["loss_"].item_set, *stored)
    vars(model).update(attributes | state)
    return model


def _rows_of(model: Any) -> schema.Content:
    """The file has the row that each item is scored from, and the fit's own where that differs."""
    overlay, batch = model._overlay, model._batch
    if not len(overlay.rows):
        return {"fitted": overlay.fitted, "added_ids": []}
    beneath = taken(overlay.fitted, overlay.rows[overlay.rows < len(batch.known)])
    return {
        "fitted": overlay.whole,
        "added_ids": batch.added,
        "batch": {name: getattr(batch, name) for name in ("moved", "starts", "ends", "weights", "tables")},
        "overlay": {
            "rows": overlay.rows,
            "without": overlay.without,
            "embedding": beneath.embedding,
            "unreachable": beneath.unreachable,
        },
    }


def _restored_rows(
    known: Items, whole: Any, added: list[Any], batch: Any, stored: Any
) -> tuple[Overlay, Batch]:
    """Files before version 4 hold only the rows of the added items, and not their links or their values."""
    size = len(known)
    if added:
        Items(size + len(added), known.ids + added)  # refuses an id that occurs twice
    fitted, rows, without = taken(whole, np.arange(size)), size + np.arange(len(added)), 0
    if stored is not None:
        rows, without = stored["rows"], stored["without"]
        fitted.embedding[rows[rows < size]] = stored["embedding"]
        fitted.unreachable[rows[rows < size]] = stored["unreachable"]
    return Overlay.of(fitted).with_rows(rows, taken(whole, rows), without), Batch(known, added, **batch or {})


def _public(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name.endswith("_") and name[0] != "_"}


def _storable(model: Any, name: str, value: Any) -> Any:
    """Parameters only record how the model was made, so one that is code or a large table is left out."""
    if name in _ESSENTIAL:
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name == "encoder" and isinstance(value, list | tuple):
        return [_storable(model, name, each) for each in value]
    if name == "encoder" and not isinstance(value, str | None):
        return as_encoder(value)
    if name == "vectors":
        return value if isinstance(value, str) else None
    try:
        archive.Packed(value)
    except ValueError:
        default = inspect.signature(type(model)).parameters[name].default
        warnings.warn(
            f"{name} cannot be stored; the loaded model predicts the same and has {name}={default!r}.",
            stacklevel=4,
        )
        return default
    return value
