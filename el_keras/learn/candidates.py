"""From the parts of U to the losses that are tried, for all labels and for each fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from el_keras.learn.blocks import Blocks
from el_keras.learn.folds import Folds
from el_keras.learn.plan import Plan, Solver
from el_keras.learn.prior_mean import prior_mean
from el_keras.learn.propagation import propagated_shares
from el_keras.learn.weights import learn_weights, pruned
from el_keras.losses import LLE, Context, EmbeddingLoss, Laplacian, Mixture
from el_keras.losses.mixture import RIDGE
from el_keras.losses.quadratic import LossPrior, is_covariance
from el_keras.model.weights import KernelWeights
from el_keras.priors.base import Prior, symmetric_block
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.low_rank import LowRank
from el_keras.priors.meaning import PriorMean
from el_keras.priors.mixture import PriorSum
from el_keras.sources.graph import Graph
from el_keras.sources.parts import Key, Part, Parts

SHARPNESS = (1.5, 0.75)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A loss to fit under, with the solver for it."""

    loss: Any  # an embedding loss, which is quadratic if it has `parts`
    solver: Solver
    shares: dict[Key, float]
    strength: float | None = None  # that its shares came with
    parts: tuple[tuple[Key, float, Prior], ...] = ()  # each with its weight in K
    known_block: np.ndarray | None = field(default=None, repr=False)
    weights: KernelWeights | None = None  # if its shares were learned from blocks
    mean: PriorMean | None = None  # only of a mixture whose solver is dense
    by_fold: Sequence[Candidate] = ()  # what the same way of choosing gives in each fold, unless it is this

    def in_folds(self, folds: Folds) -> Sequence[Candidate]:
        return self.by_fold or [self] * len(folds.splits)

    def block(self, rows: np.ndarray, precision: type[np.floating]) -> np.ndarray:
        """K over the labels, as a new array."""
        if self.known_block is not None:
            return self.known_block.astype(precision)
        return symmetric_block(self.loss.prior, rows, precision)


def named_losses(name: str, graph: Graph) -> list[EmbeddingLoss]:
    if name == "context":
        return [Context(graph, sharpness=sharpness) for sharpness in SHARPNESS]
    return [LLE(graph) if name == "lle" else Laplacian(graph, normalized=True)]


def candidates_for(parts: Parts, folds: Folds) -> list[Candidate]:
    """The mixture of every part that the labels can weigh, and beside it each loss that they cannot."""
    weighed, large, alone = divided(parts)
    if not (weighed or large or alone):
        raise ValueError(
            "There is nothing to learn from: every column is constant, empty, or different for all."
        )
    return (mixtures(parts, weighed, folds, parts.plan) if weighed else []) + unweighed(parts, folds)


def unweighed(parts: Parts, folds: Folds) -> list[Candidate]:
    _, large, alone = divided(parts)
    found = [_propagated(large, folds, parts.plan)] if large else []
    for loss in alone:
        key = Key("", repr(loss))
        found.append(Candidate(loss, parts.plan.solver(loss, by_blocks=False), {key: 1.0}))
    return found


def divided(parts: Parts) -> tuple[list[Part], list[Part], list[EmbeddingLoss]]:
    """The parts whose blocks are affordable, the diffusions of large graphs, and the losses to try alone."""
    plan, weighed, large = parts.plan, [], []
    alone = [loss for loss in parts.losses if not is_covariance(loss)]
    diffusions = [part.prior for part in parts.listed if isinstance(part.prior, Diffusion)]
    costly = {each.links for each in diffusions if not plan.can_weigh(each, by_solving=False)}
    for part in parts.listed:
        loss = part.prior.loss if isinstance(part.prior, LossPrior) else None
        if loss in alone:
            continue
        if isinstance(part.prior, Diffusion):
            # Among very many labels, the few that the blocks hold lie too far apart to speak for all.
            if part.prior.links in costly or not plan.factors_labels:
                large.append(part)
            if part.prior.links not in costly:
                weighed.append(part)
        elif loss is not None and not (plan.mix and plan.can_weigh(part.prior, by_solving=True)):
            alone.append(loss)
        else:
            weighed.append(part)
    return weighed, large, alone


