"""The embedding learner at given penalties."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from el_keras import _checks
from el_keras.data.labels import Labels, class_samples, in_order_of, value_samples
from el_keras.estimators.base import EmbeddingModel, ScoreClassifier, ScoreRegressor, seed_of
from el_keras.estimators.network import fit_network
from el_keras.learn.linear import Recipe, fit_linear
from el_keras.learn.matching import Written
from el_keras.losses import EmbeddingLoss, Laplacian
from el_keras.losses.laplacian import in_typical_units
from el_keras.losses.mixture import as_loss
from el_keras.model.calibration import Calibration, calibrate
from el_keras.model.model import Model
from el_keras.model.predictor import Predictor
from el_keras.priors.links import typical_weight
from el_keras.solvers import SOLVERS, Settings
from el_keras.sources.batch import Batch
from el_keras.surrogates import get_surrogate

DEFAULT_LAMBDA2 = 1e-3
NETWORK_STRENGTH = 2.0
CALIBRATION_FOLDS = 5
COLLAPSED = 1e-3  # the range of the scores, as a share of that of the targets


def hidden_widths(hidden_layers: Any) -> tuple[int, ...]:
    if not isinstance(hidden_layers, Sequence | np.ndarray):
        raise ValueError(
            f"hidden_layers must be a sequence of widths, such as (128,); received {hidden_layers!r}."
        )
    return tuple(_checks.count("A hidden layer's width", width) for width in hidden_layers)


def _loss_of(model: Any) -> EmbeddingLoss:
    """The default strength suits edge weights near one, so far other ones are taken in their own unit."""
    loss = as_loss(model.loss)
    if model.lambda2 is not None or model.budget is not None or not isinstance(loss, Laplacian):
        return loss
    return loss if 0.01 <= typical_weight(loss.graph) <= 100 else in_typical_units(loss)


def _fit(model: Any, surrogate: str, labels: Labels) -> None:
    recipe = _recipe(model, surrogate, labels)
    fitted = _predictor(recipe, labels)
    calibration = None if labels.classes is None else _DeferredCalibration(recipe, labels)
    model._fitted = Model([Written(recipe.loss)], labels, fitted, Batch(recipe.loss.item_set), calibration)
    model._warn_of_unreachable()
    others = np.setdiff1d(np.flatnonzero(~fitted.unreachable), labels.rows)[:10_000]
    rows = others if len(others) > 1 else labels.rows
    spread, wanted = np.ptp(fitted.scores(rows), axis=0).max(), np.ptp(labels.targets, axis=0).max()
    if spread < COLLAPSED * wanted and recipe.lambda2 != 0:
        flat = np.ptp(fitted.scores(labels.rows), axis=0).max() < COLLAPSED * wanted
        cause = (
            "all items, because the penalties are too strong for the scale of this loss and these labels; "
            "lower lambda1 or lambda2, or raise budget"
            if flat
            else "the unlabelled items, because the loss barely ties them to the labelled ones, as when its "
            "ridge is far above the edge weights"
        )
        warnings.warn(
            f"The fit has collapsed to nearly one score for {cause}. The estimators whose names end in CV "
            "choose the strength for you.",
            stacklevel=3,
        )


def _predictor(recipe: Recipe, labels: Labels) -> Predictor:
    return fit_network(recipe, labels) if recipe.hidden_layers else fit_linear(recipe, labels)


def _recipe(model: Any, surrogate: str, labels: Labels) -> Recipe:
    hidden = hidden_widths(model.hidden_layers)
    _checks.one_of("solver", model.solver, SOLVERS)
    if model.lambda2 is not None and model.budget is not None:
        raise ValueError("lambda2 and budget are two forms of one constraint; give only one.")
    budget = None if model.budget is None else _checks.positive("budget", model.budget)
    # Held loosely, a network learns the labelled rows by heart and the rest never follow.
    default = NETWORK_STRENGTH / int(np.count_nonzero(labels.weights))
    default = default if hidden else DEFAULT_LAMBDA2 * labels.units[1] ** 2
    lambda2 = default if model.lambda2 is None else model.lambda2
    descends = bool(hidden) or model.solver in ("ibcd", "gd")  # the dual solvers divide by both penalties
    if not descends and lambda2 == 0:
        raise ValueError("lambda2=0 is the learner without constraint (26); fit it with solver='gd'.")
    return Recipe(
        loss=_loss_of(model),
        dimension=None
        if model.embedding_dim is None
        else _checks.count("embedding_dim", model.embedding_dim),
        lambda1=_checks.positive("lambda1", model.lambda1, or_zero=descends),
        lambda2=None if budget else _checks.positive("lambda2", lambda2, or_zero=True),
        budget=budget,
        surrogate=get_surrogate(surrogate),
        solver=model.solver,
        fit_intercept=bool(model.fit_intercept),
        hidden_layers=hidden,
        learning_rate=_checks.positive("learning_rate", model.learning_rate),
        settings=Settings(
            tol=None if model.tol is None else _checks.positive("tol", model.tol),
            max_iter=None if model.max_iter is None else _checks.count("max_iter", model.max_iter),
            balance=bool(model.balance),
            seed=seed_of(model.random_state),
        ),
    )


class _DeferredCalibration(Calibration):
    """Calibration costs five more fits, so it waits for the first call of predict_proba."""

    def __init__(self, recipe: Recipe, labels: Labels) -> None:
        self._recipe, self._labels = recipe, labels.take(labels.weights > 0)

    @property
    def kind(self) -> str:
        return self._labels.kind

    @property
    def slope(self) -> np.ndarray:
        return self._result.slope

    @property
    def bias(self) -> np.ndarray:
        return self._result.bias

    @cached_property
    def _result(self) -> Calibration:
        labels, scores = self._labels, np.empty_like(self._labels.targets)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the fit itself gave the same ones
            for train, held in labels.folds(CALIBRATION_FOLDS, self._recipe.settings.seed):
                scores[held] = _predictor(self._recipe, labels.take(train)).scores(labels.rows[held])
        return calibrate(labels, scores)


class EmbeddingClassifier(ScoreClassifier, EmbeddingModel):
    """Learns an embedding X of the items together with a classifier f on it.

    Minimises mean V(f(X[s]), y) + lambda1 * J(f), plus lambda2 * U(X) or subject to U(X) <= budget.
    A linear model with several classes or labels is one against the rest.

    Parameters
    ----------
    loss : embedding loss or Prior
        U. Its ids are what `fit` and `predict` take as X.
    embedding_dim : int, optional
        p. The default is 10, or the number of outputs if that is more; with pretrained vectors it
        is their dimension, plus one for a linear model.
    lambda1 : float, default=1e-3
        J is the squared norm of beta, or for a network the L1 norm of its weights.
    lambda2, budget : float, optional
        At most one of them. With neither, lambda2 is 1e-3 (for values, times their variance), or for a
        network 2 / samples; and a plain Laplacian whose median weight is beyond 0.01 to 100 is taken in
        units of that weight, as `loss_` shows.
    surrogate : "hinge", "logistic", "psi" or "squared", default="hinge"
        V, the loss of a score given its label.
    solver : "exact", "bcd", "ibcd" or "gd", default="exact"
        For the linear model: the global optimum, Algorithm 1, Algorithm 1a, or gradient descent.
    fit_intercept : bool, default=True
        For the linear model; a network always has biases.
    hidden_layers : sequence of int, default=()
        The widths of ReLU layers. Any at all trains a Keras network by Algorithm 2.
    class_weight : dict or "balanced", optional
        The weight of each class's samples; "balanced" makes all classes count alike.
    balance : bool, default=True
        Whether "bcd" rescales X against beta between sweeps.
    learning_rate : float, default=0.005
        Adam's, for a network.
    max_iter : int, optional
        The most sweeps of "bcd" (200) or steps of "ibcd" and "gd" (10,000); a network's steps (300).
    tol : float, optional
        The relative duality gap for "exact" (1e-7), or the relative decrease at which the others stop.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the start of a network or of the paper's solvers.

    Attributes
    ----------
    embedding_ : array of shape (items, p)
        The learned X, with a row for each of `ids_`.
    loss_ : embedding loss
        The U of the fit.

    Examples
    --------
    >>> import el_keras as el
    >>> graph = el.Graph.from_edges([("a", "b"), ("b", "c"), ("c", "d")])
    >>> model = el.EmbeddingClassifier(el.Laplacian(graph)).fit(["a", "d"], ["left", "right"])
    >>> model.predict(["b", "c"]).tolist()
    ['left', 'right']
    """

    def __init__(
        self,
        loss: EmbeddingLoss,
        embedding_dim: int | None = None,
        *,
        lambda1: float = 1e-3,
        lambda2: float | None = None,
        budget: float | None = None,
        surrogate: str = "hinge",
        solver: str = "exact",
        fit_intercept: bool = True,
        hidden_layers: Sequence[int] = (),
        class_weight: Any = None,
        balance: bool = True,
        learning_rate: float = 0.005,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss, self.embedding_dim, self.hidden_layers = loss, embedding_dim, hidden_layers
        self.lambda1, self.lambda2, self.budget = lambda1, lambda2, budget
        self.surrogate, self.class_weight, self.fit_intercept = surrogate, class_weight, fit_intercept
        self.solver, self.balance, self.learning_rate = solver, balance, learning_rate
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the embedding and the last layer together.

        Parameters
        ----------
        X : sequence of ids
            The labelled items only.
        y : array of shape (samples,) or (samples, labels)
            A class for each, or a matrix of 0 and 1 with a column for each label.
        sample_weight : array of shape (samples,), optional
            How much each sample counts.
        """
        labels = class_samples(
            as_loss(self.loss).item_set.rows(X), in_order_of(X, y), sample_weight, self.class_weight
        )
        _fit(self, self.surrogate, labels)
        return self


