"""`el-keras predict`."""

from argparse import Namespace
from typing import Any

from el_keras import _checks
from el_keras.commands.advice import check_tuned, load_on_ids
from el_keras.commands.inputs import Inputs, say
from el_keras.commands.new_items import by_name, extended
from el_keras.commands.outputs import check_outputs, check_predictions_file
from el_keras.commands.predictions import open_questions, prediction_columns
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.io.exports import check_table, write_table
from el_keras.io.ids import read_ids


def run(options: Namespace) -> None:
    inputs = Inputs(options)
    check_outputs([options.model, *inputs.paths], [options.predictions])
    check_table(options.predictions)
    check_predictions_file(options.predictions)
    model = load_on_ids(options.model, options.encoder)
    reasons = _checks.count("--reasons", options.reasons, 0)
    if options.coverage is not None or reasons:
        check_tuned(model, options.model)
    items: dict[str, Any]  # what the model takes for each id: its own id, or the text
    if isinstance(model, TextEmbeddingClassifier):
        if not options.texts or options.edges or options.nodes or options.vectors or options.tables:
            raise ValueError(f"{options.model} is a text model: it needs --texts, and takes no other source.")
        ids = list(items := inputs.texts(options.texts).texts)
    elif options.edges or options.nodes or options.texts or options.vectors or options.tables:
        model, items = extended(model, inputs)
        ids = list(items if options.edges else inputs.known)
    else:
        ids = list(items := by_name(model.ids_))
    ids = read_ids(inputs.file(options.ids, "id"), items) if options.ids else ids
    columns = None if options.ids else open_questions(model, options.coverage, reasons)
    given = [items[name] for name in ids]
    columns = columns or prediction_columns(model, ids, given, options.coverage, reasons)
    write_table(options.predictions, columns)
    scale = model._model.warp.formula(0)
    notes = [f"the contributions are on the scale of {scale}"] if reasons and scale != "y" else []
    say(f"Wrote {len(columns['id']):,} predictions to {options.predictions}", notes)
