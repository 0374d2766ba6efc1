"""Table 3: the neural learner against two-stage methods on the movie reviews."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import LLE, Laplacian, Transfer
from el_keras.evaluation.protocol import Known, score
from el_keras.evaluation.rivals import paper_split, untied, validation_error
from el_keras.evaluation.runner import Record, Study, fingerprint
from el_keras.evaluation.spectral import spectral_embedding
from el_keras.nn.forward import forward, initial_weights
from el_keras.sources.graph import Graph, row_normalized

from .hinge_trainer import HingeTrainer
from .inputs import ReviewInputs, gensim_models

DIMENSIONS = (20, 50, 100, 300)
TWO_STAGE = ("lle", "lae", "googlenews", "doc2vec", "word2vec")


@dataclass(frozen=True)
class Protocol:
    depths: Sequence[int] = (0, 1, 2, 4)
    units: int = 128
    learning_rate: float = 0.005
    max_steps: int = 500
    stop_accuracy: float = 0.99
    lambda2: Sequence[float] = (0.001, 0.01, 0.1, 1, 5, 10, 15)
    # For the transfer stage from Word2Vec, which is only el-lle's start. Adam moves a coordinate by about
    # 0.005 a step, so at 1 already it stays within 0.0025 of its anchor: larger values add nothing.
    word2vec_lambda2: Sequence[float] = (0.001, 0.01, 0.1, 1)
    # The LLE stage is scored on validation after 1, 2, 4, ... steps, up to this many.
    smoothing_steps: int = 32
    # From a random start a small lambda2 never smooths, and a linear model needs longer.
    random_lambda2: Sequence[float] = (0.1, 1, 10)
    random_steps: int = 64
    random_linear_steps: int = 256


@dataclass(frozen=True)
class Fitted:
    inputs: np.ndarray  # the vector of every review
    weights: list[np.ndarray]
    chosen: dict[str, Any]

    @property
    def scores(self) -> np.ndarray:
        return forward(self.weights, self.inputs)[:, 0]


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
        learner = _Learner(self, known, seed)
        fitted: Iterator[tuple[str, int, Fitted]]
        if method == "el-lle-random":
            fitted = (
                (method, depth, learner.from_noise(p, depth)) for p, depth in product(self.dimensions, depths)
            )
        elif method.startswith("el-"):
            fitted = self._transfer_fits(learner, methods)
        else:
            fitted = (
                (method, depth, learner.two_stage(table, depth))
                for table in self._features(method)
                for depth in depths
            )
        for name, depth, fit in fitted:
            yield name, fit.inputs.shape[1], depth, fit.scores, fit.chosen

    def _transfer_fits(self, learner: _Learner, methods: list[str]) -> Iterator[tuple[str, int, Fitted]]:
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
        kind = method.removeprefix("two-stage-")
        if kind in ("lle", "lae"):
            return [self._eigenvectors[kind][:, :p] for p in self.dimensions]
        if kind == "doc2vec":
            return list(self.inputs.doc2vec.values())
        if kind == "bag-of-words":  # a hidden layer on counts is the learner without constraint (26)
            return [self.inputs.counts.astype(np.float32).toarray()]
        tables = [self.inputs.pretrained] if kind == "googlenews" else self.inputs.word2vec.values()
        return [self.pooling @ words for words in tables]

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


class _Learner:
    """The ways to train on one split."""

    def __init__(self, study: Table3, known: Known, seed: int) -> None:
        self.study, self.protocol, self.known, self.seed = study, study.protocol, known, seed
        self._reviews = sparse.eye_array(len(study.targets), format="csr", dtype=np.float32)

    def two_stage(self, features: np.ndarray, depth: int) -> Fitted:
        # Equal samples are one sample of greater weight; a clique's eigenvector rows are all equal.
        labelled = np.column_stack([features[self.known.train.rows], self.known.train.targets[:, 0]]).astype(
            np.float32
        )
        keys = np.ascontiguousarray(labelled).view(f"V{4 * labelled.shape[1]}")[:, 0]
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        targets, weights = self.known.train.targets[:, 0][first], counts / counts.sum()
        start = self._start(features.shape[1], depth)
        trainer = self._trainer(
            features, self._reviews[self.known.train.rows[first]], targets, start, sample_weights=weights
        )
        steps = self._train(trainer, targets, counts)
        return Fitted(features, trainer.network_weights, {"steps": steps})

    def transfer(self, words: np.ndarray, depth: int, grid: Sequence[float]) -> Fitted:
        """Learn the word table under the transfer loss, with Adam as in the layer's ordinary use."""
        pooling, targets = self.study.pooling, self.known.train.targets[:, 0]
        used = np.unique(pooling[self.known.train.rows].indices)  # any other word stays at its anchor
        mixing, loss, fits = pooling[self.known.train.rows][:, used], Transfer(words[used]), []
        for lambda2 in grid:
            start = self._start(words.shape[1], depth)
            trainer = self._trainer(
                words[used], mixing, targets, start, loss=loss, lambda2=lambda2, table_adam=True
            )
            steps, table = self._train(trainer, targets, np.ones(len(targets))), words.copy()
            table[used] = trainer.table
            fits.append(
                Fitted(pooling @ table, trainer.network_weights, {"lambda2": lambda2, "steps": steps})
            )
        return min(fits, key=self._validation_error)

    def smooth(self, start: Fitted, grid: Sequence[float], longest: int) -> Fitted:
        """Algorithm 2 under LLE on the reviews' rows; lambda2 and the length are chosen on validation."""
        earlier = {f"transfer_{name}": value for name, value in start.chosen.items()}

        def candidates() -> Iterator[Fitted]:
            rows, targets = self._reviews[self.known.train.rows], self.known.train.targets[:, 0]
            for lambda2 in grid:
                trainer = self._trainer(
                    start.inputs,
                    rows,
                    targets,
                    start.weights,
                    loss=self.study.lle,
                    lambda2=lambda2,
                )
                for steps in range(1, longest + 1):
                    trainer.step()
                    if steps.bit_count() == 1:
                        yield Fitted(
                            trainer.table.copy(),
                            trainer.network_weights,
                            {"lambda2": lambda2, "steps": steps, **earlier},
                        )

        return min(candidates(), key=self._validation_error)

    def from_noise(self, dimension: int, depth: int) -> Fitted:
        noise = np.random.default_rng([self.seed, 1]).uniform(
            -0.05, 0.05, (len(self.study.targets), dimension)
        )
        longest = self.protocol.random_steps if depth else self.protocol.random_linear_steps
        return self.smooth(
            Fitted(noise, self._start(dimension, depth), {}), self.protocol.random_lambda2, longest
        )

    def _start(self, dimension: int, depth: int) -> list[np.ndarray]:
        return initial_weights([dimension, *[self.protocol.units] * depth, 1], self.seed)

    def _trainer(
        self,
        table: np.ndarray,
        mixing: sparse.csr_array,
        targets: np.ndarray,
        weights: list[np.ndarray],
        **options: Any,
    ) -> HingeTrainer:
        return HingeTrainer(table, mixing, targets, weights, self.protocol.learning_rate, **options)

    def _train(self, trainer: HingeTrainer, targets: np.ndarray, counts: np.ndarray) -> int:
        for steps in range(1, self.protocol.max_steps + 1):
            if counts @ (trainer.step() * targets > 0) > self.protocol.stop_accuracy * counts.sum():
                return steps
        return self.protocol.max_steps

    def _validation_error(self, fit: Fitted) -> float:
        return validation_error(
            self.known, forward(fit.weights, fit.inputs[self.known.validation.rows])[:, 0]
        )
