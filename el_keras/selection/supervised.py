"""A part of U that is made from the labels, and must therefore be made anew in each fold."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from el_keras.losses import Mixture
from el_keras.priors.base import Prior, symmetric_block
from el_keras.selection.candidates import Candidate
from el_keras.selection.judging import Trial
from el_keras.selection.samples import Samples
from el_keras.selection.search import Search
from el_keras.solvers.dense import scores_without

SHARES = (0.5, 0.85)
_ENOUGH_TO_REFUSE = 1000  # held-out samples


def with_supervised(search: Search, chosen: Trial, title: str, prior_of: Callable[[Samples], Prior]) -> Trial:
    """The chosen trial, or a better one with this part added. `prior_of` gives it at unit variance."""
    base, samples, noise = chosen.candidate, search.samples, search.noise(chosen.strength)
    shares = (0.0, *SHARES[: 1 if len(noise) > 4000 else None])
    by_share: dict[float, list[np.ndarray]] = {share: [] for share in shares}

    def mixed(share: float, prior: Prior) -> Mixture:
        return Mixture([(1 - share, base.loss), (share, prior)], 0.0) if share else base.loss

    for fold in search.folds:
        prior = prior_of(samples.take(fold[0]))
        if search.is_dense(base):
            block = search.block(base.loss)
            change = symmetric_block(prior, samples.rows, block.dtype)
            change -= block
        for share, found in by_share.items():
            if search.is_dense(base):
                found.append(scores_without(block, noise, samples.targets, *fold, change, share))
            else:
                found.append(next(search.iterative_path(mixed(share, prior), [chosen.strength], [fold]))[1])
        scores = {share: np.vstack(found) for share, found in by_share.items()}
        losses = {share: search.judge.first(len(each)).losses(each) for share, each in scores.items()}
        best = min(losses, key=lambda share: losses[share].mean())
        gains = losses[0.0] - losses[best]
        convincing = gains.mean() * np.sqrt(len(gains)) > gains.std() + 0.5 / np.sqrt(len(gains))
        if not convincing and len(gains) >= _ENOUGH_TO_REFUSE:
            break
    if not convincing:
        return chosen
    prior = prior_of(samples)
    candidate = Candidate(
        mixed(best, prior),
        {name: (1 - best) * share for name, share in base.shares.items()} | {title: best},
        base.strength,
        (*((name, (1 - best) * weight, part) for name, weight, part in base.parts), (title, best, prior)),
    )
    return Trial(candidate, chosen.strength, scores[best], search.judge(scores[best]))
