"""What an ONNX file says of itself: where its weights are, and where each of its layers ends."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from el_keras._checks import optional

# Exporters name a node by its module's path, as in /encoder/layer.3/output/Add, or note that path beside it.
_LAYER = re.compile(r"[/.](?:layers?|blocks?|h)\.(\d+)\b")


def read_graph(path: Path) -> Any:
    """Without the weights that lie in other files."""
    return optional("onnx", "encoder").load(path, format="protobuf", load_external_data=False)


def weight_files(model: Any) -> list[str]:
    """The files beside the graph that hold its weights, by the names that it gives them."""
    names = {entry.value for entry in _locations(model)}
    for name in map(PurePosixPath, names):
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f"The encoder's graph looks for its weights outside its folder, in {name}.")
    return sorted(names)


def place_weights(model: Any, path: Path) -> str:
    """The folder in which a graph that was read from `path` finds its weights, once it is held in memory.

    In the hub's cache the graph and its weights are links into a store, so it is given their real names.
    """
    real = {name: (path.parent / name).resolve() for name in weight_files(model)}
    if not (real and path.is_symlink()):
        return str(path.parent)
    folder = os.path.commonpath([each.parent for each in real.values()])
    for entry in _locations(model):
        entry.value = real[entry.value].relative_to(folder).as_posix()
    return folder


def _locations(model: Any) -> list[Any]:
    return [
        entry for tensor in _tensors(model.graph) for entry in tensor.external_data if entry.key == "location"
    ]


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute):
        yield attribute.t
        yield from _tensors(attribute.g) if attribute.HasField("g") else ()


def layer_outputs(model: Any) -> list[str]:
    """The last tensor of each layer that is used outside it. None are found in a graph without names."""
    numbers = []
    for node in model.graph.node:
        notes = [each.value for each in node.metadata_props if each.key == "namespace"]
        found = _LAYER.search(" ".join([node.name, *notes]))
        numbers.append(int(found[1]) if found else None)
    nodes = list(zip(model.graph.node, numbers, strict=True))
    made_in = {name: number for node, number in nodes for name in node.output}
    passed_on = {name for node, number in nodes for name in node.input if made_in.get(name) != number}
    passed_on |= {output.name for output in model.graph.output}
    last = {number: name for name, number in made_in.items() if number is not None and name in passed_on}
    return [last[number] for number in range(len(last))] if set(last) == set(range(len(last))) else []
