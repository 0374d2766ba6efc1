"""Extends a fitted model by the items in the files given to `el-keras predict`."""

import warnings
from collections.abc import Hashable
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.commands.inputs import Inputs, say
from el_keras.commands.sources import Described, read_described
from el_keras.io.cells import composed, some
from el_keras.io.nodes import Meanings
from el_keras.losses import Transfer
from el_keras.persistence.schema import MEANINGS
from el_keras.priors.columns import as_categories, kind_of
from el_keras.selection.matching import check_sources
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.reading import BOOLEAN, CATEGORIES, DATES, NUMBERS, TEXTS

_KINDS = {"number": NUMBERS, "date": DATES, "category": CATEGORIES}


def by_name(model: Any) -> dict[str, Any]:
    """A model that was fitted in Python may have ids of any type; in a file they are text."""
    named = {composed(str(item)): item for item in model.ids_}
    if len(named) < len(model.ids_):
        raise ValueError(
            "Two of the model's ids read the same as text, such as 7 and '7'; predict in Python."
        )
    return named


def extended(model: Any, inputs: Inputs) -> tuple[Any, dict[str, Any]]:
    """The model with the new items, and its id for each name."""
    options, known = inputs.options, by_name(model)
    sources = check_sources(getattr(model, "graph_or_losses", model.loss_))
    fitted = [each for each in sources if isinstance(each, Features)]
    fitted += [Features.unchecked(each.vectors, each.ids) for each in sources if isinstance(each, Transfer)]
    linked = not all(isinstance(each, Features | Transfer) for each in sources)
    if options.edges and not linked:
        raise ValueError(f"{options.model} was fitted without edges, and cannot use any.")
    texts = [str(name) for each in fitted for name in each.text]
    if options.texts and not texts:
        raise ValueError(f"{options.model} was fitted without texts, and cannot score texts.")
    if options.texts and len(texts) > 1 and "text" not in texts:
        raise ValueError(
            f"{options.model} has the texts {some(map(repr, texts))}; give them as columns of --nodes."
        )

    directed = any(
        getattr(each, "graph", each).directed
        for each in sources
        if isinstance(getattr(each, "graph", each), Graph)
    )
    graphs = [inputs.graph(path, directed or None, known) for path in options.edges]
    described = read_described(inputs, _meanings(model, fitted), texts[0] if len(texts) == 1 else "text")
    pairs = [(each, _fitted_like(each, fitted)) for each in described]
    changed = [name for each, source in pairs for name in _changed(each, source, known)]
    names: dict[str, Hashable] = {name: name for name in inputs.known if name not in known}
    if not linked or (not graphs and all(each.numbered for each in described)):
        # With no links to keep, a row that only shares its id with a fitted item is an item of its own.
        names |= {name: ("new", name) for name in changed}
    elif changed:
        warnings.warn(
            f"{len(set(changed)):,} items, such as {changed[0]!r}, differ from the fit's of the same id. "
            "They keep their fitted predictions; fit again, or give them new ids.",
            stacklevel=2,
        )
    if not names:
        if graphs:
            raise ValueError(f"{some(map(str, options.edges))} has no node that the model lacks.")
        return model, known

    tables = [
        _new_rows(each, source, names) for each, source in pairs if not names.keys().isdisjoint(each.ids)
    ]
    edges = [edge for graph in graphs for edge in _edges(graph, names, known, model.loss_.item_set)]
    with_rows = {item for table in tables for item in table.ids}
    how = [f"their {len(edges):,} edges to the model's nodes"] * bool(graphs)
    how += [f"the attributes or texts of {len(with_rows):,}"] * bool(tables)
    say(
        f"Placed {len(names):,} new nodes by {' and '.join(how)}"
        + "; other edges were ignored" * bool(graphs)
    )
    # An edge of weight zero gives a row, marked unreachable, to a node of which nothing can be used.
    placed = with_rows | {end for edge in edges for end in edge[:2]}
    edges += [(item, model.loss_.ids[0], 0.0) for item in names.values() if item not in placed]
    return model.extend(edges or None, tables or None), known | names


