"""From texts to B, the matrix that makes the documents' vectors of their terms' vectors."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, pairwise, repeat

import numpy as np
from scipy import sparse

from el_keras.linalg import reciprocal
from el_keras.words.tokens import tokenize


class Documents:
    """Each text's distinct terms: its words and, written with a space between, pairs of neighbouring words.

    A term's place runs from 0 at the start of its text to 1 at the end.
    """

    def __init__(self, texts: Sequence[str], pairs: bool) -> None:
        numbers: dict[str, int] = defaultdict(count().__next__)
        columns, places = [np.zeros(0, np.int32)], [np.zeros((2, 0), np.float32)]
        earlier: dict[str, int] = {}
        for text in texts:
            if (first_use := earlier.setdefault(text, len(columns))) < len(columns):
                columns.append(columns[first_use])
                places.append(places[first_use])
                continue
            words = tokenize(text)
            terms = [*words, *(map(" ".join, pairwise(words)) if pairs else ())]
            place = np.concatenate([np.arange(len(words)) + 0.5, np.arange(1, len(words))]) / (
                len(words) or 1
            )
            found = np.fromiter(map(numbers.__getitem__, terms), np.int32, len(terms))
            distinct, first = np.unique(found, return_index=True)
            last = len(found) - 1 - np.unique(found[::-1], return_index=True)[1]
            columns.append(distinct)
            places.append(place[[first, last]].astype(np.float32))
        starts = np.cumsum([len(each) for each in columns])
        self._numbers, self._starts = dict(numbers), starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
        self._columns, (self._first, self._last) = np.concatenate(columns), np.hstack(places)
        self._looked_up: tuple[Sequence[str] | None, np.ndarray] = None, np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._starts) - 1

    def terms(self, most: int | None = None, least_texts: int = 1) -> list[str]:
        """In the order of their first use; the `most` that are in the most texts, if there are more."""
        frequency, terms = np.bincount(self._columns), list(self._numbers)
        kept = np.sort(np.argsort(-frequency, kind="stable")[:most])
        return [terms[number] for number in kept[frequency[kept] >= least_texts]]

    def bags(
        self, vocabulary: Sequence[str], tilt: float = 0.0, rarity: np.ndarray | None = None
    ) -> sparse.csr_array:
        """A term weighs exp(tilt * place), at the best of its places.

        A row has unit length, counting the terms that the vocabulary lacks. A `rarity` for each term of
        the vocabulary multiplies its weight; other terms count as the rarest.
        """
        place = self._last - 1 if tilt > 0 else self._first  # so that no weight overflows
        weights = sparse.csr_array(
            (np.exp(tilt * place.astype(np.float64)), self._columns, self._starts),
            shape=(len(self), len(self._numbers) + 1),
        )
        absent = len(self._numbers)  # the last column, which is empty
        if self._looked_up[0] is not vocabulary:  # looking a million terms up takes longer than all the rest
            found = map(self._numbers.get, vocabulary, repeat(absent))
            self._looked_up = vocabulary, np.fromiter(found, np.int64, len(vocabulary))
        columns = self._looked_up[1]
        factors = np.full(absent + 1, 1.0 if rarity is None else rarity.max(initial=1.0))
        factors[columns] = 1.0 if rarity is None else rarity
        weights = weights @ sparse.diags_array(factors)
        scale = sparse.diags_array(reciprocal(np.sqrt(weights.power(2).sum(axis=1))))
        bags = sparse.csr_array(scale @ weights[:, columns])
        bags.sort_indices()
        return bags
