"""Chooses between ways to read a source, such as the tilt of its texts, before its parts are made."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from el_keras.data.labels import REGRESSION
from el_keras.learn.folds import Folds
from el_keras.learn.gain import gain, support
from el_keras.learn.plan import Plan
from el_keras.model.calibration import calibrate, log_losses
from el_keras.priors.base import Prior, symmetric_block, variance_of
from el_keras.solvers.gaussian import GaussianFit

# In standard errors. All folds share the choice, so chance must seldom be enough to change it.
_EXPECTED = -2.0


def best_variant(folds: Folds, plan: Plan, variants: Mapping[Any, Callable[[np.ndarray], Prior]]) -> Any:
    """By each variant's prior alone. The first stays unless another is better beyond doubt."""
    chosen = folds.selection_rows[0] if folds.excluded.any() else np.arange(len(folds.units))
    chosen = np.sort(np.random.default_rng(0).permutation(chosen)[: plan.defaults.most_nested])
    labels, units, usual = folds.labels.take(chosen), folds.units[chosen], next(iter(variants))
    if len(variants) == 1 or not np.ptp(units):
        return usual
    losses = {}
    for key, prior_on in variants.items():
        block = symmetric_block(prior_on(labels.rows), np.arange(len(chosen)), np.float32)
        block /= variance_of(block) or 1.0
        scores = GaussianFit.of(block, folds.noise(0.5)[chosen], labels.targets).held_out(units)[0]
        if labels.kind == REGRESSION:
            own = np.mean(((scores - labels.targets) / labels.units[1]) ** 2, axis=1)
        else:
            own = log_losses(labels.kind, calibrate(labels, scores).logits(scores), labels.targets > 0)
        losses[key] = labels.weights * own
    best = min(losses, key=lambda key: losses[key].mean())
    return best if support(gain(losses[usual], losses[best], units), _EXPECTED) else usual
