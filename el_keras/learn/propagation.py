"""The shares of a large graph's diffusions, without their blocks.

A block costs a pass over the links for each label. Spreading all labels at once costs one pass, and shows as
well how far a class carries, and whether linked items are alike or differ.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from scipy.optimize import nnls

from el_keras.learn.folds import Folds
from el_keras.learn.plan import Plan
from el_keras.linalg import reciprocal, selector
from el_keras.priors.base import blocks_of
from el_keras.priors.diffusion import Filter
from el_keras.priors.mixture import PriorSum
from el_keras.solvers.iterative import dual_of
from el_keras.sources.parts import Part

_MOST_OUTPUTS = 4
_SCALING_ITEMS = 16
_ROUGH, _RIDGE = 0.2, 20.0


def propagated_shares(parts: Sequence[Part], folds: Folds, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Each part's share, and its variance.

    A rough fit under the expected shares gives a dual alpha. The shares are the weights at which the parts'
    K @ alpha best predict labels that this fit left out.
    """
    labels, random = folds.labels, np.random.default_rng(0)
    priors: list[Any] = [part.prior for part in parts]
    some = random.permutation(labels.rows)[:_SCALING_ITEMS]
    variances = np.array([block.diagonal().mean() for block in blocks_of(priors, some, some)])
    variances, expected = np.where(variances > 0, variances, 1.0), np.array([part.expected for part in parts])
    usual = PriorSum(list(zip(expected / expected.sum() / variances, priors, strict=True)))

    centred = (labels.targets - labels.mean) / labels.units[1]
    centred = centred[:, np.argsort(-centred.var(axis=0), kind="stable")[:_MOST_OUTPUTS]]
    asked, piece_of, count = _pieces(folds, plan, random)
    weights = (labels.weights / labels.weights.mean())[:, None] * (piece_of[:, None] != np.arange(count))
    multiply = usual.operator(labels.rows, rough=True)
    dual = dual_of(multiply, weights.repeat(centred.shape[1], axis=1), np.tile(centred, count), 1.0, _ROUGH)
    spread = selector(labels.rows, plan.items) @ dual
    families = [list(family) for _, family in groupby(priors, lambda prior: prior.links)]
    products = np.vstack([Filter.products(family, spread, labels.rows[asked]) for family in families])
    own = np.arange(len(asked)), piece_of[asked]
    predictions = np.column_stack([each.reshape(len(asked), count, -1)[own].ravel() for each in products])

    # The parts predict much alike, so a ridge keeps chance from giving all weight to one of them.
    scales, ridge = reciprocal(np.linalg.norm(predictions, axis=0)), np.sqrt(_RIDGE / len(asked))
    system = np.vstack([predictions * scales, ridge * np.eye(len(parts))])
    found = nnls(system, np.pad(centred[asked].ravel(), (0, len(parts))))[0] * scales * variances
    shares = found if found.any() else expected
    return shares / shares.sum(), variances


def _pieces(folds: Folds, plan: Plan, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
    """The samples to predict, the piece with which each is left out or else -1, and the number of pieces.

    If labels are set aside for the shares, they are these, and others that judge nothing.
    """
    size, units = len(folds.units), random.permutation(folds.units.max() + 1)[folds.units]
    asked = np.arange(size)
    if folds.excluded.any():
        free = np.setdiff1d(asked, folds.held[folds.judged])
        asked = free[np.argsort(units[free], kind="stable")][
            : max(size // plan.defaults.folds, folds.excluded.sum())
        ]
    count, piece_of = int(np.ceil(plan.defaults.folds * len(asked) / size)), np.full(size, -1)
    piece_of[asked] = units[asked] % count
    return asked, piece_of, count
