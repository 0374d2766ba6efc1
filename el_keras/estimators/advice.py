"""The methods with which a tuned estimator helps to label. `el_keras.labelling` does the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from el_keras.data.labels import REGRESSION, Labels
from el_keras.estimators.extension import ONCE
from el_keras.estimators.fallbacks import WithFallbacks
from el_keras.labelling import sets
from el_keras.labelling.audit import audit
from el_keras.labelling.explain import Explanation, Output, explanation, parts_of, ridge_of
from el_keras.labelling.posterior import Posterior
from el_keras.labelling.report import Report
from el_keras.labelling.suggest import suggest, suggest_first
from el_keras.learn.held_out import HeldOut
from el_keras.learn.matching import check_sources
from el_keras.losses.quadratic import is_covariance
from el_keras.priors.base import Prior, blocks_of
from el_keras.priors.meaning import mean_at
from el_keras.sources.batch import Batch
from el_keras.sources.source import Source


class Advice:
    """What is alike for models of ids and of texts."""

    _held_out: HeldOut | None
    _titles: list[str]  # of the priors that the model keeps, in their order
    _samples: Labels
    _scores: Callable[[Any], np.ndarray]
    _codes: Callable[[np.ndarray], np.ndarray]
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

        Parameters
        ----------
        X : sequence of str
            As for `predict`.
        coverage : float, default=0.9
            With too few labels to vouch for it, a list holds every class.
        """
        posterior, scores = self._posterior(), self._scores(X)
        return sets.label_sets(posterior, scores, self._codes(scores), coverage)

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
        return Report(posterior, metric, *scores, dict(self.shares_), self.additions_, self._captions)

    def _captions(self, ids: Sequence[Any]) -> list[str]:
        """The titles or texts of these items, unless the advice holds them already."""
        return [""] * len(ids)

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


