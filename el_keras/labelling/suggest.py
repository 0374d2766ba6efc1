"""Chooses the items whose labels would most lower the posterior variance of the items still in doubt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from el_keras import _checks
from el_keras.data.items import Items
from el_keras.data.labels import MULTILABEL, REGRESSION
from el_keras.labelling.tables import advice_table
from el_keras.learn.defaults import DEFAULTS
from el_keras.learn.expected import expected_terms, parts_without_labels
from el_keras.model.model import Model
from el_keras.priors.base import Prior
from el_keras.priors.kernels import Radial
from el_keras.priors.mixture import PriorSum
from el_keras.priors.points import Given
from el_keras.solvers.gaussian import GaussianFit

CANDIDATES = 1200
ONLOOKERS = 600  # further items whose variance counts, though they cannot be chosen
MOST_KNOWN = 1500  # labelled items that the variance is conditioned on
BATCH = 400  # picks from one draw of candidates
_FEWEST_COLUMNS = 200
_FIRST_NOISE = 0.3


@dataclass(frozen=True)
class Chooser:
    """`doubt` says for every item how much a lower variance is worth there."""

    prior: Prior
    noise: float
    doubt: np.ndarray

    def choose(self, known: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """Up to `count` rows outside `known`, best first; of those in `among`, if it is given."""
        random, chosen = np.random.default_rng(len(known)), np.zeros(0, np.intp)
        pool = np.setdiff1d(np.arange(len(self.doubt)) if among is None else among, known)
        # Costly columns are spared unless the labels are many, so that this stays quicker than their fit.
        affordable = DEFAULTS.advice_budget / (self.prior.column_cost + 1)
        columns = int(np.clip(len(known) + _FEWEST_COLUMNS, affordable / 6, affordable))
        size = int(np.clip(columns - len(known), max(columns // 2, _FEWEST_COLUMNS), CANDIDATES))
        while len(pool) and len(chosen) < count:
            # An exponential race draws without replacement, in proportion to the doubt.
            drawn = pool[np.argsort(random.exponential(size=len(pool)) / self.doubt[pool])][
                : size + ONLOOKERS
            ]
            given = np.concatenate([chosen[::-1], random.permutation(known)])
            given = given[: np.clip(columns - size, _FEWEST_COLUMNS, MOST_KNOWN)]
            covariance = self._covariance(drawn, drawn[:size], given)
            # The draw has favoured the doubtful items already, unless it took them all.
            weights = self.doubt[drawn] ** (len(drawn) / len(pool))
            wanted = min(count - len(chosen), BATCH, size // 2, len(pool))
            picks = drawn[self._greedy(covariance, weights, self.doubt[drawn[:size]], wanted)]
            chosen, pool = np.concatenate([chosen, picks]), np.setdiff1d(pool, picks)
        return chosen

    def _covariance(self, rows: np.ndarray, columns: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Of the scores, once the labels of `given` are known. `columns` are the first of `rows`."""
        size = len(given)
        block = self.prior.block(np.concatenate([given, rows]), np.concatenate([given, columns]))
        block = block.astype(np.float64)
        if not size:  # what all items share is the intercept's, and tells none apart
            means = block.mean(axis=1)
            return block - means[:, None] - means[: len(columns)] + means[: len(columns)].mean()
        block += (variance := block.diagonal().mean())  # this constant stands for the intercept
        noise = np.full(size, max(self.noise, 1e-3 * variance))
        whitened = GaussianFit.of(block[:size, :size].copy(), noise, np.zeros((size, 1))).whitened(
            block[size:, :size].T
        )
        return block[size:, size:] - whitened.T @ whitened[:, : len(columns)]

    def _greedy(self, covariance: np.ndarray, weights: np.ndarray, own: np.ndarray, count: int) -> list[int]:
        """Each pick conditions the covariance on one more label, by a step of rank one."""
        size, picks, worth = covariance.shape[1], list[int](), np.sqrt(own)
        covariance = np.asfortranarray(covariance)
        informs = weights @ covariance**2
        for _ in range(count):
            variances = np.maximum(covariance.diagonal(), 1e-9 * self.noise)
            gains = worth * np.maximum(informs, 0) / (variances + self.noise)
            gains[picks] = -1
            picks.append(pick := int(gains.argmax()))
            column = covariance[:, pick].copy()
            # Under heavy noise a copy of the pick would still gain much, but nobody wants to label it twice.
            worth = worth * np.clip(1 - column[:size] ** 2 / (variances * variances[pick]), 1e-3, 1)
            step, weighted = column[:size] / (variances[pick] + self.noise), weights * column
            informs += step * (step * (weighted @ column) - 2 * (weighted @ covariance))
            covariance = linalg.blas.dger(-1.0, column, step, a=covariance, overwrite_a=True)
        return picks


