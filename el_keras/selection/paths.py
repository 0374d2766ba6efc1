"""Held-out scores along a warm-started path of strengths, for all folds and outputs at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from el_keras.linalg import column_chunks
from el_keras.selection.judging import Judge, Trial
from el_keras.selection.samples import Samples
from el_keras.solvers.newton import NewtonMachine
from el_keras.solvers.spaces import Space
from el_keras.surrogates import ConvexSurrogate

Folds = Sequence[tuple[np.ndarray, np.ndarray]]

ENOUGH_HELD_OUT = 20_000
PATH_TOL = 1e-3


def enough(folds: Folds) -> Folds:
    """The first folds that together hold out 20,000 samples; more would not change the choice."""
    return folds[: int(np.searchsorted(np.cumsum([len(held) for _, held in folds]), ENOUGH_HELD_OUT)) + 1]


def fold_weights(samples: Samples, folds: Folds) -> np.ndarray:
    """A column for each fold: the samples' weights, at a mean of one, and zero where held out."""
    weights = np.zeros((len(samples.rows), len(folds)))
    for number, (train, _) in enumerate(folds):
        weights[train, number] = samples.weights[train] / samples.weights.mean()
    return weights


def linear_path(
    space: Space,
    samples: Samples,
    folds: Folds,
    surrogate: ConvexSurrogate,
    strengths: Iterable[float],
) -> Iterator[tuple[float, np.ndarray]]:
    """Minimises sum w V + (strength / 2) f'Qf in each fold, with an intercept.

    A held-out sample stays in the problem at weight zero, so its score comes with the solution.
    """
    size, outputs = samples.targets.shape
    fold_of, output_of = np.divmod(np.arange(len(folds) * outputs), outputs)
    weights, ones = fold_weights(samples, folds), np.ones((size, 1))
    centre, spread = samples.units
    targets = (samples.targets - centre) / spread
    machines = [
        NewtonMachine(
            space,
            targets[:, output_of[part]],
            weights[:, fold_of[part]],
            surrogate,
            ones,
            np.zeros(1),
        )
        for part in column_chunks(len(fold_of), max(space.size, size))
    ]
    for strength in strengths:
        scores = np.hstack([machine.solve(strength, PATH_TOL).scores for machine in machines])
        by_fold = [scores[held][:, fold_of == number] for number, (_, held) in enumerate(folds)]
        yield strength, centre + spread * np.vstack(by_fold)


def walk(
    candidate: Any,
    path: Iterable[tuple[float, np.ndarray]],
    judge: Judge,
    whole: bool = False,
    to_beat: float = np.inf,
) -> list[Trial]:
    """Judge a path from strong to weak. Unless `whole`, leave it once it has stopped improving, or is
    slowing down so far above the deviance `to_beat` that three more such gains would not reach it."""
    trials: list[Trial] = []
    for strength, scores in path:
        trials.append(Trial(candidate, float(strength), scores, judge(scores)))
        if not whole and len(trials) > 2:
            earlier, previous, now = (trial.verdict.deviance for trial in trials[-3:])
            gain = previous - now
            if gain < 1e-3 * previous or (gain < earlier - previous and now - 3 * gain > to_beat):
                break
    return trials
