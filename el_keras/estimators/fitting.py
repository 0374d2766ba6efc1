"""From checked samples to a fitted embedding with its linear or neural head."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from el_keras import _memory
from el_keras.estimators.network import fit_network
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.nn.forward import forward
from el_keras.selection.samples import REGRESSION, Samples
from el_keras.solvers import Problem, Settings, Solution, solve
from el_keras.solvers.exact import solve_outputs
from el_keras.surrogates import ConvexSurrogate, Surrogate

DEFAULT_DIMENSION = 10


@dataclass(frozen=True)
class Recipe:
    """An estimator's checked parameters."""

    loss: EmbeddingLoss
    dimension: int | None
    lambda1: float
    lambda2: float | None
    budget: float | None
    surrogate: Surrogate
    solver: str
    fit_intercept: bool
    hidden_layers: tuple[int, ...]
    learning_rate: float
    settings: Settings


@dataclass(frozen=True)
class Fitted:
    embedding: np.ndarray
    head: list[np.ndarray]  # kernels and biases in turn; one pair for a linear model
    objective: float
    duality_gap: float
    history: list[float]
    unreachable: np.ndarray  # true for an item that no label can influence
    fallback: np.ndarray  # the scores of such an item

    def scores(self, rows: np.ndarray) -> np.ndarray:
        scores = forward(self.head, self.embedding[rows]).astype(np.float64, copy=False)
        scores[self.unreachable[rows]] = self.fallback
        return scores

    def shifted(self, shift: np.ndarray) -> Fitted:
        return replace(self, head=[*self.head[:-1], self.head[-1] + shift])


def fit(recipe: Recipe, samples: Samples) -> Fitted:
    used = samples.take(samples.weights > 0)
    used = replace(used, weights=used.weights / used.weights.sum())
    loss, outputs = recipe.loss, used.targets.shape[1]
    width = 0 if loss.start_vectors is None else loss.start_vectors.shape[1]
    # Beside pretrained vectors the linear solver needs one spare dimension to be exact.
    dimension = recipe.dimension or (
        width + (not recipe.hidden_layers) if width else max(DEFAULT_DIMENSION, outputs)
    )
    _memory.require(
        (32 if recipe.hidden_layers or recipe.solver != "exact" else 8) * len(loss.ids) * dimension,
        f"An embedding of {len(loss.ids):,} items in {dimension:,} dimensions",
        f"embedding_dim={max(1, _memory.available() // (64 * len(loss.ids)))} would fit",
    )
    fit_head = fit_network if recipe.hidden_layers else _fit_linear
    unbiased = recipe.fit_intercept or recipe.hidden_layers
    return Fitted(
        *fit_head(recipe, used, dimension),
        unreachable(loss, used.rows),
        used.mean if unbiased else np.zeros(outputs),
    )


def unreachable(loss: EmbeddingLoss, rows: np.ndarray) -> np.ndarray:
    return ~np.isin(loss.component_labels, loss.component_labels[rows])


_Parts = tuple[np.ndarray, list[np.ndarray], float, float, list[float]]


def _fit_linear(recipe: Recipe, samples: Samples, dimension: int) -> _Parts:
    """One against the rest: each output is solved alone, and the embeddings are then joined."""
    loss, outputs = recipe.loss, samples.targets.shape[1]
    plain = isinstance(loss, QuadraticLoss) and loss.anchor is None
    # Scores of such a loss do not depend on p, so one column is solved for and the rest left at zero.
    narrow = plain and (outputs > 1 or recipe.solver == "exact")
    problem = Problem(
        loss,
        samples.rows,
        samples.targets[:, 0],
        samples.weights,
        recipe.surrogate,
        1 if narrow else dimension,
        recipe.lambda1,
        recipe.lambda2 or 0.0,
        recipe.budget,
        recipe.fit_intercept,
    )
    varied = np.flatnonzero((np.ptp(samples.targets, axis=0) > 0) | (samples.kind == REGRESSION))
    together = (
        plain and recipe.solver == "exact" and recipe.budget and isinstance(recipe.surrogate, ConvexSurrogate)
    )
    if together and len(varied) > 1:
        found = solve_outputs(problem, samples.targets[:, varied], recipe.settings)
    else:
        found = [
            solve(replace(problem, targets=samples.targets[:, j]), recipe.solver, recipe.settings)
            for j in varied
        ]
    # A label that all samples have, or none, is its own best prediction.
    nothing = np.zeros((len(loss.ids), problem.dimension)), np.zeros(problem.dimension)
    solved = dict(zip(varied.tolist(), found, strict=True))
    solutions = [
        solved.get(j) or Solution(*nothing, samples.targets[0, j], 0.0, True, [0.0], 0.0)
        for j in range(outputs)
    ]
    if not all(each.converged for each in solutions):
        warnings.warn(
            f"solver={recipe.solver!r} ran out of iterations before it met tol; raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=4,
        )

    if narrow:
        embedding, coef = (
            np.zeros((len(loss.ids), max(dimension, outputs))),
            np.zeros((max(dimension, outputs), outputs)),
        )
        for j, each in enumerate(solutions):
            embedding[:, j], coef[j, j] = each.embedding[:, 0], each.coef[0]
    elif outputs == 1:
        embedding, coef = solutions[0].embedding, solutions[0].coef[:, None]
    else:
        embedding, coef = _joined(solutions)
    if recipe.dimension and embedding.shape[1] > dimension:
        warnings.warn(
            f"{outputs} outputs do not fit in embedding_dim={dimension}; it is {embedding.shape[1]} instead.",
            stacklevel=4,
        )
    steps = max(len(each.history) for each in solutions)
    history = sum(np.pad(each.history, (0, steps - len(each.history)), "edge") for each in solutions)
    head = [coef, np.array([each.intercept for each in solutions])]
    return (
        embedding,
        head,
        sum(each.objective for each in solutions),
        sum(each.duality_gap for each in solutions),
        list(np.ravel(history).tolist()),
    )


def _joined(solutions: list[Solution]) -> tuple[np.ndarray, np.ndarray]:
    """The embedding nearest to the outputs' mean that gives each its scores, with more columns if need be."""
    coef = np.column_stack([each.coef for each in solutions])
    embedding = np.mean([each.embedding for each in solutions], axis=0)
    missing = np.column_stack([each.embedding @ each.coef for each in solutions]) - embedding @ coef
    if np.linalg.matrix_rank(coef, rtol=1e-2) == len(solutions):
        return embedding + missing @ np.linalg.pinv(coef), coef
    return np.hstack([embedding, missing]), np.vstack([coef, np.eye(len(solutions))])
