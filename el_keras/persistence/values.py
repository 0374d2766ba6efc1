"""Python values as a JSON tree and a list of arrays, and back.

Every JSON object in the tree has one key, a tag that names a type.
"""

from __future__ import annotations

import datetime
import decimal
import uuid
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras._zips import Refused
from el_keras.encoders.checked import CheckedEncoder, as_encoder
from el_keras.encoders.text_encoder import TextEncoder
from el_keras.losses.quadratic import LossPrior
from el_keras.persistence import built_in, custom, frames
from el_keras.persistence.fields import Array, Section, Sizes
from el_keras.sources.graph import Graph


def _sparse_parts(value: Any) -> list[Any]:
    matrix = sparse.csr_array(value)
    return [matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]]


def _sparse_of(parts: list[Any]) -> sparse.csr_array:
    # SciPy would round indices that are not whole, and drop the entries beyond the last row's end.
    data, indices, starts, columns = parts
    Array("i", "starts").check(starts, "a sparse matrix's indptr", {})
    sizes: Sizes = {"entries": int(starts[-1]), "columns": columns}
    Array("fiub", "entries", finite=False).check(data, "a sparse matrix's data", sizes)
    Array("i", "entries", indexes="columns").check(indices, "a sparse matrix's indices", sizes)
    if np.any(starts[1:] < starts[:-1]):
        raise ValueError("a sparse matrix's indptr must not fall")
    return sparse.csr_array((data, indices, starts), shape=(len(starts) - 1, columns))


def _graph_of(parts: list[Any]) -> Graph:
    Array("f", "links").check(parts[0].data, "a graph's weights", {})
    return Graph(*parts)


def _objects_of(entries: list[Any]) -> np.ndarray:
    return np.fromiter(entries, dtype=object, count=len(entries))


def _time_parts(value: Any) -> list[Any]:
    return [int(value.astype(np.int64)), np.datetime_data(value.dtype)]


# Each tag's type, how to take a value apart, and how to put it together. A subclass precedes its parent.
_TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, list, tuple),
    "frozenset": (frozenset | set, list, frozenset),
    "dict": (dict, lambda value: [[*pair] for pair in value.items()], dict),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "na": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "timestamp": (pd.Timestamp | type(pd.NaT), lambda value: value.isoformat(), pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda value: pd.Timedelta(value).to_timedelta64(), pd.Timedelta),
    "datetime64": (np.datetime64, _time_parts, lambda parts: np.datetime64(*parts)),
    "timedelta64": (np.timedelta64, _time_parts, lambda parts: np.timedelta64(*parts)),
    "period": (pd.Period, lambda value: [str(value), value.freqstr], lambda parts: pd.Period(*parts)),
    "interval": (pd.Interval, lambda span: [span.left, span.right, span.closed], lambda p: pd.Interval(*p)),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "sparse": (sparse.sparray | sparse.spmatrix, _sparse_parts, _sparse_of),
    "graph": (Graph, lambda graph: [graph.weights, graph.ids if graph.item_set.named else None], _graph_of),
    "series": (pd.Series, frames.series_parts, frames.series_of),
    "frame": (pd.DataFrame, frames.frame_parts, frames.frame_of),
}
# These are numbered in the order in which they end, and {"same": number} stands for one that occurs again.
_SHARED = {"array", "objects", "grid", "sparse", "graph", "series", "frame", "object", "custom", "encoder"}


