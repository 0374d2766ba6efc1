"""An item that lacks a source is answered by a model of the sources that it has.

A model that has learned to lean on a source is neither right nor rightly unsure without it. So each set of
missing sources gets a model of its own, on the same items and labels: at once for the unlabelled items, and
for new ones when the first arrives. Its scores are put on the scale of the whole model's. An
item that lacks its own attributes still has those of its neighbours, where most of them have theirs.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import PredefinedSplit

from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.estimators.base import EmbeddingModel
from el_keras.estimators.extension import ONCE, Overlay, taken
from el_keras.estimators.fitting import Predictor
from el_keras.estimators.tuning import estimate_of, record_estimate, tune
from el_keras.learn.defaults import DEFAULTS
from el_keras.learn.estimate import Estimate
from el_keras.learn.folds import Audience, Structure, is_splitter
from el_keras.learn.kept import Kept
from el_keras.learn.matching import check_sources
from el_keras.priors.kernels import Linear
from el_keras.priors.points import Given
from el_keras.sources.around import Around, newly_surrounded, surrounded
from el_keras.sources.graph import Graph
from el_keras.sources.source import Source

_AROUND = 1 << 62  # most of the item's neighbours have the tables that it lacks, and theirs still count
_RARE = 0.05  # of the unlabelled items; so few get a model without additions, from some of the labels
_LABELS_FOR_RARE = 1000
_TELLING = 3.5  # standard errors, by which the labels of the items without a source differ from the others'


def missing_sources(
    sources: Sequence[Source],
    size: int,
    informed: Callable[[Source], np.ndarray],
    around: Callable[[list[Graph], Source], np.ndarray],
) -> np.ndarray:
    """For each item a bit for each source that it lacks, and perhaps `_AROUND`; or 0 if it lacks them all.

    `informed` is true for the items of which a source says anything, and `around` where it does so of most of
    their neighbours.
    """
    missing, bits = np.zeros(size, np.int64), [(1 << n, each) for n, each in enumerate(sources[:62])]
    bits = [(bit, source) for bit, source in bits if not source._opaque]
    for bit, source in bits if len(bits) > 1 else ():
        missing += bit * ~informed(source)
    missing *= missing != sum(bit for bit, _ in bits)
    graphs = [source._graph for _, source in bits if source._graph is not None]
    helped, alone = np.zeros(size, bool), np.zeros(size, bool)
    for bit, source in bits if graphs else ():
        if source._table is not None and (lacks := (missing & bit) > 0).any():
            helped, alone = helped | lacks, alone | (lacks & ~around(graphs, source))
    return missing + _AROUND * (helped & ~alone)


def informed_among(items: Items, source: Source) -> np.ndarray:
    informed = np.zeros(len(items), bool)
    informed[source.item_set.positions_in(items)] = source._is_informed
    return informed


class Lacking:
    """Which sources each of a fit's items lacks."""

    def __init__(self, sources: Sequence[Source], items: Items, samples: Labels) -> None:
        self.sources, self.items, self.samples = sources, items, samples
        self.missing = missing_sources(
            sources,
            len(items),
            lambda each: informed_among(items, each),
            lambda graphs, each: surrounded(graphs, items, informed_among(items, each)),
        )
        self.unlabelled = np.ones(len(items), bool)
        self.unlabelled[samples.rows[samples.weights > 0]] = False
        # The sets of missing sources that some item to predict has, and that a model can be fitted without.
        found = np.unique(self.missing[self.unlabelled]).tolist()
        self.needed = [without for without in found if without and self.can_fit(without)]

    def informed(self, without: int) -> np.ndarray:
        """True for the items that have any of the other sources."""
        others = [each for n, each in enumerate(self.sources) if not without >> n & 1]
        return np.any([informed_among(self.items, each) for each in others], axis=0)

    def can_fit(self, without: int) -> bool:
        usable = self.samples.take(self.informed(without)[self.samples.rows] & (self.samples.weights > 0))
        return len(set(usable.rows)) >= DEFAULTS.fewest_labels and bool(np.ptp(usable.targets, axis=0).any())

    def audience(self, without: int) -> Audience | None:
        if not without:
            alike = ~np.isin(self.missing, self.needed)
            return Audience(alike & self.unlabelled, alike) if self.needed else None
        own, informed = self.missing == without, self.informed(without)
        asked = (own if without in self.needed else informed) & self.unlabelled
        return Audience(asked, own if self.tells(without) else informed)

    def tells(self, without: int) -> bool:
        """Whether it says something of an item's label that it lacks just these sources."""
        own = self.missing[self.samples.rows] == without
        if not 0 < own.sum() < len(own):
            return False
        standard = (self.samples.targets - self.samples.mean) / self.samples.units[1]
        error = standard.std(axis=0) * np.sqrt(1 / own.sum() + 1 / np.sum(~own))
        return bool(np.any(abs(standard[own].mean(axis=0) - standard[~own].mean(axis=0)) > _TELLING * error))


