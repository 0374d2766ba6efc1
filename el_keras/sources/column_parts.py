"""The parts of U that a table's numbers, dates and categories give, at any width."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.linalg import column_chunks
from el_keras.priors.attributes import Columns
from el_keras.priors.column_kernel import NamedColumns
from el_keras.priors.columns import AS_CATEGORIES, EMPTY, WIDE, Inputs, clipped, values_of
from el_keras.priors.kernels import Radial
from el_keras.sources.parts import Parts
from el_keras.sources.table_kernel import TableKernel

if TYPE_CHECKING:
    from el_keras.sources.features import Features

_LEAST_EXPECTED = 0.05  # of one way to compare columns
_MOST_COUNTS = 128  # of a table's counts, the commonest get a weight each; a rare one tells of too few items
_RELEVANCE = {EMPTY: 0.5, AS_CATEGORIES: 0.2}  # of these aspects of a column, beside its value


def add_column_parts(parts: Parts, features: Features) -> None:
    """Many columns of one kind are also counts or a vector, whose direction matters. The more there are, the
    less is expected of comparing them as a table's columns, each on its own scale."""
    table, names = features.table, [name for name in features.columns if name not in features.text]
    counted, vector = (names, []) if sparse.issparse(table) else _counts_and_vector(table, names)
    many = {*counted, *vector}
    as_table = min((WIDE / max(len(many), 1)) ** 2, 1)
    for name, kind, columns in (("sparse attributes", "counts", counted), ("vectors", "vectors", vector)):
        view = Columns(features, parts.items, kind, columns)
        if columns and 1 - as_table >= _LEAST_EXPECTED and view.points.variance:
            parts.add_kernels(name + parts.suffix, "", view, 1 - as_table)
            sizes = Columns(features, parts.items, "sizes", columns)  # which the direction leaves out
            parts.add(name + parts.suffix, "size", Radial(sizes, 0.75), (1 - as_table) / 4, "size")
            if as_table <= 0.5:
                parts.add_attributes(name + parts.suffix, view, directional=True)

    rare = _rare(features, counted)
    view = Columns(features, parts.items, "inputs", [name for name in names if name not in rare])
    if not view.names or not view.points.variance:
        return
    assert isinstance(view.group, Inputs)
    columns, aspects = map(list, zip(*view.group.inputs, strict=True))
    relevance = [
        _RELEVANCE.get(aspect, 1.0) * (max(as_table, _LEAST_EXPECTED) if column in many else 1.0)
        for column, aspect in view.group.inputs
    ]
    plain = names if as_table > 0.5 else [name for name in names if name not in many]
    expected = 1.0 if len(many) < len(names) else max(as_table, _LEAST_EXPECTED)
    kernel = TableKernel(
        NamedColumns(view, columns, aspects, view.group.levels), np.array(relevance), expected
    )
    over_links = Columns(features, parts.items, "table", plain) if plain else None
    parts.add_table("attributes" + parts.suffix, kernel, over_links)


def _rare(features: Features, counted: list[Hashable]) -> set[Hashable]:
    if len(counted) <= _MOST_COUNTS:
        return set()
    table = features.table if sparse.issparse(features.table) else features.table[counted].fillna(0)
    filled = np.asarray((table != 0).sum(axis=0))
    return {counted[at] for at in np.argsort(-filled, kind="stable")[_MOST_COUNTS:]}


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