class Encoder:
    """`encode` gives the tree of a value, and collects its arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each value, so that its id is not used again
        self._built_in = {kind: name for name, (kind, _) in built_in.CLASSES.items()}
        self._custom: dict[str, type] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind not in "mM":
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | range):
            return [part if type(part) in (int, str) else self.encode(part) for part in value]
        if isinstance(value, LossPrior):
            value = value.loss
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        tag, parts = self._parts(value)
        tree = {tag: self.encode(parts)}
        if tag in _SHARED:
            self._seen[id(value)] = len(self._seen), value
        return tree

    def _parts(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                entries = value.ravel().tolist()
                return ("objects", entries) if value.ndim == 1 else ("grid", [entries, value.shape])
            self.arrays.append(value)
            return "array", len(self.arrays) - 1
        if isinstance(value, CheckedEncoder | TextEncoder):
            return "encoder", built_in.ENCODER.stored(as_encoder(value).get_config())
        if name := self._built_in.get(kind):
            section = Section(built_in.CLASSES[name][1])
            config = section.stored(value.get_config())
            section.check(config, name, {})
            return "object", [name, config]
        if custom.is_configurable(kind) and not isinstance(value, Graph):
            name = custom.name_of(kind)
            if repr(self._custom.setdefault(name, kind)) != repr(kind):
                raise ValueError(
                    f"Cannot save two classes as {name!r}; give one another name with el.register(name=...)."
                )
            return "custom", [name, custom.config_of(value)]
        for tag, (base, take_apart, _) in _TYPES.items():
            if isinstance(value, base):
                return tag, take_apart(value)
        raise ValueError(
            f"Cannot save {value!r} without pickle. Ids and labels must be text, numbers, dates or tuples of "
            "them. A config may also hold arrays, tables, graphs and objects with get_config and from_config."
        )


class Decoder:
    """`decode` gives the value of a tree, whose arrays `read_array` gives by their numbers."""

    def __init__(self, read_array: Callable[[int], np.ndarray], custom_objects: Mapping[str, type]) -> None:
        self._passed = custom_objects
        self._shared: dict[int, Any] = {}
        self._graphs: dict[int, Graph] = {}
        self.text_encoders: list[CheckedEncoder] = []
        self._builders: dict[str, Callable[[Any], Any]] = {
            **{tag: build for tag, (_, _, build) in _TYPES.items()},
            "array": cache(read_array),
            "objects": _objects_of,
            "grid": lambda parts: _objects_of(parts[0]).reshape(parts[1]),
            "object": _built_in_of,
            "custom": self._custom_of,
            "encoder": self._text_encoder_of,
            "same": self._shared.__getitem__,
            # Versions 1 and 2 knew no object but a loss, and shared only graphs.
            "loss": _built_in_of,
            "same_graph": self._graphs.__getitem__,
        }

    def decode(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [self.decode(part) if isinstance(part, list | dict) else part for part in tree]
        if not isinstance(tree, dict):
            return tree
        ((tag, parts),) = tree.items()
        value = self._builders[tag](self.decode(parts))
        if tag in _SHARED:
            self._shared[len(self._shared)] = value
        if tag == "graph":
            self._graphs[len(self._graphs)] = value
        return value

    def _text_encoder_of(self, config: dict[str, Any]) -> CheckedEncoder:
        built_in.ENCODER.check(config, "encoder", {})
        self.text_encoders.append(CheckedEncoder.from_config(built_in.ENCODER.restored(config)))
        return self.text_encoders[-1]

    def _custom_of(self, parts: list[Any]) -> Any:
        name, config = parts
        kind = custom.find(name, self._passed)
        if kind is None:
            short = name.rpartition(">")[2]
            raise Refused(
                f"needs the class {name!r}, which is not known here. Define it under @el.register, or pass "
                f"custom_objects={{{short!r}: {short}}} to el.load or to Keras's load_model. On the "
                "command line, begin with: el-keras --import MODULE"
            )
        try:
            return kind.from_config(config)
        except Exception as error:
            raise Refused(f"holds a config that {kind.__name__}.from_config refuses ({error}).") from error


def _built_in_of(parts: list[Any]) -> Any:
    name, config = parts
    kind: Any = built_in.CLASSES[name][0]
    section = Section(built_in.CLASSES[name][1])
    section.check(config, name, {})
    return kind.from_config(section.restored(config))
