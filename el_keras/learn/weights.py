"""Learns the kernel's weights in each fold, and for the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from el_keras.learn.blocks import Blocks
from el_keras.learn.folds import Folds
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import mean_factor
from el_keras.learn.shares import Objective, learn_shares
from el_keras.model.weights import KernelWeights
from el_keras.priors.meaning import PriorMean
from el_keras.sources.parts import Part, Parts

_SINGLE_PARTS = 3


def learn_weights(
    parts: Parts, weighed: Sequence[Part], folds: Folds, mean: PriorMean | None, plan: Plan
) -> tuple[Blocks, list[KernelWeights]]:
    """The parts' blocks; and the weights of each fold, then the model's. Those may serve all folds alone."""
    labels, final, forward = folds.labels, folds.final_selection_rows, folds.structure.by == "time"
    sets = [*folds.selection_rows, *([] if final is None else [final])]
    everyone = np.unique(np.concatenate(sets))
    positions = np.arange(len(labels.rows)) if plan.nests_folds else everyone
    # Each set of labels picks its own further parts, so that no other label has a say in them.
    picked = [parts.shortlisted(labels.take(chosen)) for chosen in sets]
    further = {part.key: part for each in picked for part in each}
    blocks = Blocks.of([*weighed, *further.values()], labels.rows[positions], plan.reference_rows)
    expected = blocks.expected(plan.defaults.reach_penalty)
    families = np.unique([part.family for part in blocks.parts], return_inverse=True)[1]
    room = np.empty(len(blocks.parts) * max(map(len, sets)) ** 2, np.float32)
    found: list[KernelWeights] = []
    for chosen, own in zip(sets, picked, strict=True):
        left_out = further.keys() - {part.key for part in own}
        used = np.flatnonzero([part.key not in left_out for part in blocks.parts])
        keys, start = [blocks.parts[m].key for m in used.tolist()], None
        if chosen is final:  # no label judges the final shares, so they may go on from those of the folds
            average = _averaged(found)
            start = np.array([*(average.shares.get(key, 0.0) for key in keys), average.noise])
        if forward:
            chosen = chosen[np.argsort(folds.units[chosen], kind="stable")]
        known, values = labels.take(chosen), blocks.among(np.searchsorted(positions, chosen), room, used)
        objective = Objective(values, known, folds.units[chosen], forward, plan.defaults.likelihood_weight)
        fractions = learn_shares(objective, expected[used], families[used], plan, start)
        weight = mean.weight * mean_factor(mean, known, values, fractions, plan.defaults) if mean else 0.0
        shares = dict(zip(keys, fractions[:-1].tolist(), strict=True))
        found.append(KernelWeights(shares, float(fractions[-1]), np.unique(known.rows), weight))
    if final is not None:
        found[-1] = replace(found[-1], chosen_by=np.unique(labels.rows[everyone]))
    elif len(found) > 1:
        found.append(_averaged(found))
    return blocks, found


def _averaged(weights: Sequence[KernelWeights]) -> KernelWeights:
    keys = dict.fromkeys(key for each in weights for key in each.shares)
    return KernelWeights(
        {key: float(np.mean([each.shares.get(key, 0.0) for each in weights])) for key in keys},
        float(np.mean([each.noise for each in weights])),
        np.unique(np.concatenate([each.chosen_by for each in weights])),
        float(np.mean([each.mean_weight for each in weights])),
    )


def pruned(weights: KernelWeights, blocks: Blocks, plan: Plan) -> list[KernelWeights]:
    """Without the parts whose shares are not worth their cost; or without `mix`, each of the largest alone.

    What is left out turns into noise.
    """
    shares = np.array([weights.shares.get(part.key, 0.0) for part in blocks.parts])
    if plan.mix:
        least = np.full(len(shares), plan.least_share * shares.sum())
        # The parts that need passes over the links share them, and so stand or fall together.
        costs = np.array([part.prior.column_cost for part in blocks.parts])
        if shares[costs > 0].sum() < plan.least_share_at(costs.max()) * shares.sum():
            least[costs > 0] = np.inf
        sets = [np.flatnonzero(shares >= np.minimum(least, shares.max()))]
    else:
        sets = list(np.argsort(-shares, kind="stable")[:_SINGLE_PARTS, None])
    return [
        replace(
            weights,
            shares={blocks.parts[m].key: shares[m] for m in chosen.tolist()},
            noise=weights.noise + shares.sum() - shares[chosen].sum(),
        )
        for chosen in sets
    ]
