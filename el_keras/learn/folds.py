"""Which labels are held out together, and which may make the choices that they are then judged under."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit

from el_keras import _checks
from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.class_balance import stratified
from el_keras.learn.plan import Plan
from el_keras.linalg import means_without
from el_keras.model.validation import By
from el_keras.model.warp import NO_WARP, Warp

_FEWEST_ALIKE = 30
_PERIODS = 4  # for each fold; half of them are held out


class Structure(NamedTuple):
    """What sets the items to predict apart from the labelled ones."""

    by: By = "item"
    codes: np.ndarray | None = None  # each sample's group, or the rank of its time
    column: Hashable = None  # where they were found, unless the user gave them
    horizon: float = 0.0  # how long after its time a label is known


class TargetPopulation(NamedTuple):
    """Where models share the items to predict. Each array has a value for every item."""

    asked: np.ndarray  # true for the unlabelled items that this model answers for
    alike: np.ndarray  # true for the items whose labels can stand for those


class Fold(NamedTuple):
    train: np.ndarray
    held: np.ndarray


@dataclass(frozen=True)
class Folds:
    """The labels of positive weight, and how they are held out. All positions are among the labels.

    A fold's shares are learned from its `selection_rows`, which are part of its training labels. Very many
    labels have one such set for all folds, and those labels then judge nothing.
    """

    labels: Labels
    structure: Structure
    units: np.ndarray  # samples of one number are held out together: copies, a group, or a period
    copies: np.ndarray  # samples of one number have the same inputs
    splits: list[Fold]
    selection_rows: list[np.ndarray]
    final_selection_rows: np.ndarray | None  # None if the final shares are the mean of the folds'
    excluded: np.ndarray  # true for a sample that made a choice for its own fold
    leave_one_out: bool  # whether a held-out unit may be scored with the other labels of its fold
    users_splits: bool = False
    population: TargetPopulation | None = None
    warp: Warp = NO_WARP  # values in `labels` are on its scale, and the wild ones are tamed
    given: Labels | None = None  # those values as the user gave them

    @classmethod
    def of(cls, labels: Labels, copies: np.ndarray, structure: Structure, plan: Plan) -> Folds:
        kept, cv = labels.weights > 0, plan.cv
        if len(np.unique(labels.rows[kept])) < 2:
            raise ValueError("Cross-validation needs at least 2 labelled items; received 1 sample.")
        own = not is_splitter(cv)
        given = None if own else _users_folds(labels, cv, plan.seed)
        labels, copies = labels.take(kept), _numbered(copies[kept])
        times = None if structure.codes is None else structure.codes[kept]
        if structure.codes is not None:
            structure = structure._replace(codes=_numbered(structure.codes[kept]))
        if given is not None and not _follows(given, structure):
            warnings.warn(
                f"The folds of cv do not hold out by {structure.by}, so the scores are those of items like "
                "the labelled ones. Leave cv out to hold out in that way.",
                stacklevel=4,
            )
            structure = Structure()
        count = _checks.count("cv", cv, 2) if own and cv is not None else plan.defaults.folds
        units, random = _units(labels, copies, structure, count), np.random.default_rng(plan.seed)
        if given is not None:
            splits = given
        elif structure.by == "time":
            splits = _forward_folds(units, count, (len(plan.reference_rows) - plan.labels) / plan.labels)
            splits = _with_gaps(splits, np.asarray(times), structure.horizon) if structure.horizon else splits
        else:
            splits = _random_folds(
                labels, units, count, structure.by == "item" and stratified(labels) > 0.5, random
            )
        sizes = np.cumsum([len(fold.held) for fold in splits])
        splits = splits[: int(np.searchsorted(sizes, plan.most_held_out)) + 1]
        partition = own and structure.by != "time"
        blank = np.zeros(len(units), bool)
        folds = cls(
            labels, structure, units, copies, splits, [], None, blank, partition and cv is None, not own
        )
        return folds._with_selection_rows(partition, plan, random)

    def _with_selection_rows(self, partition: bool, plan: Plan, random: np.random.Generator) -> Folds:
        most = plan.defaults.most_choosing
        # Among copies one speaks for all, or else they would teach that labels have no noise.
        distinct = random.permutation(np.unique(self.copies, return_index=True)[1])
        if not plan.nests_folds:
            if partition:  # whole units, in random order
                places = random.permutation(self.units.max() + 1)[self.units[distinct]]
                aside = distinct[np.argsort(places, kind="stable")][:most]
            else:
                free = ~np.isin(self.units[distinct], self.units[self.held])
                if self.structure.horizon:
                    free &= np.isin(distinct, self.splits[0].train)
                aside = distinct[free][:most]
            excluded = np.isin(self.units, self.units[aside])
            others = self.units[self.held][~excluded[self.held]]
            enough = len(others) >= plan.defaults.most_nested - most and len(set(others)) >= len(self.splits)
            if len(aside) == most and enough:
                aside = np.sort(aside)
                return replace(self, selection_rows=[aside], excluded=excluded)
        distinct = distinct[: plan.defaults.most_nested]
        selection_rows, each = [], plan.defaults.most_choosing_in_fold
        for fold in self.splits:
            inside = distinct[np.isin(distinct, fold.train)]
            selection_rows.append(np.sort(random.permutation(inside if len(inside) else fold.train)[:each]))
        # The mean of the folds' shares is the steadier, as long as each fold could use all its labels.
        averaged = partition and len(distinct) <= each
        return replace(
            self,
            selection_rows=selection_rows,
            final_selection_rows=None if averaged else np.sort(distinct[:most]),
        )

    @cached_property
    def held(self) -> np.ndarray:
        """The held-out samples, fold after fold. Held-out scores come in this order."""
        return np.concatenate([fold.held for fold in self.splits])

    @cached_property
    def judged(self) -> np.ndarray:
        """The places in `held` of the samples that may judge."""
        return np.flatnonzero(self.judges)

    @cached_property
    def judges(self) -> np.ndarray:
        """True for each of `held` that may judge. Those unlike the population do only if others are few."""
        free = ~self.excluded[self.held]
        if self.population is None:
            return free
        alike = free & self.population.alike[self.labels.rows[self.held]]
        return alike if alike.sum() >= min(_FEWEST_ALIKE, free.sum() / 2) else free

    def unlabelled(self, rows: np.ndarray) -> np.ndarray:
        """Those of these rows that the figures are for."""
        return np.setdiff1d(
            rows if self.population is None else rows[self.population.asked[rows]], self.labels.rows
        )

    @property
    def stand_for_unlabelled(self) -> bool:
        """Whether the held-out items are meant to stand for the unlabelled ones of these very sources."""
        return self.structure.by == "item" and not self.users_splits

    @property
    def overlap(self) -> float:
        """How many labels tell of the same events. The noise is learned on one of each, and they share it."""
        return len(self.copies) / len(np.unique(self.copies)) if self.structure.horizon else 1.0

    def noise(self, strength: float) -> np.ndarray:
        """Each label's variance in the Gaussian process that this strength stands for."""
        return strength / 2 * self.labels.weights.mean() / self.labels.weights

    def centre(self, known: Labels) -> np.ndarray:
        """What the scores of a fit on `known` are centred by: for classes, their mean target.

        Values are judged as they are predicted, or the way from one mean to another would count as error.
        """
        return self.labels.mean if self.labels.kind == REGRESSION else known.mean

    def training_means(self, leave_one_out: bool) -> np.ndarray:
        """For each held-out sample, the `centre` of the labels that score it."""
        labels = self.labels
        if not leave_one_out or labels.kind == REGRESSION:
            means = [self.centre(labels.take(fold.train)) for fold in self.splits]
            return np.repeat(means, [len(fold.held) for fold in self.splits], axis=0)
        return (
            labels.mean + means_without(labels.targets - labels.mean, labels.weights, self.units)[self.held]
        )


