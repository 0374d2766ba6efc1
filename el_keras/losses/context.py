"""The context loss: items with like neighbours get like embeddings, whether or not they are linked."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from el_keras import _checks, _memory
from el_keras.data.items import Items
from el_keras.losses.covariance import CovarianceLoss
from el_keras.priors.base import LARGEST_BLOCK
from el_keras.priors.context import ContextPrior
from el_keras.priors.kernels import Radial
from el_keras.priors.profiles import Profiles
from el_keras.sources.graph import Graph, check_graph, widened

DEFAULT_RANK = 512


class Context(CovarianceLoss):
    """Items with like neighbours should have like embeddings.

    U(X) = tr(X'QX) / 2 with Q^-1 = K + ridge * I and K_uv = exp(-sharpness * d_uv). The squared
    distance d compares the two items' neighbours, the hubs that they reach in two steps, and their
    degrees; it is scaled so that its mean over all pairs is one.

    Parameters
    ----------
    graph : Graph
        In a directed graph both the links from an item and those to it count.
    ridge : float, default=0.01
        Makes K invertible.
    sharpness : float, default=1.5
        How fast likeness falls with distance.
    steps : 1 or 2, default=2
        With 1, the distance leaves out the two-step contexts.
    degree : bool, default=True
        Whether the distance compares degrees.
    rank : int, None or "auto", default="auto"
        Replace K by its Nystrom approximation of this rank, with the exact diagonal; None keeps it
        whole. "auto" is None up to 15,000 items and 512 above. See `approximation_error`.

    Examples
    --------
    The two ends of a path have the same neighbour, so agreeing costs them less than disagreeing:

    >>> loss = Context(Graph([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    >>> loss.value([[1.0], [0.0], [1.0]]) < loss.value([[1.0], [0.0], [-1.0]]) / 100
    True
    """

    def __init__(
        self,
        graph: Graph,
        ridge: float = 0.01,
        *,
        sharpness: float = 1.5,
        steps: int = 2,
        degree: bool = True,
        rank: int | str | None = "auto",
    ) -> None:
        self.graph, self.item_set = check_graph(graph), graph.item_set
        self.ridge, self.sharpness = (
            _checks.positive("ridge", ridge),
            _checks.positive("sharpness", sharpness),
        )
        _checks.one_of("steps", steps, (1, 2))
        self.steps, self.degree = steps, bool(degree)
        if rank == "auto":
            rank = None if len(graph) <= LARGEST_BLOCK else DEFAULT_RANK
        self.rank = None if rank is None else min(_checks.count("rank", rank), len(graph))
        _memory.require(
            (12 * len(graph) if self.rank is None else 4 * self.rank) * len(graph),
            f"The context loss on {len(graph):,} items with rank={self.rank}",
            f"rank={min(DEFAULT_RANK, _memory.available() // (8 * len(graph)))} would fit",
        )

    def __repr__(self) -> str:
        return f"Context({len(self.graph)} items, sharpness={self.sharpness:g})"

    @property
    def approximation_error(self) -> float:
        """The share of K's trace that the low-rank form misses. No entry of K is off by more than the
        geometric mean of what its two items miss. Zero without a rank."""
        return 0.0 if self.rank is None else float(self.covariance.missed.mean())

    @cached_property
    def covariance(self) -> ContextPrior:
        kernel = Radial(Profiles(self.graph, self.steps, self.degree), self.sharpness)
        return ContextPrior(kernel, self.rank, self.ridge)

    def widened(self, items: Items) -> Context:
        return Context(**{**self.get_config(), "graph": widened(self.graph, items)})

    def get_config(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("graph", "ridge", "sharpness", "steps", "degree", "rank")
        }
