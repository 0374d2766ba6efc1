"""The constraint's step on one layer's variables, for as long as one training run lasts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from el_keras.losses import QuadraticLoss
from el_keras.nn import internals
from el_keras.nn.access import Access
from el_keras.nn.extension import Extended
from el_keras.nn.projection import FIRST_MULTIPLIER, Projection
from el_keras.nn.spreading import Spreader
from el_keras.nn.stored_loss import MissingLoss


class Step(ABC):
    """`prepare` comes before the optimiser's updates, and `take` after them."""

    def __init__(self, layer: Any, optimizer: Any, access: Access) -> None:
        self._read, self._borrow, self._write = access.read, access.borrow, access.write
        self.layer, self.loss, self.optimizer = layer, layer.embedding_loss, optimizer
        if isinstance(self.loss, MissingLoss | Extended):
            self.loss.refuse()
        layer.training_state.bad_ids.assign(0.0)
        self._updates = 0
        self._average: np.ndarray | None = None

    def prepare(self) -> None:
        self._updates = 0 if self.optimizer is None else int(self._read(self.optimizer, "iterations"))
        average = internals.moving_average(self.optimizer, self.layer.embeddings)
        self._average = self._read(average) if average is not None and self._updates else None

    def take(self) -> None:
        # Batches whose gradient is only accumulated, or is dropped by loss scaling, are no updates.
        updates = (
            1 if self.optimizer is None else int(self._read(self.optimizer, "iterations")) - self._updates
        )
        if not updates:
            return
        if bad := float(self._read(self.layer.training_state.bad_ids)):
            raise ValueError(
                f"{self.layer.name} expected ids that are whole numbers from 0 to "
                f"{self.layer.input_dim - 1}, and training gave it {bad:,.0f} others."
            )
        table = self._constrain(self._borrow(self.layer.embeddings))
        if table is None:
            return
        self._write(self.layer.embeddings, table)
        if self.layer.embeddings.constraint is not None:
            self.layer.embeddings.assign(self.layer.embeddings.constraint(self.layer.embeddings))
        average = internals.moving_average(self.optimizer, self.layer.embeddings)
        if average is not None:
            # The optimiser has averaged tables that the constraint had not reached yet.
            table, kept = self._read(self.layer.embeddings), self.optimizer.ema_momentum**updates
            average.assign(table if self._average is None else kept * self._average + (1 - kept) * table)

    def value(self) -> float:
        return self.loss.value(self._read(self.layer.embeddings))

    def sources(self) -> list[tuple[Any, str]] | None:
        """What the step needs after each update, as `Access.read` names it."""
        return []

    @abstractmethod
    def _constrain(self, proposed: np.ndarray) -> np.ndarray | None:
        """The table under the constraint, or None to leave it."""

    def _check_finite(self, values: np.ndarray) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            quick = np.isfinite(np.vdot(values, values))  # several times faster, but it may overflow
        if not (quick or np.isfinite(values).all()):
            raise ValueError(f"Training diverged: {self.layer.name} holds a NaN or an infinite value.")


class ProximalStep(Step):
    """Algorithm 2's step, which follows each update."""

    def __init__(
        self,
        layer: Any,
        optimizer: Any,
        access: Access,
        projection: Projection,
        risk: Callable[[np.ndarray], float],
    ) -> None:
        super().__init__(layer, optimizer, access)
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
            self._previous = self._read(self.layer.embeddings)
        if self._average is not None and self._projection.budget and isinstance(self.loss, QuadraticLoss):
            # An earlier fit may have left an average beyond this budget.
            self._average = self.loss.project(self._average, self._projection.budget)

    def sources(self) -> list[tuple[Any, str]] | None:
        """None if the step also computes on tensors, which it cannot do inside a running graph."""
        layer = self.layer
        if self._projection.armijo or self.optimizer.use_ema or layer.embeddings.constraint is not None:
            return None
        variables = layer.embeddings, layer.multiplier, layer.training_state.bad_ids
        return [*((each, "value") for each in variables), (self.optimizer, "iterations")]

    def _constrain(self, proposed: np.ndarray) -> np.ndarray:
        self._check_finite(proposed)
        previous = proposed if self._previous is None else self._previous
        multiplier = float(self._read(self.layer.multiplier))
        table, reached = self._projection(self.loss, previous, proposed, multiplier, self._risk)
        if reached != multiplier:
            self._write(self.layer.multiplier, reached)
        return table


class SpreadingStep(Step):
    """The default step, which may follow any number of updates."""

    def __init__(self, layer: Any, optimizer: Any, access: Access) -> None:
        super().__init__(layer, optimizer, access)
        state = layer.training_state
        if state.spreader is None or state.spreader.loss is not self.loss:
            state.spreader = Spreader(self.loss)
        self._spreader: Spreader = state.spreader
        self._spreader.restart()
        state.reached.clear()

    def prepare(self) -> None:
        super().prepare()
        self._before = self._read(self.layer.embeddings)

    def value(self) -> float:
        return self._spreader.value(self._read(self.layer.embeddings))

    def _constrain(self, proposed: np.ndarray) -> np.ndarray | None:
        rows = self.layer.training_state.reached.rows()
        if rows is None:  # the model reads the table past the layer, and so the moves must tell
            rows = np.arange(len(proposed))
        moved = proposed[rows]
        self._check_finite(moved)
        seen = rows[(moved != self._before[rows]).any(axis=1)]
        if not len(seen):
            return None
        first = self._read(self.layer.multiplier) == np.float32(FIRST_MULTIPLIER)
        table, strength = self._spreader(None if first else self._before, proposed, seen)
        # The multiplier also tells later steps that this one was taken, so it must leave its first value.
        self.layer.multiplier.assign(strength * (1.001 if np.isclose(strength, FIRST_MULTIPLIER) else 1))
        if first:
            self._average = None
        return table
