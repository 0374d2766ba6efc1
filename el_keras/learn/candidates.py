"""From the parts of U to the losses that are tried, for all labels and for each fold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from el_keras.learn.blocks import Blocks
from el_keras.learn.folds import Folds
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import prior_mean, trust
from el_keras.learn.propagation import propagated_shares
from el_keras.learn.shares import Objective, learn_shares
from el_keras.losses import LLE, Context, EmbeddingLoss, Laplacian, Mixture
from el_keras.losses.mixture import RIDGE
from el_keras.losses.quadratic import LossPrior, is_covariance
from el_keras.priors.base import Prior, symmetric_block
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.low_rank import LowRank
from el_keras.priors.meaning import PriorMean
from el_keras.priors.mixture import PriorSum
from el_keras.sources.graph import Graph
from el_keras.sources.parts import Part, Parts

SHARPNESS = (1.5, 0.75)
_SINGLE_PARTS = 3


@dataclass(frozen=True, eq=False)
class Choice:
    """A loss, how much each of its parts counts, and the strength that its shares came with, if any."""

    loss: Any  # an embedding loss, which is quadratic if it has `parts`
    shares: dict[str, float]
    strength: float | None = None
    parts: tuple[tuple[str, float, Prior], ...] = ()  # each title with its weight in K and its prior
    known_block: np.ndarray | None = field(default=None, repr=False)
    noise: float | None = None  # beside shares that sum to one, if they were learned from blocks
    by_products: bool = False  # whether products with K are cheaper than its block
    mean: PriorMean | None = None  # only of a mixture whose fit is dense

    def around(self, mean: PriorMean | None, plan: Plan) -> Choice:
        """The same with this prior mean, if its fit can have one."""
        if (
            mean is None
            or self.by_products
            or not (isinstance(self.loss, Mixture) and plan.is_dense(self.loss))
        ):
            return self
        return replace(self, mean=mean)

    def block(self, rows: np.ndarray, precision: type[np.floating]) -> np.ndarray:
        """K over the labels, as a new array."""
        if self.known_block is not None:
            return self.known_block.astype(precision)
        return symmetric_block(self.loss.prior, rows, precision)


@dataclass(frozen=True)
class Candidate:
    """What one way of choosing U gives on all labels, and what it gives in each fold."""

    final: Choice
    by_fold: Sequence[Choice]


def named_losses(name: str, graph: Graph) -> list[EmbeddingLoss]:
    if name == "context":
        return [Context(graph, sharpness=sharpness) for sharpness in SHARPNESS]
    return [LLE(graph) if name == "lle" else Laplacian(graph, normalized=True)]


def candidates_for(parts: Parts, labels: Folds, plan: Plan, weigh: bool = True) -> list[Candidate]:
    """The mixture of every part that the labels can `weigh`, and beside it each loss that they cannot."""
    weighed, large, alone = divided(parts, plan)
    if not (weighed or large or alone):
        raise ValueError(
            "There is nothing to learn from: every column is constant, empty, or different for all."
        )
    fixed = [_propagated(large, labels, plan)] if large else []
    fixed += [Choice(loss, {repr(loss): 1.0}) for loss in alone]
    learned = mixtures(parts, weighed, labels, plan) if weighed and weigh else []
    return learned + [Candidate(choice, [choice] * len(labels.folds)) for choice in fixed]


def divided(parts: Parts, plan: Plan) -> tuple[list[Part], list[Part], list[EmbeddingLoss]]:
    """The parts whose blocks are affordable, the diffusions of large graphs, and the losses to try alone."""
    alone, weighed, large = [loss for loss in parts.losses if not is_covariance(loss)], [], []
    diffusions = [part.prior for part in parts.listed if isinstance(part.prior, Diffusion)]
    costly = {each.links for each in diffusions if not plan.can_weigh(each, by_solving=False)}
    for part in parts.listed:
        loss = part.prior.loss if isinstance(part.prior, LossPrior) else None
        if loss in alone:
            continue
        if isinstance(part.prior, Diffusion):
            # Among very many labels, the few that the blocks hold lie too far apart to speak for all.
            large += [part] if part.prior.links in costly or not plan.factors_labels else []
            weighed += [] if part.prior.links in costly else [part]
        elif loss is not None and not (plan.mix and plan.can_weigh(part.prior, by_solving=True)):
            alone.append(loss)
        else:
            weighed.append(part)
    return weighed, large, alone


def _propagated(parts: Sequence[Part], labels: Folds, plan: Plan) -> Choice:
    shares, variances = propagated_shares(parts, labels, plan)
    chosen = np.flatnonzero(
        shares >= (min(plan.least_share, shares.max()) if plan.mix else shares.max())
    ).tolist()
    shares = shares / shares[chosen].sum()
    terms = tuple((parts[m].title, float(shares[m] / variances[m]), parts[m].prior) for m in chosen)
    loss = Mixture([(weight, prior) for _, weight, prior in terms], RIDGE)
    by_products = plan.prefers_products or not plan.is_dense(loss)
    block = None if by_products else symmetric_block(loss.prior, labels.samples.rows, plan.precision)
    return Choice(
        loss, {parts[m].title: float(shares[m]) for m in chosen}, None, terms, block, by_products=by_products
    )


def mixtures(parts: Parts, weighed: Sequence[Part], labels: Folds, plan: Plan) -> list[Candidate]:
    """One mixture of the parts that count; or without `mix`, the parts that count most, each alone."""
    samples, final = labels.samples, labels.final_choosers
    choosers = {id(each): each for each in [*labels.choosers, final] if each is not None}
    nested = len(samples.rows) <= plan.defaults.most_nested
    positions = np.arange(len(samples.rows)) if nested else np.unique(np.concatenate([*choosers.values()]))
    forward = labels.structure.by == "time"
    # Each set of choosers picks its own further parts, so that no other label has a say in them.
    picked = {key: parts.shortlisted(samples.take(chosen)) for key, chosen in choosers.items()}
    further = {part.title: part for each in picked.values() for part in each}
    blocks = Blocks.of([*weighed, *further.values()], samples.rows[positions], plan.shaping)
    expected = blocks.expected(plan.defaults.reach_penalty)
    families = np.unique([part.family for part in blocks.parts], return_inverse=True)[1]
    room = np.empty(len(blocks.parts) * max(map(len, choosers.values())) ** 2, np.float32)
    learned: dict[int, np.ndarray] = {}
    mean, trusted = prior_mean(parts.meanings, samples, plan.defaults), dict.fromkeys(choosers, 0.0)
    for key, chosen in choosers.items():
        chosen = chosen[np.argsort(labels.units[chosen], kind="stable")] if forward else chosen
        own = {part.title for part in picked[key]}
        used = np.flatnonzero([part.title not in further or part.title in own for part in blocks.parts])
        values = blocks.among(np.searchsorted(positions, chosen), room, used)
        objective = Objective(
            values, samples.take(chosen), labels.units[chosen], forward, plan.defaults.likelihood_weight
        )
        # The final shares are judged by no label, so they may go on from those of all the folds.
        start = np.mean([*learned.values()], axis=0)[[*used, -1]] if key == id(final) else None
        learned[key] = np.zeros(len(blocks.parts) + 1)
        learned[key][[*used, -1]] = learn_shares(objective, expected[used], families[used], plan, start)
        if mean is not None:
            trusted[key] = trust(mean, samples.take(chosen), values, learned[key][[*used, -1]], plan.defaults)

    def choices(fractions: np.ndarray, known: np.ndarray | None, kept: float) -> list[Choice]:
        shares, noise = fractions[:-1], float(fractions[-1])
        if not plan.mix:
            chosen = [[m] for m in np.argsort(-shares, kind="stable")[:_SINGLE_PARTS]]
        else:
            least = np.full(len(shares), plan.least_share * shares.sum())
            # The parts that need passes over the links share them, and so stand or fall together.
            costs = np.array([part.prior.column_cost for part in blocks.parts])
            if shares[costs > 0].sum() < plan.least_share_at(costs.max()) * shares.sum():
                least[costs > 0] = np.inf
            chosen = [np.flatnonzero(shares >= np.minimum(least, shares.max())).tolist()]
        found = [mixture(blocks, fractions[:-1], noise, each, known, plan) for each in chosen]
        return [each.around(mean and mean.times(kept), plan) for each in found]

    known = samples.rows if nested and len(learned) > 1 else None
    # The blocks are in single precision, and a small fit can afford better.
    known_finally = known if plan.precision is np.float32 else None
    by_key = {
        key: choices(fractions, known, trusted[key]) for key, fractions in learned.items() if key != id(final)
    }
    if final is not None:
        finals = choices(learned[id(final)], known_finally, trusted[id(final)])
    elif len(learned) == 1:
        finals = by_key[id(labels.choosers[0])]
    else:
        finals = choices(
            np.mean([*learned.values()], axis=0), known_finally, float(np.mean([*trusted.values()]))
        )
    return [
        Candidate(choice, [by_key[id(chosen)][number] for chosen in labels.choosers])
        for number, choice in enumerate(finals)
    ]


def mixture(
    blocks: Blocks,
    fractions: np.ndarray,
    noise: float,
    chosen: list[int],
    rows: np.ndarray | None,
    plan: Plan,
) -> Choice:
    """With the `rows` of the blocks, the choice keeps its own sum of them."""
    total = fractions[chosen].sum()
    shares = {blocks.parts[m].title: float(fractions[m] / total) for m in chosen}
    noise = (noise + fractions.sum() - total) / total  # what is left out turns into noise
    if len(chosen) == 1 and isinstance(only := blocks.parts[chosen[0]].prior, LossPrior):
        variance = float(blocks.variances[chosen[0]])
        block = None if rows is None else variance * blocks.values[chosen[0]]
        part = blocks.parts[chosen[0]].title, 1.0, only
        return Choice(only.loss, shares, 2 * (noise + RIDGE) * variance, (part,), block, noise)
    terms = tuple(
        (title, share / blocks.variances[m], blocks.parts[m].prior)
        for m, (title, share) in zip(chosen, shares.items(), strict=True)
    )
    block, dense = None, [(weight, prior) for _, weight, prior in terms if prior.needs_blocks]
    if dense and plan.low_rank:
        together = "the radial parts together", 1.0, LowRank(PriorSum(dense), plan.low_rank, plan.past)
        terms = (*(term for term in terms if not term[2].needs_blocks), together)
    elif rows is not None:
        weights = np.zeros(len(fractions), np.float32)
        weights[chosen] = fractions[chosen] / total
        block = np.tensordot(weights, blocks.values, 1)
        block[rows[:, None] == rows] += RIDGE
    return Choice(
        Mixture([(weight, prior) for _, weight, prior in terms], RIDGE),
        shares,
        2 * noise,
        terms,
        block,
        noise,
    )
