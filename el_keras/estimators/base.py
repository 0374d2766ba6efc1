"""What every fitted estimator on ids offers."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from el_keras.data.items import Items
from el_keras.data.labels import MULTICLASS, MULTILABEL, Labels, decide
from el_keras.estimators.extension import Overlay, Placer
from el_keras.estimators.fitting import Predictor
from el_keras.learn.calibration import Calibration
from el_keras.losses import EmbeddingLoss
from el_keras.sources.batch import Batch, checked_tables


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


class EmbeddingModel(TransformerMixin, BaseEstimator):
    _overlay: Overlay  # the fit, under the rows that the batch or a model of fewer sources gives
    _batch: Batch  # all that `extend` has brought
    _samples: Labels
    loss_: EmbeddingLoss

    def _adopt(self, loss: EmbeddingLoss, samples: Labels, fitted: Predictor) -> None:
        self.loss_, self._samples = loss, samples
        self._overlay, self._batch = Overlay.of(fitted), Batch(loss.item_set)
        self.__dict__.pop("_placer", None)

    def _warn_of_unreachable(self) -> None:
        if count := int(self._fit.unreachable.sum()):
            warnings.warn(
                f"{count} of the {len(self._items)} items are isolated or lie in a component without labels. "
                "They get the training majority, or the mean; `unreachable_` marks them.",
                stacklevel=4,
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "_overlay" in vars(self)

    @property
    def _fit(self) -> Predictor:
        check_is_fitted(self)
        return self._overlay.whole

    @property
    def _fitted(self) -> Predictor:
        return self._overlay.fitted

    @property
    def _items(self) -> Items:
        return self._batch.items

    @property
    def ids_(self) -> list[Any]:
        """The id of each row of `embedding_`."""
        check_is_fitted(self)
        return self._items.ids

    @property
    def embedding_(self) -> np.ndarray:
        """The learned X, of shape (items, p)."""
        return self._fit.embedding

    @property
    def rank_(self) -> int:
        """The rank of `embedding_`. Under graph losses a linear model's is at most its number of outputs."""
        embedding = self._fit.embedding
        return int(np.linalg.matrix_rank(embedding.T @ embedding, hermitian=True))

    @property
    def coef_(self) -> np.ndarray:
        """The last layer's weights: beta, with a row for each output if there are several."""
        coef = self._fit.layers[-2].T
        return coef[0] if len(coef) == 1 else coef

    @property
    def intercept_(self) -> float | np.ndarray:
        """The last layer's bias, with a value for each output if there are several."""
        intercept = self._fit.layers[-1]
        return float(intercept[0]) if len(intercept) == 1 else intercept

    @property
    def objective_(self) -> float:
        """The value of (7) or (16), summed over the outputs."""
        return self._fit.objective

    @property
    def duality_gap_(self) -> float:
        """No embedding and beta do better than `objective_` minus this. NaN where there is no proof."""
        return self._fit.duality_gap

    @property
    def history_(self) -> list[float]:
        """The objective after each iteration; for a network, the mean surrogate loss before each."""
        return self._fit.history

    @property
    def n_iter_(self) -> int:
        """The length of `history_`."""
        return len(self._fit.history)

    @property
    def unreachable_(self) -> np.ndarray:
        """True for each of `ids_` that no label can influence."""
        return self._fit.unreachable

    def transform(self, X: Any) -> np.ndarray:
        """The embedding of each id in X, as an array of shape (samples, p).

        Parameters
        ----------
        X : sequence of ids
            Any of `ids_`.
        """
        fitted, rows = self._at(X)
        return fitted.embedding[rows]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns: embedding0, embedding1 and so on.

        Parameters
        ----------
        input_features : optional
            Ignored; scikit-learn passes it.
        """
        return np.array([f"embedding{column}" for column in range(self.embedding_.shape[1])], dtype=object)

    def extend(self, edges: Any = None, features: Any = None, *, allow_missing: bool = False) -> Self:
        """A copy of this model that also knows a batch of new data, and scores it without refitting.

        The items that the batch adds or changes are scored from their data as it now is. One that nothing
        reaches gets the prior, and `unreachable_` marks it. A warning sums up unseen categories and shifted
        columns.

        Parameters
        ----------
        edges : list or DataFrame of (node, node) or (node, node, weight), optional
            Links between any two items, known or new. In a directed graph each runs from the first to the
            second. One that the model has already counts once, at its largest weight.
        features : DataFrame, Features or a list of them, optional
            Attributes or texts by id, under the columns that the model was fitted with. The row of a known
            id takes the place of its earlier one.
        allow_missing : bool, default=False
            Take the columns that a table lacks as gaps. By default that is an error.
        """
        check_is_fitted(self)
        sources = self._placer.sources
        tables = checked_tables(features, sources, allow_missing)
        extended = copy.copy(self)
        extended._batch, rows = self._batch.plus(edges, tables, sources, self._fitted.unreachable)
        if len(rows):
            extended._overlay = extended._with_placed(rows)
        return extended

    def _with_placed(self, rows: np.ndarray) -> Overlay:
        """With these rows of the batch, and those that depend on them, as they now are."""
        moved = self._placer.moved(self._batch, rows)
        return self._overlay.with_rows(moved.rows, self._placer.place(moved))

    @cached_property
    def _placer(self) -> Placer:
        return Placer(self.loss_, self._samples, self._fitted, getattr(self, "graph_or_losses", None))

    def _at(self, X: Any) -> tuple[Predictor, np.ndarray]:
        """A fit that holds these ids, and their rows in it."""
        check_is_fitted(self)
        rows = self._items.rows(X)
        return self._overlay.at(rows), np.arange(len(rows))

    def _scores(self, X: Any) -> np.ndarray:
        fitted, rows = self._at(X)
        return fitted.scores(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class ScoreClassifier(ClassifierMixin):
    """Labels and probabilities from a score for each output."""

    _samples: Labels

    _scores: Callable[[Any], np.ndarray]
    _calibration: Callable[[], Calibration]

    @property
    def classes_(self) -> np.ndarray:
        """The classes in sorted order; with several labels an item, the numbers of y's columns."""
        check_is_fitted(self)
        return np.asarray(self._samples.classes)

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes one score a sample, where a larger one favours `classes_[1]`; else one a class.

        Parameters
        ----------
        X : sequence of ids, or of strings for a text model
            The samples. An id must be one of `ids_`, and a text may be new.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of each sample, or a row of 0 and 1 if y was a matrix.

        A score of zero, or a tie, goes to the training majority.

        Parameters
        ----------
        X : sequence of ids, or of strings for a text model
            The samples. An id must be one of `ids_`, and a text may be new.
        """
        codes = self._codes(self._scores(X))
        return codes if self._samples.kind == MULTILABEL else self.classes_[codes]

    def _codes(self, scores: np.ndarray) -> np.ndarray:
        kind, mean = self._samples.kind, self._samples.mean
        if kind == MULTICLASS:
            scores = np.where(scores == scores.max(axis=1, keepdims=True), mean, -np.inf)
        else:
            scores = np.where(scores == 0, mean, scores)
        return decide(kind, scores)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, calibrated on held-out scores: a column for each of `classes_`.

        Tuned for accuracy, `predict` gives the likeliest class. Under another metric, or at a fixed strength,
        the two may differ near the boundary.

        Parameters
        ----------
        X : sequence of ids, or of strings for a text model
            The samples. An id must be one of `ids_`, and a text may be new.
        """
        return self._probabilities(X, self._scores(X))

    def _probabilities(self, X: Any, scores: np.ndarray) -> np.ndarray:
        return self._calibration().probabilities(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ScoreRegressor(RegressorMixin, EmbeddingModel):
    def predict(self, X: Any) -> np.ndarray:
        """The value of each id, or a row of values if y had columns.

        Parameters
        ----------
        X : sequence of ids
            Any of `ids_`; `extend` adds new ones.
        """
        scores = self._scores(X)
        return scores[:, 0] if self._samples.flat else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
