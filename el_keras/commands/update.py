"""`el-keras update`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from el_keras.commands.advice import check_tuned
from el_keras.commands.fit import check_fit_outputs, remember_columns, write_fit
from el_keras.commands.holding_out import say_scores, structure_arguments
from el_keras.commands.inputs import Inputs, say
from el_keras.commands.labels import labels_from, over_outputs
from el_keras.commands.new_items import Later, by_name
from el_keras.commands.own_code import own_prior
from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.estimators.tabular import TunedOnTable
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.io.cells import composed, some
from el_keras.io.ids import are_numbered
from el_keras.learn.matching import items_of
from el_keras.learn.update import columns_of
from el_keras.model.words import text_source
from el_keras.persistence.model_file import load
from el_keras.persistence.schema import LABEL_COLUMNS, MEANINGS
from el_keras.sources.new_rows import with_table
from el_keras.sources.source import Source
from el_keras.sources.tables.source import related_among

_SOURCES = ("edges", "nodes", "texts", "vectors", "tables", "prior")


def run(options: Namespace) -> None:
    # The readers name the model that they read for by `options.model`.
    written, options.model = Namespace(**vars(options)), options.earlier
    options.time_column = options.time_columns[-1] if options.time_columns and not options.tables else None
    inputs = Inputs(options)
    check_fit_outputs(written, [options.earlier, *inputs.paths])
    if not (options.labels or options.full or any(getattr(options, name) for name in _SOURCES)):
        raise ValueError("There is nothing new; give today's sources, --labels, or both.")
    model = check_tuned(load(options.earlier, encoder=options.encoder), options.earlier)
    if isinstance(model, TunedOnTable):
        raise ValueError(
            f"{options.earlier} holds a {type(model).__name__}, which has no update; fit it again."
        )
    grouped = bool(options.group_column or options.time_column)
    remembered = _recall_columns(model, options)
    of_texts = isinstance(model, TextEmbeddingClassifier)
    sources: Any
    sources, named = (_texts if of_texts else _sources)(model, inputs)
    if options.gone == "keep" and not of_texts:
        named = by_name(model.ids_) | named
    inputs.known.update(dict.fromkeys(named))
    found = any("label" in table.roles.values() for table in inputs.tables.values())
    if remembered and not found:  # today's files may well lack the column
        _refuse_new_columns(model, [] if of_texts else sources or [], options.label_column)
        options.label_column = []
    labels = (
        _labels(model, inputs, named, remembered, grouped) if options.labels or options.label_column else {}
    )
    X, given = labels.get("X"), [labels.get(name) for name in ("y", "sample_weight", "groups", "time")]
    if of_texts and labels:
        X = sources.loc[X]
    model.verbose, further = True, {} if of_texts else {"allow_missing": options.allow_missing}
    later = model._on_today(sources, X, given, gone=options.gone, full=options.full, **further)
    if hasattr(later, "label_columns_"):
        remember_columns(later, inputs)
    fitted = later._model
    how = "Fitted in full" if fitted.promised is None else "Updated"
    before, now = (len(np.unique(each.labels.rows)) for each in (model._model, fitted))
    say(f"{how}: {now:,} of {len(fitted.items):,} items are labelled, {before:,} before")
    say_scores(later, None, {}, options.group_column or options.time_column)
    inputs_of = by_name(fitted.items.ids)
    if of_texts:
        inputs_of = dict(zip(inputs_of, text_source(fitted).texts, strict=True))
    write_fit(written, later, inputs, inputs_of)


def _recall_columns(model: Any, options: Namespace) -> bool:
    """Where no flag names a column, the fit's does. True if that is so for the labels."""
    if not hasattr(model, "label_columns_"):
        return False
    LABEL_COLUMNS.check(columns := model.label_columns_, "label_columns_", {})
    if not (options.group_column or options.time_column):
        options.group_column, options.time_column = columns["group"], columns["time"]
    if options.labels or options.label_column:
        return False
    options.label_column = list(columns["labels"])
    return True


def _texts(model: Any, inputs: Inputs) -> tuple[pd.Series, dict[str, Any]]:
    """Today's texts by id, and the id of each name."""
    options = inputs.options
    if any(getattr(options, name) for name in _SOURCES if name not in ("texts", "vectors")):
        raise ValueError(f"{options.model} is a text model: it takes --texts, and no other source.")
    known, numbered = by_name(model._advising.items.ids), False
    texts = dict(zip(known, text_source(model._model).texts, strict=True))
    if options.texts:
        read = inputs.texts(options.texts)
        texts, numbered = read.texts, are_numbered(read.notes)
    named, inputs.known_texts = {name: known.get(name, name) for name in texts}, texts
    index = pd.Index([*named.values()], name=None if numbered else "id", tupleize_cols=False)
    return pd.Series(list(texts.values()), index, object), named


