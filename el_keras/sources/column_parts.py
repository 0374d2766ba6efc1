"""The parts of U that a table's numbers, dates and categories give, at any width."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.linalg import column_chunks
from el_keras.priors.attributes import Columns
from el_keras.priors.columns import WIDE, clipped, values_of
from el_keras.priors.kernels import Radial
from el_keras.sources.parts import Parts
from el_keras.sources.telling import TellingColumns

if TYPE_CHECKING:
    from el_keras.sources.features import Features

_LEAST_EXPECTED = 0.05  # of one way to compare columns; less is not worth its cost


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
    if names:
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
