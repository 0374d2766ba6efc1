"""The held-out scores of each candidate, along a path of strengths."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

import numpy as np

from el_keras.data.labels import Labels
from el_keras.learn.candidates import Candidate, Choice
from el_keras.learn.folds import Fold, Folds
from el_keras.learn.gain import support
from el_keras.learn.judge import Judge
from el_keras.learn.plan import Plan
from el_keras.linalg import column_chunks, submatrix
from el_keras.losses import Mixture
from el_keras.priors.meaning import PriorMean, mean_at
from el_keras.solvers.gaussian import GaussianFit
from el_keras.solvers.iterative import scores_by_noise
from el_keras.solvers.newton import NewtonMachine
from el_keras.solvers.spaces import Space, make_space
from el_keras.surrogates import ConvexSurrogate

_PATH_FACTORS = 10 ** np.arange(1.25, -2.5, -0.5)  # of a loss's prior variance
_REFIT_STRENGTHS = (10.0, 1.0, 0.1)
_PATH_TOL = 1e-3


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate at one strength, which in each fold is the same multiple of that fold's own."""

    candidate: Candidate
    strengths: Sequence[float]  # in each fold, and last on all labels
    scores: np.ndarray  # of `labels.held`, less the mean target of the labels that scored each
    losses: np.ndarray  # of the judged samples
    surprise: float = 0.0  # minus the log of this strength's prior probability
    fit: GaussianFit | None = None  # on all labels, if it came with the scores

    @property
    def strength(self) -> float:
        return self.strengths[-1]


