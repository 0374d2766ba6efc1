"""What every embedding loss U offers, and their sum."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, reduce
from numbers import Real
from typing import Any

import numpy as np
from scipy import optimize, sparse

from el_keras import _checks
from el_keras.data.items import Items
from el_keras.linalg import reciprocal, total
from el_keras.over_items import Coupled
from el_keras.priors.new_items import AtNew, NewItems

PROX_STEPS = 15


class EmbeddingLoss(Coupled, ABC):
    """An embedding loss U(X), where X has one row for each of `ids`.

    Losses do not change once built. They add, and multiply by positive numbers.

    For a loss of your own, subclass this, pass the ids to `__init__`, and write `value` and `gradient`;
    `check_gradient` compares the two. It then trains with solver="gd" or "ibcd", in the tuned estimators,
    in a network and in the Keras layer. Add `get_config` to save it. If it is quadratic, an `el.Prior`
    is faster.

    Parameters
    ----------
    ids : sequence of hashable
        One for each row of X.

    Examples
    --------
    >>> class Quartic(EmbeddingLoss):
    ...     def value(self, embedding):
    ...         return float(np.sum(embedding**4))
    ...     def gradient(self, embedding):
    ...         return 4 * embedding**3
    >>> Quartic(["a", "b"]).check_gradient() < 1e-6
    True
    """

    given_by_covariance = False  # whether products with K are cheap, and those with Q need a solve

    @abstractmethod
    def value(self, embedding: np.ndarray) -> float:
        """U(X).

        Parameters
        ----------
        embedding : array of shape (items, p)
            X, with a row for each of `ids`.
        """

    @abstractmethod
    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        """dU/dX, in the shape of X.

        Parameters
        ----------
        embedding : array of shape (items, p)
            X, with a row for each of `ids`.
        """

    def check_gradient(self, embedding: Any = None, tol: float = 1e-4) -> float:
        """Compare `gradient` with central differences of `value` along ten random directions.

        Returns the largest error as a share of the gradient's length.

        Parameters
        ----------
        embedding : array of shape (items, p), optional
            Where to compare them. The default is a random point.
        tol : float, default=1e-4
            A larger error raises ValueError.
        """
        random, width = (
            np.random.default_rng(0),
            3 if self.start_vectors is None else self.start_vectors.shape[1],
        )
        drawn = random.normal(size=(len(self.item_set), width))
        point = self._checked(drawn if embedding is None else embedding).astype(np.float64)
        gradient, step = np.asarray(self.gradient(point)), 1e-6 * max(float(np.abs(point).max()), 1.0)
        if gradient.shape != point.shape:
            raise ValueError(f"Expected a gradient of shape {point.shape}; received shape {gradient.shape}.")
        directions = random.normal(size=(10, *point.shape))
        slopes = np.array(
            [self.value(point + step * way) - self.value(point - step * way) for way in directions]
        )
        slopes /= 2 * step
        scale = max(float(np.linalg.norm(gradient)), np.abs(slopes).max(), 1e-12)
        error = float(np.abs(slopes - np.tensordot(directions, gradient)).max() / scale)
        if not error <= tol:
            raise ValueError(
                f"The gradient of {self!r} differs from its value's slope by {error:.2g} of its length."
            )
        return error

    def prox(self, point: np.ndarray, strength: float) -> np.ndarray:
        """The proximal step (23): the Z that minimises |Z - point|^2 / 2 + strength * U(Z).

        Without a closed form it is approached by a few L-BFGS steps from `point`.

        Parameters
        ----------
        point : array of shape (items, p)
            The embedding to start from.
        strength : float
            At least 0.
        """
        point = self._checked(point)
        if _checks.positive("strength", strength, or_zero=True) == 0:
            return point
        # Seeding by the point varies the draw from step to step, and leaves no state to save.
        loss = self.resampled(zlib.crc32(point.tobytes()))
        start = point.astype(np.float64)

        def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
            trial = flat.reshape(start.shape)
            value, gradient = loss.value_and_gradient(trial)
            move = trial - start
            return np.vdot(move, move) / 2 + strength * value, (move + strength * gradient).ravel()

        options = {"maxiter": PROX_STEPS, "gtol": 1e-10, "ftol": 1e-13}
        found = optimize.minimize(cost, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(start.shape).astype(point.dtype)

    def project(self, point: np.ndarray, budget: float) -> np.ndarray:
        """The projection (22): the nearest Z with U(Z) <= budget. Only the quadratic losses have it.

        Parameters
        ----------
        point : array of shape (items, p)
            The embedding to project.
        budget : float
            C, above the least value of U.
        """
        raise ValueError(
            f"{self!r} is not convex, so it has no projection. Use lambda2, or train a network, "
            "which meets a budget by dual ascent on lambda2."
        )

    def __add__(self, other: Any) -> EmbeddingLoss:
        if isinstance(other, EmbeddingLoss):
            return weighted_sum([(1.0, self), (1.0, other)])
        return self if isinstance(other, int) and other == 0 else NotImplemented  # 0 starts sum()

    def __mul__(self, weight: Any) -> EmbeddingLoss:
        if not isinstance(weight, Real):
            return NotImplemented
        return weighted_sum([(_checks.positive("A loss's weight", weight), self)])

    __radd__ = __add__
    __rmul__ = __mul__

    def _checked(self, embedding: Any) -> np.ndarray:
        array = np.asarray(embedding)
        if array.ndim != 2 or len(array) != len(self.item_set):
            raise ValueError(
                f"Expected an embedding of shape ({len(self.item_set)}, p); received shape {array.shape}."
            )
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)

    def value_and_gradient(self, embedding: np.ndarray) -> tuple[float, np.ndarray]:
        return self.value(embedding), self.gradient(embedding)

    def prox_in_place(self, point: np.ndarray, strength: float) -> np.ndarray:
        """`prox`, which may use the memory of `point`."""
        return self.prox(point, strength)

    def resampled(self, seed: int) -> EmbeddingLoss:
        """This loss with a fresh sample, if it is estimated from one."""
        return self

    @property
    def start_vectors(self) -> np.ndarray | None:
        """The vectors that training starts from, if the loss has any."""
        return None

    def place_new(self, new: NewItems, embedding: np.ndarray) -> np.ndarray:
        """The cheapest embedding of new items, all others held still."""
        pull, stiffness = self.attachment(new, embedding)
        return pull * reciprocal(stiffness)[:, None]

    def placing(self, embedding: np.ndarray) -> AtNew:
        """`place_new` for many calls with one embedding."""
        return lambda new: self.place_new(new, embedding)

    def attachment(self, new: NewItems, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(pull, stiffness) such that pull / stiffness is the cheapest embedding of new items."""
        return np.zeros((len(new), embedding.shape[1])), np.zeros(len(new))

    def sum_type(self) -> type[Sum]:
        """The class of a sum whose terms all name this one."""
        return Sum


