"""What a large model's file holds beside its data, so that the first new item needs no pass over all items.

A new item is compared with the labelled ones, and takes its neighbours' points. The first are stored. The
second come from the neighbours' own rows, but for walks, which reach every item and are stored whole.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from el_keras.learn.additions.head import Head
from el_keras.losses import Mixture
from el_keras.model.predictor import Predictor
from el_keras.priors.base import Prior
from el_keras.priors.columns import Vectors
from el_keras.priors.kernels import Kernel
from el_keras.priors.low_rank import LowRank
from el_keras.priors.points import Points, View
from el_keras.priors.smoothed import Smoothed

FEWEST_ITEMS = 50_000  # with fewer, the pass takes about a second or less
_MOST_LABELLED = 0.1  # of the items; beyond, the file would grow too much


def held_points(fitted: Predictor) -> list[dict[str, Any]]:
    size, heads = len(fitted.values), [term.views for term in fitted.terms if isinstance(term, Head)]
    if fitted.dual is None or size < FEWEST_ITEMS:
        return []
    if len(used := np.flatnonzero(np.diff(fitted.dual.indptr))) > _MOST_LABELLED * size:
        return []
    found = {id(each): each for each in _within([fitted.loss, heads])}.values()
    compared, held = {each.view for each in found if isinstance(each, Kernel)}, []
    for view in (each for each in found if isinstance(each, View) and len(each.item_set) == size):
        walks = isinstance(view, Smoothed) and view.kind == "walk"
        points = view.at(rows := np.arange(size) if walks else used[: None if view in compared else 1])
        distance = float(view.mean_distance) if view in compared else None
        group = getattr(view, "group", None)
        held.append(
            {
                "view": view,
                "rows": rows,
                "dense": points.dense,
                "sparse": points.sparse,
                "distance": distance,
                "centre": group.centre if isinstance(group, Vectors) else None,
                "directed": view.links.graph.directed if isinstance(view, Smoothed) else None,
            }
        )
    return held


def restore_points(held: list[dict[str, Any]]) -> None:
    for each in held:
        if each["centre"] is not None:
            each["view"].group = Vectors(each["view"].features.table, each["view"].names, each["centre"])
        if each["directed"] is not None:
            each["view"].links.graph.directed = each["directed"]
        each["view"].hold(each["rows"], Points.of(each["dense"], each["sparse"]), each["distance"])


def _within(value: Any) -> Iterator[Any]:
    """The priors and views that this is made of. What a user's class holds is its own affair."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from _within(each)
    elif isinstance(value, Prior | View | Mixture) and type(value).__module__.startswith("el_keras."):
        yield value
        if isinstance(value, LowRank):
            yield from _within(value.prior)
        yield from _within([vars(value).get(name) for name in ("terms", "view")])
