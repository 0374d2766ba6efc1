"""Weighted sums of losses: the paper's D > 1 sources."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.items import Items
from el_keras.linalg import total
from el_keras.losses.base import EmbeddingLoss, padded
from el_keras.losses.quadratic import QuadraticLoss


def weighted_sum(terms: Sequence[tuple[float, EmbeddingLoss]]) -> Sum:
    """Add losses over the union of their items."""
    flat = [
        (weight * inner, part)
        for weight, loss in terms
        for inner, part in (loss.terms if isinstance(loss, Sum) else [(1.0, loss)])
    ]
    items = reduce(Items.union, (loss._items for _, loss in flat))
    aligned = [(weight, loss._aligned(items)) for weight, loss in flat]
    quadratic = all(isinstance(loss, QuadraticLoss) for _, loss in aligned)
    return (QuadraticSum if quadratic else Sum)(aligned, items)


class Sum(EmbeddingLoss):
    def __init__(self, terms: Sequence[tuple[float, Any]], items: Items) -> None:
        self.terms = list(terms)
        self._items = items

    def __repr__(self) -> str:
        return " + ".join(
            repr(loss) if weight == 1 else f"{weight:g} * {loss!r}" for weight, loss in self.terms
        )

    def value(self, embedding: np.ndarray) -> float:
        return sum(weight * loss.value(embedding) for weight, loss in self.terms)

    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        return total(weight * loss.gradient(embedding) for weight, loss in self.terms)

    def _redrawn(self, seed: int) -> EmbeddingLoss:
        return type(self)([(weight, loss._redrawn(seed)) for weight, loss in self.terms], self._items)

    def _transfers(self) -> list[tuple[float, np.ndarray]]:
        """The weight and the vectors of each transfer term, at one width."""
        found = [(weight, loss._pretrained) for weight, loss in self.terms if loss._pretrained is not None]
        width = max((vectors.shape[1] for _, vectors in found), default=0)
        return [(weight, padded(vectors, width).astype(np.float64)) for weight, vectors in found]

    @cached_property
    def _pretrained(self) -> np.ndarray | None:
        if not (transfers := self._transfers()):
            return None
        weights, vectors = zip(*transfers, strict=True)
        return np.average(vectors, axis=0, weights=weights)

    def _links(self) -> sparse.csr_array:
        return sum(loss._links() for _, loss in self.terms)

    def _attach(self, links: sparse.csr_array, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pull, stiffness = super()._attach(links, embedding)
        for weight, loss in self.terms:
            part = loss._attach(links, embedding)
            pull, stiffness = pull + weight * part[0], stiffness + weight * part[1]
        return pull, stiffness

    def _state(self) -> dict[str, Any]:
        return {"terms": self.terms, "ids": self.ids if self._items.named else None}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> EmbeddingLoss:
        return cls(state["terms"], Items(len(state["terms"][0][1].ids), state["ids"]))


class QuadraticSum(Sum, QuadraticLoss):
    def _apply(self, columns: np.ndarray) -> np.ndarray:
        return total(weight * loss._apply(columns) for weight, loss in self.terms)

    def _smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        if len(self.terms) == 1:  # keeps a term's closed form
            return self.terms[0][1]._smooth(columns, strength * self.terms[0][0])
        return super()._smooth(columns, strength)

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return total(weight * loss._diagonal for weight, loss in self.terms)

    @property
    def _singular(self) -> bool:
        return all(loss._singular for _, loss in self.terms)

    @cached_property
    def _anchor(self) -> np.ndarray | None:
        pulls = [2 * weight * vectors for weight, vectors in self._transfers()]
        return self._solve(np.sum(pulls, axis=0)) if pulls else None

    @cached_property
    def _floor(self) -> float:
        return 0.0 if self._anchor is None else self.value(self._anchor)
