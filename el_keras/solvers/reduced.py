"""The convex problem in the scores f = X beta to which the linear learner reduces.

With N^2 = f'Qf it is risk + (rho / 2) N^2 under a budget and risk + mu N under a penalty;
docs/method.md has the derivation.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from el_keras.linalg import ratio
from el_keras.losses import QuadraticLoss
from el_keras.losses.quadratic import DENSE_LIMIT
from el_keras.solvers.coordinate import CoordinateMachine
from el_keras.solvers.newton import Fit, NewtonMachine
from el_keras.solvers.problem import Problem
from el_keras.solvers.spaces import make_space
from el_keras.surrogates import ConvexSurrogate, Hinge

MAX_ROOT_STEPS = 60


@dataclass(frozen=True)
class Point:
    """A solution with its certificate: `lower` <= the optimum <= `objective`."""

    fit: Fit
    objective: float
    lower: float

    @property
    def norm(self) -> float:
        return float(self.fit.norm[0])


class _Solved(NamedTuple):
    fit: Fit
    dual_norm: float  # rises with rho


class Reduced:
    """One labelled sample's reduced problem at any strength. Each solve starts from the earlier ones.

    `vectors` adds linear features, one row an item, under the ridge that `set_vector_ridge` gives them.
    `offsets` are added to the samples' scores.
    """

    def __init__(
        self,
        problem: Problem,
        loss: QuadraticLoss,
        tol: float,
        vectors: np.ndarray | None = None,
        offsets: np.ndarray | None = None,
    ) -> None:
        if not isinstance(problem.surrogate, ConvexSurrogate):
            raise ValueError(f"The {problem.surrogate.name} surrogate is not convex.")
        self.problem, self.surrogate, self.tol = problem, problem.surrogate, tol
        size = len(problem.rows)
        self._vectors = np.zeros((size, 0)) if vectors is None else vectors[problem.rows].astype(np.float64)
        features = np.hstack([self._vectors, np.ones((size, int(problem.fit_intercept)))])
        self._ridges = np.zeros(features.shape[1])
        self._seen: list[_Solved] = []
        self._offsets = np.zeros(size) if offsets is None else offsets
        self._machine: CoordinateMachine | NewtonMachine
        plain = isinstance(self.surrogate, Hinge) and not features.size and offsets is None
        if plain and max(size, len(loss.ids)) <= DENSE_LIMIT and not loss.given_by_covariance:
            self._machine = CoordinateMachine(loss, problem.rows, problem.targets, problem.weights)
        else:
            space, columns = (
                make_space(loss, problem.rows),
                (problem.targets[:, None], problem.weights[:, None]),
            )
            self._machine = NewtonMachine(
                space, *columns, self.surrogate, features, self._ridges, self._offsets[:, None]
            )
        self.space = self._machine.space

    def set_vector_ridge(self, ridge: float) -> None:
        self._ridges[: self._vectors.shape[1]] = ridge
        self._seen.clear()

    def everywhere(self, fit: Fit) -> np.ndarray:
        return self.space.everywhere(fit.values, fit.gradients)[:, 0]

    def intercept(self, fit: Fit) -> float:
        return float(fit.linear[-1, 0]) if self.problem.fit_intercept else 0.0

    def at_ridge(self, rho: float) -> Point:
        """Minimise risk + (rho / 2) N^2."""
        fit, dual_norm = self._solve(rho)
        objective = self._cost(fit) + rho * fit.norm[0] ** 2 / 2
        return Point(fit, float(objective), self._dual(fit.dual[:, 0]) - dual_norm**2 / (2 * rho))

    def at_slope(self, mu: float) -> Point:
        """Minimise risk + mu N, by searching for the rho at which the dual norm rho N is mu."""
        if not self._seen:
            self._solve(mu / np.sqrt(len(self.problem.rows)))
        for step in range(MAX_ROOT_STEPS):
            point = self._best(mu)
            if point.objective - point.lower <= self.tol * point.objective + 1e-15:
                break
            self._solve(self._next_rho(mu, bisect=step % 4 == 3))
        return point

    def _solve(self, rho: float) -> _Solved:
        fit, dual_norm = self._machine.feasible(self._machine.solve(rho, self.tol / 10))
        self._seen.append(_Solved(fit, float(dual_norm[0])))
        return self._seen[-1]

    def _cost(self, fit: Fit) -> float:
        return self.problem.risk(fit.scores[:, 0]) + float(self._ridges @ fit.linear[:, 0] ** 2) / 2

    def _dual(self, dual: np.ndarray) -> float:
        weights = self.problem.weights
        value = (
            weights @ self.surrogate.dual(ratio(dual, weights), self.problem.targets) - dual @ self._offsets
        )
        return float(
            value - (ratio((dual @ self._vectors) ** 2, 2 * self._ridges[: self._vectors.shape[1]])).sum()
        )

    def _without_graph(self, fit: Fit) -> Fit:
        """The fit with f = 0."""
        linear, scores = fit.linear, fit.scores - self.space.gather(fit.values)
        if self.problem.fit_intercept and not self._vectors.size:
            constant = self.surrogate.best_constant(self.problem.targets, self.problem.weights)
            linear, scores = np.full((1, 1), constant), np.full_like(scores, constant)
        return replace(fit, values=0 * fit.values, gradients=0 * fit.gradients, linear=linear, scores=scores)

    def _best(self, mu: float) -> Point:
        """The best primal and dual points that the two fits on either side of mu offer."""
        below = max(
            (seen for seen in self._seen if seen.dual_norm <= mu),
            key=lambda seen: seen.dual_norm,
            default=None,
        )
        above = min(
            (seen for seen in self._seen if seen.dual_norm > mu),
            key=lambda seen: seen.dual_norm,
            default=None,
        )
        # The dual asks for a dual norm of at most mu, which this mixture has by the triangle inequality.
        dual, dual_norm = (below.fit.dual, below.dual_norm) if below else (0 * self._seen[0].fit.dual, 0.0)
        if above:
            dual = dual + (above.fit.dual - dual) * ((mu - dual_norm) / (above.dual_norm - dual_norm))
        lower = self._dual(dual[:, 0])
        zero = self._without_graph(max(self._seen, key=lambda seen: seen.fit.rho).fit)
        if self._cost(zero) - lower <= self.tol * self._cost(zero):
            return Point(zero, self._cost(zero), lower)
        fits = [zero] + [seen.fit for seen in (below, above) if seen]
        return min(
            (Point(fit, self._cost(fit) + mu * float(fit.norm[0]), lower) for fit in fits),
            key=lambda point: point.objective,
        )

    def _next_rho(self, mu: float, bisect: bool) -> float:
        """A secant step in squares, where the hinge's dual norm is piecewise linear, inside a bracket."""
        seen = [(each.fit.rho, each.dual_norm) for each in self._seen]
        low = max((rho for rho, dual_norm in seen if dual_norm <= mu), default=0.0)
        high = min((rho for rho, dual_norm in seen if dual_norm > mu), default=np.inf)
        (rho0, norm0), (rho1, norm1) = sorted([(0.0, 0.0), *seen], key=lambda pair: abs(pair[1] - mu))[:2]
        if norm0 != norm1:
            secant = np.sqrt(
                max(rho0**2 + (rho1**2 - rho0**2) * (mu**2 - norm0**2) / (norm1**2 - norm0**2), 0)
            )
            # Overshooting a little brackets the root closely, which is what the certificate needs.
            secant *= 1 + np.sign(mu - norm0) * np.sqrt(self.tol) / 10
            if np.isinf(high):  # the dual norm levels off, so the secant falls short
                return float(np.clip(secant, (2 if bisect else 1) * low, 100 * low))
            if low < secant < high and not bisect:
                return float(secant)
        return 100 * low if np.isinf(high) else high / 10 if low == 0 else float(np.sqrt(low * high))
