"""The embedding learner with its loss, strength and threshold chosen by cross-validation."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from el_keras import _checks
from el_keras.estimators import fitting
from el_keras.estimators.base import EmbeddingModel, ScoreClassifier, ScoreRegressor, seed_of
from el_keras.estimators.learners import hidden_widths
from el_keras.losses import EmbeddingLoss, QuadraticLoss
from el_keras.losses.covariance import Mixture
from el_keras.selection.calibration import Calibration
from el_keras.selection.candidates import candidate_losses, linear_form
from el_keras.selection.judging import Judge, Trial, Verdict, report, too_few, untuned
from el_keras.selection.paths import Folds, enough, held_out, linear_path, walk
from el_keras.selection.samples import Samples, class_samples, value_samples
from el_keras.solvers import Settings
from el_keras.solvers.spaces import make_space
from el_keras.surrogates import ConvexSurrogate, get_surrogate

STRENGTHS = 10 ** np.arange(1.25, -2.5, -0.5)  # in units of the loss's prior variance
NETWORK_STRENGTHS = (10.0, 1.0, 0.1)
LAMBDA1 = 1e-3
REFIT_TOL = 1e-5
MIXING_GAIN = 0.005  # the share of the deviance that a blend must save before a mixture is fitted


class _Search:
    """One cross-validated search: every candidate's path, then a mixture of two, if that promises more."""

    def __init__(self, model: Any, samples: Samples, folds: Folds, surrogate: str) -> None:
        self.model, self.samples, self.folds = model, samples, folds
        self.surrogate, self.hidden = get_surrogate(surrogate), hidden_widths(model.hidden_layers)
        self.judge = Judge(held_out(samples, folds), model.scoring)
        self.seed = seed_of(model.random_state)
        self.given = None
        if model.strengths is not None:
            self.given = sorted(
                (_checks.positive("A strength", each) for each in model.strengths), reverse=True
            )
            _checks.count("The number of strengths", len(self.given))

    def run(self, losses: Sequence[EmbeddingLoss]) -> list[Trial]:
        trials: list[Trial] = []
        for loss in tqdm(losses, "tuning", unit="loss", disable=not self.model.verbose, delay=2, leave=False):
            to_beat = min((trial.verdict.deviance for trial in trials), default=np.inf)
            trials += self._walk(loss if self.hidden else linear_form(loss), to_beat=to_beat)
        if self.model.mix and (mixture := self._mixture(trials)):
            trials += self._walk(mixture, [6.0, 2.0, 0.7])
        return trials

    def recipe(self, loss: EmbeddingLoss, strength: float, size: int) -> fitting.Recipe:
        """`strength` weighs the penalty against a sum over `size` samples; the estimators use the mean."""
        dimension = (
            None
            if self.model.embedding_dim is None
            else _checks.count("embedding_dim", self.model.embedding_dim)
        )
        settings, mean_strength = Settings(seed=self.seed), strength / size
        recipe = fitting.Recipe(
            loss,
            dimension,
            LAMBDA1,
            mean_strength,
            None,
            self.surrogate,
            "gd",
            True,
            self.hidden,
            0.005,
            settings,
        )
        if self.hidden or not isinstance(loss, QuadraticLoss):
            return recipe
        budget = loss.floor + LAMBDA1 / mean_strength
        return replace(recipe, lambda2=None, budget=budget, solver="exact", settings=Settings(tol=REFIT_TOL))

    def _has_path(self, loss: EmbeddingLoss) -> bool:
        return not self.hidden and isinstance(loss, QuadraticLoss) and loss.anchor is None

    def _walk(
        self, loss: Any, strengths: Sequence[float] | None = None, to_beat: float = np.inf
    ) -> list[Trial]:
        if not self._has_path(loss) or not isinstance(self.surrogate, ConvexSurrogate):
            return walk(loss, self._refits(loss), self.judge, whole=True)
        loss.check_invertible()
        space = make_space(loss, self.samples.rows, rough=True)
        # The logistic loss and the hinge are about an eighth as steep as the squared loss.
        unit = float(np.median(1 / loss.precision_diagonal)) * (
            1.0 if self.surrogate.name == "squared" else 1 / 8
        )
        grid = self.given or (unit * STRENGTHS if strengths is None else strengths)
        path = linear_path(lambda *_: space, self.samples, self.folds, self.surrogate, grid, space.size)
        return walk(loss, path, self.judge, self.given is not None, to_beat)

    def _refits(self, loss: EmbeddingLoss) -> Iterator[tuple[float, np.ndarray]]:
        for strength in self.given or NETWORK_STRENGTHS:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the final fit gives those that matter
                fits = (
                    (fitting.fit(self.recipe(loss, strength, len(train)), self.samples.take(train)), held)
                    for train, held in self.folds
                )
                scores = np.vstack([fit.scores(self.samples.rows[held]) for fit, held in fits])
            yield strength, scores

    def _mixture(self, trials: Sequence[Trial]) -> Mixture | None:
        """Blending held-out scores costs nothing, and shows whether a mixture is worth a fit."""
        best: dict[int, Trial] = {}
        for trial in sorted(trials, key=lambda trial: trial.verdict.deviance):
            if self._has_path(trial.candidate):
                best.setdefault(id(trial.candidate), trial)
        if len(best) < 2:
            return None
        first, *others = best.values()

        def blend(other: Trial, share: float) -> float:
            return self.judge.deviance((1 - share) * _evidence(first) + share * _evidence(other))

        deviance, other, share = min(
            ((blend(*pair), *pair) for pair in product(others, (0.25, 0.5))), key=lambda each: each[0]
        )
        if deviance > (1 - MIXING_GAIN) * first.verdict.deviance:
            return None
        # Scaled so that each part alone would be at its own best strength when the mixture's is 2.
        return Mixture(
            [
                (2 * (1 - share) / first.strength, first.candidate),
                (2 * share / other.strength, other.candidate),
            ]
        )


