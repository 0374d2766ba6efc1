"""A view of each node by its context: its neighbours, the hubs two steps away, and its degree."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.linalg import reciprocal, row_normalized
from el_keras.priors.links import scaled
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Points, View

if TYPE_CHECKING:
    from el_keras.sources.graph import Graph

HUBS = 2048  # two-step contexts are read at this many of the best-connected nodes
# Shares of the distance: the neighbours' weights, their square roots, two-step contexts, the degree.
# They were set on the validation error of the development splits of the comparison's graphs.
_SHARES = np.array([0.25, 0.25, 0.44, 0.06])
_SAMPLE = 2000
_MOST_HELD = 32_000_000  # numbers; larger sets of points are computed as they are needed


class Profiles(View):
    """The points of `el.Context`, scaled so that the mean squared distance is one.

    In a directed graph `direction` takes the links from a node ("out"), those to it ("in"), or both.
    """

    mean_distance = 1.0

    def __init__(
        self, graph: Graph, steps: int = 2, degree: bool = True, direction: str = "both", hubs: int = HUBS
    ) -> None:
        _checks.one_of("steps", steps, (1, 2))
        _checks.one_of("direction", direction, ("both", "out", "in"))
        self.graph, self.item_set = graph, graph.item_set
        self.steps, self.degree, self.direction = steps, bool(degree), direction
        self.hubs = _checks.count("hubs", hubs)

    def _side_by_side(self, outgoing: Any, incoming: Any) -> sparse.csr_array:
        sides = {"both": [outgoing, incoming], "out": [outgoing], "in": [incoming]}[self.direction]
        return sparse.hstack(sides, format="csr")

    @cached_property
    def _links(self) -> sparse.csr_array:
        weights = self.graph.weights
        return self._side_by_side(weights, weights.T) if self.graph.directed else weights

    @cached_property
    def _to_hubs(self) -> sparse.csr_array:
        both = self.graph.weights + self.graph.weights.T
        hubs = np.argsort(-both.sum(axis=1), kind="stable")[: self.hubs if self.steps == 2 else 0]
        sides = self._links.shape[1] // len(self.graph)
        return sparse.vstack([row_normalized(both)[:, hubs]] * sides, format="csr").astype(np.float32)

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, float, np.ndarray]:
        """The scale of each part, the mean of the last, and the share of the nodes that reach each hub."""
        # The mean squared distance between two nodes is twice the variance, which a sample gives.
        sample = np.random.default_rng(0).permutation(len(self.graph))[:_SAMPLE]
        parts = [part.astype(np.float64) for part in self._parts(self._links[sample])]
        spreads = np.array(
            [2 * max((part * part).sum() / len(sample) - np.sum(part.mean(axis=0) ** 2), 0) for part in parts]
        )
        shares = _SHARES * [1, 1, 1, self.degree] * (spreads > 1e-4)
        filled = np.bincount(parts[2].indices, minlength=parts[2].shape[1]) / len(sample)
        return np.sqrt(shares / (shares.sum() or 1) * reciprocal(spreads)), parts[3].mean(), filled

    @cached_property
    def _unit(self) -> float:
        return self._links.data.mean() if self._links.nnz else 1.0

    def _parts(self, links: sparse.csr_array) -> list[Any]:
        walk = row_normalized(links)
        reached = walk.astype(np.float32) @ self._to_hubs
        reached = scaled(reached, reciprocal(reached @ np.ones(reached.shape[1])))
        np.sqrt(reached.data, out=reached.data)
        plain = sparse.diags_array(reciprocal(np.sqrt(walk.power(2).sum(axis=1)))) @ walk
        return [plain, walk.sqrt(), reached, np.log1p(links.sum(axis=1) / self._unit)[:, None]]

    def _describe(self, links: sparse.csr_array) -> Points:
        (plain, rooted, reached, degree), (scales, centre, filled) = self._parts(links), self._scaling
        reached.data *= np.float32(scales[2])
        hubs = Points.split(reached, filled)
        # Where a node's links weigh the same, `plain` equals `rooted`. Turned so, the second half is empty.
        length = np.hypot(*scales[:2]) or 1.0
        along, across = (scales[0] ** 2 * plain + scales[1] ** 2 * rooted) / length, plain - rooted
        across.data *= (np.abs(across.data) > 1e-12) * scales[0] * scales[1] / length
        across.eliminate_zeros()
        return Points.of(
            np.hstack([hubs.dense, scales[3] * (degree - centre)], dtype=np.float32),
            sparse.hstack([along, across, hubs.sparse], format="csr", dtype=np.float32),
        )

    def at(self, rows: Any) -> Points:
        fits = len(self.graph) * self._to_hubs.shape[1] <= _MOST_HELD
        return self.points[rows] if fits else self._describe(self._links[rows])

    def fitted_points(self) -> Points:
        return self._describe(self._links)

    def new_points(self, new: NewItems) -> Points:
        new = new.in_graph(self.graph)
        if not self.graph.directed:
            return self._describe(new.links)
        return self._describe(self._side_by_side(new.outgoing, new.incoming))

    def coupling(self) -> sparse.csr_array:
        # Items of different components can still be alike, in degree at least, but the graph says no more.
        return self.graph.weights

    def get_config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("graph", "steps", "degree", "direction", "hubs")}
