"""A model that also knows a batch of new data. Nothing is fitted, but for a fallback that is first needed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from el_keras.learn.fallbacks import MissingSources, answered, fit_without, informed_among, missing_sources
from el_keras.learn.settings import Settings
from el_keras.model.model import Model
from el_keras.model.out_of_sample import OutOfSample
from el_keras.model.predictor import ONCE
from el_keras.sources.around import newly_surrounded
from el_keras.sources.batch import Batch
from el_keras.sources.graph import Graph
from el_keras.sources.source import Source


def extended(model: Model, batch: Batch, rows: np.ndarray, settings: Settings) -> Model:
    """With these rows of the batch, and those that depend on them, as they now are."""
    model = replace(model, batch=batch)
    if not len(rows):
        return model
    rows = batch.around(rows)
    missing = np.zeros(len(rows), int) if model.fallbacks is None else _missing(model, rows)
    for without in np.unique(missing[missing > 0]).tolist():
        own, fallback = missing == without, _fallback(model, without, settings)
        if fallback is None:
            missing[own] = 0
            continue
        found = OutOfSample.of(fallback, batch, rows).placed()
        missing[own & found.unreachable] = 0
        model = answered(model, fallback, without, found.take(own))
    if missing.all():
        return model
    return model.with_placed(OutOfSample.of(model, batch, rows).placed().take(missing == 0))


def _missing(model: Model, rows: np.ndarray) -> np.ndarray:
    batch = model.batch

    def around(graphs: list[Graph], source: Source) -> np.ndarray:
        known = informed_among(batch.known, source)
        return newly_surrounded(graphs, batch.new_items(rows), known, batch.informed(source, rows))

    missing = missing_sources(model.sources, len(rows), lambda each: batch.informed(each, rows), around)
    missing[np.isin(rows, model.labels.rows) & ~batch.described(rows)] = 0  # as in the fit
    return missing


def _fallback(model: Model, without: int, settings: Settings) -> Model | None:
    if model.fallbacks and without in model.fallbacks:
        return model.fallbacks[without]
    with ONCE:
        if without not in model.cache:
            missing = MissingSources(model.sources, model.batch.known, model.labels)
            model.cache[without] = fit_without(model, missing, without, settings)
        return model.cache[without]
