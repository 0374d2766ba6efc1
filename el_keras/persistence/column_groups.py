"""The views of a table's columns as files of version 3 hold them: by the name of a group, or one column."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items
from el_keras.linalg import column_chunks
from el_keras.priors.attributes import Columns
from el_keras.priors.columns import Coordinates, Counts, Group, TableEncoding, values_of
from el_keras.sources.features import Features

_WIDE = 32


class Attributes(Columns):
    def __init__(self, features: Features, items: Items, group: str) -> None:
        self.features, self.item_set, self._name = features, items, group

    @cached_property
    def group(self) -> Group:
        features = self.features
        return _groups(features.table.drop(columns=features.text) if features.text else features.table)[
            self._name
        ]

    @property
    def columns(self) -> list[Any]:
        return self.group.columns

    def get_config(self) -> dict[str, Any]:
        return {"features": self.features, "items": self.item_set, "group": self._name}


class Column(Columns):
    def __init__(self, features: Features, items: Items, column: Any) -> None:
        super().__init__(features, items, "table", [column])

    def get_config(self) -> dict[str, Any]:
        return {"features": self.features, "items": self.item_set, "column": self.names[0]}


class _Vectors:
    """Around their plain mean."""

    directional = True

    def __init__(self, table: pd.DataFrame, columns: Sequence[Hashable]) -> None:
        self.columns = list(columns)
        values = values_of(table, self.columns)
        self._centre = np.nanmean(values, axis=0)
        extremes = np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])
        self._spread = float(np.nanmax(np.abs(extremes - self._centre))) or 1.0

    def encode(self, table: pd.DataFrame) -> Coordinates:
        values = values_of(table, self.columns) - self._centre
        values /= self._spread
        return np.nan_to_num(values, copy=False), None


def _groups(table: Any) -> dict[str, Group]:
    """The groups of a DataFrame's or a wide sparse matrix's columns."""
    if sparse.issparse(table):
        return {"sparse attributes": Counts(table, range(table.shape[1]))}
    groups: dict[str, Group] = {}
    numeric = [column for column, dtype in table.dtypes.items() if dtype.kind in "biuf"]
    if len(numeric) > _WIDE:
        names, values = pd.Index(numeric, tupleize_cols=False), values_of(table, numeric)
        rare, binary = (values != 0).mean(axis=0) < 0.25, np.isin(values, (0, 1)).all(axis=0)
        counted = (values >= 0).all(axis=0) & (rare | binary)
        if (counted & rare & values.any(axis=0)).sum() > _WIDE:
            groups["sparse attributes"] = Counts(table, names[counted])
            names, values = names[~counted], values[:, ~counted]
        # A few columns at a time, since pandas makes several copies.
        parts = column_chunks(len(names), len(values))
        spreads = np.hstack([[], *(pd.DataFrame(values[:, part]).std().to_numpy() for part in parts)])
        del values
        varied = spreads > 0
        if varied.sum() > _WIDE and spreads[varied].max() < 5 * np.median(spreads[varied]):
            groups["vectors"] = _Vectors(table, names[varied])
    taken = {column for group in groups.values() for column in group.columns}
    if rest := [column for column in table.columns if column not in taken]:
        groups["attributes"] = TableEncoding(table, rest)
    return groups
