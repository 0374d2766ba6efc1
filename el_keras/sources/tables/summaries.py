"""What is taken from each bag: numbers with names, and sparse vectors of its ids, categories and words.

Every scale, rarity and choice of a column comes from the reference items and the rows that they see, and is
kept in `Scales`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from el_keras.linalg import ratio
from el_keras.priors.columns import as_numbers
from el_keras.sources.tables.bags import Bags
from el_keras.sources.tables.clocks import DAY
from el_keras.sources.tables.database import Database
from el_keras.sources.tables.dates import as_dates
from el_keras.sources.tables.paths import Path, link_name
from el_keras.sources.tables.scales import Counts, Scales
from el_keras.sources.tables.schema import DAYS, TEXTS
from el_keras.words.tokens import tokenize

_MOST_SCALING_ROWS = 50_000
_COMMON_SHARE, _MOST_COMMON = 0.01, 12  # the categories whose shares are also taken as numbers
_BUNCHED = 0.8  # days with a row, for each row, below which those days are counted too
_DIGITS = 6  # a spread of zero must not leave its rounding errors to be ranked


class Measure(NamedTuple):
    """A number for each row of a table, at about unit variance, with NaN for a gap."""

    name: str
    values: np.ndarray
    amounts: np.ndarray | None = None  # as they were given, if a sum and a spread make sense
    curve: np.ndarray | None = None  # that scaled them

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        found = values if self.curve is None else np.interp(values, *self.curve[::-1])
        is_date = self.curve is not None and self.amounts is None
        return (
            np.where(np.isnan(found), np.datetime64("NaT"), as_dates(np.nan_to_num(found)))
            if is_date
            else found
        )


class Aggregate(NamedTuple):
    """A value for each question, and the same in the data's own units."""

    name: str
    values: np.ndarray
    raw: np.ndarray
    grows: bool = False  # whether it grows with the length of the history, whatever the item does
    is_activity: bool = False  # whether it says how often or how lately there were rows


