"""Saving and loading an estimator: one versioned archive without pickle, laid out as schema.py says."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Mapping
from typing import Any

from sklearn.base import is_classifier

from el_keras._atomic import PathLike, replacing
from el_keras.encoders.checked import CheckedEncoder, as_encoder, hand_over
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.persistence import archive, custom, schema
from el_keras.persistence.held_points import held_points, restore_points
from el_keras.persistence.migrations import MIGRATIONS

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

    Notes
    -----
    The file contains the model's graphs, attributes, related tables, texts and labels. It does not contain a
    database's address. Of a sentence encoder it keeps the name, a fingerprint and the fitted texts' vectors.
    Of pretrained word vectors it keeps those of the texts' words, and the first 50,000.

    From 50,000 items it also holds the points that new items are compared with, which can double its size.

    Ids and labels must be text, numbers, bytes, dates, UUIDs or tuples of them. A parameter that is code,
    such as a scorer function, is left out with a warning.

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
        Its vectors of three fixed texts must be within 1% of their length of those in the file. Of an object
        that could not encode those texts, only the vectors' width is checked.
    """
    encoders: list[CheckedEncoder] = []
    passed = custom.check_passed(custom_objects)
    with open(path, "rb") as file:
        try:
            model = archive.load(file, _KIND, _estimator, passed, MIGRATIONS, encoders)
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
            model.encoder = model._model.sources[0].encoders
    return model


def _content(estimator: Any) -> schema.Content:
    name = next((name for name, kind in schema.ESTIMATORS.items() if kind is type(estimator)), None)
    if name is None:
        raise ValueError(
            f"Expected one of {', '.join(schema.ESTIMATORS)}; received {type(estimator).__name__}."
        )
    if not estimator.__sklearn_is_fitted__():
        raise ValueError("The model is not fitted yet; there is nothing to save.")
    model, parameters = estimator._model, estimator.get_params(deep=False)
    for parameter, value in parameters.items():
        parameters[parameter] = _storable(estimator, parameter, value)
    # A text model has no new items but texts, which its embedding of the terms scores.
    models = (
        [] if isinstance(estimator, TextEmbeddingClassifier) else [model, *(model.fallbacks or {}).values()]
    )
    content = schema.FILE.stored(
        {
            "estimator": name,
            "parameters": parameters,
            "attributes": _public(vars(estimator)),
            "points": [points for each in models for points in held_points(each.predictor)],
            "model": model,
        }
    )
    try:
        schema.FILE.check(content, "file", {})
    except ValueError as error:
        raise ValueError(f"Cannot save a model that could not be loaded again: {error}.") from None
    return content


def _estimator(content: schema.Content) -> Any:
    schema.FILE.check(content, "file", {})
    state = schema.FILE.restored(content)
    estimator = schema.ESTIMATORS[state["estimator"]](**state["parameters"])
    if is_classifier(estimator) != (state["model"].labels.classes is not None):
        raise ValueError(f"its labels do not suit an {state['estimator']}")
    restore_points(state["points"])
    vars(estimator).update(_public(state["attributes"]), _fitted=state["model"])
    return estimator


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
