"""`--tables`: from a folder or a database to a `Tables` whose ids are text, and to its labels."""

import re
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras.commands.inputs import Inputs
from el_keras.io.databases import local_path, read_stored, table_name, tables_of, with_declared, worth_reading
from el_keras.io.files import InputFile
from el_keras.io.stored import Stored
from el_keras.io.tables import Table
from el_keras.io.typed import from_columns, shown
from el_keras.sources.roles import NONE
from el_keras.sources.tables.arguments import place_named, said_schema
from el_keras.sources.tables.ids import subject_columns
from el_keras.sources.tables.schema import TEXTS
from el_keras.sources.tables.source import Tables

_NEED_TABLES = ("items", "key", "link", "outcome", "horizon", "zone", "ignore_table")
_NEED_ASK = ("of", "asked_among", "every", "now")
_BETWEEN = "|"  # the columns of an id
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?$")


def related_tables(
    inputs: Inputs, like: Tables | None = None, left_out: list[str] | None = None
) -> list[Tables]:
    """None or one. With `like`, a model's, the tables are read as those were.

    If it is known what the model's fit `left_out`, the flags settle the tables and columns that are new.
    """
    options = vars(inputs.options)
    _check_flags(options, like)
    if not options.get("tables"):
        return []
    items = _subject(like) if like else options["items"]
    separator = dict(options.get("separator", ())).get(None)
    inputs.ignored = [*options.get("ignore_table", ()), *_places(inputs, "ignore_column")]
    folder = local_path(options["tables"])
    for file in map(Path, [*(options.get("labels") or ()), *filter(None, [options.get("test_labels")])]):
        if folder and file.resolve().parent == folder.resolve() and table_name(file) != items:
            inputs.ignored.append(table_name(file))
    labels = [name.removeprefix(f"{items}.") for name in options.get("label_column", ())]
    only = None
    if like and left_out is None:
        only = {
            table: [*types, *labels, options.get("group_column") or ""]
            for table, types in like.schema.types.items()
        }

    def reached(stored: Stored) -> set[str]:
        known = set(like.schema.types if like else ())
        return known if only else known | worth_reading(stored, items, _links(options["link"]))

    stored = read_stored(
        options["tables"],
        items,
        inputs.ignored,
        separator,
        only=only,
        reached=reached,
        left_out=left_out or (),
    )
    own = stored.frames.get(items, pd.DataFrame())
    labels = [name for name in labels if name in own]
    for place in _places(inputs, "category_column"):
        table, columns = place_named(place, stored.frames, "--category-column")
        stored.frames[table] = stored.frames[table].astype(dict.fromkeys(columns, "category"))
    if like:
        said = None
        if left_out is not None:
            arguments = with_declared(stored, **_arguments(inputs, stored, items, labels))
            said = said_schema(stored.frames, items, **arguments)
        tables = like._newer(stored.frames, said, options["allow_missing"], options["now"])
    elif options.get("ask"):
        tables = _asked(stored, items, _arguments(inputs, stored, items, labels), inputs.options)
        inputs.answers = tables.labels
    else:
        tables = tables_of(stored, items, **_arguments(inputs, stored, items, labels))
    if not tables.schema.question:
        tables = tables.with_ids(_text_ids(tables, own, like))
    inputs.say(
        f"Read {stored.name}: {len(stored.frames)} tables",
        inputs._meet(InputFile(stored.name), tables.ids, [*str(tables).splitlines(), *stored.notes]),
    )
    if labels or options.get("group_column") in list(own.columns):
        _offer_labels(inputs, items, tables.ids, own, labels)
    return [tables]


def _check_flags(options: dict[str, Any], like: Tables | None) -> None:
    def refuse(names: Iterable[str], cause: str) -> None:
        for name in filter(options.get, names):
            raise ValueError(f"--{name.removeprefix('asked_').replace('_', '-')} {cause}.")

    if not options.get("tables"):
        refuse((*_NEED_TABLES, "ask", *_NEED_ASK), "needs --tables")
    elif not (like or options.get("items")):
        raise ValueError("--tables needs --items, the table whose rows are labelled.")
    elif not (options.get("ask") or (like and like.schema.question)):
        refuse(_NEED_ASK, "needs a question, from fit --ask")
    else:
        refuse(("label_column", "group_column"), "does not go with --ask, which gives the labels")
        refuse(("horizon",) if like else ("labels",), "is settled by the question of --ask")
        if not like and not (options["of"] and options["horizon"]):
            raise ValueError("--ask needs --of, the table of its rows, and --horizon, such as '90 days'.")


def _subject(tables: Tables) -> str:
    """The table that was read for the items."""
    database = tables.database
    return database.links_from(database.items)[0].target if tables.schema.question else database.items