def is_splitter(cv: Any) -> bool:
    """Whether `cv` makes the folds, and does not only count them."""
    return not (cv is None or isinstance(cv, int | np.integer))


def lists_folds(cv: Any) -> bool:
    """Whether `cv` names its labels by position, and so suits no others."""
    return is_splitter(cv) and (isinstance(cv, PredefinedSplit) or not hasattr(cv, "split"))


def _numbered(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _units(labels: Labels, copies: np.ndarray, structure: Structure, splits: int) -> np.ndarray:
    if structure.codes is None:
        return copies if copies.any() else _numbered(labels.rows)
    if not structure.codes.any():
        what = "group" if structure.by == "group" else "time"
        raise ValueError(
            f"All labels have the same {what}, so none can be held out by it; give at least two."
        )
    if structure.by == "group":
        return structure.codes
    # Periods of about equal numbers of labels. Labels of one time stay together.
    counts = np.bincount(structure.codes)
    periods = (np.cumsum(counts) - counts / 2) * _PERIODS * splits // counts.sum()
    return _numbered(periods[structure.codes])


def _random_folds(
    labels: Labels, units: np.ndarray, count: int, stratified: bool, random: np.random.Generator
) -> list[Fold]:
    """The folds imitate how the labels were drawn.

    Folds that keep the classes' shares would credit a model with the luck of its own majority, so they are
    for labels that are so many a class.
    """
    _, first, sizes = np.unique(units, return_index=True, return_counts=True)
    order = random.permutation(len(first))
    order = order[np.argsort(-sizes[order], kind="stable")]
    if stratified:
        order = order[np.argsort(labels.codes[first][order], kind="stable")]
    fold_of = (np.argsort(order) % count)[units]
    return [Fold(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in np.unique(fold_of)]


def _forward_folds(periods: np.ndarray, count: int, horizon: float) -> list[Fold]:
    """The later half of the labels is held out, in `count` stretches, each scored from earlier labels.

    `horizon` is the number of items to predict for each label. The farther they reach, the more stretches
    are scored from one point in time, since a model ages.
    """
    counts = np.bincount(periods)
    first = np.clip(np.searchsorted(np.cumsum(counts), counts.sum() / 2) + 1, 1, len(counts) - 1)
    stretches = [each for each in np.array_split(np.arange(first, len(counts)), count) if len(each)]
    together = max(round(2 * count * horizon), 1)
    return [
        Fold(np.flatnonzero(periods < stretches[k - k % together][0]), np.flatnonzero(np.isin(periods, each)))
        for k, each in enumerate(stretches)
    ]


def _with_gaps(splits: list[Fold], times: np.ndarray, horizon: float) -> list[Fold]:
    """Each fold learns only from the labels that were known by the time of its first held-out one."""
    apart = [Fold(train[times[train] + horizon <= times[held].min()], held) for train, held in splits]
    if apart := [fold for fold in apart if len(fold.train) > 1]:
        return apart
    warnings.warn(
        "The labels span less than the horizon, so no gap can be left before the held-out ones, and the "
        "score may be too high. Label items of earlier times too.",
        stacklevel=6,
    )
    return splits


def _users_folds(labels: Labels, cv: Any, seed: int) -> list[Fold]:
    """As positions among the samples of positive weight."""
    kept = labels.weights > 0
    position = np.cumsum(kept) - 1
    splits = [
        Fold(position[train][kept[train]], position[held][kept[held]])
        for train, held in labels.folds(cv, seed)
    ]
    if not (splits := [fold for fold in splits if len(fold.train) and len(fold.held)]):
        raise ValueError("cv gives no fold with both training and held-out samples.")
    return splits


def _follows(splits: list[Fold], structure: Structure) -> bool:
    if (codes := structure.codes) is None:
        return True
    if structure.by == "time":
        return all(codes[train].max() <= codes[held].min() for train, held in splits)
    return not any(np.isin(codes[held], codes[train]).any() for train, held in splits)
