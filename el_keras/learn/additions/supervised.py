"""A part of U that is made from the labels, and must therefore be made anew in each fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from el_keras.data.labels import Labels
from el_keras.learn.candidates import Candidate, Choice
from el_keras.learn.gain import support
from el_keras.learn.trials import Trial, Trials
from el_keras.losses import Mixture
from el_keras.priors.base import Prior, symmetric_block

SHARES = (0.5, 0.85)
_MOST_FOR_BOTH = 4000  # labels; with more, only the first share is tried
_ENOUGH_TO_REFUSE = 1000  # judged samples


def supervised_trials(
    trials: Trials, base: Trial, title: str, prior_of: Callable[[Labels], Prior]
) -> list[Trial]:
    """`base` with this part at each share; none if the first folds show that it does not help."""
    labels, plan, judge, samples = trials.labels, trials.plan, trials.judge, trials.labels.samples
    shares = SHARES[: 1 if plan.labels > _MOST_FOR_BOTH else None]
    by_share: dict[float, list[np.ndarray]] = {share: [] for share in shares}
    last, block = None, np.zeros(0)
    for choice, strength, fold in zip(base.candidate.by_fold, base.strengths, labels.folds, strict=False):
        prior = prior_of(samples.take(fold.train))
        if trials.is_dense(choice):
            last, block = choice, block if choice is last else choice.block(samples.rows, plan.precision)
            mixed, before = symmetric_block(prior, samples.rows, plan.precision), 1.0
            for share, found in by_share.items():
                mixed -= block  # in place, since a block may take a gigabyte
                mixed *= share / before
                mixed += block
                found.append(trials.fold_scores(mixed, strength, fold, choice.mean))
                before = share
        else:
            for share, found in by_share.items():
                found.append(next(trials.path(_mixed(choice, title, prior, share), [fold], [strength]))[0])
        done = sum(map(len, by_share[shares[0]]))
        scores_by_share = {
            share: np.vstack(found) - trials.training_means[:done] for share, found in by_share.items()
        }
        losses = {share: judge.losses(scores) for share, scores in scores_by_share.items()}
        helps = any(
            support(judge.gain(base.losses, each), plan.defaults.doubted_expected) for each in losses.values()
        )
        if not helps and len(losses[shares[0]]) >= _ENOUGH_TO_REFUSE and done < len(base.scores):
            return []
    prior = prior_of(samples)
    return [
        replace(
            base,
            candidate=Candidate(_mixed(base.candidate.final, title, prior, share), []),
            scores=scores_by_share[share],
            losses=losses[share],
            fit=None,
        )
        for share in shares
    ]


def _mixed(base: Choice, title: str, prior: Prior, share: float) -> Choice:
    return Choice(
        Mixture([(1 - share, base.loss), (share, prior)], 0.0),
        {name: (1 - share) * each for name, each in base.shares.items()} | {title: share},
        base.strength,
        (*((name, (1 - share) * weight, part) for name, weight, part in base.parts), (title, share, prior)),
        mean=base.mean,
    )
