"""The nodes and edges of a graph file, which mean the same whatever its format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from el_keras.io.cells import Cells, composed
from el_keras.io.files import InputFile
from el_keras.io.typed import columns_of, from_columns, shown
from el_keras.sources.roles import NONE, named, suggests
from el_keras.sources.values import is_number

Attributes = dict[str, Any]
OWN_ID = "id"  # in place of an attribute: the id by which the file's edges refer to a node


@dataclass(frozen=True)
class Network:
    nodes: dict[str, Attributes]
    edges: list[tuple[str, str, Attributes]]
    directed: bool | None  # None where the format does not say
    names: Sequence[str] = ()  # the attributes in which the file's writer keeps the user's ids
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_networkx(cls, graph: Any, names: Sequence[str] = (), notes: Sequence[str] = ()) -> Network:
        def filled(attributes: Attributes, kind: str) -> Attributes:
            whole = {**graph.graph.get(f"{kind}_default", {}), **attributes}
            # An object within a node says how it is drawn.
            return {key: each for key, each in whole.items() if not isinstance(each, dict | None)}

        nodes = {str(node): filled(attributes, "node") for node, attributes in graph.nodes(data=True)}
        for attributes in nodes.values():
            if OWN_ID in attributes:
                attributes["id attribute"] = attributes.pop(OWN_ID)
        edges = [(str(one), str(other), filled(each, "edge")) for one, other, each in graph.edges(data=True)]
        return cls(nodes, edges, graph.is_directed(), names, list(notes))

    def ids(self, attribute: str) -> list[str]:
        values = self.nodes if attribute == OWN_ID else (each.get(attribute) for each in self.nodes.values())
        return [composed(shown(value).strip()) for value in values]

    def identifies(self, attribute: str) -> bool:
        return len(set(self.ids(attribute)) - {""}) == len(self.nodes)

    def id_attribute(self, file: InputFile, asked: Sequence[str]) -> str:
        """The first of those `asked` that the nodes have, else the one that the format's custom names."""
        present = {key.casefold(): key for each in self.nodes.values() for key in each} | {OWN_ID: OWN_ID}
        found = [present[name.casefold()] for name in asked if name.casefold() in present]
        attribute = next(iter(found), None) or next(filter(self.identifies, self.names), OWN_ID)
        if not self.identifies(attribute):
            raise ValueError(f"{file}: the nodes' {attribute!r} is no id, since it is missing or repeated.")
        return attribute

    def node_cells(self, file: InputFile) -> Cells:
        attribute = self.id_attribute(file, file.columns.get("id", ()))
        ids, columns = self.ids(attribute), columns_of(list(self.nodes.values()))
        # A label to display is no attribute where it only repeats the id.
        others = {name: each for name, each in columns.items() if name != attribute}
        if "label" in others and self.ids("label") in (ids, self.ids(OWN_ID)):
            del others["label"]
        return from_columns({attribute: ids, **others}, roles={"id": [attribute]}, notes=list(self.notes))

    def weights(self, file: InputFile) -> tuple[np.ndarray, list[str]]:
        """Each edge's weight, found by name as in a table, and notes on the edges' attributes."""
        present = sorted({key for *_, attributes in self.edges for key in attributes} - {"id"})
        asked = file.columns.get("weight", ())
        found = [name for name in asked if name in present][:1]
        if asked and not found and NONE not in asked:
            raise ValueError(
                f"{file} has no edge attribute {asked[0]!r}; it has {', '.join(present) or 'none'}."
            )
        if not asked:
            found = [present[at] for at in named("weight", present)] or [
                key for key in present if suggests("weight", key) and all(map(is_number, self._cells(key)))
            ]
        if len(found) > 1:
            raise ValueError(
                f"{file} has the edge attributes {', '.join(found)}: which is the weight? Say so with "
                "--weight-column."
            )
        notes = [f"weights from the attribute {key!r}" for key in found]
        notes += [f"ignored the edges' attribute {key!r}" for key in present if key not in found]
        if not found:
            return np.ones(len(self.edges)), notes
        cells = self._cells(found[0])
        weights = np.array([float(cell) if is_number(cell) and "," not in cell else np.nan for cell in cells])
        for at in np.flatnonzero(~(weights >= 0) | np.isinf(weights))[:1]:
            raise ValueError(
                f"{file}: the weight from {self.edges[at][0]!r} to {self.edges[at][1]!r} is {cells[at]!r}. "
                f"Weights are finite numbers, at least 0; --weight-column {NONE} ignores them."
            )
        return weights, notes

    def _cells(self, key: str) -> list[str]:
        return [str(attributes.get(key, 1)).strip() for *_, attributes in self.edges]
