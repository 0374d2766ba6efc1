"""The ordinal embedding loss (4)."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.losses.tuples import TupleLoss, frequencies


class Ordinal(TupleLoss):
    """In each triplet (u1, u2, u3), u2 should lie nearer to u3 than u1 does.

    U(X) = sum of w * (1 + z / margin)+, with z = |x2 - x3|^2 - |x1 - x3|^2. This hinge bounds
    from above the indicator of z >= 0 that the paper prints, which `violations` reports.

    Parameters
    ----------
    triplets : sequence of (farther, nearer, reference) ids
        In the order of (4). `from_comparisons` takes the order in which people usually write them.
    weights : array of shape (triplets,), optional
        The default is 1 each.
    ids : sequence of hashable or int, optional
        All items, or their number. The default is those in the triplets.
    margin : float, default=1
        The gap in squared distance beyond which a triplet costs nothing.

    Examples
    --------
    >>> loss = Ordinal.from_comparisons([("cat", "dog", "car")], ids=["cat", "dog", "car"])
    >>> loss.violations([[0.0], [1.0], [5.0]]), loss.violations([[0.0], [5.0], [1.0]])
    (0.0, 1.0)
    """

    def __init__(self, triplets: Any, weights: Any = None, ids: Any = None, margin: float = 1.0) -> None:
        super().__init__(triplets, weights, ids)
        if self._tuples.shape[1] != 3:
            raise ValueError(f"Expected triplets; received tuples of {self._tuples.shape[1]} ids.")
        self.margin = _checks.positive("margin", margin)

    @classmethod
    def from_comparisons(cls, comparisons: Iterable[Any], ids: Any = None, margin: float = 1.0) -> Ordinal:
        """Build the loss from rows (a, b, c) that say: a is more like b than like c.

        Each triplet's weight is its share of all the comparisons.

        Parameters
        ----------
        comparisons : iterable or DataFrame of (a, b, c) ids
            One that is repeated counts more.
        ids : sequence of hashable or int, optional
            As for `Ordinal`.
        margin : float, default=1
            As for `Ordinal`.
        """
        rows = comparisons.to_numpy() if hasattr(comparisons, "to_numpy") else comparisons
        return cls(*frequencies(tuple(row)[::-1] for row in rows), ids=ids, margin=margin)

    def violations(self, embedding: np.ndarray) -> float:
        """The paper's form of the loss: the total weight of the triplets in the wrong order.

        Parameters
        ----------
        embedding : array of shape (items, p)
            X, with a row for each of `ids`.
        """
        return float(self.weights @ (self._gaps(self._checked(embedding))[0] >= 0))

    @cached_property
    def _differences(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        return self._picker([0, 1, -1]), self._picker([1, 0, -1])

    def _gaps(self, embedding: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        near, far = (difference @ embedding for difference in self._differences)
        return (near**2).sum(axis=1) - (far**2).sum(axis=1), near, far

    def value_and_gradient(self, embedding: np.ndarray) -> tuple[float, np.ndarray]:
        gaps, near, far = self._gaps(embedding)
        hinge = np.maximum(1 + gaps / self.margin, 0)
        slope = (2 * self.weights * (hinge > 0) / self.margin)[:, None]
        to_near, to_far = self._differences
        return float(self.weights @ hinge), to_near.T @ (slope * near) - to_far.T @ (slope * far)

    def _options(self) -> dict[str, Any]:
        return {"margin": self.margin}
