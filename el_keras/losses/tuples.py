"""What the losses on a sparse hyperlink tensor share: tuples of rows, each with a weight."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from el_keras.data.items import Items, as_list
from el_keras.losses.base import EmbeddingLoss


class TupleLoss(EmbeddingLoss):
    def __init__(self, tuples: Any, weights: Any, ids: Any) -> None:
        listed = [as_list(each) for each in (tuples.to_numpy() if hasattr(tuples, "columns") else tuples)]
        lengths = sorted({len(each) for each in listed})
        if len(lengths) != 1 or lengths[0] < 2:
            raise ValueError(f"Expected tuples of one length, at least 2; received lengths {lengths}.")
        flat = [item for each in listed for item in each]
        if ids is None and all(type(item) is int and item >= 0 for item in flat):
            ids = max(flat) + 1
        if isinstance(ids, int | np.integer):
            self.item_set = Items(int(ids))
        else:
            ids = as_list(dict.fromkeys(flat) if ids is None else ids)
            self.item_set = Items(len(ids), ids)
        self._tuples = self.item_set.rows(flat).reshape(len(listed), -1)
        self.weights = np.ones(len(listed)) if weights is None else np.array(weights, dtype=np.float64)
        if self.weights.shape != (len(listed),):
            raise ValueError(
                f"Expected {len(listed)} weights, one a tuple; received shape {self.weights.shape}."
            )
        if not np.all(np.isfinite(self.weights) & (self.weights >= 0)):
            raise ValueError(
                "Weights must be finite and at least 0; received a NaN, infinite or negative one."
            )

    @abstractmethod
    def value_and_gradient(self, embedding: np.ndarray) -> tuple[float, np.ndarray]: ...

    @abstractmethod
    def _options(self) -> dict[str, Any]: ...

    def value(self, embedding: np.ndarray) -> float:
        return self.value_and_gradient(self._checked(embedding))[0]

    def gradient(self, embedding: np.ndarray) -> np.ndarray:
        return self.value_and_gradient(self._checked(embedding))[1]

    def _picker(self, coefficients: Iterable[float]) -> sparse.csr_array:
        """The matrix whose row t, times X, combines the vectors of tuple t with these coefficients."""
        number, length = self._tuples.shape
        entries = (
            np.tile(list(coefficients), number),
            (np.repeat(np.arange(number), length), self._tuples.ravel()),
        )
        picker = sparse.csr_array(entries, shape=(number, len(self.item_set)), dtype=np.float64)
        picker.eliminate_zeros()
        return picker

    def coupling(self) -> sparse.csr_array:
        used, size = self._tuples[self.weights > 0], len(self.item_set)
        ends = used[:, :-1].ravel(), used[:, 1:].ravel()
        return sparse.csr_array((np.ones(len(ends[0])), ends), shape=(size, size))

    def widened(self, items: Items) -> EmbeddingLoss:
        rows = self.item_set.positions_in(items)[self._tuples]
        return self.from_config(
            {**self.get_config(), "rows": rows, "ids": items.ids if items.named else len(items)}
        )

    def get_config(self) -> dict[str, Any]:
        ids = self.ids if self.item_set.named else len(self.item_set)
        return {"rows": self._tuples, "weights": self.weights, "ids": ids, **self._options()}

    @classmethod
    def from_config(cls, state: dict[str, Any]) -> EmbeddingLoss:
        options = {name: value for name, value in state.items() if name != "rows"}
        names = range(state["ids"]) if isinstance(state["ids"], int) else state["ids"]
        return cls([[names[row] for row in rows] for rows in state["rows"].tolist()], **options)


def frequencies(tuples: Iterable[tuple[Any, ...]]) -> tuple[list[tuple[Any, ...]], np.ndarray]:
    """The distinct tuples, and the share of the whole that each makes up."""
    counts = Counter(tuples)
    return list(counts), np.array(list(counts.values())) / max(counts.total(), 1)
