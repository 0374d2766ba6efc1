"""Fitting an embedding under a ReLU network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from el_keras.data.items import Items
from el_keras.data.labels import REGRESSION, Labels
from el_keras.learn.linear import Recipe, embedding_width
from el_keras.linalg import selector
from el_keras.losses import QuadraticLoss
from el_keras.losses.base import padded
from el_keras.losses.covariance import CovarianceLoss
from el_keras.losses.quadratic import DENSE_LIMIT, as_prior
from el_keras.model.predictor import Predictor, forward, unreachable
from el_keras.priors.base import Prior, symmetric_block

DEFAULT_NETWORK_STEPS = 300


class _Dense(Prior):
    def __init__(self, block: np.ndarray) -> None:
        self.item_set, self._block = Items(len(block), None), block

    def block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self._block[np.ix_(rows, columns)]

    def product(self, weights: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        return (self._block if rows is None else self._block[rows]) @ weights


class _OnRows(CovarianceLoss):
    """The least U of any table with given values in `rows`, which is the loss of K[rows, rows]."""

    def __init__(self, prior: Prior, rows: np.ndarray) -> None:
        self._dense = _Dense(symmetric_block(prior, rows, np.float64))
        self.item_set = self._dense.item_set

    @property
    def covariance(self) -> Prior:
        return self._dense


def fit_network(recipe: Recipe, labels: Labels) -> Predictor:
    labels = labels.take(labels.weights > 0)
    labels = replace(labels, weights=labels.weights / labels.weights.sum())
    loss, (rows, positions) = recipe.loss, np.unique(labels.rows, return_inverse=True)
    dimension = embedding_width(recipe, labels.targets.shape[1])
    if not loss.given_by_covariance or recipe.lambda2 == 0 or len(rows) > DENSE_LIMIT:
        return _train(recipe, labels, dimension)
    # Each step would solve with all of K. The risk sees only the labelled rows, so training those alone
    # under their own block of K has the same optimum, and the other rows then follow in one product.
    prior = as_prior(loss)
    labelled = _OnRows(prior, rows)
    trained = _train(replace(recipe, loss=labelled), replace(labels, rows=positions), dimension)
    weights = selector(rows, len(loss.ids)) @ labelled.precision_product(trained.values.astype(np.float64))
    embedding = prior.product(weights).astype(np.float32)
    return replace(trained, loss=loss, values=embedding, unreachable=unreachable(loss, rows))


def initial_weights(widths: Sequence[int], seed: int) -> list[np.ndarray]:
    """Glorot-uniform kernels and zero biases, as Keras's Dense layers start."""
    random = np.random.default_rng(seed)
    weights = []
    for inputs, outputs in pairwise(widths):
        limit = np.sqrt(6 / (inputs + outputs))
        weights += [random.uniform(-limit, limit, (inputs, outputs)), np.zeros(outputs)]
    return [each.astype(np.float32) for each in weights]


def _train(recipe: Recipe, labels: Labels, dimension: int) -> Predictor:
    # These load TensorFlow.
    from el_keras.nn.callback import EmbeddingProjection
    from el_keras.nn.network import get_network

    loss, seed, regression = recipe.loss, recipe.settings.seed, labels.kind == REGRESSION
    # Adam's steps have a fixed size, so values are learned in units of their own spread.
    centre = labels.mean * regression
    spread = (
        float(np.sqrt(labels.weights @ (labels.targets - centre) ** 2).max() or 1.0) if regression else 1.0
    )
    targets = (labels.targets - centre) / spread
    # A row's gradient is a 1/n share of the mean loss. The rate makes up for that, and since the
    # proximal step is lengthened with it, the objective stays that of lambda2.
    rate = 0.1 / float(labels.weights @ labels.weights)
    widths = [dimension, *recipe.hidden_layers, targets.shape[1]]
    projection = EmbeddingProjection(
        None if recipe.lambda2 is None else rate * recipe.lambda2,
        budget=recipe.budget,
        lambda1=recipe.lambda1,
    )
    (table, *layers), history = get_network(len(loss.ids), widths, recipe.surrogate.name).fit(
        loss,
        projection,
        [_first_table(recipe, replace(labels, targets=targets), dimension), *initial_weights(widths, seed)],
        (labels.rows, targets, labels.weights),
        steps=recipe.settings.max_iter or DEFAULT_NETWORK_STEPS,
        learning_rate=recipe.learning_rate,
        table_rate=rate,
    )
    risk = labels.weights @ recipe.surrogate.value(forward(layers, table[labels.rows]), targets).sum(axis=1)
    objective = risk + recipe.lambda1 * sum(np.abs(each).sum() for each in layers)
    objective += (recipe.lambda2 or 0.0) * loss.value(table)
    layers = [*layers[:-2], layers[-2] * spread, layers[-1] * spread + centre]
    lost = unreachable(loss, labels.rows)
    return Predictor(loss, table, layers, lost, labels.mean, objective=float(objective), history=history)


def _first_table(recipe: Recipe, labels: Labels, dimension: int) -> np.ndarray:
    """Pretrained vectors, or noise. Under a graph loss the noise carries the labels already spread over
    the graph, which Algorithm 2 would need thousands of steps to do."""
    loss, random = recipe.loss, np.random.default_rng(recipe.settings.seed)
    noise = random.normal(scale=0.1, size=(len(loss.ids), dimension))
    if not isinstance(loss, QuadraticLoss):
        return noise if loss.start_vectors is None else noise + padded(loss.start_vectors, dimension)
    if loss.anchor is not None:
        return loss.anchored(noise / 10)
    if loss.singular or recipe.lambda2 == 0:  # without the constraint the graph must play no part
        return noise
    spread = loss.prior.product(selector(labels.rows, len(noise)) @ (labels.targets - labels.mean))
    directions = random.normal(size=(spread.shape[1], dimension)) / np.sqrt(dimension)
    return noise / 10 + spread / (np.sqrt(np.mean(spread[labels.rows] ** 2)) or 1.0) @ directions
