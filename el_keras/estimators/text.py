"""Embedding learning on raw texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from el_keras import _checks
from el_keras.data.items import Items, counts_rows, index_ids
from el_keras.data.labels import Labels, class_samples, in_order_of
from el_keras.estimators.advice import Tuned
from el_keras.estimators.base import ScoreClassifier
from el_keras.estimators.wording import by_id, by_wording, has_ids, labelled_among
from el_keras.labelling.audit import audit
from el_keras.labelling.explain import Explanation
from el_keras.labelling.explain_text import explain_text
from el_keras.labelling.sets import prediction_sets
from el_keras.labelling.suggest import suggest
from el_keras.learn.following import followed
from el_keras.learn.learn import learn
from el_keras.learn.prior_mean import described_classes
from el_keras.learn.settings import Settings
from el_keras.learn.structure import with_structure
from el_keras.model.model import Model
from el_keras.model.words import term_embedding, text_source, with_term_embedding, with_texts
from el_keras.sources.new_rows import with_table
from el_keras.sources.texts import Texts, as_texts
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


class TextEmbeddingClassifier(ScoreClassifier, Tuned):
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
        description goes by its name if that is words; False leaves the names unread. With several labels
        an item, a key is the number of a column of y. Names and descriptions are not used beyond 15,000
        labels, nor by an `EmbeddingClassifierCV` with hidden layers or another surrogate than "squared".
    word_graphs : Graph or list of Graph, optional
        Graphs whose ids are words. Linked words move together.
    count_ratios : bool, default=True
        Let a term move the more, the more unevenly it occurs among the training classes.
    pairs : bool, default=True
        Embed pairs of neighbouring words too.
    tilt : float or "auto", default="auto"
        A term at the end of a document weighs exp(tilt) times as much as one at its start.
        "auto" is 0 unless held-out labels clearly prefer 1 or -1, as when reviews end with their verdict.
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

    Examples
    --------
    >>> texts = ["a fine film", "a dull film", "fine acting", "dull acting"] * 5
    >>> model = TextEmbeddingClassifier().fit(texts, ["good", "bad"] * 10)
    >>> model.predict(["what a fine play"]).tolist()
    ['good']
    """

    _trials_column = "shares"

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
        if isinstance(X, pd.Series):
            y, sample_weight, groups, time = (
                in_order_of(X.index, each) for each in (y, sample_weight, groups, time)
            )
        source = self._source_of(texts, index_ids(len(texts), X, unlabelled))
        labels = self._labels([source], np.arange(len(labelled)), y, sample_weight)
        model = learn([source], source.item_set, with_structure(labels, groups, time), self._settings())
        self._fitted = with_term_embedding(model)
        return self

    def _source_of(self, texts: list[str], ids: list[Any] | None) -> Texts:
        if not any(map(tokenize, texts)):
            raise ValueError("The texts hold no word at all.")
        return Texts(texts, ids, name="", **{name: getattr(self, name) for name in _OF_THE_SOURCE})

    def _settings(self) -> Settings:
        # A head would make the scores more than a sum over the terms and the texts.
        return replace(super()._settings(), head=False)

    def _labels(self, sources: Sequence[Any], rows: np.ndarray, y: Any, weights: Any) -> Labels:
        return class_samples(rows, y, weights, self.class_weight, described_classes(sources), guess=True)

    def _locate(self, X: Any) -> tuple[Model, np.ndarray]:
        return with_texts(self._model, as_texts(X))

    @property
    def ids_(self) -> list[str]:
        """The terms."""
        return term_embedding(self._model).vocabulary

    @property
    def embedding_(self) -> np.ndarray:
        """Of shape (terms, outputs). Beta is the identity, so a term's row is its effect on each score."""
        return term_embedding(self._model).embedding

    @property
    def tilt_(self) -> float:
        """The tilt that was chosen or given."""
        return term_embedding(self._model).tilt

    @property
    def shares_(self) -> dict[str, float]:
        """The weight of each kernel, summing to 1. `Texts` explains their names."""
        return super().shares_.to_dict()

    def transform(self, X: Any) -> np.ndarray:
        """Each document's vector.

        Parameters
        ----------
        X : sequence of str
            Any texts.
        """
        model, rows = self._locate(X)
        return model.at(rows).values

    def moved_most(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """The terms that training moved farthest: (term, the class that it speaks for, the distance).

        Parameters
        ----------
        n : int, default=20
            How many terms.
        """
        binary = self.embedding_.shape[1] == 1
        toward = np.hstack([-self.embedding_, self.embedding_]) if binary else self.embedding_
        rows = np.argsort(-toward.max(axis=1), kind="stable")[: _checks.count("n", n)]
        return [
            (self.ids_[row], self.classes_.tolist()[toward[row].argmax()], float(toward[row].max()))
            for row in rows
        ]

    def suggest(self, n: int = 20, among: Any = None) -> pd.DataFrame:
        """The `n` items to label next, best first and unlike each other, as a DataFrame of id and reason.

        Before there is any label or description, ask `EmbeddingClassifierCV(Texts(texts)).suggest()`.

        Parameters
        ----------
        n : int, default=20
            Fewer come back if fewer texts are unlabelled.
        among : sequence of ids or positions, optional
            The texts that can be labelled. The default is all that `fit` got as `unlabelled`.
        """
        return self._with_texts(suggest(self._advising, n, among))

    def audit(self) -> pd.DataFrame:
        """As `EmbeddingClassifierCV.audit`, with each label's text."""
        return self._with_texts(audit(self._advising))

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """For each sample a list of labels, likeliest first, that holds the true one with this probability.

        A list always holds the prediction. The coverage is an average over the unlabelled items; under a
        metric that weighs the classes alike, it holds for each class.

        Parameters
        ----------
        X : sequence of str
            As for `predict`.
        coverage : float, default=0.9
            With too few labels to vouch for it, a list holds every class.
        """
        return prediction_sets(*with_texts(self._advising, as_texts(X)), coverage)

    def explain(self, id: Any, label: Any = None) -> Explanation:
        """A text's score, split by source, by training text and by word.

        Parameters
        ----------
        id : hashable
            The position or id of a training or unlabelled text, or a new text.
        label : hashable, optional
            As for `EmbeddingClassifierCV.explain`. The result also has a DataFrame `words`.
        """
        items, texts = self._advising.items, text_source(self._model).texts
        named = isinstance(items.ids[0], str)
        if isinstance(id, str) and id not in items and (not named or len(id.split()) > 1):
            return self._explain_text(id, label)
        by_position = named and isinstance(id, int | np.integer) and 0 <= id < len(items)
        return self._explain_text(texts[id if by_position else items.rows([id])[0]], label)

    def _explain_text(self, text: str, label: Any) -> Explanation:
        found = explain_text(self._advising, text, label)
        return replace(found, items=self._with_texts(found.items))

    def _with_texts(self, advice: pd.DataFrame) -> pd.DataFrame:
        texts, rows = text_source(self._model).texts, self._model.items.find(advice["id"].tolist())
        column = [texts[row] if row >= 0 else None for row in rows]
        return advice.assign(text=pd.Series(column, dtype=object if None in column else str))

    def update(
        self,
        sources: Any = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        gone: str | None = None,
    ) -> Self:
        """A new model on today's texts and labels, under the U that this one has learned.

        It is as `EmbeddingClassifierCV.update`. If the model and these arguments name their texts by the
        index of a pandas Series, a text is known by that id. Otherwise it is known by its wording, as it is
        under an index of whole numbers without a name.

        Parameters
        ----------
        sources : sequence of str, optional
            Today's texts in full. By id, a labelled text that is not among them is gone; by wording, the
            labelled ones stay in any case. The default is the model's own texts.
        X : sequence of str, optional
            The texts with a new or a corrected label. All other labels stay.
        y : array, optional
            Their labels, as for `fit`.
        sample_weight : array of shape (samples,), optional
            As for `fit`. A weight of 0 takes a text's label away.
        groups, time : array of shape (samples,), optional
            As for `fit`. If the fit had either, new labels need it too.
        gone : "drop" or "keep", optional
            As for `EmbeddingClassifierCV.update`, where texts are known by id.
        """
        return self._on_today(sources, X, (y, sample_weight, groups, time), gone=gone)

    def refit(self) -> Self:
        """A new model that learns U again, from all the texts and the labels that this one now has."""
        return self._on_today(full=True)

    def _on_today(
        self,
        sources: Any = None,
        X: Any = None,
        given: Sequence[Any] = (None,),
        gone: str | None = None,
        full: bool = False,
    ) -> Self:
        model, own = self._advising, text_source(self._model)
        if (X is None) != (given[0] is None):
            raise ValueError("Give both X and y: the texts, and their labels.")
        if sources is None or (model.items.named and has_ids(sources)):
            today = by_id(own.ids, own.texts) if sources is None else by_id(sources.index, sources)
        else:
            today = by_wording(model, as_texts(sources))
        ids = [] if X is None else labelled_among(today, X, model.items)
        source = self._later_source(list(today.values()), list(today))
        if model.items.named and has_ids(sources):
            source._numbered = counts_rows(sources.index)
            (source,), items, moved = followed(model, [own], [source], gone, allow_missing=False)
        else:
            items, moved = source.item_set, source.item_set.find(own.ids)
        rows = items.rows(ids)
        if not (model.items.named and has_ids(X)):  # a label for a wording corrects those of all its copies
            row_of = {source.texts[row]: row for row in rows}
            for row in model.labels.rows:
                moved[row] = row_of.get(own.texts[row], moved[row])
        if not model.items.named:
            items = source.item_set = Items(len(items))
        if isinstance(X, pd.Series):
            given = [in_order_of(X.index, each) for each in given]
        later = self._updated([source], items, moved, rows, given, full)
        later._fitted = with_term_embedding(later._model)
        return later

    def _later_source(self, texts: list[str], ids: list[Any] | None) -> Texts:
        """With the model's own word vectors and encoders, which files before version 4 lack."""
        model, own = self._model, text_source(self._model)
        if model.selection is None and len(model.held_out.positions):
            return self._source_of(texts, ids)
        source = with_table(own, pd.DataFrame({own.text[0]: np.array(texts, object)}))
        source.item_set, source._numbered = Items(len(texts), ids), False
        return source
