"""Table 2's result folder. What the notes claim is read off the records."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from el_keras.evaluation.report import Document, Table, extent, paired_difference, write_results
from el_keras.evaluation.runner import Run

from ..beside_paper import CELL, FAR, far_cells, grid_tables, plot_beside, summary_beside, with_error
from ..splitters import FULL_SPLITS
from .study import INTERCEPT_SPLITS, LAYER_MOVES, LAYER_STEPS, MAX_STEPS, Table2

_SHARING = (
    "How the rows were run. The optimum depends on lambda1 and lambda2 through their product alone, so the "
    "961 grid points are 61 convex problems; the pair is chosen on their exact solutions, by validation "
    "error. Each EL row then runs its own solver at that pair: bcd, ibcd and gd are the paper's, layer is a "
    "Keras model with ConstrainedEmbedding and EmbeddingProjection, and exact is the global optimum. The "
    "optimum has rank one, and so has every iterate from X = 0: the scores do not depend on p, and one run "
    "fills the row. A two-stage SVM leaves the grid once every sample is "
    "inside the margin, from where a larger penalty only scales its scores. The tests hold these "
    "equivalences against the plain algorithms. The two-stage rows follow the authors' script: no "
    "intercept, and balanced class weights for two-stage-lae."
)


def write_table2(folder: Path, study: Table2, run: Run) -> Document:
    summary = summary_beside(run.records, "table2" if study.name == "table2" else None)
    demo = study.name == "demo"
    title = study.network.title + (": odd against even" if demo else f", label {study.label}")
    parts = [
        f"{extent(run, 1 if demo else FULL_SPLITS)} {(study.targets > 0).mean():.1%} of the nodes are "
        f"positive. {study.network.caveat}",
        *grid_tables(summary, "p"),
        *_against_constant(run.records, summary),
        *_against_paper(run.records, summary, float((study.targets > 0).mean())),
        _SHARING,
        *_convergence(run.records),
    ]
    document = Document(f"Demo: {title}" if demo else f"Table 2: {title}", parts)
    write_results(folder, run, summary, document, plot_beside(summary, "p", title))
    return document


def _against_constant(records: pd.DataFrame, summary: pd.DataFrame) -> Iterator[str | Table]:
    first = dict(list(records[records["p"] == records["p"].min()].groupby("method", sort=False)))
    gaps = {
        name: paired_difference(part, first["constant"])
        for name, part in first.items()
        if name.startswith("el-") and "constant" in first
    }
    if not gaps:
        return
    rows = [
        [name, f"{mean:+.4f}" + ("" if pd.isna(error) else f" ({error:.4f})")]
        for name, (mean, error) in gaps.items()
    ]
    yield Table(
        "Test error minus the constant classifier's, paired by split", ["Method", "Difference (SE)"], rows
    )
    ours = summary[summary["method"].isin(gaps)]
    if max(abs(mean) for mean, _ in gaps.values()) > 0.01:
        return
    finding = (
        "On this label the embedding learner's error is the constant classifier's. No EL row is more than "
        f"{max(abs(mean) for mean, _ in gaps.values()):.4f} from it, the share predicted positive is at "
        f"most {ours['positive_rate'].max():.3f}, and AUC lies between {ours['auc'].min():.2f} and "
        f"{ours['auc'].max():.2f}."
    )
    if ours["paper_error"].notna().any():
        finding += (
            f" The paper's EL errors, {ours['paper_error'].min():.3f} to {ours['paper_error'].max():.3f}, "
            "are at the same level. So its figures reproduce, but their lead over the two-stage rows does "
            "not show that the embedding has learned the label. LABEL=0 runs a label on which the methods "
            "can differ."
        )
    yield finding


def _against_paper(records: pd.DataFrame, summary: pd.DataFrame, positive: float) -> Iterator[str | Table]:
    ours = summary[summary["method"].str.startswith("el-") & summary["paper_error"].notna()]
    if len(ours):
        yield (
            "The EL cell farthest from the paper's is "
            f"{(ours['error'] - ours['paper_error']).abs().max():.4f} from it."
        )
    far = far_cells(summary[summary["method"].str.startswith("two-stage")])
    if far.empty:
        return
    far = far.merge(records.groupby(CELL, as_index=False)["error_with_intercept"].mean())
    rows = [
        [row.method, str(row.p), with_error(row.error, row.se)]
        + [
            f"{value:.3f}"
            for value in (
                row.paper_error,
                row.auc,
                row.positive_rate,
                positive + row.positive_rate * (1 - 2 * positive),
                row.error_with_intercept,
            )
        ]
        for row in far.itertuples()
    ]
    header = [
        "Method",
        "p",
        "Ours",
        "Paper",
        "AUC",
        "Share positive",
        "A guess at that share",
        "With an intercept",
    ]
    yield Table(f"Two-stage cells more than {FAR} from the paper's", header, rows)
    yield (
        "Without an intercept, the SVM's boundary passes through the origin of the eigenvectors, and how "
        "many nodes fall on its positive side is an accident of where they cluster. Compare the columns: "
        "the error is close to that of a random guess which calls the same share positive. It therefore "
        "moves with details that the paper does not give, such as the eigensolver and the scaling, and "
        "says little of the embedding. The last column is the same SVM with an intercept, on the first "
        f"{INTERCEPT_SPLITS} splits at most."
    )


def _convergence(records: pd.DataFrame) -> Iterator[str]:
    if "objective" in records:
        ours = records.dropna(subset="objective")
        excess = (ours["objective"] / ours["optimum"] - 1).clip(lower=0).groupby(ours["method"], sort=False)
        listed = ", ".join(f"{name} {each.mean():.2%} ({each.max():.2%})" for name, each in excess)
        stopping = ours[~ours["method"].str.startswith("el-layer")]
        runs = stopping.drop_duplicates(["method", "split"]).groupby("method", sort=False)["converged"]
        counts = ", ".join(f"{name} {int(flags.sum())} of {len(flags)}" for name, flags in runs)
        yield (
            f"The layer takes {len(LAYER_MOVES) * LAYER_STEPS} steps of Algorithm 2. A step moves a sample's "
            f"score by {LAYER_MOVES[0]:g} at first, and by half as much after every {LAYER_STEPS}. "
            f"ibcd and gd stop after {MAX_STEPS:,} steps at most."
        )
        if counts:
            yield f"Splits on which a solver converged, that is, stopped by its own rule first: {counts}."
        yield f"Mean excess of the objective over the global optimum, and the largest in brackets: {listed}."
