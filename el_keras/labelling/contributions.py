"""Splits a model's scores by their reasons: its columns, and the sources that have none."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from el_keras.labelling.attribution import split_column_kernel, split_head, split_linear, split_radial
from el_keras.labelling.cells import Aggregates
from el_keras.learn.additions.head import Head
from el_keras.linalg import selector
from el_keras.losses.mixture import parts_of, ridge_of
from el_keras.losses.quadratic import is_covariance
from el_keras.model.model import Model
from el_keras.model.out_of_sample import OutOfSample
from el_keras.model.predictor import NamedTerm
from el_keras.priors.attributes import Columns, Described
from el_keras.priors.base import Prior
from el_keras.priors.column_kernel import ColumnKernel, NamedColumns, OneHot, Weighted
from el_keras.priors.kernels import Kernel, Radial
from el_keras.priors.low_rank import LowRank
from el_keras.priors.mixture import PriorSum
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import Derived, View
from el_keras.priors.smoothed import Smoothed
from el_keras.priors.texts import OfTexts
from el_keras.sources.batch import Batch
from el_keras.sources.features import Features
from el_keras.sources.parts import Key
from el_keras.sources.tables.views import Summarised

_USUAL_ITEMS = 256

Where = np.ndarray | NewItems  # the rows of fitted items, or new ones


@dataclass(frozen=True)
class Reason:
    """A column or an aggregate of `table`, or else a whole source."""

    name: Hashable
    table: Features | Aggregates | None
    source: str = field(compare=False)


class Summand(NamedTuple):
    reasons: list[Reason]
    split: Callable[[Where], np.ndarray]  # of shape (items, reasons, outputs)


def is_additive(model: Model) -> bool:
    return len(model.predictor.layers) <= 2 and is_covariance(model.predictor.loss)


class Contributions:
    """Of some outputs' scores. Over the `usual` items, each reason's contribution has a mean of zero."""

    def __init__(self, model: Model, outputs: list[int]) -> None:
        if not is_additive(model):
            raise ValueError(
                "Only a linear model under a quadratic loss has scores that are sums over labelled items; "
                "fit without hidden_layers, and on a Graph, Features or priors."
            )
        self.model, self.outputs = model, outputs
        reached = np.flatnonzero(~model.predictor.unreachable)
        count = min(len(reached), _USUAL_ITEMS)
        self.usual = np.sort(np.random.default_rng(0).choice(reached, count, replace=False))

    @cached_property
    def dual(self) -> np.ndarray:
        """The A with which the Gaussian process's scores are K A plus a constant."""
        predictor, rows = self.model.predictor, self.model.labels.rows
        if predictor.dual is not None:
            return predictor.dual[:, self.outputs].toarray()
        assert is_covariance(predictor.loss)
        scores = (predictor.values @ predictor.layers[0][:, self.outputs]).astype(np.float64)
        return predictor.loss.precision_product(scores) * np.isin(np.arange(len(scores)), rows)[:, None]

    @cached_property
    def reasons(self) -> list[Reason]:
        return list(dict.fromkeys(reason for each in self._summands for reason in each.reasons))

    @cached_property
    def baseline(self) -> np.ndarray:
        """The usual items' mean score, without what each remembers of its own label."""
        predictor = self.model.predictor
        scores = predictor.scores(self.usual)[:, self.outputs]
        return np.mean(scores - ridge_of(predictor.loss) * self.dual[self.usual], axis=0)

    def of_usual(self) -> np.ndarray:
        return self._at_usual - self._at_usual.mean(axis=0)

    def at(self, batch: Batch, rows: np.ndarray) -> np.ndarray:
        """Of shape (rows, reasons, outputs)."""
        late, found = np.isin(rows, batch.rows), np.zeros((len(rows), len(self.reasons), len(self.outputs)))
        if not late.all():
            found[~late] = self._split(rows[~late])
        if late.any():
            later = OutOfSample.of(self.model, batch, rows[late])
            order = np.argsort(later.rows)
            places = order[np.searchsorted(later.rows, rows[late], sorter=order)]
            found[late] = later.values(self._split, self._split)[places]
        return found - self._at_usual.mean(axis=0)

    @property
    def _at_usual(self) -> np.ndarray:
        key = "contributions", *self.outputs
        if key not in self.model.cache:
            self.model.cache[key] = self._split(self.usual)
        return self.model.cache[key]

    def _split(self, where: Where) -> np.ndarray:
        place_of = {reason: place for place, reason in enumerate(self.reasons)}
        found = np.zeros((len(self.reasons), len(where), len(self.outputs)))
        for reasons, split in self._summands:
            for reason, values in zip(reasons, split(where).swapaxes(0, 1), strict=True):
                found[place_of[reason]] += values
        return found.swapaxes(0, 1)

    @cached_property
    def _summands(self) -> list[Summand]:
        found, of_views = [], {}
        for dual, parts in self._parts():
            without_columns: dict[Reason, list[tuple[float, Prior]]] = {}
            for key, weight, prior in parts:
                reason = Reason(key.origin, None, key.origin)
                if isinstance(prior, Kernel):
                    root, around = _root(prior.view)
                    if isinstance(root, OfTexts) and key.source and not key.graph:
                        reason = Reason(root.column, root.features, key.source)
                    elif isinstance(root, Summarised):  # unless it has numbers, those are one path's vectors
                        reason = Reason(root.title, None, key.source)
                    of_views[root, around] = reason
                    columns, inputs = _columns(prior.view, key.origin)
                    if columns:
                        gather = selector(inputs, len(columns)).T.tocsr()
                        found.append(Summand(columns, partial(self._of_kernel, prior, weight, dual, gather)))
                        continue
                without_columns.setdefault(reason, []).append((weight, prior))
            found += [
                Summand([each], partial(_of_prior, PriorSum(without_columns[each]), dual))
                for each in without_columns
            ]
        for term in self.model.predictor.named_terms:
            if isinstance(term, Head):
                found.append(self._of_head(term, of_views))
            else:
                found.append(Summand([Reason(term.name, None, term.name)], partial(self._of_term, term)))
        return found

    def _parts(self) -> Iterator[tuple[np.ndarray, list[tuple[Key, float, Prior]]]]:
        """The weighted parts of K with their dual, which for those within one of low rank is another."""
        model = self.model
        parts = [(key, *part) for key, part in zip(model.keys, parts_of(model.predictor.loss), strict=True)]
        within = [key for key in model.shares if key not in model.keys]
        for part in parts.copy():
            _, weight, prior = part
            terms = getattr(prior.prior, "terms", ()) if isinstance(prior, LowRank) else ()
            if terms and len(terms) == len(within):
                parts.remove(part)
                inner = [(key, share, each) for key, (share, each) in zip(within, terms, strict=True)]
                yield weight * prior.on_landmarks(self.dual), inner
        yield self.dual, parts

    def _of_kernel(
        self, kernel: Kernel, weight: float, dual: np.ndarray, gather: sparse.csr_array, where: Where
    ) -> np.ndarray:
        view, used = kernel.view, np.flatnonzero(dual.any(axis=1))
        known, dual = view.at(used), weight * dual[used]
        points = view.points_of(where) if isinstance(where, NewItems) else view.at(where)
        if isinstance(kernel, ColumnKernel):
            return split_column_kernel(kernel, points, view.at(self.usual), known, dual)
        if isinstance(kernel, Radial):
            return split_radial(kernel, points, view.at(self.usual), known, dual)
        return split_linear(points, known, dual, gather)

    def _of_term(self, term: NamedTerm, where: Where) -> np.ndarray:
        return (term.at_new(where) if isinstance(where, NewItems) else term.at(where))[:, None, self.outputs]

    def _of_head(self, head: Head, of_views: dict[tuple[View, bool], Reason]) -> Summand:
        """A view that no part of K has is named by its kind."""
        usual, links = head.inputs(self.usual), Reason("links", None, "links")
        reasons: list[Reason] = []
        for view in head.views:
            root, around = _root(view)
            kind = "attributes" if isinstance(root, Described) and not around else "links"
            whole = Reason(kind, None, kind)
            if isinstance(root, OfTexts) and not around:
                whole = Reason(root.column, root.features, str(root.column))
            whole = of_views.get((root, around), whole)
            if isinstance(view, OneHot):
                columns, inputs = _columns(view, whole.source)
                reasons += [columns[each] for each in inputs]
            else:
                reasons += [whole] * view.at(self.usual).dense.shape[1]
        reasons += [links] * (usual.shape[1] - len(reasons))  # the neighbours' labels and messages
        return Summand(reasons, lambda where: split_head(head, head.inputs(where), usual)[..., self.outputs])


