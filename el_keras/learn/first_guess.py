"""A model from the classes' descriptions, before there are labels of two classes to learn and judge by."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from el_keras.data.labels import BINARY, Labels
from el_keras.learn.additions.addition import Term
from el_keras.learn.additions.self_training import class_targets, confident
from el_keras.learn.blocks import Blocks
from el_keras.learn.calibration import Calibration
from el_keras.learn.candidates import Choice
from el_keras.learn.estimate import Estimate
from el_keras.learn.held_out import HeldOut
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import prior_mean
from el_keras.learn.select import Selection
from el_keras.linalg import selector, submatrix
from el_keras.losses.mixture import RIDGE, Mixture
from el_keras.priors.base import symmetric_block
from el_keras.priors.meaning import PriorMean
from el_keras.solvers.gaussian import GaussianFit
from el_keras.sources.parts import Parts

_STRENGTH = 2.0  # half of the variance is noise, as the shares' prior has it
_SLOPE = 1.3  # log odds for one standard deviation of the scores; nothing can calibrate it yet


def first_guess(parts: Parts, samples: Labels, plan: Plan) -> Selection:
    """Self-training from the prior mean, with every part at the share that it is expected to have."""
    defaults, everyone = plan.defaults, np.arange(plan.items)
    others = np.random.default_rng(plan.seed).permutation(np.setdiff1d(everyone, samples.rows))
    classes, size = class_targets(samples), len(samples.rows)
    mean = prior_mean(parts.meanings, samples, defaults)
    if mean is None or len(others) < 2 * len(classes):
        raise ValueError(
            "Without labels of two classes, the descriptions must differ and there must be unlabelled texts "
            f"that differ too, at least two for each of the {len(classes)} classes; received {len(others)}."
        )
    rows = np.concatenate([samples.rows, others[: plan.self_training_pool]])
    choice = _expected_choice(parts, plan, mean)
    block, offsets = symmetric_block(choice.loss.prior, rows, np.float64), mean.at(rows)
    scores = offsets
    for _ in range(defaults.self_training_rounds):
        by_class = (scores[size:] - scores[size:].mean(axis=0)) @ classes.T
        added, codes = confident(by_class, np.arange(len(classes)))
        crowding = np.bincount(codes)[codes] * len(classes) / len(codes)
        noise = np.r_[np.full(size, _STRENGTH / 2), (defaults.self_training_noise + _STRENGTH / 2) * crowding]
        used, targets = np.r_[np.arange(size), size + added], np.vstack([samples.targets, classes[codes]])
        fit = GaussianFit.of(submatrix(block, used, used), noise, targets - offsets[used])
        scores = fit.scores(block[used]) + offsets
    # Nothing says that any class is commoner than another.
    intercept, dual = fit.intercept - scores[size:].mean(axis=0), selector(rows[used], plan.items) @ fit.dual
    whole = choice.loss.prior.product(dual) + mean.at(everyone) + intercept
    slope = (2 if samples.kind == BINARY else 1) * _SLOPE / (np.sqrt(scores[size:].var(axis=0).mean()) or 1.0)
    nothing, zeros = np.zeros(0, np.intp), np.zeros(plan.outputs)
    return Selection(
        choice,
        _STRENGTH,
        None,
        whole,
        [("self-training", 1.0, Term(whole, intercept, sparse.csr_array(dual)))],
        zeros,
        Calibration(samples.kind, zeros + slope, zeros),
        Estimate.unknown(),
        HeldOut(nothing, np.zeros((0, plan.outputs)), np.arange(size), nothing.astype(bool)),
        [(choice, _STRENGTH, np.nan, np.nan)],
        [],
    )


def _expected_choice(parts: Parts, plan: Plan, mean: PriorMean) -> Choice:
    blocks = Blocks.of(parts.listed, np.zeros(0, np.intp), plan.shaping)
    shares = blocks.expected(plan.defaults.reach_penalty)
    chosen = np.flatnonzero(shares >= min(plan.least_share * shares.sum(), shares.max())).tolist()
    shares = shares / shares[chosen].sum()
    terms = tuple(
        (blocks.parts[m].title, shares[m] / blocks.variances[m], blocks.parts[m].prior) for m in chosen
    )
    loss = Mixture([(weight, prior) for _, weight, prior in terms], RIDGE)
    return Choice(
        loss, {blocks.parts[m].title: float(shares[m]) for m in chosen}, _STRENGTH, terms, mean=mean
    )
