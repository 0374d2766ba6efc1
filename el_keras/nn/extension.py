"""Rows for items that arrive after a layer was trained."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from el_keras.losses.base import EmbeddingLoss
from el_keras.priors.new_items import NewItems
from el_keras.sources.batch import Batch, checked_tables
from el_keras.sources.features import Features


class Extended(EmbeddingLoss):
    """Stands for the loss of a layer with new items: it names their rows, and says nothing of them."""

    def __init__(self, fitted: EmbeddingLoss, new_ids: list[Hashable]) -> None:
        self.fitted, self.new_ids = fitted, new_ids
        self.item_set = fitted.item_set.followed_by(new_ids)

    def refuse(self) -> NoReturn:
        raise ValueError(
            "A layer from `extend` only predicts, so leave it frozen. To train on the new items, build a "
            "layer on sources that hold them."
        )

    def value(self, embedding: np.ndarray) -> float:
        self.refuse()

    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        self.refuse()


@dataclass(frozen=True)
class _Asked(NewItems):
    """Notes which of its own tables the loss looks for, since a loaded layer no longer has its sources."""

    wanted: list[Features] = field(default_factory=list)

    def table_for(self, fitted: Features) -> tuple[np.ndarray, Any]:
        self.wanted.append(fitted)
        return super().table_for(fitted)


def extend(loss: EmbeddingLoss, table: np.ndarray, edges: Any, features: Any) -> tuple[Extended, np.ndarray]:
    """The loss and the table with the new items, each where it costs U least while all others hold still."""
    fitted, earlier = (loss.fitted, loss.new_ids) if isinstance(loss, Extended) else (loss, [])
    tables = checked_tables(features, [])
    batch = Batch(fitted.item_set).plus(edges, tables)[0]
    if again := [fitted.ids[row] for row in batch.moved] + [
        each for each in batch.added if each in loss.item_set
    ]:
        raise ValueError(
            f"The layer already has a row for {again[0]!r}. Pass the features of new items only; an edge "
            "must "
            "join one new node to another, or to one that the layer was built with."
        )
    given = batch.new_items(batch.rows)
    new = _Asked(given.ids, given.known, given.outgoing, given.incoming, given.features, given.among)
    placed = fitted.placing(table[: len(fitted.item_set)].astype(np.float64))(new)
    for each in tables:
        if not any(own.describes_like(each) for own in new.wanted):
            # Not an error, since a learned loss may have dropped a source that the user still passes.
            warnings.warn(f"The layer's loss reads none of the columns {each.columns[:8]}.", stacklevel=3)
    if len(lost := np.flatnonzero(~placed.any(axis=1))):
        warnings.warn(
            f"Nothing places {new.ids[lost[0]]!r} ({len(lost)} such items in all), so its vector is zero.",
            stacklevel=3,
        )
    return Extended(fitted, earlier + new.ids), np.vstack([table, placed.astype(table.dtype)])
