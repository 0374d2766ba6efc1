"""What every tuned estimator offers: its figures, its advice, and the way to `learn` and to an update."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config

from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.estimators.base import Estimator, seed_of
from el_keras.labelling.audit import audit
from el_keras.labelling.backtest import backtest
from el_keras.labelling.reasons import counted
from el_keras.labelling.report import Report
from el_keras.learn.settings import Settings
from el_keras.learn.update import merged_labels, updated
from el_keras.model.model import Model


class Tuned(Estimator):
    scoring: Any
    _trials_column = "loss"

    def _settings(self) -> Settings:
        seed = seed_of(self.random_state)
        return Settings(scoring=self.scoring, cv=self.cv, seed=seed, verbose=bool(self.verbose))

    def _labels(self, sources: Sequence[Any], rows: np.ndarray, y: Any, weights: Any) -> Labels:
        raise NotImplementedError

    @property
    def _advising(self) -> Model:
        if self._model.validation.held_out is None:
            raise ValueError(
                "This model was saved by an earlier release, without its held-out scores. It predicts as "
                "before; fit it again for suggestions, audits, explanations, importances and prediction sets."
            )
        return self._model

    def _updated(
        self,
        sources: Sequence[Any],
        items: Items,
        moved: np.ndarray,
        rows: np.ndarray,
        given: Sequence[Any] = (),
        full: bool = False,
    ) -> Self:
        """A new estimator of the same parameters. `given` are y and the later arguments of `update`."""
        labels = merged_labels(self._model.labels, moved, rows, partial(self._labels, sources), *given)
        later = type(self)(**self.get_params(deep=False))
        for name, value in vars(self).items():
            if name.endswith("_"):  # set from outside, as the command does
                setattr(later, name, value)
        later._fitted = updated(self._model, sources, items, moved, labels, self._settings(), full)
        return later

    @property
    def shares_(self) -> pd.Series:
        """The weight of each kernel, largest first, summing to 1. Each is named "source: kernel"."""
        shares = self._model.shares
        return pd.Series(shares.values(), list(map(str, shares)), name="share").sort_values(
            ascending=False, kind="stable"
        )

    @property
    def column_weights_(self) -> pd.Series:
        """How a table's share is divided among its columns, largest first. Each is named "source: column"."""
        selection = self._model.selection
        weights = selection.weights[-1].by_column() if selection and selection.weights else {}
        return pd.Series(weights, name="weight", dtype=float).sort_values(ascending=False, kind="stable")

    @property
    def strength_(self) -> float:
        """The regularisation strength rho. Under the squared loss it is twice the label noise's variance."""
        return self._model.strength

    @property
    def additions_(self) -> dict[str, float]:
        """The weights in the scores of "self-training" and of the "head" of boosted trees, if any.

        Both are part of `embedding_`; `objective_` and `duality_gap_` are those of the refit without them.
        """
        return dict(self._model.additions)

    @property
    def best_score_(self) -> float:
        """The score to expect on the unlabelled items. NaN with under ten labels."""
        return self._model.validation.estimate.score

    @property
    def score_interval_(self) -> tuple[float, float]:
        """A range that holds the score on the unlabelled items nine times in ten."""
        return self._model.validation.estimate.interval

    @property
    def constant_score_(self) -> float:
        """The same metric for a constant prediction."""
        return self._model.validation.estimate.constant_score

    @property
    def held_out_by_(self) -> str:
        """By "item", "group" or "time": how labels were held out, and so which items the figures are for."""
        return self._model.validation.by

    @property
    def held_out_column_(self) -> Any:
        """The column that showed the groups or the times, unless `fit` was given them."""
        return self._model.validation.column

    @property
    def later_score_(self) -> float:
        """The score on later items, if there is a date and no unlabelled item shows that time matters."""
        return self._model.validation.later_score

    @property
    def refit_due_(self) -> str | None:
        """After `update`, why a full fit is due. None if it is not."""
        return self._model.refit_due

    @property
    def cv_results_(self) -> dict[str, Any]:
        """The loss, strength, score and deviance of each trial."""
        losses, *columns = zip(*self._model.validation.tried, strict=True)
        figures = zip(("strength", "score", "deviance"), map(np.array, columns), strict=True)
        return {self._trials_column: list(losses), **dict(figures)}

    def audit(self) -> pd.DataFrame:
        """Every given label, most doubtful first, as a DataFrame of id, label, suggested and doubt.

        `suggested` is what the other labels predict. `doubt` runs from 0 to 1: the probability that they
        give to another class, or for a value, to a smaller error.
        """
        return audit(self._advising)

    def importances(self) -> pd.Series:
        """How much each column, or each source without columns, moves the scores. They sum to 1.

        It is the mean size of its contributions in `explain`, and what `el-keras fit` prints as "What
        counted". Unlike `column_weights_`, it allows for how the labels use a column. A text model lists its
        kernels.
        """
        return counted(self._advising).reasons.rename("importance")

    def backtest(self) -> pd.DataFrame:
        """A row for each held-out date, as a DataFrame of date, labels, score, expected and true.

        The last two are the predicted and the real rate of the second class, or the mean value. More classes
        or outputs have a pair each, such as expected_red and true_red. Where dates have under ten labels on
        average, a row is a period, named by its first date. The labels must have been held out by time.
        """
        return backtest(self._advising, self.scoring)

    def _report(self) -> Report:
        return Report(self._advising, self.scoring)

    def _repr_html_(self) -> str | None:
        """A notebook shows a fitted model's short report, and any other as scikit-learn does."""
        validated = self.__sklearn_is_fitted__() and self._model.validation.held_out is not None
        if validated and get_config()["display"] == "diagram":
            return self._report().short(type(self).__name__)
        inherited = getattr(super(), "_repr_html_", None)
        return inherited and inherited()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        shown = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": shown} if shown else {})
