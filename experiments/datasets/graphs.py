"""Labelled networks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse

from el_keras import Graph
from el_keras.evaluation.runner import fingerprint

from .fetch import fetch, manifest

FILES = {"wikipedia": "POS.mat", "blogcatalog": "blogcatalog.mat", "dblp": "dblp.mat"}


@dataclass(frozen=True)
class Network:
    title: str
    graph: Graph
    groups: np.ndarray  # (nodes, labels), true where a node has the label
    caveat: str = ""

    def targets(self, label: int) -> np.ndarray:
        if not 0 <= label < self.groups.shape[1]:
            raise ValueError(
                f"The label must be a column from 0 to {self.groups.shape[1] - 1}; received {label}."
            )
        return np.where(self.groups[:, label], 1.0, -1.0)


def load_network(name: str) -> Network:
    graph, groups = fetch(FILES[name], _read)
    entry = manifest()[FILES[name]]
    same = fingerprint(graph.weights, groups) == entry["fingerprint"]
    caveat = (
        "This copy has the expected counts, but not the exact content of the one behind the published "
        "results."
    )
    return Network(entry["title"], graph, groups, "" if same else caveat)


def load_digits() -> Network:
    """Ships with scikit-learn. The one label says whether a digit is odd."""
    from sklearn import datasets

    images, digits = datasets.load_digits(return_X_y=True)
    title = "10-nearest-neighbour graph of scikit-learn's digits"
    return Network(title, Graph.from_features(images), (digits % 2 == 1)[:, None])


def _read(path: Path) -> tuple[tuple[Graph, np.ndarray], dict[str, Any]]:
    content = scipy.io.loadmat(str(path), appendmat=False)
    graph, groups = Graph(content["network"]), sparse.csr_array(content["group"]).toarray() != 0
    facts = {
        "number of nodes": len(graph),
        "number of links": graph.weights.nnz,
        "shape of labels": list(groups.shape),
        "count of the first ten labels": groups.sum(axis=0)[:10].tolist(),
    }
    return (graph, groups), facts
