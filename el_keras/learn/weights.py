"""Learns the kernel's weights in each fold, and for the model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from el_keras.learn.blocks import Blocks
from el_keras.learn.column_weights import learn_columns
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
) -> Iterator[tuple[Blocks, KernelWeights]]:
    """The weights of each fold, then the model's, which may serve all folds alone.

    Each comes with the parts' blocks under its columns' weights. Those hold only until the next.
    """
    labels, final, forward = folds.labels, folds.final_selection_rows, folds.structure.by == "time"
    sets = [*folds.selection_rows, *([] if final is None else [final])]
    everyone = np.unique(np.concatenate(sets))
    positions = np.arange(len(labels.rows)) if plan.nests_folds else everyone
    blocks = Blocks.of(weighed, labels.rows[positions], plan.reference_rows)
    keys = [part.key for part in blocks.parts]
    families = np.unique([part.family for part in blocks.parts], return_inverse=True)[1]
    room = np.empty(len(blocks.parts) * max(map(len, sets)) ** 2, np.float32)
    found: list[KernelWeights] = []
    for chosen in sets:
        # No label judges the final weights, so they may go on from those of the folds.
        earlier = _averaged(found) if chosen is final else None
        if forward:
            chosen = chosen[np.argsort(folds.units[chosen], kind="stable")]
        known, units = labels.take(chosen), folds.units[chosen]
        starts = earlier.columns if earlier else {}
        columns = {
            source: learn_columns(table, known, units, plan.defaults, starts.get(source))
            for source, table in parts.tables.items()
        }
        # These same labels chose the columns' weights, under which even a useless table would seem to tell.
        trust = plan.defaults.column_trust
        doubted = {source: parts.tables[source].towards(own, trust) for source, own in columns.items()}
        blocks = blocks.replaced(parts.weighted(doubted))
        values = blocks.among(np.searchsorted(positions, chosen), room)
        objective = Objective(values, known, units, forward)
        start = None if earlier is None else np.array([*earlier.shares.values(), earlier.noise])
        expected = blocks.expected(plan.defaults.correlation_penalty)
        fractions = learn_shares(objective, expected, families, plan, start)
        weight = mean.weight * mean_factor(mean, known, values, fractions, plan.defaults) if mean else 0.0
        shares = dict(zip(keys, fractions[:-1].tolist(), strict=True))
        chosen_by = np.unique(known.rows if earlier is None else labels.rows[everyone])
        found.append(KernelWeights(shares, float(fractions[-1]), chosen_by, weight, columns))
        blocks = blocks.replaced(parts.weighted(columns))
        yield blocks, found[-1]
    if final is None and len(found) > 1:
        average = _averaged(found)
        yield blocks.replaced(parts.weighted(average.columns)), average


def _averaged(weights: Sequence[KernelWeights]) -> KernelWeights:
    """The columns' weights take their geometric mean."""
    return KernelWeights(
        {key: float(np.mean([each.shares[key] for each in weights])) for key in weights[0].shares},
        float(np.mean([each.noise for each in weights])),
        np.unique(np.concatenate([each.chosen_by for each in weights])),
        float(np.mean([each.mean_weight for each in weights])),
        {
            source: replace(own, logarithms=np.mean([each.columns[source].logarithms for each in weights], 0))
            for source, own in weights[0].columns.items()
        },
    )


def pruned(weights: KernelWeights, blocks: Blocks, plan: Plan) -> list[KernelWeights]:
    """Without the parts whose shares are not worth their cost; or without `mix`, each of the largest alone.

    What is left out turns into noise.
    """
    shares = np.array([weights.shares.get(part.key, 0.0) for part in blocks.parts])
    if plan.mix:
        # Noise can stand in for a part's diagonal, but not for its correlations. So a smooth part, whose few
        # directions many labels pin down, is worth keeping at a smaller share.
        usual_correlation = np.average(blocks.mean_correlations, weights=shares)
        least = plan.least_share * shares.sum() * np.minimum(usual_correlation / blocks.mean_correlations, 1)
        # The parts that need passes over the links share them, and so stand or fall together.
        costs = np.array([part.prior.column_cost for part in blocks.parts])
        if shares[costs > 0].sum() < plan.least_share_at(costs.max()) * shares.sum():
            least[costs > 0] = np.inf
        if not plan.classes:  # a table's linear part costs little, and widens the intervals far from the data
            least[[bool(part.size) and not part.prior.needs_blocks for part in blocks.parts]] = 0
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
