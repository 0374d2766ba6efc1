"""The cells of JSON and JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any

from el_keras.io.cells import Cells
from el_keras.io.files import InputFile
from el_keras.io.typed import columns_of, from_columns, shown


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
    if isinstance(value.get("elements"), dict) and "nodes" in value["elements"]:
        raise ValueError(
            "it is Cytoscape's JSON, which el-keras does not read; export the network as GraphML"
        )
    if isinstance(value.get("data"), dict) and isinstance(
        value.get("annotations", value.get("completions")), list
    ):
        return [value]  # a single task of Label Studio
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


def json_table(value: Any, roles: Sequence[str]) -> Cells:
    value = _rows_of_object(value, roles) if isinstance(value, dict) else value
    if all(isinstance(row, dict) for row in value):
        return from_columns(columns_of(value))
    lists = [row if isinstance(row, list) else [row] for row in value]
    if any(isinstance(cell, dict | list) for row in lists for cell in row):
        raise ValueError("its rows must be all objects, or all lists of plain values")
    return Cells.from_rows(enumerate(([shown(cell) for cell in row] for row in lists), 1), shielded=False)
