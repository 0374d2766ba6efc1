"""Turns a fit's sizes into the way that it is done, once, and estimates the memory that this takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from el_keras import _memory
from el_keras._progress import Begin
from el_keras.learn import defaults as numbers
from el_keras.learn.defaults import Defaults
from el_keras.learn.settings import Settings
from el_keras.losses import Mixture
from el_keras.losses.quadratic import PrecisionLoss, is_centred
from el_keras.priors.base import Prior
from el_keras.sources.source import Size
from el_keras.surrogates import ConvexSurrogate, Squared

# Bytes. The estimate counts the large arrays that are held at one time, and errs low, so that no fit is
# refused which would have run.
_PER_LINK = 64  # the graph, and its scaled copies for the parts
_PER_CELL = 16  # the table, and a copy in double precision while its columns are grouped
_PER_SCORE = 24  # of each item and output: the scores, their dual, and the embedding
_PER_HELD_SCORE = 48  # of each sample and output: the targets, the trials, and the calibration
_PER_CHARACTER = 10  # the texts, their tokens and their bags
_PER_SMOOTHED = 24  # of each item and coordinate, in six views


Solver = Literal["dense", "iterative", "newton", "refit"]


class Need(NamedTuple):
    size: float
    what: str
    remedy: str


@dataclass(frozen=True)
class Plan(Settings):
    """What the user asked for, the sizes, and what follows from both."""

    items: int
    labels: int = 0
    outputs: int = 1
    classes: bool = False  # whether the labels are classes, and not values
    links: int = 0
    past: np.ndarray | None = None  # where items have times, those that were known at the last label
    begin: Begin = field(default=lambda stage: None)
    defaults: Defaults = field(default_factory=lambda: numbers.DEFAULTS)

    @property
    def reference_rows(self) -> np.ndarray:
        """The items that may shape the fit. A later one must move no other's score, even by being there."""
        return np.arange(self.items) if self.past is None else self.past

    @property
    def _size(self) -> int:
        return self.items if self.past is None else len(self.past)

    # Which parts there are.

    @property
    def compares_pairs(self) -> bool:
        return self._size <= self.defaults.most_pairs

    @property
    def smoothed_width(self) -> int:
        """The most coordinates that are averaged over links."""
        return int(np.clip(self.defaults.smoothed_entries // self._size, 32, 256))

    def can_weigh(self, prior: Prior, by_solving: bool) -> bool:
        """Whether the blocks from which this prior's share is learned are affordable."""
        budget = self.defaults.solving_budget if by_solving else self.defaults.diffusion_budget
        return prior.column_cost * min(self.labels, self.defaults.most_choosing) <= budget

    @property
    def nests_folds(self) -> bool:
        """Whether each fold can learn its own shares. Otherwise some labels are set aside for them."""
        return self.labels <= self.defaults.most_nested

    @property
    def share_steps(self) -> int:
        """Labels that are set aside are many, and serve all folds, so their shares can be taken further."""
        return self.defaults.share_steps * (1 if self.nests_folds else 3)

    @property
    def least_share(self) -> float:
        return self.defaults.least_share * min(1 + self.labels / 1000, 4)

    def least_share_at(self, column_cost: float) -> float:
        """The share at which a block over all labels is worth this many multiplications a column."""
        return min(column_cost * self.labels / self.defaults.cost_of_all, 0.1)

    @property
    def low_rank(self) -> int | None:
        """The rank at which the parts that need their blocks are taken together; None keeps them exact."""
        if self.factors_labels and self.labels * self._size <= self.defaults.largest_product:
            return None
        return int(np.clip(self.defaults.low_rank_entries // self._size, 256, 2048))

    # How it is solved.

    @property
    def most_held_out(self) -> int:
        """Over many links each fold and output costs a column in every product, beyond the first few."""
        if self.links * self.outputs * self.labels <= self.defaults.dense_budget:
            return self.defaults.most_held_out
        affordable = 8 * self.labels // (self.defaults.folds * self.outputs)
        return int(np.clip(affordable, self.defaults.most_nested, self.defaults.most_held_out))

    @property
    def factors_labels(self) -> bool:
        return self.labels <= self.defaults.most_dense

    @property
    def precision(self) -> type[np.floating]:
        return np.float32 if self.labels > self.defaults.most_double else np.float64

    def solver(self, loss: Any, by_blocks: bool) -> Solver:
        """How to fit under this loss. `by_blocks` says that it is worth asking for its block of K."""
        if not is_centred(loss) or self.hidden_layers or not isinstance(self.surrogate, ConvexSurrogate):
            return "refit"
        if not isinstance(self.surrogate, Squared):
            return "newton"
        if by_blocks and self.factors_labels:
            affordable = loss.prior.column_cost * self.labels <= self.defaults.dense_budget
            if affordable:
                return "dense"
        # Conjugate gradients need products with K that take no solve of their own.
        return "iterative" if isinstance(loss, Mixture) and not _has_sparse_precision(loss) else "newton"

    @property
    def prefers_products(self) -> bool:
        """A block takes a pass over the links for each label, and a solve 25 for each fold and output."""
        return self.labels > 25 * self.defaults.folds * self.outputs

    @property
    def steepness(self) -> float:
        """The logistic loss and the hinge are about an eighth as steep as the squared loss."""
        return 1.0 if isinstance(self.surrogate, Squared) else 1 / 8

    @property
    def strength_factors(self) -> Sequence[float]:
        """The multiples of a learned strength that are tried. Under the squared loss no other one gains."""
        return (1.0,) if isinstance(self.surrogate, Squared) else (9.0, 3.0, 1.0, 1 / 3, 1 / 9)

    # What may be added.

    @property
    def self_training_scope(self) -> float:
        """From 1 to 0, as the labels grow many, in number or beside the unlabelled items."""
        beside_items = np.clip(self._size / self.labels - 3, 0, self.self_training)
        return float(beside_items * np.clip(2 - 2 * self.labels / self.defaults.most_nested, 0, 1))

    @property
    def self_training_pool(self) -> int:
        return int(np.clip(60 * self.outputs, self.defaults.self_training_pool, 5000))

    def tries_head(self, on_columns: bool = False) -> bool:
        """Trees need far fewer labels on a table's own columns than on links or on main directions."""
        fewest = self.defaults.head_labels * max(1, self.outputs / 4)
        enough = self.labels >= (self.defaults.column_head_labels if on_columns else fewest)
        return (
            self.mix
            and self.additions
            and self.head
            and enough
            and self.outputs <= self.defaults.head_outputs
        )

    # Memory.

    def require_memory(self, sizes: Sequence[Size] = ()) -> None:
        """Refuse a fit that the memory cannot hold, before any of its work is done."""
        links, cells, characters, _ = (sum(each) for each in zip(Size(), *sizes, strict=True))
        graphs = sum(size.links > 0 for size in sizes)
        averaged = graphs * sum(min(size.columns, self.smoothed_width) for size in sizes)
        needs = [
            Need(
                _PER_LINK * links, "the links", "keep each item's strongest links, or fit a part of the graph"
            ),
            Need(
                _PER_CELL * cells, "the attributes", "give fewer columns, or a sparse matrix if most are zero"
            ),
            Need(_PER_SMOOTHED * self.items * averaged, "the attributes over links", "give fewer sources"),
            Need(_PER_CHARACTER * characters, "the texts", "give fewer of the unlabelled ones"),
            Need(
                self.outputs * (_PER_SCORE * self.items + _PER_HELD_SCORE * self.labels),
                f"the scores of {self.outputs:,} outputs",
                "merge rare classes, or fit a few labels at a time",
            ),
            # The factor and its inverse. Conjugate gradients hold neither.
            Need(
                8 * self.labels**2 * self.factors_labels,
                "all pairs of labels",
                "fit on a sample of the labels",
            ),
        ]
        largest = max(needs)
        _memory.require(
            sum(need.size for need in needs),
            f"A fit of {self.items:,} items with {self.labels:,} labels",
            f"{largest.what} take {largest.size / 1e9:,.1f} GB of that, so {largest.remedy}",
        )


def _has_sparse_precision(loss: Any) -> bool:
    if isinstance(loss, Mixture):
        return any(_has_sparse_precision(part) for _, part in loss.terms)
    return isinstance(loss, PrecisionLoss)
