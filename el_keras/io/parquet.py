"""The cells of a Parquet file, or of a folder of parts, as pandas wrote them."""

import re
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from el_keras import _memory
from el_keras.io.cells import Cells
from el_keras.io.files import InputFile
from el_keras.io.formats import parts_of
from el_keras.io.typed import columns_of, from_columns
from el_keras.sources.roles import named

_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(file: InputFile) -> Cells:
    from pyarrow import parquet

    paths = parts_of(Path(file.path)) if file.is_folder else []
    sources = paths or [pa.BufferReader(file.content)]
    parts = [parquet.read_metadata(source) for source in sources]
    groups = [part.row_group(group) for part in parts for group in range(part.num_row_groups)]
    needed = sum(4 * group.total_byte_size + 20 * group.num_rows * group.num_columns for group in groups)
    _memory.require(needed, f"{file}", "give a part of it")
    frames = [pd.read_parquet(source, dtype_backend="pyarrow", partitioning=None) for source in sources]
    for part, frame in zip(parts, frames, strict=True):
        _check_range(part, frame)
    for path, frame in zip(paths, frames, strict=False):
        for name, value in re.findall(r"([^/=]+)=([^/]*)/", path.relative_to(file.path).as_posix()):
            frame[unquote(name)] = None if value == _NO_PARTITION else unquote(value)
    frames = [frame for frame in frames if len(frame)] or frames
    return _cells(pd.concat(frames, ignore_index=all(map(_only_counts, frames))), file)


def _only_counts(frame: pd.DataFrame) -> bool:
    index = frame.index
    return isinstance(index, pd.RangeIndex) and (index.name, index.start, index.step) == (None, 0, 1)


def _check_range(part: Any, frame: pd.DataFrame) -> None:
    """pandas stores evenly spaced ids as a range, which says nothing once the rows are dealt into parts."""
    for index in (part.schema.to_arrow_schema().pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] is not None and index["name"] not in frame.columns:
            stated = range(index["start"], index["stop"], index["step"])
            if len(stated) != len(frame):
                raise ValueError(
                    f"its index {index['name']!r} was lost when it was split into parts; write it again "
                    "with index=True"
                )


def _index_columns(frame: pd.DataFrame) -> dict[Any, Any]:
    """The levels of the index. Those without a name are called as in a CSV file."""
    columns = {}
    for at, name in enumerate(() if _only_counts(frame) else frame.index.names):
        if name is None or _UNNAMED.fullmatch(str(name)):
            name = f"level_{at}" if at else ""
        columns[name] = frame.index.get_level_values(at)
    return columns


def _measures(frame: pd.DataFrame, file: InputFile) -> dict[str, np.ndarray]:
    """In a table of attributes, the columns of finite fractions that cannot be meant as ids or labels."""
    asked = {name.casefold() for role in ("id", "label") for name in file.columns.get(role, ())}
    if "attribute" not in file.columns or any(map(str.isdecimal, asked)):
        return {}
    found = {}
    for key, column in list(frame.items())[1:]:
        name = str(key)
        if (
            column.dtype.kind != "f"
            or name.casefold() in asked
            or named("id", [name])
            or named("label", [name])
        ):
            continue
        values = column.to_numpy(np.float32 if column.dtype.itemsize == 4 else np.float64, na_value=np.nan)
        if not np.isinf(values).any() and np.any(values > np.floor(values)):
            found[name] = values.copy()  # Arrow's own cannot be written to
    return found


def _cells(frame: pd.DataFrame, file: InputFile) -> Cells:
    index, measures = _index_columns(frame), _measures(frame, file)
    columns: dict[str, Any] = {}
    typed_as_text, notes = [], []
    for key, values in (index | dict(frame.items())).items():
        name, array = str(key), pa.chunked_array(_chunks(pa.array(values)))
        if (
            pa.types.is_dictionary(array.type)
            or pa.types.is_string(array.type)
            or array.type == "large_string"
        ):
            typed_as_text.append(name)
        if name in measures:
            marks = pa.array(np.isnan(measures[name]).view(np.int8))
            columns[name] = pa.DictionaryArray.from_arrays(marks, ["0.5", ""])
        elif found := _columns(name, array):
            columns |= found
        elif len(frame):
            notes.append(f"ignored column {name!r}, which holds bytes or nothing")
    # An index that has a name is the ids, unless a column is called so or it cannot tell the rows apart.
    keyed = len(index) == 1 and all(index) and not named("id", frame.columns) and frame.index.is_unique
    roles = {"id": list(map(str, index))} if keyed else {}
    by_place = {at: measures[name] for at, name in enumerate(columns) if name in measures}
    return from_columns(columns, text_columns=typed_as_text, notes=notes, roles=roles, measures=by_place)


def _chunks(array: Any) -> list[Any]:
    return (array.chunks or [pa.array([], array.type)]) if isinstance(array, pa.ChunkedArray) else [array]


def _columns(name: str, array: Any) -> dict[str, Any]:
    """The one column, or several for a struct, or none for bytes that are neither text nor ids."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return _columns(name, array.cast(kind.value_type))
    if getattr(kind, "extension_name", "") == "pandas.period":
        return {name: [each.start_time if each is not pd.NaT else None for each in array.to_pandas()]}
    if getattr(kind, "extension_name", "") == "pandas.interval":
        return {name: list(array.to_pandas())}
    if isinstance(kind, pa.BaseExtensionType):
        return _columns(name, array.cast(kind.storage_type))
    if kind == pa.binary(16):
        return {name: [each and uuid.UUID(bytes=each) for each in array.to_pylist()]}
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        try:
            array = array.cast(pa.large_string())
        except pa.ArrowInvalid:
            return {name: [each and each.hex() for each in array.to_pylist()]} if named("id", [name]) else {}
    elif types.is_struct(kind) or types.is_map(kind):
        return columns_of([{name: dict(each or ())} for each in array.to_pylist()])
    elif types.is_nested(kind) or types.is_decimal(kind) or types.is_duration(kind):
        return {name: array.to_pylist()}
    elif types.is_timestamp(kind) and not kind.tz:
        if pc.all(pc.equal(array, pc.floor_temporal(array, unit="day"))).as_py():
            array = array.cast(pa.date32())  # as ids, days must read as they do in a CSV file
    elif types.is_floating(kind):
        array = array.cast(pa.float64()) if types.is_float16(kind) else array
        array = pc.if_else(pc.is_nan(array), None, array)
        if pc.all(pc.and_(pc.equal(array, pc.floor(array)), pc.less(pc.abs(array), 2.0**53))).as_py():
            array = array.cast(pa.int64())  # whole numbers are ids too, and must not become 1e+10
    return {name: (array if types.is_integer(array.type) else array.cast(pa.large_string())).combine_chunks()}
