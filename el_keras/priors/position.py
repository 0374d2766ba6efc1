"""A view of the items by their position in the graph: hub or leaf, within a clique or between some."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.backend.triangles import closed_paths
from el_keras.linalg import reciprocal, row_normalized
from el_keras.priors.links import Links
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Points, View


class Position(View):
    """Standardised logarithms of the degree, of the degrees one and two links away, and of the triangles.

    The first of `links` has both directions; any others add their degrees.
    """

    def __init__(self, links: Sequence[Links]) -> None:
        self.links, self.item_set = list(links), links[0].item_set

    @cached_property
    def _of_neighbours(self) -> tuple[np.ndarray, ...]:
        """What each fitted item gives to those that link to it."""
        both, log_degrees = self.links[0], np.log1p(self.links[0].degrees)
        return (
            log_degrees,
            log_degrees**2,
            row_normalized(both.weights) @ log_degrees,
            reciprocal(both.degrees),
        )

    def _measures(self, weights: Sequence[sparse.csr_array]) -> np.ndarray:
        measures, (log_degrees, squares, farther, shares) = [], self._of_neighbours
        for links, rows in zip(self.links, weights, strict=True):
            mean = row_normalized(rows)
            measures += [np.log1p(rows.sum(axis=1)), mean @ log_degrees, np.log1p(rows @ links.degrees)]
        both, rows = self.links[0].weights, weights[0]
        mean, counts = row_normalized(rows), np.diff(rows.indptr)
        closed = closed_paths(rows.indptr, rows.indices, both.indptr, both.indices)
        measures += [
            np.log1p(counts),
            mean @ farther,
            np.sqrt(np.maximum(mean @ squares - measures[1] ** 2, 0)),
            np.log1p(rows @ shares),
            np.log1p(closed),
            np.minimum(closed * reciprocal(counts * (counts - 1.0)), 1),
        ]
        return np.column_stack(measures)

    @cached_property
    def _fitted(self) -> np.ndarray:
        return self._measures([links.weights for links in self.links])

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray]:
        spread = self._fitted.std(axis=0)
        return self._fitted.mean(axis=0), reciprocal(spread * (spread > 1e-3))

    def _standardised(self, measures: np.ndarray) -> Points:
        centre, scale = self._scaling
        return Points.of((measures - centre) * scale)

    def fitted_points(self) -> Points:
        return self._standardised(self._fitted)

    def new_points(self, new: NewItems) -> Points:
        # Nothing is known of the position of an item that comes without links, so it is the usual one.
        linked = np.diff(self.links[0].of_new(new).indptr) > 0
        points = self._standardised(self._measures([links.of_new(new) for links in self.links]))
        return Points.of(points.dense * linked[:, None])

    def coupling(self) -> sparse.csr_array:
        # Items of different components can be alike in position, but the graph says no more than that.
        return self.links[0].coupling

    def get_config(self) -> dict[str, Any]:
        return {"links": self.links}
