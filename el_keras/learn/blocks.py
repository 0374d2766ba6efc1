"""Each part's block of K over the labels. They are computed once, and serve every fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from el_keras.linalg import submatrix
from el_keras.priors.base import blocks_of, variance_of
from el_keras.sources.parts import Part

_SCALING_ITEMS = 200  # a handful of labelled items would give a poor idea of a part's variance
_LEAST_CORRELATION = 0.03


@dataclass(frozen=True)
class Blocks:
    """`values[m]` is K_m[rows, rows] / variances[m]."""

    parts: Sequence[Part]
    values: np.ndarray
    variances: np.ndarray
    mean_correlations: np.ndarray  # each part's typical correlation between two different items
    rows: np.ndarray
    scaling: np.ndarray

    @classmethod
    def of(cls, parts: Sequence[Part], rows: np.ndarray, scaling: np.ndarray) -> Blocks:
        """Parts that tell no two items apart are left out, unless all are of that kind.

        Some of the items `scaling` help to measure the variances.
        """
        size, random = len(rows), np.random.default_rng(0)
        others = random.permutation(scaling)[: max(_SCALING_ITEMS - size, 0)]
        given, rows = rows, np.concatenate([rows, np.setdiff1d(others, rows)])
        sample = np.ix_(*[random.permutation(np.unique(rows, return_index=True)[1])[:_SCALING_ITEMS]] * 2)
        values = np.zeros((len(parts), size, size), np.float32)
        kept, variances, mean_correlations = list[Part](), list[float](), list[float]()
        for part, block in zip(parts, blocks_of([part.prior for part in parts], rows, rows), strict=True):
            few = block[sample]
            if not np.isfinite(block.sum()) or np.abs(few - few.T).max() > 1e-3 * np.abs(few).max():
                raise ValueError(
                    f"A block of {part.prior!r} is no covariance: it must be finite and symmetric."
                )
            if variance := variance_of(block):
                np.divide(block[:size, :size], variance, out=values[len(variances)], casting="unsafe")
                kept.append(part)
                variances.append(variance)
                mean_correlations.append(_mean_correlation(few / variance))
            elif block.mean() - block.diagonal().mean() > 1e-4 * np.abs(block).max():
                raise ValueError(
                    f"A block of {part.prior!r} is no covariance: it must be positive semi-definite."
                )
        if not kept:
            return cls(parts[:1], values[:1], np.ones(1), np.ones(1), given, scaling)
        return cls(
            kept, values[: len(kept)], np.array(variances), np.array(mean_correlations), given, scaling
        )

    def replaced(self, parts: Sequence[Part]) -> Blocks:
        """With these parts for those of the same keys. `values` is overwritten, since a copy may be large."""
        places = {part.key: place for place, part in enumerate(self.parts)}
        parts = [part for part in parts if part.key in places]
        if not parts:
            return self
        new = Blocks.of(parts, self.rows, self.scaling)
        listed, variances, correlations = (
            list(self.parts),
            self.variances.copy(),
            self.mean_correlations.copy(),
        )
        for number, part in enumerate(new.parts):
            place = places[part.key]
            listed[place], self.values[place] = part, new.values[number]
            variances[place], correlations[place] = new.variances[number], new.mean_correlations[number]
        return replace(self, parts=listed, variances=variances, mean_correlations=correlations)

    def expected(self, correlation_penalty: float) -> np.ndarray:
        """The parts' shares before they are learned, on no particular scale.

        The parts of a table's kernel divide theirs as that kernel does.
        """
        expected = (
            np.array([part.expected for part in self.parts]) / self.mean_correlations**correlation_penalty
        )
        sizes = np.array([part.size for part in self.parts]) * self.variances
        for source in {part.key.source for part in self.parts if part.size}:
            own = (sizes > 0) & [part.key.source == source for part in self.parts]
            expected[own] = expected[own].sum() * sizes[own] / sizes[own].sum()
        return expected

    def among(self, positions: np.ndarray, room: np.ndarray) -> np.ndarray:
        """The values for some of the rows, written into `room`, which the folds share."""
        if np.array_equal(positions, np.arange(len(self.rows))):
            return self.values
        result = room[: len(self.parts) * len(positions) ** 2].reshape(len(self.parts), -1, len(positions))
        for block, target in zip(self.values, result, strict=True):
            submatrix(block, positions, positions, target)
        return result


def _mean_correlation(block: np.ndarray) -> float:
    if len(block) <= 2:
        return 1.0
    centred = block - block.mean(axis=0) - block.mean(axis=1, keepdims=True) + block.mean()
    return float(np.clip(centred[~np.eye(len(block), dtype=bool)].std(), _LEAST_CORRELATION, 1))
