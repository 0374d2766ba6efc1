"""What an ONNX file says of itself: where its weights are, and where each of its layers ends."""

from __future__ import annotations

import re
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
    tensors = [*model.graph.initializer, *(each.t for node in model.graph.node for each in node.attribute)]
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    for name in map(PurePosixPath, names):
        if name.is_absolute() or ".." in name.parts:
            raise ValueError(f"The encoder's graph looks for its weights outside its folder, in {name}.")
    return sorted(names)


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
