"""Splits a text's score by its words too."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from el_keras.labelling.explain import Explanation, Output, completed, explain, largest_first
from el_keras.model.model import Model
from el_keras.model.words import as_rows, term_embedding, with_texts
from el_keras.priors.new_items import Changed, NewItems
from el_keras.sources.new_rows import with_table
from el_keras.words.tokens import tokenize

MOST_WORDS = 64  # a text is encoded again for each of its words, unless it has more


def explain_text(model: Model, text: str, label: Any) -> Explanation:
    later, rows = with_texts(model, [text])
    found = explain(later, rows[0], label, "(words that no fitted text has)")
    output = Output.of(model, later.scores(rows)[0], label)
    terms, bag, embedding = term_embedding(model).bags([text])
    effects = bag.data * output(embedding)[bag.indices]
    words = {terms[term]: effect for term, effect in zip(bag.indices, effects, strict=True)}
    for word, added in _meaning_by_word(model, text, output).items():
        words[word] = words.get(word, 0.0) + added
    table = largest_first(pd.DataFrame(words.items(), columns=["word", "contribution"]))
    return replace(
        found, words=completed(table, found.score - found.baseline, 1.0, {}, "(the text as a whole)")
    )


def _meaning_by_word(model: Model, text: str, output: Output) -> dict[str, float]:
    """How far the part of the score that comes from whole texts falls without each word."""
    tokens, terms = (
        tokenize(text),
        [each for each in model.predictor.terms if each is not term_embedding(model)],
    )
    distinct = list(dict.fromkeys(tokens))
    if not terms or not 1 < len(distinct) <= MOST_WORDS:
        return {}
    table = as_rows(model, [" ".join(each for each in tokens if each != word) for word in [None, *distinct]])
    ids: list[Hashable] = [Changed(row) for row in range(len(table))]
    new = NewItems.unlinked(ids, model.items, [with_table(table, table.table, ids)])
    try:
        whole, *without = output(np.sum([term.at_new(new) for term in terms], axis=0))
    except LookupError:  # an encoder that looks vectors up knows only whole texts
        return {}
    return {word: whole - rest for word, rest in zip(distinct, without, strict=True)}
