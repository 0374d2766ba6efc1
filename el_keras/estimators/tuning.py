"""What the tuned estimators share: their learner, and the way from a selection to a fitted model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from el_keras import _checks
from el_keras._progress import stages
from el_keras.data.items import Items
from el_keras.data.labels import Labels
from el_keras.estimators import fitting
from el_keras.estimators.base import seed_of
from el_keras.estimators.learners import hidden_widths
from el_keras.labelling.explain import DESCRIPTIONS, parts_of
from el_keras.learn.defaults import DEFAULTS
from el_keras.learn.estimate import Estimate
from el_keras.learn.folds import Audience, Structure
from el_keras.learn.kept import Kept
from el_keras.learn.learn import Learned, learn
from el_keras.learn.plan import Plan
from el_keras.learn.select import Selection
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.solvers import Settings
from el_keras.solvers.gaussian import GaussianFit
from el_keras.solvers.iterative import IterativeFit
from el_keras.surrogates import Surrogate, get_surrogate

LAMBDA1 = 1e-3
REFIT_TOL = 1e-5


@dataclass(frozen=True)
class Learner:
    """What a tuned estimator fixes of the learner; the selection chooses the loss and its strength."""

    surrogate: Surrogate
    seed: int
    dimension: int | None = None
    hidden_layers: tuple[int, ...] = ()

    def recipe(self, loss: EmbeddingLoss, strength: float, samples: Labels) -> fitting.Recipe:
        """`strength` weighs the penalty against a sum over the samples; the estimators use the mean."""
        mean_strength = strength / max(len(samples.rows), 1)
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

    def fit(self, loss: EmbeddingLoss, strength: float, samples: Labels) -> fitting.Predictor:
        return fitting.fit(self.recipe(loss, strength, samples), samples)

    def predictor(self, selection: Selection, samples: Labels) -> fitting.Predictor:
        """The selected fit with its additions, and with the threshold taken off its scores."""
        plain: Any = selection.fit
        if plain is None:
            ((_, _, term),), lost = selection.additions, np.zeros(len(selection.scores), bool)
            embedding, layers = term.scores - term.intercept, [np.eye(len(term.intercept)), term.intercept]
            return fitting.Predictor(
                embedding, layers, np.nan, np.nan, [], lost, samples.mean, term.dual, mean=selection.mean
            )
        if isinstance(plain, GaussianFit | IterativeFit):
            recipe = self.recipe(selection.choice.loss, selection.strength, samples)
            plain = fitting.from_gaussian(recipe, samples, plain, selection.scores)
        plain = replace(plain, mean=selection.mean)
        if not selection.additions:
            return plain.shifted(selection.shift)
        (coef, intercept), dual, head = plain.layers, plain.dual, None
        scores = plain.embedding @ coef + intercept
        for _, weight, term in selection.additions:
            scores = (1 - weight) * scores + weight * term.scores
            intercept = (1 - weight) * intercept + weight * term.intercept
            dual = (1 - weight) * dual if term.dual is None else (1 - weight) * dual + weight * term.dual
            if term.head is not None:  # it comes last
                head = replace(term.head, scale=weight * term.head.scale, offset=weight * term.head.offset)
        coef = np.eye(*coef.shape) * np.where(coef.diagonal() != 0, coef.diagonal(), 1.0)
        whole = replace(plain, layers=[coef, intercept + selection.shift], dual=dual, head=head)
        return replace(whole, embedding=whole.embedded(scores - intercept))


def tune(
    model: Any,
    sources: Sequence[Any],
    items: Items,
    samples: Labels,
    structure: Structure | None,
    audience: Audience | None = None,
    kept: Kept | None = None,
    additions: bool = True,
) -> Learned:
    """Fit an estimator of ids under its parameters. It warns of nothing that `warn_of_figures` does."""
    seed, hidden = seed_of(model.random_state), hidden_widths(model.hidden_layers)
    surrogate = getattr(model, "surrogate", "squared")
    learner = Learner(get_surrogate(surrogate), seed, model.embedding_dim, hidden)
    with stages(model.verbose) as begin:
        plan = Plan(
            items=len(items),
            labels=int(np.count_nonzero(samples.weights)),
            outputs=samples.targets.shape[1],
            classes=samples.classes is not None,
            scoring=model.scoring,
            surrogate=learner.surrogate,
            strengths=_strengths(model.strengths),
            mix=bool(model.mix),
            head=additions,
            self_training=additions,
            network=bool(hidden),
            seed=seed,
            refit=learner.fit,
            begin=begin,
        )
        learned = learn(sources, items, samples, structure, model.cv, plan, audience, kept)
    selection, samples, choice = learned.selection, learned.labels.samples, learned.selection.choice
    record(model, learned, "loss", warn=False)
    model.shares_ = pd.Series(choice.shares, name="share").sort_values(ascending=False, kind="stable")
    recipe = learner.recipe(choice.loss, selection.strength, samples)
    model.best_params_ = {name: getattr(recipe, name) for name in ("lambda1", "lambda2", "budget")}
    if plan.classes:
        model.threshold_ = -selection.shift if plan.outputs > 1 else -float(selection.shift[0])
        model.best_params_["surrogate"] = surrogate
    titles = {id(prior): title for tried, *_ in selection.trials for title, _, prior in tried.parts}
    model._titles = [titles.get(id(prior), repr(prior)) for _, prior in parts_of(choice.loss)]
    model._adopt(choice.loss, samples, learner.predictor(selection, samples))
    return learned


def _strengths(given: Any) -> list[float] | None:
    if given is None:
        return None
    strengths = sorted((_checks.positive("A strength", each) for each in given), reverse=True)
    _checks.count("The number of strengths", len(strengths))
    return strengths


def record_estimate(model: Any, found: Estimate) -> None:
    model.best_score_, model.score_interval_ = found.score, found.interval
    model.constant_score_ = found.constant_score
    model._held_out = replace(model._held_out, beats_constant=found.beats_constant)


def estimate_of(model: Any) -> Estimate:
    return Estimate(
        model.best_score_, model.score_interval_, model.constant_score_, model._held_out.beats_constant
    )


def record(model: Any, learned: Learned, key: str, warn: bool = True) -> None:
    """Put the figures on `model`."""
    selection, structure = learned.selection, learned.labels.structure
    model.later_score_, model._kept, model.refit_due_ = learned.later_score, learned.kept, None
    model.held_out_by_, model.held_out_column_ = structure.by, structure.column
    model.strength_, model._held_out = selection.strength, selection.held_out
    record_estimate(model, selection.estimate)
    model.additions_ = {name: weight for name, weight, _ in selection.additions}
    if selection.mean is not None:
        model.additions_[DESCRIPTIONS] = round(selection.mean.weight, 2)
    choices, *columns = zip(*selection.trials, strict=True)
    model.cv_results_ = {key: [repr(choice.loss) for choice in choices]}
    model.cv_results_ |= dict(zip(("strength", "score", "deviance"), map(np.array, columns), strict=True))
    if selection.calibration is not None:
        model._calibrated = selection.calibration
    if warn:
        warn_of_figures(model)


def warn_of_figures(model: Any) -> None:
    """If they are for other items than a user may think, no evidence, or no better than a constant's."""
    found, by = estimate_of(model), model.held_out_by_
    if model.held_out_column_ is not None:
        evidence = "are later than the labelled ones" if by == "time" else "are of other groups"
        warnings.warn(
            f"By {model.held_out_column_!r}, the unlabelled items {evidence}. So labels were held out by "
            f"{by}, and every figure is for such items.",
            stacklevel=4,
        )
    if not len(model._held_out.positions):
        warnings.warn(
            "There are no labels of two classes yet, so the model rests on the descriptions. Its "
            "probabilities are rough, and best_score_ is NaN. Label the texts that it suggests.",
            stacklevel=4,
        )
    elif found.beats_constant is None:
        warnings.warn(
            f"No class has two labels of different items, or there are under {DEFAULTS.fewest_labels} labels."
            " That is too few to tune on, or to tell if the model does no better than the constant "
            "prediction. It keeps close to its defaults, its probabilities are rough, and best_score_ is "
            "NaN.",
            stacklevel=4,
        )
    elif not found.beats_constant:
        low, high = found.interval
        warnings.warn(
            "The model does no better than the constant prediction, as far as these labels can tell: it "
            f"scores {found.score:.3f} ({low:.3f} to {high:.3f}), the constant {found.constant_score:.3f}.",
            stacklevel=4,
        )
