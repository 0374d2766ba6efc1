"""Linked items are alike: a polynomial of the normalised adjacency."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from el_keras import _checks
from el_keras._memory import chunks
from el_keras.linalg import reciprocal, row_normalized
from el_keras.priors.base import IN_CACHE, Mapped, Prior
from el_keras.priors.links import Links, scaled
from el_keras.priors.new_items import AtNew, NewItems, over_links, walks


class Filter(Prior):
    """K = T^(-1/4) p(S) T^(-1/4), where T holds the degrees and S = T^(-1/2) W T^(-1/2).

    p has these Chebyshev coefficients. The top eigenvector of S, which only repeats the degrees and would
    swamp the rest, is left out.
    """

    def __init__(self, links: Links, coefficients: np.ndarray) -> None:
        self.links, self._coefficients, self.item_set = links, coefficients, links.item_set

    @staticmethod
    def summed(terms: Sequence[tuple[float, Filter]]) -> Filter:
        """A weighted sum of filters over the same links costs no more than the longest."""
        weights, filters = zip(*terms, strict=True)
        return Filter(filters[0].links, np.array(weights) @ _table(filters))

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.maximum(self.links.degrees, 1) ** -0.25

    @cached_property
    def _top(self) -> np.ndarray:
        return np.sqrt(self.links.degrees / (self.links.degrees.sum() or 1))

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        start = (weights * self._scale[:, None]).astype(np.result_type(weights, np.float32))
        wanted = slice(None) if rows is None else rows
        # Every Chebyshev polynomial is one at one, the top eigenvalue.
        top = np.outer(self._coefficients.sum() * self._top[wanted], self._top @ start)
        filtered = self.links.polynomials.product(self._coefficients, start)
        return (filtered[wanted] - top) * self._scale[wanted, None]

    @staticmethod
    def products(family: Sequence[Filter], weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """`product` for each of some filters over the same links, at the cost of the longest."""
        first, table = family[0], _table(family)
        start = (weights * first._scale[:, None]).astype(np.float32)
        terms = first.links.polynomials.terms(table.shape[1], start, rows)
        terms = terms - np.outer(first._top[rows], first._top @ start)
        return np.tensordot(table, terms, 1) * first._scale[rows, None]

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._blocks([self], rows, columns)[0]

    @classmethod
    def blocks(cls, priors: Sequence[Any], rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
        """Filters over the same links share every sparse product."""
        found: dict[Filter, np.ndarray] = {}
        for prior in priors:
            if prior not in found:
                family = [other for other in priors if other.links is prior.links]
                found.update(zip(family, prior._blocks(family, rows, columns), strict=True))
            yield found.pop(prior)

    def _blocks(self, family: Sequence[Filter], rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        blocks = self.links.polynomials.blocks(table := _table(family), rows, columns)
        scale, top = self._scale.astype(np.float32), self._top.astype(np.float32)
        row_scale, row_top, column_scale, column_top = scale[rows], top[rows], scale[columns], top[columns]
        for block, at_one in zip(blocks, table.sum(axis=1).tolist(), strict=True):
            for part in chunks(len(rows), len(columns), IN_CACHE):
                block[part] -= np.outer(at_one * row_top[part], column_top)
                block[part] *= np.outer(row_scale[part], column_scale)
        return blocks

    @property
    def column_cost(self) -> float:
        return (len(self._coefficients) - 1.0) * (self.links.weights.nnz + 2 * len(self.item_set))

    def coupling(self) -> sparse.csr_array:
        return self.links.coupling


def _table(filters: Sequence[Filter]) -> np.ndarray:
    count = max(len(each._coefficients) for each in filters)
    return np.array([np.pad(each._coefficients, (0, count))[:count] for each in filters])


class Diffusion(Filter):
    """The filter q(S)^2, where q is the Chebyshev interpolant of 1 / (1 - alpha x) of degree `steps`.

    K is then close to the LLE loss's Q^-1, at 2 * steps sparse products and no solve. A negative `alpha`
    makes linked items differ.
    """

    def __init__(self, links: Links, alpha: float, steps: int) -> None:
        if not abs(alpha) < 1:
            raise ValueError(f"alpha must lie between -1 and 1; received {alpha!r}.")
        self.links, self.alpha, self.steps = links, float(alpha), _checks.count("steps", steps)
        self.item_set = links.item_set

    def __repr__(self) -> str:
        return f"Diffusion({len(self.item_set)} items, alpha={self.alpha:g})"

    @cached_property
    def _coefficients(self) -> np.ndarray:  # type: ignore[override]
        nodes = chebyshev.chebpts1(self.steps + 1)
        root = chebyshev.chebfit(nodes, 1 / (1 - self.alpha * nodes), self.steps)
        square = chebyshev.chebmul(root, root)
        return np.pad(square, (0, 2 * self.steps + 1 - len(square))) / square.max()

    def _placement(self, new: NewItems) -> sparse.csr_array:
        """A new item lies at the mean of its neighbours, or opposite to it."""
        return walks(self.links.of_new(new), self.links.among(new), self.alpha)

    def extended(self, new: NewItems) -> Prior:
        return Mapped.placed(self, self._placement(new), new)

    def at_new(self, weights: np.ndarray) -> AtNew:
        at_known = self.product(weights)
        return lambda new: over_links(self._placement(new), at_known)

    def get_config(self) -> dict[str, Any]:
        return {"links": self.links, "alpha": self.alpha, "steps": self.steps}


class Walks(Diffusion):
    """The filter S^steps (I + alpha S), which joins the ends of walks of so many steps, or one more.

    `steps` is even. At two steps and no `alpha`, items with the same neighbours are alike. Long walks carry a
    few labels over a large graph, since the label of a near item counts no more than those of many far ones.
    """

    def __init__(self, links: Links, alpha: float, steps: int) -> None:
        _checks.one_of("alpha", alpha, (-1, 0, 1))
        if _checks.count("steps", steps) % 2:
            raise ValueError(f"steps must be even; received {steps}.")
        self.links, self.alpha, self.steps, self.item_set = links, float(alpha), steps, links.item_set

    def __repr__(self) -> str:
        return f"Walks({len(self.item_set)} items, steps={self.steps})"

    @cached_property
    def _coefficients(self) -> np.ndarray:  # type: ignore[override]
        return chebyshev.poly2cheb([0.0] * self.steps + [1.0, self.alpha])

    def _placement(self, new: NewItems) -> sparse.csr_array:
        if self.alpha:
            return super()._placement(new)
        # A new item lies at the mean of its neighbours' neighbours.
        links, among = self.links.of_new(new), self.links.among(new)
        scale = reciprocal(links.sum(axis=1) + (0 if among is None else among.sum(axis=1)))
        first, reached = scaled(links, scale), np.unique(links.indices)
        second = first[:, reached] @ row_normalized(self.links.weights[reached])
        return second if among is None else second + scaled(among, scale) @ first
