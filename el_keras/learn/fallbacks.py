"""An item that lacks a source is answered by a model of the sources that it has.

A model that has learned to lean on a source is neither right nor rightly unsure without it. So each set of
missing sources gets a model of its own, on the same items and labels: at once for the unlabelled items, and
for new ones when the first arrives. Its scores are put on the scale of the whole model's. An
item that lacks its own attributes still has those of its neighbours, where most of them have theirs.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.learn.defaults import DEFAULTS
from el_keras.learn.folds import Structure, TargetPopulation, is_splitter, lists_folds
from el_keras.learn.matching import Written
from el_keras.learn.plan import Plan
from el_keras.learn.settings import Settings
from el_keras.learn.tune import tune
from el_keras.model.model import Model, Placed
from el_keras.model.validation import Estimate
from el_keras.model.weights import Selection
from el_keras.priors.base import Prior
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.kernels import Linear
from el_keras.priors.links import Links
from el_keras.priors.mixture import PriorSum
from el_keras.priors.points import Given
from el_keras.sources.around import NeighbourMeans, surrounded
from el_keras.sources.graph import Graph, widened
from el_keras.sources.parts import DIFFUSIONS
from el_keras.sources.source import Source

_AROUND = 1 << 62  # most of the item's neighbours have the tables that it lacks, and theirs still count
_RARE = 0.05  # of the unlabelled items; so few get a model without a head, from some of the labels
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


class MissingSources:
    """Which sources each of a fit's items lacks."""

    def __init__(self, sources: Sequence[Source], items: Items, labels: Labels) -> None:
        self.sources, self.items, self.labels = sources, items, labels
        self.missing = missing_sources(
            sources,
            len(items),
            lambda each: informed_among(items, each),
            lambda graphs, each: surrounded(graphs, items, informed_among(items, each)),
        )
        self.unlabelled = np.ones(len(items), bool)
        self.unlabelled[labels.rows[labels.weights > 0]] = False
        # The sets of missing sources that some item to predict has, and that a model can be fitted without.
        found = np.unique(self.missing[self.unlabelled]).tolist()
        self.needed = [without for without in found if without and self.can_fit(without)]

    def informed(self, without: int) -> np.ndarray:
        """True for the items that have any of the other sources."""
        others = [each for n, each in enumerate(self.sources) if not without >> n & 1]
        return np.any([informed_among(self.items, each) for each in others], axis=0)

    def can_fit(self, without: int) -> bool:
        usable = self.labels.take(self.informed(without)[self.labels.rows] & (self.labels.weights > 0))
        return len(set(usable.rows)) >= DEFAULTS.fewest_labels and bool(np.ptp(usable.targets, axis=0).any())

    def population(self, without: int) -> TargetPopulation | None:
        if not without:
            alike = ~np.isin(self.missing, self.needed)
            return TargetPopulation(alike & self.unlabelled, alike) if self.needed else None
        own, informed = self.missing == without, self.informed(without)
        asked = (own if without in self.needed else informed) & self.unlabelled
        return TargetPopulation(asked, own if self.tells(without) else informed)

    def tells(self, without: int) -> bool:
        """Whether it says something of an item's label that it lacks just these sources."""
        own = self.missing[self.labels.rows] == without
        if not 0 < own.sum() < len(own):
            return False
        standard = (self.labels.targets - self.labels.mean) / self.labels.units[1]
        error = standard.std(axis=0) * np.sqrt(1 / own.sum() + 1 / np.sum(~own))
        return bool(np.any(abs(standard[own].mean(axis=0) - standard[~own].mean(axis=0)) > _TELLING * error))


def with_fallbacks(
    model: Model, missing: MissingSources, settings: Settings, kept: Mapping[int, Selection]
) -> Model:
    """Each fallback answers for its unlabelled items, and the figures become those of all of them."""
    if model.predictor.dual is None:  # only scores that are a sum of terms can be put on another's scale
        return model
    model, counts, estimates = replace(model, fallbacks={}), [], [model.validation.estimate]
    for without in missing.needed:
        fallback = fit_without(model, missing, without, settings, kept.get(without))
        if fallback is not None:
            rows = np.flatnonzero((missing.missing == without) & missing.unlabelled)
            model = answered(model, fallback, without, fallback.at(rows))
            counts.append(len(rows))
            estimates.append(fallback.validation.estimate)
    if not counts:
        return model
    estimate = _together(estimates, np.array([missing.unlabelled.sum() - sum(counts), *counts]))
    return replace(model, validation=replace(model.validation, estimate=estimate))


