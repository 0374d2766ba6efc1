"""What is known of words beforehand: pretrained vectors, a lexicon, or links between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.linalg import reciprocal, selector
from el_keras.words.tokens import tokenize
from el_keras.words.vectors import read_vectors

# Pretrained words beyond the corpus's own, so that a new document's new words still count.
EXTRA_WORDS = 50_000


@dataclass(frozen=True)
class WordTable:
    """A row for each word. Words with like rows move together."""

    words: list[str]
    values: Any  # dense or sparse

    @classmethod
    def of_vectors(cls, vectors: Any, texts: Iterable[str]) -> WordTable:
        table = cls._of_rows(pretrained_words(vectors, (word for text in texts for word in tokenize(text))))
        return cls(table.words, table.values - table.values.mean(axis=0))

    @classmethod
    def of_lexicon(cls, lexicon: Any) -> WordTable:
        return cls._of_rows(lexicon_entries(lexicon))

    @classmethod
    def of_links(cls, words: Sequence[Any], weights: sparse.csr_array) -> WordTable:
        """I + the normalised adjacency: a word shares its embedding with its neighbours."""
        links = weights + weights.T
        scale = sparse.diags_array(reciprocal(np.sqrt(links.sum(axis=1))))
        return cls(
            list(map(as_term, words)), sparse.csr_array(sparse.eye_array(len(words)) + scale @ links @ scale)
        )

    @classmethod
    def _of_rows(cls, rows: Mapping[str, np.ndarray]) -> WordTable:
        values = np.array(list(rows.values()) or np.zeros((0, 1)), dtype=np.float64)
        if values.ndim != 2 or not np.isfinite(values).all():
            raise ValueError("Word vectors must be finite and all of one length.")
        return cls(list(rows), (values / (np.abs(values).max(initial=0) or 1)).astype(np.float32))

    def placement(self, vocabulary: Sequence[str]) -> sparse.csr_array:
        """A row for each term of the vocabulary, which has all these words, and a column for each word."""
        row_of = {term: row for row, term in enumerate(vocabulary)}
        return selector(np.array([row_of[word] for word in self.words]), len(vocabulary))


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
