import numpy as np
import pytest
from sklearn.semi_supervised import LabelSpreading

from el_keras.data.labels import class_samples
from el_keras.evaluation import graph_methods
from el_keras.evaluation.comparison import Resources, tune
from el_keras.evaluation.protocol import Known


def test_label_spreading_equals_scikit_learns(communities, monkeypatch):
    graph, group = communities(40)
    monkeypatch.setattr(graph_methods, "tune", lambda known, settings, fit, **ladders: fit(known, alpha=0.8))
    ours = graph_methods.label_spreading(Resources(graph), class_samples(np.arange(9), group[:9]))
    peer = LabelSpreading(lambda *_: graph.weights.toarray(), alpha=0.8, max_iter=1000, tol=1e-10)
    peer.fit(np.zeros((40, 1)), np.where(np.arange(40) < 9, group, -1))
    np.testing.assert_allclose(ours, peer.label_distributions_, atol=1e-7)


@pytest.mark.parametrize("best", [0, 3, 7])
def test_tuning_leaves_its_grid_to_find_the_best_setting(best):
    random, tried = np.random.default_rng(0), []
    labels, noise = random.integers(2, size=2000), random.normal(size=2000)
    samples = class_samples(np.arange(2000), labels)
    known = Known(*(samples.take(np.arange(*ends)) for ends in ((0, 500), (500, 1500), (0, 1500))))

    def fit(samples, rung, kind):
        tried.append((kind, rung))
        return labels + noise * (0.3 + 0.2 * abs(rung - best) + 2 * (kind == "poor"))

    start = [{"rung": 3, "kind": kind} for kind in ("poor", "good")]
    assert tune(known, start, fit, rung=range(8))[1]["setting"] == f"rung={best} kind=good"
    assert len(tried) == len(set(tried)) + 1  # only the refit repeats a setting
    assert [rung for kind, rung in tried if kind == "poor"] == [3]
