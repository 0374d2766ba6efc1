"""With many labels, a nonlinear head: boosted trees on an item's attributes and its neighbours' labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from el_keras.data.labels import MULTICLASS, REGRESSION, Labels
from el_keras.learn.additions.addition import Addition, Term, best_weight
from el_keras.learn.additions.trees import Trees
from el_keras.learn.trials import Trial, Trials
from el_keras.linalg import reciprocal, selector
from el_keras.priors.links import Links
from el_keras.priors.new_items import AtNew, NewItems
from el_keras.priors.points import View
from el_keras.sources.parts import Parts

MOST_SAMPLES = 30_000
MOST_MESSAGES = 500_000  # links times outputs
MOST_NEIGHBOURS = 16  # on average; among more, no single neighbour says much
WEIGHTS = (0.15, 0.3, 0.5, 0.7, 0.85, 1.0)


@dataclass(frozen=True)
class Head:
    """Adds `scale` * its outputs + `offset` to the scores.

    Each of `nodes` predicts one output from the points of `views` and from the labels of an item's
    neighbours. With `messages`, each neighbour also gives its own opinion, from its point in the first view
    and from the labels around it. Those leave out the item's own label, so that a labelled item looks
    like any other.
    """

    views: list[View]
    links: list[Links]
    messages: list[Trees]
    nodes: list[Trees]
    scale: np.ndarray
    offset: np.ndarray

    def scores(self, samples: Labels, rows: np.ndarray) -> np.ndarray:
        return (
            self.scale * self._outputs(samples, self._inputs(_LabelTable(samples, self), rows)) + self.offset
        )

    def informed_by(self, rows: np.ndarray) -> np.ndarray:
        """The rows whose inputs hold the labels of these."""
        for _ in range(1 + bool(self.messages) if self.links else 0):
            rows = np.union1d(rows, self.links[0].weights[rows].indices)
        return rows

    def at_new(self, samples: Labels) -> AtNew:
        labels = _LabelTable(samples, self)

        def scores(new: NewItems) -> np.ndarray:
            points = [view.points_of(new).dense for view in self.views]
            inputs = self._joined(labels, points, [each.of_new(new) for each in self.links], None)
            return self.scale * self._outputs(samples, inputs) + self.offset

        return scores

    def _outputs(self, samples: Labels, inputs: np.ndarray) -> np.ndarray:
        outputs = np.column_stack([trees(inputs) for trees in self.nodes])
        if samples.kind != MULTICLASS:
            return outputs
        outputs = log_expit(outputs)
        return outputs - outputs.mean(axis=1, keepdims=True)

    def _inputs(self, labels: _LabelTable, rows: np.ndarray) -> np.ndarray:
        points = [view.points.dense[rows] for view in self.views]
        return self._joined(labels, points, [each[rows] for each in labels.links], labels.table[rows])

    def _joined(
        self,
        labels: _LabelTable,
        points: list[np.ndarray],
        links: Sequence[sparse.csr_array],
        own: np.ndarray | None,
    ) -> np.ndarray:
        columns = [*points]
        for weights in links:
            around = weights @ labels.table
            columns += [around, around[:, 1:] * reciprocal(around[:, :1])]
        if self.messages:
            inputs, sources = self._message_inputs(labels, links[0], own)
            for trees in self.messages:
                columns += _summaries(trees(inputs) - trees.baseline, sources, len(points[0]))
        return np.column_stack(columns).astype(np.float32)

    def _message_inputs(
        self, labels: _LabelTable, weights: sparse.csr_array, own: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row for each link, and the item that it is for. `own` has their labels; None for new ones."""
        links = weights.tocoo()
        around, others = labels.around[links.col], self.links[0].degrees[links.col]
        if own is not None:
            around, others = around - links.data[:, None] * own[links.row], others - links.data
        neighbour = [self.views[0].points.dense[links.col], labels.table[links.col]]
        return np.column_stack([*neighbour, around, others - around[:, 0], links.data]).astype(
            np.float32
        ), links.row

    def trained(self, samples: Labels, messages: bool) -> Head:
        labels, classes = _LabelTable(samples, self), samples.kind != REGRESSION
        used = samples.take(np.random.default_rng(0).permutation(len(samples.rows))[:MOST_SAMPLES])
        targets, weights, head = (
            _standardised(samples, used.targets),
            used.weights / used.weights.mean(),
            self,
        )
        if messages:
            inputs, item = self._message_inputs(labels, labels.links[0][used.rows], labels.table[used.rows])
            if len(item):
                found = [
                    Trees.fitted(inputs, each[item], weights[item], classes, 100, 31) for each in targets.T
                ]
                head = replace(self, messages=found)
        inputs, leaves = head._inputs(labels, used.rows), int(np.clip(len(used.rows) // 250, 4, 24))
        return replace(
            head, nodes=[Trees.fitted(inputs, each, weights, classes, 100, leaves) for each in targets.T]
        )


class _LabelTable:
    """`table` has a row for each item: whether it is labelled, then its classes or its values."""

    def __init__(self, samples: Labels, head: Head) -> None:
        values = (
            _standardised(samples, samples.targets) if samples.kind == REGRESSION else samples.targets > 0
        )
        table = selector(samples.rows, len(head.views[0].item_set)) @ np.column_stack(
            [np.ones(len(values)), values]
        )
        self.table = table * reciprocal(table[:, :1])
        self.links = [_without_loops(each.weights) for each in head.links]

    @cached_property
    def around(self) -> np.ndarray:
        return self.links[0] @ self.table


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
    labels, judge, plan, links = trials.labels, trials.judge, trials.plan, parts.links
    samples, outputs = labels.samples, plan.outputs
    if not parts.head_views or not plan.tries_head:
        return None
    blank = Head(parts.head_views, links, [], [], np.ones(outputs), np.zeros(outputs))
    messages = bool(links) and links[0].weights.nnz <= min(
        MOST_MESSAGES / outputs, MOST_NEIGHBOURS * plan.items
    )
    calibration = None
    if samples.kind != REGRESSION:
        calibration = judge.calibration(base.scores[judge.places] + judge.mean, np.arange(len(judge.places)))

    def trained(known: Labels) -> Head:
        """Its outputs are put on the scale of the linear scores."""
        head = blank.trained(known, messages)
        if calibration is None:
            return replace(head, scale=known.targets.std(axis=0), offset=known.mean)
        return replace(head, scale=1 / calibration.slope, offset=-calibration.bias / calibration.slope)

    found: list[np.ndarray] = []
    for fold in labels.folds:
        known = samples.take(fold.train)
        found.append(trained(known).scores(known, samples.rows[fold.held]) - known.mean)
        scores = np.vstack(found)
        blends = {
            each: judge.losses((1 - each) * base.scores[: len(scores)] + each * scores) for each in WEIGHTS
        }
        gain = judge.gain(base.losses, blends[best_weight(blends)])
        # By time the first folds have the fewest labels to train on, and say little of the later ones.
        telling = labels.structure.by != "time" and len(set(judge.evidence[: len(blends[1.0])])) > 1
        if telling and gain < 0.5 * np.sqrt(len(found)):
            return None  # the other folds are unlikely to make up for that

    def term() -> Term:
        head = trained(samples)
        return Term(head.scores(samples, np.arange(plan.items)), np.zeros(outputs), head=head)

    return Addition("head", scores, WEIGHTS, plan.defaults.doubted_expected, term)
