"""Two views of a model for its report: what more labels would bring, and where the items lie."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from el_keras.labelling.posterior import Posterior
from el_keras.priors.base import symmetric_block
from el_keras.selection.samples import REGRESSION, Samples, decide
from el_keras.solvers.dense import DenseFit

CURVE_LABELS = 1200
MAP_ITEMS = 600
_FEWEST_LABELS = 4
_DRAWS = 4


def learning_curve(posterior: Posterior) -> dict[int, float]:
    """The held-out accuracy, or R², at an eighth, a quarter, a half and all of the labels.

    U and its strength stay as they were learned. Every point is scored on the same samples: each is left
    out if it was drawn, and else predicted. The curve is empty where K is out of reach.
    """
    random, held_out = np.random.default_rng(0), posterior.held_out
    distinct = random.permutation(np.unique(held_out.copies, return_index=True)[1])
    samples = posterior.samples.take(distinct[:CURVE_LABELS])
    size = len(samples.rows)
    if size < 2 * _FEWEST_LABELS or (prior := posterior.affordable_prior(size)) is None:
        return {}
    block, curve = symmetric_block(prior, samples.rows, np.float64), {}
    noise = max(posterior.noise, 1e-3 * block.diagonal().mean()) * samples.weights.mean() / samples.weights
    for count in (size // part for part in (8, 4, 2, 1) if size // part >= _FEWEST_LABELS):
        found = []
        for _ in range(_DRAWS if count < size else 1):
            drawn = random.permutation(size)[:count]
            fit = DenseFit(block[np.ix_(drawn, drawn)], noise[drawn], samples.targets[drawn])
            scores = block[:, drawn] @ fit.dual + fit.intercept
            scores[drawn] = fit.left_out(np.arange(count))
            found.append(_quality(samples, scores))
        curve[count] = float(np.mean(found))
    if len(distinct) > 2 * size:
        curve[len(distinct)] = _quality(posterior.held, held_out.scores)
    return curve


def _quality(samples: Samples, scores: np.ndarray) -> float:
    if samples.kind != REGRESSION:
        return float(np.mean(decide(samples.kind, scores) == samples.codes))
    return float(1 - np.mean((scores - samples.targets) ** 2) / (samples.targets.var(axis=0).mean() or 1.0))


def layout(posterior: Posterior, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `wanted` rows and a sample of the others, their scores, and their places in the unit square."""
    from sklearn.manifold import TSNE  # slow to import, and only a report needs it

    rows = np.union1d(wanted, np.random.default_rng(0).permutation(len(posterior.items))[:MAP_ITEMS])
    scores = posterior.scores(rows)
    distances = cdist(scores, scores, "sqeuclidean")
    distances /= distances.mean() or 1.0
    if (prior := posterior.affordable_prior(len(rows))) is not None:
        block = symmetric_block(prior, rows, np.float64)
        lengths = np.sqrt(np.maximum(block.diagonal(), 1e-300))
        apart = np.maximum(1 - block / np.outer(lengths, lengths), 0)
        distances += apart / (apart.mean() or 1.0)
    places = TSNE(
        perplexity=min(25.0, len(rows) / 3), metric="precomputed", init="random", max_iter=400, random_state=0
    ).fit_transform(np.sqrt(distances))
    spans = np.ptp(places, axis=0)
    return rows, scores, (places - places.min(axis=0)) / np.where(spans > 0, spans, 1)
