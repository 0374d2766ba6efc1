"""Algorithm 2's step on the embedding, on arrays."""

from collections.abc import Callable

import numpy as np

from el_keras import _checks
from el_keras.losses import EmbeddingLoss, QuadraticLoss

FIRST_MULTIPLIER = 1e-2
_ARMIJO_SLOPE = 1e-4
_ARMIJO_HALVINGS = 15


class Projection:
    """Z = prox(Y) (23) or the projection of Y (22), then X + step * (Z - X).

    X is the embedding before the optimiser's update and Y the one after it.
    """

    def __init__(
        self, lambda2: float | None = None, budget: float | None = None, step: float | str = 1.0
    ) -> None:
        if (lambda2 is None) == (budget is None):
            raise ValueError(
                f"Expected exactly one of lambda2 and budget; received lambda2={lambda2!r}, "
                f"budget={budget!r}."
            )
        self.lambda2 = 0.0 if lambda2 is None else _checks.positive("lambda2", lambda2, or_zero=True)
        self.budget = None if budget is None else _checks.positive("budget", budget)
        self.armijo = step == "armijo"
        if not self.armijo and (isinstance(step, str) or _checks.positive("step", step) > 1):
            raise ValueError(f"step must lie in (0, 1] or be 'armijo'; received {step!r}.")
        self.step = 1.0 if self.armijo else float(step)

    @property
    def needs_previous(self) -> bool:
        return self.armijo or self.step < 1

    def __call__(
        self,
        loss: EmbeddingLoss,
        previous: np.ndarray,
        proposed: np.ndarray,
        multiplier: float,
        risk: Callable[[np.ndarray], float] | None = None,
    ) -> tuple[np.ndarray, float]:
        """The new embedding, and the new multiplier of a budget on a loss that is not convex.

        `proposed` may be overwritten. Armijo's rule needs `risk`: the learning loss at an embedding, times
        the gradient step's length.
        """
        strength = self.lambda2
        if self.budget is None:
            target = loss.prox_in_place(proposed, strength)
        elif isinstance(loss, QuadraticLoss):
            target = loss.project(proposed, self.budget)
            if self.needs_previous:  # a mixture is feasible only if both ends are
                previous = loss.project(previous, self.budget)
        else:
            strength = multiplier
            target = loss.prox(proposed, strength)
            # Dual ascent on the logarithm, which needs no scale.
            excess = np.clip(loss.value(target) / self.budget - 1, -0.5, 0.5)
            multiplier = float(np.clip(multiplier * np.exp(excess), 1e-6, 1e6))
        if not self.needs_previous:
            return target, multiplier
        move, step = target - previous, self.step
        if self.armijo:
            if risk is None:
                raise ValueError("Armijo's rule needs the learning loss.")
            step = _armijo(lambda trial: risk(trial) + strength * loss.value(trial), previous, move)
        return previous + step * move, multiplier


def _armijo(objective: Callable[[np.ndarray], float], start: np.ndarray, move: np.ndarray) -> float:
    """The longest of 1, 1/2, 1/4, ... that lowers the objective enough; 0 if none does."""
    before, promised = objective(start), _ARMIJO_SLOPE * float(np.vdot(move, move))
    steps = (0.5**halvings for halvings in range(_ARMIJO_HALVINGS))
    return next((step for step in steps if objective(start + step * move) <= before - step * promised), 0.0)
