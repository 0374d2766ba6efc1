"""The parts of U for a text model. Q^-1 over the terms is a weighted sum of these prior covariances.

A document's vector is its row of B @ X, so the documents' kernel is B Q^-1 B'.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.priors.kernels import Linear
from el_keras.priors.points import Points, View
from el_keras.sources.columns import rarity
from el_keras.sources.graph import Graph, reciprocal
from el_keras.sources.items import Items
from el_keras.sources.letters import count_runs, runs_in
from el_keras.sources.new_items import NewItems
from el_keras.sources.tokens import tokenize
from el_keras.sources.vectors import read_vectors

# Pretrained words beyond the corpus's own, so that a new document's new words still count.
EXTRA_WORDS = 50_000


def as_term(word: Any) -> str:
    text = str(word)
    return text.lower() if text.isascii() and text.isalnum() else " ".join(tokenize(text))


def pretrained_words(vectors: Any, wanted: Iterable[str]) -> dict[str, np.ndarray]:
    """The vectors of the wanted words and the source's first, from a path, mapping or KeyedVectors."""
    wanted = set(wanted)
    if isinstance(vectors, str | PathLike):
        vectors = read_vectors(vectors, wanted, first=EXTRA_WORDS).found
    elif not (isinstance(vectors, Mapping) or hasattr(vectors, "index_to_key")):
        raise ValueError(
            "vectors must be a path, a mapping of words to vectors or KeyedVectors; received "
            f"{type(vectors).__name__}."
        )
    found: dict[str, np.ndarray] = {}
    for number, word in enumerate(getattr(vectors, "index_to_key", vectors)):
        if word in wanted:
            found[word] = vectors[word]
        elif number < EXTRA_WORDS:
            found.setdefault(as_term(word), vectors[word])
    if not wanted.intersection(found):
        raise ValueError("No word of the texts has a pretrained vector.")
    return found


def lexicon_entries(lexicon: Any) -> dict[str, np.ndarray]:
    """A row for each word: its number, or an indicator of its group."""
    if isinstance(lexicon, str | PathLike):
        raise ValueError(
            "lexicon must be a mapping of words to numbers or groups, or lists of words; received a path."
        )
    if not isinstance(lexicon, Mapping):
        groups = list(lexicon)
        groups = [groups] if all(isinstance(word, str) for word in groups) else groups
        lexicon = {word: f"group {number}" for number, group in enumerate(groups) for word in sorted(group)}
    elif all(isinstance(group, list | tuple | set | frozenset) for group in lexicon.values()):
        lexicon = {word: str(name) for name, group in lexicon.items() for word in sorted(group)}
    values = list(lexicon.values())
    if any(isinstance(value, str) for value in values):
        rows = np.array(values, dtype=str)[:, None] == np.unique(np.array(values, dtype=str))
    else:
        rows = np.array(values).reshape(-1, 1)
    if not np.isfinite(rows := rows.astype(np.float64)).all():
        raise ValueError("The lexicon holds a NaN or an infinite value.")
    return dict(zip(map(as_term, lexicon), rows, strict=True))


def _placement(words: Sequence[str], column_of: Mapping[str, int]) -> sparse.csr_array:
    ends = [column_of[word] for word in words], np.arange(len(words))
    return sparse.csr_array((np.ones(len(words)), ends), shape=(len(column_of), len(words)))


class Given(View):
    """Points that were computed elsewhere. It knows nothing of new items."""

    def __init__(self, items: Items, dense: np.ndarray, thin: sparse.csr_array) -> None:
        if not len(items) == len(dense) == thin.shape[0]:
            raise ValueError(f"Expected a point for each of {len(items)} items.")
        self.item_set, self._points = items, Points(dense, thin)

    def fitted_points(self) -> Points:
        return self._points

    def new_points(self, new: NewItems) -> Points:
        dense, thin = self._points.dense, self._points.thin
        return Points.of(np.zeros((len(new), dense.shape[1])), sparse.csr_array((len(new), thin.shape[1])))

    def get_config(self) -> dict[str, Any]:
        return {"items": self.item_set, "dense": self._points.dense, "thin": self._points.thin}