class EmbeddingRegressor(ScoreRegressor, EmbeddingModel):
    """`EmbeddingClassifier` with the squared loss, for one or several real values an item.

    Parameters
    ----------
    loss : embedding loss or Prior
        U. Its ids are what `fit` and `predict` take as X.
    embedding_dim : int, optional
        As for `EmbeddingClassifier`.
    lambda1 : float, default=1e-3
        As for `EmbeddingClassifier`.
    lambda2 : float, optional
        As for `EmbeddingClassifier`.
    budget : float, optional
        As for `EmbeddingClassifier`.
    solver : "exact", "bcd", "ibcd" or "gd", default="exact"
        As for `EmbeddingClassifier`.
    fit_intercept : bool, default=True
        As for `EmbeddingClassifier`.
    hidden_layers : sequence of int, default=()
        As for `EmbeddingClassifier`.
    balance : bool, default=True
        As for `EmbeddingClassifier`.
    learning_rate : float, default=0.005
        As for `EmbeddingClassifier`.
    max_iter : int, optional
        As for `EmbeddingClassifier`.
    tol : float, optional
        As for `EmbeddingClassifier`.
    random_state : int, RandomState or None, default=0
        As for `EmbeddingClassifier`.

    Examples
    --------
    >>> import el_keras as el
    >>> graph = el.Graph.from_edges([("a", "b"), ("b", "c")])
    >>> model = el.EmbeddingRegressor(el.Laplacian(graph)).fit(["a", "c"], [0.0, 10.0])
    >>> model.predict(["b"]).round(3).tolist()
    [5.0]
    """

    def __init__(
        self,
        loss: EmbeddingLoss,
        embedding_dim: int | None = None,
        *,
        lambda1: float = 1e-3,
        lambda2: float | None = None,
        budget: float | None = None,
        solver: str = "exact",
        fit_intercept: bool = True,
        hidden_layers: Sequence[int] = (),
        balance: bool = True,
        learning_rate: float = 0.005,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.loss, self.embedding_dim, self.hidden_layers = loss, embedding_dim, hidden_layers
        self.lambda1, self.lambda2, self.budget, self.fit_intercept = lambda1, lambda2, budget, fit_intercept
        self.solver, self.balance, self.learning_rate = solver, balance, learning_rate
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the embedding and the last layer together.

        Parameters
        ----------
        X : sequence of ids
            The labelled items only.
        y : array of shape (samples,) or (samples, outputs)
            A value or a row of values for each.
        sample_weight : array of shape (samples,), optional
            How much each sample counts.
        """
        labels = value_samples(as_loss(self.loss).item_set.rows(X), in_order_of(X, y), sample_weight)
        _fit(self, "squared", labels)
        return self
