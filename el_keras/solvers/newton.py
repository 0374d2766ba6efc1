"""Newton's method with conjugate gradients for the kernel machine

    minimise sum w V(f[s] + F theta, y) + (rho / 2) f'Qf + sum ridge theta^2 / 2.

The linear features F hold the intercept and any pretrained vectors. Each column of the targets and
weights is a problem of its own, so folds and classes share every sparse product.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from el_keras.linalg import column_dots, descend, ratio
from el_keras.solvers.spaces import Space, dual_norm
from el_keras.surrogates import ConvexSurrogate, Hinge, Surrogate

MAX_NEWTON_STEPS = 60
MAX_MULTIPLIER_STEPS = 40


@dataclass(frozen=True)
class Fit:
    rho: float
    values: np.ndarray  # f
    gradients: np.ndarray  # Qf
    linear: np.ndarray  # theta
    scores: np.ndarray  # f[s] + F theta
    dual: np.ndarray  # -w dV/df: the signed alpha of (17)
    converged: bool = True

    @property
    def norm(self) -> np.ndarray:
        """N, the square root of f'Qf."""
        return np.sqrt(np.maximum(column_dots(self.values, self.gradients), 0))


class _SmoothedHinge(Surrogate):
    """max over alpha in [0, 1] of alpha (1 - yf) - (alpha - centre)^2 / (2 sharpness)."""

    def __init__(self, centre: np.ndarray, sharpness: np.ndarray | float) -> None:
        self.centre, self.sharpness = centre, sharpness

    def _alpha(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.clip(self.centre + self.sharpness * (1 - targets * scores), 0, 1)

    def value(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return Hinge().value(scores, targets)  # only scales the tolerance

    def slope(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -targets * self._alpha(scores, targets)

    def curvature(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        alpha = self._alpha(scores, targets)
        return self.sharpness * ((alpha > 0) & (alpha < 1))


@dataclass
class NewtonMachine:
    space: Space
    targets: np.ndarray  # (samples, columns)
    weights: np.ndarray  # (samples, columns)
    surrogate: ConvexSurrogate
    features: np.ndarray  # (samples, d)
    ridges: np.ndarray  # (d,)
    offsets: np.ndarray | float = 0.0  # added to every score
    last: Fit | None = None

    def solve(self, rho: float, tol: float) -> Fit:
        """Solve to a relative gap of about `tol`, starting from the last solution."""
        if self.last is None:
            columns = self.targets.shape[1]
            zero, flat = np.zeros((self.space.size, columns)), np.zeros(self.targets.shape)
            self.last = Fit(rho, zero, zero, np.zeros((len(self.ridges), columns)), flat + self.offsets, flat)
        start = replace(self.last, rho=rho)
        hinge = isinstance(self.surrogate, Hinge)
        self.last = self._multiplier_method(start, tol) if hinge else self._newton(start, self.surrogate, tol)
        return self.last

    def feasible(self, fit: Fit) -> tuple[Fit, np.ndarray]:
        """The fit with a feasible dual point a, and the square root of a'Ka."""
        dual = fit.dual
        if np.any(
            self.ridges == 0
        ):  # with an intercept a sums to zero; shrinking one sign keeps it in its box
            up, down = np.maximum(dual, 0), np.maximum(-dual, 0)
            common = np.minimum(up.sum(axis=0), down.sum(axis=0))
            dual = up * ratio(common, up.sum(axis=0)) - down * ratio(common, down.sum(axis=0))
        return replace(fit, dual=dual), dual_norm(
            self.space, dual, fit.rho * fit.values, fit.rho * fit.gradients
        )

    def _objective(self, fit: Fit) -> np.ndarray:
        risk = column_dots(self.weights, self.surrogate.value(fit.scores, self.targets))
        # The floor keeps a relative tolerance within reach where a constant fits exactly.
        floor = 1e-9 * column_dots(self.weights, self.targets**2) + 1e-300
        return risk + fit.rho * fit.norm**2 / 2 + self.ridges @ fit.linear**2 / 2 + floor

    def _multiplier_method(self, fit: Fit, tol: float) -> Fit:
        """The hinge has no curvature: solve smoothed copies, each centred on the last dual solution."""
        sharpness, inner_tol = np.ones(self.targets.shape[1]), 1e-3
        for _ in range(MAX_MULTIPLIER_STEPS):
            centre = ratio(fit.dual * self.targets, self.weights)
            fit = self._newton(fit, _SmoothedHinge(centre, sharpness), max(inner_tol, tol))
            slack = 1 - self.targets * fit.scores
            gaps = (self.weights * np.maximum(slack, 0) - fit.dual * self.targets * slack).sum(axis=0)
            gaps /= self._objective(fit)
            if gaps.max() <= tol and inner_tol <= tol:
                return fit
            inner_tol = min(inner_tol, gaps.max() / 10)
            sharpness = np.where(gaps > tol, np.minimum(4 * sharpness, 1e7), sharpness)
        return replace(fit, converged=False)

    def _newton(self, fit: Fit, surrogate: Surrogate, tol: float) -> Fit:
        for _ in range(MAX_NEWTON_STEPS):
            fit = replace(fit, dual=-self.weights * surrogate.slope(fit.scores, self.targets))
            residual = self.space.scatter(fit.dual / fit.rho) - fit.gradients
            linear_residual = self.features.T @ fit.dual - self.ridges[:, None] * fit.linear
            # Both residuals add to the duality gap.
            allowed = tol * self._objective(fit)
            goal = allowed / (self.space.understatement * fit.rho)
            energy = column_dots(residual, self.space.precondition(residual, np.zeros((len(residual), 1)))[0])
            penalised = self.ridges[:, None] > 0
            slack = np.where(
                penalised, ratio(linear_residual**2, self.ridges[:, None]), np.abs(linear_residual)
            )
            if np.all(energy <= goal) and np.all(slack.sum(axis=0) <= allowed):
                return replace(fit, converged=True)
            curvature = self.weights * surrogate.curvature(fit.scores, self.targets)
            # A quadratic needs one step, so it is solved in full; otherwise early steps may be rough.
            exact = surrogate is self.surrogate and surrogate.name == "squared"
            forcing = np.clip(ratio(goal, 10 * energy), 0 if exact else 1e-4, 1e-2)
            step = self._direction(fit.rho, curvature, residual, linear_residual, forcing)
            fit = self._line_search(fit, surrogate, *step)
        return replace(fit, dual=-self.weights * surrogate.slope(fit.scores, self.targets), converged=False)

    def _direction(
        self,
        rho: float,
        curvature: np.ndarray,
        residual: np.ndarray,
        linear_residual: np.ndarray,
        forcing: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Newton step: theta is eliminated exactly, and f found by conjugate gradients."""
        space, features = self.space, self.features
        blocks = np.stack([features.T @ (features * column[:, None]) for column in curvature.T])
        # Damping keeps the intercept's step finite where no sample has curvature.
        damping = np.where(self.ridges > 0, 0, 1e-3 * np.abs(linear_residual.T) + 1e-14)
        blocks += (self.ridges + damping)[:, :, None] * np.eye(len(self.ridges))
        inverses = np.linalg.inv(blocks)

        def linear_step(right: np.ndarray) -> np.ndarray:
            return np.einsum("jab,bj->aj", inverses, right)

        scaled, diagonal = curvature / rho, space.scatter(curvature / rho)
        residual = residual - space.scatter(scaled * (features @ linear_step(linear_residual)))

        def curved(direction: np.ndarray, pull: np.ndarray) -> np.ndarray:
            change = space.gather(direction)
            return pull + space.scatter(
                scaled * (change - features @ linear_step(features.T @ (curvature * change)))
            )

        (move, move_gradient), _ = descend(
            curved, lambda left: space.precondition(left, diagonal), residual, np.maximum(forcing, 1e-26)
        )
        return (
            move,
            move_gradient,
            linear_step(linear_residual - features.T @ (curvature * space.gather(move))),
        )

    def _line_search(
        self, fit: Fit, surrogate: Surrogate, move: np.ndarray, move_gradient: np.ndarray, linear: np.ndarray
    ) -> Fit:
        """Bisect on the slope along the step, which rounding spoils far later than the objective."""
        change = self.space.gather(move) + self.features @ linear
        offset = fit.rho * column_dots(move, fit.gradients) + self.ridges @ (linear * fit.linear)
        bend = fit.rho * column_dots(move, move_gradient) + self.ridges @ linear**2
        weighted = self.weights * change

        def slope(length: np.ndarray) -> np.ndarray:
            moved = surrogate.slope(fit.scores + length * change, self.targets)
            return column_dots(weighted, moved) + offset + length * bend

        low, high = np.zeros_like(offset), np.ones_like(offset)
        length, flat = high, 0.01 * np.abs(slope(low))
        for _ in range(50):
            here = slope(length)
            done = (np.abs(here) <= flat) | ((length == 1) & (here <= 0))
            if done.all():
                break
            low, high = np.where(here < 0, length, low), np.where(here > 0, length, high)
            length = np.where(done, length, (low + high) / 2)
        return replace(
            fit,
            values=fit.values + length * move,
            gradients=fit.gradients + length * move_gradient,
            linear=fit.linear + length * linear,
            scores=fit.scores + length * change,
        )
