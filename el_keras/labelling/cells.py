"""The values behind reasons, in the data's own units: some items' as they now are, and the usual ones."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from el_keras.model.model import Model
from el_keras.priors.columns import frame_of
from el_keras.sources.features import Features
from el_keras.sources.new_rows import rows_of
from el_keras.sources.tables.scales import Scales
from el_keras.sources.tables.source import Tables

if TYPE_CHECKING:
    from el_keras.sources.tables.summarising import Summary

_MOST_ROWS, _MOST_SUMMARISED = 20_000, 2000  # that say what is usual


@dataclass(frozen=True)
class Aggregates:
    """Those of the related tables whose items are the rows of `items`."""

    items: str
    scales: Scales


def cells_of(
    model: Model, table: Features | Aggregates, names: list[Hashable], rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each item, with None where the table lacks it; and each column's usual value."""
    ids, cells = [model.items.ids[row] for row in rows], np.full((len(rows), len(names)), None)
    if isinstance(table, Features):
        found = _of_features(model, table, names, ids)
        some = frame_of(rows_of(table, _spaced(len(table), _MOST_ROWS)), names).drop(columns=table.text)
    else:
        found = _of_aggregates(model, table, ids)
        if table not in model.cache:
            source = _source_of(model, table)
            model.cache[table] = _summarised(source, table, _spaced(len(source), _MOST_SUMMARISED))
        some = model.cache[table]
    for places, frame in found:
        cells[places] = frame[names].astype(object)
    return cells, np.fromiter((_usual(some[name]) if name in some else None for name in names), object)


def _of_features(
    model: Model, fitted: Features, names: list[Hashable], ids: list[Hashable]
) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
    """Some places among `ids` with their rows. The later ones outrank the earlier."""
    for table in filter(None, [fitted, fitted.its_own(model.batch.tables)]):
        lines = table.item_set.find(ids)
        yield lines >= 0, frame_of(rows_of(table, lines[lines >= 0]), names)


def _of_aggregates(
    model: Model, table: Aggregates, ids: list[Hashable]
) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
    source = _source_of(model, table)
    fitted = source.item_set.find(ids)
    for newer in model.batch.related:
        lines = newer.items.find(ids)
        if newer.tables.database.items == table.items and np.any(lines >= 0):
            fitted[lines >= 0] = -1
            yield lines >= 0, _raw(newer.summaries(table.scales).values()).iloc[lines[lines >= 0]]
    if np.any(fitted >= 0):
        yield fitted >= 0, _summarised(source, table, fitted[fitted >= 0])


def _source_of(model: Model, table: Aggregates) -> Tables:
    return next(
        each for each in model.sources if isinstance(each, Tables) and each.schema.items == table.items
    )


def _summarised(source: Tables, table: Aggregates, rows: np.ndarray) -> pd.DataFrame:
    # Polars takes a while to load.
    from el_keras.sources.tables.summaries import Rows
    from el_keras.sources.tables.summarising import summaries_of

    return _raw(summaries_of(Rows(source.database), np.arange(len(rows)), table.scales, rows))


def _raw(summaries: Iterable[Summary]) -> pd.DataFrame:
    return pd.DataFrame({name: values for each in summaries for name, values in each.raw.items()})


def _spaced(size: int, most: int) -> np.ndarray:
    return np.arange(0, size, 1 + size // most)


def _usual(column: pd.Series) -> Any:
    """A median that is also an extreme, as a flag's is, would show no difference for most items."""
    if column.isna().all():
        return None
    if column.dtype.kind not in "iufmM":
        return column.value_counts().idxmax()
    median = column.quantile(0.5, "nearest")
    return column.mean() if median in (column.min(), column.max()) else median
