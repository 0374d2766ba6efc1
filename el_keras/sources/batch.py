"""All that has arrived since a fit: items, links between any two items, and new values."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from el_keras.data.items import Items
from el_keras.priors.new_items import Changed, NewItems
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph, check_weights, edge_columns
from el_keras.sources.new_rows import conformed, differs, joined, rows_of, warn_of_drift, with_table
from el_keras.sources.source import Source
from el_keras.sources.tables.source import Tables
from el_keras.sources.tables.views import NewerTables


def _no_rows() -> np.ndarray:
    return np.zeros(0, np.intp)


@dataclass(frozen=True)
class Batch:
    """Rows are among `items`: the known ones, then the added ones."""

    known: Items
    added: list[Hashable] = field(default_factory=list)
    moved: np.ndarray = field(default_factory=_no_rows)  # the known items that are scored anew
    starts: np.ndarray = field(default_factory=_no_rows)
    ends: np.ndarray = field(default_factory=_no_rows)
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))
    tables: list[Features] = field(default_factory=list)  # the latest row of each item that was given one
    related: list[NewerTables] = field(default_factory=list)  # newer databases, the latest last

    @cached_property
    def items(self) -> Items:
        return self.known.followed_by(self.added) if self.added else self.known

    @property
    def rows(self) -> np.ndarray:
        """All that are scored from this batch, the added ones first."""
        return np.r_[len(self.known) + np.arange(len(self.added)), self.moved]

    @property
    def blank(self) -> np.ndarray:
        """The added items that have neither a link nor a row of values."""
        rows = np.setdiff1d(self.rows[: len(self.added)], np.r_[self.starts, self.ends])
        return rows[~self.described(rows)]

    def plus(
        self, edges: Any, tables: Sequence[Features], sources: Sequence[Source] = (), lost: Any = None
    ) -> tuple[Batch, np.ndarray]:
        """This batch and then another, and the rows that the other touches.

        What the `sources` already hold changes nothing. `lost` marks the known items that no label reaches.
        """
        first, second, weights = ([], [], np.zeros(0)) if edges is None else edge_columns(edges)
        ids = [end for pair in zip(first, second, strict=True) for end in pair]
        if not (ids := list(dict.fromkeys(ids + [item for table in tables for item in table.ids]))):
            raise ValueError("There is nothing new; pass edges, features or both.")
        added = [item for item in ids if item not in self.items]
        if len(added) == len(ids):
            _check_spelling(added, self.items)
        batch = replace(self, added=self.added + added)
        starts, ends, size = batch.items.rows(first), batch.items.rows(second), len(self.known)
        if not np.all(np.isfinite(weights) & (weights >= 0)):
            check_weights(sparse.coo_array((weights, (starts, ends))), batch.items.ids)
        graphs = [source._graph for source in sources if source._graph is not None]
        old = np.flatnonzero(np.maximum(starts, ends) < size)
        kept = weights > 0
        if graphs and len(old):
            pairs = [first[at] for at in old], [second[at] for at in old]
            kept[old] &= np.max([_weights_in(graph, *pairs) for graph in graphs], axis=0) < weights[old]
        starts, ends, weights = starts[kept], ends[kept], weights[kept]

        both, old = np.r_[starts, ends], np.tile(np.maximum(starts, ends) < size, 2)
        # A link to an unlabelled newcomer tells a known item little, unless it had nothing to go by.
        hosts = np.unique(both[(both < size) & ~old])
        unlinked = np.zeros(len(hosts), bool) if lost is None else lost[hosts]
        for graph in graphs:
            unlinked |= ~graph._informed_of([self.known.ids[row] for row in hosts])
        touched = [batch.items.rows(added), both[old | (both >= size)], hosts[unlinked]]
        tables, described = self._with_tables(tables, sources)
        if changed := [item for item in described if item in self.known]:
            described += [item for graph in graphs for item in _neighbours(graph, changed)]
        rows = np.unique(np.concatenate([*touched, batch.items.rows(described)]))
        batch = replace(
            batch,
            moved=np.union1d(self.moved, rows[rows < size]),
            starts=np.r_[self.starts, starts],
            ends=np.r_[self.ends, ends],
            weights=np.r_[self.weights, weights],
            tables=tables,
        )
        return batch, np.union1d(rows, np.intersect1d(hosts, batch.moved))

    def with_related(self, newer: NewerTables) -> tuple[Batch, np.ndarray]:
        """This batch and then these tables, and the rows that they touch."""
        added = [item for item in newer.ids if item not in self.items]
        earlier = [each for each in self.related if np.any(newer.items.find(each.ids) < 0)]
        batch = replace(self, added=self.added + added, related=[*earlier, newer])
        rows = batch.items.rows(newer.ids)
        return replace(batch, moved=np.union1d(self.moved, rows[rows < len(self.known)])), rows

    def _with_tables(
        self, given: Sequence[Features], sources: Sequence[Source]
    ) -> tuple[list[Features], list[Hashable]]:
        """The tables with these rows, and the ids of the rows that are news."""
        tables, described = list(self.tables), []
        for table in given:
            at = next((at for at, each in enumerate(tables) if each.columns == table.columns), None)
            news = np.ones(len(table), bool)
            for source in sources:
                if (fitted := source._table) is not None and fitted.columns == table.columns:
                    news = differs(fitted, table)
            if at is not None:
                news |= [item in tables[at].item_set for item in table.ids]
            if len(rows := np.flatnonzero(news)):
                table = with_table(table, rows_of(table, rows), [table.ids[row] for row in rows])
                described += table.ids
                if at is None:
                    tables.append(table)
                else:
                    tables[at] = joined(tables[at], table)
        return tables, described

    def around(self, rows: np.ndarray) -> np.ndarray:
        """Those of `self.rows` that are among these or depend on them, in that order."""
        starts, ends = self._places(self.rows, self.starts), self._places(self.rows, self.ends)
        inside, size = (starts >= 0) & (ends >= 0), len(self.rows)
        # The known items may also be joined by their earlier links, so they count as one.
        chain = np.arange(len(self.added), size - 1)
        pairs = np.r_[starts[inside], chain], np.r_[ends[inside], chain + 1]
        labels = connected_components(sparse.csr_array((np.ones(len(pairs[0])), pairs), (size, size)), False)[
            1
        ]
        return self.rows[np.isin(labels, labels[np.isin(self.rows, rows)])]

    def new_items(self, rows: np.ndarray) -> NewItems:
        """The items at these rows as they now are. The rows come from `around`."""
        size, new = len(self.known), self.as_fitted(rows)
        starts, ends = self._places(rows, self.starts), self._places(rows, self.ends)

        def matrix(lines: np.ndarray, columns: np.ndarray, kept: np.ndarray, width: int) -> sparse.csr_array:
            kept = kept & (lines >= 0)
            return _at_largest(lines[kept], columns[kept], self.weights[kept], (len(rows), width))

        among = matrix(starts, ends, (ends >= 0) & (np.maximum(self.starts, self.ends) >= size), len(rows))
        tables = []
        for table in self.tables:
            if len(lines := np.flatnonzero((places := self._places(rows, self._rows_of(table))) >= 0)):
                tables.append(with_table(table, rows_of(table, lines), [new.ids[at] for at in places[lines]]))
        return replace(
            new,
            outgoing=matrix(starts, self.ends, self.ends < size, size),
            incoming=matrix(ends, self.starts, self.starts < size, size),
            features=tables,
            related=self.related,
            among=among if among.nnz else None,
        )

    def as_fitted(self, rows: np.ndarray) -> NewItems:
        """The same items without anything that the batch says of them."""
        size = len(self.known)
        ids = [
            Changed(self.known.ids[row]) if row < size else self.added[row - size] for row in rows.tolist()
        ]
        new, old = NewItems.unlinked(ids, self.known, []), np.flatnonzero(rows < size)
        if not len(old):
            return new
        return replace(
            new, earlier=sparse.csr_array((np.ones(len(old)), (old, rows[old])), (len(rows), size))
        )

    def described(self, rows: np.ndarray) -> np.ndarray:
        """True for each of these rows that has new values."""
        found = [*map(self._rows_of, self.tables), *map(self._rows_of, self.related)]
        return np.isin(rows, np.concatenate([_no_rows(), *found]))

    def informed(self, source: Source, rows: np.ndarray) -> np.ndarray:
        """True for each of these rows of which the source says anything, once it holds this batch."""
        size = len(self.known)
        ids = [self.known.ids[row] if row < size else self.added[row - size] for row in rows.tolist()]
        informed = source._informed_of(ids)
        for newer in self.related if isinstance(source, Tables) else ():
            informed |= newer.items.find(ids) >= 0
        if source._graph is not None:
            informed |= np.isin(rows, np.r_[self.starts, self.ends])
        if source._table is not None and (table := source._table.its_own(self.tables)) is not None:
            places = self._places(rows, self._rows_of(table))
            informed[places[places >= 0]] = table._informed()[places >= 0]
        return informed

    def into_graph(self, graph: Graph) -> Graph:
        """The graph with these links, and with every added item."""
        ids = [self.items.ids[row] for row in np.unique(np.r_[self.starts, self.ends])] + self.added
        ids = graph.ids + [item for item in dict.fromkeys(ids) if item not in graph.item_set]
        items, old = Items(len(ids), ids), graph.weights.copy()
        ends = (items.rows([self.items.ids[row] for row in each]) for each in (self.starts, self.ends))
        old.resize(shape := (len(ids), len(ids)))
        links = _at_largest(next(ends), next(ends), self.weights, shape)
        return Graph(old.maximum(links if graph.directed else links.maximum(links.T)), ids)

    def _rows_of(self, table: Features | NewerTables) -> np.ndarray:
        return self.items.rows(table.ids)

    @staticmethod
    def _places(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Where each of `wanted` stands among `rows`, or -1."""
        if not len(rows):
            return np.full(len(wanted), -1)
        order = np.argsort(rows)
        places = order[np.minimum(np.searchsorted(rows, wanted, sorter=order), len(rows) - 1)]
        return np.where(rows[places] == wanted, places, -1)


