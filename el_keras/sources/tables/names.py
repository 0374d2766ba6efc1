"""What the names of tables and columns propose. The values decide."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

_KEY_WORDS = {"id", "key", "uuid", "guid", "pk", "fk"}
_NUMBERING = {"no", "nr", "num", "number", "code"}  # a key only beside a table's name
_TIME_WORDS = {"date", "time", "timestamp", "datetime", "ts", "at", "on", "of", "asof", "cutoff", "when"}
_PERIODS = {"day", "week", "month", "quarter", "year", "period", "step", "timestep", "epoch", "t"}
_FILLERS = {"as", "utc", "event", "snapshot"}
_IRREGULAR = {"people": "person", "children": "child", "movies": "movie", "statuses": "status"}
_BIRTH = re.compile(r"\b(birth|born|dob\b)")
_BEGINNING = re.compile(r"\b(sign|join|since|regist|found|hire|launch|release|enrol)")

# How plainly a column is named after a table. From ENDING on, counting numbers need no other evidence.
HINT, ENDING, TRAILING, EXACT = 1, 2, 3, 4


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """In the singular and without digits: "orderLines2" has "order" and "line"."""
    return tuple(
        _singular(word.lower()) for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)
    )


def _singular(word: str) -> str:
    if word in _IRREGULAR or len(word) < 3:
        return _IRREGULAR.get(word, word)
    return re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


def stem(column: str) -> str | None:
    """What a column that is named like a key is the key of: "" for "id", and None for any other column."""
    found = words(column)
    return " ".join(found[:-1]) if found and found[-1] in _KEY_WORDS else None


def nouns(tables: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Each table's words, without those that all have, as "olist" and "dataset"."""
    found = {table: words(table.rpartition(".")[2]) for table in tables}
    common = set.intersection(*map(set, found.values())) if len(found) > 1 else set()
    if any(common.issuperset(each) for each in found.values()):
        return found
    return {table: tuple(word for word in each if word not in common) for table, each in found.items()}


def naming(column: str, noun: tuple[str, ...]) -> int:
    """For "customers" EXACT is "customer_id", ENDING "to_customer_id" and a HINT "custid"; else 0.

    For "raw_customers", "customer_id" is TRAILING.
    """
    found = words(column)
    joined = "".join(found)
    stems = {joined.removesuffix(ending) for ending in _KEY_WORDS | _NUMBERING} - {""}
    stems |= set(map(_singular, stems))
    tails = ["".join(noun[start:]) for start in range(len(noun))]
    if stems & set(tails):
        return EXACT if tails[0] in stems else TRAILING
    if stem(column) and any("".join(found[start:-1]) in tails for start in range(1, len(found))):
        return ENDING
    short = [each for each in stems - {joined} if len(each) > 2]
    return HINT if any(word.startswith(each) for word in noun for each in short) else 0


def is_own_time(column: str, table: str) -> bool:
    """Whether the column is like "date" or "yearID", or in "orders" like "order_date" or "ordered_at"."""
    found, own = set(words(column)), set(words(table))
    own |= {f"{word.removesuffix('e')}ed" for word in own}
    return bool(found - _KEY_WORDS) and found <= own | _TIME_WORDS | _PERIODS | _FILLERS | _KEY_WORDS


def is_time_or_period(column: str) -> bool:
    last = [word for word in words(column) if word not in _KEY_WORDS][-1:]
    return not (_TIME_WORDS | _PERIODS).isdisjoint(last)


def says_when(column: str, table: str, periods: bool) -> bool:
    """Whether the name is that of a moment, as "paid_at" is and "delivery_time" is not, or a period's."""
    last = set(words(column)[-1:])
    plain = is_own_time(column, table) and is_time_or_period(column)
    return bool(last & _TIME_WORDS - {"time", "on"}) or (plain and (periods or last <= _TIME_WORDS))


def is_creation(column: str) -> bool:
    return any(word.startswith("creat") for word in words(column))


def is_birth(column: str) -> bool:
    return bool(_BIRTH.search(" ".join(words(column))))


def is_beginning(column: str) -> bool:
    """Whether it says since when something exists, and not when something happened."""
    return is_birth(column) or bool(_BEGINNING.search(" ".join(words(column))))
