"""Scores items that arrive or change after the fit, at a cost that does not grow with the fitted items."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from el_keras.linalg import row_normalized
from el_keras.model.model import Model, Placed
from el_keras.priors.new_items import AtNew, Changed, NewItems, linked_columns
from el_keras.sources.batch import Batch
from el_keras.sources.features import Features
from el_keras.sources.new_rows import with_table


@dataclass(frozen=True)
class OutOfSample:
    """Some of a batch's items, as they now are.

    A known item that is `anchored` keeps its fitted value, and moves by as much as the batch changes its
    placement. So a small change moves it little, and a new link does not make it forget its label.
    """

    model: Model
    rows: np.ndarray
    new: NewItems
    anchored: np.ndarray
    before: NewItems | None  # the anchored ones, as they were

    @classmethod
    def of(cls, model: Model, batch: Batch, rows: np.ndarray) -> OutOfSample:
        """These rows of the batch, with those that they depend on."""
        rows, nothing = batch.around(rows), Batch(batch.known)
        # What a labelled item remembers of its label is about its earlier values.
        anchored = (rows < len(batch.known)) & ~(batch.described(rows) & np.isin(rows, model.labels.rows))
        anchored[anchored] = ~model.predictor.unreachable[rows[anchored]]
        for source in model.sources if anchored.any() else ():
            now, then = (each.informed(source, rows[anchored]) for each in (batch, nothing))
            anchored[anchored] = now == then
        new, tables = batch.new_items(rows), [each for each in model.sources if each._table is not None]
        if new.links.nnz and not all(batch.informed(each, rows).all() for each in tables):
            if "likeness" not in model.cache:
                model.cache["likeness"] = _likeness(model)
            new = replace(new, likeness=model.cache["likeness"])
        return cls(model, rows, new, anchored, batch.as_fitted(rows[anchored]) if anchored.any() else None)

    def placed(self) -> Placed:
        predictor = self.model.predictor
        values = self.values(predictor.values.__getitem__, predictor.at_new).astype(predictor.values.dtype)
        unreachable = ~self._informed() | ~values.any(axis=1)
        values[unreachable] = 0
        return Placed(self.rows, values, unreachable, np.zeros(len(values), int))

    def values(self, fitted: Callable[[np.ndarray], np.ndarray], at_new: AtNew) -> np.ndarray:
        """Of any function that is known at the fitted rows, and for new items."""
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

    def _informed(self) -> np.ndarray:
        """True for an item that has attributes, or links that lead to a label or to an item with some."""
        new, sources, unreachable = self.new, self.model.sources, self.model.predictor.unreachable
        informed = np.zeros(len(new), bool)
        informed[new.changed] = ~unreachable[self.rows[new.changed]]
        for table in new.features:
            if any(each._opaque or (each._table and each._table.describes_like(table)) for each in sources):
                described = set(np.compress(table._informed(), np.fromiter(table.ids, object)))
                informed |= [item in described for item in new.ids]
        for newer in new.related:
            informed |= (
                newer.items.find([item.id if isinstance(item, Changed) else item for item in new.ids]) >= 0
            )
        if all(each._table is not None for each in sources):
            return informed
        neighbours, links = linked_columns(new.links)
        informed |= links @ ~unreachable[neighbours] > 0
        if new.among is None:
            return informed
        components = connected_components(new.among, directed=False)[1]
        return np.isin(components, components[informed])


def with_new_rows(model: Model, table: Features) -> Model:
    """A model of one table, with these rows for its batch, under ids that no user has."""
    ids: list[Hashable] = [Changed(row) for row in range(len(table))]
    batch = Batch(model.batch.known, ids, tables=[with_table(table, table.table, ids)])
    return replace(model, batch=batch).with_placed(OutOfSample.of(model, batch, batch.rows).placed())


def _likeness(model: Model) -> float:
    """The slope of the fitted items' scores on their neighbours' mean, in a model of links and tables."""
    graph = next((each._graph for each in model.sources if each._graph and not each._opaque), None)
    if graph is None:
        return 0.0
    scores = model.predictor.scores(graph.item_set.positions_in(model.batch.known))
    scores -= scores.mean(axis=0)
    around = row_normalized(graph.weights) @ scores
    return float(np.clip(np.vdot(around, scores) / (np.vdot(around, around) or 1.0), -1, 1))
