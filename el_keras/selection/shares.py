"""How much each part of U counts.

The shares start at those of greatest marginal likelihood, and then move as far as leave-one-out asks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import expit, softmax

from el_keras.linalg import invert
from el_keras.losses.mixture import RIDGE
from el_keras.priors.base import blocks_of, variance_of
from el_keras.selection.calibration import log_losses
from el_keras.selection.parts import Part
from el_keras.selection.samples import MULTICLASS, REGRESSION, Samples

MOST_LABELS = 1200
CONCENTRATION = 0.7  # of the Dirichlet prior on the shares within a family, for each part
FAMILY_CONCENTRATION = 0.1  # of that on the families' shares; it is weak, so that noise can drop out
STEPS = 10
EVALUATIONS = 10
# How far leave-one-out is expected to move the logarithm of a share: alone, and with its family.
PART_SPREAD, FAMILY_SPREAD = 1.0, 1.2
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
    reaches = []
    for part, block in zip(parts, blocks_of([part.prior for part in parts], rows, rows), strict=True):
        if not np.isfinite(block).all() or np.abs(block - block.T).max() > 1e-3 * np.abs(block).max():
            raise ValueError(f"A block of {part.prior!r} is no covariance: it must be finite and symmetric.")
        if variance := variance_of(block):
            blocks[len(kept)] = block[:size, :size] / variance
            variances.append(variance)
            kept.append(part)
            reaches.append(_reach(block[:_SCALING_ITEMS, :_SCALING_ITEMS] / variances[-1]))
        elif block.mean() - block.diagonal().mean() > 1e-4 * np.abs(block).max():
            raise ValueError(
                f"A block of {part.prior!r} is no covariance: it must be positive semi-definite."
            )
    if not kept:
        return Shares(parts[:1], np.ones(1), np.ones(1), 1.0)
    # A part that correlates all items strongly would rule a fit on few labels, even if it were noise. It is
    # also the easiest to detect, so it starts low and is left to earn its share.
    expected = np.array([part.expected for part in kept]) / np.array(reaches) ** 1.5
    weighing, expected = _Weighing(blocks[: len(kept)], used), expected / expected.sum()
    families = np.unique([part.family for part in kept], return_inverse=True)[1]
    weights, noise = weighing.most_likely(expected, families)
    # The likelihood also rewards a part for shrinking the scores of wrong classes, which decides nothing,
    # and so it favours the smoothest parts too much. Within a family its verdict is therefore halved.
    totals = np.bincount(families, weights)
    start = _with_totals(np.sqrt(weights * expected), totals, families)
    weights, noise = weighing.best_left_out(start / start.sum(), 3 * noise / weights.sum(), families)
    return Shares(kept, weights / weights.sum(), np.array(variances), noise / weights.sum())


def _reach(block: np.ndarray) -> float:
    """The typical correlation between two different items."""
    centred = block - block.mean(axis=0) - block.mean(axis=1, keepdims=True) + block.mean()
    return float(np.clip(centred[~np.eye(len(block), dtype=bool)].std(), 0.03, 1)) if len(block) > 2 else 1.0


def _with_totals(weights: np.ndarray, totals: np.ndarray, families: np.ndarray) -> np.ndarray:
    return weights * (totals / np.bincount(families, weights))[families]


class _Weighing:
    def __init__(self, blocks: np.ndarray, samples: Samples) -> None:
        self.samples, self._flat = samples, blocks.reshape(len(blocks), -1)
        self._own = samples.weights.mean() / samples.weights
        self._counts = (samples.trust() / self._own)[:, None]
        self._centred = samples.targets - samples.mean
        variance = np.mean(self._centred**2, axis=0 if samples.kind == REGRESSION else None)
        self._standard = self._centred / np.sqrt(np.where(variance > 0, variance, 1))

    def _covariance(self, weights: np.ndarray, noise: float) -> np.ndarray:
        """G. A constant in it stands for the intercept."""
        size = len(self._own)
        covariance = (weights.astype(np.float32) @ self._flat).reshape(size, size) + 1
        covariance = covariance.astype(np.float64 if size < 500 else np.float32, copy=False)
        covariance[np.diag_indices(size)] += noise * self._own + RIDGE * weights.sum()
        return covariance

    def _inverse(self, weights: np.ndarray, noise: float) -> np.ndarray:
        try:
            return invert(self._covariance(weights, noise)).astype(np.float32, copy=False)
        except ValueError:
            raise ValueError("A prior's block is no covariance: it must be positive semi-definite.") from None

    def _traces(self, matrix: np.ndarray) -> np.ndarray:
        """tr(matrix @ K_m) for each part."""
        return self._flat @ matrix.astype(np.float32, copy=False).ravel(order="K")

    def most_likely(self, expected: np.ndarray, families: np.ndarray) -> tuple[np.ndarray, float]:
        """MacKay's fixed point: a weight is multiplied by the variance that its part explains, over what it
        would explain by chance. The prior adds a pseudo-count to both, which many labels outweigh."""
        outputs, pseudo_counts = self._standard.shape[1], 2 * CONCENTRATION * expected * len(expected)
        weights, noise = (1 - _FIRST_NOISE) * expected, _FIRST_NOISE
        of_family = np.bincount(families, expected)
        family_counts = 2 * FAMILY_CONCENTRATION * np.minimum(of_family * len(expected), 1)
        for _ in range(STEPS):
            inverse = self._inverse(weights, noise)
            dual = inverse @ self._standard.astype(np.float32)
            explained = weights * np.maximum(self._traces(dual @ dual.T), 0)
            by_chance = outputs * weights * np.maximum(self._traces(inverse), 0)
            totals = np.bincount(families, weights)
            surplus = weights / totals[families] / (expected / of_family[families])
            weights = weights * (explained + pseudo_counts) / (by_chance + pseudo_counts * surplus)
            totals *= (np.bincount(families, explained) + family_counts) / (
                np.bincount(families, by_chance) + family_counts * totals / totals.sum() / of_family
            )
            weights = _with_totals(weights, totals, families)
            unexplained = noise * self._own @ (dual**2).sum(axis=1)
            left = outputs * noise * self._own @ inverse.diagonal()
            noise *= (unexplained + 2) / (left + 2 * noise / _FIRST_NOISE)
            noise = max(noise, LEAST_NOISE * weights.sum())
        return weights, float(noise)

    def best_left_out(
        self, weights: np.ndarray, noise: float, families: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """Near these, the weights and the noise of least leave-one-out deviance."""
        centre, together = np.r_[np.log(weights), np.log(noise), 1.0], np.eye(families.max() + 1)[families]
        moves = np.hstack(
            [PART_SPREAD * np.eye(len(centre)), FAMILY_SPREAD * np.pad(together, ((0, 2), (0, 0)))]
        )

        def cost(steps: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.left_out_deviance(centre + moves @ steps)
            return value + steps @ steps / 2, gradient @ moves + steps

        options = {"maxfun": int(np.clip(EVALUATIONS * MOST_LABELS / len(self._own), EVALUATIONS, 40))}
        start = np.zeros(moves.shape[1])
        steps = optimize.minimize(
            cost, start, jac=True, method="L-BFGS-B", bounds=[(-4, 4)] * len(start), options=options
        ).x
        found = np.exp(centre + moves @ steps)
        return found[:-2], float(found[-2])

    def left_out_deviance(self, logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        """With its gradient, in the logarithms of the weights, of the noise and of the logits' slope."""
        parameters, samples = np.exp(logarithms), self.samples
        inverse, slope = self._inverse(parameters[:-2], parameters[-2]), parameters[-1]
        dual = inverse @ (self._standard if samples.kind == REGRESSION else self._centred).astype(np.float32)
        diagonal, counts = inverse.diagonal()[:, None], self._counts
        residuals = dual / diagonal
        if samples.kind == REGRESSION:
            squares = float(np.sum(counts * residuals**2)) + 1e-12
            value, by_score, by_slope = (
                len(dual) * np.log(squares) / 2,
                -len(dual) * counts * residuals / squares,
                0.0,
            )
        else:
            logits, truth = slope * (samples.targets - residuals), samples.targets > 0
            errors = counts * (
                (softmax(logits, axis=1) if samples.kind == MULTICLASS else expit(logits)) - truth
            )
            value = counts[:, 0] @ log_losses(samples.kind, logits, truth)
            by_score, by_slope = slope * errors, float(np.sum(errors * logits))
        # A score is y - A_i / H_ii, with A = HY and H = G^-1, so dH = -H dG H gives the slope in G.
        by_diagonal = np.sum(by_score * residuals / diagonal, axis=1, dtype=np.float32)
        by_covariance = (
            inverse @ (by_score / diagonal).astype(np.float32) @ dual.T - (inverse * by_diagonal) @ inverse
        )
        own = by_covariance.diagonal()
        by_weight = self._traces(by_covariance) + RIDGE * own.sum()
        return float(value), np.r_[parameters[:-1] * np.r_[by_weight, own @ self._own], by_slope]
