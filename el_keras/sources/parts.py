"""Gathers the parts of U from the sources, and adds those that two sources give together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from el_keras.data.items import Items
from el_keras.linalg import reciprocal
from el_keras.priors.attributes import Directions, Reduced
from el_keras.priors.base import Prior
from el_keras.priors.diffusion import Diffusion, Walks
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.links import Links
from el_keras.priors.meaning import Meaning
from el_keras.priors.points import Given, Points, View
from el_keras.priors.position import Position
from el_keras.priors.profiles import Profiles
from el_keras.priors.smoothed import Smoothed
from el_keras.sources.graph import Graph, widened
from el_keras.sources.source import Source
from el_keras.sources.table_kernel import ColumnWeights, TableKernel

if TYPE_CHECKING:
    from el_keras.data.labels import Labels
    from el_keras.learn.plan import Plan

# A diffusion's alpha, its steps, and its expected share: linked items are more often alike than not.
DIFFUSIONS = {"near": (0.5, 2, 0.5), "middle": (0.85, 4, 2), "far": (0.97, 7, 5), "opposite": (-0.6, 2, 0.3)}
HUBS = 1024
MAIN_DIRECTIONS = 48
HEAD_WIDTH = 32

# Given a way to make each variant's prior over some rows, names the variant to use. The first is the usual.
Choose = Callable[[Mapping[Any, Callable[[np.ndarray], Prior]]], Any]


@dataclass(frozen=True)
class Key:
    """Names a part. It stays the same when the items change, so an update finds the part's share by it."""

    source: str
    kernel: str  # how the items are compared
    graph: str = ""  # over whose links the source is averaged
    title: str = field(default="", compare=False)  # of a loss or a prior of the user's own, which is its repr

    def __str__(self) -> str:
        source = f"{self.source} over {self.graph}" if self.graph else self.source
        return self.title or (f"{source}: {self.kernel}" if source else self.kernel)

    @property
    def origin(self) -> str:
        """The heading under which a report adds up the shares."""
        return f"the neighbours' {self.source}" if self.graph else self.source or str(self)


class Part(NamedTuple):
    key: Key
    prior: Prior
    expected: float = 1.0  # its share before any label is seen, beside the others'
    family: str = ""  # parts that stand or fall together, since they come from the same data
    size: float = 0.0  # its weight beside the other parts of its table's kernel, if it is one of those


class _Attributes(NamedTuple):
    name: str
    view: View
    directional: bool
    expected: float
    for_head: bool = True  # whether the head needs an item's own point


def first_variant(variants: Mapping[Any, Any]) -> Any:
    return next(iter(variants))


