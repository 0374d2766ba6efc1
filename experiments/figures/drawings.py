"""`make figures`. Each function returns a figure, which the notebooks show too."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import el_keras as el
from el_keras._atomic import replacing, write_text
from el_keras.plots import OURS, PALETTE, THEIRS

from ..beside_paper import plot_beside
from ..datasets.reviews import Reviews, load_reviews
from ..table3.inputs import NEGATIVE_THRESHOLD, POSITIVE_THRESHOLD, lexicon_counts
from ..table3.report import plot_title
from . import simulations
from .learner import parts_and_their_sum


def example_model() -> Any:
    """Table 3's network at p = 50 and depth 2."""
    import keras

    layer = el.ConstrainedEmbedding(el.LLE(el.Graph(np.eye(2000, k=1))), 50)
    hidden = [keras.layers.Dense(128, "relu") for _ in range(2)]
    return keras.Sequential([keras.Input((), dtype="int32"), layer, *hidden, keras.layers.Dense(1)])


def architecture(model: Any) -> Figure:
    """Figure 1, read off a Sequential model's layers."""
    figure = Figure(figsize=(2.3 * (len(model.layers) + 1), 3.6), layout="constrained")
    ax = figure.add_subplot(xlim=(-0.5, len(model.layers) + 0.5), ylim=(-1.7, 1))
    ax.axis("off")

    def box(x: float, y: float, text: str, colour: str) -> Any:
        return ax.text(
            x,
            y,
            text,
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.6", "facecolor": colour + "30", "edgecolor": colour},
        )

    def arrow(start: Any, end: Any, style: str = "->") -> None:
        ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch(), "arrowstyle": style}
        ax.annotate("", end.get_position(), start.get_position(), arrowprops=ends, zorder=5)

    previous = box(0, 0.3, "item s\n(an id)", THEIRS)
    for place, layer in enumerate(model.layers, 1):
        constrained, shape = (
            isinstance(layer, el.ConstrainedEmbedding),
            "{:,} × {:,}".format(*layer.weights[0].shape),
        )
        detail = f"X: {shape}" if constrained else f"{shape}\n{layer.activation.__name__}"
        current = box(place, 0.3, f"{type(layer).__name__}\n{detail}", OURS if constrained else PALETTE[2])
        arrow(previous, current)
        if constrained:
            step = (
                "EmbeddingProjection\nafter each update:\nU(X) ≤ C, U = "
                f"{type(layer.embedding_loss).__name__}"
            )
            projection = box(place, -1.0, step, PALETTE[1])
            arrow(projection, current, "<->")
            arrow(box(place - 1, -1.0, "graph W", THEIRS), projection)
        previous = current
    arrow(previous, box(len(model.layers), -1.0, "surrogate loss\nV(f(X[s]), y)", THEIRS))
    return figure


def embedding_losses(records: pd.DataFrame) -> Figure:
    """Figure 2: U of each split's embedding.

    The two-stage embedding uses no label, so it has one value for each p.
    """
    records = records[records["method"].str.endswith("-lle")]
    boxes = {
        f"two-stage\np = {p}": part for p, part in records[records["method"] == "two-stage-lle"].groupby("p")
    }
    ours = records[records["method"].str.startswith("el-") & (records["p"] == records["p"].min())]
    boxes |= {f"{method}\nany p": part for method, part in ours.groupby("method", sort=False)}
    figure = Figure(figsize=(8.5, 4), layout="constrained")
    ax = figure.add_subplot(
        ylabel="U(X), the LLE loss", xlabel="Embedding", title=f"U over {records['split'].nunique()} splits"
    )
    ax.boxplot(
        [part["embedding_loss"] for part in boxes.values()],
        tick_labels=list(boxes),
        medianprops={"color": OURS, "linewidth": 2},
    )
    ax.grid(alpha=0.3, axis="y")
    return figure


