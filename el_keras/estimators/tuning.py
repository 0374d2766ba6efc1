"""From a search's winner to a fitted model: the refit, self-training, the head, and the record of it all."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from el_keras import _checks
from el_keras._progress import Begin
from el_keras.estimators import fitting
from el_keras.labelling.posterior import HeldOut
from el_keras.linalg import selector
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.losses.quadratic import as_prior
from el_keras.selection.evening import evening_shift
from el_keras.selection.head import fit_head
from el_keras.selection.judging import Trial, Verdict, lead
from el_keras.selection.parts import Parts
from el_keras.selection.samples import BINARY, MULTICLASS, Samples
from el_keras.selection.search import Search
from el_keras.selection.self_training import self_train
from el_keras.solvers import Settings
from el_keras.surrogates import Surrogate

LAMBDA1 = 1e-3
REFIT_TOL = 1e-5
FEWEST_LABELS = 5


@dataclass(frozen=True)
class Learner:
    """What a tuned estimator fixes of the learner; the search chooses the loss and its strength."""

    surrogate: Surrogate
    seed: int
    dimension: int | None = None
    hidden_layers: tuple[int, ...] = ()

    def recipe(self, loss: EmbeddingLoss, strength: float, samples: Samples) -> fitting.Recipe:
        """`strength` weighs the penalty against a sum over the samples; the estimators use the mean."""
        mean_strength = strength / len(samples.rows)
        recipe = fitting.Recipe(
            loss=loss,
            dimension=None if self.dimension is None else _checks.count("embedding_dim", self.dimension),
            lambda1=LAMBDA1,
            lambda2=mean_strength * (1.0 if self.hidden_layers else samples.units[1] ** 2),
            budget=None,
            surrogate=self.surrogate,
            solver="gd",
            fit_intercept=True,
            hidden_layers=self.hidden_layers,
            learning_rate=0.005,
            settings=Settings(seed=self.seed),
        )
        if self.hidden_layers or not isinstance(loss, QuadraticLoss):
            return recipe
        budget = loss.floor + LAMBDA1 / mean_strength
        return replace(recipe, lambda2=None, budget=budget, solver="exact", settings=Settings(tol=REFIT_TOL))

    def scores(self, loss: EmbeddingLoss, strength: float, samples: Samples, rows: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the final fit gives those that matter
            return fitting.fit(self.recipe(loss, strength, samples), samples).scores(rows)


@dataclass(frozen=True)
class Tuned:
    recipe: fitting.Recipe
    fitted: fitting.Fitted  # with the threshold taken off its scores
    verdict: Verdict
    held_scores: np.ndarray  # of the samples `search.held`, before the threshold is taken off
    additions: dict[str, float]  # the weights of self-training and of the head, if they have any


def finish(search: Search, chosen: Trial, learner: Learner, parts: Parts | None, begin: Begin) -> Tuned:
    """Refit the winner on all labels. With `parts`, also try self-training and a head."""
    begin("Fitting on all labels")
    samples, loss = search.samples, chosen.candidate.loss
    recipe = learner.recipe(loss, chosen.strength, samples)
    solved = search.dense_fit(loss, chosen.strength) if search.is_dense(chosen.candidate) else None
    fitted, scores, additions = fitting.fit(recipe, samples, solved), chosen.scores, {}
    del solved
    search.forget_block()
    unlabelled = np.setdiff1d(np.flatnonzero(~fitted.unreachable), samples.rows)
    if parts is not None and fitted.dual is not None:
        begin("Trying self-training and a nonlinear head")
        if trained := self_train(search, chosen, unlabelled):
            weight = additions["self-training"] = trained.weight
            dual = weight * (selector(trained.rows, len(loss.ids)) @ trained.dual)
            fitted = fitted.blended(
                1 - weight, as_prior(loss).product(dual), weight * trained.intercept, dual
            )
            scores = (1 - weight) * scores + weight * trained.held_scores
            chosen = replace(chosen, scores=scores, verdict=search.judge(scores))
        if headed := fit_head(search, chosen, parts.head_views, parts.links):
            weight = additions["head"] = headed.weight
            added = headed.head.scores(samples, np.arange(len(loss.ids)))
            fitted = replace(fitted.blended(1 - weight, added), trees=headed.head)
            scores = (1 - weight) * scores + weight * headed.held_scores
    level = evening_shift(samples, fitted.scores(unlabelled[:: 1 + len(unlabelled) // 10_000]))
    verdict = search.judge(scores + level, finely=True)
    verdict = replace(
        verdict,
        shift=verdict.shift + level,
        calibration=verdict.calibration and verdict.calibration.shifted(-level),
    )
    return Tuned(recipe, fitted.shifted(verdict.shift), verdict, scores, additions)


def record(
    model: Any, search: Search, trials: Sequence[Trial], chosen: Trial, tuned: Tuned, key: str
) -> None:
    """Put the search on `model`, and warn if its score is no evidence, or no better than a constant's."""
    verdict, constant, samples = tuned.verdict, search.judge.constant(), search.samples
    model.best_score_, model.constant_score_, model.strength_ = verdict.score, constant.score, chosen.strength
    model.additions_ = tuned.additions
    copies = np.unique(search.twins, return_inverse=True)[1]
    model._held_out = HeldOut(search.held, tuned.held_scores + verdict.shift, copies, verdict.error)
    model.cv_results_ = {
        key: [repr(trial.candidate) for trial in trials],
        "strength": np.array([trial.strength for trial in trials]),
        "score": np.array([trial.verdict.score for trial in trials]),
        "deviance": np.array([trial.verdict.deviance for trial in trials]),
    }
    if verdict.calibration is not None:
        model._calibrated = verdict.calibration.shifted(verdict.shift)
    # The best of many trials is ahead of the constant by luck alone, by about two standard errors.
    ahead, error = lead(verdict, constant)
    own_folds = not (model.cv is None or isinstance(model.cv, int | np.integer))
    few = samples.kind in (BINARY, MULTICLASS) and np.bincount(samples.codes).max() < FEWEST_LABELS
    if (few or not search.judge.trust.any()) and not own_folds:
        model.best_score_ = model.constant_score_ = np.nan
        warnings.warn(
            f"No class has {FEWEST_LABELS} labels of different items, which is too few to tune on, or to "
            "tell if the model does no better than the constant prediction. It keeps close to its defaults, "
            "its probabilities are rough, and best_score_ is NaN.",
            stacklevel=4,
        )
    elif not (ahead > 2 * error or (ahead > 0 and verdict.deviance < 0.95 * constant.deviance)):
        warnings.warn(
            f"The model does no better than the constant prediction: it scores {verdict.score:.3f} in "
            f"cross-validation, the constant {constant.score:.3f}, and the difference has a standard error "
            f"of {error:.3f}.",
            stacklevel=4,
        )
