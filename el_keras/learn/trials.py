"""The held-out scores of each candidate, along a path of strengths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product

import numpy as np

from el_keras.learn.candidates import Candidate
from el_keras.learn.folds import Folds
from el_keras.learn.gain import support
from el_keras.learn.judge import Judge
from el_keras.learn.plan import Plan
from el_keras.learn.solvers import SOLVERS, Refit
from el_keras.losses import Mixture

_PATH_FACTORS = 10 ** np.arange(1.25, -2.5, -0.5)  # of a loss's prior variance
_REFIT_STRENGTHS = (10.0, 1.0, 0.1)


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate at one strength, which in each fold is the same multiple of that fold's own."""

    candidate: Candidate
    strengths: Sequence[float]  # in each fold, and last on all labels
    scores: np.ndarray  # of `folds.held`, less the centre of the labels that scored each
    losses: np.ndarray  # of the judged labels
    negative_log_prior: float = 0.0  # of this strength

    @property
    def strength(self) -> float:
        return self.strengths[-1]


class Trials:
    """Scores the held-out labels. Dense fits leave one unit out; all others leave out a whole fold."""

    def __init__(self, candidates: Sequence[Candidate], folds: Folds, plan: Plan, judge: Judge) -> None:
        self.candidates, self.folds, self.plan, self.judge = candidates, folds, plan, judge
        # Scores that leave one out would have an edge over those from folds, so all do it or none.
        self.leave_one_out = folds.leave_one_out and all(each.solver == "dense" for each in candidates)
        self.training_means = folds.training_means(self.leave_one_out)
        self._solvers: dict[str, Refit] = {}

    def solver(self, candidate: Candidate) -> Refit:
        if candidate.solver not in self._solvers:
            self._solvers[candidate.solver] = SOLVERS[candidate.solver](
                self.folds, self.plan, self.leave_one_out
            )
        return self._solvers[candidate.solver]

    def run(self) -> list[Trial]:
        trials: list[Trial] = []
        for candidate in self.candidates:
            trials += self._walk(candidate, min((each.losses.mean() for each in trials), default=np.inf))
        blend = self._blend(trials) if self.plan.mix and len(self.candidates) > 1 else None
        if blend is not None:
            trials += self._walk(blend, factors=(3.0, 1.0, 1 / 3) if self.plan.factors_labels else (1.0,))
        return trials

    def _walk(
        self, candidate: Candidate, to_beat: float = np.inf, factors: Sequence[float] = ()
    ) -> list[Trial]:
        """From strong to weak. A long path is left once it has stopped improving, or is slowing down so far
        above the loss `to_beat` that three more such gains would not reach it."""
        plan, in_folds = self.plan, candidate.in_folds(self.folds)
        usual = np.array([self._usual(each) for each in [*in_folds, candidate]])
        if plan.strengths is not None:
            grid = np.outer(plan.strengths, np.ones(len(usual)))
        elif candidate.solver == "refit":
            grid = np.outer(_REFIT_STRENGTHS, usual)
        else:
            grid = np.outer(
                factors or (plan.strength_factors if candidate.strength else _PATH_FACTORS), usual
            )
        paths = []
        for own, group in groupby(range(len(in_folds)), in_folds.__getitem__):
            numbers = list(group)
            splits = [self.folds.splits[number] for number in numbers]
            paths.append(self.solver(own).held_out(own, splits, grid[:, numbers[0]].tolist()))
        trials: list[Trial] = []
        for strengths, found in zip(grid, zip(*paths, strict=True), strict=False):
            scores = np.vstack(found) - self.training_means
            improbable = float(np.log(strengths[-1] / usual[-1]) ** 2 / 8)  # trusted to a factor of e^2
            trials.append(Trial(candidate, strengths.tolist(), scores, self.judge.losses(scores), improbable))
            if len(trials) > 2 and plan.strengths is None and candidate.solver != "dense":
                earlier, previous, now = (trial.losses.mean() for trial in trials[-3:])
                gain = previous - now
                if gain < 1e-3 * previous or (gain < earlier - previous and now - 3 * gain > to_beat):
                    break
        return trials

    def _usual(self, candidate: Candidate) -> float:
        if candidate.solver == "refit":
            return 1.0
        candidate.loss.check_invertible()
        strength = candidate.strength or float(np.median(1 / candidate.loss.precision_diagonal))
        return self.plan.steepness * self.folds.overlap * strength

    def _blend(self, trials: Sequence[Trial]) -> Candidate | None:
        """For losses whose shares could not be learned: blending held-out scores costs nothing, and shows
        whether a mixture of two is worth a fit."""
        judge, doubted, best = self.judge, self.plan.defaults.doubted_expected, dict[Candidate, Trial]()
        for trial in sorted(trials, key=lambda trial: trial.losses.mean()):
            if trial.candidate.solver != "refit":
                best.setdefault(trial.candidate, trial)
        # One that knows nothing would only shrink the other's scores.
        constant = judge.losses(0 * trials[0].scores)
        useful = [each for each in best.values() if support(judge.gain(constant, each.losses), doubted)]
        if len(useful) < 2:
            return None
        first, *others = useful
        logits = {trial: judge.in_logits(trial.scores) for trial in useful}
        blends = {
            (other, share): judge.losses((1 - share) * logits[first] + share * logits[other])
            for other, share in product(others, (0.25, 0.5))
        }
        other, share = min(blends, key=lambda key: blends[key].mean())
        if not support(judge.gain(first.losses, blends[other, share]), doubted):
            return None
        sides = [
            [
                (part, *pair)
                for pair in zip(
                    [*each.candidate.in_folds(self.folds), each.candidate], each.strengths, strict=True
                )
            ]
            for part, each in ((1 - share, first), (share, other))
        ]
        pairs = list(zip(*sides, strict=True))
        made = {pair: self._mixed(pair) for pair in pairs}
        *by_fold, final = (made[pair] for pair in pairs)
        return replace(final, by_fold=by_fold)

    def _mixed(self, pair: Sequence[tuple[float, Candidate, float]]) -> Candidate:
        """Scaled so that each of the two alone would be at its own best strength when the mixture's is 2."""
        loss = Mixture([(2 * part / strength, each.loss) for part, each, strength in pair])
        shares = {key: part * share for part, each, _ in pair for key, share in each.shares.items()}
        return Candidate(loss, self.plan.solver(loss, by_blocks=False), shares, 2 / self.plan.steepness)
