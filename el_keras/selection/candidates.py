"""From the parts of U to the losses that the search tries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from el_keras.losses import LLE, Context, EmbeddingLoss, Laplacian, Mixture
from el_keras.losses.mixture import RIDGE
from el_keras.losses.quadratic import LossPrior, is_covariance
from el_keras.priors.base import LARGEST_BLOCK, Prior
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.low_rank import LowRank
from el_keras.priors.mixture import PriorSum
from el_keras.selection.parts import Parts
from el_keras.selection.samples import Samples
from el_keras.selection.shares import MOST_LABELS, Shares, learn_shares
from el_keras.sources.graph import Graph

SHARPNESS = (1.5, 0.75)
# The multiplications that the blocks for learning the shares may take. A loss that needs solves for them
# gets less, since its own path of strengths is cheap.
_DIFFUSION_BUDGET, _SOLVING_BUDGET = 2.5e10, 1e10
_LARGEST_PRODUCT = 2e9  # items times labels; beyond it the kernels of points are taken at low rank
_LOW_RANK_ENTRIES = 500_000_000
_SINGLE_PARTS = 3


@dataclass(frozen=True)
class Candidate:
    """A loss, how much each of its parts counts, and the strength that its shares came with, if any."""

    loss: EmbeddingLoss
    shares: dict[str, float]
    strength: float | None = None
    parts: tuple[tuple[str, float, Prior], ...] = ()  # each title with its weight in K and its prior

    def __repr__(self) -> str:
        return repr(self.loss)


def named_losses(name: str, graph: Graph) -> list[EmbeddingLoss]:
    if name == "context":
        return [Context(graph, sharpness=sharpness) for sharpness in SHARPNESS]
    return [LLE(graph) if name == "lle" else Laplacian(graph, normalized=True)]


def candidates_for(
    sources: Sequence[Any], parts: Parts, samples: Samples, twins: np.ndarray, mix: bool
) -> list[Candidate]:
    """The mixture of every part that the labels can weigh, and beside it each loss that they cannot."""
    alone = [each for each in sources if isinstance(each, EmbeddingLoss) and not is_covariance(each)]
    labels, weighed = min(len(samples.rows), MOST_LABELS), []
    diffusions = [part.prior for part in parts.listed if isinstance(part.prior, Diffusion)]
    large = dict.fromkeys(each.links for each in diffusions if each.column_cost * labels > _DIFFUSION_BUDGET)
    for part in parts.listed:
        loss = part.prior.loss if isinstance(part.prior, LossPrior) else None
        if loss in alone or (isinstance(part.prior, Diffusion) and part.prior.links in large):
            continue
        if loss is not None and (part.prior.column_cost * labels > _SOLVING_BUDGET or not mix):
            alone.append(loss)
        else:
            weighed.append(part)
    alone += [
        loss for links in large for name in ("laplacian", "lle") for loss in named_losses(name, links.graph)
    ]
    if not weighed and not alone:
        raise ValueError(
            "There is nothing to learn from: every column is constant, empty, or different for all."
        )
    learned = mixtures(learn_shares(weighed, samples, twins), len(samples.rows), mix) if weighed else []
    return learned + [Candidate(loss, {repr(loss): 1.0}) for loss in alone]


def mixtures(learned: Shares, labels: int, mix: bool = True) -> list[Candidate]:
    """One mixture of the parts that count; or without `mix`, the parts that count most, each alone."""
    order = np.argsort(-learned.shares, kind="stable")
    if not mix:
        return [_mixture(learned, [number], labels) for number in order[:_SINGLE_PARTS]]
    # A part costs as much at any share, and the more the more labels there are.
    least = min(0.004 + 0.012 * labels / 3000, 0.016, learned.shares.max())
    return [_mixture(learned, np.flatnonzero(learned.shares >= least).tolist(), labels)]


def _mixture(learned: Shares, chosen: Sequence[int], labels: int) -> Candidate:
    total = learned.shares[chosen].sum()
    shares = {learned.parts[m].title: float(learned.shares[m] / total) for m in chosen}
    noise = (learned.noise + 1 - total) / total  # what is left out turns into noise
    if len(chosen) == 1 and isinstance(only := learned.parts[chosen[0]].prior, LossPrior):
        return Candidate(
            only.loss, shares, 2 * noise * learned.variances[chosen[0]], ((next(iter(shares)), 1.0, only),)
        )
    parts = tuple(
        (title, share / learned.variances[m], learned.parts[m].prior)
        for m, (title, share) in zip(chosen, shares.items(), strict=True)
    )
    size = len(learned.parts[0].prior.item_set)
    dense = [(weight, prior) for _, weight, prior in parts if prior.needs_blocks]
    if dense and (labels > LARGEST_BLOCK or labels * size > _LARGEST_PRODUCT):
        together = LowRank(PriorSum(dense), int(np.clip(_LOW_RANK_ENTRIES // size, 256, 2048)))
        parts = (
            *(part for part in parts if not part[2].needs_blocks),
            ("the radial parts together", 1.0, together),
        )
    return Candidate(
        Mixture([(weight, prior) for _, weight, prior in parts], RIDGE), shares, 2 * noise, parts
    )
