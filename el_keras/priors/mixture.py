"""The weighted sum of priors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras._memory import chunks
from el_keras.data.items import Items
from el_keras.linalg import selector, total
from el_keras.priors.base import IN_CACHE, Operator, Prior, blocks_of
from el_keras.priors.diffusion import Filter
from el_keras.priors.kernels import KernelSum, Linear, Radial
from el_keras.priors.new_items import AtNew, NewItems


class PriorSum(Prior):
    """K = sum of w_m K_m over the union of the priors' items."""

    def __init__(self, terms: Sequence[tuple[float, Prior]]) -> None:
        self.item_set = reduce(Items.union, (prior.item_set for _, prior in terms))
        self.terms: list[tuple[float, Any]] = [
            (_checks.positive("A weight", weight), prior.on_items(self.item_set)) for weight, prior in terms
        ]

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        result = np.zeros((len(rows), len(columns)), np.float32 if len(rows) > 2000 else np.float64)
        weights, priors = zip(*_merged(self.terms), strict=True)
        for weight, block in zip(weights, blocks_of(priors, rows, columns), strict=True):
            for part in chunks(len(rows), len(columns), IN_CACHE):
                result[part] += block[part] if weight == 1 else weight * block[part]
        return result

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return total(weight * prior.product(weights, rows) for weight, prior in _merged(self.terms))

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        """The priors that would each hold a dense block hold one between them."""
        dense = [term for term in self.terms if term[1].holds_block(len(rows))]
        others = [term for term in self.terms if not term[1].holds_block(len(rows))]
        operators = [(weight, prior.operator(rows, rough)) for weight, prior in _merged(others)]
        if dense:
            operators.append((1.0, Prior.operator(PriorSum(dense), rows, rough)))
        return lambda weights: total(weight * multiply(weights) for weight, multiply in operators)

    def at_new(self, weights: np.ndarray) -> AtNew:
        products = [(weight, prior.at_new(weights)) for weight, prior in self.terms]
        return lambda new: total(weight * product(new) for weight, product in products)

    def extended(self, new: NewItems) -> Prior:
        return PriorSum([(weight, prior.extended(new)) for weight, prior in self.terms])

    @property
    def column_cost(self) -> float:
        return max(prior.column_cost for _, prior in self.terms)

    def coupling(self) -> sparse.csr_array:
        matrices = [prior.coupling() for _, prior in self.terms]
        return total({id(matrix): matrix for matrix in matrices}.values())

    def get_config(self) -> dict[str, Any]:
        return {"terms": self.terms}


class RidgedSum(PriorSum):
    """K = sum of w_m K_m + ridge * I. The ridge belongs to the known items alone."""

    def __init__(self, terms: Sequence[tuple[float, Prior]], ridge: float) -> None:
        super().__init__(terms)
        self.ridge = ridge

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        block = super().block(rows, columns)
        block[rows[:, None] == columns] += self.ridge
        return block

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return super().product(weights, rows) + self.ridge * (weights if rows is None else weights[rows])

    def holds_block(self, size: int) -> bool:
        return False

    def operator(self, rows: np.ndarray, rough: bool) -> Operator:
        shared, spread = super().operator(rows, rough), selector(rows, len(self.item_set))
        own = self.ridge * spread.T @ spread
        return lambda weights: shared(weights) + own @ weights


def _merged(terms: Sequence[tuple[float, Prior]]) -> list[tuple[float, Prior]]:
    """The same sum, with those terms as one that can share their work."""
    groups: dict[tuple[Any, Any], list[tuple[float, Prior]]] = {}
    for number, (weight, prior) in enumerate(terms):
        key: tuple[Any, Any] = None, number
        if isinstance(prior, Filter):
            key = Filter.summed, prior.links
        elif isinstance(prior, Linear | Radial):
            key = KernelSum, prior.points_key
        groups.setdefault(key, []).append((weight, prior))
    return [group[0] if len(group) == 1 else (1.0, add(group)) for (add, _), group in groups.items()]
