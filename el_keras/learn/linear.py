"""Fits the paper's linear model at given penalties, and gives a Gaussian fit the same form."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from el_keras import _memory
from el_keras.data.labels import REGRESSION, Labels
from el_keras.linalg import column_dots, selector
from el_keras.losses import EmbeddingLoss, Mixture, QuadraticLoss
from el_keras.losses.quadratic import is_centred
from el_keras.model.predictor import Predictor, Process, unreachable
from el_keras.solvers import Problem, Settings, Solution, solve
from el_keras.solvers.exact import solve_outputs
from el_keras.solvers.gaussian import GaussianFit
from el_keras.solvers.iterative import IterativeFit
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


def from_gaussian(
    recipe: Recipe, labels: Labels, fit: GaussianFit | IterativeFit, scores: np.ndarray
) -> Predictor:
    """The X and beta behind a Gaussian fit whose scores of all items are these, under the recipe's budget.

    Of all pairs with X beta = f, the cheapest has |beta|^2 = f'Qf / (2 budget), where f'Qf = alpha' K alpha.
    """
    loss, spread, weights = recipe.loss, labels.units[1], labels.weights / labels.weights.sum()
    assert isinstance(loss, QuadraticLoss) and recipe.budget is not None
    outputs, room = len(fit.intercept), loss.room(recipe.budget)
    width, rho = embedding_width(recipe, outputs), recipe.lambda1 / recipe.budget
    _warn_if_wider(recipe, outputs, max(width, outputs))
    # The fit's own targets lack the prior mean, if there is one.
    dual, values = fit.dual / spread, (scores - fit.intercept) / spread
    squares = np.maximum(column_dots(dual, values[labels.rows] - (labels.targets - fit.targets) / spread), 0)
    residuals = (labels.targets - scores[labels.rows]) / spread
    objective = spread**2 * float(np.sum(weights @ residuals**2 + rho * squares / 2))
    gap = spread**2 * float(np.sum(weights @ (residuals - rho * dual / (2 * weights[:, None])) ** 2))
    coef = np.eye(max(width, outputs), outputs) * spread * np.sqrt(squares / (2 * room))
    predictor = Predictor(
        loss=loss,
        values=scores - fit.intercept,
        layers=[coef, fit.intercept],
        unreachable=unreachable(loss, labels.rows),
        baseline=labels.mean,
        objective=objective,
        duality_gap=gap,
        history=[objective],
    )
    predictor = _as_process(predictor, fit.dual, labels.rows)
    if isinstance(loss, Mixture):
        return predictor
    return replace(predictor, values=predictor.embedding_of(predictor.values), terms=(), dual=None)


def _as_process(predictor: Predictor, dual: np.ndarray, rows: np.ndarray) -> Predictor:
    """For values that are K[:, rows] @ dual."""
    loss: Any = predictor.loss
    at_items = selector(rows, len(loss.item_set)) @ sparse.csr_array(dual)
    return replace(predictor, terms=[Process(loss.prior, at_items)], dual=at_items)


def embedding_width(recipe: Recipe, outputs: int) -> int:
    """The embedding's dimension, once it is known to fit in memory."""
    loss = recipe.loss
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
    return dimension


def _warn_if_wider(recipe: Recipe, outputs: int, width: int) -> None:
    if recipe.dimension and width > recipe.dimension:
        warnings.warn(
            f"{outputs} outputs do not fit in embedding_dim={recipe.dimension}; it is {width} instead.",
            stacklevel=5,
        )


