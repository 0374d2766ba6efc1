"""The tuned estimators whose X is the table itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from el_keras.data.items import index_ids
from el_keras.data.labels import Labels, class_samples, in_order_of, value_samples
from el_keras.estimators.advice import Tuned
from el_keras.estimators.base import ScoreClassifier, ScoreRegressor
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.labelling.explain import Explanation, explain
from el_keras.labelling.sets import prediction_sets
from el_keras.labelling.suggest import suggest
from el_keras.learn.learn import learn
from el_keras.learn.structure import with_structure
from el_keras.model.model import Model
from el_keras.model.out_of_sample import with_new_rows
from el_keras.sources.features import Features
from el_keras.sources.new_rows import conformed, warn_of_drift


class TunedOnTable(Tuned):
    text: Any
    encoder: Any

    def fit(self, X: Any, y: Any, unlabelled: Any = None, groups: Any = None, time: Any = None) -> Self:
        """Learn how much each column counts, and fit. The model keeps the rows that it is given.

        The advice names a row by its position, counting on through `unlabelled`, or by its index if both
        are pandas DataFrames and no index repeats.

        Parameters
        ----------
        X : pandas or Polars DataFrame, array or sparse matrix
            The labelled rows, with numbers, categories, dates, texts and gaps as they are.
        y : array of shape (samples,) or (samples, outputs)
            As for `EmbeddingClassifierCV.fit`, or `EmbeddingRegressorCV.fit`.
        unlabelled : table, optional
            More rows with the same columns, such as those to be predicted. They help where labels are few,
            and `best_score_` is then the score to expect on them.
        groups, time : array of shape (samples,), optional
            As for `EmbeddingClassifierCV.fit`.
        """
        tables = [self._checked(X, None)]
        if unlabelled is not None:
            tables.append(self._checked(unlabelled, getattr(tables[0], "columns", ())))
        if isinstance(X, pd.DataFrame):
            y, groups, time = (in_order_of(X.index, each) for each in (y, groups, time))
        table = _stacked(tables)
        source = Features(table, index_ids(table.shape[0], X, unlabelled), self.text, self.encoder)
        labels = with_structure(self._labels([source], np.arange(tables[0].shape[0]), y, None), groups, time)
        self._fitted = learn([source], source.item_set, labels, self._settings())
        return self

    def _checked(self, X: Any, columns: Sequence[Any] | None) -> Any:
        """`columns` are those of the fit; None for its own table."""
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not isinstance(X, pd.DataFrame):
            mixed = isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U"
            X = check_array(X, accept_sparse="csr", dtype=object if mixed else None, ensure_all_finite=False)
        X = validate_data(self, X, reset=columns is None, skip_check_array=True)
        if columns is None or not isinstance(X, pd.DataFrame) or set(X.columns) != set(columns):
            return X
        return X[list(columns)]  # scikit-learn checks the order only of names that are strings

    def _locate(self, X: Any) -> tuple[Model, np.ndarray]:
        (fitted,) = self._model.sources
        assert isinstance(fitted, Features)
        table = self._checked(X, fitted.columns)
        if not sparse.issparse(table):
            table = pd.DataFrame(table).set_axis(fitted.columns, axis=1).reset_index(drop=True)
        rows = conformed(fitted, Features.unchecked(table), allow_missing=False)
        warn_of_drift([(fitted, rows)])
        model = with_new_rows(self._model, rows)
        return model, model.batch.rows

    def transform(self, X: Any) -> np.ndarray:
        """Each row's embedding, with a dimension for each output.

        Parameters
        ----------
        X : table
            Any rows with the columns of the fit.
        """
        model, rows = self._locate(X)
        return model.at(rows).values

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """As `EmbeddingClassifierCV.predict_set`: a list of labels for each row, or an interval.

        Parameters
        ----------
        X : table
            Any rows with the columns of the fit.
        coverage : float, default=0.9
            The probability that it holds the true one.
        """
        return prediction_sets(*self._locate(X), coverage)

    def explain(self, id: Any, label: Any = None) -> Explanation:
        """As `EmbeddingClassifierCV.explain`.

        Parameters
        ----------
        id : hashable, or a table of one row
            The position or the index of a row of the fit, or a new row.
        label : hashable, optional
            The class or the output whose score to split.
        """
        new = len(getattr(id, "shape", ())) == 2
        model, rows = self._locate(id) if new else super()._locate([id])
        if len(rows) != 1:
            raise ValueError(f"explain takes one row; received {len(rows)}.")
        return explain(model, rows[0], label)

    def suggest(self, n: int = 20, among: Any = None) -> pd.DataFrame:
        """The `n` rows to label next, best first and unlike each other, as a DataFrame of id and reason.

        Parameters
        ----------
        n : int, default=20
            Fewer come back if fewer rows are unlabelled.
        among : sequence of ids or positions, optional
            The rows that can be labelled. The default is all that `fit` got as `unlabelled`.
        """
        return suggest(self._model, n, among)

    def _on_ids(self) -> Any:
        """The same model, as an estimator whose samples are the ids of the fit's rows."""
        kind = EmbeddingRegressorCV if self._model.labels.classes is None else EmbeddingClassifierCV
        parameters = self.get_params()
        del parameters["text"], parameters["encoder"]
        on_ids = kind(self._model.sources[0], **parameters)
        on_ids._fitted = self._model
        return on_ids

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = False
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags


