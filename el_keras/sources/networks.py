"""The attributes of a NetworkX graph's nodes."""

from collections.abc import Collection
from typing import Any

import pandas as pd


def node_table(graph: Any, drop: Collection[str] = ()) -> pd.DataFrame:
    """A row for each node and a column for each attribute, or for each place of one that is a vector."""
    if not hasattr(graph, "nodes"):
        raise ValueError(f"Expected a NetworkX graph; received {type(graph).__name__}.")
    if absent := [name for name in drop if not any(name in each for _, each in graph.nodes(data=True))]:
        raise ValueError(f"No node has the attribute {absent[0]!r}.")
    defaults, rows = graph.graph.get("node_default", {}), []
    for _, attributes in graph.nodes(data=True):
        row = {}
        for name, value in {**defaults, **attributes}.items():
            if name in drop or value is None:  # a missing vector is a gap in each of its places
                continue
            if isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1:
                places = value.tolist() if hasattr(value, "tolist") else value
                row.update({f"{name}[{place}]": each for place, each in enumerate(places)})
            elif not isinstance(value, dict):  # GEXF keeps a node's colour and position in one
                row[name] = value
        rows.append(row)
    table = pd.DataFrame(rows, index=pd.Index(list(graph), tupleize_cols=False))
    # GEXF gives every node a label to display, which by default repeats its id.
    repeats_id = "label" in table and table["label"].tolist() == list(map(str, graph))
    return table.drop(columns="label") if repeats_id else table
