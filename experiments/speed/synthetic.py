"""Random graphs of any size with two planted classes."""

import numpy as np
from scipy import sparse

INSIDE = 0.75  # the share of the edges that stay within a class
KINDS = ("planted", "power-law")


def random_edges(kind: str, nodes: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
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
    ends += np.column_stack([side, side ^ (random.random(wanted) > INSIDE)])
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


def attributes(classes: np.ndarray, columns: int) -> np.ndarray:
    """Normal noise around a random centre for each class.

    Two centres lie about 1.7 apart at any width, so that two classes can be told apart four times in five.
    """
    random = np.random.default_rng(2)
    centres = random.normal(size=(classes.max() + 1, columns))
    centres *= 1.2 / np.linalg.norm(centres, axis=1, keepdims=True)
    values = random.standard_normal((len(classes), columns), np.float32)
    values += centres.astype(np.float32)[classes]
    return values
