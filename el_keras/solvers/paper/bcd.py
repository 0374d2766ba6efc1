"""Algorithm 1: blockwise coordinate descent with exact updates."""

import warnings

import numpy as np
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

from el_keras.losses import QuadraticLoss
from el_keras.solvers.paper.start import starting_point
from el_keras.solvers.problem import Problem, Settings, Solution
from el_keras.solvers.reduced import Point, Reduced

DEFAULT_TOL = 1e-6
DEFAULT_SWEEPS = 200


def solve_bcd(problem: Problem, settings: Settings, coef: np.ndarray | None = None) -> Solution:
    """Alternate the embedding block (17) and the learning block (14) until the objective stalls."""
    loss, tol = problem.quadratic_loss("bcd"), settings.tol or DEFAULT_TOL
    if coef is None:
        coef = starting_point(problem, settings.seed)[1]
    block = _EmbeddingBlock(problem, loss, tol)
    history: list[float] = []
    converged = False
    for _ in range(settings.max_iter or DEFAULT_SWEEPS):
        embedding, intercept = block.solve(coef)
        objective = problem.objective(embedding, coef, intercept)
        trial = learning_block(problem, embedding[problem.rows])
        # Liblinear's answer is approximate, and it penalises the intercept: keep it only if it helps.
        if (value := problem.objective(embedding, *trial)) < objective:
            (coef, intercept), objective = trial, value
        if settings.balance and loss.anchor is None:
            embedding, coef = _balanced(problem, embedding, coef)
            objective = problem.objective(embedding, coef, intercept)
        history.append(objective)
        converged = not coef.any() or (len(history) > 1 and history[-2] - objective <= tol * objective)
        if converged:
            break
    return Solution(embedding, coef, intercept, objective, converged, history)


def learning_block(problem: Problem, inputs: np.ndarray) -> tuple[np.ndarray, float]:
    """(14): the best beta and intercept for fixed inputs, one row a sample."""
    strength, intercept = 1 / (2 * problem.lambda1), problem.fit_intercept
    if problem.surrogate.name == "hinge":
        model = LinearSVC(loss="hinge", C=strength, fit_intercept=intercept, random_state=0)
    elif problem.surrogate.name == "logistic":
        model = LogisticRegression(C=strength, fit_intercept=intercept, tol=1e-8, max_iter=1000)
    else:
        model = Ridge(alpha=problem.lambda1, fit_intercept=intercept)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(inputs, problem.targets, sample_weight=problem.weights)
    return np.ravel(model.coef_), float(np.ravel(model.intercept_)[0])


def _balanced(problem: Problem, embedding: np.ndarray, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest (X / c, c beta). Without it the sweeps stall at the hinge's kinks."""
    cost, length = problem.loss.value(embedding), float(coef @ coef)
    if cost <= 0 or length == 0:
        return 0 * embedding, 0 * coef
    if problem.budget is None:
        scale = (problem.lambda2 * cost / (problem.lambda1 * length)) ** 0.25
    else:
        scale = (cost / problem.budget) ** 0.5
    return embedding / scale, coef * scale


class _EmbeddingBlock:
    """(15) or (16) for fixed beta: X = M + f beta' / |beta|^2, and f solves a kernel machine."""

    def __init__(self, problem: Problem, loss: QuadraticLoss, tol: float) -> None:
        self.problem, self.loss, self.tol = problem, loss, tol / 10
        self.reduced = Reduced(problem, loss, self.tol) if loss.anchor is None else None

    def solve(self, coef: np.ndarray) -> tuple[np.ndarray, float]:
        problem, length = self.problem, max(float(coef @ coef), 1e-300)
        reduced = self.reduced or Reduced(problem, self.loss, self.tol, offsets=self._anchor_scores(coef))
        if problem.budget is None:
            point = reduced.at_ridge(problem.lambda2 / length)
            scale = 1.0
        else:
            limit = np.sqrt(2 * self.loss.room(problem.budget) * length)
            point = _within(reduced, limit)
            scale = limit / max(point.norm, limit)
        offset = np.outer(scale * reduced.everywhere(point.fit), coef / length)
        return self.loss.anchored(offset), reduced.intercept(point.fit)

    def _anchor_scores(self, coef: np.ndarray) -> np.ndarray:
        return self.loss.anchored(np.zeros((len(self.loss.ids), len(coef))))[self.problem.rows] @ coef


def _within(reduced: Reduced, limit: float) -> Point:
    """The least risk among scores with N <= limit; N falls as rho rises."""
    points: dict[float, Point] = {}

    def excess(log_rho: float) -> float:
        if log_rho not in points:
            points[log_rho] = reduced.at_ridge(np.exp(log_rho))
        return points[log_rho].norm / limit - 1

    high = -2 * np.log(limit)
    while excess(high) > 0:
        high += 2
    for low in high - 2 * np.arange(1, 9):
        if excess(low) > 0:
            root = optimize.brentq(excess, low, low + 2, xtol=1e-6)
            excess(root)
            return points[root]
    return points[low]  # the budget does not bind