class WithFallbacks(EmbeddingModel):
    # By the sources that each does without; None where none could be fitted. Copies of a model share them.
    _fallbacks: dict[int, Any] | None = None
    _held_out: Any
    graph_or_losses: Any
    held_out_by_: str
    cv: Any

    def _fit_fallbacks(self, lacking: Lacking, kept: Mapping[int, Kept]) -> None:
        """Only the scores of a linear model under a mixture can be written into its embedding."""
        self._fallbacks = None if self._fitted.dual is None else {}
        if self._fallbacks is not None:
            for without in lacking.needed:
                self._fallbacks[without] = self._fit_without(lacking, without, kept.get(without))
            self._share_items(lacking)

    def _fit_without(self, lacking: Lacking, without: int, kept: Kept | None = None) -> Any:
        samples, items, audience = self._samples, lacking.items, lacking.audience(without)
        if audience is None or not lacking.can_fit(without):
            return None
        usable = lacking.informed(without)[samples.rows]
        rare = without in lacking.needed and audience.asked.sum() < _RARE * lacking.unlabelled.sum()
        # Where items have times, the number of later ones must not move a score.
        if rare := rare and all(each._times() is None for each in lacking.sources):
            usable[np.random.default_rng(0).permutation(np.flatnonzero(usable))[_LABELS_FOR_RARE:]] = False
        sources = [each for n, each in enumerate(check_sources(self.graph_or_losses)) if not without >> n & 1]
        if lacking.tells(without):  # a new item lies at the origin, as these do
            others = (lacking.missing != without).astype(np.float32)[:, None]
            sources.append(Linear(Given(items, others, sparse.csr_array((len(items), 0), dtype=np.float32))))
        # Folds that are listed by position, and a splitter's groups, are those of the whole fit's call.
        own_folds = not is_splitter(self.cv) or (
            hasattr(self.cv, "split")
            and self.held_out_by_ == "item"
            and not isinstance(self.cv, PredefinedSplit)
        )
        changes = {"graph_or_losses": sources, "cv": self.cv if own_folds else None, "embedding_dim": None}
        model = type(self)(**self.get_params(deep=False) | changes)
        tables = [
            each for n, each in enumerate(lacking.sources) if without >> n & 1 and each._table is not None
        ]
        sources = sources + [Around(each) for each in tables if without & _AROUND]
        by: Any = self.held_out_by_
        structure = Structure(by, None if by == "item" else self._held_out.units)
        samples = replace(samples, weights=samples.weights * usable)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the whole fit gave those that matter
            try:
                tune(model, sources, items, samples, structure, audience, kept, additions=not rare)
            except ValueError:  # such as where these sources tell no two items apart
                return None
        return model

    def _share_items(self, lacking: Lacking) -> None:
        """Lets each model answer for its items, and makes the figures those of all the unlabelled ones."""
        overlay, counts, estimates = Overlay.of(self._fitted), [], []
        for without, model in (self._fallbacks or {}).items():
            if model is not None and without in lacking.needed:
                rows = np.flatnonzero((lacking.missing == without) & lacking.unlabelled)
                overlay = self._answered(overlay, rows, taken(model._fitted, rows), without)
                counts.append(len(rows))
                estimates.append(estimate_of(model))
        self._overlay = overlay
        if counts:
            counts.insert(0, int(lacking.unlabelled.sum()) - sum(counts))
            record_estimate(self, _together([estimate_of(self), *estimates], np.array(counts)))

    def _answered(self, overlay: Overlay, rows: np.ndarray, found: Predictor, without: int) -> Overlay:
        """`found` is the fit of the model `without` on these rows. Those that it cannot reach stay."""
        reached = np.flatnonzero(~found.unreachable)
        scores = found.scores(reached) * self._scale(without) - self._fitted.layers[-1]
        embedding, lost = self._fitted.embedded(scores), found.unreachable[reached]
        return overlay.with_rows(
            rows[reached], replace(self._fitted, embedding=embedding, unreachable=lost), without
        )

    def _scale(self, without: int) -> np.ndarray:
        """Equal scores should stand for equal odds, whichever model they come from."""
        assert self._fallbacks is not None
        if (calibration := getattr(self, "_calibrated", None)) is None:
            return np.ones(self._samples.targets.shape[1])
        return self._fallbacks[without]._calibrated.slope / calibration.slope

    def _answering(self, X: Any) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
        """Each other model that answers for some of these ids, with their places in X, and its scale."""
        without = self._overlay.without_at(self._items.rows(X))
        for each in np.unique(without[without > 0]).tolist():
            assert self._fallbacks is not None
            yield self._fallbacks[each], np.flatnonzero(without == each), self._scale(each)

    def _with_placed(self, rows: np.ndarray) -> Overlay:
        if self._fallbacks is None:
            return super()._with_placed(rows)
        batch, sources, overlay = self._batch, self._placer.sources, self._overlay
        rows = batch.around(rows)

        def around(graphs: list[Graph], source: Source) -> np.ndarray:
            known = informed_among(batch.known, source)
            return newly_surrounded(graphs, batch.new_items(rows), known, batch.informed(source, rows))

        missing = missing_sources(sources, len(rows), lambda each: batch.informed(each, rows), around)
        missing[np.isin(rows, self._samples.rows) & ~batch.described(rows)] = 0  # as in the fit
        for without in np.unique(missing[missing > 0]).tolist():
            if (model := self._fallback(without)) is None:
                missing[missing == without] = 0
                continue
            found = model._placer.place(model._placer.moved(batch, rows))
            missing[(missing == without) & found.unreachable] = 0
            own = np.flatnonzero(missing == without)
            overlay = self._answered(overlay, rows[own], taken(found, own), without)
        if len(own := np.flatnonzero(missing == 0)):
            overlay = overlay.with_rows(
                rows[own], taken(self._placer.place(self._placer.moved(batch, rows)), own)
            )
        return overlay

    def _fallback(self, without: int) -> Any:
        assert self._fallbacks is not None
        if without not in self._fallbacks:
            with ONCE:
                if without not in self._fallbacks:
                    lacking = Lacking(self._placer.sources, self.loss_.item_set, self._samples)
                    self._fallbacks[without] = self._fit_without(lacking, without)
        return self._fallbacks[without]


def _together(estimates: Sequence[Estimate], counts: np.ndarray) -> Estimate:
    """The means over the items. They are exact for a metric that is itself a mean, such as accuracy."""
    figures = np.array([[each.score, *each.interval, each.constant_score] for each in estimates])
    if not (counts := counts * ~np.isnan(figures[:, 0])).any():
        return estimates[0]
    score, low, high, constant = np.average(figures[counts > 0], axis=0, weights=counts[counts > 0]).tolist()
    beats = np.average([bool(each.beats_constant) for each in estimates], weights=counts) > _RARE
    return Estimate(score, (low, high), constant, bool(beats))
