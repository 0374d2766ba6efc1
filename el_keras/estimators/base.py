"""What every fitted estimator on ids offers."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from el_keras.estimators.fitting import Fitted
from el_keras.losses import EmbeddingLoss
from el_keras.selection.calibration import Calibration
from el_keras.selection.samples import MULTICLASS, MULTILABEL, Samples, decide
from el_keras.sources.graph import Graph, edge_columns
from el_keras.sources.items import Items


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


class EmbeddingModel(TransformerMixin, BaseEstimator):
    _fitted: Fitted
    _samples: Samples
    _items: Items
    loss_: EmbeddingLoss

    def _adopt(self, loss: EmbeddingLoss, samples: Samples, fitted: Fitted) -> None:
        self.loss_, self._items, self._samples, self._fitted = loss, loss.item_set, samples, fitted
        if count := int(fitted.unreachable.sum()):
            warnings.warn(
                f"{count} of the {len(self._items)} items are isolated or lie in a component without labels. "
                "They get the training majority, or the mean; `unreachable_` marks them.",
                stacklevel=3,
            )

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _fit(self) -> Fitted:
        check_is_fitted(self)
        return self._fitted

    @property
    def ids_(self) -> list[Any]:
        """The id of each row of `embedding_`."""
        check_is_fitted(self)
        return self._items.ids

    @property
    def embedding_(self) -> np.ndarray:
        return self._fit.embedding

    @property
    def rank_(self) -> int:
        """The rank of `embedding_`. Under graph losses a linear model's is at most its number of outputs."""
        embedding = self._fit.embedding
        return int(np.linalg.matrix_rank(embedding.T @ embedding, hermitian=True))

    @property
    def coef_(self) -> np.ndarray:
        """The last layer's weights: beta, with a row for each output if there are several."""
        coef = self._fit.head[-2].T
        return coef[0] if len(coef) == 1 else coef

    @property
    def intercept_(self) -> float | np.ndarray:
        intercept = self._fit.head[-1]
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
        return len(self._fit.history)

    @property
    def unreachable_(self) -> np.ndarray:
        """True for each of `ids_` that no label can influence."""
        return self._fit.unreachable

    def transform(self, X: Any) -> np.ndarray:
        """The embedding of each id in X."""
        return self._fit.embedding[self._items.rows(X)]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"embedding{column}" for column in range(self.embedding_.shape[1])], dtype=object)

    def extend(self, edges: Any) -> Self:
        """A copy of this model that also knows new nodes, placed by their edges without refitting.

        `edges` holds rows of (node, node) or (node, node, weight), as a list or a DataFrame. Each
        must join a new node to one of the fitted graph.
        """
        fit, known = self._fit, self.loss_.item_set
        sources, targets, weights = edge_columns(edges)
        pairs = [
            (second, first) if first in known else (first, second)
            for first, second in zip(sources, targets, strict=True)
        ]
        for new, old in pairs:
            if new in self._items or old not in known:
                raise ValueError(
                    f"The edge between {new!r} and {old!r} must join one new node to one of the fitted graph."
                )
        new_ids = list(dict.fromkeys(new for new, _ in pairs))
        both = Graph.from_edges(
            [(*pair, weight) for pair, weight in zip(pairs, weights, strict=True)],
            known.ids + new_ids,
            directed=True,
        )
        links = sparse.csr_array(both.weights[len(known) :, : len(known)])
        placed = self.loss_.place_new(links, fit.embedding[: len(known)].astype(np.float64))
        lost = (links @ ~fit.unreachable[: len(known)] == 0) | ~placed.any(axis=1)
        extended = copy.copy(self)
        extended._items = Items(len(self._items) + len(new_ids), self._items.ids + new_ids)
        embedding = np.vstack([fit.embedding, placed], dtype=fit.embedding.dtype)
        extended._fitted = replace(
            fit, embedding=embedding, unreachable=np.concatenate([fit.unreachable, lost])
        )
        return extended

    def _scores(self, X: Any) -> np.ndarray:
        return self._fit.scores(self._items.rows(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class ScoreClassifier(ClassifierMixin):
    """Labels and probabilities from a score for each output."""

    _samples: Samples

    _scores: Callable[[Any], np.ndarray]
    _calibration: Callable[[], Calibration]

    @property
    def classes_(self) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(self._samples.classes)

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes one score a sample, where a larger one favours `classes_[1]`; else one a class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """A score of zero, or a tie, goes to the training majority."""
        return self._decide(self._scores(X))

    def _decide(self, scores: np.ndarray) -> np.ndarray:
        kind, mean = self._samples.kind, self._samples.mean
        if kind == MULTICLASS:
            scores = np.where(scores == scores.max(axis=1, keepdims=True), mean, -np.inf)
        else:
            scores = np.where(scores == 0, mean, scores)
        return decide(kind, scores) if kind == MULTILABEL else self.classes_[decide(kind, scores)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, calibrated on held-out scores: a column for each of `classes_`.

        Calibration moves the point of even odds, so near it the likeliest class may not be `predict`'s.
        """
        scores = self._scores(X)
        return self._calibration().probabilities(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ScoreRegressor(RegressorMixin, EmbeddingModel):
    def predict(self, X: Any) -> np.ndarray:
        scores = self._scores(X)
        return scores[:, 0] if self._samples.flat else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
