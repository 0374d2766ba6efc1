"""The methods of the tuned estimators whose samples are ids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from el_keras import _checks
from el_keras.data.items import as_list
from el_keras.data.labels import in_order_of
from el_keras.estimators.advice import Tuned
from el_keras.estimators.base import EmbeddingModel
from el_keras.estimators.learners import hidden_widths
from el_keras.estimators.network import fit_network
from el_keras.labelling.explain import Explanation, explain
from el_keras.labelling.sets import prediction_sets
from el_keras.labelling.suggest import suggest, suggest_first
from el_keras.learn.following import due_labels, followed
from el_keras.learn.learn import learn
from el_keras.learn.linear import fit_linear
from el_keras.learn.matching import check_sources, items_of
from el_keras.learn.settings import Settings
from el_keras.learn.structure import with_structure
from el_keras.sources.source import Source
from el_keras.sources.tables.schema import Schema
from el_keras.sources.tables.source import Tables, related_among
from el_keras.surrogates import get_surrogate


class TunedOnIds(Tuned, EmbeddingModel):
    graph_or_losses: Any
    surrogate = "squared"

    def _settings(self) -> Settings:
        hidden, strengths = hidden_widths(self.hidden_layers), self.strengths
        if strengths is not None:
            strengths = sorted((_checks.positive("A strength", each) for each in strengths), reverse=True)
            _checks.count("The number of strengths", len(strengths))
        return replace(
            super()._settings(),
            strengths=strengths,
            mix=bool(self.mix),
            surrogate=get_surrogate(self.surrogate),
            dimension=None
            if self.embedding_dim is None
            else _checks.count("embedding_dim", self.embedding_dim),
            hidden_layers=hidden,
            fit=fit_network if hidden else fit_linear,
        )

    def _fit(self, X: Any, *given: Any) -> Self:
        """`given` are the later arguments of `fit`."""
        sources, (y, weights, groups, time) = (
            check_sources(self.graph_or_losses),
            (in_order_of(X, each) for each in given),
        )
        items = items_of(sources)
        labels = with_structure(self._labels(sources, items.rows(X), y, weights), groups, time)
        self._fitted = learn(sources, items, labels, self._settings())
        self._warn_of_unreachable()
        return self

    @property
    def best_params_(self) -> dict[str, Any]:
        """`EmbeddingClassifier(loss_, **best_params_)` is the refit, less the threshold and additions."""
        labels = self._model.labels
        recipe = self._settings().recipe(self.loss_, self.strength_, labels)
        found = {name: getattr(recipe, name) for name in ("lambda1", "lambda2", "budget")}
        return found if labels.classes is None else found | {"surrogate": self.surrogate}

    def update(
        self,
        sources: Any = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        allow_missing: bool = False,
        gone: str | None = None,
    ) -> Self:
        """A new model on today's sources and labels, under the U that this one has learned.

        Its score and all its advice are true of today's data. A warning and `refit_due_` say when U should be
        learned again, which `refit` does. Where it cannot be kept at all, this is a full fit, and says so.
        That is so when a source that counted is gone, for a model file before version 4, and for one of
        version 4 that has a table of attributes.

        Parameters
        ----------
        sources : as `graph_or_losses`, optional
            Today's, in full and in the order of the fit's. Items may be added, changed or gone. Rows without
            ids are known by their values. The default is the model's own, with all that `extend` brought.
            A dict of DataFrames stands for the model's `Tables`.
        X : sequence of ids, optional
            The items with a new or a corrected label. All other labels stay. By default, a model of
            `Tables.ask` takes those that have come due.
        y : array, optional
            Their labels, as for `fit`.
        sample_weight : array of shape (samples,), optional
            As for `fit`. A weight of 0 takes an item's label away.
        groups, time : array of shape (samples,), optional
            As for `fit`. If the fit had either, new labels need it too.
        allow_missing : bool, default=False
            Take the columns that a table now lacks as gaps. By default that is an error.
        gone : "drop" or "keep", optional
            What becomes of the model's items that `sources` lack. "keep" adds today's items to them. By
            default their labels are dropped with a warning, and if those are most labels, it is an error.

        Examples
        --------
        >>> import el_keras as el
        >>> from sklearn.datasets import load_iris
        >>> flowers, species = load_iris(return_X_y=True)
        >>> model = el.EmbeddingClassifierCV(el.Features(flowers[:120]))
        >>> model = model.fit(range(0, 120, 3), species[:120:3])
        >>> later = model.update(el.Features(flowers), [125, 135], species[[125, 135]])
        >>> later.predict([140]).tolist()
        [2]
        """
        return self._on_today(sources, X, (y, sample_weight, groups, time), allow_missing, gone)

    def refit(self) -> Self:
        """A new model that learns U again, from all the sources and the labels that this one now has."""
        return self._on_today(full=True)

    def _on_today(
        self,
        sources: Any = None,
        X: Any = None,
        given: Sequence[Any] = (None,),
        allow_missing: bool = False,
        gone: str | None = None,
        full: bool = False,
    ) -> Self:
        if (X is None) != (given[0] is None):
            raise ValueError("Give both X and y: the ids of the items, and their labels.")
        model, own = self._model, self._sources_now()
        if isinstance(sources, Mapping):
            earlier = related_among(own)
            newer = earlier._newer(sources, Schema(earlier.schema.items), allow_missing)
            sources = [newer if each is earlier else each for each in own]
        elif sources is None and model.batch.related:
            sources, gone = self._sources_with(model.batch.related[-1].tables)
        if sources is None:
            today, items = own, items_of(own)
            moved = items.find(model.items.ids)
        else:
            today, items, moved = followed(model, own, check_sources(sources), gone, allow_missing)
            due = due_labels(model, today) if X is None else None
            if due is not None and len(due):
                X, given = due.index, [due]
        rows = items.rows([] if X is None else as_list(X))
        later = self._updated(today, items, moved, rows, [in_order_of(X, each) for each in given], full)
        listed = isinstance(self.graph_or_losses if sources is None else sources, Sequence)
        later.graph_or_losses = today if listed else today[0]
        later._warn_of_unreachable()
        return later

    def _updated_on(self, tables: Tables) -> Self:
        sources, gone = self._sources_with(tables)
        return self._on_today(sources, gone=gone)

    def _sources_with(self, tables: Tables) -> tuple[list[Any], str | None]:
        """With these for the related tables; and "keep" if those lack a labelled item."""
        model, own = self._model, self._sources_now()
        earlier, labelled = related_among(own), [model.items.ids[row] for row in model.labels.rows]
        stayed = set(tables.ids).difference(tables._news(earlier, labelled))
        lacking = any(item in earlier.item_set and item not in stayed for item in labelled)
        return [tables if each is earlier else each for each in own], "keep" if lacking else None

    def _sources_now(self) -> list[Any]:
        model = self._model
        if len(model.batch.rows):
            return [source._with(model.batch) for source in model.sources]
        pairs = zip(check_sources(self.graph_or_losses), model.sources, strict=True)
        return [source if isinstance(given, Source) else given for given, source in pairs]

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
        if not self.__sklearn_is_fitted__():
            return suggest_first(check_sources(self.graph_or_losses), n, among)
        return suggest(self._advising, n, among)

    def explain(self, id: Any, label: Any = None) -> Explanation:
        """An item's score, split by column or source, by part of U and by labelled item.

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
            Its DataFrames `reasons`, `sources` and `items` each have a column `contribution`, which with its
            `baseline` sums to its `score`. Print it for a summary.
        """
        return explain(self._advising, self._model.items.rows([id])[0], label)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Any:
        """For each sample a list of labels, likeliest first, that holds the true one with this probability.

        A list always holds the prediction. The coverage is an average over the unlabelled items; under a
        metric that weighs the classes alike, it holds for each class.

        A regressor gives intervals: an array shaped like `predict`'s, with a last axis for the two ends.
        They are wider far from the labels, and where like items had large errors. With several labels an
        item, a list covers it if it holds them all.

        Parameters
        ----------
        X : sequence of ids
            As for `predict`.
        coverage : float, default=0.9
            With too few labels to vouch for it, a list holds every class, and an interval is infinite.
        """
        return prediction_sets(self._advising, self._model.items.rows(X), coverage)
