"""Sets a table's results beside the paper's cells."""

from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from el_keras.evaluation.report import Table, summarize
from el_keras.plots import OURS, PAPER, THEIRS

FAR = 0.03  # a cell that is farther than this from the paper's is explained
CELL = ["method", "p", "depth"]


def with_error(mean: float, error: float, sign: str = "") -> str:
    """A mean with its standard error, which one split does not have."""
    return f"{mean:{sign}.3f}" + ("" if pd.isna(error) else f" ({error:.3f})")


def summary_beside(records: pd.DataFrame, table: str | None) -> pd.DataFrame:
    """The summary, with the cells of the paper's `table` where it has them."""
    summary = summarize(records)
    if table is None:
        return summary
    with resources.files("el_keras_experiments").joinpath(f"paper/{table}.csv").open() as file:
        paper = pd.read_csv(file)
    if "depth" not in paper:
        paper["depth"] = 0
    # The number of lexicon words is the dimension of bag-of-words, and ours differs from the paper's.
    paper.loc[paper["method"] == "bag-of-words", "p"] = summary["p"].max()
    paper = paper.rename(columns={"error": "paper_error", "se": "paper_se"})
    return summary.drop(columns=["paper_error", "paper_se"]).merge(paper, "left", CELL)


def error_cell(row: Any) -> str:
    ours = with_error(row.error, row.se)
    return ours if pd.isna(row.paper_error) else f"{ours} / {with_error(row.paper_error, row.paper_se)}"


def behaviour_cell(row: Any) -> str:
    return f"{row.auc:.3f} / {row.positive_rate:.3f}"


def grid_table(summary: pd.DataFrame, across: str, caption: str, cell: Callable[[Any], str]) -> Table:
    """A column for each value of `across`, which is "p" or "depth"."""
    down = ["method"] if across == "p" else ["method", "p"]
    rows = [
        [*(str(key or "") for key in keys), *map(cell, part.itertuples())]
        for keys, part in summary.groupby(down, sort=False)
    ]
    return Table(
        caption, ["Method", *down[1:], *(f"{across} = {value}" for value in summary[across].unique())], rows
    )


def grid_tables(summary: pd.DataFrame, across: str) -> list[Table]:
    caption = "Test error (standard error)" + (
        ": ours / the paper's" if summary["paper_error"].notna().any() else ""
    )
    return [
        grid_table(summary, across, caption, error_cell),
        grid_table(summary, across, "AUC / share predicted positive", behaviour_cell),
    ]


def far_cells(summary: pd.DataFrame) -> pd.DataFrame:
    return summary[(summary["error"] - summary["paper_error"]).abs() > FAR]


def plot_beside(summary: pd.DataFrame, across: str, title: str) -> Figure:
    """A panel for each value of `across`; ours and the paper's, with two standard errors either way."""
    panels = list(summary.groupby(across, sort=False))
    height = max(len(part) for _, part in panels)
    figure = Figure(figsize=(2 + 2.3 * len(panels), 1.6 + 0.27 * height), layout="constrained")
    for ax, (value, part) in zip(
        figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0], panels, strict=True
    ):
        places, beside = -np.arange(len(part)), part["paper_error"].notna().any()
        ax.errorbar(
            part["error"],
            places + 0.15 * beside,
            xerr=2 * part["se"].fillna(0),
            fmt="o",
            markersize=4,
            color=OURS,
            label="el_keras",
        )
        if beside:
            ax.errorbar(
                part["paper_error"],
                places - 0.15,
                xerr=2 * part["paper_se"],
                fmt="s",
                markersize=4,
                color=PAPER,
                markerfacecolor="white",
                label="paper",
            )
        for error in part.loc[part["method"] == "constant", "error"]:
            ax.axvline(error, color=THEIRS, linestyle="--", linewidth=1, label="constant classifier")
        names = [
            row.method + (f", p = {row.p}" if across != "p" and row.p else "") for row in part.itertuples()
        ]
        ax.set_yticks(places, names)
        ax.set(title=f"{across} = {value}", xlabel="Test error")
        ax.grid(alpha=0.3)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"{title} (bars: two standard errors)")
    return figure