class AdviceOnIds(Advice, WithFallbacks):
    loss_: Any

    def suggest(self, n: int = 20, among: Any = None) -> pd.DataFrame:
        """The `n` items to label next, best first and unlike each other, as a DataFrame of id and reason.

        A model that is not fitted yet suggests the first items to label.

        Parameters
        ----------
        n : int, default=20
            Fewer come back if fewer items are unlabelled.
        among : sequence of ids, optional
            The items that can be labelled. The default is all of `ids_`.

        Examples
        --------
        >>> import el_keras as el
        >>> from sklearn.datasets import load_iris
        >>> flowers, species = load_iris(return_X_y=True)
        >>> first = el.EmbeddingClassifierCV(el.Features(flowers)).suggest(6)
        >>> sorted(set(species[first["id"]].tolist()))
        [0, 1, 2]
        """
        if self.__sklearn_is_fitted__():
            if among is None and len(blank := self._batch.blank):  # a label of these would tell nothing
                among = np.delete(np.fromiter(self.ids_, object), blank).tolist()
            return super().suggest(n, among)
        return suggest_first(check_sources(self.graph_or_losses), n, among)

    def explain(self, id: Any, label: Any = None) -> Explanation:
        """An item's score, split by source and by labelled item.

        Parameters
        ----------
        id : hashable
            Any of `ids_`.
        label : hashable, optional
            The class, or the column of y, whose score to split. The default is the predicted class; with two
            classes it is the second, as in `decision_function`.

        Returns
        -------
        Explanation
            Its DataFrames `sources` and `items` each have a column `contribution`, which with its `baseline`
            sums to its `score`. Print it for a summary.
        """
        posterior, row, scores = self._posterior(), self._items.rows([id]), self._scores([id])[0]
        output = Output.of(posterior, scores, label)
        model, _, scale = next(self._answering([id]), (self, None, np.ones(len(scores))))
        if len(model._fitted.layers) > 2 or not is_covariance(model.loss_):
            raise ValueError(
                "Only a linear model under a quadratic loss has scores that are sums over labelled items; "
                "fit without hidden_layers, and on a Graph, Features or priors."
            )
        if self._overlay.at(row).unreachable[0]:
            return explanation(
                posterior, output.label, output(scores), output(scores), row[:0], np.zeros(0), []
            )
        rows, dual = model._dual(output)
        lines, head = model._lines(self._batch, row, rows)
        baseline, dual = output(scale * model._fitted.layers[-1]), scale[output.column] * dual
        head, mean = (output(scale * each) for each in (head, model._mean_at(self._batch, row)))
        return explanation(
            posterior, output.label, output(scores), baseline, rows, dual, lines, head, mean=mean
        )

    def _mean_at(self, batch: Batch, row: np.ndarray) -> np.ndarray:
        if (mean := self._fitted.mean) is None or row[0] not in batch.rows:
            return mean_at(mean, row)[0]
        moved = self._placer.moved(batch, row)
        return moved.values(mean.at, mean.at_new)[moved.rows == row[0]][0]

    def _lines(
        self, batch: Batch, row: np.ndarray, rows: np.ndarray
    ) -> tuple[list[tuple[str, np.ndarray]], np.ndarray]:
        """Each part's title with w K[row, rows], and what the head adds to the scores of that row."""
        (weights, priors), head = zip(*parts_of(self.loss_), strict=True), self._fitted.head
        weights, ridge = np.array(weights)[:, None], ridge_of(self.loss_)

        def fitted(at: np.ndarray, priors: Sequence[Prior] = priors) -> np.ndarray:
            blocks = np.array([block.T for block in blocks_of(priors, rows, at)], np.float64)
            own = ridge * (at[:, None] == rows)
            return np.concatenate([weights * blocks.swapaxes(0, 1), own[:, None]], axis=1)

        added = np.zeros(self._samples.targets.shape[1])
        if row[0] not in batch.rows:
            lines, added = fitted(row)[0], added if head is None else head.scores(self._samples, row)[0]
        else:
            moved = self._placer.moved(batch, row)
            lines = moved.value(row[0], fitted, lambda new, at: fitted(at, [p.extended(new) for p in priors]))
            if head is not None:
                values = moved.values(lambda at: head.scores(self._samples, at), head.at_new(self._samples))
                added = values[moved.rows == row[0]][0]
        titled = list(zip([*self._titles, "the item itself"], lines, strict=True))
        return titled if lines[-1].any() else titled[:-1], added

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """For each sample a list of labels, likeliest first, that holds the true one with this probability.

        A list always holds the prediction. The coverage is an average over the unlabelled items; under a
        metric that weighs the classes alike, it holds for each class.

        A regressor gives intervals: an array shaped like `predict`'s, with a last axis for the two ends.
        They are wider far from the labels, and where like items had large errors.

        Parameters
        ----------
        X : sequence of ids
            As for `predict`.
        coverage : float, default=0.9
            With too few labels to vouch for it, a list holds every class, and an interval is infinite.
        """
        self._evidence()
        sets.check_coverage(coverage)
        rows, scores, values = self._items.rows(X), self._scores(X), self._samples.kind == REGRESSION
        lost = self._lost(rows)
        own = self, np.flatnonzero((self._overlay.without_at(rows) == 0) & ~lost), 1.0
        found: Any = np.zeros((*scores.shape, 2)) if values else np.empty(len(rows), object)
        for model, places, scale in [own, *self._answering(X), (None, np.flatnonzero(lost), 1.0)]:
            if not len(places):
                continue
            some = scores[places] / scale
            posterior = self._posterior().of_unreachable() if model is None else model._posterior()
            if values:
                spreads = np.ones(len(places)) if model is None else model._spreads(self._batch, rows[places])
                found[places] = sets.intervals(posterior, some, spreads, coverage)
            else:
                listed = sets.label_sets(posterior, some, self._codes(some), coverage)
                found[places] = np.fromiter(listed, object)
        return found.tolist() if not values else found[:, 0] if self._samples.flat else found

    def _lost(self, rows: np.ndarray) -> np.ndarray:
        """True for the items that get the prior. A model of an earlier release answers as it did."""
        return self._overlay.at(rows).unreachable & (getattr(self, "_history", None) is not None)

    def _dual(self, output: Output) -> tuple[np.ndarray, np.ndarray]:
        """The rows and the values of A, where this output's scores are K A plus a constant."""
        fitted, rows = self._fitted, np.unique(self._samples.rows)
        if fitted.dual is None:
            scores = fitted.embedding @ output(fitted.layers[0])
            return rows, self.loss_.precision_product(scores[:, None].astype(np.float64))[rows, 0]
        dual = fitted.dual[:, [output.column]].toarray()[:, 0] * output.sign
        rows = np.union1d(rows, np.flatnonzero(dual))
        return rows, dual[rows]

    def _spreads(self, batch: Batch, rows: np.ndarray) -> np.ndarray:
        spreads, late = np.ones(len(rows)), np.isin(rows, batch.rows)
        if self._held_out is None or (spread := self._held_out.spread) is None:
            return spreads
        with ONCE:
            spreads[~late] = spread.at(rows[~late])
            if late.any():
                moved = self._placer.moved(batch, rows[late])
                places = pd.Index(moved.rows).get_indexer(rows[late])
                spreads[late] = spread.at_new(moved.new, places)
        return spreads

    def _prior(self) -> Prior | None:
        """Over `ids_`, and perhaps further rows."""
        if not is_covariance(self.loss_):
            return None
        if not self._batch.added:
            return self.loss_.prior
        return self.loss_.prior.extended(self._batch.new_items(self._batch.rows))

    def _posterior(self) -> Posterior:
        def scores(rows: np.ndarray) -> np.ndarray:
            return self._overlay.at(rows).scores(np.arange(len(rows)))

        evidence = self._evidence()
        return Posterior(self._items, prior=self._prior, scores=scores, **evidence)

    def _captions(self, ids: Sequence[Any]) -> list[str]:
        sources, tables = check_sources(self.graph_or_losses), []
        if self.__sklearn_is_fitted__():
            sources, tables = self._placer.sources, self._batch.tables
        found = []
        for source in (each for each in sources if isinstance(each, Source)):
            later = source._table and source._table.its_own(tables)
            found.append(source._captions(ids))
            if later:
                found[-1] = [new or old for new, old in zip(later._captions(ids), found[-1], strict=True)]
        return [" ".join(filter(None, each)) for each in zip([""] * len(ids), *found, strict=True)]
