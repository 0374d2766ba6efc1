"""What is taken from each bag: numbers with names, and sparse vectors of its ids, categories and words.

Every scale, rarity and choice of a column comes from the reference items and the rows that they see.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from el_keras.linalg import ratio
from el_keras.priors.columns import Table, as_numbers, rarity
from el_keras.priors.points import Points
from el_keras.sources.tables.bags import Bags
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.paths import Path, link_name
from el_keras.sources.tables.schema import TEXTS
from el_keras.words.tokens import tokenize

_MOST_SCALING_ROWS = 50_000
_COMMON_SHARE, _MOST_COMMON = 0.01, 12  # the categories whose shares are also taken as numbers
_DIGITS = 6  # a spread of zero must not leave its rounding errors to be ranked


class Measure(NamedTuple):
    """A number for each row of a table, at about unit variance, with NaN for a gap."""

    name: str
    values: np.ndarray
    amounts: np.ndarray | None = None  # as they were given, if a sum and a spread make sense


class Rows:
    """A database's columns as numbers and as sparse counts. The words of a column are counted once."""

    def __init__(self, database: Database) -> None:
        self.database, self._words = database, dict[tuple[str, str], sparse.csr_array]()

    def measures(self, table: str, columns: Sequence[str], seen: np.ndarray) -> Iterator[Measure]:
        """Those that vary among the rows `seen`."""
        database, seen = self.database, seen[:: 1 + len(seen) // _MOST_SCALING_ROWS]
        for name in columns:
            column = database.frames[table][name]
            if isinstance(column.dtype, pd.CategoricalDtype):
                for code in _common(codes := column.cat.codes.to_numpy(), seen):
                    yield Measure(f"{name} = {str(column.cat.categories[code])[:40]}", (codes == code) * 1.0)
                continue
            values = as_numbers(column, "date" if column.dtype.kind == "M" else "number")
            gaps = np.isnan(values)
            if _COMMON_SHARE < gaps[seen].mean() < 1 - _COMMON_SHARE:
                yield Measure(f"empty {name}", gaps * 1.0)
            if (scaled := standardised(values, seen)) is not None:
                amounts = np.clip(values, -1e100, 1e100) if column.dtype.kind != "M" else None
                yield Measure(name, np.where(gaps, np.nan, scaled), amounts)

    def vectors(self, table: str, columns: Sequence[str]) -> Iterator[tuple[str, sparse.csr_array]]:
        """The table's categories, and its words."""
        frame, worded = self.database.frames[table], self.database.worded.get(table, {})
        listed = [name for name in columns if isinstance(frame[name].dtype, pd.CategoricalDtype)]
        marks = [
            one_hot(frame[name].cat.codes.to_numpy(), len(frame[name].cat.categories))
            for name in listed
            if worded.get(name) != TEXTS
        ]
        for kind, found in (
            ("categories", marks),
            ("words", [self._counted(table, name) for name in listed if name in worded]),
        ):
            if found:
                yield kind, sparse.hstack(found, format="csr")

    def ids(self, path: Path) -> Iterator[tuple[str, sparse.csr_array]]:
        """The rows that the path's last table names, but for those that the path came from."""
        for link in self.database.links_from(path.end):
            came_by = path.steps[-1].link.columns if path.steps and not path.steps[-1].up else ()
            if not set(link.columns) <= set(came_by):
                yield f"same {link_name(link)}", one_hot(link.rows, len(self.database.frames[link.target]))

    def _counted(self, table: str, name: str) -> sparse.csr_array:
        if (table, name) not in self._words:
            column = self.database.frames[table][name].cat
            texts = [*map(str, column.categories), "", "word"]  # a gap, and so that there is some word
            counter = CountVectorizer(
                analyzer=lambda text: filter(str.isalnum, tokenize(text)), binary=True, dtype=np.float32
            )
            counts = sparse.csr_array(counter.fit_transform(texts))[:-1]
            self._words[table, name] = counts[column.codes.to_numpy()]
        return self._words[table, name]


def one_hot(codes: np.ndarray, size: int) -> sparse.csr_array:
    filled = codes >= 0
    starts = np.r_[0, np.cumsum(filled)].astype(np.int32 if len(codes) < 2**31 else np.int64)
    return sparse.csr_array(
        (np.ones(starts[-1], np.float32), codes[filled].astype(starts.dtype), starts), (len(codes), size)
    )


def _common(codes: np.ndarray, seen: np.ndarray) -> list[int]:
    counts = np.bincount(codes[seen] + 1)[1:]
    order = np.argsort(-counts, kind="stable")[:_MOST_COMMON]
    common = [code for code in order.tolist() if _COMMON_SHARE * len(seen) <= counts[code] < len(seen)]
    return common[:1] if len(common) == 2 and counts[common].sum() == len(seen) else common


def standardised(values: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
    """As `Features` scales a column, by the `reference` alone. A gap is zero. None if they do not vary."""
    known = values[reference]
    if np.isnan(known).all() or np.nanmin(known) == np.nanmax(known):
        return None
    dense = Table(pd.DataFrame({0: known[~np.isnan(known)]}), [0]).encode(pd.DataFrame({0: values}))[0]
    assert dense is not None
    return dense[:, 0]


def aggregates(
    bags: Bags, measures: Iterator[Measure], size: int, name: str, path: Path
) -> Iterator[tuple[str, np.ndarray]]:
    """A name and a value for each question. `size` is the length of the path's last table."""
    lives = {name: np.inf}
    counts_rows = not path.steps[-1].up  # a step up reaches as many rows as the path had before it
    if counts_rows:
        yield f"number of {name}", np.log1p(bags.counts)
    if bags.times is not None:
        since_last, since_first = (bags.asked - bags.time_of(last) for last in (True, False))
        short, long = _lives(since_last[bags.past], since_first[bags.past])
        lives |= {f"recent {name}": long, f"very recent {name}": short, f"the last {name}": 0.0}
        lives = lives if path.length < 2 else {name: np.inf, f"very recent {name}": short}
        if counts_rows:  # an empty bag is as the one that has waited longest, and as the youngest
            yield (
                f"time since the last {name}",
                np.log(np.nan_to_num(since_last, nan=np.nanmax(since_last[bags.past])) + short),
            )
            yield f"time since the first {name}", np.log(np.nan_to_num(since_first) + short)
    sums = {which: bags.summing(size, life) for which, life in lives.items()}
    for which, life in lives.items():
        if counts_rows and 0 < life < np.inf:
            weights = sums[which](np.ones((size, 1)))[:, 0] * np.nan_to_num(np.exp2(-since_last / life))
            yield f"number of {which}", np.log1p(weights)
    for measure in measures:
        values = np.column_stack([~np.isnan(measure.values), np.nan_to_num(measure.values)])
        for which, summing in sums.items():
            weight, total = summing(values).T
            mean = np.where(weight > 0, ratio(total, weight), np.nan)
            yield f"{measure.name} of {which}", mean.round(_DIGITS)
            if which == name and measure.amounts is not None and path.length < 3:
                squares, amount = summing(
                    np.column_stack([values[:, 1] ** 2, np.nan_to_num(measure.amounts)])
                ).T
                variance = np.maximum(ratio(squares, weight) - mean**2, 0).round(_DIGITS)
                yield f"largest {measure.name} of {name}", bags.largest(measure.values)
                yield f"least {measure.name} of {name}", -bags.largest(-measure.values)
                yield f"spread of {measure.name} of {name}", np.sqrt(variance)
                yield f"total {measure.name} of {name}", np.arcsinh(amount).astype(np.float32).astype(float)


def _lives(since_last: np.ndarray, since_first: np.ndarray) -> tuple[float, float]:
    """Two half-lives, evenly between the usual ages of a bag's last row and of its first, in logarithms."""
    young, old = (float(np.nanmedian(each)) or 1.0 for each in (since_last, since_first))
    young = max(young, old / 1000)
    return young ** (2 / 3) * old ** (1 / 3), young ** (1 / 3) * old ** (2 / 3)


def directions(counts: sparse.csr_array, reference: np.ndarray) -> Points | None:
    """TF-IDF at unit length, over the columns that a reference item has. None if no two share one."""
    frequency = np.bincount(counts[reference].indices, minlength=counts.shape[1])
    if frequency.max(initial=0) < 2:
        return None
    known = np.flatnonzero(frequency)
    counts = sparse.csr_array(counts[:, known])
    counts.data = (
        np.log1p(counts.data) * rarity(frequency[known], len(reference)).astype(np.float32)[counts.indices]
    )
    return Points.split(counts, frequency[known] / len(reference)).at_unit_length()