def checked_tables(features: Any, sources: Sequence[Source], allow_missing: bool = False) -> list[Features]:
    """What a user gave as `features`, with one table for each of the sources that it describes."""
    listed = [] if features is None else features if isinstance(features, list | tuple) else [features]
    given = [each if isinstance(each, Features) else Features.unchecked(each) for each in listed]
    fitted = [source._table for source in sources if source._table is not None]
    for table in given:
        alike = [each for each in fitted if each.describes_like(table)]
        if not table.item_set.named and not any(len(each) == len(table) for each in alike):
            raise ValueError("The new rows have no ids; pass a DataFrame, or el.Features(array, ids).")
        if len(alike) > 1 and not table.headed:
            raise ValueError(
                "The model had two arrays of this width; fit on DataFrames with distinct columns."
            )
        if not alike and sources and not any(source._opaque for source in sources):
            had = " or ".join(str(each.columns[:8]) for each in fitted) or "no features"
            raise ValueError(
                f"The new items have the columns {table.columns[:8]}; the model had {had}. Related tables "
                "are given as tables=, and sources of other kinds to update in full."
            )
    pairs = [(each, own) for each in fitted if (own := each.its_own(given)) is not None]
    # A table that has all columns of one source may share a name with another, and say nothing of that one.
    whole = [(table, set(each.columns)) for each, table in pairs if set(each.columns) <= set(table.columns)]
    pairs = [
        (each, conformed(each, table, allow_missing))
        for each, table in pairs
        if set(each.columns) <= set(table.columns)
        or not any(own is table and set(each.columns) & set(table.columns) <= names for own, names in whole)
    ]
    warn_of_drift(pairs)
    others = [table for table in given if not any(each.describes_like(table) for each in fitted)]
    return [*{tuple(table.columns): table for _, table in pairs}.values(), *others]


