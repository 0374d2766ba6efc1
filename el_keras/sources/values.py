"""What a column's cells mean: numbers, booleans or dates, however they are spelled."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

NUMBER = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_NUMBER = re.compile(NUMBER)
NOT_A_NUMBER, NOT_A_DATE = "is not a finite number", "is not a date"
SHEET_ERRORS = {"#N/A", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
# Among numbers, booleans or dates these mark a gap. Among words they are words.
GAPS = {"", "na", "n/a", "nan", "nat", "null", "none", "<na>", "?", "-", ".", *map(str.lower, SHEET_ERRORS)}
_PLACEHOLDERS = {"unknown", "missing", "pending", "tbd", "todo", "unlabelled", "unlabeled", "-1", "0"}
BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}
_PLAIN = re.compile(r"[\d.eE+\-\n]*", re.A)
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d+)?") for mark, other in (",.", ".,")
}
_TIME = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)? ?([AP]M|Z|UTC|[+-]\d\d(:?\d\d)?)?)?"
_YEAR_LAST = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d{4}" + _TIME)
_DATE = re.compile(
    rf"(\d{{4}}[./-]\d\d?[./-]\d\d?|\d\d?[ -][A-Za-z]{{3,9}}[ -]\d{{4}}"
    rf"|[A-Za-z]{{3,9}} \d\d?, \d{{4}}){_TIME}"
    rf"|{_YEAR_LAST.pattern}"
)
_SHORT_YEAR = re.compile(
    r"(\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d-\d\d-|\d\d?[ -](?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
    r"[a-z]*[ -])(\d\d)(?=$|[ T])",
    re.I,
)
_AMOUNT = re.compile(r"(-?)([$€£¥]?) ?(-?[\d.,]+)(\s?[$€£¥%]|\s[^\W\d]{1,3})?")
_FIRST_SHORT_YEAR = 1930  # as in Excel, two digits stand for a year of the hundred from this one


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_placeholder(value: object) -> bool:
    """Whether people write this where they know nothing."""
    text = str(value).strip().lower().removesuffix(".0")
    return text in GAPS or text in _PLACEHOLDERS or bool(re.fullmatch(r"-?9{2,}", text))


def is_prose(cells: Sequence[str]) -> bool:
    """Whether most cells have five words or more."""
    return 2 * sum(cell.count(" ") > 3 for cell in cells) > len(cells)


def decimal_marks(cells: Sequence[str]) -> str:
    """Those of comma and point that some cell shows to be decimal."""

    def shows_decimal(mark: str, other: str) -> bool:
        return any(
            (mark in cell and is_number(cell) and not _GROUPED[mark].fullmatch(cell))
            or (other in cell and not is_number(cell) and _GROUPED[other].fullmatch(cell))
            for cell in cells
        )

    return "".join(mark for mark, other in (",.", ".,") if shows_decimal(mark, other))


def parse_numbers(cells: Sequence[str], habit: str = "") -> list[float | str]:
    """Each distinct cell of one column as a number, or the reason why it is none.

    A comma before exactly three digits may be decimal or group thousands; the column's other cells decide.
    If they do not, `habit` does: the decimal mark of an earlier file.
    """
    if habit != "," and _PLAIN.fullmatch("\n".join(cells)):
        numbers = pd.to_numeric(np.array(cells, dtype=object), errors="coerce")
        if np.isfinite(numbers.astype(float)).all():
            return list(map(float, cells))
    plain = [
        re.sub(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}(\D|$))", "", cell).replace("\u2212", "-") for cell in cells
    ]
    marks = decimal_marks(plain) or habit
    comma, point = "," in marks, "." in marks

    def parse(cell: str) -> float | str:
        if _GROUPED[","].fullmatch(cell) and is_number(cell) and comma == point:
            return "is ambiguous: the comma may be decimal or group thousands. Write a point, no grouping"
        for mark, grouping in ((",", point and not comma), (".", comma and not point)):
            if _GROUPED[mark].fullmatch(cell) and (grouping or not is_number(cell)):
                cell = cell.replace(mark, "")
        number = float(cell.replace(",", ".")) if is_number(cell) else math.nan
        return number if math.isfinite(number) else NOT_A_NUMBER

    return [parse(cell) for cell in plain]


def without_unit(cells: Sequence[str]) -> list[str]:
    """The cells without a currency or a unit, if all their numbers have the same."""
    if not cells or is_number(cells[0]):
        return list(cells)
    parts = [_AMOUNT.fullmatch(cell) for cell in cells]
    if len({part.group(2, 4) for part in parts if part}) == 1:
        return [part[1] + part[3] if part else cell for part, cell in zip(parts, cells, strict=True)]
    return list(cells)


def units_of(cells: Sequence[str]) -> set[str]:
    """The currencies and units that the cells' numbers have."""
    return {(part[2] + (part[4] or "")).strip() for part in map(_AMOUNT.fullmatch, cells) if part} - {""}