@dataclass
class Parts:
    """The parts of U, and what a nonlinear head may look at."""

    items: Items
    plan: Plan
    choose: Choose = first_variant
    variants: list[Hashable] = field(default_factory=list)  # those that were chosen, in turn
    listed: list[Part] = field(default_factory=list)
    tables: dict[str, TableKernel] = field(default_factory=dict)  # by source; `listed` has their parts
    head_views: list[View] = field(default_factory=list)
    meanings: list[Meaning] = field(default_factory=list)  # that the classes' names can be compared in
    graphs: dict[str, list[Links]] = field(default_factory=dict)
    losses: list[Any] = field(default_factory=list)  # those among the sources
    # The key of a part that is made from the labels, and what makes it at unit variance.
    supervised: tuple[Key, Callable[[Labels], Prior]] | None = None
    suffix: str = ""  # tells the source that is now adding its parts from others of its kind
    _attributes: list[_Attributes] = field(default_factory=list)

    @classmethod
    def of(cls, sources: Sequence[Source], items: Items, plan: Plan, choose: Choose = first_variant) -> Parts:
        parts, kinds, seen = cls(items, plan, choose), Counter(map(type, sources)), Counter[type]()
        for source in sources:
            seen[kind := type(source)] += 1
            parts.suffix = f" {seen[kind]}" if kinds[kind] > 1 else ""
            source.add_parts(parts)
        for attributes in parts._attributes:
            parts._add_neighbours(*attributes)
        if plan.tries_head(on_columns=True):
            parts.head_views[:0] = [table.for_trees() for table in parts.head_tables]
        return parts

    def variant(self, variants: Mapping[Any, Callable[[np.ndarray], Prior]]) -> Any:
        self.variants.append(self.choose(variants))
        return self.variants[-1]

    @property
    def links(self) -> list[Links]:
        return [links for directions in self.graphs.values() for links in directions]

    @property
    def head_tables(self) -> list[TableKernel]:
        """Beside links, the head takes a wide table of one kind by its main directions alone."""
        return [table for table in self.tables.values() if table.expected > 0.5 or not self.graphs]

    def weighted(self, columns: Mapping[str, ColumnWeights]) -> list[Part]:
        """The parts of the tables, under these weights of their columns."""
        return [
            Part(Key(source, how), prior, self.tables[source].expected, f"{source} ", size)
            for source, weights in columns.items()
            if source in self.tables
            for how, (prior, size) in self.tables[source].priors(weights).items()
        ]

    def add_table(self, source: str, table: TableKernel, over_links: View | None = None) -> None:
        """`over_links` are the points whose means over an item's neighbours are compared."""
        while any(part.key.source == source for part in self.listed if part.key.kernel == "radial"):
            source += "'"  # a text or a path may have any name
        self.tables[source] = table
        self.listed += self.weighted({source: table.usual})
        if over_links is not None:
            self._attributes.append(_Attributes(source, over_links, False, 1.0, for_head=False))

    def add(self, source: str, how: str, prior: Prior, expected: float = 1.0, family: str = "") -> Part:
        return self.add_part(Key(source, how), prior, expected, family)

    def add_part(self, key: Key, prior: Prior, expected: float = 1.0, family: str = "") -> Part:
        """A key that is taken gets a number."""
        taken, first, number = {part.key for part in self.listed}, key, 1
        while key in taken:
            number += 1
            key = replace(first, kernel=f"{first.kernel} {number}")
        if key.title in (part.key.title for part in self.listed if part.key.title):
            key = replace(key, title=f"{key.title} {number}")
        source = f"{key.source} over {key.graph}" if key.graph else key.source
        self.listed.append(Part(key, prior.on_items(self.items), expected, f"{source} {family}"))
        return self.listed[-1]

    def add_kernels(
        self, source: str, how: str, view: View, expected: float = 1.0, family: str = "", graph: str = ""
    ) -> None:
        self.add_part(Key(source, f"{how}linear", graph), Linear(view), expected, family)
        self.add_part(Key(source, f"{how}radial", graph), Radial(view), expected, family)

    def add_points(self, name: str, source: Source, points: Any) -> None:
        """A row of numbers for each of the source's items, on scales that can be compared."""
        given = sparse.csr_array(points) if sparse.issparse(points) else np.asarray(points, np.float64)
        if given.ndim != 2 or given.shape[0] != len(source) or not np.isfinite(given.sum()):
            raise ValueError(
                f"Expected a row of finite numbers for each of the {len(source)} items of {source!r}; "
                f"received shape {given.shape}."
            )
        own = Points.of(sparse=given) if sparse.issparse(given) else Points.of(given - given.mean(axis=0))
        placed = own.placed(source.item_set.positions_in(self.items), len(self.items))
        self.add_kernels(name, "", view := Given(self.items, placed.dense, placed.sparse))
        self.add_attributes(name, view, directional=False)

    def add_attributes(self, name: str, view: View, directional: bool, expected: float = 1.0) -> None:
        """Lets the head see these points, and compares items by their neighbours' points in each graph."""
        self._attributes.append(_Attributes(name, view, directional, expected))

    def add_graph(self, name: str, graph: Graph) -> None:
        graph = widened(graph, self.items)
        links = self.graphs[name] = [
            Links(graph, way) for way in ("both", "out", "in")[: 1 + 2 * graph.directed]
        ]
        for reach, (alpha, steps, expected) in DIFFUSIONS.items():
            self.add(name, reach, Diffusion(links[0], alpha, steps), expected)
        if steps := _longest_walk(links[0]):
            self.add(name, "walks", Walks(links[0], 1, steps))
            self.add(name, "alternating walks", Walks(links[0], -1, min(steps, 4)), 0.1)
        self.head_views.append(position := Position(links))
        self.add(name, "position", Radial(position), family="position")
        if not self.plan.compares_pairs:
            self.add(name, "context", Walks(links[0], 0, 2), 2.0, "context")
            return
        self.add(name, "context", Radial(context := Profiles(graph, hubs=HUBS)), family="context")
        self.add(name, "broad context", Radial(context, 0.5), family="context")
        for way in (each.direction for each in links[1:]):
            profiles = Profiles(graph, direction=way, hubs=HUBS)
            self.add(name, f"context of {way}-links", Radial(profiles), family="context")

    def add_neighbours_of(self, source: Source) -> None:
        """Only the source's attributes one link away, where an item's own have no part."""
        inner = Parts(self.items, self.plan, self.variant, suffix=self.suffix)
        source.add_parts(inner)
        for name, view, directional, expected, _ in inner._attributes:
            own = Reduced.of(view, self.plan.smoothed_width)
            for graph, links in self.graphs.items():
                mean: View = Smoothed(own, links[0], "mean")
                mean = Directions(mean) if directional else mean
                self.add_kernels(name, "one link away, ", mean, 2 * expected, graph=graph)

    def _add_neighbours(
        self, source: str, view: View, directional: bool, expected: float, for_head: bool
    ) -> None:
        if self.plan.tries_head() and (for_head or self.graphs):
            narrow = Reduced.of(view, HEAD_WIDTH // 2 if directional else 4 * HEAD_WIDTH)
            if for_head:
                self.head_views.insert(len(self.head_views) if directional else 0, narrow)
            for links in self.graphs.values():
                near = Smoothed(narrow, links[0], "mean")
                self.head_views += [near, Smoothed(near, links[0], "mean")]
        if not self.graphs:
            return
        own = Reduced.of(view, self.plan.smoothed_width)
        for graph, links in self.graphs.items():
            views = dict(_smoothed_views(own, links))
            for how, smoothed in views.items():
                points = Directions(smoothed) if directional else smoothed
                self.add_kernels(source, how, points, expected, graph=graph)
            if own.basis.shape[1] > 2 * MAIN_DIRECTIONS:
                main = Reduced.of(Directions(views["along walks, "]), MAIN_DIRECTIONS)
                self.add_part(Key(source, "main directions", graph), Radial(Directions(main)), expected)


def _longest_walk(links: Links) -> int:
    """Among d neighbours a walk of k steps has a variance of about d^(-k/2), which must outlast rounding."""
    weights = links.weights
    squares = np.sum(weights.data.astype(np.float64) ** 2 * reciprocal(links.degrees)[weights.indices] ** 2)
    neighbours = max(np.count_nonzero(links.degrees) / (squares or 1.0), 2.0)
    return 2 * min(int(6 / np.log10(neighbours)), 4)


def _smoothed_views(own: View, links: Sequence[Links]) -> Iterator[tuple[str, View]]:
    both = links[0]
    yield "one link away, ", (mean := Smoothed(own, both, "mean"))
    yield "two links away, ", Smoothed(mean, both, "mean")
    yield "within two links, ", Smoothed(Smoothed(own, both, "step"), both, "step")
    yield "along walks, ", Smoothed(own, both, "walk")
    for each in links[1:]:
        yield f"along {each.direction}-links, ", Smoothed(own, each, "mean")
