"""Turns scores into probabilities, by a fit on held-out scores.

A labelled item has an embedding of its own, so its training score says nothing about the others'.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import expit, log_softmax, logit, softmax

from el_keras.data.labels import BINARY, MULTICLASS, Labels, decide

_USUAL_SLOPE = 2.5  # log odds for one standard deviation of the scores
_RATE_STEPS = 20
_SHARPNESS_RANGE = 0.05, 2.0
_USUAL_FLOOR = 0.2  # the mean of its exponential prior


@dataclass(frozen=True)
class Calibration:
    """logits = slope * score + bias, under a sigmoid for each output, or a softmax with one slope.

    A share `floor` of the labels is taken to be of any class, whatever the score.
    """

    kind: str
    slope: np.ndarray
    bias: np.ndarray
    floor: float = 0.0

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return self.slope * scores + self.bias

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return probabilities_of(self.kind, self.logits(scores), self.floor)

    def with_rates(self, scores: np.ndarray, weights: np.ndarray, rates: np.ndarray) -> Calibration:
        """With the bias at which the mean probabilities of these scores are the `rates` of the outputs."""
        found, link = self, np.log if self.kind == MULTICLASS else logit
        for _ in range(_RATE_STEPS):
            means = np.average(found.probabilities(scores), 0, weights)[-len(rates) :]
            wanted, now = (link(np.clip(each, 1e-6, 1 - 1e-6)) for each in (rates, means))
            found = Calibration(self.kind, self.slope, found.bias + wanted - now)
        return found

    def shifted(self, shift: np.ndarray) -> Calibration:
        """The same probabilities, for scores to which `shift` was added."""
        return Calibration(self.kind, self.slope, self.bias - self.slope * shift, self.floor)


def probabilities_of(kind: str, logits: np.ndarray, floor: float = 0.0) -> np.ndarray:
    logits = np.hstack([-logits, logits]) if kind == BINARY else logits
    chances = softmax(logits, axis=1) if kind == MULTICLASS else expit(logits)
    return (1 - floor) * chances + floor / chances.shape[1]


def log_losses(kind: str, logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each sample's cross-entropy against `truth`, which lies in [0, 1]."""
    if kind == MULTICLASS:
        return -(truth * log_softmax(logits, axis=1)).sum(axis=1)
    return (np.logaddexp(0, logits) - truth * logits).sum(axis=1)


def calibrate(
    labels: Labels,
    scores: np.ndarray,
    informativeness: np.ndarray | None = None,
    bias_variance: float = np.inf,
) -> Calibration:
    """Platt's scaling. The targets are drawn slightly towards even, so that a few samples give no certainty.

    With `informativeness`, a weight from 0 to 1 for each sample, the scores are known to come from a fit on
    -1 and +1. A prior then holds the biases near zero and the slope near its usual size, until the samples
    outweigh it.
    """
    kind, outputs, size = labels.kind, scores.shape[1], len(scores)
    shared = kind == MULTICLASS
    weights = labels.weights / labels.weights.sum()
    even = 1.0 if informativeness is None else 0.5  # samples' worth; the prior on the slope does the rest
    truth = (size * (labels.targets > 0) + even / (outputs if shared else 2)) / (size + even)
    centre = weights @ scores
    variance = weights @ (scores - centre) ** 2
    scale = np.sqrt(variance.mean(keepdims=True) if shared else variance)
    scale = np.where(scale > 1e-12, scale, 1.0)
    standard, slopes = (scores - centre) / scale, len(scale)
    weights = weights if informativeness is None else weights * informativeness
    level = (centre - shared * centre.mean()) / scale
    firmness = outputs / (size**2 * bias_variance)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offset = parameters[:slopes], parameters[slopes:]
        logits = slope * standard + offset
        errors = weights[:, None] * ((softmax(logits, axis=1) if shared else expit(logits)) - truth)
        value, bias = float(weights @ log_losses(kind, logits, truth)), offset - slope * level
        by_slope = (errors * standard).sum(axis=0) - firmness * bias * level
        by_slope = by_slope.sum(keepdims=True) if shared else by_slope
        if informativeness is not None:  # the slope has a gamma prior
            value += firmness * bias @ bias / 2 + np.sum(slope / _USUAL_SLOPE - np.log(slope)) / size
            by_slope += (1 / _USUAL_SLOPE - 1 / slope) / size
        return value, np.concatenate([by_slope, errors.sum(axis=0) + firmness * bias])

    # A positive slope keeps the order of the scores, even where they carry no signal.
    bounds = [(1e-3, None)] * slopes + [(None, None)] * outputs
    start = np.concatenate([np.ones(slopes), np.zeros(outputs)])
    found = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    slope = np.broadcast_to(found[:slopes] / scale, outputs).copy()
    return Calibration(kind, slope, found[slopes:] - slope * centre)


def sharpness(labels: Labels, logits: np.ndarray) -> float:
    """The factor on these logits at which the likeliest class is right as often as its probability says.

    A calibration fits its own few labels too well. These logits come from calibrations that did not see them.
    """
    size = len(logits)
    right = np.average(decide(labels.kind, logits) == labels.codes, weights=labels.weights)
    right = (size * right + 0.3) / (size + 0.6)  # no number of hits proves that there are no misses

    def excess(factor: float) -> float:
        confidence = probabilities_of(labels.kind, factor * logits).max(axis=1)
        return float(np.average(confidence, weights=labels.weights) - right)

    low, high = _SHARPNESS_RANGE
    if excess(low) >= 0:
        return low
    if excess(high) <= 0:
        return high
    return optimize.brentq(excess, low, high, xtol=1e-3)


def error_floor(labels: Labels, logits: np.ndarray) -> float:
    """The most probable share of labels that are of any class. It is 0 unless sure answers were wrong."""
    chances, floors = probabilities_of(labels.kind, logits), np.linspace(0, 0.5, 101)[:, None]
    of_label = (1 - floors) * chances[np.arange(len(chances)), labels.codes] + floors / chances.shape[1]
    likelihoods = np.log(of_label + 1e-12) @ (labels.weights / labels.weights.mean())
    return float(floors[np.argmax(likelihoods - floors[:, 0] / _USUAL_FLOOR), 0])
