"""Finds a table's ids, and explains ids that match nothing."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from el_keras._atomic import PathLike
from el_keras.data.items import is_off_by_one
from el_keras.io.cells import some
from el_keras.io.files import InputFile
from el_keras.io.list_columns import is_list_column
from el_keras.io.tables import Table, open_table
from el_keras.sources.roles import NONE, named, plain
from el_keras.sources.values import SHEET_ERRORS, is_number, is_prose

PANDAS_INDEX = "the ids are those of an index without a name, so an update knows the rows by their values"
_TELLING_RUN = 10  # of ids in a row, which chance does not explain
ROW_NUMBERS = "the ids are the row numbers, from 0"
_DISTINCT_BY_CHANCE = 20  # so many whole numbers may all differ without being ids
_WHOLE = re.compile(r"([+-]?\d+)\.0+")
_ROUNDED = re.compile(r"\d(\.\d+)?E\+\d\d")


def prefix(name: str) -> str:
    """What stands before the ids of the second kind of item in a bipartite graph."""
    return f"{name}:"


def are_numbered(notes: Collection[str]) -> bool:
    """From a file's notes, whether its ids may be the rows' numbers only."""
    return ROW_NUMBERS in notes or PANDAS_INDEX in notes


def table_ids(table: Table, known: Collection[str], repeats: bool = False) -> list[str]:
    """Each row's id: from a column, else its number. With `repeats`, an id may have several rows."""
    column = next((at for at, role in table.roles.items() if role == "id"), None)
    if column is None and ROW_NUMBERS not in table.notes:
        column = _id_column(table, known, repeats)
    if column is not None:
        table.roles[column] = "id"
        if (
            table.header
            and table.told("id") is None
            and table.is_leftover(column)
            and PANDAS_INDEX not in table.notes
        ):
            table.notes.append(PANDAS_INDEX)
        ids, kind = table.cells.texts(column), prefix(table.name(column))
        return [item and kind + item for item in ids] if any(kind + item in known for item in ids) else ids
    cells = table.cells
    if len(table.columns) > 1 and not cells.header:
        rows, size = list(range(len(cells))), len(cells)
    else:  # in a single column a blank line is a row too
        first = table.header_line + 1
        rows, size = (cells.lines - first).tolist(), cells.last_line + 1 - first
    if ROW_NUMBERS not in table.notes:
        numbers = set(map(str, range(size)))
        if (beyond := next((item for item in known if item not in numbers), None)) is not None:
            raise ValueError(
                f"{table.file} has no column of ids, and its rows, numbered 0 to {size - 1:,}, do not "
                f"cover the id {beyond!r}. Add a column named id, or name it with --id-column."
            )
        table.notes.append(ROW_NUMBERS)
    return list(map(str, rows))


def _id_column(table: Table, known: Collection[str], repeats: bool) -> int | None:
    told = table.told("id")
    if any(name == NONE or table.find(name) is not None for name in table.file.columns.get("id", ())):
        return told
    if told is not None and named("label", [table.name(told)]):  # the format says so
        return told
    if table.cells.tool_ids and (repeats or table.file.beside_others):
        return _users_own_ids(table, known)
    free = [
        at
        for at in table.free
        if not (table.header and (named("label", [table.name(at)]) or named("text", [table.name(at)])))
    ]
    cells = {column: table.sample.texts(column) for column in free}
    distinct = [column for column in cells if len(set(cells[column]) - {""}) == len(cells[column])]
    matches = {
        at: sum(item in known or prefix(table.name(at)) + item in known for item in set(cells[at]))
        for at in cells
    }
    keys = [at for at in distinct if table.is_key(at) or table.name(at) in ("id", "ID")]
    if told is not None:
        outranked = not known and keys and plain(table.name(told)) == "name"
        if matches.get(told) or not (outranked or any(2 * matches[at] > len(cells[at]) for at in distinct)):
            return told
    candidates = free if repeats else distinct
    if most := max((matches[column] for column in candidates), default=0):
        best = [column for column in candidates if matches[column] >= 0.9 * most]
        best = [column for column in best if not table.is_index(column)] or best
        might_be_index = table.header and (table.counts_rows(best[0]) or not table.header[best[0]])
        stands_first = best[0] == table.columns[0] and not might_be_index
        return best[0] if len(best) == 1 or len(table.columns) == 2 or stands_first else _refuse(table, best)
    # Nothing to match: a column is the ids by its name's ending, or by standing first with distinct cells.
    if len(keys) > 1:
        return _refuse(table, keys)
    if keys:
        return keys[0]
    if (first := table.columns[0]) in cells and table.is_key(first) and "" in cells[first]:
        filled = list(filter(None, cells[first]))
        if len(set(filled)) == len(filled) > len(cells[first]) / 2:
            return first  # an empty id is a fault, and no reason to number the rows
    candidates = [at for at in candidates if not is_list_column(table, at)]
    if (
        len(table.columns) == 2
        and table.roles
        and candidates
        and (repeats or candidates[0] == table.columns[0])
    ):
        return candidates[0]
    if first not in candidates or len(table.columns) == 1 or is_prose(cells[first]):
        return None
    if repeats or table.counts_rows(first) or not any(map(is_number, cells[first])):
        return first
    rivals = [at for at in candidates if at != first and all(map(str.isdecimal, cells[at]))]
    if table.is_unnamed(first) and not (rivals and len(table.cells) > _DISTINCT_BY_CHANCE):
        return first
    return _refuse(table, table.free) if all(map(str.isdecimal, cells[first])) else None