def _evidence(trial: Trial) -> np.ndarray:
    calibration = trial.verdict.calibration
    return trial.scores if calibration is None else calibration.logits(trial.scores)


def _tune(
    model: Any, losses: Sequence[EmbeddingLoss], samples: Samples, surrogate: str, groups: Any
) -> Verdict:
    if isinstance(model.cv, int | np.integer):  # the positions of given folds must stay as they are
        samples = samples.take(samples.weights > 0)
    folds = enough(samples.folds(model.cv, seed_of(model.random_state), groups))
    search = _Search(
        model, samples, [(train, held[samples.weights[held] > 0]) for train, held in folds], surrogate
    )
    if too_few(samples, model.cv):
        chosen, verdict = _untuned(model, search, losses[0])
    else:
        chosen, verdict = report(model, search.run(losses), search.judge, "loss")
    recipe = search.recipe(chosen.candidate, chosen.strength, len(samples.rows))
    fitted = fitting.fit(recipe, samples)
    model.best_params_ = {
        "lambda1": recipe.lambda1,
        "lambda2": recipe.lambda2,
        "budget": recipe.budget,
        "surrogate": surrogate,
    }
    model._adopt(chosen.candidate, samples, fitted.shifted(verdict.shift))
    return verdict


def _untuned(model: Any, search: _Search, loss: EmbeddingLoss) -> tuple[Trial, Verdict]:
    samples, strength = search.samples, (search.given or [1.0])[0]
    loss = loss if search.hidden else linear_form(loss)
    fitted = fitting.fit(search.recipe(loss, strength, len(samples.rows)), samples)
    others = np.setdiff1d(np.flatnonzero(~fitted.unreachable), samples.rows)
    scores = fitted.scores(others if len(others) > 1 else samples.rows)
    return untuned(model, loss, strength, samples.kind, scores, "loss", stacklevel=5)


