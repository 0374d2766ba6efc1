"""Words as the runs of 2 to 5 letters in them, which forgives typing errors and inflection."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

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
    found = [run for word in words if " " not in word for run in runs_in(word)]
    if runs is None:
        columns, distinct = pd.factorize(np.array(found, dtype=object))
        runs = distinct.tolist()
    else:
        columns = pd.Index(runs, dtype=object).get_indexer(pd.Index(found, dtype=object))
    rows, known = np.repeat(np.arange(len(words)), numbers_of_runs(words)), columns >= 0
    return sparse.csr_array(
        (np.ones(known.sum()), (rows[known], columns[known])), (len(words), len(runs))
    ), runs


def numbers_of_runs(words: Sequence[str]) -> np.ndarray:
    lengths = np.array([-2 if " " in word else len(word) for word in words], np.int64)
    return np.maximum(lengths[:, None] + 3 - np.arange(2, 6), 0).sum(axis=1)


def are_short(texts: Sequence[str]) -> bool:
    return bool(np.mean([len(text) for text in texts]) < LONG_TEXT)
