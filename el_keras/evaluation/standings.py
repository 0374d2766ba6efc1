"""The table and the plot of a comparison."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from el_keras.evaluation.report import Table, paired_difference, summarize, with_error
from el_keras.plots import OURS, THEIRS

PROTOCOL = (
    "Every method sees the same labels. A rival is fitted on the training part, has its settings and its "
    "decision threshold chosen on the validation part, and is refitted on both. Where its best setting lies "
    "at the edge of its grid, the search goes on beyond it. el-auto is the estimator "
    "with its defaults, which cross-validates within both parts and then refits on them. The rule for "
    "choosing is the same for all. Seconds are the processor time of one tuned fit on one thread, with the "
    "work that needs no labels. The best rival is the one of least mean test error, which can only favour "
    "the rivals."
)


def is_ours(method: str) -> bool:
    return method.startswith("el-")


def standings(records: pd.DataFrame) -> pd.DataFrame:
    """The summary, with seconds and each method's paired difference from its task's best rival."""
    summary, added = summarize(records), []
    by_method = dict(list(records.groupby(["task", "method"])))
    for task, method in zip(summary["task"], summary["method"], strict=True):
        rivals = summary[(summary["task"] == task) & ~summary["method"].map(is_ours)]
        best = None if rivals.empty else rivals.sort_values("error", kind="stable")["method"].iloc[0]
        own = by_method[task, method]
        difference = paired_difference(own, by_method[task, best]) if best else (float("nan"),) * 2
        added.append((own["seconds"].mean(), best, *difference))
    return summary.join(pd.DataFrame(added, columns=["seconds", "best_rival", "difference", "difference_se"]))


def standings_table(summary: pd.DataFrame, caption: str) -> Table:
    def row(each: dict) -> list[str]:
        gap = (
            "" if pd.isna(each["difference"]) else with_error(each["difference"], each["difference_se"], "+")
        )
        gap = "best rival" if each["method"] == each["best_rival"] else gap
        return [
            each["method"],
            str(each["splits"]),
            with_error(each["error"], each["se"]),
            f"{each['auc']:.3f}",
            f"{each['seconds']:.1f}",
            gap,
        ]

    header = ["Method", "Splits", "Test error (SE)", "AUC", "Seconds", "Minus best rival (SE)"]
    return Table(caption, header, [row(each) for each in summary.to_dict("records")])


def plot_standings(summary: pd.DataFrame) -> Figure:
    """A panel for each task: the methods by test error, with two standard errors either way."""
    tasks = list(summary.groupby("task", sort=False))
    across = min(len(tasks), 3)
    down, tallest = -(-len(tasks) // across), max(len(part) for _, part in tasks)
    figure = Figure(figsize=(4.6 * across + 1, (1.1 + 0.25 * tallest) * down), layout="constrained")
    for number, (task, part) in enumerate(tasks, 1):
        axes, ordered = figure.add_subplot(down, across, number), part.sort_values("error", ascending=False)
        for place, each in enumerate(ordered.to_dict("records")):
            colour = OURS if is_ours(each["method"]) else THEIRS
            axes.errorbar(
                each["error"], place, xerr=0 if pd.isna(each["se"]) else 2 * each["se"], fmt="o", color=colour
            )
        axes.set_yticks(range(len(ordered)), list(ordered["method"]))
        axes.set_title(str(task), parse_math=False)
        axes.set_xlabel("Test error (bars: two standard errors)")
        axes.grid(alpha=0.3)
    return figure
