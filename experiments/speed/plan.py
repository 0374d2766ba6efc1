"""What the benchmark measures: groups from cheap to dear, each a list of named measurements."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .synthetic import KINDS, Problem

GRAPH_TASKS = (
    "lastfm",
    "minesweeper",
    "blogcatalog-7",
    "tolokers",
    "dblp-0",
    "facebook",
)  # above 5,000 nodes
MANY_LABELS = {"tolokers": 8818, "dblp-0": 9328, "banking77": 10_003}
SHARES = {"million-few": 0.01, "million-half": 0.5}
COLUMNS, CLASSES = 100, 20


@dataclass(frozen=True)
class Unit:
    """One measurement. `work` names a function of this package as "module.function"."""

    name: str
    work: str
    arguments: tuple[Any, ...]
    preparation: str | None = None  # a function that runs first, in another process


@dataclass(frozen=True)
class Sizes:
    """The random problems, all in proportion to `nodes`."""

    nodes: int

    def _part(self, divisor: int) -> int:
        return 2 * max(self.nodes // (2 * divisor), 50)

    def usual(self, **changes: Any) -> Problem:
        return replace(Problem(self.nodes, max(self.nodes // 100, 10)), **changes)

    def large(self, share: float, columns: int = 0) -> Problem:
        return Problem(5 * self.nodes, int(5 * self.nodes * share), 20, columns)

    @property
    def unlabelled(self) -> int:
        return 7 * self._part(200)

    def classes(self) -> tuple[Problem, Problem]:
        few = Problem(self._part(20), self._part(20) // 4, classes=10)
        return few, replace(few, classes=max(few.nodes // 20, 20))

    def steps(self) -> dict[str, tuple[Problem, Problem]]:
        """Pairs of which the second has ten times as much."""
        links, size = Problem(self._part(10), self._part(10) // 20), self._part(50)
        table = replace(links, degree=0, columns=COLUMNS)
        texts = Problem(size, size // 10, degree=0, texts=True)
        return {
            "attributes": (table, replace(table, columns=10 * COLUMNS)),
            "texts": (texts, replace(texts, nodes=10 * size, labels=10 * texts.labels)),
            "labels": (links, replace(links, labels=10 * links.labels)),
        }


def plan(nodes: int, out: Path, release: str | None) -> dict[str, list[Unit]]:
    sizes, cache, encoded = Sizes(nodes), out / "benchmark" / "cache", out / "compare" / "cache"

    def pair(name: str, problems: tuple[Problem, Problem]) -> list[Unit]:
        return [
            Unit(f"{name}, {size}", "fits.tuned_fit", (problem,))
            for size, problem in zip(("fewer", "more"), problems, strict=True)
        ]

    def million(share: float) -> list[Unit]:
        name, both = f"{share:.0%} labelled", sizes.large(share, COLUMNS)
        return [
            Unit(f"{name}, attributes at best", "command.best_by_attributes", (both, cache)),
            Unit(f"{name}, links", "command.fit", (sizes.large(share), cache)),
            Unit(f"{name}, both", "command.fit", (both, cache)),
        ]

    many_classes = replace(sizes.large(0.01), classes=CLASSES)
    return {
        "classes": pair("classes", sizes.classes()),
        "peers": [
            Unit(f"{kind}, {method}", "fits.one_fit", (sizes.usual(kind=kind), method))
            for kind in KINDS
            for method in ("laplace", "poisson", "squared", "hinge")
        ],
        "growth": [
            *(unit for name, problems in sizes.steps().items() for unit in pair(name, problems)),
            Unit("planted, command", "command.fit", (sizes.usual(), cache)),
        ],
        "new-item": [
            Unit("new item, links", "fits.new_item", (sizes.usual(),)),
            Unit("new item, both", "fits.new_item", (sizes.usual(columns=COLUMNS),)),
        ],
        "ours": [Unit(f"{task}, ours", "tasks.ours", (task, encoded)) for task in GRAPH_TASKS],
        "factors": [
            Unit(f"{task}, factor", "tasks.factor_and_inverse", (size,)) for task, size in MANY_LABELS.items()
        ],
        "unlabelled": [
            Unit(f"unlabelled texts, {size}", "fits.few_labels", (count,))
            for size, count in (("none", 0), ("many", sizes.unlabelled))
        ],
        "banking": [Unit("banking77, ours", "tasks.ours", ("banking77", encoded), "tasks.encode")],
        "release": [
            *(Unit(f"{task}, release", "tasks.of_release", (task, cache, release)) for task in GRAPH_TASKS),
            Unit("1% labelled, release", "command.fit", (sizes.large(0.01), cache, release)),
        ],
        "million-classes": [
            Unit("1% labelled, many classes", "command.fit", (many_classes, cache)),
            Unit(
                "1% labelled, many classes, both",
                "command.fit",
                (replace(many_classes, columns=COLUMNS), cache),
            ),
        ],
        **{group: million(share) for group, share in SHARES.items()},
    }
