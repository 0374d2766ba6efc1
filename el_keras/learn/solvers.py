"""The four ways to fit a candidate, and to score held-out labels under it. `Plan.solver` chooses one."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from el_keras.data.labels import Labels
from el_keras.learn.candidates import Candidate
from el_keras.learn.folds import Fold, Folds
from el_keras.learn.linear import from_gaussian
from el_keras.learn.plan import Plan, Solver
from el_keras.linalg import column_chunks, selector, submatrix
from el_keras.model.predictor import Predictor
from el_keras.priors.meaning import PriorMean, mean_at
from el_keras.solvers.gaussian import GaussianFit
from el_keras.solvers.iterative import IterativeFit, scores_by_noise
from el_keras.solvers.newton import NewtonMachine
from el_keras.solvers.spaces import Space, make_space
from el_keras.surrogates import ConvexSurrogate

_PATH_TOL = 1e-3


@dataclass(frozen=True)
class Refit:
    """Serves any loss, and networks, by a whole fit for each fold and strength."""

    folds: Folds
    plan: Plan
    leave_one_out: bool

    def held_out(
        self, candidate: Candidate, splits: Sequence[Fold], strengths: Sequence[float]
    ) -> Iterator[np.ndarray]:
        """For each strength in turn, the scores of the labels that these folds hold out."""
        labels = self.folds.labels
        for strength in strengths:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the final fit gives those that matter
                scores = [
                    self._fit_on(labels.take(train), candidate, strength).scores(labels.rows[held])
                    for train, held in splits
                ]
            yield np.vstack(scores)

    def fit(self, candidate: Candidate, strength: float, rows: np.ndarray) -> Predictor:
        """On all labels. Only the values at `rows` are wanted."""
        return self._fit_on(self.folds.labels, candidate, strength)

    def _fit_on(self, labels: Labels, candidate: Candidate, strength: float) -> Predictor:
        return self.plan.fit(self.plan.recipe(candidate.loss, strength, labels), labels)


class Newton(Refit):
    """For a quadratic loss under any convex surrogate: all folds and strengths share one solver."""

    def held_out(
        self, candidate: Candidate, splits: Sequence[Fold], strengths: Sequence[float]
    ) -> Iterator[np.ndarray]:
        labels = self.folds.labels
        space = make_space(candidate.loss, labels.rows, rough=True)
        return linear_path(space, labels, splits, self.plan.surrogate, strengths)


class Iterative(Refit):
    """A Gaussian process by products with K. Each fold and output is a column, so that they share those."""

    def held_out(
        self, candidate: Candidate, splits: Sequence[Fold], strengths: Sequence[float]
    ) -> Iterator[np.ndarray]:
        labels, outputs = self.folds.labels, self.plan.outputs
        multiply = candidate.loss.prior.operator(labels.rows, rough=True)
        held, weights = np.concatenate([fold.held for fold in splits]), _training_weights(labels, splits)
        fold_of, output_of = np.divmod(np.arange(len(splits) * outputs), outputs)
        noises = [strength / 2 for strength in strengths]
        paths = [
            scores_by_noise(
                multiply, weights[:, fold_of[part]], labels.targets[:, output_of[part]], held, noises
            )
            for part in column_chunks(len(fold_of), len(weights))
        ]
        own = np.repeat(np.arange(len(splits)), [len(fold.held) for fold in splits])
        for scores in zip(*paths, strict=True):
            yield np.hstack(scores).reshape(len(held), len(splits), outputs)[np.arange(len(held)), own]

    def fit(self, candidate: Candidate, strength: float, rows: np.ndarray) -> Predictor:
        labels = self.folds.labels
        multiply = candidate.loss.prior.operator(labels.rows, rough=True)
        fit = IterativeFit.of(multiply, self.folds.noise(strength), labels.targets)
        return self._predictor(candidate, strength, fit, rows, spared=slice(0))

    def _predictor(
        self,
        candidate: Candidate,
        strength: float,
        fit: GaussianFit | IterativeFit,
        rows: np.ndarray,
        spared: slice,
    ) -> Predictor:
        """The labels `spared` get their own score as y - noise * alpha, without a product with K."""
        labels, plan = self.folds.labels, self.plan
        scores, unit = np.zeros((plan.items, plan.outputs)), labels.units[1]
        own = labels.targets - self.folds.noise(strength)[:, None] * fit.dual
        scores[labels.rows[spared]] = own[spared]
        rows = np.setdiff1d(rows, labels.rows[spared])
        dual = (selector(labels.rows, plan.items) @ (fit.dual / unit)).astype(plan.precision)
        scores[rows] = unit * candidate.loss.prior.product(dual, rows) + fit.intercept
        scores[rows] += mean_at(candidate.mean, rows)
        predictor = from_gaussian(plan.recipe(candidate.loss, strength, labels), labels, fit, scores)
        return replace(predictor, terms=[*predictor.terms, candidate.mean]) if candidate.mean else predictor


@dataclass(frozen=True)
class Dense(Iterative):
    """A Gaussian process by the factor of the labels' block, from which units can be left out one by one."""

    _latest: dict[tuple[Candidate, float], GaussianFit] = field(default_factory=dict)

    def held_out(
        self, candidate: Candidate, splits: Sequence[Fold], strengths: Sequence[float]
    ) -> Iterator[np.ndarray]:
        """All at once, so that only one block is held at a time."""
        folds, offsets = self.folds, mean_at(candidate.mean, self.folds.labels.rows)
        if self.leave_one_out and len(splits) > 1:
            held = np.concatenate([fold.held for fold in splits])
            found = [
                (self.gaussian(candidate, strength).held_out(folds.units)[0] + offsets)[held]
                for strength in strengths
            ]
        else:
            block = candidate.block(folds.labels.rows, self.plan.precision)
            found = [
                np.vstack([self.fold_scores(block, strength, fold, candidate.mean) for fold in splits])
                for strength in strengths
            ]
        return iter(found)

    def fold_scores(
        self, block: np.ndarray, strength: float, fold: Fold, mean: PriorMean | None
    ) -> np.ndarray:
        """Under this block of K over all labels."""
        offsets = mean_at(mean, self.folds.labels.rows)
        noise, targets = self.folds.noise(strength), self.folds.labels.targets - offsets
        # With the fold last, only a corner of the factor has to be inverted to leave its units out.
        used = np.concatenate(fold) if self.leave_one_out else fold.train
        fit = GaussianFit.of(submatrix(block, used, used), noise[used], targets[used])
        if self.leave_one_out:
            return fit.held_out(self.folds.units[fold.held])[0] + offsets[fold.held]
        return fit.scores(submatrix(block, used, fold.held)) + offsets[fold.held]

    def gaussian(self, candidate: Candidate, strength: float) -> GaussianFit:
        """On all labels, of what the prior mean leaves over. The latest is kept, as it is often the final."""
        if (candidate, strength) not in self._latest:
            self._latest.clear()
            labels = self.folds.labels
            self._latest[candidate, strength] = GaussianFit.of(
                candidate.block(labels.rows, self.plan.precision),
                self.folds.noise(strength),
                labels.targets - mean_at(candidate.mean, labels.rows),
            )
        return self._latest[candidate, strength]

    def fit(self, candidate: Candidate, strength: float, rows: np.ndarray) -> Predictor:
        # Some labels' scores are computed all the same, so that the duality gap shows rounding.
        spared = slice(self.plan.defaults.most_double, None)
        return self._predictor(candidate, strength, self.gaussian(candidate, strength), rows, spared)


