"""The one search: each candidate along a path of strengths, judged on held-out labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from el_keras import _checks
from el_keras.losses import EmbeddingLoss, Mixture, QuadraticLoss
from el_keras.losses.quadratic import is_centred
from el_keras.priors.base import LARGEST_BLOCK, symmetric_block
from el_keras.selection.candidates import Candidate
from el_keras.selection.judging import Judge, Trial, winner
from el_keras.selection.paths import Folds, enough, linear_path, walk
from el_keras.selection.samples import Samples
from el_keras.solvers.dense import DenseFit, precision_for, scores_without
from el_keras.solvers.spaces import make_space
from el_keras.surrogates import ConvexSurrogate, Surrogate

FOLDS = 5
STRENGTHS = 10 ** np.arange(1.25, -2.5, -0.5)  # in units of the loss's prior variance
REFIT_STRENGTHS = (10.0, 1.0, 0.1)
MIXING_GAIN = 0.005  # the share of the deviance that a blend must save before a mixture is fitted
_DENSE_BUDGET = 2e11  # the multiplications that the block of all labels may take

# The scores at some rows of a fit on some samples, under a loss at a strength.
Refit = Callable[[EmbeddingLoss, float, Samples, np.ndarray], np.ndarray]


class Search:
    """Holds the labelled samples, their folds and the judge.

    A strength is rho in: sum of w V + rho f'Qf / 2, at a mean weight of one. `refit` serves the models that
    have no path of their own; with `always_refit`, as for a network, it serves all.
    """

    def __init__(
        self,
        samples: Samples,
        twins: np.ndarray,
        folds: Folds | None,
        scoring: Any,
        surrogate: Surrogate,
        seed: int,
        strengths: Iterable[float] | None = None,
        refit: Refit | None = None,
        always_refit: bool = False,
    ) -> None:
        self.samples, self.twins, self.surrogate, self.seed = samples, twins, surrogate, seed
        self.refit, self.always_refit, self.singly = refit, always_refit, folds is None
        if folds is None:
            folds = (
                samples.folds(FOLDS, seed, twins=twins) if np.ptp(twins) else [(np.arange(len(twins)),) * 2]
            )
        self.folds: Folds = enough(folds)
        self.held = np.concatenate([held for _, held in self.folds])
        self.judge = Judge(samples.take(self.held), scoring, samples.trust(twins)[self.held])
        self.given = None
        if strengths is not None:
            self.given = sorted((_checks.positive("A strength", each) for each in strengths), reverse=True)
            _checks.count("The number of strengths", len(self.given))
        self._block: tuple[EmbeddingLoss, np.ndarray] | None = None
        self._solved: dict[tuple[EmbeddingLoss, float], DenseFit] = {}

    def noise(self, strength: float) -> np.ndarray:
        return strength / 2 * self.samples.weights.mean() / self.samples.weights

    def _has_path(self, loss: EmbeddingLoss) -> bool:
        return is_centred(loss) and not self.always_refit and isinstance(self.surrogate, ConvexSurrogate)

    def is_dense(self, candidate: Candidate) -> bool:
        """Whether the block of all labels is affordable, and solves the problem."""
        loss: Any = candidate.loss
        size = len(self.samples.rows)
        if candidate.strength is None or not self._has_path(loss) or self.surrogate.name != "squared":
            return False
        return size <= LARGEST_BLOCK and loss.prior.column_cost * size <= _DENSE_BUDGET

    def block(self, loss: Any) -> np.ndarray:
        if self._block is None or self._block[0] is not loss:
            rows, self._block = self.samples.rows, None
            self._block = loss, symmetric_block(loss.prior, rows, precision_for(len(rows)))
        return self._block[1]

    def forget_block(self) -> None:
        self._block = None

    def dense_fit(self, loss: EmbeddingLoss, strength: float) -> DenseFit:
        if (loss, strength) not in self._solved:
            return DenseFit(self.block(loss).copy(), self.noise(strength), self.samples.targets)
        return self._solved[loss, strength]

    def run(self, candidates: Iterable[Candidate], mix: bool = True) -> list[Trial]:
        listed, trials = list(candidates), list[Trial]()
        # Scores that leave one out would have an edge over those from folds.
        self.singly = self.singly and all(map(self.is_dense, listed)) and bool(np.ptp(self.twins))
        for candidate in listed:
            to_beat = min((trial.verdict.deviance for trial in trials), default=np.inf)
            trials += self.walk(candidate, to_beat=to_beat)
        if mix and (blend := self._blend(trials)):
            # With many labels the parts' own strengths are sure, and a solve with both is the dearest step.
            trials += self.walk(blend, [6.0, 2.0, 0.7] if len(self.samples.rows) <= LARGEST_BLOCK else [2.0])
        return trials

    def walk(
        self, candidate: Candidate, strengths: Sequence[float] | None = None, to_beat: float = np.inf
    ) -> list[Trial]:
        loss: Any = candidate.loss
        if not self._has_path(loss):
            return walk(candidate, self._refits(loss), self.judge, whole=True)
        loss.check_invertible()
        grid = self.given or strengths or self._grid(candidate)
        if self.is_dense(candidate):
            return walk(candidate, self._dense_path(loss, grid), self.judge, whole=True)
        path = self.iterative_path(loss, grid, self.folds)
        return walk(candidate, path, self.judge, self.given is not None, to_beat)

    @property
    def _steepness(self) -> float:
        """The logistic loss and the hinge are about an eighth as steep as the squared loss."""
        return 1.0 if self.surrogate.name == "squared" else 1 / 8

    def _grid(self, candidate: Any) -> Sequence[float]:
        if candidate.strength is None:
            return list(float(np.median(1 / candidate.loss.precision_diagonal)) * self._steepness * STRENGTHS)
        # The more labels, the dearer a solve, and the better the strength that they suggest.
        size = len(self.samples.rows)
        factors = (9, 3, 1, 1 / 3, 1 / 9) if size <= 2000 else (1.7, 0.6) if size <= 5000 else (1,)
        return [candidate.strength * self._steepness * factor for factor in factors]

    def _dense_path(
        self, loss: EmbeddingLoss, strengths: Iterable[float]
    ) -> Iterator[tuple[float, np.ndarray]]:
        block, targets = self.block(loss), self.samples.targets
        for strength in strengths:
            if self.singly:
                fit = self._solved[loss, strength] = self.dense_fit(loss, strength)
                yield strength, fit.left_out(self.twins)[self.held]
            else:
                noise = self.noise(strength)
                yield (
                    strength,
                    np.vstack([scores_without(block, noise, targets, *fold) for fold in self.folds]),
                )

    def iterative_path(
        self, loss: QuadraticLoss, strengths: Iterable[float], folds: Folds
    ) -> Iterator[tuple[float, np.ndarray]]:
        assert isinstance(self.surrogate, ConvexSurrogate)
        space = make_space(loss, self.samples.rows, rough=True)
        return linear_path(space, self.samples, folds, self.surrogate, strengths)

    def _refits(self, loss: EmbeddingLoss) -> Iterator[tuple[float, np.ndarray]]:
        assert self.refit is not None
        for strength in self.given or REFIT_STRENGTHS:
            scores = [
                self.refit(loss, strength, self.samples.take(train), self.samples.rows[held])
                for train, held in self.folds
            ]
            yield strength, np.vstack(scores)

    def _blend(self, trials: Sequence[Trial]) -> Candidate | None:
        """For losses whose shares could not be learned: blending held-out scores costs nothing, and shows
        whether a mixture of two is worth a fit."""
        best: dict[int, Trial] = {}
        for trial in sorted(trials, key=lambda trial: trial.verdict.deviance):
            if self._has_path(trial.candidate.loss):
                best.setdefault(id(trial.candidate), trial)
        if len(best) < 2:
            return None
        first, *others = best.values()

        def deviance_of(other: Trial, share: float) -> float:
            return self.judge.deviance((1 - share) * first.logits + share * other.logits)

        other, share = min(product(others, (0.25, 0.5)), key=lambda pair: deviance_of(*pair))
        if deviance_of(other, share) > (1 - MIXING_GAIN) * first.verdict.deviance:
            return None
        # Scaled so that each part alone would be at its own best strength when the mixture's is 2.
        both = [(1 - share, first), (share, other)]
        return Candidate(
            Mixture([(2 * part / trial.strength, trial.candidate.loss) for part, trial in both]),
            {name: part * each for part, trial in both for name, each in trial.candidate.shares.items()},
        )

    def choose(self, trials: Sequence[Trial]) -> Trial:
        """The judge's winner. A few labels cannot move the strength far from the one that they suggested."""
        size = self.judge.trust.sum() + 1

        def handicap(trial: Trial) -> float:
            usual = trial.candidate.strength
            if usual is None and self._has_path(trial.candidate.loss):
                usual = float(np.median(1 / trial.candidate.loss.precision_diagonal))
            return float(np.log(trial.strength / ((usual or 1.0) * self._steepness)) ** 2 / (8 * size))

        unit = 1.0 if trials[0].verdict.calibration else 2 * min(trial.verdict.deviance for trial in trials)
        verdicts = [
            replace(trial.verdict, deviance=trial.verdict.deviance + unit * handicap(trial))
            for trial in trials
        ]
        return trials[winner(verdicts, least_error=2 / size if trials[0].verdict.calibration else 0.0)]


def prepared(
    samples: Samples, twins: np.ndarray, cv: Any, seed: int, groups: Any
) -> tuple[Samples, np.ndarray, Folds | None]:
    """The samples of positive weight, their twins, and the folds that `cv` asks for; None leaves one out."""
    kept = samples.weights > 0
    if len(np.unique(samples.rows[kept])) < 2:
        raise ValueError("Cross-validation needs at least 2 labelled items; received 1 sample.")
    used = samples.take(kept)
    if cv is None or isinstance(cv, int | np.integer):
        return used, twins[kept], None if cv is None else used.folds(cv, seed, twins=twins[kept])
    position = np.cumsum(kept) - 1
    folds = [
        (position[train][kept[train]], position[held][kept[held]])
        for train, held in samples.folds(cv, seed, groups)
    ]
    return used, twins[kept], folds
