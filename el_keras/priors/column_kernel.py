"""The kernel of a table: items are compared column by column, and each column has a weight.

With d_j the distance in column j and w_j its weight, it is a sum of four terms:

    Laplace     exp(-a sum w_j d_j)                              steps and interactions, as trees find
    Matern 3/2  (1 + r) exp(-r), with r^2 = 3 b sum w_j d_j^2    smooth surfaces
    Additive    sum w_j max(1 - d_j / REACH, 0)^2                each column's own curve
    Linear      sum w_j x_j x'_j                                 trends

`ColumnKernel` is the first three. The last is `Linear` on a `Weighted` view, which needs no blocks.
A model file holds the weights and not the kernel's values, so these formulas are part of the format.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras._memory import chunks
from el_keras.backend.distances import distance_sums
from el_keras.priors.base import IN_CACHE
from el_keras.priors.kernels import Kernel
from el_keras.priors.points import Derived, Points, View

APART = 1.5  # two categories; two numbers typically lie 1.1 apart
REACH = 10 / 3
_LONGEST_TREND = 10.0  # standard deviations; a cell beyond may well be a slip
_LARGEST_EXPONENT = 30  # far beyond it, exp gives subnormal numbers, which are very slow


class NamedColumns(Derived):
    """Another view's points, read as a table's inputs: first the numbers, then the categories.

    Input j comes from `columns[j]`, and `aspects[j]` tells it from that column's other inputs. The numbers'
    coordinates are the first dense ones, and their values the last, which may be the same. The categories are
    one-hot in the sparse coordinates, of which each takes so many `levels`.
    """

    def __init__(self, view: View, columns: list[Hashable], aspects: list[str], levels: np.ndarray) -> None:
        super().__init__(view)
        if not len(columns) == len(aspects) >= len(levels) or np.any(levels < 0):
            raise ValueError(f"{len(columns)} columns do not fit their aspects or their categories.")
        self.columns, self.aspects, self.levels = columns, aspects, levels
        self.numbers = len(columns) - len(levels)

    def derive(self, points: Points) -> Points:
        return points

    def at(self, rows: np.ndarray) -> Points:
        return self.view.at(rows)

    @cached_property
    def names(self) -> list[str]:
        return [
            f"{column} {aspect}".strip() for column, aspect in zip(self.columns, self.aspects, strict=True)
        ]

    @cached_property
    def input_of_level(self) -> np.ndarray:
        return self.numbers + np.repeat(np.arange(len(self.levels)), self.levels)

    @cached_property
    def caps(self) -> np.ndarray:
        """The largest distance in each input."""
        return np.where(np.arange(len(self.columns)) < self.numbers, 1e9, APART).astype(np.float32)

    def coordinates(self, points: Points) -> np.ndarray:
        """A row for each input. Categories are numbered so that any two lie at least `APART` apart."""
        result = np.zeros((len(self.columns), len(points)), np.float32)
        result[: self.numbers] = points.dense[:, : self.numbers].T
        marks = points.sparse.tocoo()
        held = marks.data > 0.5  # an item that borrows its neighbours' mean takes their majority's category
        result[self.input_of_level[marks.col[held]], marks.row[held]] = APART * (marks.col[held] + 1)
        return result

    def values(self, points: Points) -> np.ndarray:
        return points.dense[:, points.dense.shape[1] - self.numbers :]

    def weighted(self, points: Points, weights: np.ndarray) -> Points:
        """The points of the linear term."""
        roots, sparse_part = np.sqrt(weights, dtype=np.float32), points.sparse
        marks = sparse_part.data * roots[self.input_of_level[sparse_part.indices]]
        return Points(
            np.clip(self.values(points), -_LONGEST_TREND, _LONGEST_TREND) * roots[: self.numbers],
            sparse.csr_array((marks, sparse_part.indices, sparse_part.indptr), sparse_part.shape),
        )

    def checked(self, weights: np.ndarray) -> np.ndarray:
        if weights.shape != (len(self.columns),) or np.any(weights < 0):
            raise ValueError(f"Expected a weight of at least 0 for each of {len(self.columns)} inputs.")
        return weights.astype(np.float32)

    def get_config(self) -> dict[str, Any]:
        layout = {"columns": self.columns, "aspects": self.aspects, "levels": self.levels}
        return {**super().get_config(), **layout}


class Weighted(Derived):
    """A table's values and one-hot categories, each times the root of its input's weight."""

    view: NamedColumns

    def __init__(self, view: NamedColumns, weights: np.ndarray) -> None:
        super().__init__(view)
        self.weights = view.checked(weights)

    def derive(self, points: Points) -> Points:
        return self.view.weighted(points, self.weights)

    def cut_off(self, points: Points) -> np.ndarray:
        """The squared length that `derive` takes from each point, where it ends a trend."""
        excess = np.maximum(np.abs(self.view.values(points)) - _LONGEST_TREND, 0)
        return excess**2 @ self.weights[: self.view.numbers]

    def at(self, rows: np.ndarray) -> Points:
        """Each fold has its own weights, so the points of all items are not kept."""
        return self.derive(self.view.at(rows))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weights": self.weights}


class OneHot(Derived):
    """A table's numbers and the levels `kept` of its categories, all dense, as trees need them."""

    view: NamedColumns

    def __init__(self, view: NamedColumns, kept: np.ndarray) -> None:
        super().__init__(view)
        if np.any((kept < 0) | (kept >= view.levels.sum())):
            raise ValueError(f"The categories have only {view.levels.sum()} levels to keep.")
        self.kept = kept

    @property
    def inputs(self) -> np.ndarray:
        """For each coordinate, the number of the input that it comes from."""
        return np.r_[np.arange(self.view.numbers), self.view.input_of_level[self.kept]]

    def derive(self, points: Points) -> Points:
        numbers = points.dense[:, : self.view.numbers]
        return Points.of(np.hstack([numbers, points.sparse[:, self.kept].toarray()]))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kept": self.kept}


