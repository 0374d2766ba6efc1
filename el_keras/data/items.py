"""The set S of items: ids of any hashable type, each with its row in the embedding."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd


def as_array(values: Any) -> np.ndarray:
    """Also takes a PyTorch tensor that is on a GPU or carries a gradient."""
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def as_list(ids: Any) -> list[Any]:
    """Flatten a sequence, a column or a one-column table of ids. A tuple inside it is one id."""
    if isinstance(ids, str | bytes) or not (isinstance(ids, Iterable) or hasattr(ids, "__array__")):
        raise ValueError(f"Expected a sequence of ids; received the single value {ids!r}.")
    if hasattr(ids, "__array__"):
        ids = as_array(ids) if hasattr(ids, "detach") else ids
        plain = isinstance(ids, np.ndarray) and ids.dtype.kind in "iuU"
        array = np.asarray(ids, dtype=None if plain else object)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise ValueError(f"Expected one id for each sample; received an array of shape {array.shape}.")
        ids = array.tolist()
    elif hasattr(ids, "tocsr"):
        raise ValueError("Expected a sequence of ids; received a sparse matrix.")
    ids = list(ids)
    if set(map(type, ids)) <= {int, str}:
        return ids
    flat = [item[0] if isinstance(item, list) and len(item) == 1 else item for item in ids]
    return [item.item() if isinstance(item, np.number | np.str_ | np.bool_) else item for item in flat]


class Items:
    """Distinct ids in a fixed order. Without `ids` they are the row numbers, and `named` is false."""

    def __init__(self, size: int, ids: Any = None) -> None:
        self.named = ids is not None
        self.ids: list[Hashable] = as_list(ids) if self.named else list(range(size))
        if len(self.ids) != size:
            raise ValueError(f"Expected {size} ids, one for each row; received {len(self.ids)}.")
        if size == 0:
            raise ValueError("There must be at least one item; received none.")
        if self.named:
            self._check_distinct()

    def _check_distinct(self) -> None:
        for item in (item for item in self.ids if type(item) not in (int, str)):
            if not isinstance(item, Hashable):
                raise ValueError(f"Ids must be hashable; received {item!r}.")
            if is_missing(item):
                raise ValueError(f"An id is missing: received {item!r}.")
        if len(self._row_of) < len(self.ids):
            repeated = next(item for row, item in enumerate(self.ids) if self._row_of[item] != row)
            raise ValueError(f"Ids must be distinct; {repeated!r} is a duplicate.")

    @cached_property
    def _row_of(self) -> Mapping[Hashable, int]:
        return {item: row for row, item in enumerate(self.ids)} if self.named else _RowNumbers(len(self))

    @property
    def given_ids(self) -> list[Hashable] | None:
        """What rebuilds these items: the ids, or None for row numbers."""
        return self.ids if self.named else None

    def get_config(self) -> dict[str, Any]:
        return {"size": len(self), "ids": self.given_ids}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Items:
        return cls(**config)

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, item: Hashable) -> bool:
        return item in self._row_of

    def rows(self, ids: Any) -> np.ndarray:
        """The row of each id."""
        wanted = as_list(ids)
        if wanted and isinstance(wanted[0], bool) and not isinstance(self.ids[0], bool):
            raise ValueError(
                "Expected ids; received a boolean mask. Pass the ids that it selects: np.array(ids)[mask]."
            )
        if (
            not self.named
            and set(map(type, wanted)) == {int}
            and min(wanted) >= 0
            and max(wanted) < len(self)
        ):
            return np.array(wanted, dtype=np.intp)
        try:
            return np.array([self._row_of[item] for item in wanted], dtype=np.intp)
        except TypeError:
            raise ValueError("Expected one hashable id for each sample; received nested lists.") from None
        except KeyError:
            unknown = [item for item in wanted if isinstance(item, Hashable) and item not in self]
            more = f" (and {len(unknown) - 1} more)" if len(unknown) > 1 else ""
            same_text = [item for item in self.ids if str(item) == str(unknown[0]).removesuffix(".0")]
            remedy = f" Convert your ids to {type(same_text[0]).__name__}." if same_text else ""
            raise ValueError(
                f"Unknown id {unknown[0]!r}{more}: it is not among the {len(self)} items, "
                f"whose ids look like {self.ids[0]!r}.{remedy}"
            ) from None

    def find(self, ids: Sequence[Hashable]) -> np.ndarray:
        """The row of each id, or -1."""
        return np.array([self._row_of.get(item, -1) for item in ids], np.intp)

    def union(self, other: Items) -> Items:
        """These items, then the other's new ones. Beside ids, row numbers are ids too, and come first."""
        if other is self or (self.named == other.named and self.ids == other.ids):
            return self
        if not (self.named or other.named):
            raise ValueError(
                f"Cannot match {len(self)} items with {len(other)} by position; give both sources their ids."
            )
        if not (self.named and other.named):
            rows, named = (other, self) if self.named else (self, other)
            return rows.numbered_like([named]).union(named)
        new = [item for item in other.ids if item not in self]
        if len(new) == len(other):
            same_kind = type(self.ids[0]) is type(other.ids[0])
            raise ValueError(
                f"The two sources share no id: one has {self.ids[0]!r}, the other {other.ids[0]!r}."
                + ("" if same_kind else " Convert them to one type.")
            )
        return Items(len(self) + len(new), self.ids + new) if new else self

    def numbered_like(self, others: Sequence[Items]) -> Items:
        """These rows, with their numbers for ids, written as the others write them: as numbers or as text."""
        for spelled in (int, str):
            rows = Items(len(self), list(map(spelled, range(len(self)))))
            shared = [(each, sum(item in rows for item in each.ids)) for each in others]
            for each, count in shared:
                rows.check_counts_like(each, spelled)
                if 0 < count < len(each) == len(self):
                    raise ValueError(
                        "One source has no ids, and another has as many items, whose ids are only partly its "
                        "row numbers. They could be matched by position or by number; give both ids."
                    )
            if any(count for _, count in shared):
                return rows
        raise ValueError(
            f"One source has {len(self):,} rows and no ids, and another has ids such as "
            f"{others[0].ids[0]!r}. "
            "Say which item each row is, with ids=; if the rows are in the other source's order, "
            "ids=other.ids."
        )

    def check_counts_like(self, other: Items, spelled: type = int) -> None:
        """Refuses ids that count from 1 beside these, if they count from 0."""
        size = len(self)
        if is_off_by_one(self._row_of, other._row_of, spelled):
            raise ValueError(
                f"One source's rows are numbered from 0 to {size - 1}, and another's ids run from 1 to "
                f"{size}. If row 0 is item 1, give the rows ids=range(1, {size + 1}); if not, give the other "
                "source the id 0 too."
            )

    def positions_in(self, union: Items) -> np.ndarray:
        """Where these items stand in a result of `union`."""
        return union.rows(self.ids) if self.named else np.arange(len(self))

    def rows_for(self, union: Items) -> np.ndarray:
        """For each item of a result of `union` its row here, or -1."""
        rows = np.full(len(union), -1)
        rows[self.positions_in(union)] = np.arange(len(self))
        return rows

    def followed_by(self, ids: list[Hashable]) -> Items:
        """These items and then some others, without a copy of these."""
        return _Followed(self, ids)


