"""`el-keras suggest`."""

from argparse import Namespace
from typing import Any

import pandas as pd

from el_keras import _checks
from el_keras._atomic import write_text
from el_keras.commands.advice import load_tuned, text_column
from el_keras.commands.inputs import Inputs, say
from el_keras.commands.labels import labels_from
from el_keras.commands.new_items import by_name
from el_keras.commands.outputs import check_outputs, check_table_file
from el_keras.commands.sources import read_sources
from el_keras.io.annotations import ITEM_ID, studio_tasks
from el_keras.io.exports import check_table, write_table
from el_keras.io.ids import read_ids
from el_keras.labelling.suggest import suggest, suggest_first


def run(options: Namespace) -> None:
    inputs = Inputs(options)
    _checks.count("--count", options.count)
    if bool(options.model) == bool(set(inputs.paths) - {options.among} or options.tables):
        raise ValueError(
            "Give either a model or, before there is one, the sources: --edges, --nodes or --texts. To count "
            "new labels in, run el-keras update."
        )
    check_outputs([options.model, *inputs.paths], [options.out])
    check_table(options.out)
    for_studio = options.format == "label-studio"
    if for_studio and options.out.suffix.lower() != ".json":
        raise ValueError(f"Label Studio imports tasks as JSON; end the name of {options.out} in .json.")
    check_table_file(options.out, _is_unfilled)
    if options.model:
        model = load_tuned(options.model)._advising
        found = suggest(model, options.count, _among(inputs, model.items.ids))
        texts = text_column(found, model.sources, model.batch.tables)
        outputs = [] if model.labels.flat else model.labels.names
    else:
        sources, found = _from_sources(inputs, options.count)
        texts, outputs = text_column(found, sources), []
    if found.empty:
        raise ValueError(
            f"Every item {'of --among ' * bool(options.among)}has a label; there is nothing to suggest."
        )
    if for_studio:
        write_text(
            options.out, studio_tasks(found["id"], texts.get("text", [""] * len(found)), found["reason"])
        )
        notes = ["import them in Label Studio, then fit with --labels for its export and each earlier file"]
    else:
        empty = dict.fromkeys(map(str, outputs) if len(outputs) > 1 else ["label"], [""] * len(found))
        write_table(options.out, {"id": found["id"], **empty, **texts, "reason": found["reason"]})
        notes = [
            f"fill in the labels, then fit with --labels {options.out}, and --labels for each earlier file"
        ]
    say(f"Wrote {len(found):,} items to {options.out}", notes)


def _from_sources(inputs: Inputs, count: int) -> tuple[Any, pd.DataFrame]:
    read = read_sources(inputs)
    sources = [*read.graphs, *read.features]
    inputs.options.classification = True  # only the labelled ids matter here
    labelled = labels_from(inputs).ids if inputs.options.labels or inputs.options.label_column else []
    return sources, suggest_first(sources, count, _among(inputs, list(inputs.known)), labelled)


def _is_unfilled(columns: dict[str, Any]) -> bool:
    return not any(
        any(cells()) for name, cells in columns.items() if name not in ("id", ITEM_ID, "text", "reason")
    )


def _among(inputs: Inputs, ids: list[Any]) -> list[Any] | None:
    if inputs.options.among is None:
        return None
    named = by_name(ids)
    return [named[name] for name in read_ids(inputs.file(inputs.options.among, "id"), named)]
