"""The global optimum of the linear problem, with a duality gap that proves it.

The hinge without an intercept is solved by coordinate descent on the dual, while Q is small enough to invert.
All else is solved by Newton's method with conjugate gradients, which needs only products with Q or with K.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit

from el_keras.linalg import column_chunks, ratio
from el_keras.losses import QuadraticLoss
from el_keras.losses.base import padded
from el_keras.solvers.newton import NewtonMachine
from el_keras.solvers.paper.bcd import solve_bcd
from el_keras.solvers.problem import Problem, Settings, Solution
from el_keras.solvers.reduced import Point, Reduced
from el_keras.solvers.spaces import make_space
from el_keras.surrogates import ConvexSurrogate

DEFAULT_TOL = 1e-7
_LOGIT_RANGE = 18.0


class ExactPath:
    """Solves one labelled sample at many penalties or budgets, each warm-started from the others."""

    def __init__(self, problem: Problem, tol: float = DEFAULT_TOL) -> None:
        self.problem, self.tol = problem, tol
        self.loss = problem.quadratic_loss("exact")
        self.reduced = Reduced(problem, self.loss, tol)

    def point(self, lambda1: float, lambda2: float = 0.0, budget: float | None = None) -> Point:
        """The optimal scores. They depend on lambda1 * lambda2 or lambda1 / budget alone, and not on p."""
        if budget is None:
            return self.reduced.at_slope(np.sqrt(2 * lambda1 * lambda2))
        return self.reduced.at_ridge(lambda1 / budget)

    def solution(self, lambda1: float, lambda2: float = 0.0, budget: float | None = None) -> Solution:
        """The optimal (X, beta): X has rank one, and its first column carries it."""
        problem = replace(self.problem, lambda1=lambda1, lambda2=lambda2, budget=budget)
        point = self.point(lambda1, lambda2, budget)
        return _rank_one(
            problem,
            self.reduced.everywhere(point.fit),
            self.reduced.intercept(point.fit),
            point.norm,
            point.objective,
            point.lower,
            point.fit.dual[:, 0] / point.fit.rho,
            tol=self.tol,
        )


def solve_outputs(problem: Problem, targets: np.ndarray, settings: Settings) -> list[Solution]:
    """`solve_exact` for each column of `targets`, under a budget and without pretrained vectors.

    The columns then share one rho, so they can share each product with Q or K.
    """
    tol, loss, surrogate = settings.tol or DEFAULT_TOL, problem.quadratic_loss("exact"), problem.surrogate
    if problem.budget is None or loss.anchor is not None or not isinstance(surrogate, ConvexSurrogate):
        raise ValueError(
            "Outputs are solved together only under a budget, a convex surrogate and no transfer loss."
        )
    space, rho = make_space(loss, problem.rows), problem.lambda1 / problem.budget
    features, solutions = np.ones((len(targets), int(problem.fit_intercept))), []
    for part in column_chunks(targets.shape[1], space.size):
        weights = np.broadcast_to(problem.weights[:, None], targets[:, part].shape)
        machine = NewtonMachine(
            space, targets[:, part], weights, surrogate, features, np.zeros(features.shape[1])
        )
        fit, dual_norms = machine.feasible(machine.solve(rho, tol / 10))
        objectives = problem.weights @ surrogate.value(fit.scores, machine.targets) + rho * fit.norm**2 / 2
        lowers = problem.weights @ surrogate.dual(
            ratio(fit.dual, weights), machine.targets
        ) - dual_norms**2 / (2 * rho)
        columns = (
            space.everywhere(fit.values, fit.gradients).T,
            fit.linear.sum(axis=0),
            fit.norm,
            objectives,
            lowers,
            fit.dual.T / rho,
        )
        solutions += [_rank_one(problem, *column, tol=tol) for column in zip(*columns, strict=True)]
    return solutions


def solve_exact(problem: Problem, settings: Settings) -> Solution:
    tol = settings.tol or DEFAULT_TOL
    loss = problem.quadratic_loss("exact")
    if loss.anchor is None:
        return ExactPath(problem, tol).solution(problem.lambda1, problem.lambda2, problem.budget)
    return _solve_anchored(problem, loss, loss.anchor, replace(settings, tol=tol), tol)


def _best_length(problem: Problem, loss: QuadraticLoss, norm: float, price: float) -> float:
    """The cheapest |beta|^2 that carries scores of this N, when a unit of it costs `price`."""
    if problem.budget is None:
        return norm * np.sqrt(problem.lambda2 / (2 * price))
    return norm**2 / (2 * loss.room(problem.budget))


def _rank_one(
    problem: Problem,
    scores: np.ndarray,
    intercept: float,
    norm: float,
    objective: float,
    lower: float,
    dual: np.ndarray,
    *,
    tol: float,
) -> Solution:
    coef = np.zeros(problem.dimension)
    coef[0] = np.sqrt(_best_length(problem, problem.quadratic_loss("exact"), norm, problem.lambda1))
    solution = _certified(_carrier(scores, coef), coef, intercept, objective, lower, tol)
    return replace(solution, dual=dual * bool(coef[0]))


def _carrier(scores: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """The cheapest X with X beta = f."""
    return np.outer(scores, coef / (coef @ coef) if coef.any() else coef)


def _certified(
    embedding: np.ndarray, coef: np.ndarray, intercept: float, objective: float, lower: float, tol: float
) -> Solution:
    gap = max(float(objective - lower), 0.0)
    return Solution(
        embedding,
        coef,
        float(intercept),
        float(objective),
        gap <= 10 * tol * objective + 1e-12,
        [float(objective)],
        gap,
    )


class _Proved(Exception):
    """Ends a root search once the gap is closed."""


def _solve_anchored(
    problem: Problem, loss: QuadraticLoss, anchor: np.ndarray, settings: Settings, tol: float
) -> Solution:
    """With X = M + D the scores are M beta + f. Relaxing |beta|^2 = t to |beta|^2 <= t makes that convex.

    The multiplier of that constraint takes a share of lambda1, and a root search finds it. A spare
    direction, in which M is zero, lets beta take up any slack, so the relaxation is then exact.
    """
    vectors = padded(anchor, problem.dimension).astype(np.float64)
    spare = linalg.null_space(vectors.T @ vectors)[:, -1:]
    reduced, width = Reduced(problem, loss, tol / 10, anchor), anchor.shape[1]
    floor = problem.lambda2 * loss.floor if problem.budget is None else 0.0
    lower = -np.inf
    tried: list[tuple[float, Point, float]] = []  # the relaxed objective, its point and its t

    def slack(logit: float) -> float:
        nonlocal lower
        price = problem.lambda1 * expit(-logit)
        reduced.set_vector_ridge(2 * problem.lambda1 * expit(logit))
        if problem.budget is None:
            point = reduced.at_slope(np.sqrt(2 * price * problem.lambda2))
        else:
            point = reduced.at_ridge(price / loss.room(problem.budget))
        used = float(np.sum(point.fit.linear[:width] ** 2))
        length = max(used, _best_length(problem, loss, point.norm, problem.lambda1))
        objective = problem.risk(point.fit.scores[:, 0]) + problem.lambda1 * length + floor
        if problem.budget is None and length > 0:
            objective += problem.lambda2 * point.norm**2 / (2 * length)
        tried.append((objective, point, length))
        lower, best = max(lower, point.lower + floor), min(each[0] for each in tried)
        if best - lower <= tol * best:
            raise _Proved
        wanted = _best_length(problem, loss, point.norm, price)
        return (wanted - used) / (wanted + used + 1e-300)

    with suppress(_Proved):
        logit, sign = 0.0, np.sign(slack(0.0))
        while abs(logit) < _LOGIT_RANGE:
            previous, logit = logit, logit - 3 * (sign or 1)
            if np.sign(slack(logit)) != sign:
                with suppress(ValueError):  # rounding may move a root that sits on the bracket's end
                    optimize.brentq(slack, previous, logit, xtol=1e-10, disp=False)
                break

    _, point, length = min(tried, key=lambda each: each[0])
    coef = padded(point.fit.linear[:width].T, problem.dimension)[0]
    if spare.size:
        coef = coef + spare[:, 0] * np.sqrt(max(length - coef @ coef, 0))
    embedding, intercept = (
        loss.anchored(_carrier(reduced.everywhere(point.fit), coef)),
        reduced.intercept(point.fit),
    )
    solution = _certified(
        embedding, coef, intercept, problem.objective(embedding, coef, intercept), lower, tol
    )
    feasible = problem.budget is None or loss.value(solution.embedding) <= problem.budget * (1 + 1e-6)
    if solution.converged and feasible:
        return solution
    # No spare direction: the problem is not convex. Descend from here, and report the distance to the bound.
    start = coef * np.sqrt(length / (coef @ coef)) if coef.any() else None
    solution = solve_bcd(problem, settings, start)
    return replace(solution, duality_gap=max(solution.objective - lower, 0.0))
