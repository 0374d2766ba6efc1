"""Reads a command's files, and says what was in them."""

from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from el_keras.io.cells import is_number
from el_keras.io.files import InputFile
from el_keras.io.graphs import read_graph_file
from el_keras.io.ids import both_sides, check_spelling, lookalikes
from el_keras.io.labels import LabelFile, read_labels
from el_keras.io.tables import Table, some
from el_keras.io.texts import read_text_file
from el_keras.sources.graph import Graph
from el_keras.sources.vectors import WordVectors, read_vectors

_FILE_OPTIONS = ("edges", "nodes", "texts", "vectors", "lexicon", "labels", "ids")
_FEW_CLASSES, _MANY_CLASSES = 20, 1000


def say(summary: str, notes: Iterable[str] = ()) -> None:
    print(summary + "".join(f"\n  {note}" for note in notes), flush=True)


class Inputs:
    """The files that the options name. `known` gathers the ids of all that have been read."""

    def __init__(self, options: Namespace, known: Iterable[str] = ()) -> None:
        self.options, self.known = options, dict.fromkeys(known)
        self.paths = [path for name in _FILE_OPTIONS for path in self._option(name)]
        self._files: dict[Path, InputFile] = {}
        self._tables: dict[Path, Table] = {}  # those that gave texts or attributes, and may hold labels too
        self._separators = dict(options.separator)
        self._headers = dict.fromkeys(options.header, True) | dict.fromkeys(options.no_header, False)
        for path in (*self._separators, *self._headers):
            if path is not None and path not in self.paths:
                raise ValueError(f"A --header, --no-header or --separator names {path}, which is no input.")

    def _option(self, name: str) -> list[Any]:
        """All values of an option, which this command may lack."""
        value = getattr(self.options, name, None) or []
        return value if isinstance(value, list) else [value]

    def file(self, path: Path, *roles: str) -> InputFile:
        """The file, with the flags that concern it. Its content is read once, whatever parts it plays."""
        if path not in self._files:
            header = self._headers.get(path, self._headers.get(None))
            self._files[path] = InputFile(
                path, header, self._separators.get(path, self._separators.get(None))
            )
        flags = {role: self._option(f"{role}_column") for role in roles}
        self._files[path].columns = {role: names for role, names in flags.items() if names}
        alike = (
            self._option("edges")
            if "source" in roles
            else [each for each in self.paths if each not in self._option("edges")]
        )
        self._files[path].one_of_several = len(set(alike)) > 1
        return self._files[path]

    def _meet(self, file: InputFile, ids: Collection[str], notes: list[str]) -> list[str]:
        """Add a source's ids to those known, and note how the two differ."""
        new = [item for item in ids if item not in self.known]
        if self.known:
            check_spelling(file, set(new), self.known)
            if len(new) == len(ids) and self.options.command != "predict":
                raise ValueError(
                    f"{file} shares no id with the other sources. It has {both_sides(new, self.known)}; "
                    "ids are compared as text."
                )
            if new:
                notes = [*notes, f"{len(new):,} ids are new: {both_sides(new, self.known)}"]
        self.known.update(dict.fromkeys(new))
        return notes

    def graph(self, path: Path) -> Graph:
        """The file's graph, with ids that are text, as those of every other file are."""
        file = self.file(path, "source", "target", "weight")
        found = read_graph_file(file, self.options.directed, self.options.edge_format)
        graph = found.graph
        graph = graph if graph.item_set.named else Graph(graph.weights, list(map(str, graph.ids)))
        say(
            f"Read {path}: {len(graph):,} nodes, {found.edges:,} edges, "
            f"{'' if found.directed else 'un'}directed, {found.duplicates:,} duplicates merged",
            self._meet(file, list(map(str, graph.ids)), found.notes),
        )
        return graph

    def texts(self, path: Path) -> dict[str, str]:
        file = self.file(path, "id", "text")
        found = read_text_file(file, self.known, self._label_columns(path))
        if found.table:
            self._tables[path] = found.table
        say(f"Read {path}: {len(found.texts):,} texts", self._meet(file, found.texts, found.notes))
        return found.texts

    def _label_columns(self, path: Path) -> list[str] | None:
        """Those to look for in a table of texts or attributes; None if it does not give the labels."""
        columns = self._option("label_column")
        return columns if columns or path in self._option("labels") else None

    def vectors(self, path: Path) -> WordVectors:
        """The vectors of the known items or, where there are none yet, all."""
        vectors = read_vectors("/dev/stdin" if str(path) == "-" else path, list(self.known) or None)
        if not vectors.found:
            raise ValueError(
                f"{path} has a vector for none of the nodes. "
                f"It has {both_sides(vectors.examples, self.known)}."
            )
        self.known = self.known or dict.fromkeys(vectors.found)
        say(
            f"Read {path}: vectors of {vectors.dimension} dimensions for {len(vectors.found):,} of "
            f"{len(self.known):,} nodes",
            [
                f"left out {rest:,} vectors of other, blank or repeated words"
                for rest in [vectors.total - len(vectors.found)]
                if rest
            ],
        )
        return vectors

    def labels(self, numeric: bool = False) -> LabelFile:
        """Those of all --labels or, without any, of the table that has the --label-column."""
        columns = self.options.label_column
        paths = self.options.labels or [
            path for path, table in self._tables.items() if columns and table.find(columns[0]) is not None
        ]
        if not paths:
            raise ValueError(
                f"No table of --nodes or --texts has a column {columns[0]!r}; give the labels with --labels."
                if columns
                else "There are no labels; give --labels, or name a column of a table with --label-column."
            )
        labels: dict[str, tuple[Any, Path]] = {}
        for path in paths:
            source = self._tables.get(path) or self.file(path, "id")
            found = read_labels(source, self.known, columns, numeric, several_files=len(paths) > 1)
            for item, label in zip(found.ids, found.y.tolist(), strict=True):
                earlier, origin = labels.setdefault(item, (label, path))
                if earlier != label:
                    raise ValueError(
                        f"Conflicting labels: {item!r} is {earlier!r} in {origin} and {label!r} in {path}."
                    )
            unmatched = [f"unmatched: {both_sides(found.unmatched, self.known)}"] if found.unmatched else []
            about = [self._describe(found, numeric, path)] if found.ids else []
            say(
                f"Read {path}: {len(found.ids):,} labels matched, {len(found.unmatched):,} unmatched",
                [*about, *unmatched, *found.notes],
            )
        if not labels:
            raise ValueError(f"{some(map(str, paths))} label none of the items.")
        y = np.array([label for label, _ in labels.values()], dtype=found.y.dtype)
        return LabelFile(list(labels), y, found.names, [], [])

    def _describe(self, labels: LabelFile, numeric: bool, path: Path) -> str:
        if labels.names:
            return f"{len(labels.names)} outputs: {some(labels.names)}"
        if numeric:
            return f"values from {np.min(labels.y):g} to {np.max(labels.y):g}"
        counts = Counter(labels.y.tolist())
        if not self.options.classification:
            _check_classes(counts, path)
        about = f"{len(counts)} classes: " + some(
            f"{label!r} ({count:,})" for label, count in sorted(counts.items())
        )
        about = "; ".join([about, *lookalikes(counts, "classes")])
        if len(counts) > _FEW_CLASSES and all(map(is_number, counts)):
            return f"{about}; if these are amounts, pass --regression"
        return about


