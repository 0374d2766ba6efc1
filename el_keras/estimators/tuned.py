"""The embedding learner with U, its strength and the threshold learned from the labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from el_keras.data.labels import Labels, class_samples, value_samples
from el_keras.estimators.base import ScoreClassifier, ScoreRegressor
from el_keras.estimators.on_ids import TunedOnIds
from el_keras.learn.prior_mean import described_classes


class EmbeddingClassifierCV(ScoreClassifier, TunedOnIds):
    """Classifies items by their links, attributes and texts, with nothing to tune.

    It is a Gaussian process whose kernel is a learned sum of several kernels from each source. Those are the
    "parts" of the embedding loss U. It may add self-training and a "head" of boosted trees, as far as
    held-out labels support them. The score is estimated by nested cross-validation, and a warning says when
    the model does no better than a constant. An item that lacks a source is scored by a model of the sources
    that it has, unless there are hidden layers.

    Labels go with X by position, so a Series whose index has the ids in another order is refused. A fit with
    under ten labels keeps close to its defaults, and its probabilities are rough.

    Without `groups` or `time` in `fit`, labels are held out by time if a date shows that the unlabelled items
    are later, and by group if a column shows that they are of other groups. A warning says so.

    Parameters
    ----------
    graph_or_losses : Source, embedding loss or Prior, or a list of them
        Such as `Graph`, `Features` and `Texts`. Items are matched by id, and may be missing from some.
    scoring : str or callable, default="accuracy"
        A scikit-learn scorer. One that is named sees classes as 0, 1, ... in the order of `classes_`, so
        the positive class of "f1" is the one that sorts last. A callable sees your own labels if it can
        tell right from wrong on those, and else the numbers.
    cv : None, int, splitter or list of (train, held-out) positions, default=None
        None takes five folds, and within them leaves one item out at a time where that has a closed form.
        With None or a number, items that are copies of each other are held out together.
    strengths : sequence of float, optional
        The values of rho to try in: sum of V + rho * f'Qf / 2. The default adapts to the loss.
    mix : bool, default=True
        With False, U is the one best part, without self-training or a head.
    surrogate : "squared", "logistic", "hinge" or "psi", default="squared"
        V, the loss of a score given its label.
    embedding_dim : int, optional
        As for `EmbeddingClassifier`.
    hidden_layers : sequence of int, default=()
        As for `EmbeddingClassifier`.
    class_weight : dict or "balanced", optional
        As for `EmbeddingClassifier`.
    random_state : int, RandomState or None, default=0
        As for `EmbeddingClassifier`.
    verbose : bool, default=False
        Once a fit has taken five seconds, name each of its stages on standard error.

    Examples
    --------
    >>> import el_keras as el
    >>> from sklearn.datasets import load_iris
    >>> flowers, species = load_iris(return_X_y=True)
    >>> model = el.EmbeddingClassifierCV(el.Features(flowers)).fit(range(0, 150, 2), species[::2])
    >>> model.score(range(1, 150, 2), species[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        graph_or_losses: Any,
        scoring: Any = "accuracy",
        *,
        cv: Any = None,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """Learn U and its strength from the labels, and fit under them.

        Parameters
        ----------
        X : sequence of ids
            The labelled items only.
        y : array of shape (samples,) or (samples, labels)
            A class for each, or a matrix of 0 and 1 with a column for each label.
        sample_weight : array of shape (samples,), optional
            How much each sample counts.
        groups : array of shape (samples,), optional
            Each sample's group, such as its patient. Groups are then held out whole in every step, and
            every figure is for items of new groups. A splitter in `cv` gets them too.
        time : array of shape (samples,), optional
            Each sample's date, or a number that grows with time. Labels are then only scored from earlier
            ones, and every figure is for later items.
        """
        return self._fit(X, y, sample_weight, groups, time)

    @property
    def threshold_(self) -> float | np.ndarray:
        """The score at which the prediction changes. It is already taken off `intercept_`."""
        threshold = np.asarray(self._model.threshold)
        return float(threshold[0]) if len(threshold) == 1 else threshold

    def _labels(self, sources: Sequence[Any], rows: np.ndarray, y: Any, weights: Any) -> Labels:
        return class_samples(rows, y, weights, self.class_weight, described_classes(sources))


class EmbeddingRegressorCV(ScoreRegressor, TunedOnIds):
    """Predicts one or several numbers for each item as `EmbeddingClassifierCV` predicts a class.

    The attributes are the classifier's, without `threshold_`.

    Parameters
    ----------
    graph_or_losses : Source, embedding loss or Prior, or a list of them
        As for `EmbeddingClassifierCV`.
    scoring : str or callable, default="r2"
        A scikit-learn scorer.
    cv : None, int, splitter or list of (train, held-out) positions, default=None
        As for `EmbeddingClassifierCV`.
    strengths : sequence of float, optional
        As for `EmbeddingClassifierCV`.
    mix : bool, default=True
        As for `EmbeddingClassifierCV`.
    verbose : bool, default=False
        As for `EmbeddingClassifierCV`.
    embedding_dim : int, optional
        As for `EmbeddingClassifier`.
    hidden_layers : sequence of int, default=()
        As for `EmbeddingClassifier`.
    random_state : int, RandomState or None, default=0
        As for `EmbeddingClassifier`.

    Examples
    --------
    >>> import el_keras as el
    >>> from sklearn.datasets import load_diabetes
    >>> patients, progress = load_diabetes(return_X_y=True)
    >>> model = el.EmbeddingRegressorCV(el.Features(patients)).fit(range(150), progress[:150])
    >>> model.score(range(150, 442), progress[150:]) > 0.4
    True
    """

    def __init__(
        self,
        graph_or_losses: Any,
        scoring: Any = "r2",
        *,
        cv: Any = None,
        strengths: Sequence[float] | None = None,
        mix: bool = True,
        embedding_dim: int | None = None,
        hidden_layers: Sequence[int] = (),
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.graph_or_losses, self.scoring, self.cv = graph_or_losses, scoring, cv
        self.strengths, self.mix = strengths, mix
        self.embedding_dim, self.hidden_layers = embedding_dim, hidden_layers
        self.random_state, self.verbose = random_state, verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """Learn U and its strength from the labels, and fit under them.

        Parameters
        ----------
        X : sequence of ids
            The labelled items only.
        y : array of shape (samples,) or (samples, outputs)
            A value or a row of values for each.
        sample_weight : array of shape (samples,), optional
            How much each sample counts.
        groups : array of shape (samples,), optional
            Each sample's group, such as its patient. Groups are then held out whole in every step, and
            every figure is for items of new groups. A splitter in `cv` gets them too.
        time : array of shape (samples,), optional
            Each sample's date, or a number that grows with time. Labels are then only scored from earlier
            ones, and every figure is for later items.
        """
        return self._fit(X, y, sample_weight, groups, time)

    def _labels(self, sources: Sequence[Any], rows: np.ndarray, y: Any, weights: Any) -> Labels:
        if described_classes(sources):
            raise ValueError("descriptions are of classes; a regressor has none.")
        return value_samples(rows, y, weights)
