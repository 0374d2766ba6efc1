"""`el-keras explain`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from el_keras import _checks
from el_keras.commands.advice import load_tuned
from el_keras.commands.inputs import say
from el_keras.estimators.text import TextEmbeddingClassifier
from el_keras.io.cells import composed
from el_keras.io.tables import some
from el_keras.labelling.explain import printable
from el_keras.model.words import text_source


def run(options: Namespace) -> None:
    count = _checks.count("--count", options.count)
    if (options.id is None) == (options.text is None):
        raise ValueError("Give either the id of an item or, for a text model, --text.")
    model = load_tuned(options.model, options.encoder)
    of_texts, labels = isinstance(model, TextEmbeddingClassifier), model._advising.labels
    if options.text is not None and not of_texts:
        raise ValueError(f"--text is for a model of texts alone; give the id of an item of {options.model}.")
    item = options.text if options.id is None else _named(options.id, model._model.items.ids, "id")
    if of_texts:
        if options.id is not None:
            item = text_source(model._model).texts[model._model.items.rows([item])[0]]
        say(f"Text: {printable(item, 300)}")
    fitted, rows = model._locate([item])
    predicted, label, chance = labels.in_words(fitted.predictions(rows))[0], None, ""
    if labels.has_one_class_each:
        label, chance = predicted, f" ({fitted.probabilities(rows)[0, labels.names.index(predicted)]:.0%})"
    say(f"Prediction: {predicted!r}{chance}")
    label = label if options.label is None else _named(options.label, labels.names, "label")
    say((model._explain_text if of_texts else model.explain)(item, label).summary(count))


def _named(name: str, values: Sequence[Any], what: str) -> Any:
    """A model that was fitted in Python may have ids and labels of any type; here they are text."""
    found = [value for value in values if composed(str(value)) == composed(name)]
    if len(found) != 1:
        problem = "more than one" if found else "no"
        raise ValueError(f"The model has {problem} {what} {name!r}; it has {some(map(repr, values[:100]))}.")
    return found[0]
