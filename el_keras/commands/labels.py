"""Gathers a command's labels from its files, and says what they are."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from el_keras.commands.inputs import Inputs
from el_keras.io.cells import some
from el_keras.io.ids import both_sides, lookalikes
from el_keras.io.labels import LabelFile, read_labels
from el_keras.io.lists import as_marks
from el_keras.sources.values import parse_numbers, without_unit

_FEW_CLASSES, _MANY_CLASSES = 20, 1000


def labels_from(
    inputs: Inputs, numeric: bool = False, apart: list[Path] | None = None, or_none: bool = False
) -> LabelFile:
    """Those of all --labels or, without any, of the table that has the --label-column. Or those `apart`."""
    columns, answers = inputs.options.label_column, inputs.answers
    if answers is not None and not apart:
        if answers.dtype.kind == "f" and not (numeric or inputs.options.classification):
            raise ValueError("Classes are needed here, and --ask gives numbers; ask for a truth value.")
        return LabelFile(answers.index.tolist(), answers.to_numpy(float if numeric else None), [], [], [])
    own = [path for path, table in inputs.tables.items() if "label" in table.roles.values()]
    paths = list(dict.fromkeys(apart or inputs.options.labels or own))
    nothing = LabelFile([], np.array([], dtype=object), [], [], [], [])
    if not paths and or_none and not columns:
        return nothing
    if not paths:
        raise ValueError(
            f"No table of --nodes, --texts or --items has a column {columns[0]!r}; give the labels with "
            "--labels."
            if columns
            else "There are no labels; give --labels, or name a column of a table with --label-column."
        )
    files = {}
    for path in paths:
        source = inputs.tables.get(path) or inputs.file(path, "id", "group", "time")
        files[path] = found = read_labels(
            source,
            inputs.known,
            columns,
            numeric,
            len(paths) > 1 or bool(apart) or or_none,
            inputs.options.classification,
            inputs.known_texts,
        )
        unmatched = [f"unmatched: {both_sides(found.unmatched, inputs.known)}"] if found.unmatched else []
        about = [_describe(inputs, found, numeric, path)] if found.ids else []
        inputs.say(
            f"Read {path}: {len(found.ids):,} labels matched, {len(found.unmatched):,} unmatched",
            [*about, *unmatched, *found.notes],
        )
    strays = any(found.unmatched for found in files.values())
    files = {path: found for path, found in files.items() if found.ids}
    if not files and or_none and not strays:
        return nothing
    if not files:
        raise ValueError(f"{some(map(str, paths))} label none of the items.")
    if len({tuple(found.names) for found in files.values()}) > 1:
        if numeric:
            raise ValueError(f"{some(map(str, files))} do not have the same outputs.")
        names = sorted({name for found in files.values() for name in found.names or found.y})
        files = {path: over_outputs(names, found) for path, found in files.items()}
    for of_files in zip(*(found.units for found in files.values() if found.units), strict=True):
        units = sorted({unit for each in of_files for unit in each})
        if len(units) > 1:
            raise ValueError(f"{some(map(str, files))} are in {some(units)}; convert them to one unit.")
    labels: dict[str, tuple[Any, Path]] = {}
    for path, found in files.items():
        for item, label in zip(found.ids, found.y.tolist(), strict=True):
            earlier, origin = labels.setdefault(item, (label, path))
            if earlier != label:
                raise ValueError(
                    f"Conflicting labels: {item!r} is {earlier!r} in {origin} and {label!r} in {path}."
                )
    y = np.array([label for label, _ in labels.values()], dtype=found.y.dtype)
    return LabelFile(
        list(labels), y, found.names, [], [], [each for file in files.values() for each in file.tables]
    )


def by_output(descriptions: dict[str, str] | None, labels: LabelFile) -> dict[Any, str] | None:
    """With several outputs, an estimator knows each by its number."""
    if not (descriptions and labels.names):
        return descriptions
    if unknown := [name for name in descriptions if name not in labels.names]:
        raise ValueError(f"--descriptions has {unknown[0]!r}; the outputs are {some(labels.names)}.")
    return {number: descriptions.get(name, name) for number, name in enumerate(labels.names)}


def over_outputs(names: list[str], labels: LabelFile) -> LabelFile:
    """One round's labels as outputs of all rounds, of which it may have used only some, or one an item."""
    rows = labels.y.tolist()
    sets = [frozenset(np.compress(np.equal(row, 1), labels.names) if labels.names else [row]) for row in rows]
    return replace(labels, y=as_marks(sets, names), names=names)


def _describe(inputs: Inputs, labels: LabelFile, numeric: bool, path: Path) -> str:
    if labels.names:
        return f"{len(labels.names)} outputs: {some(labels.names)}"
    if numeric:
        return f"values from {np.min(labels.y):g} to {np.max(labels.y):g}"
    counts = Counter(labels.y.tolist())
    if not inputs.options.classification and path != getattr(inputs.options, "test_labels", None):
        _check_classes(counts, path)
    about = f"{len(counts)} classes: " + some(
        f"{label!r} ({count:,})" for label, count in sorted(counts.items())
    )
    about = "; ".join([about, *lookalikes(counts, "classes")])
    if len(counts) > _FEW_CLASSES and len(_amounts(counts)) == len(counts):
        return f"{about}; if these are amounts, pass --regression"
    return about


def _amounts(counts: Mapping[str, int]) -> list[float]:
    """Those of the labels that are numbers, with or without a unit, in rising order."""
    return sorted(each for each in parse_numbers(without_unit(list(counts)), ".") if isinstance(each, float))


def _check_classes(counts: Mapping[str, int], path: Path) -> None:
    """Refuse labels that are more likely amounts, or another column, than classes."""
    remedy = "pass --classification if they are classes"
    if twins := [label for label in counts if label.endswith(".0") and label[:-2] in counts]:
        raise ValueError(
            f"{path} has the labels {twins[0]!r} and {twins[0][:-2]!r}. Write them alike, or {remedy}."
        )
    mostly_distinct = len(counts) > sum(counts.values()) / 2
    about = f"{path} has {len(counts):,} different labels for {sum(counts.values()):,} items"
    numbers = _amounts(counts)
    if len(counts) > _FEW_CLASSES and len(numbers) > 0.9 * len(counts):
        whole = all(number.is_integer() for number in numbers)
        numbered = whole and numbers[0] in (0, 1) and numbers[-1] < 1.1 * len(numbers)
        if not whole or (not numbered and (mostly_distinct or len(counts) > _MANY_CLASSES / 5)):
            raise ValueError(f"{about}, and they are numbers. For amounts use fit --regression; {remedy}.")
    if len(counts) > _MANY_CLASSES and mostly_distinct:
        raise ValueError(f"{about}. Choose another column with --label-column, or {remedy}.")