SOLVERS: dict[Solver, type[Refit]] = {
    "dense": Dense,
    "iterative": Iterative,
    "newton": Newton,
    "refit": Refit,
}


def _training_weights(labels: Labels, splits: Sequence[Any]) -> np.ndarray:
    """A column for each fold. A held-out label stays in the problem at weight zero, and so gets a score."""
    weights = np.zeros((len(labels.rows), len(splits)))
    for number, (train, _) in enumerate(splits):
        weights[train, number] = labels.weights[train] / labels.weights.mean()
    return weights


def linear_path(
    space: Space, labels: Labels, splits: Sequence[Any], surrogate: Any, strengths: Sequence[float]
) -> Iterator[np.ndarray]:
    """Minimises sum w V + (strength / 2) f'Qf in each fold, with an intercept, from the last solution on."""
    assert isinstance(surrogate, ConvexSurrogate)
    size, outputs = labels.targets.shape
    fold_of, output_of = np.divmod(np.arange(len(splits) * outputs), outputs)
    weights, ones = _training_weights(labels, splits), np.ones((size, 1))
    centre, spread = labels.units
    targets = (labels.targets - centre) / spread
    machines = [
        NewtonMachine(
            space, targets[:, output_of[part]], weights[:, fold_of[part]], surrogate, ones, np.zeros(1)
        )
        for part in column_chunks(len(fold_of), max(space.size, size))
    ]
    for strength in strengths:
        scores = np.hstack([machine.solve(strength, _PATH_TOL).scores for machine in machines])
        by_fold = [scores[held][:, fold_of == number] for number, (_, held) in enumerate(splits)]
        yield centre + spread * np.vstack(by_fold)