class _RowNumbers(Mapping[Hashable, int]):
    """Each row number is its own row, which takes no table to find."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __getitem__(self, item: Hashable) -> int:
        # As in a dict, 2.0 finds 2: a number that equals a small whole one has it for its hash.
        if 0 <= (row := hash(item)) < self._size and row == item:
            return row
        raise KeyError(item)

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._size))

    def __len__(self) -> int:
        return self._size


class _Followed(Items):
    def __init__(self, first: Items, later: list[Hashable]) -> None:
        self.named, self._first, self._later = True, first, later

    @cached_property
    def ids(self) -> list[Hashable]:  # type: ignore[override]
        return self._first.ids + self._later

    @cached_property
    def _row_of(self) -> Mapping[Hashable, int]:
        later = {item: row for row, item in enumerate(self._later, len(self._first))}
        return ChainMap(self._first._row_of, later)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self._first) + len(self._later)

    def followed_by(self, ids: list[Hashable]) -> Items:
        return _Followed(self._first, self._later + ids)


def is_off_by_one(rows: Collection[Any], ids: Collection[Any], spelled: type = int) -> bool:
    """Whether `rows` are the numbers 0 to n - 1, and `ids` lie in 1 to n and reach n."""
    last = spelled(len(rows))
    if spelled(0) in ids or last not in ids or not all(spelled(row) in rows for row in range(len(rows))):
        return False
    return all(item in rows or item == last for item in ids)


def index_ids(size: int, *given: Any) -> list[Hashable] | None:
    """The indexes of these Series or DataFrames one after another, if they name all `size` rows apart."""
    indexes = [each.index for each in given if isinstance(each, pd.Series | pd.DataFrame)]
    ids = [item for index in indexes for item in index.to_flat_index().dropna().tolist()]
    return ids if len(set(ids)) == size else None


def counts_rows(index: pd.Index) -> bool:
    """Whether this may be the index that a table gets which has none, also after rows were dropped or moved.

    pandas gives it whole numbers and no name; `read_nodes` gives the same as text.
    """
    if index.name is not None:
        return False
    return index.dtype.kind in "iu" or (
        index[:1].tolist() == ["0"] and index.tolist() == list(map(str, range(len(index))))
    )


def is_missing(value: Any) -> bool:
    """True for None, NaN and pandas' missing values."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True
