"""What every embedding loss U offers."""

from __future__ import annotations

import zlib
from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.csgraph import connected_components

from el_keras import _checks
from el_keras.sources.graph import reciprocal
from el_keras.sources.items import Items, as_list

PROX_STEPS = 15


class EmbeddingLoss(ABC):
    """An embedding loss U(X), where X has one row for each of `ids`.

    Losses do not change once built. They add, and multiply by positive numbers.

    For a loss of your own, subclass this, pass the ids to `__init__`, and write `value` and `gradient`.
    It then trains with solver="gd" or "ibcd", in a network, and in the Keras layer. It cannot be saved.
    """

    item_set: Items

    def __init__(self, ids: Any) -> None:
        listed = as_list(ids)
        self.item_set = Items(len(listed), listed)

    @property
    def ids(self) -> list[Any]:
        return self.item_set.ids

    @abstractmethod
    def value(self, embedding: np.ndarray) -> float:
        """U(X)."""

    @abstractmethod
    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        """dU/dX."""

    def prox(self, point: np.ndarray, strength: float) -> np.ndarray:
        """The proximal step (23): the Z that minimises |Z - point|^2 / 2 + strength * U(Z).

        Without a closed form it is approached by a few L-BFGS steps from `point`.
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
        """The projection (22): the nearest Z with U(Z) <= budget."""
        raise ValueError(
            f"{self!r} is not convex, so it has no projection. Use lambda2, or train a network, "
            "which meets a budget by dual ascent on lambda2."
        )

    def __add__(self, other: Any) -> EmbeddingLoss:
        from el_keras.losses.sums import weighted_sum

        if isinstance(other, EmbeddingLoss):
            return weighted_sum([(1.0, self), (1.0, other)])
        return self if isinstance(other, int) and other == 0 else NotImplemented  # 0 starts sum()

    def __mul__(self, weight: Any) -> EmbeddingLoss:
        from el_keras.losses.sums import weighted_sum

        if not isinstance(weight, Real):
            return NotImplemented
        return weighted_sum([(_checks.positive("A loss's weight", weight), self)])

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.item_set)} items)"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # so that scikit-learn's clones share one factorisation

    def __getstate__(self) -> dict[str, Any]:
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, 0), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached}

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

    def coupling(self) -> sparse.csr_array:
        """A matrix whose entries join the items that this loss couples. By default it couples all."""
        return star(np.arange(len(self.item_set)), len(self.item_set))

    @cached_property
    def component_labels(self) -> np.ndarray:
        """A number for each item; no label can influence an item with another number."""
        return connected_components(self.coupling(), directed=False)[1]

    def widened(self, items: Items) -> EmbeddingLoss:
        """The same loss on a superset of its items, in their order."""
        raise ValueError(f"{self!r} can only be added to a loss with the same ids in the same order.")

    def on_items(self, items: Items) -> EmbeddingLoss:
        return self if self.item_set is items or self.ids == items.ids else self.widened(items)

    def place_new(self, links: sparse.csr_array, embedding: np.ndarray) -> np.ndarray:
        """The cheapest embedding of new nodes with these links, all others held still."""
        pull, stiffness = self.attachment(links, embedding)
        return pull * reciprocal(stiffness)[:, None]

    def attachment(self, links: sparse.csr_array, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(pull, stiffness) such that pull / stiffness is the cheapest embedding of new, linked nodes."""
        return np.zeros((links.shape[0], embedding.shape[1])), np.zeros(links.shape[0])

    def get_config(self) -> dict[str, Any]:
        """Plain values, arrays, graphs and losses from which `from_config` rebuilds this loss."""
        raise ValueError(f"{type(self).__name__} cannot be saved: it is not one of el_keras's own losses.")

    @classmethod
    def from_config(cls, state: dict[str, Any]) -> EmbeddingLoss:
        return cls(**state)


def star(rows: np.ndarray, size: int) -> sparse.csr_array:
    """Links from the first of `rows` to each of them."""
    return sparse.csr_array((np.ones(len(rows)), (np.repeat(rows[:1], len(rows)), rows)), (size, size))


def padded(vectors: np.ndarray, width: int) -> np.ndarray:
    """Pretrained vectors in an embedding of `width` columns; further columns are anchored at zero."""
    if width < vectors.shape[1]:
        raise ValueError(
            f"The embedding has {width} dimensions, fewer than the pretrained vectors' {vectors.shape[1]}."
        )
    return vectors if width == vectors.shape[1] else np.pad(vectors, ((0, 0), (0, width - vectors.shape[1])))


def check_loss(loss: Any) -> EmbeddingLoss:
    if not isinstance(loss, EmbeddingLoss):
        raise ValueError(
            f"Expected an embedding loss such as el.Laplacian(graph); received {type(loss).__name__}."
        )
    return loss
