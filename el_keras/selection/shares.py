"""How much each part of U counts: the shares of greatest marginal likelihood, under a prior on the shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from el_keras.linalg import invert
from el_keras.priors.base import blocks_of
from el_keras.selection.parts import Part
from el_keras.selection.samples import REGRESSION, Samples

MOST_LABELS = 1200
CONCENTRATION = 0.7  # of the Dirichlet prior on the shares, for each part
STEPS = 15
LEAST_NOISE = 0.02
_FIRST_NOISE = 0.3
_SCALING_ITEMS = 200


@dataclass(frozen=True)
class Shares:
    """K = sum of shares[m] * K_m / variances[m] has unit variance, and the labels have `noise` on top."""

    parts: Sequence[Part]
    shares: np.ndarray
    variances: np.ndarray
    noise: float


def learn_shares(parts: Sequence[Part], samples: Samples, twins: np.ndarray) -> Shares:
    """Parts that tell no two items apart are left out, unless all are of that kind."""
    random = np.random.default_rng(0)
    chosen = random.permutation(np.unique(twins, return_index=True)[1])[:MOST_LABELS]
    used, size = samples.take(np.sort(chosen)), len(chosen)
    # A handful of labelled items would give a poor idea of each part's variance.
    others = random.permutation(len(parts[0].prior.item_set))[: max(_SCALING_ITEMS - size, 0)]
    rows = np.concatenate([used.rows, np.setdiff1d(others, used.rows)])
    blocks, variances, kept = np.empty((len(parts), size, size), np.float32), [], list[Part]()
    for part, block in zip(parts, blocks_of([part.prior for part in parts], rows, rows), strict=True):
        if not np.isfinite(block).all() or np.abs(block - block.T).max() > 1e-3 * np.abs(block).max():
            raise ValueError(f"A block of {part.prior!r} is no covariance: it must be finite and symmetric.")
        diagonal, mean = block.diagonal().mean(dtype=np.float64), block.mean(dtype=np.float64)
        if diagonal - mean > 1e-4 * abs(diagonal):
            blocks[len(kept)] = block[:size, :size] / (diagonal - mean)
            variances.append(diagonal - mean)
            kept.append(part)
        elif diagonal - mean < -1e-4 * np.abs(block).max():
            raise ValueError(
                f"A block of {part.prior!r} is no covariance: it must be positive semi-definite."
            )
    if not kept:
        return Shares(parts[:1], np.ones(1), np.ones(1), 1.0)
    expected = np.array([part.expected for part in kept])
    weights, noise = _maximise(blocks[: len(kept)], used, expected / expected.sum())
    return Shares(kept, weights / weights.sum(), np.array(variances), noise / weights.sum())


def _maximise(blocks: np.ndarray, samples: Samples, expected: np.ndarray) -> tuple[np.ndarray, float]:
    """MacKay's fixed point: each weight is multiplied by the variance that its part explains, over that which
    it would explain by chance. The prior adds a pseudo-count to both, which the labels gradually outweigh."""
    size, outputs = samples.targets.shape
    targets = samples.targets - samples.mean
    variance = np.mean(targets**2, axis=0 if samples.kind == REGRESSION else None)
    targets = targets / np.sqrt(np.where(variance > 0, variance, 1))
    flat, own = blocks.reshape(len(blocks), -1), samples.weights.mean() / samples.weights
    pseudo_counts = 2 * CONCENTRATION * expected * len(expected)
    weights, noise = (1 - _FIRST_NOISE) * expected, _FIRST_NOISE
    for _ in range(STEPS):
        # The constant stands for the intercept.
        covariance = (weights.astype(np.float32) @ flat).reshape(size, size).astype(np.float64) + 1
        covariance[np.diag_indices(size)] += noise * own
        try:
            inverse = invert(covariance)
        except ValueError:
            raise ValueError("A prior's block is no covariance: it must be positive semi-definite.") from None
        dual = inverse @ targets
        explained = weights * np.maximum(flat @ (dual @ dual.T).astype(np.float32).ravel(), 0)
        by_chance = outputs * weights * np.maximum(flat @ inverse.astype(np.float32).ravel(), 0)
        weights = (
            weights
            * (explained + pseudo_counts)
            / (by_chance + pseudo_counts * weights / weights.sum() / expected)
        )
        unexplained, left = noise * own @ (dual**2).sum(axis=1), outputs * noise * own @ inverse.diagonal()
        noise *= (unexplained + 2) / (left + 2 * noise / _FIRST_NOISE)
        noise = max(noise, LEAST_NOISE * weights.sum())
    return weights, float(noise)