def _propagated(parts: Sequence[Part], folds: Folds, plan: Plan) -> Candidate:
    shares, variances = propagated_shares(parts, folds, plan)
    least = min(plan.least_share, shares.max()) if plan.mix else shares.max()
    chosen = np.flatnonzero(shares >= least).tolist()
    shares = shares / shares[chosen].sum()
    terms = tuple((parts[m].key, float(shares[m] / variances[m]), parts[m].prior) for m in chosen)
    loss = Mixture([(weight, prior) for _, weight, prior in terms], RIDGE)
    solver = plan.solver(loss, by_blocks=not plan.prefers_products)
    block = symmetric_block(loss.prior, folds.labels.rows, plan.precision) if solver == "dense" else None
    return Candidate(loss, solver, {parts[m].key: float(shares[m]) for m in chosen}, None, terms, block)


def mixtures(parts: Parts, weighed: Sequence[Part], folds: Folds, plan: Plan) -> list[Candidate]:
    """One mixture of the parts that count; or without `mix`, the parts that count most, each alone."""
    mean = prior_mean(parts.meanings, folds.labels, plan.defaults)
    count, found = len(folds.selection_rows), list[list[Candidate]]()
    for blocks, weights in learn_weights(parts, weighed, folds, mean, plan):
        # The blocks are in single precision, and a small final fit can afford better.
        reused = count > 1 and plan.nests_folds and (len(found) < count or plan.precision is np.float32)
        rows = folds.labels.rows if reused else None
        found.append([mixture(blocks, each, mean, rows, plan) for each in pruned(weights, blocks, plan)])
    *in_folds, finals = found
    return [replace(each, by_fold=[own[number] for own in in_folds]) for number, each in enumerate(finals)]


def mixture(
    blocks: Blocks, weights: KernelWeights, mean: PriorMean | None, rows: np.ndarray | None, plan: Plan
) -> Candidate:
    """With the `rows` of the blocks, the candidate keeps its own sum of them."""
    fractions = np.array([weights.shares.get(part.key, 0.0) for part in blocks.parts])
    chosen, total = np.flatnonzero(fractions).tolist(), fractions.sum()
    shares = {blocks.parts[m].key: float(fractions[m] / total) for m in chosen}
    weights = replace(weights, shares=shares, noise=float(weights.noise / total))
    only = blocks.parts[chosen[0]]
    if len(chosen) == 1 and isinstance(only.prior, LossPrior):
        loss, variance = only.prior.loss, float(blocks.variances[chosen[0]])
        block = None if rows is None else variance * blocks.values[chosen[0]]
        strength, solver = 2 * (weights.noise + RIDGE) * variance, plan.solver(loss, by_blocks=True)
        return Candidate(loss, solver, shares, strength, ((only.key, 1.0, only.prior),), block, weights)
    terms = tuple(
        (key, share / blocks.variances[m], blocks.parts[m].prior)
        for m, (key, share) in zip(chosen, shares.items(), strict=True)
    )
    block, dense = None, [(weight, prior) for _, weight, prior in terms if prior.needs_blocks]
    if dense and plan.low_rank:
        together = LowRank(PriorSum(dense), plan.low_rank, plan.past)
        others = (term for term in terms if not term[2].needs_blocks)
        terms = (*others, (Key("", "the radial parts together"), 1.0, together))
    elif rows is not None:
        block = np.tensordot((fractions / total).astype(np.float32), blocks.values, 1)
        block[rows[:, None] == rows] += RIDGE
    loss = Mixture([(weight, prior) for _, weight, prior in terms], RIDGE)
    solver = plan.solver(loss, by_blocks=True)
    mean = mean.times(weights.mean_weight / mean.weight) if mean and solver == "dense" else None
    return Candidate(loss, solver, shares, 2 * weights.noise, terms, block, weights, mean)
