"""The exports of Label Studio, Prodigy and doccano, brought to a row for each item.

Work that was skipped, cancelled or rejected gives no label. Where annotators disagree, more than half of
them must agree on the whole answer, or the item is unlabelled.

In Prodigy's multiple choice, an accepted record with nothing ticked says that no label applies. A choice is
multiple if its `choice_style` says so, or if some record has two ticks.

In Label Studio's CSV and JSON-MIN, imported columns look like answers, so the user is asked whenever two
could be. Those that are not chosen are no attributes, unless `--category-column` names them.
"""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from el_keras.io.cells import Cells, some
from el_keras.io.lists import as_names, parse_list, split_joined
from el_keras.io.typed import from_columns, shown
from el_keras.sources.roles import named
from el_keras.sources.values import is_prose

Answer = frozenset[str]
Row = dict[str, str]
ITEM_ID = "item_id"  # in the tasks of `suggest`, since Label Studio's exports have an `id` of their own
OBJECT = re.compile(r"""(\[\s*)?\{\s*["'][^"']*["']\s*:""")  # the start of one, or of a list of them

_STUDIO_COLUMNS = (
    "annotator annotation_id created_at updated_at lead_time agreement was_cancelled history reviews state"
)
_FEW_TASKS = 7  # the answers to so few may be all alike, or all different
_PRODIGY_COLUMNS = re.compile(r"_.*|config\..*|label|accept|answer|options|spans|tokens|versions|sessions")
_ANSWERS = {"accept", "reject", "ignore"}


def from_tool(cells: Cells) -> Cells | None:
    """None for a table that none of the tools exported."""
    names = set(cells.header or ())
    data = {name for name in names if name.startswith("data.")}
    if data and (data == names or names & {"annotations", "completions"}):
        return _studio_tasks(_rows(cells), cells.notes)
    if {"id", "annotator", "annotation_id"} <= names and names & {"lead_time", "created_at"}:
        return _studio_table(_rows(cells), cells.notes)
    if "answer" in names and names & {"label", "accept"} and names & {"text", "_task_hash", "_input_hash"}:
        rows = [row | {"answer": row["answer"].lower()} for row in _rows(cells)]
        if 2 * sum(row["answer"] in _ANSWERS for row in rows) > sum(bool(row["answer"]) for row in rows):
            return _prodigy(rows, cells.notes)
    return None


def _rows(cells: Cells) -> list[Row]:
    header = cells.header or []
    return [
        dict(zip(header, row, strict=True)) for row in zip(*map(cells.texts, range(len(header))), strict=True)
    ]


def _settled(
    votes: Sequence[Sequence[Answer]], items: Sequence[str], notes: list[str], empty_is_answer: bool = False
) -> list[Any]:
    """A column of what most annotators said of each item: plain labels, unless some has several or none."""
    answers: list[list[str] | None] = []
    for each in votes:
        answer, count = Counter(each).most_common(1)[0] if each else (frozenset(), 0)
        answers.append(sorted(answer) if 2 * count > len(each) and (answer or empty_is_answer) else None)
    if disputed := [at for at, each in enumerate(votes) if len(set(each)) > 1]:
        left = sum(answers[at] is None for at in disputed)
        notes.append(
            f"annotators disagree on {len(disputed):,} items: {some(repr(items[at]) for at in disputed)}; "
            f"{len(disputed) - left:,} have the majority's label, and {left:,} stay unlabelled"
        )
    plain = all(len(each) == 1 for each in answers if each is not None)
    return [each[0] if each else "" for each in answers] if plain else answers


def _chosen(value: Any) -> Answer:
    """The classes in one of Label Studio's values. Spans and regions have none."""
    if isinstance(value, list):
        return frozenset().union(*map(_chosen, value))
    if not isinstance(value, dict):
        return as_names([value])
    if value.keys() & {"start", "x"}:
        return frozenset()
    paths = (" / ".join(path) for path in value.get("taxonomy", ()))
    return as_names([*value.get("choices", ()), *paths, value.get("rating"), value.get("number")])


def choices_in(cell: str) -> list[str] | None:
    """Those of a value of Label Studio, written as JSON or by Python. None for any other cell."""
    for parse in (json.loads, ast.literal_eval) if OBJECT.match(cell) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return sorted(_chosen(parse(cell)))
    return None


