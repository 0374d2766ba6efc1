"""Losses of the form U(X) = floor + tr((X - M)'Q(X - M)) / 2, with M = 0 unless vectors are pretrained."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import TypeGuard
from weakref import WeakSet

import numpy as np
from scipy import optimize, sparse

from el_keras import _checks
from el_keras._memory import chunks
from el_keras.data.items import Items
from el_keras.linalg import conjugate_gradients, invert, selector, total
from el_keras.losses.base import EmbeddingLoss, Sum, padded
from el_keras.priors.base import Mapped, Prior
from el_keras.priors.new_items import AtNew, NewItems

SPECTRAL_LIMIT = 400  # up to here, one eigendecomposition of Q serves every strength
DENSE_LIMIT = 6000  # up to here, the dual solvers may invert Q (290 MB)
INVERTED_LIMIT = 3000  # up to here, K or Q is inverted rather than solved with
_SOLVE_COST = 300.0  # conjugate gradients in double precision, in products with Q in single
_BLOCK = 256


class QuadraticLoss(EmbeddingLoss):
    """A convex quadratic loss. It is given either by Q, as a `PrecisionLoss`, or by K = Q^-1."""

    @property
    def prior(self) -> LossPrior:
        """K = Q^-1: the same object for as long as anyone holds it."""
        prior = next(iter(self._priors), None) or self._new_prior()
        self._priors.add(prior)
        return prior

    @cached_property
    def _priors(self) -> WeakSet[LossPrior]:
        # The prior holds its loss. A cycle would keep their matrices in memory until the collector ran.
        return WeakSet()

    @abstractmethod
    def _new_prior(self) -> LossPrior: ...

    @abstractmethod
    def precision_product(self, columns: np.ndarray) -> np.ndarray:
        """Q @ columns."""

    @property
    @abstractmethod
    def precision_diagonal(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def dense_covariance(self) -> np.ndarray:
        """All of K."""

    @property
    @abstractmethod
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """Q's eigenvalues in rising order, and its eigenvectors."""

    @abstractmethod
    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        """(I + strength * Q)^-1 @ columns."""

    @property
    def singular(self) -> bool:
        return False

    @property
    def anchor(self) -> np.ndarray | None:
        """M, where U is least; None for zero."""
        return None

    @property
    def floor(self) -> float:
        """U(M)."""
        return 0.0

    def value(self, embedding: np.ndarray) -> float:
        return self.floor + self.excess(self.offset(embedding))

    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        return self.precision_product(self.offset(embedding))

    def value_and_gradient(self, embedding: np.ndarray) -> tuple[float, np.ndarray]:
        offset = self.offset(embedding)
        gradient = self.precision_product(offset)
        return self.floor + float(np.vdot(offset, gradient)) / 2, gradient

    def prox(self, point: np.ndarray, strength: float) -> np.ndarray:
        """The proximal step (23): M + (I + strength * Q)^-1 (point - M)."""
        strength = _checks.positive("strength", strength, or_zero=True)
        return self.anchored(self.smooth(self.offset(point), strength))

    def project(self, point: np.ndarray, budget: float) -> np.ndarray:
        room = self.room(budget)
        offset = self.offset(point)
        if self.excess(offset) <= room:
            return self._checked(point)
        nearest = self._nearest(offset.astype(np.float64), room)
        nearest *= min(1.0, np.sqrt(room / self.excess(nearest)))  # the root is only approximate
        return self.anchored(nearest.astype(offset.dtype))

    def _nearest(self, offset: np.ndarray, room: float) -> np.ndarray:
        def shortfall(strength: float) -> float:
            # One over the root of U is close to linear in the strength, as in trust-region methods.
            return np.sqrt(room / max(self.excess(self.smooth(offset, strength)), 1e-300)) - 1

        low, high = 0.0, 1 / self.precision_diagonal.max()
        while shortfall(high) < 0:
            low, high = high, 8 * high
        return self.smooth(offset, optimize.brentq(shortfall, low, high, xtol=1e-300, rtol=1e-10, disp=False))

    def room(self, budget: float) -> float:
        room = _checks.positive("budget", budget) - self.floor
        if room <= 0:
            raise ValueError(f"No embedding meets the budget {budget:g}: U is at least {self.floor:g}.")
        return room

    def excess(self, offset: np.ndarray) -> float:
        offset = offset.astype(np.float64, copy=False)
        return float(np.vdot(offset, self.precision_product(offset))) / 2

    def offset(self, embedding: np.ndarray) -> np.ndarray:
        embedding = self._checked(embedding)
        if self.anchor is None:
            return embedding
        return embedding - padded(self.anchor, embedding.shape[1]).astype(embedding.dtype, copy=False)

    def anchored(self, offset: np.ndarray) -> np.ndarray:
        if self.anchor is None:
            return offset
        return offset + padded(self.anchor, offset.shape[1]).astype(offset.dtype, copy=False)

    def _smooth_by_spectrum(self, columns: np.ndarray, strength: float) -> np.ndarray:
        values, vectors = self.spectrum
        smoothed = vectors @ (vectors.T @ columns / (1 + strength * values)[:, None])
        return smoothed.astype(columns.dtype, copy=False)

    def sum_type(self) -> type[Sum]:
        return QuadraticSum

    def check_invertible(self) -> None:
        if self.singular:
            raise ValueError(
                f"Q is singular for {self!r}, and this solver inverts it; give it a ridge above 0."
            )

    def dense_precision(self) -> np.ndarray:
        size = len(self.item_set)
        matrix = np.empty((size, size))
        for start in range(0, size, _BLOCK):
            matrix[start : start + _BLOCK] = self.precision_product(
                np.eye(size, min(_BLOCK, size - start), -start)
            ).T
        return matrix

    @cached_property
    def largest_eigenvalue(self) -> float:
        """By power iteration, which may fall a little short."""
        vector = np.random.default_rng(0).normal(size=(len(self.item_set), 1))
        for _ in range(50):
            vector = self.precision_product(vector / max(float(np.linalg.norm(vector)), 1e-300))
        return float(np.linalg.norm(vector))


