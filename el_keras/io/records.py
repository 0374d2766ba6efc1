"""The cells of formats that have a structure of their own: Excel, Parquet, JSON, GraphML and GEXF."""

import datetime
import io
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from el_keras import _memory
from el_keras._zips import open_zip
from el_keras.io.cells import Cells
from el_keras.io.delimited import COMMENT
from el_keras.io.files import MAX_DEPTH, InputFile, parsing
from el_keras.sources.networks import node_table
from el_keras.sources.packing import ZIP


def read_records(file: InputFile, roles: Sequence[str]) -> Cells | None:
    """None for a file that is plain text."""
    if file.content.startswith(ZIP):
        with parsing(file, "an .xlsx workbook"):
            return _workbook(file)
    if file.content.startswith(b"PAR1") and (file.suffix == ".parquet" or b"\0" in file.content):
        with parsing(file, "Parquet"):
            return _parquet(file)
    if (network := read_network(file)) is not None:
        table = node_table(network).rename(columns={"id": "id attribute"}).rename_axis("id").reset_index()
        return _from_columns({name: column.tolist() for name, column in table.items()})
    if is_json(file):
        with parsing(file, "JSON"):
            return _json_table(read_json(file), roles)
    return None


def _workbook(file: InputFile) -> Cells:
    import openpyxl

    open_zip(io.BytesIO(file.content), max_expansion=500).close()
    book = openpyxl.load_workbook(io.BytesIO(file.content), read_only=True, data_only=True)
    sheets = {}
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        sheet.reset_dimensions()  # some writers state the wrong size
        rows = ([shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())
        sheets[sheet.title] = Cells.from_rows(enumerate(rows, 1), shielded=False, unit="row")
    filled = [title for title, cells in sheets.items() if len(cells)] or list(sheets)
    tables = [title for title in filled if np.sum(sheets[title].widths > 1) > 1] or filled[:1]
    if len(tables) > 1:
        raise ValueError(
            f"it has tables on several sheets ({', '.join(tables)}); save one as a file of its own"
        )
    cells = sheets[tables[0]]
    cells.notes.extend([f"read the sheet {tables[0]!r} alone"] * (len(filled) > 1))
    comments = [bool(re.match(COMMENT, cell)) for cell in cells.texts(0)] & (cells.widths == 1)
    cells.notes.extend([f"skipped {comments.sum():,} comment rows"] * bool(comments.any()))
    return cells.take(~comments)


def shown(value: Any, number_format: str | None = None) -> str:
    """A value as a spreadsheet shows it."""
    if isinstance(value, bool):
        return str(value).upper()
    if value is None or value != value:
        return ""
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        zeros = re.fullmatch("0+", number_format or "")  # a format that shows 7 as 007
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(value)


def _parquet(file: InputFile) -> Cells:
    from pyarrow import parquet

    stored = parquet.ParquetFile(pa.BufferReader(file.content))
    about = stored.metadata
    unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    _memory.require(4 * unpacked + 60 * about.num_rows * about.num_columns, f"{file}", "give a part of it")
    table = stored.read().flatten()
    # pandas stores an index without a name under this one.
    names = [re.sub(r"^__index_level_0__$", "", name) for name in table.column_names]
    return _from_columns(dict(sorted(zip(names, table.columns, strict=True), key=lambda pair: bool(pair[0]))))


def _from_columns(columns: Mapping[Any, Any]) -> Cells:
    """From columns that are Arrow arrays or lists of Python values."""
    texts, typed_as_text = {}, []
    for name, column in columns.items():
        if isinstance(column, pa.ChunkedArray) and not pa.types.is_nested(column.type):
            if "string" in str(column.type) or pa.types.is_dictionary(column.type):
                typed_as_text.append(name)
            if pa.types.is_floating(column.type):
                column = pc.if_else(pc.is_nan(column), None, column)
                if pc.all(
                    pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**53))
                ).as_py():
                    column = column.cast(pa.int64())  # whole numbers are ids too, and must not become 1e+10
            texts[str(name)] = column.cast(pa.large_string()).combine_chunks()
        else:
            values = column if isinstance(column, list) else column.to_pylist()
            for part, cells in _spread(str(name), values).items():
                texts[part] = pa.array(map(shown, cells), pa.large_string())
    if not texts:
        raise ValueError("it holds no rows")
    size, width = len(next(iter(texts.values()))), len(texts)
    flat = pa.concat_arrays(list(texts.values())).take(np.arange(size * width).reshape(width, size).T.ravel())
    facts = {"unit": "record", "header": list(texts), "text_columns": typed_as_text}
    return Cells.from_arrow(flat, np.full(size, width), np.arange(1, size + 1), shielded=False, **facts)