def _stacked(tables: Sequence[Any]) -> Any:
    if any(map(sparse.issparse, tables)):
        return sparse.vstack([sparse.csr_array(each) for each in tables], "csr")
    first = pd.DataFrame(tables[0])
    frames = [pd.DataFrame(each).set_axis(first.columns, axis=1) for each in tables]
    kinds = {name: "category" for name, kind in first.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}
    return pd.concat(frames, ignore_index=True).astype(kinds)


class TableEmbeddingClassifier(ScoreClassifier, TunedOnTable):
    """Classifies the rows of a table, with nothing to encode, scale or tune.

    It is `EmbeddingClassifierCV` on `Features`, with rows in place of ids.

    Parameters
    ----------
    scoring : str or callable, default="accuracy"
        As for `EmbeddingClassifierCV`.
    text : str or list of str, optional
        As for `Features`.
    encoder : TextEncoder, name or object with `.encode`, or a list of them, optional
        As for `Features`.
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
    >>> from sklearn.datasets import load_wine
    >>> wines, growers = load_wine(return_X_y=True, as_frame=True)
    >>> model = TableEmbeddingClassifier().fit(wines[::2], growers[::2])
    >>> model.score(wines[1::2], growers[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        scoring: Any = "accuracy",
        *,
        text: Any = None,
        encoder: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.scoring, self.text, self.encoder, self.cv = scoring, text, encoder, cv
        self.class_weight, self.random_state, self.verbose = class_weight, random_state, verbose

    def _labels(self, sources: Sequence[Any], rows: np.ndarray, y: Any, weights: Any) -> Labels:
        return class_samples(rows, y, weights, self.class_weight)


class TableEmbeddingRegressor(ScoreRegressor, TunedOnTable):
    """Predicts one or several numbers for each row as `TableEmbeddingClassifier` predicts a class.

    Parameters
    ----------
    scoring : str or callable, default="r2"
        A scikit-learn scorer.
    text, encoder, cv : optional
        As for `TableEmbeddingClassifier`.
    random_state : int, RandomState or None, default=0
        The same.
    verbose : bool, default=False
        The same.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> patients, progress = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = TableEmbeddingRegressor().fit(patients[:150], progress[:150])
    >>> model.score(patients[150:], progress[150:]) > 0.4
    True
    """

    def __init__(
        self,
        scoring: Any = "r2",
        *,
        text: Any = None,
        encoder: Any = None,
        cv: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.scoring, self.text, self.encoder, self.cv = scoring, text, encoder, cv
        self.random_state, self.verbose = random_state, verbose

    def _labels(self, sources: Sequence[Any], rows: np.ndarray, y: Any, weights: Any) -> Labels:
        return value_samples(rows, y, weights)