def _is_withdrawn(annotation: Mapping[str, Any]) -> bool:
    reviews = sorted(annotation.get("reviews") or (), key=lambda review: review.get("created_at", ""))
    return bool(
        annotation.get("was_cancelled")
        or annotation.get("skipped")
        or annotation.get("last_action") in ("rejected", "skipped")
        or (reviews and reviews[-1].get("accepted") is False and not annotation.get("last_action"))
    )


def _studio_tasks(rows: list[Row], notes: list[str]) -> Cells:
    """Label Studio's JSON: a task has its `data`, and `annotations` with a result for each question."""
    votes: dict[str, list[list[Answer]]] = defaultdict(lambda: [[] for _ in rows])
    withdrawn = 0
    for at, row in enumerate(rows):
        given = json.loads(row.get("annotations") or row.get("completions") or "[]")
        kept = [each for each in given if not _is_withdrawn(each)]
        withdrawn += len(given) - len(kept)
        for annotation in [each for each in kept if each.get("ground_truth")] or kept:
            answers: dict[str, Answer] = defaultdict(frozenset)
            for result in annotation.get("result") or ():
                if answer := _chosen(result.get("value")):
                    answers[result.get("from_name", "label")] |= answer
            for question, answer in answers.items():
                votes[question][at].append(answer)
    columns: dict[str, list[Any]] = {
        name if name[5:] in votes else name[5:]: [row[name] for row in rows]
        for name in rows[0]
        if name.startswith("data.")
    }
    notes = [*notes, "read as Label Studio's tasks"]
    notes += [f"left out {withdrawn:,} annotations that were skipped, cancelled or rejected"] * bool(
        withdrawn
    )
    own = [name for name in (ITEM_ID, "id") if name in columns][:1]
    numbered = not own and "id" in rows[0]
    if numbered:
        columns = {"id": [row["id"] for row in rows], **columns}
    items = columns.get(own[0] if own else "id", [str(at) for at in range(len(rows))])
    for question, each in votes.items():
        columns[question] = _settled(each, items, notes)
    if not votes and ("annotations" in rows[0] or "completions" in rows[0]):
        notes.append("no annotation holds a choice for a whole text")
        columns["annotations"] = [""] * len(rows)  # so that nothing of the tasks' data passes for the labels
    labels = list(votes) or ["annotations"] * ("annotations" in columns)
    return from_columns(columns, notes=notes, roles={"id": own, "label": labels}, tool_ids=numbered)


def _grouped(rows: Iterable[Row], *keys: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(key) for key in keys)].append(row)
    return list(groups.values())


def _studio_answer(row: Row, name: str) -> Answer:
    cell = row.get(f"{name}.choices") or row.get(name, "")
    listed = choices_in(cell)
    if listed is None and cell.startswith("["):
        listed = parse_list(cell)
    return as_names([cell] if listed is None else listed)


def _studio_table(rows: list[Row], notes: list[str]) -> Cells:
    """Label Studio's CSV and JSON-MIN: a row for each annotation, where data and answers look alike."""
    key = ITEM_ID if ITEM_ID in rows[0] else "id"
    tasks = _grouped(rows, key)
    left_out = {*_STUDIO_COLUMNS.split(), *["id"] * (key != "id")}
    names = dict.fromkeys(name.removesuffix(".choices") for name in rows[0])
    columns: dict[str, list[Any]] = {
        name: [task[0].get(name, "") for task in tasks] for name in names if name not in left_out
    }
    done = [[row for row in task if row.get("was_cancelled", "").upper() != "TRUE"] for task in tasks]
    votes = {
        name: [list(filter(None, (_studio_answer(row, name) for row in task))) for task in done]
        for name, cells in columns.items()
        if name not in (key, "reason") and not named("text", [name]) and not is_prose(cells)
    }
    # Only an answer differs between annotators, or has the tool's own form.
    certain = [
        name
        for name in votes
        if f"{name}.choices" in rows[0]
        or any(choices_in(row.get(name, "")) for row in rows)
        or any(len(set(each)) > 1 for each in votes[name])
    ]
    waiting = [row for row in rows if not row["annotation_id"]]
    possible = [name for name in votes if any(votes[name]) and not any(row.get(name) for row in waiting)]
    like_classes = [name for name in possible if 1 < len(set(columns[name])) < len(tasks)] or possible
    # A name such as `label` is no evidence, since an imported column may bear it too.
    questions = certain or (like_classes if len(tasks) > _FEW_TASKS else possible)
    notes = [*notes, "read as Label Studio's export"]
    for name in questions:
        columns[name] = _settled(votes[name], columns[key], notes)
    if not questions:
        columns["annotations"] = [""] * len(tasks)
    roles = {"id": [key] * (key != "id"), "label": questions or ["annotations"]}
    return from_columns(columns, notes=notes, roles=roles, tool_ids=key == "id")


