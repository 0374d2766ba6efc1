"""Refuses a tuned fit that the memory cannot hold, before any of its work is done.

The estimate counts the large arrays that are held at one time. It errs low, so that no fit is refused which
would have run.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from scipy import sparse

from el_keras import _memory
from el_keras.priors.base import LARGEST_BLOCK
from el_keras.selection.parts import smoothed_width
from el_keras.selection.samples import Samples
from el_keras.sources.features import Features
from el_keras.sources.graph import Graph

_PER_LINK = 64  # bytes: the graph, and its scaled copies for the parts
_PER_CELL = 16  # the table, and a copy in double precision while its columns are grouped
_PER_SCORE = 24  # of each item and output: the scores, their dual, and the embedding
_PER_HELD_SCORE = 48  # of each sample and output: the targets, the trials, and the calibration
_PER_CHARACTER = 10  # the texts, their tokens and their bags
_SMOOTHED_VIEWS = 6


class Need(NamedTuple):
    size: float  # in bytes
    what: str
    remedy: str


def require_for_sources(sources: Sequence[Any], items: int, samples: Samples) -> None:
    graphs = [source for source in sources if isinstance(source, Graph)]
    tables = [source.table for source in sources if isinstance(source, Features)]
    links = sum(graph.weights.nnz for graph in graphs)
    cells = sum(table.nnz if sparse.issparse(table) else table.size for table in tables)
    averaged = len(graphs) * sum(min(table.shape[1], smoothed_width(items)) for table in tables)
    needs = [
        Need(_PER_LINK * links, "the links", "keep each item's strongest links, or fit a part of the graph"),
        Need(_PER_CELL * cells, "the attributes", "give fewer columns, or a sparse matrix if most are zero"),
        Need(4 * _SMOOTHED_VIEWS * items * averaged, "the attributes over links", "give fewer sources"),
    ]
    _require(needs, items, samples)


def require_for_texts(texts: Sequence[str], samples: Samples) -> None:
    need = Need(_PER_CHARACTER * sum(map(len, texts)), "the texts", "give fewer of the unlabelled ones")
    _require([need], len(texts), samples)


def _require(needs: Sequence[Need], items: int, samples: Samples) -> None:
    labels, outputs = samples.targets.shape
    scores = outputs * (_PER_SCORE * items + _PER_HELD_SCORE * labels)
    needs = [
        *needs,
        Need(
            scores, f"the scores of {outputs:,} outputs", "merge rare classes, or fit a few labels at a time"
        ),
        # The block and its factor. More labels than that take conjugate gradients, which hold neither.
        Need(
            8 * labels**2 * (labels <= LARGEST_BLOCK), "all pairs of labels", "fit on a sample of the labels"
        ),
    ]
    largest = max(needs)
    _memory.require(
        sum(need.size for need in needs),
        f"A fit of {items:,} items with {labels:,} labels",
        f"{largest.what} take {largest.size / 1e9:,.1f} GB of that, so {largest.remedy}",
    )
