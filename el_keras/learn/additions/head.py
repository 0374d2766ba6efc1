"""A nonlinear head: boosted trees on an item's attributes and its neighbours' labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from el_keras._memory import chunks
from el_keras.data.labels import MULTICLASS, REGRESSION, Labels
from el_keras.learn.additions.addition import Addition, best_weight
from el_keras.learn.additions.trees import Growth, Trees, boosted
from el_keras.learn.trials import Trial, Trials
from el_keras.linalg import reciprocal, selector
from el_keras.model.predictor import Predictor
from el_keras.over_items import Fixed
from el_keras.priors.links import Links
from el_keras.priors.new_items import NewItems
from el_keras.priors.points import View
from el_keras.sources.parts import Parts

MOST_SAMPLES = 30_000
MOST_MESSAGES = 500_000  # links times outputs
MOST_NEIGHBOURS = 16  # on average; among more, no single neighbour says much
WEIGHTS = (0.15, 0.3, 0.5, 0.7, 0.85, 1.0)
_USUAL_WEIGHT = 0.35
_ENOUGH_TO_REFUSE = 1000  # judged labels
_ROWS_AT_ONCE = 20_000
_OF_MESSAGES = Growth(rounds=100, leaves=31, fewest=20)


@dataclass(frozen=True, eq=False)
class Head(Fixed):
    """Adds `scale` * its outputs + `offset` to the scores.

    Each of `nodes` predicts one output from the points of `views` and from the labels of an item's
    neighbours. With `messages`, each neighbour also gives its own opinion, from its point in the first view
    and from the labels around it. Those leave out the item's own label, so that a labelled item looks
    like any other.
    """

    name = "head"

    labels: Labels
    views: list[View]
    links: list[Links]
    messages: list[Trees]
    nodes: list[Trees]
    scale: np.ndarray
    offset: np.ndarray
    one_against_rest: bool = False  # how the trees of model files up to version 4 learned many classes

    def at(self, rows: np.ndarray) -> np.ndarray:
        scores = np.empty((len(rows), len(self.nodes)))
        for part in chunks(len(rows), 1, _ROWS_AT_ONCE):
            scores[part] = self._scores(self.inputs(rows[part]))
        return scores

    def at_new(self, new: NewItems) -> np.ndarray:
        return self._scores(self.inputs(new))

    def times(self, factor: float) -> Head:
        return replace(self, scale=factor * self.scale, offset=factor * self.offset)

    def _scores(self, inputs: np.ndarray) -> np.ndarray:
        outputs = np.column_stack([trees(inputs) for trees in self.nodes])
        if self.labels.kind == MULTICLASS:
            outputs = log_expit(outputs) if self.one_against_rest else outputs
            outputs -= outputs.mean(axis=1, keepdims=True)
        return self.scale * outputs + self.offset

    @cached_property
    def _table(self) -> np.ndarray:
        """A row for each item: whether it is labelled, then its classes or its values."""
        labels = self.labels
        values = _standardised(labels, labels.targets) if labels.kind == REGRESSION else labels.targets > 0
        marked = np.column_stack([np.ones(len(values)), values])
        table = selector(labels.rows, len(self.views[0].item_set)) @ marked
        return table * reciprocal(table[:, :1])

    @cached_property
    def _weights(self) -> list[sparse.csr_array]:
        return [_without_loops(each.weights) for each in self.links]

    @cached_property
    def _around(self) -> np.ndarray:
        return self._weights[0] @ self._table

    def inputs(self, items: np.ndarray | NewItems) -> np.ndarray:
        """Of the fitted items at some rows, or of new ones: first the views' points, then the links' part."""
        if isinstance(items, NewItems):
            points = [view.points_of(items).dense for view in self.views]
            return self._joined(points, [each.of_new(items) for each in self.links], None)
        points = [view.points.dense[items] for view in self.views]
        return self._joined(points, [each[items] for each in self._weights], self._table[items])

    def _joined(
        self,
        points: list[np.ndarray],
        links: Sequence[sparse.csr_array],
        own: np.ndarray | None,
    ) -> np.ndarray:
        columns = [*points]
        for weights in links:
            around = weights @ self._table
            columns += [around, around[:, 1:] * reciprocal(around[:, :1])]
        if self.messages:
            inputs, sources = self._message_inputs(links[0], own)
            for trees in self.messages:
                columns += _summaries(trees(inputs) - trees.baseline, sources, len(points[0]))
        return np.column_stack(columns).astype(np.float32)

    def _message_inputs(
        self, weights: sparse.csr_array, own: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row for each link, and the item that it is for. `own` has their labels; None for new ones."""
        links = weights.tocoo()
        around, others = self._around[links.col], self.links[0].degrees[links.col]
        if own is not None:
            around, others = around - links.data[:, None] * own[links.row], others - links.data
        neighbour = [self.views[0].points.dense[links.col], self._table[links.col]]
        return np.column_stack([*neighbour, around, others - around[:, 0], links.data]).astype(
            np.float32
        ), links.row

    def trained(self, messages: bool, forecast: bool = False) -> Head:
        labels, head = self.labels, self
        used = labels.take(np.random.default_rng(0).permutation(len(labels.rows))[:MOST_SAMPLES])
        targets, weights = _standardised(labels, used.targets), used.weights / used.weights.mean()
        if messages:
            inputs, item = self._message_inputs(self._weights[0][used.rows], self._table[used.rows])
            if len(item):
                found = boosted(inputs, targets[item], weights[item], labels.kind, _OF_MESSAGES)
                head = replace(self, messages=found)
        growth = _growth(len(used.rows), bool(self.links), forecast)
        return replace(head, nodes=boosted(head.inputs(used.rows), targets, weights, labels.kind, growth))


