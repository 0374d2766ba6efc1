"""One tuned model of some sources: its plan, its folds, its parts, and the choice among its candidates."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from el_keras._progress import stages
from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.learn.candidates import candidates_for
from el_keras.learn.duplicates import duplicates_among
from el_keras.learn.first_guess import first_guess
from el_keras.learn.folds import Folds, Structure, TargetPopulation, is_splitter
from el_keras.learn.kept import Outdated, kept_candidates, kept_parts
from el_keras.learn.matching import prepared
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import described_classes
from el_keras.learn.select import select
from el_keras.learn.settings import Settings
from el_keras.learn.structure import found_structure, timed_structure, times_of
from el_keras.learn.variants import best_variant
from el_keras.learn.warp import warped
from el_keras.model.model import Model
from el_keras.model.weights import Selection
from el_keras.sources.parts import Parts
from el_keras.sources.source import Source


def tune(
    sources: Sequence[Source],
    items: Items,
    labels: Labels,
    settings: Settings,
    structure: Structure | None,
    population: TargetPopulation | None,
    kept: Selection | None,
) -> Model:
    """Without a `structure`, the sources are searched for one.

    With `kept`, U is not learned again. If that could be done, `kept` is the model's selection.
    """
    sizes, used = [each._size() for each in sources], labels.weights > 0
    with stages(settings.verbose) as begin:
        plan = Plan(
            items=len(items),
            labels=int(used.sum()),
            outputs=labels.targets.shape[1],
            classes=labels.classes is not None,
            links=sum(size.links for size in sizes),
            begin=begin,
            **vars(settings),
        )
        plan.require_memory(sizes)
        plan.begin("Preparing the sources")
        if labels.has_one_class_each and len(set(labels.codes[used])) < 2 and described_classes(sources):
            parts = Parts.of(prepared(sources, items), items, plan)
            return replace(first_guess(parts, labels.take(used)), sources=sources)

        times, dated = times_of(sources, items, labels), None
        if times is not None:
            structure = timed_structure(times, labels, structure)
            plan = replace(plan, past=times.past(labels.rows[used]))
        elif structure is None and not is_splitter(plan.cv):
            structure, dated = found_structure(sources, items, labels)
        ready = prepared(sources, items, labels)
        copies = duplicates_among(ready, items, labels.rows)
        ways = [structure or Structure(), *filter(None, [dated])]
        folds = [replace(Folds.of(labels, copies, way, plan), population=population) for way in ways]
        model, *later = _selected(ready, items, folds, plan, kept)
    later_score = later[0].validation.estimate.score if later else np.nan
    # The cells that a table of attributes hides are hidden from this fit alone.
    sources = [own if own._table else each for own, each in zip(sources, ready, strict=True)]
    return replace(model, sources=sources, validation=replace(model.validation, later_score=later_score))


def _selected(
    sources: Sequence[Source], items: Items, ways: Sequence[Folds], plan: Plan, kept: Selection | None
) -> list[Model]:
    """A model for each way to hold the labels out."""
    if kept is not None:
        with suppress(Outdated):
            parts = kept_parts(kept, sources, items, plan)
            return [
                replace(select(parts, *kept_candidates(kept, parts, folds)), selection=kept)
                for folds in warped(parts, ways)
            ]
    parts = Parts.of(sources, items, plan, partial(best_variant, ways[0], plan))
    plan.begin("Learning the kernel weights")
    return [select(parts, folds, candidates_for(parts, folds)) for folds in warped(parts, ways)]
