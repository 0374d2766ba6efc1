"""The loss whose prior is a weighted sum of priors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.data.items import Items
from el_keras.losses.base import EmbeddingLoss
from el_keras.losses.covariance import CovarianceLoss
from el_keras.losses.quadratic import LossPrior, QuadraticLoss, as_prior
from el_keras.priors.base import Prior
from el_keras.priors.mixture import PriorSum, RidgedSum

RIDGE = 0.01


class Mixture(CovarianceLoss):
    """Any of several sources may explain the embedding: K = sum of w_m K_m.

    U(X) is then the least sum of U_m(X_m) / w_m over all ways to write X as a sum of X_m. A sum of losses,
    written with `+`, adds the Q's instead, and asks the embedding to suit every source.

    Parameters
    ----------
    terms : list of (weight, prior or quadratic loss)
        Their items are matched by id. A loss gives its Q^-1, without its pretrained vectors.
    ridge : float, optional
        Added to the diagonal of K, which must be invertible. The default is a hundredth of the mean
        variance of the priors that are not losses.

    Examples
    --------
    >>> import el_keras as el
    >>> graph = el.Graph.from_edges([("a", "b"), ("b", "c")])
    >>> loss = Mixture([(2.0, el.Laplacian(graph)), (0.5, el.Context(graph))])
    >>> el.EmbeddingRegressor(loss).fit(["a", "c"], [0.0, 10.0]).predict(["b"]).round(3).tolist()
    [5.0]
    """

    def __init__(self, terms: Sequence[tuple[float, Any]], ridge: float | None = None) -> None:
        if not isinstance(terms, Sequence) or not terms or not all(map(_is_term, terms)):
            raise ValueError(f"Expected pairs of a weight and a prior or quadratic loss; received {terms!r}.")
        self._sum = PriorSum([(weight, as_prior(part)) for weight, part in terms])
        self.item_set = self._sum.item_set
        self.terms: list[tuple[float, Any]] = [
            (weight, prior.loss if isinstance(prior, LossPrior) else prior)
            for weight, prior in self._sum.terms
        ]
        self._ridge = None if ridge is None else _checks.positive("ridge", ridge, or_zero=True)

    def __repr__(self) -> str:
        if len(self.terms) > 3:
            return f"Mixture({len(self.item_set)} items, {len(self.terms)} parts)"
        return "Mixture(" + ", ".join(f"{weight:.3g} * {prior!r}" for weight, prior in self.terms) + ")"

    @cached_property
    def ridge(self) -> float:
        bare = [term for term in self.terms if not isinstance(term[1], EmbeddingLoss)]
        if self._ridge is not None or not bare:
            return self._ridge or 0.0
        rows = np.arange(0, len(self.item_set), 1 + len(self.item_set) // 64)
        return RIDGE * (float(PriorSum(bare).block(rows, rows).diagonal().mean()) or 1.0)

    @cached_property
    def covariance(self) -> Prior:
        return RidgedSum(self._sum.terms, self.ridge)

    def coupling(self) -> sparse.csr_array:
        return self._sum.coupling()

    def widened(self, items: Items) -> Mixture:
        return Mixture([(weight, prior.on_items(items)) for weight, prior in self.terms], self.ridge)

    def get_config(self) -> dict[str, Any]:
        return {"terms": self.terms, "ridge": self.ridge}


def _is_term(term: object) -> bool:
    return isinstance(term, Sequence) and len(term) == 2 and isinstance(term[1], Prior | QuadraticLoss)


def as_loss(source: Any) -> EmbeddingLoss:
    """A loss as it is, and a prior as the loss that it stands for."""
    if isinstance(source, EmbeddingLoss):
        return source
    if isinstance(source, Prior):
        return Mixture([(1.0, source)])
    raise ValueError(
        f"Expected an embedding loss such as el.Laplacian(graph), or an el.Prior; received "
        f"{type(source).__name__}."
    )


def parts_of(loss: Any) -> list[tuple[float, Any]]:
    """The weighted priors of a mixture, and of the mixtures within it. Another loss is its only part."""
    if not isinstance(loss, Mixture):
        return [(1.0, loss.prior if isinstance(loss, QuadraticLoss) else loss)]
    return [(weight * inner, prior) for weight, part in loss.terms for inner, prior in parts_of(part)]


def ridge_of(loss: Any) -> float:
    """What K has on its diagonal beyond `parts_of`."""
    if not isinstance(loss, Mixture):
        return 0.0
    return loss.ridge + sum(weight * ridge_of(part) for weight, part in loss.terms)
