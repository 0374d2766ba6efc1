"""Reads later files as those of a model's fit were read, for `el-keras predict` and `el-keras update`."""

from argparse import Namespace
from collections.abc import Hashable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import pandas as pd
from scipy import sparse

from el_keras.commands.inputs import Inputs, say
from el_keras.commands.sources import Described, asked_kinds, read_described
from el_keras.commands.tables import related_tables
from el_keras.io.cells import composed, some
from el_keras.io.nodes import IGNORED, Meanings
from el_keras.persistence.schema import MEANINGS
from el_keras.priors.columns import kind_of
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.new_rows import conformed, differs, with_table
from el_keras.sources.reading import BOOLEAN, CATEGORIES, DATES, NUMBERS, TEXTS
from el_keras.sources.tables.source import Tables, related_among

_KINDS = {"number": NUMBERS, "date": DATES, "category": CATEGORIES}


def by_name(ids: Sequence[Any]) -> dict[str, Any]:
    """A model that was fitted in Python may have ids of any type; in a file they are text."""
    named = {composed(str(item)): item for item in ids}
    if len(named) < len(ids):
        raise ValueError("Two of the model's ids read the same as text, such as 7 and '7'; use it in Python.")
    return named


class Later:
    """The files that the options name, as sources with the model's own ids and columns."""

    def __init__(self, model: Any, inputs: Inputs) -> None:
        self.inputs, self.options, self.known = inputs, inputs.options, by_name(model.ids_)
        self.sources, self.given = list(model._model.sources), model._sources_now()
        self.meanings = _meanings(model, self.options)
        self.left_out = model.label_columns_["ignored"] if self.meanings.growing else None

    def ids(self, names: Iterable[Any]) -> list[Any]:
        return [self.known.get(name, name) for name in map(str, names)]

    def graphs(self, like: Iterable[Graph | None]) -> list[Graph]:
        """Each of --edges, with the direction of one of these."""
        if self.options.edges and all(each._graph is None and not each._opaque for each in self.sources):
            raise ValueError(f"{self.options.model} was fitted without edges, and cannot use any.")
        found = [
            self.inputs.graph(path, (earlier is not None and earlier.directed) or None, self.known)
            for path, earlier in zip(self.options.edges, like, strict=False)
        ]
        return [Graph(graph.weights, self.ids(graph.ids)) for graph in found]

    def tables(self) -> list[tuple[Features, Features]]:
        """Each table of the model's that --nodes, --texts or --vectors describe, with the files' rows."""
        options, fitted = self.options, [each._table for each in self.sources if each._table is not None]
        texts = [str(name) for each in fitted for name in each.text]
        if options.texts and not texts:
            raise ValueError(f"{options.model} was fitted without texts, and cannot score texts.")
        if options.texts and len(texts) > 1 and "text" not in texts:
            raise ValueError(
                f"{options.model} has the texts {some(map(repr, texts))}; give them as columns of --nodes."
            )
        of_words = any("vectors" in each.settings.tables for each in fitted)  # the model holds those
        name, found = texts[0] if len(texts) == 1 else "text", []
        for described in read_described(self.inputs, self.meanings, name, not of_words):
            if not described.values.shape[1] and self.options.command == "update":  # it gives labels only
                continue
            source, values = _fitted_like(described, fitted), described.values
            if isinstance(values, pd.DataFrame):
                values = values.rename(columns={str(name): name for name in source.columns})
            given = Features.unchecked(values, self.ids(described.ids))
            given.text = [name for name in given.columns if self.meanings.kinds.get(str(name)) == TEXTS]
            try:
                table = conformed(source, given, options.allow_missing, self.meanings.growing)
            except ValueError as error:
                raise ValueError(f"{some(map(str, described.paths))}: {error}") from None
            table._numbered = described.numbered
            found.append((source, table))
        return found

    def related(self) -> Tables | None:
        """With --tables, the model's related tables as they now are."""
        like = related_among(self.given) if self.options.tables else None
        for tables in related_tables(self.inputs, like, self.left_out):
            return tables.with_ids(self.ids(tables.ids))
        return None