def _check_classes(counts: Mapping[str, int], path: Path) -> None:
    """Refuse labels that are more likely amounts, or another column, than classes."""
    remedy = "pass --classification if they are classes"
    if twins := [label for label in counts if label.endswith(".0") and label[:-2] in counts]:
        raise ValueError(
            f"{path} has the labels {twins[0]!r} and {twins[0][:-2]!r}. Write them alike, or {remedy}."
        )
    mostly_distinct = len(counts) > sum(counts.values()) / 2
    about = f"{path} has {len(counts):,} different labels for {sum(counts.values()):,} items"
    if len(counts) > _FEW_CLASSES and sum(map(is_number, counts)) > 0.9 * len(counts):
        numbers = sorted(float(label.replace(",", ".")) for label in filter(is_number, counts))
        whole = all(number.is_integer() for number in numbers)
        numbered = whole and numbers[0] in (0, 1) and numbers[-1] < 1.1 * len(numbers)
        if not whole or (not numbered and (mostly_distinct or len(counts) > _MANY_CLASSES / 5)):
            raise ValueError(f"{about}, and they are numbers. For amounts use fit --regression; {remedy}.")
    if len(counts) > _MANY_CLASSES and mostly_distinct:
        raise ValueError(f"{about}. Choose another column with --label-column, or {remedy}.")
