import numpy as np
import pytest
from scipy import sparse

import el_keras as el
from el_keras.data.labels import class_samples, value_samples
from el_keras.evaluation import search
from el_keras.evaluation.boosting import gradient_boosting
from el_keras.evaluation.comparison import Comparison, Resources
from el_keras.evaluation.protocol import Known, Share


@pytest.mark.parametrize("size", [100, 1000])
@pytest.mark.parametrize(("best", "at_end"), [(2, "depth"), (3, ""), (6, ""), (8, "depth")])
def test_the_search_finds_each_ladders_best_stops_early_and_refits_as_long(best, at_end, size):
    values, trained = np.random.default_rng(0).normal(size=(size, 1)), []
    samples = value_samples(np.arange(size), values)
    known = Known.of(samples, Share()(samples, 0), "r2")

    def training(samples, depth, width):
        for checkpoint in range(100):
            trained.append((len(samples.rows), checkpoint))
            yield (values + 0.1 * (1 + abs(depth - best) + abs(width - 2) + abs(checkpoint - 3))).__getitem__

    ladders = {"depth": range(2, 9), "width": range(5)}
    scores, chosen = search.tuned(known, training, [{"depth": 4, "width": 0}], ladders)
    assert (chosen["setting"], chosen["at_end"]) == (f"depth={best} width=2 checkpoints=4", at_end)
    np.testing.assert_allclose(scores, values + 0.1)
    assert trained[-1] == (len(known.both.rows), 3)
    assert max(checkpoint for _, checkpoint in trained) == 3 + search.PATIENCE


def test_boosting_learns_a_label_that_only_the_neighbours_attributes_tell():
    random = np.random.default_rng(0)
    attributes, followed = random.normal(size=(500, 2)), random.integers(500, size=500)
    graph = el.Graph(sparse.csr_array((np.ones(500), (np.arange(500), followed)), shape=(500, 500)))
    samples = class_samples(np.arange(500), attributes[followed, 0] > 0)
    study = Comparison("", Resources(graph, attributes=attributes), samples, {"trees": gradient_boosting}, {})
    assert next(study.run(0, ["trees"]))["error"] < 0.05