def _meanings(model: Any, options: Namespace) -> Meanings:
    """Columns mean what they did in the fit, also if that was made in Python.

    An update takes new columns too, but only if the command's fit has said which are the labels' or ignored.
    """
    stored = deepcopy(MEANINGS.restored(getattr(model, "column_meanings_", {})))
    growing, kinds = options.command == "update" and hasattr(model, "label_columns_"), {}
    if growing:
        left_out = [name for name, kind in stored.kinds.items() if kind == IGNORED]
        kinds = dict.fromkeys([*left_out, *model.label_columns_["labels"]], IGNORED) | asked_kinds(options)
        kinds |= dict.fromkeys(options.label_column, IGNORED)
    for source in model._model.sources:
        if source._table is not None and source._table.headed:
            kinds |= {str(name): _kind(source._table, name) for name in source._table.columns}
    return replace(stored, kinds=kinds, closed=True, growing=growing)


def _kind(features: Features, name: Hashable) -> str:
    if name in features.text:
        return TEXTS
    column = features.table[name]
    return BOOLEAN if column.dtype.kind == "b" else _KINDS[kind_of(column)]


def extended(model: Any, inputs: Inputs) -> tuple[Any, dict[str, Any]]:
    """The model with the data of the files, and its id for each name."""
    later, options = Later(model, inputs), inputs.options
    related = later.related()
    like = max((each._graph for each in later.sources if each._graph), key=lambda g: g.directed, default=None)
    graphs, tables = later.graphs([like] * len(options.edges)), later.tables()
    names: dict[str, Hashable] = later.known | {
        name: name for name in inputs.known if name not in later.known
    }
    features = [table for _, table in tables]
    if not graphs and all(table._numbered for table in features):
        # A row that shares only its number with a fitted item is an item of its own.
        others = {
            item
            for own, table in tables
            for item, new in zip(table.ids, differs(own, table), strict=True)
            if new
        }
        alias = {item: ("new", name) for name, item in later.known.items() if item in others}
        names = {name: alias.get(item, item) for name, item in names.items()}
        features = [with_table(each, each.table, [alias.get(i, i) for i in each.ids]) for each in features]
    if not (graphs or features or related):
        return model, names
    edges = [edge for graph in graphs for edge in _edges(graph, like is not None and like.directed)]
    before, model = len(model.ids_), model.extend(edges or None, features or None, tables=related)
    if related is None or related.schema.question is None:  # else the summary has counted the open ones
        placed = len(model.ids_) - before
        say(f"Items that are new to the model: {placed:,}")
    return model, names


def _edges(graph: Graph, directed: bool) -> list[tuple[Any, Any, float]]:
    """A loop of weight zero stands for a node without edges."""
    links = sparse.coo_array(graph.weights if directed or graph.directed else sparse.triu(graph.weights))
    ends = ([graph.ids[at] for at in each.tolist()] for each in (links.row, links.col))
    alone = [item for item, linked in zip(graph.ids, graph._is_informed, strict=True) if not linked]
    return [*zip(*ends, links.data.tolist(), strict=True), *((item, item, 0.0) for item in alone)]


def _fitted_like(described: Described, fitted: list[Features]) -> Features:
    """The source of the fit whose columns the files have."""
    files, headed = some(map(str, described.paths)), isinstance(described.values, pd.DataFrame)
    for source in fitted:
        if headed and source.headed and not set(described.columns).isdisjoint(map(str, source.columns)):
            return source
        if not headed and not source.headed and len(source.columns) == described.values.shape[1]:
            return source
    had = [
        some(map(repr, each.columns)) if each.headed else f"a matrix of {len(each.columns)} columns"
        for each in fitted
    ]
    raise ValueError(f"{files} has none of the model's columns: {'; '.join(had) or 'it has no attributes'}.")
