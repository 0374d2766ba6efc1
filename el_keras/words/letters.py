"""Words as the runs of 2 to 5 letters in them, which forgives typing errors and inflection."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from el_keras.words.tokens import count_words

LONG_TEXT = 1500  # characters; in longer texts letters add little to words, and cost much


def runs_in(word: str) -> list[str]:
    """A space marks the word's two ends."""
    marked = f" {word} "
    return [
        marked[start : start + length] for length in range(2, 6) for start in range(len(marked) - length + 1)
    ]


def count_runs(
    words: Sequence[str], runs: Sequence[str] | None = None
) -> tuple[sparse.csr_array, Sequence[str]]:
    """How often each run occurs in each word, and the runs: those given, or all. A pair of words has none."""
    found = [[] if " " in word else runs_in(word) for word in words]
    runs = list(dict.fromkeys(run for each in found for run in each)) if runs is None else runs
    return count_words(found, runs), runs


def are_short(texts: Sequence[str]) -> bool:
    return bool(np.mean([len(text) for text in texts]) < LONG_TEXT)
