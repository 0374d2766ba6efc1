"""`el-keras fit`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from el_keras._atomic import replacing
from el_keras.commands.holding_out import read_test_labels, say_scores, structure_arguments
from el_keras.commands.inputs import Inputs, say
from el_keras.commands.labels import by_output, labels_from
from el_keras.commands.outputs import check_model_file, check_outputs, check_predictions_file
from el_keras.commands.own_code import own_prior
from el_keras.commands.predictions import open_questions, prediction_columns
from el_keras.commands.sources import read_sources
from el_keras.encoders.text_encoder import TextEncoder
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.io.cells import some
from el_keras.io.exports import check_suffix, check_table, write_table
from el_keras.io.labels import LabelFile
from el_keras.labelling.explain import printable
from el_keras.labelling.reasons import counted
from el_keras.learn.candidates import named_losses
from el_keras.persistence.model_file import save
from el_keras.persistence.schema import MEANINGS
from el_keras.sources.features import Features

# With any of these, texts are one source among the items' others, and not the input of a text model.
_BEYOND_TEXTS = ("edges", "nodes", "tables", "regression", "hidden_layers", "embedding_dim", "prior")
_SMALLEST_SHARE, _MOST_NAMED = 0.005, 6
_PLAIN_NAMES = {"head": "gradient boosting"}

# The model, the test labels, and what the model takes for each id.
_Fitted = tuple[Any, LabelFile | None, dict[str, Any]]


def run(options: Namespace) -> None:
    options.time_column = options.time_columns[-1] if options.time_columns and not options.tables else None
    inputs = Inputs(options)
    check_fit_outputs(options, inputs.paths)
    settings = {"random_state": options.seed, "verbose": True}
    if options.scoring:
        settings["scoring"] = options.scoring
    if not options.edges and (options.loss or options.directed is not None):
        raise ValueError(f"{'--loss' if options.loss else 'A direction'} is for graphs, and needs --edges.")
    texts_alone = options.texts and not any(getattr(options, name) for name in _BEYOND_TEXTS)
    model, test, inputs_of = (_fit_texts if texts_alone else _fit_items)(options, inputs, settings)
    remember_columns(model, inputs)
    say_scores(model, test, inputs_of, options.group_column or options.time_column)
    write_fit(options, model, inputs, inputs_of)


def remember_columns(model: Any, inputs: Inputs) -> None:
    """An update looks for new labels where these came from."""
    tables, options = inputs.tables.values(), inputs.options
    names = [table.name(at) for table in tables for at, role in table.roles.items() if role == "label"]
    earlier = getattr(model, "label_columns_", {})
    model.label_columns_ = {
        "labels": list(dict.fromkeys(names)) or earlier.get("labels", []),
        "files": any(path not in inputs.tables for path in options.labels) or earlier.get("files", False),
        "group": options.group_column or earlier.get("group"),
        "time": options.time_column or earlier.get("time"),
        "ignored": list(dict.fromkeys([*earlier.get("ignored", ()), *inputs.ignored])),
    }


def check_fit_outputs(options: Namespace, paths: list[Path]) -> None:
    outputs = [options.model, options.predictions, options.report]
    if not any(outputs):
        raise ValueError("There is nothing to write; give --predictions, --model or --report.")
    check_outputs(paths, outputs)
    check_suffix(options.report or "", (".html", ".htm"))
    if options.model and options.model.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx", ".gz"):
        check_suffix(options.model, (".elk", ".zip"))
    check_table(options.predictions or "")
    check_model_file(options.model)
    check_predictions_file(options.predictions)


def write_fit(options: Namespace, model: Any, inputs: Inputs, inputs_of: dict[str, Any]) -> None:
    with ExitStack() as stack:  # no file replaces an earlier one until all are whole
        if options.model:
            save(model, stack.enter_context(replacing(options.model)))
        if options.predictions:
            write_table(
                stack.enter_context(replacing(options.predictions)),
                open_questions(model) or prediction_columns(model, list(inputs_of), list(inputs_of.values())),
                options.predictions,
            )
        if options.report:
            page = model._report().page(inputs.said_by_name())
            stack.enter_context(replacing(options.report)).write_text(page, "utf-8", "backslashreplace")
    say(
        "Wrote "
        + " and ".join(str(path) for path in (options.model, options.predictions, options.report) if path)
    )


def _fit_items(options: Namespace, inputs: Inputs, settings: dict[str, Any]) -> _Fitted:
    sources = read_sources(inputs)
    if inputs.answers is not None and inputs.answers.dtype.kind == "f" and not options.classification:
        options.regression = True
    labels = labels_from(inputs, options.regression)
    descriptions = by_output(inputs.descriptions(), labels)
    for features in (each for each in sources.features if isinstance(each, Features) and each.encoders):
        features._describe(descriptions)
    check_table(options.predictions or "", inputs.known)
    losses: list[Any] = [
        loss for graph in sources.graphs for name in options.loss for loss in named_losses(name, graph)
    ]
    priors = [own_prior(name, list(inputs.known)) for name in options.prior]
    model = (EmbeddingRegressorCV if options.regression else EmbeddingClassifierCV)(
        (losses or sources.graphs) + sources.features + priors,
        embedding_dim=options.embedding_dim,
        hidden_layers=tuple(options.hidden_layers),
        **settings,
    )
    test = read_test_labels(inputs, labels)
    model.fit(labels.ids, labels.y, **structure_arguments(inputs, labels)).output_names_ = labels.names
    model.column_meanings_ = MEANINGS.stored(sources.meanings)
    _say_counted(model, sources.legend)
    largest = some(f"{name} ({share:.0%})" for name, share in list(model.shares_.items())[:3])
    say(
        f"Chose the regularisation strength {model.strength_:.3g}; the embedding has rank {model.rank_}",
        [f"largest kernels: {largest}", *_added(model)],
    )
    return model, test, dict(zip(model.ids_, model.ids_, strict=True))


def _added(model: Any) -> list[str]:
    return [
        f"{_PLAIN_NAMES.get(name, name)} has the weight {weight:.2g} in the scores"
        for name, weight in model.additions_.items()
    ]


def _say_counted(model: Any, notes: list[str]) -> None:
    def listed(shares: pd.Series) -> str:
        largest = shares[shares >= min(_SMALLEST_SHARE, shares.max())].head(_MOST_NAMED)
        return ", ".join(f"{printable(name, 80)} {share:.0%}" for name, share in largest.items())

    sources, reasons = counted(model._model)
    if 1 < len(sources) < len(reasons):
        notes = [f"by source: {listed(sources)}", *notes]
    say(f"What counted: {listed(reasons)}", notes)


def _fit_texts(options: Namespace, inputs: Inputs, settings: dict[str, Any]) -> _Fitted:
    texts = inputs.texts(options.texts).texts
    descriptions = inputs.descriptions()
    labels = labels_from(inputs, or_none=bool(descriptions))
    check_table(options.predictions or "", texts)
    lexicon = options.lexicon and inputs.lexicon(options.lexicon)
    encoders = [TextEncoder(name) for name in options.encoder or ()]
    settings |= {"descriptions": by_output(descriptions, labels)}
    model = TextEmbeddingClassifier(
        options.vectors, lexicon, encoder=encoders[0] if len(encoders) == 1 else encoders or None, **settings
    )
    by_id = pd.Series(texts, dtype=object)
    test, structure = read_test_labels(inputs, labels), structure_arguments(inputs, labels)
    model.fit(by_id.loc[labels.ids], labels.y, unlabelled=by_id.drop(labels.ids), **structure)
    model.output_names_ = labels.names
    _say_counted(model, [])
    moved = [
        f"{term!r} ({labels.names[label] if labels.names else label})"
        for term, label, _ in model.moved_most(8)
    ]
    notes = [f"words near a text's {'end' if model.tilt_ > 0 else 'start'} count more"] * bool(model.tilt_)
    notes += _added(model)
    say(f"Chose the regularisation strength {model.strength_:.3g}", [*notes, f"moved most: {some(moved)}"])
    return model, test, texts
