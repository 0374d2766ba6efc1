"""The methods that `el-keras evaluate` compares on a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from el_keras.data.labels import REGRESSION, Labels
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.evaluation.comparison import Outcome, Resources, describe, tune
from el_keras.evaluation.node_inputs import RANK, spectrum
from el_keras.evaluation.protocol import Known
from el_keras.linalg import reciprocal, selector
from el_keras.losses import Laplacian
from el_keras.sources.features import Features


def all_sources(resources: Resources) -> list[Any]:
    """The links, and the attributes if there are any."""
    return [resources.data] + ([] if resources.attributes is None else [Features(resources.attributes)])


def embedding_learner(
    resources: Resources, known: Known, sources: Callable[[Resources], list[Any]] = all_sources
) -> Outcome:
    """The tuned estimator as users get it. It cross-validates on all the labels that the rivals see."""
    samples, ids = known.both, resources.data.ids
    estimator = EmbeddingRegressorCV if samples.kind == REGRESSION else EmbeddingClassifierCV
    # What a source builds on first use stays in its copy, so every fit is charged for all of its work.
    model = estimator([copy(source) for source in sources(resources)], scoring=known.metric)
    apart = {}
    if known.structure is not None:
        apart["groups" if known.structure.by == "group" else "time"] = known.structure.codes
    model.fit([ids[row] for row in samples.rows], samples.codes, **apart)
    chosen = {
        "setting": describe({**model.shares_[model.shares_ >= 0.005], "strength": model.strength_}),
        "validation_error": 1 - model.best_score_,
    }
    if isinstance(model, EmbeddingRegressorCV):
        return model.predict(ids), chosen
    return all_classes(model.decision_function(ids), model.classes_, samples), chosen


def all_classes(scores: np.ndarray, seen: np.ndarray, samples: Labels) -> np.ndarray:
    """A column for each output, although a split may lack a rare class."""
    outputs = samples.targets.shape[1]
    if outputs == 1 or len(seen) == outputs:
        return scores.reshape(len(scores), -1)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    full = np.full((len(scores), outputs), scores.min() - 1)
    full[:, seen] = scores
    return full


def label_spreading(resources: Resources, known: Known) -> Outcome:
    """Zhou et al. 2004: (I - alpha S)^-1 Y, or (L + ridge I)^-1 Y up to scale, as shares of each class."""

    def fit(samples: Labels, alpha: float) -> np.ndarray:
        indicators = np.eye(len(np.asarray(samples.classes)))[samples.codes]
        loss = Laplacian(resources.data, (1 - alpha) / alpha, normalized=True)
        spread = np.maximum(loss.prior.product(selector(samples.rows, len(resources.data)) @ indicators), 0)
        total = spread.sum(axis=1, keepdims=True)
        return np.where(total > 0, spread * reciprocal(total), indicators.mean(axis=0))

    ladder = (0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999, 0.9999)
    return tune(known, [{"alpha": alpha} for alpha in ladder[1:6]], fit, alpha=ladder)


def logistic_scores(features: Any, samples: Labels, strength: float) -> np.ndarray:
    model = LogisticRegression(C=strength, max_iter=200).fit(features[samples.rows], samples.codes)
    return all_classes(model.decision_function(features), model.classes_, samples)


def logistic_regression(known: Known, embeddings: Mapping[str, np.ndarray]) -> Outcome:
    """The second stage, with an intercept, on whichever of these standardised embeddings does best."""
    ladder = (1e-5, 1e-4, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
    return tune(
        known,
        [{"embedding": name, "C": strength} for name in embeddings for strength in ladder[2:6]],
        lambda samples, embedding, C: logistic_scores(embeddings[embedding], samples, C),
        C=ladder,
    )


def spectral_logistic(resources: Resources, known: Known) -> Outcome:
    """A classifier on a fixed embedding of the graph."""
    vectors = spectrum(resources)
    widths = sorted({min(width, vectors.shape[1]) for width in (8, 32, RANK)})
    return logistic_regression(known, {f"p{width}": vectors[:, :width] for width in widths})
