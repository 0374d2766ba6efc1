"""The linear kernel of pretrained vectors, as model files of versions 1 and 2 hold it."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from el_keras import _checks
from el_keras.data.items import Items
from el_keras.losses.covariance import CovarianceLoss
from el_keras.losses.transfer import Transfer
from el_keras.priors.base import Prior


class Similarity(CovarianceLoss):
    """K = V V' + ridge * I, for pretrained vectors V that are centred and scaled to a mean length of one."""

    def __init__(self, vectors: Any, ids: Any = None, ridge: float = 0.01) -> None:
        self._source = vectors if isinstance(vectors, Transfer) else Transfer(vectors, ids)
        self.item_set, self.ridge = self._source.item_set, _checks.positive("ridge", ridge)

    @cached_property
    def covariance(self) -> Prior:
        features = self._source.vectors.astype(np.float64)
        known = features.any(axis=1)
        if known.any():
            features[known] -= features[known].mean(axis=0)
            features /= np.sqrt(np.sum(features**2) / known.sum()) or 1.0
        return _Gram(features, self.ridge, self.item_set)

    def coupling(self) -> sparse.csr_array:
        return self._source.coupling()

    def widened(self, items: Items) -> Similarity:
        return Similarity(self._source.widened(items), ridge=self.ridge)

    def get_config(self) -> dict[str, Any]:
        return {"vectors": self._source, "ridge": self.ridge}


class _Gram(Prior):
    def __init__(self, features: np.ndarray, ridge: float, items: Items) -> None:
        self._features, self.ridge, self.item_set = features, ridge, items

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        wanted = slice(None) if rows is None else rows
        return self._features[wanted] @ (self._features.T @ weights) + self.ridge * weights[wanted]

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._features[rows] @ self._features[columns].T + self.ridge * (rows[:, None] == columns)
