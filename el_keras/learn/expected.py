"""U before any label is seen: every part has the share that it is expected to have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from el_keras.learn.matching import as_source, check_sources, items_of, prepared
from el_keras.learn.plan import Plan
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.losses.mixture import Mixture
from el_keras.priors.base import Prior, blocks_of, variance_of
from el_keras.sources.parts import Part, Parts

_SCALING_ITEMS = 64


def expected_terms(parts: Sequence[Part]) -> list[tuple[float, Prior]]:
    """Each part at unit variance, times its expected share. One that tells no items apart is left out."""
    if not parts:
        return []
    rows = np.random.default_rng(0).permutation(len(parts[0].prior.item_set))[:_SCALING_ITEMS]
    variances = map(variance_of, blocks_of([part.prior for part in parts], rows, rows))
    return [
        (part.expected / variance / len(parts), part.prior)
        for part, variance in zip(parts, variances, strict=True)
        if variance
    ]


def parts_without_labels(sources: Any) -> Parts:
    items = items_of(listed := check_sources(sources))
    return Parts.of(prepared([as_source(each, items) for each in listed], items), items, Plan(len(items)))


def expected_loss(sources: Any) -> EmbeddingLoss:
    """The mixture of the sources' parts. A loss that is not quadratic has no part, and is added to it."""
    parts = parts_without_labels(sources)
    losses = [loss for loss in parts.losses if not isinstance(loss, QuadraticLoss)]
    if terms := expected_terms(parts.listed):
        losses.insert(0, Mixture(terms))
    if not losses:
        raise ValueError("These sources tell no two items apart, so there is no constraint to learn under.")
    return sum(losses[1:], losses[0])
