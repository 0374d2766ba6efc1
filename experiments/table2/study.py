"""Table 2: the linear learner against two-stage methods on a labelled network."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from el_keras import LLE, Graph, Laplacian
from el_keras.evaluation.protocol import Known, score
from el_keras.evaluation.runner import Record, Study, fingerprint
from el_keras.linalg import row_normalized
from el_keras.losses.graph_loss import GraphLoss
from el_keras.solvers import ExactPath, Problem, Settings, Solution, solve

from ..datasets.graphs import Network
from ..rivals.paper import (
    PAPER_GRID,
    Chosen,
    choose,
    hinge_problem,
    paper_split,
    two_stage,
    untied,
    validation_error,
)
from ..rivals.spectral import spectral_embedding

DIMENSIONS = (5, 10, 50, 100, 200)
SOLVERS = ("bcd", "ibcd", "gd", "layer", "exact")
RIDGE = 0.01
MAX_STEPS = 3000
# The layer takes so many steps at each of these lengths, which are moves of a sample's score.
LAYER_STEPS = 40
LAYER_MOVES = [2.0**power for power in range(3, -9, -1)]
# Each move with beta's relative rate. A long move leaves scores on the wrong side by up to its length, and
# beta's gradient grows with them. At 0.5 / move a step takes about half of beta at most. A step that took all
# would end at beta = 0, X = 0, which is a fixed point.
LAYER_STAGES = [(move, min(move, 0.5 / move)) for move in LAYER_MOVES]
INTERCEPT_SPLITS = 5  # these also get an SVM with an intercept, which explains the paper's two-stage cells


def grid_pairs() -> list[dict[str, float]]:
    """One (lambda1, lambda2) for each of the grid's 61 products, the most even, from weak to strong."""
    return [
        {"lambda1": float(PAPER_GRID[total // 2]), "lambda2": float(PAPER_GRID[total - total // 2])}
        for total in range(2 * len(PAPER_GRID) - 1)
    ]


def choose_penalties(problem: Problem, known: Known) -> Chosen:
    """Tune on the exact optimum of the reduced problem."""
    path = ExactPath(problem)

    def optimal_scores(lambda1: float, lambda2: float) -> np.ndarray:
        point = path.point(lambda1, lambda2)
        return path.reduced.everywhere(point.fit) if point.norm else np.zeros(len(problem.loss.ids))

    scores, chosen = choose(known, ((optimal_scores(**pair), pair) for pair in grid_pairs()))
    return scores, {**chosen, "optimum": path.point(chosen["lambda1"], chosen["lambda2"]).objective}


def _solved(problem: Problem, solver: str, seed: int) -> Solution:
    if solver == "layer":
        from .by_layer import solve_by_layer  # it loads TensorFlow, which only the workers need

        return solve_by_layer(problem, LAYER_STAGES, LAYER_STEPS)
    return solve(problem, solver, Settings(max_iter=MAX_STEPS, seed=seed))


class Table2(Study):
    def __init__(
        self, name: str, network: Network, label: int, dimensions: Sequence[int] = DIMENSIONS
    ) -> None:
        self.name, self.network, self.label, self.dimensions = name, network, label, list(dimensions)
        self.targets = network.targets(label)
        self._eigenvectors: dict[str, np.ndarray] = {}

    @property
    def groups(self) -> list[list[str]]:
        rows = [
            ([f"el-{solver}-{loss}" for solver in SOLVERS], [f"two-stage-{loss}"]) for loss in ("lle", "lae")
        ]
        return [group for pair in rows for group in pair] + [["constant"]]

    def settings(self) -> dict[str, Any]:
        return {
            "data": self.network.title,
            "data_fingerprint": fingerprint(self.network.graph.weights, self.network.groups),
            "label": self.label,
            "dimensions": self.dimensions,
            "grid": [float(f"{value:.6g}") for value in PAPER_GRID],
            "ridge": RIDGE,
            "max_steps": MAX_STEPS,
        }

    def stored_as(self, method: str) -> str:
        return (
            f"{method}-{fingerprint(LAYER_STAGES, LAYER_STEPS)}" if method.startswith("el-layer") else method
        )

    @cached_property
    def losses(self) -> dict[str, GraphLoss]:
        graph = self.network.graph
        return {"lle": LLE(graph, RIDGE), "lae": Laplacian(Graph(row_normalized(graph.weights)), RIDGE)}

    def run(self, split: int, methods: list[str]) -> Iterator[Record]:
        known, test = paper_split(self.targets, split)
        started = time.process_time()
        for method, dimensions, scores, details in self.fits(known, methods, split):
            figures = score(test, untied(known, scores))
            if "scores_with_intercept" in details:
                other = untied(known, details.pop("scores_with_intercept"))
                details["error_with_intercept"] = score(test, other)["error"]
            seconds = round((time.process_time() - started) / len(dimensions), 4)
            for p in dimensions:
                yield {
                    "method": method,
                    "p": p,
                    "depth": 0,
                    "split": split,
                    **figures,
                    **details,
                    "seconds": seconds,
                }
            started = time.process_time()

    def fits(
        self, known: Known, methods: list[str], seed: int
    ) -> Iterator[tuple[str, list[int], np.ndarray, dict[str, Any]]]:
        """(method, the dimensions that the fit stands for, a score for every item, what was chosen)."""
        if methods == ["constant"]:
            yield "constant", self.dimensions, np.zeros(len(self.targets)), {}
            return
        kind = methods[0].rsplit("-", 1)[1]
        loss = self.losses[kind]
        if methods[0].startswith("two-stage"):
            if kind not in self._eigenvectors:
                self._eigenvectors[kind] = spectral_embedding(loss, max(self.dimensions))
            for p in self.dimensions:
                features = np.ascontiguousarray(self._eigenvectors[kind][:, :p])
                scores, chosen = two_stage(features, known, balanced=kind == "lae")
                chosen["embedding_loss"] = loss.value(features)
                if self.name == "table2" and seed < INTERCEPT_SPLITS:
                    chosen["scores_with_intercept"] = two_stage(features, known, intercept=True)[0]
                yield methods[0], [p], scores, chosen
            return
        problem = hinge_problem(loss, known)
        chosen = choose_penalties(problem, known)[1]
        problem = replace(problem, lambda1=chosen["lambda1"], lambda2=chosen["lambda2"])
        for method in methods:
            solution = _solved(problem, method.split("-")[1], seed)
            scores = solution.scores(np.arange(len(self.targets)))
            outcome = {
                "validation_error": validation_error(known, scores[known.validation.rows]),
                "embedding_loss": loss.value(solution.embedding),
                "objective": solution.objective,
                "converged": bool(solution.converged),
            }
            yield method, self.dimensions, scores, {**chosen, **outcome}
