"""Finds the items of a table of labels by their texts, where its ids are a labelling tool's own numbers."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from el_keras.io.tables import Table
from el_keras.sources.roles import named
from el_keras.sources.values import is_prose

_LONGEST_TEXT = 2000  # enough to judge a text by, and within what a spreadsheet's cell holds


def excerpt(text: str) -> str:
    """A text as it is shown to the person who labels it."""
    return " ".join(text.split())[:_LONGEST_TEXT].rstrip()


def ids_by_text(table: Table, texts: Mapping[str, str]) -> list[str] | None:
    """Each row's id; None where the table has no texts to go by, or ids that agree with them.

    A row is repeated for each item that has its text. One whose text is unknown has that text for an id.
    """
    called = [table.free[at] for at in named("text", map(table.name, table.free))]
    columns = called or [at for at in table.free if is_prose(table.sample.texts(at))]
    if not table.header or not columns:
        return None
    items = defaultdict(list)
    for item, text in texts.items():
        items[excerpt(text)].append(item)
    items.pop("", None)
    column = max(columns, key=lambda at: sum(excerpt(text) in items for text in table.sample.texts(at)))
    shown = list(map(excerpt, table.cells.texts(column)))
    found = [row for row, text in enumerate(shown) if text in items]
    keys = [at for at in table.free if table.name(at).lower() == "id"]
    made_up = all(cell.isdecimal() for at in keys for cell in table.sample.texts(at))
    keyed = any(
        all(cell in texts for cell in table.sample.texts(at)) for at in table.free if table.is_key(at)
    )
    if not made_up or not (found or (table.cells.tool_ids and not keyed)):
        return None

    def agree(ids: list[str]) -> bool:
        return bool(found) and all(excerpt(texts.get(ids[row], "")) == shown[row] for row in found)

    table.roles[column] = "text"
    for at in sorted(table.free, key=lambda at: at not in keys):
        # A tool's numbers may agree on the known texts, and still be another item's where a text is new.
        if not (table.cells.tool_ids and at in keys) and agree(table.cells.texts(at)):
            table.roles[at] = "id"
            return None
    if not keys and len(found) == len(shown) and agree(numbers := list(map(str, range(len(shown))))):
        return numbers
    ids = [items.get(text) or [f"text: {text}"] for text in shown]
    table.cells = table.cells.take(np.repeat(np.arange(len(ids)), list(map(len, ids))))
    table.roles.update(dict.fromkeys(keys, "row number"))
    table.notes.append("the items were found by their texts")
    return [item for each in ids for item in each]
