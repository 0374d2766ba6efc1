"""Checks of scalar arguments and optional packages, with one wording for all of them."""

import math
from collections.abc import Collection
from importlib import import_module
from numbers import Integral, Real
from typing import Any


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a float, or say why it is not a finite positive number."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (number > 0 or (or_zero and number == 0)):
            return number
    bound = "at least 0" if or_zero else "above 0"
    raise ValueError(f"{name} must be a finite number {bound}; received {value!r}.")


def count(name: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int, or say why it is not a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; received {value!r}.")
    return int(value)


def one_of(name: str, value: Any, options: Collection[Any]) -> None:
    if value not in list(options):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; received {value!r}.")


def optional(module: str, extra: str) -> Any:
    """Import a module that only one of the package's extras installs."""
    try:
        return import_module(module)
    except ImportError:
        raise ValueError(
            f"This needs {module}, which is not installed. Add it with: pip install 'el_keras[{extra}]'"
        ) from None
