"""From raw text to words and their counts."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import regex
from scipy import sparse

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+"
_TOKEN = regex.compile(rf"{_WORD}(?:'{_WORD})*|[^\s\p{{C}}]\p{{M}}*", regex.V1)


def count_words(documents: Sequence[Sequence[str]], vocabulary: Sequence[str]) -> sparse.csr_array:
    """How often each word of the vocabulary occurs in each document."""
    column_of = {word: column for column, word in enumerate(vocabulary)}
    columns = [[column_of[word] for word in document if word in column_of] for document in documents]
    starts = np.cumsum([0, *map(len, columns)])
    flat = np.fromiter((column for row in columns for column in row), dtype=np.int32, count=starts[-1])
    counts = sparse.csr_array((np.ones(len(flat)), flat, starts), shape=(len(documents), len(vocabulary)))
    counts.sum_duplicates()
    return counts


def tokenize(text: str) -> list[str]:
    """Words in any script, folded to lower case; each punctuation mark and symbol is a token too.

    Scripts that are written without spaces are split into characters, so that their pairs stand for words.
    """
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'"))
