"""What the benchmark compares, and how each figure is read off the records."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

from .plan import CLASSES, COLUMNS, GRAPH_TASKS, MANY_LABELS, SHARES, Sizes
from .synthetic import KINDS


@dataclass(frozen=True)
class Comparison:
    """`read` puts into words the records of the measurements that `needs` names."""

    work: str
    figure: str
    read: Callable[..., str]
    needs: list[str]


def duration(value: float) -> str:
    return f"{1000 * value:.3g} ms" if value < 0.1 else f"{value:,.{2 if value < 10 else 0}f} s"


def _memory(record: Any) -> str:
    return f"{record.peak_bytes / 1e9:.2f} GB"


def _time(ours: Any, other: Any) -> str:
    times = ours.seconds / other.seconds
    return f"{times:.2f} times: {duration(ours.seconds)} against {duration(other.seconds)}"


def _geometric_mean(*records: Any) -> str:
    """Of ours and the release's in turn."""
    times = geometric_mean(
        ours.seconds / other.seconds for ours, other in zip(records[::2], records[1::2], strict=True)
    )
    return f"{times:.2f} times"


def _accuracy(both: Any, links: Any, attributes: Any) -> str:
    return (
        f"{1 - both.error:.2%}; links alone {1 - links.error:.2%}, attributes alone at best "
        f"{1 - attributes.error:.2%}"
    )


def _growth(memory: str, more: Any, fewer: Any) -> str:
    sizes = f"{more[memory] / 1e9:.2f} GB against {fewer[memory] / 1e9:.2f} GB"
    return f"{_time(more, fewer)}; {more[memory] / fewer[memory]:.2f} times: {sizes}"


def _new_item(record: Any) -> str:
    share = record.later_seconds / record.seconds
    return f"{duration(record.later_seconds)}: {share:.3%} of {duration(record.seconds)}"


def _allocated(record: Any) -> str:
    return f"{record.later_bytes / 1e6:.2f} MB allocated; the graph has {record.graph_bytes / 1e6:.0f} MB"


def _time_and_error(ours: Any, laplace: Any, *others: Any) -> str:
    error = min(each.error for each in (laplace, *others))
    return f"{_time(ours, laplace)}; error {ours.error:.3f} against {error:.3f}"


def comparisons(nodes: int) -> dict[str, list[Comparison]]:
    """By the caption of their table."""
    sizes = Sizes(nodes)
    large = sizes.large(0)
    return {
        "A whole tuned fit on the public tasks": list(_tasks()),
        f"el-keras fit on {large.nodes:,} nodes, {large.edges:,} edges and {COLUMNS} attributes": [*_large()],
        "Growth": list(_steps(sizes)),
        f"One new item through a loaded model of {nodes:,} nodes": list(_new_items()),
        f"Beside graphlearning on {nodes:,} nodes, 1% labelled": list(_peers()),
    }


def _tasks() -> Iterator[Comparison]:
    pairs = {task: [f"{task}, ours", f"{task}, release"] for task in GRAPH_TASKS}
    figure = "Time beside the release's"
    yield Comparison("All six graphs", f"{figure}, geometric mean", _geometric_mean, sum(pairs.values(), []))
    for task, needs in pairs.items():
        yield Comparison(task, figure, _time, needs)
    for task, size in MANY_LABELS.items():
        figure = f"Time beside a factor and inverse of {size:,} rows"
        yield Comparison(task, figure, _time, [f"{task}, ours", f"{task}, factor"])
    for task in ("facebook", "banking77"):
        yield Comparison(task, "Memory", _memory, [f"{task}, ours"])


def _large() -> Iterator[Comparison]:
    for name in (f"{share:.0%} labelled" for share in SHARES.values()):
        both, links = f"{name}, both", f"{name}, links"
        yield Comparison(name, "Memory", _memory, [both])
        yield Comparison(name, "Time beside links alone", _time, [both, links])
        yield Comparison(name, "Accuracy", _accuracy, [both, links, f"{name}, attributes at best"])
    links, release, many = (f"1% labelled, {kind}" for kind in ("links", "release", "many classes"))
    work = "1% labelled, links alone"
    yield Comparison(work, "Time beside the release's", _time, [links, release])
    yield Comparison(work, "Memory", _memory, [links])
    work = f"The same with {CLASSES} classes"
    yield Comparison(work, "Time beside two classes", _time, [many, links])
    yield Comparison(work, "Memory", _memory, [many])
    work, both = f"1% labelled, {CLASSES} classes, links and attributes", f"{many}, both"
    yield Comparison(work, "Memory", _memory, [both])
    yield Comparison(work, "Time beside links alone", _time, [both, many])


def _steps(sizes: Sizes) -> Iterator[Comparison]:
    figure, steps = "Time and memory", sizes.steps()
    work = f"{sizes.usual().edges:,} to {sizes.large(0).edges:,} edges, by el-keras fit"
    yield Comparison(work, figure, partial(_growth, "peak_bytes"), ["1% labelled, links", "planted, command"])
    table, texts, links = (steps[name][0] for name in ("attributes", "texts", "labels"))
    for name, count, rest in (
        ("attributes", table.columns, f"of {table.nodes:,} items with {table.labels:,} labels"),
        ("labels", links.labels, f"on {links.nodes:,} nodes"),
        ("texts", texts.nodes, "of which a tenth are labelled"),
    ):
        work, needs = f"{count:,} to {10 * count:,} {name} {rest}", [f"{name}, more", f"{name}, fewer"]
        yield Comparison(work, figure, partial(_growth, "added_bytes"), needs)
    few, many = sizes.classes()
    work = f"{few.classes} to {many.classes} classes on {few.nodes:,} nodes with {few.labels:,} labels"
    yield Comparison(work, "Time", _time, ["classes, more", "classes, fewer"])
    work = f"16 labels a class, with {sizes.unlabelled:,} unlabelled texts and without"
    yield Comparison(work, "Time", _time, ["unlabelled texts, many", "unlabelled texts, none"])


def _new_items() -> Iterator[Comparison]:
    for name, sources in (("links", "Links"), ("both", f"Links and {COLUMNS} attributes")):
        work, needs = f"{sources}, each later item", [f"new item, {name}"]
        yield Comparison(work, "Time beside the fit", _new_item, needs)
        yield Comparison(work, "Memory", _allocated, needs)


def _peers() -> Iterator[Comparison]:
    for kind in KINDS:
        laplace, figure = f"{kind}, laplace", "Time and error beside Laplace learning"
        work = f"One squared-loss Laplacian fit, {kind} graph"
        yield Comparison(work, figure, _time_and_error, [f"{kind}, squared", laplace])
        yield Comparison(f"One hinge fit, {kind} graph", figure, _time_and_error, [f"{kind}, hinge", laplace])
    figure = "Time beside Laplace learning; error beside the better of it and Poisson learning"
    needs = ["planted, command", "planted, laplace", "planted, poisson"]
    yield Comparison("el-keras fit, planted graph", figure, _time_and_error, needs)
