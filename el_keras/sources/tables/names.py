"""What the names of tables and columns propose. The values decide."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

_KEY_WORDS = {"id", "key", "uuid", "guid", "pk", "fk"}
_KEY_ENDINGS = (*_KEY_WORDS, "no", "nr", "num", "number", "code")  # also within a word, as in "custno"
_MOMENTS = {"date", "time", "timestamp", "datetime", "ts", "asof", "cutoff", "when"}
_PERIODS = {"day", "week", "month", "quarter", "season", "year", "period", "step", "timestep", "epoch", "t"}
_PREPOSITIONS = {"at", "on", "of"}  # as in "paid_at"
_TIME_WORDS = _MOMENTS | _PERIODS | _PREPOSITIONS
_FILLERS = {"as", "utc", "event", "snapshot"}
_IRREGULAR = {"people": "person", "children": "child", "movies": "movie", "statuses": "status"}
_BIRTH = re.compile(r"\b(birth|born|dob\b)")
_BEGINNING = re.compile(r"\b(sign|join|since|regist|found|hire|launch|release|enrol)")

# How plainly a column is named after a table. From ENDING on, counting numbers need no other evidence.
HINT, ENDING, TRAILING, EXACT = 1, 2, 3, 4


@lru_cache(4096)
def words(name: str) -> tuple[str, ...]:
    """In the singular and without digits: "orderLines2" has "order" and "line"."""
    found = re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*", name)
    return tuple(_singular(word.lower()) for word in found)


def _singular(word: str) -> str:
    if word in _IRREGULAR or len(word) < 3:
        return _IRREGULAR.get(word, word)
    return re.sub(r"(?<=ss)es$|(?<=[cs]h)es$|(?<=x)es$|(?<![su])s$", "", re.sub(r"ies$", "y", word))


def stem(column: str) -> str | None:
    """What a column that is named like a key is the key of: "" for "id", and None for any other column."""
    found = words(column)
    return " ".join(found[:-1]) if found and found[-1] in _KEY_WORDS else None


def ends_like_a_key(column: str) -> bool:
    """As "ITEMID" and "InvoiceNo" do, but "paid" too."""
    return "".join(words(column)).endswith(_KEY_ENDINGS)


def nouns(tables: Mapping[str, Iterable[str]]) -> dict[str, tuple[str, ...]]:
    """Each table's words, without those that most tables have and no key has, as "olist" and "dataset"."""
    found = {table: words(table.rpartition(".")[2]) for table in tables}
    counts = Counter(word for each in found.values() for word in set(each))
    keys = [name for columns in tables.values() for name in columns if ends_like_a_key(name)]
    common = {word for word, count in counts.items() if count > max(len(found) / 2, 1)}
    common.difference_update(*map(words, keys))
    return {table: tuple(word for word in own if word not in common) or own for table, own in found.items()}


@lru_cache(65_536)
def naming(column: str, noun: tuple[str, ...]) -> int:
    """For "customers" EXACT is "customer_id", ENDING "to_customer_id" and a HINT "c_custkey"; else 0.

    For "raw_customers", "customer_id" is TRAILING.
    """
    found, joined = words(column), "".join(words(column))
    whole = _without_key_ending(joined)
    inner = {each for start in range(1, len(found)) for each in _without_key_ending("".join(found[start:]))}
    tails = ["".join(noun[start:]) for start in range(len(noun))]
    for tail in tails:
        if tail == joined or tail in whole:
            return EXACT if tail == tails[0] else TRAILING
    if inner.intersection(tails):
        return ENDING
    short = [each for each in whole | inner if len(each) > 2]
    return HINT if any(word.startswith(each) for word in noun for each in short) else 0


def _without_key_ending(text: str) -> set[str]:
    stems = {text.removesuffix(ending) for ending in _KEY_ENDINGS} - {text, ""}
    return stems | set(map(_singular, stems))


def is_own_time(column: str, table: str) -> bool:
    """Whether the column is like "date" or "yearID", or in "orders" like "order_date" or "ordered_at"."""
    found, own = set(words(column)) - _KEY_WORDS, set(words(table))
    own |= {f"{word.removesuffix('e')}ed" for word in own}
    return bool(found) and found <= own | _TIME_WORDS | _FILLERS


def is_time(column: str) -> bool:
    """Whether it ends in a word of time, as "paid_at" and "yearID" do."""
    return not _TIME_WORDS.isdisjoint([word for word in words(column) if word not in _KEY_WORDS][-1:])


def mentions_time(column: str) -> bool:
    return not (_MOMENTS | _PERIODS).isdisjoint(words(column))


def says_when(column: str, table: str, periods: bool) -> bool:
    """Whether the name is that of a moment, as "paid_at" is and "delivery_time" is not, or a period's."""
    last = set(words(column)[-1:]) & (_MOMENTS | _PREPOSITIONS)
    plain = is_own_time(column, table) and is_time(column)
    return bool(last - {"time", "on"}) or (plain and (periods or bool(last)))


def is_creation(column: str) -> bool:
    return any(word.startswith("creat") for word in words(column))


def is_birth(column: str) -> bool:
    return bool(_BIRTH.search(" ".join(words(column))))


def is_beginning(column: str) -> bool:
    """Whether it says since when something exists, and not when something happened."""
    return is_birth(column) or bool(_BEGINNING.search(" ".join(words(column))))
