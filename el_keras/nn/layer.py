"""The embedding layer that `EmbeddingProjection` keeps under its constraint."""

from __future__ import annotations

import base64
import io
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from el_keras import _checks
from el_keras.losses.base import EmbeddingLoss, check_loss, padded
from el_keras.nn.projection import FIRST_MULTIPLIER
from el_keras.storage import archive

_KIND = "el_keras loss"


@keras.saving.register_keras_serializable("el_keras")
class ConstrainedEmbedding(keras.layers.Layer):
    """Looks up rows of an embedding X that is learned under an embedding loss U.

    The layer holds X and U. The callback `EmbeddingProjection` applies U after each update of the
    optimiser: Algorithm 2 of Dai, Shen and Wang, "Embedding Learning", JASA 117(537), 2022.

    Parameters
    ----------
    loss : embedding loss
        Its items are the rows of X.
    output_dim : int, optional
        p. It may be left out when the loss has pretrained vectors.
    pooling : None, "mean" or "sum"
        Combine the last axis of the input, a bag of ids, into one vector. An empty bag gives zeros.
    padding_id : int, optional
        The input that stands for no item, such as -1. It gives zeros and is masked.
    embeddings_initializer : Keras initializer, optional
        The default is the loss's pretrained vectors, or else "uniform".

    Input shape: row numbers of any shape, as `rows` gives them for ids. Output shape: the input's
    followed by p, or with `pooling` the input's with p in place of its last axis.
    """

    built: bool

    def __init__(
        self,
        loss: EmbeddingLoss,
        output_dim: int | None = None,
        *,
        pooling: str | None = None,
        padding_id: int | None = None,
        embeddings_initializer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})  # half precision would round the ids
        if keras.backend.backend() != "tensorflow":
            raise ValueError(f"Expected Keras's TensorFlow backend; it is {keras.backend.backend()!r}.")
        _checks.one_of("pooling", pooling, (None, "mean", "sum"))
        self.embedding_loss = check_loss(loss)
        if output_dim is None and loss.start_vectors is not None:
            output_dim = loss.start_vectors.shape[1]
        self.output_dim = _checks.count("output_dim", output_dim)
        self.pooling = pooling
        self.padding_id = None if padding_id is None else _checks.count("padding_id", padding_id, -(2**31))
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.supports_masking = True
        # XLA drops the assertions that refuse a bad id, and would read another item's row instead.
        self.supports_jit = False
        self._projected = False
        self.build()

    def build(self, input_shape: Any = None) -> None:
        if self.built:
            return
        shape, pretrained = (len(self.embedding_loss.ids), self.output_dim), self.embedding_loss.start_vectors
        start = None if pretrained is None else padded(pretrained, self.output_dim)
        self.embeddings = self.add_weight(
            shape=shape, initializer=self.embeddings_initializer or "uniform", name="embeddings"
        )
        if start is not None and self.embeddings_initializer is None:
            self.embeddings.assign(start)
        # The state of dual ascent lives here and not in the callback, so that it is saved with the model.
        first = keras.initializers.Constant(FIRST_MULTIPLIER)
        self.multiplier = self.add_weight(
            shape=(), initializer=first, trainable=False, name="multiplier", autocast=False
        )
        self.built = True

    def rows(self, ids: Any) -> np.ndarray:
        """The row numbers of `ids`: the layer's input."""
        return self.embedding_loss.item_set.rows(ids)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if isinstance(inputs, tf.RaggedTensor | tf.SparseTensor):
            raise ValueError("Expected a dense tensor of ids; pad the bags to one length and set padding_id.")
        if training and self.trainable:
            tf.numpy_function(self._warn_if_alone, [], [], stateful=True)
        present = None if self.padding_id is None else ops.not_equal(inputs, self.padding_id)
        rows = self._checked(inputs if present is None else ops.where(present, inputs, 0))
        # The reshape makes the gradient dense. Given a sparse one, Keras's Adam squares each
        # occurrence of a repeated id on its own, and so takes another step than it should.
        vectors = ops.take(tf.reshape(self.embeddings, self.embeddings.shape), rows, axis=0)
        vectors = ops.cast(vectors, self.compute_dtype)
        if mask is not None:
            present = mask if present is None else ops.logical_and(present, mask)
        if present is None:
            return vectors if self.pooling is None else getattr(ops, self.pooling)(vectors, axis=-2)
        share = ops.expand_dims(ops.cast(present, vectors.dtype), -1)
        if self.pooling == "mean":
            share = share / ops.maximum(ops.sum(share, axis=-2, keepdims=True), 1)
        return vectors * share if self.pooling is None else ops.sum(vectors * share, axis=-2)

    def _checked(self, inputs: Any) -> Any:
        size, wide = len(self.embedding_loss.ids), ops.cast(inputs, "float64")
        bad = ops.logical_not((wide >= 0) & (wide < size) & (wide == tf.floor(wide)))
        expected = f"{self.name} expected ids that are whole numbers from 0 to {size - 1}; received"
        if tf.executing_eagerly():
            if ops.any(bad):
                raise ValueError(
                    f"{expected} "
                    f"{float(tf.boolean_mask(tf.reshape(wide, [-1]), tf.reshape(bad, [-1]))[0]):g}."
                )
            return ops.cast(inputs, "int32")
        offenders = tf.boolean_mask(tf.reshape(wide, [-1]), tf.reshape(bad, [-1]))
        with tf.control_dependencies([tf.debugging.Assert(tf.size(offenders) == 0, [expected, offenders])]):
            return tf.identity(ops.cast(inputs, "int32"))

    def _warn_if_alone(self) -> None:
        if not self._projected:
            warnings.warn(
                f"{self.name} is training without its constraint: pass "
                "callbacks=[el.EmbeddingProjection(lambda2=...)] to fit.",
                stacklevel=1,
            )

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        if self.pooling is not None:
            return None
        return previous_mask if self.padding_id is None else ops.not_equal(inputs, self.padding_id)

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if self.pooling is not None and len(input_shape) < 2:
            raise ValueError(f"Pooling expected inputs of shape (batch, bag); received shape {input_shape}.")
        return (*(input_shape if self.pooling is None else input_shape[:-1]), self.output_dim)

    def get_config(self) -> dict[str, Any]:
        # Only JSON survives in a config, so the loss travels as the text of an archive.
        buffer = io.BytesIO()
        archive.dump(self.embedding_loss, _KIND, buffer)
        return {
            **super().get_config(),
            "loss": base64.b64encode(buffer.getvalue()).decode(),
            "output_dim": self.output_dim,
            "pooling": self.pooling,
            "padding_id": self.padding_id,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> ConstrainedEmbedding:
        try:
            loss = archive.load(io.BytesIO(base64.b64decode(config["loss"])), _KIND, check_loss)
        except ValueError as error:
            raise ValueError(f"The layer's saved loss {error}") from None
        return cls(**{**config, "loss": loss})
