"""The parts of U that a table's numbers, dates and categories give, at any width."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.items import Items
from el_keras.linalg import column_chunks, reciprocal, selector
from el_keras.priors.attributes import Columns
from el_keras.priors.columns import WIDE, as_numbers, clipped, kind_of, values_of
from el_keras.priors.kernels import Radial
from el_keras.sources.parts import Part, Parts

if TYPE_CHECKING:
    from el_keras.selection.samples import Samples
    from el_keras.sources.features import Features

_LEAST_EXPECTED = 0.05  # of one way to compare columns; less is not worth its cost
_MOST_TOGETHER = 8
_BINS = 4


class Grouping(NamedTuple):
    name: str
    kind: str  # as `Columns` takes it
    columns: list[Hashable]
    expected: float = 1.0


def add_column_parts(parts: Parts, features: Features) -> None:
    names = [name for name in features.columns if name not in features.text]
    for name, kind, columns, expected in groupings(features.table, names):
        view = Columns(features, parts.items, kind, columns)
        if not view.points.variance:
            continue
        parts.add_kernels(name := name + parts.suffix, "", view, expected)
        if expected >= 0.5:
            parts.add_attributes(name, view, view.directional)
        if view.directional:  # so that a row's size is not lost
            sizes = Columns(features, parts.items, "sizes", columns)
            parts.add(name, "size", Radial(sizes, 0.75), expected / 4, "size")
    if len(names) > 1:
        parts.shortlists.append(TellingColumns(features, parts.items, names, "attributes" + parts.suffix))


def groupings(table: Any, names: list[Hashable]) -> list[Grouping]:
    """Many columns of one kind are counts or a vector, whose direction matters. The more there are, the less
    is expected of comparing them as a table's columns, each on its own scale."""
    if sparse.issparse(table):
        counted, vector, many = names, list[Hashable](), names
    else:
        counted, vector = _counts_and_vector(table, names)
        many = counted + vector
    as_table, taken = min((WIDE / max(len(many), 1)) ** 2, 1), set(many)
    found = [
        Grouping(name, kind, columns, 1 - as_table)
        for name, kind, columns in (("sparse attributes", "counts", counted), ("vectors", "vectors", vector))
        if columns
    ]
    if rest := [name for name in names if name not in taken]:
        found.append(Grouping("attributes", "table", rest, 1 - as_table if many else 1))
    if many:
        found.append(Grouping("all attributes" if rest else "attributes", "table", names, as_table))
    return [each for each in found if each.expected >= _LEAST_EXPECTED]


def _counts_and_vector(table: pd.DataFrame, names: list[Hashable]) -> tuple[list[Hashable], list[Hashable]]:
    kinds = dict(table.dtypes.items())
    numeric = [name for name in names if kinds[name].kind in "biuf"]
    if len(numeric) <= WIDE:
        return [], []
    index, found = pd.Index(numeric, tupleize_cols=False), []
    for part in column_chunks(len(index), len(table)):
        values = values_of(table, index[part])
        filled, signed = np.nan_to_num(values), (values < 0).any(axis=0)
        rare, binary = (filled != 0).mean(axis=0) < 0.25, np.isin(filled, (0, 1)).all(axis=0)
        spreads = pd.DataFrame(clipped(values)).std().to_numpy()
        found.append([~signed & (rare | binary), ~signed & rare & filled.any(axis=0), spreads])
    like_counts, rare, spreads = (np.concatenate(each) for each in zip(*found, strict=True))
    counted = like_counts & (rare.sum() > WIDE)
    varied = ~counted & (spreads > 0)
    one_scale = varied & (spreads < 5 * np.median(spreads[varied])) if varied.any() else varied
    return list(index[counted]), list(index[one_scale]) if one_scale.sum() > WIDE else []


