import numpy as np
import pandas as pd
import pytest

import el_keras as el


class World:
    """Items in three classes, with links that mostly stay within a class, and weak attributes."""

    def __init__(self, size=600, seed=0, alike=0.75):
        random = np.random.default_rng(seed)
        self.size, self.y = size, random.integers(3, size=size)
        first, second = random.integers(size, size=(2, 4 * size))
        for code in range(3):
            forced = (random.random(len(first)) < alike) & (self.y[first] == code)
            second[forced] = random.choice(np.flatnonzero(self.y == code), forced.sum())
        self.pairs = np.column_stack([first, second])[first != second]
        self.table = pd.DataFrame(random.normal(size=(size, 4)) + np.eye(3, 4)[self.y], columns=list("abcd"))

    def edges(self, start=0, stop=None):
        """Those whose later end lies in this range."""
        later = self.pairs.max(axis=1)
        return self.pairs[(later >= start) & (later < (stop or self.size))].tolist()

    def sources(self, size=None):
        size = size or self.size
        return [el.Graph.from_edges(self.edges(0, size), range(size)), el.Features(self.table[:size])]

    def fit(self, labels, size=None):
        return el.EmbeddingClassifierCV(self.sources(size)).fit(range(labels), self.y[:labels])

    def score(self, model, start, stop=None):
        return model.score(range(start, stop or self.size), self.y[start:stop])

    def coverage(self, model, start, stop=None):
        sets = model.predict_set(range(start, stop or self.size))
        return np.mean([label in found for label, found in zip(self.y[start:stop], sets, strict=True)])


@pytest.fixture(scope="session")
def make_world():
    return World


@pytest.fixture(scope="session")
def world():
    return World()


@pytest.fixture(scope="session")
def model(world):
    """Of the first 450 items."""
    return world.fit(140, 450)


@pytest.fixture
def stored(tmp_path):
    def again(model):
        el.save(model, tmp_path / "again.elk")
        return el.load(tmp_path / "again.elk")

    return again
