"""Embedding learning on raw texts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from el_keras import _checks
from el_keras._progress import stages
from el_keras.estimators.base import ScoreClassifier, seed_of
from el_keras.estimators.extension import TextPlacer
from el_keras.estimators.text_advice import AdviceOnTexts
from el_keras.estimators.tuning import Learner, record
from el_keras.labelling.corpus import Corpus, TermFactor
from el_keras.priors.base import Prior
from el_keras.priors.mixture import PriorSum
from el_keras.priors.texts import Words
from el_keras.selection.calibration import Calibration
from el_keras.selection.labels import Labels, Structure
from el_keras.selection.parts import Parts
from el_keras.selection.plan import Plan
from el_keras.selection.samples import class_samples
from el_keras.selection.select import select
from el_keras.selection.structure import given_structure
from el_keras.selection.term_parts import TermParts
from el_keras.sources.bags import Documents
from el_keras.sources.features import Features
from el_keras.sources.graph import check_graph
from el_keras.sources.items import Items, as_list
from el_keras.sources.new_items import NewItems
from el_keras.surrogates import Squared

TILTS = (1.0, -1.0)  # tried beside none
MAX_TILT = 20.0


class TextEmbeddingClassifier(AdviceOnTexts, ScoreClassifier, TransformerMixin, BaseEstimator):
    """Classifies texts by their words, their letters and, with an encoder, their meaning; nothing to tune.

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
    encoder : TextEncoder, name or object with `.encode(list of str)`, optional
        Texts of like meaning get like vectors. Without one, nothing is downloaded.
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
        self.encoder = encoder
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
            The labelled texts.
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
        labelled, seed = _as_texts(X), seed_of(self.random_state)
        texts = labelled + ([] if unlabelled is None else _as_texts(unlabelled))
        samples = class_samples(np.arange(len(labelled)), y, sample_weight, self.class_weight)
        structure = given_structure(groups, time, len(labelled)) or Structure()
        copies = pd.factorize(
            pd.Series([" ".join(text.casefold().split()) for text in labelled], dtype=object)
        )[0]
        outputs, size = samples.targets.shape[1], int(np.count_nonzero(samples.weights))
        learner = Learner(Squared(), seed, outputs)
        with stages(self.verbose) as begin:
            plan = Plan(len(texts), size, outputs, self.scoring, seed=seed, refit=learner.fit, begin=begin)
            plan.require_memory(texts=texts)
            labels = Labels.of(samples, copies, structure, self.cv, plan)
            terms, parts = self._parts(texts, labels, plan)
            selection = select(parts, labels, plan)
        samples, chosen = labels.samples, selection.choice
        predictor = learner.predictor(selection, samples)
        record(self, selection, labels, "shares")
        assert predictor.dual is not None
        self._dual, weighed = predictor.dual.toarray(), chosen.parts
        weights = {name: weight for name, weight, _ in weighed}
        self.embedding_, self._spelling = terms.embedding(weights, self._dual)
        factors = [
            TermFactor(name, weights[name], terms.factor(name)) for name in weights if terms.embeds(name)
        ]
        self._corpus = Corpus(_items_of(len(texts), X, unlabelled), texts, factors)
        self._titles = [name for name in weights if not terms.embeds(name)]
        of_texts = [(weight, prior) for name, weight, prior in weighed if not terms.embeds(name)]
        self._texts, self._text_prior = terms.items, PriorSum(of_texts) if of_texts else None
        self.ids_, self._rarity, self.tilt_ = terms.vocabulary, terms.rarity, terms.tilt
        self.shares_ = dict(sorted(chosen.shares.items(), key=lambda pair: -pair[1]))
        self._samples, self._intercepts, self._pairs = samples, predictor.layers[-1], bool(self.pairs)
        self.__dict__.pop("_placer", None)
        return self

    def _parts(self, texts: list[str], labels: Labels, plan: Plan) -> tuple[TermParts, Parts]:
        plan.begin("Counting words and letters")
        listed = self.word_graphs if isinstance(self.word_graphs, Sequence) else [self.word_graphs]
        graphs = [check_graph(graph) for graph in listed if graph is not None]
        terms = TermParts(
            texts, labels, plan, bool(self.pairs), self._tilts(), self.vectors, self.lexicon, graphs
        )
        parts, table = terms.parts(plan), _table(texts, encoder=self.encoder)
        if plan.factors_labels:  # with more labels it adds little, and would cost the most
            parts.add_wording("", table, 0, Words(table, terms.items, 0) if self.pairs else None)
        if self.encoder is not None:
            plan.begin("Encoding the texts")
            parts.add_meaning("", table, 0)
        if self.count_ratios:
            parts.supervised = "ratios", terms.ratios
        return terms, parts

    def _tilts(self) -> list[float]:
        if isinstance(self.tilt, str) and self.tilt == "auto":
            return [0.0, *TILTS]
        if isinstance(self.tilt, bool) or not isinstance(self.tilt, Real) or not abs(self.tilt) <= MAX_TILT:
            raise ValueError(
                f"tilt must be 'auto' or a number from -{MAX_TILT:g} to {MAX_TILT:g}; received {self.tilt!r}."
            )
        return [float(self.tilt)]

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
        texts = _as_texts(X)
        documents = Documents(texts, self._pairs)
        vectors = documents.bags(self.ids_, self.tilt_, self._rarity) @ self.embedding_
        if self._spelling is not None and (unseen := sorted(set(documents.terms()).difference(self.ids_))):
            rarity = np.pad(self._rarity, (0, len(unseen)), "maximum")
            bags = documents.bags(self.ids_ + unseen, self.tilt_, rarity)[:, len(self.ids_) :]
            vectors += bags @ self._spelling.factor(unseen) @ self._spelling.embedding
        return vectors if self._text_prior is None else vectors + self._by_likeness(self._text_prior, texts)

    def _by_likeness(self, prior: Prior, texts: list[str]) -> np.ndarray:
        """What the parts that compare whole texts add. A text that the fit has seen is not encoded again."""
        row_of = self._placer.row_of
        distinct = [text for text in dict.fromkeys(texts) if text.strip()]
        seen, unseen = [text for text in distinct if text in row_of], [t for t in distinct if t not in row_of]
        found: dict[str, np.ndarray] = {}
        if seen:
            found.update(
                zip(seen, prior.product(self._dual, np.array([row_of[t] for t in seen])), strict=True)
            )
        if unseen:
            found.update(zip(unseen, self._placer.scores(self._as_new(unseen)), strict=True))
        nothing = np.zeros(self._dual.shape[1])
        return np.reshape([found.get(text, nothing) for text in texts], (len(texts), len(nothing)))

    @cached_property
    def _placer(self) -> TextPlacer:
        assert self._text_prior is not None
        return TextPlacer(self._text_prior, self._dual, self._corpus.texts)

    def _as_new(self, texts: list[str]) -> NewItems:
        assert self._text_prior is not None
        known = self._text_prior.item_set
        ids: list[Any] = list(range(len(known), len(known) + len(texts)))
        return NewItems.unlinked(ids, known, [_table(texts, ids)])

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


def _as_texts(texts: Any) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("Expected a sequence of texts; received one string. Put it in a list.")
    listed = as_list(texts)
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            raise ValueError(f"Expected a string for each document; number {number} is {text!r}.")
    return listed


def _items_of(size: int, *given: Any) -> Items:
    listed = [texts for texts in given if texts is not None]
    ids = [item for texts in listed if isinstance(texts, pd.Series) for item in texts.index.dropna().tolist()]
    return Items(size, ids if len(set(ids)) == size else None)


def _table(texts: list[str], ids: Any = None, encoder: Any = None) -> Features:
    return Features.unchecked(np.array(texts, dtype=object)[:, None], ids, [0], encoder)
