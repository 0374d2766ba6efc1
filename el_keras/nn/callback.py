"""The callback that applies the embedding constraint while a model trains."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from el_keras import _checks
from el_keras.nn import ids, internals, traced_loop
from el_keras.nn.access import Access, as_array
from el_keras.nn.layer import ConstrainedEmbedding
from el_keras.nn.projection import Projection
from el_keras.nn.steps import ProximalStep, SpreadingStep, Step

LONGEST_WAIT = 200  # batches between two default steps, in an epoch that is longer


class EmbeddingProjection(keras.callbacks.Callback):
    """Keeps the `ConstrainedEmbedding` layers of a model under their losses.

    Without arguments it spreads the optimiser's moves over all rows after each epoch, in the way that
    costs U least. That needs no tuning, and serves any batch size.

    With `lambda2` or `budget` it takes the step of Algorithm 2 after each update. The optimiser moves X
    to Y. Then Z minimises |Z - Y|^2 / 2 + lambda2 * U(Z) (23), or is the nearest point with
    U(Z) <= budget (22), and X becomes X + step * (Z - X). With SGD(1.0), Y = X - gradient, as in the paper.

    Each epoch's logs get U(X) as "embedding_loss", which the history and the callbacks listed after this
    one can read. For a training loop of your own, see `attach` and `apply`.

    Parameters
    ----------
    lambda2, budget : float, optional
        At most one of them. A loss that is not convex meets a budget by dual ascent on lambda2.
    step : float in (0, 1] or "armijo", default=1
        With `lambda2` or `budget` only.
    data : (x, y) or (x, y, sample_weight)
        The samples on which Armijo's rule measures the loss; Keras shows a callback no batches.
    lambda1 : float, default=0
        The L1 penalty (19) on the model's kernels and biases, by soft thresholding after each update.
    layers : sequence of ConstrainedEmbedding or of their names, optional
        The layers to constrain. The default is all that are trainable. For different settings, give each
        layer a callback of its own.

    Notes
    -----
    The default step's strength is 0.3 of the seen rows' mean variance under the loss's kernel. For a loss
    given by a precision matrix Q it is the median of 1 / Q_ii, and for any other one over its measured
    curvature. The seen rows stay within half the length of pretrained vectors, on average. Weight decay,
    momentum, the layer's own regularisers and passes that only evaluate make no row seen.

    With Keras's other options:

    - `jit_compile`, `steps_per_execution`, gradient accumulation and loss scaling work. Algorithm 2's step
      follows each real update. Without XLA, TensorFlow takes it inside its own loop, which is faster.
    - Every optimiser works, except `Ftrl` with `lambda2` or `budget`: it rebuilds the table at each update.
    - `use_ema` averages constrained tables, and `restore_best_weights` restores one.
    - `embeddings_constraint` is applied again after the step. It is refused with a `budget`, which it could
      undo.
    - A frozen layer or variable never moves.
    - `MirroredStrategy` works, as tested on two CPU devices. Keras 3.16 itself fails there with
      `steps_per_execution` above 1.
    - Under XLA or JAX, the warning of a missing callback comes only when the training step is compiled, and
      a bad id in training raises its error at this callback's next step.

    Examples
    --------
    >>> import el_keras as el
    >>> layer = el.ConstrainedEmbedding(el.Laplacian(el.Graph.from_edges([(0, 1), (2, 3)])), 8)
    >>> model = keras.Sequential([layer, keras.layers.Dense(2, "softmax")])
    >>> model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
    >>> rows, labels = layer.rows([0, 3]), np.array([0, 1])
    >>> _ = model.fit(rows, labels, epochs=10, verbose=0, callbacks=[el.EmbeddingProjection()])
    >>> model.predict(layer.rows([1, 2]), verbose=0).argmax(axis=1).tolist()
    [0, 1]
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
        self._projection = None if lambda2 is None and budget is None else Projection(lambda2, budget, step)
        if self._projection is None and step != 1:
            raise ValueError(f"step={step!r} belongs to Algorithm 2, so it needs lambda2 or budget.")
        self._lambda1 = _checks.positive("lambda1", lambda1, or_zero=True)
        if step == "armijo" and not isinstance(data, tuple | list):
            raise ValueError("step='armijo' measures the loss, so it needs data=(x, y).")
        self._data, self._access = data, Access()
        self._wanted = None if layers is None else [getattr(layer, "name", layer) for layer in layers]
        self._forget()

    def attach(self, model: Any, optimizer: Any = None) -> None:
        """Get ready for a training loop of your own, which then calls `apply`.

        Parameters
        ----------
        model : Keras model or layer
            It holds the `ConstrainedEmbedding` layers.
        optimizer : Keras optimiser, optional
            The default is the one that the model was compiled with, if any.
        """
        self._begin(model, getattr(model, "optimizer", None) if optimizer is None else optimizer)
        self._attached = True
        self._announce(True)
        for step in self._steps:
            step.prepare()

    def apply(self) -> None:
        """Take the step, outside any compiled function.

        With `lambda2`, `budget` or `lambda1`, call it after each update. Without them once an epoch is
        enough, and always before the model is evaluated or saved.
        """
        if not self._attached:
            raise ValueError("Call attach(model, optimizer) before the training loop, and apply() in it.")
        if ids.is_traced(ops.zeros(())):
            raise ValueError("apply() computes in NumPy, so call it outside the compiled training step.")
        for step in self._steps:
            step.take()
            step.prepare()
        self._sparsify()

    def on_train_begin(self, logs: Any = None) -> None:
        self._begin(self.model, self.model.optimizer)
        self._in_graph = keras.backend.backend() == "tensorflow" and not self.model.jit_compile
        self._batches_at_once = self.model.steps_per_execution
        self._epoch_length = (self.params or {}).get("steps")

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self._waiting:
            self._synchronize()
            for step in self._steps:
                step.prepare()
        self._announce(True)
        self._waiting += self._batches_at_once
        if self._batches_at_once > 1 and (self._projection or self._lambda1):
            self._follow_each_update()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._announce(False)
        self._batches = batch + 1
        # The step must come before other callbacks read the weights at the end of an epoch. While that end
        # is unknown, steps at doubling intervals keep the table close to its constraint.
        if self._epoch_length is None:
            due = 2 * self._waiting >= self._batches
        else:
            due = self._batches >= self._epoch_length
        if self._lambda1:
            self._synchronize()
            self._sparsify()
            internals.keep_assignments(self.model)
        if self._projection or due or self._waiting >= LONGEST_WAIT:
            self._catch_up()

    def on_test_begin(self, logs: Any = None) -> None:
        self._catch_up()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._catch_up()
        self._epoch_length = self._batches
        if logs is None:
            return
        for step in self._steps:
            value = step.value()
            logs["embedding_loss"] = logs.get("embedding_loss", 0.0) + value
            if len(self._layers) > 1:
                logs[f"{step.layer.name}_embedding_loss"] = value

    def on_train_end(self, logs: Any = None) -> None:
        self._announce(False)
        self._forget()

    def _forget(self) -> None:
        self._layers: list[ConstrainedEmbedding] = []
        self._steps: list[Step] = []
        self._penalized: dict[Any, list[Any]] = {}  # an optimiser's kernels and biases
        self._updates: dict[Any, int] = {}
        self._waiting = self._batches = 0
        self._attached = self._in_graph = False

    def _begin(self, model: Any, optimizer: Any) -> None:
        self._forget()
        found = [layer for layer in internals.sublayers(model) if isinstance(layer, ConstrainedEmbedding)]
        if not found:
            raise ValueError(
                "EmbeddingProjection expected a model with a ConstrainedEmbedding layer; it has none."
            )
        if optimizer is None and self._lambda1:
            raise ValueError("lambda1 follows the learning rate, so attach needs the optimizer.")
        wanted = [layer.name for layer in found] if self._wanted is None else self._wanted
        for name in wanted:
            _checks.one_of("layers", name, [layer.name for layer in found])
        self._layers, trainable = found, {id(each) for each in model.trainable_variables}
        for layer in found:
            if id(layer.embeddings) not in trainable or layer.name not in wanted:
                continue
            layer.training_state.claim = id(self)
            own = internals.optimizer_of(optimizer, layer.embeddings)
            if self._projection is None:
                self._steps.append(SpreadingStep(layer, own, self._access))
            else:
                risk = partial(self._risk, model, layer, own)
                self._steps.append(ProximalStep(layer, own, self._access, self._projection, risk))
        for variable in model.trainable_variables if self._lambda1 else ():
            if variable.name.endswith(("kernel", "bias")):
                self._penalized.setdefault(internals.optimizer_of(optimizer, variable), []).append(variable)
        self._updates = {each: int(self._access.read(each, "iterations")) for each in self._penalized}

    def _announce(self, following: bool) -> None:
        """Tell the layers whether this callback follows the updates that come next."""
        for step in self._steps:
            state = step.layer.training_state
            if state.claim != id(self):
                raise ValueError(
                    f"Two EmbeddingProjection callbacks constrain {step.layer.name}; "
                    "give each its own `layers`."
                )
            state.constrained = following
        for layer in self._layers:
            layer.training_state.calls_python = following and self._in_graph

    def _synchronize(self) -> None:
        """Under JAX the variables are empty during an epoch, until a callback asks for its model."""
        _ = self.model

    def _catch_up(self) -> None:
        if self._waiting:
            self._waiting = 0
            self._synchronize()
            for step in self._steps:
                step.take()
            internals.keep_assignments(self.model)

    def _follow_each_update(self) -> None:
        """Keras calls back only after the last of `steps_per_execution` batches."""
        needs = [step.sources() for step in self._steps]
        alone = self._steps and self._wanted is None  # otherwise another callback may need the loop too
        if not alone or None in needs or not traced_loop.is_possible(self.model):
            internals.interleave(self.model, self._after_update)
            return
        sources = [source for need in needs for source in need or ()]
        for optimizer, variables in self._penalized.items():
            sources += [(optimizer, "iterations"), (optimizer, "learning_rate")]
            sources += [(variable, "value") for variable in variables]
        state = self._steps[0].layer.training_state
        if state.loop is None or not state.loop.serves(self.model, sources):
            state.loop = traced_loop.TracedLoop(self.model, sources)
        state.loop.run_next(self.model, self._access, self._after_update)

    def _after_update(self) -> None:
        for step in self._steps if self._projection else ():
            step.take()
            step.prepare()
        self._sparsify()

    def _sparsify(self) -> None:
        """The proximal step of the L1 penalty in (19)."""
        for optimizer, variables in self._penalized.items():
            updates = int(self._access.read(optimizer, "iterations"))
            if updates == self._updates[optimizer]:
                continue
            self._updates[optimizer] = updates
            amount = self._lambda1 * float(self._access.read(optimizer, "learning_rate"))
            for variable in variables:
                values = self._access.read(variable)
                self._access.write(variable, values - np.clip(values, -amount, amount))

    def _risk(self, model: Any, layer: Any, optimizer: Any, table: np.ndarray) -> float:
        layer.embeddings.assign(table)
        x, y, weights = keras.utils.unpack_x_y_sample_weight(self._data)
        x, y = (keras.tree.map_structure(ops.convert_to_tensor, part) for part in (x, y))
        # compute_loss would add each trial to the running means of a model with several outputs.
        saved = [(variable, as_array(variable)) for variable in model.metrics_variables]
        risk = float(as_array(model.compute_loss(x, y, model(x, training=False), weights, training=False)))
        for variable, value in saved:
            variable.assign(value)
        return risk * (
            float(as_array(optimizer.learning_rate)) if isinstance(optimizer, keras.optimizers.SGD) else 1.0
        )
