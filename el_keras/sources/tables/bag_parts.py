"""The parts of U that paths give: items are alike if their bags of rows are."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from el_keras.data.items import Items
from el_keras.priors.column_kernel import NamedColumns
from el_keras.priors.kernels import Kernel, Linear, Radial
from el_keras.priors.points import Given, Points
from el_keras.sources.parts import Parts
from el_keras.sources.table_kernel import TableKernel
from el_keras.sources.tables.scales import Scales
from el_keras.sources.tables.summaries import Rows
from el_keras.sources.tables.summarising import summaries_of, warn_of_drift
from el_keras.sources.tables.views import Summarised, points_named

_MOST_PARTS = 32  # of single paths; the numbers of the others still count, in the kernel of all tables


@dataclass(frozen=True)
class Placing:
    """Makes views of the points of a table's items, among all items of a fit."""

    own: Items
    items: Items
    reference: np.ndarray

    def view(self, points: Points) -> Given:
        placed = (
            points.placed(self.own.positions_in(self.items), len(self.items))
            if self.own is not self.items
            else points
        )
        return Given(self.items, placed.dense, placed.sparse, 2 * points[self.reference].variance)


def add_bag_parts(parts: Parts, rows: Rows, placing: Placing) -> None:
    database, scales = rows.database, Scales()
    found = sorted(summaries_of(rows, placing.reference, scales), key=lambda summary: -summary.expected)
    summaries, scales = {each.name: each for each in found}, replace(scales, learning=False)
    warn_of_drift(found)

    @cache
    def view(*names: tuple[str, str]) -> Given:
        given = placing.view(points_named(summaries, list(names)))
        return Summarised(**given.get_config(), table=database.items, scales=scales, names=list(names))

    offered: list[tuple[float, str, str, type[Kernel], list[str]]] = []
    for each in found:
        if len(each.numbers) > 1:
            offered.append((each.expected, each.name, "radial", Radial, list(each.numbers)))
            offered.append((each.expected / 2, each.name, "linear", Linear, list(each.numbers)))
        offered += [(each.expected / 2, each.name, how, Linear, [how]) for how in each.vectors]
    for expected, path, how, kernel, names in sorted(offered, key=lambda offer: -offer[0])[:_MOST_PARTS]:
        prior = kernel(view(*((path, name) for name in names)))
        parts.add(path + parts.suffix, how, prior, expected, how if names == [how] else "")
    numbers = [(each, name) for each in found for name in each.numbers]
    if not numbers:
        return
    everything = view(*((each.name, name) for each, name in numbers))
    columns = NamedColumns(
        everything, [name for _, name in numbers], [""] * len(numbers), np.zeros(0, np.intp)
    )
    # Each path weighs as is expected of it, however many numbers it has.
    relevance = np.array(
        [each.expected / len(each.numbers) * each.relevance.get(name, 1) for each, name in numbers]
    )
    parts.add_table(f"all tables{parts.suffix}", TableKernel(columns, relevance, 1.0))
