"""Finds a model's items among today's: by id, or where the ids are only row numbers, by the rows' content."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from el_keras import _checks
from el_keras.data.items import Items
from el_keras.learn.matching import items_of
from el_keras.model.model import Model
from el_keras.priors.columns import as_categories, as_numbers, kind_of
from el_keras.sources.source import Source
from el_keras.sources.tables.source import Tables

_BY_CHANCE = 0.05
_IN_ORDER = 0.9


def followed(
    model: Model, earlier: Sequence[Any], given: Sequence[Any], gone: str | None, allow_missing: bool
) -> tuple[list[Any], Items, np.ndarray]:
    """Today's sources and their items; and the row among those of each of the model's items, or -1.

    `earlier` are the model's sources with its batch. The last two arguments are those of `update`.
    """
    _checks.one_of("gone", gone, (None, "drop", "keep"))
    twins = [_twin(each, given[:at], earlier) for at, each in enumerate(given)]
    today = [
        each if twin is None else each._after(twin, allow_missing)
        for each, twin in zip(given, twins, strict=True)
    ]
    items, known = items_of(today), model.items
    by_content = _are_numbered([*earlier, *today])
    moved = (
        _by_content(_hashes(earlier, known), _hashes(today, items), known, items)
        if by_content
        else items.find(known.ids)
    )
    if gone == "keep":
        names = _names_for(known, moved, items)
        today = [
            each if twin is None else each._with_earlier(twin, names)
            for each, twin in zip(today, twins, strict=True)
        ]
        items = items_of(today)
        moved = items.find(list(names.values()))
    _tell_of_gone(moved[np.unique(model.labels.rows)], gone, by_content)
    return today, items, moved


def due_labels(model: Model, today: Sequence[Any]) -> pd.Series | None:
    """Where the model's tables were asked a question, the answers that it is to learn."""
    earlier, now = (
        [each for each in sources if isinstance(each, Tables) and each.schema.question]
        for sources in (model.sources, today)
    )
    if not (earlier and now):
        return None
    known = pd.Series(list(model.labels.y), [model.items.ids[row] for row in model.labels.rows])
    return now[0]._due(earlier[0], known)


def _twin(source: Any, before: Sequence[Any], earlier: Sequence[Any]) -> Source | None:
    """The earlier source of its kind with which it has the most columns in common; else by their order."""
    alike = [each for each in earlier if isinstance(source, Source) and type(each) is type(source)]
    place = sum(type(each) is type(source) for each in before)

    def likeness(other: Source) -> tuple[int, bool]:
        ours, theirs = (set(each._table.columns if each._table else ()) for each in (source, other))
        return len(ours & theirs), alike.index(other) == place

    return max(alike, key=likeness, default=None)


def _tell_of_gone(labelled: np.ndarray, gone: str | None, by_content: bool) -> None:
    lost = int(np.sum(labelled < 0))
    said = f"{lost:,} of the model's {len(labelled):,} labels belong to items that today's data lacks"
    if not by_content:
        said += ". Check that the ids are written alike"
    else:
        said += (
            ". Row numbers and an index without a name are no ids, so rows are known by their values where "
            "those tell them apart; give ids, or --id-column"
        )
    if 2 * lost > len(labelled) and gone != "drop":
        raise ValueError(
            f"{said}. Else say what to do: gone='keep' (--gone keep) adds today's "
            "items to the model's, and gone='drop' (--gone drop) drops those labels."
        )
    if lost:
        warnings.warn(
            f"{said}. Those labels are dropped; gone='keep' (--gone keep) keeps them.", stacklevel=4
        )


def _are_numbered(sources: Sequence[Any]) -> bool:
    """Whether all are tables, and some has only its row numbers for ids. A link would make them names."""
    tables = all(isinstance(each, Source) and each._contents() is not None for each in sources)
    return tables and any(each._numbered for each in sources)


def _hashes(sources: Sequence[Source], items: Items) -> pd.DataFrame:
    """A number for each cell, and a row for each item. A column that is all gaps says nothing."""
    found = {}
    for number, source in enumerate(sources):
        table, rows = source._contents(), source.item_set.positions_in(items)
        assert table is not None
        for name, column in table.dropna(axis=1, how="all").items():
            kind = kind_of(column)
            cells = as_categories(column) if kind == "category" else pd.Series(as_numbers(column, kind))
            if kind == "number":  # a file may keep it only to single precision
                cells = cells.astype(np.float32)
            found[f"{number} {name!r}"] = hashes = np.zeros(len(items), np.uint64)
            hashes[rows] = pd.util.hash_pandas_object(cells, index=False)
    return pd.DataFrame(found, range(len(items)))


def _by_content(then: pd.DataFrame, now: pd.DataFrame, known: Items, items: Items) -> np.ndarray:
    """A row is found again only by values that chance does not explain.

    It stays at its number if that still has its content, or else goes to the next free row with that content.
    Where nearly all have stayed, their order is evidence too, and any equal row has stayed. A row was edited
    in place if its number still has cells of it that tell it apart.
    """
    moved, same_id = np.full(len(then), -1), items.find(known.ids)
    columns = then.columns.intersection(now.columns)
    if columns.empty:
        return moved
    then, now = then[columns], now[columns]
    both, equal = (
        pd.concat([then, now]),
        (then.to_numpy() == now.to_numpy()[same_id]) & (same_id >= 0)[:, None],
    )
    # Of each earlier cell, how often the other rows have it; and so how many rows would agree by accident.
    counts = np.column_stack([then[name].map(both[name].value_counts()) for name in columns])
    shares = np.maximum(counts - 2, 0) / max(len(both) - 2, 1)
    keyed = not (then.duplicated().any() or now.duplicated().any())  # such as by a member and a date together
    distinct = keyed | (len(now) * shares.prod(axis=1) < _BY_CHANCE)
    in_order = equal.all(axis=1).sum() > _IN_ORDER * max(int(np.sum(same_id >= 0)), len(then) / 2)
    stayed = equal.all(axis=1) & (distinct | in_order)
    moved[stayed] = same_id[stayed]
    pairs = _occurrences(then[distinct & ~stayed]).merge(
        _occurrences(now.drop(moved[stayed])), on=["content", "copy"]
    )
    moved[pairs["row_x"]] = pairs["row_y"]
    recognised = len(now) * np.where(equal, shares, 1).prod(axis=1) < _BY_CHANCE
    edited = recognised & (equal.mean(axis=1) >= 0.5) & (moved < 0) & ~np.isin(same_id, moved)
    moved[edited] = same_id[edited]
    return moved


def _occurrences(hashes: pd.DataFrame) -> pd.DataFrame:
    content = pd.util.hash_pandas_object(hashes, index=False)
    return pd.DataFrame(
        {"row": hashes.index, "content": content, "copy": content.groupby(content).cumcount()}
    )


def _names_for(known: Items, moved: np.ndarray, items: Items) -> dict[Hashable, Hashable]:
    """Today's id for each earlier item. Where one that is gone had a number that is taken, they count on."""
    gone = [item for item, row in zip(known.ids, moved, strict=True) if row < 0]
    free = iter(gone)
    if any(item in items for item in gone):
        spelled = str if isinstance(items.ids[0], str) else int
        free = (name for name in map(spelled, count(len(items))) if name not in items)
    return {
        item: next(free) if row < 0 else items.ids[row] for item, row in zip(known.ids, moved, strict=True)
    }
