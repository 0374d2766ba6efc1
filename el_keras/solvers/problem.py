"""The linear problem (13) or (16), and what a solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.surrogates import Surrogate


@dataclass(frozen=True)
class Problem:
    """Minimise sum w V(X[s] beta + b, y) + lambda1 |beta|^2, plus lambda2 U(X) or with U(X) <= budget."""

    loss: EmbeddingLoss
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    surrogate: Surrogate
    dimension: int
    lambda1: float
    lambda2: float = 0.0
    budget: float | None = None
    fit_intercept: bool = False

    def risk(self, scores: np.ndarray) -> float:
        return float(self.weights @ self.surrogate.value(scores, self.targets))

    def objective(self, embedding: np.ndarray, coef: np.ndarray, intercept: float) -> float:
        penalty = self.lambda2 * self.loss.value(embedding) if self.budget is None else 0.0
        return (
            self.risk(embedding[self.rows] @ coef + intercept) + self.lambda1 * float(coef @ coef) + penalty
        )

    def quadratic_loss(self, solver: str) -> QuadraticLoss:
        if not isinstance(self.loss, QuadraticLoss):
            raise ValueError(
                f"solver={solver!r} needs a quadratic loss, and {self.loss!r} is not one. "
                "Use solver='gd' or 'ibcd', or hidden_layers."
            )
        self.loss.check_invertible()
        return self.loss


@dataclass(frozen=True)
class Settings:
    """How to iterate. None leaves the choice to the solver."""

    tol: float | None = None
    max_iter: int | None = None
    balance: bool = True
    seed: int = 0


@dataclass(frozen=True)
class Solution:
    embedding: np.ndarray
    coef: np.ndarray
    intercept: float
    objective: float
    converged: bool
    history: list[float] = field(default_factory=list)
    duality_gap: float = np.nan
    dual: np.ndarray | None = None  # if known, a number for each sample such that X beta = K[:, rows] @ dual

    def scores(self, rows: np.ndarray) -> np.ndarray:
        return self.embedding[rows] @ self.coef + self.intercept
