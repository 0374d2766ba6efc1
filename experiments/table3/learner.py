"""The ways in which Table 3 trains on one split."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from el_keras import Transfer
from el_keras.estimators.network import initial_weights
from el_keras.evaluation.protocol import Known
from el_keras.model.predictor import forward

from ..rivals.paper import validation_error
from .network import BAGS, FROZEN, ROWS, Network, get_network, whole_batch

if TYPE_CHECKING:
    from .study import Table3


@dataclass(frozen=True)
class Fitted:
    inputs: np.ndarray  # the vector of every review
    weights: list[np.ndarray]
    chosen: dict[str, Any]

    @property
    def scores(self) -> np.ndarray:
        return forward(self.weights, self.inputs)[:, 0]


class _Choice:
    """Keeps the fit of least validation error, the first on a tie."""

    best: Fitted

    def __init__(self, known: Known) -> None:
        self._known, self._least = known, np.inf

    def offer(self, fit: Fitted) -> float:
        """Returns the fit's hinge loss on validation."""
        validation = self._known.validation
        scores = forward(fit.weights, fit.inputs[validation.rows])[:, 0]
        if (error := validation_error(self._known, scores)) < self._least:
            self.best, self._least = fit, error
        return float(np.maximum(1 - validation.targets[:, 0] * scores, 0).mean())

    def beats_constant(self) -> bool:
        signs = self._known.validation.targets[:, 0]
        return bool(self._least < min(np.mean(signs > 0), np.mean(signs < 0)))


class Learner:
    def __init__(self, study: Table3, known: Known, seed: int) -> None:
        self.study, self.protocol, self.known, self.seed = study, study.protocol, known, seed
        self._targets = known.train.targets[:, 0]

    def two_stage(self, features: np.ndarray, depth: int) -> Fitted:
        """The paper's rival: a network on fixed features, with nothing to choose."""
        # Equal samples are one sample of greater weight; a clique's eigenvector rows are all equal.
        labelled = np.column_stack([features[self.known.train.rows], self._targets]).astype(np.float32)
        keys = np.ascontiguousarray(labelled).view(f"V{4 * labelled.shape[1]}")[:, 0]
        _, first, counts = np.unique(keys, return_index=True, return_counts=True)
        batches = whole_batch(self.known.train.rows[first], self._targets[first], counts / counts.sum())
        network, fit = self._network(FROZEN, features, self._first_head(features, depth))
        ended: list[int] = []
        fit(batches, [self.protocol.max_steps], ended.append, stop_accuracy=self.protocol.stop_accuracy)
        return Fitted(features, network.head, {"steps": ended[0]})

    def tuned_two_stage(self, features: np.ndarray, depth: int) -> Fitted:
        """The same with its weight decay and its length chosen on validation."""
        network, fit = self._network(FROZEN, features, self._first_head(features, depth))
        choice = _Choice(self.known)

        def look(decay: float, patience: float, risks: list[float], steps: int) -> bool:
            risks.append(
                choice.offer(Fitted(features, network.head, {"weight_decay": decay, "steps": steps}))
            )
            return len(risks) - 1 - int(np.argmin(risks)) >= patience

        # A linear head may rest at the constant prediction for longer than the patience lasts.
        for patience in (self.protocol.patience, np.inf):
            for decay in self.protocol.weight_decay:
                fit(
                    self._rows,
                    self.protocol.twin_steps,
                    partial(look, decay, patience, []),
                    weight_decay=decay,
                )
            if choice.beats_constant():
                break
        return choice.best

    def transfer(self, words: np.ndarray, depth: int, grid: Sequence[float]) -> Fitted:
        """Learn the word table under the transfer loss, with Adam as in the layer's ordinary use."""
        network, fit = self._network(BAGS, words, self._first_head(words, depth))
        choice, loss, protocol = _Choice(self.known), Transfer(words.astype(np.float32)), self.protocol

        def look(lambda2: float, steps: int) -> None:
            chosen = {"lambda2": lambda2, "steps": steps}
            choice.offer(Fitted(self.study.pooling @ network.table, network.head, chosen))

        for lambda2 in grid:
            options = {"loss": loss, "lambda2": lambda2, "stop_accuracy": protocol.stop_accuracy}
            fit(self._bags, [protocol.max_steps], partial(look, lambda2), **options)
        return choice.best

    def smooth(self, start: Fitted, grid: Sequence[float], longest: int) -> Fitted:
        """Algorithm 2 under LLE on the reviews' rows; lambda2 and the length are chosen on validation."""
        network, fit = self._network(ROWS, start.inputs, start.weights)
        choice = _Choice(self.known)
        earlier = {f"transfer_{name}": value for name, value in start.chosen.items()}
        pauses = [2**power for power in range(longest.bit_length())]

        def look(lambda2: float, steps: int) -> None:
            choice.offer(Fitted(network.table, network.head, {"lambda2": lambda2, "steps": steps, **earlier}))

        for lambda2 in grid:
            fit(self._rows, pauses, partial(look, lambda2), loss=self.study.lle, lambda2=lambda2)
        return choice.best

    def from_noise(self, dimension: int, depth: int) -> Fitted:
        random = np.random.default_rng([self.seed, 1])
        noise = random.uniform(-0.05, 0.05, (len(self.study.targets), dimension))
        longest = self.protocol.random_steps if depth else self.protocol.random_linear_steps
        start = Fitted(noise, self._first_head(noise, depth), {})
        return self.smooth(start, self.protocol.random_lambda2, longest)

    @cached_property
    def _rows(self) -> Any:
        return whole_batch(self.known.train.rows, self._targets)

    @cached_property
    def _bags(self) -> Any:
        return whole_batch(self.study.pooling[self.known.train.rows], self._targets)

    def _first_head(self, table: np.ndarray, depth: int) -> list[np.ndarray]:
        return initial_weights([table.shape[1], *[self.protocol.units] * depth, 1], self.seed)

    def _network(
        self, kind: str, table: np.ndarray, head: list[np.ndarray]
    ) -> tuple[Network, Callable[..., None]]:
        """A network of this shape, and its `fit` from these weights."""
        network = get_network(kind, len(table), (table.shape[1], *(len(bias) for bias in head[1::2])))
        start = [table.astype(np.float32, copy=False), *head]
        return network, partial(network.fit, start, learning_rate=self.protocol.learning_rate)
