"""What a full fit has learned of U, in a form that outlives its items, so that an update can fit under it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from el_keras.sources.parts import Key
from el_keras.sources.table_kernel import ColumnWeights


@dataclass(frozen=True)
class KernelWeights:
    """The parts' shares of the labels' variance, and beside them the noise's."""

    shares: dict[Key, float]
    noise: float
    chosen_by: np.ndarray  # the rows of the items whose labels they were learned from
    mean_weight: float = 0.0  # of the prior mean
    columns: dict[str, ColumnWeights] = field(default_factory=dict)  # by the source that is a table

    def by_column(self) -> dict[str, float]:
        """Each table's share, divided as the weights of its inputs are."""
        found: dict[str, float] = {}
        for source, own in self.columns.items():
            share = sum(self.shares.get(Key(source, how), 0.0) for how in ("linear", "radial"))
            weights = share * softmax(own.logarithms[: len(own.names)])
            found |= dict(zip((f"{source}: {name}" for name in own.names), weights.tolist(), strict=True))
        return found


@dataclass(frozen=True)
class Selection:
    """A label must not judge weights that it helped to choose, so each fold's are kept beside the model's."""

    weights: list[KernelWeights]  # those of the folds, and last the model's; none if no blocks gave any
    others: bool  # whether U had a loss whose shares no blocks gave; those are tried again
    variants: list[Hashable]
    self_training: bool
    supervised: bool  # whether a part that is made from the labels had a share
    items: int
    labels: int

    def on_rows(self, rows: np.ndarray) -> Selection:
        """For today's items. `rows` has each earlier item's row among them, or -1."""
        moved = (rows[each.chosen_by] for each in self.weights)
        weights = [
            replace(each, chosen_by=chosen[chosen >= 0])
            for each, chosen in zip(self.weights, moved, strict=True)
        ]
        return replace(self, weights=weights)
