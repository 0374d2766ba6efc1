"""Reads a command's files, says what was in them, and keeps its outputs off them."""

import os
from argparse import Namespace
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import numpy as np

from el_keras.io.graphs import read_graph_file
from el_keras.io.labels import LabelFile, read_labels
from el_keras.losses import Transfer
from el_keras.sources.graph import Graph
from el_keras.sources.vectors import read_vectors

_SHOWN = 8


def say(summary: str, notes: Iterable[str] = ()) -> None:
    print(summary + "".join(f"\n  {note}" for note in notes), flush=True)


def some(values: Sequence[str]) -> str:
    return ", ".join(values[:_SHOWN]) + (
        f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else ""
    )


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse at once an output that would replace an input or another output, or cannot be written."""
    taken = [(path, "input") for path in inputs if path is not None]
    for output in filter(None, outputs):
        real = Path(os.path.realpath(output))
        for other, role in taken:
            same = real.exists() and other.exists() and real.samefile(other)
            if same or real.is_relative_to(os.path.realpath(other)):
                raise ValueError(
                    f"The output {output} would overwrite or lie within the {role} {other}; choose another "
                    "path."
                )
        if real.exists() and not real.is_file():
            raise ValueError(f"Cannot write {output}: it is a folder or a device, and a file is needed.")
        folder = next(parent for parent in real.parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"Cannot write {output}: {folder} is not a folder that may be written to.")
        taken.append((output, "output"))


def graph_from(path: Path, directed: bool) -> Graph:
    """The file's graph, with ids that are text, as those of every other file are."""
    found = read_graph_file(path, directed or None)
    graph = found.graph
    say(
        f"Read {path}: {len(graph):,} nodes, {found.edges:,} edges, "
        f"{'' if found.directed else 'un'}directed, {found.duplicates:,} duplicates merged",
        found.notes,
    )
    return graph if graph.item_set.named else Graph(graph.weights, list(map(str, graph.ids)))


def sources_from(options: Namespace) -> tuple[list[Graph], Transfer | None, set[str]]:
    """The graphs, the nodes' pretrained vectors, and all their ids."""
    graphs = [graph_from(path, options.directed) for path in options.edges]
    ids = list(dict.fromkeys(str(item) for graph in graphs for item in graph.ids))
    if options.vectors is None:
        return graphs, None, set(ids)
    vectors = read_vectors(options.vectors, ids or None)
    if not vectors.found:
        raise ValueError(f"{options.vectors} has a vector for none of the nodes.")
    ids = ids or list(vectors.found)
    say(
        f"Read {options.vectors}: vectors of {vectors.dimension} dimensions for {len(vectors.found):,} of "
        f"{len(ids):,} nodes"
    )
    return graphs, Transfer(vectors.table(ids), ids), set(ids)


def labels_from(options: Namespace, known: Container[str], numeric: bool = False) -> LabelFile:
    labels = read_labels(options.labels, known, options.label_column, numeric)
    if labels.names:
        about = f"{len(labels.names)} outputs: {some(labels.names)}"
    elif numeric:
        about = f"values from {np.min(labels.y):g} to {np.max(labels.y):g}"
    else:
        counts = Counter(labels.y.tolist())
        if len(counts) > max(20, len(labels.y) / 2):
            raise ValueError(
                f"{options.labels} has {len(counts):,} different labels for {len(labels.y):,} items. "
                "For numbers use fit --regression; for another column, --label-column."
            )
        about = f"{len(counts)} classes: " + some(
            [f"{label!r} ({count:,})" for label, count in sorted(counts.items())]
        )
    unmatched = [f"unmatched: {some(list(map(repr, labels.unmatched[:3])))}"] if labels.unmatched else []
    say(
        f"Read {options.labels}: {len(labels.ids):,} labels matched, {len(labels.unmatched):,} unmatched",
        [about, *unmatched, *labels.notes],
    )
    return labels