def weighted_sum(terms: Sequence[tuple[float, EmbeddingLoss]]) -> Sum:
    """Add losses over the union of their items."""
    flat = [
        (weight * inner, part)
        for weight, loss in terms
        for inner, part in (loss.terms if isinstance(loss, Sum) else [(1.0, loss)])
    ]
    items = reduce(Items.union, (loss.item_set for _, loss in flat))
    aligned = [(weight, loss.on_items(items)) for weight, loss in flat]
    kinds = {loss.sum_type() for _, loss in aligned}
    return (kinds.pop() if len(kinds) == 1 else Sum)(aligned, items)


class Sum(EmbeddingLoss):
    """A weighted sum of losses: the paper's D > 1 sources."""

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

    def attachment(self, new: NewItems, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pull, stiffness = super().attachment(new, embedding)
        for weight, loss in self.terms:
            part = loss.attachment(new, embedding)
            pull, stiffness = pull + weight * part[0], stiffness + weight * part[1]
        return pull, stiffness

    def widened(self, items: Items) -> Sum:
        return type(self)([(weight, loss.on_items(items)) for weight, loss in self.terms], items)

    def get_config(self) -> dict[str, Any]:
        return {"terms": self.terms, "ids": self.item_set.given_ids}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> EmbeddingLoss:
        return cls(config["terms"], Items(len(config["terms"][0][1].ids), config["ids"]))


def padded(vectors: np.ndarray, width: int) -> np.ndarray:
    """Pretrained vectors in an embedding of `width` columns; further columns are anchored at zero."""
    if width < vectors.shape[1]:
        raise ValueError(
            f"The embedding has {width} dimensions, fewer than the pretrained vectors' {vectors.shape[1]}."
        )
    return vectors if width == vectors.shape[1] else np.pad(vectors, ((0, 0), (0, width - vectors.shape[1])))