def _prodigy(rows: list[Row], notes: list[str]) -> Cells:
    """A record is one answer: to a choice among options, or to whether one label applies."""
    kept = {
        name if name.removeprefix("meta.") in rows[0] else name.removeprefix("meta."): name
        for name in rows[0]
        if not _PRODIGY_COLUMNS.fullmatch(name.removeprefix("meta."))
    }
    items = _grouped(rows, "id", "meta.id", "text" if "text" in rows[0] else "_input_hash")
    columns: dict[str, list[Any]] = {name: [item[0][key] for item in items] for name, key in kept.items()}
    names = columns.get("id") or [text[:30] for text in columns.get("text", [""] * len(items))]
    answers = Counter(row["answer"] for row in rows)
    notes = [*notes, "read as Prodigy's export"]
    if unused := len(rows) - answers["accept"]:
        notes.append(f"{unused:,} records give no label: {answers['reject']:,} rejected, the others ignored")
    # Where any number of options may be ticked, to accept with none is an answer too.
    multiple = any(
        row.get("config.choice_style") == "multiple" or len(parse_list(row.get("accept", "")) or ()) > 1
        for row in rows
    )
    columns["label"] = _settled([_prodigy_votes(item, multiple) for item in items], names, notes, multiple)
    asked = {row.get("label", "") for row in rows}
    if len(asked) == 1 and all(asked) and "accept" not in rows[0]:
        said = [
            [as_names([row["answer"]]) for row in item if row["answer"] in ("accept", "reject")]
            for item in items
        ]
        columns["answer"] = _settled(said, names, [])
        notes.append(
            f"every record asks about {min(asked)!r}; --label-column answer learns accept against reject"
        )
    return from_columns(
        columns,
        notes=notes,
        roles={"label": ["label"]},
        tool_ids="id" not in columns,
        empty_is_answer=multiple,
    )


def _prodigy_votes(records: list[Row], multiple: bool) -> list[Answer]:
    votes = []
    accepted: dict[str, Answer] = defaultdict(frozenset)  # by annotator
    rejected: dict[str, Answer] = defaultdict(frozenset)
    for row in records:
        if row.get("accept") or row.get("options"):
            ticked = as_names(parse_list(row.get("accept", "")) or ())
            if row["answer"] == "accept" and (ticked or multiple):
                votes.append(ticked)
        elif row["answer"] in ("accept", "reject"):
            annotator = row.get("_annotator_id") or row.get("_session_id", "")
            (accepted if row["answer"] == "accept" else rejected)[annotator] |= as_names([row.get("label")])
    votes += filter(None, accepted.values())
    # To reject a label that is also accepted is a vote against it, from one who has cast no other.
    return votes + [
        frozenset()
        for annotator, labels in rejected.items()
        if any(labels & each for each in ([accepted[annotator]] if annotator in accepted else votes))
    ]


def from_annotators(files: Sequence[Cells]) -> Cells | None:
    """doccano's archive has a file for each annotator. None for files that are not like that."""
    header = files[0].header or []
    if not {"id", "label"} <= set(header) or not {"text", "data"} & set(header):
        return None
    if any(set(cells.header or ()) != set(header) for cells in files):
        return None
    items = _grouped((row for cells in files for row in _rows(cells)), "id", "text", "data")
    columns: dict[str, list[Any]] = {name: [item[0][name] for item in items] for name in header}

    def answer(cell: str) -> Answer:
        return as_names(split_joined(cell, "#") if (listed := parse_list(cell)) is None else listed)

    votes = [list(filter(None, (answer(row["label"]) for row in item))) for item in items]
    notes = [f"read as doccano's export, with {len(files)} annotators"]
    columns["label"] = _settled(votes, columns["id"], notes)
    return from_columns(columns, notes=notes, roles={"label": ["label"]}, tool_ids=True)


def studio_tasks(ids: Iterable[Any], texts: Iterable[str], reasons: Iterable[str]) -> str:
    """The JSON that Label Studio imports. An item without a text shows its id."""
    tasks = [
        {"data": {ITEM_ID: str(item), "text": text or shown(item), "reason": reason}}
        for item, text, reason in zip(ids, texts, reasons, strict=True)
    ]
    return json.dumps(tasks, ensure_ascii=False, indent=1) + "\n"
