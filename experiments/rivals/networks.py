"""Graph networks from PyTorch Geometric's layers, and their training. Needs the extra `gnn`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import nn
from torch_geometric.nn import APPNP, GCNConv, SAGEConv

from el_keras.data.labels import REGRESSION, Labels
from el_keras.evaluation.search import Model

RATE, MAX_EPOCHS, STRIDE = 0.01, 1000, 8  # a checkpoint follows every `STRIDE` epochs
NARROW = 32  # inputs with no more columns are a table of measurements


class Sparse:
    """A CSR matrix that keeps its transpose.

    PyTorch's own sparse product transposes anew in every backward pass, which takes over ten times as long.
    """

    def __init__(self, matrix: Any) -> None:
        matrix = sparse.csr_array(matrix, dtype=np.float32)
        places = sparse.csr_array(
            (np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape
        ).tocsc()
        self.shape, self.values, self.order = (
            matrix.shape,
            torch.tensor(matrix.data),
            torch.tensor(places.data),
        )
        self.by_row, self.by_column = (
            (torch.tensor(each.indices).long(), torch.tensor(each.indptr[:-1]).long())
            for each in (matrix, places)
        )
        self.transposed = self.values[self.order]

    def times(self, dense: torch.Tensor, scales: torch.Tensor | None = None) -> torch.Tensor:
        """`scales` multiply the stored entries first."""
        if scales is None:
            return _Product.apply(dense, self, self.values, self.transposed)
        values = self.values * scales
        return _Product.apply(dense, self, values, values[self.order])


def _weighted_sums(pattern: tuple[Any, Any], values: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    table = dense.detach().contiguous()
    return nn.functional.embedding_bag(pattern[0], table, pattern[1], mode="sum", per_sample_weights=values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, dense: Any, matrix: Sparse, values: Any, transposed: Any) -> torch.Tensor:
        context.back = partial(_weighted_sums, matrix.by_column, transposed)
        return _weighted_sums(matrix.by_row, values, dense)

    @staticmethod
    def backward(context: Any, slopes: torch.Tensor) -> tuple[Any, ...]:
        return context.back(slopes), None, None, None


def by_product(layer: Any) -> Any:
    """The layer, taking a normalised `Sparse` adjacency in place of its list of edges."""
    layer.propagate = lambda adjacency, x, **_: adjacency.times(x[0] if isinstance(x, tuple) else x)
    return layer


class Network(nn.Module):
    """An input layer, `depth` steps of the given kind, and an output layer.

    - gcn: Kipf and Welling 2017. The input and output layers are its first and last convolutions.
    - residual-gcn, sage (Hamilton, Ying and Leskovec 2017): with batch normalisation and skip connections.
    - appnp: Gasteiger, Bojchevski and Günnemann 2019. The steps propagate a perceptron's output.
    - mlp: no links; the base of Correct and Smooth.
    """

    def __init__(
        self, kind: str, inputs: int, outputs: int, depth: int, width: int, dropout: float, alpha: float = 0.1
    ) -> None:
        super().__init__()
        self.kind, self.depth, self.dropout, self.random = kind, depth, dropout, np.random.default_rng(0)
        width = outputs if kind == "gcn" and depth == 1 else width
        self.first = nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, width)))
        self.bias = nn.Parameter(torch.zeros(width))
        self.last = nn.Linear(width, outputs)
        steps: list[Any]
        if kind == "gcn":
            sizes = [*[width] * (depth - 2), outputs][: depth - 1]
            steps = [by_product(GCNConv(width, size, normalize=False)) for size in sizes]
        elif kind == "appnp":
            steps = [by_product(APPNP(depth, alpha, normalize=False))]
        elif kind == "mlp":
            steps = [nn.Linear(width, width) for _ in range(depth - 1)]
        else:
            layer = SAGEConv if kind == "sage" else partial(GCNConv, normalize=False)
            steps = [by_product(layer(width, width)) for _ in range(depth)]
            self.norms = nn.ModuleList(nn.BatchNorm1d(width, track_running_stats=False) for _ in steps)
            self.skips = nn.ModuleList(nn.Linear(width, width) for _ in steps if kind != "sage")
        self.steps = nn.ModuleList(steps)

    def _kept(self, shape: Any) -> torch.Tensor:
        """A dropout mask. NumPy draws bytes several times faster than PyTorch draws its own mask."""
        dropped = round(256 * self.dropout)
        kept = self.random.integers(256, size=tuple(shape), dtype=np.uint8) >= dropped
        return torch.from_numpy(kept * np.float32(256 / (256 - dropped)))

    def _drop(self, x: torch.Tensor) -> torch.Tensor:
        return x * self._kept(x.shape) if self.training and self.dropout else x

    def forward(self, inputs: Sparse, adjacency: Sparse, noisy: bool) -> torch.Tensor:
        """Dropout reaches the inputs only if `noisy`: words can be spared, but not a table's few columns."""
        scales = self._kept(inputs.values.shape) if noisy and self.training and self.dropout else None
        x = inputs.times(self.first, scales)
        if self.kind == "gcn":
            x = adjacency.times(x) + self.bias
            for step in self.steps:
                x = step(self._drop(x.relu()), adjacency)
            return x
        x = x + self.bias
        if self.kind == "appnp":
            return self.steps[0](self.last(self._drop(x.relu())), adjacency)
        if self.kind == "mlp":
            for step in self.steps:
                x = step(self._drop(x.relu()))
            return self.last(self._drop(x.relu()))
        for number, (step, norm) in enumerate(zip(self.steps, self.norms, strict=True)):
            if self.kind == "sage":
                x = x + self._drop(norm(step(x, adjacency)).relu())
            else:
                x = self._drop(norm(step(x, adjacency) + self.skips[number](x)).relu())
        return self.last(x)


def train(
    kind: str, inputs: Sparse, adjacency: Sparse, samples: Labels, decay: float, **shape: Any
) -> Iterator[Model]:
    """Full-batch Adam. A checkpoint's scores are averaged with the earlier ones.

    A refit has no labels left to tell a good epoch from a bad one, and the average spares it the bad.
    """
    torch.set_num_threads(1)
    torch.manual_seed(0)
    regression = samples.kind == REGRESSION
    centre, spread = (samples.mean, samples.targets.std() or 1.0) if regression else (0.0, 1.0)
    outputs = samples.targets.shape[1] if regression else len(np.asarray(samples.classes))
    truth = (
        torch.tensor((samples.targets - centre) / spread).float()
        if regression
        else torch.tensor(samples.codes)
    )
    risk = nn.functional.mse_loss if regression else nn.functional.cross_entropy
    network, rows = Network(kind, inputs.shape[1], outputs, **shape), torch.tensor(samples.rows).long()
    optimiser = torch.optim.Adam(network.parameters(), RATE, weight_decay=decay, fused=True)
    noisy, average = inputs.shape[1] > NARROW, None
    for _ in range(MAX_EPOCHS // STRIDE):
        network.train()
        for _ in range(STRIDE):
            optimiser.zero_grad()
            risk(network(inputs, adjacency, noisy)[rows], truth).backward()
            optimiser.step()
        with torch.no_grad():
            scores = network.eval()(inputs, adjacency, noisy).numpy() * spread + centre
        average = scores if average is None else (average + scores) / 2
        yield average.__getitem__
