"""A part of U that is made from the labels, and must therefore be made anew in each fold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from el_keras.data.labels import Labels
from el_keras.learn.candidates import Candidate
from el_keras.learn.gain import support
from el_keras.learn.plan import Plan
from el_keras.learn.solvers import Dense
from el_keras.learn.trials import Trial, Trials
from el_keras.losses import Mixture
from el_keras.priors.base import Prior, symmetric_block
from el_keras.sources.parts import Key

SHARES = (0.5, 0.85)
_MOST_FOR_BOTH = 4000  # labels; with more, only the first share is tried
_ENOUGH_TO_REFUSE = 1000  # judged samples


def supervised_trials(
    trials: Trials, base: Trial, key: Key, prior_of: Callable[[Labels], Prior]
) -> list[Trial]:
    """`base` with this part at each share; none if the first folds show that it does not help."""
    folds, plan, judge, labels = trials.folds, trials.plan, trials.judge, trials.folds.labels
    shares = SHARES[: 1 if plan.labels > _MOST_FOR_BOTH else None]
    by_share: dict[float, list[np.ndarray]] = {share: [] for share in shares}
    last, block = None, np.zeros(0)
    for own, strength, fold in zip(
        base.candidate.in_folds(folds), base.strengths, folds.splits, strict=False
    ):
        prior = prior_of(labels.take(fold.train))
        solver = trials.solver(own)
        if isinstance(solver, Dense):
            last, block = own, block if own is last else own.block(labels.rows, plan.precision)
            mixed, before = symmetric_block(prior, labels.rows, plan.precision), 1.0
            for share, found in by_share.items():
                mixed -= block  # in place, since a block may take a gigabyte
                mixed *= share / before
                mixed += block
                found.append(solver.fold_scores(mixed, strength, fold, own.mean))
                before = share
        else:
            for share, found in by_share.items():
                with_part = _mixed(own, key, prior, share, plan)
                found.append(next(trials.solver(with_part).held_out(with_part, [fold], [strength])))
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
    prior = prior_of(labels)
    return [
        replace(
            base,
            candidate=_mixed(base.candidate, key, prior, share, plan),
            scores=scores_by_share[share],
            losses=losses[share],
        )
        for share in shares
    ]


def _mixed(base: Candidate, key: Key, prior: Prior, share: float, plan: Plan) -> Candidate:
    loss = Mixture([(1 - share, base.loss), (share, prior)], 0.0)
    return Candidate(
        loss,
        plan.solver(loss, by_blocks=True),
        {name: (1 - share) * each for name, each in base.shares.items()} | {key: share},
        base.strength,
        (*((name, (1 - share) * weight, part) for name, weight, part in base.parts), (key, share, prior)),
        mean=base.mean,
    )
