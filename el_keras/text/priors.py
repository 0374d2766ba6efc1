"""The parts of U for a text model. Q^-1 over the terms is a weighted sum of these prior covariances.

A document's vector is its row of B @ X, so the documents' kernel is B Q^-1 B'.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.sources.graph import Graph, reciprocal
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


class Factor:
    """The covariance F F', with F = placement @ values. `documents` is B F, at unit mean variance."""

    def __init__(
        self, words: Sequence[str], values: Any, column_of: Mapping[str, int], bags: sparse.csr_array
    ) -> None:
        self._placement, self._values = _placement(words, column_of), values
        documents = bags @ self._placement @ values
        variance = (documents * documents).sum() / bags.shape[0] - np.sum(documents.mean(axis=0) ** 2)
        self._scale = 1 / np.sqrt(variance) if variance > 1e-12 else 0.0
        self.documents = documents * self._scale

    @classmethod
    def of_rows(
        cls,
        rows: Mapping[str, np.ndarray],
        column_of: Mapping[str, int],
        bags: sparse.csr_array,
        centre: bool,
    ) -> Factor:
        values = np.array(list(rows.values()), dtype=np.float64)
        if values.ndim != 2 or not np.isfinite(values).all():
            raise ValueError("Word vectors must be finite and all of one length.")
        return cls(list(rows), values - centre * values.mean(axis=0), column_of, bags)

    @classmethod
    def of_graph(cls, graph: Graph, column_of: Mapping[str, int], bags: sparse.csr_array) -> Factor:
        """F = I + the normalised adjacency: a word shares its embedding with its neighbours."""
        links = graph.weights + graph.weights.T
        scale = sparse.diags_array(reciprocal(np.sqrt(links.sum(axis=1))))
        values = sparse.csr_array(sparse.eye_array(len(graph)) + scale @ links @ scale)
        return cls([as_term(word) for word in graph.ids], values, column_of, bags)

    def term_scores(self, dual: np.ndarray) -> np.ndarray:
        return self._placement @ (self._values @ (self.documents.T @ dual)) * self._scale


def count_ratios(present: sparse.csr_array, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """log of how much more often each term occurs in a class than outside it, adding one to each count."""
    inside, outside = (present.T @ (weights * (side * targets > 0)) + 1 for side in (1, -1))
    return np.log(inside / inside.sum(axis=0) * outside.sum(axis=0) / outside)
