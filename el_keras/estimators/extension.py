"""Scores items that arrive after the fit, at a cost that does not grow with the fitted items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from el_keras.estimators.fitting import Predictor
from el_keras.items import Items
from el_keras.linalg import row_normalized, total
from el_keras.losses import Transfer
from el_keras.over_items import Fixed
from el_keras.priors.base import Prior
from el_keras.priors.meaning import PriorMean, mean_at
from el_keras.priors.new_items import AtNew, NewItems, over_links
from el_keras.selection.matching import check_sources
from el_keras.selection.samples import Samples
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.new_items import new_items


class Placer(Fixed):
    """Embeds new items. What takes a pass over the fitted items is computed for the first, and kept.

    `sources` are those of a tuned estimator, and None for any other.
    """

    def __init__(self, loss: Any, samples: Samples, fitted: Predictor, sources: Any) -> None:
        self.loss, self.samples, self.fitted, self.sources = loss, samples, fitted, sources

    def place(self, edges: Any, features: Any, taken: Items) -> tuple[NewItems, Predictor]:
        """The new items, and the fit on those alone."""
        fitted = self.fitted
        new = new_items(edges, self._tables(features), self.loss.item_set, taken)
        new = replace(new, likeness=self._likeness if new.links.nnz else 0.0)
        placed = self._embed(new)
        described = {item for table in new.features for item in table.ids}
        informed = (over_links(new.links, self._reachable) > 0) | [item in described for item in new.ids]
        lost = ~informed | ~placed.any(axis=1)
        return new, replace(fitted, embedding=placed.astype(fitted.embedding.dtype), unreachable=lost)

    @cached_property
    def _reachable(self) -> np.ndarray:
        return ~self.fitted.unreachable

    @cached_property
    def _embed(self) -> AtNew:
        fitted = self.fitted
        if fitted.dual is None:
            known = fitted.embedding[: len(self.loss.item_set)]
            return self.loss.placing(np.ascontiguousarray(known, np.float64))
        terms = [self.loss.prior.at_new(fitted.dual.toarray())]
        terms += [] if fitted.head is None else [fitted.head.at_new(self.samples)]
        terms += [] if fitted.mean is None else [fitted.mean.at_new]
        return lambda new: fitted.embedded(total(term(new) for term in terms))

    @cached_property
    def _listed(self) -> list[Any]:
        return [] if self.sources is None else check_sources(self.sources)

    @cached_property
    def _likeness(self) -> float:
        """The slope of the fitted items' scores on their neighbours' mean, in a model of links and tables."""
        graph = next((source for source in self._listed if isinstance(source, Graph)), None)
        if graph is None or not any(isinstance(source, Features | Transfer) for source in self._listed):
            return 0.0
        scores = self.fitted.scores(graph.item_set.positions_in(self.loss.item_set))
        scores -= scores.mean(axis=0)
        around = row_normalized(graph.weights) @ scores
        return float(np.clip(np.vdot(around, scores) / (np.vdot(around, around) or 1.0), -1, 1))

    @cached_property
    def _fitted_tables(self) -> list[Features]:
        tables = [each for each in self._listed if isinstance(each, Features)]
        return tables + [
            Features.unchecked(each.vectors) for each in self._listed if isinstance(each, Transfer)
        ]

    def _tables(self, features: Any) -> list[Features]:
        given = [] if features is None else features if isinstance(features, list | tuple) else [features]
        tables = [each if isinstance(each, Features) else Features.unchecked(each) for each in given]
        for table in tables if self._listed else ():
            _check_columns(table, self._fitted_tables)
        return tables


class TextPlacer(Fixed):
    """The same for the parts of a text model that compare whole texts."""

    def __init__(
        self, prior: Prior | None, mean: PriorMean | None, dual: np.ndarray, texts: Sequence[str]
    ) -> None:
        self.prior, self.mean, self.dual, self.texts = prior, mean, dual, texts

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {text: row for row, text in enumerate(self.texts)}

    def at(self, rows: np.ndarray) -> np.ndarray:
        return mean_at(self.mean, rows) + (0 if self.prior is None else self.prior.product(self.dual, rows))

    @cached_property
    def scores(self) -> AtNew:
        terms = [] if self.prior is None else [self.prior.at_new(self.dual)]
        terms += [] if self.mean is None else [self.mean.at_new]
        return lambda new: total(term(new) for term in terms)


def _check_columns(table: Features, fitted: Sequence[Features]) -> None:
    alike = [each for each in fitted if each.describes_like(table)]
    if not alike:
        had = " or ".join(str(each.columns[:8]) for each in fitted) or "no features"
        raise ValueError(f"The new items have the columns {table.columns[:8]}; the model had {had}.")
    if len(alike) > 1 and not table.headed:
        raise ValueError("The model had two arrays of this width; fit on DataFrames with distinct columns.")


@dataclass(frozen=True)
class Extension:
    """A fit and the rows that follow it. They are joined only for those who ask for all rows."""

    fitted: Predictor
    added: Predictor

    def followed_by(self, more: Predictor) -> Extension:
        return Extension(self.fitted, _stacked(self.added, more))

    @cached_property
    def whole(self) -> Predictor:
        return _stacked(self.fitted, self.added)

    def at(self, rows: np.ndarray) -> Predictor:
        """The fit on these rows alone."""
        size = len(self.fitted.embedding)
        late = rows >= size
        both = _stacked(_taken(self.fitted, rows[~late]), _taken(self.added, rows[late] - size))
        return _taken(both, np.argsort(np.argsort(late, kind="stable")))


def _taken(fitted: Predictor, rows: np.ndarray) -> Predictor:
    return replace(fitted, embedding=fitted.embedding[rows], unreachable=fitted.unreachable[rows])


def _stacked(first: Predictor, second: Predictor) -> Predictor:
    return replace(
        first,
        embedding=np.vstack([first.embedding, second.embedding]),
        unreachable=np.concatenate([first.unreachable, second.unreachable]),
    )
