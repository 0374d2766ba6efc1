"""What a fit takes from its reference items, so that newer tables are summarised in the same way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras.linalg import selector
from el_keras.priors.columns import interpolated, rarity, scaling_curve
from el_keras.priors.points import Points
from el_keras.sources.tables.matching import matched

T = TypeVar("T")

_MOST_TIES = 0.2


class Counts(NamedTuple):
    matrix: sparse.csr_array
    names: pd.DataFrame  # a row for each column: a key, or a table's column and its category or word


@dataclass(frozen=True, eq=False)
class Scales:
    """By name: each number's curve, each vector's columns and rarities, half-lives and common categories.

    While `learning`, what is asked for is taken from the reference and kept. Later it is only looked up.
    """

    kept: dict[str, Any] = field(default_factory=dict)
    learning: bool = True

    def of(self, name: str, learn: Callable[[], T]) -> T | None:
        if self.learning and name not in self.kept:
            self.kept[name] = learn()
        return self.kept.get(name)

    def within(self, name: str) -> Scales:
        """Those of one path, or of one table's columns. They are empty if the fit did not take them."""
        return replace(
            self, kept=self.kept.setdefault(name, {}) if self.learning else self.kept.get(name, {})
        )

    def standardised(self, name: str, values: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
        """As `Features` scales a column. A gap is zero. None if the reference's values do not vary."""
        curve = self.of(name, lambda: scaling_curve(values[reference]))
        return None if curve is None else np.nan_to_num(interpolated(values, *curve)).astype(np.float32)

    def detrended(self, name: str, values: np.ndarray, ages: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Less their straight line in the `ages`, unless many are equal: those would then tell the date."""

        def slope() -> float:
            known = reference[~np.isnan(values[reference])]
            ties = np.unique(values[known], return_counts=True)[1].max(initial=0)
            if ties >= _MOST_TIES * len(known) or not np.ptp(ages[known]):
                return 0.0
            return float(np.polyfit(ages[known] - ages[known].mean(), values[known], 1)[0])

        return values - (self.within("slopes").of(name, slope) or 0.0) * ages

    def directions(self, name: str, counts: Counts, reference: np.ndarray) -> Points | None:
        """TF-IDF at unit length, over the columns that a reference item has. None if no two share one."""
        matrix, names = counts
        if self.learning:
            frequency = np.bincount(matrix[reference].indices, minlength=len(names))
            if frequency.max(initial=0) < 2:
                return None
            known = np.flatnonzero(frequency)
            self.kept[name] = [names.iloc[known].reset_index(drop=True), frequency[known], len(reference)]
            matrix = sparse.csr_array(matrix[:, known])
        elif name in self.kept:
            present = np.unique(matrix.indices)
            places = matched(names.iloc[present], self.kept[name][0])
            placing = selector(places[places >= 0], len(self.kept[name][0])).T.astype(np.float32)
            matrix = sparse.csr_array(matrix[:, present[places >= 0]] @ placing)
        else:
            return None
        _, frequency, size = self.kept[name]
        matrix.data = np.log1p(matrix.data) * rarity(frequency, size).astype(np.float32)[matrix.indices]
        return Points.split(matrix, frequency / size).at_unit_length()

    def get_config(self) -> dict[str, Any]:
        return {"kept": self.kept}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Scales:
        return cls(config["kept"], learning=False)
