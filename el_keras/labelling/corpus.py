"""What a text model keeps of its texts, from which the advice rebuilds K when it is first asked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.priors.base import Prior
from el_keras.priors.terms import TermPrior
from el_keras.sources.bags import Documents
from el_keras.sources.items import Items


@dataclass(frozen=True)
class TermFactor:
    """A part of U that embeds terms. Their covariance is F F', and `factor` is F for the first terms."""

    title: str
    weight: float
    factor: Any  # sparse or dense


@dataclass(frozen=True)
class Corpus:
    """The training texts, then the unlabelled ones."""

    items: Items
    texts: list[str]
    factors: list[TermFactor]

    def kernels(self, vocabulary: Sequence[str], rarity: np.ndarray, tilt: float, pairs: bool) -> TermKernels:
        """They are made at the first call, and kept."""
        if "_kernels" not in vars(self):
            bags = Documents(self.texts, pairs).bags(vocabulary, tilt, rarity)
            vars(self)["_kernels"] = TermKernels(self, bags)
        return vars(self)["_kernels"]

    def row(self, item: Any) -> int | None:
        """By id, or by position where the ids are no numbers. None for a string that is a text of its own."""
        named = isinstance(self.items.ids[0], str)
        if isinstance(item, str) and item not in self.items and (not named or len(item.split()) > 1):
            return None
        if named and isinstance(item, int | np.integer) and 0 <= item < len(self.texts):
            return int(item)
        return int(self.items.rows([item])[0])


class TermKernels:
    """The kernels of a corpus's factors, given its bags of terms."""

    def __init__(self, corpus: Corpus, bags: sparse.csr_array) -> None:
        self._factors, items = corpus.factors, Items(len(corpus.texts))
        self._priors = [
            TermPrior(
                bags, items, sparse.eye_array(bags.shape[1], each.factor.shape[0], format="csr"), each.factor
            )
            for each in corpus.factors
        ]

    @property
    def terms(self) -> Sequence[tuple[float, Prior]]:
        return [(each.weight, made.prior) for each, made in zip(self._factors, self._priors, strict=True)]

    def lines(self, bag: sparse.csr_array, rows: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """Each part's title, and its weighted kernel between one more text and these."""
        return [
            (each.title, each.weight * made.kernel_with(bag.toarray()[0])[rows])
            for each, made in zip(self._factors, self._priors, strict=True)
        ]
