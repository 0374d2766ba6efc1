"""The parts of U that encoders give a column of texts."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

from el_keras.encoders.readings import VECTOR
from el_keras.priors.attributes import Directions
from el_keras.priors.kernels import Radial
from el_keras.priors.meaning import Meaning, read
from el_keras.priors.nearest import Nearest, nearest_links
from el_keras.priors.smoothed import Smoothed
from el_keras.priors.texts import texts_in
from el_keras.sources.graph import Graph
from el_keras.sources.parts import Parts

if TYPE_CHECKING:
    from el_keras.sources.features import Features


def add_meaning_parts(parts: Parts, features: Features, column: Hashable, name: str) -> None:
    """Several encoders divide what is expected of one, and each can lose its share as a whole."""
    plan, encoders, texts = parts.plan, features.encoders, texts_in(features.table[column])
    for number, encoder in enumerate(encoders, 1):
        plan.begin("Encoding the texts")
        which, share = f" {number}" if len(encoders) > 1 else "", 1 / len(encoders)
        views = {
            reading: Meaning(features, parts.items, column, encoder, vectors, reading)
            for reading, vectors in read(encoder, texts).items()
        }
        meaning, expected = views.pop(VECTOR), share * plan.defaults.meaning
        parts.meanings.append(meaning)
        parts.add_kernels(name, f"meaning{which}, ", meaning, expected, which)
        parts.add_attributes(f"meaning{which} of {name}", meaning, directional=True)
        # Among few unlabelled texts the nearest are too far away, and averaging over them only blurs.
        if 2 * plan.labels < plan.items and plan.compares_pairs:
            nearest = Nearest(meaning, Graph(nearest_links(meaning)))
            smoothed = Directions(Smoothed(Smoothed(meaning, nearest, "step"), nearest, "step"))
            parts.add_kernels(name, f"meaning{which} of like texts, ", smoothed, expected / 2, which)
        for reading, view in views.items():
            parts.add(
                name, f"{reading}{which}", Radial(view), share * plan.defaults.inner_layers, f"layers{which}"
            )


def check_descriptions(given: Any, has_encoder: bool) -> dict[Hashable, str] | bool | None:
    if given is None or given is False:
        return given
    if not isinstance(given, Mapping):
        raise ValueError(
            "descriptions must be a dict from classes to texts, such as {'refund': 'asks for money back'}, "
            f"or False; received {given!r}."
        )
    for label, text in given.items():
        if not isinstance(text, str) or not text.strip():
            raise ValueError(f"The description of {label!r} must be some text; received {text!r}.")
    if given and not has_encoder:
        raise ValueError("descriptions are compared with the texts by an encoder; give one as encoder=.")
    return dict(given)
