"""What a fit has learned of U, in a form that outlives its items, so that later data can be fitted under it.

A label must not judge shares that it helped to choose. So each fold's shares are kept beside the model's,
each with the ids that chose them, and a later fit scores every label under shares that never saw it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from el_keras.data.items import Items
from el_keras.learn.blocks import Blocks
from el_keras.learn.candidates import Candidate, Choice, candidates_for, divided, mixture
from el_keras.learn.folds import Fold, Folds
from el_keras.learn.plan import Plan
from el_keras.learn.prior_mean import prior_mean
from el_keras.learn.select import Selection
from el_keras.sources.parts import Parts
from el_keras.sources.source import Source

_MOST_LOST = 0.1  # of the shares, to parts that the later sources do not give
_SCALING_LABELS = 400
# With more labels self-training takes most of an update's time, and gained under 0.4 points on Cora and
# LastFM.
_FEW_FOR_EACH_CLASS = 15


@dataclass(frozen=True)
class Shares:
    by_title: dict[str, float]
    noise: float
    chosen_by: list[Hashable]
    mean_weight: float = 0.0


@dataclass(frozen=True)
class Kept:
    shares: list[Shares]  # those of the folds, and last the model's; none if U had no mixture of blocks
    others: bool  # whether U had a loss whose shares no blocks gave; those are tried again
    keys: dict[str, tuple[int, Any]]  # of the parts that came from shortlists
    variants: list[Any]
    additions: list[str]  # those that had a weight, and a part that is made from the labels
    items: int
    labels: int

    @classmethod
    def of(cls, selection: Selection, labels: Folds, parts: Parts, variants: list[Any]) -> Kept:
        best, ids, shares = selection.candidates[0], parts.items.ids, {}
        mixed = next(
            (
                each
                for each in selection.candidates
                if each.final.noise is not None and each.final.shares.keys() <= best.final.shares.keys()
            ),
            None,
        )
        if mixed is not None:
            # The model's shares start from those of the folds.
            all_of_them = [each for each in (*labels.choosers, labels.final_choosers) if each is not None]
            choosers = [*labels.choosers, np.concatenate(all_of_them)]
            for choice, chosen in zip([*mixed.by_fold, mixed.final], choosers, strict=True):
                rows = np.unique(labels.samples.rows[chosen])
                shares[id(choice)] = Shares(
                    choice.shares,
                    float(choice.noise or 0),
                    [ids[row] for row in rows],
                    choice.mean.weight if choice.mean else 0.0,
                )
        titles = {title for each in shares.values() for title in each.by_title}
        additions = [name for name, _, _ in selection.additions]
        if parts.supervised is not None and parts.supervised[0] in selection.choice.shares:
            additions.append(parts.supervised[0])
        return cls(
            list(shares.values()),
            best is not mixed,
            {title: key for title, key in parts.keys.items() if title in titles},
            variants,
            additions,
            len(ids),
            len(labels.samples.rows),
        )

    def parts(self, sources: Sequence[Source], items: Items, plan: Plan) -> Parts:
        """Those that had a share, from later sources."""
        if not (self.shares or self.others):  # a model from descriptions alone has learned nothing
            raise Outdated
        few = plan.labels < _FEW_FOR_EACH_CLASS * max(plan.outputs, 8)
        # A head is always tried: one fit's refusal says little of later data, and costs points if it stays.
        plan = replace(plan, self_training=plan.self_training and few and "self-training" in self.additions)
        variants = iter(self.variants)

        def choose(given: Any) -> Any:
            return key if (key := next(variants, None)) in given else next(iter(given))

        parts = Parts.of(sources, items, plan, choose)
        for title, (number, key) in self.keys.items():
            with suppress(LookupError):  # the later sources lack its columns
                if (part := parts.shortlists[number].part(key)).title == title:
                    parts.listed.append(part)
        parts.shortlists = []
        if parts.supervised is not None and parts.supervised[0] not in self.additions:
            parts.supervised = None
        if self.others:
            if not any(divided(parts, plan)[1:]):
                raise Outdated
        else:
            titles = {title for each in self.shares for title in self._by_title(each, items)}
            # A text model reads its terms off the first part.
            parts.listed[1:] = [part for part in parts.listed[1:] if part.title in titles]
        given = {part.title for part in parts.listed}
        lost = [
            sum(v for k, v in self._by_title(each, items).items() if k not in given) for each in self.shares
        ]
        if lost and lost[-1] > _MOST_LOST:
            raise Outdated
        return parts

    def _by_title(self, shares: Shares, items: Items) -> dict[str, float]:
        """The title of a loss or a prior of the user's own counts its items."""
        then, now = f"({self.items} items", f"({len(items)} items"
        return {title.replace(then, now): share for title, share in shares.by_title.items()}

    def candidates(self, parts: Parts, labels: Folds) -> tuple[Folds, list[Candidate]]:
        """The labels in folds that suit the kept shares, and the losses to try."""
        found, plan = [], parts.plan
        if self.shares:
            labels, numbers = self._folded(labels, parts.items, plan)
            choices = self._choices(sorted({*numbers, len(self.shares) - 1}), parts, labels, plan)
            found.append(Candidate(choices[len(self.shares) - 1], [choices[number] for number in numbers]))
        return labels, found + (candidates_for(parts, labels, plan, weigh=False) if self.others else [])

    def _folded(self, labels: Folds, items: Items, plan: Plan) -> tuple[Folds, list[int]]:
        """Also gives the number of the shares that each fold is scored under."""
        rows, folds, last = labels.samples.rows, labels.folds, len(self.shares) - 1
        chose = [
            np.isin(rows, items.rows([item for item in each.chosen_by if item in items]))
            for each in self.shares
        ]
        # A copy of a label, or another of its group, gives it away as well. A period is no such thing.
        units = labels.copies if labels.structure.by == "time" else labels.units
        saw = np.array([np.isin(units, units[each]) for each in chose])
        enough = plan.defaults.most_nested - plan.defaults.most_choosing
        if not last or np.sum(~saw[last, labels.held]) >= enough:
            numbers = [last] * len(folds)
        elif labels.structure.by == "time" or labels.users_folds:
            numbers = [last - int(saw[::-1, held].sum(axis=1).argmin()) for _, held in folds]
        else:
            numbers, fold_of = [number % last for number in range(len(folds))], np.full(len(rows), -1)
            for number, (_, held) in enumerate(folds):
                fold_of[held] = number
            # Each unit goes on to the first fold whose shares did not see it.
            for _ in folds:
                seen = (fold_of >= 0) & saw[np.take(numbers, fold_of), np.arange(len(rows))]
                fold_of[seen] = (fold_of[seen] + 1) % len(folds)
            if len(filled := np.unique(fold_of[fold_of >= 0])) > 1:
                folds = [Fold(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in filled]
                numbers = [numbers[k] for k in filled]
        excluded = np.zeros(len(rows), bool)
        for number, (_, held) in zip(numbers, folds, strict=True):
            excluded[held] |= saw[number, held]
        if plan.tries_head and not labels.users_folds:  # each fold costs a head, and these labels are enough
            judged = np.cumsum([np.sum(~excluded[held]) for _, held in folds[::-1]])
            count = max(int(np.searchsorted(judged, enough)) + 1, 2)
            folds, numbers = folds[-count:], numbers[-count:]
        if excluded[np.concatenate([held for _, held in folds])].all():
            raise Outdated
        choosers = [np.flatnonzero(chose[number]) for number in numbers]
        return replace(labels, folds=folds, choosers=choosers, excluded=excluded), numbers

    def _choices(self, numbers: list[int], parts: Parts, labels: Folds, plan: Plan) -> dict[int, Choice]:
        by_title = [self._by_title(self.shares[number], parts.items) for number in numbers]
        rows, defaults = labels.samples.rows, plan.defaults
        # Several sets of shares are served best by one block of each part, while those can be held.
        known = rows if len(numbers) > 1 and len(rows) <= 1.5 * defaults.most_nested else None
        used = [part for part in parts.listed if any(part.title in each for each in by_title)]
        some = np.random.default_rng(0).permutation(rows)[:_SCALING_LABELS]
        blocks, choices = Blocks.of(used, some if known is None else known, plan.shaping), {}
        mean = prior_mean(parts.meanings, labels.samples, defaults)
        for number, shares in zip(numbers, by_title, strict=True):
            fractions = np.array([shares.get(part.title, 0.0) for part in blocks.parts])
            if not fractions.any():
                raise Outdated
            chosen = np.flatnonzero(fractions).tolist()
            own = mean and mean.times(self.shares[number].mean_weight / mean.weight)
            choice = mixture(blocks, fractions, self.shares[number].noise, chosen, known, plan)
            choices[number] = choice.around(own, plan)
        return choices


class Outdated(Exception):
    """The later sources no longer give the kept parts, or no label is left that may judge them."""
