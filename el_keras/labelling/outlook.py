"""Two views of a model for its report: what more labels would bring, and where the items lie."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import cdist

from el_keras.data.labels import REGRESSION, Labels, decide
from el_keras.labelling.suggest import affordable_prior
from el_keras.linalg import submatrix
from el_keras.model.model import Model
from el_keras.priors.base import symmetric_block
from el_keras.solvers.gaussian import GaussianFit

CURVE_LABELS = 1200
MAP_ITEMS = 600
_FEWEST_LABELS = 4
_DRAWS = 4


def learning_curve(model: Model) -> dict[int, float]:
    """The held-out accuracy, or R², at an eighth, a quarter, a half and all of the labels.

    U and its strength stay as they were learned. They have seen these labels, so the curve gives only the
    differences, and ends at the model's own held-out figure. Every point is scored on the same samples: each
    is left out with its unit if it was drawn, and else predicted. The curve is empty where K is out of reach.
    """
    random, units = np.random.default_rng(0), model.held_out.units
    chosen = random.permutation(len(units))[:CURVE_LABELS]
    labels, codes, size = model.labels.take(chosen), units[chosen], len(chosen)
    if size < 2 * _FEWEST_LABELS or not np.ptp(codes) or (prior := affordable_prior(model, size)) is None:
        return {}
    block, curve = symmetric_block(prior, labels.rows, np.float64), {}
    noise = max(model.strength / 2, 1e-3 * block.diagonal().mean()) * labels.weights.mean() / labels.weights
    for part in (8, 4, 2, 1):
        count, found = len(np.unique(codes)) // part, []
        if size // part < _FEWEST_LABELS or count < 2:
            continue
        for _ in range(_DRAWS if part > 1 else 1):
            drawn = np.flatnonzero(np.isin(codes, random.permutation(np.unique(codes))[:count]))
            fit = GaussianFit.of(
                submatrix(block, drawn, drawn), noise[drawn], model.warp.scores(labels.targets[drawn])
            )
            scores = fit.scores(block[drawn])
            scores[drawn] = fit.held_out(codes[drawn])[0]
            found.append(_quality(labels, model.warp.predictions(scores)))
        curve[size // part] = float(np.mean(found))
    held, scores = model.judged
    own = _quality(held, model.warp.predictions(scores))
    # By time, the model's figure is for later labels, and cannot be compared with the curve's.
    if len(units) > 2 * size and model.validation.by != "time":
        return curve | {len(units): own}
    return {count: quality + own - curve[size] for count, quality in curve.items()}


def _quality(labels: Labels, scores: np.ndarray) -> float:
    if labels.kind != REGRESSION:
        return float(np.mean(decide(labels.kind, scores) == labels.codes))
    return float(1 - np.mean((scores - labels.targets) ** 2) / (labels.targets.var(axis=0).mean() or 1.0))


def layout(model: Model, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `wanted` rows and some others, their predictions, and their places in the unit square."""
    from sklearn.manifold import TSNE  # slow to import, and only a report needs it

    rows = np.union1d(wanted, np.random.default_rng(0).permutation(len(model.items))[:MAP_ITEMS])
    scores = model.scores(rows)
    distances = cdist(scores, scores, "sqeuclidean")
    distances /= distances.mean() or 1.0
    if (prior := affordable_prior(model, len(rows))) is not None:
        block = symmetric_block(prior, rows, np.float64)
        lengths = np.sqrt(np.maximum(block.diagonal(), 1e-300))
        apart = np.maximum(1 - block / np.outer(lengths, lengths), 0)
        distances += apart / (apart.mean() or 1.0)
    places = TSNE(
        perplexity=min(25.0, len(rows) / 3), metric="precomputed", init="random", max_iter=400, random_state=0
    ).fit_transform(np.sqrt(distances))
    spans = np.ptp(places, axis=0)
    return rows, model.warp.predictions(scores), (places - places.min(axis=0)) / np.where(spans > 0, spans, 1)