class TellingColumns:
    """A part for each column alone, and one for the columns together that plainly tell of the labels.

    A column's expected share falls with the table's width, so in a wide table only those whose values explain
    some of the labels could gain one. The others are spared.
    """

    def __init__(self, features: Features, items: Items, names: list[Hashable], source: str) -> None:
        self._features, self._items, self._names, self._source = features, items, names, source
        self._row_of = np.full(len(items), -1)
        self._row_of[features.item_set.positions_in(items)] = np.arange(len(features))
        self._parts: dict[tuple[Hashable, ...], Part] = {}

    def keys(self, known: Samples | None) -> list[Hashable]:
        width, most = len(self._names), 3 * WIDE // 4
        explained, size = np.zeros(width), 1
        if known is not None and (size := int(np.sum(described := self._row_of[known.rows] >= 0))) > 2:
            explained = self._explained(known.take(described))
        # Among so many columns of noise, one would reach about this.
        by_chance = (2 * np.log(width) + _BINS) / max(size, 1)
        order = np.argsort(-explained, kind="stable")
        room = int(np.clip(most * np.sqrt(WIDE / width), most // 4, most))
        alone = order[explained[order] >= max(1 - most / width, 0) * (by_chance + 0.03)][:room]
        keys: list[Hashable] = [(self._names[at],) for at in np.sort(alone)]
        together = np.sort(alone[explained[alone] > by_chance][:_MOST_TOGETHER])
        if 1 < len(together) <= width / 2:
            keys.append(tuple(self._names[at] for at in together))
        return keys

    def part(self, key: tuple[Hashable, ...]) -> Part:
        if key not in self._parts:
            view, names = Columns(self._features, self._items, "table", list(key)), ", ".join(map(str, key))
            title = f"{self._source}: {names} {'together' if key[1:] else 'alone'}"
            self._parts[key] = Part(title, Radial(view, 0.75), 2 / len(self._names), title)
        return self._parts[key]

    def _explained(self, known: Samples) -> np.ndarray:
        """The share of the labels' variance that each column's bins explain, less what chance would."""
        targets = (known.targets - known.targets.mean(axis=0)) / known.units[1]
        bins, column_of = self._bins(self._row_of[known.rows])
        size, width, counts = len(targets), len(self._names), bins.sum(axis=0)
        # The items that are in none of a column's bins make one more.
        sums, by_column = bins.T @ targets, selector(column_of, width)
        others = size - by_column @ counts
        between = by_column @ (np.sum(sums**2, axis=1) * reciprocal(counts))
        between += np.sum((by_column @ sums) ** 2, axis=1) * reciprocal(others)
        used = by_column @ (counts > 0) + (others > 0)
        unexplained = 1 - between / (np.sum(targets**2) or np.inf)
        return np.where(
            used < size, np.maximum(1 - unexplained * (size - 1) / np.maximum(size - used, 1), 0), 0
        )

    def _bins(self, rows: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """Which bins each row is in, and each bin's column. A gap, or a sparse matrix's zero, is in none."""
        table = self._features.table
        if sparse.issparse(table):
            return (table[rows] != 0).astype(np.float64), np.arange(table.shape[1])
        table, codes = table.iloc[rows][self._names], np.empty((len(rows), len(self._names)), np.int64)
        plain = np.array([dtype.kind in "biuf" for dtype in table.dtypes])
        codes[:, plain] = _quantile_bins(values_of(table, table.columns[plain]))
        for at in np.flatnonzero(~plain):
            column = table.iloc[:, at]
            if (kind := kind_of(column)) == "category":
                codes[:, at] = pd.factorize(column)[0]
            else:
                codes[:, [at]] = _quantile_bins(as_numbers(column, kind)[:, None])
        counts, (at_row, at_column) = codes.max(axis=0) + 1, np.nonzero(codes >= 0)
        ends = at_row, (np.cumsum(counts) - counts)[at_column] + codes[at_row, at_column]
        bins = sparse.csr_array((np.ones(len(at_row)), ends), (len(rows), counts.sum()))
        return bins, np.repeat(np.arange(len(counts)), counts)


def _quantile_bins(values: np.ndarray) -> np.ndarray:
    ordered, filled = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0)
    cuts = np.take_along_axis(ordered, np.arange(1, _BINS)[:, None] * filled // _BINS, axis=0)
    # The least value has a bin of its own, so that a column that is mostly at its largest still has two.
    return np.where(np.isnan(values), -1, sum(values > cut for cut in cuts) + (values >= cuts[0]))
