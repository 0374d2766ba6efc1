"""The advice of a text model, which also speaks of words and of new texts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from el_keras.data.items import Items
from el_keras.estimators.advice import Advice
from el_keras.labelling.explain import Explanation, Output, explanation
from el_keras.labelling.posterior import Posterior
from el_keras.priors.meaning import PriorMean, mean_at
from el_keras.priors.mixture import PriorSum
from el_keras.priors.new_items import NewItems
from el_keras.priors.terms import Spelling
from el_keras.sources.texts import Texts
from el_keras.words.bags import Documents
from el_keras.words.tokens import tokenize

MOST_WORDS = 64  # a text is encoded again for each of its words, unless it has more


class AdviceOnTexts(Advice):
    _source: Texts  # the training texts, then the unlabelled ones
    _names: Items  # by which the advice calls them
    _prior: PriorSum
    _placer: Any
    _text_prior: PriorSum | None
    _mean: PriorMean | None
    _spelling: Spelling | None
    _dual: np.ndarray
    _rarity: np.ndarray
    _intercepts: np.ndarray
    _pairs: bool
    _as_new: Callable[[list[str]], NewItems]
    ids_: list[str]
    embedding_: np.ndarray
    tilt_: float

    @property
    def _compares_wholes(self) -> bool:
        return self._text_prior is not None or self._mean is not None

    def explain(self, id: Any, label: Any = None) -> Explanation:
        """A text's score, split by source, by training text and by word.

        Parameters
        ----------
        id : hashable
            The position or id of a training or unlabelled text, or a new text.
        label : hashable, optional
            As for `EmbeddingClassifierCV.explain`. The result also has a DataFrame `words`.
        """
        self._evidence()
        row = self._row(id)
        return self._explain_text(id if row is None else self._source.texts[row], label)

    def _row(self, item: Any) -> int | None:
        """By id, or by position where the ids are no numbers. None for a string that is a text of its own."""
        named = isinstance(self._names.ids[0], str)
        if isinstance(item, str) and item not in self._names and (not named or len(item.split()) > 1):
            return None
        if named and isinstance(item, int | np.integer) and 0 <= item < len(self._names):
            return int(item)
        return int(self._names.rows([item])[0])

    def _explain_text(self, text: str, label: Any) -> Explanation:
        posterior, scores = self._posterior(), self._scores([text])[0]
        output = Output.of(posterior, scores, label)
        rows = np.union1d(self._samples.rows, np.flatnonzero(output(self._dual)))
        documents = Documents([text], self._pairs)
        terms, effects = self.ids_, output(self.embedding_)
        if self._spelling is not None and (unseen := sorted(set(documents.terms()).difference(terms))):
            guessed = self._spelling.factor(unseen) @ output(self._spelling.embedding)
            terms, effects = terms + unseen, np.concatenate([effects, guessed])
        rarity = np.pad(self._rarity, (0, len(terms) - len(self.ids_)), "maximum")
        bag = documents.bags(terms, self.tilt_, rarity)
        words = {
            terms[term]: weight * effects[term] for term, weight in zip(bag.indices, bag.data, strict=True)
        }
        lines, mean = [], 0.0
        if text.strip():
            # A text that the fit has seen is scored at its last place among the fitted ones.
            places = [row for row, each in enumerate(self._source.texts) if each == text]
            new, place = self._as_new([text]), np.array(places[-1:] or [len(self._source)])
            for title, (weight, prior) in zip(self._titles, self._prior.terms, strict=True):
                whole = prior if places else prior.extended(new)
                lines.append((title, weight * whole.block(rows, place)[:, 0]))
            if self._mean is not None:
                mean = output((self._mean.at(place) if places else self._mean.at_new(new))[0])
            for word, added in self._meaning_by_word(text, output).items():
                words[word] = words.get(word, 0.0) + added
        # A text of which nothing is known has the labels' mean, and not the intercept.
        baseline = output(scores if np.array_equal(scores, self._samples.mean) else self._intercepts)
        dual = output(self._dual)[rows]
        return explanation(
            posterior, output.label, output(scores), baseline, rows, dual, lines, words=words, mean=mean
        )

    def _meaning_by_word(self, text: str, output: Output) -> dict[str, float]:
        """How far the part of the score that comes from whole texts falls without each word."""
        tokens = tokenize(text)
        distinct = list(dict.fromkeys(tokens))
        if not self._compares_wholes or not 1 < len(distinct) <= MOST_WORDS:
            return {}
        variants = [" ".join(token for token in tokens if token != word) for word in [None, *distinct]]
        try:
            whole, *without = output(self._placer.scores(self._as_new(variants)))
        except LookupError:  # an encoder that looks vectors up knows only whole texts
            return {}
        return {word: whole - rest for word, rest in zip(distinct, without, strict=True)}

    def _posterior(self) -> Posterior:
        def scores(rows: np.ndarray) -> np.ndarray:
            return self._prior.product(self._dual, rows) + mean_at(self._mean, rows) + self._intercepts

        evidence = self._evidence()
        return Posterior(
            self._names, prior=lambda: self._prior, scores=scores, texts=self._source.texts, **evidence
        )
