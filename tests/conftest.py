import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import el_keras as el

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("real_data"):
        folder = os.environ.get("EL_KERAS_DATA")
        if not folder or not (Path(folder) / mark.args[0]).exists():
            pytest.skip(f"needs {mark.args[0]} in EL_KERAS_DATA")


@pytest.fixture(scope="session")
def communities():
    """Builds (graph, community of each node): dense inside a community, sparse between."""

    def build(size=90, groups=2, seed=0, ids=None, inside=0.25, between=0.02):
        random = np.random.default_rng(seed)
        group = np.arange(size) % groups
        links = np.triu(random.random((size, size)) < np.where(group[:, None] == group, inside, between), 1)
        return el.Graph(links + links.T, ids), group

    return build
