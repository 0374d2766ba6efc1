"""`el-keras fit`."""

import math
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

from el_keras.commands.inputs import Inputs, say
from el_keras.commands.outputs import check_outputs
from el_keras.commands.predictions import prediction_columns
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.estimators.tuned import EmbeddingClassifierCV, EmbeddingRegressorCV
from el_keras.io.exports import check_suffix, check_table, write_table
from el_keras.io.labels import read_lexicon
from el_keras.io.model_file import save
from el_keras.io.tables import some
from el_keras.losses import Transfer
from el_keras.selection.candidates import named_losses
from el_keras.storage.atomic import replacing

_NOT_FOR_TEXTS = ("edges", "directed", "regression", "loss", "hidden_layers", "embedding_dim")


def run(options: Namespace) -> None:
    if not (options.model or options.predictions):
        raise ValueError("There is nothing to write; give --predictions, --model or both.")
    inputs = Inputs(options)
    check_outputs(inputs.paths, [options.model, options.predictions])
    check_suffix(options.model or "", (".elk", ".zip"))
    check_table(options.predictions or "")
    settings = {
        "scoring": options.scoring or ("r2" if options.regression else "accuracy"),
        "random_state": options.seed,
        "verbose": True,
    }
    model, ids, items = (_fit_texts if options.texts else _fit_graphs)(options, inputs, settings)
    if not math.isnan(model.best_score_):
        say(
            f"Cross-validated {model.scoring}: {model.best_score_:.4f}; the constant prediction: "
            f"{model.constant_score_:.4f}"
        )
    with ExitStack() as stack:  # neither file replaces an earlier one until both are whole
        if options.model:
            save(model, stack.enter_context(replacing(options.model)))
        if options.predictions:
            write_table(
                stack.enter_context(replacing(options.predictions)),
                prediction_columns(model, ids, items),
                options.predictions,
            )
    say("Wrote " + " and ".join(str(path) for path in (options.model, options.predictions) if path))


def _fit_graphs(
    options: Namespace, inputs: Inputs, settings: dict[str, Any]
) -> tuple[Any, list[str], list[str]]:
    if not (options.edges or options.vectors):
        raise ValueError("There is nothing to learn from; give --edges or --texts.")
    if options.lexicon:
        raise ValueError("--lexicon needs --texts.")
    graphs = list(map(inputs.graph, options.edges))
    vectors = options.vectors and Transfer(
        inputs.vectors(options.vectors).table(inputs.known), list(inputs.known)
    )
    labels = inputs.labels(options.regression)
    check_table(options.predictions or "", inputs.known)
    sources: list[Any] = [
        loss for graph in graphs for name in options.loss for loss in named_losses(name, graph)
    ] or graphs
    model = (EmbeddingRegressorCV if options.regression else EmbeddingClassifierCV)(
        sources + [vectors] * (vectors is not None),
        embedding_dim=options.embedding_dim,
        hidden_layers=tuple(options.hidden_layers),
        **settings,
    )
    model.fit(labels.ids, labels.y).output_names_ = labels.names
    say(f"Chose {model.loss_!r} at strength {model.strength_:.3g}; the embedding has rank {model.rank_}")
    return model, model.ids_, model.ids_


def _fit_texts(
    options: Namespace, inputs: Inputs, settings: dict[str, Any]
) -> tuple[Any, list[str], list[str]]:
    for name in _NOT_FOR_TEXTS:
        if getattr(options, name):
            raise ValueError(f"--{name.replace('_', '-')} is for graphs, and does not go with --texts.")
    texts = inputs.texts(options.texts)
    labels = inputs.labels()
    check_table(options.predictions or "", texts)
    model = TextEmbeddingClassifier(
        options.vectors, options.lexicon and read_lexicon(inputs.file(options.lexicon)), **settings
    )
    model.fit([texts[item] for item in labels.ids], labels.y).output_names_ = labels.names
    shares = ", ".join(f"{name} {share:g}" for name, share in model.shares_.items())
    moved = [
        f"{term!r} ({labels.names[label] if labels.names else label})"
        for term, label, _ in model.moved_most(8)
    ]
    notes = [f"words near a text's {'end' if model.tilt_ > 0 else 'start'} count more"] * bool(model.tilt_)
    say(
        f"Chose the shares {shares} at strength {model.strength_:.3g}", [*notes, f"moved most: {some(moved)}"]
    )
    return model, list(texts), list(texts.values())
