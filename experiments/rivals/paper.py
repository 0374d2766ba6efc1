"""The paper's rivals. Each takes the known labels and returns a score for every item."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from el_keras.data.labels import Labels, class_samples
from el_keras.evaluation.protocol import Known, make_split
from el_keras.losses import EmbeddingLoss, Transfer
from el_keras.solvers import Problem, Settings, solve
from el_keras.surrogates import Hinge

PAPER_GRID = 10 ** ((np.arange(1, 62, 2) - 31) / 10)  # 31 points, although section 7.1 counts 60

Chosen = tuple[np.ndarray, dict[str, Any]]


def paper_split(targets: np.ndarray, number: int) -> tuple[Known, Labels]:
    """The known labels and the test part, from a target of -1 or +1 for every item."""
    samples, split = class_samples(np.arange(len(targets)), targets), make_split(len(targets), number)
    return Known.of(samples, split), samples.take(split.test)


def unconstrained_scores(
    size: int, rows: np.ndarray, targets: np.ndarray, lambda1: float, intercept: bool = False
) -> np.ndarray:
    """(26): gradient descent with lambda2 = 0. An item outside the training set never leaves X = 0."""
    weights = np.full(len(rows), 1 / len(rows))
    problem = Problem(
        Transfer(np.zeros((size, 1))), rows, targets, weights, Hinge(), 1, lambda1, fit_intercept=intercept
    )
    return solve(problem, "gd", Settings(max_iter=500)).scores(np.arange(size))


def untied(known: Known, scores: np.ndarray) -> np.ndarray:
    """In the paper's tables a score of zero predicts the training majority. The order is unchanged."""
    majority = 1 if known.train.targets.sum() > 0 else -1
    return np.where(scores == 0, majority * np.finfo(np.float64).tiny, scores.astype(np.float64))


def validation_error(known: Known, scores: np.ndarray) -> float:
    """Of a score for each validation sample."""
    return float(np.mean(np.sign(untied(known, scores)) != known.validation.targets[:, 0]))


def choose(known: Known, fits: Iterable[Chosen]) -> Chosen:
    """The scores of least validation error, the first on a tie, and the settings that gave them."""
    scores, chosen = min(fits, key=lambda pair: validation_error(known, pair[0][known.validation.rows]))
    return scores, {**chosen, "validation_error": validation_error(known, scores[known.validation.rows])}


def hinge_problem(loss: EmbeddingLoss, known: Known, dimension: int = 1) -> Problem:
    """The paper's linear problem (16), without intercept, at lambda1 = lambda2 = 1."""
    weights = np.full(len(known.train.rows), 1 / len(known.train.rows))
    return Problem(loss, known.train.rows, known.train.targets[:, 0], weights, Hinge(), dimension, 1.0, 1.0)


def linear_svm(
    features: Any, known: Known, lambda1: float, intercept: bool = False, balanced: bool = False
) -> np.ndarray:
    """Liblinear on (14)."""
    model = LinearSVC(
        loss="hinge",
        C=1 / (2 * len(known.train.rows) * lambda1),
        fit_intercept=intercept,
        class_weight="balanced" if balanced else None,
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(features[known.train.rows], known.train.targets[:, 0])
    return features @ model.coef_[0] + model.intercept_


def two_stage(features: Any, known: Known, intercept: bool = False, balanced: bool = False) -> Chosen:
    """(24): a linear SVM on a fixed embedding, tuned over the paper's grid."""

    def fits() -> Iterator[Chosen]:
        for lambda1 in PAPER_GRID:
            scores = linear_svm(features, known, lambda1, intercept, balanced)
            yield scores, {"lambda1": float(lambda1)}
            # With every sample inside the margin, a larger penalty only scales the scores.
            if np.max(known.train.targets[:, 0] * scores[known.train.rows]) < 0.9:
                return

    return choose(known, fits())


def one_hot(size: int, known: Known) -> Chosen:
    """(25). An item outside the training set scores zero."""
    return two_stage(sparse.eye_array(size, format="csr"), known)
