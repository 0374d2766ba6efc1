"""From checked samples to a fitted embedding with its linear or neural head."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from el_keras import _memory
from el_keras.estimators.network import fit_network
from el_keras.linalg import selector
from el_keras.losses import EmbeddingLoss, Mixture
from el_keras.losses.quadratic import is_centred
from el_keras.nn.forward import forward
from el_keras.selection.head import Head
from el_keras.selection.samples import REGRESSION, Samples
from el_keras.solvers import Problem, Settings, Solution, solve
from el_keras.solvers.dense import DenseFit
from el_keras.solvers.exact import from_dual, solve_outputs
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
    # Under a mixture, the fitted items' first columns of the embedding are K @ dual, plus what `trees` add.
    dual: sparse.csr_array | None = None
    trees: Head | None = None

    def scores(self, rows: np.ndarray) -> np.ndarray:
        scores = forward(self.head, self.embedding[rows]).astype(np.float64, copy=False)
        scores[self.unreachable[rows]] = self.fallback
        return scores

    def shifted(self, shift: np.ndarray) -> Fitted:
        return replace(self, head=[*self.head[:-1], self.head[-1] + shift])

    @property
    def scale(self) -> np.ndarray:
        """With a `dual`, each output's score is one column of the embedding times this."""
        return self.head[0].diagonal()

    def blended(self, kept: float, scores: np.ndarray, intercept: Any = 0.0, dual: Any = None) -> Fitted:
        """`kept` times this model, plus other scores, of which `dual` gives those that are K @ dual."""
        assert self.dual is not None
        coef, embedding = self.head[0].copy(), kept * self.embedding
        np.fill_diagonal(coef, scale := np.where(self.scale != 0, self.scale, 1.0))
        embedding[:, : len(scale)] += scores / scale
        both = kept * self.dual if dual is None else kept * self.dual + sparse.csr_array(dual / scale)
        return replace(self, embedding=embedding, head=[coef, kept * self.head[1] + intercept], dual=both)


def fit(recipe: Recipe, samples: Samples, solved: DenseFit | None = None) -> Fitted:
    """`solved` is the solution, if a search has found it already."""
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
    unbiased = recipe.fit_intercept or recipe.hidden_layers
    lost, fallback = unreachable(loss, used.rows), samples.mean if unbiased else np.zeros(outputs)
    if recipe.hidden_layers:
        return Fitted(*fit_network(recipe, used, dimension), lost, fallback)
    # Values are fitted in their own units. With y = centre + spread * y', beta is spread * beta' and X stays.
    centre, spread = used.units[0] * recipe.fit_intercept, used.units[1]
    standard = replace(used, targets=(used.targets - centre) / spread)
    known = None if solved is None else (solved.dual / spread, (solved.intercept - centre) / spread)
    recipe = replace(recipe, lambda2=recipe.lambda2 and recipe.lambda2 / spread**2)
    solutions = _solve_outputs(recipe, standard, dimension, known)
    embedding, coef = _embedding(solutions, recipe, dimension)
    steps, dual = max(len(each.history) for each in solutions), None
    history = sum(np.pad(each.history, (0, steps - len(each.history)), "edge") for each in solutions)
    if isinstance(loss, Mixture) and all(each.dual is not None for each in solutions):
        duals = np.column_stack([np.asarray(each.dual) / (each.coef[0] or 1.0) for each in solutions])
        dual = selector(used.rows, len(loss.ids)) @ sparse.csr_array(duals)
    return Fitted(
        embedding=embedding,
        head=[spread * coef, centre + spread * np.array([each.intercept for each in solutions])],
        objective=spread**2 * sum(each.objective for each in solutions),
        duality_gap=spread**2 * sum(each.duality_gap for each in solutions),
        history=list(np.ravel(spread**2 * history).tolist()),
        unreachable=lost,
        fallback=fallback,
        dual=dual,
    )


def unreachable(loss: EmbeddingLoss, rows: np.ndarray) -> np.ndarray:
    return ~np.isin(loss.component_labels, loss.component_labels[rows])


def _is_narrow(recipe: Recipe, outputs: int) -> bool:
    """Scores of a centred loss do not depend on p, so one column is solved for and the rest left at zero."""
    return is_centred(recipe.loss) and (outputs > 1 or recipe.solver == "exact")


def _solve_outputs(
    recipe: Recipe, samples: Samples, dimension: int, known: tuple[np.ndarray, np.ndarray] | None
) -> list[Solution]:
    """One against the rest: each output is solved alone. `known` holds their duals and intercepts."""
    loss, outputs = recipe.loss, samples.targets.shape[1]
    problem = Problem(
        loss=loss,
        rows=samples.rows,
        targets=samples.targets[:, 0],
        weights=samples.weights,
        surrogate=recipe.surrogate,
        dimension=1 if _is_narrow(recipe, outputs) else dimension,
        lambda1=recipe.lambda1,
        lambda2=recipe.lambda2 or 0.0,
        budget=recipe.budget,
        fit_intercept=recipe.fit_intercept,
    )
    if known is not None:
        return from_dual(problem, samples.targets, *known)
    varied = np.flatnonzero((np.ptp(samples.targets, axis=0) > 0) | (samples.kind == REGRESSION))
    convex = isinstance(recipe.surrogate, ConvexSurrogate)
    if is_centred(loss) and recipe.solver == "exact" and recipe.budget and convex and len(varied) > 1:
        found = solve_outputs(problem, samples.targets[:, varied], recipe.settings)
    else:
        found = [
            solve(replace(problem, targets=samples.targets[:, j]), recipe.solver, recipe.settings)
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
    solved, no_dual = dict(zip(varied.tolist(), found, strict=True)), np.zeros(len(samples.rows))
    return [
        solved.get(j) or Solution(*nothing, samples.targets[0, j], 0.0, True, [0.0], 0.0, no_dual)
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
    if recipe.dimension and embedding.shape[1] > dimension:
        warnings.warn(
            f"{outputs} outputs do not fit in embedding_dim={dimension}; it is {embedding.shape[1]} instead.",
            stacklevel=4,
        )
    return embedding, coef


def _joined(solutions: list[Solution]) -> tuple[np.ndarray, np.ndarray]:
    """The embedding nearest to the outputs' mean that gives each its scores, with more columns if need be."""
    coef = np.column_stack([each.coef for each in solutions])
    embedding = np.mean([each.embedding for each in solutions], axis=0)
    missing = np.column_stack([each.embedding @ each.coef for each in solutions]) - embedding @ coef
    if np.linalg.matrix_rank(coef, rtol=1e-2) == len(solutions):
        return embedding + missing @ np.linalg.pinv(coef), coef
    return np.hstack([embedding, missing]), np.vstack([coef, np.eye(len(solutions))])