class TermPrior:
    """The covariance F F' of the terms, with F = placement @ values, at unit variance of the documents.

    `prior` is the documents' kernel B F F' B'.
    """

    def __init__(self, bags: sparse.csr_array, items: Items, placement: Any, values: Any = None) -> None:
        self._bags, self._placement = bags, placement
        self._values = sparse.eye_array(placement.shape[1], format="csr") if values is None else values
        documents = bags @ placement @ self._values
        if sparse.issparse(documents):
            filled = np.bincount(documents.tocsr().indices, minlength=documents.shape[1]) / len(items)
            points = Points.split(sparse.csr_array(documents), filled * (len(items) < 30_000))
        else:
            points = Points.of(documents)
        self._variance = points.variance or 1.0
        scale = np.float32(self._variance**-0.5)
        self.prior = Linear(Given(items, scale * points.dense, scale * points.thin))

    @classmethod
    def of_scales(cls, bags: sparse.csr_array, items: Items, scales: np.ndarray) -> TermPrior:
        """Each term moves alone, in proportion to its scale."""
        return cls(bags, items, sparse.diags_array(scales, format="csr"))

    @classmethod
    def of_rows(
        cls,
        bags: sparse.csr_array,
        items: Items,
        rows: Mapping[str, np.ndarray],
        column_of: Mapping[str, int],
        centre: bool,
    ) -> TermPrior:
        """Terms with like rows move together."""
        values = np.array(list(rows.values()), dtype=np.float64)
        if values.ndim != 2 or not np.isfinite(values).all():
            raise ValueError("Word vectors must be finite and all of one length.")
        return cls(bags, items, _placement(list(rows), column_of), values - centre * values.mean(axis=0))

    @classmethod
    def of_graph(
        cls, bags: sparse.csr_array, items: Items, graph: Graph, column_of: Mapping[str, int]
    ) -> TermPrior:
        """F = I + the normalised adjacency: a word shares its embedding with its neighbours."""
        links = graph.weights + graph.weights.T
        scale = sparse.diags_array(reciprocal(np.sqrt(links.sum(axis=1))))
        values = sparse.csr_array(sparse.eye_array(len(graph)) + scale @ links @ scale)
        return cls(bags, items, _placement([as_term(word) for word in graph.ids], column_of), values)

    def factor_scores(self, dual: np.ndarray) -> np.ndarray:
        """F' B' dual."""
        return self._values.T @ (self._placement.T @ (self._bags.T @ dual)) / self._variance

    def kernel_with(self, bag: np.ndarray) -> np.ndarray:
        """The kernel between each document and one more."""
        point = self._values.T @ (self._placement.T @ bag) / self._variance
        return self._bags @ (self._placement @ (self._values @ point))

    def factor(self, terms: int) -> Any:
        """The first rows of F. Pretrained vectors are large, and need no more than single precision."""
        factor = sparse.csr_array(self._placement)[:terms] @ self._values
        return sparse.csr_array(factor) if sparse.issparse(factor) else factor.astype(np.float32)

    def term_scores(self, dual: np.ndarray) -> np.ndarray:
        return self._placement @ (self._values @ self.factor_scores(dual))


@dataclass(frozen=True)
class Spelling:
    """Embeds any word as the sum of the embeddings of its runs of letters, weighted by their rarity."""

    runs: list[str]
    rarity: np.ndarray
    embedding: np.ndarray

    @classmethod
    def of(cls, vocabulary: Sequence[str], bags: sparse.csr_array) -> Spelling:
        """The runs of the words that the bags hold, without their embedding as yet."""
        used = np.unique(bags.indices)
        counts, runs = count_runs([vocabulary[column] for column in used])
        frequency = np.bincount((bags[:, used] @ counts).indices, minlength=len(runs))
        return cls(list(runs), rarity(frequency, bags.shape[0]), np.zeros((len(runs), 0)))

    def factor(self, words: Sequence[str]) -> sparse.csr_array:
        """A row for each word. Runs that no fitted text has count towards its length, as the rarest."""
        counts = count_runs(words, self.runs)[0]
        unseen = np.array([len(runs_in(word)) * (" " not in word) for word in words]) - counts.sum(axis=1)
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
