"""The table and the plot of a comparison."""

from __future__ import annotations

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from el_keras.evaluation.protocol import ABSOLUTE_ERROR, METRICS
from el_keras.evaluation.report import Table, paired_difference, summarize
from el_keras.plots import OURS, THEIRS

PROTOCOL = (
    "Every method sees the same labels. A rival is fitted on the training part, has its settings and any "
    "decision threshold chosen on the validation part, or by cross-validation where labels are few, and is "
    "refitted on both. Where its best setting lies at the edge of its grid, the search goes on beyond it. "
    "el-auto is the estimator with its defaults, which validates within both parts and then refits on them. "
    "Seconds are the processor time of one tuned fit on one thread, with the work that needs no labels. The "
    "best rival is the one that does best against el-auto on the test labels of the splits that they share, "
    "which can only favour the rivals."
)


def is_ours(method: str) -> bool:
    return method.startswith("el-")


def standings(records: pd.DataFrame) -> pd.DataFrame:
    """The summary, with seconds and each method's paired difference from its task's best rival."""
    added = {}
    for task, part in records.groupby("task"):
        by_method = dict(list(part.groupby("method", sort=False)))
        best = _best_rival(by_method)
        for method, own in by_method.items():
            gap = paired_difference(own, by_method[best]) if best else (float("nan"),) * 2
            once = own["training_seconds"].mean() if "training_seconds" in own else float("nan")
            added[task, method] = (own["seconds"].mean(), best, *gap, _metric(own), once)
    summary = summarize(records)
    rows = [added[key] for key in zip(summary["task"], summary["method"], strict=True)]
    return summary.join(
        pd.DataFrame(
            rows,
            columns=["seconds", "best_rival", "difference", "difference_se", "metric", "training_seconds"],
        )
    )


def _best_rival(by_method: dict[str, pd.DataFrame]) -> str | None:
    """Rivals may have run on different splits, so each is set against ours on those that the two share."""
    ours = by_method.get("el-auto")
    errors = {
        method: own["error"].mean() if ours is None else paired_difference(own, ours)[0]
        for method, own in by_method.items()
        if not is_ours(method)
    }
    return min(errors, key=errors.__getitem__, default=None)


def _metric(records: pd.DataFrame) -> str:
    named = records["metric"].iloc[0] if "metric" in records else None
    return named if isinstance(named, str) else "accuracy"


def points(mean: float, error: float, sign: str = "") -> str:
    """In percent, with the standard error, which one split does not have."""
    return f"{100 * mean:{sign}.1f}" + ("" if pd.isna(error) else f" ({100 * error:.1f})")


def _shown(metric: str, error: float, se: float, difference: bool = False) -> str:
    """A score in percent, or a mean absolute error as it is."""
    sign = "+" if difference else ""
    if metric == ABSOLUTE_ERROR:
        return f"{error:{sign}.2f}" + ("" if pd.isna(se) else f" ({se:.2f})")
    return points(0 - error if difference else 1 - error, se, sign)


def _axis(metric: str) -> str:
    return METRICS[metric] + ("" if metric == ABSOLUTE_ERROR else ", %")


def standings_table(summary: pd.DataFrame, caption: str) -> Table:
    """Of one task."""
    metric = _metric(summary)
    timed_once = bool(summary["training_seconds"].notna().any())

    def row(each: dict) -> list[str]:
        gap = (
            ""
            if pd.isna(each["difference"])
            else _shown(metric, each["difference"], each["difference_se"], True)
        )
        return [
            each["method"],
            str(each["splits"]),
            _shown(metric, each["error"], each["se"]),
            f"{each['seconds']:.1f}",
            *["" if pd.isna(each["training_seconds"]) else f"{each['training_seconds']:.1f}"] * timed_once,
            "best rival" if each["method"] == each["best_rival"] else gap,
        ]

    header = [
        "Method",
        "Splits",
        f"{_axis(metric)} (SE)",
        "Seconds",
        *["One training"] * timed_once,
        "Minus best rival (SE)",
    ]
    return Table(caption, header, [row(each) for each in summary.to_dict("records")])


def plot_standings(summary: pd.DataFrame) -> Figure:
    """A panel for each task: the methods by test score, with two standard errors either way."""
    tasks = list(summary.groupby("task", sort=False))
    across = min(len(tasks), 3 if len(tasks) <= 9 else 4)
    rows = [tasks[first : first + across] for first in range(0, len(tasks), across)]
    heights = [0.6 + 0.22 * max(len(part) for _, part in row) for row in rows]
    figure = Figure(figsize=(4.4 * across + 1, sum(heights) + 0.4 * len(rows) + 0.3), layout="constrained")
    grid = figure.add_gridspec(len(rows), across, height_ratios=heights)
    for number, (task, part) in enumerate(tasks):
        _draw_task(figure.add_subplot(grid[number]), str(task), part)
    figure.supxlabel("Bars: two standard errors; none for a single split", fontsize="medium")
    return figure


def _draw_task(axes: Axes, title: str, summary: pd.DataFrame) -> None:
    ordered = summary.sort_values("error", ascending=False)
    errors = ordered["error"].to_numpy()
    plain = _metric(summary) == ABSOLUTE_ERROR
    # A constant that lies far behind would squeeze the others into a corner.
    if (
        not plain
        and len(errors) > 2
        and ordered["method"].iloc[0] == "constant"
        and errors[0] - errors[1] > 0.1
    ):
        title, ordered = f"{title} (constant: {100 * (1 - errors[0]):z.0f})", ordered[1:]
    for place, each in enumerate(ordered.itertuples()):
        spread = 0 if pd.isna(each.se) else (2 if plain else 200) * each.se
        colour = OURS if is_ours(each.method) else THEIRS
        axes.errorbar(
            each.error if plain else 100 * (1 - each.error), place, xerr=spread, fmt="o", color=colour
        )
    axes.set_yticks(range(len(ordered)), list(ordered["method"]))
    axes.set_ylim(-0.6, len(ordered) - 0.4)
    axes.set_title(title, parse_math=False)
    axes.set_xlabel(_axis(_metric(summary)))
    axes.grid(alpha=0.3)
