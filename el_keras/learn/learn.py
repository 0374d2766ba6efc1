"""From the user's sources and labels to a selection. Every tuned estimator goes this way."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.learn.duplicates import duplicates_among
from el_keras.learn.first_guess import first_guess
from el_keras.learn.folds import Audience, Folds, Structure, is_splitter
from el_keras.learn.kept import Kept, Outdated
from el_keras.learn.matching import as_source, prepared
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import described_classes
from el_keras.learn.select import Selection, select
from el_keras.learn.structure import found_structure, timed_structure, times_of
from el_keras.learn.variants import best_variant
from el_keras.sources.parts import Parts
from el_keras.sources.source import Source


@dataclass(frozen=True)
class Learned:
    selection: Selection
    labels: Folds
    parts: Parts
    kept: Kept  # this is the one that was given, if it could be used
    later_score: float = np.nan  # held out by a date column, where nothing says whether time matters


def learn(
    given: Sequence[Any],
    items: Items,
    samples: Labels,
    structure: Structure | None,
    cv: Any,
    plan: Plan,
    audience: Audience | None = None,
    kept: Kept | None = None,
) -> Learned:
    """Without a `structure`, the sources are searched for one. With `kept`, U is not learned again."""
    sources = [as_source(each, items, linear=not plan.network) for each in given]
    # Losses that the user wrote out are fitted as they stand.
    additions, sizes = any(isinstance(each, Source) for each in given), [each._size() for each in sources]
    plan = replace(plan, additions=plan.mix and additions, links=sum(size.links for size in sizes))
    plan.require_memory(sizes)
    plan.begin("Preparing the sources")
    one_sided = samples.has_one_class_each and len(np.unique(samples.codes[samples.weights > 0])) < 2
    if one_sided and described_classes(sources):
        known, parts = samples.take(samples.weights > 0), Parts.of(prepared(sources, items), items, plan)
        nothing = Kept([], False, {}, [], [], len(items), len(known.rows))
        return Learned(first_guess(parts, known, plan), Folds.unjudged(known), parts, nothing)
    dated = None
    if (times := times_of(sources, items, samples)) is not None:
        structure = timed_structure(times, samples, structure)
        plan = replace(plan, past=times.past(samples.rows[samples.weights > 0]))
    elif structure is None:
        structure, dated = (
            (Structure(), None) if is_splitter(cv) else found_structure(sources, items, samples)
        )
    sources = prepared(sources, items, samples)
    copies = duplicates_among(sources, items, samples.rows)
    labels = replace(Folds.of(samples, copies, structure, cv, plan), audience=audience)
    later = None if dated is None else replace(Folds.of(samples, copies, dated, cv, plan), audience=audience)
    if kept is not None:
        with suppress(Outdated):
            return _under(kept, kept.parts(sources, items, plan), labels, later)
    variants: list[Any] = []

    def choose(given: Any) -> Any:
        variants.append(best_variant(labels, plan, given))
        return variants[-1]

    selection = select(parts := Parts.of(sources, items, plan, choose), labels, plan)
    later_score = np.nan if later is None else select(parts, later, plan).estimate.score
    return Learned(selection, labels, parts, Kept.of(selection, labels, parts, variants), later_score)


def _under(kept: Kept, parts: Parts, labels: Folds, later: Folds | None) -> Learned:
    def selected(labels: Folds) -> tuple[Selection, Folds]:
        labels, candidates = kept.candidates(parts, labels)
        return select(parts, labels, parts.plan, candidates), labels

    return Learned(
        *selected(labels), parts, kept, np.nan if later is None else selected(later)[0].estimate.score
    )