class Rows:
    """A database's columns as numbers and as sparse counts. The words of a column are counted once."""

    def __init__(self, database: Database) -> None:
        self.database, self._words = database, dict[tuple[str, str], Counts]()

    def measures(
        self, table: str, columns: Sequence[str], seen: np.ndarray, scales: Scales | None = None
    ) -> Iterator[Measure]:
        """Those that vary among the rows `seen`."""
        scales, seen = scales or Scales(), seen[:: 1 + len(seen) // _MOST_SCALING_ROWS]
        for name in columns:
            yield from _measures(self.database.frames[table][name], seen, scales.within(name))

    def vectors(self, table: str, columns: Sequence[str]) -> Iterator[tuple[str, Counts]]:
        """The table's categories, and its words."""
        frame, worded = self.database.frames[table], self.database.worded.get(table, {})
        listed = [name for name in columns if isinstance(frame[name].dtype, pd.CategoricalDtype)]
        marks = [_marks(frame[name]) for name in listed if worded.get(name) != TEXTS]
        words = [self._counted(table, name) for name in listed if name in worded]
        for kind, found in (("categories", marks), ("words", words)):
            if found:
                matrices, names = zip(*found, strict=True)
                yield kind, Counts(sparse.hstack(matrices, format="csr"), pd.concat(names))

    def ids(self, path: Path) -> Iterator[tuple[str, Counts]]:
        """The rows that the path's last table names, but for those that the path came from."""
        for link in self.database.links_from(path.end):
            came_by = path.steps[-1].link.columns if path.steps and not path.steps[-1].up else ()
            if not set(link.columns) <= set(came_by):
                keys = self.database.frames[link.target][list(link.onto)]
                yield f"same {link_name(link)}", Counts(one_hot(link.rows, len(keys)), keys)

    def _counted(self, table: str, name: str) -> Counts:
        if (table, name) not in self._words:
            column = self.database.frames[table][name].cat
            texts = [*map(str, column.categories), "", "word"]  # a gap, and so that there is some word
            counter = CountVectorizer(
                analyzer=lambda text: filter(str.isalnum, tokenize(text)), binary=True, dtype=np.float32
            )
            counts = sparse.csr_array(counter.fit_transform(texts))[:-1]
            names = pd.DataFrame({"column": name, "value": counter.get_feature_names_out()}, dtype=object)
            self._words[table, name] = Counts(counts[column.codes.to_numpy()], names)
        return self._words[table, name]


def _measures(column: pd.Series, seen: np.ndarray, scales: Scales) -> Iterator[Measure]:
    name = str(column.name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.cat.codes.to_numpy(), column.cat.categories.astype(str)
        common = scales.of("common", lambda: values[_common(codes, seen)].tolist()) or []
        for value in common:
            yield Measure(f"{name} = {value[:40]}", np.r_[values == value, 0.0][codes])
        return
    values = as_numbers(column, "date" if column.dtype.kind == "M" else "number")
    gaps = np.isnan(values)
    if scales.of("gaps", lambda: bool(_COMMON_SHARE < gaps[seen].mean() < 1 - _COMMON_SHARE)):
        yield Measure(f"empty {name}", gaps * 1.0)
    scaled = scales.standardised("curve", values, seen)
    if scaled is not None:
        amounts = np.clip(values, -1e100, 1e100) if column.dtype.kind != "M" else None
        yield Measure(name, np.where(gaps, np.nan, scaled), amounts, scales.kept["curve"])


def _marks(column: pd.Series) -> Counts:
    names = pd.DataFrame({"column": column.name, "value": column.cat.categories.astype(str)}, dtype=object)
    return Counts(one_hot(column.cat.codes.to_numpy(), len(names)), names)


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


def aggregates(
    bags: Bags, measures: Iterator[Measure], size: int, name: str, path: Path, scales: Scales, unit: str
) -> Iterator[Aggregate]:
    """`size` is the length of the path's last table, and `unit` that of the raw times."""
    lives = {name: np.inf}
    if bags.times is not None and not path.single:  # one row is its own mean, largest and last
        short, long, _ = typical_ages(bags, scales)
        lives |= {f"recent {name}": long, f"very recent {name}": short, f"the last {name}": 0.0}
        lives = lives if path.length < 2 else {name: np.inf, f"very recent {name}": short}
    sums = {which: bags.summing(size, life) for which, life in lives.items()}
    if not path.steps[-1].up:  # a step up reaches as many rows as the path had before it
        for each in _activity(bags, size, name, lives, scales, unit):
            yield each._replace(is_activity=True)
    for measure in measures:
        values = np.column_stack([~np.isnan(measure.values), np.nan_to_num(measure.values)])
        for which, summing in sums.items():
            weight, total = summing(values).T
            mean = np.where(weight > 0, ratio(total, weight), np.nan)
            what = measure.name if path.single or not lives[which] else f"mean {measure.name}"
            yield Aggregate(f"{what} of {which}", mean.round(_DIGITS), measure.unscaled(mean))
            if which == name and measure.amounts is not None and path.length < 3 and not path.single:
                squares, amount = summing(
                    np.column_stack([values[:, 1] ** 2, np.nan_to_num(measure.amounts)])
                ).T
                spread = np.sqrt(np.maximum(ratio(squares, weight) - mean**2, 0).round(_DIGITS))
                width = (measure.unscaled(mean + spread) - measure.unscaled(mean - spread)) / 2
                for how, sign in (("largest", 1), ("least", -1)):
                    found = sign * bags.largest(sign * measure.values)
                    yield Aggregate(f"{how} {measure.name} of {name}", found, measure.unscaled(found))
                yield Aggregate(f"spread of {measure.name} of {name}", spread, width)
                tamed = np.arcsinh(amount).astype(np.float32).astype(float)
                yield Aggregate(f"total {measure.name} of {name}", tamed, amount, grows=True)


def _activity(
    bags: Bags, size: int, name: str, lives: dict[str, float], scales: Scales, unit: str
) -> Iterator[Aggregate]:
    yield Aggregate(f"number of {name}", np.log1p(bags.counts), bags.counts, grows=True)
    if bags.times is None:
        return
    (short, _, longest), length = typical_ages(bags, scales), DAY if unit == DAYS else 1.0
    since_last, since_first = (bags.asked - bags.time_of(last) for last in (True, False))
    # An empty bag is as the one that has waited longest, and as the youngest.
    waited, age = np.nan_to_num(since_last, nan=longest), np.nan_to_num(since_first)
    yield Aggregate(f"{unit} since the last {name}", np.log(waited + short), since_last / length)
    yield Aggregate(f"{unit} since the first {name}", np.log(age + short), since_first / length, grows=True)

    def count(what: str, life: float, counted: np.ndarray | None = None) -> Aggregate:
        found = bags.summing(size, life, counted)(np.ones((size, 1)))[:, 0] * np.exp2(-waited / life)
        return Aggregate(f"number of {what}", np.log1p(found), found, grows=life > short)

    yield from (count(which, life) for which, life in lives.items() if 0 < life < np.inf)
    # Many rows of one day, such as the lines of a receipt, are one occasion.
    firsts = bags.first_of_their(length)
    if scales.of("bunched", lambda: bool(firsts[bags.is_seen].mean() < _BUNCHED)):
        yield from (count(f"{unit} with {which}", life, firsts) for which, life in lives.items() if life)


def typical_ages(bags: Bags, scales: Scales) -> list[float]:
    """Two half-lives, and the longest wait since a last row.

    The half-lives lie evenly between the usual ages of a bag's last row and of its first, in logarithms.
    """

    def learn() -> list[float]:
        since_last, since_first = ((bags.asked - bags.time_of(last))[bags.past] for last in (True, False))
        young, old = (float(np.nanmedian(each)) or 1.0 for each in (since_last, since_first))
        young = max(young, old / 1000)
        lives = young ** (2 / 3) * old ** (1 / 3), young ** (1 / 3) * old ** (2 / 3)
        return [*lives, float(np.nanmax(since_last))]

    return scales.of("ages", learn) or []