def _growth(labels: int, links: bool, forecast: bool) -> Growth:
    """A table's labels often follow fine rules. Counts of the neighbours' labels are noisy.

    What happens within a horizon is mostly chance, and large trees that learn it are too sure of later items.
    """
    if forecast:
        return Growth(80, int(np.clip(labels // 2000, 4, 16)), int(np.clip(labels // 50, 5, 50)))
    if links:
        return Growth(100, int(np.clip(labels // 250, 4, 24)), int(np.clip(labels // 20, 3, 20)))
    return Growth(int(np.clip(labels, 60, 150)), int(np.clip(labels // 250, 12, 24)), 3 + labels // 1000)


def _without_loops(weights: sparse.csr_array) -> sparse.csr_array:
    """Through a loop an item would be told its own label."""
    return weights - sparse.diags_array(weights.diagonal()) if weights.diagonal().any() else weights


def _standardised(samples: Labels, targets: np.ndarray) -> np.ndarray:
    if samples.kind != REGRESSION:
        return targets
    return (targets - samples.mean) * reciprocal(samples.targets.std(axis=0))


def _summaries(values: np.ndarray, rows: np.ndarray, size: int) -> list[np.ndarray]:
    """The sum, the least and the largest of each row's values."""
    least, largest = np.zeros(size), np.zeros(size)
    np.minimum.at(least, rows, values)
    np.maximum.at(largest, rows, values)
    return [np.bincount(rows, values, size), least, largest]


def head_addition(trials: Trials, base: Trial, parts: Parts) -> Addition | None:
    """None if the first folds already show that it does not help."""
    folds, judge, plan, links = trials.folds, trials.judge, trials.plan, parts.links
    samples, outputs = folds.labels, plan.outputs
    on_columns = bool(parts.head_tables)
    if not parts.head_views or not plan.tries_head(on_columns):
        return None
    ruled = on_columns and plan.classes and not (links or folds.structure.horizon)
    # Trees pick among columns, so they are expected to help as far as the kernels that weigh columns do.
    of_columns = {part.key for part in parts.listed if part.size} if ruled else set()
    share = sum(each for key, each in base.candidate.shares.items() if key in of_columns)
    expected = share * plan.defaults.column_head_expected + (1 - share) * plan.defaults.doubted_expected
    # A few labels would choose the weight mostly by chance.
    weights = (_USUAL_WEIGHT,) if ruled and plan.labels < plan.defaults.head_labels else WEIGHTS
    messages = bool(links) and links[0].weights.nnz <= min(
        MOST_MESSAGES / outputs, MOST_NEIGHBOURS * plan.items
    )
    calibration = None
    if samples.kind != REGRESSION:
        calibration = judge.calibration(base.scores[judge.places] + judge.mean, np.arange(len(judge.places)))

    def trained(known: Labels) -> Head:
        """Its outputs are put on the scale of the linear scores."""
        head = Head(known, parts.head_views, links, [], [], np.ones(outputs), np.zeros(outputs)).trained(
            messages, forecast=folds.structure.horizon > 0
        )
        if calibration is None:
            return replace(head, scale=known.targets.std(axis=0), offset=known.mean)
        return replace(head, scale=1 / calibration.slope, offset=-calibration.bias / calibration.slope)

    found: list[np.ndarray] = []
    for fold in folds.splits:
        known = samples.take(fold.train)
        found.append(trained(known).at(samples.rows[fold.held]) - folds.centre(known))
        scores = np.vstack(found)
        blends = {
            each: judge.losses((1 - each) * base.scores[: len(scores)] + each * scores) for each in weights
        }
        gain = judge.gain(base.losses, blends[best_weight(blends)])
        # By time the first folds have the fewest labels to train on, and say little of the later ones.
        judged = len(blends[weights[0]])
        telling = folds.structure.by != "time" and len(set(judge.evidence[:judged])) > 1
        if ruled:  # what it gains lies in a few errors, which a small fold may lack
            telling = telling and judged >= _ENOUGH_TO_REFUSE
        if telling and gain < -expected * np.sqrt(len(found)) / 2:
            return None  # the other folds are unlikely to make up for that

    def fitted(base: Predictor) -> Predictor:
        head, layers = trained(samples), [base.layers[0], np.zeros(outputs)]
        return replace(base, values=head.at(np.arange(plan.items)), layers=layers, terms=[head], dual=None)

    return Addition(Head.name, scores, weights, expected, fitted)
