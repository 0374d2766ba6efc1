"""The methods with which a tuned estimator helps to label. `el_keras.labelling` does the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from el_keras.estimators.fitting import Predictor
from el_keras.items import Items
from el_keras.labelling import sets
from el_keras.labelling.audit import audit
from el_keras.labelling.explain import Explanation, Output, explanation, parts_of, ridge_of
from el_keras.labelling.posterior import Posterior
from el_keras.labelling.report import Report
from el_keras.labelling.suggest import suggest, suggest_first
from el_keras.losses.quadratic import is_covariance
from el_keras.priors.base import Prior, blocks_of
from el_keras.priors.new_items import NewItems
from el_keras.selection.held_out import HeldOut
from el_keras.selection.matching import check_sources
from el_keras.selection.samples import REGRESSION, Samples


class Advice:
    """What is alike for models of ids and of texts."""

    _held_out: HeldOut | None
    _titles: list[str]  # of the priors that the model keeps, in their order
    _samples: Samples
    _scores: Callable[[Any], np.ndarray]
    _codes: Callable[[np.ndarray], np.ndarray]
    _spreads: Callable[[Any], np.ndarray]
    _posterior: Callable[[], Posterior]
    scoring: Any
    strength_: float
    best_score_: float
    constant_score_: float
    score_interval_: tuple[float, float]
    held_out_by_: str
    later_score_: float
    shares_: Any
    additions_: dict[str, float]

    def suggest(self, n: int = 20, among: Any = None) -> pd.DataFrame:
        """The `n` items to label next, best first and unlike each other, as a DataFrame of id and reason.

        Parameters
        ----------
        n : int, default=20
            Fewer come back if fewer texts are unlabelled.
        among : sequence of ids or positions, optional
            The texts that can be labelled. The default is all that `fit` got as `unlabelled`.
        """
        posterior = self._posterior()
        return suggest(posterior, n, None if among is None else posterior.items.rows(among))

    def audit(self) -> pd.DataFrame:
        """Every given label, most doubtful first, as a DataFrame of id, label, suggested and doubt.

        `suggested` is what the other labels predict. `doubt` runs from 0 to 1: the probability that they
        give to another class, or for a value, to a smaller error.
        """
        return audit(self._posterior())

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """For each sample a list of labels, likeliest first, that holds the true one with this probability.

        A list always holds the prediction. The coverage is an average over the unlabelled items; under a
        metric that weighs the classes alike, it holds for each class.

        A regressor gives intervals: an array shaped like `predict`'s, with a last axis for the two ends.
        They are wider far from the labels, and where like items had large errors.

        Parameters
        ----------
        X : sequence of ids, or of strings for a text model
            As for `predict`.
        coverage : float, default=0.9
            With too few labels to vouch for it, a list holds every class, and an interval is infinite.
        """
        posterior, scores = self._posterior(), self._scores(X)
        if posterior.samples.kind != REGRESSION:
            return sets.label_sets(posterior, scores, self._codes(scores), coverage)
        ends = sets.intervals(posterior, scores, self._spreads(X), coverage)
        return ends[:, 0] if posterior.samples.flat else ends

    def _report(self) -> Report:
        posterior = self._posterior()
        metric = self.scoring if isinstance(self.scoring, str) else "score"
        scores = (
            self.best_score_,
            self.score_interval_,
            self.constant_score_,
            self.held_out_by_,
            self.later_score_,
        )
        return Report(posterior, metric, *scores, dict(self.shares_), self.additions_)

    def _repr_html_(self) -> str | None:
        """A notebook shows a fitted model's short report, and any other as scikit-learn does."""
        if getattr(self, "_held_out", None) is None or get_config()["display"] != "diagram":
            inherited = getattr(super(), "_repr_html_", None)
            return inherited and inherited()
        return self._report().short(type(self).__name__)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        shown = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": shown} if shown else {})

    def _evidence(self) -> dict[str, Any]:
        """The fields of a `Posterior` that every tuned model holds under the same names."""
        check_is_fitted(self)
        if self._held_out is None:
            raise ValueError(
                "This model was saved by an earlier release, without its held-out scores. It predicts as "
                "before; fit it again for suggestions, audits, explanations and prediction sets."
            )
        return {
            "samples": self._samples,
            "held_out": self._held_out,
            "calibration": getattr(self, "_calibrated", None),
            "noise": self.strength_ / 2,
            "output_names": getattr(self, "output_names_", None),
        }


