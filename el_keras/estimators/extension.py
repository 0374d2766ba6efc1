"""Scores items that arrive or change after the fit, at a cost that does not grow with the fitted items."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from el_keras.data.labels import Labels
from el_keras.estimators.fitting import Predictor
from el_keras.learn.matching import Written, as_source, check_sources
from el_keras.linalg import row_normalized, total
from el_keras.over_items import Fixed
from el_keras.priors.base import Prior
from el_keras.priors.meaning import PriorMean, mean_at
from el_keras.priors.new_items import AtNew, NewItems, over_links
from el_keras.sources.batch import Batch
from el_keras.sources.source import Source

# Held for what a fitted model computes once. Two threads that began it from different ends could otherwise
# wait for each other, since before Python 3.12 each cached property has a lock of its own.
ONCE = threading.RLock()


@dataclass(frozen=True)
class Moved:
    """Some of a batch's items, as they now are.

    A known item that is `anchored` keeps its fitted value, and moves by as much as the batch changes its
    placement. So a small change moves it little, and a new link does not make it forget its label.
    """

    rows: np.ndarray
    new: NewItems
    anchored: np.ndarray
    before: NewItems | None  # the anchored ones, as they were

    def values(self, fitted: Callable[[np.ndarray], np.ndarray], at_new: AtNew) -> np.ndarray:
        values = np.array(at_new(self.new), np.float64)
        if self.before is not None:
            values[self.anchored] += fitted(self.rows[self.anchored]) - at_new(self.before)
        return values

    def value(
        self,
        row: int,
        fitted: Callable[[np.ndarray], np.ndarray],
        extended: Callable[[NewItems, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """The same for one row, where `extended` takes rows of priors that `Prior.extended` gave."""
        place, size = np.flatnonzero(self.rows == row), len(self.new.known)
        value = extended(self.new, size + place)[0]
        if self.before is None or not self.anchored[place[0]]:
            return value
        before = size + np.cumsum(self.anchored)[place] - 1
        return value + fitted(self.rows[place])[0] - extended(self.before, before)[0]


class Placer(Fixed):
    """Embeds new items. What takes a pass over the fitted items is computed for the first, and kept.

    `given` are the sources of a tuned estimator, and None for any other.
    """

    def __init__(self, loss: Any, samples: Labels, fitted: Predictor, given: Any) -> None:
        self.loss, self.samples, self.fitted, self.given = loss, samples, fitted, given

    @cached_property
    def sources(self) -> list[Source]:
        if self.given is None:
            return [Written(self.loss)]
        return [as_source(each, self.loss.item_set) for each in check_sources(self.given)]

    def moved(self, batch: Batch, rows: np.ndarray) -> Moved:
        """These rows of the batch, with those that they depend on."""
        rows, nothing = batch.around(rows), Batch(batch.known)
        # What a labelled item remembers of its label is about its earlier values.
        anchored = (rows < len(batch.known)) & ~(batch.described(rows) & np.isin(rows, self.samples.rows))
        anchored[anchored] = self._reachable[rows[anchored]]
        for source in self.sources if anchored.any() else ():
            anchored[anchored] = np.equal(
                *(each.informed(source, rows[anchored]) for each in (batch, nothing))
            )
        new, tables = batch.new_items(rows), [each for each in self.sources if each._table is not None]
        if new.links.nnz and not all(batch.informed(each, rows).all() for each in tables):
            new = replace(new, likeness=self._likeness)
        return Moved(rows, new, anchored, batch.as_fitted(rows[anchored]) if anchored.any() else None)

    def place(self, moved: Moved) -> Predictor:
        """The fit on these items alone."""
        with nullcontext() if "_warm" in vars(self) else ONCE:
            placed = moved.values(self.fitted.embedding.__getitem__, self._embed)
            lost = ~self._informed(moved) | ~placed.any(axis=1)
            assert self._warm
        return replace(self.fitted, embedding=placed.astype(self.fitted.embedding.dtype), unreachable=lost)

    @cached_property
    def _warm(self) -> bool:
        return True

    def _informed(self, moved: Moved) -> np.ndarray:
        """True for an item that has attributes, or links that lead to a label or to an item with some."""
        new, linked = moved.new, any(each._table is None for each in self.sources)
        informed = np.zeros(len(new), bool)
        informed[new.changed] = self._reachable[moved.rows[new.changed]]
        for table in new.features:
            if any(
                each._opaque or (each._table and each._table.describes_like(table)) for each in self.sources
            ):
                described = set(np.compress(table._informed(), np.fromiter(table.ids, object)))
                informed |= [item in described for item in new.ids]
        if linked:
            informed |= over_links(new.links, self._reachable) > 0
        if linked and new.among is not None:
            labels = connected_components(new.among, directed=False)[1]
            informed = np.isin(labels, labels[informed])
        return informed

    @cached_property
    def _reachable(self) -> np.ndarray:
        return ~self.fitted.unreachable

    @cached_property
    def _embed(self) -> AtNew:
        fitted = self.fitted
        if fitted.dual is None:
            return self.loss.placing(np.ascontiguousarray(fitted.embedding, np.float64))
        terms = [self.loss.prior.at_new(fitted.dual.toarray())]
        terms += [] if fitted.head is None else [fitted.head.at_new(self.samples)]
        terms += [] if fitted.mean is None else [fitted.mean.at_new]
        return lambda new: fitted.embedded(total(term(new) for term in terms))

    @cached_property
    def _likeness(self) -> float:
        """The slope of the fitted items' scores on their neighbours' mean, in a model of links and tables."""
        graph = next((each._graph for each in self.sources if each._graph and not each._opaque), None)
        if graph is None:
            return 0.0
        scores = self.fitted.scores(graph.item_set.positions_in(self.loss.item_set))
        scores -= scores.mean(axis=0)
        around = row_normalized(graph.weights) @ scores
        return float(np.clip(np.vdot(around, scores) / (np.vdot(around, around) or 1.0), -1, 1))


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


@dataclass(frozen=True)
class Overlay:
    """A fit, and the rows that replace some of its own or follow them.

    They are joined only for those who ask for all rows.
    """

    fitted: Predictor
    rows: np.ndarray  # in order
    over: Predictor
    without: np.ndarray  # for each of `rows`, a bit for each source that the model behind it does without

    @classmethod
    def of(cls, fitted: Predictor) -> Overlay:
        none = np.zeros(0, np.int64)
        return cls(fitted, none, taken(fitted, none), none)

    def with_rows(self, rows: np.ndarray, over: Predictor, without: Any = 0) -> Overlay:
        rows, latest = np.unique(np.r_[rows, self.rows], return_index=True)
        without = np.r_[np.broadcast_to(without, len(over.embedding)), self.without]
        return Overlay(self.fitted, rows, taken(_stacked(over, self.over), latest), without[latest])

    @cached_property
    def whole(self) -> Predictor:
        if not len(self.rows):
            return self.fitted
        return self.at(np.arange(max(len(self.fitted.embedding), self.rows[-1] + 1)))

    def _places(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these rows are among its own, and where."""
        places = np.searchsorted(self.rows, rows)
        covered = places < len(self.rows)
        covered[covered] = self.rows[places[covered]] == rows[covered]
        return covered, places[covered]

    def at(self, rows: np.ndarray) -> Predictor:
        """The fit on these rows alone."""
        covered, places = self._places(rows)
        both = _stacked(taken(self.fitted, rows[~covered]), taken(self.over, places))
        return taken(both, np.argsort(np.argsort(covered, kind="stable")))

    def without_at(self, rows: np.ndarray) -> np.ndarray:
        (covered, places), without = self._places(rows), np.zeros(len(rows), np.int64)
        without[covered] = self.without[places]
        return without


def taken(fitted: Predictor, rows: np.ndarray) -> Predictor:
    return replace(fitted, embedding=fitted.embedding[rows], unreachable=fitted.unreachable[rows])


def _stacked(first: Predictor, second: Predictor) -> Predictor:
    return replace(
        first,
        embedding=np.vstack([first.embedding, second.embedding]),
        unreachable=np.concatenate([first.unreachable, second.unreachable]),
    )
