"""How a schema of related tables is stored, and the tables of model file 4, which had none."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from el_keras.persistence.fields import FLAG, NUMBER, TEXT, ByName, Each, Field, Section, Value, one_of
from el_keras.sources.tables.clocks import SINCE_1970
from el_keras.sources.tables.names import words
from el_keras.sources.tables.schema import (
    CATEGORIES,
    DATES,
    MONTHS,
    NUMBERS,
    SECONDS,
    STEPS,
    Horizon,
    Question,
    Schema,
    Time,
)
from el_keras.sources.tables.source import Tables

_KEYS = ByName(Each(TEXT))
_LINKS = Each(Section({"table": TEXT, "columns": Each(TEXT), "target": TEXT, "onto": Each(TEXT)}))
_ROWS: dict[str, Field] = {"tables": ByName(Value(pd.DataFrame)), "ids": Value(list)}
# Items did not take the time of a row that they name from a column with one of these words.
_BEGINNING = re.compile(
    "sign(up|ed)|join(ed)?|since|regist(ered|ration)|founded|hired?|launch(ed)?|released?|enrolled"
)


class _StoredSchema(Section):
    def stored(self, value: Any) -> Any:
        links = [
            {"table": table, "columns": list(columns), "target": target, "onto": list(onto)}
            for (table, columns), (target, onto) in value.references.items()
        ]
        keys = {table: list(key) for table, key in value.keys.items()}
        return super().stored(vars(value) | {"keys": keys, "links": links})

    def restored(self, value: Any) -> Any:
        held = super().restored(value)
        return Schema(**held | _keys_and_links(held))


def _keys_and_links(config: dict[str, Any]) -> dict[str, Any]:
    return {
        "keys": {table: tuple(key) for table, key in config["keys"].items()},
        "links": {
            (link["table"], tuple(link["columns"])): (link["target"], tuple(link["onto"]))
            for link in config["links"]
        },
    }


_TIME = Section({"column": TEXT.or_none(), "encoding": TEXT, "zone": TEXT.or_none()}, Time)
_PERIOD = Section({"length": NUMBER, "unit": one_of(MONTHS, SECONDS, STEPS)}, Horizon)
_QUESTION = {
    "expression": TEXT,
    "of": TEXT,
    "among": TEXT.or_none(),
    "every": _PERIOD.or_none(),
    "dates": Each(NUMBER),
    "now": NUMBER.or_none(),
}
_SCHEMA = {
    "items": TEXT,
    "types": ByName(ByName(TEXT)),
    "keys": _KEYS,
    "links": _LINKS,
    "times": ByName(_TIME.or_none()),
    "unused": _KEYS,
    "outcomes": Each(TEXT),
    "horizon": _PERIOD.or_none(),
    "zone": TEXT.or_none(),
    "question": Section(_QUESTION, Question).or_none(),
}
TABLES = {"schema": _StoredSchema(_SCHEMA), "summarised": FLAG, **_ROWS}
TABLES_OF_VERSION_4 = {
    **_ROWS,
    "items": TEXT,
    "keys": _KEYS,
    "links": _LINKS,
    "times": ByName(TEXT.or_none()),
    "worded": ByName(ByName(TEXT)),
    "outcomes": Each(TEXT),
    "horizon": NUMBER,
}


class TablesOfVersion4:
    """Types and times are spelled out as that version took them."""

    @staticmethod
    def from_config(config: dict[str, Any]) -> Tables:
        frames, items, columns = config["tables"], config["items"], config["times"]
        kinds = {"O": CATEGORIES, "M": DATES}
        types = {
            table: {name: kinds.get(dtype.kind, NUMBERS) for name, dtype in frame.dtypes.items()}
            | config["worded"].get(table, {})
            for table, frame in frames.items()
        }
        times = {table: Time(name, _encoding(frames[table][name])) for table, name in columns.items() if name}
        for link in config["links"] * len(frames):
            began = any(map(_BEGINNING.fullmatch, words(columns.get(link["target"]) or "")))
            if (
                link["table"] not in columns
                and link["target"] in times
                and not (link["table"] == items and began)
            ):
                times[link["table"]] = Time()
        unit = STEPS if any(time.encoding == STEPS for time in times.values()) else SECONDS
        horizon = Horizon(config["horizon"], unit) if items in times else None
        schema = Schema(
            items,
            types,
            times=dict(times),
            outcomes=config["outcomes"],
            horizon=horizon,
            **_keys_and_links(config),
        )
        return Tables.from_config(config | {"schema": schema, "summarised": False})


def _encoding(column: pd.Series) -> str:
    if column.dtype.kind == "M":
        return DATES
    least = column.min() if column.notna().any() else 0
    return next((unit for unit, each in SINCE_1970.items() if 3e8 < least * each < 5e9), STEPS)