def _with_century(cell: str) -> str:
    if not (match := _SHORT_YEAR.match(cell)):
        return cell
    numbers = sorted(map(int, re.findall(r"\d+", match[1])))
    if numbers[0] < 1 or numbers[-1] > 31 or (numbers[1:] and numbers[0] > 12):
        return cell  # a code, such as 20-45-77
    year = _FIRST_SHORT_YEAR + (int(match[2]) - _FIRST_SHORT_YEAR) % 100
    return f"{match[1]}{year}{cell[match.end() :]}"


def _year_may_lead(cells: Sequence[str]) -> bool:
    """Whether dates such as 23/03/27 are more like years first: days would vary more than the years do."""
    found = [re.findall(r"\d+", match[0]) for match in map(_SHORT_YEAR.match, cells) if match]
    parts = [tuple(map(int, each)) for each in found if len(each) == 3 and len(each[0]) == 2]
    possible = len(parts) == len(found) and all(month <= 12 and 1 <= day <= 31 for _, month, day in parts)
    return possible and len({each[0] for each in parts}) < len({each[2] for each in parts})


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(_with_century(cell)))


def date_orders(cells: Sequence[str]) -> str:
    """Those of "d" and "m" that some date shows to come first."""
    if _year_may_lead(cells):
        return ""
    matches = list(filter(None, map(_YEAR_LAST.fullmatch, map(_with_century, cells))))
    day = any(int(match[1]) > 12 or "." in match[0][:3] for match in matches)
    return "d" * day + "m" * any(int(match[2]) > 12 for match in matches)


def parse_dates(cells: Sequence[str], habit: str = "") -> list[pd.Timestamp | str]:
    """Each distinct cell of one column as a time in UTC, or the reason why it is none.

    `habit` is the order of day and month in an earlier file.
    """
    if not habit and _year_may_lead(cells):
        return ["is ambiguous: the year may come first or last. Write it as year-month-day"] * len(cells)
    cells = list(map(_with_century, cells))
    matches, orders = [_YEAR_LAST.fullmatch(cell) for cell in cells], date_orders(cells) or habit
    day_first, month_first = "d" in orders, "m" in orders
    if (
        day_first and not month_first
    ):  # pandas would also swap the day and month of dates that begin with the year
        cells = [re.sub(r"^(\d\d?)[./-](\d\d?)[./-](\d{4})", r"\3-\2-\1", cell) for cell in cells]
    times = pd.to_datetime(
        [cell if is_date(cell) else "" for cell in cells], format="mixed", errors="coerce", utc=True
    )
    return [
        "is ambiguous: the day or the month may come first. Write it as year-month-day"
        if match and match[1] != match[2] and day_first == month_first
        else NOT_A_DATE
        if time is pd.NaT
        else time
        for match, time in zip(matches, times.tz_localize(None), strict=True)
    ]