def word_counts(reviews: Reviews) -> Figure:
    """Figure 3: each review's positive and negative words, and the two thresholds of the graph."""
    _, words, counts = lexicon_counts(reviews)
    positive, negative = (
        counts @ np.isin(words, list(side)).astype(float)
        for side in (reviews.positive_words, reviews.negative_words)
    )
    figure = Figure(figsize=(6.5, 5.5), layout="constrained")
    ax = figure.add_subplot(xlabel="Positive words in the review", ylabel="Negative words in the review")
    for sign, name, colour, marker in (
        (1, "positive review", OURS, "o"),
        (-1, "negative review", PALETTE[1], "^"),
    ):
        chosen = reviews.targets == sign
        ax.scatter(
            positive[chosen],
            negative[chosen],
            s=9,
            color=colour,
            marker=marker,
            alpha=0.55,
            linewidths=0,
            label=name,
        )
    ax.axline(
        (POSITIVE_THRESHOLD, 0),
        slope=1,
        color="black",
        linestyle="--",
        label=f"positive − negative = {POSITIVE_THRESHOLD}",
    )
    ax.axline(
        (0, NEGATIVE_THRESHOLD),
        slope=1,
        color="black",
        linestyle=":",
        label=f"negative − positive = {NEGATIVE_THRESHOLD}",
    )
    ax.legend(markerscale=2)
    return figure


def _curves(ax: Any, table: pd.DataFrame) -> None:
    for number, (method, part) in enumerate(table.groupby("method", sort=False)):
        ax.errorbar(
            part["n"],
            part["mean"],
            2 * part["se"],
            color=PALETTE[number],
            marker="osx^D"[number],
            fillstyle="none",
            label=method,
        )
        if "floor" in part and part["floor"].iloc[0] > 1e-12:
            ax.axhline(part["floor"].iloc[0], color=PALETTE[number], linestyle=":")
    ax.set(xscale="log", xlabel="Labelled samples n")
    ax.grid(alpha=0.3)
    ax.legend()


def regret(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for ax, (graph, part) in zip(
        figure.subplots(1, 2, sharey=True), table.groupby("graph", sort=False), strict=True
    ):
        _curves(ax, part)
        ax.set(title=f"{str(graph).capitalize()} graph", ylabel="Regret (bars: two standard errors)")
    return figure


def lemma5(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6.5, 4.3), layout="constrained")
    _curves(
        figure.add_subplot(
            yscale="log",
            ylabel="Excess squared error",
            title="Dotted: the least error that a fixed embedding allows",
        ),
        table,
    )
    return figure


def draw_all(results: Path, published: Path) -> Iterator[str]:
    """A table's results come from `results` if they are there, and else from `published`."""
    folder = results / "figures"

    def read(study: str, name: str) -> Any:
        for source in (results / study / name, published / study / name):
            if source.exists():
                return pd.read_csv(source) if source.suffix == ".csv" else json.loads(source.read_bytes())
        raise ValueError(
            f"Neither {results} nor {published} holds {study}; run `make reproduce-{study}` first."
        )

    def simulated(
        name: str, simulate: Callable[[], pd.DataFrame], draw: Callable[[pd.DataFrame], Figure]
    ) -> Figure:
        table = simulate()
        write_text(
            folder / f"{name}.csv", table.to_csv(index=False, float_format="%.6g", lineterminator="\n")
        )
        return draw(table)

    makers: dict[str, Callable[[], Figure]] = {
        "figure1": lambda: architecture(example_model()),
        "learner": parts_and_their_sum,
        "regret": partial(simulated, "regret", simulations.regret, regret),
        "lemma5": partial(simulated, "lemma5", simulations.lemma5, lemma5),
        "figure2": lambda: embedding_losses(read("table2", "records.csv")),
        "table2": lambda: plot_beside(read("table2", "summary.csv"), "p", "Table 2"),
        "table3": lambda: plot_beside(
            read("table3", "summary.csv"), "depth", plot_title(read("table3", "run.json"))
        ),
        "figure3": lambda: word_counts(load_reviews()),  # last, since it alone may need a download
    }
    for name, make in makers.items():
        figure = make()
        for suffix in ("png", "pdf"):
            with replacing(folder / f"{name}.{suffix}") as scratch:
                figure.savefig(scratch, format=suffix, dpi=110)
        yield f"Wrote {folder / name}.png and .pdf"