def _users_own_ids(table: Table, known: Collection[str]) -> int:
    """A labelling tool numbers its tasks itself, so those numbers name no item of another file."""
    found = []
    for at in (at for at in table.free if table.name(at) != "id"):
        cells = table.sample.texts(at)
        # Small numbers may be ids by chance, so they also need the name of one.
        plausible = table.is_key(at) or named("id", [table.name(at)]) or not table.is_numeric(at)
        if plausible and 2 * sum(item in known for item in set(cells)) > len(cells):
            found.append(at)
    if len(found) != 1:
        raise table.doubt("id", found or table.free, "; a labelling tool's own numbers are not taken unasked")
    return found[0]


def _refuse(table: Table, columns: Sequence[int]) -> int:
    raise table.doubt("id", columns, f"; --id-column {NONE} numbers the rows")


def check_ids(table: Table, ids: Sequence[str]) -> None:
    for row, item in enumerate(ids):
        if not item or item in SHEET_ERRORS:
            raise table.fault(row, f"the id is {f'the spreadsheet error {item}' if item else 'empty'}")


def check_spelling(file: InputFile, ids: Collection[str], known: Collection[str]) -> None:
    """Refuse ids such as 2.0 beside 2, which a spreadsheet or pandas made of one and the same."""
    for ours, theirs in ((ids, known), (known, ids)):
        decimals = [item for item in ours if "." in item and is_number(item)]
        wholes = {item: match[1] for item in decimals if (match := _WHOLE.fullmatch(item))}
        twins = [item for item in wholes if wholes[item] in theirs and (ids is known or item not in theirs)]
        if twins and len(wholes) == len(decimals):
            raise ValueError(
                f"{file}: the ids {twins[0]!r} and {wholes[twins[0]]!r} differ only by '.0', and ids are "
                "compared as text. Write whole numbers without it."
            )


def check_counting(file: InputFile, ids: Collection[str], known: Collection[str]) -> None:
    """Refuse rows that count from 0 beside ids that count from 1, since each would go to its neighbour."""
    for rows, others in ((ids, known), (known, ids)):
        if is_off_by_one(rows, others, str):
            raise ValueError(
                f"Of {file} and the other files, one numbers its rows from 0 to {len(rows) - 1}, and "
                f"another's ids run from 1 to {len(rows)}. Count from 0 in both, or give the rows their ids: "
                "in a column id, or in an array named ids."
            )


def check_first_row(file: InputFile, ids: Collection[str], known: Collection[str]) -> None:
    """Labels of just the items 1 to k, among items that count from 0, may be those of the first k."""
    if len(ids) < _TELLING_RUN or any(str(number + 1) not in ids for number in range(len(ids))):
        return
    if known and all(str(row) in known for row in range(len(known))):
        raise ValueError(
            f"The ids of {file} run from 1 to {len(ids)}, and the items count from 0. If id 1 is the first "
            "item, count from 0 in both. If not, add a row with the id 0 and an empty label."
        )


def lookalikes(words: Iterable[str], what: str) -> list[str]:
    """A note of words that are kept apart, though only typing or a spreadsheet may have parted them."""
    seen: dict[str, str] = {}
    for word in words:
        if what == "ids" and word in ("NaN", "nan", "NULL", "None"):
            return [f"note that {word!r} is an id, not a gap"]
        if _ROUNDED.fullmatch(word):
            return [f"{what} such as {word!r} may be numbers that a spreadsheet has rounded"]
        key = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
        if key and (other := seen.setdefault(key, word)) != word:
            return [f"note that {other!r} and {word!r} are two {what}"]
    return []


def both_sides(unmatched: Sequence[str], known: Collection[str]) -> str:
    ours, theirs = (some(map(repr, islice(side, 3))) for side in (unmatched, known))
    return f"{ours}, where the items' ids look like {theirs}"


def read_ids(file: InputFile | PathLike, known: Collection[str]) -> list[str]:
    table = open_table(InputFile.of(file), ("id",), known)
    column = _id_column(table, known, repeats=True)
    ids = table.cells.texts(table.columns[0] if column is None else column)
    for row, item in enumerate(ids):
        if item not in known:
            raise table.fault(row, f"unknown id {both_sides([item], known)}")
    return ids