class Trials:
    """Scores the held-out labels. Dense fits leave one unit out; all others leave out a whole fold."""

    def __init__(self, candidates: Sequence[Candidate], labels: Folds, plan: Plan, judge: Judge) -> None:
        self.candidates, self.labels, self.plan, self.judge = candidates, labels, plan, judge
        # Scores that leave one out would have an edge over those from folds, so all do it or none.
        self.singly = labels.singly and all(self.is_dense(each.final) for each in candidates)
        self.training_means = labels.training_means(self.singly)

    def is_dense(self, choice: Choice) -> bool:
        return bool(choice.parts) and not choice.by_products and self.plan.is_dense(choice.loss)

    def run(self) -> list[Trial]:
        trials: list[Trial] = []
        for candidate in self.candidates:
            trials += self.walk(candidate, min((each.losses.mean() for each in trials), default=np.inf))
        if self.plan.mix and (blend := self._blend(trials)):
            trials += self.walk(blend, factors=(3.0, 1.0, 1 / 3) if self.plan.factors_labels else (1.0,))
        return trials

    def walk(self, candidate: Candidate, to_beat: float = np.inf, factors: Any = None) -> list[Trial]:
        """From strong to weak. A long path is left once it has stopped improving, or is slowing down so far
        above the loss `to_beat` that three more such gains would not reach it."""
        final, plan = candidate.final, self.plan
        usual = np.array([self._usual(choice) for choice in [*candidate.by_fold, final]])
        learned = final.strength is not None
        if plan.strengths is not None:
            grid = np.outer(plan.strengths, np.ones(len(usual)))
        elif not plan.has_path(final.loss):
            grid = np.outer(_REFIT_STRENGTHS, usual)
        else:
            grid = np.outer(factors or (plan.strength_factors if learned else _PATH_FACTORS), usual)
        paths, number = [], 0
        for choice, folds in groupby(
            zip(candidate.by_fold, self.labels.folds, strict=True), lambda pair: pair[0]
        ):
            shared = [fold for _, fold in folds]
            paths.append(self.path(choice, shared, grid[:, number]))
            number += len(shared)
        trials: list[Trial] = []
        for strengths, found in zip(grid, zip(*paths, strict=True), strict=False):
            scores = np.vstack([each for each, _ in found]) - self.training_means
            surprise = float(np.log(strengths[-1] / usual[-1]) ** 2 / 8)  # trusted to a factor of e^2
            fit = found[0][1] if candidate.by_fold[0] is final and len(grid) == 1 else None
            trials.append(
                Trial(candidate, strengths.tolist(), scores, self.judge.losses(scores), surprise, fit)
            )
            if len(trials) > 2 and plan.strengths is None and not self.is_dense(final):
                earlier, previous, now = (trial.losses.mean() for trial in trials[-3:])
                gain = previous - now
                if gain < 1e-3 * previous or (gain < earlier - previous and now - 3 * gain > to_beat):
                    break
        return trials

    def _usual(self, choice: Choice) -> float:
        loss: Any = choice.loss
        if not self.plan.has_path(loss):
            return 1.0
        loss.check_invertible()
        return self.plan.steepness * (choice.strength or float(np.median(1 / loss.precision_diagonal)))

    def path(
        self, choice: Choice, folds: Sequence[Fold], strengths: Sequence[float] | np.ndarray
    ) -> Iterator[tuple[np.ndarray, GaussianFit | None]]:
        """For each strength the folds' held-out scores, and the fit on all labels if that gave them."""
        samples, plan, loss = self.labels.samples, self.plan, choice.loss
        if self.is_dense(choice):  # at once, so that only one block is held at a time
            return iter(list(self._dense_path(choice, folds, strengths)))
        if plan.is_gaussian(loss):
            return ((each, None) for each in self._iterative_path(loss, folds, strengths))
        if plan.has_path(loss):
            space = make_space(loss, samples.rows, rough=True)
            return ((each, None) for each in linear_path(space, samples, folds, plan.surrogate, strengths))
        return ((np.vstack([self._refit(choice, each, fold) for fold in folds]), None) for each in strengths)

    def _dense_path(
        self, choice: Choice, folds: Sequence[Fold], strengths: Sequence[float] | np.ndarray
    ) -> Iterator[tuple[np.ndarray, GaussianFit | None]]:
        labels, targets = self.labels, self.labels.samples.targets
        block = choice.block(labels.samples.rows, self.plan.precision)
        offsets = mean_at(choice.mean, labels.samples.rows)
        for strength in strengths:
            if not self.singly or len(folds) == 1:
                yield (
                    np.vstack([self.fold_scores(block, strength, fold, choice.mean) for fold in folds]),
                    None,
                )
            else:
                alone = len(strengths) == 1
                fit = GaussianFit.of(
                    block if alone else block.copy(), labels.noise(strength), targets - offsets
                )
                scores = fit.held_out(labels.units)[0] + offsets
                yield scores[np.concatenate([fold.held for fold in folds])], fit if alone else None

    def _iterative_path(
        self, loss: Any, folds: Sequence[Fold], strengths: Sequence[float] | np.ndarray
    ) -> Iterator[np.ndarray]:
        """Each fold and output is a column, so that they share every product with K."""
        samples, outputs = self.labels.samples, self.plan.outputs
        multiply, held = (
            loss.prior.operator(samples.rows, rough=True),
            np.concatenate([f.held for f in folds]),
        )
        weights = np.zeros((len(samples.rows), len(folds)))
        for number, (train, _) in enumerate(folds):
            weights[train, number] = samples.weights[train] / samples.weights.mean()
        fold_of, output_of = np.divmod(np.arange(len(folds) * outputs), outputs)
        noises = [strength / 2 for strength in strengths]
        paths = [
            scores_by_noise(
                multiply, weights[:, fold_of[part]], samples.targets[:, output_of[part]], held, noises
            )
            for part in column_chunks(len(fold_of), len(weights))
        ]
        own = np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds])
        for scores in zip(*paths, strict=True):
            yield np.hstack(scores).reshape(len(held), len(folds), outputs)[np.arange(len(held)), own]

    def fold_scores(
        self, block: np.ndarray, strength: float, fold: Fold, mean: PriorMean | None
    ) -> np.ndarray:
        """Under this block of K over all labels. The fit is of what the prior mean leaves over."""
        offsets = mean_at(mean, self.labels.samples.rows)
        noise, targets = self.labels.noise(strength), self.labels.samples.targets - offsets
        # With the fold last, only a corner of the factor has to be inverted to leave its units out.
        used = np.concatenate(fold) if self.singly else fold.train
        fit = GaussianFit.of(submatrix(block, used, used), noise[used], targets[used])
        if self.singly:
            return fit.held_out(self.labels.units[fold.held])[0] + offsets[fold.held]
        return fit.scores(submatrix(block, used, fold.held)) + offsets[fold.held]

    def _refit(self, choice: Choice, strength: float, fold: Fold) -> np.ndarray:
        assert self.plan.refit is not None
        samples = self.labels.samples
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the final fit gives those that matter
            return self.plan.refit(choice.loss, strength, samples.take(fold.train)).scores(
                samples.rows[fold.held]
            )

    def _blend(self, trials: Sequence[Trial]) -> Candidate | None:
        """For losses whose shares could not be learned: blending held-out scores costs nothing, and shows
        whether a mixture of two is worth a fit."""
        if len(self.candidates) < 2:
            return None
        best: dict[int, Trial] = {}
        for trial in sorted(trials, key=lambda trial: trial.losses.mean()):
            if self.plan.has_path(trial.candidate.final.loss):
                best.setdefault(id(trial.candidate), trial)
        # One that knows nothing would only shrink the other's scores.
        constant, doubted = self.judge.losses(0 * trials[0].scores), self.plan.defaults.doubted_expected
        best = {
            key: each
            for key, each in best.items()
            if support(self.judge.gain(constant, each.losses), doubted)
        }
        if len(best) < 2:
            return None
        (first, *others), judge = best.values(), self.judge
        logits = {trial: judge.in_logits(trial.scores) for trial in best.values()}
        blends = {
            (other, share): judge.losses((1 - share) * logits[first] + share * logits[other])
            for other, share in product(others, (0.25, 0.5))
        }
        other, share = min(blends, key=lambda key: blends[key].mean())
        if not support(judge.gain(first.losses, blends[other, share]), self.plan.defaults.doubted_expected):
            return None
        made: dict[Any, Choice] = {}

        def mixed(number: int) -> Choice:
            """Scaled so that each part alone would be at its own best strength when the mixture's is 2."""
            both = [
                (part, [*trial.candidate.by_fold, trial.candidate.final][number], trial.strengths[number])
                for part, trial in ((1 - share, first), (share, other))
            ]
            loss = Mixture([(2 * part / strength, choice.loss) for part, choice, strength in both])
            shares = {name: part * each for part, choice, _ in both for name, each in choice.shares.items()}
            return made.setdefault(tuple(both), Choice(loss, shares, 2 / self.plan.steepness))

        *by_fold, final = map(mixed, range(len(first.strengths)))
        return Candidate(final, by_fold)


