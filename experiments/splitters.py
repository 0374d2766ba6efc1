"""The splits of the studies, beyond the shares that `el-keras evaluate` draws."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from el_keras.data.labels import Labels
from el_keras.evaluation.protocol import TRAINING_SHARE, Share, Split, Splitter

FULL_SPLITS = 50  # of a whole table, as in the paper
PLAIN_SPLITS = 10  # of each plain table
FIRST_DEVELOPMENT_SPLIT = 100  # defaults are chosen on the splits from here on, and published on the others
_MOST_HELD_OUT = 0.3  # of a training file; the usual share of the test


@dataclass(frozen=True)
class PerClass:
    """The first `count` of each class are known. Give `items` to shuffle the unlabelled items too."""

    count: int
    items: int | None = None

    def __call__(self, samples: Labels, number: int) -> Split:
        order = np.random.default_rng(number).permutation(self.items or len(samples.rows))
        if self.items:
            order = np.argsort(np.argsort(order)[samples.rows])
        codes, place = samples.codes[order], np.empty(len(order), dtype=int)
        for code in np.unique(codes):
            place[codes == code] = np.arange(np.sum(codes == code))
        part = np.digitize(place, [round(self.count * TRAINING_SHARE), self.count])
        return Split(*(order[part == each] for each in range(3)))

    def __str__(self) -> str:
        return f"{self.count} labels a class"


@dataclass(frozen=True)
class Counted:
    """The first `known` items are known, and the next `test` are the test."""

    known: int
    test: int

    def __call__(self, samples: Labels, number: int) -> Split:
        order = np.random.default_rng(number).permutation(len(samples.rows))[: self.known + self.test]
        return Split(*np.split(order, [round(self.known * TRAINING_SHARE), self.known]))

    def __str__(self) -> str:
        return f"{self.known} labels, with {self.test:,} other rows as the test"


@dataclass(frozen=True, eq=False)
class Masks:
    """A file's own splits, a row of each mask for each. Later ones are drawn at random, in the same sizes."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def __call__(self, samples: Labels, number: int) -> Split:
        masks = (self.train, self.validation, self.test)
        if number < len(self.train):
            return Split(*(np.flatnonzero(mask[number]) for mask in masks))
        order = np.random.default_rng(number).permutation(len(samples.rows))
        return Split(*(order[mask[0].astype(bool)] for mask in masks))

    def __str__(self) -> str:
        return "the labels of the file's training and validation masks"


@dataclass(frozen=True)
class FixedTest:
    """The first `pool` samples are a training file, where `within` picks the known; the rest, the test.

    A development split must not see that test. Its own is drawn from the training file, as large as the test
    file if that leaves enough to learn from.
    """

    pool: int
    within: Splitter = Share(1)

    def __call__(self, samples: Labels, number: int) -> Split:
        pool, test = np.arange(self.pool), np.arange(self.pool, len(samples.rows))
        if number >= FIRST_DEVELOPMENT_SPLIT:
            size = min(len(test), int(_MOST_HELD_OUT * self.pool))
            test = np.sort(np.random.default_rng(number).choice(pool, size, replace=False))
            pool = np.setdiff1d(pool, test)
        train, validation, _ = self.within(samples.take(pool), number)
        return Split(pool[train], pool[validation], test)

    def __str__(self) -> str:
        return f"{self.within} of the training file"
