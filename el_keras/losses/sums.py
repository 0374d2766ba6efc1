"""Weighted sums of losses: the paper's D > 1 sources."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.linalg import total
from el_keras.losses.base import EmbeddingLoss, padded
from el_keras.losses.quadratic import QuadraticLoss
from el_keras.sources.items import Items


def weighted_sum(terms: Sequence[tuple[float, EmbeddingLoss]]) -> Sum:
    """Add losses over the union of their items."""
    flat = [
        (weight * inner, part)
        for weight, loss in terms
        for inner, part in (loss.terms if isinstance(loss, Sum) else [(1.0, loss)])
    ]
    items = reduce(Items.union, (loss.item_set for _, loss in flat))
    aligned = [(weight, loss.on_items(items)) for weight, loss in flat]
    quadratic = all(isinstance(loss, QuadraticLoss) for _, loss in aligned)
    return (QuadraticSum if quadratic else Sum)(aligned, items)


class Sum(EmbeddingLoss):
    def __init__(self, terms: Sequence[tuple[float, Any]], items: Items) -> None:
        self.terms = list(terms)
        self.item_set = items

    def __repr__(self) -> str:
        return " + ".join(
            repr(loss) if weight == 1 else f"{weight:g} * {loss!r}" for weight, loss in self.terms
        )

    def value(self, embedding: np.ndarray) -> float:
        return sum(weight * loss.value(embedding) for weight, loss in self.terms)

    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        return total(weight * loss.gradient(embedding) for weight, loss in self.terms)

    def resampled(self, seed: int) -> EmbeddingLoss:
        return type(self)([(weight, loss.resampled(seed)) for weight, loss in self.terms], self.item_set)

    def _transfers(self) -> list[tuple[float, np.ndarray]]:
        """The weight and the vectors of each transfer term, at one width."""
        found = [
            (weight, loss.start_vectors) for weight, loss in self.terms if loss.start_vectors is not None
        ]
        width = max((vectors.shape[1] for _, vectors in found), default=0)
        return [(weight, padded(vectors, width).astype(np.float64)) for weight, vectors in found]

    @cached_property
    def start_vectors(self) -> np.ndarray | None:
        if not (transfers := self._transfers()):
            return None
        weights, vectors = zip(*transfers, strict=True)
        return np.average(vectors, axis=0, weights=weights)

    def coupling(self) -> sparse.csr_array:
        return sum(loss.coupling() for _, loss in self.terms)

    def attachment(self, links: sparse.csr_array, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pull, stiffness = super().attachment(links, embedding)
        for weight, loss in self.terms:
            part = loss.attachment(links, embedding)
            pull, stiffness = pull + weight * part[0], stiffness + weight * part[1]
        return pull, stiffness

    def get_config(self) -> dict[str, Any]:
        return {"terms": self.terms, "ids": self.ids if self.item_set.named else None}

    @classmethod
    def from_config(cls, state: dict[str, Any]) -> EmbeddingLoss:
        return cls(state["terms"], Items(len(state["terms"][0][1].ids), state["ids"]))


class QuadraticSum(Sum, QuadraticLoss):
    def precision_product(self, columns: np.ndarray) -> np.ndarray:
        return total(weight * loss.precision_product(columns) for weight, loss in self.terms)

    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        if len(self.terms) == 1:  # keeps a term's closed form
            return self.terms[0][1].smooth(columns, strength * self.terms[0][0])
        return super().smooth(columns, strength)

    @cached_property
    def precision_diagonal(self) -> np.ndarray:
        return total(weight * loss.precision_diagonal for weight, loss in self.terms)

    @property
    def singular(self) -> bool:
        return all(loss.singular for _, loss in self.terms)

    @cached_property
    def anchor(self) -> np.ndarray | None:
        pulls = [2 * weight * vectors for weight, vectors in self._transfers()]
        return self.product(np.sum(pulls, axis=0)) if pulls else None

    @cached_property
    def floor(self) -> float:
        return 0.0 if self.anchor is None else self.value(self.anchor)
