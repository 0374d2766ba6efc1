"""Algorithm 1a, which steps in beta and then in X, and gradient descent on both at once."""

from dataclasses import dataclass

import numpy as np

from el_keras.linalg import selector
from el_keras.losses import QuadraticLoss
from el_keras.solvers.paper.start import starting_point
from el_keras.solvers.problem import Problem, Settings, Solution

DEFAULT_TOL = 1e-5
DEFAULT_STEPS = 10_000
_PATIENCE = 20
_STALLS = 10


@dataclass(frozen=True)
class _Iterate:
    embedding: np.ndarray
    coef: np.ndarray
    intercept: float
    scores: np.ndarray
    objective: float
    loss_gradient: np.ndarray | float


def solve_ibcd(problem: Problem, settings: Settings) -> Solution:
    return _descend(problem, settings, alternate=True)


def solve_gd(problem: Problem, settings: Settings) -> Solution:
    return _descend(problem, settings, alternate=False)


def _descend(problem: Problem, settings: Settings, alternate: bool) -> Solution:
    """Subgradient steps circle a kink, so the step is halved, from the best iterate so far, whenever 20
    of them gain less than `tol` and end above it. Ten such spells in a row, or of rest, end the run."""
    loss, rows, tol = problem.loss, problem.rows, settings.tol or DEFAULT_TOL
    spread = selector(rows, len(loss.ids))

    def evaluate(embedding: np.ndarray, coef: np.ndarray, intercept: float) -> _Iterate:
        value, gradient = loss.value_and_gradient(embedding) if problem.budget is None else (0.0, 0.0)
        scores = embedding[rows] @ coef + intercept
        objective = problem.risk(scores) + problem.lambda1 * float(coef @ coef) + problem.lambda2 * value
        return _Iterate(embedding, coef, intercept, scores, objective, gradient)

    def advance(now: _Iterate, step: float) -> _Iterate:
        inputs = now.embedding[rows]
        slopes = problem.weights * problem.surrogate.slope(now.scores, problem.targets)
        coef = now.coef - step * (slopes @ inputs + 2 * problem.lambda1 * now.coef)
        # Every sample pulls on the intercept, so a step that suits one row of X is far too long for it.
        intercept = now.intercept - min(step, 0.25) * float(slopes.sum()) * problem.fit_intercept
        if alternate:  # (18) uses the new beta throughout
            slopes = problem.weights * problem.surrogate.slope(inputs @ coef + intercept, problem.targets)
        gradient = (
            np.outer(spread @ slopes, coef if alternate else now.coef) + problem.lambda2 * now.loss_gradient
        )
        embedding = now.embedding - step * gradient
        if problem.budget is not None and np.isfinite(embedding).all():
            embedding = loss.project(embedding, problem.budget)
        return evaluate(embedding, coef, intercept)

    embedding, coef = starting_point(problem, settings.seed)
    best = now = evaluate(
        embedding if problem.budget is None else loss.project(embedding, problem.budget), coef, 0.0
    )
    step, history = _first_step(problem), [best.objective]
    mark, stalls = best, 0
    for iteration in range(1, (settings.max_iter or DEFAULT_STEPS) + 1):
        now = advance(now, step)
        best = now if now.objective < best.objective else best
        history.append(best.objective)
        if not now.objective < 1e3 * history[0] + 1:
            now, step = best, step / 2
        if iteration % _PATIENCE:
            continue
        if history[-1 - _PATIENCE] - best.objective > tol * best.objective:
            stalls = 0
        elif now.objective > best.objective * (1 + 1e-12):
            now, step, stalls = best, step / 2, stalls + 1
        else:  # beside the saddle beta = 0, X = 0 the objective is flat while the scores still move
            moved = np.linalg.norm(now.scores - mark.scores)
            stalls = stalls + 1 if moved <= 100 * tol * np.linalg.norm(now.scores) + 1e-13 else 0
        mark = now
        if stalls == _STALLS:
            break
    return Solution(best.embedding, best.coef, best.intercept, best.objective, stalls == _STALLS, history)


def _first_step(problem: Problem) -> float:
    """Half the bound 2 / (lambda2 sigma_max) of (18), and no longer than the risk's own scale allows."""
    curvature = 2 * problem.lambda1 + np.sqrt(problem.weights @ problem.weights)
    if problem.budget is None and isinstance(problem.loss, QuadraticLoss):
        curvature += problem.lambda2 * problem.loss.largest_eigenvalue
    return float(1 / curvature)
