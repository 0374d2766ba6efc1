"""Table 3's result folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras.evaluation.report import Document, Table, extent, paired_difference, write_results
from el_keras.evaluation.runner import Run

from ..beside_paper import (
    CELL,
    FAR,
    far_cells,
    grid_table,
    grid_tables,
    plot_beside,
    summary_beside,
    with_error,
)
from ..splitters import FULL_SPLITS
from .inputs import NEGATIVE_THRESHOLD, POSITIVE_THRESHOLD

# Of the distance between the published table and the paper's. The checks that they name used the
# validation parts of splits 100 to 102.
_TIED = (
    "We found no certain cause. With hidden layers our networks find the two cliques, for an error near "
    "0.35; where the paper's is near 0.5, its own seem not to. Nearly all eigenvalues tie, so the "
    "eigenvectors are an arbitrary basis, but that does not explain it: on shuffled reviews NumPy's own "
    "basis does as well on validation as our random one (p = 20 and 300, depths 1 and 2). At depth 0 the "
    "basis moves the error by up to 0.11, either way."
)
_CAUSES = {
    "el-lle": (
        "It starts from a transfer model, and the length of its LLE stage is chosen on validation, so it "
        "loses little of that model's accuracy. Below the largest p it also gains from our better Word2Vec "
        "vectors."
    ),
    "el-googlenews": "Its two-stage twin is better than the paper's too; see two-stage-googlenews.",
    "two-stage-lle": _TIED,
    "two-stage-lae": "As for two-stage-lle.",
    "two-stage-googlenews": (
        "We found no certain cause. The paper used the full model, which we could not run. Its vectors are "
        "longer than the sample's, but tripling ours did no harm on validation. Stopping training early did, "
        "and the paper's standard error of 0.013 at depth 0 points to unsteady training."
    ),
    "two-stage-doc2vec": (
        "The paper does not give gensim's settings. We train for 20 epochs. With 5, Word2Vec's default, both "
        "kinds of vectors lost about as much on validation as these gaps (p = 50, depths 0 and 1)."
    ),
    "two-stage-word2vec": "As for two-stage-doc2vec.",
    "bag-of-words": (
        "We found no cause. Our vocabulary is larger than the paper's 3,799 words, but the paper's errors "
        "are above even those of counting positive against negative words (lexicon-rule in the "
        "comparison). Short training does not explain it: at depth 1, one step already does better on "
        "validation."
    ),
}
_PROTOCOL = (
    "Training. Every network is a Keras model on ConstrainedEmbedding, trained by fit with "
    "EmbeddingProjection; in a two-stage row the layer is frozen. Training stops once its accuracy passes "
    "0.99, or after 500 steps. The word table takes Adam's step and then the proximal step, and a word "
    "without a pretrained vector is anchored at zero. Three shortcuts save time: TensorFlow's own kernel "
    "for Adam, no gradient for samples beyond the margin, and a linear head applied before the pooling. The "
    "tests compare the result with a plain Keras model's. The two can still part when rounding puts a sample "
    "on the other side of a ReLU's or the hinge's kink.",
    "The grids. The LLE stage of el-lle takes 1, 2, 4, ... or 32 steps, chosen on validation with lambda2. "
    "Its start from Word2Vec has lambda2 = 0.001, 0.01, 0.1 or 1. At 1 the words already stay within 0.0025 "
    "of their anchors, so larger values are left out. el-lle-random tries lambda2 = 0.1, 1 and 10, for up to "
    "64 steps, or 256 at depth 0.",
    "The tuned rows try decoupled weight decays from 0 to 30. They are scored on validation after 8, 16, 24, "
    "32, 48, ... steps, until the hinge loss there has twice failed to fall. If no fit has then beaten the "
    "constant on validation, all run to 500 steps. That rule reads validation only, but an outlying standard "
    "error of the test error prompted it, so it is not blind to the test labels.",
    "The two-stage inputs. gensim trains on the shuffled reviews, without labels. Among tied eigenvalues, "
    "the eigenvectors are a seeded random rotation. A solver's own basis follows the order of the reviews, "
    "which are sorted by label, and so would leak the test labels.",
)


def write_table3(folder: Path, run: Run, pretrained_dimension: int) -> Document:
    summary, settings = summary_beside(run.records, "table3"), run.details["settings"]
    positive, negative, isolated = settings["cliques"]
    parts = [
        f"{extent(run, FULL_SPLITS)} Pretrained vectors: {settings['vectors']}, which cover "
        f"{settings['words_covered']:,} of the {settings['lexicon_words']:,} lexicon words in the reviews "
        f"and {settings['occurrences_covered']:.1%} of their occurrences. Depth is the number of hidden "
        "layers.",
        *grid_tables(summary, "depth"),
        *_twins(run.records, pretrained_dimension),
        *_tuning(run.records, settings),
        *_against_paper(run.records, summary),
        f"The graph is two cliques: the {positive} reviews whose positive words outnumber the negative by "
        f"more than {POSITIVE_THRESHOLD}, and the {negative} whose negative words lead by more than "
        f"{NEGATIVE_THRESHOLD}; {isolated} reviews are isolated. The paper read these thresholds off a plot "
        "of all labels, test labels included (the authors' script uses 14 and 6), so the rows that use the "
        "graph are slightly favoured.",
        "el-googlenews learns the word table under the transfer loss. el-lle starts from such a model, of "
        "GoogleNews at the largest p and of Word2Vec trained on the reviews below it, and then smooths the "
        "reviews' rows under LLE. el-lle-random starts from noise, and shows what the graph alone gives.",
        *_PROTOCOL,
    ]
    document = Document("Table 3: sentiment of movie reviews", parts)
    write_results(folder, run, summary, document, plot_beside(summary, "depth", plot_title(run.details)))
    return document


def plot_title(details: dict[str, Any]) -> str:
    return f"Table 3 over {details['splits']} splits, with {details['settings']['vectors']}"


def _twins(records: pd.DataFrame, pretrained_dimension: int) -> Iterator[Table]:
    cells = dict(list(records.groupby(CELL, sort=False)))
    for suffix, which in (("", "as in the paper, untuned"), ("-tuned", "tuned")):
        rows = []
        for (method, p, depth), part in cells.items():
            twin = f"two-stage-{'googlenews' if p == pretrained_dimension else 'word2vec'}{suffix}"
            if method in ("el-lle", "el-googlenews") and (twin, p, depth) in cells:
                gap = with_error(*paired_difference(part, cells[twin, p, depth]), "+")
                rows.append({"method": f"{method} minus {twin}", "p": p, "depth": depth, "gap": gap})
        if rows:
            caption = (
                f"Each EL cell minus its two-stage twin, {which}: paired by split (standard error); below "
                "zero, EL is ahead"
            )
            yield grid_table(pd.DataFrame(rows), "depth", caption, lambda row: row.gap)


def _tuning(records: pd.DataFrame, settings: dict[str, Any]) -> Iterator[str]:
    if "weight_decay" in records:
        tuned, decays = records.dropna(subset="weight_decay"), settings["weight_decay"]
        strongest = (tuned["weight_decay"] == max(decays)).mean()
        longest = (tuned["steps"] == max(settings["twin_steps"])).mean()
        yield (
            "The paper's learner chooses lambda2 on validation, and its two-stage rivals choose nothing. The "
            f"rows that end in -tuned are ours. They choose among {len(decays)} weight decays, as the "
            f"learner does among {len(settings['lambda2'])} values of lambda2, and also their number of "
            f"steps. The largest decay won in {strongest:.0%} of their fits, and the most steps in "
            f"{longest:.0%}."
        )


def _against_paper(records: pd.DataFrame, summary: pd.DataFrame) -> Iterator[str | Table]:
    ours = summary[summary["method"].str.startswith("el-") & summary["paper_error"].notna()]
    if len(ours):
        worst = ours.loc[(ours["error"] - ours["paper_error"]).idxmax()]
        yield (
            f"Of the EL cells, {worst['method']} at p = {worst['p']} and depth {worst['depth']} does worst "
            f"against the paper: ours minus theirs is {worst['error'] - worst['paper_error']:+.3f}."
        )
    rows = [
        [str(method), str(len(part)), f"{gaps.min():+.3f} to {gaps.max():+.3f}", _CAUSES[str(method)]]
        for method, part in far_cells(summary).groupby("method", sort=False)
        for gaps in [part["error"] - part["paper_error"]]
    ]
    if rows:
        yield Table(
            f"Cells more than {FAR} from the paper's",
            ["Method", "Cells", "Ours minus theirs"],
            [row[:3] for row in rows],
        )
        yield from (f"{row[0]}: {row[3]}" for row in rows)
