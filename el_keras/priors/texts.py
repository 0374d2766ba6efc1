"""Views of the items by a column of texts: by their words and their letters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.data.items import Items
from el_keras.linalg import selector
from el_keras.priors.attributes import Described
from el_keras.priors.columns import rarity
from el_keras.priors.points import Points
from el_keras.words.bags import Documents
from el_keras.words.letters import count_runs
from el_keras.words.tokens import count_words, tokenize

if TYPE_CHECKING:
    from el_keras.sources.features import Features

MOST_TERMS = 1_000_000


class OfTexts(Described):
    def __init__(self, features: Features, items: Items, column: Any) -> None:
        super().__init__(features, items)
        if column not in features.columns:
            raise ValueError(f"{column!r} is no column of {features!r}.")
        self.column = column

    @property
    def columns(self) -> list[Any]:
        return [self.column]

    def texts(self, table: pd.DataFrame) -> list[str]:
        return texts_in(table[self.column])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "column": self.column}


class Words(OfTexts):
    """TF-IDF of the distinct words and pairs of words. `extra` words count too, though no text has them."""

    def __init__(
        self,
        features: Features,
        items: Items,
        column: Any,
        pairs: bool = True,
        tilt: float = 0.0,
        extra: Sequence[str] = (),
    ) -> None:
        super().__init__(features, items, column)
        self.pairs, self.tilt, self.extra = pairs, tilt, list(extra)

    def tilted(self, tilt: float) -> Words:
        """The same with another tilt, sharing all that does not depend on it."""
        other = Words(self.features, self.item_set, self.column, self.pairs, tilt, self.extra)
        vars(other).update({name: getattr(self, name) for name in ("_documents", "vocabulary", "frequency")})
        return other

    @cached_property
    def _documents(self) -> Documents:
        return Documents(self.texts(self.features.table), self.pairs)

    @cached_property
    def vocabulary(self) -> list[str]:
        return list(dict.fromkeys([*self._documents.terms(MOST_TERMS), *self.extra]))

    @cached_property
    def frequency(self) -> np.ndarray:
        return (self._documents.bags(self.vocabulary) != 0).sum(axis=0)

    @cached_property
    def rarity(self) -> np.ndarray:
        return rarity(np.maximum(self.frequency, 1), len(self._documents))

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.vocabulary)}

    def own_bags(self, table: Any) -> tuple[list[str], sparse.csr_array]:
        """The terms of a new table's texts, and their bags over those. An unknown term is as the rarest."""
        documents = Documents(self.texts(table), self.pairs)
        terms, rarest = documents.terms(), self.rarity.max(initial=1.0)
        weights = [
            self.rarity[self._column_of[term]] if term in self._column_of else rarest for term in terms
        ]
        return terms, documents.bags(terms, self.tilt, np.array(weights))

    def encode(self, table: Any) -> Points:
        if table is self.features.table:
            return Points.of(sparse=self._documents.bags(self.vocabulary, self.tilt, self.rarity))
        terms, bags = self.own_bags(table)
        known = [number for number, term in enumerate(terms) if term in self._column_of]
        columns = np.array([self._column_of[terms[number]] for number in known], np.intp)
        return Points.of(sparse=bags[:, known] @ selector(columns, len(self.vocabulary)).T)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pairs": self.pairs, "tilt": self.tilt, "extra": self.extra}


class Letters(OfTexts):
    """TF-IDF of the runs of letters within words."""

    def _counts(
        self, table: Any, runs: Sequence[str] | None = None
    ) -> tuple[sparse.csr_array, Sequence[str]]:
        """Each distinct word is cut up once."""
        rows, distinct = pd.factorize(np.array(self.texts(table), dtype=object))
        documents = [tokenize(text) for text in distinct]
        words = list(dict.fromkeys(word for document in documents for word in document))
        in_words, runs = count_runs(words, runs)
        counts = sparse.csr_array(count_words(documents, words) @ in_words)
        counts.data = 1 + np.log(counts.data)
        return counts[rows], runs

    @cached_property
    def _fitted(self) -> tuple[sparse.csr_array, Sequence[str], np.ndarray]:
        counts, runs = self._counts(self.features.table)
        return counts, runs, np.bincount(counts.indices, minlength=counts.shape[1])

    def encode(self, table: Any) -> Points:
        fitted, runs, frequency = self._fitted
        counts = fitted if table is self.features.table else self._counts(table, runs)[0]
        weighted = counts @ sparse.diags_array(rarity(frequency, fitted.shape[0]))
        return Points.split(weighted, frequency / fitted.shape[0]).at_unit_length()


def texts_in(column: pd.Series) -> list[str]:
    """A gap is an empty text."""
    return ["" if gap else str(text) for text, gap in zip(column, column.isna(), strict=True)]
