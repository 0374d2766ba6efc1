"""The surrogate losses V(f, y) of (7). Scores and targets are arrays of one shape; classes are -1 and +1."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import entr, expit

from el_keras import _checks


class Surrogate(ABC):
    name: str

    @abstractmethod
    def value(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def slope(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """dV/df, or a subgradient."""

    def curvature(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.zeros_like(scores)


class ConvexSurrogate(Surrogate):
    @abstractmethod
    def dual(self, pull: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """min over f of V(f, y) + pull * f, for a `pull` that is minus some slope of V."""

    @abstractmethod
    def best_constant(self, targets: np.ndarray, weights: np.ndarray) -> float:
        """The constant score of least weighted loss."""


class Hinge(ConvexSurrogate):
    """(1 - yf)+"""

    name = "hinge"

    def value(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.maximum(1 - targets * scores, 0)

    def slope(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -targets * (targets * scores < 1)

    def dual(self, pull: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return pull * targets

    def best_constant(self, targets: np.ndarray, weights: np.ndarray) -> float:
        return float(np.sign(weights @ targets))


class Logistic(ConvexSurrogate):
    """log(1 + exp(-yf)); the form printed under (7) is a slip."""

    name = "logistic"

    def value(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.logaddexp(0, -targets * scores)

    def slope(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return -targets * expit(-targets * scores)

    def curvature(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        wrong = expit(-np.abs(scores))
        return wrong * (1 - wrong)

    def dual(self, pull: np.ndarray, targets: np.ndarray) -> np.ndarray:
        share = np.clip(pull * targets, 0, 1)
        return entr(share) + entr(1 - share)

    def best_constant(self, targets: np.ndarray, weights: np.ndarray) -> float:
        tiny = 1e-15  # one class alone has no finite best score
        return float(np.log((weights[targets > 0].sum() + tiny) / (weights[targets < 0].sum() + tiny)))


class Squared(ConvexSurrogate):
    """(y - f)^2"""

    name = "squared"

    def value(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (targets - scores) ** 2

    def slope(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * (scores - targets)

    def curvature(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.full_like(scores, 2.0)

    def dual(self, pull: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return pull * targets - pull**2 / 4

    def best_constant(self, targets: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average(targets, weights=weights))


class Psi(Surrogate):
    """min(1, (1 - yf)+): not convex, and flat where yf < 0."""

    name = "psi"

    def value(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.clip(1 - targets * scores, 0, 1)

    def slope(self, scores: np.ndarray, targets: np.ndarray) -> np.ndarray:
        margins = targets * scores
        return -targets * ((margins >= 0) & (margins < 1))


SURROGATES: dict[str, Surrogate] = {each.name: each for each in (Hinge(), Logistic(), Psi(), Squared())}


def get_surrogate(name: str) -> Surrogate:
    _checks.one_of("surrogate", name, SURROGATES)
    return SURROGATES[name]
