"""Picks the columns of a table that get parts of their own."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items
from el_keras.linalg import reciprocal, selector
from el_keras.priors.attributes import Columns
from el_keras.priors.columns import WIDE, as_numbers, kind_of, values_of
from el_keras.priors.kernels import Linear, Radial
from el_keras.sources.parts import Key, Part

if TYPE_CHECKING:
    from el_keras.data.labels import Labels
    from el_keras.sources.features import Features

_MOST_ALONE, _MOST_TOGETHER, _MOST_CODES = 24, 8, 6
_BINS = 4
_LEAST_EXPLAINED = 0.03  # in a very wide table; many weaker columns are what its linear part is for


class TellingColumns:
    """A part for each column alone, one for the columns together that plainly tell of the labels, and one
    for each column of whole numbers whose values tell more than their order.

    A column's expected share falls with the table's width, so in a wide table only those whose values explain
    some of the labels could gain one. The others are spared. A key is a way and then the columns.
    """

    def __init__(self, features: Features, items: Items, names: list[Hashable], source: str) -> None:
        self._features, self._items, self._names, self._source = features, items, names, source
        self._row_of = np.full(len(items), -1)
        self._row_of[features.item_set.positions_in(items)] = np.arange(len(features))
        self._parts: dict[Hashable, Part] = {}

    def keys(self, known: Labels | None) -> list[Hashable]:
        names, width = self._names, len(self._names)
        explained, size, codes = np.zeros(width), 1, list[Hashable]()
        if known is not None and np.sum(described := self._row_of[known.rows] >= 0) > 2:
            known = known.take(described)
            rows, size = self._row_of[known.rows], len(known.rows)
            explained = _explained(*self._bins(rows), width, known)[0]
            codes = self._codes(rows, known, explained)
        by_chance = (
            2 * np.log(width) + _BINS
        ) / size  # among so many columns of noise, one reaches about this
        least = max(1 - _MOST_ALONE / width, 0) * (by_chance + _LEAST_EXPLAINED)
        room = int(np.clip(_MOST_ALONE * np.sqrt(WIDE / width), _MOST_ALONE // 4, _MOST_ALONE))
        order = np.argsort(-explained, kind="stable")
        alone = order[explained[order] >= least][: room if width > 1 else 0]
        keys: list[Hashable] = [("alone", names[at]) for at in np.sort(alone)]
        together = np.sort(alone[explained[alone] > by_chance][:_MOST_TOGETHER])
        if 1 < len(together) <= width / 2:
            keys.append(("together", *(names[at] for at in together)))
        return keys + codes

    def part(self, key: Any) -> Part:
        if key not in self._parts:
            way, *names = key
            view = Columns(self._features, self._items, "codes" if way == "as categories" else "table", names)
            prior = Linear(view) if way == "as categories" else Radial(view, 0.75)
            own = Key(self._source, f"{', '.join(map(str, names))} {way}")
            self._parts[key] = Part(own, prior, min(2 / len(self._names), 1), str(own))
        return self._parts[key]

    @cached_property
    def _whole(self) -> list[int]:
        """The columns of whole numbers with more values than bins."""
        if sparse.issparse(table := self._features.table):
            return []
        plain = np.flatnonzero([dtype.kind in "iuf" for dtype in table.dtypes[self._names]])
        values = np.sort(
            values_of(table.iloc[:: 1 + len(table) // 2000], [self._names[at] for at in plain]), 0
        )
        return plain[
            ~(values % 1 > 0).any(axis=0) & (np.sum(np.diff(values, axis=0) > 0, axis=0) >= _BINS)
        ].tolist()

    def _codes(self, rows: np.ndarray, known: Labels, by_order: np.ndarray) -> list[Hashable]:
        if not self._whole:
            return []
        names = [self._names[at] for at in self._whole]
        table = self._features.table.iloc[rows]
        codes = np.column_stack([pd.factorize(table[name])[0] for name in names])
        by_value, error = _explained(*_indicators(codes), len(names), known)
        more = (by_value - by_order[self._whole]) / error
        best = np.argsort(-more, kind="stable")[:_MOST_CODES]
        return [
            ("as categories", names[at])
            for at in np.sort(best)
            if more[at] > np.sqrt(2 * np.log(2 * len(names)))
        ]

    def _bins(self, rows: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
        """A sparse matrix's columns have one bin each, for what is not zero."""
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
        return _indicators(codes)


def _indicators(codes: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Which bins each row is in, and each bin's column. The code -1 is in none."""
    counts, (at_row, at_column) = codes.max(axis=0) + 1, np.nonzero(codes >= 0)
    ends = at_row, (np.cumsum(counts) - counts)[at_column] + codes[at_row, at_column]
    bins = sparse.csr_array((np.ones(len(at_row)), ends), (len(codes), counts.sum()))
    return bins, np.repeat(np.arange(len(counts)), counts)


def _explained(
    bins: sparse.csr_array, column_of: np.ndarray, width: int, known: Labels
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's adjusted R squared by the means of its bins, and the standard error of that for noise."""
    targets = (known.targets - known.targets.mean(axis=0)) / known.units[1]
    size, counts, sums, by_column = (
        len(targets),
        bins.sum(axis=0),
        bins.T @ targets,
        selector(column_of, width),
    )
    others = size - by_column @ counts  # the items that are in none of a column's bins make one more
    between = by_column @ (np.sum(sums**2, axis=1) * reciprocal(counts))
    between += np.sum((by_column @ sums) ** 2, axis=1) * reciprocal(others)
    used = by_column @ (counts > 0) + (others > 0)
    free = np.maximum(size - used, 1)
    adjusted = 1 - (1 - between / (np.sum(targets**2) or np.inf)) * (size - 1) / free
    return np.where(used < size, np.maximum(adjusted, 0), 0), np.sqrt(2 * np.maximum(used, 1) / (free * size))


def _quantile_bins(values: np.ndarray) -> np.ndarray:
    ordered, filled = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0)
    cuts = np.take_along_axis(ordered, np.arange(1, _BINS)[:, None] * filled // _BINS, axis=0)
    # The least value has a bin of its own, so that a column that is mostly at its largest still has two.
    return np.where(np.isnan(values), -1, sum(values > cut for cut in cuts) + (values >= cuts[0]))
