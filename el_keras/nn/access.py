"""How the steps, which compute in NumPy, reach Keras's variables: directly, or from inside a traced graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops


def as_array(tensor: Any) -> np.ndarray:
    """A copy of a tensor or a variable. Half precision becomes single."""
    if isinstance(tensor, np.ndarray):
        values = tensor
    elif keras.backend.backend() == "tensorflow" and hasattr(tensor, "numpy"):
        values = np.asarray(tensor.numpy())  # Keras's conversion copies twice, and NumPy warns of it
    else:
        values = ops.convert_to_numpy(tensor)
    copied = values is not tensor and values.flags.owndata and values.flags.writeable
    return values.astype(np.float32 if values.itemsize < 4 else values.dtype, copy=not copied)


class Access:
    """Reads and writes variables. While `run_on` lasts, the arrays that a graph has lent stand for them."""

    def __init__(self) -> None:
        self._lent: dict[tuple[int, str], np.ndarray] | None = None

    def read(self, owner: Any, name: str = "value") -> np.ndarray:
        """A variable's value, or another tensor of `owner`, such as an optimiser's "iterations"."""
        return as_array(getattr(owner, name) if self._lent is None else self._lent[id(owner), name])

    def borrow(self, variable: Any) -> np.ndarray:
        """The value of a variable that was just updated, for one who may overwrite it and then `write`."""
        lent = None if self._lent is None else self._lent[id(variable), "value"]
        usable = lent is not None and lent.flags.writeable and lent.itemsize >= 4
        return lent if lent is not None and usable else self.read(variable)

    def write(self, variable: Any, values: Any) -> None:
        if self._lent is None:
            variable.assign(values)
        else:
            key = id(variable), "value"
            self._lent[key] = np.asarray(values, self._lent[key].dtype)

    def run_on(
        self, sources: Sequence[tuple[Any, str]], arrays: Sequence[np.ndarray], work: Callable[[], None]
    ) -> list[np.ndarray]:
        """The arrays of `sources`, after `work` has read and written them."""
        keys = [(id(owner), name) for owner, name in sources]
        self._lent = dict(zip(keys, map(np.asarray, arrays), strict=True))
        try:
            work()
            return [self._lent[key] for key in keys]
        finally:
            self._lent = None