def fit_linear(recipe: Recipe, labels: Labels) -> Predictor:
    used = labels.take(labels.weights > 0)
    used = replace(used, weights=used.weights / used.weights.sum())
    loss, outputs = recipe.loss, used.targets.shape[1]
    dimension = embedding_width(recipe, outputs)
    # Values are fitted in their own units. With y = centre + spread * y', beta is spread * beta' and X stays.
    centre, spread = used.units[0] * recipe.fit_intercept, used.units[1]
    standard = replace(used, targets=(used.targets - centre) / spread)
    recipe = replace(recipe, lambda2=recipe.lambda2 and recipe.lambda2 / spread**2)
    solutions = _solve_outputs(recipe, standard, dimension)
    embedding, coef = _embedding(solutions, recipe, dimension)
    steps = max(len(each.history) for each in solutions)
    history = sum(np.pad(each.history, (0, steps - len(each.history)), "edge") for each in solutions)
    predictor = Predictor(
        loss=loss,
        values=embedding,
        layers=[spread * coef, centre + spread * np.array([each.intercept for each in solutions])],
        unreachable=unreachable(loss, used.rows),
        baseline=labels.mean if recipe.fit_intercept else np.zeros(outputs),
        objective=spread**2 * sum(each.objective for each in solutions),
        duality_gap=spread**2 * sum(each.duality_gap for each in solutions),
        history=np.ravel(spread**2 * history).tolist(),
    )
    if not isinstance(loss, Mixture) or any(each.dual is None for each in solutions):
        return predictor
    dual = spread * np.column_stack([np.asarray(each.dual) for each in solutions])
    return _as_process(replace(predictor, values=embedding @ predictor.layers[0]), dual, used.rows)


def _is_narrow(recipe: Recipe, outputs: int) -> bool:
    """Scores of a centred loss do not depend on p, so one column is solved for and the rest left at zero."""
    return is_centred(recipe.loss) and (outputs > 1 or recipe.solver == "exact")


def _solve_outputs(recipe: Recipe, labels: Labels, dimension: int) -> list[Solution]:
    """One against the rest: each output is solved alone."""
    loss, outputs = recipe.loss, labels.targets.shape[1]
    problem = Problem(
        loss=loss,
        rows=labels.rows,
        targets=labels.targets[:, 0],
        weights=labels.weights,
        surrogate=recipe.surrogate,
        dimension=1 if _is_narrow(recipe, outputs) else dimension,
        lambda1=recipe.lambda1,
        lambda2=recipe.lambda2 or 0.0,
        budget=recipe.budget,
        fit_intercept=recipe.fit_intercept,
    )
    varied = np.flatnonzero((np.ptp(labels.targets, axis=0) > 0) | (labels.kind == REGRESSION))
    convex = isinstance(recipe.surrogate, ConvexSurrogate)
    if is_centred(loss) and recipe.solver == "exact" and recipe.budget and convex and len(varied) > 1:
        found = solve_outputs(problem, labels.targets[:, varied], recipe.settings)
    else:
        found = [
            solve(replace(problem, targets=labels.targets[:, j]), recipe.solver, recipe.settings)
            for j in varied
        ]
    if not all(each.converged for each in found):
        warnings.warn(
            f"solver={recipe.solver!r} ran out of iterations before it met tol; raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=4,
        )
    # A label that all samples have, or none, is its own best prediction.
    nothing = np.zeros((len(loss.ids), problem.dimension)), np.zeros(problem.dimension)
    solved, no_dual = dict(zip(varied.tolist(), found, strict=True)), np.zeros(len(labels.rows))
    return [
        solved.get(j) or Solution(*nothing, labels.targets[0, j], 0.0, True, [0.0], 0.0, no_dual)
        for j in range(outputs)
    ]


def _embedding(solutions: list[Solution], recipe: Recipe, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """One embedding for all outputs, and its beta."""
    outputs = len(solutions)
    if _is_narrow(recipe, outputs):
        width = max(dimension, outputs)
        embedding, coef = np.zeros((len(recipe.loss.ids), width)), np.zeros((width, outputs))
        for j, each in enumerate(solutions):
            embedding[:, j], coef[j, j] = each.embedding[:, 0], each.coef[0]
    elif outputs == 1:
        embedding, coef = solutions[0].embedding, solutions[0].coef[:, None]
    else:
        embedding, coef = _joined(solutions)
    _warn_if_wider(recipe, outputs, embedding.shape[1])
    return embedding, coef


def _joined(solutions: list[Solution]) -> tuple[np.ndarray, np.ndarray]:
    """The embedding nearest to the outputs' mean that gives each its scores, with more columns if need be."""
    coef = np.column_stack([each.coef for each in solutions])
    embedding = np.mean([each.embedding for each in solutions], axis=0)
    missing = np.column_stack([each.embedding @ each.coef for each in solutions]) - embedding @ coef
    if np.linalg.matrix_rank(coef, rtol=1e-2) == len(solutions):
        return embedding + missing @ np.linalg.pinv(coef), coef
    return np.hstack([embedding, missing]), np.vstack([coef, np.eye(len(solutions))])