def fit_without(
    model: Model, missing: MissingSources, without: int, settings: Settings, kept: Selection | None = None
) -> Model | None:
    """None if the other sources give no model."""
    labels, items, population = model.labels, missing.items, missing.population(without)
    if population is None or not missing.can_fit(without):
        return None
    usable = missing.informed(without)[labels.rows]
    # Where items have times, the later ones must not move a score.
    timed = any(each._times() is not None for each in missing.sources)
    rare = without in missing.needed and population.asked.sum() < _RARE * missing.unlabelled.sum()
    rare = rare and not timed
    if rare:
        usable[np.random.default_rng(0).permutation(np.flatnonzero(usable))[_LABELS_FOR_RARE:]] = False
    sources = [each for n, each in enumerate(missing.sources) if not without >> n & 1]
    if missing.tells(without):  # a new item lies at the origin, as these do
        others = (missing.missing != without).astype(np.float32)[:, None]
        nothing = sparse.csr_array((len(items), 0), dtype=np.float32)
        sources.append(Written(Linear(Given(items, others, nothing))))
    tables = [each for n, each in enumerate(missing.sources) if without >> n & 1 and each._table is not None]
    around = [NeighbourMeans(each) for each in tables if without & _AROUND]
    by, cv = model.validation.by, settings.cv
    # Folds that are listed by position, and a splitter's groups, are those of the whole fit's call.
    if lists_folds(cv) or (is_splitter(cv) and by != "item"):
        cv = None
    teacher = None if timed else _teacher(missing, without)
    settings = replace(settings, cv=cv, dimension=None, head=not rare, knee=model.warp.knee)
    settings = replace(settings, teacher=teacher, self_training=teacher is not None or not rare)
    structure = Structure(by, None if by == "item" else model.held_out.units)
    labels = replace(labels, weights=labels.weights * usable)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the whole fit gave those that matter
        try:
            fallback = tune([*sources, *around], items, labels, settings, structure, population, kept)
        except ValueError:  # such as where these sources tell no two items apart
            return None
    return replace(fallback, sources=sources)


def _teacher(missing: MissingSources, without: int) -> Prior | None:
    """The links that these items lack still say what the others are, and so what their attributes mean."""
    lacked = [each._graph for n, each in enumerate(missing.sources) if without >> n & 1]
    links = [Links(widened(graph, missing.items)) for graph in lacked if graph is not None]
    plan = Plan(len(missing.items), len(missing.labels.rows))
    if not (links and missing.labels.has_one_class_each and plan.self_training_scope):
        return None
    teacher = PriorSum([(1.0, Diffusion(each, *DIFFUSIONS["middle"][:2])) for each in links])
    return teacher if plan.can_weigh(teacher, by_solving=False) else None


def answered(model: Model, fallback: Model, without: int, found: Placed) -> Model:
    """The model, in which the fallback's values stand for these items. Those that it cannot reach stay."""
    found = found.take(~found.unreachable)
    scores = fallback.predictor.scores_of(found.values, found.unreachable) * model.scale_of(fallback)
    placed = found._replace(values=scores - model.predictor.intercept, without=found.without + without)
    return replace(model, fallbacks={**(model.fallbacks or {}), without: fallback}).with_placed(placed)


def _together(estimates: Sequence[Estimate], counts: np.ndarray) -> Estimate:
    """The means over the items. They are exact for a metric that is itself a mean, such as accuracy."""
    figures = np.array([[each.score, *each.interval, each.constant_score] for each in estimates])
    if not (counts := counts * ~np.isnan(figures[:, 0])).any():
        return estimates[0]
    score, low, high, constant = np.average(figures[counts > 0], axis=0, weights=counts[counts > 0]).tolist()
    beats = np.average([bool(each.beats_constant) for each in estimates], weights=counts) > _RARE
    return Estimate(score, (low, high), constant, bool(beats))
