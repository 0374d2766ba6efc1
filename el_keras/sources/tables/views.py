"""The view of timed items that their paths give. It also places the items of newer tables."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from el_keras.data.items import Items
from el_keras.priors.new_items import Changed, NewItems
from el_keras.priors.points import Given, Points
from el_keras.sources.tables.scales import Scales

if TYPE_CHECKING:
    from el_keras.sources.tables.source import Tables
    from el_keras.sources.tables.summarising import Summary


@dataclass(frozen=True, eq=False)
class NewerTables:
    """Tables that came after the fit, and those of their items that are scored from them."""

    tables: Tables
    ids: list[Hashable]

    @cached_property
    def items(self) -> Items:
        return Items(len(self.ids), self.ids)

    @cached_property
    def _summaries(self) -> dict[Scales, dict[str, Summary]]:
        return {}

    def summaries(self, scales: Scales) -> dict[str, Summary]:
        """By the path's name, with a value for each of `ids`."""
        # Polars takes a while to load.
        from el_keras.sources.tables.summaries import Rows
        from el_keras.sources.tables.summarising import summaries_of, warn_of_drift

        if scales not in self._summaries:
            rows, wanted = Rows(self.tables.database), self.tables.item_set.rows(self.ids)
            found = list(summaries_of(rows, np.arange(len(wanted)), scales, wanted))
            self._summaries[scales] = {each.name: each for each in found}
            warn_of_drift(found)
        return self._summaries[scales]


class Summarised(Given):
    """`names` has a path and a name for each of its numbers; or one such pair, of a path's vectors.

    `table` is that of the items.
    """

    def __init__(
        self,
        items: Items,
        dense: np.ndarray,
        sparse: csr_array,
        distance: float,
        table: str,
        scales: Scales,
        names: list[tuple[str, str]],
    ) -> None:
        super().__init__(items, dense, sparse, distance)
        self.table, self.scales, self.names = table, scales, names

    @property
    def title(self) -> str:
        """Of a path's vectors, with the columns that they are made of."""
        path, how = self.names[0]
        return f"{self.scales.within(path).within('titles').kept.get(how, how)} of {path}"

    def new_points(self, new: NewItems) -> Points:
        points = super().new_points(new)
        ids = [item.id if isinstance(item, Changed) else item for item in new.ids]
        for newer in new.related:
            places = newer.items.find(ids)
            if newer.tables.database.items == self.table and np.any(places >= 0):
                both = Points.stacked([points, points_named(newer.summaries(self.scales), self.names)])
                points = both[np.where(places < 0, np.arange(len(ids)), len(ids) + places)]
        return points

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "table": self.table, "scales": self.scales, "names": self.names}


def points_named(summaries: dict[str, Summary], names: list[tuple[str, str]]) -> Points:
    path, name = names[0]
    if name not in summaries[path].numbers:
        return summaries[path].vectors[name]
    return Points.of(np.column_stack([summaries[path].numbers[name] for path, name in names]))
