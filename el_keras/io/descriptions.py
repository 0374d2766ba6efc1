"""Reads what each class is about: a table of label and description."""

from el_keras.io.files import InputFile
from el_keras.io.tables import open_table, read_cells
from el_keras.sources.roles import plain, suggests

_ROLES = ("id", "text")
_OF_DESCRIPTIONS = ("description", "descriptions", "definition", "meaning", "text")


def read_descriptions(file: InputFile) -> dict[str, str]:
    """A class with an empty description goes by its name."""
    cells = read_cells(file, _ROLES)
    if cells.header is None and cells.widths.min() == cells.widths.max() == 2 and file.header is None:
        # Both columns hold words, so only their names can tell a header from a class.
        file.header = plain(cells.row(0)[1]) in _OF_DESCRIPTIONS or suggests("label", cells.row(0)[0])
    table = open_table(file, _ROLES, cells=cells)
    columns = [at for at in table.columns if not (len(table.columns) > 2 and table.is_leftover(at))]
    if len(columns) != 2:
        raise ValueError(
            f"{file} needs two columns, label and description; it has {table.listed(table.columns)}. Quote a "
            "description that holds the separator."
        )
    if plain(table.name(columns[0])) in _OF_DESCRIPTIONS:
        columns.reverse()
    found: dict[str, str] = {}
    for row, (label, text) in enumerate(zip(*map(table.cells.texts, columns), strict=True)):
        if not label:
            raise table.fault(row, "a description without a label")
        if found.setdefault(label, text or label) != (text or label):
            raise table.fault(row, f"the label {label!r} stands earlier with another description")
    return found
