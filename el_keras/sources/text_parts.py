"""The parts of U that a column of texts gives: by its terms, and by whole texts."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from el_keras.data.items import Items
from el_keras.priors.base import Prior
from el_keras.priors.kernels import Linear, Radial
from el_keras.priors.points import Given
from el_keras.priors.terms import Spelled, Terms, unevenness
from el_keras.priors.texts import Letters, Words, texts_in
from el_keras.sources.graph import check_graph
from el_keras.sources.meaning_parts import add_meaning_parts
from el_keras.sources.parts import Key, Parts
from el_keras.words.letters import are_short
from el_keras.words.tables import WordTable

if TYPE_CHECKING:
    from el_keras.data.labels import Labels
    from el_keras.sources.features import Features

TILTS = (0.0, 1.0, -1.0)
MAX_TILT = 20.0


@dataclass(frozen=True)
class TextSettings:
    """How texts are read, and what is known of their words."""

    tables: dict[str, WordTable] = field(default_factory=dict)  # by the title of the part that each gives
    pairs: bool = True
    tilts: Sequence[float] = TILTS
    count_ratios: bool = True
    descriptions: dict[Hashable, str] | bool | None = None  # False leaves the classes' names unread too

    @classmethod
    def of(
        cls,
        texts: Sequence[str],
        vectors: Any = None,
        lexicon: Any = None,
        word_graphs: Any = None,
        pairs: bool = True,
        tilt: float | str = "auto",
        count_ratios: bool = True,
    ) -> TextSettings:
        tilts, tables = _tilts(tilt), {}
        if vectors is not None:
            tables["vectors"] = WordTable.of_vectors(vectors, texts)
        if lexicon is not None:
            tables["lexicon"] = WordTable.of_lexicon(lexicon)
        listed = word_graphs if isinstance(word_graphs, Sequence) else [word_graphs]
        for number, graph in enumerate((check_graph(each) for each in listed if each is not None), 1):
            tables[f"word graph {number}"] = WordTable.of_links(graph.ids, graph.weights)
        filled = {title: table for title, table in tables.items() if table.words}
        return cls(filled, bool(pairs), tilts, bool(count_ratios))


def _tilts(tilt: Any) -> list[float]:
    if isinstance(tilt, str) and tilt == "auto":
        return list(TILTS)
    if isinstance(tilt, bool) or not isinstance(tilt, Real) or not abs(float(tilt)) <= MAX_TILT:
        raise ValueError(
            f"tilt must be 'auto' or a number from -{MAX_TILT:g} to {MAX_TILT:g}; received {tilt!r}."
        )
    return [float(tilt)]


def words_of(features: Features, items: Items, column: Hashable) -> Words:
    extra = [word for table in features.settings.tables.values() for word in table.words]
    return Words(features, items, column, features.settings.pairs, 0.0, extra)


def add_text_parts(parts: Parts, features: Features, column: Hashable, name: str) -> None:
    settings, plan = features.settings, parts.plan
    words = words_of(features, parts.items, column)
    if not words.frequency.any():
        return
    tilted = {tilt: words.tilted(tilt) for tilt in settings.tilts}
    words = tilted[parts.variant({tilt: partial(_on_rows, each) for tilt, each in tilted.items()})]
    frequency, short = words.frequency, are_short(texts_in(features.table[column]))
    parts.add(name, "terms", Linear(terms := Terms.scaled(words, np.ones(len(frequency)))))
    common = Terms.scaled(words, (frequency > 1) * frequency**0.25 / words.rarity)
    parts.add(name, "common terms", Linear(common))
    if short:
        parts.add(name, "letters", Linear(Spelled(words)))
    for title, table in settings.tables.items():
        parts.add(name, title, Linear(Terms(words, table.placement(words.vocabulary), table.values)))
    # Short texts are also compared as wholes, which tells many like classes apart better than a sum of their
    # terms can. With very many labels that adds little, and would cost the most.
    if short and plan.factors_labels:
        if settings.pairs:
            parts.add(name, "wording", Radial(terms))
        parts.add(name, "spelling", Radial(Letters(features, parts.items, column)))
    parts.add_attributes(f"words of {name}", terms, directional=True)
    add_meaning_parts(parts, features, column, name)
    if settings.count_ratios and plan.classes and parts.supervised is None:
        parts.supervised = Key(name, "ratios"), partial(_ratios, words)


def add_name_parts(parts: Parts, features: Features, column: Hashable, name: str, expected: float) -> None:
    """For a column of categories whose values are names or titles."""
    words = Words(features, parts.items, column)
    parts.add(name, "terms", Linear(Terms.scaled(words, np.ones(len(words.vocabulary)))), expected)
    parts.add(name, "spelling", Radial(Letters(features, parts.items, column)), expected)


def _on_rows(words: Words, rows: np.ndarray) -> Prior:
    bags = sparse.csr_array(words.at(rows).sparse)
    return Linear(Given(Items(len(rows)), np.zeros((len(rows), 0), np.float32), bags))


def _ratios(words: Words, known: Labels) -> Prior:
    """A term may move the more, the more unevenly it occurs among the classes of these samples."""
    scales = unevenness(words.at(known.rows).sparse != 0, known.targets, known.weights) ** 0.75
    return Linear(Terms.scaled(words, scales / words.rarity))