class EmbeddingClassifierCV(ScoreClassifier, EmbeddingModel):
    """`EmbeddingClassifier` with the loss, its strength and the decision threshold chosen for you.

    Each candidate loss is cross-validated along a warm-started path of budgets. The winner is
    refitted on all labels. A warning says when it does no better than a constant, and when no class
    has five labels, which is too few to tune on.

    Parameters
    ----------
    graph_or_losses : Graph, embedding loss, or a list of them
        A graph stands for its normalised Laplacian, LLE and context losses.
    scoring : str or callable, default="accuracy"
        A scikit-learn scorer. It sees classes as 0, 1, ... in the order of `classes_`, so the
        positive class of "f1" is the one that sorts last.
    cv : int, splitter or list of (train, held-out) positions, default=5
    strengths : sequence of float, optional
        The values of rho to try in: sum of V + rho * f'Qf / 2. The default adapts to each loss.
    mix : bool, default=True
        Also try a mixture of the best loss with another.
    surrogate : "squared", "logistic", "hinge" or "psi", default="squared"
    embedding_dim, hidden_layers, class_weight, random_state
        As for `EmbeddingClassifier`.
    verbose : bool, default=False
        Show progress.

    Attributes
    ----------
    loss_, strength_, best_params_
        What was chosen. `EmbeddingClassifier(loss_, **best_params_)` is the refit, but for the threshold.
    threshold_ : float or array
        The score at which the prediction changes. It is already taken off `intercept_`.
    best_score_, constant_score_ : float
        The metric on the held-out samples. Being the best of several, the first is a little optimistic.
    cv_results_ : dict
        The loss, strength, score and deviance of each trial.

    Examples
    --------
    >>> import el_keras as el
    >>> from sklearn.datasets import load_iris
    >>> flowers, species = load_iris(return_X_y=True)
    >>> model = el.EmbeddingClassifierCV(el.Graph.from_features(flowers)).fit(range(0, 150, 2), species[::2])
    >>> model.score(range(1, 150, 2), species[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        graph_or_losses: Any,
        scoring: Any = "accuracy",
        *,
        cv: Any = 5,
        strengths: Sequence[float] | None = None,
        mix: bool = True,
        surrogate: str = "squared",
        embedding_dim: int | None = None,
        hidden_layers: Sequence[int] = (),
        class_weight: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.graph_or_losses, self.scoring, self.cv = graph_or_losses, scoring, cv
        self.strengths, self.mix, self.surrogate, self.class_weight = strengths, mix, surrogate, class_weight
        self.embedding_dim, self.hidden_layers = embedding_dim, hidden_layers
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """X holds ids. y holds a label for each, or is a 0/1 matrix. `groups` goes to the splitter."""
        losses = candidate_losses(self.graph_or_losses)
        samples = class_samples(losses[0].item_set.rows(X), y, sample_weight, self.class_weight)
        verdict = _tune(self, losses, samples, self.surrogate, groups)
        self.threshold_ = -verdict.shift if len(verdict.shift) > 1 else -float(verdict.shift[0])
        self._calibrated = verdict.calibration and verdict.calibration.shifted(verdict.shift)
        return self

    def _calibration(self) -> Calibration:
        assert self._calibrated is not None
        return self._calibrated


class EmbeddingRegressorCV(ScoreRegressor):
    """`EmbeddingRegressor` with the loss and its strength chosen as in `EmbeddingClassifierCV`."""

    def __init__(
        self,
        graph_or_losses: Any,
        scoring: Any = "r2",
        *,
        cv: Any = 5,
        strengths: Sequence[float] | None = None,
        mix: bool = True,
        embedding_dim: int | None = None,
        hidden_layers: Sequence[int] = (),
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.graph_or_losses, self.scoring, self.cv = graph_or_losses, scoring, cv
        self.strengths, self.mix, self.embedding_dim, self.hidden_layers = (
            strengths,
            mix,
            embedding_dim,
            hidden_layers,
        )
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """X holds ids, and y a value or a row of values for each. `groups` goes to the splitter."""
        losses = candidate_losses(self.graph_or_losses)
        _tune(self, losses, value_samples(losses[0].item_set.rows(X), y, sample_weight), "squared", groups)
        del self.best_params_["surrogate"]
        return self
