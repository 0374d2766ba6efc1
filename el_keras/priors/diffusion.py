"""Linked items are alike: a polynomial of the normalised adjacency."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from el_keras import _checks
from el_keras.priors.base import Mapped, Prior
from el_keras.priors.links import Links, scaled
from el_keras.products import multiply
from el_keras.sources.graph import reciprocal
from el_keras.sources.new_items import AtNew, NewItems, over_links

_COLUMNS = 128  # as many as stay in the cache while the polynomial is summed


class Diffusion(Prior):
    """K = T^(-1/4) q(S)^2 T^(-1/4), where T holds the degrees and S = T^(-1/2) W T^(-1/2).

    q is the Chebyshev interpolant of 1 / (1 - alpha x) of degree `steps`, so K is close to the LLE loss's
    Q^-1, at 2 * steps sparse products and no solve. The top eigenvector of S, which only repeats the
    degrees and would swamp the rest, is left out. A negative `alpha` makes linked items differ.
    """

    def __init__(self, links: Links, alpha: float, steps: int) -> None:
        if not abs(alpha) < 1:
            raise ValueError(f"alpha must lie between -1 and 1; received {alpha!r}.")
        self.links, self.alpha, self.steps = links, float(alpha), _checks.count("steps", steps)
        self.item_set = links.item_set

    def __repr__(self) -> str:
        return f"Diffusion({len(self.item_set)} items, alpha={self.alpha:g})"

    @cached_property
    def _coefficients(self) -> np.ndarray:
        nodes = chebyshev.chebpts1(self.steps + 1)
        root = chebyshev.chebfit(nodes, 1 / (1 - self.alpha * nodes), self.steps)
        square = chebyshev.chebmul(root, root)
        return np.pad(square, (0, 2 * self.steps + 1 - len(square))) / square.max()

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.maximum(self.links.degrees, 1) ** -0.25

    @cached_property
    def _top(self) -> np.ndarray:
        return np.sqrt(self.links.degrees / (self.links.degrees.sum() or 1))

    @cached_property
    def _twice_normalized(self) -> sparse.csr_array:
        root = reciprocal(np.sqrt(self.links.degrees))
        return scaled(self.links.weights, 2 * root, root)

    def _terms(self, start: np.ndarray, count: int) -> Iterator[np.ndarray]:
        """The Chebyshev polynomials of S times `start`. Their memory is used again, two terms later."""
        previous, current = start, multiply(self._twice_normalized, start) / 2
        yield previous
        for _ in range(count - 2):
            yield current
            previous, current = (
                current,
                multiply(self._twice_normalized, current, np.negative(previous, out=previous)),
            )
        yield current

    def _less_top(self, filtered: np.ndarray, rows: Any, along_top: np.ndarray) -> np.ndarray:
        # Every Chebyshev polynomial is one at one, the top eigenvalue.
        return filtered - np.outer(self._coefficients.sum() * self._top[rows], along_top)

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        start = (weights * self._scale[:, None]).astype(np.result_type(weights, np.float32))
        along_top, wanted = self._top @ start, slice(None) if rows is None else rows
        filtered = np.zeros_like(start[wanted])
        for coefficient, term in zip(
            self._coefficients.tolist(), self._terms(start, 2 * self.steps + 1), strict=True
        ):
            filtered += coefficient * term[wanted]
        return self._less_top(filtered, wanted, along_top) * self._scale[wanted, None]

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._blocks([self], rows, columns)[0]

    @classmethod
    def blocks(cls, priors: Sequence[Any], rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
        """Diffusions over the same links share every sparse product."""
        found: dict[Diffusion, np.ndarray] = {}
        for prior in priors:
            if prior not in found:
                family = [other for other in priors if other.links is prior.links]
                found.update(zip(family, prior._blocks(family, rows, columns), strict=True))
            yield found.pop(prior)

    def _blocks(self, family: Sequence[Diffusion], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        count = max(len(each._coefficients) for each in family)
        table = np.array([np.pad(each._coefficients, (0, count))[:count] for each in family], np.float32)
        blocks = np.empty((len(family), len(rows), len(columns)), np.float32)
        for first in range(0, len(columns), _COLUMNS):
            part = columns[first : first + _COLUMNS]
            start = np.zeros((len(self.item_set), len(part)), np.float32)
            start[part, np.arange(len(part))] = self._scale[part]
            terms = np.empty((count, len(rows), len(part)), np.float32)
            for slot, term in zip(terms, self._terms(start, count), strict=True):
                np.take(term, rows, axis=0, out=slot, mode="clip")
            for block, each, filtered in zip(blocks, family, np.tensordot(table, terms, 1), strict=True):
                centred = each._less_top(filtered, rows, self._top[part] * self._scale[part])
                block[:, first : first + _COLUMNS] = centred * self._scale[rows, None]
        return blocks

    @property
    def column_cost(self) -> float:
        return 2.0 * self.steps * (self.links.weights.nnz + 2 * len(self.item_set))

    def _placement(self, new: NewItems) -> sparse.csr_array:
        """A new item lies at the mean of its neighbours, or opposite to it."""
        links = self.links.of_new(new)
        return scaled(links, self.alpha * reciprocal(links.sum(axis=1)))

    def extended(self, new: NewItems) -> Prior:
        return Mapped.placed(self, self._placement(new), new)

    def at_new(self, weights: np.ndarray) -> AtNew:
        at_known = self.product(weights)
        return lambda new: over_links(self._placement(new), at_known)

    def coupling(self) -> sparse.csr_array:
        return self.links.graph.weights

    def get_config(self) -> dict[str, Any]:
        return {"links": self.links, "alpha": self.alpha, "steps": self.steps}