def _asked(stored: Stored, items: str, arguments: dict[str, Any], options: Namespace) -> Tables:
    # The dates are the questions', so it is not in doubt whether these items are asked about at their own.
    times = arguments["times"]
    tables = tables_of(stored, items, **arguments | {"times": {items: None} | times, "horizon": None})
    if items not in times and tables._said:
        del tables._said.times[items]
    every = options.every
    if every and ("," in every or re.match(r"\d{4}-", every)):
        every = [date for date in every.split(",") if date.strip()]
    return tables.ask(
        options.ask,
        of=options.of,
        horizon=options.horizon,
        among=options.asked_among,
        every=every,
        now=options.now,
    )


def _places(inputs: Inputs, flag: str) -> list[str]:
    """Takes a flag's values for the tables. Beside files of attributes, only those like TABLE.COLUMN."""
    given, beside = getattr(inputs.options, flag, []), inputs.options.nodes or inputs.options.texts
    if bare := [] if beside else [each for each in given if "." not in each]:
        raise ValueError(
            f"With --tables, --{flag.replace('_', '-')} takes TABLE.COLUMN; received {bare[0]!r}."
        )
    setattr(inputs.options, flag, [each for each in given if "." not in each])
    return [each for each in given if "." in each]


def _arguments(inputs: Inputs, stored: Stored, items: str, labels: list[str]) -> dict[str, Any]:
    options = inputs.options

    def by_table(values: list[str], flag: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for value in values:
            if value.endswith(f".{NONE}") and (table := value.removesuffix(f".{NONE}")) in stored.frames:
                found[table] = None
            else:
                bare = value in stored.frames.get(items, ())
                table, columns = place_named((items, value) if bare else value, stored.frames, flag)
                found[table] = columns if flag == "--key" else ",".join(columns)
        return found

    return {
        "keys": by_table(options.key, "--key"),
        "links": _links(options.link),
        "times": by_table(getattr(options, "time_columns", []), "--time-column"),
        "outcomes": list(dict.fromkeys([*labels, *options.outcome])),
        "horizon": options.horizon,
        "zone": options.zone,
    }


def _text_ids(tables: Tables, own: pd.DataFrame, like: Tables | None) -> list[str]:
    """The key. Else what an item names and its time, and where those repeat, its further columns.

    Only items with neither go by their row's number. A model's ids stay as they were written.
    """
    database, earlier = tables.database, str(like.ids[0]) if like else ""

    def written(value: Any) -> str:
        return shown(value) if _MIDNIGHT.search(earlier) else _MIDNIGHT.sub("", shown(value))

    subjects = subject_columns(database)
    if database.items in database.keys or not subjects or (like and like._numbered):
        rows = [each if isinstance(each, tuple) else (each,) for each in tables.ids]
        return [_BETWEEN.join(map(written, row)) for row in rows]
    cells = zip(*(_values(own[name]) for name in subjects), strict=True)
    ids = pd.Series([_BETWEEN.join(map(written, row)) for row in cells], own.index, dtype=object)
    for name in database.attributes(database.items):
        if name not in database.outcomes and tables.schema.types[database.items][name] != TEXTS:
            again = ids.duplicated(keep=False)
            ids[again] += [_BETWEEN + written(value) for value in _values(own[name][again])]
    copies = ids.groupby(ids).cumcount()
    return [f"{each}{_BETWEEN}{copy + 1}" if copy else each for each, copy in zip(ids, copies, strict=True)]


def _links(values: list[str]) -> dict[str, str | None]:
    links = {}
    for value in values:
        place, equals, target = value.rpartition("=")
        if not equals or not target:
            raise ValueError(f"Expected --link TABLE.COLUMN=TABLE; received {value!r}.")
        links[place] = None if target == NONE else target
    return links


def _values(column: pd.Series) -> list[Any]:
    return [None if gap else value for value, gap in zip(column.tolist(), column.isna(), strict=True)]


def _offer_labels(inputs: Inputs, items: str, ids: list[Any], own: pd.DataFrame, labels: list[str]) -> None:
    """The items' table gives its labels and groups as a table of --nodes does."""
    group = [
        name
        for name in [getattr(inputs.options, "group_column", "") or ""]
        if name in own and name not in labels
    ]
    cells = from_columns({f"id of {items}": ids, **{name: _values(own[name]) for name in labels + group}})
    file = InputFile(f"the table {items}")
    file.content, file.columns = b"id", {"id": [f"id of {items}"]}
    roles = {0: "id"} | dict.fromkeys(range(1, 1 + len(labels)), "label")
    inputs.tables[Path(str(file))] = Table(file, cells, cells.header, [], roles=roles)
    if labels:
        inputs.options.label_column = labels
