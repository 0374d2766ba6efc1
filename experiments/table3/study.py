"""Table 3: the neural learner against two-stage methods on the movie reviews."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras import LLE, Laplacian
from el_keras.evaluation.protocol import Known, score
from el_keras.evaluation.runner import Record, Study, fingerprint
from el_keras.linalg import row_normalized
from el_keras.sources.graph import Graph

from ..rivals.paper import paper_split, untied, validation_error
from ..rivals.spectral import spectral_embedding
from .inputs import ReviewInputs, gensim_models
from .protocol import Protocol

if TYPE_CHECKING:
    from .learner import Fitted, Learner

DIMENSIONS = (20, 50, 100, 300)
TWO_STAGE = ("lle", "lae", "googlenews", "doc2vec", "word2vec", "googlenews-tuned", "word2vec-tuned")


class Table3(Study):
    name = "table3"

    def __init__(self, inputs: ReviewInputs, targets: np.ndarray, protocol: Protocol | None = None) -> None:
        self.inputs, self.targets, self.protocol = inputs, targets, protocol or Protocol()
        self.dimensions = inputs.dimensions

    @property
    def groups(self) -> list[list[str]]:
        alone = ["el-lle-random", *(f"two-stage-{kind}" for kind in TWO_STAGE), "bag-of-words", "constant"]
        return [["el-lle", "el-googlenews"], *([method] for method in alone)]

    def settings(self) -> dict[str, Any]:
        labels = fingerprint(self.targets, self.inputs.cliques)
        return {**self.inputs.details, "labels_fingerprint": labels, **vars(self.protocol)}

    def stored_as(self, method: str) -> str:
        tables = [getattr(self.inputs, kind)[p] for kind, p in gensim_models(method, self.dimensions)]
        return f"{method}-{fingerprint(*tables)}" if tables else method

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        known, test = paper_split(self.targets, split)
        started = time.process_time()
        for method, p, depth, scores, chosen in self.fits(known, methods, split):
            figures = score(test, untied(known, scores))
            chosen = {**chosen, "validation_error": validation_error(known, scores[known.validation.rows])}
            seconds = round(time.process_time() - started, 3)
            yield {
                "method": method,
                "p": p,
                "depth": depth,
                "split": split,
                **figures,
                **chosen,
                "seconds": seconds,
            }
            started = time.process_time()

    def fits(
        self, known: Known, methods: list[str], seed: int
    ) -> Iterator[tuple[str, int, int, np.ndarray, dict[str, Any]]]:
        """(method, p, depth, a score for every review, what was chosen)."""
        method, depths = methods[0], self.protocol.depths
        if method == "constant":
            yield from ((method, 0, depth, np.zeros(len(self.targets)), {}) for depth in depths)
            return
        from .learner import Learner  # it loads TensorFlow, which only the workers need

        learner = Learner(self, known, seed)
        fitted: Iterator[tuple[str, int, Fitted]]
        if method == "el-lle-random":
            fitted = (
                (method, depth, learner.from_noise(p, depth)) for p, depth in product(self.dimensions, depths)
            )
        elif method.startswith("el-"):
            fitted = self._transfer_fits(learner, methods)
        else:
            train = learner.tuned_two_stage if method.endswith("-tuned") else learner.two_stage
            fitted = (
                (method, depth, train(table, depth)) for table in self._features(method) for depth in depths
            )
        for name, depth, fit in fitted:
            yield name, fit.inputs.shape[1], depth, fit.scores, fit.chosen

    def _transfer_fits(self, learner: Learner, methods: list[str]) -> Iterator[tuple[str, int, Fitted]]:
        pretrained = self.inputs.pretrained
        starts = {p: self.inputs.word2vec[p] for p in self.dimensions[:-1] if "el-lle" in methods}
        starts[pretrained.shape[1]] = pretrained
        for words, depth in product(starts.values(), self.protocol.depths):
            grid = self.protocol.lambda2 if words is pretrained else self.protocol.word2vec_lambda2
            transfer = learner.transfer(words, depth, grid)
            if words is pretrained and "el-googlenews" in methods:
                yield "el-googlenews", depth, transfer
            if "el-lle" in methods:
                yield (
                    "el-lle",
                    depth,
                    learner.smooth(transfer, self.protocol.lambda2, self.protocol.smoothing_steps),
                )

    def _features(self, method: str) -> list[np.ndarray]:
        kind = method.removeprefix("two-stage-").removesuffix("-tuned")
        if kind in ("lle", "lae"):
            return [self._eigenvectors[kind][:, :p] for p in self.dimensions]
        if kind == "doc2vec":
            return list(self.inputs.doc2vec.values())
        if kind == "bag-of-words":  # a hidden layer on counts is the learner without constraint (26)
            return [self.inputs.counts.astype(np.float32).toarray()]
        if kind == "googlenews":
            return [self.pooling @ self.inputs.pretrained]
        return [self.pooling @ self.inputs.word2vec[p] for _, p in gensim_models(method, self.dimensions)]

    @cached_property
    def pooling(self) -> sparse.csr_array:
        """B, which averages a review's lexicon words. A review without any is the zero vector."""
        return row_normalized(self.inputs.counts).astype(np.float32)

    @cached_property
    def lle(self) -> LLE:
        return LLE(self.inputs.graph())

    @cached_property
    def _eigenvectors(self) -> dict[str, np.ndarray]:
        losses = {"lle": self.lle, "lae": Laplacian(Graph(row_normalized(self.lle.graph.weights)))}
        return {
            kind: spectral_embedding(loss, self.dimensions[-1]).astype(np.float32)
            for kind, loss in losses.items()
        }
