"""The public benchmarks of node classification and regression."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from el_keras import Graph

from ..splitters import Masks
from .fetch import locate, manifest


@dataclass(frozen=True)
class Nodes:
    title: str
    graph: Graph
    attributes: Any  # a sparse matrix of words, an array of measurements, or None
    labels: np.ndarray
    masks: Masks | None = None


def _title(name: str) -> str:
    return "{title} ({credit})".format(**manifest()[name])


def _graph(edges: np.ndarray, size: int, directed: bool = False) -> Graph:
    links = sparse.csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size)).sign()
    return Graph(links if directed else links.maximum(links.T))


def load_cora() -> Nodes:
    name = "cora/cora.npz"
    with np.load(locate(name), allow_pickle=False) as file:
        links, words = (
            sparse.csr_array(
                tuple(file[f"{matrix}_{part}"] for part in ("data", "indices", "indptr")),
                shape=tuple(file[f"{matrix}_shape"]),
            )
            for matrix in ("adj", "attr")
        )
        return Nodes(_title(name), Graph(links.maximum(links.T)), words, file["labels"])


def load_heterophilous(stem: str, directed: bool = False, words: bool = False) -> Nodes:
    name = f"heterophilous/{stem}.npz"
    with np.load(locate(name), allow_pickle=False) as file:
        labels, attributes = file["node_labels"], file["node_features"]
        graph = _graph(file["edges"], len(labels), directed)
        masks = Masks(file["train_masks"], file["val_masks"], file["test_masks"])
    return Nodes(_title(name), graph, sparse.csr_array(attributes) if words else attributes, labels, masks)


def _from_tables(stem: str, label: str, directed: bool = False, words: bool = True) -> Nodes:
    """The files of MUSAE and FEATHER, whose ids are the numbers from 0."""
    labels = pd.read_csv(locate(f"{stem}_target.csv"), index_col="id")[label].sort_index().to_numpy()
    graph = _graph(pd.read_csv(locate(f"{stem}_edges.csv")).to_numpy(), len(labels), directed)
    attributes = None
    if words:
        listed = json.loads(locate(f"{stem}.json").read_text(encoding="utf-8"))
        pairs = np.array([(int(node), word) for node, own in listed.items() for word in own])
        shape = (len(labels), pairs[:, 1].max() + 1)
        attributes = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=shape).sign()
    return Nodes(_title(f"{stem}_edges.csv"), graph, attributes, labels)


def load_facebook() -> Nodes:
    return _from_tables("musae/facebook", "page_type")


def load_lastfm() -> Nodes:
    return _from_tables("lastfm/lastfm_asia", "target", words=False)


def load_traffic() -> Nodes:
    """The label is the logarithm of a page's monthly traffic."""
    pages = _from_tables("musae/chameleon", "target", directed=True)
    return Nodes(pages.title, pages.graph, pages.attributes, np.log(pages.labels))


def load_airports() -> Nodes:
    """The airports in the order of their file of labels."""
    name = "airports/usa-airports.edgelist"
    labels = pd.read_csv(locate("airports/labels-usa-airports.txt"), sep=" ", index_col="node")["label"]
    edges = labels.index.get_indexer(np.loadtxt(locate(name), dtype=int).ravel()).reshape(-1, 2)
    return Nodes(_title(name), _graph(edges, len(labels)), None, labels.to_numpy())
