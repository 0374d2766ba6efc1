"""Reads what each class is about: a table of label and description."""

from el_keras.io.delimited import MAX_TITLE_ROWS
from el_keras.io.files import InputFile
from el_keras.io.tables import Table, read_cells
from el_keras.sources.roles import named, plain

_OF_DESCRIPTIONS = ("description", "descriptions", "definition", "meaning", "text")


def read_descriptions(file: InputFile) -> dict[str, str]:
    """A class with an empty description goes by its name."""
    table = _opened(file)
    header = table.header or []
    texts = _descriptions_among(header) or table.columns[-1:]
    others = [at for at in table.columns if at not in texts]
    labels = named("label", header) or others
    if len(labels) != 1 or len(texts) != 1 or labels == texts or (header and not header[table.columns[-1]]):
        raise ValueError(
            f"{file} needs two columns, label and description; it has {table.listed(table.columns)}. Quote a "
            "description that holds the separator."
        )
    found: dict[str, str] = {}
    for row, (label, text) in enumerate(zip(*map(table.cells.texts, labels + texts), strict=True)):
        if not label:
            raise table.fault(row, "a description without a label")
        if found.setdefault(label, text or label) != (text or label):
            raise table.fault(row, f"the label {label!r} stands earlier with another description")
    return found


def _opened(file: InputFile) -> Table:
    """Both columns hold words, so only their names can tell a header from a class."""
    cells = read_cells(file, ("id", "text"))
    if cells.header is not None or file.header is False:
        return Table(file, cells, cells.header, [])
    rows = map(cells.row, range(min(len(cells), MAX_TITLE_ROWS + 1)))
    headers = (at for at, row in enumerate(rows) if _is_header(row, first=not at))
    if (at := next(headers, 0 if file.header else None)) is None:
        return Table(file, cells, None, [])
    if at + 1 == len(cells):
        raise ValueError(f"{file} has a header and no rows.")
    unnamed = [""] * int(cells.widths.max() - cells.widths[at])
    return Table(file, cells.take(slice(at + 1, None)), cells.row(at) + unnamed, [])


def _is_header(row: list[str], first: bool) -> bool:
    """Below the first row it takes both names, since a class may be called "definition"."""
    names = bool(_descriptions_among(row)), bool(named("label", row))
    return all(names) or (
        first and len(row) > 1 and (_descriptions_among(row) == [1] or named("label", row) == [0])
    )


def _descriptions_among(names: list[str]) -> list[int]:
    return [at for at, name in enumerate(names) if len(names) > 1 and plain(name) in _OF_DESCRIPTIONS]
