"""The quantities of the paper's Corollaries 1 and 2 and of its Table 1, for a given loss.

How the paper is read where it is ambiguous:

- The norms of P, the matrix of Q's eigenvectors, are operator norms: the largest absolute row sum for
  the infinity-norm and column sum for the 1-norm. `norm="entrywise"` takes the largest absolute entry
  and the sum of all instead. Where eigenvalues repeat, P and so both norms depend on the basis.
- The exponent in K* is 2 / (2 - kappa); the printed 2 / (2 - k) is a slip. k counts from 1.
- M counts the hidden layers and the output layer.
- A logarithm is taken as at least 1, and delta^2 as at most 1, as in Theorem 1.
- Table 1 leaves out constants and logarithms, so it orders upper bounds and not errors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from el_keras import _checks, _memory
from el_keras.losses import QuadraticLoss

__all__ = ["Bound", "Spectrum", "bound", "spectrum"]


@dataclass(frozen=True)
class Spectrum:
    """What the bounds need to know of Q.

    Attributes
    ----------
    eigenvalues : array
        In rising order.
    norm_1 : float
        The 1-norm of the matrix of eigenvectors.
    norm_inf : float
        Its infinity-norm.
    """

    eigenvalues: np.ndarray
    norm_1: float
    norm_inf: float


@dataclass(frozen=True)
class Bound:
    """What the paper's theory says of one problem. The rates are of the regret, up to constants.

    Attributes
    ----------
    effective_dimension : int
        K*.
    rate : float
        delta^(2 mu) of (11) or (12).
    one_hot_rate : float
        (|S| / n)^(mu / (2 - kappa)).
    threshold : float
        Table 1 prefers the embedding learner while K* is at most this.
    """

    effective_dimension: int
    rate: float
    one_hot_rate: float
    threshold: float

    @property
    def verdict(self) -> str:
        """Table 1's choice: "embedding learner" or "one-hot"."""
        return "embedding learner" if self.effective_dimension <= self.threshold else "one-hot"


def spectrum(loss: QuadraticLoss, norm: str = "operator") -> Spectrum:
    """The whole spectrum of a quadratic loss's Q, with its ridge. The time grows as the cube of the items.

    Parameters
    ----------
    loss : quadratic embedding loss
        Such as `Laplacian(graph)`.
    norm : "operator" or "entrywise", default="operator"
        How the norms of the matrix of eigenvectors are read; see the module's notes.
    """
    _checks.one_of("norm", norm, ("operator", "entrywise"))
    if not isinstance(loss, QuadraticLoss):
        raise ValueError(
            f"The theory needs a quadratic loss, such as el.Laplacian(graph); received {loss!r}."
        )
    _memory.require(32 * len(loss.ids) ** 2, f"The spectrum of {len(loss.ids):,} items", "use a subgraph")
    values, vectors = np.linalg.eigh(loss.dense_precision())
    sizes = np.abs(vectors, out=vectors)
    norms = (
        (sizes.sum(axis=0).max(), sizes.sum(axis=1).max())
        if norm == "operator"
        else (sizes.sum(), sizes.max())
    )
    return Spectrum(np.maximum(values, 0), *map(float, norms))


def bound(
    spectrum: Spectrum,
    n: int,
    budget: float,
    *,
    p: int = 1,
    complexity: float = 1.0,
    hidden_layers: Sequence[int] = (),
    smoothness: float = 1.0,
    kappa: float = 1.0,
    mu: float = 0.5,
) -> Bound:
    """Corollary 1, or with `hidden_layers` Corollary 2, and Table 1's verdict.

    Parameters
    ----------
    spectrum : Spectrum
        What the function `spectrum` returned.
    n : int
        The number of labelled samples.
    budget : float
        C, at least U of the best embedding. `loss.value(model.embedding_)` estimates it.
    p : int, default=1
        The best embedding's dimension. One is enough for a linear model with one output.
    complexity : float, default=1
        J of the best classifier, taken as at least 1: the squared norm of beta, or a network's L1 norm.
    hidden_layers : sequence of int
        The widths of a network's hidden layers.
    smoothness : float, default=1
        alpha, the Sobolev smoothness of the best classifier; for a network only.
    kappa : float, default=1
        Of Assumption A2. The default is the hinge's.
    mu : float, default=0.5
        Of Assumption A1. The default is the hinge's.

    Examples
    --------
    >>> import el_keras as el
    >>> complete = spectrum(el.Laplacian(el.Graph(np.ones((200, 200)))), "entrywise")
    >>> bound(complete, n=20, budget=0.1).effective_dimension, bound(complete, n=20, budget=0.1).verdict
    (1, 'embedding learner')
    """
    n, p, budget = _checks.count("n", n), _checks.count("p", p), _checks.positive("budget", budget)
    mu, smoothness = _checks.positive("mu", mu), _checks.positive("smoothness", smoothness)
    if _checks.positive("kappa", kappa, or_zero=True) > 1:
        raise ValueError(f"kappa must lie between 0 and 1; received {kappa!r}.")
    cost, power = max(_checks.positive("complexity", complexity, or_zero=True), 1.0), 1 / (2 - kappa)
    size, norms = len(spectrum.eigenvalues), spectrum.norm_1 * spectrum.norm_inf
    k, scale = np.arange(1, size + 1), budget * spectrum.norm_inf**2
    if len(hidden_layers) == 0:
        effective = int(
            np.sum(spectrum.eigenvalues < 4 * p * cost * scale * (n / ((1 + k) * p)) ** (2 * power))
        )
        free = (effective + 1) * p
        delta = (free / n * _log(n * np.sqrt(p * cost) * (1 + norms) / free)) ** power
        threshold = size / p - 1
    else:
        widths = [p, *(_checks.count("A hidden layer's width", width) for width in hidden_layers), 1]
        layers, weights = len(widths) - 1, sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
        limits = (
            2
            * scale
            * (2 * cost / layers) ** (2 * layers)
            * (n / (layers * (weights + k * p))) ** (2 * power)
        )
        effective = int(np.sum(spectrum.eigenvalues < limits))
        free = weights + effective * p
        delta = (
            free / n * _log(n * (layers + norms) * (2 * cost) ** (2 * layers) / (layers * free))
        ) ** power
        delta += max(np.exp(-layers), weights ** (-smoothness / p) * _log(n / (layers * free)))
        with np.errstate(over="ignore"):
            threshold = float(size - np.power(n / size, p * power / smoothness)) / p
    return Bound(effective, float(min(delta, 1) ** mu), min(size / n, 1) ** (mu * power), threshold)


def _log(value: float) -> float:
    return max(float(np.log(value)), 1.0)
