"""The multi-word Word2Vec loss (5)."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.data.items import as_list
from el_keras.losses.tuples import TupleLoss, frequencies

FULL_SOFTMAX_LIMIT = 2000
DEFAULT_SAMPLES = 500
_LOGITS_AT_ONCE = 2_000_000


class MultiWord(TupleLoss):
    """The mean vector c of a tuple's first items should predict its last.

    U(X) = sum of w * (logsumexp(X c) - c . x_target). Input and output vectors are tied.

    Parameters
    ----------
    tuples : sequence of (context, ..., context, target) ids, all of one length
        `from_corpus` makes them from sentences.
    weights : array of shape (tuples,), optional
        The default is 1 each.
    ids : sequence of hashable or int, optional
        All items, or their number. The default is those in the tuples.
    samples : int, None or "auto", default="auto"
        Estimate the softmax from this many sampled items, with the log-q correction; None sums over
        all. "auto" draws 500 when there are more than 2,000 items. `value` and `gradient` use one
        fixed sample, and each proximal step draws its own.

    Examples
    --------
    >>> MultiWord.from_corpus([["a", "fine", "film"], ["a", "dull", "film"]]).ids
    ['a', 'fine', 'film', 'dull']
    """

    def __init__(
        self, tuples: Any, weights: Any = None, ids: Any = None, samples: int | str | None = "auto"
    ) -> None:
        super().__init__(tuples, weights, ids)
        if samples == "auto":
            samples = DEFAULT_SAMPLES if len(self.item_set) > FULL_SOFTMAX_LIMIT else None
        self.samples = None if samples is None else _checks.count("samples", samples)
        self._seed = 0

    @classmethod
    def from_corpus(
        cls,
        sentences: Iterable[Sequence[Any]],
        ids: Any = None,
        *,
        window: int = 2,
        min_count: int = 1,
        samples: int | str | None = "auto",
    ) -> MultiWord:
        """Build the loss from lists of tokens: the `window` words before each word predict it.

        Each tuple's weight is its share of all the tuples.

        Parameters
        ----------
        sentences : iterable of lists of tokens
            No window crosses from one into the next.
        ids : sequence of hashable, optional
            The words to embed; all others are dropped first.
        window : int, default=2
            How many words predict the next.
        min_count : int, default=1
            Without `ids`, words seen fewer times are dropped first.
        samples : int, None or "auto", default="auto"
            As for `MultiWord`.
        """
        length = _checks.count("window", window) + 1
        corpus = list(sentences)
        if any(isinstance(sentence, str) for sentence in corpus):
            raise ValueError("Expected each sentence as a list of tokens; received a string. Split it first.")
        if ids is None:
            counts = Counter(word for sentence in corpus for word in sentence)
            ids = [word for word, count in counts.items() if count >= min_count]
        ids = as_list(ids)
        known = set(ids)
        kept = ([word for word in sentence if word in known] for sentence in corpus)
        tuples, weights = frequencies(
            tuple(words[start : start + length]) for words in kept for start in range(len(words) - length + 1)
        )
        if not tuples:
            raise ValueError(f"No sentence has the {length} known words that a window of {window} needs.")
        return cls(tuples, weights, ids, samples)

    @cached_property
    def _context_mean(self) -> sparse.csr_array:
        window = self._tuples.shape[1] - 1
        return self._picker([1 / window] * window + [0])

    def _candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stand for the softmax's sum, and the log of the weight that each carries."""
        size = len(self.item_set)
        if self.samples is None:
            return np.arange(size), np.zeros(size)
        damped = np.bincount(self._tuples[:, -1], self.weights, size) ** 0.75
        proposal = damped + damped.mean() + 1e-300  # half uniform, so that every item can be drawn
        proposal /= proposal.sum()
        draws = np.random.default_rng(self._seed).multinomial(self.samples, proposal)
        rows = np.flatnonzero(draws)
        return rows, np.log(draws[rows] / (self.samples * proposal[rows]))

    def value_and_gradient(self, embedding: np.ndarray) -> tuple[float, np.ndarray]:
        rows, corrections = self._candidates()
        candidates, contexts = embedding[rows], self._context_mean @ embedding
        value, gradient, by_context = 0.0, np.zeros(embedding.shape), np.empty_like(contexts)
        batch = max(1, _LOGITS_AT_ONCE // len(rows))
        for start in range(0, len(contexts), batch):
            part = slice(start, start + batch)
            context, targets, weights = contexts[part], self._tuples[part, -1], self.weights[part]
            own = np.einsum("ij,ij->i", context, embedding[targets])
            # The target's own term is always exact; the candidates stand for all the others.
            logits = context @ candidates.T + corrections - own[:, None]
            logits[targets[:, None] == rows] = -np.inf
            peak = np.maximum(logits.max(axis=1), 0)
            shares = np.exp(logits - peak[:, None])
            total = shares.sum(axis=1) + np.exp(-peak)
            value += weights @ (peak + np.log(total))
            shares *= (weights / total)[:, None]
            missed = shares.sum(axis=1, keepdims=True)
            gradient[rows] += shares.T @ context
            np.subtract.at(gradient, targets, missed * context)
            by_context[part] = shares @ candidates - missed * embedding[targets]
        return float(value), gradient + self._context_mean.T @ by_context

    def resampled(self, seed: int) -> MultiWord:
        redrawn = copy.copy(self)
        redrawn._seed, redrawn._context_mean = seed, self._context_mean
        return redrawn

    def _options(self) -> dict[str, Any]:
        return {"samples": self.samples}
