"""From the user's sources and labels to a `Model`. Every tuned estimator goes this way, as does an update."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.learn.defaults import DEFAULTS
from el_keras.learn.fallbacks import MissingSources, with_fallbacks
from el_keras.learn.matching import as_source
from el_keras.learn.settings import Settings
from el_keras.learn.structure import given_structure
from el_keras.learn.tune import tune
from el_keras.model.model import Model
from el_keras.model.weights import Selection
from el_keras.sources.source import Source


def learn(
    given: Sequence[Any],
    items: Items,
    labels: Labels,
    settings: Settings,
    kept: Mapping[int, Selection] | None = None,
) -> Model:
    """`kept` has what an earlier model selected, under the key 0, and what each of its fallbacks did."""
    sources, kept = [as_source(each, items, linear=not settings.hidden_layers) for each in given], kept or {}
    settings = replace(settings, additions=any(isinstance(each, Source) for each in given))
    missing = MissingSources(sources, items, labels)
    population = None if settings.hidden_layers else missing.population(0)
    model = tune(sources, items, labels, settings, given_structure(labels), population, kept.get(0))
    model = with_fallbacks(model, missing, settings, kept if model.selection is kept.get(0) else {})
    _warn_of_figures(model)
    return model


def _warn_of_figures(model: Model) -> None:
    """If they are for other items than a user may think, no evidence, or no better than a constant's."""
    found, by, column = model.validation.estimate, model.validation.by, model.validation.column
    if column is not None:
        evidence = "are later than the labelled ones" if by == "time" else "are of other groups"
        warnings.warn(
            f"By {column!r}, the unlabelled items {evidence}. So labels were held out by {by}, and every "
            "figure is for such items.",
            stacklevel=5,
        )
    if not len(model.held_out.positions):
        warnings.warn(
            "There are no labels of two classes yet, so the model rests on the descriptions. Its "
            "probabilities are rough, and best_score_ is NaN. Label the texts that it suggests.",
            stacklevel=5,
        )
    elif found.beats_constant is None:
        warnings.warn(
            f"No class has two labels of different items, or there are under {DEFAULTS.fewest_labels} labels."
            " That is too few to tune on, or to tell if the model does no better than the constant "
            "prediction. It keeps close to its defaults, its probabilities are rough, and best_score_ is "
            "NaN.",
            stacklevel=5,
        )
    elif not found.beats_constant:
        low, high = found.interval
        warnings.warn(
            "The model does no better than the constant prediction, as far as these labels can tell: it "
            f"scores {found.score:.3f} ({low:.3f} to {high:.3f}), the constant {found.constant_score:.3f}.",
            stacklevel=5,
        )