def _check_spelling(added: list[Hashable], items: Items) -> None:
    for item in added[:100]:
        other = (
            int(item) if isinstance(item, str) and item.isdecimal() and item == str(int(item)) else str(item)
        )
        if other in items:
            raise ValueError(
                f"The new data has the id {item!r} and the model has {other!r}. Convert your ids to "
                f"{type(other).__name__}."
            )


def _at_largest(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: Any) -> sparse.csr_array:
    """An edge that is listed again counts once, at its largest weight."""
    order = np.argsort(-weights, kind="stable")
    first = order[np.unique((rows.astype(np.int64) * shape[1] + columns)[order], return_index=True)[1]]
    return sparse.csr_array((weights[first], (rows[first], columns[first])), shape)


def _weights_in(graph: Graph, starts: list[Hashable], ends: list[Hashable]) -> np.ndarray:
    items, weights = graph.item_set, np.zeros(len(starts))
    inside = [at for at in range(len(starts)) if starts[at] in items and ends[at] in items]
    if inside:
        weights[inside] = graph.weights[
            tuple(items.rows([each[at] for at in inside]) for each in (starts, ends))
        ]
    return weights


def _neighbours(graph: Graph, ids: list[Hashable]) -> list[Hashable]:
    rows = graph.item_set.rows([item for item in ids if item in graph.item_set])
    found = graph.weights[rows].indices
    if graph.directed:
        found = np.r_[found, np.flatnonzero(np.diff(graph.weights[:, rows].indptr))]
    return [graph.ids[row] for row in np.unique(found)]
