"""The cells of an .xlsx workbook."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from el_keras._zips import open_zip
from el_keras.io.cells import Cells
from el_keras.io.delimited import COMMENT
from el_keras.io.typed import shown


def read_workbook(content: bytes) -> Cells:
    import openpyxl

    with open_zip(io.BytesIO(content), max_expansion=500) as archive:
        parts = [name for name in archive.namelist() if name.endswith("workbook.xml")]
        uncalculated = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in parts)
        formulas = any(
            re.search(rb"<(\w+:)?f[ >]", archive.read(name))
            for name in archive.namelist()
            if "worksheets/" in name
        )
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    sheets = {}
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        rows = ([shown(cell.value, cell.number_format) for cell in row] for row in _rows(sheet))
        sheets[sheet.title] = Cells.from_rows(enumerate(rows, 1), shielded=False, unit="row")
    filled = [title for title, cells in sheets.items() if len(cells)] or list(sheets)
    tables = [title for title in filled if np.sum(sheets[title].widths > 1) > 1] or filled[:1]
    if len(tables) > 1:
        raise ValueError(
            f"it has tables on several sheets ({', '.join(tables)}); save one as a file of its own"
        )
    if formulas:
        written = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
        _check_formulas(written[tables[0]], book[tables[0]], uncalculated)
    cells = sheets[tables[0]]
    cells.notes.extend([f"read the sheet {tables[0]!r} alone"] * (len(filled) > 1))
    comments = [bool(re.match(COMMENT, cell)) for cell in cells.texts(0)] & (cells.widths == 1)
    cells.notes.extend([f"skipped {comments.sum():,} comment rows"] * bool(comments.any()))
    return cells.take(~comments)


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # some writers state the wrong size
    return sheet.iter_rows()


def _check_formulas(written: Any, stored: Any, uncalculated: bool) -> None:
    """Libraries do not calculate: openpyxl stores no result for a formula, and XlsxWriter stores 0."""
    results = {
        formula.coordinate: result
        for rows in zip(_rows(written), _rows(stored), strict=True)
        for formula, result in zip(*rows, strict=True)
        if formula.data_type == "f"
    }
    # A result that is the empty text has no value either, but it has the type "str".
    absent = [
        place for place, result in results.items() if result.value is None and result.data_type != "str"
    ]
    if uncalculated and all(result.value == 0 for result in results.values()):
        absent = list(results)
    if absent:
        raise ValueError(
            f"the formula in cell {absent[0]} has no stored value. Open the file in a spreadsheet, let it "
            "calculate, and save it"
        )
