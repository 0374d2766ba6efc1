"""How well the values of a column fit the keys of a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

_SAMPLED = 1000  # distinct values that stand for a column
_BY_CHANCE = 1e-5


class Fit(NamedTuple):
    share: float  # of the column's distinct values that are keys
    matches: int  # of those values, among the sampled ones
    span: float  # the share of the keys that lie between the least and the largest of them
    telling: bool  # whether chance would not give so many; counting numbers fit any table


@dataclass(frozen=True)
class Values:
    """A column's distinct values. 7, 7.0 and "7" are one number."""

    numbers: np.ndarray  # sorted
    words: pd.Index
    unique: bool  # whether no two rows have the same

    @classmethod
    def of(cls, column: pd.Series) -> Values | None:
        """None for amounts, dates and booleans, which name nothing."""
        fractions = column.dtype.kind == "f" and ((column[:_SAMPLED] % 1).any() or (column % 1).any())
        if fractions or column.dtype.kind in "bM":
            return None
        filled = column.dropna()
        distinct = pd.Index(np.asarray(filled.unique()))
        unique = len(distinct) == len(filled)
        if distinct.dtype.kind in "iuf":
            short = abs(distinct) < 10**18
            words = pd.Index([str(int(each)) for each in distinct[~short]], dtype=object)
        else:
            distinct = distinct.astype(str).str.rstrip().str.casefold()
            short = distinct.str.fullmatch(r"-?[0-9]{1,18}")
            words = distinct[~short].unique()
        return cls(np.unique(distinct[short].astype(np.int64)), words, unique)

    def __len__(self) -> int:
        return len(self.numbers) + len(self.words)

    @property
    def is_unbroken(self) -> bool:
        """Whether they count from 0 or 1 without a gap."""
        return not len(self.words) and len(self) > 0 and 0 <= self.numbers[0] <= self.numbers[-1] <= len(self)

    def fit(self, keys: Values) -> Fit:
        stride = 1 + len(self) // _SAMPLED
        numbers, words = self.numbers[::stride], self.words[::stride]
        found, spelled = numbers[keys._has(numbers)], int(np.sum(keys.words.get_indexer(words) >= 0))
        if not (count := len(found) + spelled):
            return Fit(0.0 if len(self) else 1.0, 0, 0.0, False)
        # A number is a key by chance as often as its neighbours are, on the grid that the keys lie on.
        step = max(np.gcd.reduce(np.diff(keys.numbers[:_SAMPLED])), 1)
        near = keys._has(found - step).sum() + keys._has(found + step).sum()
        chance = bdtrc(len(found) - 1, len(numbers), (near + 1) / (2 * len(found) + 1))
        chance *= bdtrc(spelled - 1, len(words), 1 / (2 * spelled + 2))
        span = 1.0
        if not spelled:
            span = (np.ptp(np.searchsorted(keys.numbers, found)) + stride) / len(keys)
        return Fit(count / (len(numbers) + len(words)), count, span, bool(chance < _BY_CHANCE))

    def _has(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.numbers, numbers, "right") > np.searchsorted(self.numbers, numbers)