def are_vectors(lists: Sequence[Sequence[Any]]) -> bool:
    """Whether lists hold a number for each place, rather than the names of an item's features."""
    if len({len(each) for each in lists}) > 1 or not all(
        isinstance(value, int | float | None) for each in lists for value in each
    ):
        return False
    values = {value for each in lists for value in each}
    repeats = any(len(set(each)) < len(each) for each in lists)
    return (
        repeats
        or len(values) <= len(lists[0])
        or any(type(value) is not int or value < 0 for value in values)
    )


def _spread(name: str, values: list[Any]) -> dict[str, list[Any]]:
    """A column of lists as a column for each place of a vector, or for each member of a set."""
    lists = [value for value in values if isinstance(value, list)]
    if not lists:
        return {name: values}
    if len(lists) == len(values) and are_vectors(lists):
        return {f"{name}[{place}]": list(part) for place, part in enumerate(zip(*lists, strict=True))}
    sets = [
        None if each is None else set(map(shown, each if type(each) is list else [each])) for each in values
    ]
    members = sorted(set().union(*filter(None, sets)))
    _memory.require(
        60 * len(members) * len(sets), f"Spreading the lists of {name!r}", "leave that column out"
    )
    return {
        f"{name}={member}": [None if each is None else int(member in each) for each in sets]
        for member in members
    }


def is_json(file: InputFile) -> bool:
    if file.content.startswith((ZIP, b"PAR1")):
        return False
    return file.suffix in (".json", ".jsonl", ".ndjson") or bool(
        re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', file.text)
    )


def read_json(file: InputFile) -> Any:
    """The file's one value, or the list of its values, as JSON Lines has them."""

    def distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is repeated")
        return found

    decoder, space = json.JSONDecoder(object_pairs_hook=distinct_keys), re.compile(r"\S")
    values, position = [], 0
    while start := space.search(file.text, position):
        value, position = decoder.raw_decode(file.text, start.start())
        values.append(value)
    return values[0] if len(values) == 1 else values


def _rows_of_object(value: dict[str, Any], roles: Sequence[str]) -> list[Any]:
    """The rows of a table that is one object, in the layouts of NetworkX, D3 and pandas, or keyed by id."""
    for part in ("links", "edges") if "source" in roles else ("nodes",):
        if isinstance(value.get(part), list):
            return value[part]
    if {"columns", "data"} <= set(value):
        return [
            {"": index, **dict(zip(value["columns"], row, strict=True))}
            for index, row in zip(value.get("index") or count(), value["data"], strict=False)
        ]
    if roles[-1] in value:  # the keys are the columns
        if all(isinstance(column, dict) for column in value.values()):
            return [{"": key} | {name: value[name].get(key) for name in value} for key in value[roles[-1]]]
        if all(isinstance(column, list) for column in value.values()):
            return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
        if roles[0] in value:
            return [value]  # JSON Lines with a single line
    if "source" in roles:  # each node with its neighbours
        return [
            {"source": source, "target": target, **(ends[target] if isinstance(ends, dict) else {})}
            for source, ends in value.items()
            for target in (ends if isinstance(ends, list | dict) else [ends])
        ]
    name = roles[-1] if roles[1:] else "value"
    return [{"id": key, **(each if isinstance(each, dict) else {name: each})} for key, each in value.items()]


def _json_table(value: Any, roles: Sequence[str]) -> Cells:
    value = _rows_of_object(value, roles) if isinstance(value, dict) else value
    if all(isinstance(row, dict) for row in value):
        rows = [_flat(row) for row in value]
        names = dict.fromkeys(name for row in rows for name in row)
        _memory.require(60 * len(names) * len(rows), f"A table of {len(names):,} keys", "give fewer keys")
        return _from_columns({name: [row.get(name) for row in rows] for name in names})
    lists = [row if isinstance(row, list) else [row] for row in value]
    if any(isinstance(cell, dict | list) for row in lists for cell in row):
        raise ValueError("its rows must be all objects, or all lists of plain values")
    return Cells.from_rows(enumerate(([shown(cell) for cell in row] for row in lists), 1), shielded=False)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in record.items():
        flat.update(_flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def read_network(file: InputFile) -> Any:
    """The NetworkX graph in a GraphML or GEXF file; None for any other file."""
    head = file.content[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not re.match(rb"<(\?xml|!DOCTYPE|!--|graphml|gexf)", head):
        return None
    import networkx
    from defusedxml import ElementTree

    with parsing(file, "GraphML or GEXF"):
        depth = 0  # this first pass also refuses entities, which NetworkX's parser would expand
        for event, element in ElementTree.iterparse(io.BytesIO(file.content), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > MAX_DEPTH:
                raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
            if event == "end":
                element.clear()
        read = networkx.read_gexf if element.tag.endswith("gexf") else networkx.read_graphml
        return read(io.BytesIO(file.content))
