"""The cells of a text or Excel table, whatever its encoding and separator."""

from __future__ import annotations

import codecs
import csv
import datetime
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from el_keras.storage.archive import open_zip
from el_keras.storage.atomic import PathLike

Row = tuple[int, list[str]]  # the line on which it starts, and its cells without surrounding space

SAMPLE_ROWS = 500
_SEPARATORS = ("\t", ";", "|", ",", " ")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def composed(text: str) -> str:
    """macOS may write an accent as a character of its own; the id is still the same."""
    return unicodedata.normalize("NFC", text)


def shield(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return "'" + cell if _FORMULA.match(cell) and not is_number(cell) else cell


def unshield(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and shield(cell[1:]) == cell else cell


def read_bytes(path: PathLike) -> bytes:
    content = Path(path).read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            return gzip.decompress(content)
        except (EOFError, OSError, zlib.error) as error:
            raise ValueError(f"{path}: the gzip file is truncated or damaged ({error}).") from None
    return content


def decode(content: bytes, path: PathLike) -> str:
    """UTF-8, UTF-16 with or without its mark, or else Windows-1252."""
    head = content[:4096]
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif head.count(0) > len(head) / 4:
        encodings = ["utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"]
    else:
        encodings = ["utf-8"] if head.startswith(codecs.BOM_UTF8) else ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return composed(text.replace("\ufeff", "").removesuffix("\x1a"))
    raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV or .xlsx.")


def read_rows(
    path: PathLike, is_header: Callable[[list[str]], bool], content: bytes | None = None
) -> Iterator[Row]:
    """The rows that hold anything, without comments.

    A header, if `is_header` finds one, settles the separator.
    """
    content = read_bytes(path) if content is None else content
    if content.startswith(b"PK\x03\x04"):
        return _sheet_rows(content, path)
    text = decode(content, path)
    return _text_rows(text, _separator(text[:1_000_000], is_header), path)


def _text_rows(text: str, separator: str, path: PathLike, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**30))
    between_rows, start, number = True, 0, 0

    def lines() -> Iterator[str]:
        nonlocal between_rows, start, number
        # Bytes, because StringIO would hold four for each character.
        for line in io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=""):
            number += 1
            if between_rows:
                if line[0] in "#%/ \t" and _COMMENT.match(line):
                    continue
                between_rows, start = False, number
            yield line.replace("\t", " ").strip(" \r\n") + "\n" if separator == " " else line

    if strict and separator != " " and '" ' in text:  # space after a closing quote is harmless
        text = re.sub(rf'(?<=[^"]") +(?={re.escape(separator)}|\r|$)', "", text, flags=re.M)
    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict):
            between_rows = True
            if any(cells := [cell.strip() for cell in row]):
                yield start, cells
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {start}: a quote is not closed where its cell ends ({error})."
        ) from None


def _separator(text: str, is_header: Callable[[list[str]], bool]) -> str:
    def merit(separator: str) -> tuple[bool, float]:
        rows = [cells for _, cells in islice(_text_rows(text, separator, "", strict=False), SAMPLE_ROWS)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        # Spaces also stand within cells, so they separate only where they do so evenly and nothing else does.
        share = (
            max(widths.values(), default=0) - 0.5 * len(rows) if separator == " " else widths.total()
        ) / max(len(rows), 1)
        return any(len(cells) > 1 and is_header(cells) for cells in rows[:10]) and share > 0, round(share, 1)

    best = max(_SEPARATORS, key=merit)
    lines = [line for line in text.splitlines()[:SAMPLE_ROWS] if "," in line and not _COMMENT.match(line)]
    if (
        best == ","
        and not merit(",")[0]
        and lines
        and all(re.fullmatch(r"\s*[^\s,]+\s+[^\s,]+\s+\d+,\d+\s*", line) for line in lines)
    ):
        return " "  # the commas are decimal ones
    return best if merit(best)[1] > 0 else "\t"


def _sheet_rows(content: bytes, path: PathLike) -> Iterator[Row]:
    import openpyxl

    try:
        open_zip(io.BytesIO(content), max_expansion=500).close()
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {}
        for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
            sheet.reset_dimensions()  # some writers state the wrong size
            rows = ((line, [_shown(cell) for cell in row]) for line, row in enumerate(sheet.iter_rows(), 1))
            sheets[sheet.title] = [
                (line, cells) for line, cells in rows if any(cells) and not _COMMENT.match(cells[0] or "-")
            ]
    except Exception as error:  # openpyxl raises all kinds on a damaged file
        raise ValueError(f"{path} is not a readable .xlsx workbook ({error}).") from None
    tables = [
        title for title, rows in sheets.items() if sum(sum(map(bool, cells)) > 1 for _, cells in rows) > 1
    ]
    if len(tables) > 1:
        raise ValueError(
            f"{path} has tables on several sheets ({', '.join(tables)}); save the one to read as a file of "
            "its own."
        )
    return iter(sheets[tables[0]] if tables else next((rows for rows in sheets.values() if rows), []))


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value == int(value):
        zeros = re.fullmatch("0+", cell.number_format or "")  # a format that shows 7 as 007
        return str(int(value)).zfill(len(zeros[0]) if zeros else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else composed(str(value).strip())


def parse_numbers(cells: list[str]) -> list[float | str]:
    """Each distinct cell of one column as a number, or the reason why it is none.

    A comma before exactly three digits may be decimal or group thousands; the column's other cells decide.
    """
    plain = [
        re.sub(r"(?<=\d)[ \u00a0\u202f'](?=\d{3}(\D|$))", "", cell).replace("\u2212", "-") for cell in cells
    ]
    grouped = {
        mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d+)?")
        for mark, other in (",.", ".,")
    }

    def shows_decimal(mark: str, other: str) -> bool:
        return any(
            (mark in cell and is_number(cell) and not grouped[mark].fullmatch(cell))
            or (other in cell and not is_number(cell) and grouped[other].fullmatch(cell))
            for cell in plain
        )

    comma, point = shows_decimal(",", "."), shows_decimal(".", ",")

    def parse(cell: str) -> float | str:
        if grouped[","].fullmatch(cell) and is_number(cell) and comma == point:
            return (
                "is ambiguous: the comma may be decimal or group thousands. Write a decimal point, and no "
                "grouping"
            )
        for mark, grouping in ((",", point and not comma), (".", comma and not point)):
            if grouped[mark].fullmatch(cell) and (grouping or not is_number(cell)):
                cell = cell.replace(mark, "")
        number = float(cell.replace(",", ".")) if is_number(cell) else math.nan
        return number if math.isfinite(number) else "is not a finite number"

    return [parse(cell) for cell in plain]