def affordable_prior(model: Model, columns: int) -> Prior | None:
    prior = model.prior
    return prior if prior is not None and prior.column_cost * columns <= DEFAULTS.advice_budget else None


def suggest(model: Model, count: int, among: Any = None) -> pd.DataFrame:
    """Of the ids `among`, or else of all that anything is known of: a label of another would tell nothing."""
    everyone = np.arange(len(model.items))
    among = np.delete(everyone, model.batch.blank) if among is None else model.items.rows(among)
    count, labels = _checks.count("The number of suggestions", count), model.labels
    scores = model.scores(everyone)
    prior, noise = affordable_prior(model, _FEWEST_COLUMNS), model.strength / 2
    if prior is None:
        # Without affordable columns of K, items of like scores count as alike.
        points = ((scores - scores.mean(axis=0)) / (scores.std() or 1.0)).astype(np.float32)
        prior = Radial(
            Given(Items(len(scores)), points, sparse.csr_array((len(scores), 0), dtype=np.float32))
        )
        noise = _FIRST_NOISE
    rows = Chooser(prior, noise, _doubt(model, scores)).choose(np.unique(labels.rows), count, among)
    return advice_table(model, rows, reason=_reasons(model, scores[rows]))


def suggest_first(sources: Sequence[Any], count: int, among: Any = None, labelled: Any = ()) -> pd.DataFrame:
    """Before there is a model: every part of U has the share that it is expected to have."""
    count, parts = _checks.count("The number of suggestions", count), parts_without_labels(sources)
    items, budget = parts.items, DEFAULTS.advice_budget / _FEWEST_COLUMNS
    affordable = [part for part in parts.listed if part.prior.column_cost <= budget]
    if not (terms := expected_terms(affordable or parts.listed)):
        raise ValueError("These sources tell no two items apart before there are labels; label any few.")
    chooser = Chooser(PriorSum(terms), _FIRST_NOISE, np.ones(len(items)))
    rows = chooser.choose(
        np.unique(items.rows(labelled)), count, None if among is None else items.rows(among)
    )
    ids = [items.ids[row] for row in rows]
    return pd.DataFrame({"id": pd.Series(ids), "reason": "typical of items that no earlier one stands for"})


def _doubt(model: Model, scores: np.ndarray) -> np.ndarray:
    """One less the margin between the two likeliest answers. For values the variance says it all."""
    if model.labels.kind == REGRESSION:
        return np.ones(len(scores))
    probabilities = model.calibrated(scores)
    if model.labels.kind == MULTILABEL:
        return 1.001 - np.abs(2 * probabilities - 1).mean(axis=1)
    # An item that no label reaches has the labels' mean for its score, and nothing is known of it.
    reached = np.any(scores != model.labels.mean, axis=1)
    return 1.001 - reached * np.ptp(np.partition(probabilities, -2, axis=1)[:, -2:], axis=1)


def _reasons(model: Model, scores: np.ndarray) -> list[str]:
    kind, names = model.labels.kind, model.labels.names
    if kind == REGRESSION:
        return ["like many items that the labels say little about"] * len(scores)

    def reason(chances: np.ndarray) -> str:
        if kind == MULTILABEL:
            column = int(np.abs(chances - 0.5).argmin())
            return f"least sure of {names[column]} ({chances[column]:.0%})"
        first, second = (f"{names[code]} ({chances[code]:.0%})" for code in np.argsort(-chances)[:2])
        if chances.max() > 2 / 3:
            return f"probably {first}, but like items that are in doubt"
        return f"unsure: {first} or {second}"

    return [reason(chances) for chances in model.calibrated(scores)]
