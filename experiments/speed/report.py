"""Runs the benchmarks one after another, and sets the figures against their targets."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from tqdm import tqdm

from el_keras import _checks
from el_keras.evaluation.report import Document, Table, write_results
from el_keras.evaluation.runner import RESULTS_FORMAT, Record, Run, machine, versions
from el_keras.plots import PALETTE

from ..datasets.graphs import load_network
from . import scale
from .synthetic import KINDS, adjacency, random_edges

FULL_NODES = 200_000
_REAL = {"wikipedia": 0, "blogcatalog": 7, "dblp": 0}
_SIDE_BY_SIDE = ["laplace-learning", "poisson-learning", *scale.FITS, "el-keras-fit"]


def run_benchmarks(folder: Path, nodes: int) -> Document:
    _checks.count("nodes", nodes, 10_000)
    _checks.optional("graphlearning", "peers")
    bandwidth = scale.bandwidth()
    records = pd.DataFrame(list(tqdm(_measurements(nodes), "benchmark", unit="measurement")))
    summary = pd.DataFrame(_targets(records, nodes, bandwidth), columns=["work", "target", "measured", "met"])
    details: dict[str, Any] = {
        "format": RESULTS_FORMAT,
        "study": "benchmark",
        "nodes": nodes,
        "all_methods": nodes == FULL_NODES,
        "bandwidth": bandwidth,
        "versions": versions(),
        "machine": machine(),
    }
    every = [
        [
            row.graph,
            f"{row.nodes:,.0f}",
            f"{row.edges:,.0f}",
            f"{row.labelled:.0%}",
            row.method,
            f"{row.seconds:.2f}",
            f"{row.peak_bytes / 1e9:.2f}",
            "" if pd.isna(row.error) else f"{row.error:.4f}",
        ]
        for row in records.dropna(subset="nodes").itertuples()
    ]
    parts: list[str | Table] = [
        f"{details['machine']['cores']} cores of {details['machine']['processor']}; memory streams at "
        f"{bandwidth / 1e9:.1f} GB/s.",
        Table("Targets", ["Work", "Target", "Measured", "Met"], summary.to_numpy().tolist()),
        Table(
            "Every measurement",
            ["Graph", "Nodes", "Edges", "Labelled", "Method", "Seconds", "Peak GB", "Error"],
            every,
        ),
    ]
    document = Document("Benchmarks", parts)
    write_results(folder, Run(records, details), summary, document, _plot(records))
    return document


def _measurements(nodes: int) -> Iterator[Record]:
    networks = {name: load_network(name) for name in _REAL}  # missing data fails now, not after minutes
    usual = [(method, 0.01) for method in _SIDE_BY_SIDE]
    for name, network in networks.items():
        yield from _on_graph(name, network.graph.weights, network.groups[:, _REAL[name]].astype(int), usual)
    for kind in KINDS:
        epochs = [("keras-plain", 0.01), ("keras-callback", 0.01)] * (kind == "planted")
        plans = [(nodes // 10, 10, usual), (nodes, 10, usual + epochs)]
        if kind == "planted":
            plans.append(
                (5 * nodes, 20, [("el-squared", 0.01), ("el-keras-fit", 0.01), ("el-keras-fit", 0.5)])
            )
        for size, degree, plan in plans:
            edges, classes = random_edges(kind, size, degree)
            yield from _on_graph(kind, adjacency(edges, size), classes, plan)


def _on_graph(name: str, weights: Any, classes: Any, plan: list[tuple[str, float]]) -> Iterator[Record]:
    about = {"graph": name, "nodes": len(classes), "edges": weights.nnz // 2}
    with tempfile.TemporaryDirectory() as folder:
        scale.store(Path(folder), weights, classes)
        for method, share in plan:
            work = (
                scale.command
                if method == "el-keras-fit"
                else scale.keras_epoch
                if method.startswith("keras")
                else scale.one_fit
            )
            yield {
                **about,
                "method": method,
                "labelled": share,
                **scale.isolated(work, Path(folder), method, share),
            }


def _targets(records: pd.DataFrame, nodes: int, bandwidth: float) -> Iterator[tuple[str, str, str, str]]:
    def get(method: str, graph: str | None = None, size: int = nodes, labelled: float = 0.01) -> Any:
        found = records[records["method"] == method]
        if graph:
            found = found[
                (found["graph"] == graph) & (found["nodes"] == size) & (found["labelled"] == labelled)
            ]
        return found.iloc[0]

    def row(work: str, target: str, measured: str, met: bool) -> tuple[str, str, str, str]:
        return work, target, measured, "yes" if met else "no"

    for kind in KINDS:
        laplace, where = get("laplace-learning", kind), f"{kind}, {nodes:,} nodes"
        best = min(laplace.error, get("poisson-learning", kind).error)
        limits = {
            "el-squared": (1, laplace.error),
            "el-squared-balanced": (1, laplace.error),
            "el-hinge": (3, None),
            "el-keras-fit": (30, best),
        }
        for method, (times, error) in limits.items():
            ours = get(method, kind)
            target = f"{times} x Laplace learning's time" + (f", error {error:.4f}" if error else "")
            measured = (
                f"{ours.seconds / laplace.seconds:.2f} x ({ours.seconds:.1f} s), error {ours.error:.4f}"
            )
            yield row(
                f"{method}; {where}",
                target,
                measured,
                ours.seconds <= times * laplace.seconds and ours.error <= (error or 1),
            )
    for share in (0.01, 0.5):
        ours = get("el-keras-fit", "planted", 5 * nodes, share)
        work = f"el-keras-fit; {5 * nodes:,} nodes, {ours.edges:,.0f} edges, {share:.0%} labelled"
        yield row(
            work,
            "under 4 GB",
            f"{ours.peak_bytes / 1e9:.2f} GB ({ours.seconds:.0f} s)",
            ours.peak_bytes < 4e9,
        )
    for method in ("el-squared", "el-keras-fit"):
        for sizes in ((nodes // 10, nodes), (nodes, 5 * nodes)):
            small, large = (get(method, "planted", size) for size in sizes)
            time, memory = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
            work = "{}; ten times the edges, {:,} to {:,} nodes".format(method, *sizes)
            yield row(
                work,
                "13 x the time, 11 x the memory",
                f"{time:.1f} x, {memory:.1f} x",
                time <= 13 and memory <= 11,
            )
    epoch = get("keras-callback", "planted")
    yield (
        "A Keras epoch with the callback",
        "",
        f"{epoch.seconds:.1f} s; plain Embedding {get('keras-plain', 'planted').seconds:.1f} s",
        "",
    )
    for method, size in (
        ("el-squared", nodes),
        ("el-hinge", nodes),
        ("el-squared", 5 * nodes),
        ("keras-callback", nodes),
    ):
        ours = get(method, "planted", size)
        measured = (
            f"products take {ours.product_seconds / ours.seconds:.0%} of the time; "
            f"{ours.seconds * bandwidth / ours.traffic:.0f} x the bandwidth's floor"
        )
        yield f"{method}; planted, {size:,} nodes", "", measured, ""


def _plot(records: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    grid = figure.subplots(2, 2, sharex="col", sharey="row")
    for column, kind in zip(grid.T, KINDS, strict=True):
        for number, method in enumerate(_SIDE_BY_SIDE):
            part = records[
                (records["graph"] == kind) & (records["method"] == method) & (records["labelled"] == 0.01)
            ]
            for ax, values in zip(column, (part["seconds"], part["peak_bytes"] / 1e9), strict=True):
                ax.loglog(
                    part["edges"],
                    values,
                    color=PALETTE[number],
                    marker="xxos^D"[number],
                    linestyle="--" if number < 2 else "-",
                    label=method,
                )
                ax.grid(alpha=0.3)
        column[0].set(title=f"{kind} graph, 1% labelled", ylabel="Seconds")
        column[1].set(xlabel="Edges", ylabel="Peak memory of the process (GB)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure
