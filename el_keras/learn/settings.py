"""What the user of a tuned estimator asks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from el_keras import solvers
from el_keras.data.labels import Labels
from el_keras.learn.linear import Recipe, fit_linear
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.model.predictor import Predictor
from el_keras.priors.base import Prior
from el_keras.surrogates import Squared, Surrogate

LAMBDA1 = 1e-3
_REFIT_TOL = 1e-5


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A strength is rho in: sum of w V + rho f'Qf / 2, at a mean weight of one."""

    scoring: Any = "accuracy"
    cv: Any = None
    strengths: Sequence[float] | None = None
    mix: bool = True
    surrogate: Surrogate = field(default_factory=Squared)
    dimension: int | None = None
    hidden_layers: tuple[int, ...] = ()
    fit: Callable[[Recipe, Labels], Predictor] = fit_linear  # at given penalties; a network's needs Keras
    additions: bool = True  # false where the user wrote out every loss; those are fitted as they stand
    head: bool = True
    self_training: bool = True
    teacher: Prior | None = None  # what helps to predict the labels for self-training, and scores no item
    knee: np.ndarray | None = None  # of the warp, where an update or a fallback keeps its model's
    seed: int = 0
    verbose: bool = False

    def recipe(self, loss: EmbeddingLoss, strength: float, labels: Labels) -> Recipe:
        """The paper's penalties for this strength. They weigh against the mean loss, and not the sum."""
        mean_strength = strength / max(len(labels.rows), 1)
        recipe = Recipe(
            loss=loss,
            dimension=self.dimension,
            lambda1=LAMBDA1,
            lambda2=mean_strength * (1.0 if self.hidden_layers else labels.units[1] ** 2),
            budget=None,
            surrogate=self.surrogate,
            solver="gd",
            fit_intercept=True,
            hidden_layers=self.hidden_layers,
            learning_rate=0.005,
            settings=solvers.Settings(seed=self.seed),
        )
        if self.hidden_layers or not isinstance(loss, QuadraticLoss):
            return recipe
        budget, exactly = loss.floor + LAMBDA1 / mean_strength, solvers.Settings(tol=_REFIT_TOL)
        return replace(recipe, lambda2=None, budget=budget, solver="exact", settings=exactly)
