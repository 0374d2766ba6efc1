"""Random graphs, attributes and texts of any size, with planted classes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

INSIDE = 0.75  # the share of the edges that stay within a class
BENCHMARK_INSIDE = 0.7  # lower, so that links alone leave errors even with half the labels
_VOCABULARY, _WORDS = 30_000, 60
KINDS = ("planted", "power-law")


def random_edges(kind: str, nodes: int, degree: int, inside: float = INSIDE) -> tuple[np.ndarray, np.ndarray]:
    """Distinct undirected edges, a row each, and each node's class. A ring in each class connects all nodes.

    In the power-law graph a node's expected degree is its rank to the power -0.8, and node 0 is a hub
    with half of all nodes as neighbours, 100,000 at most.
    """
    random, half = np.random.default_rng(0), nodes // 2
    classes = np.arange(nodes) % 2
    hub = random.permutation(nodes - 1)[: min(half, 100_000) * (kind == "power-law")] + 1
    wanted = nodes * degree // 2 - nodes - len(hub)
    odds = np.arange(1, half + 1) ** (-0.8 if kind == "power-law" else 0.0)
    ends = 2 * np.searchsorted(np.cumsum(odds), random.random((wanted, 2)) * odds.sum() * (1 - 1e-12))
    side = random.integers(2, size=wanted)
    ends += np.column_stack([side, side ^ (random.random(wanted) > inside)])
    ring = np.column_stack([np.arange(nodes), (np.arange(nodes) + 2) % nodes])
    edges = np.vstack([ring, np.column_stack([0 * hub, hub]), ends])
    # Shuffled numbers, so that the rows have no helpful order in memory.
    names = random.permutation(nodes)
    edges = np.sort(names[edges[edges[:, 0] != edges[:, 1]]], axis=1)
    keys = np.sort(edges[:, 0] * nodes + edges[:, 1])
    return np.column_stack(np.divmod(keys[np.diff(keys, prepend=-1) > 0], nodes)), classes[np.argsort(names)]


def adjacency(edges: np.ndarray, nodes: int) -> sparse.csr_array:
    upper = sparse.csr_array((np.ones(len(edges)), tuple(edges.T.astype(np.int32))), shape=(nodes, nodes))
    return upper + upper.T


@dataclass(frozen=True)
class Problem:
    """Random items with planted classes. They have links unless `degree` is 0, and may have more."""

    nodes: int
    labels: int
    degree: int = 10
    columns: int = 0
    texts: bool = False
    classes: int = 2
    kind: str = "planted"

    @property
    def edges(self) -> int:
        """As drawn; a few are repeats."""
        return self.nodes * self.degree // 2

    def graph(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The weights, and each item's class."""
        if self.degree and self.classes == 2:
            edges, classes = random_edges(self.kind, self.nodes, self.degree, BENCHMARK_INSIDE)
            return adjacency(edges, self.nodes), classes
        random = np.random.default_rng(0)
        first, second = np.arange(self.edges) % self.nodes, random.integers(self.nodes, size=self.edges)
        inside = random.random(self.edges) < BENCHMARK_INSIDE
        second = (second + inside * (first - second) % self.classes) % self.nodes
        edges = np.unique(np.sort(np.column_stack([first, second])[first != second]), axis=0)
        return adjacency(edges, self.nodes), np.arange(self.nodes) % self.classes

    @property
    def labelled(self) -> np.ndarray:
        return np.sort(np.random.default_rng(1).permutation(self.nodes)[: self.labels])

    def error(self, predicted: np.ndarray, classes: np.ndarray) -> float:
        return float(np.delete(predicted != classes, self.labelled).mean())

    @property
    def centres(self) -> np.ndarray:
        """Any two lie about 1.7 apart, so that their classes can be told apart four times in five."""
        centres = np.random.default_rng(2).normal(size=(self.classes, self.columns))
        return (1.2 * centres / np.linalg.norm(centres, axis=1, keepdims=True)).astype(np.float32)

    def attributes(self, classes: np.ndarray) -> np.ndarray:
        values = np.random.default_rng(3).standard_normal((self.nodes, self.columns), np.float32)
        values += self.centres[classes]
        return values

    def documents(self, classes: np.ndarray, words: int = _WORDS) -> np.ndarray:
        """Words by Zipf's law. One in ten is moved down the ranks, by a step that tells its text's class."""
        random, odds = np.random.default_rng(4), 1 / np.arange(1, _VOCABULARY + 1)
        ranks = random.choice(_VOCABULARY, (self.nodes, words), p=odds / odds.sum())
        ranks += (random.random(ranks.shape) < 0.1) * (1 + 100 * classes[:, None])
        return np.array([" ".join(f"w{rank}" for rank in text) for text in ranks.tolist()], dtype=object)
