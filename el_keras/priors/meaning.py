"""Views of texts by an encoder's vectors, and the prior mean that their likeness to the classes gives."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax

from el_keras.data.items import Items
from el_keras.encoders.checked import CheckedEncoder
from el_keras.encoders.readings import VECTOR
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Points, View
from el_keras.priors.texts import OfTexts

if TYPE_CHECKING:
    from el_keras.sources.features import Features


class Meaning(OfTexts):
    """One reading of an encoder at unit length, less its mean. It is kept, since encoding is slow."""

    def __init__(
        self,
        features: Features,
        items: Items,
        column: Any,
        encoder: CheckedEncoder,
        vectors: np.ndarray,
        reading: str = VECTOR,
    ) -> None:
        super().__init__(features, items, column)
        self.encoder, self.vectors, self.reading = encoder, vectors, reading
        if vectors.ndim != 2 or len(vectors) != len(features):
            raise ValueError(
                f"Expected a vector for each of {len(features)} texts; received {vectors.shape}."
            )

    @cached_property
    def centre(self) -> np.ndarray:
        return self.vectors.sum(axis=0, dtype=np.float32) / max(int(self.vectors.any(axis=1).sum()), 1)

    def _centred(self, vectors: np.ndarray) -> Points:
        return Points.of((vectors - self.centre) * vectors.any(axis=1, keepdims=True))

    def fitted_points(self) -> Points:
        return self._centred(self.vectors).placed(self.rows, len(self.item_set))

    def new_points(self, new: NewItems) -> Points:
        def encode(table: Any) -> Points:
            key = self.encoder, self.features, self.column  # one pass gives all of an encoder's readings
            if key not in new.computed:
                new.computed[key] = read(self.encoder, self.texts(table))
            if not (readings := new.computed[key]):
                return Points.of(np.zeros((len(table), len(self.centre))))
            if self.reading not in readings:
                raise ValueError(
                    f"This model also reads the inner layers of its encoder, which {self.encoder!r} does not "
                    "give. Pass the original one with el.load(path, encoder=...), or fit again."
                )
            return self._centred(readings[self.reading])

        return self.described(new, encode, self)

    def get_config(self) -> dict[str, Any]:
        own = {"encoder": self.encoder, "vectors": self.vectors, "reading": self.reading}
        return {**super().get_config(), **own}


def read(encoder: CheckedEncoder, texts: list[str]) -> dict[str, np.ndarray]:
    """Each reading at unit length. An empty text lies at the origin, and if all are empty there is none."""
    filled, readings = [row for row, text in enumerate(texts) if text.strip()], {}
    for name, found in (encoder.read([texts[row] for row in filled]) if filled else {}).items():
        readings[name] = np.zeros((len(texts), found.shape[1]), found.dtype)
        readings[name][filled] = Points.of(found).at_unit_length().dense
    return readings


@dataclass(frozen=True)
class PriorMean:
    """What the scores are expected to be before any label is seen: high for the class that a text is like.

    An item's likeness to the classes is the sum of its points in `views` times their `directions`. The mean
    is `weight` times the target that it would have if those were its logits. At the origin it is zero.
    """

    name = "likeness to the classes"

    views: list[View]
    directions: list[np.ndarray]  # each with a column for each output
    exclusive: bool  # whether the outputs are classes of which an item has one
    weight: float = 1.0

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self._of([view.points.dense[rows] for view in self.views])

    def at_new(self, new: NewItems) -> np.ndarray:
        return self._of([view.points_of(new).dense for view in self.views])

    def times(self, factor: float) -> PriorMean | None:
        return replace(self, weight=float(factor * self.weight)) if factor > 0 else None

    def _of(self, points: list[np.ndarray]) -> np.ndarray:
        pairs = zip(points, self.directions, strict=True)
        logits = np.sum([each @ directions for each, directions in pairs], axis=0, dtype=np.float64)
        if self.exclusive:
            return 2 * self.weight * (softmax(logits, axis=1) - 1 / logits.shape[1])
        return self.weight * np.tanh(logits)


def mean_at(mean: PriorMean | None, rows: np.ndarray) -> np.ndarray:
    """Without a mean, a column of zeros."""
    return np.zeros((len(rows), 1)) if mean is None else mean.at(rows)
