"""The callback that applies the embedding constraint after each update of the optimiser."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np

from el_keras import _checks
from el_keras.nn.layer import ConstrainedEmbedding
from el_keras.nn.network import soft_threshold
from el_keras.nn.projection import Projection


class EmbeddingProjection(keras.callbacks.Callback):
    """Algorithm 2's step for the `ConstrainedEmbedding` layers of a model.

    The optimiser moves X to Y. Then Z minimises |Z - Y|^2 / 2 + lambda2 * U(Z) (23), or is the
    nearest point with U(Z) <= budget (22), and X becomes X + step * (Z - X). With SGD(1.0),
    Y = X - gradient, as in the paper. Each epoch's logs get U(X) as "embedding_loss", which the
    history and the callbacks listed after this one can read.

    Parameters
    ----------
    lambda2, budget : float
        Exactly one of them. A loss that is not convex meets a budget by dual ascent on lambda2.
    step : float in (0, 1] or "armijo", default=1
    data : (x, y) or (x, y, sample_weight)
        The samples on which Armijo's rule measures the loss; Keras shows a callback no batches.
    lambda1 : float, default=0
        The L1 penalty (19) on the model's kernels and biases, by soft thresholding.
    layers : sequence of ConstrainedEmbedding or of their names, optional
        The layers to constrain. The default is all that are trainable.
    """

    def __init__(
        self,
        lambda2: float | None = None,
        *,
        budget: float | None = None,
        step: float | str = 1.0,
        data: Any = None,
        lambda1: float = 0.0,
        layers: Sequence[Any] | None = None,
    ) -> None:
        super().__init__()
        self._projection = Projection(lambda2, budget, step)
        self._lambda1 = _checks.positive("lambda1", lambda1, or_zero=True)
        if self._projection.armijo and not isinstance(data, tuple | list):
            raise ValueError("step='armijo' measures the loss, so it needs data=(x, y).")
        self._data = data
        self._wanted = None if layers is None else [getattr(layer, "name", layer) for layer in layers]
        self._forget()

    def _forget(self) -> None:
        self._layers: list[Any] = []
        self._before: list[np.ndarray] = []
        self._updates: list[int] = []

    def on_train_begin(self, logs: Any = None) -> None:
        self._forget()
        if self.model.steps_per_execution != 1:
            raise ValueError(
                f"steps_per_execution={self.model.steps_per_execution} calls callbacks after only some "
                "updates, and the projection must follow each one. Compile with steps_per_execution=1."
            )
        found = [layer for layer in self.model._flatten_layers() if isinstance(layer, ConstrainedEmbedding)]
        if not found:
            raise ValueError(
                "EmbeddingProjection expected a model with a ConstrainedEmbedding layer; it has none."
            )
        for name in self._wanted or ():
            _checks.one_of("layers", name, [layer.name for layer in found])
        self._layers = [
            layer
            for layer in found
            if layer.trainable and (self._wanted is None or layer.name in self._wanted)
        ]
        self._shared = len(found) > 1

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        for layer in self._layers:
            layer._projected = True
        self._updates = [self._count(layer.embeddings) for layer in self._layers]
        if self._projection.needs_previous:
            self._before = [layer.embeddings.numpy() for layer in self._layers]

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        updated = False
        for number, layer in enumerate(self._layers):
            if not layer._projected:
                raise ValueError(
                    f"Two EmbeddingProjection callbacks constrain {layer.name}; give each its own `layers`."
                )
            layer._projected = False
            if self._count(layer.embeddings) == self._updates[number]:
                continue  # the gradient is still accumulating
            proposed, updated = layer.embeddings.numpy(), True
            if not np.isfinite(proposed).all():
                raise ValueError(f"Training diverged: {layer.name} holds a NaN or an infinite value.")
            previous = self._before[number] if self._before else proposed
            table, multiplier = self._projection(
                layer.embedding_loss,
                previous,
                proposed,
                float(layer.multiplier.numpy()),
                partial(self._risk, layer),
            )
            layer.embeddings.assign(table)
            layer.multiplier.assign(multiplier)
        if updated and self._lambda1:
            self._sparsify()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is None:
            return
        for layer in self._layers:
            value = layer.embedding_loss.value(layer.embeddings.numpy())
            logs["embedding_loss"] = logs.get("embedding_loss", 0.0) + value
            if self._shared:
                logs[f"{layer.name}_embedding_loss"] = value

    def on_train_end(self, logs: Any = None) -> None:
        self._forget()

    def _optimizer(self, variable: Any) -> Any:
        """The optimiser that moves `variable`, inside any that only wrap or delegate."""
        optimizer = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        if not isinstance(optimizer, keras.optimizers.MultiOptimizer):
            return optimizer
        key = optimizer._var_key(variable)
        return next(
            (
                each
                for each in optimizer.optimizers
                if key in getattr(each, "_trainable_variables_indices", ())
            ),
            None,
        )

    def _count(self, variable: Any) -> int:
        optimizer = self._optimizer(variable)
        return 0 if optimizer is None else int(optimizer.iterations.numpy())

    def _risk(self, layer: Any, table: np.ndarray) -> float:
        layer.embeddings.assign(table)
        x, y, weights = keras.utils.unpack_x_y_sample_weight(self._data)
        x, y = (keras.tree.map_structure(keras.ops.convert_to_tensor, part) for part in (x, y))
        # compute_loss would add each trial to the running means of a model with several outputs.
        saved = [(variable, variable.numpy()) for variable in self.model.metrics_variables]
        risk = float(self.model.compute_loss(x, y, self.model(x, training=False), weights, training=False))
        for variable, value in saved:
            variable.assign(value)
        optimizer = self._optimizer(layer.embeddings)
        return risk * (float(optimizer.learning_rate) if isinstance(optimizer, keras.optimizers.SGD) else 1.0)

    def _sparsify(self) -> None:
        for variable in self.model.trainable_variables:
            if variable.name.endswith(("kernel", "bias")):
                soft_threshold(variable, float(self._optimizer(variable).learning_rate) * self._lambda1)
