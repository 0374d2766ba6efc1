"""The shares of a large graph's diffusions, without their blocks.

A block costs a pass over the links for each label. Spreading all labels at once costs one pass, and shows as
well how far a class carries, and whether linked items are alike or differ.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from el_keras.linalg import selector
from el_keras.priors.base import blocks_of
from el_keras.selection.labels import Labels
from el_keras.selection.plan import Plan
from el_keras.sources.parts import Part

_MOST_OUTPUTS = 4
_SCALING_ITEMS = 16


def propagated_shares(parts: Sequence[Part], labels: Labels, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Each part's share, and its variance.

    The shares are the weights at which the parts' K @ y best predict labels that were left out of y. Where
    labels are set aside for the shares, only those are predicted.
    """
    samples, random = labels.samples, np.random.default_rng(0)
    some = random.permutation(samples.rows)[:_SCALING_ITEMS]
    variances = np.array(
        [block.diagonal().mean() for block in blocks_of([p.prior for p in parts], some, some)]
    )
    variances = np.where(variances > 0, variances, 1.0)

    centred = (samples.targets - samples.mean) / samples.units[1]
    centred = centred[:, np.argsort(-centred.var(axis=0), kind="stable")[:_MOST_OUTPUTS]]
    asked = np.flatnonzero(labels.excluded if labels.excluded.any() else np.ones(len(centred)))
    count = int(np.ceil(plan.defaults.folds * len(asked) / len(centred)))
    piece_of = np.full(len(centred), -1)
    piece_of[asked] = (random.permutation(labels.units.max() + 1) % count)[labels.units[asked]]
    given = np.hstack([centred * (samples.weights * (piece_of != piece))[:, None] for piece in range(count)])
    spread = (selector(samples.rows, plan.items) @ (given / samples.weights.mean())).astype(np.float32)
    own = np.arange(len(asked)), piece_of[asked]
    predictions = np.column_stack(
        [
            part.prior.product(spread, samples.rows[asked]).reshape(len(asked), count, -1)[own].ravel()
            for part in parts
        ]
    )
    sizes = np.linalg.norm(predictions, axis=0)
    weights = nnls(predictions / np.where(sizes > 0, sizes, 1), centred[asked].ravel())[0]
    weights = weights * variances / np.where(sizes > 0, sizes, 1)
    shares = weights if weights.any() else np.array([part.expected for part in parts])
    return shares / shares.sum(), variances