class AdviceOnIds(Advice):
    _fitted: Predictor
    _items: Items
    graph_or_losses: Any
    loss_: Any
    _added_spreads: np.ndarray | None = None  # of the items that `extend` added

    def suggest(self, n: int = 20, among: Any = None) -> pd.DataFrame:
        """The `n` items to label next, best first and unlike each other, as a DataFrame of id and reason.

        A model that is not fitted yet suggests the first items to label.

        Parameters
        ----------
        n : int, default=20
            Fewer come back if fewer items are unlabelled.
        among : sequence of ids, optional
            The items that can be labelled. The default is all that the model was fitted with.

        Examples
        --------
        >>> import el_keras as el
        >>> from sklearn.datasets import load_iris
        >>> flowers, species = load_iris(return_X_y=True)
        >>> first = el.EmbeddingClassifierCV(el.Features(flowers)).suggest(6)
        >>> sorted(set(species[first["id"]].tolist()))
        [0, 1, 2]
        """
        if "_fitted" in vars(self):
            return super().suggest(n, among)
        return suggest_first(check_sources(self.graph_or_losses), n, among)

    def explain(self, id: Any, label: Any = None) -> Explanation:
        """An item's score, split by source and by labelled item.

        Parameters
        ----------
        id : hashable
            One of the items that the model was fitted with.
        label : hashable, optional
            The class, or the column of y, whose score to split. The default is the predicted class; with two
            classes it is the second, as in `decision_function`.

        Returns
        -------
        Explanation
            Its DataFrames `sources` and `items` each have a column `contribution`, which with its `baseline`
            sums to its `score`. Print it for a summary.
        """
        posterior, fitted, row = self._posterior(), self._fitted, self._items.rows([id])
        if len(fitted.layers) > 2 or self._prior() is None:
            raise ValueError(
                "Only a linear model under a quadratic loss has scores that are sums over labelled items; "
                "fit without hidden_layers, and on a Graph, Features or priors."
            )
        if row[0] >= len(posterior.items):
            raise ValueError(f"{id!r} was added by extend; fit with it among the sources to explain it.")
        scores = fitted.scores(row)[0]
        output = Output.of(posterior, scores, label)
        if fitted.unreachable[row[0]]:
            return explanation(
                posterior, output.label, output(scores), output(scores), row[:0], np.zeros(0), []
            )
        rows, dual = self._dual(output)
        weights, priors = zip(*parts_of(self.loss_), strict=True)
        blocks = zip(self._titles, weights, blocks_of(priors, rows, row), strict=True)
        lines = [(title, weight * block[:, 0].astype(np.float64)) for title, weight, block in blocks]
        if row[0] in rows and (ridge := ridge_of(self.loss_)):
            lines.append(("the item itself", ridge * (rows == row[0])))
        head = 0.0 if fitted.head is None else output(fitted.head.scores(self._samples, row)[0])
        baseline = output(fitted.layers[-1])
        mean = 0.0 if fitted.mean is None else output(fitted.mean.at(row)[0])
        return explanation(
            posterior, output.label, output(scores), baseline, rows, dual, lines, head, mean=mean
        )

    def _dual(self, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the values of A, where this output's scores are K A plus a constant."""
        fitted, rows = self._fitted, np.unique(self._samples.rows)
        if fitted.dual is None:
            scores = fitted.embedding[: len(self.loss_.item_set)] @ output(fitted.layers[0])
            return rows, self.loss_.precision_product(scores[:, None].astype(np.float64))[rows, 0]
        dual = fitted.dual[:, [output.column]].toarray()[:, 0] * output.sign
        rows = np.union1d(rows, np.flatnonzero(dual))
        return rows, dual[rows]

    def _note_new(self, new: NewItems) -> None:
        if self._held_out is not None and self._held_out.spread is not None:
            earlier = np.zeros(0) if self._added_spreads is None else self._added_spreads
            self._added_spreads = np.r_[earlier, self._held_out.spread.at_new(new)]

    def _spreads(self, X: Any) -> np.ndarray:
        rows, size = self._items.rows(X), len(self.loss_.item_set)
        spreads, added = np.ones(len(rows)), rows >= size
        if self._held_out is not None and self._held_out.spread is not None:
            spreads[~added] = self._held_out.spread.at(rows[~added])
            if self._added_spreads is not None:
                spreads[added] = self._added_spreads[rows[added] - size]
        return spreads

    def _prior(self) -> Prior | None:
        return self.loss_.prior if is_covariance(self.loss_) else None

    def _posterior(self) -> Posterior:
        evidence = self._evidence()
        return Posterior(self.loss_.item_set, prior=self._prior, scores=self._fitted.scores, **evidence)
