"""Users' own classes, which are stored as a name and a config.

A name in a file is only ever looked up among the classes that the user passed or registered.
"""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

from el_keras.persistence import built_in

_CLASSES: dict[str, type] = {}
_NAMES: dict[type, str] = {}


def register(kind: Any = None, *, name: str | None = None) -> Any:
    """A class decorator that lets `load`, and Keras's `load_model`, rebuild a class of your own.

    It is for a source, a loss or a prior, and for a subclass of a built-in one. Keras's own
    `register_keras_serializable` and custom-object scopes work for these too.

    Parameters
    ----------
    kind : class
        It needs `get_config`, and a `from_config` that takes what that returns; the inherited one calls the
        constructor. A config may hold plain values, arrays, sparse matrices, pandas Series and DataFrames,
        graphs and losses. `save` first checks that it rebuilds the class.
    name : str, optional
        The name that files hold. The default is the class's.

    Examples
    --------
    >>> import el_keras as el
    >>> @el.register
    ... class Shrinkage(el.EmbeddingLoss):
    ...     def value(self, embedding):
    ...         return float((embedding**2).sum())
    ...     def gradient(self, embedding):
    ...         return 2 * embedding
    ...     def get_config(self):
    ...         return {"ids": self.ids}
    """
    if not isinstance(name, str | None):
        raise ValueError(f"name must be a string; received {name!r}.")
    if kind is None:
        return partial(register, name=name)
    if not is_configurable(kind):
        raise ValueError(f"Expected a class with get_config and from_config; received {kind!r}.")
    name = name or kind.__name__
    # A notebook cell that runs again defines the same class anew, which deserves no warning.
    if repr(earlier := _CLASSES.get(name, kind)) != repr(kind):
        warnings.warn(
            f"{kind!r} replaces {earlier!r} as {name!r}; el.register(name=...) keeps them apart.",
            stacklevel=2,
        )
    _CLASSES[name], _NAMES[kind] = kind, name
    return kind


def is_configurable(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "get_config") and hasattr(kind, "from_config")


def check_passed(custom_objects: Any) -> Mapping[str, type]:
    if custom_objects is None:
        return {}
    if not isinstance(custom_objects, Mapping) or not all(map(is_configurable, custom_objects.values())):
        raise ValueError(
            "custom_objects must map names to classes with get_config and from_config, such as "
            f"{{'Ridge': Ridge}}; received {custom_objects!r}."
        )
    return custom_objects


def name_of(kind: type) -> str:
    keras = sys.modules.get("keras")
    return _NAMES.get(kind) or (keras.saving.get_registered_name(kind) if keras else kind.__name__)


def find(name: str, passed: Mapping[str, type]) -> Any:
    """The class of this name, or None. Keras's "package>Name" is also found as "Name"."""
    names = (name, name.rpartition(">")[2])
    found = [passed.get(each) for each in names]
    found += [_CLASSES.get(each) or _from_keras(each) for each in names]
    return next(filter(None, found), None)


def _from_keras(name: str) -> type | None:
    """Keras's registry also holds layers and functions, which a file of ours has no reason to call."""
    keras = sys.modules.get("keras")
    kind = keras.saving.get_registered_object(name) if keras else None
    bases = tuple(
        base
        for own, _ in built_in.CLASSES.values()
        for base in own.__mro__
        if base.__module__.startswith("el_keras.") and is_configurable(base)
    )
    return kind if isinstance(kind, type) and issubclass(kind, bases) else None


def config_of(value: Any) -> dict[str, Any]:
    """The value's config, once it is known to rebuild the value: a fault is cheaper now than at loading."""
    kind = type(value)

    def unusable(reason: str) -> ValueError:
        return ValueError(
            f"Cannot save {kind.__name__}: {reason}. Write a method get_config(self) that returns the "
            'arguments of its __init__ as a dict, such as {"ids": self.ids}, or also a classmethod '
            "from_config(cls, config) that rebuilds it from that dict."
        )

    try:
        config = value.get_config()
    except Exception as error:
        raise unusable("it has no get_config that works") from error
    if not isinstance(config, dict):
        raise unusable(f"its get_config returns a {type(config).__name__}")
    if lost := _lost_arguments(kind, config):
        raise unusable(f"the get_config that it inherits leaves out {', '.join(lost)}")
    try:
        rebuilt = kind.from_config(dict(config))
    except Exception as error:
        raise unusable(f"from_config fails on what get_config returns ({error})") from error
    if type(rebuilt) is not kind:
        raise unusable(f"its from_config returns a {type(rebuilt).__name__}")
    return config


def _lost_arguments(kind: type, config: dict[str, Any]) -> list[str]:
    """The arguments that a subclass adds, of which a parent's `get_config` knows nothing."""
    writer = next(base for base in kind.__mro__ if "get_config" in vars(base))
    known = {*config, *inspect.signature(writer).parameters}
    return [
        name
        for name, parameter in inspect.signature(kind).parameters.items()
        if name not in known and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
