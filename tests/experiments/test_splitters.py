import numpy as np
import pytest
from el_keras_experiments.splitters import FixedTest, Masks, PerClass

from el_keras.data.labels import class_samples

CLASSES = np.random.default_rng(0).integers(3, size=200)
SAMPLES = class_samples(np.arange(200), CLASSES)


def known_of(split):
    return sorted([*split.train, *split.validation])


@pytest.mark.parametrize("items", [None, 400])
def test_n_a_class_takes_the_first_n_of_each(items):
    rows = np.arange(200) * (2 if items else 1)
    split = PerClass(7, items)(class_samples(rows, CLASSES), 5)
    label, order = dict(zip(rows, CLASSES, strict=True)), np.random.default_rng(5).permutation(items or 200)
    firsts = [[row for row in order if label.get(row) == code][:7] for code in range(3)]
    assert rows[known_of(split)].tolist() == sorted(np.ravel(firsts))
    assert np.bincount(CLASSES[split.validation]).tolist() == [2, 2, 2]
    assert sorted(np.concatenate(split)) == list(range(200))


def test_masks_are_the_files_and_later_splits_are_drawn_in_their_sizes():
    part = np.array([np.arange(200) % 4, np.arange(200) // 50])
    masks = Masks(part < 2, part == 2, part == 3)
    assert masks(SAMPLES, 1).test.tolist() == list(range(150, 200))
    later = masks(SAMPLES, 100)
    assert list(map(len, later)) == [100, 50, 50] and sorted(np.concatenate(later)) == list(range(200))
    assert set(later.test) != set(masks(SAMPLES, 0).test)


def test_a_test_file_is_the_whole_test_and_never_known():
    whole, few = FixedTest(150)(SAMPLES, 2), FixedTest(150, PerClass(4))(SAMPLES, 2)
    assert whole.test.tolist() == few.test.tolist() == list(range(150, 200))
    assert known_of(whole) == list(range(150))
    assert known_of(few) == known_of(PerClass(4)(class_samples(np.arange(150), CLASSES[:150]), 2))


@pytest.mark.parametrize(("pool", "held"), [(180, 20), (100, 30)])
def test_a_development_split_never_touches_the_test_file(pool, held):
    assert FixedTest(pool)(SAMPLES, 99).test.tolist() == list(range(pool, 200))
    whole, few = FixedTest(pool)(SAMPLES, 100), FixedTest(pool, PerClass(4))(SAMPLES, 100)
    assert sorted(np.concatenate(whole)) == list(range(pool))
    assert len(whole.test) == held and few.test.tolist() == whole.test.tolist()
    assert set(known_of(few)) <= set(known_of(whole))
    assert np.bincount(CLASSES[known_of(few)]).tolist() == [4, 4, 4]
    assert set(FixedTest(pool)(SAMPLES, 101).test) != set(whole.test)
