"""What the names of tables and columns suggest."""

from __future__ import annotations

import re

_KEY_WORDS = {"id", "key", "uuid", "guid", "pk", "fk"}
_NUMBERING = _KEY_WORDS | {"no", "nr", "num", "number", "code"}  # a key only beside a table's name
_TIME_WORDS = {"date", "time", "timestamp", "datetime", "ts", "asof", "cutoff", "when"}
_PERIODS = {"day", "week", "month", "quarter", "year", "period", "step", "timestep", "epoch", "t"}
_FILLERS = {"at", "on", "of", "off", "utc", "event", "snapshot", "prediction"}
_BIRTHS = {"birth", "birthday", "birthdate", "born", "dob"}
_BEGINNINGS = {"signup", "signed", "joined", "join", "since", "registered", "registration", "founded"}
_BEGINNINGS |= {"hired", "hire", "launched", "launch", "released", "release", "enrolled"}
_IRREGULAR = {"people": "person", "children": "child", "movies": "movie", "statuses": "status"}


def words(name: str) -> list[str]:
    """In the singular and without digits: "orderLines2" has "order" and "line"."""
    return [_singular(word.lower()) for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)]


def _singular(word: str) -> str:
    if word in _IRREGULAR or len(word) < 3:
        return _IRREGULAR.get(word, word)
    return re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


def stem(column: str) -> str | None:
    """What a column that is named like a key is the key of: "" for "id", and None for any other column."""
    found = words(column)
    return " ".join(found[:-1]) if found and found[-1] in _KEY_WORDS else None


def names_table(column: str, table: str, exactly: bool = False) -> bool:
    """Whether the column is like "customer_id" or "customer" for "customers", or else "to_customer_id"."""
    found, wanted = words(column), "".join(words(table.rpartition(".")[2]))
    if not wanted or "".join(found) in {wanted + ending for ending in ("", *_NUMBERING)}:
        return bool(wanted)
    ends = ("".join(found[start:-1]) for start in range(1, len(found)))
    return not exactly and stem(column) is not None and wanted in ends


def is_own_time(column: str, table: str) -> bool:
    """Whether the column is like "date" or, in "orders", like "order_date" or "ordered_at"."""
    found, own = [word for word in words(column) if word not in _FILLERS], words(table)
    rest = [word for word in found if word not in _TIME_WORDS and word not in own]
    return bool(found) and rest in ([], ["as"], ["cut"], *([f"{word.removesuffix('e')}ed"] for word in own))


def is_time_or_period(column: str) -> bool:
    return not (_TIME_WORDS | _PERIODS).isdisjoint(words(column)[-1:])


def says_when(column: str, table: str) -> bool:
    """Whether the name is plainly that of a row's time, as "month" is and "delivery_time" is not."""
    plain = is_own_time(column, table) or len(words(column)) == 1
    return (plain and is_time_or_period(column)) or words(column) in (["created", "at"], ["created"])


def is_creation(column: str) -> bool:
    return not {"created", "creation"}.isdisjoint(words(column))


def is_birth(column: str) -> bool:
    return not _BIRTHS.isdisjoint(words(column))


def is_beginning(column: str) -> bool:
    """Whether it says since when something exists, and not when something happened."""
    return not _BEGINNINGS.isdisjoint(words(column))
