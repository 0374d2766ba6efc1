"""The rival under cleanlab and under split conformal prediction: logistic regression on good features."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.preprocessing import normalize

from el_keras.evaluation import node_inputs
from el_keras.evaluation.comparison import Resources
from el_keras.sources.graph import Graph

from ..rivals.links import normalised

LADDER = (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0)
TRAINING_SHARE = 0.7  # split conformal calibrates on the rest


def features_of(resources: Resources) -> np.ndarray:
    """The encoder's vectors. On a graph, the words or else its spectrum, spread as APPNP spreads them."""
    if not isinstance(graph := resources.data, Graph):
        return resources.attributes
    if resources.attributes is None:
        own = node_inputs.spectrum(resources)
    else:
        own = node_inputs.leading(node_inputs.weighted(resources.attributes), 4, 256)
    spread, links = own, normalised(node_inputs.links(graph))
    for _ in range(10):
        spread = 0.9 * links @ spread + 0.1 * own
    return normalize(spread).astype(np.float32)


class Rival:
    def __init__(self, features: np.ndarray, classes: int) -> None:
        self.features, self.classes = features, classes

    def _path(self, rows: np.ndarray, y: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """The probabilities of the wanted rows at each C of the ladder."""
        model = LogisticRegression(warm_start=True, tol=2e-5)  # the default would stall at a large C
        for strength in LADDER:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                model.set_params(C=strength).fit(self.features[rows], y)
            probabilities = np.zeros((len(wanted), self.classes))
            probabilities[:, model.classes_] = model.predict_proba(self.features[wanted])
            yield probabilities

    def cross_validated(self, rows: np.ndarray, y: np.ndarray, folds: int = 5) -> tuple[int, np.ndarray]:
        """The step of the ladder with the least log loss, and its held-out probabilities."""
        found = np.zeros((len(LADDER), len(rows), self.classes))
        for train, held in KFold(folds).split(rows):
            found[:, held] = list(self._path(rows[train], y[train], rows[held]))
        best = int(np.log(found[:, np.arange(len(rows)), y] + 1e-6).mean(axis=1).argmax())
        return best, found[best]

    def probabilities(self, rows: np.ndarray, y: np.ndarray, wanted: np.ndarray, step: int) -> np.ndarray:
        return next(each for number, each in enumerate(self._path(rows, y, wanted)) if number == step)

    def conformal_sets(
        self, rows: np.ndarray, y: np.ndarray, wanted: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A mask of each row's set, and its likeliest class.

        The score is the one that gives the smallest sets (Sadinle, Lei and Wasserman 2019).
        """
        cut = int(TRAINING_SHARE * len(rows))
        step, _ = self.cross_validated(rows[:cut], y[:cut], 3)
        spare = len(rows) - cut
        found = self.probabilities(rows[:cut], y[:cut], np.concatenate([rows[cut:], wanted]), step)
        of_truth = np.sort(found[np.arange(spare), y[cut:]])[::-1]
        rank = math.ceil((spare + 1) * coverage)
        return found[spare:] >= (of_truth[rank - 1] if rank <= spare else 0.0), found[spare:].argmax(axis=1)