def _meanings(model: Any, fitted: list[Features]) -> Meanings:
    """Columns mean what they did in the fit, also if that was made in Python."""
    kinds = {
        str(name): TEXTS
        if name in each.text
        else BOOLEAN
        if column.dtype.kind == "b"
        else _KINDS[kind_of(column)]
        for each in fitted
        if each.headed
        for name, column in each.table.items()
    }
    stored = deepcopy(MEANINGS.restored(getattr(model, "column_meanings_", {})))
    return replace(stored, kinds=kinds, closed=True)


def _fitted_like(described: Described, fitted: list[Features]) -> Features:
    """The source of the fit whose columns the files have."""
    files, headed = some(map(str, described.paths)), isinstance(described.values, pd.DataFrame)
    for source in fitted:
        if headed and source.headed and not set(described.columns).isdisjoint(map(str, source.columns)):
            if absent := [repr(name) for name in source.columns if str(name) not in described.columns]:
                warnings.warn(
                    f"{files} lacks the columns {some(absent)}; they are taken as gaps.", stacklevel=2
                )
            return source
        if not headed and not source.headed and len(source.columns) == described.values.shape[1]:
            return source
    had = [
        some(map(repr, each.columns)) if each.headed else f"a matrix of {len(each.columns)} columns"
        for each in fitted
    ]
    raise ValueError(f"{files} has none of the model's columns: {'; '.join(had) or 'it has no attributes'}.")


def _rows(described: Described, fitted: list[Any], rows: list[int]) -> Any:
    """Some of the rows, under the names that the fit's columns have."""
    if not isinstance(described.values, pd.DataFrame):
        return described.values[rows]
    return described.values.iloc[rows].rename(columns={str(name): name for name in fitted})


def _new_rows(described: Described, source: Features, names: dict[str, Hashable]) -> Features:
    rows = [row for row, name in enumerate(described.ids) if name in names]
    return Features.unchecked(
        _rows(described, source.columns, rows), [names[described.ids[row]] for row in rows]
    )


def _changed(described: Described, source: Features, known: dict[str, Any]) -> list[str]:
    """The ids that the model knows, but not with these values."""
    again = [
        row for row, name in enumerate(described.ids) if name in known and known[name] in source.item_set
    ]
    unseen = [name for name in described.ids if name in known and known[name] not in source.item_set]
    rows, now = (
        source.item_set.rows([known[described.ids[row]] for row in again]),
        _rows(described, source.columns, again),
    )
    if source.headed:
        differs = np.zeros(len(again), dtype=bool)
        for name in now.columns.intersection(source.table.columns):
            ours, theirs = (
                as_categories(column).fillna("") for column in (source.table[name].iloc[rows], now[name])
            )
            differs |= ours.to_numpy() != theirs.to_numpy()
    else:
        then = source.table[rows] if sparse.issparse(source.table) else source.table.to_numpy()[rows]
        then, now = (
            sparse.csr_array(each if sparse.issparse(each) else np.nan_to_num(each), dtype=np.float32)
            for each in (then, now)
        )
        differs = (then != now).sum(axis=1) > 0
    return unseen + [described.ids[row] for row in np.compress(differs, again)]


def _edges(
    graph: Graph, new: dict[str, Hashable], known: dict[str, Any], fitted: Any
) -> list[tuple[Any, Any, float]]:
    """Those between a new node and a fitted one."""
    links, edges = sparse.coo_array(graph.weights), []
    for row, column, weight in zip(links.row, links.col, links.data, strict=True):
        source, target = str(graph.ids[row]), str(graph.ids[column])
        if source in new and target in known and known[target] in fitted:
            edges.append((new[source], known[target], weight))
        elif graph.directed and target in new and source in known and known[source] in fitted:
            edges.append((known[source], new[target], weight))
    return edges