def _sources(model: Any, inputs: Inputs) -> tuple[list[Any] | None, dict[str, Any]]:
    """The model's sources, each replaced by today's file of it if there is one; and the id of each name."""
    later, options = Later(model, inputs), inputs.options
    if not any(getattr(options, name) for name in _SOURCES):
        return None, later.known
    listed, related = list(later.given), later.related()
    if related is not None:
        listed[listed.index(related_among(listed))] = related
    earlier = list(dict.fromkeys(each._graph for each in later.sources if each._graph is not None))
    if earlier and options.edges and len(options.edges) != len(earlier):
        raise ValueError(
            f"{options.model} has {len(earlier)} graphs; give --edges for each of them, in the order of "
            "the fit."
        )
    graphs, tables = dict(zip(earlier, later.graphs(earlier), strict=False)), {}
    for own, table in later.tables():  # with the encoders and the word vectors that the model holds
        tables[own] = today = with_table(own, table.table, table.ids)
        today.text, today._numbered = table.text, table._numbered
    if later.meanings.growing:
        model.column_meanings_ = MEANINGS.stored(later.meanings)
    priors, kept = [own_prior(name, list(later.known | inputs.known)) for name in options.prior], 0
    for at, source in enumerate(later.sources):
        if source._graph in graphs:
            listed[at] = source._on(graphs[source._graph])
        elif source._table in tables:
            listed[at] = tables[source._table]
        elif source._opaque and source._graph is None and priors:
            listed[at] = priors.pop(0)
        elif source._graph is not None or source._table is not None:
            kept += 1
    if kept:
        inputs.say(f"Kept {kept} of the model's sources as they were, since no file gives them")
    return listed + priors, by_name(items_of(listed + priors).ids)


def _labels(
    model: Any, inputs: Inputs, named: dict[str, Any], remembered: bool, grouped: bool
) -> dict[str, Any]:
    """The arguments of `update` that give labels. No flag named a column that is `remembered`.

    Unless a flag has `grouped` them, files without the fit's column of groups or times change none.
    """
    kind, names = model._model.labels.kind, list(map(str, model._model.labels.names))
    inputs.options.classification |= kind not in (REGRESSION, MULTILABEL)
    labels = labels_from(inputs, kind == REGRESSION, or_none=remembered)
    if not labels.ids:
        return {}
    if kind == MULTILABEL and set(labels.names or labels.y) <= set(names):
        labels = over_outputs(names, labels)
    elif kind == REGRESSION and len(names) > 1 and set(labels.names) == set(names):
        labels = replace(labels, y=labels.y[:, [*map(labels.names.index, names)]])
    elif kind == MULTILABEL or labels.names or (kind == REGRESSION and len(names) > 1):
        outputs = some(names) if kind == MULTILABEL or names[1:] and kind == REGRESSION else "one"
        raise ValueError(f"The labels do not have the model's outputs: {outputs}.")
    y: Any = labels.y
    if kind not in (REGRESSION, MULTILABEL):
        classes = by_name(model.classes_.tolist())
        y = [classes.get(composed(label), label) for label in y.tolist()]
    elif kind == REGRESSION and not model._model.labels.flat:
        y = y.reshape(len(y), -1)
    X, column = (
        [named[name] for name in labels.ids],
        inputs.options.group_column or inputs.options.time_column,
    )
    _tell_of_corrections(model, X, y, remembered)
    tables = [*inputs.tables.values(), *(table for table, _ in labels.tables)]
    if not grouped and all(table.find(column) is None for table in tables if column):
        return {"X": X, "y": y}
    return {"X": X, "y": y, **structure_arguments(inputs, labels)}


def _tell_of_corrections(model: Any, X: list[Any], y: Any, remembered: bool) -> None:
    """The fit's column may still hold a label that a file of --labels has corrected since."""
    fitted = model._model
    if all(source._numbered for source in fitted.sources):  # these numbers may now be those of other rows
        return
    known = {
        fitted.items.ids[row]: label for row, label in zip(fitted.labels.rows, fitted.labels.y, strict=True)
    }
    changed = [
        item for item, label in zip(X, y, strict=True) if not np.array_equal(known.get(item, label), label)
    ]
    if changed and remembered and model.label_columns_["files"]:
        raise ValueError(
            f"The column {some(model.label_columns_['labels'])} has other labels than the model for "
            f"{some(map(repr, changed))}, and the model also has labels from --labels. Mend the column, or "
            "let it win with --label-column."
        )
    if changed:
        say(f"Correcting {len(changed):,} labels: {some(map(repr, changed))}")


def _refuse_new_columns(model: Any, sources: list[Any], labels: list[str]) -> None:
    new = columns_of(each for each in sources if isinstance(each, Source)) - columns_of(model._model.sources)
    if new and labels:
        raise ValueError(
            f"Today's files lack the fit's labels, {some(map(repr, labels))}, and have new columns that "
            f"may be those: {some(sorted(map(repr, new)))}. Name them with --label-column or "
            "--ignore-column, or keep the labels' column in the file, even if it is empty."
        )