class ColumnKernel(Kernel):
    """The Laplace, Matern and additive terms at these `sizes`. `rates` are a and b."""

    view: NamedColumns

    def __init__(self, view: NamedColumns, weights: np.ndarray, rates: np.ndarray, sizes: np.ndarray) -> None:
        super().__init__(view)
        if rates.shape != (2,) or sizes.shape != (3,) or min(rates.min(), sizes.min()) < 0:
            raise ValueError("Expected two rates and three sizes, of which none is below 0.")
        self.weights = view.checked(weights)
        self.rates, self.sizes = rates.astype(np.float32), sizes.astype(np.float32)

    @property
    def needs_blocks(self) -> bool:
        return True

    def between(self, first: Points, second: Points) -> np.ndarray:
        view, result = self.view, np.empty((len(first), len(second)), np.float32)
        ours, theirs = view.coordinates(first), view.coordinates(second)
        for part in chunks(len(first), len(second), 2 * IN_CACHE):
            width = part.stop if first is second else None  # the other half of such a block is its mirror
            some, others = np.ascontiguousarray(ours[:, part]), np.ascontiguousarray(theirs[:, :width])
            sums = distance_sums(some, others, view.caps, REACH, self.weights, False)
            laplace, matern, _ = radial_terms(sums, self.rates)
            result[part, :width] = self.sizes[0] * laplace + self.sizes[1] * matern + self.sizes[2] * sums[2]
            if first is second:
                result[: part.start, part] = result[part, : part.start].T
        return result

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weights": self.weights, "rates": self.rates, "sizes": self.sizes}


def radial_terms(sums: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From `distance_sums`: the Laplace term, the Matern term, and its factor exp(-r)."""
    laplace = np.exp(np.maximum(-rates[0] * sums[0], -_LARGEST_EXPONENT))
    radius = np.minimum(np.sqrt(3 * rates[1] * sums[1]), _LARGEST_EXPONENT)
    decay = np.exp(-radius)
    return laplace, (1 + radius) * decay, decay
