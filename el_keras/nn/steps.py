"""The constraint's step on one layer's variables, for as long as one training run lasts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from el_keras.losses import QuadraticLoss
from el_keras.nn import internals
from el_keras.nn.projection import FIRST_MULTIPLIER, Projection
from el_keras.nn.spreading import Spreader
from el_keras.nn.stored_loss import MissingLoss


def read(variable: Any) -> np.ndarray:
    """A copy of the variable, in single precision at least."""
    values = ops.convert_to_numpy(variable)
    fresh = values.flags.owndata and values.flags.writeable
    return values.astype(np.float64 if values.dtype == np.float64 else np.float32, copy=not fresh)


def updates_of(optimizer: Any) -> int:
    """Batches whose gradient is only accumulated, or is dropped by loss scaling, do not count."""
    return int(ops.convert_to_numpy(optimizer.iterations))


class Step(ABC):
    """`prepare` comes before the optimiser's updates, and `take` after them."""

    def __init__(self, layer: Any, optimizer: Any) -> None:
        self.layer, self.loss, self.optimizer = layer, layer.embedding_loss, optimizer
        if isinstance(self.loss, MissingLoss):
            self.loss.refuse()
        lookups = layer.training_state.lookups
        lookups.assign(np.zeros(lookups.shape, np.float32))
        self._updates = 0
        self._average: np.ndarray | None = None

    def prepare(self) -> None:
        self._updates = 0 if self.optimizer is None else updates_of(self.optimizer)
        average = internals.moving_average(self.optimizer, self.layer.embeddings)
        self._average = read(average) if average is not None and self._updates else None

    def take(self) -> None:
        updates = 1 if self.optimizer is None else updates_of(self.optimizer) - self._updates
        if not updates:
            return
        lookups = read(self.layer.training_state.lookups)
        if lookups[-1]:
            raise ValueError(
                f"{self.layer.name} expected ids that are whole numbers from 0 to {len(lookups) - 2}, and "
                f"training gave it {lookups[-1]:,.0f} others."
            )
        table = self._constrain(read(self.layer.embeddings), lookups[:-1] > 0)
        if table is None:
            return
        self.layer.embeddings.assign(table)
        if self.layer.embeddings.constraint is not None:
            self.layer.embeddings.assign(self.layer.embeddings.constraint(self.layer.embeddings))
        average = internals.moving_average(self.optimizer, self.layer.embeddings)
        if average is not None:
            # The optimiser has averaged tables that the constraint had not reached yet.
            table, kept = read(self.layer.embeddings), self.optimizer.ema_momentum**updates
            average.assign(table if self._average is None else kept * self._average + (1 - kept) * table)

    def value(self) -> float:
        return self.loss.value(read(self.layer.embeddings))

    @abstractmethod
    def _constrain(self, proposed: np.ndarray, looked_up: np.ndarray) -> np.ndarray | None:
        """The table under the constraint, or None to leave it."""

    def _check_finite(self, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise ValueError(f"Training diverged: {self.layer.name} holds a NaN or an infinite value.")


class ProximalStep(Step):
    """Algorithm 2's step, which follows each update."""

    def __init__(
        self, layer: Any, optimizer: Any, projection: Projection, risk: Callable[[np.ndarray], float]
    ) -> None:
        super().__init__(layer, optimizer)
        if isinstance(optimizer, keras.optimizers.Ftrl):
            raise ValueError(
                f"Ftrl rebuilds the table of {layer.name} at each update, which undoes Algorithm 2's step. "
                "Use EmbeddingProjection() without lambda2 or budget, or another optimiser, such as Adagrad."
            )
        if projection.budget and layer.embeddings.constraint is not None:
            raise ValueError(
                f"A budget and the embeddings_constraint of {layer.name} would undo each other; use lambda2."
            )
        self._projection, self._risk = projection, risk
        self._previous: np.ndarray | None = None

    def prepare(self) -> None:
        super().prepare()
        if self._projection.needs_previous:
            self._previous = read(self.layer.embeddings)
        if self._average is not None and self._projection.budget and isinstance(self.loss, QuadraticLoss):
            # An earlier fit may have left an average beyond this budget.
            self._average = self.loss.project(self._average, self._projection.budget)

    def _constrain(self, proposed: np.ndarray, looked_up: np.ndarray) -> np.ndarray:
        self._check_finite(proposed)
        previous = proposed if self._previous is None else self._previous
        multiplier = float(read(self.layer.multiplier))
        table, reached = self._projection(self.loss, previous, proposed, multiplier, self._risk)
        if reached != multiplier:
            self.layer.multiplier.assign(reached)
        return table


class SpreadingStep(Step):
    """The default step, which may follow any number of updates."""

    def __init__(self, layer: Any, optimizer: Any) -> None:
        super().__init__(layer, optimizer)
        state = layer.training_state
        if state.spreader is None or state.spreader.loss is not self.loss:
            state.spreader = Spreader(self.loss)
        self._spreader: Spreader = state.spreader
        self._spreader.restart()

    def prepare(self) -> None:
        super().prepare()
        self._before = read(self.layer.embeddings)

    def value(self) -> float:
        return self._spreader.value(read(self.layer.embeddings))

    def _constrain(self, proposed: np.ndarray, looked_up: np.ndarray) -> np.ndarray | None:
        # Weight decay moves rows that no sample holds, and a sample of weight zero moves none. A model
        # that reads the table without `training=True` counts no lookups, and then the moves must tell.
        rows = np.flatnonzero(looked_up) if looked_up.any() else np.arange(len(proposed))
        moved = proposed[rows]
        self._check_finite(moved)
        seen = rows[(moved != self._before[rows]).any(axis=1)]
        if not len(seen):
            return None
        first = read(self.layer.multiplier) == np.float32(FIRST_MULTIPLIER)
        table, strength = self._spreader(None if first else self._before, proposed, seen)
        # The multiplier also tells later steps that this one was taken, so it must leave its first value.
        self.layer.multiplier.assign(strength * (1.001 if np.isclose(strength, FIRST_MULTIPLIER) else 1))
        if first:
            self._average = None
        return table