def _of_prior(prior: Prior, dual: np.ndarray, where: Where) -> np.ndarray:
    return (prior.at_new(dual)(where) if isinstance(where, NewItems) else prior.product(dual, where))[:, None]


def _root(view: View) -> tuple[View, bool]:
    """The view that this one is made from, and whether it has been averaged over links."""
    around = False
    while isinstance(view, Derived | Smoothed):
        around |= isinstance(view, Smoothed)
        view = view.view
    return view, around


def _columns(view: View, source: str) -> tuple[list[Reason], np.ndarray]:
    """The column of each of the view's inputs, if it has any, and the input of each of its coordinates."""
    named, root = view.view if isinstance(view, Weighted | OneHot) else view, _root(view)[0]
    table = root.features if isinstance(root, Described) else None
    if isinstance(root, Summarised) and (len(root.names) > 1 or isinstance(named, NamedColumns)):
        aggregates = Aggregates(root.table, root.scales)
        return [Reason(name, aggregates, path) for path, name in root.names], np.arange(len(root.names))
    if isinstance(named, NamedColumns):
        every = np.r_[np.arange(named.numbers), named.input_of_level]
        inputs = view.inputs if isinstance(view, OneHot) else every
        return [Reason(name, table, source) for name in named.columns], inputs
    if isinstance(view, Columns) and view.directional and not sparse.issparse(view.features.table):
        return [Reason(name, table, source) for name in view.names], np.arange(len(view.names))
    return [], np.zeros(0, np.intp)
