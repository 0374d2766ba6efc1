"""The items' attributes and texts, checked once."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.sources.columns import WIDE, Group, Table, as_numbers, group_columns, kind_of
from el_keras.sources.encoders import as_encoder
from el_keras.sources.items import Items, as_array
from el_keras.sources.networks import node_table
from el_keras.sources.over_items import Fixed

FEWEST_ROWS = 20  # with fewer, values are distinct by chance


class Features(Fixed):
    """What is known of each item besides its links: numbers, categories, dates and texts.

    Nothing needs to be scaled, encoded or filled in. Items are matched with those of other sources by
    id, and may be missing from some.

    Parameters
    ----------
    table : DataFrame, array or SciPy sparse matrix
        A row for each item. A DataFrame may hold numbers, booleans, categories, dates and gaps.
    ids : sequence of hashable, optional
        One distinct id a row. The default is a DataFrame's index, or else the row numbers.
    text : str or list of str, optional
        The columns that hold free text. Any other column of strings is taken for categories.
    encoder : TextEncoder, name or object with `.encode(list of str)`, optional
        Also compares the texts by meaning.

    Examples
    --------
    >>> people = pd.DataFrame({"age": [31, None], "town": ["Ghent", "Oslo"]}, index=["ann", "bo"])
    >>> Features(people)
    Features(2 items, 2 columns)
    """

    def __init__(self, table: Any, ids: Any = None, text: Any = None, encoder: Any = None) -> None:
        self._store(table, ids, text, encoder)
        if not sparse.issparse(self.table) and len(self) >= FEWEST_ROWS:
            self._warn_of_ids()

    def _store(self, table: Any, ids: Any, text: Any, encoder: Any) -> None:
        table = as_array(table) if hasattr(type(table), "detach") else table
        table = table.to_frame() if isinstance(table, pd.Series) else table
        self.headed = isinstance(table, pd.DataFrame)
        ids = table.index.to_flat_index() if self.headed and ids is None else ids
        self.table = _as_table(table)
        self.item_set = Items(self.table.shape[0], ids)
        self.text: list[Hashable] = [] if text is None else [text] if np.isscalar(text) else list(text)
        if absent := [column for column in self.text if column not in self.columns]:
            raise ValueError(f"The text column {absent[0]!r} is not among {self.columns[:12]}.")
        if encoder is not None and not self.text:
            raise ValueError("An encoder needs texts; name their columns in text=[...].")
        self.encoder = None if encoder is None else as_encoder(encoder)
        self._check_finite()

    @property
    def ids(self) -> list[Hashable]:
        """The items, in the order of the rows."""
        return self.item_set.ids

    def __len__(self) -> int:
        return len(self.item_set)

    def __repr__(self) -> str:
        return f"Features({len(self)} items, {self.table.shape[1]} columns)"

    @cached_property
    def columns(self) -> list[Hashable]:
        return list(range(self.table.shape[1]) if sparse.issparse(self.table) else self.table.columns)

    @cached_property
    def groups(self) -> dict[str, Group]:
        """The columns, in groups that are each compared in their own way."""
        found = group_columns(self.table.drop(columns=self.text) if self.text else self.table)
        return {group.name: group for group in found}

    def alone(self, column: Hashable) -> Group:
        return Table(self.table[[column]])

    def describes_like(self, other: Features) -> bool:
        """Whether the other table says of its items some of what this one says of its own."""
        if self.headed and other.headed:
            return not set(self.columns).isdisjoint(other.columns)
        return self.columns == other.columns

    def table_like(self, other: Features) -> Any:
        """The other's table, as sparse or as dense as this one."""
        if sparse.issparse(self.table) == sparse.issparse(other.table):
            return other.table
        if sparse.issparse(self.table):
            return sparse.csr_array(np.nan_to_num(other.table.to_numpy(dtype=np.float64)))
        return pd.DataFrame(other.table.toarray())

    def _check_finite(self) -> None:
        if sparse.issparse(self.table):
            cells = self.table.tocoo()
            infinite = np.isinf(cells.data)
            found = [(cells.col[infinite][0], cells.row[infinite])] if infinite.any() else []
        elif self._is_one_finite_block():
            return
        else:
            found = [
                (name, rows)
                for name, column in self.table.items()
                if name not in self.text
                and kind_of(column) == "number"
                and len(rows := np.flatnonzero(np.isinf(as_numbers(column))))
            ]
        if found:
            column, rows = found[0]
            raise ValueError(
                f"The column {column} is infinite for the item {self.ids[rows[0]]!r}; use NaN for a gap."
            )

    def _is_one_finite_block(self) -> bool:
        """A pass over each column would take longer than all else that one new item needs."""
        first, *others = set(self.table.dtypes)
        plain = not others and isinstance(first, np.dtype) and first.kind in "biuf"
        return plain and not np.isinf(self.table.to_numpy()).any()

    def _warn_of_ids(self) -> None:
        for name, column in self.table.items():
            whole = column.dtype.kind in "iu"
            if name in self.text or not (whole or kind_of(column) == "category"):
                continue
            if not column.is_unique or column.hasnans:
                continue
            if not whole:
                warnings.warn(
                    f"Every item has another value in the column {name!r}, so it tells nothing as a "
                    "category. If it is an id, pass it as ids; if it is free text, name it in text.",
                    stacklevel=3,
                )
            elif (
                int(column.max()) - int(column.min()) < len(column)
                or "id" in str(name).lower().replace("_", " ").split()
                or column.tolist() == self.ids
            ):
                warnings.warn(
                    f"The column {name!r} looks like an id, and is used as a number. If the rows are sorted "
                    "by label it gives the label away; drop it, or pass it as ids.",
                    stacklevel=3,
                )

    def get_config(self) -> dict[str, Any]:
        return {
            "table": self.table,
            "headed": self.headed,
            "ids": self.item_set.given_ids,
            "text": self.text,
            "encoder": self.encoder,
        }

    @classmethod
    def from_networkx(cls, graph: Any, drop: Any = (), text: Any = None, encoder: Any = None) -> Features:
        """The attributes of a NetworkX graph's nodes. `Graph.from_networkx` takes its links.

        Parameters
        ----------
        graph : NetworkX graph
            An attribute that is a vector gives a column for each of its places.
        drop : str or list of str, optional
            Attributes to leave out, such as the one that is the label.
        text : str or list of str, optional
            As for `Features`.
        encoder : TextEncoder, name or object with `.encode`, optional
            As for `Features`.

        Examples
        --------
        >>> import networkx
        >>> graph = networkx.Graph()
        >>> graph.add_nodes_from([("ann", {"age": 31, "team": "red"}), ("bo", {"age": 45})])
        >>> Features.from_networkx(graph, drop="team")
        Features(2 items, 1 columns)
        """
        return cls(node_table(graph, [drop] if isinstance(drop, str) else list(drop)), None, text, encoder)

    @classmethod
    def unchecked(cls, table: Any, ids: Any = None, text: Any = None, encoder: Any = None) -> Features:
        """Without the warnings, which concern what a fit may learn from."""
        features = cls.__new__(cls)
        features._store(table, ids, text, encoder)
        return features

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Features:
        features = cls.unchecked(config["table"], config["ids"], config["text"], config["encoder"])
        features.item_set = Items(len(features), config["ids"])
        features.headed = bool(config["headed"])
        return features


def _as_table(table: Any) -> Any:
    """A copy: a DataFrame without an index of its own, or a sparse matrix if the table is that and wide."""
    if not (isinstance(table, pd.DataFrame) or sparse.issparse(table)):
        table = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
    if table.ndim != 2 or 0 in table.shape:
        raise ValueError(
            f"Expected a table with a row for each item and at least one column; received shape "
            f"{table.shape}."
        )
    if sparse.issparse(table) and table.shape[1] > WIDE:
        if table.dtype.kind == "c":
            raise ValueError("Expected real numbers; received complex ones.")
        matrix = sparse.csr_array(table, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.data[np.isnan(matrix.data)] = 0
        matrix.eliminate_zeros()
        return matrix
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table, copy=True)
    frame.columns = frame.columns.to_flat_index()
    if frame.columns.has_duplicates:
        raise ValueError(f"Two columns are named {frame.columns[frame.columns.duplicated()][0]!r}.")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.SparseDtype):
            frame[name] = frame[name].sparse.to_dense()
        elif isinstance(dtype, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
    return frame.reset_index(drop=True).infer_objects()
