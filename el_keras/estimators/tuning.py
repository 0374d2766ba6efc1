"""What the tuned estimators share: their learner, and the way from a selection to a fitted model."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from el_keras import _checks
from el_keras.estimators import fitting
from el_keras.labelling.explain import DESCRIPTIONS
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.selection.defaults import DEFAULTS
from el_keras.selection.learn import Learned
from el_keras.selection.samples import Samples
from el_keras.selection.select import Selection
from el_keras.solvers import Settings
from el_keras.solvers.gaussian import GaussianFit
from el_keras.surrogates import Surrogate

LAMBDA1 = 1e-3
REFIT_TOL = 1e-5


@dataclass(frozen=True)
class Learner:
    """What a tuned estimator fixes of the learner; the selection chooses the loss and its strength."""

    surrogate: Surrogate
    seed: int
    dimension: int | None = None
    hidden_layers: tuple[int, ...] = ()

    def recipe(self, loss: EmbeddingLoss, strength: float, samples: Samples) -> fitting.Recipe:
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

    def fit(self, loss: EmbeddingLoss, strength: float, samples: Samples) -> fitting.Predictor:
        return fitting.fit(self.recipe(loss, strength, samples), samples)

    def predictor(self, selection: Selection, samples: Samples) -> fitting.Predictor:
        """The selected fit with its additions, and with the threshold taken off its scores."""
        plain: Any = selection.fit
        if plain is None:
            ((_, _, term),), lost = selection.additions, np.zeros(len(selection.scores), bool)
            embedding, layers = term.scores - term.intercept, [np.eye(len(term.intercept)), term.intercept]
            return fitting.Predictor(
                embedding, layers, np.nan, np.nan, [], lost, samples.mean, term.dual, mean=selection.mean
            )
        if isinstance(plain, GaussianFit):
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


def record(model: Any, learned: Learned, key: str) -> None:
    """Put the figures on `model`, and warn if they are no evidence, or no better than a constant's."""
    selection, structure = learned.selection, learned.labels.structure
    found = selection.estimate
    model.best_score_, model.score_interval_ = found.score, found.interval
    model.constant_score_, model.later_score_ = found.constant_score, learned.later_score
    model.held_out_by_, model.held_out_column_ = structure.by, structure.column
    model.strength_, model._held_out = selection.strength, selection.held_out
    model.additions_ = {name: weight for name, weight, _ in selection.additions}
    if selection.mean is not None:
        model.additions_[DESCRIPTIONS] = round(selection.mean.weight, 2)
    choices, *columns = zip(*selection.trials, strict=True)
    model.cv_results_ = {key: [repr(choice.loss) for choice in choices]}
    model.cv_results_ |= dict(zip(("strength", "score", "deviance"), map(np.array, columns), strict=True))
    if selection.calibration is not None:
        model._calibrated = selection.calibration
    if structure.column is not None:
        evidence = "are later than the labelled ones" if structure.by == "time" else "are of other groups"
        warnings.warn(
            f"By {structure.column!r}, the unlabelled items {evidence}. So labels were held out by "
            f"{structure.by}, and every figure is for such items.",
            stacklevel=4,
        )
    if selection.fit is None:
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
