"""A model from the classes' descriptions, before there are labels of two classes to learn and judge by."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from el_keras.data.labels import BINARY, Labels
from el_keras.learn.additions.self_training import SELF_TRAINING, self_trained
from el_keras.learn.blocks import Blocks
from el_keras.learn.candidates import mixture
from el_keras.learn.prior_mean import prior_mean
from el_keras.learn.weights import pruned
from el_keras.linalg import selector
from el_keras.model.calibration import Calibration
from el_keras.model.model import Model
from el_keras.model.predictor import Predictor, Process
from el_keras.model.validation import HeldOut, Tried, Validation
from el_keras.model.weights import KernelWeights
from el_keras.priors.base import symmetric_block
from el_keras.sources.batch import Batch
from el_keras.sources.parts import Parts

_STRENGTH = 2.0  # half of the variance is noise, as the shares' prior has it
_SLOPE = 1.3  # log odds for one standard deviation of the scores; nothing can calibrate it yet


def first_guess(parts: Parts, labels: Labels) -> Model:
    """Self-training from the prior mean, with every part at the share that it is expected to have."""
    plan, defaults, everyone = parts.plan, parts.plan.defaults, np.arange(len(parts.items))
    others = np.random.default_rng(plan.seed).permutation(np.setdiff1d(everyone, labels.rows))
    classes, size = np.asarray(labels.classes), len(labels.rows)
    mean = prior_mean(parts.meanings, labels, defaults)
    if mean is None or len(others) < 2 * len(classes):
        raise ValueError(
            "Without labels of two classes, the descriptions must differ and there must be unlabelled texts "
            f"that differ too, at least two for each of the {len(classes)} classes; received {len(others)}."
        )
    rows = np.concatenate([labels.rows, others[: plan.self_training_pool]])
    nothing, zeros = np.zeros(0, np.intp), np.zeros(plan.outputs)
    blocks = Blocks.of(parts.listed, nothing, plan.reference_rows)
    expected = dict(
        zip([part.key for part in blocks.parts], blocks.expected(defaults.correlation_penalty), strict=True)
    )
    weights = pruned(KernelWeights(expected, 0.0, nothing), blocks, plan)[0]
    candidate = mixture(blocks, weights, None, None, plan)
    loss = candidate.loss
    block, offsets = symmetric_block(loss.prior, rows, np.float64), mean.at(rows)
    noise, first = np.full(size, _STRENGTH / 2), offsets[size:] - offsets[size:].mean(axis=0)
    fit, used = self_trained(block, offsets, labels, np.arange(size), noise, first, 1.0, defaults, block)
    scores = fit.scores(block[used]) + offsets
    # Nothing says that any class is commoner than another.
    intercept, dual = fit.intercept - scores[size:].mean(axis=0), selector(rows[used], plan.items) @ fit.dual
    values = loss.prior.product(dual) + mean.at(everyone)
    slope = (2 if labels.kind == BINARY else 1) * _SLOPE / (np.sqrt(scores[size:].var(axis=0).mean()) or 1.0)
    dual, layers = sparse.csr_array(dual), [np.eye(plan.outputs), intercept]
    terms = Process(loss.prior, dual), mean
    held_out = HeldOut(nothing, np.zeros((0, plan.outputs)), np.arange(size), nothing.astype(bool))
    return Model(
        sources=(),
        labels=labels,
        predictor=Predictor(loss, values, layers, np.zeros(plan.items, bool), labels.mean, terms, dual),
        batch=Batch(parts.items),
        calibration=Calibration(labels.kind, zeros + slope, zeros),
        validation=Validation(held_out=held_out, tried=[Tried(repr(loss), _STRENGTH, np.nan, np.nan)]),
        shares=candidate.shares,
        keys=[key for key, _, _ in candidate.parts],
        strength=_STRENGTH,
        threshold=zeros,
        additions={SELF_TRAINING: 1.0, mean.name: round(mean.weight, 2)},
    )
