"""The parts of U that each kind of source gives. One list serves all data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from el_keras.losses import EmbeddingLoss
from el_keras.losses.quadratic import QuadraticLoss, as_prior
from el_keras.priors.attributes import Attributes, Column, Directions, Reduced
from el_keras.priors.base import Prior
from el_keras.priors.diffusion import Diffusion
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.links import Links
from el_keras.priors.nearest import Nearest
from el_keras.priors.points import View
from el_keras.priors.position import Position
from el_keras.priors.profiles import Profiles
from el_keras.priors.smoothed import Smoothed
from el_keras.priors.texts import Letters, Meaning, Words, texts_in
from el_keras.selection.plan import Plan
from el_keras.selection.samples import Samples
from el_keras.sources.columns import Table
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph
from el_keras.sources.items import Items
from el_keras.sources.letters import are_short

# A diffusion's alpha, its steps, and its expected share: linked items are more often alike than not.
DIFFUSIONS = {"near": (0.5, 2, 0.5), "middle": (0.85, 4, 2), "far": (0.97, 7, 5), "opposite": (-0.6, 2, 0.3)}
HUBS = 1024
MAIN_DIRECTIONS = 48
MOST_SINGLE_COLUMNS = 24
HEAD_WIDTH = 32


class Part(NamedTuple):
    title: str  # "source: how it is compared"
    prior: Prior
    expected: float = 1.0  # its share before any label is seen, beside the others'
    family: str = ""  # parts that stand or fall together, since they come from the same data


@dataclass
class Parts:
    """The parts of U, and what a nonlinear head may look at."""

    items: Items
    plan: Plan
    listed: list[Part] = field(default_factory=list)
    head_views: list[View] = field(default_factory=list)
    graphs: dict[str, list[Links]] = field(default_factory=dict)
    losses: list[EmbeddingLoss] = field(default_factory=list)  # those among the sources
    # The title of a part that is made from the labels, and what makes it at unit variance.
    supervised: tuple[str, Callable[[Samples], Prior]] | None = None

    @classmethod
    def of(cls, sources: Sequence[Any], items: Items, plan: Plan) -> Parts:
        """Graphs and priors must be on `items` already."""
        parts = cls(items, plan, losses=[each for each in sources if isinstance(each, EmbeddingLoss)])
        for suffix, graph in _numbered([each for each in sources if isinstance(each, Graph)]):
            parts.add_graph(f"links{suffix}", graph)
        for suffix, features in _numbered([each for each in sources if isinstance(each, Features)]):
            parts.add_features(suffix, features)
        priors = [as_prior(each) for each in sources if isinstance(each, Prior | QuadraticLoss)]
        for number, prior in enumerate(priors):
            earlier = sum(repr(each) == repr(prior) for each in priors[:number])
            title = f"{prior!r} {earlier + 1}" if earlier else repr(prior)
            parts.listed.append(Part(title, prior, family=f"prior {number}"))
        return parts

    @property
    def links(self) -> list[Links]:
        return [links for directions in self.graphs.values() for links in directions]

    def trimmed(self, parts: Sequence[Part], shares: np.ndarray) -> np.ndarray:
        """The learned shares of these parts, with zero for any that is not worth keeping."""
        return shares

    def add(self, source: str, how: str, prior: Prior, expected: float = 1.0, family: str = "") -> None:
        self.listed.append(Part(f"{source}: {how}" if source else how, prior, expected, f"{source} {family}"))

    def add_kernels(self, source: str, how: str, view: View, expected: float = 1.0) -> None:
        self.add(source, f"{how}linear", Linear(view), expected)
        self.add(source, f"{how}radial", Radial(view), expected)

    def add_graph(self, name: str, graph: Graph) -> None:
        links = self.graphs[name] = [
            Links(graph, way) for way in ("both", "out", "in")[: 1 + 2 * graph.directed]
        ]
        for reach, (alpha, steps, expected) in DIFFUSIONS.items():
            self.add(name, reach, Diffusion(links[0], alpha, steps), expected)
        self.head_views.append(position := Position(links))
        self.add(name, "position", Radial(position), family="position")
        if self.plan.compares_pairs:
            self.add(name, "context", Radial(context := Profiles(graph, hubs=HUBS)), family="context")
            self.add(name, "broad context", Radial(context, 0.5), family="context")
            for way in (each.direction for each in links[1:]):
                self.add(
                    name,
                    f"context of {way}-links",
                    Radial(Profiles(graph, direction=way, hubs=HUBS)),
                    family="context",
                )

    def add_features(self, suffix: str, features: Features) -> None:
        for name, group in features.groups.items():
            view = Attributes(features, self.items, name)
            if not view.points.variance:
                continue
            self.add_kernels(name + suffix, "", view)
            self.add_smoothed(name + suffix, view, group.directional)
            if isinstance(group, Table) and 1 < len(group.columns) <= MOST_SINGLE_COLUMNS:
                for column in group.columns:
                    alone = Radial(Column(features, self.items, column), 0.75)
                    self.add(name + suffix, f"{column} alone", alone, 2 / len(group.columns), str(column))
        for column in features.text:
            name, words = f"{column}{suffix}", Words(features, self.items, column)
            if words.points.variance:
                self.add(name, "words", Linear(words))
                self.add_smoothed(f"words of {name}", words, True)
                self.add_wording(name, features, column, words)
                if features.encoder is not None:
                    self.add_meaning(name, features, column)

    def add_wording(self, name: str, features: Features, column: Any, words: View | None) -> None:
        """Short texts are also compared as wholes, which tells many like classes apart better than a sum of
        their terms can."""
        if are_short(texts_in(features.table[column])):
            if words is not None:
                self.add(name, "wording", Radial(words))
            self.add(name, "spelling", Radial(Letters(features, self.items, column)))

    def add_meaning(self, name: str, features: Features, column: Any) -> None:
        assert features.encoder is not None
        meaning = Meaning(features, self.items, column, features.encoder)
        self.add_kernels(name, "meaning, ", meaning, self.plan.defaults.meaning)
        if name:  # a text model has neither links nor a head
            self.add_smoothed(f"meaning of {name}", meaning, True)
        # Among few unlabelled texts the nearest are too far away, and averaging over them only blurs.
        if 2 * self.plan.labels < len(self.items) and self.plan.compares_pairs:
            nearest = Nearest(meaning)
            smoothed = Smoothed(Smoothed(meaning, nearest, "step"), nearest, "step")
            self.add_kernels(
                name, "meaning of like texts, ", Directions(smoothed), self.plan.defaults.meaning / 2
            )

    def add_smoothed(self, source: str, view: View, directional: bool) -> None:
        """The same attributes of an item's neighbours, over each graph."""
        narrow = Reduced.of(view, HEAD_WIDTH // 2 if directional else 4 * HEAD_WIDTH)
        self.head_views.insert(len(self.head_views) if directional else 0, narrow)
        if not self.graphs:
            return
        own = Reduced.of(view, self.plan.smoothed_width)
        for graph, links in self.graphs.items():
            views = dict(_smoothed_views(own, links))
            for how, smoothed in views.items():
                self.add_kernels(
                    f"{source} over {graph}", how, Directions(smoothed) if directional else smoothed
                )
            if own.basis.shape[1] > 2 * MAIN_DIRECTIONS:
                main = Reduced.of(Directions(views["along walks, "]), MAIN_DIRECTIONS)
                self.add(f"{source} over {graph}", "main directions", Radial(Directions(main)))
            near = Smoothed(narrow, links[0], "mean")
            self.head_views += [near, Smoothed(near, links[0], "mean")]


def _smoothed_views(own: View, links: Sequence[Links]) -> Iterator[tuple[str, View]]:
    both = links[0]
    yield "one link away, ", (mean := Smoothed(own, both, "mean"))
    yield "two links away, ", Smoothed(mean, both, "mean")
    yield "within two links, ", Smoothed(Smoothed(own, both, "step"), both, "step")
    yield "along walks, ", Smoothed(own, both, "walk")
    for each in links[1:]:
        yield f"along {each.direction}-links, ", Smoothed(own, each, "mean")


def _numbered(sources: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return ((f" {number}" if len(sources) > 1 else "", source) for number, source in enumerate(sources, 1))
