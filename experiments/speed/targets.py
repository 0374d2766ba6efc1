"""The targets, and how each is read off the records."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

from .plan import CLASSES, COLUMNS, GRAPH_TASKS, MANY_LABELS, SHARES, Sizes
from .synthetic import KINDS

# What was measured, in words, and as a share of what the target allows. Above one it is missed.
Reading = tuple[str, float]


@dataclass(frozen=True)
class Target:
    """`read` takes the records of the measurements that `needs` names."""

    work: str
    goal: str
    read: Callable[..., Reading]
    needs: list[str]


def duration(value: float) -> str:
    return f"{1000 * value:.3g} ms" if value < 0.1 else f"{value:,.{2 if value < 10 else 0}f} s"


def _gigabytes(record: Any) -> str:
    return f"{record.peak_bytes / 1e9:.2f} GB"


def _memory(limit: float, ours: Any) -> Reading:
    return _gigabytes(ours), ours.peak_bytes / 1e9 / limit


def _time(limit: float, ours: Any, other: Any) -> Reading:
    times = ours.seconds / other.seconds
    return f"{times:.2f} times: {duration(ours.seconds)} against {duration(other.seconds)}", times / limit


def _geometric_mean(*records: Any) -> Reading:
    """Of ours and the release's in turn."""
    times = geometric_mean(
        ours.seconds / other.seconds for ours, other in zip(records[::2], records[1::2], strict=True)
    )
    return f"{times:.2f} times", 2 * times


def _accuracy(both: Any, links: Any, attributes: Any) -> Reading:
    said = (
        f"{1 - both.error:.2%}; links alone {1 - links.error:.2%}, attributes alone at best "
        f"{1 - attributes.error:.2%}"
    )
    return said, (both.error + 1e-9) / (min(links.error, attributes.error) or 1e-10)  # a tie is a miss


def _growth(memory: str, more: Any, fewer: Any) -> Reading:
    (said, share), times = _time(13, more, fewer), more[memory] / fewer[memory]
    sizes = f"{more[memory] / 1e9:.2f} GB against {fewer[memory] / 1e9:.2f} GB"
    return f"{said}; {times:.2f} times: {sizes}", max(share, times / 11)


def _new_item(which: str, record: Any) -> Reading:
    share = record[which] / record.seconds
    return f"{duration(record[which])}: {share:.3%} of {duration(record.seconds)}", 1000 * share


def _no_copy(record: Any) -> Reading:
    said = f"{record.later_bytes / 1e6:.2f} MB allocated; the graph has {record.graph_bytes / 1e6:.0f} MB"
    return said, 10 * record.later_bytes / record.graph_bytes


def _time_and_error(limit: float, ours: Any, laplace: Any, *others: Any) -> Reading:
    (said, share), error = _time(limit, ours, laplace), min(each.error for each in (laplace, *others))
    return f"{said}; error {ours.error:.3f} against {error:.3f}", max(share, ours.error / (error or 1e-10))


def targets(nodes: int) -> dict[str, list[Target]]:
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


def _tasks() -> Iterator[Target]:
    pairs = {task: [f"{task}, ours", f"{task}, release"] for task in GRAPH_TASKS}
    yield Target(
        "All six graphs",
        "Half the release's time, in geometric mean",
        _geometric_mean,
        sum(pairs.values(), []),
    )
    for task, needs in pairs.items():
        yield Target(task, "No slower than the release", partial(_time, 1), needs)
    for task, size in MANY_LABELS.items():
        goal = f"3 times a factor and inverse of {size:,} rows"
        yield Target(task, goal, partial(_time, 3), [f"{task}, ours", f"{task}, factor"])
    for task, limit in (("facebook", 1.5), ("banking77", 3)):
        yield Target(task, f"Under {limit} GB", partial(_memory, limit), [f"{task}, ours"])


def _large() -> Iterator[Target]:
    for name in (f"{share:.0%} labelled" for share in SHARES.values()):
        both, links = f"{name}, both", f"{name}, links"
        yield Target(name, "Under 8 GB", partial(_memory, 8), [both])
        yield Target(name, "5 times the time with links alone", partial(_time, 5), [both, links])
        alone = [links, f"{name}, attributes at best"]
        yield Target(name, "More accurate than either source alone", _accuracy, [both, *alone])
    links, release, many = (f"1% labelled, {kind}" for kind in ("links", "release", "many classes"))
    work = "1% labelled, links alone"
    yield Target(work, "No slower than the release", partial(_time, 1), [links, release])
    yield Target(work, "Under 2.5 GB", partial(_memory, 2.5), [links])
    yield Target(
        f"The same with {CLASSES} classes", "3 times the time of two", partial(_time, 3), [many, links]
    )
    yield Target(f"The same with {CLASSES} classes", "Under 6 GB", partial(_memory, 6), [many])
    work, both = f"1% labelled, {CLASSES} classes, links and attributes", f"{many}, both"
    yield Target(work, "Under 8 GB", partial(_memory, 8), [both])
    yield Target(work, "5 times the time with links alone", partial(_time, 5), [both, many])


def _steps(sizes: Sizes) -> Iterator[Target]:
    goal, steps = "13 times the time, 11 times the memory", sizes.steps()
    work = f"{sizes.usual().edges:,} to {sizes.large(0).edges:,} edges, by el-keras fit"
    yield Target(work, goal, partial(_growth, "peak_bytes"), ["1% labelled, links", "planted, command"])
    table, texts, links = (steps[name][0] for name in ("attributes", "texts", "labels"))
    for name, count, rest in (
        ("attributes", table.columns, f"of {table.nodes:,} items with {table.labels:,} labels"),
        ("labels", links.labels, f"on {links.nodes:,} nodes"),
        ("texts", texts.nodes, "of which a tenth are labelled"),
    ):
        work, needs = f"{count:,} to {10 * count:,} {name} {rest}", [f"{name}, more", f"{name}, fewer"]
        yield Target(work, goal, partial(_growth, "added_bytes"), needs)
    few, many = sizes.classes()
    work = f"{few.classes} to {many.classes} classes on {few.nodes:,} nodes with {few.labels:,} labels"
    yield Target(work, "10 times the time", partial(_time, 10), ["classes, more", "classes, fewer"])
    work = f"16 labels a class, with {sizes.unlabelled:,} unlabelled texts and without"
    yield Target(
        work, "3 times the time", partial(_time, 3), ["unlabelled texts, many", "unlabelled texts, none"]
    )


def _new_items() -> Iterator[Target]:
    for name, sources in (("links", "Links"), ("both", f"Links and {COLUMNS} attributes")):
        needs = [f"new item, {name}"]
        yield Target(
            f"{sources}, each later item", "0.1% of the fit", partial(_new_item, "later_seconds"), needs
        )
        yield Target(f"{sources}, each later item", "No copy: under a tenth of the graph", _no_copy, needs)


def _peers() -> Iterator[Target]:
    for kind in KINDS:
        laplace, goal = f"{kind}, laplace", "The time and the error of Laplace learning"
        work = f"One squared-loss Laplacian fit, {kind} graph"
        yield Target(work, goal, partial(_time_and_error, 1), [f"{kind}, squared", laplace])
        work = f"One hinge fit, {kind} graph"
        yield Target(work, "3 times its time", partial(_time, 3), [f"{kind}, hinge", laplace])
    goal = "30 times its time, at the better of its and Poisson learning's errors"
    needs = ["planted, command", "planted, laplace", "planted, poisson"]
    yield Target("el-keras fit, planted graph", goal, partial(_time_and_error, 30), needs)
