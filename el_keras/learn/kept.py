"""The parts, the folds and the candidates of an update, under the `Selection` that a full fit has made."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from el_keras.data.items import Items
from el_keras.learn.blocks import Blocks
from el_keras.learn.candidates import Candidate, divided, mixture, unweighed
from el_keras.learn.folds import Fold, Folds
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import prior_mean
from el_keras.model.weights import KernelWeights, Selection
from el_keras.sources.parts import Parts
from el_keras.sources.source import Source

_MOST_LOST = 0.1  # of the shares, to parts that the later sources do not give
_SCALING_LABELS = 400
# With more labels self-training takes most of an update's time, and gained under 0.4 points on Cora and
# LastFM.
_FEW_FOR_EACH_CLASS = 15


class Outdated(Exception):
    """The later sources no longer give the kept parts, or no label is left that may judge them."""


def kept_parts(kept: Selection, sources: Sequence[Source], items: Items, plan: Plan) -> Parts:
    """Those that had a share, from later sources."""
    few = plan.labels < _FEW_FOR_EACH_CLASS * max(plan.outputs, 8)
    # A head is always tried: one fit's refusal says little of later data, and costs points if it stays.
    plan = replace(plan, self_training=plan.self_training and few and kept.self_training)
    variants = iter(kept.variants)

    def choose(given: Mapping[Hashable, object]) -> Hashable:
        variant = next(variants, None)
        return variant if variant in given else next(iter(given))

    parts = Parts.of(sources, items, plan, choose)
    parts.supervised = parts.supervised if kept.supervised else None
    if not kept.others:
        keys = {key for each in kept.weights for key in each.shares}
        parts.listed = [part for part in parts.listed if part.key in keys]
    elif not any(divided(parts)[1:]):
        raise Outdated
    given = {part.key for part in parts.listed}
    shares = kept.weights[-1].shares if kept.weights else {}
    if sum(share for key, share in shares.items() if key not in given) > _MOST_LOST:
        raise Outdated
    return parts


def kept_candidates(kept: Selection, parts: Parts, folds: Folds) -> tuple[Folds, list[Candidate]]:
    """The labels in folds that suit the kept weights, and the losses to try."""
    found = []
    if kept.weights:
        folds, numbers = _folded(kept.weights, folds, parts.plan)
        last = len(kept.weights) - 1
        made = _mixtures({number: kept.weights[number] for number in sorted({*numbers, last})}, parts, folds)
        found.append(
            replace(made[last], by_fold=[made[number] for number in numbers] if made.keys() - {last} else ())
        )
    return folds, found + (unweighed(parts, folds) if kept.others else [])


def _folded(weights: Sequence[KernelWeights], folds: Folds, plan: Plan) -> tuple[Folds, list[int]]:
    """Also gives the number of the weights that each fold is scored under, which never saw its labels."""
    rows, splits, last = folds.labels.rows, folds.splits, len(weights) - 1
    # A copy of a label, or another of its group, gives it away as well. A period is no such thing.
    units = folds.copies if folds.structure.by == "time" else folds.units
    saw = np.array([np.isin(units, units[np.isin(rows, each.chosen_by)]) for each in weights])
    enough = plan.defaults.most_nested - plan.defaults.most_choosing
    if not last or np.sum(~saw[last, folds.held]) >= enough:
        numbers = [last] * len(splits)
    elif folds.structure.by == "time" or folds.users_splits:
        numbers = [last - int(saw[::-1, held].sum(axis=1).argmin()) for _, held in splits]
    else:
        numbers, fold_of = [number % last for number in range(len(splits))], np.full(len(rows), -1)
        for number, (_, held) in enumerate(splits):
            fold_of[held] = number
        # Each unit goes on to the first fold whose weights did not see it.
        for _ in splits:
            seen = (fold_of >= 0) & saw[np.take(numbers, fold_of), np.arange(len(rows))]
            fold_of[seen] = (fold_of[seen] + 1) % len(splits)
        filled = np.unique(fold_of[fold_of >= 0])
        if len(filled) > 1:
            splits = [Fold(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in filled]
            numbers = [numbers[k] for k in filled]
    excluded = np.zeros(len(rows), bool)
    for number, (_, held) in zip(numbers, splits, strict=True):
        excluded[held] |= saw[number, held]
    if plan.tries_head() and not folds.users_splits:  # each fold costs a head, and these labels are enough
        judged = np.cumsum([np.sum(~excluded[held]) for _, held in splits[::-1]])
        count = max(int(np.searchsorted(judged, enough)) + 1, 2)
        splits, numbers = splits[-count:], numbers[-count:]
    if excluded[np.concatenate([held for _, held in splits])].all():
        raise Outdated
    return replace(folds, splits=splits, excluded=excluded), numbers


def _mixtures(weights: Mapping[int, KernelWeights], parts: Parts, folds: Folds) -> dict[int, Candidate]:
    rows, plan = folds.labels.rows, parts.plan
    # Several sets of weights are served best by one block of each part, while those can be held.
    known = rows if len(weights) > 1 and len(rows) <= 1.5 * plan.defaults.most_nested else None
    used = [part for part in parts.listed if any(part.key in each.shares for each in weights.values())]
    some = np.random.default_rng(0).permutation(rows)[:_SCALING_LABELS]
    blocks = Blocks.of(used, some if known is None else known, plan.reference_rows)
    if not all(any(part.key in each.shares for part in blocks.parts) for each in weights.values()):
        raise Outdated
    mean = prior_mean(parts.meanings, folds.labels, plan.defaults)
    return {
        number: mixture(blocks.replaced(parts.weighted(each.columns)), each, mean, known, plan)
        for number, each in weights.items()
    }
