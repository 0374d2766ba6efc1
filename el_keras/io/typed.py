"""Brings the typed values of Excel, Parquet, JSON and graph files to cells."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from el_keras import _memory
from el_keras.io.cells import Cells


def shown(value: Any, number_format: str | None = None) -> str:
    """A value as a spreadsheet shows it. A list is written as JSON, and so is read like a list in a CSV."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if value is None or value != value:
        return ""
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=_in_list)
    if isinstance(value, Decimal):
        return re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", f"{value:f}")
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        zeros = re.fullmatch("0+", number_format or "")  # a format that shows 7 as 007
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    if isinstance(value, datetime.timedelta):
        return shown(value.total_seconds())
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(value)


def _in_list(value: object) -> object:
    return float(value) if isinstance(value, Decimal | np.floating) else shown(value)


def from_columns(columns: Mapping[str, Any], **facts: Any) -> Cells:
    """From columns that are lists of Python values, or Arrow arrays that can be cast to text."""
    if not columns:
        raise ValueError("it holds no rows")
    arrays = (
        pa.array(map(shown, each), pa.large_string()) if isinstance(each, list) else each
        for each in columns.values()
    )
    coded = [pc.dictionary_encode(each, "encode") for each in arrays]  # so each value is cast only once
    words = pc.dictionary_encode(
        pa.concat_arrays([each.dictionary.cast(pa.large_string()) for each in coded]).fill_null("")
    )
    places = np.split(
        words.indices.to_numpy(), np.cumsum([len(each.dictionary) for each in coded[:-1]], dtype=int)
    )
    codes = np.column_stack(
        [place[each.indices.to_numpy()] for place, each in zip(places, coded, strict=True)]
    )
    flat, (size, width) = pa.DictionaryArray.from_arrays(codes.ravel(), words.dictionary), codes.shape
    facts |= {"unit": "record", "header": list(columns)}
    return Cells.from_arrow(flat, np.full(size, width), np.arange(1, size + 1), shielded=False, **facts)


def columns_of(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """A column for each key. Those of an object within a record are named `outer.inner`."""
    rows = [_flat(record) for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    _memory.require(60 * len(names) * len(rows), f"A table of {len(names):,} keys", "give fewer keys")
    return {name: [row.get(name) for row in rows] for name in names}


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        name = f"{prefix}{key}"
        flat.update(_flat(value, f"{name}.") if isinstance(value, dict) else {name: value})
    return flat
