"""Views of texts as the sums of their terms' vectors.

A text's vector is its row of B @ X, for its bag B. If the terms' prior covariance is F F', the texts' is the
linear kernel of the points B F.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.linalg import reciprocal
from el_keras.priors.columns import rarity
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Derived, Points
from el_keras.priors.texts import Words
from el_keras.words.letters import count_runs, numbers_of_runs

_MOST_DENSE = 30_000  # texts whose common terms are held as dense columns


class Terms(Derived):
    """The points B F at unit variance, with F = placement @ values."""

    view: Words

    def __init__(self, view: Words, placement: sparse.csr_array, values: Any = None) -> None:
        super().__init__(view)
        if values is not None and values.shape[0] != placement.shape[1]:
            raise ValueError(
                f"Expected a row for each of {placement.shape[1]} words; received {values.shape}."
            )
        self.placement, self.values = placement, values

    @classmethod
    def scaled(cls, view: Words, scales: np.ndarray) -> Terms:
        """Each term moves alone, in proportion to its scale."""
        return cls(view, sparse.diags_array(scales.astype(np.float32), format="csr"))

    def _sums(self, bags: sparse.csr_array) -> Any:
        return bags @ self.placement if self.values is None else bags @ self.placement @ self.values

    @cached_property
    def _fitted(self) -> tuple[Points, np.ndarray, np.float32]:
        """The points, the share of them that has each column, and the factor that gave unit variance."""
        sums, size = self._sums(self.view.points.sparse), len(self.item_set)
        filled = np.zeros(sums.shape[1])
        if sparse.issparse(sums) and size < _MOST_DENSE:
            filled = np.bincount(sums.indices, minlength=sums.shape[1]) / size
        points = _split(sums, filled)
        scale = np.float32((points.variance or 1.0) ** -0.5)
        return Points(scale * points.dense, scale * points.sparse), filled, scale

    def fitted_points(self) -> Points:
        return self._fitted[0]

    def derive(self, points: Points) -> Points:
        return self._points_of(self._sums(points.sparse))

    def _points_of(self, sums: Any) -> Points:
        return _split(self._fitted[2] * sums, self._fitted[1])

    def factor_scores(self, dual: np.ndarray) -> np.ndarray:
        """F' B' dual, in the units of the kernel."""
        scores = self.placement.T @ (self.view.points.sparse.T @ dual) * float(self._fitted[2]) ** 2
        return scores if self.values is None else self.values.T @ scores

    def term_scores(self, dual: np.ndarray) -> np.ndarray:
        """What each term adds to a text's K @ dual, for each unit of its weight in the bag."""
        scores = self.factor_scores(dual)
        return self.placement @ (scores if self.values is None else self.values @ scores)

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view, "placement": self.placement, "values": self.values}


class Spelled(Terms):
    """Words that share runs of letters move together, so that a word which no fitted text has counts too."""

    def __init__(self, view: Words) -> None:
        self.view, self.item_set, self.values = view, view.item_set, None

    @cached_property
    def _spelled(self) -> tuple[Spelling, sparse.csr_array]:
        return Spelling.of(self.view.vocabulary, self.view.points.sparse)

    @property
    def spelling(self) -> Spelling:
        return self._spelled[0]

    @property
    def placement(self) -> sparse.csr_array:
        return self._spelled[1]

    def new_points(self, new: NewItems) -> Points:
        def encode(table: Any) -> Points:
            terms, bags = self.view.own_bags(table)
            return self._points_of(bags @ self.spelling.factor(terms))

        return self.view.described(new, encode, self)

    def get_config(self) -> dict[str, Any]:
        return {"view": self.view}


def _split(sums: Any, filled: np.ndarray) -> Points:
    return Points.split(sparse.csr_array(sums), filled) if sparse.issparse(sums) else Points.of(sums)


@dataclass(frozen=True)
class Spelling:
    """Embeds any word as the sum of the embeddings of its runs of letters, weighted by their rarity."""

    runs: list[str]
    rarity: np.ndarray
    embedding: np.ndarray

    @classmethod
    def of(cls, vocabulary: Sequence[str], bags: sparse.csr_array) -> tuple[Spelling, sparse.csr_array]:
        """The runs of the words that the bags hold, without their embedding as yet, and the words' factor."""
        counts, runs = count_runs(vocabulary)
        frequency = np.bincount((bags @ counts).indices, minlength=len(runs))
        used = np.flatnonzero(frequency)
        spelling = cls(
            [runs[run] for run in used.tolist()],
            rarity(frequency[used], bags.shape[0]),
            np.zeros((len(used), 0)),
        )
        return spelling, spelling.factor(vocabulary, counts[:, used]).astype(np.float32)

    def factor(self, words: Sequence[str], counts: sparse.csr_array | None = None) -> sparse.csr_array:
        """A row for each word. Runs that no fitted text has count towards its length, as the rarest."""
        counts = count_runs(words, self.runs)[0] if counts is None else counts
        unseen = numbers_of_runs(words) - counts.sum(axis=1)
        weighted = counts @ sparse.diags_array(self.rarity)
        lengths = np.sqrt(weighted.power(2).sum(axis=1) + unseen * self.rarity.max(initial=1) ** 2)
        return sparse.csr_array(sparse.diags_array(reciprocal(lengths)) @ weighted)


def count_ratios(present: sparse.csr_array, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """log of how much more often each term occurs in a class than outside it, adding one to each count."""
    inside, outside = (present.T @ (weights * (side * targets > 0)) + 1 for side in (1, -1))
    return np.log(inside / inside.sum(axis=0) * outside.sum(axis=0) / outside)


def unevenness(present: sparse.csr_array, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each term, the size of its count ratio in the class where that is largest."""
    ratios = (np.abs(count_ratios(present, column, weights / weights.mean())) for column in targets.T)
    return reduce(np.maximum, ratios)
