"""Views of the items by a column of texts: by their words, their letters and their meaning."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.priors.attributes import Described
from el_keras.priors.points import Points
from el_keras.sources.bags import Documents
from el_keras.sources.columns import rarity
from el_keras.sources.encoders import CheckedEncoder
from el_keras.sources.features import Features
from el_keras.sources.items import Items
from el_keras.sources.letters import count_runs
from el_keras.sources.tokens import count_words, tokenize

MOST_TERMS = 1_000_000


class OfTexts(Described):
    def __init__(self, features: Features, items: Items, column: Any) -> None:
        super().__init__(features, items)
        if column not in features.text:
            raise ValueError(f"{column!r} is no text column of {features!r}.")
        self.column = column

    @property
    def columns(self) -> list[Any]:
        return [self.column]

    def texts(self, table: pd.DataFrame) -> list[str]:
        return texts_in(table[self.column])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "column": self.column}


class Words(OfTexts):
    """TF-IDF of the distinct words and pairs of words."""

    @cached_property
    def _documents(self) -> Documents:
        return Documents(self.texts(self.features.table), pairs=True)

    @cached_property
    def _vocabulary(self) -> tuple[list[str], np.ndarray]:
        terms = self._documents.terms(MOST_TERMS)
        return terms, rarity((self._documents.bags(terms) != 0).sum(axis=0), len(self._documents))

    def encode(self, table: Any) -> Points:
        documents = (
            self._documents if table is self.features.table else Documents(self.texts(table), pairs=True)
        )
        terms, weights = self._vocabulary
        return Points.of(thin=documents.bags(terms, rarity=weights))


class Letters(OfTexts):
    """TF-IDF of the runs of letters within words."""

    def _counts(
        self, table: Any, runs: Sequence[str] | None = None
    ) -> tuple[sparse.csr_array, Sequence[str]]:
        """Each distinct word is cut up once."""
        documents = [tokenize(text) for text in self.texts(table)]
        words = list(dict.fromkeys(word for document in documents for word in document))
        in_words, runs = count_runs(words, runs)
        counts = sparse.csr_array(count_words(documents, words) @ in_words)
        counts.data = 1 + np.log(counts.data)
        return counts, runs

    @cached_property
    def _fitted(self) -> tuple[sparse.csr_array, Sequence[str], np.ndarray]:
        counts, runs = self._counts(self.features.table)
        return counts, runs, np.bincount(counts.indices, minlength=counts.shape[1])

    def encode(self, table: Any) -> Points:
        fitted, runs, frequency = self._fitted
        counts = fitted if table is self.features.table else self._counts(table, runs)[0]
        weighted = counts @ sparse.diags_array(rarity(frequency, fitted.shape[0]))
        return Points.split(weighted, frequency / fitted.shape[0]).at_unit_length()


class Meaning(OfTexts):
    """An encoder's vectors at unit length, less their mean. They are kept, since encoding is slow."""

    def __init__(
        self, features: Features, items: Items, column: Any, encoder: CheckedEncoder, vectors: Any = None
    ) -> None:
        super().__init__(features, items, column)
        self.encoder = encoder
        self.vectors = self._vectors(features.table) if vectors is None else vectors
        if self.vectors.ndim != 2 or len(self.vectors) != len(features):
            raise ValueError(
                f"Expected a vector for each of {len(features)} texts; received {self.vectors.shape}."
            )

    def _vectors(self, table: Any) -> np.ndarray:
        """An empty text has no meaning, and lies at the origin."""
        texts = self.texts(table)
        filled = [row for row, text in enumerate(texts) if text.strip()]
        if not filled:
            return np.zeros((len(texts), self.vectors.shape[1] if "vectors" in vars(self) else 1), np.float32)
        found = Points.of(self.encoder.encode([texts[row] for row in filled])).at_unit_length().dense
        vectors = np.zeros((len(texts), found.shape[1]), np.float32)
        vectors[filled] = found
        return vectors

    @cached_property
    def _centre(self) -> np.ndarray:
        return self.vectors.sum(axis=0) / max(int(self.vectors.any(axis=1).sum()), 1)

    def encode(self, table: Any) -> Points:
        vectors = self.vectors if table is self.features.table else self._vectors(table)
        return Points.of((vectors - self._centre) * vectors.any(axis=1, keepdims=True))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "encoder": self.encoder, "vectors": self.vectors}


def texts_in(column: pd.Series) -> list[str]:
    """A gap is an empty text."""
    return ["" if gap else str(text) for text, gap in zip(column, column.isna(), strict=True)]
