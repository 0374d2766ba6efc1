"""Finds copies among the labelled items, which must be held out together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.sources.columns import kind_of
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.items import Items

_MANY_VALUES = 20


def duplicates_among(sources: Sequence[Any], items: Items, rows: np.ndarray) -> np.ndarray:
    """A number for each of `rows`, shared by the samples of one item, and of items that are copies.

    Copies agree in every source, in a way that chance does not explain. Items that merely share their few
    categories, or hang on the same hub, are no copies: unlabelled items will have such company too.
    """
    keys, chance = np.zeros((len(items), 0), np.int64), np.full(len(items), float(len(items)))
    for source in sources:
        for codes, probability in _traits(source):
            column, where = np.full(len(items), -1), source.item_set.positions_in(items)
            column[where] = codes
            chance[where] *= probability
            keys = _numbered(np.column_stack([keys, column]))[:, None]
    own = np.where(chance[rows] < 0.5, -1, rows)
    return _numbered(np.column_stack([keys[rows], own]))


def _numbered(rows: np.ndarray) -> np.ndarray:
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0]


def _traits(source: Any) -> Iterator[tuple[np.ndarray, Any]]:
    """Numbers that are equal where items agree, each with the chance that another item agrees by accident."""
    if isinstance(source, Graph):
        both = sparse.hstack([source.weights, source.weights.T], "csr") if source.directed else source.weights
        yield _of_matrix(both)
    elif isinstance(source, Features) and sparse.issparse(source.table):
        yield _of_matrix(source.table)
    elif isinstance(source, Features):
        hashes, chance = np.zeros(len(source), np.uint64), np.ones(len(source))
        for name, column in source.table.items():
            codes, values = pd.factorize(column, use_na_sentinel=False)
            measured = len(values) > _MANY_VALUES and kind_of(column) == "number" and column.dtype.kind == "f"
            if name in source.text or (measured and (column % 1).any()):
                chance *= np.where(column.isna(), 1, 0)
            else:
                chance *= np.bincount(codes)[codes] / len(codes)
            hashes = pd.util.hash_array(hashes + codes.astype(np.uint64))
        yield pd.factorize(hashes)[0], chance


def _of_matrix(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    projected = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    return pd.factorize(projected)[0], np.diff(matrix.indptr) < 3
