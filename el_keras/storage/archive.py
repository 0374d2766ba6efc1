"""The container behind model files and saved layers: a zip of one JSON tree and its arrays, no pickle."""

from __future__ import annotations

import datetime
import decimal
import io
import json
import math
import uuid
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from scipy import sparse

from el_keras import losses
from el_keras._version import __version__
from el_keras.losses.sums import QuadraticSum, Sum
from el_keras.sources.graph import Graph

FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_MAX_EXPANSION = 100  # members are written uncompressed; this leaves room for a file that was zipped again

_LOSSES = {kind.__name__: kind for kind in (*losses.BUILT_IN, Sum, QuadraticSum)}
# Types that ids and labels may have beyond JSON's own: how to write each as text, and read it back.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}


def dump(content: Any, kind: str, file: IO[bytes]) -> None:
    arrays: list[np.ndarray] = []
    manifest = {
        "format": kind,
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "content": _encode(content, arrays, {}),
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(file: IO[bytes], kind: str, build: Callable[[Any], Any]) -> Any:
    """Raises ValueError, with a clause that follows the file's name, on anything but a sound archive."""
    try:
        with open_zip(file, _MAX_EXPANSION) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != kind:
                raise Refused(f"holds {manifest['format']!r}, not an {kind}.")
            if manifest["version"] > FORMAT_VERSION:
                raise Refused(
                    f"has format version {manifest['version']}, from a newer el_keras; this one reads "
                    f"up to version {FORMAT_VERSION}. Upgrade el_keras."
                )
            return build(_decode(manifest["content"], archive, {}))
    except Refused:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
    ) as error:
        raise ValueError(f"is damaged or is not an {kind} ({error}).") from None


class Refused(ValueError):
    """The archive is readable, and says of itself why it should not be read."""


def open_zip(file: IO[bytes], max_expansion: int) -> zipfile.ZipFile:
    size = file.seek(0, io.SEEK_END)
    archive = zipfile.ZipFile(file)
    claimed = sum(member.file_size for member in archive.infolist())
    if claimed > max_expansion * size + 2**20:
        raise Refused(f"claims an absurd size: {claimed:,} bytes in a file of {size:,}.")
    return archive


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Read a .npy member, checking its header's claim before any memory is set aside for it."""
    with archive.open(name) as member:
        first = np.lib.format.read_magic(member) == (1, 0)
        shape, _, dtype = (
            np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        )(member)
        held = archive.getinfo(name).file_size - member.tell()
        if dtype.hasobject:
            raise Refused(f"holds pickled objects in {name}, which are never loaded.")
        if math.prod(shape) * max(dtype.itemsize, 1) != held:
            raise Refused(f"claims an absurd size: an array of shape {shape} in {held:,} bytes.")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _encode(value: Any, arrays: list[np.ndarray], graphs: dict[int, int]) -> Any:
    """A JSON value. Every object in it has one key, which names a type."""

    def inner(part: Any) -> Any:
        return _encode(part, arrays, graphs)

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return [part if type(part) in (int, str) else inner(part) for part in value]
    if isinstance(value, tuple | frozenset | set):
        return {"tuple" if isinstance(value, tuple) else "frozenset": inner(list(value))}
    if isinstance(value, dict):
        return {"dict": [[inner(key), inner(part)] for key, part in value.items()]}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": inner(value.tolist())}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        matrix = sparse.csr_array(value)
        return {"sparse": inner([matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]])}
    if isinstance(value, Graph):
        if id(value) in graphs:  # many losses share one graph
            return {"same_graph": graphs[id(value)]}
        graphs[id(value)] = len(graphs)
        return {"graph": inner([value.weights, value.ids if value.item_set.named else None])}
    if _LOSSES.get(type(value).__name__) is type(value):
        return {"loss": [type(value).__name__, inner(value.get_config())]}
    for name, (kind, write, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {name: write(value)}
    raise ValueError(
        f"Cannot save {value!r} without pickle. Ids and labels must be text, numbers, dates or tuples "
        "of them, and a loss one of el_keras's own."
    )


def _decode(value: Any, archive: zipfile.ZipFile, graphs: dict[int, Graph]) -> Any:
    if isinstance(value, list):
        return [_decode(part, archive, graphs) if isinstance(part, list | dict) else part for part in value]
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    if tag == "array":
        return read_array(archive, f"{body}.npy")
    if tag == "same_graph":
        return graphs[body]
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][2](body)
    body = _decode(body, archive, graphs)
    if tag == "objects":
        return np.fromiter(body, dtype=object, count=len(body))
    if tag == "sparse":
        matrix = sparse.csr_array(tuple(body[:3]), shape=(len(body[2]) - 1, body[3]))
        matrix.check_format()
        return matrix
    if tag == "graph":
        return graphs.setdefault(len(graphs), Graph(*body))
    if tag == "loss":
        return _LOSSES[body[0]].from_config(body[1])
    return {"tuple": tuple, "frozenset": frozenset, "dict": dict}[tag](body)