class PrecisionLoss(QuadraticLoss):
    """A subclass gives products with Q. K is reached by solving."""

    def _new_prior(self) -> LossPrior:
        return InversePrecision(self)

    @property
    def _small(self) -> bool:
        return len(self.item_set) <= SPECTRAL_LIMIT

    def smooth(self, columns: np.ndarray, strength: float) -> np.ndarray:
        if self._small:
            return self._smooth_by_spectrum(columns, strength)
        if strength * self.precision_diagonal.max() < 1e-18:
            # Nothing would change, and 1 / strength may overflow.
            return columns.copy()
        tol = 1e-6 if columns.dtype == np.float32 else 1e-11
        smoothed = conjugate_gradients(
            self.precision_product, self.precision_diagonal, columns, tol, 1 / strength
        )
        smoothed *= 1 / strength
        return smoothed.astype(columns.dtype, copy=False)

    def solve(self, columns: np.ndarray, tol: float) -> np.ndarray:
        """Q^-1 @ columns, to a relative residual of `tol`."""
        self.check_invertible()
        if "dense_covariance" in vars(self) or self._small:
            return self.dense_covariance @ columns
        return conjugate_gradients(
            self.precision_product, self.precision_diagonal, columns.astype(np.float64), tol
        )

    @cached_property
    def dense_covariance(self) -> np.ndarray:
        self.check_invertible()
        return invert(self.dense_precision())

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.dense_precision())
        return np.maximum(values, 0), vectors


class LossPrior(Prior):
    """The prior of a quadratic loss. It keeps nothing but the loss, which stands for it in a file."""

    def __init__(self, loss: QuadraticLoss) -> None:
        self.loss, self.item_set = loss, loss.item_set

    def __repr__(self) -> str:
        return repr(self.loss)

    def coupling(self) -> sparse.csr_array:
        return self.loss.coupling()

    def widened(self, items: Items) -> Prior:
        return self.loss.widened(items).prior


class InversePrecision(LossPrior):
    """K = Q^-1, by solving with Q."""

    loss: PrecisionLoss

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return self.loss.solve(weights, 1e-11)[slice(None) if rows is None else rows]

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.column_cost == 0:
            return self.loss.dense_covariance[np.ix_(rows, columns)]
        size = len(self.item_set)
        parts = [selector(columns[part], size) for part in chunks(len(columns), size, 2**19)]
        return np.hstack([self.loss.solve(part.toarray(), 1e-6)[rows] for part in parts])

    @property
    def column_cost(self) -> float:
        size = len(self.item_set)
        return 0.0 if size <= INVERTED_LIMIT else _SOLVE_COST * (self.coupling().nnz + 5 * size)

    def at_new(self, weights: np.ndarray) -> AtNew:
        return self.loss.placing(np.ascontiguousarray(self.product(weights)))

    def extended(self, new: NewItems) -> Prior:
        """A new item's cheapest embedding is a linear function of the others'."""
        size = len(self.item_set)
        links = new.links
        if new.earlier is not None:
            links = (
                links
                + new.earlier
                + new.earlier @ abs(coupling := self.coupling())
                + new.earlier @ abs(coupling.T)
            )
        used = np.unique(links.indices)
        placement = sparse.csr_array((len(new), size))
        for part in chunks(len(used), size):
            units = selector(used[part], size)
            placement += sparse.csr_array(self.loss.place_new(new, units.toarray())) @ units.T
        return Mapped.placed(self, placement, new)


def as_prior(source: object) -> Prior:
    """A prior as it is, and a quadratic loss as its K = Q^-1, without its pretrained vectors."""
    if isinstance(source, QuadraticLoss):
        return source.prior
    if isinstance(source, Prior):
        return source
    raise ValueError(f"Expected a prior or a quadratic loss; received {source!r}.")


def is_centred(loss: object) -> TypeGuard[QuadraticLoss]:
    """Whether the loss is quadratic and least at zero, so that its scores do not depend on the dimension."""
    return isinstance(loss, QuadraticLoss) and loss.anchor is None


def is_covariance(loss: object) -> TypeGuard[QuadraticLoss]:
    """Whether K = Q^-1 exists and says all there is to the loss."""
    return is_centred(loss) and not loss.singular


class QuadraticSum(Sum, PrecisionLoss):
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
        gradients = [2 * weight * vectors for weight, vectors in self._transfers()]
        return self.prior.product(np.sum(gradients, axis=0)) if gradients else None

    @cached_property
    def floor(self) -> float:
        return 0.0 if self.anchor is None else self.value(self.anchor)
