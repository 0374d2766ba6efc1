"""The paper's rivals. Each takes the known labels and returns a score for every item."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from el_keras.evaluation.protocol import Labels
from el_keras.losses import EmbeddingLoss, Transfer
from el_keras.solvers import Problem, Settings, solve
from el_keras.surrogates import Hinge

PAPER_GRID = 10 ** ((np.arange(1, 62, 2) - 31) / 10)  # 31 points, although section 7.1 counts 60

Chosen = tuple[np.ndarray, dict[str, Any]]


def choose(labels: Labels, fits: Iterable[Chosen]) -> Chosen:
    """The scores of least validation error, the first on a tie, and the settings that gave them."""
    scores, chosen = min(fits, key=lambda pair: labels.error(pair[0][labels.validation]))
    return scores, {**chosen, "validation_error": labels.error(scores[labels.validation])}


def hinge_problem(loss: EmbeddingLoss, labels: Labels, dimension: int = 1) -> Problem:
    """The paper's linear problem (16), without intercept, at lambda1 = lambda2 = 1."""
    weights = np.full(len(labels.train), 1 / len(labels.train))
    return Problem(loss, labels.train, labels.train_targets, weights, Hinge(), dimension, 1.0, 1.0)


def linear_svm(
    features: Any, labels: Labels, lambda1: float, intercept: bool = False, balanced: bool = False
) -> np.ndarray:
    """Liblinear on (14)."""
    model = LinearSVC(
        loss="hinge",
        C=1 / (2 * len(labels.train) * lambda1),
        fit_intercept=intercept,
        class_weight="balanced" if balanced else None,
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(features[labels.train], labels.train_targets)
    return features @ model.coef_[0] + model.intercept_


def two_stage(features: Any, labels: Labels, intercept: bool = False, balanced: bool = False) -> Chosen:
    """(24): a linear SVM on a fixed embedding, tuned over the paper's grid."""

    def fits() -> Iterator[Chosen]:
        for lambda1 in PAPER_GRID:
            scores = linear_svm(features, labels, lambda1, intercept, balanced)
            yield scores, {"lambda1": float(lambda1)}
            # With every sample inside the margin, a larger penalty only scales the scores.
            if np.max(labels.train_targets * scores[labels.train]) < 0.9:
                return

    return choose(labels, fits())


def one_hot(size: int, labels: Labels) -> Chosen:
    """(25). An item outside the training set scores zero."""
    return two_stage(sparse.eye_array(size, format="csr"), labels)


def unconstrained_scores(
    size: int, rows: np.ndarray, targets: np.ndarray, lambda1: float, intercept: bool = False
) -> np.ndarray:
    """(26): gradient descent with lambda2 = 0. An item outside the training set never leaves X = 0."""
    weights = np.full(len(rows), 1 / len(rows))
    problem = Problem(
        Transfer(np.zeros((size, 1))), rows, targets, weights, Hinge(), 1, lambda1, fit_intercept=intercept
    )
    return solve(problem, "gd", Settings(max_iter=500)).scores(np.arange(size))
