"""How far each item's value may lie from its prediction, beside the other items'.

The spread is the Gaussian process's standard deviation, which grows with the distance from the labels, times
the size that errors have among like items. Beyond the labels' range it also has the doubt whether a trend
goes on: the prior's standard deviation grows there by just as much as a trend is expected to add.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from el_keras._memory import chunks
from el_keras.linalg import selector
from el_keras.losses.mixture import parts_of
from el_keras.losses.quadratic import QuadraticLoss
from el_keras.priors.base import Prior, symmetric_block
from el_keras.priors.column_kernel import Weighted
from el_keras.priors.kernels import Linear
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Points, View
from el_keras.solvers.gaussian import GaussianFit

LEAST_SIZE = 0.2  # of the mean size of the errors
_CHUNK = 512


@dataclass(frozen=True)
class Spread:
    """It is learned from the labels at `rows`, which are some of the judged ones."""

    rows: np.ndarray
    errors: np.ndarray  # their held-out errors, each over its own held-out spread
    loss: QuadraticLoss | None  # the model's, unless the columns of its K are too dear
    noise: float
    size_loss: QuadraticLoss | None  # with its K, the size is K[:, rows] @ size_dual + size_intercept
    size_dual: np.ndarray
    size_intercept: float
    edge: float = np.inf  # the prior's standard deviation at which the labels' range ends
    widening: float = 0.0  # of the spread, for each unit beyond that

    @property
    def _priors(self) -> tuple[Prior | None, Prior | None]:
        return (
            None if self.loss is None else self.loss.prior,
            None if self.size_loss is None else self.size_loss.prior,
        )

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self._under(*self._priors, rows, 0.0, self._cut_off(lambda view: view.at(rows)))

    def at_new(self, new: NewItems, places: np.ndarray) -> np.ndarray:
        """A part may know nothing of a new item, which then has at least the usual prior variance."""
        prior, size_prior = (None if each is None else each.extended(new) for each in self._priors)
        least = 0.0 if self.loss is None else float(np.median(self.fit[1]))
        cut_off = self._cut_off(lambda view: view.points_of(new)[places])
        return self._under(prior, size_prior, len(new.known) + places, least, cut_off)

    def _cut_off(self, points_in: Callable[[View], Points]) -> np.ndarray:
        """The standard deviation that the prior lacks where a table's trend has ended, but not the doubt."""
        variances = np.zeros(1)
        for weight, prior in parts_of(self.loss):
            if isinstance(prior, Linear) and isinstance(prior.view, Weighted):
                variances = variances + weight * prior.view.cut_off(points_in(prior.view.view))
        return np.sqrt(variances)

    @cached_property
    def fit(self) -> tuple[GaussianFit, np.ndarray]:
        """The fit on `rows`, and their prior variances."""
        assert self.loss is not None
        block = symmetric_block(self.loss.prior, self.rows, np.float64)
        variances = block.diagonal().copy()
        return GaussianFit.of(block, np.full(len(block), self.noise), np.zeros((len(block), 1))), variances

    def _under(
        self,
        prior: Prior | None,
        size_prior: Prior | None,
        rows: np.ndarray,
        least: float,
        cut_off: np.ndarray,
    ) -> np.ndarray:
        spreads, beyond = np.full(len(rows), self.size_intercept), np.zeros(len(rows))
        if size_prior is not None and len(rows):
            dual = selector(self.rows, len(size_prior.item_set)) @ self.size_dual[:, None]
            spreads = np.maximum(spreads + size_prior.product(dual, rows)[:, 0], LEAST_SIZE)
        for part in chunks(len(rows), 1, _CHUNK) if prior is not None else ():
            assert prior is not None
            block = prior.block(np.concatenate([self.rows, rows[part]]), rows[part]).astype(np.float64)
            own = np.maximum(block[len(self.rows) :].diagonal(), least)
            variance = self.fit[0].variance(block[: len(self.rows)], own) + self.noise
            spreads[part] *= np.sqrt(variance)
            beyond[part] = np.maximum(np.sqrt(own) - self.edge, 0)
        return np.hypot(spreads, self.widening * (beyond + cut_off))
