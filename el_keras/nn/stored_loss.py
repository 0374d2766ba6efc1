"""The layer's loss inside a Keras config, where only JSON survives: the text of an archive."""

from __future__ import annotations

import base64
import io
import warnings
from typing import Any, NoReturn

import numpy as np

from el_keras.data.items import Items
from el_keras.losses.base import EmbeddingLoss
from el_keras.losses.mixture import as_loss
from el_keras.nn.extension import Extended
from el_keras.persistence import archive

_KIND = "el_keras loss"


class MissingLoss(EmbeddingLoss):
    """Stands for a loss that could not be saved. It knows the rows, so the layer still predicts."""

    def __init__(self, size: int, ids: list[Any] | None, reason: str) -> None:
        self.item_set, self.reason, self.knows_ids = Items(size, ids), reason, ids is not None

    def refuse(self) -> NoReturn:
        raise ValueError(
            f"The layer was saved without its loss ({self.reason}) Set layer.embedding_loss to it again."
        )

    def value(self, embedding: np.ndarray) -> float:
        self.refuse()

    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        self.refuse()


def to_text(loss: EmbeddingLoss) -> str:
    """Keras empties the file before it asks for a config, so an error here would destroy an earlier model."""
    if isinstance(loss, MissingLoss):
        reason, ids = loss.reason, loss.ids if loss.knows_ids else None
    else:
        try:
            if isinstance(loss, Extended):
                return _packed({"fitted": loss.fitted, "new_ids": loss.new_ids})
            return _packed(loss)
        except ValueError as error:
            reason, ids = str(error), loss.ids
    warnings.warn(
        f"The layer is saved without its loss: it will predict, but not train under it. {reason}",
        stacklevel=2,
    )
    try:
        return _packed({"size": len(loss.ids), "ids": ids, "reason": reason})
    except ValueError:
        return _packed({"size": len(loss.ids), "ids": None, "reason": reason})


def from_text(text: str) -> EmbeddingLoss:
    def build(content: Any) -> EmbeddingLoss:
        if not isinstance(content, dict):
            return as_loss(content)
        if "fitted" in content:
            return Extended(as_loss(content["fitted"]), list(content["new_ids"]))
        return MissingLoss(**content)

    try:
        return archive.load(io.BytesIO(base64.b64decode(text)), _KIND, build)
    except ValueError as error:
        raise ValueError(f"The layer's saved loss {error}") from None


def _packed(content: Any) -> str:
    buffer = io.BytesIO()
    archive.dump(content, _KIND, buffer)
    return base64.b64encode(buffer.getvalue()).decode()
