"""The function that a fit has learned: its terms, their sum at the fitted items, and the layers on top."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from el_keras.linalg import total
from el_keras.losses.base import EmbeddingLoss, padded
from el_keras.over_items import Fixed
from el_keras.priors.base import Prior
from el_keras.priors.new_items import AtNew, NewItems

# Held for what a fitted model computes once. Two threads that began it from different ends could otherwise
# wait for each other, since before Python 3.12 each cached property has a lock of its own.
ONCE = threading.RLock()


class Term(Protocol):
    """One summand of the scores."""

    def at_new(self, new: NewItems) -> np.ndarray: ...


@runtime_checkable
class NamedTerm(Term, Protocol):
    """A term beside the Gaussian process, such as trees or a prior mean. An explanation lists it by name."""

    name: str

    def at(self, rows: np.ndarray) -> np.ndarray: ...

    def times(self, factor: float) -> NamedTerm | None: ...


@dataclass(frozen=True, eq=False)
class Process(Fixed):
    """K @ dual, the mean of a Gaussian process."""

    prior: Prior
    dual: sparse.csr_array

    def at_new(self, new: NewItems) -> np.ndarray:
        return self._product(new)

    @cached_property
    def _product(self) -> AtNew:
        return self.prior.at_new(self.dual.toarray())


@dataclass(frozen=True, eq=False)
class Predictor(Fixed):
    """With `terms`, an item's values are their sum, and its scores are those plus the intercept.

    Without any, its values are its embedding: the loss places new items, and `layers` give the scores.
    """

    loss: EmbeddingLoss
    values: np.ndarray  # of the fitted items
    layers: list[np.ndarray]  # the paper's f: kernels and biases in turn, one pair for a linear model
    unreachable: np.ndarray  # true for an item that no label can influence
    baseline: np.ndarray  # the scores of such an item
    terms: Sequence[Term] = ()
    dual: sparse.csr_array | None = None  # under a mixture, the terms other than named ones are K @ dual
    objective: float = np.nan
    duality_gap: float = np.nan
    history: Sequence[float] = ()

    @property
    def intercept(self) -> np.ndarray:
        return self.layers[-1]

    @property
    def named_terms(self) -> list[NamedTerm]:
        return [term for term in self.terms if isinstance(term, NamedTerm)]

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Of fitted items."""
        return self.scores_of(self.values[rows], self.unreachable[rows])

    def scores_of(self, values: np.ndarray, unreachable: np.ndarray) -> np.ndarray:
        scores = values + self.intercept if self.terms else forward(self.layers, values)
        return np.where(unreachable[:, None], self.baseline, scores.astype(np.float64, copy=False))

    def embedding_of(self, values: np.ndarray) -> np.ndarray:
        """The X with X beta = values. With terms beta is diagonal, so each output has its own column."""
        if not self.terms:
            return values
        beta = self.layers[0].diagonal()
        return padded(values / np.where(beta != 0, beta, np.inf), len(self.layers[0]))

    def at_new(self, new: NewItems) -> np.ndarray:
        """The values of new items. What takes a pass over the fitted ones is computed for the first."""
        with nullcontext() if "_used" in vars(self) else ONCE:
            values = total(term.at_new(new) for term in self.terms) if self.terms else self._placing(new)
            assert self._used
        return values

    @cached_property
    def _placing(self) -> AtNew:
        return self.loss.placing(np.ascontiguousarray(self.values, np.float64))

    @cached_property
    def _used(self) -> bool:
        return True


def forward(layers: Sequence[np.ndarray], inputs: np.ndarray) -> np.ndarray:
    """`layers` alternates kernels and biases. Every layer but the last has a ReLU."""
    for kernel, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        inputs = np.maximum(inputs @ kernel + bias, 0)
    return inputs @ layers[-2] + layers[-1]


def unreachable(loss: EmbeddingLoss, rows: np.ndarray) -> np.ndarray:
    """True for each item that no label at these rows can influence."""
    return ~np.isin(loss.component_labels, loss.component_labels[rows])
