"""Embedding learning on raw texts."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from el_keras import _checks
from el_keras._progress import stages
from el_keras.data.items import Items
from el_keras.data.labels import class_samples
from el_keras.encoders.checked import as_encoders
from el_keras.estimators.base import ScoreClassifier, seed_of
from el_keras.estimators.extension import TextPlacer
from el_keras.estimators.fitting import Predictor
from el_keras.estimators.history import History
from el_keras.estimators.text_updating import UpdatingTexts
from el_keras.estimators.tuning import Learner, record
from el_keras.learn.calibration import Calibration
from el_keras.learn.kept import Kept
from el_keras.learn.learn import Learned, learn
from el_keras.learn.plan import Plan
from el_keras.priors.base import Prior
from el_keras.priors.kernels import Linear
from el_keras.priors.mixture import PriorSum
from el_keras.priors.new_items import NewItems
from el_keras.priors.terms import Spelled, Terms
from el_keras.sources.features import Features
from el_keras.sources.meaning_parts import check_descriptions
from el_keras.sources.texts import Texts, as_texts
from el_keras.surrogates import Squared
from el_keras.words.bags import Documents
from el_keras.words.tokens import tokenize

_OF_THE_SOURCE = (
    "vectors",
    "lexicon",
    "encoder",
    "descriptions",
    "word_graphs",
    "count_ratios",
    "pairs",
    "tilt",
)


class TextEmbeddingClassifier(UpdatingTexts, ScoreClassifier, TransformerMixin, BaseEstimator):
    """Classifies texts by their words, their letters and, with an encoder, their meaning; nothing to tune.

    It is `EmbeddingClassifierCV` on `Texts`, with strings in place of ids.

    It learns embeddings of words and word pairs together with a linear classifier. A document's vector is
    the sum of its distinct terms' vectors, with weights that grow with their rarity and whose squares sum
    to one, plus what its likeness to the fitted texts adds. The share of each part of U, the strength, the
    tilt and the threshold are learned as in `EmbeddingClassifierCV`, whose attributes `strength_`,
    `additions_`, `best_score_`, `score_interval_`, `held_out_by_`, `constant_score_` and `cv_results_` it
    also has.

    Parameters
    ----------
    vectors : path, mapping or gensim KeyedVectors, optional
        Words with like vectors get like embeddings. A path is a word2vec or GloVe file.
    lexicon : mapping or lists of words, optional
        Words with a number, such as {"good": 1, "bad": -1}, or in groups, such as (good words,
        bad words). They move together.
    encoder : TextEncoder, name or object with `.encode(list of str)`, or a list of them, optional
        Texts of like meaning get like vectors. For English we recommend "intfloat/e5-base-v2". Without one,
        nothing is downloaded.
    descriptions : dict or False, optional
        What each class is about, such as {"refund": "asks for money back"}. A text that the encoder finds
        like a description starts out in that class, as far as the labels agree. A described class needs no
        label, and with two of them `fit([], [], unlabelled=texts)` needs none at all. A class without a
        description goes by its name if that is words; False leaves the names unread.
    word_graphs : Graph or list of Graph, optional
        Graphs whose ids are words. Linked words move together.
    count_ratios : bool, default=True
        Let a term move the more, the more unevenly it occurs among the training classes.
    pairs : bool, default=True
        Embed pairs of neighbouring words too.
    tilt : float or "auto", default="auto"
        A term at the end of a document weighs exp(tilt) times as much as one at its start.
        "auto" chooses among 0, 1 and -1.
    scoring : str or callable, default="accuracy"
        As for `EmbeddingClassifierCV`.
    cv : None, int, splitter or list of (train, held-out) positions, default=None
        As for `EmbeddingClassifierCV`.
    class_weight : dict or "balanced", optional
        As for `EmbeddingClassifierCV`.
    random_state : int, RandomState or None, default=0
        As for `EmbeddingClassifierCV`.
    verbose : bool, default=False
        As for `EmbeddingClassifierCV`.

    Attributes
    ----------
    ids_ : list of str
        The terms.
    embedding_ : array of shape (terms, outputs)
        With beta scaled to the identity, so that a term's embedding is its effect on each score.
    shares_ : dict
        How much each part of U counts, summing to 1.
    tilt_ : float
        The tilt that was chosen or given.

    Examples
    --------
    >>> texts = ["a fine film", "a dull film", "fine acting", "dull acting"] * 5
    >>> model = TextEmbeddingClassifier().fit(texts, ["good", "bad"] * 10)
    >>> model.predict(["what a fine play"]).tolist()
    ['good']
    """

    _calibrated: Calibration

    def __init__(
        self,
        vectors: Any = None,
        lexicon: Any = None,
        *,
        encoder: Any = None,
        descriptions: Any = None,
        word_graphs: Any = None,
        count_ratios: bool = True,
        pairs: bool = True,
        tilt: float | str = "auto",
        scoring: Any = "accuracy",
        cv: Any = None,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.vectors, self.lexicon, self.word_graphs, self.tilt = vectors, lexicon, word_graphs, tilt
        self.encoder, self.descriptions = encoder, descriptions
        self.count_ratios, self.pairs, self.scoring, self.cv = count_ratios, pairs, scoring, cv
        self.class_weight, self.random_state, self.verbose = class_weight, random_state, verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        unlabelled: Any = None,
    ) -> Self:
        """Learn the terms' embeddings and the classifier. The model keeps all the texts that it is given.

        The advice names a text by its position, counting on through `unlabelled`, or by its index if both
        are pandas Series and no index repeats.

        Parameters
        ----------
        X : sequence of str
            The labelled texts. With `descriptions` there may be none.
        y : array of shape (samples,) or (samples, labels)
            A class for each, or a matrix of 0 and 1 with a column for each label.
        sample_weight : array of shape (samples,), optional
            How much each sample counts.
        groups : array of shape (samples,), optional
            As for `EmbeddingClassifierCV.fit`.
        time : array of shape (samples,), optional
            As for `EmbeddingClassifierCV.fit`.
        unlabelled : sequence of str, optional
            More texts of the same kind, such as those to be classified. They help the more, the fewer
            the labels.
        """
        labelled = as_texts(X)
        texts = labelled + ([] if unlabelled is None else as_texts(unlabelled))
        history = History.of(len(labelled), sample_weight, groups, time)
        self._fit_texts(self._source_of(texts), _items_of(len(texts), X, unlabelled), y, history)
        return self

    def _source_of(self, texts: list[str]) -> Texts:
        if not any(map(tokenize, texts)):
            raise ValueError("The texts hold no word at all.")
        return Texts(texts, name="", **{name: getattr(self, name) for name in _OF_THE_SOURCE})

    def _fit_texts(
        self, source: Texts, names: Items, y: Any, history: History, kept: Kept | None = None
    ) -> None:
        """The labelled texts come first."""
        described: Any = check_descriptions(self.descriptions, bool(as_encoders(self.encoder))) or ()
        rows, seed = np.arange(len(history.weights)), seed_of(self.random_state)
        weights = history.weights if len(rows) else None
        samples = class_samples(rows, y, weights, self.class_weight, [*described], guess=True)
        outputs, size = samples.targets.shape[1], int(np.count_nonzero(samples.weights))
        learner = Learner(Squared(), seed, outputs)
        with stages(self.verbose) as begin:
            # A head would make the scores more than a sum over the terms and the texts.
            plan = Plan(
                len(source),
                size,
                outputs,
                True,
                self.scoring,
                head=False,
                seed=seed,
                refit=learner.fit,
                begin=begin,
            )
            learned = learn([source], source.item_set, samples, history.structure, self.cv, plan, kept=kept)
        record(self, learned, "shares")
        self._source, self._names = source, names
        self._history = history.after_fit(samples, learned.kept is kept, self.score_interval_[0])
        self._adopt(learned, learner.predictor(learned.selection, learned.labels.samples))

    def _adopt(self, learned: Learned, predictor: Predictor) -> None:
        """The parts that embed terms add up to `embedding_`; the others compare whole texts."""
        assert predictor.dual is not None
        choice, dual = learned.selection.choice, predictor.dual.toarray()
        words = _terms_of(learned.parts.listed[0].prior).view
        self.ids_, self._rarity, self.tilt_ = words.vocabulary, words.rarity, words.tilt
        self.embedding_, self._spelling, of_texts = np.zeros((len(self.ids_), dual.shape[1])), None, []
        for _, weight, prior in choice.parts:
            if (terms := _terms_of(prior)) is None:
                of_texts.append((weight, prior))
                continue
            self.embedding_ += terms.term_scores(weight * dual)
            if isinstance(terms, Spelled):
                of_runs = terms.factor_scores(weight * dual).astype(np.float32)
                self._spelling = replace(terms.spelling, embedding=of_runs)
        self._text_prior = PriorSum(of_texts) if of_texts else None
        self._prior = PriorSum([(weight, prior) for _, weight, prior in choice.parts])
        self._titles = [title for title, _, _ in choice.parts]
        self.shares_ = dict(sorted(choice.shares.items(), key=lambda pair: -pair[1]))
        self._samples, self._dual, self._intercepts = learned.labels.samples, dual, predictor.layers[-1]
        self._pairs, self._mean = words.pairs, predictor.mean
        self.__dict__.pop("_placer", None)

    @property
    def intercept_(self) -> float | np.ndarray:
        """The bias of the scores, with a value for each output if there are several."""
        check_is_fitted(self)
        return float(self._intercepts[0]) if len(self._intercepts) == 1 else self._intercepts

    def __sklearn_is_fitted__(self) -> bool:
        return "_calibrated" in vars(self)

    def transform(self, X: Any) -> np.ndarray:
        """Each document's vector.

        Parameters
        ----------
        X : sequence of str
            Any texts.
        """
        check_is_fitted(self)
        texts = as_texts(X)
        documents = Documents(texts, self._pairs)
        vectors = documents.bags(self.ids_, self.tilt_, self._rarity) @ self.embedding_
        if self._spelling is not None and (unseen := sorted(set(documents.terms()).difference(self.ids_))):
            rarity = np.pad(self._rarity, (0, len(unseen)), "maximum")
            bags = documents.bags(self.ids_ + unseen, self.tilt_, rarity)[:, len(self.ids_) :]
            vectors += bags @ self._spelling.factor(unseen) @ self._spelling.embedding
        return vectors + self._by_likeness(texts) if self._compares_wholes else vectors

    def _by_likeness(self, texts: list[str]) -> np.ndarray:
        """What the parts that compare whole texts add. A text that the fit has seen is not encoded again."""
        row_of = self._placer.row_of
        distinct = [text for text in dict.fromkeys(texts) if text.strip()]
        seen, unseen = [text for text in distinct if text in row_of], [t for t in distinct if t not in row_of]
        found: dict[str, np.ndarray] = {}
        if seen:
            found.update(zip(seen, self._placer.at(np.array([row_of[t] for t in seen])), strict=True))
        if unseen:
            found.update(zip(unseen, self._placer.scores(self._as_new(unseen)), strict=True))
        nothing = np.zeros(self._dual.shape[1])
        return np.reshape([found.get(text, nothing) for text in texts], (len(texts), len(nothing)))

    @cached_property
    def _placer(self) -> TextPlacer:
        return TextPlacer(self._text_prior, self._mean, self._dual, self._source.texts)

    def _as_new(self, texts: list[str]) -> NewItems:
        known = self._source.item_set
        ids: list[Any] = list(range(len(known), len(known) + len(texts)))
        table = pd.DataFrame({self._source.text[0]: np.array(texts, dtype=object)})
        return NewItems.unlinked(ids, known, [Features.unchecked(table, ids)])

    def moved_most(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """The terms that training moved farthest: (term, the class that it speaks for, the distance).

        Parameters
        ----------
        n : int, default=20
            How many terms.
        """
        check_is_fitted(self)
        binary = self.embedding_.shape[1] == 1
        toward = np.hstack([-self.embedding_, self.embedding_]) if binary else self.embedding_
        rows = np.argsort(-toward.max(axis=1), kind="stable")[: _checks.count("n", n)]
        return [
            (self.ids_[row], self.classes_.tolist()[toward[row].argmax()], float(toward[row].max()))
            for row in rows
        ]

    def _scores(self, X: Any) -> np.ndarray:
        vectors = self.transform(X)
        return np.where(
            np.asarray(vectors).any(axis=1, keepdims=True),
            np.asarray(vectors) + self._intercepts,
            self._samples.mean,
        )

    def _calibration(self) -> Calibration:
        return self._calibrated

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags


def _terms_of(prior: Prior) -> Any:
    """The view of a part that embeds terms, and else None."""
    return prior.view if isinstance(prior, Linear) and isinstance(prior.view, Terms) else None


def _items_of(size: int, *given: Any) -> Items:
    listed = [texts for texts in given if texts is not None]
    ids = [item for texts in listed if isinstance(texts, pd.Series) for item in texts.index.dropna().tolist()]
    return Items(size, ids if len(set(ids)) == size else None)
