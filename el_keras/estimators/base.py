"""What every estimator offers. It holds one `Model`, and forwards to it."""

from __future__ import annotations

import copy
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from el_keras.data.labels import MULTILABEL, in_order_of
from el_keras.learn.extend import extended
from el_keras.learn.settings import Settings
from el_keras.model.model import Model
from el_keras.sources.batch import checked_tables
from el_keras.sources.tables.source import Tables, related_among
from el_keras.sources.tables.views import NewerTables


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


class Estimator(TransformerMixin, BaseEstimator):
    _fitted: Model

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def _model(self) -> Model:
        check_is_fitted(self)
        return self._fitted

    def _locate(self, X: Any) -> tuple[Model, np.ndarray]:
        """A model that has these samples among its items, and their rows in it."""
        return self._model, self._model.items.rows(X)

    def _in_order(self, X: Any, values: Any) -> Any:
        """The samples' ids are X itself, or the index of their texts or rows."""
        if isinstance(self, EmbeddingModel):
            return in_order_of(X, values)
        return in_order_of(X.index, values) if isinstance(X, pd.Series | pd.DataFrame) else values

    @property
    def intercept_(self) -> float | np.ndarray:
        """The last layer's bias, with a value for each output if there are several."""
        intercept = self._model.predictor.intercept
        return float(intercept[0]) if len(intercept) == 1 else intercept

    @property
    def output_names_(self) -> list[Any] | None:
        """The names of the columns of y, which the command sets."""
        return self._model.labels.output_names

    @output_names_.setter
    def output_names_(self, names: list[Any] | None) -> None:
        labels = replace(self._model.labels, output_names=None if names is None else list(names))
        self._fitted = replace(self._model, labels=labels)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags


class EmbeddingModel(Estimator):
    """An estimator whose samples are ids."""

    def _settings(self) -> Settings:
        """For the fallbacks that new items need. An estimator at a fixed strength has none."""
        return Settings()

    def _sources_now(self) -> list[Any]:
        """The model's sources as a user gives them, with all that `extend` has brought."""
        return [self.loss_]

    def _warn_of_unreachable(self) -> None:
        count = int(self.unreachable_.sum())
        if count:
            warnings.warn(
                f"{count} of the {len(self.ids_)} items are isolated or lie in a component without labels. "
                "They get the training majority, or the mean; `unreachable_` marks them.",
                stacklevel=4,
            )

    @property
    def loss_(self) -> Any:
        """The U of the fit, an embedding loss that the fixed estimators and `ConstrainedEmbedding` take."""
        return self._model.predictor.loss

    @property
    def ids_(self) -> list[Any]:
        """The id of each row of `embedding_`."""
        return self._model.items.ids

    @property
    def embedding_(self) -> np.ndarray:
        """The learned X, of shape (items, p)."""
        model = self._model
        return model.predictor.embedding_of(model.at(np.arange(len(model.items))).values)

    @property
    def rank_(self) -> int:
        """The rank of `embedding_`. Under graph losses a linear model's is at most its number of outputs."""
        embedding = self.embedding_
        return int(np.linalg.matrix_rank(embedding.T @ embedding, hermitian=True))

    @property
    def coef_(self) -> np.ndarray:
        """The last layer's weights: beta, with a row for each output if there are several."""
        coef = self._model.predictor.layers[-2].T
        return coef[0] if len(coef) == 1 else coef

    @property
    def objective_(self) -> float:
        """The value of (7) or (16), summed over the outputs."""
        return self._model.predictor.objective

    @property
    def duality_gap_(self) -> float:
        """No embedding and beta do better than `objective_` minus this. NaN where there is no proof."""
        return self._model.predictor.duality_gap

    @property
    def history_(self) -> list[float]:
        """The objective after each iteration; for a network, the mean surrogate loss before each."""
        return list(self._model.predictor.history)

    @property
    def n_iter_(self) -> int:
        """The length of `history_`."""
        return len(self._model.predictor.history)

    @property
    def unreachable_(self) -> np.ndarray:
        """True for each of `ids_` that no label can influence."""
        return self._model.at(np.arange(len(self.ids_))).unreachable

    def _locate(self, X: Any) -> tuple[Model, np.ndarray]:
        model = self._model
        try:
            return model, model.items.rows(X)
        except ValueError as error:
            error.add_note(
                "This model takes the ids of items that it knows. If these are new, add them first, as in "
                "model.extend(features=rows).predict(rows.index), or with extend's edges= or tables=."
            )
            raise

    def transform(self, X: Any) -> np.ndarray:
        """The embedding of each id in X, as an array of shape (samples, p).

        Parameters
        ----------
        X : sequence of ids
            Any of `ids_`.
        """
        model, rows = self._locate(X)
        return model.predictor.embedding_of(model.at(rows).values)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns: embedding0, embedding1 and so on.

        Parameters
        ----------
        input_features : optional
            Ignored; scikit-learn passes it.
        """
        return np.array(
            [f"embedding{column}" for column in range(len(self._model.predictor.layers[0]))], dtype=object
        )

    def extend(
        self, edges: Any = None, features: Any = None, *, tables: Any = None, allow_missing: bool = False
    ) -> Self:
        """A copy of this model that also knows a batch of new data, and scores it without refitting.

        The items that the batch adds or changes are scored from their data as it now is. One that nothing
        reaches gets the prior, and `unreachable_` marks it. A warning sums up unseen categories and shifted
        columns.

        A known item also moves when it gains a link to another known one, or when a neighbour's values
        change. All others keep their scores until an update. Links among new items carry scores and
        attributes, but count for an item's position in the graph only after an update.

        Parameters
        ----------
        edges : list or DataFrame of (node, node) or (node, node, weight), optional
            Links between any two items, known or new. In a directed graph each runs from the first to the
            second. One that the model has already counts once, at its largest weight.
        features : DataFrame, Features or a list of them, optional
            Attributes or texts by id, under the columns that the model was fitted with. The row of a known
            id takes the place of its earlier one.
        tables : Tables or dict of DataFrame, optional
            The model's related tables as they now are. They need the rows that their items should see, and
            none of the earlier items. Items without a time are compared over the graph of all keys, which
            is solved anew, so for those this is an update under the same labels.
        allow_missing : bool, default=False
            Take the columns that a table lacks as gaps. By default that is an error.
        """
        model, later = self._model, copy.copy(self)
        batch, rows = model.batch, np.zeros(0, np.intp)
        if tables is not None:
            earlier = related_among(model.sources)
            newer = earlier._newer(tables, allow_missing=allow_missing)
            if not earlier._summarised:
                later = self._updated_on(newer)
                if edges is None and features is None:
                    return later
                return later.extend(edges, features, allow_missing=allow_missing)
            news = newer._news(earlier, [model.items.ids[row] for row in model.labels.rows])
            batch, rows = batch.with_related(NewerTables(newer, news or newer.ids))
        if tables is None or edges is not None or features is not None:
            given = checked_tables(features, model.sources, allow_missing)
            batch, touched = batch.plus(edges, given, model.sources, model.predictor.unreachable)
            rows = np.union1d(rows, touched)
        later._fitted = extended(model, batch, rows, self._settings())
        return later

    def _updated_on(self, tables: Tables) -> Self:
        """With these for its related tables. Only the tuned estimators have such."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags


class ScoreClassifier(ClassifierMixin, Estimator):
    """Labels and probabilities from a score for each output."""

    @property
    def classes_(self) -> np.ndarray:
        """The classes in sorted order; with several labels an item, the numbers of y's columns."""
        return np.asarray(self._model.labels.classes)

    def decision_function(self, X: Any) -> np.ndarray:
        """With two classes one score a sample, where a larger one favours `classes_[1]`; else one a class.

        Parameters
        ----------
        X : sequence of ids; or texts or a table, for the estimators of those
            The samples. An id must be one of `ids_`; a text or a row may be new.
        """
        model, rows = self._locate(X)
        scores = model.scores(rows)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class of each sample, or a row of 0 and 1 if y was a matrix.

        A score of zero, or a tie, goes to the training majority.

        Parameters
        ----------
        X : sequence of ids; or texts or a table, for the estimators of those
            The samples. An id must be one of `ids_`; a text or a row may be new.
        """
        model, rows = self._locate(X)
        codes = model.codes(model.scores(rows))
        return codes if model.labels.kind == MULTILABEL else self.classes_[codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, calibrated on held-out scores: a column for each of `classes_`.

        Tuned for accuracy, `predict` gives the likeliest class. Under another metric, or at a fixed strength,
        the two may differ near the boundary.

        Parameters
        ----------
        X : sequence of ids; or texts or a table, for the estimators of those
            The samples. An id must be one of `ids_`; a text or a row may be new.
        """
        model, rows = self._locate(X)
        return model.probabilities(rows)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, whatever the model was tuned for.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        """
        return super().score(X, self._in_order(X, y), self._in_order(X, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ScoreRegressor(RegressorMixin, Estimator):
    def predict(self, X: Any) -> np.ndarray:
        """The value of each sample, or a row of values if y had columns.

        Parameters
        ----------
        X : sequence of ids, or a table for the estimator of that
            Any of `ids_`, to which `extend` adds new ones; or any rows.
        """
        model, rows = self._locate(X)
        values = model.predictions(rows)
        return values[:, 0] if model.labels.flat else values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², whatever the model was tuned for.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        """
        return super().score(X, self._in_order(X, y), self._in_order(X, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
