"""Reads a command's files, and says what was in them."""

from argparse import Namespace
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras.io.cells import some
from el_keras.io.databases import local_path
from el_keras.io.descriptions import read_descriptions
from el_keras.io.files import InputFile
from el_keras.io.graphs import read_graph_file
from el_keras.io.ids import both_sides, check_counting, check_spelling
from el_keras.io.labels import read_lexicon
from el_keras.io.nodes import TEXTS, Meanings, NodeFile, read_node_file
from el_keras.io.tables import Table
from el_keras.io.texts import TextFile, read_text_file
from el_keras.sources.graph import Graph
from el_keras.words.tables import EXTRA_WORDS
from el_keras.words.vectors import WordVectors, read_vectors

_FILE_OPTIONS = (
    "edges",
    "nodes",
    "texts",
    "vectors",
    "lexicon",
    "descriptions",
    "labels",
    "test_labels",
    "ids",
    "among",
)


def say(summary: str, notes: Iterable[str] = ()) -> str:
    print(said := summary + "".join(f"\n  {note}" for note in notes), flush=True)
    return said


class Inputs:
    """The files that the options name. `known` gathers the ids of all that have been read."""

    def __init__(self, options: Namespace, known: Iterable[str] = ()) -> None:
        self.options, self.known = options, dict.fromkeys(known)
        self.paths = [path for name in _FILE_OPTIONS for path in self._option(name)]
        self.paths += filter(None, map(local_path, self._option("tables")))
        self.said: list[str] = []  # of the files, for a report
        self._files: dict[Path, InputFile] = {}
        self.tables: dict[Path, Table] = {}  # those that gave texts or attributes, and may hold labels too
        self.known_texts: dict[str, str] = {}  # by id; they find the items of a labelling tool's export
        self.answers: pd.Series | None = None  # the labels that --ask gives
        self.ignored: list[str] = []  # the related tables, and columns of those, that are left out
        self._graph_took_id = False
        self._bipartite = dict.fromkeys(options.bipartite, True) | dict.fromkeys(options.no_bipartite, False)
        self._separators = dict(options.separator)
        self._headers = dict.fromkeys(options.header, True) | dict.fromkeys(options.no_header, False)
        for path in (*self._separators, *self._headers, *self._bipartite):
            if path is not None and path not in self.paths:
                raise ValueError(f"A --header, --separator or --bipartite names {path}, which is no input.")

    def say(self, summary: str, notes: Iterable[str] = ()) -> None:
        self.said.append(say(summary, notes))

    def said_by_name(self) -> str:
        """A report is passed on, and a path may tell of its owner and of other work."""
        said = "\n".join(self.said)
        for path in sorted(self.paths, key=lambda path: -len(str(path))):
            said = said.replace(str(path), path.name) if path.name else said
        return said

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
        self._files[path].one_of_several = len(set(alike)) > 1 or ("id" in roles and self._graph_took_id)
        sources = {each for name in ("edges", "nodes", "texts", "tables") for each in self._option(name)}
        self._files[path].beside_others = bool(sources - {path})
        return self._files[path]

    def _meet(self, file: InputFile, ids: Collection[str], notes: list[str]) -> list[str]:
        """Add a source's ids to those known, and note how the two differ."""
        new = [item for item in ids if item not in self.known]
        if self.known:
            check_spelling(file, set(new), self.known)
            if self.options.command not in ("predict", "update"):  # there, the next number is a new item
                check_counting(file, set(ids), self.known)
            if len(new) == len(ids) and self.options.command != "predict":
                raise ValueError(
                    f"{file} shares no id with the other sources. It has {both_sides(new, self.known)}; "
                    "ids are compared as text."
                )
            if new:
                notes = [*notes, f"{len(new):,} ids are new: {both_sides(new, self.known)}"]
        self.known.update(dict.fromkeys(new))
        return notes

    def graph(self, path: Path, directed: bool | None = None, fitted: Collection[str] = ()) -> Graph:
        """The file's graph, with ids that are text, as those of every other file are.

        `fitted` are the ids of the model that the graph extends.
        """
        file = self.file(path, "source", "target", "weight")
        found = read_graph_file(
            file,
            directed if self.options.directed is None else self.options.directed,
            self.options.edge_format,
            self.options.id_column,
            self._bipartite.get(path, self._bipartite.get(None)),
            fitted or self.known,
        )
        self._graph_took_id |= (found.id_attribute or "").casefold() in map(
            str.casefold, self.options.id_column
        )
        graph = found.graph
        graph = graph if graph.item_set.named else Graph(graph.weights, list(map(str, graph.ids)))
        self.say(
            f"Read {path}: {len(graph):,} nodes, {found.edges:,} edges, "
            f"{'' if found.directed else 'un'}directed, {found.duplicates:,} duplicates merged",
            self._meet(file, list(map(str, graph.ids)), found.notes),
        )
        return graph

    def texts(self, path: Path) -> TextFile:
        file = self.file(path, "id", "text")
        found = read_text_file(file, self.known, self._label_columns(path))
        if found.table:
            self.tables[path] = found.table
        self.known_texts = found.texts
        self.say(f"Read {path}: {len(found.texts):,} texts", self._meet(file, found.texts, found.notes))
        return found

    def _label_columns(self, path: Path) -> list[str] | None:
        """Those to look for in a table of texts or attributes; None if it does not give the labels."""
        columns, files = self._option("label_column"), self._option("labels")
        return columns if path in files or (columns and not files) else None

    def nodes(self, path: Path, meanings: Meanings) -> NodeFile:
        file = self.file(path, "id")
        found = read_node_file(file, self.known, self._label_columns(path), meanings)
        if found.table:
            self.tables[path] = found.table
        texts = [name for name in getattr(found.values, "columns", ()) if meanings.kinds[name] == TEXTS]
        if len(texts) == 1 and not self.options.texts:
            self.known_texts |= found.values[texts[0]].dropna().to_dict()
        size = "{:,} items, {:,} columns".format(*found.values.shape)
        self.say(f"Read {path}: {size}", self._meet(file, found.ids, found.notes))
        return found

    def lexicon(self, path: Path) -> dict[str, Any]:
        notes: list[str] = []
        words = read_lexicon(self.file(path), notes)
        self.say(f"Read {path}: {len(words):,} words", notes)
        return words

    def descriptions(self) -> dict[str, str] | None:
        if not (paths := self._option("descriptions")):
            return None
        if not self.options.encoder or self.options.regression:
            raise ValueError(
                "--descriptions are of classes, and need an --encoder to compare them with texts."
            )
        found = read_descriptions(self.file(paths[0]))
        self.say(f"Read {paths[0]}: descriptions of {len(found):,} classes: {some(map(repr, found))}")
        return found

    def word_vectors(self, path: Path, words: Collection[str]) -> dict[str, Any] | None:
        """None if the file is for the items: if it has a larger share of their ids than of these words."""
        if str(path) == "-":
            raise ValueError("Beside texts --vectors may have to be read twice; give it as a file.")
        found = read_vectors(path, {*words, *self.known}, first=EXTRA_WORDS).found
        of_words, of_items = (sum(each in found for each in wanted) for wanted in (words, self.known))
        if of_words / len(words) <= of_items / len(self.known):
            return None
        self.say(f"Read {path}: vectors for {of_words:,} of the texts' {len(words):,} words")
        return found

    def vectors(self, path: Path, every: bool = False) -> WordVectors:
        """The vectors of the known items or, with `every` or where there are none yet, all."""
        vectors = read_vectors(
            "/dev/stdin" if str(path) == "-" else path, None if every else list(self.known) or None
        )
        if not vectors.found:
            raise ValueError(
                f"{path} has a vector for none of the nodes. "
                f"It has {both_sides(vectors.examples, self.known)}."
            )
        self.known.update(dict.fromkeys(vectors.found))
        self.say(
            f"Read {path}: vectors of {vectors.dimension} dimensions for {len(vectors.found):,} of "
            f"{len(self.known):,} nodes",
            [
                f"left out {rest:,} vectors of other, blank or repeated words"
                for rest in [vectors.total - len(vectors.found)]
                if rest
            ],
        )
        return vectors
