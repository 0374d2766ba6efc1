"""Every compiled routine against the reference in its docstring."""

import copy
import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest
from numba.extending import is_jitted
from scipy import linalg, optimize, sparse

from el_keras import backend

MODULES = [
    import_module(f"{backend.__name__}.{each.name}") for each in pkgutil.iter_modules(backend.__path__)
]
ROUTINES = {name: value for module in MODULES for name, value in vars(module).items() if is_jitted(value)}
SCRATCH = {"previous", "current"}  # arguments that hold nothing of use afterwards
SIZE = 30


def reference_of(routine):
    _, body = inspect.getdoc(routine.py_func).split("Reference:\n")
    names = {"np": np, "linalg": linalg, "optimize": optimize, "sparse": sparse}
    exec(f"def reference({', '.join(inspect.signature(routine.py_func).parameters)}):\n{body}", names)
    return names["reference"]


@pytest.fixture(scope="module")
def cases():
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.normal(size=shape)

    def single(*shape):
        return normal(*shape).astype(np.float32)

    def positive(size):
        return random.uniform(0.5, 2, size)

    weights = random.random((SIZE, SIZE)) * (random.random((SIZE, SIZE)) < 0.2)
    weights[-1] = weights[:, -1] = 0
    graph = sparse.csr_array((weights + weights.T) / 5)  # with loops, and a node without links
    links, other = (graph.indptr, graph.indices.view(np.uint32), graph.data), graph[:, :9]
    root, signs = normal(SIZE, SIZE), np.sign(normal(SIZE))
    with_zeros = normal(SIZE, 3) * (np.arange(SIZE) % 3 > 0)[:, None]
    return {
        "_by_vector": (*links, normal(SIZE), normal(SIZE)),
        "_by_fives": (*links, normal(SIZE, 7), normal(SIZE, 7)),
        "_by_eights": (*links, *single(2, SIZE, 8)),
        "_by_rows": (*links, normal(SIZE, 33), normal(SIZE, 33)),
        "add_rows": (*links[1:], 3, 14, normal(SIZE, 4), normal(5, 4), 2),
        "_add_weighted": (single(SIZE, 8), with_zeros, normal(3, 8)),
        "_dots": (normal(SIZE, 8), normal(3, 8), normal(SIZE, 3)),
        "add_sparse_product": (normal(SIZE, 9), *links, other.indptr, other.indices, other.data),
        "lower_residual": (*normal(3, SIZE, 8), positive(SIZE), 0.1, positive(8)),
        "advance": (*normal(3, SIZE, 4), positive(SIZE), normal(4), normal(4)),
        "blend": (*normal(2, SIZE, 4), 0.3),
        "scaled_and_shifted": (normal(SIZE, 4), normal(SIZE), normal(3, 4), random.integers(3, size=SIZE)),
        "radial_exponents": (
            single(SIZE, 9),
            single(SIZE) ** 2,
            single(9) ** 2,
            np.float32(8),
            single(SIZE, 9),
        ),
        "add_scaled": (single(SIZE), np.float32(0.3), single(SIZE)),
        "distance_sums": (*single(2, 4, SIZE), single(4) ** 2, 2.0, single(4) ** 2, True),
        "distance_slopes": (single(4, SIZE), single(4, 9), single(4) ** 2, 2.0, single(3, SIZE, 9), False),
        "closed_paths": (graph.indptr, graph.indices) * 2,
        "sum_of_leaves": (
            normal(SIZE, 2),
            np.array([0, 5]),
            np.array([0, -1, 1, -1, -1, -1]),
            normal(6) / 3,
            np.array([[1, 2], [0, 0], [3, 4], [0, 0], [0, 0], [0, 0]]),
        ),
        "grow_tree": (
            random.integers(64, size=(90, 4), dtype=np.uint8),
            normal(90),
            positive(90),
            random.random((9, 4)) < 0.7,
            6,
            1.5,
            np.full((9, 3), -1),
            np.zeros(90, np.int64),
        ),
        "fill_bags": (
            with_zeros,
            random.integers(SIZE, size=50),
            normal(50),
            random.integers(1, 7, 50),
            normal(8, 3),
        ),
        "hinge_gap": (signs, positive(SIZE), signs / 2, normal(SIZE), 0.7),
        "descend_dual": (
            root @ root.T / SIZE + np.eye(SIZE),
            signs,
            positive(SIZE),
            *np.zeros((2, SIZE)),
            1.5,
            1e-13,
        ),
        "_sum_terms": (
            *links[:2],
            graph.data.astype(np.float32),
            single(2, 5),
            np.array([1, 4, 20, 29]),
            np.array([4, 0, 29]),
            *single(2, SIZE, 32),
            single(2, 4, 32),
        ),
    }


@pytest.mark.parametrize("name", ROUTINES)
def test_a_compiled_routine_returns_and_changes_what_its_reference_does(name, cases):
    routine, ours, theirs = ROUTINES[name], copy.deepcopy(cases[name]), copy.deepcopy(cases[name])
    single = any(np.asarray(each).dtype == np.float32 for each in ours)
    close = {"rtol": 0, "atol": 1e-4 if single else 1e-9}
    found, wanted = routine(*ours), reference_of(routine)(*theirs)
    if wanted is None:
        assert found is None and not all(map(np.array_equal, theirs, cases[name]))
    else:
        np.testing.assert_allclose(found, wanted, **close)
    for argument, *both in zip(inspect.signature(routine.py_func).parameters, ours, theirs, strict=True):
        if argument not in SCRATCH:
            np.testing.assert_allclose(*both, **close, err_msg=argument)


def test_the_search_for_routines_finds_them_all(cases):
    assert ROUTINES.keys() == cases.keys()
