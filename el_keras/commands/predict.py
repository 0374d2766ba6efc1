"""`el-keras predict`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from scipy import sparse

from el_keras.commands.inputs import Inputs, say
from el_keras.commands.outputs import check_outputs
from el_keras.commands.predictions import prediction_columns
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.io.cells import composed
from el_keras.io.exports import check_table, write_table
from el_keras.io.ids import read_ids
from el_keras.io.model_file import load


def run(options: Namespace) -> None:
    files = Inputs(options)
    check_outputs([options.model, *files.paths], [options.predictions])
    check_table(options.predictions)
    model = load(options.model)
    if isinstance(model, TextEmbeddingClassifier):
        if not options.texts or options.ids or options.edges:
            raise ValueError(
                f"{options.model} is a text model: it needs --texts, and takes neither --ids nor --edges."
            )
        texts = files.texts(options.texts)
        ids, inputs = list(texts), list(texts.values())
    elif options.texts:
        raise ValueError(f"{options.model} is a model of a graph's nodes, and cannot score texts.")
    else:
        model = _extended(model, files, options.edges) if options.edges else model
        by_name = _by_name(model)
        ids = read_ids(files.file(options.ids, "id"), by_name) if options.ids else list(by_name)
        inputs = [by_name[name] for name in ids]
    write_table(options.predictions, prediction_columns(model, ids, inputs))
    say(f"Wrote {len(ids):,} predictions to {options.predictions}")


def _by_name(model: Any) -> dict[str, Any]:
    """A model that was fitted in Python may have ids of any type; in a file they are text."""
    by_name = {composed(str(item)): item for item in model.ids_}
    if len(by_name) < len(model.ids_):
        raise ValueError(
            "Two of the model's ids read the same as text, such as 7 and '7'; predict in Python."
        )
    return by_name


def _extended(model: Any, files: Inputs, path: Path) -> Any:
    graph, known = files.graph(path), _by_name(model)
    links, ids = sparse.coo_array(graph.weights), graph.ids
    new = [item for item in ids if item not in known]
    if not new:
        raise ValueError(f"{path} has no node that the model lacks.")
    edges = [
        (ids[row], known[str(ids[column])], weight)
        for row, column, weight in zip(links.row, links.col, links.data, strict=True)
        if ids[row] not in known and ids[column] in known
    ]
    say(
        f"Placed {len(new):,} new nodes by their {len(edges):,} edges to the model's nodes; other edges "
        "were ignored"
    )
    # An edge of weight zero gives a row, marked unreachable, to a node that has no such edge.
    placed = {edge[0] for edge in edges}
    return model.extend(edges + [(item, model.ids_[0], 0.0) for item in new if item not in placed])
