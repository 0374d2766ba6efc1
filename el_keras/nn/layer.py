"""The embedding layer that `EmbeddingProjection` keeps under its constraint."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from el_keras import _checks
from el_keras.learn.expected import expected_loss
from el_keras.losses.base import EmbeddingLoss, padded
from el_keras.losses.mixture import as_loss
from el_keras.nn import extension, internals, stored_loss
from el_keras.nn import ids as id_tensors
from el_keras.nn.access import as_array
from el_keras.nn.bags import bag_sums, fast_bag_sums, has_fast_sums
from el_keras.nn.projection import FIRST_MULTIPLIER
from el_keras.nn.reached import Reached, counter
from el_keras.priors.base import Prior

if TYPE_CHECKING:
    from el_keras.nn.spreading import Spreader
    from el_keras.nn.traced_loop import TracedLoop


@dataclass(eq=False)
class TrainingState:
    """What the layer shares with its callback. Keras does not look inside, so none of it is saved."""

    reached: Reached
    bad_ids: Any  # a variable: how many training has given the layer
    claim: int = 0  # the id of the callback that began last
    constrained: bool = False  # a callback will follow the update under way
    calls_python: bool = False  # a graph that is traced now may call back into Python
    spreader: Spreader | None = None
    loop: TracedLoop | None = None


@keras.saving.register_keras_serializable("el_keras")
class ConstrainedEmbedding(keras.layers.Layer):
    """Looks up rows of an embedding X that is learned under an embedding loss U.

    The layer holds X and U, and the callback `EmbeddingProjection` applies U while the model trains:
    Dai, Shen and Wang, "Embedding Learning", JASA 117(537), 2022.

    Input shape: row numbers of any shape, as `rows` gives them for ids; also ragged, or with `pooling`
    sparse. Output shape: the input's followed by p, or with `pooling` the input's with p in place of
    its last axis. A bad id raises an error, or gives NaN in compiled code that cannot raise one.

    Parameters
    ----------
    loss : embedding loss, Prior, Graph, Features or a list of them
        Its items are the rows of X. A graph, features or a list give the parts of U that a tuned estimator
        would weigh, each with the share that it is expected to have before any label is seen. A loss in the
        list that is not quadratic is added to them.
    output_dim : int, optional
        p. It may be left out when the loss has pretrained vectors.
    pooling : None, "mean" or "sum"
        Combine the last axis of the input, a bag of ids, into one vector. An empty bag gives zeros.
    padding_id : int, optional
        The input that stands for no item, such as -1. It gives zeros and is masked.
    mask_zero : bool, default=False
        Mask row 0, as `keras.layers.Embedding` does. The loss's first item is then lost to the input.
    multi_hot : bool, default=False
        With `pooling`, the input has a column for each item and holds its count or weight in the bag.
    embeddings_initializer : Keras initializer, optional
        The default is the loss's pretrained vectors, or else "uniform".
    embeddings_regularizer : Keras regulariser, optional
        As in `keras.layers.Embedding`.
    embeddings_constraint : Keras constraint, optional
        As in `keras.layers.Embedding`.
    weights : array of shape (items, p), optional
        As in `keras.layers.Embedding`.
    **kwargs
        Those of any Keras layer, such as `name` and `trainable`.

    Notes
    -----
    An id is bad if it is negative, too large or not whole. A float type that rounds some row numbers is
    refused. The layer cannot check ids that are cast before it: an integer `Input` cuts off fractions, JAX
    cuts integers to 32 bits, and an `Input` without `sparse=True` fills a sparse tensor's gaps with id 0.

    For ragged or sparse input, and for unpadded bags of open length, the layer keeps TensorFlow's XLA off,
    even against `jit_compile=True`, since it would compile anew for each batch. Declare such input in
    `keras.Input`, so that the layer knows before `compile`. On a GPU, TensorFlow's own operations sum the
    bags, in place of compiled code that stores no vector for each entry.

    Examples
    --------
    >>> import el_keras as el
    >>> layer = el.ConstrainedEmbedding(el.Laplacian(el.Graph.from_edges([("a", "b"), ("b", "c")])), 4)
    >>> tuple(layer(layer.rows(["c", "a"])).shape)
    (2, 4)
    """

    def __init__(
        self,
        loss: Any,
        output_dim: int | None = None,
        *,
        pooling: str | None = None,
        padding_id: int | None = None,
        mask_zero: bool = False,
        multi_hot: bool = False,
        embeddings_initializer: Any = None,
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        weights: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})  # half precision would round the ids
        _checks.one_of("pooling", pooling, (None, "mean", "sum"))
        if bool(mask_zero) + bool(multi_hot) + (padding_id is not None) > 1:
            raise ValueError("Expected at most one of padding_id, mask_zero and multi_hot.")
        if multi_hot and pooling is None:
            raise ValueError("multi_hot=True describes bags, so it needs pooling='mean' or 'sum'.")
        self.embedding_loss = loss = (
            as_loss(loss) if isinstance(loss, EmbeddingLoss | Prior) else expected_loss(loss)
        )
        if output_dim is None and loss.start_vectors is not None:
            output_dim = loss.start_vectors.shape[1]
        self.input_dim, self.output_dim = len(loss.item_set), _checks.count("output_dim", output_dim)
        self.pooling, self.mask_zero, self.multi_hot = pooling, bool(mask_zero), bool(multi_hot)
        self.padding_id = None if padding_id is None else _checks.count("padding_id", padding_id, -(2**31))
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = keras.constraints.get(embeddings_constraint)
        # Keras would apply it to the output, through which its gradient would pass for a label's.
        self._activity_penalty = getattr(self, "activity_regularizer", None)
        self.activity_regularizer = None
        self.supports_masking = True
        # Until an input shows otherwise, bags without a filler are taken to be ragged.
        self._uneven = False
        self._allow_xla(not self._unfilled_bags)
        self._add_variables()
        if weights is not None:
            self.embeddings.assign(weights[0] if isinstance(weights, list) and len(weights) == 1 else weights)

    def _add_variables(self) -> None:
        pretrained = self.embedding_loss.start_vectors
        start = None if pretrained is None else padded(pretrained, self.output_dim)
        self.embeddings = self.add_weight(
            shape=(self.input_dim, self.output_dim),
            initializer=self.embeddings_initializer or "uniform",
            regularizer=self.embeddings_regularizer,
            constraint=self.embeddings_constraint,
            name="embeddings",
        )
        if start is not None and self.embeddings_initializer is None:
            self.embeddings.assign(start)
        # The strength that dual ascent or the default step has reached lives here and not in the
        # callback, so that it is saved and restored with the table.
        self.multiplier = self.add_weight(
            shape=(),
            initializer=keras.initializers.Constant(FIRST_MULTIPLIER),
            dtype="float32",
            trainable=False,
            autocast=False,
            name="multiplier",
        )
        self.training_state = TrainingState(Reached(self.input_dim), counter((), "bad_ids"))
        self.built = True

    @property
    def variables(self) -> list[Any]:
        """The weights, and the counts, which like a random seed are state but no weights."""
        return [*super().variables, self.training_state.bad_ids, *self.training_state.reached.variables]

    def rows(self, ids: Any) -> np.ndarray:
        """The row numbers of `ids`: the layer's input.

        Parameters
        ----------
        ids : sequence of hashable
            Items of the layer's loss.
        """
        if isinstance(self.embedding_loss, stored_loss.MissingLoss) and not self.embedding_loss.knows_ids:
            self.embedding_loss.refuse()
        return self.embedding_loss.item_set.rows(ids)

    def extend(self, edges: Any = None, features: Any = None) -> ConstrainedEmbedding:
        """A frozen copy of this layer that also has rows for new items, placed without training.

        Parameters
        ----------
        edges : list or DataFrame of (node, node) or (node, node, weight), optional
            Each must join a new node to one of the loss's graph. In a directed graph it runs from the
            first to the second.
        features : DataFrame, Features or a list of them, optional
            The new items' attributes or texts, by id, under the columns that the layer was built on.
        """
        if isinstance(self.embedding_loss, stored_loss.MissingLoss):
            self.embedding_loss.refuse()
        loss, table = extension.extend(self.embedding_loss, as_array(self.embeddings), edges, features)
        if self.padding_id is not None and self.input_dim <= self.padding_id < len(table):
            raise ValueError(
                f"padding_id={self.padding_id} would be the row of a new item; build the layer with -1."
            )
        options = {**self._options(), "trainable": False, "embeddings_initializer": "zeros"}
        return type(self)(loss, weights=table, **options)

    @property
    def _unfilled_bags(self) -> bool:
        return self.pooling is not None and self.padding_id is None and not (self.mask_zero or self.multi_hot)

    def _note_form(self, inputs: Any) -> None:
        open_ended = self._unfilled_bags and len(inputs.shape) > 1 and inputs.shape[-1] is None
        self._uneven |= bool(id_tensors.is_ragged(inputs) or id_tensors.is_sparse(inputs) or open_ended)
        self._allow_xla(not self._uneven)

    def _allow_xla(self, allowed: bool) -> None:
        """Where it finds a GPU, Keras turns TensorFlow's XLA on, which compiles anew for each number of
        entries in a batch. JAX has no faster way."""
        self.supports_jit = allowed or keras.backend.backend() != "tensorflow"

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        self._note_form(inputs)
        state, movable = self.training_state, self.trainable and self.embeddings.trainable
        if training and movable:
            self._watch_for_callback()
        # A model of one's own may not pass `training` on.
        learning = movable and (bool(training) or state.constrained)
        if self._activity_penalty is not None:
            outputs = self._embed(self._table(), inputs, mask, learning=False)
            penalty = self._activity_penalty(outputs)
            self.add_loss(penalty / ops.cast(ops.shape(outputs)[0], penalty.dtype))
        table = state.reached.watched(self._table()) if learning else self._table()
        return self._embed(table, inputs, mask, learning)

    def _embed(self, table: Any, inputs: Any, mask: Any, learning: bool) -> Any:
        if self.multi_hot:
            return self._pool_counts(table, inputs, learning)
        if id_tensors.is_ragged(inputs) and self.pooling is None:
            return inputs.with_flat_values(self._look_up(table, inputs.flat_values, None, learning)[0])
        if id_tensors.is_ragged(inputs) or id_tensors.is_sparse(inputs):
            return self._pool_entries(table, inputs, learning)
        if self.pooling is not None:
            self.compute_output_shape(inputs.shape)
        vectors, present = self._look_up(table, inputs, mask, learning)
        if self.pooling is None:
            return vectors
        if present is None:
            return getattr(ops, self.pooling)(vectors, axis=-2)
        sizes = ops.sum(ops.cast(present, "float32"), axis=-1)
        return self._pooled(ops.sum(ops.cast(vectors, self.variable_dtype), axis=-2), sizes)

    def _checked_rows(self, inputs: Any, mask: Any, learning: bool) -> tuple[Any, Any, Any]:
        """The rows of a dense tensor of ids, where an id is bad, and where one is present (None for all)."""
        ids = id_tensors.widened(inputs, self.input_dim, self.name)
        filler = 0 if self.mask_zero and self.pooling else self.padding_id
        present = None if mask is None else ops.cast(mask, "bool")
        if filler is not None:
            present = ids != filler if present is None else (ids != filler) & present
        rows, bad = id_tensors.checked(ids, present, self.input_dim, self.name)
        if learning:
            self.training_state.bad_ids.assign_add(ops.sum(ops.cast(bad, "float32")))
        return rows, bad, present

    def _look_up(self, table: Any, inputs: Any, mask: Any, learning: bool) -> tuple[Any, Any]:
        """The vectors of a dense tensor of ids, with zeros where none is present, and where one is."""
        rows, bad, present = self._checked_rows(inputs, mask, learning)
        vectors = ops.cast(ops.take(table, rows, axis=0), self.compute_dtype)
        if present is not None:
            vectors = vectors * ops.expand_dims(ops.cast(present, self.compute_dtype), -1)
        if self.training_state.calls_python:  # such a graph keeps the assertion on the ids
            return vectors, present
        return ops.where(ops.expand_dims(bad, -1), ops.cast(np.nan, self.compute_dtype), vectors), present

    def _table(self) -> Any:
        # The reshape makes TensorFlow's gradient dense. Given a sparse one, Keras's Adam squares each
        # occurrence of a repeated id on its own, and so takes another step than it should.
        return ops.reshape(self.embeddings, self.embeddings.shape)

    def _pool_entries(self, table: Any, inputs: Any, learning: bool) -> Any:
        if self.pooling is None:
            raise ValueError(f"{self.name} received a sparse tensor, which needs pooling='mean' or 'sum'.")
        ids, bags, _, count = id_tensors.entries(inputs)
        if id_tensors.is_sparse(inputs) and inputs.shape[1] == self.input_dim and "float" in str(ids.dtype):
            raise ValueError(
                f"{self.name} received a sparse matrix with a column for each item. If it holds counts or "
                "weights, set multi_hot=True; if it holds ids, pass them as integers."
            )
        rows, bad, present = self._checked_rows(ids, None, learning)
        counted = ops.ones_like(ids, "float32") if present is None else ops.cast(present, "float32")
        weights = ops.cast(ops.where(bad, np.nan, counted), self.variable_dtype)
        sums = self._sums(table, rows, weights, bags, count, learning)
        return self._pooled(sums, ops.segment_sum(counted, bags, count))

    def _sums(self, table: Any, rows: Any, weights: Any, bags: Any, count: Any, learning: bool) -> Any:
        fast = learning and self.training_state.calls_python and has_fast_sums(table)
        return (fast_bag_sums if fast else bag_sums)(table, rows, weights, bags, count)

    def _pool_counts(self, table: Any, inputs: Any, learning: bool) -> Any:
        if id_tensors.is_ragged(inputs) or len(inputs.shape) != 2 or inputs.shape[1] != self.input_dim:
            raise ValueError(
                f"multi_hot=True expected inputs of shape (batch, {self.input_dim}); received {inputs.shape}."
            )
        if id_tensors.is_sparse(inputs):
            values, bags, columns, count = id_tensors.entries(inputs)
            values = ops.cast(values, self.variable_dtype)
            rows = ops.minimum(columns, self.input_dim - 1)  # JAX pads with zeros beyond the last column
            sums = self._sums(table, rows, values, bags, count, learning)
            sizes = ops.segment_sum(ops.abs(values), bags, count)
        else:
            values = ops.cast(inputs, self.variable_dtype)
            sums, sizes = ops.matmul(values, table), ops.sum(ops.abs(values), axis=1)
        return self._pooled(sums, sizes)

    def _pooled(self, sums: Any, sizes: Any) -> Any:
        if self.pooling == "mean":
            sums = sums / ops.expand_dims(ops.cast(ops.where(sizes > 0, sizes, 1), sums.dtype), -1)
        return ops.cast(sums, self.compute_dtype)

    def _watch_for_callback(self) -> None:
        loop = self.training_state.loop
        if loop is not None and loop.running:  # only the callback ever runs that loop's trace
            return
        if self.training_state.calls_python:
            import tensorflow as tf

            # A later fit reuses this trace, so the graph itself has to ask.
            tf.numpy_function(internals.weakly(self._warn_if_alone), [], [], stateful=True)
        else:
            self._warn_if_alone()

    def _warn_if_alone(self) -> None:
        if not self.training_state.constrained:
            warnings.warn(
                f"{self.name} is training without its constraint: pass "
                "callbacks=[el.EmbeddingProjection()] to fit.",
                stacklevel=1,
            )

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        filler = 0 if self.mask_zero else self.padding_id
        if self.pooling is not None or id_tensors.is_ragged(inputs):
            return None
        return previous_mask if filler is None else ops.not_equal(inputs, filler)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if self.pooling is not None and len(input_shape) < 2:
            raise ValueError(f"Pooling expected inputs of shape (batch, bag); received shape {input_shape}.")
        return (*(input_shape if self.pooling is None else input_shape[:-1]), self.output_dim)

    def compute_output_spec(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        self._note_form(inputs)
        ragged = self.pooling is None and id_tensors.is_ragged(inputs)
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.compute_dtype, ragged=ragged)

    def get_config(self) -> dict[str, Any]:
        return {**self._options(), "loss": stored_loss.to_text(self.embedding_loss)}

    def _options(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "output_dim": self.output_dim,
            "pooling": self.pooling,
            "padding_id": self.padding_id,
            "mask_zero": self.mask_zero,
            "multi_hot": self.multi_hot,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
            "activity_regularizer": keras.regularizers.serialize(self._activity_penalty),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> ConstrainedEmbedding:
        return cls(**{**config, "loss": stored_loss.from_text(config["loss"])})
