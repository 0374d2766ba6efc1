"""The rows that a path reaches from each item before the item's time. Polars does the joins.

Items that lead to the same row, their anchor, at the same time are one question. An as-of join gives each
reached row to the first question of its anchor that may see it. A question's bag is then its own rows and
those of its anchor's earlier questions, so the work grows as items plus rows.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse
from scipy.linalg import lapack

from el_keras import _memory
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.paths import Path, Step

MOST_GROWTH = 5  # a path is cut where it reaches more rows than so many times the longest table on it
WINDOW = 64  # the latest rows, which give the ids and words of a bag that several questions draw on


@dataclass(frozen=True)
class Bags:
    question_of: np.ndarray  # for each item
    asked: np.ndarray  # each question's time; the questions are in the order of their anchors and times
    first: np.ndarray  # for each question, the first of its anchor
    past: np.ndarray  # true for a question that a reference item asks
    rows: np.ndarray  # of the path's last table, question after question and in the order of time
    times: np.ndarray | None  # of `rows`, unless they have none
    bounds: np.ndarray  # question q is the first to see rows[bounds[q] : bounds[q + 1]]
    windowed: bool  # whether several items may draw on the same rows

    @cached_property
    def counts(self) -> np.ndarray:
        return self.bounds[1:] - self.bounds[self.first]

    @cached_property
    def seen(self) -> np.ndarray:
        """The rows in the bags of the reference items, from which all scales are taken."""
        return self.rows[self.is_seen]

    @property
    def is_seen(self) -> np.ndarray:
        return np.repeat(self.past, np.diff(self.bounds))

    def first_of_their(self, period: float) -> np.ndarray:
        """True for each of `rows` that is its anchor's first in a period of this length."""
        assert self.times is not None
        firsts = np.r_[np.diff(self.times // period, prepend=np.nan) != 0, False]
        firsts[self.bounds[self.first]] = True
        return firsts[:-1]

    def time_of(self, last: bool) -> np.ndarray:
        """Of each question's first or last row; NaN for an empty bag."""
        assert self.times is not None
        if not len(self.times):
            return np.full(len(self.asked), np.nan)
        places = self.bounds[1:] - 1 if last else self.bounds[self.first]
        return np.where(self.counts > 0, self.times.take(places, mode="clip"), np.nan)

    def summing(self, size: int, life: float = np.inf, counted: np.ndarray | None = None) -> Summing:
        """For a table of `size` rows. A row's weight halves for each `life` that it is before the last.

        `counted` marks those of `rows` that have any weight.
        """
        weights, kept = np.ones(len(self.rows)), (self.first < np.arange(len(self.first))).astype(float)
        if life < np.inf:
            last = self.time_of(last=True)
            weights = _halved(np.repeat(last, np.diff(self.bounds)) - self.times, life)
            kept[1:] *= np.nan_to_num(_halved(np.abs(np.diff(last)), life))
        if counted is not None:
            weights = weights * counted
        return Summing(sparse.csr_array((weights, self.rows, self.bounds), (len(self.asked), size)), kept)

    def largest(self, values: np.ndarray) -> np.ndarray:
        """In each question's bag, of a value for each of the table's rows. NaN is a gap."""
        own, filled = np.full(len(self.asked), np.nan), np.diff(self.bounds) > 0
        own[filled] = np.fmax.reduceat(values[self.rows], self.bounds[:-1][filled])
        so_far = pl.col("own").fill_nan(None).cum_max().forward_fill().over("first")
        return pl.DataFrame({"own": own, "first": self.first}).select(so_far).to_series().to_numpy()

    def latest(self, size: int) -> sparse.csr_array:
        """A row for each item, which counts the rows in its bag: all, or the WINDOW latest."""
        ends, counts = self.bounds[1:][self.question_of], self.counts[self.question_of]
        counts = np.minimum(counts, WINDOW) if self.windowed else counts
        starts = np.r_[0, np.cumsum(counts)]
        rows = self.rows[np.arange(starts[-1]) + np.repeat(ends - starts[1:], counts)]
        return sparse.csr_array((np.ones(len(rows), np.float32), rows, starts), (len(counts), size))


@dataclass(frozen=True)
class Summing:
    """S_q = kept_q S_(q-1) + the weighted sum over the rows that q is the first to see."""

    weights: sparse.csr_array
    kept: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        # Forward substitution, so that not even the rounding of a sum depends on a later row.
        bands = np.vstack([np.ones(len(self.kept)), -np.r_[self.kept[1:], 0]])
        return lapack.dtbtrs(bands, self.weights @ values, uplo="L")[0]


def _halved(ages: np.ndarray, life: float) -> np.ndarray:
    return np.exp2(-ages / life) if life else (ages == 0).astype(float)


class Walker:
    """Follows paths. `reference` are the items from which scales are taken, and by which paths are cut.

    After a fit, which has chosen the paths, none is cut, and they are followed from some `items` only.
    """

    def __init__(self, database: Database, reference: np.ndarray, items: np.ndarray | None = None) -> None:
        self.database, self.reference, self.cuts = database, reference, items is None
        self.items = items = np.arange(len(database.frames[database.items])) if items is None else items
        if database.timed:  # a row of unknown time is never seen
            self.times = {
                table: np.where(np.isnan(each), np.inf, each) for table, each in database.times.items()
            }
            self.asked = self.times[database.items][items]
        else:  # all rows are seen, from just after the last
            known = {table: each for table, each in database.times.items() if not np.isnan(each).all()}
            self.times = {table: np.nan_to_num(each, nan=np.nanmin(each)) for table, each in known.items()}
            last = max((each.max() for each in self.times.values()), default=0.0)
            self.asked = np.full(len(items), np.nextafter(last, np.inf))
        self._last = self.asked[reference].max()
        self._trail: list[tuple[tuple[Step, ...], pl.DataFrame | None]] = []

    def bags(self, path: Path, delay: float = 0.0) -> Bags | None:
        """None if the path is cut. With a `delay`, its last rows are only seen so long after their time."""
        if (pairs := self._pairs(path.steps, path.lead)) is None:
            return None
        anchors = self._anchors(path.steps[: path.lead])
        questions = pl.DataFrame({"anchor": anchors, "seen": self.asked}).with_row_index("item")
        questions = questions.with_columns(question=pl.struct("anchor", "seen").rank("dense") - 1)
        question_of = questions["question"].to_numpy().astype(np.intp)
        distinct = questions.drop("item").unique("question").sort("question")
        seen = pl.col("time")
        if delay:  # what is known after exactly the delay is known in time
            ends = np.nextafter(self.times[path.end] + delay, -np.inf)[pairs["row"].to_numpy()]
            seen = pl.max_horizontal(seen, pl.Series(ends))
        placed = (
            pairs.with_columns(seen=seen)
            .sort("seen", maintain_order=True)
            .join_asof(
                distinct.sort("seen"),
                on="seen",
                by="anchor",
                strategy="forward",
                allow_exact_matches=False,
                check_sortedness=False,
            )
            .select("question", "row", "time")
            .drop_nulls()
            .sort("question", maintain_order=True)
        )
        owners, times = distinct["anchor"].to_numpy(), placed["time"].to_numpy()
        dated = any(step.end in self.times for step in path.steps[path.lead :])
        return Bags(
            question_of,
            distinct["seen"].to_numpy(),
            np.searchsorted(owners, owners),
            np.bincount(question_of[self.reference], minlength=len(owners)) > 0,
            placed["row"].to_numpy(),
            times if dated else None,
            np.searchsorted(placed["question"].to_numpy(), np.arange(len(owners) + 1)),
            windowed=path.lead > 0,
        )

    def _anchors(self, steps: tuple[Step, ...]) -> np.ndarray:
        """The row that each item reaches by these steps up, or -1."""
        rows = self.items.astype(np.int32)
        for link, _ in steps:
            rows = np.r_[np.maximum(link.rows, -1), np.int32(-1)][rows]
            if link.target in self.times:
                rows[np.r_[self.times[link.target], np.inf][rows] >= self.asked] = -1
        return rows

    def _pairs(self, steps: tuple[Step, ...], lead: int) -> pl.DataFrame | None:
        """Each anchor with each row that it reaches, and the latest time on the way between them.

        The pairs on the way to the last path are kept, for the next that begins alike.
        """
        if len(steps) == lead:
            anchors = np.unique(self._anchors(steps))
            anchors = anchors[anchors >= 0]
            return pl.DataFrame({"anchor": anchors, "row": anchors, "time": np.full(len(anchors), -np.inf)})
        self._trail = [(begun, pairs) for begun, pairs in self._trail if steps[: len(begun)] == begun]
        if not self._trail or self._trail[-1][0] != steps:
            before = self._pairs(steps[:-1], lead)
            pairs = (
                None
                if before is None or self._explodes(before, steps, lead)
                else self._step(before, steps[-1])
            )
            self._trail.append((steps, pairs))
        return self._trail[-1][1]

    def _step(self, pairs: pl.DataFrame, step: Step) -> pl.DataFrame:
        named = step.link.rows
        if step.up:
            pairs = pairs.with_columns(row=named[pairs["row"].to_numpy()]).filter(pl.col("row") >= 0)
        else:
            below = pl.DataFrame({"row": named, "next": np.arange(len(named), dtype=np.int32)})
            size = self._children(step, slice(None), pairs["row"].to_numpy())
            _memory.require(
                60 * size, f"Following {step.link} to {size:,} rows", "give fewer rows or fewer links"
            )
            pairs = below.join(pairs, on="row", maintain_order="left_right").select(
                "anchor", row="next", time="time"
            )
        if step.end not in self.times:
            return pairs
        return pairs.with_columns(
            time=np.maximum(pairs["time"].to_numpy(), self.times[step.end][pairs["row"].to_numpy()])
        )

    def _known(self, table: str) -> np.ndarray:
        size = len(self.database.frames[table])
        return self.times[table] < self._last if table in self.times else np.ones(size, bool)

    def _children(self, step: Step, among: np.ndarray | slice, rows: np.ndarray) -> int:
        """How many rows a step down from these reaches."""
        named, size = step.link.rows[among], int(rows.max(initial=0)) + 1
        return int(np.bincount(named[named >= 0], minlength=size)[rows].sum())

    def _explodes(self, pairs: pl.DataFrame, steps: tuple[Step, ...], lead: int) -> bool:
        """Counted before the join, and on the rows that were known at the last label."""
        if not self.cuts or steps[-1].up or len(steps) == lead + 1:
            return False
        asking = np.isin(pairs["anchor"].to_numpy(), self._anchors(steps[:lead])[self.reference])
        rows = pairs["row"].to_numpy()[asking & (pairs["time"].to_numpy() < self._last)]
        longest = max(self._known(step.end).sum() for step in steps if not step.up)
        return bool(self._children(steps[-1], self._known(steps[-1].end), rows) > MOST_GROWTH * longest)
