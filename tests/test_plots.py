from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

import el_keras as el


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_path_shows_every_trial_and_the_constant(communities, ax):
    graph, group = communities()
    model = el.EmbeddingClassifierCV(graph).fit(range(40), group[:40])
    *trials, constant, _ = el.plot_path(model, ax).lines
    np.testing.assert_array_equal(
        np.concatenate([line.get_ydata() for line in trials]), model.cv_results_["score"]
    )
    assert constant.get_ydata()[0] == model.constant_score_


@pytest.mark.parametrize("classes", [2, 3])
def test_the_embedding_has_a_point_for_each_item(classes, communities, ax):
    graph, group = communities(groups=classes)
    names = np.array(["$\\oops$", "_b", "c"])[group]
    el.plot_embedding(el.EmbeddingClassifier(el.LLE(graph)).fit(range(40), names[:40]), names, ax)
    ax.figure.draw_without_rendering()
    assert [len(points.get_offsets()) for points in ax.collections] == [90 // classes] * classes
    assert len(ax.get_legend().texts) == classes
    assert ("rank is one" in ax.get_ylabel()) == (classes == 2)


def test_the_history_of_an_estimator_or_of_keras(communities, ax):
    graph, group = communities()
    model = el.EmbeddingClassifier(el.LLE(graph), solver="bcd").fit(range(40), group[:40])
    el.plot_history(model, ax)
    el.plot_history(SimpleNamespace(history={"loss": [2.0, 1.0]}), ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [model.history_, [2, 1]]