def linear_path(
    space: Space,
    samples: Labels,
    folds: Sequence[Any],
    surrogate: Any,
    strengths: Sequence[float] | np.ndarray,
) -> Iterator[np.ndarray]:
    """Minimises sum w V + (strength / 2) f'Qf in each fold, with an intercept, from the last solution on.

    A held-out sample stays in the problem at weight zero, so its score comes with the solution.
    """
    assert isinstance(surrogate, ConvexSurrogate)
    size, outputs = samples.targets.shape
    fold_of, output_of = np.divmod(np.arange(len(folds) * outputs), outputs)
    weights, ones = np.zeros((size, len(folds))), np.ones((size, 1))
    for number, (train, _) in enumerate(folds):
        weights[train, number] = samples.weights[train] / samples.weights.mean()
    centre, spread = samples.units
    targets = (samples.targets - centre) / spread
    machines = [
        NewtonMachine(
            space, targets[:, output_of[part]], weights[:, fold_of[part]], surrogate, ones, np.zeros(1)
        )
        for part in column_chunks(len(fold_of), max(space.size, size))
    ]
    for strength in strengths:
        scores = np.hstack([machine.solve(strength, _PATH_TOL).scores for machine in machines])
        by_fold = [scores[held][:, fold_of == number] for number, (_, held) in enumerate(folds)]
        yield centre + spread * np.vstack(by_fold)
